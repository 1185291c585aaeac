"""The tilings of every problem as one dimension of a space, for `tilings:` in a spec."""

import threading
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.core.text_layout import plural
from tilewright.cost.codegen.search_loop import PROBLEM, ROW, START, STOP, Visit
from tilewright.cost.search.cpu import CpuDevice, new_state, no_limits, prepare, run
from tilewright.cost.search.finding import find_obstacles
from tilewright.cost.search.grid import Grid
from tilewright.cost.search.plan import Plan
from tilewright.cost.space.space import Space
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError, warn
from tilewright.runtime.executor import ThreadExecutor
from tilewright.runtime.progress import progress_bar
from tilewright.runtime.threads import ordered_map

MAX_SEGMENTS = 1 << 23
_SPAN = 1 << 16
"""Finding one legal tiling again means walking its segment, so segments are short."""
_NOTHING = np.empty(0, np.int64)


class Segments(NamedTuple):
    """The segments that hold a tiling. One of the second grid is a baseline."""

    problem: Array
    grid: Array
    row: Array
    start: Array
    stop: Array
    size: Array


class Listing:
    """Problem by problem: the tilings in the order of the axes, then a baseline off them.

    Among legal tilings, a problem that has none gets the one that passes the most rules.
    """

    description = None

    def __init__(self, plan: Plan, legal: bool, threads: int, progress: bool) -> None:
        self._grids = [plan.grid, *filter(None, [plan.baseline_grid()])]
        self._legal, self._problems = legal, plan.problems
        parts = [
            part for i in range(len(self._grids)) for part in self._count(i, threads, progress)
        ]
        self._fallbacks = self._find_fallbacks(parts, threads, progress)
        table = np.concatenate([np.empty((0, 6), np.int64), *parts])
        self._segments = Segments(*table[np.lexsort(table.T[3::-1])].T)
        self._ends = np.cumsum(self._segments.size)
        self.size = int(self._segments.size.sum())
        self._last = threading.local()
        self._sample = self._block(_NOTHING)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _last=threading.local())

    def _count(self, number: int, threads: int, progress: bool) -> list[Array]:
        grid = self._grids[number]
        nest = grid.nest(visit=Visit.LEGAL)

        def count(stretch: range) -> Array:
            piece, segments = grid.segments(nest, stretch, _SPAN if self._legal else len(stretch))
            sizes = segments[:, STOP] - segments[:, START]
            if self._legal:
                state = new_state(
                    nest, np.zeros(len(segments), np.int64), no_limits(grid), _NOTHING
                )
                list(run(nest, piece, segments, 0, state))
                sizes = state.counts
            advance(len(stretch))
            where = piece.rows[segments[:, ROW]], segments[:, START], segments[:, STOP]
            columns = segments[:, PROBLEM], np.full(len(sizes), number), *where, sizes
            return np.stack(columns, axis=1)[sizes > 0]

        if self._legal and grid.candidates:
            prepare(grid, nest)
        stretches = grid.stretches(1 << 23 if self._legal else grid.candidates, BLOCK_ROWS)
        parts, total = [], 0
        with progress_bar("counting tilings", grid.candidates, 0, progress) as advance:
            for part in ordered_map(count, stretches, threads):
                parts.append(part)
                if (total := total + len(part)) > MAX_SEGMENTS:
                    raise InputError(
                        f"the tilings lie in more than the limit of {MAX_SEGMENTS:,} stretches; "
                        "take fewer problems, or fewer axes that expressions use"
                    )
        return parts

    def _find_fallbacks(self, parts: list[Array], threads: int, progress: bool) -> dict[str, Array]:
        """Adds a segment of a third kind, whose `start` is its place in the result."""
        lacking = np.ones(self._problems.size, bool)
        for part in parts:
            lacking[part[:, 0]] = False
        if not (self._legal and lacking.any()):
            return {}
        picks, _ = find_obstacles(
            self._grids[0].only(lacking), CpuDevice(ThreadExecutor(threads)), progress
        )
        ones, places = np.ones_like(picks.rows), np.arange(len(picks.rows))
        parts.append(np.stack([picks.problems, 2 * ones, picks.rows, places, places, ones], axis=1))
        if len(places):
            warn(
                f"No legal tiling for {plural(len(places), 'problem')}. Each has one row instead, "
                "whose status is the limit in the way."
            )
        return picks.words

    @property
    def names(self) -> list[str]:
        return list(self._sample.columns)

    def has_blanks(self, name: str) -> bool:
        fields = self._grids[0].model.tiling_fields
        rows = self._grids[0].rows
        if name in fields or name not in rows.owners:
            return False
        return rows.dimensions[rows.owners[name]].has_blanks(name)

    def column(self, name: str, positions: Array) -> pa.Array:
        """A frame asks for each column in turn, and one walk finds them all."""
        if getattr(self._last, "positions", None) is not positions:
            self._last.positions, self._last.block = positions, self._block(positions)
        return self._last.block.arrow(name)

    def _block(self, positions: Array) -> Block:
        segments, grid = self._segments, self._grids[0]
        order = np.argsort(positions, kind="stable")
        found = np.searchsorted(self._ends, positions[order], "right")
        within = positions[order] - (self._ends - segments.size)[found] if len(found) else found
        words = np.empty((len(grid.axes), len(positions)), np.int64)
        rows = np.empty(len(positions), np.int64)
        rows[order], kinds = segments.row[found], segments.grid[found]
        for kind in np.unique(kinds):
            these = kinds == kind
            if kind == 2:
                values = [v[segments.start[found[these]]] for v in self._fallbacks.values()]
                words[:, order[these]] = values
            else:
                words[:, order[these]] = self._walk(
                    self._grids[kind], found[these], within[these]
                ).T
        return grid.block(rows, {axis.name: w for axis, w in zip(grid.axes, words, strict=True)})

    def _walk(self, grid: Grid, found: Array, within: Array) -> Array:
        """The values of the axes for tiling number `within` of each `found` segment, in order."""
        nest, known = grid.nest(visit=Visit.LEGAL if self._legal else Visit.EVERY), self._segments
        if self._legal:
            found, rooms = np.unique(found, return_counts=True)
            start, stop = known.start[found], known.stop[found]
        else:  # each can be reached directly
            start, rooms, within = known.start[found] + within, np.ones_like(found), 0 * within
            stop = start + 1
        rows, row = np.unique(known.row[found], return_inverse=True)
        segments = np.stack([row, start, stop, np.arange(len(row)), known.problem[found]], axis=1)
        state = new_state(nest, rooms, no_limits(grid), within)
        list(run(nest, grid.piece(nest, rows), segments, 0, state))
        return state.entries

    def problem_starts(self) -> Array:
        """Where each problem's tilings start, and then where the last one's end."""
        firsts = np.searchsorted(self._segments.problem, np.arange(self._problems.size + 1))
        return np.concatenate([[0], self._ends])[firsts]


def listed_space(plan: Plan, legal: bool, threads: int, progress: bool) -> tuple[Space, Listing]:
    listing = Listing(plan, legal, threads, progress)
    kinds = {
        **plan.spec.space.kinds,
        **{n: plan.spec.hardware.kinds[n] for n in plan.model.tiling_fields},
    }
    return Space([listing], {}, plan.late_where, kinds), listing


def filtered_grid(plan: Plan, threads: int, progress: bool) -> Grid:
    """The legal tilings as rows, which is where a condition on their fields can be tested."""
    space, listing = listed_space(plan, True, threads, progress)
    axes = tuple(axis._replace(values=None, is_default=False) for axis in plan.grid.axes)
    starts, ones = listing.problem_starts(), np.ones_like(plan.grid.sizes)
    return replace(plan.grid, rows=space, row_starts=starts, axes=axes, sizes=ones)
