"""Runs a search's compiled loop on an NVIDIA GPU, with one thread and one slot for each segment."""

import functools
import importlib.util
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np

from tilewright.core.blocks import BLOCK_ROWS
from tilewright.cost.codegen.search_loop import PROBLEM, START, STOP, Nest, Visit, search_program
from tilewright.cost.codegen.source import new_fault, refuse_fault
from tilewright.cost.search.grid import CandidateGrid
from tilewright.cost.search.top_k import ChunkResult, Entries, FrontOverflow
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line, missing_extra
from tilewright.runtime.loop_source import LoopSource
from tilewright.runtime.loops import compiled
from tilewright.runtime.progress import Advance

DeviceArray = Any
"""An array in the GPU's memory."""

_THREADS_PER_BLOCK = 128
_MAX_THREADS = 1 << 15
"""An H100 runs this many threads at once, given the registers that these loops use."""
_MAX_ENTRIES = 1 << 23
_MIN_SEGMENT_CANDIDATES = 1 << 6
_FIRST_SEGMENT_CANDIDATES = 1 << 13
_MAX_SEGMENT_CANDIDATES = 1 << 19
_TARGET_LAUNCH_SECONDS = 0.4
"""Ctrl-C waits for a launch to end, so each is sized by the time that the last one took."""
_MAX_LAUNCH_GROWTH = 32

_GATHER_SOURCE = f"""\
from numba import cuda
@cuda.jit(cache=OPTIONS["cache"])
def loop(segments, entries, starts, counts, limits, out, totals):
    for slot in range(cuda.grid(1), len(counts), cuda.gridsize(1)):
        problem = segments[slot, {PROBLEM}]
        if counts[slot] < 0:
            totals[1] = 1
        for row in range(starts[slot], starts[slot] + counts[slot]):
            if entries[row, 0] <= limits[problem]:
                place = cuda.atomic.add(totals, 0, 1)
                out[place, 0] = problem
                for i in range(entries.shape[1]):
                    out[place, i + 1] = entries[row, i]
"""
_GATHER = LoopSource(label="GPU kernel that gathers entries", source=_GATHER_SOURCE, functions={})
"""A kernel that copies each entry within its problem's limit to `out`, after the problem's number.

It counts those entries in `totals[0]`, and sets `totals[1]` if a Pareto front overflowed.
"""

_TIGHTEN_SOURCE = f"""\
from numba import cuda
@cuda.jit(cache=OPTIONS["cache"])
def loop(top, segments, entries, starts, counts, limits):
    for slot in range(cuda.grid(1), len(counts), cuda.gridsize(1)):
        problem = segments[slot, {PROBLEM}]
        if counts[slot] == top and entries[starts[slot], 0] < limits[problem]:
            cuda.atomic.min(limits, problem, entries[starts[slot], 0])
"""
_TIGHTEN = LoopSource(label="GPU kernel that tightens limits", source=_TIGHTEN_SOURCE, functions={})
"""A kernel that lowers each problem's limit to that of its best full heap.

The search's own updates of the limits race, so they may leave a looser one.
"""


def _is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"


def _load_cuda() -> Any:
    """Return the module `numba.cuda`, or raise `InputError` if it cannot use a GPU."""
    if not _is_simulated() and importlib.util.find_spec("numba_cuda") is None:
        raise missing_extra("--device cuda", "cuda")
    if not hasattr(np, "row_stack"):  # numba-cuda 0.30 refers to it, but NumPy 2.5 has dropped it.
        vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        from numba import cuda

        if not _is_simulated():
            cuda.get_current_device()
    except Exception as error:  # The driver, its bindings and numba-cuda raise unrelated types.
        reason = first_line(error).rstrip(": ")
        raise InputError(
            f"--device cuda: no usable NVIDIA GPU ({reason}); use --device cpu"
        ) from None
    return cuda


@contextmanager
def _without_fused_multiply_add() -> Iterator[None]:
    """Compile without fused multiply-adds, which round once where the CPU rounds twice.

    numba-cuda has no option for this, so its call to NVVM is patched.
    """
    if _is_simulated():
        yield
        return
    from numba.cuda.cudadrv import nvvm

    compile_ir = functools.partial(nvvm.compile_ir, fma=False)

    def compile_and_check(*arguments: Any, **options: Any) -> bytes:
        ptx: bytes = compile_ir(*arguments, **options)
        if re.search(rb"\bmul\.f64\b", ptx):  # Without `.rn`, the assembler may still fuse it.
            raise InputError("--device cuda: this CUDA compiler cannot give the CPU's results")
        return ptx

    with mock.patch.object(nvvm, "compile_ir", compile_and_check):
        yield


def _segment_tails(segments: Array, top: int) -> Array:
    """Return the last few candidates of each segment, for a first pass that sets the limits.

    All threads start together, so without those limits each would rank nearly every candidate.
    """
    tails = segments.copy()
    tails[:, START] = np.maximum(tails[:, START], tails[:, STOP] - 2 * top)
    return tails


class CudaDevice:
    """A device that searches on the current NVIDIA GPU, or in numba's simulator."""

    def __init__(self) -> None:
        self._cuda = _load_cuda()
        self._matrices: dict[str, DeviceArray] = {}

    def search(
        self, grid: CandidateGrid, nest: Nest, top: int, advance: Advance
    ) -> Iterator[ChunkResult]:
        nest = replace(nest, on_gpu=True)
        threads = max(1, min(_MAX_THREADS, _MAX_ENTRIES // top))
        limits = self._cuda.to_device(grid.initial_limits())
        remaining = grid.candidates
        segment_size = _FIRST_SEGMENT_CANDIDATES
        while remaining:
            segment_size = min(segment_size, _MAX_SEGMENT_CANDIDATES, -(-remaining // threads))
            segment_size = max(segment_size, _MIN_SEGMENT_CANDIDATES)
            chunk = grid.chunk_before(remaining, segment_size * threads, min(threads, BLOCK_ROWS))

            start_time = time.perf_counter()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")
                entries = self._search_chunk(grid, nest, top, chunk, segment_size, limits)
            seconds = time.perf_counter() - start_time

            growth = min(_MAX_LAUNCH_GROWTH, _TARGET_LAUNCH_SECONDS / seconds)
            segment_size = int(segment_size * growth)
            remaining = chunk.start
            if entries is not None:
                yield ChunkResult(entries)
            advance(len(chunk))

    def _search_chunk(
        self,
        grid: CandidateGrid,
        nest: Nest,
        top: int,
        chunk: range,
        segment_size: int,
        limits: DeviceArray,
    ) -> Entries | None:
        """Return a chunk's best entries, or None if all of its rows fail `where`."""
        rows, segments = grid.segments(nest, chunk, segment_size)
        threads = len(segments)
        if not threads:
            return None
        starts = np.zeros(threads + 1, np.int64)
        np.cumsum(np.minimum(segments[:, STOP] - segments[:, START], top), out=starts[1:])

        to_device = self._cuda.to_device
        width = len(nest.entry_columns)
        slot_entries = self._matrix("entries", starts[-1], width)
        gathered = self._matrix("gathered", starts[-1], width + 1)
        slot_starts = to_device(starts)
        totals = to_device(np.zeros(2, np.int64))
        row_arrays = [to_device(np.array(array)) for array in rows.arrays]
        fault = to_device(new_fault())

        passes = [segments]
        if nest.visit is Visit.TOP and segment_size > 4 * top:
            passes.insert(0, _segment_tails(segments, top))
        for pass_segments in passes:
            device_segments = to_device(pass_segments)
            buffer = [slot_entries, slot_starts, to_device(np.zeros(threads, np.int64)), limits]
            # A ranking loop reads no requests, so `totals` only fills that parameter.
            arguments = [0, top, device_segments, *row_arrays, *buffer, totals, fault]
            self._launch(nest, lambda: search_program(nest), threads, arguments)
            if nest.visit is Visit.TOP:
                arguments = [top, device_segments, *buffer]
                self._launch(_TIGHTEN.source, lambda: _TIGHTEN, threads, arguments)
        arguments = [device_segments, *buffer, gathered, totals]
        self._launch(_GATHER.source, lambda: _GATHER, threads, arguments)

        refuse_fault(nest.model, fault.copy_to_host())
        count, has_overflowed = totals.copy_to_host()
        if has_overflowed:
            raise FrontOverflow
        kept = gathered[:count].copy_to_host() if count else np.empty((0, width + 1), np.int64)
        entries = Entries(problems=kept[:, 0], keys=kept[:, 1:])
        rows.renumber(nest, entries.keys)
        return entries

    def _matrix(self, name: str, rows: int, columns: int) -> DeviceArray:
        """Return a matrix with at least this many rows.

        It is reused by later launches, since allocating takes as long as a short search.
        """
        matrix = self._matrices.get(name)
        if matrix is None or matrix.shape[0] < rows or matrix.shape[1] != columns:
            matrix = self._cuda.device_array((int(rows), columns), np.int64)
            self._matrices[name] = matrix
        return matrix

    def _launch(
        self, key: object, generate: Callable[[], LoopSource], threads: int, arguments: list[Any]
    ) -> None:
        with _without_fused_multiply_add():
            kernel = compiled(key, generate, [_host_example(each) for each in arguments])
        blocks = -(-threads // _THREADS_PER_BLOCK)
        kernel[blocks, min(threads, _THREADS_PER_BLOCK)](*arguments)


def _host_example(argument: int | DeviceArray) -> int | Array:
    """Return a value in the host's memory that has the same type as a kernel's argument."""
    if isinstance(argument, int):
        return argument
    return np.empty((0,) * argument.ndim, argument.dtype)
