"""A `map` over a Dask cluster, with a bound on the tasks in flight."""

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

TASKS_A_THREAD = 3
"""In flight: one that runs, and two that hide the trip to the client and back."""
CONNECT_SECONDS, PATIENCE_SECONDS = 10, 30
"""For a scheduler to answer; and for it to have a worker."""
_POLL_SECONDS = 2


def _lost() -> tuple[type[BaseException], ...]:
    """What a lost connection raises. asyncio is slow to import, and most runs have no cluster."""
    import asyncio

    return OSError, RuntimeError, asyncio.CancelledError, concurrent.futures.CancelledError


@contextlib.contextmanager
def connected(scheduler: Any, versions: worker.VersionSource = dict) -> Iterator["Cluster"]:
    """Connect to a scheduler's address, or use a Dask `Client`, which then stays open."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("--scheduler", "dask") from None
    if isinstance(scheduler, Client):
        yield Cluster(scheduler, versions)
        return
    if not (isinstance(scheduler, str) and scheduler.strip()):
        raise InputError(f"a scheduler is an address or a Dask Client, not {quote(scheduler)}")
    try:
        client = Client(scheduler.strip(), timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, OverflowError) as error:
        raise InputError(f"no Dask scheduler at {quote(scheduler)}: {first_line(error)}") from None
    try:
        yield Cluster(client, versions)
    finally:
        with contextlib.suppress(*_lost()):
            client.close(timeout=2)


class Cluster:
    """The `Executor` that runs work on Dask workers."""

    def __init__(self, client: Any, versions: worker.VersionSource) -> None:
        """Wait for a worker, and refuse any whose tilewright or whose `versions` differ."""
        if client.status != "running" or client.asynchronous:
            raise InputError("the Dask client is closed or asynchronous; it needs a running one")
        self._client, self._label = client, f"the Dask scheduler at {client.scheduler.address}"
        self._said: set[str] = set()
        self._polled = self._staffed = time.monotonic()
        self.threads = 0
        """Of all workers together."""
        self._version_source = partial(worker.all_versions, versions)
        self._versions = self._version_source()
        self._check_workers()

    def _check_workers(self) -> None:
        with self._reaching():
            while not self._poll():
                self._say(f"Waiting for {self._label} to have a worker.")
                time.sleep(0.2)
            replies = self._client.run(self._version_source, on_error="return")
        for address, found in replies.items():
            if isinstance(found, OSError):  # it has just left
                continue
            if not isinstance(found, dict):
                raise InputError(f"the worker {address} cannot run tilewright: {first_line(found)}")
            if difference := worker.mismatch(self._versions, found):
                raise InputError(f"the worker {address} {difference}")

    def warm_up(self, compile_loops: Callable[[], object]) -> None:
        """Do nothing, because each worker compiles for itself."""

    def map(
        self, work: Callable[[T, Advance], R], items: Iterable[T], advance: Advance, batch: int = 1
    ) -> Iterator[R]:
        """The results in any order. `work` may run twice on an item, if a worker is lost.

        After an error the tasks in flight end first, so that none writes behind the caller's back.
        """
        from tilewright.runtime.cluster.serialization import packed

        run, remaining, numbers = uuid.uuid4().hex, iter(items), count()
        flying: dict[Any, int] = {}
        landed: queue.SimpleQueue[Any] = queue.SimpleQueue()
        failures: dict[int, InputError] = {}
        parcel = self._submit(f"parcel-{run}", worker.SerializedTask, packed(work))
        version_source = packed(self._version_source)
        try:
            while True:
                while not failures and len(flying) < TASKS_A_THREAD * max(1, self.threads):
                    number = next(numbers)
                    try:
                        if not (some := list(islice(remaining, batch))):
                            break
                        data = packed(some)  # Serializing the rows of a table reads their values.
                    except InputError as error:
                        failures[number] = error
                        break
                    key = f"tilewright-{run}", number
                    future = self._submit(
                        key, worker.run, self._versions, version_source, parcel, data
                    )
                    flying[future] = number
                    future.add_done_callback(landed.put)
                if not flying:
                    break
                future, reply = self._next(landed)
                number = flying.pop(future)
                future.release()
                if reply.error:
                    failures[number] = _error(reply)
                advance(reply.steps)
                yield from reply.results
        finally:
            for future in (*flying, parcel):
                future.release()
        if failures:
            raise failures[min(failures)]

    def _submit(self, key: Any, function: Any, *arguments: Any) -> Any:
        with self._reaching(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, key=key)

    def _next(self, landed: "queue.SimpleQueue[Any]") -> tuple[Any, worker.Reply]:
        with self._reaching():
            while True:
                if time.monotonic() - self._polled > _POLL_SECONDS:
                    self._poll()
                with contextlib.suppress(queue.Empty):
                    future = landed.get(timeout=_POLL_SECONDS)
                    reply = future.result()
                    for text in reply.notices:
                        self._say(text)
                    return future, reply

    def _poll(self) -> int:
        if self._client.status != "running":
            raise OSError("the connection has closed")
        self.threads, self._polled = sum(self._client.nthreads().values()), time.monotonic()
        if self.threads:
            self._staffed = self._polled
        elif self._polled - self._staffed > PATIENCE_SECONDS:
            raise OutputError(f"{self._label} has had no worker for {PATIENCE_SECONDS} s")
        return self.threads

    def _say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            warn(text)

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise OutputError(f"{self._label}: several workers died on one task") from None
        except _lost() as error:
            raise OutputError(f"{self._label} failed: {first_line(error)}") from None


def _error(reply: worker.Reply) -> InputError:
    error = (OutputError if reply.is_resumable else InputError)(reply.error)
    error.exit_status = reply.exit_status
    return error
