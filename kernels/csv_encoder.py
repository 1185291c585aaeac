"""Joining integers and prepared texts into the lines of a CSV file.

A line is a sequence of fields, each followed by a fixed text such as a comma. `texts` holds all
texts end to end, and text `i` lies from `offsets[i]` up to `offsets[i + 1]`.
"""

import numpy as np

from tilewright.kernels.arithmetic import ABSENT, quotient
from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out

INTEGERS = -1
"""In `first_texts`, this marks a field of integers, in which ABSENT is an empty cell."""
MOST_INTEGER_BYTES = 20
_MINUS, _ZERO = ord("-"), ord("0")


@formula
def put_text(out: Out, end: int, texts: In, start: int, stop: int) -> int:
    for i in range(stop - start):
        out[np.uint64(end + i)] = texts[np.uint64(start + i)]
    return end + stop - start


@formula
def put_integer(out: Out, end: int, value: int) -> int:
    if value < 0:
        out[end] = _MINUS
        end += 1
        value = -value
    digits = 1
    limit = 10
    while digits < 19 and value >= limit:
        digits += 1
        limit *= 10
    for i in range(digits):
        rest = quotient(value, 10)
        out[np.uint64(end + digits - 1 - i)] = _ZERO + value - 10 * rest
        value = rest
    return end + digits


@formula
def join_lines(fields: In, first_texts: In, texts: In, offsets: In, out: Out, rows: int) -> int:
    """Returns the bytes written. Field `f` is followed by text `f`.

    `fields[f, row]` is an integer, or else the number of a text, counted from `first_texts[f]`.
    """
    end = 0
    for row in range(rows):
        for field in range(len(first_texts)):
            value = fields[field, row]
            if first_texts[field] != INTEGERS:
                text = np.uint64(first_texts[field] + value)
                end = put_text(out, end, texts, offsets[text], offsets[text + np.uint64(1)])
            elif value != ABSENT:
                end = put_integer(out, end, value)
            end = put_text(out, end, texts, offsets[field], offsets[field + 1])
    return end
