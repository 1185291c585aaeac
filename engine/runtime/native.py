"""Calls a hand-written kernel over arrays as machine code, through the compile cache."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar

from tilewright.kernels.numerics import In, Out
from tilewright.runtime.loop_source import CPU_DECORATOR, LoopSource
from tilewright.runtime.loops import Loop, compiled, read_only

P = ParamSpec("P")
R = TypeVar("R")

_WRAPPER_SOURCE = """\
from numba import njit
{decorator}
def loop({parameters}):
    return formula({parameters})
"""


class Native(Generic[P, R]):
    """A formula that is compiled on first use, once for each combination of its arrays' dtypes.

    The formula takes contiguous arrays first, each annotated as `In` or `Out`, and then scalars
    annotated as `int` or `float`. Arguments are passed by position. With `is_standalone`, a run
    that finds the kernel in the cache need not import numba, but each call takes longer.
    """

    def __init__(self, formula: Callable[P, R], is_standalone: bool = False) -> None:
        self._formula = formula
        self._is_standalone = is_standalone
        self._parameters = inspect.signature(formula).parameters
        self._annotations = [parameter.annotation for parameter in self._parameters.values()]
        self._array_count = sum(annotation in (In, Out) for annotation in self._annotations)
        self._loops_by_dtypes: dict[tuple[Any, ...], Loop] = {}

    def __call__(self, *arguments: P.args, **_: P.kwargs) -> R:
        arrays: Any = arguments[: self._array_count]
        dtypes = tuple([array.dtype for array in arrays])
        loop = self._loops_by_dtypes.get(dtypes)
        if loop is None:
            loop = self._compile(arguments)
            self._loops_by_dtypes[dtypes] = loop
        return loop(*arguments)  # type: ignore[no-any-return]

    def _compile(self, arguments: Sequence[Any]) -> Loop:
        examples = []
        for annotation, argument in zip(self._annotations, arguments, strict=True):
            if annotation is In:
                examples.append(read_only(argument))
            elif annotation is Out:
                examples.append(argument)
            else:
                examples.append(annotation())  # A scalar has its declared type, whatever is passed.
        return compiled(self._formula, self._wrapper_source, examples)

    def _wrapper_source(self) -> LoopSource:
        parameters = ", ".join(self._parameters)
        return LoopSource(
            label=f"routine {self._formula.__name__}",
            source=_WRAPPER_SOURCE.format(decorator=CPU_DECORATOR, parameters=parameters),
            functions={"formula": self._formula},
            is_standalone=self._is_standalone,
        )
