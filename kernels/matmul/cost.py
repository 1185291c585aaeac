"""The `matmul` model's formula, which is built on the cycles of the busiest core.

The core's pipes overlap fully, unless a single buffer puts two of them in series. Nothing hides the
first load or the write of the last tile.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    LARGEST,
    align_up,
    align_up_pow2,
    cdiv,
    cdiv_shift,
    microseconds,
    mul_div,
    quotient,
    saturating_add,
    to_float,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.blocks import Blocks, CoreShare
from tilewright.kernels.matmul.budgets import (
    FULL_LOAD_A,
    FULL_LOAD_B,
    NO_FULL_LOAD,
    Budgets,
    Staging,
    budgets,
    check_tiling,
)
from tilewright.kernels.matmul.problem import (
    ACCUMULATOR_BYTES,
    CUBE_SIDE,
    MatmulProblem,
    data_bytes,
    row_bytes,
    scale_bytes,
)
from tilewright.kernels.matmul.statuses import OVERFLOW
from tilewright.kernels.status import OK

BOTTLENECKS = ("mte2", "mte1", "cube", "fixpipe", "vector", "dram")
"""The labels of `bottleneck`. The first five are also the first fields of `Cycles`, in order."""
DRAM = BOTTLENECKS.index("dram")

FIXPIPE_ALIGN_BYTES = 32
"""The multiple to which fixpipe pads each row that it writes."""

_MAX_CYCLES_ESTIMATE = 2.0**63 * (1 - 1e-9)
"""A sum whose float estimate is at most this fits in an int64, despite any rounding error."""


class KLoop(NamedTuple):
    """The loop of one tile over one slice of K, as loads into L1 and steps of the cube."""

    staging: Staging
    earlier_loads: int
    """The number of loads before the last one. Each has the depth `k_l1`."""
    last_depth: int
    """The depth of the last load."""
    first_depth: int
    """The depth of the first load."""
    loads: int
    """The number of all loads, including those of MX scales."""
    steps: int


class Cycles(NamedTuple):
    """The cycles for which one tile, or a set of tiles, keeps each pipe busy."""

    mte2: int
    mte1: int
    cube: int
    fixpipe: int
    vector: int
    stall: int
    """The cycles for which the cube waits until fixpipe has emptied L0C."""


class Timeline(NamedTuple):
    """The terms from which the busiest core's cycles are put together, all in cycles."""

    sums: Cycles
    """The sums over all of the core's tiles."""
    last: Cycles
    """The cycles of the core's last tile."""
    fill: int
    """The time until the first load has arrived."""
    load: int
    """The time of MTE2, and of whatever a single L1 buffer puts in series with it."""
    math: int
    """The time of the cube with its stalls, and of MTE1 if L0 has a single buffer."""
    cycles: int
    """The total, or LARGEST if it overflows."""


class MatmulCost(NamedTuple):
    """The outputs of the `matmul` model."""

    status: int
    budgets: Budgets
    used_cores: int
    mte2_cycles: int
    mte1_cycles: int
    cube_cycles: int
    fixpipe_cycles: int
    vector_cycles: int
    cycles: int
    dram_bytes: int
    dram_us: float
    total_us: float
    bottleneck: int
    """An index into BOTTLENECKS."""
    padding_waste: float


NO_CYCLES = Cycles(mte2=0, mte1=0, cube=0, fixpipe=0, vector=0, stall=0)


@formula
def feed(problem: MatmulProblem, blocks: Blocks, staging: Staging) -> KLoop:
    """Cut one slice of K into loads and steps."""
    loads = cdiv(blocks.ks, staging.k_l1)
    scale_loads = cdiv_shift(loads, staging.scale_steps) if problem.operands.is_mx else 0
    return KLoop(
        staging=staging,
        earlier_loads=loads - 1,
        last_depth=blocks.ks - (loads - 1) * staging.k_l1,
        first_depth=min(blocks.ks, staging.k_l1),
        loads=loads + scale_loads,
        steps=cdiv_shift(blocks.ks, staging.base_k),
    )


@formula
def operand_load_bytes(problem: MatmulProblem, is_b: bool, length: int, depth: int) -> int:
    """Return the bytes moved to load `length` rows of A, or columns of B, to a depth along K.

    Each stored row takes whole cache lines, except in a packed B, which takes whole cube blocks.
    """
    operands = problem.operands
    line_bytes = problem.chip.pipes.line_bytes
    scales = length * scale_bytes(operands, depth)
    if is_b and operands.b_nz:
        padded_depth = align_up_pow2(depth, problem.cube_depth)
        return scales + align_up_pow2(length, CUBE_SIDE) * data_bytes(operands, padded_depth)

    is_k_contiguous = operands.trans_b if is_b else not operands.trans_a
    if is_k_contiguous:
        return scales + length * align_up(data_bytes(operands, depth), line_bytes)
    return scales + depth * align_up(data_bytes(operands, length), line_bytes)


@formula
def load_bytes(problem: MatmulProblem, full_load: int, height: int, width: int, depth: int) -> int:
    """Return the bytes of one load for a tile, without the operand that stays in L1."""
    a_bytes = 0 if full_load == FULL_LOAD_A else operand_load_bytes(problem, False, height, depth)
    b_bytes = 0 if full_load == FULL_LOAD_B else operand_load_bytes(problem, True, width, depth)
    return a_bytes + b_bytes


@formula
def vector_cycles(problem: MatmulProblem, blocks: Blocks, height: int, width: int) -> int:
    """Return the cycles that a vector core spends on adding up a tile's slices and its epilogue."""
    if not blocks.uses_vectors:
        return 0
    pipes = problem.chip.pipes
    operations_per_element = problem.vec_ops + blocks.split_k - 1
    compute_per_row = cdiv_shift(width, pipes.vector_lanes) * operations_per_element
    bytes_per_element = ACCUMULATOR_BYTES * (problem.vec_inputs + blocks.parts) + problem.out_bytes

    # The rows are shared among the two vector cores of each cube core that has a slice of the tile.
    rows = cdiv_shift(height, 2 * blocks.split_k)
    return rows * (compute_per_row + cdiv_shift(width * bytes_per_element, pipes.ub_rate))


@formula
def tile_cycles(
    problem: MatmulProblem, blocks: Blocks, k_loop: KLoop, height: int, width: int
) -> Cycles:
    """Return the cycles of each pipe for one slice of a tile whose true size is given."""
    pipes = problem.chip.pipes
    operands = problem.operands
    staging = k_loop.staging

    # MTE2 loads the operands and the bias into L1.
    last_load_bytes = load_bytes(problem, staging.full_load, height, width, k_loop.last_depth)
    earlier_load_bytes = load_bytes(problem, staging.full_load, height, width, k_loop.first_depth)
    bias_bytes = ACCUMULATOR_BYTES * width if operands.bias else 0
    loaded_bytes = last_load_bytes + k_loop.earlier_loads * earlier_load_bytes + bias_bytes
    mte2 = cdiv_shift(loaded_bytes, pipes.l2_rate) + k_loop.loads * pipes.load_head

    # MTE1 and the cube work on operands that are padded to their alignment.
    rows = align_up_pow2(height, problem.um)
    columns = align_up_pow2(width, problem.un)
    depth = align_up_pow2(blocks.ks, problem.uk)
    depth_bytes = row_bytes(operands, depth)
    l0a_cycles = cdiv_shift(rows * depth_bytes, pipes.l0a_rate)
    l0b_cycles = cdiv_shift(columns * depth_bytes, pipes.l0b_rate)
    mte1 = l0a_cycles + l0b_cycles + k_loop.steps * pipes.mte1_head

    cycles_per_block = pipes.fp32_passes if operands.bits == 32 else 1
    output_blocks = (rows // CUBE_SIDE) * (columns // CUBE_SIDE)
    cube_blocks = output_blocks * cdiv_shift(depth, problem.cube_depth)
    cube = cube_blocks * cycles_per_block + k_loop.steps * pipes.cube_head

    # Fixpipe converts to the output type, unless the vector cores still need the accumulators.
    element_bytes = ACCUMULATOR_BYTES if blocks.uses_vectors else problem.out_bytes
    written_bytes = height * align_up_pow2(width * element_bytes, FIXPIPE_ALIGN_BYTES)
    fixpipe = pipes.fix_head + cdiv_shift(written_bytes, pipes.fix_rate)

    if staging.l0c_buffers == 2:
        stall = 0
    elif staging.unit_flag:
        # The write overlaps this tile's last step and the next tile's first step.
        stall = max(0, fixpipe - 2 * quotient(cube, k_loop.steps))
    else:
        stall = fixpipe

    vector = vector_cycles(problem, blocks, height, width)
    return Cycles(mte2=mte2, mte1=mte1, cube=cube, fixpipe=fixpipe, vector=vector, stall=stall)


@formula
def core_cycles(
    problem: MatmulProblem, blocks: Blocks, share: CoreShare, k_loop: KLoop
) -> tuple[Cycles, Cycles, bool]:
    """Return the sums over core 0's tiles, its last tile's cycles, and whether a sum overflows."""
    sums = NO_CYCLES
    last = NO_CYCLES
    estimate = 0.0
    for number, height, width in share.tiles:
        if number:
            tile = tile_cycles(problem, blocks, k_loop, height, width)
            sums = Cycles(
                mte2=sums.mte2 + number * tile.mte2,
                mte1=sums.mte1 + number * tile.mte1,
                cube=sums.cube + number * tile.cube,
                fixpipe=sums.fixpipe + number * tile.fixpipe,
                vector=sums.vector + number * tile.vector,
                stall=sums.stall + number * tile.stall,
            )
            longest = max(tile.mte2, tile.mte1, tile.cube, tile.fixpipe, tile.vector)
            estimate += to_float(number) * to_float(longest)
            if height == share.last_height and width == share.last_width:
                last = tile
    return sums, last, estimate > _MAX_CYCLES_ESTIMATE


@formula
def preload_cycles(problem: MatmulProblem, full_load: int) -> int:
    """Return the cycles that MTE2 takes to load the operand that stays in L1, if there is one."""
    if full_load == NO_FULL_LOAD:
        return 0
    is_b = full_load == FULL_LOAD_B
    length = problem.n if is_b else problem.m
    operand_bytes = operand_load_bytes(problem, is_b, length, problem.k)
    return cdiv_shift(operand_bytes, problem.chip.pipes.l2_rate)


@formula
def timeline(problem: MatmulProblem, blocks: Blocks, share: CoreShare, k_loop: KLoop) -> Timeline:
    """Overlap the pipes of the busiest core, and return its cycles with the terms that make them.

    The total is `max(load, fill + the longest other pipe) + drain`, where the drain is the time of
    the last tile on fixpipe and the vector cores.
    """
    pipes = problem.chip.pipes
    staging = k_loop.staging
    sums, last, has_overflow = core_cycles(problem, blocks, share, k_loop)
    if has_overflow or problem.dram_bytes == LARGEST:
        return Timeline(sums=sums, last=last, fill=0, load=0, math=0, cycles=LARGEST)

    preload = preload_cycles(problem, staging.full_load)
    height = min(problem.m, blocks.base_m)
    width = min(problem.n, blocks.base_n)
    first_load_bytes = load_bytes(problem, staging.full_load, height, width, k_loop.first_depth)
    fill = preload + pipes.load_head + cdiv_shift(first_load_bytes, pipes.l2_rate)

    mte2 = saturating_add(sums.mte2, preload)
    load = mte2
    if staging.l1_buffers == 1:
        # The next load waits until MTE1 has read all of L1. MTE1 in turn waits for the cube to
        # finish all steps of the load but those that fit in L0.
        steps = cdiv_shift(k_loop.first_depth, staging.base_k)
        cube_wait = mul_div(sums.cube, max(0, steps - staging.l0_buffers), steps)
        load = saturating_add(saturating_add(load, sums.mte1), cube_wait)

    math = saturating_add(sums.cube, sums.stall - last.stall)
    math = saturating_add(math, sums.mte1 if staging.l0_buffers == 1 else 0)

    longest_other = max(math, sums.mte1, sums.fixpipe - last.fixpipe, sums.vector - last.vector)
    drain = last.fixpipe + last.vector
    cycles = saturating_add(max(load, saturating_add(fill, longest_other)), drain)
    sums_with_preload = Cycles(
        mte2=mte2,
        mte1=sums.mte1,
        cube=sums.cube,
        fixpipe=sums.fixpipe,
        vector=sums.vector,
        stall=sums.stall,
    )
    return Timeline(
        sums=sums_with_preload, last=last, fill=fill, load=load, math=math, cycles=cycles
    )


@formula
def kernel_us(problem: MatmulProblem, cycles: int) -> float:
    """Return the launch time plus the longer of the busiest core's time and the DRAM time."""
    chip = problem.chip
    return chip.launch_us + max(microseconds(cycles, chip.frequency_ghz), problem.dram_us)


@formula
def bottleneck(problem: MatmulProblem, sums: Cycles, cycles: int) -> int:
    """Return DRAM if it takes longer than the busiest core, or else the first busiest pipe."""
    if problem.dram_us > microseconds(cycles, problem.chip.frequency_ghz):
        return DRAM
    busiest = 0
    for pipe in range(1, DRAM):
        busiest = pipe if sums[pipe] > sums[busiest] else busiest
    return busiest


@formula
def padding_waste(problem: MatmulProblem, blocks: Blocks) -> float:
    """Return the share of the cube's multiply-adds that fall on padding."""
    padded_outputs = align_up_pow2(problem.m, problem.um) * align_up_pow2(problem.n, problem.un)
    padded_k = blocks.split_k * align_up_pow2(blocks.ks, problem.uk)
    issued_macs = to_float(padded_outputs) * to_float(padded_k)
    useful_macs = to_float(problem.m * problem.n) * to_float(problem.k)
    return 1 - useful_macs / issued_macs


@formula
def matmul(
    problem: MatmulProblem, blocks: Blocks, share: CoreShare, staging: Staging
) -> MatmulCost:
    """Return the cost of a problem under one tiling. An illegal tiling still has its budgets."""
    used = budgets(problem, blocks, staging)
    status = check_tiling(problem, blocks, staging, used)

    sums = NO_CYCLES
    cycles = 0
    total_us = 0.0
    if status == OK:
        core = timeline(problem, blocks, share, feed(problem, blocks, staging))
        sums = core.sums
        cycles = core.cycles
        total_us = kernel_us(problem, cycles)
        status = OVERFLOW if cycles == LARGEST else OK

    return MatmulCost(
        status=status,
        budgets=used,
        used_cores=share.used_cores,
        mte2_cycles=sums.mte2,
        mte1_cycles=sums.mte1,
        cube_cycles=sums.cube,
        fixpipe_cycles=sums.fixpipe,
        vector_cycles=sums.vector,
        cycles=cycles,
        dram_bytes=problem.dram_bytes,
        dram_us=problem.dram_us,
        total_us=total_us,
        bottleneck=bottleneck(problem, sums, cycles),
        padding_waste=padding_waste(problem, blocks),
    )
