"""Checks the memory accesses of one launch against each other."""

from collections.abc import Collection
from functools import partial

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.ops import Op
from tilewright.kernels.numerics import races as kernels
from tilewright.numerics.formats import Format
from tilewright.runtime.native import Native
from tilewright.triton.frames import ValueFrame
from tilewright.triton.hopper import VECTOR_BYTES, WARP_THREADS
from tilewright.triton.launch_log import LaunchLog, source_of
from tilewright.triton.memory import Lanes, Memory, PerFormat, Scatter, new_table

_checked_scatter = Native(kernels.checked_scatter)
_check_reads = Native(kernels.check_reads)
_check_atomics = Native(kernels.check_atomics)

MAX_RECORDED_LANES = 1 << 28
"""A lane may take 8 bytes to record, so the checks end after this many in one launch."""

_CONFLICTS = {
    kernels.WRITE_AFTER_WRITE: (
        "race",
        "{lane} and program {other}{where} both write {address} without an atomic",
    ),
    kernels.WRITE_AFTER_READ: (
        "race",
        "{lane} changes {address}, which program {other} reads, and nothing orders the two",
    ),
    kernels.READ_AFTER_WRITE: (
        "race",
        "{lane} reads {address}, which program {other}{where} changes, and nothing orders the two",
    ),
    kernels.SAME_STORE: (
        "collision",
        "{lane} and an earlier lane store different values to {address}",
    ),
    kernels.OTHER_WARP: (
        "barrier",
        "{lane} reads {address}, which another warp stored{where}; "
        "put tl.debug_barrier() between the two",
    ),
}
"""The code and the message of each kind of conflict."""


class RaceDetector:
    """The history of one launch's accesses. `addresses` always has one element for each lane."""

    def __init__(
        self, log: LaunchLog, memory: Memory, num_warps: int, read_and_written: Collection[int]
    ) -> None:
        """`read_and_written` has the numbers of the buffers whose loads need to be recorded."""
        self._log = log
        self._memory = memory
        self._num_warps = num_warps
        self._read_and_written = set(read_and_written)
        self._stamps = PerFormat(partial(new_table, memory.total_bytes, np.int64))
        self._readers = PerFormat(partial(new_table, memory.total_bytes, np.int64))
        self._conflicts = np.zeros(kernels.CONFLICT_KINDS * kernels.CONFLICT_FIELDS, np.int64)
        self._writes: dict[int, Op] = {}
        """The op of each write, by its serial number."""
        self._serial = 0
        self._lane_count = 0
        self._writes_since_barrier = 0
        self._synchronised: set[int] = set()

    @property
    def is_full(self) -> bool:
        """Whether the launch has gone past the limit, so that later accesses are not checked."""
        return self._lane_count > MAX_RECORDED_LANES

    def pass_barrier(self) -> None:
        """Note that the warps of the running program instances have waited for each other."""
        self._writes_since_barrier = 0

    def synchronise(self, frame: ValueFrame) -> None:
        """Note that a program instance, which runs alone, may have waited for the others."""
        self._synchronised.add(frame.instances.item(0))
        self.pass_barrier()

    def last_writers(self, buffer: int, offset: int, element: Format) -> list[int]:
        """Return the program instance that last wrote an element, or no instance."""
        index = self._memory.first_index(buffer, element) + offset
        writer: int = self._stamps[element].item(index) >> kernels.PROGRAM_SHIFT
        return [writer - 1] if writer else []

    def check_load(self, op: Op, frame: ValueFrame, lanes: Lanes, addresses: Array) -> None:
        if self.is_full or self._read_and_written.isdisjoint(lanes.buffers):
            return
        groups = [frame.instances]
        if len(addresses) < frame.count:  # All make the same access, so two stand for the rest.
            groups = [frame.instances[:1], frame.instances[-1:]]
        fields = self._fields(frame, lanes, addresses)
        for programs in groups:
            _check_reads(lanes.place, programs, fields, *self._tables(lanes))
            self.report(op, programs, lanes, addresses)

    def check_atomic(self, op: Op, frame: ValueFrame, lanes: Lanes, addresses: Array) -> None:
        if self.is_full:
            return
        self._begin_write(op)
        fields = self._fields(frame, lanes, addresses)
        _check_atomics(lanes.place, frame.instances, fields, *self._tables(lanes))
        self.report(op, frame.instances, lanes, addresses)

    def checked_scatter(self, op: Op, frame: ValueFrame, lanes: Lanes, addresses: Array) -> Scatter:
        """Return the function with which `Memory.write` checks a store. Call `report` after it."""
        self._begin_write(op)
        fields = self._fields(frame, lanes, addresses)
        return partial(_scatter, frame.instances, fields, self._tables(lanes))

    def report(self, op: Op, programs: Array, lanes: Lanes, addresses: Array) -> None:
        """Make a finding of each kind of conflict that the last access had."""
        self._lane_count += addresses.size
        if self.is_full:
            limit = f"only the first {MAX_RECORDED_LANES:,} accesses were checked for races"
            self._log.add(op, "unchecked", limit, 0)
        if not np.count_nonzero(self._conflicts):
            return
        shape = op.operands[0].type.shape
        rows = self._conflicts.reshape(kernels.CONFLICT_KINDS, -1).tolist()
        self._conflicts[:] = 0
        for kind, (count, lane, other, serial) in enumerate(rows):
            if not count:
                continue
            code, template = _CONFLICTS[kind]
            instance = programs.item(lane // op.operands[0].type.size)
            address = self._memory.element_name(int(addresses.flat[lane]), lanes.element)
            other_op = self._writes.get(serial, op)
            message = template.format(
                lane=self._log.lane_name(lane, shape, programs),
                other=self._log.program_id(other),
                address=address,
                where="" if other_op is op else f" (at {source_of(other_op, self._log.file)})",
            )
            self._log.find(op, code, message, [instance, other], address, count)

    def _begin_write(self, op: Op) -> None:
        self._serial = (self._serial + 1) & kernels.SERIAL_MASK
        self._writes[self._serial] = op
        self._writes_since_barrier += 1

    def _tables(self, lanes: Lanes) -> tuple[Array, Array, Array]:
        stamps = self._stamps[lanes.element]
        is_read = not self._read_and_written.isdisjoint(lanes.buffers)
        return stamps, self._readers[lanes.element] if is_read else stamps[:0], self._conflicts

    def _fields(self, frame: ValueFrame, lanes: Lanes, addresses: Array) -> Array:
        tracks_reads = not self._read_and_written.isdisjoint(lanes.buffers)
        width = lanes.element.code_dtype.itemsize
        lanes_per_thread = addresses[0].size // (WARP_THREADS * self._num_warps)
        vector = max(1, min(lanes_per_thread, VECTOR_BYTES // width))
        fields = kernels.AccessFields(
            serial=self._serial,
            writes_since_barrier=self._writes_since_barrier,
            warps=self._num_warps if tracks_reads and _is_row_major(addresses[0], width) else 0,
            vector_log2=vector.bit_length() - 1,
            is_synchronised=frame.instances.item(0) in self._synchronised,
            tracks_reads=tracks_reads,
        )
        return np.array(fields, np.int64)


def _scatter(
    programs: Array,
    fields: Array,
    tables: tuple[Array, Array, Array],
    codes: Array,
    index: Array,
    data: Array,
    first: int,
) -> None:
    _checked_scatter(codes, index, programs, fields, data, *tables, first)


def _is_row_major(addresses: Array, width: int) -> bool:
    """Return whether Triton deals the lanes of an access to its threads in their own order.

    It deals them along whichever axis is contiguous in memory, so that the access is coalesced.
    """
    if addresses.squeeze().ndim <= 1:
        return True
    return bool(addresses.item(1) - addresses.item(0) == width)
