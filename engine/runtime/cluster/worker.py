"""The code that runs on a Dask worker, and the check that it matches the client's code.

The scheduler imports this module too, so anything slow to import is imported on first use.
"""

import functools
import hashlib
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tilewright.datasets import errors

Versions = dict[str, str]
"""The version of each component on which the client and the workers must agree, by its name."""
VersionSource = Callable[[], Versions]
"""A function that returns the versions in the process that calls it."""

_ROOT_PACKAGE = sys.modules["tilewright"]
"""The top package, which is always loaded first. Importing it here would point up the layers."""


class SerializedTask:
    """A job's work function. It is sent to each worker once, and stays there until the job ends."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._lock = threading.Lock()
        self._work: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SerializedTask, (self._data,)

    def load(self) -> Any:
        """Return the work function. All threads of a worker share one copy of it."""
        from tilewright.runtime.cluster.serialization import deserialize

        with self._lock:
            if self._work is None:
                self._work = deserialize(self._data)
        return self._work


class TaskFailure(NamedTuple):
    """An `InputError` that was raised on a worker, as plain data."""

    message: str
    is_resumable: bool
    """Whether the input itself is sound, so that the job can be resumed."""
    exit_status: int = errors.InputError.exit_status

    def to_error(self) -> errors.InputError:
        error_type = errors.OutputError if self.is_resumable else errors.InputError
        error = error_type(self.message)
        error.exit_status = self.exit_status
        return error


class TaskReply(NamedTuple):
    """What a worker sends back for one task."""

    results: list[Any]
    """The result for each item of the task. The list is empty after a failure."""
    warnings: list[str]
    steps: int = 0
    """The progress that the work reported."""
    failure: TaskFailure | None = None


def run_task(
    client_versions: Versions, version_source: bytes, task: SerializedTask, items: bytes
) -> TaskReply:
    """Apply the work function to a batch of serialized items.

    Every task checks the versions again, because a worker may join the cluster at any time.
    """
    from tilewright.runtime.cluster.serialization import deserialize

    worker_versions = deserialize(version_source)()
    if mismatch := describe_mismatch(client_versions, worker_versions):
        failure = TaskFailure(f"a worker {mismatch}", is_resumable=True)
        return TaskReply(results=[], warnings=[], failure=failure)

    steps: list[int] = []
    with errors.capture_warnings() as warnings:
        try:
            work = task.load()
            results = [work(item, steps.append) for item in deserialize(items)]
        except errors.InputError as error:
            failure = TaskFailure(
                message=str(error),
                is_resumable=isinstance(error, errors.OutputError),
                exit_status=error.exit_status,
            )
            return TaskReply(results=[], warnings=warnings, failure=failure)
    return TaskReply(results=results, warnings=warnings, steps=sum(steps))


def all_versions(job_versions: VersionSource) -> Versions:
    """Return the versions of tilewright itself, and those that a job adds, such as its model's."""
    return {
        "tilewright": _ROOT_PACKAGE.__version__,
        **job_versions(),
        "tilewright's source": _package_digest(),
    }


def describe_mismatch(client_versions: Versions, worker_versions: Versions) -> str | None:
    """Return the first difference as the words that follow "the worker", or None if they agree."""
    for name, version in client_versions.items():
        if name not in worker_versions:
            return f"lacks {name}; register it there, for example with `dask worker --preload`"
        if worker_versions[name] != version:
            return f"has {name} at version {worker_versions[name]}, and this client at {version}"
    return None


@functools.cache
def _package_digest() -> str:
    """Return a hash of tilewright's source, since two checkouts of one version can differ."""
    from tilewright import datasets, kernels

    packages = (_ROOT_PACKAGE, datasets, kernels)
    folders = {Path(str(package.__file__)).parent for package in packages}
    files = {file for folder in folders for file in folder.rglob("*.py")}
    texts = sorted(file.read_text(encoding="utf-8") for file in files)
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]
