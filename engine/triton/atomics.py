"""Atomic operations, applied lane by lane, with a tolerance that admits any order of the lanes.

An address is *contended* if more than one lane or program instance applies an atomic to it. The old
value that a lane finds there depends on the order, and so is indeterminate. The interval of a float
sum is derived from all of its terms, as that of a reduction is.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import quote
from tilewright.ir.operation import BoundedValue, interval_of, values_of
from tilewright.ir.ops import Op
from tilewright.kernels.numerics import memory as kernels
from tilewright.numerics import codec, intervals, sums
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.numerics.intervals import Interval, point
from tilewright.runtime.native import Native
from tilewright.triton.checks import refuse_unsupported, require
from tilewright.triton.memory import Lanes, Memory, PerFormat, new_table

SWAP_KINDS = (kernels.EXCHANGE, kernels.SWAP_IF_EQUAL)
"""The kinds of atomic whose final value depends on which lane comes last."""

_KINDS = {
    "add": kernels.ADD,
    "fadd": kernels.ADD,
    "and": kernels.AND,
    "or": kernels.OR,
    "xor": kernels.XOR,
    "max": kernels.MAX,
    "min": kernels.MIN,
    "umax": kernels.UMAX,
    "umin": kernels.UMIN,
    "exch": kernels.EXCHANGE,
    "inc": kernels.INCREMENT,
    "dec": kernels.DECREMENT,
}
_KINDS_FOR_FLOATS = ("add", "fadd", "max", "min", "exch")
_NO_OWNER = 0
_CONTENDED = -1

_integer_atomics = Native(kernels.integer_atomics)
_float_atomics = Native(kernels.float_atomics)


def atomic_kind(name: str, element: Format) -> int:
    """Return the kernels' code for the kind of atomic that TTIR calls `name`."""
    if name not in _KINDS:
        refuse_unsupported(f"the atomic {quote(name)}")
    is_valid = name in _KINDS_FOR_FLOATS or not element.is_float
    require(is_valid, "dtype", f"the atomic {name} takes integers, not {element}")
    return _KINDS[name]


class _RunningSums(NamedTuple):
    """For each index in memory, the first fields of `sums.SumTerms` for the terms added there."""

    total: Array
    magnitudes: Array
    squares: Array
    radii: Array
    counts: Array


def _new_sums(total_bytes: int, element: Format) -> _RunningSums:
    return _RunningSums(*(new_table(total_bytes, float, element) for _ in _RunningSums._fields))


class Atomics:
    """The atomics of one launch.

    In the methods, `targets` holds the distinct indices in memory that one op reaches, and `slots`
    gives each lane's position in `targets`.
    """

    def __init__(
        self, memory: Memory, rule: str | None, final_owners: Mapping[Format, Array]
    ) -> None:
        """`final_owners` is from an earlier run, since a lane cannot know what is still to come."""
        self._memory = memory
        self._rule = rule
        self._final_owners = final_owners
        self.owners = PerFormat(partial(new_table, memory.total_bytes, np.int32))
        """For each index, 1 plus the only instance that has reached it, or one of the two marks."""
        self._sums = PerFormat(partial(_new_sums, memory.total_bytes))

    def reached_by_others(self, lanes: Lanes, instance: int) -> Array | None:
        """Mark the lanes to which another program instance applies an atomic, at any time."""
        if lanes.element not in self._final_owners:
            return None
        owners = self._final_owners[lanes.element][lanes.place]
        return (owners != _NO_OWNER) & (owners != instance + 1)  # type: ignore[no-any-return]

    def restart_sums(self, index: Array, element: Format) -> None:
        """Forget the terms added at these indices, whose values have been replaced."""
        if element in self._sums:
            self._sums[element].counts[index] = 0

    def apply(self, op: Op, index: Array, instances: Array, operand: Any, expected: Any) -> Any:
        """Apply an atomic for some lanes, none masked off, and return the old value of each."""
        element = op.type.element
        targets, first_lanes, slots, lane_counts = np.unique(
            index, return_index=True, return_inverse=True, return_counts=True
        )
        has_many_lanes = lane_counts > 1
        self._record_owners(element, targets, instances[first_lanes], has_many_lanes)

        lanes = self._memory.lanes_at(targets, element)
        before = self._memory.read(lanes)
        after, old = _run_lanes(
            op, slots, values_of(operand), values_of(expected), values_of(before)
        )
        if not self._rule:
            self._write(lanes, before, after)
            return old

        before_interval = interval_of(before)
        if element.is_float and op.attrs["kind"] == kernels.ADD:
            interval = self._add_terms(
                element, targets, slots, before_interval, interval_of(operand)
            )
        else:
            self.restart_sums(targets, element)
            is_inexact_lane = interval_of(operand).inexact | interval_of(expected).inexact
            has_inexact_lane = np.bincount(slots, is_inexact_lane, len(targets)) > 0
            interval = point(after).unbounded_where(has_inexact_lane | before_interval.inexact)

        is_contended = has_many_lanes
        if element in self._final_owners:
            is_contended = self._final_owners[element][targets] == _CONTENDED
        depends_on_order = is_contended & (op.attrs["kind"] in SWAP_KINDS)
        self._write(lanes, before, BoundedValue(after, interval.unbounded_where(depends_on_order)))
        old_interval = before_interval.map_ends(lambda end: end[slots])
        return BoundedValue(old, old_interval.unbounded_where(is_contended[slots]))

    def _write(self, lanes: Lanes, before: Any, after: Any) -> None:
        """Write the results. An atomic that changes nothing, as in a spin loop, is not counted."""
        self._memory.write(lanes, after)
        if values_of(before).tobytes() == values_of(after).tobytes():
            self._memory.write_count -= 1

    def _record_owners(
        self, element: Format, targets: Array, instances: Array, has_many_lanes: Array
    ) -> None:
        owners = self.owners[element]
        previous = owners[targets]
        current = instances + 1
        has_other_owner = (previous != _NO_OWNER) & (previous != current)
        owners[targets] = np.where(has_many_lanes | has_other_owner, _CONTENDED, current)

    def _add_terms(
        self, element: Format, targets: Array, slots: Array, before: Interval, addends: Interval
    ) -> Interval:
        """Add the lanes' terms to the running sums, and return the interval of each sum."""

        def sum_by_target(lanes: Array) -> Array:
            return np.bincount(slots, lanes, len(targets))

        initial = sums.single_terms(before)
        added = sums.single_terms(addends).summed(sum_by_target, sum_by_target(np.ones(len(slots))))
        running = self._sums[element]
        is_new = running.counts[targets] == 0  # A new sum starts from the value in memory.
        for table, start, increment in zip(running, initial, added, strict=False):
            so_far = np.where(is_new, _or_zero(start), table[targets])
            table[targets] = so_far + _or_zero(increment)

        was_exact = bool(((before.low == before.high) | is_new).all())
        is_integral = initial.is_integral and added.is_integral and was_exact
        total, magnitudes, squares, radii, counts = (table[targets] for table in running)
        terms = sums.SumTerms(total, magnitudes, squares, radii, counts, is_integral)
        interval = terms.interval(self._rule or "", sums.Accumulator(element))
        flush_error = counts * FLOAT32.least_normal  # Each addition may flush a subnormal.
        return intervals.widen_absolute(interval, np.where(interval.inexact, flush_error, 0.0))


def _or_zero(field: Any) -> Any:
    """Return a field of `sums.SumTerms`, whose radii are None if they are all zero."""
    return 0.0 if field is None else field


def _run_lanes(
    op: Op, slots: Array, operand: Array, expected: Array, before: Array
) -> tuple[Array, Array]:
    """Apply the lanes in order. Return each target's final value and each lane's old value."""
    element = op.type.element
    kind = op.attrs["kind"]
    if element.is_float and kind not in SWAP_KINDS:
        state = before.astype(float)
        old = np.empty(len(slots))
        rounding = codec.cast_target_fields(element)
        flushes = op.attrs.get("flushes", False)
        _float_atomics(slots, operand.astype(float), rounding, state, old, kind, flushes)
        return state.astype(element.compute_dtype), old.astype(element.compute_dtype)

    def to_bits(values: Array) -> Array:
        signed = f"i{element.code_dtype.itemsize}"
        return codec.codes_of(values, element).view(signed).astype(np.int64)

    def from_bits(bits: Array) -> Array:
        return codec.decoded(bits.astype(element.code_dtype), element)

    state = to_bits(before)
    old = np.empty(len(slots), np.int64)
    width = element.stored_bits
    _integer_atomics(slots, to_bits(operand), to_bits(expected), state, old, kind, width)
    return from_bits(state), from_bits(old)
