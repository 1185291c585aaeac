"""The bytes that a tiling takes of each buffer, called its *budgets*, and the rules on a tiling.

Every buffer is charged at the size that the tiling asks for, even if the problem is smaller.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    LARGEST,
    align_up,
    align_up_pow2,
    quotient,
    saturating_add,
    saturating_mul,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul import statuses
from tilewright.kernels.matmul.blocks import Blocks, is_extent
from tilewright.kernels.matmul.problem import (
    ACCUMULATOR_BYTES,
    CUBE_SIDE,
    MatmulProblem,
    data_bytes,
    scale_bytes,
)
from tilewright.kernels.matmul.statuses import MAX_SCALE_STEPS
from tilewright.kernels.status import OK

FULL_LOADS = ("none", "a", "b")
"""The labels of `full_load`, which names the operand that stays in L1 as a whole."""
NO_FULL_LOAD, FULL_LOAD_A, FULL_LOAD_B = range(len(FULL_LOADS))


class Staging(NamedTuple):
    """The checked part of a tiling that says how the operands pass through L1 and L0."""

    status: int
    base_k: int
    """The depth of one step of the cube."""
    k_l1: int
    """The depth of one load into L1."""
    l1_buffers: int
    l0_buffers: int
    l0c_buffers: int
    scale_steps: int
    """The number of loads whose MX scales are loaded together."""
    full_load: int
    """An index into FULL_LOADS."""
    unit_flag: bool
    """Whether fixpipe may start to write a tile while the cube is still finishing it."""


class L1Usage(NamedTuple):
    """What a tiling keeps in L1. The operands' sizes include their MX scales."""

    a_bytes: int
    b_bytes: int
    bias_bytes: int


class UbUsage(NamedTuple):
    """What the epilogue keeps in the unified buffer of one vector core."""

    resident_bytes: int
    """The core's half of the output tile, or 0 if the tile passes through global memory."""
    stage_row_bytes: int
    """One row of each tensor that the epilogue reads from global memory, and of its output."""


class Budgets(NamedTuple):
    """The bytes that a tiling takes of each buffer."""

    l0a_used: int
    l0b_used: int
    l0c_used: int
    l1_used: int
    ub_used: int
    """The least that the epilogue needs, which is when it stages one row at a time."""
    stage_rows: int
    """The number of rows that the epilogue has room to stage at once."""
    workspace_bytes: int
    """The global memory through which results pass on their way to the vector cores."""


@formula
def staging(
    base_k: int,
    k_l1: int,
    l1_buffers: int,
    l0_buffers: int,
    l0c_buffers: int,
    scale_steps: int,
    full_load: int,
    unit_flag: bool,
) -> Staging:
    """Check that each of these values is in its range, and gather them in one record."""
    status = OK
    if not is_extent(base_k):
        status = statuses.BAD_BASE_K
    elif not is_extent(k_l1):
        status = statuses.BAD_K_L1
    elif l1_buffers != 1 and l1_buffers != 2 and l1_buffers != 4:
        status = statuses.BAD_L1_BUFFERS
    elif not 1 <= l0_buffers <= 2:
        status = statuses.BAD_L0_BUFFERS
    elif not 1 <= l0c_buffers <= 2:
        status = statuses.BAD_L0C_BUFFERS
    elif not 1 <= scale_steps <= MAX_SCALE_STEPS:
        status = statuses.BAD_SCALE_STEPS

    if status != OK:
        # Ones keep the later arithmetic safe.
        base_k = k_l1 = l1_buffers = l0_buffers = l0c_buffers = scale_steps = 1
    return Staging(
        status=status,
        base_k=base_k,
        k_l1=k_l1,
        l1_buffers=l1_buffers,
        l0_buffers=l0_buffers,
        l0c_buffers=l0c_buffers,
        scale_steps=scale_steps,
        full_load=full_load + 0,  # Adding 0 makes numba widen the label's code to int64.
        unit_flag=unit_flag,
    )


@formula
def l0_used(problem: MatmulProblem, rows: int, base_k: int, l0_buffers: int) -> int:
    """Return the bytes used of L0A if `rows` is `base_m`, or of L0B if it is `base_n`."""
    return l0_buffers * rows * data_bytes(problem.operands, base_k)


@formula
def l0c_used(problem: MatmulProblem, base_m: int, base_n: int, l0c_buffers: int) -> int:
    """Return the bytes of L0C that the accumulators take."""
    row_unit = problem.chip.buffers.int8_l0c_rows if problem.operands.is_int8 else CUBE_SIDE
    return l0c_buffers * align_up(base_m, row_unit) * base_n * ACCUMULATOR_BYTES


@formula
def l1_parts(
    problem: MatmulProblem,
    blocks: Blocks,
    full_load: int,
    k_l1: int,
    l1_buffers: int,
    scale_steps: int,
) -> L1Usage:
    """Return the bytes of L1 that A, B and the bias each take."""
    operands = problem.operands
    scale_buffers = min(l1_buffers, 2)
    scale_row_bytes = scale_buffers * scale_bytes(operands, k_l1 * scale_steps)
    streamed_row_bytes = l1_buffers * data_bytes(operands, k_l1) + scale_row_bytes
    a_bytes = blocks.base_m * streamed_row_bytes
    b_bytes = blocks.base_n * streamed_row_bytes

    if full_load != NO_FULL_LOAD:
        padded_k = align_up_pow2(problem.k, problem.uk)
        whole_row_bytes = data_bytes(operands, padded_k) + scale_bytes(operands, problem.k)
        if full_load == FULL_LOAD_A:
            a_bytes = saturating_mul(align_up_pow2(problem.m, problem.um), whole_row_bytes)
        else:
            b_bytes = saturating_mul(align_up_pow2(problem.n, problem.un), whole_row_bytes)

    bias_bytes = l1_buffers * blocks.base_n * ACCUMULATOR_BYTES if operands.bias else 0
    return L1Usage(a_bytes=a_bytes, b_bytes=b_bytes, bias_bytes=bias_bytes)


@formula
def l1_used(
    problem: MatmulProblem,
    blocks: Blocks,
    full_load: int,
    k_l1: int,
    l1_buffers: int,
    scale_steps: int,
) -> int:
    """Return the bytes of L1 that a tiling takes in all, or LARGEST if that overflows."""
    usage = l1_parts(problem, blocks, full_load, k_l1, l1_buffers, scale_steps)
    return saturating_add(saturating_add(usage.a_bytes, usage.b_bytes), usage.bias_bytes)


@formula
def rows_per_vector_core(blocks: Blocks) -> int:
    """Return the rows of a tile that each of a cube core's two vector cores takes."""
    return (blocks.base_m + 1) // 2


@formula
def ub_parts(problem: MatmulProblem, blocks: Blocks) -> UbUsage:
    """Return what the epilogue keeps in a unified buffer, if the vector cores are in use."""
    tile_row_bytes = blocks.base_n * ACCUMULATOR_BYTES
    resident_bytes = rows_per_vector_core(blocks) * tile_row_bytes if blocks.parts == 0 else 0
    staged_tensors = problem.vec_inputs + 1 + blocks.parts
    return UbUsage(resident_bytes=resident_bytes, stage_row_bytes=staged_tensors * tile_row_bytes)


@formula
def budgets(problem: MatmulProblem, blocks: Blocks, staging: Staging) -> Budgets:
    """Return the bytes that a tiling takes of each buffer."""
    ub_used = 0
    stage_rows = 0
    workspace_bytes = 0
    if blocks.uses_vectors:
        ub = ub_parts(problem, blocks)
        ub_used = ub.resident_bytes + ub.stage_row_bytes
        free_bytes = max(0, problem.chip.buffers.ub_bytes - ub.resident_bytes)
        stage_rows = min(rows_per_vector_core(blocks), quotient(free_bytes, ub.stage_row_bytes))
        outputs = saturating_mul(problem.m * problem.n, problem.batch)
        workspace_bytes = saturating_mul(outputs, blocks.parts * ACCUMULATOR_BYTES)

    return Budgets(
        l0a_used=l0_used(problem, blocks.base_m, staging.base_k, staging.l0_buffers),
        l0b_used=l0_used(problem, blocks.base_n, staging.base_k, staging.l0_buffers),
        l0c_used=l0c_used(problem, blocks.base_m, blocks.base_n, staging.l0c_buffers),
        l1_used=l1_used(
            problem,
            blocks,
            staging.full_load,
            staging.k_l1,
            staging.l1_buffers,
            staging.scale_steps,
        ),
        ub_used=ub_used,
        stage_rows=stage_rows,
        workspace_bytes=workspace_bytes,
    )


@formula
def is_multiple(x: int, unit: int) -> bool:
    """Return `x % unit == 0`, without a division if `unit` is a power of two."""
    return align_up(x, unit) == x


@formula
def check_tiling(problem: MatmulProblem, blocks: Blocks, staging: Staging, used: Budgets) -> int:
    """Return the status of the first rule that a row breaks, or OK."""
    # Values out of range and overflows come first, because such a row has no valid budgets.
    for status in (problem.status, blocks.status, staging.status):
        if OK < status < statuses.DTYPE:
            return status
    if max(used.l1_used, used.workspace_bytes) == LARGEST:
        return statuses.OVERFLOW

    if problem.status != OK:
        return problem.status
    if staging.base_k & (problem.uk - 1) or not is_multiple(staging.k_l1, staging.base_k):
        return statuses.ALIGN
    if blocks.status != OK:
        return blocks.status
    if blocks.split_k > 1 and staging.full_load != NO_FULL_LOAD:
        return statuses.SPLIT_K

    capacities = problem.chip.buffers
    if used.l0a_used > capacities.l0a_bytes:
        return statuses.L0A
    if used.l0b_used > capacities.l0b_bytes:
        return statuses.L0B
    if used.l0c_used > capacities.l0c_bytes:
        return statuses.L0C
    if problem.operands.bias and blocks.base_n > capacities.bias_max_n:
        return statuses.BIAS
    if used.l1_used > capacities.l1_bytes:
        return statuses.L1
    if used.ub_used > capacities.ub_bytes:
        return statuses.UB
    if problem.batch > 1 and staging.full_load != NO_FULL_LOAD:
        return statuses.FULL_LOAD
    return OK
