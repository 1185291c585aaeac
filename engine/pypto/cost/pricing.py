"""One op's cycles on each pipe, by the rule that the table of operations names for it."""

from collections.abc import Mapping
from functools import lru_cache

from tilewright.chips.chip import Chip
from tilewright.cost.explain.query import Query
from tilewright.ir.ops import Op, Value
from tilewright.ir.table import OPERATIONS
from tilewright.kernels.matmul.cost import feed, tile_cycles
from tilewright.kernels.matmul.statuses import MAX_BASE
from tilewright.models.matmul import MATMUL
from tilewright.numerics.formats import Format
from tilewright.pypto.builder import GLOBAL
from tilewright.pypto.cost.transfers import transfer
from tilewright.pypto.cost.vector import VectorPricer

PIPES = ("mte2", "mte1", "cube", "vector", "mte3")
_WITH_SCALAR = {
    "Add": "Adds",
    "Sub": "Adds",
    "Mul": "Muls",
    "Max": "Maxs",
    "Min": "Mins",
    "Div": "Duplicate Div",
}
Cycles = dict[str, float]


@lru_cache(maxsize=1024)
def _product(chip: Chip, element: Format, m: int, n: int, k: int) -> tuple[int, int] | None:
    """The matmul model's MTE1 and cube terms, for the whole product as one instruction."""
    sizes = {"m": m, "n": n, "k": k, "base_m": m, "base_n": n, "base_k": k, "k_l1": k}
    query = Query(MATMUL, chip, sizes | {"dtype": element.name})
    if query.number("problem").status or max(m, n) > MAX_BASE:
        return None
    spent = tile_cycles(query.number("problem"), query.number("blocks"), query.run(feed), m, n)
    return spent.mte1, spent.cube


class Pricer:
    def __init__(self, chip: Chip, spaces: Mapping[Value, str], cores: int) -> None:
        self._chip, self._spaces, self._cores = chip, spaces, cores
        self._vector = VectorPricer(chip)

    def price(self, op: Op) -> tuple[Cycles, list[str]]:
        """And what is unpriced in it."""
        self._vector.unpriced.clear()
        rule = "free" if op.attrs.get("is_free") else OPERATIONS[op.name].cost
        cycles = getattr(self, f"_{rule}")(op) if rule.islower() else self._elementwise(op, rule)
        return cycles if isinstance(cycles, dict) else {"vector": cycles}, list(
            self._vector.unpriced
        )

    def _is_global(self, value: Value) -> bool:
        return self._spaces.get(value, GLOBAL) == GLOBAL

    def _free(self, op: Op) -> float:
        return 0

    def _unpriced(self, op: Op) -> float:
        self._vector.note(f"{op.name}, at the vendor's nominal 1 cycle")
        return 1

    def _stretched(self, op: Op) -> int:
        smaller = [x.type for x in op.operands if x.type.shape and x.type.shape != op.type.shape]
        return sum(self._vector.broadcast(x.element, x.shape, op.type.shape) for x in smaller)

    def _elementwise(self, op: Op, apis: str, **once: int) -> float:
        if not all(operand.type.shape for operand in op.operands):
            apis = _WITH_SCALAR.get(apis, apis)
        element = op.operands[op.name == "select"].type.element
        return self._stretched(op) + self._vector.each_register(apis, element, op.type.size, **once)

    def _compare(self, op: Op) -> float:
        return self._elementwise(op, op.attrs["test"].title())

    def _select(self, op: Op) -> float:
        return self._elementwise(op, "CompareScalarNE Select", Duplicate=len(op.operands))

    def _broadcast(self, op: Op) -> float:
        return self._stretched(op)

    def _fill(self, op: Op) -> float:
        is_tile = op.type.shape and not self._is_global(op.result)
        return self._vector.broadcast(op.type.element, None, op.type.shape) if is_tile else 0

    def _cast(self, op: Op) -> float:
        if self._spaces[op.result] == "L0C":
            self._vector.note("narrowing a product as it is stored")
            return 0
        return self._vector.cast(op.operands[0].type.element, op.type.element, op.type.size)

    def _reduce(self, op: Op) -> float:
        element, shape, _ = op.operands[0].type
        return self._vector.reduce(op.attrs["combine"], element, shape, op.attrs["axis"])

    def _copy(self, op: Op) -> float | Cycles:
        is_read, costs = op.name == "window", self._chip["program_costs"]
        whole, part = op.operands[0].type, op.type if is_read else op.operands[1].type
        if not self._is_global(op.operands[0]):
            return costs["copy_per_byte"] * part.size_bytes + costs["copy_head"]  # type: ignore[no-any-return]
        sizes = whole.shape, part.shape, part.element.bits // 8, self._cores
        return {"mte2" if is_read else "mte3": transfer(costs, is_read, *sizes)}

    def _product(self, op: Op) -> Cycles:
        element, (m, k), _ = op.operands[0].type
        spent = _product(self._chip, element, m, op.type.shape[1], k)
        if spent is None:
            self._vector.note(f"a product of {op.operands[0].type}, which the cube does not take")
        return dict(zip(("mte1", "cube"), spent or (0, 0), strict=True))
