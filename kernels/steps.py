"""The values that a search tries by default for one tiling field."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import is_power_of_two, quotient
from tilewright.kernels.jit import formula


class Steps(NamedTuple):
    """A sequence of integers that either has a fixed step or doubles each time.

    A search prunes more if good values come first, so the step may be negative. After its last
    positive value, such a sequence goes on by halving. No `Limit` may call its field `growing`, and
    that field cannot be the last axis under a `screen`.
    """

    first: int
    """The first value."""
    step: int
    """The difference between neighbouring values, or 0 if each value is twice the one before."""
    size: int
    """The number of values."""


@formula
def multiples(unit: int, last: int) -> Steps:
    """Return the multiples of `unit` from `unit` up to and including `last`.

    The result always holds `unit`, even if `last` is smaller.
    """
    return Steps(first=unit, step=unit, size=max(1, quotient(last, max(unit, 1))))


@formula
def doublings(first: int, last: int) -> Steps:
    """Return `first`, twice that, four times that and so on, up to and including `last`.

    `first` must be at least 1. The result always holds it, even if `last` is smaller.
    """
    size = 1
    while last >> size >= first:
        size += 1
    return Steps(first=first, step=0, size=size)


@formula
def label_codes(count: int) -> Steps:
    """Return the codes of a choice among `count` labels. A boolean is a choice among two."""
    return Steps(first=0, step=1, size=count)


@formula
def nth(steps: Steps, position: int) -> int:
    """Return the value at `position`, counted from 0."""
    if steps.step < 0:
        falls = min(position, quotient(max(0, steps.first - 1), -steps.step))
        return (steps.first + steps.step * falls) >> min(position - falls, 63)
    if steps.step:
        return steps.first + steps.step * position
    return steps.first << position


@formula
def holds(steps: Steps, value: int) -> bool:
    """Return whether `value` is one of the values of `steps`."""
    if steps.step < 0:
        for position in range(steps.size):  # noqa: SIM110 - numba cannot compile a generator.
            if nth(steps, position) == value:
                return True
        return False
    if not steps.first <= value <= nth(steps, steps.size - 1):
        return False
    if steps.step:
        return (value - steps.first) % steps.step == 0
    return value % steps.first == 0 and is_power_of_two(value // steps.first)
