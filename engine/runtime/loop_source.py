"""The generated Python source of a loop, and the argument types for which it is compiled."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from tilewright.kernels.jit import OPTIONS
from tilewright.runtime.fingerprint import fingerprint, source_digest
from tilewright.runtime.machine_code import Effort

CPU_DECORATOR = "@njit(**OPTIONS)"
"""The line of source that goes before `def loop` in a loop for the CPU."""
EXCEPTION_RESULT = -(2**63)
"""The value that a standalone loop returns if it raises an exception."""

_BACKEND_DIGEST = source_digest(
    Path(__file__).with_name("standalone.py"), Path(__file__).with_name("machine_code.py")
)


class ArrayType(NamedTuple):
    """The type of a C-contiguous array, described without importing numba."""

    dtype: np.dtype[Any]
    rank: int
    is_writable: bool


Signature = tuple[ArrayType | type, ...]
"""The type of each argument of a loop: an `ArrayType`, `int` or `float`."""


def signature_of(arguments: Sequence[Any]) -> Signature:
    return tuple(map(_type_of, arguments))


def _type_of(argument: Any) -> ArrayType | type:
    if isinstance(argument, np.ndarray):
        return ArrayType(argument.dtype, argument.ndim, argument.flags.writeable)
    return float if isinstance(argument, float) else int


class LoopSource(NamedTuple):
    """The source of a generated module that defines one function, `loop`."""

    label: str
    """The loop's name in messages, such as "softmax kernel"."""
    source: str
    """The module's text. The loop's decorator may use the global `OPTIONS`."""
    functions: Mapping[str, Callable[..., Any]]
    """The functions that the source calls, by the names that it uses for them."""
    is_standalone: bool = False
    """Whether the loop can run from an object file without numba.

    Such a loop takes only integers and arrays, returns an integer or nothing, and calls nothing in
    numba's runtime.
    """
    effort: Effort = Effort.FULL
    """How hard LLVM optimises the loop. This applies only to a standalone loop."""

    def identity(self, signature: Signature) -> str:
        """Return a text that changes whenever the loop's code or its argument types do."""
        formulas = fingerprint(*self.functions.values())
        return f"{self.source} {signature} {formulas} {_BACKEND_DIGEST}"

    def define(self, module_name: str, path: Path | None, **jit_options: Any) -> Any:
        """Execute the source as a new module, and return its `loop`, which is not yet compiled.

        `path` is a file that holds the source. numba needs one to cache the machine code.
        """
        module = ModuleType(module_name)
        vars(module).update(self.functions, OPTIONS=OPTIONS | jit_options)
        sys.modules[module_name] = module  # numba imports it by name to load a cache entry.
        filename = str(path) if path else f"<{module_name}>"
        exec(compile(self.source, filename, "exec"), vars(module))
        return module.loop
