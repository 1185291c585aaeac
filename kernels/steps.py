"""The values that a search tries for one tiling field."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import is_power_of_two, quotient
from tilewright.kernels.jit import formula


class Steps(NamedTuple):
    """Rising whole numbers. Each is `step` above the last, or twice it where `step` is 0."""

    first: int
    step: int
    size: int


@formula
def multiples(unit: int, last: int) -> Steps:
    """`unit`, twice that and so on, up to `last`."""
    return Steps(first=unit, step=unit, size=max(1, quotient(last, max(unit, 1))))


@formula
def doublings(first: int, last: int) -> Steps:
    """`first`, twice that, four times that and so on, up to `last`."""
    size = 1
    while last >> size >= first:
        size += 1
    return Steps(first=first, step=0, size=size)


@formula
def labels(count: int) -> Steps:
    """Every label of a choice, or with 2 both values of a flag."""
    return Steps(first=0, step=1, size=count)


@formula
def nth(steps: Steps, position: int) -> int:
    return steps.first + steps.step * position if steps.step else steps.first << position


@formula
def holds(steps: Steps, value: int) -> bool:
    if not steps.first <= value <= nth(steps, steps.size - 1):
        return False
    if steps.step:
        return (value - steps.first) % steps.step == 0
    return value % steps.first == 0 and is_power_of_two(value // steps.first)
