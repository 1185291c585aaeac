"""The `broadcast` model's formula, which checks a query, selects its leaf and costs that leaf."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, branch_on, cdiv
from tilewright.kernels.broadcast import leaves, limits
from tilewright.kernels.broadcast.counts import count_leaf
from tilewright.kernels.broadcast.instructions import Counts, LeafCost, counts, leaf_cost
from tilewright.kernels.broadcast.selector import branch_index, select_last, select_nlast
from tilewright.kernels.broadcast.shape import (
    MAX_LANES,
    Axes,
    Register,
    ShapeSummary,
    drop_leading_unit,
    fold,
    is_fixed,
    outline,
    register_for,
    split_b64,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK

DEPENDS_ON_AXES = -1


class BroadcastCost(NamedTuple):
    """The outputs of the `broadcast` model."""

    status: int
    branch: int
    """The index of the leaf in `leaves.BRANCHES`."""
    helper_calls: int
    """How often the leaf is called. The counts and the cycles include all of the calls."""
    counts: Counts
    cycles: int


@formula
def invalid_result(status: int) -> BroadcastCost:
    """Return the result of a row that has a status and no costs."""
    return BroadcastCost(status=status, branch=0, helper_calls=0, counts=counts(), cycles=0)


@formula
def leaf_result(branch: int, calls: int, head_cycles: int, leaf: LeafCost) -> BroadcastCost:
    """Return the result of a valid row. The head is paid once, however many calls there are."""
    return BroadcastCost(
        status=OK,
        branch=branch,
        helper_calls=calls,
        counts=leaf.counts,
        cycles=head_cycles + leaf.cycles,
    )


@formula
def broadcast(
    element_bytes: int,
    src: Sequence[int],
    dst: Sequence[int],
    const_rank: int,
    scalar: bool,
    vf_head_cycles: int,
    prices: Sequence[int],
) -> BroadcastCost:
    """Return the leaf, the instruction counts and the cycles of broadcasting `src` to `dst`.

    `scalar` says that the source is a scalar, which the device fills in without the routine.
    `vf_head_cycles` is the cost of starting a vector function.
    """
    if not 0 <= vf_head_cycles <= limits.MAX_PRICE:
        return invalid_result(limits.BAD_HEAD_CYCLES)
    if const_rank == ABSENT:
        const_rank = len(dst)
    status = limits.check_query(element_bytes, src, dst, const_rank)
    if status != OK:
        return invalid_result(status)
    shapes = outline(src, dst)
    if not shapes.is_legal:
        return invalid_result(limits.BAD_SHAPE)

    register = register_for(element_bytes)
    result = cost_without_axes(shapes, register, scalar, vf_head_cycles, prices)
    if result.status != DEPENDS_ON_AXES:
        return result
    if not register.is_b64:
        # The device tests whether the last axis is kept before it looks at the other axes.
        branch_on(src[-1] == dst[-1])
    return cost_of_axes(fold(src, dst, const_rank), register, const_rank, vf_head_cycles, prices)


@formula
def cost_without_axes(
    shapes: ShapeSummary,
    register: Register,
    scalar: bool,
    vf_head_cycles: int,
    prices: Sequence[int],
) -> BroadcastCost:
    """Cost a scalar, a copy or a duplicate. For any other case, the status is DEPENDS_ON_AXES."""
    is_copy = not scalar and shapes.is_copy
    lanes_per_element = 2 if register.is_b64 and not is_copy else 1
    total_lanes = shapes.elements * lanes_per_element
    if total_lanes > MAX_LANES:
        return invalid_result(limits.TOO_MANY_ELEMENTS)

    if scalar:
        per_call = counts(scalar_duplicate=cdiv(total_lanes, register.lanes))
        return leaf_result(leaves.SCALAR, 1, vf_head_cycles, leaf_cost(per_call, 1, prices))
    if is_copy:
        per_call = counts(data_copy=1)
        return leaf_result(leaves.COPY, 1, vf_head_cycles, leaf_cost(per_call, 1, prices))
    if not register.is_b64 and shapes.has_one_source_element:
        stores = cdiv(total_lanes, register.lanes)
        if stores > limits.MAX_UINT16:
            return invalid_result(limits.TOO_MANY_DUPLICATE_LOOPS)
        per_call = counts(load_brc=1, store_aligned=stores, update_mask=stores)
        return leaf_result(leaves.DUPLICATE, 1, vf_head_cycles, leaf_cost(per_call, 1, prices))
    return invalid_result(DEPENDS_ON_AXES)


@formula
def cost_of_axes(
    axes: Axes, register: Register, const_rank: int, vf_head_cycles: int, prices: Sequence[int]
) -> BroadcastCost:
    """Finish normalising the folded axes, and then select their leaf and cost it."""
    if register.is_b64:
        axes = split_b64(axes)
    axes = drop_leading_unit(axes, const_rank, register.is_b64)
    status = limits.check_axes(axes)
    if status != OK:
        return invalid_result(status)

    is_fixed_call = is_fixed(const_rank)
    variant = select_nlast(axes, register) if axes.kept3 else select_last(axes, register)
    branch = branch_index(axes, variant, is_fixed_call)
    leaf = count_leaf(variant, axes, register, is_fixed_call, prices)
    return leaf_result(branch, axes.outer, vf_head_cycles, leaf)
