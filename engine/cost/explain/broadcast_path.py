"""Records the conditions that one Broadcast meets on its way through the selector.

The *selector* is the device code that chooses a code path, or *leaf*, from the shapes. Its formula
is run here on named sizes, so that each comparison can be reported both by name and by value.
"""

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

_ZERO_PRICES = [0] * (2 * COUNTERS)
"""A latency and a throughput for each counter. Only the counts are of interest here."""


class BroadcastAxis(NamedTuple):
    """One axis of a normalised shape."""

    extent: int
    kept: bool
    """Whether the source has the same extent. If not, the axis is stretched from an extent of 1."""


class SelectorTest(NamedTuple):
    """One comparison that the selector made."""

    condition: str
    """The comparison in terms of named sizes, such as "L < H"."""
    left: int
    op: str
    right: int
    holds: bool


@dataclass
class SelectorPath:
    """The comparisons made for one Broadcast. The named sizes report to it as the formula runs."""

    sizes: dict[str, int]
    """The value of each named size. L is the last extent, and P, d1 and d0 precede it. V, H and B
    are the lanes in a register, half a register and a block, and z the registers of indices."""
    tests: list[SelectorTest] = field(default_factory=list)
    selecting: int = 0
    """How many of the tests choose the leaf. The later ones choose among its count formulas."""
    formulas: dict[str, str] = field(default_factory=dict)
    """The formula of each counter that is not 0, for one call of the leaf."""

    def decide(self, condition: Condition) -> bool:
        """Evaluate a comparison of named sizes, and record it."""
        assert isinstance(condition, Relation)
        reader = IntegerReader(self.sizes)
        left = reader.read(condition.left)
        right = reader.read(condition.right)
        holds: bool = COMPARISONS[condition.op](left, right)
        # "count > 0" only asks whether an instruction is issued. The device makes no such test.
        is_usage_test = condition.op == ">" and condition.right.value == 0
        if not is_usage_test:
            self.tests.append(
                SelectorTest(
                    condition=str(condition), left=left, op=condition.op, right=right, holds=holds
                )
            )
        return holds

    def dividing(self, dividend: Expr, divisor: Expr) -> None:
        """Ignore a division, because the sizes of a legal query never make a divisor 0."""


def _last_axes(
    element_bytes: int, src: Sequence[int], dst: Sequence[int], const_rank: int
) -> shape.Axes:
    """Return the normalised shape as the kernel holds it, with only its last four axes in full."""
    is_b64 = shape.register_for(element_bytes).is_b64
    axes = shape.fold(src, dst, const_rank)
    if is_b64 and src != dst:
        axes = shape.split_b64(axes)
    return shape.drop_leading_unit(axes, const_rank, is_b64)


def normalise_shape(
    element_bytes: int, src: Sequence[int], dst: Sequence[int], const_rank: int
) -> list[BroadcastAxis]:
    """Return every axis of the shape from which the selector chooses a leaf."""
    axes = _last_axes(element_bytes, src, dst, const_rank)
    last_four = [
        BroadcastAxis(axes.d0, axes.kept0),
        BroadcastAxis(axes.d1, axes.kept1),
        BroadcastAxis(axes.d2, axes.kept2),
        BroadcastAxis(axes.d3, axes.kept3),
    ]
    if axes.rank <= len(last_four):
        return last_four[-axes.rank :]

    # An earlier axis is the last axis of the longest prefix that normalises to that axis's rank.
    last_axis_by_rank = {}
    for length in range(1, len(dst) + 1):
        prefix = shape.fold(src[:length], dst[:length], const_rank)
        last_axis_by_rank[prefix.rank] = BroadcastAxis(prefix.d3, prefix.kept3)
    earlier = list(last_axis_by_rank.values())[: axes.rank - len(last_four)]
    return earlier + last_four


def follow(
    element_bytes: int, src: Sequence[int], dst: Sequence[int], const_rank: int
) -> SelectorPath:
    """Run the selector on a legal query that is not a scalar, a copy or a duplicate."""
    axes = _last_axes(element_bytes, src, dst, const_rank)
    register = shape.register_for(element_bytes)
    path = SelectorPath(
        sizes={
            "L": axes.d3,
            "P": axes.d2,
            "d1": axes.d1,
            "d0": axes.d0,
            "calls": axes.outer,
            "V": register.lanes,
            "H": register.half,
            "B": register.block,
            "z": register.index_registers,
            "bytes": element_bytes,
            "P_kept": int(axes.kept2),
        }
    )

    named: dict[str, Any] = {name: Number(algebra.name(name), path) for name in path.sizes}
    register = register._replace(
        lanes=named["V"],
        half=named["H"],
        block=named["B"],
        index_registers=named["z"],
        is_b8=named["bytes"] == 1,
    )
    axes = axes._replace(
        outer=1,
        d0=named["d0"] if axes.rank > 3 else 1,
        d1=named["d1"] if axes.rank > 2 else 1,
        d2=named["P"],
        d3=named["L"],
        kept2=named["P_kept"] == 1,
    )

    select = selector.select_nlast if axes.kept3 else selector.select_last
    leaf = select(axes, register)
    path.selecting = len(path.tests)
    counts, _ = count_leaf(leaf, axes, register, shape.is_fixed(const_rank), _ZERO_PRICES)
    for name, count in zip(Counts._fields, map(expression, counts), strict=True):
        if count.value != 0:
            path.formulas[name] = str(count)
    return path
