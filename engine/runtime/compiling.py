"""Running numba's compiler: quickly, with a notice, and with Ctrl-C still working."""

import gc
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba.core import event

from tilewright.datasets.errors import InputError
from tilewright.kernels.lowering import BAD_RESULT
from tilewright.runtime.cache import announce_compiling
from tilewright.runtime.loop_source import ArrayType, Signature


def numba_types(signature: Signature) -> tuple[Any, ...]:
    return tuple(map(_numba_type, signature))


def _numba_type(kind: ArrayType | type) -> Any:
    if not isinstance(kind, ArrayType):
        return numba.float64 if kind is float else numba.int64
    return numba.types.Array(numba.from_dtype(kind.dtype), kind.rank, "C", not kind.is_writable)


def compile_loop(loop: Any, signature: Signature, label: str) -> None:
    try:
        with _watching(loop, label), _without_garbage_collection():
            loop.compile(numba_types(signature))
    except numba.core.errors.TypingError as error:
        if found := re.search(f"{BAD_RESULT}.*", str(error)):
            raise InputError(f"cannot compile the {label}: {found[0]}") from None
        raise


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """numba makes millions of objects and keeps most of them, so collecting only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # Freezing and unfreezing moves the new objects to the oldest generation unread.
            if not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()
            gc.enable()


class _Watcher(event.Listener):  # type: ignore[misc]
    """numba calls this for each function that it compiles, and not for one found in its cache."""

    def __init__(self, loop: object, label: str) -> None:
        self._loop, self._label = loop, label
        self.interrupted = False

    def on_start(self, started: Any) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        if started.data["dispatcher"] is self._loop:
            announce_compiling(self._label)

    def on_end(self, ended: Any) -> None:
        pass

    def interrupt(self, *_: object) -> None:
        self.interrupted = True


@contextmanager
def _watching(loop: object, label: str) -> Iterator[None]:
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
