"""The cycles of the busiest core.

Its pipes overlap fully, unless a single buffer puts two in series. The first load and the last
write are never hidden.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    LARGEST,
    capped_sum,
    groups,
    microseconds,
    padded,
    pieces,
    quotient,
    real,
    share_of,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.blocks import Blocks, Share
from tilewright.kernels.matmul.budgets import NONE, A, B, Budgets, Staging, budgets, first_broken
from tilewright.kernels.matmul.problem import (
    ACCUMULATOR_BYTES,
    CUBE_SIDE,
    MatmulProblem,
    data_bytes,
    row_bytes,
    scale_bytes,
    up,
)
from tilewright.kernels.matmul.statuses import OVERFLOW
from tilewright.kernels.status import OK

BOTTLENECKS = ("mte2", "mte1", "cube", "fixpipe", "vector", "dram")
DRAM = BOTTLENECKS.index("dram")
FIXPIPE_ALIGN_BYTES = 32
_NEARLY_LARGEST = 2.0**63 * (1 - 1e-9)


class Feed(NamedTuple):
    """One slice of K, as loads into L1 and steps of the cube."""

    staging: Staging
    full_loads: int
    last_depth: int
    """Of the one load that follows the `full_loads` of depth `k_l1`."""
    first_depth: int
    loads: int
    """Counting those of MX scales."""
    steps: int


class Cycles(NamedTuple):
    mte2: int
    mte1: int
    cube: int
    fixpipe: int
    vector: int
    stall: int


class Timeline(NamedTuple):
    sums: Cycles
    last: Cycles
    fill: int
    load: int
    math: int
    cycles: int
    """LARGEST if a sum overflows."""


class MatmulCost(NamedTuple):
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
    padding_waste: float


NO_CYCLES = Cycles(mte2=0, mte1=0, cube=0, fixpipe=0, vector=0, stall=0)


@formula
def feed(problem: MatmulProblem, blocks: Blocks, staging: Staging) -> Feed:
    ks, k_l1 = blocks.ks, staging.k_l1
    loads = pieces(ks, k_l1)
    scale_loads = groups(loads, staging.scale_steps) if problem.operands.is_mx else 0
    return Feed(
        staging=staging,
        full_loads=loads - 1,
        last_depth=ks - (loads - 1) * k_l1,
        first_depth=min(ks, k_l1),
        loads=loads + scale_loads,
        steps=groups(ks, staging.base_k),
    )


@formula
def fetched(problem: MatmulProblem, is_b: bool, rows: int, depth: int) -> int:
    """The bytes that one load of an operand moves. Each stored row takes whole cache lines."""
    operands, line = problem.operands, problem.chip.pipes.line_bytes
    scales = rows * scale_bytes(operands, depth)
    if is_b and operands.b_nz:
        return scales + up(rows, CUBE_SIDE) * data_bytes(operands, up(depth, problem.k0))
    if operands.trans_b if is_b else not operands.trans_a:
        return scales + rows * padded(data_bytes(operands, depth), line)
    return scales + depth * padded(data_bytes(operands, rows), line)


@formula
def chunk(problem: MatmulProblem, full_load: int, height: int, width: int, depth: int) -> int:
    a = 0 if full_load == A else fetched(problem, False, height, depth)
    return a + (0 if full_load == B else fetched(problem, True, width, depth))


@formula
def vector_cycles(problem: MatmulProblem, blocks: Blocks, height: int, width: int) -> int:
    if not blocks.uses_vectors:
        return 0
    pipes = problem.chip.pipes
    issued = groups(width, pipes.vector_lanes) * (problem.vec_ops + blocks.split_k - 1)
    moved = width * (ACCUMULATOR_BYTES * (problem.vec_inputs + blocks.parts) + problem.out_bytes)
    return groups(height, 2 * blocks.split_k) * (issued + groups(moved, pipes.ub_rate))


@formula
def tile_cycles(
    problem: MatmulProblem, blocks: Blocks, feed: Feed, height: int, width: int
) -> Cycles:
    pipes, operands, staging = problem.chip.pipes, problem.operands, feed.staging
    moved = chunk(problem, staging.full_load, height, width, feed.last_depth)
    moved += feed.full_loads * chunk(problem, staging.full_load, height, width, feed.first_depth)
    moved += ACCUMULATOR_BYTES * width if operands.bias else 0
    mte2 = groups(moved, pipes.l2_rate) + feed.loads * pipes.load_head

    rows, columns, depth = up(height, problem.um), up(width, problem.un), up(blocks.ks, problem.uk)
    row = row_bytes(operands, depth)
    mte1 = groups(rows * row, pipes.l0a_rate) + groups(columns * row, pipes.l0b_rate)
    mte1 += feed.steps * pipes.mte1_head
    passes = pipes.fp32_passes if operands.bits == 32 else 1
    cube = (rows // CUBE_SIDE) * (columns // CUBE_SIDE) * groups(depth, problem.k0) * passes
    cube += feed.steps * pipes.cube_head

    out_bytes = ACCUMULATOR_BYTES if blocks.uses_vectors else problem.out_bytes
    written = height * up(width * out_bytes, FIXPIPE_ALIGN_BYTES)
    fixpipe = stall = pipes.fix_head + groups(written, pipes.fix_rate)
    if staging.l0c_buffers == 2:
        stall = 0
    elif staging.unit_flag:
        stall = max(0, fixpipe - 2 * quotient(cube, feed.steps))
    vector = vector_cycles(problem, blocks, height, width)
    return Cycles(mte2=mte2, mte1=mte1, cube=cube, fixpipe=fixpipe, vector=vector, stall=stall)


@formula
def core_cycles(
    problem: MatmulProblem, blocks: Blocks, share: Share, feed: Feed
) -> tuple[Cycles, Cycles, bool]:
    """The sums over core 0's tiles, the cycles of its last tile, and whether a sum overflows."""
    sums = last = NO_CYCLES
    estimate = 0.0
    for number, height, width in share.tiles:
        if number:
            tile = tile_cycles(problem, blocks, feed, height, width)
            sums = Cycles(
                mte2=sums.mte2 + number * tile.mte2,
                mte1=sums.mte1 + number * tile.mte1,
                cube=sums.cube + number * tile.cube,
                fixpipe=sums.fixpipe + number * tile.fixpipe,
                vector=sums.vector + number * tile.vector,
                stall=sums.stall + number * tile.stall,
            )
            longest = max(tile.mte2, tile.mte1, tile.cube, tile.fixpipe, tile.vector)
            estimate += real(number) * real(longest)
            if height == share.last_height and width == share.last_width:
                last = tile
    return sums, last, estimate > _NEARLY_LARGEST


@formula
def timeline(problem: MatmulProblem, blocks: Blocks, share: Share, feed: Feed) -> Timeline:
    pipes, staging, full_load = problem.chip.pipes, feed.staging, feed.staging.full_load
    sums, last, overflowed = core_cycles(problem, blocks, share, feed)
    if overflowed or problem.dram_bytes == LARGEST:
        return Timeline(sums=sums, last=last, fill=0, load=0, math=0, cycles=LARGEST)
    preload = 0
    if full_load != NONE:
        rows = problem.n if full_load == B else problem.m
        preload = groups(fetched(problem, full_load == B, rows, problem.k), pipes.l2_rate)
    height, width = min(problem.m, blocks.base_m), min(problem.n, blocks.base_n)
    first = chunk(problem, full_load, height, width, feed.first_depth)
    fill = preload + pipes.load_head + groups(first, pipes.l2_rate)

    load = mte2 = capped_sum(sums.mte2, preload)
    if staging.l1_buffers == 1:  # the next load waits until L1 has been read
        steps = groups(feed.first_depth, staging.base_k)
        waiting = share_of(sums.cube, max(0, steps - staging.l0_buffers), steps)
        load = capped_sum(capped_sum(load, sums.mte1), waiting)
    math = capped_sum(sums.cube, sums.stall - last.stall)
    math = capped_sum(math, sums.mte1 if staging.l0_buffers == 1 else 0)
    behind = max(math, sums.mte1, sums.fixpipe - last.fixpipe, sums.vector - last.vector)
    cycles = capped_sum(max(load, capped_sum(fill, behind)), last.fixpipe + last.vector)
    sums = Cycles(
        mte2=mte2,
        mte1=sums.mte1,
        cube=sums.cube,
        fixpipe=sums.fixpipe,
        vector=sums.vector,
        stall=sums.stall,
    )
    return Timeline(sums=sums, last=last, fill=fill, load=load, math=math, cycles=cycles)


@formula
def total_time(problem: MatmulProblem, cycles: int) -> float:
    chip = problem.chip
    return chip.launch_us + max(microseconds(cycles, chip.frequency_ghz), problem.dram_us)


@formula
def bottleneck(problem: MatmulProblem, sums: Cycles, cycles: int) -> int:
    if problem.dram_us > microseconds(cycles, problem.chip.frequency_ghz):
        return DRAM
    longest = 0
    for pipe in range(1, DRAM):
        longest = pipe if sums[pipe] > sums[longest] else longest
    return longest


@formula
def padding_waste(problem: MatmulProblem, blocks: Blocks) -> float:
    """The share of the cube's multiply-adds that fall on padding."""
    area = real(up(problem.m, problem.um) * up(problem.n, problem.un))
    issued = area * real(blocks.split_k * up(blocks.ks, problem.uk))
    return 1 - real(problem.m * problem.n) * real(problem.k) / issued


@formula
def matmul(problem: MatmulProblem, blocks: Blocks, share: Share, staging: Staging) -> MatmulCost:
    """A tiling that breaks a rule still has its budgets."""
    used = budgets(problem, blocks, staging)
    status = first_broken(problem, blocks, staging, used)
    sums, cycles, total_us = NO_CYCLES, 0, 0.0
    if status == OK:
        spent = timeline(problem, blocks, share, feed(problem, blocks, staging))
        sums, cycles, total_us = spent.sums, spent.cycles, total_time(problem, spent.cycles)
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
