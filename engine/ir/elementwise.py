"""Operations on single elements: the functions, fused multiply-add, comparison and selection."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.functions import FUNCTIONS, ElementwiseFunction
from tilewright.ir.operation import (
    Attrs,
    Operation,
    OpFunction,
    RunSettings,
    align_interval_ranks,
    indeterminate_if_inexact,
    shrink_operands_to_formats,
    widest_format,
    with_aligned_ranks,
)
from tilewright.ir.ops import Op
from tilewright.kernels.numerics.tensor_core import fused_multiply_add
from tilewright.numerics import codec, intervals
from tilewright.numerics.formats import BOOL, FLOAT64, Format
from tilewright.numerics.intervals import Interval, point
from tilewright.runtime.native import Native

COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}

_VECTOR_INSTRUCTIONS = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "neg": "Muls",
    "abs": "Abs",
    "relu": "Relu",
    "recip": "Duplicate Div",
    "sqrt": "Sqrt",
    "rsqrt": "Sqrt Div Select",
    "exp": "Exp",
    "log": "Ln",
}
"""The Ascend instructions that a function costs for each register. Other functions are unpriced.

They come from the cost registry of Huawei's CANN graph-autofusion, commit 8d0b4fb.
"""

_MAX_EXACT_INTEGER = 2**53
"""The float64 ends of an interval hold every integer up to this."""

_fused_multiply_add = Native(fused_multiply_add)


def as_unsigned(x: Array) -> Array:
    """Return a view of signed integers as unsigned ones. Any other array is returned as it is."""
    return x.view(f"u{x.itemsize}") if x.dtype.kind == "i" else x


def function_operation(function: ElementwiseFunction) -> Operation:
    """Return the operation that applies an elementwise function."""
    return Operation(
        function.name,
        partial(_function_evaluator, function),
        dtype=partial(_function_format, function),
        enclosure=partial(_function_enclosure, function),
        rounds=lambda op: op.type.element.is_float and function.ulps is not None,
        domain=function.domain,
        cost=_VECTOR_INSTRUCTIONS.get(function.name, "unpriced"),
    )


def _function_format(
    function: ElementwiseFunction, elements: Sequence[Format], attrs: Attrs
) -> Format:
    element = widest_format(elements, attrs)
    if not element.is_float and function.on_integers is None:
        raise RuleViolation(
            "dtype",
            f"the operation takes floats, not {element}",
            fix="cast the operand to a float first",
        )
    return element


def _function_evaluator(function: ElementwiseFunction, op: Op, settings: RunSettings) -> OpFunction:
    elements = [operand.type.element for operand in op.operands]
    return with_aligned_ranks(op, function.evaluator(op.type.element, elements))


def _function_enclosure(
    function: ElementwiseFunction, op: Op, settings: RunSettings, result: Array, *operands: Interval
) -> Interval:
    element = op.type.element
    aligned = align_interval_ranks(op, operands)
    if element.is_float:
        interval = function.enclosure(element, aligned, settings.extra_ulps)
        if relative_error := op.attrs.get("relative_error"):  # The op is a coarse approximation.
            return intervals.widen_absolute(interval, relative_error * interval.max_magnitude)
        return interval

    # An inexact integer result keeps the function's exact range, provided that it cannot wrap.
    # That range does not describe an integer division, which truncates, or a boolean.
    fallback = indeterminate_if_inexact(result, *aligned)
    if function.domain or element is BOOL:
        return fallback
    exact = function.exact_range(*aligned)
    fits = (element.lowest <= exact.low) & (exact.high <= min(element.largest, _MAX_EXACT_INTEGER))
    return intervals.where(fallback.unbounded & fits, exact, fallback)


def _fma_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Compute a * b + c with one rounding.

    A narrow result is computed in float64, which holds it almost exactly, and is then rounded.
    """
    element = op.type.element
    is_narrow = element.bits < 32
    dtype = FLOAT64.compute_dtype if is_narrow else element.compute_dtype

    def evaluate(*operands: Array) -> Array:
        a, b, c = (np.asarray(x, dtype, order="C") for x in np.broadcast_arrays(*operands))
        out = np.empty(a.shape, dtype)
        _fused_multiply_add(a.ravel(), b.ravel(), c.ravel(), out.reshape(-1))
        return codec.rounded(out, element) if is_narrow else out

    return evaluate


def _fma_enclosure(
    op: Op, settings: RunSettings, result: Array, a: Interval, b: Interval, c: Interval
) -> Interval:
    product = FUNCTIONS["mul"].exact_range(a, b)
    if op.type.element is FLOAT64:  # The ends of the product were themselves rounded to float64.
        product = intervals.widen_by_ulps(product, FLOAT64)
    return FUNCTIONS["add"].enclosure(op.type.element, [product, c], settings.extra_ulps)


def _compare_format(elements: Sequence[Format], attrs: Attrs) -> Format:
    return attrs.get("element") or widest_format(elements, attrs)


def _compare_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Compare two operands.

    The attribute `test` is a key of `COMPARISONS`, or the constant answer "true" or "false". If
    `if_nan` is set, it is the answer wherever an operand is NaN. If `unsigned` is set, integers
    are compared without their signs.
    """
    test = COMPARISONS.get(op.attrs["test"])
    if_nan = op.attrs.get("if_nan")
    is_unsigned = op.attrs.get("unsigned")
    dtype = op.type.element.compute_dtype

    def evaluate(a: Array, b: Array) -> Array:
        if is_unsigned:
            a = as_unsigned(a)
            b = as_unsigned(b)
        if test and if_nan is None:
            return test(a, b).astype(dtype, copy=False)
        answer = test(a, b) if test else op.attrs["test"] == "true"
        return np.where(np.isnan(a) | np.isnan(b), bool(if_nan), answer)

    return with_aligned_ranks(op, evaluate)


def _compare_enclosure(
    op: Op, settings: RunSettings, result: Array, *operands: Interval
) -> Interval:
    """Make a comparison indeterminate where its answer depends on a rounding.

    That is where the two extreme pairs of ends give different answers, or the intervals overlap.
    """
    a, b = align_interval_ranks(op, shrink_operands_to_formats(op, operands))
    if op.attrs.get("unsigned"):
        return indeterminate_if_inexact(result, a, b)

    is_indeterminate = a.unbounded | b.unbounded
    test = COMPARISONS.get(op.attrs["test"])
    if test and op.operands[0] is not op.operands[1]:
        ends_disagree = test(a.low, b.high) != test(a.high, b.low)
        overlaps = (a.low < b.high) & (b.low < a.high)
        is_indeterminate = is_indeterminate | ends_disagree | overlaps
    return point(result).unbounded_where(is_indeterminate)


def _select_format(elements: Sequence[Format], attrs: Attrs) -> Format:
    return widest_format(elements[1:], attrs)


def _select_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    """Take the second operand where the first is true, and the third elsewhere."""
    dtype = op.type.element.compute_dtype
    return with_aligned_ranks(op, lambda mask, a, b: np.asarray(np.where(mask, a, b), dtype))


def _select_enclosure(
    op: Op, settings: RunSettings, result: Array, *operands: Interval
) -> Interval:
    """Enclose both choices where the mask is inexact. Integers that differ become indeterminate."""
    mask, a, b = align_interval_ranks(op, operands)
    chosen = intervals.where(mask.low, a, b)
    if mask.is_point:
        return chosen
    either = intervals.hull(a, b)
    if not op.type.element.is_float:
        either = either.unbounded_where(either.inexact)
    return intervals.where(mask.inexact, either, chosen)


ELEMENTWISE_OPERATIONS = [
    *map(function_operation, FUNCTIONS.values()),
    Operation("fma", _fma_evaluator, enclosure=_fma_enclosure, rounds=lambda op: True),
    Operation(
        "compare",
        _compare_evaluator,
        dtype=_compare_format,
        enclosure=_compare_enclosure,
        cost="compare",
    ),
    Operation(
        "select",
        _select_evaluator,
        dtype=_select_format,
        enclosure=_select_enclosure,
        cost="select",
    ),
]
