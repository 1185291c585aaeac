"""The matrix product, `a @ b` or `a @ b + c`.

These attributes are all optional:

- `element` is the result's format, and `accumulator` is the format that a device sums in.
- `precision` is Triton's `input_precision`, which affects only float32 operands.
- `max_num_imprecise_acc` is Triton's option of that name, which affects only FP8 operands.
- `is_interleaved` says that the operands were widened from 8 bits.
"""

from collections.abc import Sequence

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.operation import (
    Attrs,
    Operation,
    OpFunction,
    RunSettings,
    expand,
    expand_together,
    operand_shapes,
)
from tilewright.ir.ops import Op, Shape, Type
from tilewright.ir.reductions import accumulator_format, widen_for_store
from tilewright.numerics import codec, intervals, sums
from tilewright.numerics.formats import FLOAT32, TFLOAT32
from tilewright.numerics.intervals import Interval, point
from tilewright.numerics.products import check_formats
from tilewright.numerics.tensor_core import DotInstruction

_SPLIT_ERRORS = {"tf32x3": 2.0**-20, "bf16x3": 2.0**-14, "bf16x6": 2.0**-21}
"""The relative error of each product when its float32 operands are split into narrower pieces.

It covers the products of pieces that are left out, and the rounding of the pieces themselves.
"""


def _dot_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    a, b, *accumulator = shapes
    if len(a) < 2 or len(a) != len(b) or a[:-2] != b[:-2] or a[-1] != b[-2]:
        raise RuleViolation(
            "shape",
            f"cannot multiply {list(a)} by {list(b)}",
            fix="give the operands the shapes [M, K] and [K, N]",
        )
    shape = (*a[:-1], b[-1])
    if accumulator and accumulator[0] != shape:
        raise RuleViolation(
            "shape",
            f"the accumulator is {list(accumulator[0])}, but the product is {list(shape)}",
            fix="give the accumulator the product's shape",
        )
    return shape


def _input_precision(op: Op) -> str:
    """Return the precision that is in effect, which is "ieee" unless the operands are float32."""
    is_float32 = op.operands[0].type.element is FLOAT32
    return op.attrs.get("precision", "ieee") if is_float32 else "ieee"


def _dot_evaluator(op: Op, settings: RunSettings) -> OpFunction:
    instruction = DotInstruction(
        a_format=op.operands[0].type.element,
        b_format=op.operands[1].type.element,
        result_format=op.type.element,
        input_precision=_input_precision(op),
        max_num_imprecise_acc=op.attrs.get("max_num_imprecise_acc"),
        num_warps=settings.num_warps,
        is_interleaved=op.attrs.get("is_interleaved", False),
    )
    shapes = operand_shapes(op)
    if settings.dot == "fast":
        return lambda a, b, *c: instruction.compute_fast(
            expand(a, shapes[0]), expand(b, shapes[1]), *c
        )
    check_formats(instruction.a_format, instruction.b_format, instruction.result_format)

    def evaluate_on_hopper(*arrays: Array) -> Array:
        batches = [x.reshape(-1, *x.shape[-2:]) for x in expand_together(arrays, shapes)]
        return instruction.compute_hopper(*batches).reshape(-1, *op.type.shape)

    return evaluate_on_hopper


def _prepare_operand(x: Interval, operand: Type, precision: str) -> sums.SumTerms:
    if precision == "tf32":
        x = intervals.cast(x, TFLOAT32, codec.TRUNCATING)
    x = x.map_ends(lambda end: expand(end, operand.shape))
    return sums.product_operand(x, operand.element.least_normal)


def _accumulator(op: Op) -> sums.Accumulator:
    """Return the precision of the sum. A tensor core keeps fewer bits if both operands are FP8."""
    element = accumulator_format(op)
    if all(operand.type.element.bits == 8 for operand in op.operands[:2]):
        return sums.Accumulator(element, bits=min(sums.FP8_SUM_BITS, element.fraction_bits + 1))
    return sums.Accumulator(element)


def _dot_enclosure(
    op: Op,
    settings: RunSettings,
    result: Array,
    a: Interval,
    b: Interval,
    c: Interval | None = None,
) -> Interval:
    assert settings.rule
    precision = _input_precision(op)
    left = _prepare_operand(a, op.operands[0].type, precision)
    right = _prepare_operand(b, op.operands[1].type, precision)

    if not op.type.element.is_float:  # An integer sum is exact unless one of its terms is not.
        terms = sums.product_terms(left, right)
        if c is not None:
            terms = terms.plus(sums.single_terms(c))
        return point(result).unbounded_where(np.False_ if terms.radii is None else terms.radii != 0)

    if c is None:
        interval = sums.product_terms(left, right).interval(settings.rule, _accumulator(op))
    else:
        interval = sums.enclose_product_plus(left, right, c, settings.rule, _accumulator(op))
    if precision in _SPLIT_ERRORS:
        split_error = _SPLIT_ERRORS[precision] * sums.product_terms(left, right).magnitudes
        interval = intervals.widen_absolute(interval, split_error)
    return widen_for_store(op, interval)


DOT_OPERATIONS = [
    Operation(
        "dot",
        _dot_evaluator,
        shape=_dot_shape,
        enclosure=_dot_enclosure,
        rounds=lambda op: op.type.element.is_float,
        cost="product",
    ),
]
