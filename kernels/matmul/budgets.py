"""What a tiling takes of each buffer, and the first rule that it breaks."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import LARGEST, capped_product, capped_sum, padded, quotient
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul import statuses
from tilewright.kernels.matmul.blocks import Blocks, is_extent
from tilewright.kernels.matmul.problem import (
    ACCUMULATOR_BYTES,
    CUBE_SIDE,
    MatmulProblem,
    data_bytes,
    scale_bytes,
    up,
)
from tilewright.kernels.matmul.statuses import MAX_SCALE_STEPS
from tilewright.kernels.status import OK

FULL_LOADS = ("none", "a", "b")
NONE, A, B = range(3)


class Staging(NamedTuple):
    """How K is fed to the cube."""

    status: int
    base_k: int
    k_l1: int
    l1_buffers: int
    l0_buffers: int
    l0c_buffers: int
    scale_steps: int
    full_load: int
    unit_flag: bool


class Budgets(NamedTuple):
    l0a_used: int
    l0b_used: int
    l0c_used: int
    l1_used: int
    ub_used: int
    stage_rows: int
    workspace_bytes: int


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
    if status != OK:  # Ones keep the arithmetic safe.
        base_k = k_l1 = l1_buffers = l0_buffers = l0c_buffers = scale_steps = 1
    return Staging(
        status=status,
        base_k=base_k,
        k_l1=k_l1,
        l1_buffers=l1_buffers,
        l0_buffers=l0_buffers,
        l0c_buffers=l0c_buffers,
        scale_steps=scale_steps,
        full_load=full_load + 0,  # The sum widens a label's code to int64.
        unit_flag=unit_flag,
    )


@formula
def l0_used(problem: MatmulProblem, rows: int, base_k: int, l0_buffers: int) -> int:
    return l0_buffers * rows * data_bytes(problem.operands, base_k)


@formula
def l0c_used(problem: MatmulProblem, base_m: int, base_n: int, l0c_buffers: int) -> int:
    unit = problem.chip.buffers.int8_l0c_rows if problem.operands.is_int8 else CUBE_SIDE
    return l0c_buffers * padded(base_m, unit) * base_n * ACCUMULATOR_BYTES


@formula
def l1_parts(
    problem: MatmulProblem,
    blocks: Blocks,
    full_load: int,
    k_l1: int,
    l1_buffers: int,
    scale_steps: int,
) -> tuple[int, int, int]:
    """The bytes of A, B and the bias."""
    operands = problem.operands
    scales = min(l1_buffers, 2) * scale_bytes(operands, k_l1 * scale_steps)
    stream = l1_buffers * data_bytes(operands, k_l1) + scales
    a, b = blocks.base_m * stream, blocks.base_n * stream
    if full_load != NONE:
        whole = data_bytes(operands, up(problem.k, problem.uk)) + scale_bytes(operands, problem.k)
        if full_load == A:
            a = capped_product(up(problem.m, problem.um), whole)
        else:
            b = capped_product(up(problem.n, problem.un), whole)
    return a, b, l1_buffers * blocks.base_n * ACCUMULATOR_BYTES if operands.bias else 0


@formula
def l1_used(
    problem: MatmulProblem,
    blocks: Blocks,
    full_load: int,
    k_l1: int,
    l1_buffers: int,
    scale_steps: int,
) -> int:
    a, b, bias = l1_parts(problem, blocks, full_load, k_l1, l1_buffers, scale_steps)
    return capped_sum(capped_sum(a, b), bias)


@formula
def ub_parts(problem: MatmulProblem, blocks: Blocks) -> tuple[int, int]:
    """The bytes of a vector core's half of the tile, and of one row of each input and output."""
    row = blocks.base_n * ACCUMULATOR_BYTES
    resident = (blocks.base_m + 1) // 2 * row if blocks.parts == 0 else 0
    return resident, (problem.vec_inputs + 1 + blocks.parts) * row


@formula
def budgets(problem: MatmulProblem, blocks: Blocks, staging: Staging) -> Budgets:
    """Buffers are charged at their nominal size, even where the problem is smaller."""
    ub_used = stage_rows = workspace = 0
    if blocks.uses_vectors:
        resident, stage = ub_parts(problem, blocks)
        free = max(0, problem.chip.buffers.ub_bytes - resident)
        ub_used, stage_rows = resident + stage, min((blocks.base_m + 1) // 2, quotient(free, stage))
        results = capped_product(problem.m * problem.n, problem.batch)
        workspace = capped_product(results, blocks.parts * ACCUMULATOR_BYTES)
    loads = staging.k_l1, staging.l1_buffers, staging.scale_steps
    return Budgets(
        l0a_used=l0_used(problem, blocks.base_m, staging.base_k, staging.l0_buffers),
        l0b_used=l0_used(problem, blocks.base_n, staging.base_k, staging.l0_buffers),
        l0c_used=l0c_used(problem, blocks.base_m, blocks.base_n, staging.l0c_buffers),
        l1_used=l1_used(problem, blocks, staging.full_load, *loads),
        ub_used=ub_used,
        stage_rows=stage_rows,
        workspace_bytes=workspace,
    )


@formula
def first_broken(problem: MatmulProblem, blocks: Blocks, staging: Staging, used: Budgets) -> int:
    """Invalid values come first, because they leave no budget to give."""
    for status in (problem.status, blocks.status, staging.status):
        if OK < status < statuses.DTYPE:
            return status
    if max(used.l1_used, used.workspace_bytes) == LARGEST:
        return statuses.OVERFLOW
    if problem.status != OK:
        return problem.status
    if staging.base_k & (problem.uk - 1) or not divides(staging.base_k, staging.k_l1):
        return statuses.ALIGN
    if blocks.status != OK:
        return blocks.status
    if blocks.split_k > 1 and staging.full_load != NONE:
        return statuses.SPLIT_K
    limits = problem.chip.buffers
    if used.l0a_used > limits.l0a_bytes:
        return statuses.L0A
    if used.l0b_used > limits.l0b_bytes:
        return statuses.L0B
    if used.l0c_used > limits.l0c_bytes:
        return statuses.L0C
    if problem.operands.bias and blocks.base_n > limits.bias_max_n:
        return statuses.BIAS
    if used.l1_used > limits.l1_bytes:
        return statuses.L1
    if used.ub_used > limits.ub_bytes:
        return statuses.UB
    if problem.batch > 1 and staging.full_load != NONE:
        return statuses.FULL_LOAD
    return OK


@formula
def divides(unit: int, x: int) -> bool:
    return padded(x, unit) == x
