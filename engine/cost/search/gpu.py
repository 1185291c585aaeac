"""Running a search's loop on an NVIDIA GPU, a segment to a thread."""

import functools
import importlib.util
import os
import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.cost.codegen.search_loop import START, STOP, Nest, Visit, search_program
from tilewright.cost.codegen.source import new_fault, refuse_fault
from tilewright.cost.search.cpu import Overfull, SearchResult, no_limits, with_grid_rows
from tilewright.cost.search.grid import Grid
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line, missing_extra
from tilewright.runtime.loop_source import LoopSource
from tilewright.runtime.loops import compiled
from tilewright.runtime.progress import Advance

_BLOCK = 128
_MOST_THREADS = 1 << 15
"""What an H100 holds at once, at the registers that these loops take. More only add heaps."""
_MOST_ENTRIES = 1 << 23
_LEAST_SPAN, _FIRST_SPAN, _MOST_SPAN = 1 << 6, 1 << 13, 1 << 19
_LAUNCH_SECONDS, _MOST_GROWTH = 0.4, 32
"""Ctrl-C waits for a launch to end, so each is sized by the time that the last one took."""

_GATHER = """\
from numba import cuda
@cuda.jit(cache=OPTIONS["cache"])
def loop(segments, entries, starts, counts, limits, out, totals):
    for slot in range(cuda.grid(1), len(counts), cuda.gridsize(1)):
        problem = segments[slot, 4]
        if counts[slot] < 0:
            totals[1] = 1
        for row in range(starts[slot], starts[slot] + counts[slot]):
            if entries[row, 0] <= limits[problem]:
                place = cuda.atomic.add(totals, 0, 1)
                out[place, 0] = problem
                for i in range(entries.shape[1]):
                    out[place, i + 1] = entries[row, i]
"""
"""Packs the entries that are within their problem's limit, and notes a front that overflowed."""

_TIGHTEN = """\
from numba import cuda
@cuda.jit(cache=OPTIONS["cache"])
def loop(top, segments, entries, starts, counts, limits):
    for slot in range(cuda.grid(1), len(counts), cuda.gridsize(1)):
        problem = segments[slot, 4]
        if counts[slot] == top and entries[starts[slot], 0] < limits[problem]:
            cuda.atomic.min(limits, problem, entries[starts[slot], 0])
"""
"""Sets each problem's limit by the best of its full heaps. The loop's own updates race."""


def _is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"


def _load_cuda() -> Any:
    if not _is_simulated() and importlib.util.find_spec("numba_cuda") is None:
        raise missing_extra("--device cuda", "cuda")
    if not hasattr(np, "row_stack"):  # numba-cuda 0.30 refers to it, and NumPy 2.5 has dropped it
        vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        from numba import cuda

        if not _is_simulated():
            cuda.get_current_device()
    except Exception as error:  # the driver, its bindings and numba-cuda each have their own
        reason = first_line(error).rstrip(": ")
        raise InputError(
            f"--device cuda: no usable NVIDIA GPU ({reason}); use --device cpu"
        ) from None
    return cuda


@contextmanager
def _without_fused_multiply_add() -> Iterator[None]:
    """A fused multiply-add rounds once where the CPU rounds twice. numba-cuda has no switch."""
    if _is_simulated():
        yield
        return
    from numba.cuda.cudadrv import nvvm

    compile_ir = functools.partial(nvvm.compile_ir, fma=False)

    def checked(*arguments: Any, **options: Any) -> bytes:
        ptx: bytes = compile_ir(*arguments, **options)
        if re.search(rb"\bmul\.f64\b", ptx):  # without `.rn`, the assembler may still fuse it
            raise InputError("--device cuda: this CUDA compiler cannot give the CPU's results")
        return ptx

    with mock.patch.object(nvvm, "compile_ir", checked):
        yield


def _scouts(segments: Array, top: int) -> Array:
    """The end of each segment. Threads start together, so without the limits that a first pass
    over these sets, each would rank nearly every candidate that it meets."""
    ends = segments.copy()
    ends[:, START] = np.maximum(ends[:, START], ends[:, STOP] - 2 * top)
    return ends


class CudaDevice:
    def __init__(self) -> None:
        self._cuda = _load_cuda()
        self._buffers: dict[str, Any] = {}

    def search(self, grid: Grid, nest: Nest, top: int, advance: Advance) -> Iterator[SearchResult]:
        nest = replace(nest, on_gpu=True)
        threads = max(1, min(_MOST_THREADS, _MOST_ENTRIES // top))
        limits, stop, span = self._cuda.to_device(no_limits(grid)), grid.candidates, _FIRST_SPAN
        while stop:
            span = max(_LEAST_SPAN, min(span, _MOST_SPAN, -(-stop // threads)))
            stretch = grid.stretch_before(stop, span * threads, min(threads, BLOCK_ROWS))
            start = time.perf_counter()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")
                outcomes = self._search(grid, nest, top, stretch, span, limits)
            growth = min(_MOST_GROWTH, _LAUNCH_SECONDS / (time.perf_counter() - start))
            stop, span = stretch.start, int(span * growth)
            yield from outcomes
            advance(len(stretch))

    def _search(
        self, grid: Grid, nest: Nest, top: int, stretch: range, span: int, limits: Any
    ) -> list[SearchResult]:
        piece, segments = grid.segments(nest, stretch, span)
        if not len(segments):
            return []
        starts = np.zeros(len(segments) + 1, np.int64)
        np.cumsum(np.minimum(segments[:, STOP] - segments[:, START], top), out=starts[1:])
        width, put = len(nest.entry_columns), self._cuda.to_device
        entries = self._matrix("entries", starts[-1], width)
        out = self._matrix("out", starts[-1], width + 1)
        rooms, totals = put(starts), put(np.zeros(2, np.int64))
        arrays, threads = [put(np.array(array)) for array in piece.arrays], len(segments)
        fault = put(new_fault())
        is_ranking = nest.visit is Visit.TOP
        for each in [*[_scouts(segments, top)] * (is_ranking and span > 4 * top), segments]:
            on_device, state = put(each), [entries, rooms, put(np.zeros(threads, np.int64)), limits]
            arguments = [0, top, on_device, *arrays, *state, totals, fault]
            self._launch(nest, lambda: search_program(nest), threads, arguments)
            if is_ranking:
                tighten = functools.partial(LoopSource, "GPU's limits", _TIGHTEN, {})
                self._launch(_TIGHTEN, tighten, threads, [top, on_device, *state])
        gather = functools.partial(LoopSource, "GPU's gathering", _GATHER, {})
        self._launch(_GATHER, gather, threads, [on_device, *state, out, totals])
        refuse_fault(nest.model, fault.copy_to_host())
        count, is_overfull = totals.copy_to_host()
        if is_overfull:
            raise Overfull
        kept = out[:count].copy_to_host() if count else np.empty((0, width + 1), np.int64)
        return [SearchResult(with_grid_rows(nest, piece, kept[:, 0], kept[:, 1:]))]

    def _matrix(self, name: str, rows: int, columns: int) -> Any:
        """Kept from launch to launch, since allocating takes as long as a short search."""
        held = self._buffers.get(name)
        if held is None or held.shape[0] < rows or held.shape[1] != columns:
            held = self._buffers[name] = self._cuda.device_array((int(rows), columns), np.int64)
        return held

    def _launch(self, key: object, program: Any, threads: int, arguments: list[Any]) -> None:
        types = [a if isinstance(a, int) else np.empty((0,) * a.ndim, a.dtype) for a in arguments]
        with _without_fused_multiply_add():
            kernel = compiled(key, program, types)
        kernel[-(-threads // _BLOCK), min(threads, _BLOCK)](*arguments)
