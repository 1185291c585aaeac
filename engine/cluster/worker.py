"""What runs on a worker. The scheduler imports this too, so it loads nothing heavy until called."""

import functools
import hashlib
import threading
from pathlib import Path
from typing import Any, NamedTuple

import tilewright as tw
from tilewright.datasets import errors

Versions = dict[str, str]


class Parcel:
    """A run's function. It reaches each worker once, and lives there until the run ends."""

    def __init__(self, data: bytes) -> None:
        self._data, self._lock = data, threading.Lock()
        self._work: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Parcel, (self._data,)

    def opened(self) -> Any:
        from tilewright.cluster.shipping import unpacked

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


@functools.cache
def _source_digest() -> str:
    """Two checkouts can differ and still state one version."""
    from tilewright import datasets, kernels

    roots = {Path(str(package.__file__)).parent for package in (tw, datasets, kernels)}
    files = {file for root in roots for file in root.rglob("*.py")}
    texts = sorted(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]


def versions() -> Versions:
    from tilewright.models.registry import all_models

    models = {f"the {model.name} model": str(model.version) for model in all_models()}
    return {"tilewright": tw.__version__, **models, "tilewright's source": _source_digest()}


def mismatch(wanted: Versions, found: Versions) -> str | None:
    for name, version in wanted.items():
        if name not in found:
            return f"lacks {name}; register it there, as with `dask worker --preload`"
        if found[name] != version:
            return f"has {name} at version {found[name]}, and this client at {version}"
    return None


def run(wanted: Versions, parcel: Parcel, items: bytes) -> Reply:
    """One task. It checks the versions itself, since a worker may join at any time."""
    if difference := mismatch(wanted, versions()):
        return Reply([], [], f"a worker {difference}", is_resumable=True)
    from tilewright.cluster.shipping import unpacked

    with errors.overheard() as notices:
        try:
            return Reply(list(map(parcel.opened(), unpacked(items))), notices)
        except errors.InputError as error:
            is_resumable = isinstance(error, errors.OutputError)
            return Reply([], notices, str(error), is_resumable, error.exit_status)
