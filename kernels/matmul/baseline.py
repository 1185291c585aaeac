"""The vendor-style tiling against which a search measures its gain.

It condenses the rules of CANN's `mat_mul_v3` (hicann/ops-nn, commit e5c3fa9), and is not that
library's own tiling. A chip chooses one of two sets of rules:

- The *fixed* rules take the tile that the vendor starts from. Types under 16 bits always use them.
- The *balanced* rules split a long K if few cores would be busy. Otherwise they weigh the traffic
  of a tile against how evenly the tiles fill the cores.
"""

import math
from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, align_up_pow2, cdiv, saturating_mul, to_float
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.blocks import blocks
from tilewright.kernels.matmul.budgets import NO_FULL_LOAD, l0c_used, l1_used
from tilewright.kernels.matmul.problem import ACCUMULATOR_BYTES, CUBE_SIDE, MatmulProblem
from tilewright.kernels.matmul.search import MAX_SIDE

START_SIDE = 256
"""The side of the tile that the vendor starts from."""
START_DEPTH_BYTES = 128
"""The depth of that tile."""
SIDE_UNIT_BYTES = 128
"""The unit of a balanced tile along an axis that is contiguous in memory."""
DEPTH_UNIT_BYTES = 256
"""The preferred unit of a balanced tile's depth."""
MIN_SPLIT_K_BYTES = 8192
"""The length of the shortest K that is split."""
FP32_SPLIT_SIDE = 32
"""The tile side by which FP32 judges whether few cores would be busy. Others use START_SIDE."""
MIN_TAIL_PIECE_ELEMENTS = 4096
"""The smallest piece into which it is worth splitting a tile of the last round."""
MAX_STEPS_PER_LOAD = 4


class BaseTile(NamedTuple):
    """The size of a tile and of its steps, and the number of slices of K."""

    base_m: int
    base_n: int
    base_k: int
    split_k: int


class BaselineTiling(NamedTuple):
    """A value for each search axis, in the order of the declaration."""

    base_m: int
    base_n: int
    split_k: int
    tail_split: int
    full_load: int
    l0c_buffers: int
    base_k: int
    k_l1: int
    scale_steps: int


@formula
def elements_in(problem: MatmulProblem, size_bytes: int) -> int:
    """Return how many operand elements fit in `size_bytes`, capped so that nothing overflows."""
    return min(size_bytes, 2**56) * 8 // problem.operands.bits


@formula
def tile_count(problem: MatmulProblem, rows: int, columns: int) -> int:
    """Return the number of tiles of `rows` x `columns` that cover the outputs of the batch."""
    return saturating_mul(cdiv(problem.m, rows) * cdiv(problem.n, columns), problem.batch)


@formula
def effective_rounds(problem: MatmulProblem, rows: int, columns: int) -> float:
    """Return the rounds that the cores take over tiles of `rows` x `columns`.

    The last of several rounds counts as a fraction if its tiles are worth splitting among the cores
    that would be idle. Each tile is then split into a grid of pieces that is nearly square.
    """
    cores = problem.chip.cores
    tiles = tile_count(problem, rows, columns)
    earlier_rounds = (tiles - 1) // cores
    cores_per_last_tile = cores // (tiles - earlier_rounds * cores)
    if earlier_rounds == 0 or rows * columns // cores_per_last_tile < MIN_TAIL_PIECE_ELEMENTS:
        return to_float(earlier_rounds + 1)
    pieces_down = int(math.sqrt(to_float(cores_per_last_tile)))
    pieces_across = cores_per_last_tile // pieces_down
    return to_float(earlier_rounds) + 1 / (pieces_down * pieces_across)


@formula
def balanced_sides(problem: MatmulProblem) -> tuple[int, int]:
    """Return the `base_m` and `base_n` that fit L0C with the least traffic on the busiest core.

    Ties go to the tile that gives that core the least work, and then to the tallest.
    """
    contiguous_step = elements_in(problem, SIDE_UNIT_BYTES)
    row_step = contiguous_step if problem.operands.trans_a else CUBE_SIDE
    column_step = CUBE_SIDE if problem.operands.trans_b else contiguous_step
    padded_m = align_up_pow2(problem.m, problem.um)
    padded_n = align_up_pow2(problem.n, problem.un)

    best_sides = (problem.um, problem.un)
    best_score = (math.inf, math.inf, 0)
    for max_rows in range(row_step, MAX_SIDE + 1, row_step):
        for max_columns in range(column_step, MAX_SIDE + 1, column_step):
            rows = min(max_rows, padded_m)
            columns = min(max_columns, padded_n)
            if ACCUMULATOR_BYTES * rows * columns <= problem.chip.buffers.l0c_bytes:
                rounds = effective_rounds(problem, rows, columns)
                traffic = rounds * (rows + columns)
                work = rounds * rows * columns
                score = (traffic, work, -rows)
                if score < best_score:
                    best_sides = (rows, columns)
                    best_score = score
    return best_sides


@formula
def balanced_depth(problem: MatmulProblem, base_m: int, base_n: int) -> int:
    """Return a `base_k` at which two buffers of the larger operand fit in L0A."""
    max_depth = elements_in(problem, problem.chip.buffers.l0a_bytes // 2) // max(base_m, base_n)
    padded_k = align_up_pow2(problem.k, problem.uk)
    if padded_k <= max_depth:
        return padded_k

    # If K is contiguous in neither operand, a depth of whole cube sides will do.
    if problem.operands.trans_a and not problem.operands.trans_b:
        return max_depth // CUBE_SIDE * CUBE_SIDE
    depth_unit = elements_in(problem, DEPTH_UNIT_BYTES)
    if max_depth >= depth_unit:
        return max_depth // depth_unit * depth_unit

    power_of_two = 1
    while 2 * power_of_two <= max_depth:
        power_of_two *= 2
    return power_of_two


@formula
def fixed_tile(problem: MatmulProblem) -> BaseTile:
    """Return the vendor's starting tile, which is as tall as L0C allows, clipped to the problem."""
    max_rows = problem.chip.buffers.l0c_bytes // (START_SIDE * ACCUMULATOR_BYTES)
    return BaseTile(
        base_m=min(max_rows, align_up_pow2(problem.m, problem.um)),
        base_n=min(START_SIDE, align_up_pow2(problem.n, problem.un)),
        base_k=min(elements_in(problem, START_DEPTH_BYTES), align_up_pow2(problem.k, problem.uk)),
        split_k=1,
    )


@formula
def balanced_tile(problem: MatmulProblem) -> BaseTile:
    """Return the tile that the balanced rules choose."""
    cores = problem.chip.cores
    side = FP32_SPLIT_SIDE if problem.operands.bits == 32 else START_SIDE
    is_k_long = align_up_pow2(problem.k, START_SIDE) >= elements_in(problem, MIN_SPLIT_K_BYTES)
    if is_k_long and tile_count(problem, side, side) <= cores // 2:
        # Even out the sizes of the starting tiles, and fill the cores with slices of K.
        base_m = align_up_pow2(cdiv(problem.m, cdiv(problem.m, START_SIDE)), problem.um)
        base_n = align_up_pow2(cdiv(problem.n, cdiv(problem.n, START_SIDE)), problem.un)
        split_k = cores // tile_count(problem, START_SIDE, START_SIDE)
    else:
        base_m, base_n = balanced_sides(problem)
        split_k = 1
    base_k = balanced_depth(problem, base_m, base_n)
    return BaseTile(base_m=base_m, base_n=base_n, base_k=base_k, split_k=split_k)


@formula
def baseline(problem: MatmulProblem, is_balanced: bool) -> BaselineTiling:
    """Return the vendor-style tiling of a problem. On unusual hardware it may be illegal."""
    if is_balanced and problem.operands.bits >= 16:
        tile = balanced_tile(problem)
    else:
        tile = fixed_tile(problem)
    checked = blocks(problem, tile.base_m, tile.base_n, ABSENT, ABSENT, tile.split_k)
    capacities = problem.chip.buffers

    # Give L0C two buffers if they fit, and make the loads as deep as two L1 buffers allow.
    double_l0c_bytes = l0c_used(problem, checked.base_m, checked.base_n, 2)
    l0c_buffers = 2 if double_l0c_bytes <= capacities.l0c_bytes else 1
    steps = MAX_STEPS_PER_LOAD
    while steps > 1:
        l1_bytes = l1_used(problem, checked, NO_FULL_LOAD, steps * tile.base_k, 2, 1)
        if l1_bytes <= capacities.l1_bytes:
            break
        steps -= 1

    return BaselineTiling(
        base_m=tile.base_m,
        base_n=tile.base_n,
        split_k=tile.split_k,
        tail_split=1,
        full_load=NO_FULL_LOAD,
        l0c_buffers=l0c_buffers,
        base_k=tile.base_k,
        k_l1=steps * tile.base_k,
        scale_steps=1,
    )
