"""Running a search's loop on the CPU's threads."""

import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilewright.compiler.cache import compiled
from tilewright.compiler.search_source import (
    PROBLEM,
    SLOT,
    START,
    STOP,
    Nest,
    Visit,
    search_program,
)
from tilewright.datasets.arrays import Array
from tilewright.kernels.arithmetic import LARGEST
from tilewright.kernels.ranking import OVERFULL
from tilewright.search.grid import Grid, Piece
from tilewright.search.leaders import Found
from tilewright.sweeps.progress import Advance
from tilewright.sweeps.threads import in_order
from tilewright.values.block import BLOCK_ROWS

SPAN = 1 << 20
"""The longest segment. The loop can be left only between two."""
_LEAST_SPAN = 1 << 14
_USUAL_SEGMENTS, _MOST_SEGMENTS = 1 << 10, 1 << 12
"""Of a stretch. They run from the last, so more of them find a good limit sooner."""
_MOST_ENTRIES = 1 << 19
_STRETCHES_A_THREAD = 8


class Overfull(Exception):
    """A Pareto front needs more room than it was given."""


class Cancelled(Exception):
    """Ends a thread's work early, because no more results are wanted."""


class State(NamedTuple):
    """The arrays that a loop writes: a `Keeper`'s, and the visit's own."""

    entries: Array
    starts: Array
    counts: Array
    limits: Array
    extra: Array


class Outcome(NamedTuple):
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


class Cpu:
    def __init__(self, threads: int) -> None:
        self.threads = threads

    def stretches(self, grid: Grid, top: int) -> Iterator[range]:
        share = grid.candidates // (1 if self.threads == 1 else self.threads * _STRETCHES_A_THREAD)
        rows = max(1, min(BLOCK_ROWS, _MOST_ENTRIES // top))
        if grid.row_starts[-1] > BLOCK_ROWS and len(grid.widths) < rows:  # few problems, many rows
            rows = BLOCK_ROWS
        return grid.stretches(min(max(share, SPAN), SPAN * _MOST_SEGMENTS), rows)

    def search(self, grid: Grid, nest: Nest, top: int, advance: Advance) -> Iterator[Outcome]:
        limits, stop = no_limits(grid), threading.Event()

        def work(stretch: range) -> Outcome:
            span = min(max(len(stretch) // _USUAL_SEGMENTS, _LEAST_SPAN), SPAN)
            piece, segments = grid.segments(nest, stretch, span)
            problems, segments[:, SLOT] = np.unique(segments[:, PROBLEM], return_inverse=True)
            lengths = segments[:, STOP] - segments[:, START]
            rooms = np.minimum(np.bincount(segments[:, SLOT], lengths), top).astype(np.int64)
            statuses = len(nest.model.statuses) + 1 if nest.visit is Visit.TALLY else 0
            tally = np.zeros((len(rooms), statuses), np.int64)
            # A tally needs an entry from every slot, so its slots share no limit.
            state = new_state(nest, rooms, no_limits(grid) if statuses else limits, tally.ravel())
            advance(len(stretch) - int(lengths.sum()))
            for done in run(nest, piece, segments[::-1].copy(), top, state):
                advance(done)
                if stop.is_set():
                    raise Cancelled
            if (state.counts == OVERFULL).any():
                raise Overfull
            slots = np.repeat(np.arange(len(rooms)), rooms)
            is_kept = np.arange(len(slots)) - state.starts[slots] < state.counts[slots]
            found = with_grid_rows(nest, piece, problems[slots[is_kept]], state.entries[is_kept])
            return Outcome(found, tally if statuses else None)

        if grid.candidates:
            prepare(grid, nest)
        threads = self.threads if grid.candidates > SPAN or grid.row_starts[-1] > BLOCK_ROWS else 1
        return in_order(work, self.stretches(grid, top), threads, stop.set)


def prepare(grid: Grid, nest: Nest) -> None:
    """Compile on the calling thread, where Ctrl-C can interrupt it."""
    nothing = np.empty(0, np.int64)
    state = new_state(nest, nothing, no_limits(grid), nothing)
    list(run(nest, grid.piece(nest, nothing), np.empty((0, 5), np.int64), 1, state))


def run(nest: Nest, piece: Piece, segments: Array, top: int, state: State) -> Iterator[int]:
    """Yields the candidates covered, a fraction of a second's work at a time."""
    arguments = [top, segments, *piece.arrays, *state]
    loop = compiled(nest, lambda: search_program(nest), [0, *arguments])
    first = 0
    while first < len(segments):
        reached = loop(first, *arguments)
        done, first = segments[first:reached], reached
        yield int((done[:, STOP] - done[:, START]).sum())
