"""How a compiled search loop reads its arguments.

All of the arguments are packed into one int64 array, `words`, so that one compiled loop serves
every table of problems. A float is stored as its bits.

Row `j` of the matrix `places` locates column `j` in `words`. It holds the column's offset, and a
mask for the row number. The mask is 0 for a column that has one value for all rows, and otherwise
has every bit set.
"""

from typing import Any, NamedTuple

import numpy as np

from tilewright.kernels.arithmetic import MAX_SCREENED
from tilewright.kernels.jit import formula
from tilewright.kernels.ranking import Words
from tilewright.kernels.steps import Steps, nth

SCREEN_LANES = 32
"""How many values of the innermost axis a search screens at once."""

# Where the values of a search axis come from.
DEFAULT = 0  # The model's own `Steps` for the axis.
STEPPED = 1  # A range or a constant that the user gave.
LISTED = 2  # A list that the user gave, which is stored in `words`.


class LoopRange(NamedTuple):
    """The values that the loop over one search axis takes, for one row."""

    source: int
    """DEFAULT, STEPPED or LISTED."""
    first: int
    """The first value, or the offset of a list in `words`."""
    step: int
    size: int
    is_ascending: int
    """1 if the values are positive and never fall, and otherwise 0."""


@formula
def cell(words: Words, places: Words, column: int, row: int) -> int:
    """Return the word that a column holds for a row."""
    return words[places[column, 0] + (row & places[column, 1])]  # type: ignore[no-any-return]


@formula
def as_real(word: int) -> float:
    """Return the float whose bits are stored in `word`."""
    return np.int64(word).view(np.float64)


@formula
def read_loop_range(words: Words, places: Words, column: int, row: int) -> LoopRange:
    """Read a `LoopRange` from the five columns that start at `column`."""
    return LoopRange(
        source=cell(words, places, column, row),
        first=cell(words, places, column + 1, row),
        step=cell(words, places, column + 2, row),
        size=cell(words, places, column + 3, row),
        is_ascending=cell(words, places, column + 4, row),
    )


@formula
def given_value(words: Words, loop: LoopRange, position: int) -> int:
    """Return the value at `position` of an axis that is STEPPED or LISTED."""
    if loop.source == LISTED:
        return words[loop.first + position]  # type: ignore[no-any-return]
    return loop.first + loop.step * position


@formula
def axis_value(words: Words, loop: LoopRange, default: Steps, position: int) -> int:
    """Return the value at `position` of an axis whose default values are `default`."""
    if loop.source == DEFAULT:
        return nth(default, position)
    return given_value(words, loop, position)


@formula
def fill_lanes(lanes: Any, words: Words, loop: LoopRange, default: Steps, first: int) -> None:
    """Fill the float array `lanes` with the values of an axis, starting at position `first`.

    Lanes beyond the end of the axis may hold any value.
    """
    step = default.step if loop.source == DEFAULT else loop.step
    start = axis_value(words, loop, default, first)
    if loop.source != LISTED and step != 0 and max(abs(start), abs(step)) <= MAX_SCREENED:
        # The values are evenly spaced and exact as floats, so vector instructions can make them.
        for lane in range(SCREEN_LANES):
            lanes[lane] = float(start) + float(step) * np.int32(lane)
    else:
        for lane in range(min(SCREEN_LANES, loop.size - first)):
            lanes[lane] = axis_value(words, loop, default, first + lane)
