"""Chooses the few rows and columns of a bad output on which the likely causes are tested."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tilewright.cases.expected import ExpectedTensor
from tilewright.datasets.arrays import Array
from tilewright.golden.comparison.regions import Region

_MAX_PARTS = 8
_BAD_ELEMENTS_PER_PART = 32
_MIN_BAD_ELEMENTS = 8
"""Fewer bad elements than this could fit a cause by chance."""
_SPREAD_INDICES = 32


class SamplePart(NamedTuple):
    """The sampled rows and columns that lie in one region, and that belong to one expert."""

    region: Region
    rows: Array
    columns: Array
    expert: int | None


class OutputSample(NamedTuple):
    """Ascending rows and columns of an output, whose leading axes all count as rows."""

    rows: Array
    columns: Array
    parts: list[SamplePart]
    """The parts that have enough bad elements for a cause to be tested on them alone."""

    def positions(self, part: SamplePart) -> tuple[Array, ...]:
        """Return the index that selects a part from a matrix of the sampled elements."""
        return np.ix_(self.rows.searchsorted(part.rows), self.columns.searchsorted(part.columns))


def as_matrix(array: Array) -> Array:
    """Return a view of an array in which all axes but the last count as rows."""
    return array.reshape(-1, array.shape[-1] if array.ndim else 1)


def select(expected: ExpectedTensor, rows: Array, columns: Array) -> ExpectedTensor:
    """Return the expected values and bounds where these rows and columns cross."""
    return expected.map(lambda array: as_matrix(array)[np.ix_(rows, columns)])


def choose_sample(
    bad: Array, regions: Sequence[Region], expert_rows: Sequence[int]
) -> OutputSample:
    """Sample the bad elements of the largest regions, and also the whole matrix evenly."""
    rows, columns = ([_spread(np.arange(length), _SPREAD_INDICES)] for length in bad.shape)
    pieces = [piece for piece in _by_expert(regions, expert_rows) if piece[0].of(bad).any()]
    pieces.sort(key=lambda piece: -piece[0].size)
    parts = []
    for region, expert in pieces[:_MAX_PARTS]:
        part = SamplePart(region, *_bad_elements(bad, region), expert)
        rows.append(part.rows)
        columns.append(part.columns)
        if np.count_nonzero(bad[np.ix_(part.rows, part.columns)]) >= _MIN_BAD_ELEMENTS:
            parts.append(part)
    return OutputSample(np.unique(np.concatenate(rows)), np.unique(np.concatenate(columns)), parts)


def _by_expert(
    regions: Sequence[Region], expert_rows: Sequence[int]
) -> Iterator[tuple[Region, int | None]]:
    """Yield the regions, cut wherever one expert's rows end."""
    if not len(expert_rows):
        yield from ((region, None) for region in regions)
    ends = np.cumsum(expert_rows).tolist()
    for expert, (count, end) in enumerate(zip(expert_rows, ends, strict=True)):
        for region in regions:
            if rows := range(max(region.rows.start, end - count), min(region.rows.stop, end)):
                yield Region(rows, region.columns), expert


def _bad_elements(bad: Array, region: Region) -> tuple[Array, Array]:
    """Return the rows and the columns of some bad elements from all over a region."""
    inside = region.of(bad)
    rows = _spread(np.flatnonzero(inside.any(axis=1)), _BAD_ELEMENTS_PER_PART)
    columns = []
    for turn, row in enumerate(rows):
        candidates = _spread(np.flatnonzero(inside[row]), _BAD_ELEMENTS_PER_PART)
        columns.append(candidates[turn % len(candidates) :: len(rows)])
    return region.rows.start + rows, region.columns.start + np.unique(np.concatenate(columns))


def _spread(indices: Array, count: int) -> Array:
    """Return up to `count` of the indices, evenly spaced from the first to the last."""
    positions = np.linspace(0, len(indices) - 1, min(count, len(indices)))
    return indices.take(positions.round().astype(int))
