"""Describing where the bad elements of a dump lie.

A *tail block* is the last, shorter tile along an axis whose length is not a multiple of the tile
size. Kernels often get it wrong, so bad elements that reach the end of an axis point to it.
"""

import math
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array

_TILE_ALIGNMENT = 16
"""Tiles start at multiples of this."""
_NEARLY_ALL = 0.9


class ErrorPattern(NamedTuple):
    """Where the bad elements lie, in words."""

    description: str
    cause: str | None = None
    """The fault that such a pattern suggests, if there is one."""


class _Tail(NamedTuple):
    """The indices from `start` to the end of an axis."""

    noun: str
    """What an index counts: "row", "column" or "element"."""
    start: int
    length: int
    """The length of the whole axis."""

    def __str__(self) -> str:
        last = self.length - 1
        noun = self.noun if self.start == last else f"{self.noun}s"
        return f"the last {noun} ({_describe_range(self.noun, self.start, last)})"


def find_pattern(bad: Array, dump: Array) -> ErrorPattern:
    """Describe the bad elements of a dump, of which there must be at least one."""
    if not dump.any():
        return ErrorPattern(
            "the dump is all zero", "an output that was never written or copied back"
        )

    rows, columns = np.atleast_2d(bad).shape[-2:]
    matrices = bad.reshape(math.prod(bad.shape[:-2]), rows, columns)
    column_noun = "column" if bad.ndim > 1 else "element"
    description, cause = _find_matrix_pattern(np.any(matrices, axis=0), column_noun)

    affected = np.flatnonzero(np.any(matrices, axis=(1, 2)))
    if len(affected) < len(matrices):
        share = f"{len(affected):,} of {len(matrices):,} matrices"
        description += f", in {share} from number {affected[0]}"
    values = dump[bad]
    if len(values) > 1 and (np.isnan(values).all() or (values == values[0]).all()):
        description += f"; each is {values[0]}"
    return ErrorPattern(description, cause)


def _find_matrix_pattern(bad: Array, column_noun: str) -> ErrorPattern:
    if np.count_nonzero(bad) == 1:
        return ErrorPattern("a single element")
    tail_pattern = _find_tail_pattern(bad, column_noun)
    if tail_pattern is not None:
        return tail_pattern

    rows = np.flatnonzero(np.any(bad, axis=1))
    columns = np.flatnonzero(np.any(bad, axis=0))
    bounding_area = (rows[-1] - rows[0] + 1) * (columns[-1] - columns[0] + 1)
    if 2 * bounding_area <= bad.size:
        ranges = _describe_range(column_noun, columns[0], columns[-1])
        if len(bad) > 1:
            ranges = f"{_describe_range('row', rows[0], rows[-1])}, {ranges}"
        return ErrorPattern(f"one tile: {ranges}")
    return ErrorPattern("nearly everywhere" if bad.mean() > _NEARLY_ALL else "scattered")


def _find_tail_pattern(bad: Array, column_noun: str) -> ErrorPattern | None:
    """Return a pattern if all the bad elements of a matrix lie in tail blocks."""
    rows = _find_tail(np.any(bad, axis=1), "row")
    columns = _find_tail(np.any(bad, axis=0), column_noun)
    if rows and columns:
        return ErrorPattern(f"one tile: {rows} of {columns}", "the corner tail block")
    tail = columns if columns else rows
    if tail:
        return ErrorPattern(str(tail), f"a tail block, from {tail.noun} {tail.start}")

    # Bad tails of both axes form an L, which touches every row and every column. Each arm of the L
    # shows alone in the first half of the other axis.
    height, width = bad.shape
    rows = _find_tail(np.any(bad[:, : width // 2], axis=1), "row")
    columns = _find_tail(np.any(bad[: height // 2], axis=0), column_noun)
    if rows and columns and not bad[: rows.start, : columns.start].any():
        return ErrorPattern(f"{rows} and {columns}", "the tail blocks of both axes")
    return None


def _find_tail(is_bad: Array, noun: str) -> _Tail | None:
    """Return the tail that holds every bad index of an axis, if they look like a tail block.

    They must reach the last 1% of the axis, and start in its second half or at the start of a tile
    other than the first.
    """
    length = len(is_bad)
    indices = np.flatnonzero(is_bad)
    if not indices.size or indices[-1] < length - 1 - length // 100:
        return None
    start = int(indices[0])
    if start > 0 and (2 * start >= length or start % _TILE_ALIGNMENT == 0):
        return _Tail(noun, start, length)
    return None


def _describe_range(noun: str, first: int, last: int) -> str:
    return f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"
