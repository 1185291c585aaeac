"""The state of one run of a launch, and the handlers of the ops that reach it.

These ops query the launch grid, access memory, print or assert. Each handler takes the op, the
frame and the op's operands, which `pointers` lists for the accesses.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
from tilewright.triton.hopper import MULTIPROCESSORS
from tilewright.triton.launch_log import LaunchLog
from tilewright.triton.memory import Lanes, Memory
from tilewright.triton.op_counts import OpCounts
from tilewright.triton.sanitizer.findings import OUT_OF_BOUNDS
from tilewright.triton.sanitizer.races import RaceDetector
from tilewright.triton.sanitizer.suspects import Suspects, Suspicion, other_values

MAX_PRINTED_LINES = 100_000
_CLOCK_STEP = 1000
"""How much a GPU's timer or clock advances each time that a kernel reads it."""


@dataclass
class Launch:
    """One run of a kernel over its grid."""

    log: LaunchLog
    memory: Memory
    atomics: Atomics
    suspects: Suspects
    has_tolerances: bool
    races: RaceDetector | None = None
    """This is None if the sanitizer is off."""
    counts: OpCounts | None = None
    _clock: int = 0

    def report(self) -> list[str]:
        """Print the lines that the kernel printed, and issue and return its warnings."""
        self.log.print_lines()
        return self.log.flush()

    def program_id(self, op: Op, frame: ValueFrame) -> Array:
        """Return one entry if the batch shares the id, so that what follows is computed once."""
        ids = self.log.program_ids(frame.instances, op.attrs["axis"])
        return ids[:1] if (ids == ids[0]).all() else ids

    def num_programs(self, op: Op, frame: ValueFrame) -> Array:
        return np.array([self.log.grid[op.attrs["axis"]]], np.int32)

    def special_register(self, op: Op, frame: ValueFrame) -> Any:
        """Return a plausible value of a timer or of `%smid`. A device may give any other."""
        self._clock += _CLOCK_STEP
        is_timer = op.attrs["register"] != "%smid"
        values = np.array([self._clock]) if is_timer else frame.instances % MULTIPROCESSORS
        values = values.astype(op.type.element.compute_dtype)
        return mark_indeterminate(values, np.array([self.has_tolerances]))

    def barrier(self, op: Op, frame: ValueFrame) -> None:
        if self.races:
            self.races.pass_barrier()

    def with_undefined_lanes(self, op: Op, x: Any, is_undefined: Array, cause: str) -> Any:
        """Note that some lanes of an op's result are undefined, and treat them as the run asks."""
        if op not in self.suspects.noted:
            lane = int(materialize(is_undefined, op.type, len(is_undefined)).argmax())
            reason = f"{cause} in {self.log.lane_name(lane, op.type.shape)}"
            instance = self.log.frame.instances.item(lane // op.type.size)
            self.suspects.noted[op] = Suspicion("undefined", reason, instance)
        if op in self.suspects.varied:
            return np.where(is_undefined, other_values(op.type), x)
        return mark_indeterminate(x, is_undefined) if op in self.suspects.indeterminate else x

    def load(
        self, op: Op, frame: ValueFrame, pointers: Any, mask: Any = None, other: Any = None
    ) -> Any:
        loaded_type = op.type
        count = len(values_of(pointers))
        is_enabled = _partial_mask(mask)
        if is_enabled is not None:
            count = max(count, len(is_enabled))
        addresses = materialize(values_of(pointers), loaded_type, count)
        lanes = self._locate(op, frame, addresses, is_enabled, loaded_type.element)
        flat = self.memory.read(lanes)
        if op.name == "poll" or op.attrs.get("is_volatile"):
            others = self.atomics.reached_by_others(lanes, frame.instances.item(0))
            flat = mark_indeterminate(flat, others)
        elif self.races:
            self.races.check_load(op, frame, lanes, addresses)

        loaded = rearrange(flat, lambda array: array.reshape(addresses.shape))
        if is_enabled is not None and other is not None:
            loaded = _with_other(loaded, is_enabled, other)
        elif is_enabled is not None and op.attrs.get("may_leak"):
            cause = "a load without `other` is masked off"
            loaded = self.with_undefined_lanes(op, loaded, ~is_enabled, cause)
        if self._tolerates_faults(op):
            is_outside = (lanes.place < 0).reshape(addresses.shape)
            if is_enabled is not None:
                is_outside &= is_enabled
            if is_outside.any():
                loaded = self.with_undefined_lanes(
                    op, loaded, is_outside, "a load is out of bounds"
                )
        if not self.has_tolerances:
            return loaded

        has_inexact_address = _inexact_lanes(pointers, loaded_type, frame.count)
        if has_inexact_address is not None and mask is not None:
            has_inexact_address = has_inexact_address & values_of(mask)
        loaded = mark_indeterminate(loaded, has_inexact_address)
        return mark_indeterminate(loaded, _inexact_lanes(mask, loaded_type, frame.count))

    def store(
        self, op: Op, frame: ValueFrame, pointers: Any, values: Any, mask: Any = None
    ) -> None:
        stored_type = op.operands[1].type
        addresses = materialize(values_of(pointers), stored_type, frame.count)
        lanes = self._locate(op, frame, addresses, _partial_mask(mask), stored_type.element)
        if self.has_tolerances:
            values = mark_indeterminate(values, frame.is_indeterminate)
        values = materialize(values, stored_type, frame.count)
        if self.races and not self.races.is_full:
            scatter = self.races.checked_scatter(op, frame, lanes, addresses)
            self.memory.write(lanes, values, scatter)
            self.races.report(op, frame.instances, lanes, addresses)
        else:
            self.memory.write(lanes, values)
        if self.has_tolerances:
            self.atomics.restart_sums(lanes.place, lanes.element)
            self._mark_inexact_writes(op, frame, lanes, pointers, mask)

    def atomic(
        self, op: Op, frame: ValueFrame, pointers: Any, values: Any, mask: Any, expected: Any = None
    ) -> Any:
        """Return the value that each lane found in memory, or 0 for one that is masked off."""
        accessed = op.type
        addresses = materialize(values_of(pointers), accessed, frame.count)
        lanes = self._locate(op, frame, addresses, _partial_mask(mask), accessed.element)
        if self.races:
            self.races.check_atomic(op, frame, lanes, addresses)
        active = np.flatnonzero(lanes.place >= 0)

        def gather_active(x: Any) -> Any:
            return rearrange(
                materialize(x, accessed, frame.count), lambda array: array.ravel()[active]
            )

        def scatter_active(array: Array) -> Array:
            every_lane = np.zeros(addresses.size, array.dtype)
            every_lane[active] = array
            return every_lane.reshape(addresses.shape)

        old = self.atomics.apply(
            op,
            lanes.place[active],
            instances=frame.instances[active // accessed.size],
            operand=gather_active(mark_indeterminate(values, frame.is_indeterminate)),
            expected=gather_active(values if expected is None else expected),
        )
        self._mark_inexact_writes(op, frame, lanes, pointers, mask)

        old = rearrange(old, scatter_active)
        old = mark_indeterminate(old, _inexact_lanes(mask, accessed, frame.count))
        return mark_indeterminate(old, _inexact_lanes(pointers, accessed, frame.count))

    def _locate(
        self, op: Op, frame: ValueFrame, addresses: Array, is_enabled: Array | None, element: Format
    ) -> Lanes:
        """Check and count an access, and return its lanes.

        The leading axis of `addresses` has length 1 if every invocation makes the same access.
        """
        pointers_type = op.operands[0].type
        if is_enabled is not None:
            is_enabled = materialize(is_enabled, pointers_type, len(addresses))
        lanes, faulty_lane = self.memory.locate(addresses, is_enabled, element)
        if faulty_lane >= 0 and not self._tolerates_faults(op):
            lane = self.log.lane_name(faulty_lane, pointers_type.shape)
            fault = self.memory.describe_fault(int(addresses.flat[faulty_lane]), element)
            message = f"{self.log.location_text(op)}: {op.spelling} in {lane} reaches {fault}"
            raise ProgramFailure(printable(message))
        if self.counts:
            self.counts.add_access(op, lanes.place, frame.count // len(addresses), element)
        return lanes

    def _tolerates_faults(self, op: Op) -> bool:
        return op.name == "load" and OUT_OF_BOUNDS in self.log.ignored

    def _mark_inexact_writes(
        self, op: Op, frame: ValueFrame, lanes: Lanes, pointers: Any, mask: Any
    ) -> None:
        """Make indeterminate whatever a write with an inexact mask or address might have hit."""
        memory = self.memory
        stored_type = op.operands[1].type
        element = stored_type.element

        has_inexact_mask = _inexact_lanes(mask, stored_type, frame.count)
        if has_inexact_mask is not None:
            addresses = materialize(values_of(pointers), stored_type, frame.count)
            maybe_written, _ = memory.locate(addresses, has_inexact_mask, element)
            memory.set_intervals(maybe_written)

        has_inexact_address = _inexact_lanes(pointers, stored_type, frame.count)
        if has_inexact_address is not None:  # The write might have gone anywhere in its buffer.
            inexact = memory.lanes_at(lanes.place[has_inexact_address.ravel()], element)
            for buffer in inexact.buffers:
                memory.set_intervals(memory.whole_buffer(buffer, element))

    def check_assertion(self, op: Op, frame: ValueFrame, condition: Any) -> None:
        holds = values_of(condition)
        if holds.all():
            return
        condition_type = op.operands[0].type
        first_failure = int(materialize(holds, condition_type, frame.count).argmin())
        lane = self.log.lane_name(first_failure, condition_type.shape)
        message = f"{self.log.location_text(op)}: assertion failed in {lane}: {op.attrs['message']}"
        raise ProgramFailure(printable(message))

    def print_values(self, op: Op, frame: ValueFrame, *operands: Any) -> None:
        """Print each element once. A GPU repeats the line for every thread that holds it."""
        printed = self.log.printed
        tensors = [
            materialize(values_of(x), operand.type, frame.count)
            for x, operand in zip(operands, op.operands, strict=True)
        ]
        for invocation, instance in enumerate(frame.instances.tolist()):
            for text in _format_print(op, [tensor[invocation, ...] for tensor in tensors]):
                if len(printed) == MAX_PRINTED_LINES:
                    notice = f"the lines after the first {MAX_PRINTED_LINES:,} are dropped"
                    self.log.add(op, "print", notice, 1)
                    return
                printed.append(f"pid {self.log.program_id(instance)}{text}")


EFFECTS: dict[str, Callable[..., Any]] = {
    "program_id": Launch.program_id,
    "num_programs": Launch.num_programs,
    "special_register": Launch.special_register,
    "barrier": Launch.barrier,
    "load": Launch.load,
    "store": Launch.store,
    "atomic": Launch.atomic,
    "assert": Launch.check_assertion,
    "print": Launch.print_values,
}
"""The handlers by the names of their ops."""


def _partial_mask(mask: Any) -> Array | None:
    """Return the values of a mask, or None if it turns no lane off."""
    if mask is None:
        return None
    values = values_of(mask)
    return None if np.count_nonzero(values) == values.size else values


def _with_other(loaded: Any, is_enabled: Array, other: Any) -> Any:
    """Put `other` into the lanes that are masked off, which hold zero bits so far."""
    if type(other) is not BoundedValue and other.size == 1 and not any(other.tobytes()):
        return loaded
    return assemble([loaded, other], lambda pair: np.where(is_enabled, *pair))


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
