"""Turns the generated Python source of a loop into a callable that runs machine code.

numba translates every loop, and the result is cached in one of two forms. A loop over tilewright's
own formulas calls nothing outside itself, so it is stored as a *standalone* object file, which a
later run loads without importing numba. Any other loop may raise an exception or call numba's
runtime, so it stays a numba dispatcher in numba's own cache.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.runtime import cache, machine_code
from tilewright.runtime.loop_source import EXCEPTION_RESULT, LoopSource, Signature, signature_of

Loop = Any
"""A compiled loop: a numba dispatcher, a CUDA kernel, or a standalone loop."""


def compiled(key: Hashable, generate: Callable[[], LoopSource], arguments: Sequence[Any]) -> Loop:
    """Return the loop that `generate` writes, compiled for the types of `arguments`.

    `key` must determine the source. `generate` runs only if this process has not loaded the loop.
    """
    signature = signature_of(arguments)
    return cache.build_once((key, signature), lambda: _load(generate(), signature))


def read_only(array: Array) -> Array:
    """Return a read-only view, so that one compiled loop serves writable and read-only inputs.

    Arrow's buffers can be either, and numba treats the two as different types.
    """
    view = array.view()
    view.flags.writeable = False
    return view


def _load(loop: LoopSource, signature: Signature) -> Loop:
    # Both modules that are imported below import numba, which is slow.
    if not loop.is_standalone:
        from tilewright.runtime.dispatcher import load_dispatcher

        return load_dispatcher(loop, signature)

    def build() -> bytes:
        from tilewright.runtime.standalone import compile_standalone

        return compile_standalone(loop, signature)

    identity = f"{loop.identity(signature)} {loop.effort} {machine_code.host_identity()}"
    object_file = cache.load_or_build(identity, build)
    return _StandaloneLoop(machine_code.LoadedFunction(object_file), loop.label)


class _StandaloneLoop:
    """A loop in an object file, which is called with the same arguments as its Python source.

    An integer is passed as one word, and an array as its address followed by its extents.
    """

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
        if result == EXCEPTION_RESULT:
            raise RuntimeError(f"the {self._label} raised an exception")
        return result
