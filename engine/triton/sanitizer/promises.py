"""Checks what a kernel promises to the compiler and to the GPU: its hints, alignments and grid.

A *run* is a sequence of lanes along one axis, each of which is one element past the one before.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import values_of
from tilewright.ir.ops import Op, Type
from tilewright.kernels.numerics.memory import OFFSET_BITS
from tilewright.triton.frames import ValueFrame, materialize
from tilewright.triton.hopper import MAX_GRID_Y_AND_Z, TMA_ALIGNMENT_BYTES
from tilewright.triton.launch_log import LaunchLog
from tilewright.triton.memory import Memory

_HOST_ALIGNMENT_BYTES = 64
"""How torch aligns a CPU tensor. A GPU's is aligned further, so an address may claim more."""
_LEAST_HOST_ADDRESS = 1 << 32


def check_grid_limits(log: LaunchLog, kernel_source: str) -> None:
    for axis, size in zip("yz", log.grid[1:], strict=True):
        if size > MAX_GRID_Y_AND_Z:
            message = (
                f"the grid {log.grid} has {size:,} program instances along {axis}, "
                f"and CUDA launches at most {MAX_GRID_Y_AND_Z:,}"
            )
            log.find_in_launch(kernel_source, "launch", message)


def check_assumption(log: LaunchLog, memory: Memory, op: Op, frame: ValueFrame, x: Any) -> None:
    """Check `tl.assume`."""
    holds = values_of(x)
    if not holds.all():
        instance = frame.instances.item(int(holds.reshape(len(holds), -1).all(axis=1).argmin()))
        message = f"the condition of tl.assume is false in program {log.program_id(instance)}"
        log.find(op, "hint", message, [instance])


def check_hint(log: LaunchLog, memory: Memory, op: Op, frame: ValueFrame, x: Any) -> None:
    """Check `tl.multiple_of`, `tl.max_contiguous` and `tl.max_constancy`."""
    hinted = op.operands[0].type
    values = materialize(values_of(x), hinted, len(values_of(x))).astype(np.int64)
    step = hinted.pointee.element.code_dtype.itemsize if hinted.pointee else 1
    contiguity = op.attrs["contiguity"]
    constancy = op.attrs["constancy"]
    divisibility = op.attrs["divisibility"]
    false_lanes = {
        f"tl.max_contiguous({_listed(contiguity)})": _breaks_groups(values, contiguity, step),
        f"tl.max_constancy({_listed(constancy)})": _breaks_groups(values, constancy, 0),
        f"tl.multiple_of({_listed(divisibility)})": _is_misaligned(values, divisibility, step),
    }
    for hint, is_false in false_lanes.items():
        if not is_false.any():
            continue
        lane = int(is_false.argmax())
        address = _address_name(memory, values.item(lane), hinted)
        holder = log.lane_name(lane, hinted.shape)
        message = f"{hint} is false, because {holder} holds {address or values.item(lane)}"
        instance = frame.instances.item(lane // hinted.size)
        log.find(op, "hint", message, [instance], address, int(is_false.sum()))


def _listed(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers))


def _address_name(memory: Memory, value: int, value_type: Type) -> str | None:
    if not value_type.pointee or value >> OFFSET_BITS <= 0:
        return None
    return memory.element_name(value, value_type.pointee.element)


def _breaks_groups(values: Array, group_sizes: Sequence[int], step: int) -> Array:
    """Mark the lanes that are not `step` past their neighbour in an aligned group of lanes.

    Triton's own tutorials wrap or clamp the offsets of a tail block, and mask its results later. So
    a run may start again at 0, or stay at its last value.
    """
    is_false = np.zeros(values.shape, bool)
    for axis, size in enumerate(group_sizes[: values.ndim - 1], start=1):
        lanes = np.moveaxis(values, axis, -1)
        steps = np.diff(lanes)
        breaks = (steps != step) & (np.arange(1, lanes.shape[-1]) % max(size, 1) != 0)
        if step:
            breaks &= (lanes[..., 1:] != 0) & (steps != 0)
        np.moveaxis(is_false, axis, -1)[..., 1:] |= breaks
    return is_false


def _is_misaligned(values: Array, divisors: Sequence[int], step: int) -> Array:
    """Mark the lanes that start a run and are not a multiple. The hint says nothing of others."""
    divisor: Any = max(1, min(divisors, default=1))
    is_host_address = (values >= _LEAST_HOST_ADDRESS) & (values >> OFFSET_BITS == 0)
    divisor = np.where(is_host_address, np.gcd(divisor, _HOST_ALIGNMENT_BYTES), divisor)
    is_false: Array = values % divisor != 0
    for axis in range(1, values.ndim):
        steps = np.diff(np.moveaxis(values, axis, -1))
        np.moveaxis(is_false, axis, -1)[..., 1:] &= (steps != step) & (steps != 0)
    return is_false


def check_descriptor(
    log: LaunchLog, memory: Memory, op: Op, frame: ValueFrame, descriptor: Any, last_offset: Any
) -> None:
    """Check the alignments that the tensor memory accelerator (TMA) needs to copy a block."""
    block = op.operands[0].type.pointee
    assert block is not None
    rank = len(block.shape)
    width = block.element.code_dtype.itemsize
    fields = materialize(values_of(descriptor), op.operands[0].type, len(values_of(descriptor)))
    strides = fields[:, 2 + rank : 1 + 2 * rank]
    byte_counts = {
        "its base": fields[:, :1] % (1 << OFFSET_BITS),
        "a stride": strides * width,
        "the offset along its last axis": values_of(last_offset)[:, None].astype(np.int64) * width,
    }
    for what, counts in byte_counts.items():
        misaligned = np.argwhere(counts % TMA_ALIGNMENT_BYTES)
        if misaligned.size:
            invocation, axis = misaligned[0]
            instance = frame.instances.item(invocation)
            base = fields.item(invocation % len(fields), 0)
            address = _address_name(memory, base, Type(block.element, (), block))
            message = (
                f"in program {log.program_id(instance)}, the descriptor at {address} has "
                f"{counts[invocation, axis]:,} bytes as {what}, "
                f"which must be a multiple of {TMA_ALIGNMENT_BYTES}"
            )
            log.find(op, "launch", message, [instance], address)


CHECKS: dict[str, Callable[..., None]] = {
    "assume": check_assumption,
    "hint": check_hint,
    "check_descriptor": check_descriptor,
}
"""The check for each op that a translation emits only for the sanitizer."""
