"""Atomics, lane by lane; and their tolerance, which admits any order of the programs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import BoundedValue, span_of, values_of
from tilewright.ir.ops import Op
from tilewright.kernels.numerics import memory as kinds
from tilewright.numerics import codec, intervals, sums
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.numerics.intervals import Interval, point
from tilewright.runtime.native import Native
from tilewright.triton.memory import ByElement, Memory

_on_integers, _on_floats = Native(kinds.integer_atomics), Native(kinds.float_atomics)
SWAPS = (kinds.EXCHANGE, kinds.SWAP_IF_EQUAL)
_MANY = -1


class Atomics:
    def __init__(self, memory: Memory, rule: str | None, contended: Mapping[Format, Array]) -> None:
        """`contended` comes from an earlier run, since a lane cannot know who is still to come."""
        self._memory, self._rule, self._contended = memory, rule, contended
        self._users = ByElement(lambda element: memory.zeros(element, np.int32))
        self._sums = ByElement(lambda element: [memory.zeros(element, float) for _ in range(5)])
        """At each address: the total, sizes, squares, radii and number of the terms added."""

    def contended(self) -> dict[Format, Array]:
        return {element: users == _MANY for element, users in self._users.items()}

    def forget(self, index: Array, element: Format) -> None:
        """A plain store starts a new sum."""
        if element in self._sums:
            self._sums[element][-1][index] = 0

    def apply(self, op: Op, index: Array, programs: Array, x: Any, expected: Any) -> Any:
        """For lanes that are all on. Returns what each found there."""
        element, memory = op.type.element, self._memory
        places, firsts, lanes, counts = np.unique(index, True, True, True)
        users, marks = self._users[element], programs[firsts] + 1
        users[places] = np.where(
            (counts > 1) | ((users[places] != 0) & (users[places] != marks)), _MANY, marks
        )
        before = memory.read(places, element)
        after, old = _applied(op, lanes, values_of(x), values_of(expected), values_of(before))
        if not self._rule:
            memory.write(places, element, after)
            return old
        is_shared = self._contended[element][places] if element in self._contended else counts > 1
        span = self._span(
            op, places, lanes, [span_of(each) for each in (before, x, expected)], after
        )
        memory.write(
            places, element, BoundedValue(after, span.lost(is_shared & (op.attrs["kind"] in SWAPS)))
        )
        found = span_of(before).moved(lambda end: end[lanes])
        return BoundedValue(old, found.lost(is_shared[lanes]))

    def _span(
        self, op: Op, places: Array, lanes: Array, spans: list[Interval], after: Array
    ) -> Interval:
        (before, x, expected), element, kind = spans, op.type.element, op.attrs["kind"]

        def add_up(terms: Array) -> Array:
            return np.bincount(lanes, terms, len(places))

        if not element.is_float or kind != kinds.ADD:
            self.forget(places, element)
            is_open = add_up((x.low < x.high) | (expected.low < expected.high)) > 0
            return point(after).lost(is_open | (before.low < before.high))
        first, added = sums.terms(before), sums.terms(x).summed(add_up, add_up(np.ones(len(lanes))))
        stored, is_new = self._sums[element], self._sums[element][-1][places] == 0
        for array, *pair in zip(stored, first[:5], added[:5], strict=True):
            start, more = (0.0 if each is None else each for each in pair)
            array[places] = np.where(is_new, start, array[places]) + more
        total, sizes, squares, radii, counts = (array[places] for array in stored)
        is_whole = (
            first.is_whole and added.is_whole and bool(((before.low == before.high) | is_new).all())
        )
        span = sums.Terms(total, sizes, squares, radii, counts, is_whole).interval(
            self._rule or "", sums.Accumulator(element)
        )
        return intervals.padded(span, counts * FLOAT32.least_normal * (span.low < span.high))


def _applied(
    op: Op, lanes: Array, values: Array, expected: Array, state: Array
) -> tuple[Array, Array]:
    """What each place holds in the end, and what each lane found."""
    element, kind = op.type.element, op.attrs["kind"]
    if element.is_float and kind not in SWAPS:
        state, old = state.astype(float), np.empty(len(lanes))
        _on_floats(
            lanes,
            values.astype(float),
            codec.target_row(element),
            state,
            old,
            kind,
            op.attrs.get("flushes", False),
        )
        return state.astype(element.compute_dtype), old.astype(element.compute_dtype)
    signed = f"i{element.code_dtype.itemsize}"
    values, expected, state = (
        codec.codes_of(x, element).view(signed).astype(np.int64) for x in (values, expected, state)
    )
    _on_integers(
        lanes,
        values,
        expected,
        state,
        old := np.empty(len(lanes), np.int64),
        kind,
        element.stored_bits,
    )
    after, found = (codec.decoded(x.astype(element.code_dtype), element) for x in (state, old))
    return after, found
