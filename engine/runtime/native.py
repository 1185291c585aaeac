"""Calling a formula over arrays as machine code, through the compile cache."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

from tilewright.kernels.numerics import In, Out
from tilewright.runtime.loop_source import CPU_DECORATOR, LoopSource
from tilewright.runtime.loops import Loop, compiled, read_only

P = ParamSpec("P")
R = TypeVar("R")


class Native(Generic[P, R]):
    """The formula takes contiguous arrays, marked `In` or `Out`, and then integers and floats.

    It compiles on first use, once for each combination of the arrays' types.
    """

    def __init__(self, formula: Callable[P, R], is_standalone: bool = False) -> None:
        """A standalone loop starts without importing numba, but each call takes longer."""
        self._is_standalone = is_standalone
        self._formula, self._parameters = formula, inspect.signature(formula).parameters
        self._kinds = [parameter.annotation for parameter in self._parameters.values()]
        self._arrays = sum(kind in (In, Out) for kind in self._kinds)
        self._loops: dict[tuple[Any, ...], Loop] = {}

    def __call__(self, *arguments: P.args, **_: P.kwargs) -> R:
        given: Any = arguments
        key = tuple([array.dtype for array in given[: self._arrays]])
        loop = self._loops.get(key)
        if loop is None:
            loop = self._loops[key] = self.loop(*given)
        return loop(*given)  # type: ignore[no-any-return]

    def loop(self, *arguments: Any) -> Loop:
        """The compiled function itself, for arguments like these."""
        samples = [
            read_only(value) if kind is In else value if kind is Out else kind()
            for kind, value in zip(self._kinds, arguments, strict=True)
        ]
        return compiled(self._formula, self._program, samples)

    def _program(self) -> LoopSource:
        names = ", ".join(self._parameters)
        source = f"from numba import njit\n{CPU_DECORATOR}\n"
        source += f"def loop({names}):\n    return formula({names})\n"
        return LoopSource(
            f"kernel {self._formula.__name__}",
            source,
            {"formula": self._formula},
            self._is_standalone,
        )
