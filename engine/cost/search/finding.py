"""Searching a grid: each problem's best candidates, or what stands in the way of all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from tilewright.cost.codegen.search_loop import Nest, Visit
from tilewright.cost.search.cpu import Overfull, SearchResult
from tilewright.cost.search.grid import Grid
from tilewright.cost.search.top_k import Found, TopKMerger
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError
from tilewright.runtime.machine_code import Effort
from tilewright.runtime.progress import Advance, progress_bar

FRONT_ROOMS = (1 << 8, 1 << 12, 1 << 16)
"""The room for a Pareto front. The search starts again with the next if one does not fit."""
FEW_CANDIDATES = 1 << 32
"""A search that skips covers this many in less time than a full optimisation would add."""


class Device(Protocol):
    def search(
        self, grid: Grid, nest: Nest, top: int, advance: Advance
    ) -> Iterator[SearchResult]: ...


class Picks(NamedTuple):
    """Candidates by problem, from the best."""

    problems: Array
    ranks: Array
    rows: Array
    words: dict[str, Array]
    """The value on each axis."""

    def block(self, grid: Grid) -> Block:
        return grid.block(self.rows, self.words)


def _picks(nest: Nest, found: Found) -> Picks:
    columns = dict(zip(nest.entry_columns, found.entries.T, strict=True))
    words = {name: columns[name].copy() for name in nest.axes}
    return Picks(found.problems, found.ranks(), columns[" row"].copy(), words)


def _search(grids: Sequence[Grid], nest: Nest, top: int, device: Device, progress: bool) -> Found:
    leaders, total = TopKMerger(nest, top), sum(grid.candidates for grid in grids)
    with progress_bar(f"{nest.model.name} {nest.visit.value}", total, 0, progress) as advance:
        for grid in grids:
            for outcome in device.search(grid, nest, top, advance):
                leaders.add(outcome.found)
    return leaders.result()


def find_top(
    grids: Sequence[Grid], top: int, device: Device, progress: bool, skips: bool = True
) -> Picks:
    """The grids have the same problems, rows and names of axes."""
    nest = grids[0].nest(skips=skips)
    # Only a full optimisation vectorises a screen.
    if skips and not nest.is_screened and grids[0].candidates <= FEW_CANDIDATES:
        nest = replace(nest, effort=Effort.QUICK)
    return _picks(nest, _search(grids, nest, top, device, progress))


def find_front(grids: Sequence[Grid], top: int | None, device: Device, progress: bool) -> Picks:
    nest = grids[0].nest(visit=Visit.FRONT)
    for room in FRONT_ROOMS:
        try:
            found = _search(grids, nest, room, device, progress)
        except Overfull:
            continue
        return _picks(nest, found if top is None else found.take(found.ranks() <= top))
    raise InputError(f"a Pareto front has more than the limit of {FRONT_ROOMS[-1]:,} points")


def find_obstacles(grid: Grid, device: Device, progress: bool) -> tuple[Picks, Array]:
    """For each problem, the candidate that passes the most rules, and the count of each status."""
    nest = grid.nest(visit=Visit.TALLY)
    leaders, tallies = TopKMerger(nest, 1), []
    with progress_bar("counting rejections", grid.candidates, 0, progress) as advance:
        for outcome in device.search(grid, nest, 1, advance):
            leaders.add(outcome.found)
            assert outcome.tally is not None
            tallies.append((outcome.found.problems, outcome.tally))
    picks = _picks(nest, leaders.result())
    counts = np.zeros((len(picks.problems), len(grid.model.statuses) + 1), np.int64)
    for problems, tally in tallies:
        counts[np.searchsorted(picks.problems, problems)] += tally
    return picks, counts
