"""Cutting the output into jobs, and dealing them to the cores."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    ABSENT,
    LARGEST,
    OK,
    capped_product,
    first_false,
    pieces,
    quotient,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.hardware import ALIGN, SPLIT_K, TILING
from tilewright.kernels.matmul.problem import MAX_SIZE, MX_GROUP, Problem, up

MAX_BASE = 2**16
MAX_EXTENT = 2**36
"""Of `core_m`, `core_n`, `base_k` and `k_l1`. With MAX_BASE, no count of one tile overflows."""


class Blocks(NamedTuple):
    status: int
    base_m: int
    base_n: int
    core_m: int
    core_n: int
    split_k: int
    ks: int
    """The depth of one slice of K."""
    jobs: int
    parts: int
    """The results that pass through global memory on their way to the vector cores."""
    uses_vectors: bool


class Tiles(NamedTuple):
    """Some tiles, or jobs, of one true size."""

    number: int
    height: int
    width: int


class Share(NamedTuple):
    """The work of core 0, which is the busiest."""

    used_cores: int
    tiles: tuple[Tiles, ...]
    last_height: int
    last_width: int
    """Of the largest tile of its last job."""


@formula
def blocks(
    problem: Problem, base_m: int, base_n: int, core_m: int, core_n: int, split_k: int
) -> Blocks:
    block_m = base_m if core_m == ABSENT else core_m
    block_n = base_n if core_n == ABSENT else core_n
    checks = (
        1 <= base_m <= MAX_BASE,
        1 <= base_n <= MAX_BASE,
        1 <= block_m <= MAX_EXTENT,
        1 <= block_n <= MAX_EXTENT,
        1 <= split_k <= MAX_SIZE,
    )
    status = first_false(checks, TILING)
    if status != OK:
        return Blocks(status, 1, 1, 1, 1, 1, 1, 1, 0, False)
    k, is_base = problem.k, block_m == base_m and block_n == base_n
    ks = min(k, up(pieces(k, split_k), MX_GROUP if problem.operands.is_mx else 1))
    outputs = pieces(problem.m, block_m) * pieces(problem.n, block_n)
    jobs = capped_product(outputs, split_k * problem.batch)
    is_ragged = not is_base and (block_m % base_m != 0 or block_n % base_n != 0)
    if base_m & (problem.um - 1) or base_n & (problem.un - 1) or is_ragged:
        status = ALIGN
    elif split_k > 1 and (jobs > problem.chip.cores or (split_k - 1) * ks >= k or not is_base):
        status = SPLIT_K
    parts = 0 if problem.chip.buffers.l0c_to_ub and split_k == 1 else split_k
    uses_vectors = problem.vec_ops > 0 or split_k > 1
    return Blocks(status, base_m, base_n, block_m, block_n, split_k, ks, jobs, parts, uses_vectors)


@formula
def cut(height: int, width: int, rows: int, columns: int, copies: int) -> tuple[Tiles, ...]:
    """A rectangle in pieces of `rows` by `columns`: full, right edge, bottom edge and corner."""
    down, across = quotient(height, rows), quotient(width, columns)
    bottom, right = height - down * rows, width - across * columns
    return (
        Tiles(copies * down * across, rows, columns),
        Tiles(copies * down * (right > 0), rows, right),
        Tiles(copies * across * (bottom > 0), bottom, columns),
        Tiles(copies * (bottom > 0) * (right > 0), bottom, right),
    )


@formula
def job_shapes(problem: Problem, blocks: Blocks) -> tuple[Tiles, ...]:
    """In the order that they are dealt: by falling area, then falling height."""
    copies = blocks.split_k * problem.batch
    full, right, bottom, corner = cut(problem.m, problem.n, blocks.core_m, blocks.core_n, copies)
    has_both = right.number > 0 and bottom.number > 0
    if has_both and bottom.height * bottom.width > right.height * right.width:
        return full, bottom, right, corner
    return full, right, bottom, corner


@formula
def tail_cuts(jobs_left: int, cores: int) -> tuple[int, int]:
    """Into how many pieces, down and across, each job of the last round is cut."""
    down = across = 1
    while (down + 1) * across * jobs_left <= cores:
        down += 1
        if down * (across + 1) * jobs_left <= cores:
            across += 1
    return down, across


@formula
def with_jobs(totals: tuple[int, ...], blocks: Blocks, jobs: Tiles) -> tuple[int, ...]:
    """Counts of the four tile shapes, with those of some more jobs added."""
    a, b, c, d = cut(jobs.height, jobs.width, blocks.base_m, blocks.base_n, jobs.number)
    return totals[0] + a.number, totals[1] + b.number, totals[2] + c.number, totals[3] + d.number


@formula
def share(problem: Problem, blocks: Blocks, tail_split: bool) -> Share:
    """A block is whole tiles, so only the matrix's own edges and a cut job have smaller ones."""
    none = Tiles(0, 0, 0)
    if blocks.status != OK or problem.dram_bytes == LARGEST:  # or else the tiles can be counted
        return Share(0, (none, none, none, none, none, none, none), 0, 0)
    used = min(blocks.jobs, problem.chip.cores)
    totals: tuple[int, ...] = (0, 0, 0, 0)
    dealt, taken, height, width = 0, 0, 0, 0
    for jobs in job_shapes(problem, blocks):
        dealt += jobs.number
        mine = pieces(dealt, used) - taken
        if mine:
            taken, height, width = taken + mine, jobs.height, jobs.width
            totals = with_jobs(totals, blocks, Tiles(mine, height, width))
    pieces_of_last = none, none, none, none
    jobs_left = blocks.jobs % used
    if tail_split and jobs_left:
        totals = with_jobs(totals, blocks, Tiles(-1, height, width))
        down, across = tail_cuts(jobs_left, used)
        height = min(height, up(pieces(height, down), problem.um))
        width = min(width, up(pieces(width, across), problem.un))
        a, b, c, d = cut(height, width, blocks.base_m, blocks.base_n, 1)
        pieces_of_last = a, b, c, d
    rows, columns = blocks.base_m, blocks.base_n
    bottom, right = problem.m % rows, problem.n % columns
    tiles = (
        *(
            Tiles(totals[0] + pieces_of_last[0].number, rows, columns),
            Tiles(totals[1], rows, right),
        ),
        *(Tiles(totals[2], bottom, columns), Tiles(totals[3], bottom, right), *pieces_of_last[1:]),
    )
    return Share(used, tiles, min(height, rows), min(width, columns))
