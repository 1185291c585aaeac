"""A running value as what a golden expects of a tensor."""

from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.golden.result import Expected, bounds_of
from tilewright.golden.tensors import Slot
from tilewright.programs.operation import Ranged, span_of, values_of
from tilewright.tolerances import intervals


def spelt_out(array: Array, slot: Slot) -> Array:
    """Without the leading axis, at its full size."""
    whole = array[0] if array.shape[1:] == slot.shape else np.broadcast_to(array[0], slot.shape)
    return np.asarray(whole, order="C")


def expected_of(slot: Slot, judged: Any, rigorous: Any) -> Expected:
    """From the same value under the chosen rule and under the rigorous one."""
    values = spelt_out(values_of(judged), slot)
    if type(judged) is not Ranged:
        return Expected(slot, values)
    spans = [
        intervals.snapped(span_of(x), slot.format).moved(lambda end: spelt_out(end, slot))
        for x in ([judged] if rigorous is judged else [judged, rigorous])
    ]
    return Expected(slot, values, bounds_of(values, slot.format, spans[0], spans[-1]))
