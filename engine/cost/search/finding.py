"""Searches a grid for each problem's best candidates, or for the reasons why none is legal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from tilewright.cost.codegen.search_loop import Nest, Visit
from tilewright.cost.search.grid import ROW_COLUMN, CandidateGrid
from tilewright.cost.search.top_k import ChunkResult, Entries, FrontOverflow, TopKMerger
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError
from tilewright.runtime.machine_code import Effort
from tilewright.runtime.progress import Advance, progress_bar

FRONT_CAPACITIES = (1 << 8, 1 << 12, 1 << 16)
"""How many points a Pareto front may have. If one overflows, the search restarts with the next."""
_MAX_QUICK_CANDIDATES = 1 << 32
"""A pruning search covers this many candidates sooner than LLVM could optimise its loop fully."""


class Device(Protocol):
    """Hardware that can run a search."""

    def search(
        self, grid: CandidateGrid, nest: Nest, top: int, advance: Advance
    ) -> Iterator[ChunkResult]:
        """Yield each chunk's best entries, and call `advance` with the candidates covered."""


class Picks(NamedTuple):
    """The candidates that a search chose, sorted by problem and then from the best."""

    problems: Array
    ranks: Array
    rows: Array
    """The grid's row for each candidate."""
    words: dict[str, Array]
    """The candidates' values on each axis, as int64 words."""

    def block(self, grid: CandidateGrid) -> Block:
        return grid.block(self.rows, self.words)


class Rejections(NamedTuple):
    """Why the candidates of some problems are illegal."""

    grid: CandidateGrid
    nearest_misses: Picks
    """For each problem, the candidate that passes the most rules."""
    status_counts: Array
    """For each problem, how many candidates have each status. Column 0 counts the legal ones."""


def find_top(
    grids: Sequence[CandidateGrid], top: int, device: Device, progress: bool, skips: bool = True
) -> Picks:
    """Return the `top` best legal candidates of each problem.

    The grids must have the same problems, row numbers and axis names. `skips` is False only to
    measure what pruning gains.
    """
    nest = grids[0].nest(skips=skips)
    # A screen is vectorised only by a full optimisation.
    if skips and not nest.is_screened and grids[0].candidates <= _MAX_QUICK_CANDIDATES:
        nest = replace(nest, effort=Effort.QUICK)
    return _to_picks(nest, _search_grids(grids, nest, top, device, progress))


def find_front(
    grids: Sequence[CandidateGrid], top: int | None, device: Device, progress: bool
) -> Picks:
    """Return each problem's Pareto front of time and buffer use, or its `top` fastest points."""
    nest = grids[0].nest(visit=Visit.FRONT)
    for capacity in FRONT_CAPACITIES:
        try:
            entries = _search_grids(grids, nest, capacity, device, progress)
        except FrontOverflow:
            continue
        if top is not None:
            entries = entries.take(entries.ranks() <= top)
        return _to_picks(nest, entries)
    raise InputError(f"a Pareto front has more than the limit of {FRONT_CAPACITIES[-1]:,} points")


def count_rejections(grid: CandidateGrid, device: Device, progress: bool) -> Rejections:
    """Cost every candidate without pruning, and count the statuses of each problem."""
    nest = grid.nest(visit=Visit.TALLY)
    merger = TopKMerger(nest, top=1)
    chunk_counts = []
    with progress_bar("counting rejections", grid.candidates, 0, progress) as advance:
        for result in device.search(grid, nest, 1, advance):
            merger.add(result.entries)
            assert result.status_counts is not None
            chunk_counts.append((result.entries.problems, result.status_counts))

    nearest_misses = _to_picks(nest, merger.result())
    totals = np.zeros((len(nearest_misses.problems), len(grid.model.statuses) + 1), np.int64)
    for problems, counts in chunk_counts:
        totals[np.searchsorted(nearest_misses.problems, problems)] += counts
    return Rejections(grid=grid, nearest_misses=nearest_misses, status_counts=totals)


def _search_grids(
    grids: Sequence[CandidateGrid], nest: Nest, top: int, device: Device, progress: bool
) -> Entries:
    merger = TopKMerger(nest, top)
    candidates = sum(grid.candidates for grid in grids)
    with progress_bar(f"{nest.model.name} {nest.visit.value}", candidates, 0, progress) as advance:
        for grid in grids:
            for result in device.search(grid, nest, top, advance):
                merger.add(result.entries)
    return merger.result()


def _to_picks(nest: Nest, entries: Entries) -> Picks:
    columns = dict(zip(nest.entry_columns, entries.keys.T, strict=True))
    return Picks(
        problems=entries.problems,
        ranks=entries.ranks(),
        rows=columns[ROW_COLUMN].copy(),
        words={name: columns[name].copy() for name in nest.axes},
    )
