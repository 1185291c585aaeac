"""Reading a search's arguments from one array, so that one compiled loop serves every table.

Row `j` of `places` locates column `j` in `words`: its offset, and a mask for the row's number that
is 0 where one value stands for every row.
"""

from typing import Any, NamedTuple

import numpy as np

from tilewright.kernels.arithmetic import MOST_SCREENED
from tilewright.kernels.jit import formula
from tilewright.kernels.ranking import Words
from tilewright.kernels.steps import Steps, nth

SCREEN_LANES = 32
"""The values of the last axis that a search screens together."""
DEFAULT, STEPPED, LISTED = range(3)
"""Where a loop's values come from: the model's steps, a range or constant, or a list in `words`."""


class LoopRange(NamedTuple):
    """What one loop runs through, for one row."""

    source: int
    first: int
    """The first value, or for a list its offset."""
    step: int
    size: int
    rises: int
    """1 if the values are positive and never fall."""


@formula
def cell(words: Words, places: Words, column: int, row: int) -> int:
    return words[places[column, 0] + (row & places[column, 1])]  # type: ignore[no-any-return]


@formula
def as_real(word: int) -> float:
    return np.int64(word).view(np.float64)


@formula
def course(words: Words, places: Words, column: int, row: int) -> LoopRange:
    """The five columns from `column` on."""
    return LoopRange(
        cell(words, places, column, row),
        cell(words, places, column + 1, row),
        cell(words, places, column + 2, row),
        cell(words, places, column + 3, row),
        cell(words, places, column + 4, row),
    )


@formula
def given_value(words: Words, course: LoopRange, position: int) -> int:
    if course.source == LISTED:
        return words[course.first + position]  # type: ignore[no-any-return]
    return course.first + course.step * position


@formula
def axis_value(words: Words, course: LoopRange, default: Steps, position: int) -> int:
    return (
        nth(default, position) if course.source == DEFAULT else given_value(words, course, position)
    )


@formula
def fill_lanes(lanes: Any, words: Words, course: LoopRange, default: Steps, first: int) -> None:
    """The axis's values as floats, from position `first` on. Lanes past its end hold any value."""
    step = default.step if course.source == DEFAULT else course.step
    start = axis_value(words, course, default, first)
    if course.source != LISTED and step != 0 and max(abs(start), abs(step)) <= MOST_SCREENED:
        for lane in range(SCREEN_LANES):
            lanes[lane] = float(start) + float(step) * np.int32(lane)
    else:
        for lane in range(min(SCREEN_LANES, course.size - first)):
            lanes[lane] = axis_value(words, course, default, first + lane)
