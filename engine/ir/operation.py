"""What the table holds for an operation, and the forms that values take while a program runs.

A running value has a leading axis, for the programs or lanes that run together, and then its
type's axes. Any of them may have length 1 in place of its own, and is then the same all along it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.functions import FunctionDomain
from tilewright.ir.ops import Op, Shape, Type
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval, point

Attrs = Mapping[str, Any]
Run = Callable[..., Any]


class Settings(NamedTuple):
    rule: str | None = None
    """For sums. Without one, no tolerance is derived."""
    dot: str = "fast"
    num_warps: int = 4
    looser: float = 0.0
    """Extra last places for each rounding, where the order of operations is the device's choice."""


class BoundedValue(NamedTuple):
    """Values that a device need not give exactly. Exact ones are plain arrays."""

    values: Array
    span: Interval


def values_of(x: Any) -> Array:
    return x.values if type(x) is BoundedValue else x


def span_of(x: Array | BoundedValue) -> Interval:
    return x.span if isinstance(x, BoundedValue) else point(x)


def moved(x: Any, move: Run) -> Any:
    return BoundedValue(move(x.values), x.span.moved(move)) if type(x) is BoundedValue else move(x)


def full(x: Array, shape: Shape) -> Array:
    """With every axis but the leading one at its own length."""
    return x if x.shape[1:] == shape else np.broadcast_to(x, (len(x), *shape))


def together(arrays: Sequence[Array], shapes: Sequence[Shape]) -> list[Array]:
    """The same for several, which also get one leading axis."""
    count = max(map(len, arrays))
    return [np.broadcast_to(x, (count, *shape)) for x, shape in zip(arrays, shapes, strict=True)]


def indeterminate(result: Array, *operands: Interval) -> Interval:
    """Undecided wherever an operand is not one known value."""
    doubts = [operand.low < operand.high for operand in operands if not operand.is_point]
    return point(result).lost(reduce(np.logical_or, doubts)) if doubts else point(result)


def same_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    return shapes[0]


def broadcast_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    if len({shape for shape in shapes if shape}) <= 1:
        return max(shapes)
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise RuleViolation(
            "shape", f"{listed} do not broadcast", "each axis must match, or be 1"
        ) from None


def first_element(elements: Sequence[Format], attrs: Attrs) -> Format:
    return attrs.get("element") or elements[0]


def promoted(elements: Sequence[Format], attrs: Attrs) -> Format:
    """Float over integer, then the wider, then the first."""
    return max(elements, key=lambda element: (element.is_float, element.bits))


@dataclass(frozen=True)
class Operation:
    name: str
    value: Callable[[Op, Settings], Run]
    """Gives the function that takes the operands' arrays to the result's."""
    shape: Callable[[Sequence[Shape], Attrs], Shape] = broadcast_shape
    dtype: Callable[[Sequence[Format], Attrs], Format] = first_element
    bound: Callable[..., Interval] | None = None
    """Takes the op, the settings, the result and each operand's interval. Without one, the
    operation only moves elements about, and intervals move with them."""
    rounds: Callable[[Op], bool] = lambda op: False
    """Whether exact operands may give an inexact result."""
    domain: FunctionDomain | None = None
    cost: str = "unpriced"
    """The vector instructions for each register, or the name of a rule in `costing`."""

    def infer(self, types: Sequence[Type], attrs: Attrs) -> Type:
        shape = self.shape([each.shape for each in types], attrs)
        return Type(self.dtype([each.element for each in types], attrs), shape)
