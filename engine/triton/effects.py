"""The handlers of the ops that reach outside a program instance.

These ops query the launch grid, access memory, print or assert. Each handler takes the op, the
frame and the op's operands, which `pointers` lists for the accesses.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tilewright.core.text_layout import printable
from tilewright.datasets.arrays import Array
from tilewright.ir.diagnostics import ProgramFailure
from tilewright.ir.elementwise import as_unsigned
from tilewright.ir.operation import BoundedValue, rearrange, values_of
from tilewright.ir.ops import Op, Type
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.triton.atomics import Atomics
from tilewright.triton.frames import ValueFrame, assemble, mark_indeterminate, materialize
from tilewright.triton.launch_log import LaunchLog
from tilewright.triton.memory import Memory
from tilewright.triton.op_counts import OpCounts

MAX_PRINTED_LINES = 100_000


class Effects:
    """The handlers of one launch."""

    def __init__(
        self,
        log: LaunchLog,
        memory: Memory,
        atomics: Atomics,
        counts: OpCounts | None,
        reports_races: bool,
    ) -> None:
        self._log = log
        self._memory = memory
        self._atomics = atomics
        self._counts = counts
        self._reports_races = reports_races

    def handlers(self) -> dict[str, Callable[..., Any]]:
        """Return the handlers by the names of their ops."""
        return {
            "program_id": self._program_id,
            "num_programs": self._num_programs,
            "load": self._load,
            "store": self._store,
            "atomic": self._atomic,
            "assert": self._assert,
            "print": self._print,
        }

    def _program_id(self, op: Op, frame: ValueFrame) -> Array:
        """Return one entry if the batch shares the id, so that what follows is computed once."""
        ids = self._log.program_ids(frame.instances, op.attrs["axis"])
        return ids[:1] if (ids == ids[0]).all() else ids

    def _num_programs(self, op: Op, frame: ValueFrame) -> Array:
        return np.array([self._log.grid[op.attrs["axis"]]], np.int32)

    def _load(
        self, op: Op, frame: ValueFrame, pointers: Any, mask: Any = None, other: Any = None
    ) -> Any:
        loaded_type = op.type
        element = loaded_type.element
        count = max(len(values_of(x)) for x in (pointers, mask) if x is not None)
        index = self._locate(op, frame, count, pointers, mask, element)
        flat = self._memory.read(index, element)
        loaded = rearrange(flat, lambda array: array.reshape(count, *loaded_type.shape))
        if other is not None and not values_of(mask).all():
            loaded = assemble([loaded, other], lambda pair: np.where(values_of(mask), *pair))

        has_inexact_address = _inexact_lanes(pointers, loaded_type, count)
        if has_inexact_address is not None and mask is not None:
            has_inexact_address = has_inexact_address & values_of(mask)
        loaded = mark_indeterminate(loaded, has_inexact_address)
        return mark_indeterminate(loaded, _inexact_lanes(mask, loaded_type, count))

    def _store(
        self, op: Op, frame: ValueFrame, pointers: Any, values: Any, mask: Any = None
    ) -> None:
        stored_type = op.operands[1].type
        element = stored_type.element
        index = self._locate(op, frame, frame.count, pointers, mask, element)
        values = mark_indeterminate(values, frame.is_indeterminate)
        values = materialize(values, stored_type, frame.count)
        race = self._memory.write(index, element, values, frame.instances)
        self._atomics.restart_sums(index, element)
        self._mark_inexact_writes(op, frame, index, pointers, mask)

        if race and self._reports_races:
            addresses = materialize(values_of(pointers), stored_type, frame.count)
            target = self._memory.element_name(int(addresses.flat[race.lane]), element)
            lane = self._log.lane_name(race.lane, stored_type.shape)
            other = self._log.instance_name(race.earlier_instance)
            text = f"{lane} and program {other} both write {target} without an atomic"
            self._log.add(op, "race", text, race.lane_count)

    def _atomic(
        self, op: Op, frame: ValueFrame, pointers: Any, values: Any, mask: Any, expected: Any = None
    ) -> Any:
        """Return the value that each lane found in memory, or 0 for one that is masked off."""
        accessed = op.type
        index = self._locate(op, frame, frame.count, pointers, mask, accessed.element)
        active = np.flatnonzero(index >= 0)

        def gather_active(x: Any) -> Any:
            return rearrange(
                materialize(x, accessed, frame.count), lambda array: array.ravel()[active]
            )

        def scatter_active(array: Array) -> Array:
            lanes = np.zeros(index.size, array.dtype)
            lanes[active] = array
            return lanes.reshape(frame.count, *accessed.shape)

        old = self._atomics.apply(
            op,
            index[active],
            instances=frame.instances[active // accessed.size],
            operand=gather_active(mark_indeterminate(values, frame.is_indeterminate)),
            expected=gather_active(values if expected is None else expected),
        )
        self._mark_inexact_writes(op, frame, index, pointers, mask)

        old = rearrange(old, scatter_active)
        old = mark_indeterminate(old, _inexact_lanes(mask, accessed, frame.count))
        return mark_indeterminate(old, _inexact_lanes(pointers, accessed, frame.count))

    def _locate(
        self, op: Op, frame: ValueFrame, count: int, pointers: Any, mask: Any, element: Format
    ) -> Array:
        """Check and count an access, and return the index of each of its lanes in memory.

        `count` is the frame's number of invocations, or 1 if they all make the same access.
        """
        pointers_type = op.operands[0].type
        addresses = materialize(values_of(pointers), pointers_type, count)
        lane_mask = None
        if mask is not None and not values_of(mask).all():
            lane_mask = materialize(values_of(mask), pointers_type, count)

        index, faulty_lane = self._memory.locate(addresses, lane_mask, element)
        if faulty_lane >= 0:
            lane = self._log.lane_name(faulty_lane, pointers_type.shape)
            fault = self._memory.describe_fault(int(addresses.flat[faulty_lane]), element)
            message = f"{self._log.location_text(op)}: {op.spelling} in {lane} reaches {fault}"
            raise ProgramFailure(printable(message))
        if self._counts:
            self._counts.add_access(op, index, frame.count // count, element)
        return index

    def _mark_inexact_writes(
        self, op: Op, frame: ValueFrame, index: Array, pointers: Any, mask: Any
    ) -> None:
        """Make indeterminate whatever a write with an inexact mask or address might have hit."""
        memory = self._memory
        stored_type = op.operands[1].type
        element = stored_type.element

        has_inexact_mask = _inexact_lanes(mask, stored_type, frame.count)
        if has_inexact_mask is not None:
            addresses = materialize(values_of(pointers), stored_type, frame.count)
            maybe_written, _ = memory.locate(addresses, has_inexact_mask, element)
            memory.set_intervals(maybe_written, element)

        has_inexact_address = _inexact_lanes(pointers, stored_type, frame.count)
        if has_inexact_address is not None:  # The write might have gone anywhere in its buffer.
            for buffer in memory.buffers_at(index[has_inexact_address.ravel()], element):
                memory.set_intervals(memory.buffer_index(buffer, element), element)

    def _assert(self, op: Op, frame: ValueFrame, condition: Any) -> None:
        holds = values_of(condition)
        if holds.all():
            return
        condition_type = op.operands[0].type
        first_failure = int(materialize(holds, condition_type, frame.count).argmin())
        lane = self._log.lane_name(first_failure, condition_type.shape)
        message = (
            f"{self._log.location_text(op)}: assertion failed in {lane}: {op.attrs['message']}"
        )
        raise ProgramFailure(printable(message))

    def _print(self, op: Op, frame: ValueFrame, *operands: Any) -> None:
        """Print each element once. A GPU repeats the line for every thread that holds it."""
        printed = self._log.printed
        tensors = [
            materialize(values_of(x), operand.type, frame.count)
            for x, operand in zip(operands, op.operands, strict=True)
        ]
        for invocation, instance in enumerate(frame.instances.tolist()):
            for text in _format_print(op, [tensor[invocation, ...] for tensor in tensors]):
                if len(printed) == MAX_PRINTED_LINES:
                    notice = f"the lines after the first {MAX_PRINTED_LINES:,} are dropped"
                    self._log.add(op, "print", notice, 1)
                    return
                printed.append(f"pid {self._log.instance_name(instance)}{text}")


def _inexact_lanes(x: Any, value_type: Type, count: int) -> Array | None:
    """Return a full mask of the lanes that are not one known value, or None for a plain array."""
    if type(x) is not BoundedValue:
        return None
    return materialize(x.interval.inexact, value_type, count)  # type: ignore[no-any-return]


def _format_print(op: Op, tensors: Sequence[Array]) -> Iterator[str]:
    """Yield what one invocation prints after its `pid`, in the format that Triton uses."""
    prefix = op.attrs["prefix"]
    if not tensors:
        yield prefix
    for i, values in enumerate(tensors):
        element, shape, pointee = op.operands[i].type
        if op.attrs["is_hex"] or pointee:
            values = codec.codes_of(values.copy(), element)
            digits = 1 if pointee else element.stored_bits // 4
            template = f"0x%0{digits}x"
        else:
            values = values if op.attrs["is_signed"][i] else as_unsigned(values)
            template = "%f" if element.is_float else "%d"

        label = f"(operand {i}) " if len(tensors) > 1 else ""
        widths = [len(str(extent - 1)) for extent in shape]
        for index, value in np.ndenumerate(values):
            position = ", ".join(f"{n:{width}}" for n, width in zip(index, widths, strict=True))
            yield f" idx ({position}){prefix}{label}{template % value}"
