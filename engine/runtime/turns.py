"""Runs batches of work in order, and lets one that waits for a later one step aside.

A batch that waits keeps its Python stack in a thread of its own. Only one thread runs at a time,
and turns pass in a fixed order, so a run stays deterministic. If nothing waits, no thread starts.
"""

import contextvars
import threading
from collections import deque
from collections.abc import Callable


class _Cancelled(BaseException):
    """Unwinds a waiting batch, after another one has failed."""


class Scheduler:
    """The batches of one launch. No batch starts while `max_waiting` others are waiting."""

    def __init__(
        self, batch_count: int, run_batch: Callable[[int], None], max_waiting: int
    ) -> None:
        self._max_waiting = max_waiting
        self._unstarted = range(batch_count)
        self._run_batch = run_batch
        self._waiting: deque[threading.Semaphore] = deque()
        self._error: BaseException | None = None
        self.idle_turns = 0
        """The turns that have passed since a batch started or ended, or a caller reset this."""

    @property
    def is_stalled(self) -> bool:
        """Whether every waiting batch has had turns, and none has got any further."""
        return self.idle_turns > 2 * (len(self._waiting) + 1)

    def run(self) -> None:
        """Run every batch, and raise the first error if there is one."""
        self._run_unstarted()
        while self._waiting:
            self._wait(self._waiting.popleft().release)
        if self._error:
            raise self._error

    def pass_turn(self) -> None:
        """Let the other batches run until each has ended or has passed its own turn."""
        self.idle_turns += 1
        if self._unstarted and len(self._waiting) < self._max_waiting:
            context = contextvars.copy_context()  # NumPy keeps its error state there.
            self._wait(threading.Thread(target=context.run, args=[self._work], daemon=True).start)
        elif self._waiting:
            self._wait(self._waiting.popleft().release)
        if self._error:
            raise _Cancelled

    def _wait(self, hand_over: Callable[[], None]) -> None:
        turn = threading.Semaphore(0)
        self._waiting.append(turn)
        try:
            hand_over()
            turn.acquire()
        except BaseException as error:
            self._waiting.remove(turn)
            self._error = self._error or error
            raise

    def _work(self) -> None:
        self._run_unstarted()
        if self._waiting:
            self._waiting.popleft().release()

    def _run_unstarted(self) -> None:
        try:
            while self._unstarted and not self._error:
                number = self._unstarted[0]
                self._unstarted = self._unstarted[1:]
                self.idle_turns = 0
                self._run_batch(number)
                self.idle_turns = 0
        except BaseException as error:
            self._error = self._error or error
