"""Makes copies of formulas that can run on traced values.

A class can overload `+`, but not `min`, `int` or `math.sqrt`. So a formula is *rebound*: it is
copied with other globals, in which those names refer to functions that accept traced values.
Calling a function whose compiled meaning is not known here ends the trace.
"""

import builtins
import dis
import functools
import math
import operator
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

import numpy as np

from tilewright.cost.codegen.vector import values
from tilewright.cost.codegen.vector.graph import UNKNOWN, LaneType, Untraceable, ValueRange
from tilewright.cost.codegen.vector.values import TracedValue
from tilewright.datasets.arrays import Array
from tilewright.kernels import jit


def _round_to_integer(rounding: Callable[[float], int], value: TracedValue) -> TracedValue:
    """Record `math.floor` or `math.ceil`, which return an integer."""
    if not value.is_float:
        return values.as_integer(value)
    bounds = value.bounds
    if bounds.is_finite:
        bounds = ValueRange(float(rounding(bounds.low)), float(rounding(bounds.high)))
    return values.as_integer(values.record(rounding.__name__, LaneType.FLOAT64, bounds, value))


def _square_root(value: TracedValue) -> TracedValue:
    value = values.as_float(value)
    low, high = value.bounds
    bounds = ValueRange(math.sqrt(low), math.sqrt(high)) if low >= 0 else UNKNOWN
    return values.record("sqrt", LaneType.FLOAT64, bounds, value)


_TRACED_VERSIONS: dict[Any, Callable[..., TracedValue]] = {
    min: values.minimum,
    max: values.maximum,
    int: values.as_integer,
    np.int64: values.as_integer,
    float: values.as_float,
    np.float64: values.as_float,
    math.floor: functools.partial(_round_to_integer, math.floor),
    math.ceil: functools.partial(_round_to_integer, math.ceil),
    math.sqrt: _square_root,
}
_SAFE_FUNCTIONS = (abs, bool, enumerate, len, range, zip, jit.scaled)
"""The functions that work on traced values as they are."""


class Rebinder:
    """A function from anything that a formula refers to, to its counterpart for tracing.

    It copies each function once, when a trace first reaches it.
    """

    def __init__(self) -> None:
        self._rebound_functions: dict[Any, Any] = {}

    def __call__(self, item: Any) -> Any:
        if isinstance(item, ModuleType):
            return _ReboundModule(item, self)
        if isinstance(item, np.ndarray):
            return ConstantArray(item, convert=lambda number: number)
        is_named_tuple = hasattr(item, "_fields")
        if not callable(item) or item in _SAFE_FUNCTIONS or is_named_tuple:
            return item
        if item not in self._rebound_functions:
            self._rebound_functions[item] = self._rebind_function(item)
        return self._rebound_functions[item]

    def _rebind_function(self, function: Any) -> Any:
        if function in _TRACED_VERSIONS:
            return functools.partial(_call_traced_version, function)

        name = getattr(function, "__name__", repr(function))
        if function not in jit.DEFINITIONS or jit.DEFINITIONS[function].fastmath:
            return _untraceable_function(f"the formula calls {name}, which has no vector form")
        is_primitive = hasattr(function, "__wrapped__") and jit.is_bundled(function)
        if is_primitive:  # A primitive hands a traced value to `apply_primitive` by itself.
            return function
        if _uses_is_or_try(function.__code__):
            return _untraceable_function(f"{name} uses `is` or `try`, which cannot be traced")

        closure = tuple(CellType(self(cell.cell_contents)) for cell in function.__closure__ or ())
        scope = _ReboundGlobals(function.__globals__, self)
        copy = FunctionType(function.__code__, scope, name, function.__defaults__, closure)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy


def _call_traced_version(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function's traced version if any argument is traced, and otherwise the function."""
    if function in (min, max) and len(arguments) == 1 and isinstance(arguments[0], tuple):
        arguments = arguments[0]
    traced = next((value for value in arguments if isinstance(value, TracedValue)), None)
    if traced is None:
        return function(*arguments)
    return _TRACED_VERSIONS[function](*[values.lift(traced.path, value) for value in arguments])


def _untraceable_function(reason: str) -> Callable[..., NoReturn]:
    """Return a function that ends the trace, but only if some path really calls it."""

    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise Untraceable(reason)

    return refuse


def _uses_is_or_try(code: CodeType) -> bool:
    """Return whether the code, or any that is nested in it, has a construct that defeats tracing.

    `is` would compare the tracing objects and not their values, and `except` could hide a failure.
    """
    if code.co_exceptiontable:
        return True
    if any(instruction.opname == "IS_OP" for instruction in dis.get_instructions(code)):
        return True
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return any(map(_uses_is_or_try, nested))


class ConstantArray:
    """An array of constants, whose elements are read as Python numbers and given to `convert`.

    NumPy's own scalars would not do, since their arithmetic follows other rules than numba's.
    """

    def __init__(self, array: Array, convert: Callable[[Any], Any]) -> None:
        self._array = array
        self._convert = convert
        self.shape = array.shape

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, index: Any) -> Any:
        indices = index if isinstance(index, tuple) else (index,)
        plain_indices = tuple(i if isinstance(i, slice) else operator.index(i) for i in indices)
        item = self._array[plain_indices]
        if isinstance(item, np.ndarray):
            return ConstantArray(item, self._convert)
        if not isinstance(item, np.signedinteger | np.float64 | np.bool_):
            raise Untraceable(f"the formula reads an array of {item.dtype}")
        return self._convert(item.item())


class _ReboundGlobals(dict[str, Any]):
    """The globals of a rebound function. Each global or builtin is rebound on its first use."""

    def __init__(self, original: dict[str, Any], rebind: Rebinder) -> None:
        self._original = original
        self._rebind = rebind

    def __missing__(self, name: str) -> Any:
        item = self._original[name] if name in self._original else getattr(builtins, name)
        self[name] = self._rebind(item)
        return self[name]


class _ReboundModule:
    """A proxy that rebinds a module's attributes. Its own are mangled, so that they hide none."""

    def __init__(self, module: ModuleType, rebind: Rebinder) -> None:
        self.__module = module
        self.__rebind = rebind

    def __getattr__(self, name: str) -> Any:
        return self.__rebind(getattr(self.__module, name))
