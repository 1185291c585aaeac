"""Generated Python text that defines a loop, and the types of the arguments that it is for."""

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
RAISED = -(2**63)
"""What a standalone loop returns when it raises an exception."""
_STANDALONE_DIGEST = source_digest(
    Path(__file__).with_name("standalone.py"), Path(__file__).with_name("machine_code.py")
)


class ArrayType(NamedTuple):
    dtype: np.dtype[Any]
    rank: int
    is_writable: bool


Signature = tuple[ArrayType | type, ...]


def signature_of(arguments: Sequence[Any]) -> Signature:
    return tuple(map(_type_of, arguments))


def _type_of(argument: Any) -> ArrayType | type:
    if isinstance(argument, np.ndarray):
        return ArrayType(argument.dtype, argument.ndim, argument.flags.writeable)
    return float if isinstance(argument, float) else int


class LoopSource(NamedTuple):
    label: str
    source: str
    """It defines `loop`, and may use `OPTIONS` in the loop's decorator."""
    functions: Mapping[str, Callable[..., Any]]
    """Those that the source calls, by the names that it uses."""
    is_standalone: bool = False
    """The loop takes integers and arrays, returns an integer, and needs nothing from numba."""
    effort: Effort = Effort.FULL
    """For a standalone loop."""

    def identity(self, signature: Signature) -> str:
        formulas = fingerprint(*self.functions.values())
        return f"{self.source} {signature} {formulas} {_STANDALONE_DIGEST}"

    def define(self, name: str, path: Path | None, **options: Any) -> Any:
        """Run our own generated text, and return its `loop`. `path` is where numba finds it."""
        module = ModuleType(name)
        vars(module).update(self.functions, OPTIONS=OPTIONS | options)
        sys.modules[name] = module  # numba imports it by name when it loads an entry
        exec(compile(self.source, str(path or f"<{name}>"), "exec"), vars(module))
        return module.loop
