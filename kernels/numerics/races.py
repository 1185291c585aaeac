"""The loops that detect races among the memory accesses of a Triton launch.

`memory` defines indices and the arena. Two tables run parallel to the arena. `stamps` describes the
last write to each element, and `readers` names the first two program instances that read it. In
both, an instance is recorded as its number plus 1, so that 0 means none.

The lanes of an access are divided equally among `programs`. A conflict is counted in `conflicts`,
which has a row for each kind: the number of lanes, one of those lanes, the other program instance,
and the serial number of the other access or -1.
"""

from typing import NamedTuple

import numpy as np

from tilewright.kernels.jit import formula
from tilewright.kernels.numerics import In, Out

# The kinds of conflict.
WRITE_AFTER_WRITE, WRITE_AFTER_READ, READ_AFTER_WRITE, SAME_STORE, OTHER_WARP = range(5)
CONFLICT_KINDS = 5
CONFLICT_FIELDS = 4

# The fields of a stamp, from its lowest bits to its highest.
_CHANGED = 1
"""The write changed the element's bits."""
_ATOMIC = 2
_HAS_WARPS = 4
"""The next two fields say which warp wrote the element, under two layouts."""
_NARROW_WARP_SHIFT = 3
_WIDE_WARP_SHIFT = 8
_SERIAL_SHIFT = 13
PROGRAM_SHIFT = 34

_WARP_MASK = 31
SERIAL_MASK = (1 << (PROGRAM_SHIFT - _SERIAL_SHIFT)) - 1
_READER_BITS = 32
_WARP_LANES_LOG2 = 5


class AccessFields(NamedTuple):
    """What the loops need to know of one access. It travels as an array of int64."""

    serial: int
    """The number of writes that the launch has begun, modulo SERIAL_MASK + 1."""
    writes_since_barrier: int
    warps: int
    """The warps among which the lanes are dealt in order, or 0 if the layout is not known."""
    vector_log2: int
    """The widest layout gives each thread 2^vector_log2 neighbouring lanes at a time."""
    is_synchronised: int
    """Whether the program instance may have waited for the others, and so races with none."""
    tracks_reads: int
    """Whether the kernel may read this buffer as well as write it."""


@formula
def read_access_fields(fields: In) -> AccessFields:
    return AccessFields(
        serial=fields[0],
        writes_since_barrier=fields[1],
        warps=fields[2],
        vector_log2=fields[3],
        is_synchronised=fields[4],
        tracks_reads=fields[5],
    )


@formula
def warp_fields(lane: int, access: AccessFields) -> int:
    """Return the fields of a stamp that say which warp holds a lane."""
    if access.warps == 0:
        return 0
    narrow = (lane >> _WARP_LANES_LOG2) & (access.warps - 1)
    wide = (lane >> (_WARP_LANES_LOG2 + access.vector_log2)) & (access.warps - 1)
    return _HAS_WARPS | narrow << _NARROW_WARP_SHIFT | wide << _WIDE_WARP_SHIFT


@formula
def is_other_warp(stamp: int, fields: int) -> bool:
    """Return whether two lanes are in different warps under both layouts."""
    difference = stamp ^ fields
    narrow_differs = (difference >> _NARROW_WARP_SHIFT) & _WARP_MASK != 0
    wide_differs = (difference >> _WIDE_WARP_SHIFT) & _WARP_MASK != 0
    return stamp & fields & _HAS_WARPS != 0 and narrow_differs and wide_differs


@formula
def serial_of(stamp: int) -> int:
    return (stamp >> _SERIAL_SHIFT) & SERIAL_MASK


@formula
def other_reader(readers: int, program: int) -> int:
    """Return a recorded reader that is not `program`, or 0."""
    first = readers & ((1 << _READER_BITS) - 1)
    return first if first != program else readers >> _READER_BITS


@formula
def count_conflict(conflicts: Out, kind: int, lane: int, program: int, serial: int) -> None:
    row = kind * CONFLICT_FIELDS
    if conflicts[row] == 0:
        conflicts[row + 1] = lane
        conflicts[row + 2] = program - 1
        conflicts[row + 3] = serial
    conflicts[row] += 1


@formula
def checked_scatter(
    codes: In,
    index: In,
    programs: In,
    fields: In,
    data: Out,
    stamps: Out,
    readers: In,
    conflicts: Out,
    first: int,
) -> None:
    """Store the lanes that are in one buffer. A lane that changes no bit conflicts with nothing."""
    access = read_access_fields(fields)
    lanes = len(index) // len(programs)
    size = np.uint64(len(data))
    for p in range(len(programs)):
        program = programs[p] + 1
        common = program << PROGRAM_SHIFT | access.serial << _SERIAL_SHIFT
        for lane in range(lanes):
            i = np.uint64(p * lanes + lane)
            element = np.uint64(index[i] - first)
            if element >= size:
                continue
            slot = np.uint64(index[i])
            old = stamps[slot]
            writer = old >> PROGRAM_SHIFT
            changed = old & _CHANGED if writer == program else 0
            if data[element] != codes[i]:
                changed = _CHANGED
                if writer == program:
                    if serial_of(old) == access.serial:
                        count_conflict(conflicts, SAME_STORE, int(i), writer, access.serial)
                elif writer and not access.is_synchronised:
                    count_conflict(conflicts, WRITE_AFTER_WRITE, int(i), writer, serial_of(old))
                if access.tracks_reads and not access.is_synchronised:
                    reader = other_reader(readers[slot], program)
                    if reader:
                        count_conflict(conflicts, WRITE_AFTER_READ, int(i), reader, -1)
                data[element] = codes[i]
            stamps[slot] = common | changed | warp_fields(lane, access)


@formula
def check_reads(
    index: In, programs: In, fields: In, stamps: In, readers: Out, conflicts: Out
) -> None:
    """Record the lanes of a load, and count those that read what was written without an order."""
    access = read_access_fields(fields)
    lanes = len(index) // len(programs)
    for p in range(len(programs)):
        program = programs[p] + 1
        for lane in range(lanes):
            i = np.uint64(p * lanes + lane)
            if index[i] < 0:
                continue
            slot = np.uint64(index[i])
            stamp = stamps[slot]
            if stamp & _CHANGED:
                writer = stamp >> PROGRAM_SHIFT
                serial = serial_of(stamp)
                if writer != program:
                    if not access.is_synchronised:
                        count_conflict(conflicts, READ_AFTER_WRITE, int(i), writer, serial)
                elif is_other_warp(stamp, warp_fields(lane, access)):
                    age = (access.serial - serial) & SERIAL_MASK
                    if age < access.writes_since_barrier:
                        count_conflict(conflicts, OTHER_WARP, int(i), writer, serial)

            earlier = readers[slot]
            if earlier == 0:
                readers[slot] = program
            elif earlier != program and earlier >> _READER_BITS == 0:
                readers[slot] = earlier | program << _READER_BITS


@formula
def check_atomics(
    index: In, programs: In, fields: In, stamps: Out, readers: In, conflicts: Out
) -> None:
    """Record the lanes of an atomic, and count those that meet another program's plain access."""
    access = read_access_fields(fields)
    lanes = len(index) // len(programs)
    for i in range(len(index)):
        if index[i] < 0:
            continue
        slot = np.uint64(index[i])
        program = programs[i // lanes] + 1
        old = stamps[slot]
        writer = old >> PROGRAM_SHIFT
        if not access.is_synchronised:
            if writer and writer != program and not old & _ATOMIC:
                count_conflict(conflicts, WRITE_AFTER_WRITE, i, writer, serial_of(old))
            reader = other_reader(readers[slot], program) if access.tracks_reads else 0
            if reader:
                count_conflict(conflicts, WRITE_AFTER_READ, i, reader, -1)
        serial_field = access.serial << _SERIAL_SHIFT
        stamps[slot] = program << PROGRAM_SHIFT | serial_field | _ATOMIC | _CHANGED
