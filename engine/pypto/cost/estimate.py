"""A PyPTO program's predicted cycles and buffer use."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.core.text_layout import plural, printable, table
from tilewright.core.validation_gate import caveat
from tilewright.ir.interpreter import last_uses
from tilewright.ir.ops import Op, Value
from tilewright.pypto.builder import GLOBAL, L0A, L0B, L0C, L1, UB
from tilewright.pypto.cost.pricing import PIPES, Pricer
from tilewright.pypto.tracing import ProgramTrace

JSON_VERSION = 1
BUFFERS = (UB, L1, L0A, L0B, L0C)


def peak_bytes(found: ProgramTrace) -> dict[str, int]:
    """A value holds its buffer from the op that makes it to the last that uses it."""
    live, peaks = Counter[str](), dict.fromkeys(BUFFERS, 0)
    owners: dict[Value, Value] = {}
    holders = Counter[Value]()
    for op, dead in zip(found.ops, last_uses(found.ops, list(found.outputs.values())), strict=True):
        value, space = op.result, found.spaces.get(op.result, GLOBAL)
        if space != GLOBAL and value.type.shape:
            shares = op.name in ("reshape", "insert") or (
                op.name == "transpose" and op.attrs.get("is_free")
            )
            owner = owners[value] = owners.get(op.operands[0], value) if shares else value
            holders[owner] += 1
            live[space] += value.type.size_bytes * (owner is value)
            peaks[space] = max(peaks[space], live[space])
        for owner in (owners[value] for value in dead if value in owners):
            holders[owner] -= 1
            live[found.spaces[owner]] -= owner.type.size_bytes * (not holders[owner])
    return peaks


@dataclass(frozen=True, repr=False)
class Estimate:
    """Print it, or read `cycles` and `to_dict()`."""

    label: str
    chip: Chip
    cycles: float
    pipes: dict[str, float]
    """Summed over the kernels, with their start-ups."""
    kernels: int
    buffers: dict[str, int]
    operations: list[dict[str, Any]]

    @property
    def unpriced(self) -> list[str]:
        return list(dict.fromkeys(text for row in self.operations for text in row["unpriced"]))

    @property
    def bottleneck(self) -> str:
        return max(self.pipes, key=self.pipes.__getitem__)

    def row(self) -> dict[str, Any]:
        return {
            "cycles": self.cycles,
            **{f"{pipe}_cycles": cycles for pipe, cycles in self.pipes.items()},
            "bottleneck": self.bottleneck,
            "kernels": self.kernels,
            **{f"{name.lower()}_used": used for name, used in self.buffers.items()},
            "unpriced": "; ".join(self.unpriced),
            "validated": self.chip.validated,
        }

    def to_dict(self) -> dict[str, Any]:
        head = {"version": JSON_VERSION, "chip": self.chip.name, "values": "predicted"}
        return head | self.row() | {"unpriced": self.unpriced, "operations": self.operations}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        def figures(cycles: dict[str, Any]) -> list[str]:
            return [f"{cycles[pipe]:,.1f}" if cycles.get(pipe) else "" for pipe in PIPES]

        rows = [
            (
                str(r["line"]),
                r["operation"] + " *" * bool(r["unpriced"]),
                r["type"],
                f"{r['times']:,}",
                *figures(r),
            )
            for r in self.operations
        ]
        sums = {pipe: sum(row.get(pipe, 0) for row in self.operations) for pipe in PIPES}
        rows.append(
            (
                "",
                "start-up",
                "",
                "",
                *figures({p: round(self.pipes[p] - sums[p], 6) for p in PIPES}),
            )
        )
        rows.append(("", "total", "", "", *figures(self.pipes)))
        limits = {name: self.chip[f"{name.lower()}_bytes"] for name in BUFFERS}
        buffers = [
            (name, f"{used:,}", f"of {limits[name]:,}", "too much" * (used > limits[name]))
            for name, used in self.buffers.items()
            if used
        ]
        parts = [
            printable(f"{self.label} on {self.chip.name}, in cycles"),
            table(
                [("line", "operation", "result", "times", *PIPES), *rows], [0, *range(3, 9)], "  "
            ),
            f"{self.cycles:,.1f} cycles in {plural(self.kernels, 'kernel')}; "
            f"the busiest pipe is {self.bottleneck}.",
            f"Peak buffer use, in bytes\n{table(buffers, [1, 2], '  ')}",
            *[f"* Unpriced, so the total is low: {'; '.join(self.unpriced)}."]
            * bool(self.unpriced),
            f"Costs are {caveat(self.chip.validated)}.",
        ]
        return "\n\n".join(parts)

    __repr__ = __str__


def _start_ups(chip: Chip, loads: list[Op]) -> dict[str, float]:
    costs = chip["program_costs"]
    rows = (op.type.shape[-1] * op.type.element.bits // 8 for op in loads)
    is_narrow = all(row < costs["narrow_load_bytes"] for row in rows)
    start = costs["narrow_load_start" if is_narrow else "load_start"]
    return {"mte2": start, "vector": start, "mte3": costs["store_start"]}


def estimate(found: ProgramTrace, label: str, chip: Chip, cores: int = 1) -> Estimate:
    """A kernel takes as long as its busiest pipe, and kernels run one after another."""
    pricer = Pricer(chip, found.spaces, cores)
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    kernels: dict[int, dict[str, float]] = defaultdict(lambda: dict.fromkeys(PIPES, 0.0))
    loads: dict[Any, list[Any]] = defaultdict(list)
    for op in found.ops:
        cycles, unpriced = pricer.price(op)
        if not (unpriced or any(cycles.values())):
            continue
        shown = op.operands[1].type if op.name == "insert" else op.type
        name = (
            op.spelling
            if op.name != "window" or op.spelling.endswith("load")
            else f"{op.spelling} (reading)"
        )
        blank = {
            "line": op.location.line,
            "operation": name,
            "type": str(shown),
            "times": 0,
            "unpriced": unpriced,
        }
        row = rows.setdefault((op.location, op.name, shown), blank)
        row["times"] += 1
        for pipe, spent in cycles.items():
            row[pipe] = row.get(pipe, 0) + spent
            kernels[op.attrs["kernel"]][pipe] += spent
        loads[op.attrs["kernel"]] += [op] * ("mte2" in cycles)
    for number, pipes in kernels.items():
        for pipe, start in _start_ups(chip, loads[number]).items():
            pipes[pipe] += start * bool(pipes[pipe])
    total = sum(max(pipes.values()) for pipes in kernels.values())
    sums = {pipe: sum(pipes[pipe] for pipes in kernels.values()) for pipe in PIPES}
    return Estimate(label, chip, total, sums, len(kernels), peak_bytes(found), list(rows.values()))
