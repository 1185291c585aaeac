"""Matmul's default tilings, and what a search may skip among them."""

from tilewright.kernels.arithmetic import LARGEST, pieces, quotient
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.blocks import Blocks, Share, is_base, is_extent
from tilewright.kernels.matmul.budgets import (
    FULL_LOADS,
    NONE,
    A,
    B,
    l0_used,
    l0c_used,
    l1_used,
    staging,
)
from tilewright.kernels.matmul.cost import Feed, timeline, total_time
from tilewright.kernels.matmul.problem import MatmulProblem, up
from tilewright.kernels.matmul.statuses import MAX_EXTENT, OVERFLOW
from tilewright.kernels.status import OK
from tilewright.kernels.steps import Steps, doublings, labels, multiples

MAX_SIDE = 512
MAX_STEPS_A_LOAD = 8


@formula
def refusal(problem: MatmulProblem) -> int:
    return problem.status or (OVERFLOW if problem.dram_bytes == LARGEST else OK)


@formula
def base_ms(problem: MatmulProblem) -> Steps:
    return multiples(problem.um, min(MAX_SIDE, up(problem.m, problem.um)))


@formula
def base_ns(problem: MatmulProblem) -> Steps:
    return multiples(problem.un, min(MAX_SIDE, up(problem.n, problem.un)))


@formula
def split_ks(problem: MatmulProblem) -> Steps:
    return multiples(1, problem.chip.cores)


@formula
def tail_splits() -> Steps:
    return labels(2)


@formula
def full_loads() -> Steps:
    return labels(len(FULL_LOADS))


@formula
def l0c_buffer_counts() -> Steps:
    return multiples(1, 2)


@formula
def base_ks(problem: MatmulProblem) -> Steps:
    return doublings(problem.uk, 2 * up(problem.k, problem.uk) - 1)


@formula
def k_l1s(base_k: int) -> Steps:
    return Steps(first=base_k, step=base_k, size=MAX_STEPS_A_LOAD)


@formula
def scale_step_counts(problem: MatmulProblem) -> Steps:
    return doublings(1, 8 if problem.operands.is_mx else 1)


@formula
def tile_overfills_l0c(problem: MatmulProblem, base_m: int, base_n: int) -> bool:
    if not (is_base(base_m) and is_base(base_n)):
        return True
    return l0c_used(problem, base_m, base_n, 1) > problem.chip.buffers.l0c_bytes


@formula
def slices_outnumber_cores(problem: MatmulProblem, blocks: Blocks) -> bool:
    return blocks.split_k > 1 and blocks.jobs > problem.chip.cores


@formula
def blocks_are_illegal(blocks: Blocks) -> bool:
    return blocks.status != OK


@formula
def cannot_load_fully(problem: MatmulProblem, blocks: Blocks, full_load: int) -> bool:
    if full_load == NONE:
        return False
    least = l1_used(problem, blocks, full_load, problem.uk, 1, 1)
    return blocks.split_k > 1 or problem.batch > 1 or least > problem.chip.buffers.l1_bytes


@formula
def overfills_l0c(problem: MatmulProblem, blocks: Blocks, l0c_buffers: int) -> bool:
    used = l0c_used(problem, blocks.base_m, blocks.base_n, l0c_buffers)
    return used > problem.chip.buffers.l0c_bytes


@formula
def overfills_l0(problem: MatmulProblem, blocks: Blocks, base_k: int, l0_buffers: int) -> bool:
    limits = problem.chip.buffers
    return (
        l0_used(problem, blocks.base_m, base_k, l0_buffers) > limits.l0a_bytes
        or l0_used(problem, blocks.base_n, base_k, l0_buffers) > limits.l0b_bytes
    )


@formula
def overfills_l1(
    problem: MatmulProblem, blocks: Blocks, full_load: int, k_l1: int, l1_buffers: int
) -> bool:
    if not (is_extent(k_l1) and 1 <= l1_buffers <= 4):
        return True
    return footprint(problem, blocks, full_load, k_l1, l1_buffers) > problem.chip.buffers.l1_bytes


@formula
def footprint(
    problem: MatmulProblem, blocks: Blocks, full_load: int, k_l1: int, l1_buffers: int
) -> int:
    """A lower bound on `l1_used`. Loading more MX scales at once only adds to it."""
    return l1_used(problem, blocks, full_load, k_l1, l1_buffers, 1)


@formula
def deepest(problem: MatmulProblem, capacity: int, rows: int, buffers: int) -> int:
    """An upper bound on the elements of K that `buffers` copies of `rows` rows can hold."""
    row_bytes = min(quotient(capacity, rows * min(max(buffers, 1), 4)), MAX_EXTENT * 8)
    return max(1, quotient(row_bytes * 8, problem.operands.bits))


@formula
def ideal_time(
    problem: MatmulProblem,
    blocks: Blocks,
    share: Share,
    full_load: int,
    l1_buffers: int,
    l0_buffers: int,
) -> tuple[float, int]:
    """Lower bounds on `total_us` and `cycles` for any staging of these blocks.

    It is the cost of a staging that need not exist. K moves in one piece, which pads least, yet
    pays only the fewest loads and steps that the buffers allow. The first load is empty, every
    buffer is double, and nothing stalls. No term of the timeline can be lower.
    """
    limits, rows, columns = problem.chip.buffers, blocks.base_m, blocks.base_n
    base_k = min(
        deepest(problem, limits.l0a_bytes, rows, l0_buffers),
        deepest(problem, limits.l0b_bytes, columns, l0_buffers),
    )
    streamed = (0 if full_load == A else rows) + (0 if full_load == B else columns)
    loads = pieces(blocks.ks, deepest(problem, limits.l1_bytes, streamed, l1_buffers))
    scale_loads = 1 if problem.operands.is_mx else 0
    ideal = Feed(
        staging=staging(
            base_k=1,
            k_l1=1,
            l1_buffers=2,
            l0_buffers=2,
            l0c_buffers=2,
            scale_steps=1,
            full_load=full_load,
            unit_flag=True,
        ),
        full_loads=0,
        last_depth=blocks.ks,
        first_depth=0,
        loads=loads + scale_loads,
        steps=pieces(blocks.ks, base_k),
    )
    cycles = timeline(problem, blocks, share, ideal).cycles
    cycles = 0 if cycles == LARGEST else cycles
    return total_time(problem, cycles), cycles
