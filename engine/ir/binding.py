"""Binding an op: turning it into a function from its operands' run-time values to its result's.

Whatever depends only on the op and the settings is decided here, once, so that running the op
costs little more than its arithmetic. The module also holds the limits of the functions' domains.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import WarningLog
from tilewright.ir.functions import FunctionDomain
from tilewright.ir.operation import (
    BoundedValue,
    Operation,
    OpFunction,
    RunSettings,
    expand,
    interval_of,
    values_of,
)
from tilewright.ir.ops import Op
from tilewright.ir.sampling import with_sampled_error
from tilewright.ir.table import OPERATIONS
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval

MIN_DIVISOR = 0.01
"""The smallest magnitude of a float divisor that is within the domain of a division."""
MAX_EXP_OPERAND = 10
"""The largest operand that is within the domain of `exp`."""
_MAX_NAMED_ROWS = 5

LogGetter = Callable[[], WarningLog]
"""Returns the log of the run in progress, since one bound op may serve many runs."""


def bind_op(op: Op, settings: RunSettings, log: LogGetter | None = None) -> OpFunction:
    """Return the function that runs an op, and derives its tolerance if `settings` has a rule.

    An op that is not in the table of operations carries its own in the attribute `operation`.
    """
    operation: Operation = op.attrs.get("operation") or OPERATIONS[op.name]
    run = operation.evaluator(op, settings)
    if log and op.name == "sub" and op.type.element.is_float and op.type.shape:
        run = _with_masked_row_warning(op, run, log)
    if settings.rule:
        run = _with_tolerance(op, operation, run, settings)
    return with_sampled_error(op, run, settings) if settings.errs_upward else run


def _with_tolerance(
    op: Op, operation: Operation, run: OpFunction, settings: RunSettings
) -> OpFunction:
    """Wrap `run` so that a result that is not exact comes with its interval."""
    rounds = operation.rounds(op)
    enclose = operation.enclosure
    is_float = op.type.element.is_float

    def run_with_tolerance(*operands: Any) -> Any:
        if not rounds and not any(type(x) is BoundedValue for x in operands):
            return run(*operands)

        values = run(*map(values_of, operands))
        intervals = [interval_of(x) for x in operands]
        if enclose is None:  # The op only moves elements, so their intervals move with them.
            lows, highs = zip(*intervals, strict=True)
            return BoundedValue(values, Interval(run(*lows), run(*highs)))

        interval = enclose(op, settings, values, *intervals)
        if not is_float and not interval.inexact.any():
            return values
        if interval.low.shape != values.shape:
            shape = np.broadcast_shapes(interval.low.shape, values.shape)
            values = np.broadcast_to(values, shape)
            interval = interval.map_ends(lambda end: np.broadcast_to(end, shape))
        return BoundedValue(values, interval)

    return run_with_tolerance


def _with_masked_row_warning(op: Op, run: OpFunction, log: LogGetter) -> OpFunction:
    """Wrap a subtraction so that it warns of a softmax over a row that is wholly masked.

    Softmax subtracts each row's maximum, which is -inf only if the whole row is.
    """

    def subtract(a: Array, b: Array) -> Any:
        if b.size < a.size and b.flat[b.argmin()] == -np.inf:
            shape = op.type.shape
            is_masked = expand((a == -np.inf) & (b == -np.inf), shape).all(axis=-1)
            if is_masked.any():
                indices = np.argwhere(is_masked)[:_MAX_NAMED_ROWS].tolist()
                rows = ", ".join(map(log().row_name, indices))
                text = f"{rows} is all -inf, so its softmax is NaN"
                log().add(op, "masked", text, int(is_masked.sum()) * shape[-1])
        return run(a, b)

    return subtract


def min_divisor(element: Format) -> float:
    """Return the smallest magnitude of a divisor of this format that is within the domain."""
    if not element.is_float:
        return 1
    return float(codec.rounded(np.array([MIN_DIVISOR]), element)[0])


def is_outside_domain(domain: FunctionDomain, x: Array, element: Format) -> Array:
    """Return a mask of the elements of `x` that are outside a function's domain."""
    if domain is FunctionDomain.NONZERO:
        return np.abs(x) < min_divisor(element)
    if domain is FunctionDomain.MODERATE:
        return x > MAX_EXP_OPERAND
    if domain is FunctionDomain.NONNEGATIVE:
        return x < 0
    return x <= 0
