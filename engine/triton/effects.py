"""What a running kernel does to the world: loads, stores, atomics, prints and assertions."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tilewright.core.text_layout import printable
from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import Log, ProgramFailure
from tilewright.ir.elementwise import unsigned
from tilewright.ir.operation import BoundedValue, moved, values_of
from tilewright.ir.ops import Op, Type
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.triton.atomics import Atomics
from tilewright.triton.frames import ValueFrame, combined, spelt, undecided
from tilewright.triton.memory import Memory
from tilewright.triton.op_counts import OpCounts

MAX_PRINTED_LINES = 100_000


class Launch(Log):
    """The grid, and the log of its run."""

    def __init__(self, file: str, grid: Sequence[int]) -> None:
        super().__init__(file)
        self.grid, self.frame = tuple(grid), ValueFrame.of(np.zeros(1, np.int64))
        self.printed: list[str] = []

    def coordinate(self, programs: Array, axis: int) -> Array:
        return (programs // math.prod(self.grid[:axis]) % self.grid[axis]).astype(np.int32)  # type: ignore[no-any-return]

    def name_of(self, program: int) -> str:
        return str(tuple(int(self.coordinate(np.array(program), axis)) for axis in range(3)))

    def row_name(self, place: list[int]) -> str:
        row = f"{super().row_name(place)} of " * (len(place) > 1)
        return f"{row or 'the row of '}program {self.name_of(self.frame.programs[place[0]])}"

    def lane_name(self, frame: ValueFrame, lane: int, shape: Sequence[int]) -> str:
        runner, *index = map(int, np.unravel_index(lane, (frame.count, *shape)))
        return f"program {self.name_of(frame.programs[runner])}" + f", lane {index}" * bool(index)


def _doubt(x: Any, kind: Type, count: int) -> Array | None:
    if type(x) is not BoundedValue:
        return None
    return spelt(x.span.low < x.span.high, kind, count)  # type: ignore[no-any-return]


class Effects:
    """Each method takes an op, the frame, and the op's operands."""

    def __init__(
        self,
        launch: Launch,
        memory: Memory,
        atomics: Atomics,
        tally: OpCounts | None,
        has_locks: bool,
    ) -> None:
        self._launch, self._memory, self._atomics = launch, memory, atomics
        self._tally, self._has_locks = tally, has_locks

    def program_id(self, op: Op, frame: ValueFrame) -> Array:
        found = self._launch.coordinate(frame.programs, op.attrs["axis"])
        return found[:1] if (found == found[0]).all() else found

    def num_programs(self, op: Op, frame: ValueFrame) -> Array:
        return np.array([self._launch.grid[op.attrs["axis"]]], np.int32)

    def _index(
        self, op: Op, frame: ValueFrame, count: int, pointers: Any, mask: Any, element: Format
    ) -> Array:
        """For `count` runners: all, or one if they are alike."""
        kind, lanes = op.operands[0].type, None if mask is None else values_of(mask)
        lanes = None if lanes is None or lanes.all() else spelt(lanes, kind, count)
        addresses = spelt(values_of(pointers), kind, count)
        index, astray = self._memory.locate(addresses, lanes, element)
        if astray >= 0:
            place = self._memory.whereabouts(int(addresses.flat[astray]), element)
            who = self._launch.lane_name(frame, astray, kind.shape)
            raise ProgramFailure(
                printable(f"{self._launch.place(op)}: {op.spelling} in {who} reaches {place}")
            )
        if self._tally:
            self._tally.access(op, index, frame.count // count, element)
        return index

    def load(
        self, op: Op, frame: ValueFrame, pointers: Any, mask: Any = None, other: Any = None
    ) -> Any:
        count = max(len(values_of(x)) for x in (pointers, mask) if x is not None)
        index, kind = self._index(op, frame, count, pointers, mask, op.type.element), op.type
        found = moved(
            self._memory.read(index, kind.element), lambda x: x.reshape(count, *kind.shape)
        )
        if other is not None and not values_of(mask).all():
            found = combined([found, other], lambda pair: np.where(values_of(mask), *pair))
        astray = _doubt(pointers, kind, count)
        found = undecided(
            found, astray if astray is None or mask is None else astray & values_of(mask)
        )
        return undecided(found, _doubt(mask, kind, count))

    def _unsettle(self, op: Op, frame: ValueFrame, index: Array, pointers: Any, mask: Any) -> None:
        """After a write. One to an undecided address might have gone anywhere in its buffer."""
        kind, memory, count = op.operands[1].type, self._memory, frame.count
        if (doubt := _doubt(mask, kind, count)) is not None:
            memory.loosen(
                memory.locate(spelt(values_of(pointers), kind, count), doubt, kind.element)[0],
                kind.element,
            )
        if (doubt := _doubt(pointers, kind, count)) is not None:
            for number in memory.buffers_at(index[doubt.ravel()], kind.element):
                memory.loosen(memory.index_of(number, kind.element), kind.element)

    def store(
        self, op: Op, frame: ValueFrame, pointers: Any, values: Any, mask: Any = None
    ) -> None:
        kind = op.operands[1].type
        index = self._index(op, frame, frame.count, pointers, mask, kind.element)
        values = spelt(undecided(values, frame.is_doubted), kind, frame.count)
        count, lane, other = self._memory.write(index, kind.element, values, frame.programs)
        self._atomics.forget(index, kind.element)
        self._unsettle(op, frame, index, pointers, mask)
        if count and not self._has_locks:
            address = int(spelt(values_of(pointers), kind, frame.count).flat[lane])
            who = self._launch.lane_name(frame, lane, kind.shape)
            who += f" and program {self._launch.name_of(other)}"
            place = self._memory.whereabouts(address, kind.element).partition(", which")[0]
            self._launch.add(op, "race", f"{who} both write {place} without an atomic", count)

    def atomic(
        self, op: Op, frame: ValueFrame, pointers: Any, values: Any, mask: Any, expected: Any = None
    ) -> Any:
        kind = op.type
        index = self._index(op, frame, frame.count, pointers, mask, kind.element)
        on, shape = np.flatnonzero(index >= 0), (frame.count, *kind.shape)
        given = undecided(values, frame.is_doubted), values if expected is None else expected
        lanes = [moved(spelt(x, kind, frame.count), lambda array: array.ravel()[on]) for x in given]
        old = self._atomics.apply(op, index[on], frame.programs[on // kind.size], *lanes)
        self._unsettle(op, frame, index, pointers, mask)

        def placed(array: Array) -> Array:
            whole = np.zeros(index.size, array.dtype)
            whole[on] = array
            return whole.reshape(shape)

        found = undecided(moved(old, placed), _doubt(mask, kind, frame.count))
        return undecided(found, _doubt(pointers, kind, frame.count))

    def assert_(self, op: Op, frame: ValueFrame, holds: Any) -> None:
        kind = op.operands[0].type
        if not values_of(holds).all():
            who = self._launch.lane_name(
                frame, int(spelt(values_of(holds), kind, frame.count).argmin()), kind.shape
            )
            raise ProgramFailure(
                printable(
                    f"{self._launch.place(op)}: assertion failed in {who}: {op.attrs['message']}"
                )
            )

    def print(self, op: Op, frame: ValueFrame, *operands: Any) -> None:
        """A device repeats a line for each thread that holds the element. Here it comes once."""
        printed = self._launch.printed
        for runner, program in enumerate(frame.programs.tolist()):
            for text in _lines(
                op, [values_of(x)[runner % len(values_of(x))][None] for x in operands]
            ):
                if len(printed) == MAX_PRINTED_LINES:
                    return self._launch.add(
                        op, "print", f"lines past {MAX_PRINTED_LINES:,} are dropped", 1
                    )
                printed.append(f"pid {self._launch.name_of(program)}{text}")
        return None


def _lines(op: Op, arrays: Sequence[Array]) -> Iterator[str]:
    prefix = op.attrs["prefix"]
    if not arrays:
        yield prefix
    for i, (array, operand) in enumerate(zip(arrays, op.operands, strict=True)):
        (element, shape, pointee), label = operand.type, f"(operand {i}) " * (len(arrays) > 1)
        values = spelt(array, operand.type, 1)[0, ...]
        if op.attrs["is_hex"] or pointee:
            values, form = (
                codec.codes_of(values.copy(), element),
                f"0x%0{1 if pointee else element.stored_bits // 4}x",
            )
        else:
            values, form = (
                values if op.attrs["signs"][i] else unsigned(values),
                "%f" if element.is_float else "%d",
            )
        for index, value in np.ndenumerate(values):
            place = ", ".join(
                f"{n:{len(str(size - 1))}}" for n, size in zip(index, shape, strict=True)
            )
            yield f" idx ({place}){prefix}{label}{form % value}"
