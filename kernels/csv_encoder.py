"""The compiled loop that joins integers and prepared texts into the lines of a CSV file.

A line is a sequence of fields, each followed by a fixed text such as a comma. The byte array
`texts` holds all texts end to end, and text `i` is `texts[offsets[i] : offsets[i + 1]]`.

Integers are written four digits at a time from the table `digits`, which holds "0000" to "9999"
end to end. Each `write_` function appends to `out` at the offset `end`, and returns the new end.
"""

import numpy as np

from tilewright.kernels.arithmetic import ABSENT, quotient
from tilewright.kernels.jit import copy_16_bytes, formula
from tilewright.kernels.numerics import In, Out

INTEGERS = -1
"""The entry of `first_texts` for a field of integers. In such a field, ABSENT is an empty cell."""
MAX_INTEGER_BYTES = 20
"""The length of the longest int64 in decimal, with its sign."""
SLACK_BYTES = 16
"""The spare bytes that every byte array needs at its end, since 16 bytes are copied at a time."""
DIGIT_GROUPS = 10_000
"""The number of four-digit groups in the table `digits`."""
_MINUS = ord("-")


@formula
def write_text(out: Out, end: int, texts: In, start: int, stop: int) -> int:
    """Append `texts[start:stop]`."""
    copy_16_bytes(out, end, texts, start)
    for offset in range(16, stop - start, 16):
        copy_16_bytes(out, end + offset, texts, start + offset)
    return end + stop - start


@formula
def write_leading_digits(out: Out, end: int, digits: In, value: int) -> int:
    """Append a value of up to four digits, without leading zeros."""
    # The comparisons are added up, because a branch on the length would be hard to predict.
    length = 1 + int(value >= 10) + int(value >= 100) + int(value >= 1000)
    copy_16_bytes(out, end, digits, 4 * value + 4 - length)
    return end + length


@formula
def write_integer(out: Out, end: int, digits: In, value: int) -> int:
    """Append any integer but ABSENT, in decimal."""
    if value < 0:
        out[end] = _MINUS
        end += 1
        value = -value
    if value < DIGIT_GROUPS:
        return write_leading_digits(out, end, digits, value)

    # Most other counts have at most eight digits, and need only a division by a constant.
    if value < DIGIT_GROUPS * DIGIT_GROUPS:
        leading = quotient(value, DIGIT_GROUPS)
        end = write_leading_digits(out, end, digits, leading)
        copy_16_bytes(out, end, digits, 4 * (value - leading * DIGIT_GROUPS))
        return end + 4

    place_value = DIGIT_GROUPS
    while place_value <= quotient(value, DIGIT_GROUPS):
        place_value *= DIGIT_GROUPS
    end = write_leading_digits(out, end, digits, quotient(value, place_value))
    while place_value > 1:
        value -= quotient(value, place_value) * place_value
        place_value = quotient(place_value, DIGIT_GROUPS)
        copy_16_bytes(out, end, digits, 4 * quotient(value, place_value))
        end += 4
    return end


@formula
def join_lines(
    fields: In, first_texts: In, texts: In, offsets: In, digits: In, out: Out, rows: int
) -> int:
    """Write `rows` lines to `out`, and return the number of bytes written.

    If `first_texts[f]` is INTEGERS, `fields[f, row]` is the integer to write. Otherwise it is the
    index of a text, counted from `first_texts[f]`. Field `f` is always followed by text `f`.
    """
    end = 0
    one = np.uint64(1)  # With unsigned indices, numba omits its test for negative ones.
    for row in range(np.uint64(rows)):
        for field in range(np.uint64(len(first_texts))):
            value = fields[field, row]
            if first_texts[field] != INTEGERS:
                text = np.uint64(first_texts[field] + value)
                end = write_text(out, end, texts, offsets[text], offsets[text + one])
            elif value != ABSENT:
                end = write_integer(out, end, digits, value)
            end = write_text(out, end, texts, offsets[field], offsets[field + one])
    return end
