"""Prices one IR op, by the cost rule that the table of operations gives for it."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from tilewright.chips.chip import Chip
from tilewright.cost.explain.query import Query
from tilewright.ir.ops import Op, Value
from tilewright.ir.table import OPERATIONS
from tilewright.kernels.matmul.cost import feed, tile_cycles
from tilewright.kernels.matmul.statuses import MAX_BASE
from tilewright.models.matmul import MATMUL
from tilewright.numerics.formats import Format
from tilewright.pypto.cost.transfers import transfer_cycles
from tilewright.pypto.cost.vector import VectorPricer, register_count
from tilewright.pypto.values import GLOBAL, L0C

PIPES = ("mte2", "mte1", "cube", "vector", "mte3")
_SCALAR_VARIANTS = {
    "Add": "Adds",
    "Sub": "Adds",
    "Mul": "Muls",
    "Max": "Maxs",
    "Min": "Mins",
    "Div": "Duplicate Div",
}
"""The instructions that replace an element-wise one when an operand is a scalar."""


class OpCost(NamedTuple):
    """The cost of running one op once."""

    cycles: Mapping[str, float]
    """The cycles on each pipe that the op uses."""
    unpriced: list[str]
    """The parts of the op that the cycles leave out, or only approximate."""


@lru_cache(maxsize=1024)
def _product_cycles(
    chip: Chip, element: Format, m: int, n: int, k: int
) -> Mapping[str, float] | None:
    """Return the matmul model's cycles for a product as one tile, or None if it is illegal."""
    sizes = {"m": m, "n": n, "k": k, "base_m": m, "base_n": n, "base_k": k, "k_l1": k}
    query = Query(MATMUL, chip, sizes | {"dtype": element.name})
    problem = query.number("problem")
    if problem.status or max(m, n) > MAX_BASE:
        return None
    cycles = tile_cycles(problem, query.number("blocks"), query.run(feed), m, n)
    return {"mte1": cycles.mte1, "cube": cycles.cube}


class OpPricer:
    """A calculator of the costs of one trace's ops, while `cores` share the memory's bandwidth."""

    def __init__(self, chip: Chip, spaces: Mapping[Value, str], cores: int) -> None:
        self._chip = chip
        self._spaces = spaces
        self._cores = cores
        self._vector = VectorPricer(chip)

    def price(self, op: Op) -> OpCost:
        rule = "free" if op.attrs.get("is_free") else OPERATIONS[op.name].cost
        if work := op.attrs.get("unpriced"):
            self._vector.note_unpriced(work)
        if rule == "copy":
            cycles = self._copy(op)
        elif rule == "product":
            cycles = self._product(op)
        else:
            cycles = {"vector": self._vector_cycles(op, rule)}
        return OpCost(cycles, self._vector.take_unpriced())

    def _is_global(self, value: Value) -> bool:
        return self._spaces.get(value, GLOBAL) == GLOBAL

    def _copy(self, op: Op) -> Mapping[str, float]:
        """Price reading or writing a window: a transfer, or a copy within the unified buffer."""
        costs = self._chip["program_costs"]
        whole = op.operands[0]
        is_read = op.name == "window"
        window = op.type if is_read else op.operands[1].type
        if not self._is_global(whole):
            return {"vector": costs["copy_per_byte"] * window.size_bytes + costs["copy_head"]}
        pipe = "mte2" if is_read else "mte3"
        return {pipe: transfer_cycles(costs, whole.type, window, self._cores, is_load=is_read)}

    def _product(self, op: Op) -> Mapping[str, float]:
        left = op.operands[0].type
        *batch, m, k = left.shape
        cycles = _product_cycles(self._chip, left.element, m, op.type.shape[-1], k)
        if cycles is None:
            self._vector.note_unpriced(f"a product of {left}, which the cube does not take")
            return {"mte1": 0, "cube": 0}
        return {pipe: each * math.prod(batch) for pipe, each in cycles.items()}

    def _vector_cycles(self, op: Op, rule: str) -> float:
        vector = self._vector
        match rule:
            case "free":
                return 0
            case "unpriced":
                vector.note_unpriced(f"{op.name} (counted as 1 cycle)")
                return 1
            case "fill":
                if not op.type.shape or self._is_global(op.result):
                    return 0
                return vector.broadcast(op.type.element, None, op.type.shape)
            case "broadcast":
                return self._broadcast_operands(op)
            case "cast":
                if self._spaces[op.result] == L0C:
                    vector.note_unpriced("narrowing a product as it is stored")
                    return 0
                return vector.cast(op.operands[0].type.element, op.type.element, op.type.size)
            case "reduce":
                tile = op.operands[0].type
                return vector.reduce(
                    op.attrs["combine"], tile.element, tile.shape, op.attrs["axis"]
                )
            case "compare":
                return self._elementwise(op, op.attrs["test"].title())
            case "select":
                return self._elementwise(op, "CompareScalarNE Select")
            case _:
                return self._elementwise(op, rule)  # Any other rule lists its instructions.

    def _broadcast_operands(self, op: Op) -> int:
        """Return the cycles to bring each operand but a scalar to the shape of the result."""
        return sum(
            self._vector.broadcast(operand.type.element, operand.type.shape, op.type.shape)
            for operand in op.operands
            if operand.type.shape not in ((), op.type.shape)
        )

    def _elementwise(self, op: Op, instructions: str) -> int:
        """Return the cycles of an op that issues each of `instructions` once for each register."""
        if any(not operand.type.shape for operand in op.operands):
            instructions = _SCALAR_VARIANTS.get(instructions, instructions)
        is_select = op.name == "select"
        data = op.operands[1] if is_select else op.operands[0]  # A select starts with its mask.
        element = data.type.element

        registers = register_count(op.type.size, element)
        counts: dict[tuple[str, Format | str], int] = {
            (name, element): registers for name in instructions.split()
        }
        if is_select:
            counts["Duplicate", element] = len(op.operands)
        return self._broadcast_operands(op) + self._vector.function(counts)
