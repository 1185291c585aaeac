"""Counts or estimates how many points of a space pass its `where` conditions."""

from dataclasses import replace
from typing import NamedTuple

from tilewright.core.blocks import blocks_of
from tilewright.core.yaml_tree import YamlNode
from tilewright.cost.space.sampling import Shuffle
from tilewright.cost.space.space import PointBatch, Space

MAX_COUNTED_POINTS = 1 << 28
"""The most points that a dry run tests one by one."""
MAX_DRAWS = 1 << 30
"""The most points that a sample may draw in search of its rows."""
_BATCH_POINTS = 1 << 16
"""The number of points that are tested at once. An estimate tests one batch of random points."""
_MIN_DRAWS_BEFORE_REFUSING = 64 * _BATCH_POINTS
"""With fewer draws, the share of the points that pass is too uncertain to refuse a sample."""


class RowCount(NamedTuple):
    """A number of rows, which is an estimate unless `exact` is true."""

    rows: int
    exact: bool


class SampleSize(NamedTuple):
    """How far into a shuffle a sample reaches, and how many of those points pass `where`."""

    draws: int
    rows: int


def shuffled_points(space: Space, shuffle: Shuffle, indices: range) -> PointBatch:
    """Return the points that the shuffle puts at these indices."""
    return PointBatch(space, len(indices), shuffle.positions(indices).__getitem__)


def count_rows(space: Space, thorough: bool) -> RowCount:
    """Count the points that pass `where`, or estimate their number if there are too many to test.

    `thorough` raises the number of points that may be tested from one batch to MAX_COUNTED_POINTS.
    """
    subspace = _subspace_of_conditions(space)
    max_points = MAX_COUNTED_POINTS if thorough else _BATCH_POINTS
    if subspace.size <= max_points:
        batches = blocks_of(range(subspace.size), _BATCH_POINTS)
        passed = sum(subspace.points(indices).filtered().rows for indices in batches)
        return RowCount(rows=passed * (space.size // subspace.size), exact=True)

    drawn = shuffled_points(subspace, Shuffle(subspace.sizes, seed=0), range(_BATCH_POINTS))
    return RowCount(rows=space.size * drawn.filtered().rows // _BATCH_POINTS, exact=False)


def _subspace_of_conditions(space: Space) -> Space:
    """Keep only the dimensions that the conditions depend on. The others multiply the count."""
    needed = space.roots(name for condition in space.where for name in space.uses(condition))
    dimensions = [each for each in space.dimensions if needed.intersection(each.names)]
    return replace(space, dimensions=dimensions)


def measure_sample(space: Space, shuffle: Shuffle, rows: int, origin: YamlNode) -> SampleSize:
    """Draw from the shuffle until `rows` points have passed `where`, or until it ends.

    Raises:
        InputError: So few points pass that the sample would need more than MAX_DRAWS draws.
    """
    if not space.where:
        available = min(rows, shuffle.length)
        return SampleSize(draws=available, rows=available)

    found = 0
    for indices in blocks_of(range(shuffle.length), _BATCH_POINTS):
        passing = shuffled_points(space, shuffle, indices).filtered().kept
        if found + len(passing) >= rows:
            last_index = indices.start + int(passing[rows - found - 1])
            return SampleSize(draws=last_index + 1, rows=rows)
        found += len(passing)
        expected_draws = min(shuffle.length, rows * indices.stop // (found + 1))
        if indices.stop >= _MIN_DRAWS_BEFORE_REFUSING and expected_draws > MAX_DRAWS:
            raise origin.error(
                f"only {found:,} of the first {indices.stop:,} points drawn pass `where`, so "
                f"{rows:,} rows would take more than the limit of {MAX_DRAWS:,} draws; "
                "narrow the axes"
            )
    return SampleSize(draws=shuffle.length, rows=found)
