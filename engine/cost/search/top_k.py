"""Gathering the entries that the pieces of a search kept, into each problem's best."""

from typing import NamedTuple

import numpy as np

from tilewright.cost.codegen.search_loop import Nest, Visit
from tilewright.datasets.arrays import Array, is_constant
from tilewright.datasets.errors import InputError

MAX_RESULTS = 1 << 22
_LEAST_MERGED = 1 << 16


class Found(NamedTuple):
    problems: Array
    entries: Array

    def take(self, rows: Array) -> "Found":
        return Found(self.problems[rows], self.entries[rows])

    def ranks(self) -> Array:
        """From 1, for entries that are in order."""
        return np.arange(len(self.problems)) - np.searchsorted(self.problems, self.problems) + 1


class TopKMerger:
    """The result does not depend on the order in which entries are added."""

    def __init__(self, nest: Nest, top: int) -> None:
        self._is_front, self._top = nest.visit is Visit.FRONT, top
        width = len(nest.entry_columns)
        self._found = [Found(np.empty(0, np.int64), np.empty((0, width), np.int64))]
        self._unmerged = 0

    def add(self, found: Found) -> None:
        self._found.append(found)
        self._unmerged += len(found.problems)
        if self._unmerged > max(_LEAST_MERGED, len(self._found[0].problems)):
            self._merge()

    def result(self) -> Found:
        """By problem, and from the best."""
        found = self._merge()
        if self._is_front:
            return found.take(np.lexsort((found.entries[:, 1], found.problems)))
        return found

    def _merge(self) -> Found:
        found = Found(*(np.concatenate(parts) for parts in zip(*self._found, strict=True)))
        keys = [column for column in found.entries.T[::-1] if not is_constant(column)]
        found = found.take(np.lexsort((*keys, found.problems)))
        found = found.take(_falling(found) if self._is_front else found.ranks() <= self._top)
        if len(found.problems) > MAX_RESULTS:
            raise InputError(
                f"the result would have more than the limit of {MAX_RESULTS:,} rows; "
                "ask for fewer, or store every tiling with `tilings: legal` in a sweep"
            )
        self._found, self._unmerged = [found], 0
        return found


def _falling(found: Found) -> Array:
    """Which entries have a second key below that of every earlier entry of their problem."""
    levels = np.unique(found.entries[:, 1], return_inverse=True)[1]
    levels = levels - found.problems * len(levels)  # each problem lies wholly below the last
    return np.diff(np.minimum.accumulate(levels), prepend=len(levels)) < 0
