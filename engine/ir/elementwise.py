"""Operations on each element: the functions, comparisons, selection and casts."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.functions import FUNCTIONS, ElementwiseFunction
from tilewright.ir.operation import Attrs, Operation, Run, Settings, indeterminate, promoted
from tilewright.ir.ops import Op
from tilewright.numerics import codec, intervals
from tilewright.numerics.casting import cast_to_codes
from tilewright.numerics.formats import BOOL, Format
from tilewright.numerics.intervals import Interval, point

COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_INSTRUCTIONS = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "abs", "exp", "sqrt", "relu")},
    "maximum": "Max",
    "minimum": "Min",
    "log": "Ln",
    "neg": "Muls",
    "recip": "Duplicate Div",
    "rsqrt": "Sqrt Div Select",
}
"""From the cost registry of Huawei's CANN graph-autofusion, commit 8d0b4fb."""


def ranked(op: Op, run: Run) -> Run:
    """Gives an operand of lower rank the axes that it lacks, after the leading one."""
    lacking = [len(op.type.shape) - len(operand.type.shape) for operand in op.operands]
    if not any(lacking):
        return run
    places = [(slice(None), *[None] * count) for count in lacking]
    if len(lacking) == 2 and not lacking[0]:  # a tile and a scalar: by far the commonest
        return lambda a, b: run(a, b[places[1]])
    return lambda *arrays: run(*[x[place] for x, place in zip(arrays, places, strict=True)])


def _in_rank(op: Op, operands: Sequence[Interval]) -> list[Interval]:
    rank = len(op.type.shape) + 1
    return [
        x if x.low.ndim == rank else x.moved(lambda a: a[(slice(None), *[None] * (rank - a.ndim))])
        for x in operands
    ]


def _function_dtype(
    function: ElementwiseFunction, elements: Sequence[Format], attrs: Attrs
) -> Format:
    element = promoted(elements, attrs)
    if not (element.is_float or function.whole):
        raise RuleViolation(
            "dtype", f"takes floats, not {element}", "cast the operand to a float first"
        )
    return element


def function_value(function: ElementwiseFunction, op: Op, settings: Settings) -> Run:
    elements = [operand.type.element for operand in op.operands]
    return ranked(op, function.evaluator(op.type.element, elements))


def function_bound(
    function: ElementwiseFunction, op: Op, settings: Settings, result: Array, *given: Interval
) -> Interval:
    element, operands = op.type.element, _in_rank(op, given)
    if element.is_float:
        return function.enclosure(element, operands, settings.looser)
    doubt = indeterminate(result, *operands)
    if function.domain or element is BOOL:
        return doubt
    found = function.range(*operands)
    holds = (
        doubt.unbounded
        & (element.lowest <= found.low)
        & (found.high <= min(element.largest, 2**53))
    )
    return Interval(np.where(holds, found.low, doubt.low), np.where(holds, found.high, doubt.high))


def of_function(function: ElementwiseFunction) -> Operation:
    return Operation(
        function.name,
        partial(function_value, function),
        dtype=partial(_function_dtype, function),
        bound=partial(function_bound, function),
        rounds=lambda op: op.type.element.is_float and function.ulps is not None,
        domain=function.domain,
        cost=_INSTRUCTIONS.get(function.name, "unpriced"),
    )


def unsigned(x: Array) -> Array:
    return x if x.dtype.kind != "i" else x.view(f"u{x.itemsize}")


def _compare(op: Op, settings: Settings) -> Run:
    """With `if_nan`, that is the answer wherever an operand is NaN."""
    test, dtype, if_nan = (
        COMPARISONS.get(op.attrs["test"]),
        op.type.element.compute_dtype,
        op.attrs.get("if_nan"),
    )

    def run(a: Array, b: Array) -> Array:
        a, b = (unsigned(a), unsigned(b)) if op.attrs.get("unsigned") else (a, b)
        if if_nan is None and test:
            return test(a, b).astype(dtype, copy=False)
        holds = test(a, b) if test else op.attrs["test"] == "true"
        return np.where(np.isnan(a) | np.isnan(b), bool(if_nan), holds)

    return ranked(op, run)


def _compare_bound(op: Op, settings: Settings, result: Array, *given: Interval) -> Interval:
    """It hinges on a rounding if it is not the same at both corners, or the two may be equal."""
    held = [intervals.snapped(x, v.type.element) for x, v in zip(given, op.operands, strict=True)]
    a, b = _in_rank(op, held)
    test = COMPARISONS.get(op.attrs["test"])
    if op.attrs.get("unsigned"):
        return indeterminate(result, a, b)
    hinges = a.unbounded | b.unbounded
    if test and op.operands[0] is not op.operands[1]:
        differs = test(a.low, b.high) != test(a.high, b.low)
        overlaps = (a.low < b.high) & (b.low < a.high)
        hinges = hinges | differs | overlaps
    return point(result).lost(hinges)


def _select(op: Op, settings: Settings) -> Run:
    dtype = op.type.element.compute_dtype
    return ranked(op, lambda mask, a, b: np.asarray(np.where(mask, a, b), dtype))


def _select_bound(op: Op, settings: Settings, result: Array, *given: Interval) -> Interval:
    """Under an undecided mask a float may be either, and an integer that differs is undecided."""
    mask, a, b = _in_rank(op, given)
    chosen = Interval(np.where(mask.low, a.low, b.low), np.where(mask.low, a.high, b.high))
    if mask.is_point:
        return chosen
    either, is_open = intervals.hull(a, b), mask.low < mask.high
    if not op.type.element.is_float:
        either = either.lost(either.low < either.high)
    return Interval(
        np.where(is_open, either.low, chosen.low), np.where(is_open, either.high, chosen.high)
    )


def holds_all(target: Format, source: Format) -> bool:
    if not source.is_float:
        digits = source.bits if target.is_float else 0
        is_within = target.lowest <= source.lowest and source.largest <= target.largest
        return is_within and digits <= target.fraction_bits + 1
    is_finer = target.fraction_bits >= source.fraction_bits and target.least <= source.least
    return target.is_float and is_finer and target.largest >= source.largest and target.has_inf


def _cast(op: Op, settings: Settings) -> Run:
    source, target, convention = (
        op.operands[0].type.element,
        op.type.element,
        op.attrs["convention"],
    )
    read = unsigned if op.attrs.get("unsigned") else np.asarray
    if holds_all(target, source):
        return lambda x: read(x).astype(target.compute_dtype, copy=False)
    if target.bits == 64 and not source.is_float:
        return lambda x: codec.decoded(cast_to_codes(read(x), target, convention, 1), target)
    return lambda x: codec.rounded(codec.as_floats(read(x)), target, convention)


def _cast_bound(op: Op, settings: Settings, result: Array, x: Interval) -> Interval:
    source, target = op.operands[0].type.element, op.type.element
    if op.attrs.get("unsigned") or (source.bits == 64 and not source.is_float):
        return indeterminate(result, x)
    if holds_all(target, source):
        return x
    held = x if target.is_float else intervals.snapped(x, source)
    return intervals.cast(held, target, op.attrs["convention"])


def operations() -> Iterator[Operation]:
    yield from map(of_function, FUNCTIONS.values())
    yield Operation(
        "compare",
        _compare,
        dtype=lambda e, a: a.get("element") or promoted(e, a),
        bound=_compare_bound,
        cost="compare",
    )
    yield Operation(
        "select", _select, dtype=lambda e, a: promoted(e[1:], a), bound=_select_bound, cost="select"
    )
    yield Operation("cast", _cast, bound=_cast_bound, cost="cast")
