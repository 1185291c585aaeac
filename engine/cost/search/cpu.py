"""Runs a search's compiled loop on this machine's threads, or on a cluster's.

`grid` defines chunks and segments, and `kernels/ranking.py` defines entries, slots and limits.
"""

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
from tilewright.cost.search.grid import CandidateGrid, PackedRows
from tilewright.cost.search.top_k import ChunkResult, Entries, FrontOverflow
from tilewright.datasets.arrays import Array
from tilewright.kernels.cells import SCREEN_LANES
from tilewright.kernels.ranking import OVERFULL
from tilewright.runtime.executor import Executor
from tilewright.runtime.loops import compiled
from tilewright.runtime.progress import Advance

MIN_SEGMENT_CANDIDATES = 1 << 14
MAX_SEGMENT_CANDIDATES = 1 << 20
"""The loop can return only between two segments, so this bounds the wait after Ctrl-C."""
_USUAL_CHUNK_SEGMENTS = 1 << 10
"""A chunk's segments run from the last to the first, so more of them find a tight limit sooner."""
_MAX_CHUNK_SEGMENTS = 1 << 12
_MAX_CHUNK_ENTRIES = 1 << 19
_CHUNKS_PER_THREAD = 8


class LoopBuffers(NamedTuple):
    """The arrays of a `TopKBuffer` and one more, in the order in which a loop takes them."""

    entries: Array
    starts: Array
    counts: Array
    limits: Array
    visit_data: Array
    """The status counts that `Visit.TALLY` fills, or the requests that a listing reads."""


def allocate_buffers(
    nest: Nest, capacities: Array, limits: Array, visit_data: Array
) -> LoopBuffers:
    """Return buffers with an empty slot of each capacity."""
    starts = np.concatenate([[0], np.cumsum(capacities)])
    return LoopBuffers(
        entries=np.empty((starts[-1], len(nest.entry_columns)), np.int64),
        starts=starts,
        counts=np.zeros(len(capacities), np.int64),
        limits=limits,
        visit_data=visit_data,
    )


class CpuDevice:
    """A device that searches on the threads or the cluster of an executor."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def search(
        self, grid: CandidateGrid, nest: Nest, top: int, advance: Advance
    ) -> Iterator[ChunkResult]:
        if grid.candidates:
            self._executor.warm_up(partial(compile_loop, grid, nest))
        chunks = _split_into_chunks(grid, top, self._executor.threads)
        return self._executor.map(_ChunkSearcher(grid, nest, top), chunks, advance)


def _split_into_chunks(grid: CandidateGrid, top: int, threads: int) -> Iterator[range]:
    chunk_count = 1 if threads == 1 else threads * _CHUNKS_PER_THREAD
    max_candidates = max(grid.candidates // chunk_count, MAX_SEGMENT_CANDIDATES)
    max_candidates = min(max_candidates, MAX_SEGMENT_CANDIDATES * _MAX_CHUNK_SEGMENTS)

    # A chunk keeps `top` entries for each of its problems, and each row may be another problem.
    max_rows = max(1, min(BLOCK_ROWS, _MAX_CHUNK_ENTRIES // top))
    if grid.row_starts[-1] > BLOCK_ROWS and grid.problem_count < max_rows:
        max_rows = BLOCK_ROWS  # The many rows belong to few problems, so the entries still fit.
    return grid.chunks(max_candidates, max_rows)


class _ChunkSearcher:
    """A function that searches one chunk, and that many threads may call at once.

    The threads share the tightest limits found so far. A copy that is sent to a cluster's worker
    starts without limits, and prunes only by those that it finds itself.
    """

    def __init__(self, grid: CandidateGrid, nest: Nest, top: int) -> None:
        self._grid = grid
        self._nest = nest
        self._top = top
        self._limits = grid.initial_limits()

    def __reduce__(self) -> tuple[Any, ...]:
        return _ChunkSearcher, (self._grid, self._nest, self._top)

    def __call__(self, chunk: range, advance: Advance = lambda steps: None) -> ChunkResult:
        nest = self._nest
        segment_size = max(len(chunk) // _USUAL_CHUNK_SEGMENTS, MIN_SEGMENT_CANDIDATES)
        segment_size = min(segment_size, MAX_SEGMENT_CANDIDATES)
        rows, segments = self._grid.segments(nest, chunk, segment_size)

        # All segments of one problem share a slot.
        problems, slots = np.unique(segments[:, PROBLEM], return_inverse=True)
        segments[:, SLOT] = slots
        lengths = segments[:, STOP] - segments[:, START]
        capacities = np.minimum(np.bincount(slots, lengths), self._top).astype(np.int64)

        if nest.visit is Visit.TALLY:
            status_counts = np.zeros((len(problems), len(nest.model.statuses) + 1), np.int64)
            # Every slot must keep an entry to go with its counts, so no limit is shared.
            limits = self._grid.initial_limits()
        else:
            status_counts = np.zeros((len(problems), 0), np.int64)
            limits = self._limits
        buffers = allocate_buffers(nest, capacities, limits, status_counts.ravel())

        advance(len(chunk) - int(lengths.sum()))  # These are in the rows that fail `where`.
        ordered_segments = _in_visiting_order(nest, segments)
        for covered in _run_in_steps(nest, rows, ordered_segments, self._top, buffers):
            advance(covered)
        if (buffers.counts == OVERFULL).any():
            raise FrontOverflow

        entry_slots = np.repeat(np.arange(len(capacities)), capacities)
        places_in_slot = np.arange(len(entry_slots)) - buffers.starts[entry_slots]
        is_filled = places_in_slot < buffers.counts[entry_slots]
        entries = Entries(problems[entry_slots[is_filled]], buffers.entries[is_filled])
        rows.renumber(nest, entries.keys)
        return ChunkResult(entries, status_counts if nest.visit is Visit.TALLY else None)


def _in_visiting_order(nest: Nest, segments: Array) -> Array:
    """Return the segments in the order in which the first rule out the most of the others."""
    backwards = segments[::-1]  # Large tiles come last, and are usually the better ones.
    if not nest.is_screened or nest.visit is Visit.FRONT:
        return backwards.copy()
    # Under a mask the best tiles may lie anywhere, and on a steady approach to them every tiling
    # would pass the screen. So every 2^k-th segment goes first, with k falling.
    coarseness = np.gcd(np.arange(len(segments)), 1 << 20)
    return backwards[np.argsort(-coarseness, kind="stable")]


def compile_loop(grid: CandidateGrid, nest: Nest) -> None:
    """Compile the loop on the calling thread, where Ctrl-C can interrupt the compiler."""
    empty = np.empty(0, np.int64)
    buffers = allocate_buffers(nest, empty, grid.initial_limits(), empty)
    no_segments = np.empty((0, PROBLEM + 1), np.int64)
    run_loop(nest, grid.pack_rows(nest, empty), no_segments, buffers)


def run_loop(nest: Nest, rows: PackedRows, segments: Array, buffers: LoopBuffers) -> None:
    """Run a loop that ranks nothing over all of the segments, without reporting progress."""
    for _ in _run_in_steps(nest, rows, segments, 0, buffers):
        pass


def _run_in_steps(
    nest: Nest, rows: PackedRows, segments: Array, top: int, buffers: LoopBuffers
) -> Iterator[int]:
    """Run the loop for a fraction of a second at a time, and yield the candidates covered."""
    fault = new_fault()
    arguments = [top, segments, *rows.arrays, *buffers, fault, np.ones(SCREEN_LANES)]
    loop = compiled(nest, lambda: search_program(nest), [0, *arguments])
    first_segment = 0
    while first_segment < len(segments):
        next_segment = loop(first_segment, *arguments)
        refuse_fault(nest.model, fault)
        finished = segments[first_segment:next_segment]
        first_segment = next_segment
        yield int((finished[:, STOP] - finished[:, START]).sum())
