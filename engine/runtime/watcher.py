"""Looking on while numba compiles, to say so and to keep Ctrl-C working."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from tilewright.datasets.errors import notice


class _Watcher(event.Listener):  # type: ignore[misc]
    """numba calls this for each function that it compiles, and not for one found in its cache."""

    def __init__(self, loop: object, label: str) -> None:
        self._loop, self._label = loop, label
        self.interrupted = False

    def on_start(self, started: Any) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        if started.data["dispatcher"] is self._loop:
            notice(f"Compiling the {self._label}; later runs reuse it.")

    def on_end(self, ended: Any) -> None:
        pass

    def interrupt(self, *_: object) -> None:
        self.interrupted = True


@contextmanager
def watching(loop: object, label: str) -> Iterator[None]:
    """Ctrl-C waits for a gap between functions. Raised in a callback from LLVM, it is lost."""
    watcher = _Watcher(loop, label)
    is_main = threading.current_thread() is threading.main_thread()
    defers = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if defers:
        signal.signal(signal.SIGINT, watcher.interrupt)
    try:
        with event.install_listener("numba:compile", watcher):
            yield
    finally:
        if defers:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if watcher.interrupted:
        raise KeyboardInterrupt
