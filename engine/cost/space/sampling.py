"""A seeded shuffle of a space, in which the point at any index is computed without the others.

The first N points of the shuffle are a uniform sample without replacement. Threads and workers can
therefore draw different parts of one sample, and no list of points is ever held in memory.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from tilewright.datasets.arrays import Array

_MAX_GROUP_POINTS = 2**63
_ROUNDS = 6
_KEY_BYTES_PER_ROUND = 16
_MIN_BITS = 8
"""The rounds mix fewer bits than this poorly."""


class Shuffle:
    """Maps the indices from 0 to `length` to distinct points of a space of any size.

    The dimensions are split into groups whose points can be numbered in 63 bits. Nearly every space
    has one group. The largest group is permuted, which keeps the points distinct, and each other
    group is drawn independently.
    """

    def __init__(self, sizes: Sequence[int], seed: int) -> None:
        self._sizes = sizes
        self._seed = seed
        groups: list[list[int]] = [[]]
        for dimension, size in enumerate(sizes):
            if self._points_in(groups[-1]) * size > _MAX_GROUP_POINTS:
                groups.append([])
            groups[-1].append(dimension)
        self._groups = sorted(groups, key=self._points_in, reverse=True)
        self.length = self._points_in(self._groups[0])

    def _points_in(self, group: list[int]) -> int:
        return math.prod(self._sizes[dimension] for dimension in group)

    def positions(self, indices: range) -> list[Array]:
        """Return, for each dimension, the positions of the points at these indices."""
        counters = np.arange(indices.start, indices.stop, dtype=np.uint64)
        positions = {}
        for number, group in enumerate(self._groups):
            domain = self._points_in(group)
            if number > 0:
                # The domain must hold every index, and as a multiple it favours no point.
                domain *= _MAX_GROUP_POINTS // domain
            remaining = _permute(counters, domain, key=(self._seed, number))
            for dimension in reversed(group):
                size = np.uint64(self._sizes[dimension])
                quotient = remaining // size
                positions[dimension] = (remaining - quotient * size).view(np.int64)
                remaining = quotient
        return [positions[dimension] for dimension in range(len(self._sizes))]


def _permute(values: Array, size: int, key: tuple[int, int]) -> Array:
    """Apply a keyed permutation of range(size), by cycle walking.

    That is, a permutation of the next power of two is repeated until each value is below `size`.
    """
    bits = max(_MIN_BITS, (size - 1).bit_length())
    key_bytes = hashlib.shake_256(repr(key).encode()).digest(_KEY_BYTES_PER_ROUND * _ROUNDS)
    round_keys = np.frombuffer(key_bytes, "<u8").reshape(_ROUNDS, 2)
    result = _permute_bits(values.copy(), bits, round_keys)
    outside = np.flatnonzero(result >= size)
    while len(outside):
        repeated = _permute_bits(result[outside], bits, round_keys)
        result[outside] = repeated
        outside = outside[repeated >= size]
    return result


def _permute_bits(values: Array, bits: int, round_keys: Array) -> Array:
    """Apply a permutation of range(2**bits) in place, and return the values.

    Each step is reversible: an addition, a multiplication by an odd number and an xorshift.
    """
    for addend, factor in round_keys:
        values += addend
        values *= factor | 1
        values &= (1 << bits) - 1
        values ^= values >> ((bits + 1) // 2)
    return values
