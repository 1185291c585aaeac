"""Chooses the columns of a matrix of losses whose row minima have the least sum.

That is the k-medians problem, which is NP-hard. A small matrix is searched exhaustively. Otherwise
the columns are added greedily, and then swapped for others while that helps.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from tilewright.datasets.arrays import Array

UNUSABLE = 1e4
"""The penalty of an illegal tiling. It exceeds the whole loss of any legal choice."""
_EXHAUSTIVE_CELLS = 50_000_000
_MAX_EXHAUSTIVE_SETS = 20_000
_MIN_GAIN = 1e-10


def penalties(losses: Array, weights: Array) -> Array:
    """Return the weighted losses, with a finite penalty in place of each infinite one."""
    is_usable = np.isfinite(losses)
    return np.where(is_usable, np.where(is_usable, losses, 0) * weights[:, None], UNUSABLE)


def growing_choices(costs: Array, limit: int) -> Iterator[list[int]]:
    """Yield the choice of 1, 2, 4 and so on up to `limit` columns. Stop when no more can help."""
    least = costs.min(axis=1).sum()
    chosen: list[int] = []
    size = 0
    while size < limit and (not chosen or _total(costs, chosen) > least + _MIN_GAIN):
        size = min(max(2 * size, 1), limit)
        chosen = _without_unneeded(costs, _choose(costs, chosen, size))
        yield chosen


def _total(costs: Array, chosen: Sequence[int]) -> float:
    return float(costs[:, chosen].min(axis=1).sum())


def _best_addition(costs: Array, chosen: Sequence[int]) -> int:
    current = costs[:, chosen].min(axis=1, initial=np.inf)
    return int(np.minimum(costs, current[:, None]).sum(axis=0).argmin())


def _choose(costs: Array, start: Sequence[int], size: int) -> list[int]:
    columns = costs.shape[1]
    sets = math.comb(columns, min(size, columns) - 1)
    if sets <= _MAX_EXHAUSTIVE_SETS and sets * costs.size <= _EXHAUSTIVE_CELLS:
        others = combinations(range(columns), min(size, columns) - 1)
        choices = ([*each, _best_addition(costs, each)] for each in others)
        return min(choices, key=lambda chosen: _total(costs, chosen))

    chosen = list(start)
    while len(chosen) < size:
        chosen.append(_best_addition(costs, chosen))
    unchanged = 0
    while unchanged < size:
        kept = chosen[1:]
        swapped = [*kept, _best_addition(costs, kept)]
        if _total(costs, swapped) < _total(costs, chosen) - _MIN_GAIN:
            chosen = swapped
            unchanged = 0
        else:
            chosen = [*kept, chosen[0]]
        unchanged += 1
    return chosen


def _without_unneeded(costs: Array, chosen: Sequence[int]) -> list[int]:
    needed = list(dict.fromkeys(chosen))
    for column in reversed(needed.copy()):
        others = [each for each in needed if each != column]
        if others and _total(costs, others) <= _total(costs, needed) + _MIN_GAIN:
            needed = others
    return needed
