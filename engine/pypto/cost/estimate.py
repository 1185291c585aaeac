"""Adds up the costs of a program's ops into an estimate, and formats it.

The pipes overlap fully, so a kernel takes as long as its busiest pipe. Kernels run one after
another, and no ops are fused.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.chips.programs import transfer_costs
from tilewright.core.text_layout import plural, printable, table
from tilewright.core.validation_gate import caveat
from tilewright.ir.ops import Op
from tilewright.kernels.transfer import load_start_cycles
from tilewright.pypto.cost.buffers import capacity_bytes, peak_bytes
from tilewright.pypto.cost.pricing import PIPES, OpPricer
from tilewright.pypto.tracing import ProgramTrace

JSON_VERSION = 1
_PIPE_LEGEND = (
    "The pipes run in parallel: mte2 loads, mte1 feeds the matrix unit, cube multiplies matrices,\n"
    "vector does all other arithmetic, and mte3 stores. A kernel takes as long as its busiest pipe."
)


@dataclass
class OperationCost:
    """The total cost of all the runs of one operation in the source."""

    line: int
    operation: str
    """The operation as the source spells it."""
    result_type: str
    unpriced: list[str]
    times: int = 0
    cycles: dict[str, float] = field(default_factory=dict)
    """The cycles on each pipe that the operation uses."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "line": self.line,
            "operation": self.operation,
            "type": self.result_type,
            "times": self.times,
            "unpriced": self.unpriced,
            **self.cycles,
        }


@dataclass(frozen=True, repr=False)
class CostEstimate:
    """The predicted cost of a PyPTO program. Print it for a table, or read its fields."""

    entry: str
    chip: Chip
    cycles: float
    """The predicted cycles of the whole program."""
    pipes: dict[str, float]
    """The busy cycles of each pipe over all the kernels, including their start-ups."""
    kernels: int
    buffers: dict[str, int]
    """The peak use of each on-chip buffer, in bytes."""
    breakdown: list[OperationCost]

    @property
    def operations(self) -> list[dict[str, Any]]:
        """The breakdown as it appears in JSON."""
        return [cost.to_dict() for cost in self.breakdown]

    @property
    def unpriced(self) -> list[str]:
        """The work for which the vendor's tables have no figure."""
        return list(dict.fromkeys(work for cost in self.breakdown for work in cost.unpriced))

    @property
    def bottleneck(self) -> str:
        """The busiest pipe."""
        return max(self.pipes, key=lambda pipe: self.pipes[pipe])

    @property
    def fits(self) -> bool:
        """Whether the peak use of every buffer is within the chip's capacity."""
        return all(used <= capacity_bytes(self.chip, name) for name, used in self.buffers.items())

    def to_row(self) -> dict[str, Any]:
        """Return the totals as the columns of a sweep."""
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
        header = {"version": JSON_VERSION, "chip": self.chip.name, "values": "predicted"}
        return header | self.to_row() | {"unpriced": self.unpriced, "operations": self.operations}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        paragraphs = [
            printable(f"Predicted cycles of {self.entry} on {self.chip.name}, by pipe"),
            self._cycles_table(),
            _PIPE_LEGEND,
            f"The program takes {self.cycles:,.1f} cycles in {plural(self.kernels, 'kernel')}, "
            f"and its busiest pipe is {self.bottleneck}.",
            f"Peak use of the on-chip buffers, in bytes\n{self._buffers_table()}",
        ]
        if self.unpriced:
            paragraphs.append(
                "* The total is too low, because no price is known for: "
                f"{'; '.join(self.unpriced)}."
            )
        paragraphs.append(f"Costs are {caveat(self.chip.validated)}.")
        return "\n\n".join(paragraphs)

    __repr__ = __str__

    def _cycles_table(self) -> str:
        def cells(cycles: Mapping[str, float]) -> list[str]:
            return [f"{cycles[pipe]:,.1f}" if cycles.get(pipe) else "" for pipe in PIPES]

        header = ["line", "operation", "result", "times", *PIPES]
        rows = [header]
        for cost in self.breakdown:
            name = f"{cost.operation} *" if cost.unpriced else cost.operation
            rows.append(
                [str(cost.line), name, cost.result_type, f"{cost.times:,}", *cells(cost.cycles)]
            )

        start_ups = {}
        for pipe, total in self.pipes.items():
            in_operations = sum(cost.cycles.get(pipe, 0) for cost in self.breakdown)
            start_ups[pipe] = round(total - in_operations, 6)  # Rounding error must not print.
        rows.append(["", "start-up", "", "", *cells(start_ups)])
        rows.append(["", "total", "", "", *cells(self.pipes)])

        numeric_columns = [header.index(name) for name in ("line", "times", *PIPES)]
        return table(rows, numeric_columns, indent="  ")

    def _buffers_table(self) -> str:
        rows = []
        for name, used in self.buffers.items():
            if used:
                capacity = capacity_bytes(self.chip, name)
                remark = "does not fit" if used > capacity else ""
                rows.append([name, f"{used:,}", f"of {capacity:,}", remark])
        return table(rows, (1, 2), indent="  ")


@dataclass
class _KernelCost:
    """The running totals of one kernel."""

    cycles: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PIPES, 0.0))
    widest_load_bytes: int = -1
    """The longest last axis of any load, or -1 if there is no load."""

    def add(self, op: Op, cycles: Mapping[str, float]) -> None:
        for pipe, pipe_cycles in cycles.items():
            self.cycles[pipe] += pipe_cycles
        if "mte2" in cycles:
            row_bytes = op.type.shape[-1] * op.type.element.bits // 8
            self.widest_load_bytes = max(self.widest_load_bytes, row_bytes)

    def add_start_ups(self, costs: Mapping[str, float]) -> None:
        """Add the start-up of each pipe in use. The vector pipe's is the same as the loads'."""
        load_start = load_start_cycles(transfer_costs(costs), self.widest_load_bytes)
        start_ups = {"mte2": load_start, "vector": load_start, "mte3": costs["store_start"]}
        for pipe, start_up in start_ups.items():
            if self.cycles[pipe]:
                self.cycles[pipe] += start_up


def _operation_name(op: Op) -> str:
    """Return the op's spelling, marked if it is the implicit read of a call that is no load."""
    if op.name == "window" and not op.spelling.endswith("load"):
        return f"{op.spelling} (reading)"
    return op.spelling


def estimate_cost(trace: ProgramTrace, chip: Chip, cores: int = 1) -> CostEstimate:
    """Return the cost of a trace on one core, while `cores` share the memory's bandwidth."""
    pricer = OpPricer(chip, trace.spaces, cores)
    breakdown: dict[Hashable, OperationCost] = {}
    kernels: dict[int, _KernelCost] = defaultdict(_KernelCost)
    for op in trace.ops:
        cycles, unpriced = pricer.price(op)
        if not unpriced and not any(cycles.values()):
            continue
        kernels[op.attrs["kernel"]].add(op, cycles)

        # A write is listed with the type of the part that it writes, not of the whole target.
        result_type = op.operands[1].type if op.name == "insert" else op.type
        key = (op.location, op.name, result_type)
        if key not in breakdown:
            name = _operation_name(op)
            breakdown[key] = OperationCost(op.location.line, name, str(result_type), unpriced)
        cost = breakdown[key]
        cost.times += 1
        for pipe, pipe_cycles in cycles.items():
            cost.cycles[pipe] = cost.cycles.get(pipe, 0) + pipe_cycles

    for kernel in kernels.values():
        kernel.add_start_ups(chip["program_costs"])
    return CostEstimate(
        entry=trace.entry.name,
        chip=chip,
        cycles=sum(max(kernel.cycles.values()) for kernel in kernels.values()),
        pipes={pipe: sum(kernel.cycles[pipe] for kernel in kernels.values()) for pipe in PIPES},
        kernels=len(kernels),
        buffers=peak_bytes(trace),
        breakdown=list(breakdown.values()),
    )
