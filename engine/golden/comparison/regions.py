"""Divides the bad elements of a matrix into rectangles.

A fault rarely fails every element that it touches: some stay within their tolerance by chance. So
a clean strip separates two rectangles only if it is too large to be chance, given the share of bad
elements around it. Each rectangle has a bad element on each of its four edges.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array

MAX_REGIONS = 256
"""Bad elements that would need more rectangles than this count as scattered."""
_SURPRISE_MARGIN = 6.0
"""A clean strip is real if chance makes one in fewer than one of e^6 matrices."""
_MAX_TRIED_CUTS = 8
_MIN_NOTCH_SIDE = 3
"""A thinner clean notch is ignored, since the errors of one row or column tend to be alike."""


class Region(NamedTuple):
    """A rectangle of a matrix."""

    rows: range
    columns: range

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.columns)

    def of(self, matrix: Array) -> Array:
        """Return this part of a matrix, as a view."""
        return matrix[self.rows.start : self.rows.stop, self.columns.start : self.columns.stop]

    def transposed(self) -> "Region":
        return Region(rows=self.columns, columns=self.rows)


def runs(flags: Array) -> list[range]:
    """Return each run of consecutive true flags."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(map(range, edges[::2], edges[1::2]))


def find_regions(bad: Array) -> list[Region] | None:
    """Return rectangles that together hold every bad element, or None if it takes too many."""
    pending = [Region(*map(range, bad.shape))]
    regions = []
    while pending:
        region = _trimmed(bad, pending.pop())
        pieces = _split(bad, region)
        if pieces:
            pending += pieces
        else:
            regions.append(region)
        if len(regions) + len(pending) > MAX_REGIONS:
            return None
    return _joined(regions)


def _trimmed(bad: Array, region: Region) -> Region:
    """Return the smallest rectangle that holds the bad elements of a region."""
    rows, columns = (np.flatnonzero(region.of(bad).any(axis=axis)) for axis in (1, 0))
    return Region(region.rows[rows[0] : rows[-1] + 1], region.columns[columns[0] : columns[-1] + 1])


def _split(bad: Array, region: Region) -> list[Region]:
    """Return the pieces into which clean areas divide a region, or none if it is one rectangle."""
    for find_cuts in (_cuts_at_clean_rows, _cut_beside_clean_columns):
        if cuts := find_cuts(region.of(bad)):
            return _cut_rows(region, cuts)
        if cuts := find_cuts(region.of(bad).T):
            return [piece.transposed() for piece in _cut_rows(region.transposed(), cuts)]
    return []


def _cut_rows(region: Region, cuts: list[int]) -> list[Region]:
    ends = [0, *cuts, len(region.rows)]
    return [Region(region.rows[start:stop], region.columns) for start, stop in pairwise(ends)]


def _is_real(clean_size: int, bad_count: int, size: int) -> bool:
    """Return whether a clean area is unlikely to be chance, in a rectangle of `size` elements."""
    # One imagined clean element keeps a small rectangle from making any clean one look impossible.
    clean_share = 1 - bad_count / (size - clean_size + 1)
    return -clean_size * math.log(clean_share) > math.log(size) + _SURPRISE_MARGIN


def _cuts_at_clean_rows(bad: Array) -> list[int]:
    """Return the start of each run of clean rows."""
    bad_count = int(np.count_nonzero(bad))
    gaps = runs(~np.any(bad, axis=1))
    return [gap.start for gap in gaps if _is_real(len(gap) * bad.shape[1], bad_count, bad.size)]


def _cut_beside_clean_columns(bad: Array) -> list[int]:
    """Return the row that has the most clean columns above or below it, as at the bend of an L."""
    height = len(bad)
    bad_count = int(np.count_nonzero(bad))
    first_rows = bad.argmax(axis=0)
    end_rows = height - bad[::-1].argmax(axis=0)

    def clean_size(cut: int) -> int:
        notches = [(len(run), cut) for run in runs(first_rows >= cut)]
        notches += [(len(run), height - cut) for run in runs(end_rows <= cut)]
        sizes = [math.prod(sides) for sides in notches if min(sides) >= _MIN_NOTCH_SIDE]
        return sum(size for size in sizes if _is_real(size, bad_count, bad.size))

    votes = np.bincount(np.concatenate([first_rows, end_rows]), minlength=height + 1)[1:height]
    cuts = (1 + np.argsort(-votes, kind="stable")[:_MAX_TRIED_CUTS]).tolist()
    best = max(cuts, key=clean_size, default=None)
    return [best] if best and clean_size(best) else []


def _joined(regions: list[Region]) -> list[Region]:
    """Return the regions in order, joining those that a cut has divided but that line up."""
    joined: list[Region] = []
    for region in sorted(regions, key=lambda each: (each.rows.start, each.columns.start)):
        for index, earlier in enumerate(joined):
            if earlier.columns == region.columns and earlier.rows.stop == region.rows.start:
                joined[index] = Region(range(earlier.rows.start, region.rows.stop), region.columns)
                break
        else:
            joined.append(region)
    return joined
