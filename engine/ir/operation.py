"""The definition of an operation, and the run-time values that operations take and give.

An `Op` is one instruction of a program. An `Operation` is the meaning that all the ops of one name
share.

A *run-time value* is an array in its format's compute dtype. It has one *leading axis*, for the
program instances or lanes that run in lockstep, followed by the axes of its type. Any axis along
which the value does not vary may have length 1, as in NumPy's broadcasting. If a device need not
give the value exactly, the array is wrapped in a `BoundedValue`.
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
from tilewright.numerics import intervals
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval, point

Attrs = Mapping[str, Any]
"""An op's attributes: the constants, such as an axis, that it has besides its operands."""
OpFunction = Callable[..., Any]
"""A function from the run-time values of an op's operands to that of its result."""


class RunSettings(NamedTuple):
    """The options of one run that affect what operations compute."""

    rule: str | None = None
    """The rule that bounds the rounding error of sums. If it is None, no tolerance is derived."""
    dot: str = "fast"
    """How matrix products are computed: "fast" or "hopper"."""
    num_warps: int = 4
    extra_ulps: float = 0.0
    """The ULPs added to each rounding error, where the device chooses the order of operations."""
    errs_upward: Callable[[Array], Array] | None = None
    """If this is set, each op gives one end of its own error's interval, and not the interval.

    The function takes the op's result, and marks the elements that get the upper end.
    """


def broadcast_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    """Return the shape that the operands broadcast to. This is the default shape rule."""
    if len({shape for shape in shapes if shape}) <= 1:
        return max(shapes)  # This is the common case: scalars, and tiles of a single shape.
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise RuleViolation(
            "shape",
            f"the shapes {listed} do not broadcast",
            fix="on each axis, make the extents equal or make one of them 1",
        ) from None


def stated_or_first_format(elements: Sequence[Format], attrs: Attrs) -> Format:
    """Return the attribute `element`, or else the first operand's format. This is the default."""
    return attrs.get("element") or elements[0]


def widest_format(elements: Sequence[Format], attrs: Attrs) -> Format:
    """Return the first of the widest formats, counting any float as wider than an integer."""
    return max(elements, key=lambda element: (element.is_float, element.bits))


@dataclass(frozen=True)
class Operation:
    """Everything that the checker, the interpreter and the cost estimate know of one operation.

    Only the first two fields are required. The defaults describe an operation that broadcasts its
    operands, keeps the first one's format, changes no element, and has no known cost.
    """

    name: str
    evaluator: Callable[[Op, RunSettings], OpFunction]
    """Builds the function that computes an op's result from its operands' arrays.

    It is called once for each op, so work that does not depend on the data belongs here and not in
    the function that it returns.
    """
    shape: Callable[[Sequence[Shape], Attrs], Shape] = broadcast_shape
    """Returns the result's shape from the operands' shapes, or raises `RuleViolation`."""
    dtype: Callable[[Sequence[Format], Attrs], Format] = stated_or_first_format
    """Returns the result's format from the operands' formats, or raises `RuleViolation`."""
    enclosure: Callable[..., Interval] | None = None
    """Returns the intervals that enclose every result that a correct device may give.

    Its arguments are the op, the settings, the computed result, and an `Interval` for each operand.
    None suits only an operation that rearranges elements: both ends are then rearranged alike.
    """
    rounds: Callable[[Op], bool] = lambda op: False
    """Returns whether a device's result may be inexact even if every operand is exact."""
    domain: FunctionDomain | None = None
    """The restriction on the last operand, if there is one."""
    cost: str = "unpriced"
    """How `pypto/cost/pricing.py` prices the operation.

    This is either the lower-case name of one of its rules, such as "free" or "reduce", or the
    capitalised vector instructions that run for each register, such as "Duplicate Div".
    """

    def infer(self, types: Sequence[Type], attrs: Attrs) -> Type:
        """Return the result's type for operands of these types, or raise `RuleViolation`."""
        shape = self.shape([operand.shape for operand in types], attrs)
        element = self.dtype([operand.element for operand in types], attrs)
        return Type(element, shape)


# Run-time values.


class BoundedValue(NamedTuple):
    """A run-time value that a device need not give exactly."""

    values: Array
    """The golden values."""
    interval: Interval
    """The intervals within which a device's values must lie."""


def values_of(x: Any) -> Array:
    """Return the golden values of a run-time value."""
    return x.values if type(x) is BoundedValue else x


def interval_of(x: Array | BoundedValue) -> Interval:
    """Return the intervals of a run-time value. Those of a plain array are a point."""
    return x.interval if isinstance(x, BoundedValue) else point(x)


def rearrange(x: Any, function: Callable[[Array], Array]) -> Any:
    """Rearrange a run-time value with a function of one array, together with its intervals."""
    if type(x) is BoundedValue:
        return BoundedValue(function(x.values), x.interval.map_ends(function))
    return function(x)


def expand(x: Array, shape: Shape) -> Array:
    """Broadcast every axis but the leading one to the length that it has in `shape`."""
    return x if x.shape[1:] == shape else np.broadcast_to(x, (len(x), *shape))


def expand_together(arrays: Sequence[Array], shapes: Sequence[Shape]) -> list[Array]:
    """Broadcast several arrays to their shapes, and to a common length of the leading axis."""
    count = max(map(len, arrays))
    return [np.broadcast_to(x, (count, *shape)) for x, shape in zip(arrays, shapes, strict=True)]


def operand_shapes(op: Op) -> list[Shape]:
    return [operand.type.shape for operand in op.operands]


def _new_axes(count: int) -> tuple[slice | None, ...]:
    """Return the index that inserts `count` axes of length 1 after the leading axis."""
    return (slice(None), *[None] * count)


def with_aligned_ranks(op: Op, evaluate: OpFunction) -> OpFunction:
    """Wrap a function so that every operand reaches it with the rank of the op's result.

    NumPy would add the missing axes in front, where they would displace the leading axis.
    """
    missing = [len(op.type.shape) - len(operand.type.shape) for operand in op.operands]
    if not any(missing):
        return evaluate
    indices = [_new_axes(count) for count in missing]
    if len(missing) == 2 and missing[0] == 0:  # A tile and a scalar are by far the commonest case.
        return lambda a, b: evaluate(a, b[indices[1]])
    return lambda *arrays: evaluate(*[x[index] for x, index in zip(arrays, indices, strict=True)])


def align_interval_ranks(op: Op, operands: Sequence[Interval]) -> list[Interval]:
    """Return the operands' intervals with the rank of the op's result."""
    ndim = 1 + len(op.type.shape)

    def align(end: Array) -> Array:
        return end[_new_axes(ndim - end.ndim)]

    return [x if x.low.ndim == ndim else x.map_ends(align) for x in operands]


def shrink_operands_to_formats(op: Op, operands: Sequence[Interval]) -> list[Interval]:
    """Return the operands' intervals, each shrunk to the values of that operand's format."""
    return [
        intervals.shrink_to_format(interval, operand.type.element)
        for interval, operand in zip(operands, op.operands, strict=True)
    ]


def indeterminate_if_inexact(result: Array, *operands: Interval) -> Interval:
    """Return intervals that are exact where every operand is exact, and unbounded elsewhere."""
    masks = [operand.inexact for operand in operands if not operand.is_point]
    if not masks:
        return point(result)
    return point(result).unbounded_where(reduce(np.logical_or, masks))
