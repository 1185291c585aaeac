"""A vendor-style tiling: the rules of CANN's `mat_mul_v3` (hicann/ops-nn e5c3fa9), condensed."""

import math

from tilewright.kernels.arithmetic import ABSENT, capped_product, pieces, real
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.blocks import blocks
from tilewright.kernels.matmul.budgets import NONE, l0c_used, l1_used
from tilewright.kernels.matmul.problem import ACCUMULATOR_BYTES, CUBE_SIDE, MatmulProblem, up
from tilewright.kernels.matmul.search import MAX_SIDE

SIDE = 256


@formula
def elements(problem: MatmulProblem, size_bytes: int) -> int:
    return min(size_bytes, 2**56) * 8 // problem.operands.bits


@formula
def tile_count(problem: MatmulProblem, rows: int, columns: int) -> int:
    return capped_product(pieces(problem.m, rows) * pieces(problem.n, columns), problem.batch)


@formula
def rounds(problem: MatmulProblem, rows: int, columns: int) -> float:
    """Rounds of tiles on the cores. A last round whose tiles can be cut counts as part of one."""
    cores, tiles = problem.chip.cores, tile_count(problem, rows, columns)
    whole = (tiles - 1) // cores
    spare = cores // (tiles - whole * cores)
    if whole == 0 or rows * columns // spare < 4096:
        return real(whole + 1)
    root = int(math.sqrt(real(spare)))
    return real(whole) + 1 / (root * (spare // root))


@formula
def balanced_block(problem: MatmulProblem) -> tuple[int, int]:
    """By least traffic on the busiest core, then least work, then greatest height."""
    line = elements(problem, 128)
    row_step = line if problem.operands.trans_a else CUBE_SIDE
    column_step = CUBE_SIDE if problem.operands.trans_b else line
    pick, least = (problem.um, problem.un), (math.inf, math.inf, 0)
    for x in range(row_step, MAX_SIDE + 1, row_step):
        for y in range(column_step, MAX_SIDE + 1, column_step):
            rows, columns = min(x, up(problem.m, problem.um)), min(y, up(problem.n, problem.un))
            if ACCUMULATOR_BYTES * rows * columns <= problem.chip.buffers.l0c_bytes:
                count = rounds(problem, rows, columns)
                score = count * (rows + columns), count * rows * columns, -rows
                if score < least:
                    pick, least = (rows, columns), score
    return pick


@formula
def balanced_depth(problem: MatmulProblem, base_m: int, base_n: int) -> int:
    cap = elements(problem, problem.chip.buffers.l0a_bytes // 2) // max(base_m, base_n)
    line = elements(problem, 256)
    if up(problem.k, problem.uk) <= cap:
        return up(problem.k, problem.uk)
    if problem.operands.trans_a and not problem.operands.trans_b:
        return cap // CUBE_SIDE * CUBE_SIDE
    if cap >= line:
        return cap // line * line
    depth = 1
    while 2 * depth <= cap:
        depth *= 2
    return depth


@formula
def base_tile(problem: MatmulProblem, is_balanced: bool) -> tuple[int, int, int, int]:
    """`base_m`, `base_n`, `base_k` and `split_k`."""
    m, n, k, cores = problem.m, problem.n, problem.k, problem.chip.cores
    if not is_balanced or problem.operands.bits < 16:
        base_m = min(problem.chip.buffers.l0c_bytes // 1024, up(m, problem.um))
        base_k = min(elements(problem, 128), up(k, problem.uk))
        return base_m, min(SIDE, up(n, problem.un)), base_k, 1
    grain = 32 if problem.operands.bits == 32 else SIDE
    if up(k, SIDE) >= elements(problem, 8192) and tile_count(problem, grain, grain) <= cores // 2:
        base_m = up(pieces(m, pieces(m, SIDE)), problem.um)
        base_n = up(pieces(n, pieces(n, SIDE)), problem.un)
        split_k = cores // tile_count(problem, SIDE, SIDE)
    else:
        (base_m, base_n), split_k = balanced_block(problem), 1
    return base_m, base_n, balanced_depth(problem, base_m, base_n), split_k


@formula
def baseline(problem: MatmulProblem, is_balanced: bool) -> tuple[int, ...]:
    """A value for each axis of the default space. On odd hardware they may be illegal."""
    base_m, base_n, base_k, split_k = base_tile(problem, is_balanced)
    cut, limits = blocks(problem, base_m, base_n, ABSENT, ABSENT, split_k), problem.chip.buffers
    l0c_buffers = 2 if l0c_used(problem, cut.base_m, cut.base_n, 2) <= limits.l0c_bytes else 1
    steps = 4
    while steps > 1 and l1_used(problem, cut, NONE, steps * base_k, 2, 1) > limits.l1_bytes:
        steps -= 1
    return base_m, base_n, split_k, 1, NONE, l0c_buffers, base_k, steps * base_k, 1
