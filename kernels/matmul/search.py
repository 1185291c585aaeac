"""What a search for matmul's best tiling needs: the candidates, and ways to skip some of them.

`tilewright.models.tilings.Tilings` describes the role of each kind of function.
"""

from tilewright.kernels.arithmetic import LARGEST, align_up_pow2, cdiv, quotient
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.blocks import Blocks, CoreShare, is_base, is_extent
from tilewright.kernels.matmul.budgets import (
    FULL_LOAD_A,
    FULL_LOAD_B,
    FULL_LOADS,
    NO_FULL_LOAD,
    l0_used,
    l0c_used,
    l1_used,
    staging,
)
from tilewright.kernels.matmul.cost import KLoop, kernel_us, timeline
from tilewright.kernels.matmul.problem import MatmulProblem
from tilewright.kernels.matmul.statuses import MAX_EXTENT, OVERFLOW
from tilewright.kernels.status import OK
from tilewright.kernels.steps import Steps, doublings, label_codes, multiples

MAX_SIDE = 512
"""The largest `base_m` or `base_n` that is tried by default."""
MAX_STEPS_PER_LOAD = 8
"""The largest `k_l1` that is tried by default, as a multiple of `base_k`."""
MAX_BUFFERS = 4
"""The most copies that any buffer can validly have."""

# The default candidates.


@formula
def base_ms(problem: MatmulProblem) -> Steps:
    """Return the aligned values of `base_m`, up to MAX_SIDE or the first that covers `m`."""
    return multiples(problem.um, min(MAX_SIDE, align_up_pow2(problem.m, problem.um)))


@formula
def base_ns(problem: MatmulProblem) -> Steps:
    """Return the aligned values of `base_n`, up to MAX_SIDE or the first that covers `n`."""
    return multiples(problem.un, min(MAX_SIDE, align_up_pow2(problem.n, problem.un)))


@formula
def split_ks(problem: MatmulProblem) -> Steps:
    """Return every number of slices from 1 to the number of cores."""
    return multiples(1, problem.chip.cores)


@formula
def tail_splits() -> Steps:
    """Return false and true."""
    return label_codes(2)


@formula
def full_loads() -> Steps:
    """Return every choice of `full_load`."""
    return label_codes(len(FULL_LOADS))


@formula
def l0c_buffer_counts() -> Steps:
    """Return 1 and 2."""
    return multiples(1, 2)


@formula
def base_ks(problem: MatmulProblem) -> Steps:
    """Return the unit of `base_k` times each power of two, up to the first that covers `k`."""
    return doublings(problem.uk, 2 * align_up_pow2(problem.k, problem.uk) - 1)


@formula
def k_l1s(base_k: int) -> Steps:
    """Return the first MAX_STEPS_PER_LOAD multiples of `base_k`."""
    return Steps(first=base_k, step=base_k, size=MAX_STEPS_PER_LOAD)


@formula
def scale_step_counts(problem: MatmulProblem) -> Steps:
    """Return 1, 2, 4 and 8 for an MX type, and only 1 for a type that has no scales."""
    return doublings(1, 8 if problem.operands.is_mx else 1)


# Tests that rule candidates out as illegal. Each holds for any value of the fields that it omits.


@formula
def refusal(problem: MatmulProblem) -> int:
    """Return the status that rules out every tiling of the problem, or OK."""
    if problem.status != OK:
        return problem.status
    return OVERFLOW if problem.dram_bytes == LARGEST else OK


@formula
def tile_overfills_l0c(problem: MatmulProblem, base_m: int, base_n: int) -> bool:
    """Return whether a tile is invalid, or too large for L0C even with a single buffer."""
    if not (is_base(base_m) and is_base(base_n)):
        return True
    return l0c_used(problem, base_m, base_n, 1) > problem.chip.buffers.l0c_bytes


@formula
def slices_outnumber_cores(problem: MatmulProblem, blocks: Blocks) -> bool:
    """Return whether splitting K makes more jobs than there are cores."""
    return blocks.split_k > 1 and blocks.jobs > problem.chip.cores


@formula
def blocks_are_illegal(blocks: Blocks) -> bool:
    return blocks.status != OK


@formula
def cannot_load_fully(problem: MatmulProblem, blocks: Blocks, full_load: int) -> bool:
    """Return whether there is a full load that is illegal even with the smallest other loads."""
    if full_load == NO_FULL_LOAD:
        return False
    min_l1_bytes = l1_used(problem, blocks, full_load, problem.uk, 1, 1)
    return blocks.split_k > 1 or problem.batch > 1 or min_l1_bytes > problem.chip.buffers.l1_bytes


@formula
def overfills_l0c(problem: MatmulProblem, blocks: Blocks, l0c_buffers: int) -> bool:
    """Return whether `l0c_buffers` copies of the tile are too large for L0C."""
    used_bytes = l0c_used(problem, blocks.base_m, blocks.base_n, l0c_buffers)
    return used_bytes > problem.chip.buffers.l0c_bytes


@formula
def overfills_l0(problem: MatmulProblem, blocks: Blocks, base_k: int, l0_buffers: int) -> bool:
    """Return whether the operands of a step are too large for L0A or L0B."""
    capacities = problem.chip.buffers
    return (
        l0_used(problem, blocks.base_m, base_k, l0_buffers) > capacities.l0a_bytes
        or l0_used(problem, blocks.base_n, base_k, l0_buffers) > capacities.l0b_bytes
    )


@formula
def overfills_l1(
    problem: MatmulProblem, blocks: Blocks, full_load: int, k_l1: int, l1_buffers: int
) -> bool:
    """Return whether the loads are invalid, or too large for L1."""
    if not (is_extent(k_l1) and 1 <= l1_buffers <= MAX_BUFFERS):
        return True
    return footprint(problem, blocks, full_load, k_l1, l1_buffers) > problem.chip.buffers.l1_bytes


# Lower bounds, which rule candidates out as too slow or too large.


@formula
def footprint(
    problem: MatmulProblem, blocks: Blocks, full_load: int, k_l1: int, l1_buffers: int
) -> int:
    """Return a lower bound on `l1_used`, which is its value when `scale_steps` is 1."""
    return l1_used(problem, blocks, full_load, k_l1, l1_buffers, 1)


@formula
def max_depth(problem: MatmulProblem, capacity_bytes: int, rows: int, buffers: int) -> int:
    """Return an upper bound on the depth at which `buffers` copies of `rows` rows fit a buffer."""
    valid_buffers = min(max(buffers, 1), MAX_BUFFERS)
    # No valid depth takes more bytes than this cap, which keeps the count of bits within int64.
    row_bytes = min(quotient(capacity_bytes, rows * valid_buffers), MAX_EXTENT * 8)
    return max(1, quotient(row_bytes * 8, problem.operands.bits))


@formula
def ideal_time(
    problem: MatmulProblem,
    blocks: Blocks,
    share: CoreShare,
    full_load: int,
    l1_buffers: int,
    l0_buffers: int,
) -> tuple[float, int]:
    """Return lower bounds on `total_us` and `cycles` for any staging of these blocks.

    The bounds are the cost of an ideal K loop, which need not exist. The slice moves in one piece,
    which has the least padding, but pays the heads of the fewest loads and steps that the buffers
    allow. The first load is empty, every buffer is double, and nothing stalls. No term of a real
    timeline can be lower.
    """
    capacities = problem.chip.buffers
    max_base_k = min(
        max_depth(problem, capacities.l0a_bytes, blocks.base_m, l0_buffers),
        max_depth(problem, capacities.l0b_bytes, blocks.base_n, l0_buffers),
    )
    streamed_a_rows = 0 if full_load == FULL_LOAD_A else blocks.base_m
    streamed_b_rows = 0 if full_load == FULL_LOAD_B else blocks.base_n
    max_k_l1 = max_depth(
        problem, capacities.l1_bytes, streamed_a_rows + streamed_b_rows, l1_buffers
    )
    scale_loads = 1 if problem.operands.is_mx else 0

    ideal_loop = KLoop(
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
        earlier_loads=0,
        last_depth=blocks.ks,
        first_depth=0,
        loads=cdiv(blocks.ks, max_k_l1) + scale_loads,
        steps=cdiv(blocks.ks, max_base_k),
    )
    cycles = timeline(problem, blocks, share, ideal_loop).cycles
    if cycles == LARGEST:
        cycles = 0  # An overflow gives no bound.
    return kernel_us(problem, cycles), cycles
