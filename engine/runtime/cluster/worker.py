"""What runs on a worker. The scheduler imports this too, so it loads nothing heavy until called."""

import functools
import hashlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tilewright.datasets import errors

Versions = dict[str, str]
VersionSource = Callable[[], Versions]
"""A function that gives the version of each thing on which client and workers must agree."""

_ROOT = sys.modules["tilewright"]
"""The top package, which is always loaded first. Importing it here would point up the layers."""


class SerializedTask:
    """A run's function. It reaches each worker once, and lives there until the run ends."""

    def __init__(self, data: bytes) -> None:
        self._data, self._lock = data, threading.Lock()
        self._work: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SerializedTask, (self._data,)

    def opened(self) -> Any:
        from tilewright.runtime.cluster.serialization import unpacked

        with self._lock:
            self._work = self._work or unpacked(self._data)
        return self._work


class Reply(NamedTuple):
    results: list[Any]
    notices: list[str]
    error: str | None = None
    is_resumable: bool = False
    """Whether the input itself is sound."""
    exit_status: int = 2
    steps: int = 0
    """The progress that the work reported."""


@functools.cache
def _source_digest() -> str:
    """Two checkouts can differ and still state one version."""
    from tilewright import datasets, kernels

    roots = {Path(str(package.__file__)).parent for package in (_ROOT, datasets, kernels)}
    files = {file for root in roots for file in root.rglob("*.py")}
    texts = sorted(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


def all_versions(others: VersionSource) -> Versions:
    return {"tilewright": _ROOT.__version__, **others(), "tilewright's source": _source_digest()}


def mismatch(wanted: Versions, found: Versions) -> str | None:
    for name, version in wanted.items():
        if name not in found:
            return f"lacks {name}; register it there, as with `dask worker --preload`"
        if found[name] != version:
            return f"has {name} at version {found[name]}, and this client at {version}"
    return None


def run(wanted: Versions, version_source: bytes, parcel: SerializedTask, items: bytes) -> Reply:
    """One task. It checks the versions itself, since a worker may join at any time."""
    from tilewright.runtime.cluster.serialization import unpacked

    if difference := mismatch(wanted, unpacked(version_source)()):
        return Reply([], [], f"a worker {difference}", is_resumable=True)
    steps: list[int] = []
    with errors.capture_warnings() as notices:
        try:
            work = parcel.opened()
            results = [work(item, steps.append) for item in unpacked(items)]
            return Reply(results, notices, steps=sum(steps))
        except errors.InputError as error:
            is_resumable = isinstance(error, errors.OutputError)
            return Reply([], notices, str(error), is_resumable, error.exit_status)
