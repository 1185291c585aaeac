"""How many points of a space pass its conditions."""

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
_POLLED = 1 << 16


class RowCount(NamedTuple):
    rows: int
    exact: bool


def shuffled_frame(space: Space, shuffle: Shuffle, indices: range) -> PointBatch:
    return PointBatch(space, len(indices), shuffle.positions(indices).__getitem__)


def count_rows(space: Space, thorough: bool) -> RowCount:
    """Only the dimensions that the conditions read are visited. If they are many, poll them."""
    part = _conditioned_part(space)
    if part.size <= (MAX_COUNTED_POINTS if thorough else _POLLED):
        passed = sum(
            part.frame(window).filtered().rows for window in blocks_of(range(part.size), _POLLED)
        )
        return RowCount(passed * (space.size // part.size), True)
    passed = shuffled_frame(part, Shuffle(part.sizes, 0), range(_POLLED)).filtered().rows
    return RowCount(space.size * passed // _POLLED, False)


def _conditioned_part(space: Space) -> Space:
    needed = space.roots(name for expression in space.where for name in space.uses(expression))
    return replace(space, dimensions=[d for d in space.dimensions if needed.intersection(d.names)])


def draws_needed(space: Space, shuffle: Shuffle, rows: int, origin: YamlNode) -> tuple[int, int]:
    """How far into the shuffle the first `rows` passing points reach, and how many there are."""
    if not space.where:
        return min(rows, shuffle.length), min(rows, shuffle.length)
    found = 0
    for window in blocks_of(range(shuffle.length), _POLLED):
        passing = shuffled_frame(space, shuffle, window).filtered().kept
        if found + len(passing) >= rows:
            return window.start + int(passing[rows - found - 1]) + 1, rows
        found += len(passing)
        expected = min(shuffle.length, rows * window.stop // (found + 1))
        if window.stop >= 64 * _POLLED and expected > MAX_DRAWS:
            raise origin.error(
                f"{found:,} of the first {window.stop:,} points drawn pass `where`, so {rows:,} "
                f"rows would take over the limit of {MAX_DRAWS:,} draws; narrow the axes"
            )
    return shuffle.length, found
