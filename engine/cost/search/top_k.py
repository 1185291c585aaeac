"""Merges the entries that each chunk of a search kept into each problem's best."""

from typing import NamedTuple

import numpy as np

from tilewright.cost.codegen.search_loop import Nest, Visit
from tilewright.datasets.arrays import Array, is_constant
from tilewright.datasets.errors import InputError

MAX_RESULT_ROWS = 1 << 22
_MIN_MERGED_ENTRIES = 1 << 16
"""Entries are merged only once this many are waiting, since a merge sorts all of them."""
_FRONT_OBJECTIVE = 1
"""The objective's column in the entries of a Pareto front. Column 0 is the buffer use."""


class FrontOverflow(Exception):
    """A Pareto front has more points than its slot can hold."""


class Entries(NamedTuple):
    """Some candidates, in the form in which a compiled loop stores them."""

    problems: Array
    keys: Array
    """A matrix with a row for each candidate, whose columns are `Nest.entry_columns`."""

    def take(self, rows: Array) -> "Entries":
        return Entries(self.problems[rows], self.keys[rows])

    def ranks(self) -> Array:
        """Return each entry's place in its problem, from 1. The entries must be sorted."""
        return np.arange(len(self.problems)) - np.searchsorted(self.problems, self.problems) + 1


class ChunkResult(NamedTuple):
    """What a device found in one chunk of candidates."""

    entries: Entries
    status_counts: Array | None = None
    """For `Visit.TALLY`, the chunk's count of each status for the problem of each entry."""


class TopKMerger:
    """A collector of each problem's best entries, or of its Pareto front.

    The result does not depend on the order in which entries are added.
    """

    def __init__(self, nest: Nest, top: int) -> None:
        self._is_front = nest.visit is Visit.FRONT
        self._top = top
        width = len(nest.entry_columns)
        self._parts = [Entries(np.empty(0, np.int64), np.empty((0, width), np.int64))]
        """The result of the last merge, and then what has been added since."""
        self._unmerged_count = 0

    def add(self, entries: Entries) -> None:
        self._parts.append(entries)
        self._unmerged_count += len(entries.problems)
        if self._unmerged_count > max(_MIN_MERGED_ENTRIES, len(self._parts[0].problems)):
            self._merge()

    def result(self) -> Entries:
        """Return the entries, sorted by problem and then from the best."""
        entries = self._merge()
        if self._is_front:
            return entries.take(np.lexsort((entries.keys[:, _FRONT_OBJECTIVE], entries.problems)))
        return entries

    def _merge(self) -> Entries:
        entries = Entries(
            problems=np.concatenate([part.problems for part in self._parts]),
            keys=np.concatenate([part.keys for part in self._parts]),
        )
        # lexsort takes the most significant key last.
        sort_keys = [column for column in entries.keys.T[::-1] if not is_constant(column)]
        entries = entries.take(np.lexsort((*sort_keys, entries.problems)))
        is_kept = _is_on_front(entries) if self._is_front else entries.ranks() <= self._top
        entries = entries.take(is_kept)
        check_result_rows(len(entries.problems))
        self._parts = [entries]
        self._unmerged_count = 0
        return entries


def check_result_rows(rows: int) -> None:
    if rows > MAX_RESULT_ROWS:
        raise InputError(
            f"the result would have more than the limit of {MAX_RESULT_ROWS:,} rows; "
            "ask for fewer, or store every tiling with `tilings: legal` in a sweep"
        )


def _is_on_front(entries: Entries) -> Array:
    """Return which sorted entries have a lower objective than all earlier ones of their problem."""
    levels = np.unique(entries.keys[:, _FRONT_OBJECTIVE], return_inverse=True)[1]
    # Shifting each problem wholly below the previous one lets one running minimum serve them all.
    levels = levels - entries.problems * len(levels)
    return np.diff(np.minimum.accumulate(levels), prepend=len(levels)) < 0
