"""Joining integers and prepared texts into the lines of a CSV file.

A line is a sequence of fields, each followed by a fixed text such as a comma. `texts` holds all
texts end to end, and text `i` lies from `offsets[i]` up to `offsets[i + 1]`.
"""

import numpy as np

from tilewright.kernels.arithmetic import ABSENT, quotient
from tilewright.kernels.jit import copy_16_bytes, formula
from tilewright.kernels.numerics import In, Out

INTEGERS = -1
"""In `first_texts`, this marks a field of integers, in which ABSENT is an empty cell."""
MOST_INTEGER_BYTES = 20
SLACK_BYTES = 16
"""Texts are copied 16 bytes at a time, so every array of bytes needs this many to spare."""
SMALL = 10_000
"""`digits` has the four digits of each number below this, end to end."""
_MINUS = ord("-")


@formula
def put_text(out: Out, end: int, texts: In, start: int, stop: int) -> int:
    copy_16_bytes(out, end, texts, start)
    for i in range(16, stop - start, 16):
        copy_16_bytes(out, end + i, texts, start + i)
    return end + stop - start


@formula
def put_digits(out: Out, end: int, digits: In, value: int) -> int:
    """A value below SMALL, without its leading zeros."""
    length = 1 + int(value >= 10) + int(value >= 100) + int(value >= 1000)
    copy_16_bytes(out, end, digits, 4 * value + 4 - length)
    return end + length


@formula
def put_integer(out: Out, end: int, digits: In, value: int) -> int:
    if value < 0:
        out[end] = _MINUS
        end += 1
        value = -value
    if value < SMALL:
        return put_digits(out, end, digits, value)
    if value < SMALL * SMALL:  # Most counts are this short, and the divisor is then a constant.
        leading = quotient(value, SMALL)
        end = put_digits(out, end, digits, leading)
        copy_16_bytes(out, end, digits, 4 * (value - leading * SMALL))
        return end + 4
    power = SMALL
    while power <= quotient(value, SMALL):
        power *= SMALL
    end = put_digits(out, end, digits, quotient(value, power))
    while power > 1:
        value -= quotient(value, power) * power
        power = quotient(power, SMALL)
        copy_16_bytes(out, end, digits, 4 * quotient(value, power))
        end += 4
    return end


@formula
def join_lines(
    fields: In, first_texts: In, texts: In, offsets: In, digits: In, out: Out, rows: int
) -> int:
    """Returns the bytes written. Field `f` is followed by text `f`.

    `fields[f, row]` is an integer, or else the number of a text, counted from `first_texts[f]`.
    """
    end = 0
    one = np.uint64(1)  # Unsigned indices spare numba's test for negative ones.
    for row in range(np.uint64(rows)):
        for field in range(np.uint64(len(first_texts))):
            value = fields[field, row]
            if first_texts[field] != INTEGERS:
                text = np.uint64(first_texts[field] + value)
                end = put_text(out, end, texts, offsets[text], offsets[text + one])
            elif value != ABSENT:
                end = put_integer(out, end, digits, value)
            end = put_text(out, end, texts, offsets[field], offsets[field + one])
    return end
