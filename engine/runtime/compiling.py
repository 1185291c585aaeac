"""Runs numba's compiler on a loop, with a notice to the user and with Ctrl-C still working."""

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
from tilewright.runtime.collector import pause_garbage_collection
from tilewright.runtime.loop_source import ArrayType, LoopSource, Signature


def compile_loop(dispatcher: Any, signature: Signature, loop: LoopSource) -> None:
    """Compile a numba dispatcher of a loop for one signature.

    Raises `InputError` if a user's formula does not compile.
    """
    try:
        with _listen_to_compiler(dispatcher, loop.label), pause_garbage_collection():
            dispatcher.compile(numba_types(signature))
    except numba.core.errors.TypingError as error:
        if reason := _typing_fault(str(error), loop):
            raise InputError(f"cannot compile the {loop.label}: {reason}") from None
        raise


def _typing_fault(report: str, loop: LoopSource) -> str | None:
    """Return the innermost fault of numba's report, which nests one for each call."""
    if bad_result := re.search(f"{BAD_RESULT}.*", report):
        return bad_result[0]
    if plain_call := re.search(r"Untyped global name '(\w+)'.*'function'", report):
        name = getattr(loop.functions.get(plain_call[1]), "__name__", plain_call[1])
        return f"the function {name!r} lacks @formula"
    if loop.is_standalone:  # This is a fault of tilewright's own, which needs the whole report.
        return None
    outer, _, innermost = report.rpartition("Failed in nopython mode pipeline")
    fault = innermost.partition("\n")[2].partition("During: resolving")[0].strip()
    callers = re.findall(r"<function (\w+) at", outer)
    place = re.search(r'File "(.+?)", line (\d+)', fault)
    location = f"{place[1]}, line {place[2]}" if place else " ".join(callers[-1:])
    return f"in {location}: {fault.splitlines()[0]}" if fault and location else None


def numba_types(signature: Signature) -> tuple[Any, ...]:
    return tuple(map(_numba_type, signature))


def _numba_type(argument_type: ArrayType | type) -> Any:
    if not isinstance(argument_type, ArrayType):
        return numba.float64 if argument_type is float else numba.int64
    return numba.types.Array(
        dtype=numba.from_dtype(argument_type.dtype),
        ndim=argument_type.rank,
        layout="C",
        readonly=not argument_type.is_writable,
    )


class _CompileListener(event.Listener):  # type: ignore[misc]
    """A listener that announces a loop's compilation, and stops it after Ctrl-C.

    numba calls it for each function that it compiles, but not for one that it finds in its cache.
    """

    def __init__(self, dispatcher: object, label: str) -> None:
        self._dispatcher = dispatcher
        self._label = label
        self.is_interrupted = False

    def on_start(self, compile_event: Any) -> None:
        if self.is_interrupted:
            raise KeyboardInterrupt
        if compile_event.data["dispatcher"] is self._dispatcher:
            announce_compiling(self._label)

    def on_end(self, compile_event: Any) -> None:
        pass

    def on_interrupt(self, *_: object) -> None:
        self.is_interrupted = True


@contextmanager
def _listen_to_compiler(dispatcher: object, label: str) -> Iterator[None]:
    """Install a `_CompileListener`, and defer Ctrl-C until numba starts on its next function.

    A KeyboardInterrupt that is raised inside a callback from LLVM would be lost.
    """
    listener = _CompileListener(dispatcher, label)
    defers_interrupt = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if defers_interrupt:
        signal.signal(signal.SIGINT, listener.on_interrupt)
    try:
        with event.install_listener("numba:compile", listener):
            yield
    finally:
        if defers_interrupt:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if listener.is_interrupted:
        raise KeyboardInterrupt
