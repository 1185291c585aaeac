"""Copies of formulas that can run on stand-ins.

Python does not let a class take part in `min`, `int` or `math.sqrt` as it does in `+`. So a formula
is copied with other globals, in which those names mean functions that do. Any function whose
compiled meaning is not known here ends the trace.
"""

import builtins
import dis
import functools
import math
import operator
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tilewright.cost.codegen.vector import values
from tilewright.cost.codegen.vector.graph import Untraceable
from tilewright.cost.codegen.vector.values import TracedValue
from tilewright.datasets.arrays import Array
from tilewright.kernels import jit


def _extreme(op: str) -> Callable[..., TracedValue]:
    return lambda *numbers: functools.reduce(functools.partial(values.arithmetic, op), numbers)


_REPLACEMENTS: dict[Any, Callable[..., TracedValue]] = {
    min: _extreme("min"),
    max: _extreme("max"),
    int: values.as_integer,
    np.int64: values.as_integer,
    float: values.as_real,
    np.float64: values.as_real,
    math.floor: functools.partial(values.rounded, "floor"),
    math.ceil: functools.partial(values.rounded, "ceil"),
    math.sqrt: values.square_root,
}
_UNCHANGED = (abs, bool, enumerate, len, range, zip, jit.scaled)


def _replaced(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        if len(arguments) == 1 and isinstance(arguments[0], tuple) and function in (min, max):
            arguments = arguments[0]
        path = next((each.path for each in arguments if isinstance(each, TracedValue)), None)
        if path is None:
            return function(*arguments)
        return _REPLACEMENTS[function](*[values.lift(path, each) for each in arguments])

    return call


def _refused(name: str, reason: str) -> Callable[..., Any]:
    def call(*arguments: Any, **named: Any) -> Any:
        raise Untraceable(reason.format(name))

    return call


class Rebinder:
    """Makes the copy of each function once, when it is first reached."""

    def __init__(self) -> None:
        self._copies: dict[Any, Any] = {}

    def __call__(self, item: Any) -> Any:
        if isinstance(item, ModuleType):
            return _ReboundModule(item, self)
        if isinstance(item, np.ndarray):
            return ConstantArray(item, lambda number: number)
        if not callable(item) or item in _UNCHANGED or hasattr(item, "_fields"):
            return item
        if item not in self._copies:
            self._copies[item] = self._rebound(item)
        return self._copies[item]

    def _rebound(self, function: Any) -> Any:
        name = getattr(function, "__name__", repr(function))
        if function in _REPLACEMENTS:
            return _replaced(function)
        if function not in jit.DEFINITIONS or jit.DEFINITIONS[function].fastmath:
            return _refused(name, "the formula calls {}, which has no vector form")
        if hasattr(function, "__wrapped__") and jit.is_bundled(function):  # It is a primitive.
            return function
        if not _is_plain(function.__code__):
            return _refused(name, "{} uses `is` or `try`, which cannot be traced")
        cells = tuple(CellType(self(cell.cell_contents)) for cell in function.__closure__ or ())
        scope = _Globals(function.__globals__, self)
        copy = FunctionType(function.__code__, scope, name, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy


class ConstantArray:
    """An array of constants. NumPy's own scalars would do arithmetic by other rules than numba."""

    def __init__(self, array: Array, convert: Callable[[Any], Any]) -> None:
        self._array = array
        self._convert = convert
        self.shape = array.shape

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        indices = index if isinstance(index, tuple) else (index,)
        found = self._array[
            tuple(i if isinstance(i, slice) else operator.index(i) for i in indices)
        ]
        if isinstance(found, np.ndarray):
            return ConstantArray(found, self._convert)
        if not isinstance(found, np.signedinteger | np.float64 | np.bool_):
            raise Untraceable(f"the formula reads an array of {found.dtype}")
        return self._convert(found.item())


class _Globals(dict[str, Any]):
    def __init__(self, original: dict[str, Any], rebind: Rebinder) -> None:
        self._original = original
        self._rebind = rebind

    def __missing__(self, name: str) -> Any:
        found = self._original[name] if name in self._original else getattr(builtins, name)
        self[name] = rebound = self._rebind(found)
        return rebound


class _ReboundModule:
    def __init__(self, module: ModuleType, rebind: Rebinder) -> None:
        self.__module = module
        self.__rebind = rebind

    def __getattr__(self, name: str) -> Any:
        return self.__rebind(getattr(self.__module, name))


def _is_plain(code: CodeType) -> bool:
    """`is` would compare stand-ins and not values, and `except` could hide a failed trace."""
    tests_identity = any(each.opname == "IS_OP" for each in dis.get_instructions(code))
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return not tests_identity and not code.co_exceptiontable and all(map(_is_plain, inner))
