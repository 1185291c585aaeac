"""Running generated Python loops as machine code.

numba translates every loop. A loop over tilewright's own formulas calls nothing outside itself, so
it is kept as a plain object file and later runs need not import numba. Any other loop may raise an
exception or call numba's runtime, so it stays a numba dispatcher in numba's own cache.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.runtime import cache, machine_code
from tilewright.runtime.loop_source import RAISED, LoopSource, Signature, signature_of

Loop = Any


def compiled(key: Hashable, program: Callable[[], LoopSource], arguments: Sequence[Any]) -> Loop:
    """The loop of a program, for arguments of these types. `key` stands for the program."""
    signature = signature_of(arguments)
    return cache.once((key, signature), lambda: _load(program(), signature))


def read_only(array: Array) -> Array:
    """Arrow's buffers may or may not be writable, and to numba those are two types."""
    view = array.view()
    view.flags.writeable = False
    return view


def _load(program: LoopSource, signature: Signature) -> Loop:
    if not program.is_standalone:
        from tilewright.runtime.dispatcher import dispatcher

        return dispatcher(program, signature)

    def build() -> bytes:
        from tilewright.runtime.standalone import compile_standalone

        return compile_standalone(program, signature)

    identity = f"{program.identity(signature)} {program.effort} {machine_code.host_identity()}"
    return _StandaloneLoop(
        machine_code.LoadedFunction(cache.stored(identity, build)), program.label
    )


class _StandaloneLoop:
    """Passes an integer as one word, and an array as its address and then its extents."""

    def __init__(self, function: machine_code.LoadedFunction, label: str) -> None:
        self._function = function
        self._label = label

    def __call__(self, *arguments: Any) -> int:
        words: list[int] = []
        for argument in arguments:
            if isinstance(argument, np.ndarray):
                if not argument.flags.c_contiguous:
                    raise TypeError(f"the {self._label} takes only contiguous arrays")
                words += (argument.ctypes.data, *argument.shape)
            else:
                words.append(argument)
        result = self._function(words)
        if result == RAISED:
            raise RuntimeError(f"the {self._label} raised an exception")
        return result
