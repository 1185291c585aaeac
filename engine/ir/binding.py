"""An op as a function of running values, with or without tolerances."""

from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import Log
from tilewright.ir.functions import FunctionDomain
from tilewright.ir.operation import (
    BoundedValue,
    Operation,
    Run,
    Settings,
    full,
    span_of,
    values_of,
)
from tilewright.ir.ops import Op
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval

LEAST_DIVISOR, LARGEST_EXPONENT = 0.01, 10


def bound_op(op: Op, settings: Settings, log: Log | None = None) -> Run:
    operation: Operation = op.attrs.get("operation") or OPERATIONS[op.name]
    run = operation.value(op, settings)
    if log and op.name == "sub" and op.type.element.is_float and op.type.shape:
        run = _noting_masked_rows(op, run, log)
    return _with_tolerance(op, operation, run, settings) if settings.rule else run


def _with_tolerance(op: Op, operation: Operation, run: Run, settings: Settings) -> Run:
    rounds, bound, is_float = operation.rounds(op), operation.bound, op.type.element.is_float

    def tolerant(*operands: Any) -> Array | BoundedValue:
        if not rounds and not any(type(x) is BoundedValue for x in operands):
            return run(*operands)  # type: ignore[no-any-return]
        values = run(*map(values_of, operands))
        spans = [span_of(x) for x in operands]
        if bound is None:
            return BoundedValue(
                values, Interval(*(run(*ends) for ends in zip(*spans, strict=True)))
            )
        span = bound(op, settings, values, *spans)
        if not is_float and not (span.low < span.high).any():
            return values  # type: ignore[no-any-return]
        if span.low.shape != values.shape:
            shape = np.broadcast_shapes(span.low.shape, values.shape)
            values, span = (
                np.broadcast_to(values, shape),
                span.moved(lambda x: np.broadcast_to(x, shape)),
            )
        return BoundedValue(values, span)

    return tolerant


def _noting_masked_rows(op: Op, run: Run, log: Log) -> Run:
    """Softmax subtracts each row's maximum, which is -Inf only if the whole row is."""

    def noting(a: Array, b: Array) -> Array:
        if b.size < a.size and b.flat[b.argmin()] == -np.inf:
            shape = op.type.shape
            is_masked = full((a == -np.inf) & (b == -np.inf), shape).all(axis=-1)
            if is_masked.any():
                rows = [log.row_name(place) for place in np.argwhere(is_masked)[:5].tolist()]
                text = f"{', '.join(rows)} is all -inf, so its softmax is NaN"
                log.add(op, "masked", text, int(is_masked.sum()) * shape[-1])
        return run(a, b)  # type: ignore[no-any-return]

    return noting


def least_divisor(element: Format) -> float:
    return float(codec.rounded(np.array([LEAST_DIVISOR]), element)[0]) if element.is_float else 1


def outside(domain: FunctionDomain, x: Array, element: Format) -> Array:
    if domain is FunctionDomain.NONZERO:
        return np.abs(x) < least_divisor(element)
    if domain is FunctionDomain.MODERATE:
        return x > LARGEST_EXPONENT
    return x < 0 if domain is FunctionDomain.NONNEGATIVE else x <= 0
