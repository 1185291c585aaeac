"""Describing where the bad elements of a dump lie.

A *tail block* is the last, shorter tile along an axis whose length is not a multiple of the tile
size. Kernels often get it wrong, so bad elements that reach the end of an axis point to it.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.golden.comparison.regions import MAX_REGIONS, Region, find_regions, runs
from tilewright.golden.comparison.report import BadPlaces, BadRegion

_NEVER_WRITTEN = "a part of the output that was never written"
_NEARLY_ALL = 0.9
_MAX_SEPARATE_MATRICES = 64
"""If more matrices of a batch than this are bad, they are described together."""
_MAX_LISTED = 6
_MIN_TILE_SHARE = 0.1
"""Bad elements are scattered, and not a tile, if they fill less of their rectangle than this."""


class ErrorPattern(NamedTuple):
    """Where the bad elements lie, in words and as data."""

    description: str
    places: BadPlaces
    regions: list[Region]
    """Rectangles that hold every bad element, with the rows numbered through all the matrices."""
    cause: str | None
    """The fault that such a pattern suggests, if there is one."""


class _MatrixGroup(NamedTuple):
    """Some matrices of a batch that are bad in the same places."""

    matrices: list[int]
    regions: Sequence[Region]


def find_pattern(bad: Array, dump: Array, expert_rows: Sequence[int]) -> ErrorPattern:
    """Describe the bad elements of a dump, of which there must be at least one.

    In a grouped product, `expert_rows` holds the number of rows of each expert.
    """
    height, width = np.atleast_2d(bad).shape[-2:]
    matrices = bad.reshape(math.prod(bad.shape[:-2]), height, width)
    groups = _group_matrices(matrices)
    places = _places(matrices, groups, expert_rows)
    describer = _Describer(matrices, "column" if bad.ndim > 1 else "element")
    description = "; ".join(describer.describe(group) for group in groups[:_MAX_LISTED])
    if len(groups) > _MAX_LISTED:
        description += "; and in further matrices"
    if places["experts"]:
        is_wrong = np.isin(np.arange(len(expert_rows)), places["experts"])
        description += f", of {_runs_text('expert', runs(is_wrong))}"

    cause = describer.tail_cause(groups[0].regions) if len(groups) == 1 else None
    if (value := _common_value(dump, bad)) is not None:
        description += f"; each is {value}"
        if cause is None and value == 0:
            cause = _NEVER_WRITTEN
        elif cause is None and np.isnan(value):
            cause = f"{_NEVER_WRITTEN}, or an invalid operation"
    if not dump.any():
        description = "the dump is all zero"
        cause = "an output that was never written or copied back"

    stacked_regions = [
        Region(range(start + region.rows.start, start + region.rows.stop), region.columns)
        for group in groups
        for start in (matrix * height for matrix in group.matrices[:_MAX_SEPARATE_MATRICES])
        for region in group.regions
    ]
    return ErrorPattern(description, places, stacked_regions, cause)


def _group_matrices(matrices: Array) -> list[_MatrixGroup]:
    """Find the regions of each bad matrix. If there are too many, the whole matrix is one."""

    def regions_of(bad: Array) -> tuple[Region, ...]:
        return tuple(find_regions(bad) or [Region(*map(range, bad.shape))])

    affected = np.flatnonzero(np.any(matrices, axis=(1, 2))).tolist()
    if len(affected) > _MAX_SEPARATE_MATRICES:
        return [_MatrixGroup(affected, regions_of(np.any(matrices, axis=0)))]
    matrices_by_regions = defaultdict(list)
    for number in affected:
        matrices_by_regions[regions_of(matrices[number])].append(number)
    return [_MatrixGroup(numbers, regions) for regions, numbers in matrices_by_regions.items()]


def _places(matrices: Array, groups: list[_MatrixGroup], expert_rows: Sequence[int]) -> BadPlaces:
    def ends(indices: range) -> list[int]:
        return [indices[0], indices[-1]]

    def run_ends(flags: Array) -> list[list[int]]:
        return [ends(run) for run in runs(flags)[:MAX_REGIONS]]

    bad_rows = np.any(matrices, axis=(0, 2))
    experts = np.searchsorted(np.cumsum(expert_rows), np.flatnonzero(bad_rows), "right")
    return BadPlaces(
        matrices=run_ends(np.any(matrices, axis=(1, 2))),
        rows=run_ends(bad_rows),
        columns=run_ends(np.any(matrices, axis=(0, 1))),
        experts=np.unique(experts).tolist() if len(expert_rows) else [],
        tiles=[
            BadRegion(matrices=group.matrices, rows=ends(region.rows), columns=ends(region.columns))
            for group in groups
            for region in group.regions
        ],
    )


def _common_value(dump: Array, bad: Array) -> np.generic | None:
    """Return the value that all of several bad elements have, if there is one."""
    first: np.generic = dump.flat[bad.argmax()]
    is_equal = np.isnan(dump) if np.isnan(first) else dump == first
    return first if np.count_nonzero(bad) > 1 and np.all(is_equal, where=bad) else None


class _Describer:
    """Puts the regions of a batch of matrices into words."""

    def __init__(self, matrices: Array, column_noun: str) -> None:
        self._matrices = matrices
        self._whole = Region(*map(range, matrices.shape[1:]))
        self._column_noun = column_noun

    def describe(self, group: _MatrixGroup) -> str:
        text = self._describe_matrix(group)
        count = len(self._matrices)
        if len(group.matrices) == count:
            return text
        numbers = runs(np.isin(np.arange(count), group.matrices))
        which = f"from number {numbers[0].start}"
        if len(numbers) > 1:
            which = f"({_runs_text('number', numbers)})"
        return f"{text}, in {len(group.matrices):,} of {count:,} matrices {which}"

    def _describe_matrix(self, group: _MatrixGroup) -> str:
        regions = group.regions
        if corner := self._tails_of_both_axes(regions):
            rows = self._axis_text("row", corner.rows, self._whole.rows)
            columns = self._axis_text(self._column_noun, corner.columns, self._whole.columns)
            return f"{rows} and {columns}"
        if len(regions) == 1:
            share = np.mean([regions[0].of(self._matrices[each]).mean() for each in group.matrices])
            return self._describe_region(regions[0], float(share))
        if all(region.columns == self._whole.columns for region in regions):
            return _runs_text("row", [region.rows for region in regions])
        if all(region.rows == self._whole.rows for region in regions):
            return _runs_text(self._column_noun, [region.columns for region in regions])
        listed = [f"[{self._ranges_text(region)}]" for region in regions[:_MAX_LISTED]]
        if len(regions) > _MAX_LISTED:
            return f"scattered over {len(regions):,} tiles: {', '.join(listed)}, ..."
        return f"{len(regions)} tiles: {', '.join(listed)}"

    def _describe_region(self, region: Region, bad_share: float) -> str:
        if region.size == 1:
            return f"a single element ({self._ranges_text(region)})"
        if region == self._whole:
            return "nearly everywhere" if bad_share > _NEARLY_ALL else "scattered"
        if bad_share < _MIN_TILE_SHARE:
            return f"scattered within {self._ranges_text(region)}"
        if region.rows == self._whole.rows:
            return self._axis_text(self._column_noun, region.columns, self._whole.columns)
        if region.columns == self._whole.columns:
            return self._axis_text("row", region.rows, self._whole.rows)
        return f"one tile: {self._ranges_text(region)}"

    def _ranges_text(self, region: Region) -> str:
        columns = _runs_text(self._column_noun, [region.columns])
        if len(self._whole.rows) == 1:
            return columns
        return f"{_runs_text('row', [region.rows])}, {columns}"

    def _axis_text(self, noun: str, indices: range, axis: range) -> str:
        text = _runs_text(noun, [indices])
        if indices.stop < axis.stop:
            return text
        return f"the last {noun if len(indices) == 1 else noun + 's'} ({text})"

    def _tails_of_both_axes(self, regions: Sequence[Region]) -> Region | None:
        """If the regions form an L along the bottom and the right, return the L's corner."""
        if len(regions) != 2:
            return None
        all_rows, all_columns = self._whole
        top = max(region.rows.start for region in regions)
        left = max(region.columns.start for region in regions)
        corner = Region(all_rows[top:], all_columns[left:])
        if not (_is_tail(corner.rows, all_rows) and _is_tail(corner.columns, all_columns)):
            return None
        cut_by_row = [Region(all_rows[:top], corner.columns), Region(corner.rows, all_columns)]
        cut_by_column = [Region(all_rows, corner.columns), Region(corner.rows, all_columns[:left])]
        return corner if list(regions) in (cut_by_row, cut_by_column) else None

    def tail_cause(self, regions: Sequence[Region]) -> str | None:
        """Return the tail blocks that the regions are, in words, if they are any."""
        if self._tails_of_both_axes(regions):
            return "the tail blocks of both axes"
        if len(regions) > 1:
            return None
        rows, columns = regions[0]
        is_row_tail = _is_tail(rows, self._whole.rows)
        is_column_tail = _is_tail(columns, self._whole.columns)
        if is_row_tail and is_column_tail:
            return "the corner tail block"
        if is_row_tail and len(columns) > _NEARLY_ALL * len(self._whole.columns):
            return f"a tail block, from row {rows.start}"
        if is_column_tail and len(rows) > _NEARLY_ALL * len(self._whole.rows):
            return f"a tail block, from {self._column_noun} {columns.start}"
        return None


def _is_tail(indices: range, axis: range) -> bool:
    """Return whether indices reach the last 1% of an axis, and are fewer than those before them."""
    return indices.stop >= axis.stop - len(axis) // 100 and len(indices) < indices.start


def _runs_text(noun: str, indices: Sequence[range]) -> str:
    """Return runs of indices in words, such as "rows 4 to 7 and 9"."""
    texts = [f"{run[0]}" if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in indices]
    if len(texts) > _MAX_LISTED:
        texts[_MAX_LISTED:] = [f"{len(texts) - _MAX_LISTED:,} more runs"]
    listed = texts[0] if len(texts) == 1 else f"{', '.join(texts[:-1])} and {texts[-1]}"
    return f"{noun} {listed}" if sum(map(len, indices)) == 1 else f"{noun}s {listed}"
