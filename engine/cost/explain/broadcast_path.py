"""The way that one Broadcast takes through the selector, noted while the kernel's code runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilewright.core.comparisons import COMPARISONS
from tilewright.cost.symbolic import algebra
from tilewright.cost.symbolic.algebra import Condition, Expr, Relation
from tilewright.cost.symbolic.readers import IntegerReader
from tilewright.cost.symbolic.values import Number, expression
from tilewright.kernels.broadcast import selector, shape
from tilewright.kernels.broadcast.counts import count_leaf
from tilewright.kernels.broadcast.instructions import COUNTERS, Counts


class BroadcastAxis(NamedTuple):
    extent: int
    kept: bool


class Test(NamedTuple):
    condition: str
    left: int
    op: str
    right: int
    holds: bool


@dataclass
class SelectorPath:
    """Sizes go by their names in the manual: L is the last extent, P the one before, and so on."""

    sizes: dict[str, int]
    tests: list[Test] = field(default_factory=list)
    selecting: int = 0
    """How many of the tests choose the leaf. The others choose among its count formulas."""
    formulas: dict[str, str] = field(default_factory=dict)

    def decide(self, condition: Condition) -> bool:
        assert isinstance(condition, Relation)
        left, right = map(IntegerReader(self.sizes).read, (condition.left, condition.right))
        holds: bool = COMPARISONS[condition.op](left, right)
        if (condition.op, condition.right.value) != (">", 0):  # that only asks if a count is used
            self.tests.append(Test(str(condition), left, condition.op, right, holds))
        return holds

    def dividing(self, dividend: Expr, divisor: Expr) -> None:
        pass


def _axes(size: int, src: Sequence[int], dst: Sequence[int], const_rank: int) -> shape.Axes:
    is_b64 = shape.register_for(size).is_b64
    axes = shape.normalise(src, dst, const_rank, is_b64 and src != dst)
    return shape.drop_leading_unit(axes, const_rank, is_b64)


def normalised(
    size: int, src: Sequence[int], dst: Sequence[int], const_rank: int
) -> list[BroadcastAxis]:
    """The whole shape. The kernel keeps only four axes, so the others are read off its prefixes."""
    early = {}
    for length in range(1, len(dst) + 1):
        prefix = shape.normalise(src[:length], dst[:length], const_rank, False)
        early[prefix.rank] = BroadcastAxis(prefix.d3, prefix.kept3)
    axes = _axes(size, src, dst, const_rank)
    last = [*map(BroadcastAxis, axes[3:7], axes[7:])]
    return [*list(early.values())[: max(0, axes.rank - len(last))], *last[-axes.rank :]]


def follow(size: int, src: Sequence[int], dst: Sequence[int], const_rank: int) -> SelectorPath:
    """For a legal query that is neither a scalar, a copy nor a duplicate."""
    axes, register = _axes(size, src, dst, const_rank), shape.register_for(size)
    sizes = {"L": axes.d3, "P": axes.d2, "d1": axes.d1, "d0": axes.d0, "calls": axes.outer}
    sizes |= {"V": register.lanes, "H": register.half, "B": register.block}
    sizes |= {"z": register.index_registers, "bytes": size, "P_kept": int(axes.kept2)}
    path = SelectorPath(sizes)
    named: dict[str, Any] = {name: Number(algebra.name(name), path) for name in sizes}
    register = register._replace(lanes=named["V"], half=named["H"], block=named["B"])
    register = register._replace(index_registers=named["z"], is_b8=named["bytes"] == 1)
    axes = axes._replace(d3=named["L"], d2=named["P"], kept2=named["P_kept"] == 1, outer=1)
    axes = axes._replace(
        d1=named["d1"] if axes.rank > 2 else 1, d0=named["d0"] if axes.rank > 3 else 1
    )

    ending = (selector.select_nlast if axes.kept3 else selector.select_last)(axes, register)
    path.selecting = len(path.tests)
    totals, _ = count_leaf(ending, axes, register, shape.is_fixed(const_rank), [0] * 2 * COUNTERS)
    counts = zip(Counts._fields, map(expression, totals), strict=True)
    path.formulas = {name: str(count) for name, count in counts if count.value != 0}
    return path
