"""Lists the tilings of every problem as one dimension of a space, for `tilings:` in a spec.

The tilings are not stored. A first pass counts those of each segment, and a tiling is found again,
when it is needed, by running the compiled loop over its segment.
"""

import threading
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.core.text_layout import plural
from tilewright.cost.codegen.search_loop import PROBLEM, ROW, START, STOP, Nest, Visit
from tilewright.cost.search.cpu import CpuDevice, allocate_buffers, compile_loop, run_loop
from tilewright.cost.search.finding import Picks, count_rejections
from tilewright.cost.search.grid import CandidateGrid
from tilewright.cost.search.plan import SearchPlan
from tilewright.cost.space.space import Space
from tilewright.datasets.arrays import Array
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError, warn
from tilewright.runtime.executor import ThreadExecutor
from tilewright.runtime.progress import progress_bar
from tilewright.runtime.threads import ordered_map

MAX_SEGMENTS = 1 << 23
_SEGMENT_CANDIDATES = 1 << 16
"""Finding one legal tiling again means running through its segment, so segments are short."""
_CHUNK_CANDIDATES = 1 << 23
_NEAREST_MISS = 2
"""The `origin` of a segment that stands for the nearest miss of a problem with no legal tiling."""
_EMPTY = np.empty(0, np.int64)


class _ListedSegments(NamedTuple):
    """The columns of a table of the segments that hold at least one listed tiling."""

    problem: Array
    origin: Array
    """0 for the plan's main grid, 1 for its grid of baselines, or `_NEAREST_MISS`."""
    row: Array
    start: Array
    """The first candidate within the row, or the index of a nearest miss."""
    stop: Array
    tiling_count: Array


class Listing:
    """A dimension whose points are the tilings of each problem in turn.

    A problem's tilings come in the order of the axes, followed by its baseline if that is not on
    them. With `legal_only`, a problem that has no legal tiling lists its nearest miss instead.
    """

    description = None

    def __init__(self, plan: SearchPlan, legal_only: bool, threads: int, progress: bool) -> None:
        self._grids = plan.grids()
        self._legal_only = legal_only
        self._problem_count = plan.problems.size

        parts = [_ListedSegments(*[_EMPTY] * len(_ListedSegments._fields))]
        for origin in range(len(self._grids)):
            parts += self._count_grid(origin, threads, progress)
        self._nearest_miss_words: dict[str, Array] = {}
        if legal_only and (misses := self._find_nearest_misses(parts, threads, progress)):
            self._nearest_miss_words = misses.words
            parts.append(_nearest_miss_segments(misses))

        self._segments = _merge_in_order(parts)
        self._segment_ends = np.cumsum(self._segments.tiling_count)
        self.size = int(self._segments.tiling_count.sum())
        self._last_lookup = threading.local()
        self.names = list(self._block(_EMPTY).columns)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last_lookup": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _last_lookup=threading.local())

    def _count_grid(self, origin: int, threads: int, progress: bool) -> list[_ListedSegments]:
        grid = self._grids[origin]
        nest = grid.nest(visit=Visit.LEGAL)
        if self._legal_only and grid.candidates:
            compile_loop(grid, nest)
        chunks = grid.chunks(_CHUNK_CANDIDATES if self._legal_only else grid.candidates, BLOCK_ROWS)

        def count(chunk: range) -> _ListedSegments:
            segments = self._count_chunk(origin, nest, chunk)
            advance(len(chunk))
            return segments

        parts = []
        segment_count = 0
        with progress_bar("counting tilings", grid.candidates, 0, progress) as advance:
            for part in ordered_map(count, chunks, threads):
                parts.append(part)
                segment_count += len(part.problem)
                if segment_count > MAX_SEGMENTS:
                    raise InputError(
                        f"the tilings fall into more than the limit of {MAX_SEGMENTS:,} separate "
                        "ranges; list fewer problems, or use fewer axes in expressions"
                    )
        return parts

    def _count_chunk(self, origin: int, nest: Nest, chunk: range) -> _ListedSegments:
        grid = self._grids[origin]
        if self._legal_only:
            rows, segments = grid.segments(nest, chunk, _SEGMENT_CANDIDATES)
            capacities = np.zeros(len(segments), np.int64)
            buffers = allocate_buffers(nest, capacities, grid.initial_limits(), _EMPTY)
            run_loop(nest, rows, segments, buffers)
            counts = buffers.counts
        else:
            rows, segments = grid.segments(nest, chunk, len(chunk))
            counts = segments[:, STOP] - segments[:, START]

        has_tilings = counts > 0
        return _ListedSegments(
            problem=segments[has_tilings, PROBLEM],
            origin=np.full(np.count_nonzero(has_tilings), origin),
            row=rows.rows[segments[has_tilings, ROW]],
            start=segments[has_tilings, START],
            stop=segments[has_tilings, STOP],
            tiling_count=counts[has_tilings],
        )

    def _find_nearest_misses(
        self, parts: list[_ListedSegments], threads: int, progress: bool
    ) -> Picks | None:
        """Return the nearest miss of each problem that has no tiling in `parts`."""
        is_unsolved = np.ones(self._problem_count, bool)
        for part in parts:
            is_unsolved[part.problem] = False
        if not is_unsolved.any():
            return None
        device = CpuDevice(ThreadExecutor(threads))
        misses = count_rejections(self._grids[0].only(is_unsolved), device, progress).nearest_misses
        if len(misses.rows):
            warn(
                f"No legal tiling for {plural(len(misses.rows), 'problem')}. Each has one row "
                "instead, whose status is the rule that its nearest miss breaks."
            )
        return misses

    def has_blanks(self, name: str) -> bool:
        grid = self._grids[0]
        if name in grid.model.tiling_fields or name not in grid.rows.owners:
            return False
        return grid.rows.dimensions[grid.rows.owners[name]].has_blanks(name)

    def column(self, name: str, positions: Array) -> pa.Array:
        # The caller asks for each column in turn, and one run of the loop finds them all.
        last = self._last_lookup
        if getattr(last, "positions", None) is not positions:
            last.block = self._block(positions)
            last.positions = positions
        return last.block.arrow(name)

    def _block(self, positions: Array) -> Block:
        """Return the inputs of the tilings at these positions of the listing."""
        segments = self._segments
        order = np.argsort(positions, kind="stable")
        offsets = positions[order]
        indices = np.searchsorted(self._segment_ends, offsets, "right")
        offsets = offsets - (self._segment_ends[indices] - segments.tiling_count[indices])

        rows = np.empty(len(positions), np.int64)
        rows[order] = segments.row[indices]
        grid = self._grids[0]
        words = np.empty((len(grid.axes), len(positions)), np.int64)
        origins = segments.origin[indices]
        for origin in np.unique(origins):
            mask = origins == origin
            if origin == _NEAREST_MISS:
                misses = segments.start[indices[mask]]
                words[:, order[mask]] = [axis[misses] for axis in self._nearest_miss_words.values()]
            else:
                found = self._find_tilings(self._grids[origin], indices[mask], offsets[mask])
                words[:, order[mask]] = found.T
        names = [axis.name for axis in grid.axes]
        return grid.block(rows, dict(zip(names, words, strict=True)))

    def _find_tilings(self, grid: CandidateGrid, indices: Array, offsets: Array) -> Array:
        """Return the axes' values for tiling `offsets[i]` of segment `indices[i]`, for each `i`.

        The pairs must be in rising order.
        """
        listed = self._segments
        if self._legal_only:
            nest = grid.nest(visit=Visit.LEGAL)
            indices, capacities = np.unique(indices, return_counts=True)
            start = listed.start[indices]
            stop = listed.stop[indices]
            requests = offsets
        else:
            # Every candidate is listed, so a segment of one candidate leads straight to each.
            nest = grid.nest(visit=Visit.EVERY)
            capacities = np.ones_like(indices)
            start = listed.start[indices] + offsets
            stop = start + 1
            requests = np.zeros_like(offsets)

        grid_rows, row = np.unique(listed.row[indices], return_inverse=True)
        slot = np.arange(len(row))
        segments = np.stack([row, start, stop, slot, listed.problem[indices]], axis=1)
        buffers = allocate_buffers(nest, capacities, grid.initial_limits(), requests)
        run_loop(nest, grid.pack_rows(nest, grid_rows), segments, buffers)
        return buffers.entries

    def problem_starts(self) -> Array:
        """Return the position of each problem's first tiling, followed by the listing's size."""
        first_segments = np.searchsorted(self._segments.problem, np.arange(self._problem_count + 1))
        return np.concatenate([[0], self._segment_ends])[first_segments]


def _nearest_miss_segments(misses: Picks) -> _ListedSegments:
    indices = np.arange(len(misses.rows))
    return _ListedSegments(
        problem=misses.problems,
        origin=np.full_like(indices, _NEAREST_MISS),
        row=misses.rows,
        start=indices,
        stop=indices,
        tiling_count=np.ones_like(indices),
    )


def _merge_in_order(parts: list[_ListedSegments]) -> _ListedSegments:
    merged = _ListedSegments(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.lexsort((merged.start, merged.row, merged.origin, merged.problem))
    return _ListedSegments(*(column[order] for column in merged))


def listed_space(
    plan: SearchPlan, legal_only: bool, threads: int, progress: bool
) -> tuple[Space, Listing]:
    """Return the space of a plan's tilings, and the listing that is its only dimension."""
    listing = Listing(plan, legal_only, threads, progress)
    tiling_kinds = {name: plan.spec.hardware.kinds[name] for name in plan.model.tiling_fields}
    kinds = {**plan.spec.space.kinds, **tiling_kinds}
    return Space([listing], {}, plan.tiling_conditions, kinds), listing


def filtered_grid(plan: SearchPlan, threads: int, progress: bool) -> CandidateGrid:
    """Return a grid with a row for each legal tiling, since `where` can test only a grid's rows."""
    space, listing = listed_space(plan, legal_only=True, threads=threads, progress=progress)
    return plan.grid.without_axis_loops(rows=space, row_starts=listing.problem_starts())
