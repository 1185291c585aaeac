"""Padding arrays to whole blocks."""

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.kernels.arithmetic import align_up


def pad_to_multiples(array: Array, *units: int) -> Array:
    """Return the array with zeros appended, so that its last axes are multiples of `units`.

    An array that needs no padding is not copied.
    """
    extents = array.shape[-len(units) :]
    widths = [(0, align_up(size, unit) - size) for size, unit in zip(extents, units, strict=True)]
    if not any(after for _, after in widths):
        return array
    leading = [(0, 0)] * (array.ndim - len(units))
    return np.pad(array, leading + widths)
