"""Reductions and running sums along the axis that the attribute `axis` names.

A device may add in any order, so the golden value of a float sum is computed in float64 and
rounded once. `numerics/sums.py` bounds how far any order can be from that.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.functions import FUNCTIONS
from tilewright.ir.operation import Attrs, Operation, OpFunction, RunSettings, expand
from tilewright.ir.ops import Op, Shape
from tilewright.kernels.numerics import reductions as kernels
from tilewright.numerics import codec, intervals, sums
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval, point
from tilewright.runtime.native import Native

_sum_along = Native(kernels.sum_along)
_extreme_along = Native(kernels.extreme_along)


def accumulator_format(op: Op) -> Format:
    """Return the format that a device sums in: the attribute `accumulator`, or the result's."""
    return op.attrs.get("accumulator") or op.type.element


def widen_for_store(op: Op, interval: Interval) -> Interval:
    """Add the error of rounding a sum to the result's format, if that is not the accumulator's."""
    if accumulator_format(op) is op.type.element:
        return interval
    return intervals.widen_by_ulps(interval, op.type.element)


def _reduce_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    shape = shapes[0]
    axis = attrs["axis"]
    if not 0 <= axis < len(shape):
        raise RuleViolation("shape", f"the shape {list(shape)} has no axis {axis}")
    kept = (1,) if attrs["keepdims"] else ()
    return (*shape[:axis], *kept, *shape[axis + 1 :])


def _reduce_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Reduce with the elementwise function that the attribute `combine` names.

    That is "add" or one of the maxima and minima. With `keepdims`, the axis stays, with extent 1.
    """
    element = op.operands[0].type.element
    combine = op.attrs["combine"]
    if element.compute_dtype != np.float32:
        return _ufunc_reduction(op, FUNCTIONS[combine].on_floats, element.compute_dtype)
    if combine != "add":
        return _float32_extreme(op)
    add_up = _float64_sum(op)
    return lambda x: codec.rounded(add_up(x), element)


def _ufunc_reduction(op: Op, ufunc: OpFunction, dtype: DTypeLike | None = None) -> OpFunction:
    """Return the function that reduces the op's axis with one of NumPy's ufuncs."""
    assert isinstance(ufunc, np.ufunc)
    shape = op.operands[0].type.shape
    axis = op.attrs["axis"] + 1
    result_shape = op.type.shape
    return lambda x: ufunc.reduce(expand(x, shape), axis, dtype).reshape(len(x), *result_shape)


def _kernel_extents(op: Op) -> tuple[int, int]:
    """Return the extent of the reduced axis, and the number of elements in the axes after it."""
    shape = op.operands[0].type.shape
    axis = op.attrs["axis"]
    return shape[axis], math.prod(shape[axis + 1 :])


def _float64_sum(op: Op) -> OpFunction:
    """Return the function that adds up the op's axis in float64."""
    shape = op.operands[0].type.shape
    result_shape = op.type.shape
    count, inner = _kernel_extents(op)

    def add_up(x: Array) -> Array:
        out = np.empty((len(x), *result_shape))
        _sum_along(expand(x, shape).ravel(), out.ravel(), count, inner)
        return out

    return add_up


def _float32_extreme(op: Op) -> OpFunction:
    """Return the function that takes the maximum or the minimum of float32 values on the axis."""
    shape = op.operands[0].type.shape
    result_shape = op.type.shape
    count, inner = _kernel_extents(op)
    is_minimum = op.attrs["combine"] in ("minimum", "minnum")
    propagates_nan = op.attrs["combine"] in ("minimum", "maximum")

    def evaluate(x: Array) -> Array:
        out = np.empty((len(x), *result_shape), np.int32)
        bits = expand(x, shape).ravel().view(np.int32)
        _extreme_along(bits, out.ravel(), count, inner, is_minimum, propagates_nan)
        return out.view(np.float32)

    return evaluate


def _reduce_enclosure(op: Op, settings: RunSettings, result: Array, x: Interval) -> Interval:
    shape = op.operands[0].type.shape
    x = x.map_ends(lambda end: expand(end, shape))
    combine = op.attrs["combine"]
    if combine == "add" and op.type.element.is_float:
        return _float_sum_enclosure(op, settings, x)

    any_along_axis = _ufunc_reduction(op, np.logical_or)
    if combine == "add":
        return point(result).unbounded_where(any_along_axis(x.inexact))

    # A maximum or a minimum rises with each of its terms, so it is enough to reduce both ends.
    interval = x.map_ends(_ufunc_reduction(op, FUNCTIONS[combine].on_floats))
    is_unbounded = x.unbounded
    return (
        interval.unbounded_where(any_along_axis(is_unbounded)) if is_unbounded.any() else interval
    )


def _float_sum_enclosure(op: Op, settings: RunSettings, x: Interval) -> Interval:
    assert settings.rule
    count, _ = _kernel_extents(op)
    terms = sums.single_terms(x).summed(_float64_sum(op), count)
    accumulated = terms.interval(settings.rule, sums.Accumulator(accumulator_format(op)))
    low, high = widen_for_store(op, accumulated)
    if not (low < 0).any():
        return Interval(low, high)

    # No order of adding terms that are not negative gives a negative sum.
    all_along_axis = _ufunc_reduction(op, np.logical_and)
    is_nonnegative = all_along_axis(x.low >= 0) & (low > -np.inf)
    return Interval(np.where(is_nonnegative, np.maximum(low, 0), low), high)


def _is_float_sum(op: Op) -> bool:
    return op.type.element.is_float and op.attrs["combine"] == "add"


def _cumulative_sum(op: Op, dtype: DTypeLike) -> OpFunction:
    """Return the function that takes running sums in `dtype`, backwards if `reverse` is set."""
    shape = op.type.shape
    axis = op.attrs["axis"] + 1
    step = -1 if op.attrs["reverse"] else 1
    in_direction = (*[slice(None)] * axis, slice(None, None, step))
    return lambda x: np.cumsum(expand(x, shape)[in_direction], axis, dtype)[in_direction]


def _running_sum_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    element = op.type.element
    if not element.is_float:
        return _cumulative_sum(op, element.compute_dtype)
    add_up = _cumulative_sum(op, np.float64)
    return lambda x: codec.rounded(add_up(x), element)


def _running_sum_enclosure(op: Op, settings: RunSettings, result: Array, x: Interval) -> Interval:
    assert settings.rule
    add_up = _cumulative_sum(op, np.float64)
    if not op.type.element.is_float:
        return point(result).unbounded_where(add_up(x.inexact) > 0)
    counts = add_up(np.ones((1,) * result.ndim))
    terms = sums.single_terms(x).summed(add_up, counts)
    return terms.interval(settings.rule, sums.Accumulator(op.type.element))


def _product_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    element = op.type.element
    if not element.is_float:
        return _ufunc_reduction(op, np.multiply, element.compute_dtype)
    multiply = _ufunc_reduction(op, np.multiply, np.float64)
    return lambda x: codec.rounded(multiply(x), element)


def _product_enclosure(op: Op, settings: RunSettings, result: Array, x: Interval) -> Interval:
    """Allow for a rounding in each multiplication, whose order does not affect that bound."""
    element = op.type.element
    if not element.is_float:
        return point(result).unbounded_where(_ufunc_reduction(op, np.logical_or)(x.inexact))
    multiply = _ufunc_reduction(op, np.multiply, np.float64)
    count, _ = _kernel_extents(op)
    exact = multiply((x.low + x.high) / 2)
    largest = multiply(x.max_magnitude) * (1 + _unit_roundoff(element)) ** count
    radius = largest - np.abs(exact) + element.least_normal
    return Interval(exact - radius, exact + radius).unbounded_where(~np.isfinite(radius))


def _unit_roundoff(element: Format) -> float:
    return 2.0 ** -(element.fraction_bits + 1)


def _accumulate_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Add one term to a sum whose terms a device adds in any order.

    The operands are the sum so far, the term, and the sum of all their magnitudes. The attribute
    `position` counts the terms, from 1.
    """
    add = FUNCTIONS["add"].evaluator(op.type.element, [op.type.element] * 2)
    return lambda total, term, magnitudes: add(total, term)


def _accumulate_enclosure(
    op: Op, settings: RunSettings, result: Array, total: Interval, term: Interval, sizes: Interval
) -> Interval:
    """Widen the sum so that, after n terms, it allows n + 1 roundings of all their magnitudes."""
    exact = FUNCTIONS["add"].exact_range(total, term)
    error = op.attrs["position"] * term.max_magnitude + sizes.max_magnitude
    return intervals.widen_absolute(exact, _unit_roundoff(op.type.element) * error)


REDUCTION_OPERATIONS = [
    Operation(
        "product",
        _product_evaluator,
        shape=_reduce_shape,
        enclosure=_product_enclosure,
        rounds=lambda op: op.type.element.is_float,
    ),
    Operation(
        "accumulate",
        _accumulate_evaluator,
        enclosure=_accumulate_enclosure,
        rounds=lambda op: True,
    ),
    Operation(
        "reduce",
        _reduce_evaluator,
        shape=_reduce_shape,
        enclosure=_reduce_enclosure,
        rounds=_is_float_sum,
        cost="reduce",
    ),
    Operation(
        "running_sum",
        _running_sum_evaluator,
        enclosure=_running_sum_enclosure,
        rounds=lambda op: op.type.element.is_float,
    ),
]
