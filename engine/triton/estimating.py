"""Reads the outputs of a launch, and estimates their tolerances where intervals grow too wide.

The estimate comes from an *ensemble*: several runs in which every operation makes the largest error
that it may, upward or downward at random. It is not a bound, and a golden says where it is used.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.cases.expected import ExpectedTensor, expected_tensor, typical_magnitude
from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.ir.operation import BoundedValue, interval_of, rearrange, values_of
from tilewright.numerics import intervals
from tilewright.numerics.formats import FLOAT32, TFLOAT32, Format
from tilewright.numerics.intervals import Interval, point
from tilewright.triton.dataflow import Dataflow
from tilewright.triton.memory import Memory
from tilewright.triton.ttir_types import signless

_MEMBERS = 8
_SPREAD_FACTOR = 8
"""The tolerance is this many times the largest deviation in the ensemble, beyond its first ULP.

For normal errors, a device then exceeds it in about one element in 10^8.
"""
_LEAST_ULPS = 4
_WIDE_SHARES = (2.0**-9, 2.0**-3)
_WIDE_ULPS = 16
"""A radius is too wide past this many ULPs of the kernel's narrowest float, within those shares."""
_STEP_FUNCTIONS = ("compare", "to_integer", "bitcast", "floor", "ceil", "trunc", "rint", "round")

RunWithErrors = Callable[[Callable[[Array], Array]], Memory]
"""A function that repeats a launch, with a function like `RunSettings.errs_upward`."""


def read_output(memory: Memory, buffer: int, spec: TensorSpec) -> Any:
    """Return a buffer as a run-time value in its tensor's shape."""
    element = signless(spec.format)
    flat = memory.read_buffer(buffer, element)
    if element is not spec.format:
        flat = _as_unsigned(flat, spec.format)
    return rearrange(flat, lambda array: array.reshape(1, *spec.shape))


def read_expected(memory: Memory, outputs: Mapping[int, TensorSpec]) -> dict[str, ExpectedTensor]:
    """Return the values and the tolerance of each output, by name."""
    tensors = {spec: read_output(memory, buffer, spec) for buffer, spec in outputs.items()}
    return {spec.name: expected_tensor(spec, x, x) for spec, x in tensors.items()}


def _as_unsigned(x: Any, element: Format) -> Any:
    """Read signed integers as unsigned. An interval that reaches below 0 becomes unbounded."""
    values = values_of(x).view(element.compute_dtype)
    if type(x) is not BoundedValue:
        return values
    low, high = x.interval
    is_inexact = x.interval.inexact
    exact = point(values).low
    interval = Interval(np.where(is_inexact, low, exact), np.where(is_inexact, high, exact))
    return BoundedValue(values, interval.unbounded_where(is_inexact & (low < 0)))


def estimate_wide_outputs(
    expected: Mapping[int, ExpectedTensor], dataflow: Dataflow, run_with_errors: RunWithErrors
) -> dict[str, ExpectedTensor]:
    """Return, with a narrower tolerance, each output whose intervals are too wide to be of use.

    `expected` has the outputs by the numbers of their buffers.
    """
    # An ensemble seldom meets a near tie, so after a step an unbounded interval may be the truth.
    steps = dataflow.named(*_STEP_FUNCTIONS)
    keeps_unbounded = any(op.operands[0].type.element.is_float for op in steps)
    share = _wide_share(dataflow)
    masks = {n: _too_wide(x, share, keeps_unbounded) for n, x in expected.items()}
    wide = {n: x for n, x in expected.items() if masks[n].any()}
    if not wide:
        return {}

    def deviations(errs_upward: Callable[[Array], Array]) -> list[Array]:
        memory = run_with_errors(errs_upward)
        return [_deviation(read_output(memory, n, x.spec), x.values) for n, x in wide.items()]

    generator = np.random.default_rng(0)
    try:
        drifts = deviations(lambda x: x < 0)  # A device that truncates always errs toward zero.
        spreads = drifts
        for member in range(_MEMBERS):
            latest = deviations(lambda x: generator.integers(2, size=x.shape, dtype=bool))
            spreads = list(map(np.maximum, spreads, latest)) if member else latest
    except InputError:  # An error has sent the kernel down a path on which it fails.
        return {}
    narrowed = map(_narrowed, wide.values(), spreads, drifts, [masks[n] for n in wide])
    return {output.spec.name: output for output in narrowed if output}


def _wide_share(dataflow: Dataflow) -> float:
    """Return the share of a value past which its radius calls for an estimate."""
    rounded: Sequence[Format] = [
        TFLOAT32 if op.attrs.get("precision") == "tf32" else op.type.element
        for op in dataflow.ops
        if op.results and op.type.element.is_float
    ]
    fraction_bits = min(element.fraction_bits for element in (FLOAT32, *rounded))
    return float(np.clip(_WIDE_ULPS * 2.0**-fraction_bits, *_WIDE_SHARES))


def _too_wide(output: ExpectedTensor, share: float, keeps_unbounded: bool) -> Array:
    """Mark the elements whose tolerance is to be estimated."""
    if output.bounds is None or not output.spec.format.is_float:
        return np.zeros(1, bool)
    radius = output.tolerance
    is_wide: Array = radius > share * (np.abs(output.values) + typical_magnitude(output.values))
    return is_wide & np.isfinite(radius) if keeps_unbounded else is_wide


def _deviation(member: Any, golden: Array) -> Array:
    """Return how far a member of the ensemble may be from the golden. It is NaN if either is."""
    low, high = interval_of(member)
    return np.maximum(np.abs(low[0] - golden), np.abs(high[0] - golden))  # type: ignore[no-any-return]


def _narrowed(
    output: ExpectedTensor, spread: Array, drift: Array, is_wide: Array
) -> ExpectedTensor | None:
    """Return the output with the narrower of its two tolerances, or None if that is no change."""
    assert output.bounds is not None
    values = output.values.astype(float)
    spacing = intervals.ulp(values, output.spec.format)
    radius = _SPREAD_FACTOR * np.maximum(spread - spacing, 0) + drift + _LEAST_ULPS * spacing
    derived = Interval(output.bounds.low, output.bounds.high)
    radius = np.where(is_wide, radius, np.inf)
    low = np.fmax(derived.low, values - radius).astype(derived.low.dtype)
    high = np.fmin(derived.high, values + radius).astype(derived.low.dtype)
    if not ((low > derived.low) | (high < derived.high)).any():
        return None
    return output._replace(bounds=output.bounds._replace(low=low, high=high))
