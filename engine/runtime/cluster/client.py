"""The client's side of a Dask cluster: it checks the workers, and maps work over them."""

import concurrent.futures
import contextlib
import queue
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import count, islice
from typing import Any, TypeVar

from tilewright.datasets.errors import (
    InputError,
    OutputError,
    first_line,
    missing_extra,
    quote,
    warn,
)
from tilewright.runtime.cluster import worker
from tilewright.runtime.progress import Advance

T = TypeVar("T")
R = TypeVar("R")

TASKS_PER_THREAD = 3
"""The tasks in flight for each worker thread: one runs, and two hide the trip to the client."""
CONNECT_TIMEOUT_SECONDS = 10
"""How long to wait for a scheduler to answer."""
WORKER_TIMEOUT_SECONDS = 30
"""How long a scheduler may be without any worker."""

_CLOSE_TIMEOUT_SECONDS = 2
_POLL_SECONDS = 2
_STARTUP_POLL_SECONDS = 0.2


@contextlib.contextmanager
def connected(scheduler: Any, versions: worker.VersionSource = dict) -> Iterator["Cluster"]:
    """Yield the cluster at a scheduler's address, or that of a Dask `Client`, which stays open."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("--scheduler", "dask") from None

    if isinstance(scheduler, Client):
        yield Cluster(scheduler, versions)
        return
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"scheduler must be an address or a Dask Client, not {quote(scheduler)}")

    try:
        client = Client(scheduler.strip(), timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"found no Dask scheduler at {quote(scheduler)}: {first_line(error)}"
        ) from None
    try:
        yield Cluster(client, versions)
    finally:
        with contextlib.suppress(*_connection_errors()):
            client.close(timeout=_CLOSE_TIMEOUT_SECONDS)


class Cluster:
    """The `Executor` that runs work on Dask workers, with a bound on the tasks in flight."""

    def __init__(self, client: Any, versions: worker.VersionSource) -> None:
        """Wait for a worker, and refuse any whose tilewright or whose `versions` differ."""
        if client.status != "running" or client.asynchronous:
            raise InputError(
                "the Dask client is closed or asynchronous; pass a running, synchronous one"
            )
        self.threads = 0
        """The number of threads of all workers together, as of the last poll."""
        self._client = client
        self._label = f"the Dask scheduler at {client.scheduler.address}"
        self._shown_warnings: set[str] = set()
        self._last_poll_time = time.monotonic()
        self._last_worker_time = self._last_poll_time
        self._version_source = partial(worker.all_versions, versions)
        self._versions = self._version_source()
        self._check_workers()

    def _check_workers(self) -> None:
        with self._report_cluster_errors():
            self._poll_workers()
            while self.threads == 0:
                self._warn_once(f"Waiting for {self._label} to have a worker.")
                time.sleep(_STARTUP_POLL_SECONDS)
                self._poll_workers()
            replies = self._client.run(self._version_source, on_error="return")

        for address, reply in replies.items():
            if isinstance(reply, OSError):  # The worker has just left the cluster.
                continue
            if not isinstance(reply, dict):
                raise InputError(f"the worker {address} cannot run tilewright: {first_line(reply)}")
            if mismatch := worker.describe_mismatch(self._versions, reply):
                raise InputError(f"the worker {address} {mismatch}")

    def warm_up(self, compile_loops: Callable[[], object]) -> None:
        """Do nothing, because each worker compiles for itself."""

    def map(
        self, work: Callable[[T, Advance], R], items: Iterable[T], advance: Advance, batch: int = 1
    ) -> Iterator[R]:
        """Yield the results as they arrive. `work` may run twice on an item if a worker is lost.

        After a failure, the tasks in flight are left to finish, so that none is still writing when
        the caller cleans up. The failure of the earliest task is then raised.
        """
        from tilewright.runtime.cluster.serialization import serialize

        job_id = uuid.uuid4().hex
        task = self._submit(f"work-{job_id}", worker.SerializedTask, serialize(work))
        shared_arguments = (self._versions, serialize(self._version_source), task)
        remaining = iter(items)
        task_numbers = count()
        in_flight: dict[Any, int] = {}  # This maps each future to its task's number.
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        failures: dict[int, InputError] = {}

        def submit_more_tasks() -> None:
            while not failures and len(in_flight) < TASKS_PER_THREAD * max(1, self.threads):
                number = next(task_numbers)
                try:
                    batch_items = list(islice(remaining, batch))
                    if not batch_items:
                        return
                    # Serializing the rows of a table reads their values, which may be invalid.
                    data = serialize(batch_items)
                except InputError as error:
                    failures[number] = error
                    return
                key = (f"tilewright-{job_id}", number)
                future = self._submit(key, worker.run_task, *shared_arguments, data)
                in_flight[future] = number
                future.add_done_callback(finished.put)

        try:
            submit_more_tasks()
            while in_flight:
                future, reply = self._wait_for_reply(finished)
                number = in_flight.pop(future)
                future.release()
                if reply.failure:
                    failures[number] = reply.failure.to_error()
                advance(reply.steps)
                yield from reply.results
                submit_more_tasks()
        finally:
            for future in (*in_flight, task):
                future.release()
        if failures:
            raise failures[min(failures)]

    def _submit(self, key: Any, function: Any, *arguments: Any) -> Any:
        with self._report_cluster_errors(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, key=key)

    def _wait_for_reply(self, finished: queue.SimpleQueue[Any]) -> tuple[Any, worker.TaskReply]:
        """Return the next finished future and its reply, polling the workers in the meantime."""
        with self._report_cluster_errors():
            while True:
                if time.monotonic() - self._last_poll_time > _POLL_SECONDS:
                    self._poll_workers()
                try:
                    future = finished.get(timeout=_POLL_SECONDS)
                except queue.Empty:
                    continue
                try:
                    reply = future.result(timeout=WORKER_TIMEOUT_SECONDS)
                except TimeoutError:  # The result was lost with its worker, and must be made again.
                    finished.put(future)
                    continue
                for text in reply.warnings:
                    self._warn_once(text)
                return future, reply

    def _poll_workers(self) -> None:
        """Update `threads`, and raise an error if there has been no worker for too long."""
        if self._client.status != "running":
            raise OSError("the connection has closed")
        self.threads = sum(self._client.nthreads().values())
        self._last_poll_time = time.monotonic()
        if self.threads:
            self._last_worker_time = self._last_poll_time
        elif self._last_poll_time - self._last_worker_time > WORKER_TIMEOUT_SECONDS:
            raise OutputError(f"{self._label} has had no worker for {WORKER_TIMEOUT_SECONDS} s")

    def _warn_once(self, text: str) -> None:
        if text not in self._shown_warnings:
            self._shown_warnings.add(text)
            warn(text)

    @contextlib.contextmanager
    def _report_cluster_errors(self) -> Iterator[None]:
        """Turn a failure of the cluster itself into an `OutputError`, since the input is sound."""
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise OutputError(
                f"{self._label}: several workers died while running the same task"
            ) from None
        except _connection_errors() as error:
            raise OutputError(f"{self._label} failed: {first_line(error)}") from None


def _connection_errors() -> tuple[type[BaseException], ...]:
    """Return the exceptions that a lost connection can raise."""
    import asyncio  # It is slow to import, and most runs have no cluster.

    return OSError, RuntimeError, asyncio.CancelledError, concurrent.futures.CancelledError
