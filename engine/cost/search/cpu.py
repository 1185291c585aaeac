"""Running a search's loop on this machine's threads, or on a cluster's."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.cost.codegen.search_loop import (
    PROBLEM,
    SLOT,
    START,
    STOP,
    Nest,
    Visit,
    search_program,
)
from tilewright.cost.codegen.source import new_fault, refuse_fault
from tilewright.cost.search.grid import Grid, Piece
from tilewright.cost.search.top_k import Found
from tilewright.datasets.arrays import Array
from tilewright.kernels.arithmetic import LARGEST
from tilewright.kernels.cells import SCREEN_LANES
from tilewright.kernels.ranking import OVERFULL
from tilewright.runtime.executor import Executor
from tilewright.runtime.loops import compiled
from tilewright.runtime.progress import Advance

SPAN = 1 << 20
"""The longest segment. The loop can be left only between two."""
_LEAST_SPAN = 1 << 14
_USUAL_SEGMENTS, _MOST_SEGMENTS = 1 << 10, 1 << 12
"""Of a stretch. They run from the last, so more of them find a good limit sooner."""
_MOST_ENTRIES = 1 << 19
_STRETCHES_A_THREAD = 8


class Overfull(Exception):
    """A Pareto front needs more room than it was given."""


class State(NamedTuple):
    """The arrays that a loop writes: a `TopKBuffer`'s, and the visit's own."""

    entries: Array
    starts: Array
    counts: Array
    limits: Array
    extra: Array


class SearchResult(NamedTuple):
    found: Found
    tally: Array | None = None
    """For a tally: the count of each status, for each entry's piece of its problem."""


def no_limits(grid: Grid) -> Array:
    return np.full(len(grid.widths), LARGEST)


def new_state(nest: Nest, rooms: Array, limits: Array, extra: Array) -> State:
    starts = np.concatenate([[0], np.cumsum(rooms)])
    entries = np.empty((starts[-1], len(nest.entry_columns)), np.int64)
    return State(entries, starts, np.zeros(len(rooms), np.int64), limits, extra)


def with_grid_rows(nest: Nest, piece: Piece, problems: Array, entries: Array) -> Found:
    """A loop numbers the rows of its piece from 0."""
    column = nest.entry_columns.index(" row")
    entries[:, column] = piece.rows[entries[:, column]]
    return Found(problems, entries)


class Searcher:
    """Searches one stretch at a time, on any thread. All share the best limits found so far."""

    def __init__(self, grid: Grid, nest: Nest, top: int) -> None:
        self._grid, self._nest, self._top, self._limits = grid, nest, top, no_limits(grid)

    def __reduce__(self) -> tuple[Any, ...]:
        return Searcher, (self._grid, self._nest, self._top)

    def __call__(self, stretch: range, advance: Advance = lambda steps: None) -> SearchResult:
        grid, nest, top = self._grid, self._nest, self._top
        span = min(max(len(stretch) // _USUAL_SEGMENTS, _LEAST_SPAN), SPAN)
        piece, segments = grid.segments(nest, stretch, span)
        problems, segments[:, SLOT] = np.unique(segments[:, PROBLEM], return_inverse=True)
        lengths = segments[:, STOP] - segments[:, START]
        rooms = np.minimum(np.bincount(segments[:, SLOT], lengths), top).astype(np.int64)
        statuses = len(nest.model.statuses) + 1 if nest.visit is Visit.TALLY else 0
        tally = np.zeros((len(rooms), statuses), np.int64)
        # A tally needs an entry from every slot, so its slots share no limit.
        state = new_state(nest, rooms, no_limits(grid) if statuses else self._limits, tally.ravel())
        advance(len(stretch) - int(lengths.sum()))
        for done in run(nest, piece, _in_visiting_order(nest, segments), top, state):
            advance(done)
        if (state.counts == OVERFULL).any():
            raise Overfull
        slots = np.repeat(np.arange(len(rooms)), rooms)
        is_kept = np.arange(len(slots)) - state.starts[slots] < state.counts[slots]
        found = with_grid_rows(nest, piece, problems[slots[is_kept]], state.entries[is_kept])
        return SearchResult(found, tally if statuses else None)


def _in_visiting_order(nest: Nest, segments: Array) -> Array:
    """The order in which the first segments rule out the most of the others."""
    backwards = segments[::-1]  # Large tiles come last, and are mostly the better.
    if not nest.is_screened or nest.visit is Visit.FRONT:
        return backwards.copy()
    # Under a mask the best tiles may lie anywhere, and on a steady approach to them every tiling
    # would pass the screen. So every 2^k-th segment goes first, with k falling.
    coarseness = np.gcd(np.arange(len(segments)), 1 << 20)
    return backwards[np.argsort(-coarseness, kind="stable")]


def stretches(grid: Grid, top: int, threads: int) -> Iterator[range]:
    share = grid.candidates // (1 if threads == 1 else threads * _STRETCHES_A_THREAD)
    rows = max(1, min(BLOCK_ROWS, _MOST_ENTRIES // top))
    if grid.row_starts[-1] > BLOCK_ROWS and len(grid.widths) < rows:  # few problems, many rows
        rows = BLOCK_ROWS
    return grid.stretches(min(max(share, SPAN), SPAN * _MOST_SEGMENTS), rows)


class CpuDevice:
    """Searches on an executor. A cluster's worker skips only by the limits that it finds itself."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def search(self, grid: Grid, nest: Nest, top: int, advance: Advance) -> Iterator[SearchResult]:
        if grid.candidates:
            self._executor.warm_up(partial(prepare, grid, nest))
        shares = stretches(grid, top, self._executor.threads)
        return self._executor.map(Searcher(grid, nest, top), shares, advance)


def prepare(grid: Grid, nest: Nest) -> None:
    """Compile on the calling thread, where Ctrl-C can interrupt it."""
    nothing = np.empty(0, np.int64)
    state = new_state(nest, nothing, no_limits(grid), nothing)
    list(run(nest, grid.piece(nest, nothing), np.empty((0, 5), np.int64), 1, state))


def run(nest: Nest, piece: Piece, segments: Array, top: int, state: State) -> Iterator[int]:
    """Yields the candidates covered, a fraction of a second's work at a time."""
    fault = new_fault()
    arguments = [top, segments, *piece.arrays, *state, fault, np.ones(SCREEN_LANES)]
    loop = compiled(nest, lambda: search_program(nest), [0, *arguments])
    first = 0
    while first < len(segments):
        reached = loop(first, *arguments)
        refuse_fault(nest.model, fault)
        done, first = segments[first:reached], reached
        yield int((done[:, STOP] - done[:, START]).sum())
