"""Reductions and products. A sum is taken in float64 and rounded once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.functions import FUNCTIONS
from tilewright.ir.operation import Attrs, Operation, Run, Settings, full, together
from tilewright.ir.ops import Op, Shape, Value
from tilewright.kernels.numerics import reductions
from tilewright.numerics import codec, intervals, sums
from tilewright.numerics.formats import FLOAT32, FLOAT64, TFLOAT32, Format
from tilewright.numerics.intervals import Interval, point
from tilewright.numerics.products import TRUNCATING, Dot, check_formats
from tilewright.runtime.native import Native

_sum, _extreme = Native(reductions.sum_along), Native(reductions.extreme_along)
_SPLIT_ERRORS = {"tf32x3": 2.0**-20, "bf16x3": 2.0**-14, "bf16x6": 2.0**-21}
"""Relative to each product: the cross terms that are left out, and the pieces' own roundings."""


def _reduced(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    shape, axis = shapes[0], attrs["axis"]
    if not 0 <= axis < len(shape):
        raise RuleViolation("shape", f"{list(shape)} has no axis {axis}")
    return (*shape[:axis], *[1] * attrs["keeps"], *shape[axis + 1 :])


def _reduce(op: Op, settings: Settings) -> Run:
    """`combine` names an elementwise function."""
    (element, shape, _), axis, name = op.operands[0].type, op.attrs["axis"], op.attrs["combine"]
    count, inner, after = shape[axis], math.prod(shape[axis + 1 :]), op.type.shape
    if element.compute_dtype != np.float32:
        ufunc, dtype = FUNCTIONS[name].real, element.compute_dtype
        assert isinstance(ufunc, np.ufunc)
        return lambda x: ufunc.reduce(full(x, shape), axis + 1, dtype).reshape(len(x), *after)

    def add_up(x: Array) -> Array:
        out = np.empty((len(x), *after))
        _sum(full(x, shape).ravel(), out.ravel(), count, inner)
        return codec.rounded(out, element)

    def pick(x: Array) -> Array:
        out = np.empty((len(x), *after), np.int32)
        bits = full(x, shape).ravel().view(np.int32)
        _extreme(bits, out.ravel(), count, inner, name.startswith("min"), name.endswith("mum"))
        return out.view(np.float32)

    return add_up if name == "add" else pick


def _stored(span: Interval, held: Format, result: Format) -> Interval:
    return span if result is held else intervals.widened(span, result)


def _reduce_bound(op: Op, settings: Settings, result: Array, given: Interval) -> Interval:
    (element, shape, _), axis = op.operands[0].type, op.attrs["axis"]
    x, name = given.moved(lambda end: full(end, shape)), op.attrs["combine"]
    count, inner = shape[axis], math.prod(shape[axis + 1 :])

    def along(ufunc: Any, array: Array) -> Array:
        return np.reshape(ufunc.reduce(array, axis + 1), (len(array), *op.type.shape))

    def add_up(array: Array) -> Array:
        out = np.empty((len(array), *op.type.shape))
        _sum(array.ravel(), out.ravel(), count, inner)
        return out

    if name != "add":
        found = x.moved(partial(along, FUNCTIONS[name].real))
        is_unbounded = x.unbounded
        return found.lost(along(np.logical_or, is_unbounded)) if is_unbounded.any() else found
    if not element.is_float:
        return point(result).lost(along(np.logical_or, x.low < x.high))
    held = op.attrs.get("accumulator") or element
    span = sums.terms(x).summed(add_up, count).interval(settings.rule or "", sums.Accumulator(held))
    low, high = _stored(span, held, element)
    if not (low < 0).any():
        return Interval(low, high)
    is_positive = along(np.logical_and, x.low >= 0) & (low > -np.inf)
    return Interval(np.where(is_positive, np.maximum(low, 0), low), high)


def _running_sum(op: Op, settings: Settings) -> Run:
    (element, shape, _), axis = op.type, op.attrs["axis"] + 1
    order = (slice(None),) * axis + (slice(None, None, -1 if op.attrs["reverse"] else 1),)

    def run(x: Array) -> Array:
        totals = np.cumsum(full(x, shape)[order], axis, float if element.is_float else x.dtype)[
            order
        ]
        return totals if x.dtype == totals.dtype else codec.rounded(totals, element)

    return run


def _running_bound(op: Op, settings: Settings, result: Array, x: Interval) -> Interval:
    add_up, ones = (
        _running_sum(replace(op, results=[Value(0, op.type._replace(element=FLOAT64))]), settings),
        np.ones([1] * result.ndim),
    )
    if not op.type.element.is_float:
        return point(result).lost(add_up((x.low < x.high).astype(float)) > 0)
    terms = sums.terms(x).summed(add_up, add_up(ones))
    return terms.interval(settings.rule or "", sums.Accumulator(op.type.element))


def _product_shape(shapes: Sequence[Shape], attrs: Attrs) -> Shape:
    a, b, *given = shapes
    if len(a) < 2 or a[:-2] != b[:-2] or len(a) != len(b) or a[-1] != b[-2]:
        raise RuleViolation(
            "shape", f"cannot multiply {list(a)} by {list(b)}", "use [M, K] and [K, N]"
        )
    shape = (*a[:-1], b[-1])
    if given and given[0] != shape:
        message = f"the accumulator is {list(given[0])}, and the product {list(shape)}"
        raise RuleViolation("shape", message, "give the accumulator the product's shape")
    return shape


def _is_truncated(op: Op) -> bool:
    return op.attrs.get("precision") == "tf32" and op.operands[0].type.element is FLOAT32


def _dot(op: Op, settings: Settings) -> Run:
    """`a @ b`, or `a @ b + c`."""
    types, attrs = [operand.type for operand in op.operands], op.attrs
    formats = types[0].element, types[1].element, op.type.element
    options = attrs.get("window"), settings.num_warps, attrs.get("is_interleaved", False)
    product, shapes = (
        Dot(*formats, attrs.get("precision", "ieee"), *options),
        [each.shape for each in types],
    )
    if settings.dot == "fast":
        return lambda a, b, *c: product.fast(full(a, shapes[0]), full(b, shapes[1]), *c)
    check_formats(*formats)

    def on_hopper(*arrays: Array) -> Array:
        matrices = [x.reshape(-1, *x.shape[-2:]) for x in together(arrays, shapes)]
        return product.hopper(*matrices).reshape(-1, *op.type.shape)

    return on_hopper


def _dot_bound(op: Op, settings: Settings, result: Array, *given: Interval) -> Interval:
    element, operands = op.type.element, op.operands
    if _is_truncated(op):
        given = (*(intervals.cast(x, TFLOAT32, TRUNCATING) for x in given[:2]), *given[2:])
    a, b = (
        sums.factor(x.moved(partial(full, shape=v.type.shape)), v.type.element.least_normal)
        for x, v in zip(given[:2], operands, strict=False)
    )
    c = given[2] if given[2:] else None
    if not element.is_float:
        terms = sums.product(a, b).plus(sums.terms(c)) if c else sums.product(a, b)
        return point(result).lost(np.asarray(0 if terms.radii is None else terms.radii) != 0)
    is_fp8 = all(v.type.element.bits == 8 for v in operands[:2])
    held, rule = op.attrs.get("accumulator") or element, settings.rule or ""
    how = sums.Accumulator(held, min(sums.FP8_SUM_BITS, held.fraction_bits + 1) if is_fp8 else None)
    span = sums.accumulated(a, b, c, rule, how) if c else sums.product(a, b).interval(rule, how)
    precision = op.attrs.get("precision", "") if operands[0].type.element is FLOAT32 else ""
    if precision in _SPLIT_ERRORS:
        span = intervals.padded(span, _SPLIT_ERRORS[precision] * sums.product(a, b).sizes)
    return _stored(span, held, element)


def operations() -> Iterator[Operation]:
    def is_float_sum(op: Op) -> bool:
        return op.type.element.is_float and op.attrs.get("combine", "add") == "add"

    yield Operation(
        "reduce", _reduce, _reduced, bound=_reduce_bound, rounds=is_float_sum, cost="reduce"
    )
    yield Operation(
        "dot", _dot, _product_shape, bound=_dot_bound, rounds=is_float_sum, cost="product"
    )
    yield Operation("running_sum", _running_sum, bound=_running_bound, rounds=is_float_sum)
