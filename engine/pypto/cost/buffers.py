"""Measures how much of each on-chip buffer a program uses at its peak."""

from collections import Counter

from tilewright.chips.chip import Chip
from tilewright.ir.interpreter import last_uses
from tilewright.ir.ops import Op, Value
from tilewright.pypto.tracing import ProgramTrace
from tilewright.pypto.values import GLOBAL, L0A, L0B, L0C, L1, UB

BUFFERS = (UB, L1, L0A, L0B, L0C)


def capacity_bytes(chip: Chip, buffer: str) -> int:
    capacity: int = chip[f"{buffer.lower()}_bytes"]
    return capacity


def _reuses_operand(op: Op) -> bool:
    """Return whether the result of `op` is in the same memory as its first operand."""
    if op.name in ("transpose", "window", "bitcast"):
        return bool(op.attrs.get("is_free"))
    return op.name in ("reshape", "insert", "reinterpret")


def peak_bytes(trace: ProgramTrace) -> dict[str, int]:
    """Return the peak use of each buffer.

    A value is live from the op that makes it to the last op that uses it. An allocation belongs to
    the first value that occupies it, and is freed once no value that shares it is live.
    """
    peaks = dict.fromkeys(BUFFERS, 0)
    live_bytes = Counter[str]()
    owners: dict[Value, Value] = {}
    live_sharers = Counter[Value]()

    dead_values = last_uses(trace.ops, list(trace.outputs.values()))
    for op, dead in zip(trace.ops, dead_values, strict=True):
        result = op.result
        space = trace.spaces.get(result, GLOBAL)
        if space in peaks and result.type.shape:
            owner = owners.get(op.operands[0], result) if _reuses_operand(op) else result
            owners[result] = owner
            live_sharers[owner] += 1
            if owner is result:
                live_bytes[space] += result.type.size_bytes
            peaks[space] = max(peaks[space], live_bytes[space])

        for owner in (owners[value] for value in dead if value in owners):
            live_sharers[owner] -= 1
            if live_sharers[owner] == 0:
                live_bytes[trace.spaces[owner]] -= owner.type.size_bytes
    return peaks
