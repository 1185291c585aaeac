"""A seeded shuffle of a space, computed an index at a time. Its start is a uniform sample."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from tilewright.datasets.arrays import Array

_WORD = 2**63
_ROUNDS = 6


class Shuffle:
    """Maps 0, 1, 2 and so on to distinct points, however large the space.

    Dimensions are packed into words of 63 bits. The fullest word is permuted, which keeps the
    points distinct, and each other word is drawn on its own.
    """

    def __init__(self, sizes: Sequence[int], seed: int) -> None:
        self._sizes, self._seed = sizes, seed
        words: list[list[int]] = [[]]
        for dimension, size in enumerate(sizes):
            if self._span(words[-1]) * size > _WORD:
                words.append([])
            words[-1].append(dimension)
        self._words = sorted(words, key=self._span, reverse=True)
        self.length = self._span(self._words[0])

    def _span(self, word: list[int]) -> int:
        return math.prod(self._sizes[dimension] for dimension in word)

    def positions(self, indices: range) -> list[Array]:
        """The position along each dimension, for indices below `length`."""
        counters = np.arange(indices.start, indices.stop, dtype=np.uint64)
        result = {}
        for number, word in enumerate(self._words):
            span = self._span(word)
            rest = _permute(
                counters, _WORD // span * span if number else span, (self._seed, number)
            )
            for dimension in reversed(word):
                size = np.uint64(self._sizes[dimension])
                higher = rest // size
                result[dimension], rest = (rest - higher * size).view(np.int64), higher
        return [result[dimension] for dimension in range(len(self._sizes))]


def _permute(values: Array, size: int, key: tuple[int, int]) -> Array:
    """A bijection on range(size): one on a power of two, repeated until it lands in range."""
    bits = max(8, (size - 1).bit_length())
    keys = np.frombuffer(hashlib.shake_256(repr(key).encode()).digest(16 * _ROUNDS), "<u8")
    result = _scramble(values.copy(), bits, keys)
    outside = np.flatnonzero(result >= size)
    while len(outside):
        again = _scramble(result[outside], bits, keys)
        result[outside] = again
        outside = outside[again >= size]
    return result


def _scramble(values: Array, bits: int, keys: Array) -> Array:
    """Adding, multiplying by an odd number and folding the high half down are each reversible."""
    for addend, factor in keys.reshape(-1, 2):
        values += addend
        values *= factor | 1
        values &= (1 << bits) - 1
        values ^= values >> (bits + 1) // 2
    return values
