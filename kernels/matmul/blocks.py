"""Cutting the output into jobs, and dealing them to the cores."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, LARGEST, capped_product, pieces, quotient
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul import statuses
from tilewright.kernels.matmul.problem import MX_GROUP, MatmulProblem, is_size, up
from tilewright.kernels.matmul.statuses import MAX_BASE, MAX_EXTENT
from tilewright.kernels.status import OK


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


NO_TILES = Tiles(number=0, height=0, width=0)
NO_SHARE = Share(used_cores=0, tiles=(NO_TILES,) * 7, last_height=0, last_width=0)


@formula
def is_base(side: int) -> bool:
    return 1 <= side <= MAX_BASE


@formula
def is_extent(extent: int) -> bool:
    return 1 <= extent <= MAX_EXTENT


@formula
def check_blocks(base_m: int, base_n: int, core_m: int, core_n: int, split_k: int) -> int:
    if not is_base(base_m):
        return statuses.BAD_BASE_M
    if not is_base(base_n):
        return statuses.BAD_BASE_N
    if not is_extent(core_m):
        return statuses.BAD_CORE_M
    if not is_extent(core_n):
        return statuses.BAD_CORE_N
    if not is_size(split_k):
        return statuses.BAD_SPLIT_K
    return OK


@formula
def blocks(
    problem: MatmulProblem, base_m: int, base_n: int, core_m: int, core_n: int, split_k: int
) -> Blocks:
    block_m = base_m if core_m == ABSENT else core_m
    block_n = base_n if core_n == ABSENT else core_n
    status = check_blocks(base_m, base_n, block_m, block_n, split_k)
    if status != OK:  # Ones keep the arithmetic safe.
        base_m = base_n = block_m = block_n = split_k = 1
    k = problem.k
    ks = min(k, up(pieces(k, split_k), MX_GROUP if problem.operands.is_mx else 1))
    outputs = pieces(problem.m, block_m) * pieces(problem.n, block_n)
    jobs = capped_product(outputs, split_k * problem.batch)
    is_one_tile = block_m == base_m and block_n == base_n
    is_ragged = not is_one_tile and (block_m % base_m != 0 or block_n % base_n != 0)
    if base_m & (problem.um - 1) or base_n & (problem.un - 1) or is_ragged:
        status = status or statuses.ALIGN
    elif split_k > 1 and (jobs > problem.chip.cores or (split_k - 1) * ks >= k or not is_one_tile):
        status = statuses.SPLIT_K
    parts = 0 if problem.chip.buffers.l0c_to_ub and split_k == 1 else split_k
    uses_vectors = problem.vec_ops > 0 or split_k > 1
    return Blocks(
        status=status,
        base_m=base_m,
        base_n=base_n,
        core_m=block_m,
        core_n=block_n,
        split_k=split_k,
        ks=ks,
        jobs=jobs,
        parts=parts,
        uses_vectors=uses_vectors,
    )


@formula
def cut(height: int, width: int, rows: int, columns: int, copies: int) -> tuple[Tiles, ...]:
    """A rectangle in pieces of `rows` by `columns`: full, right edge, bottom edge and corner."""
    down, across = quotient(height, rows), quotient(width, columns)
    bottom, right = height - down * rows, width - across * columns
    return (
        Tiles(number=copies * down * across, height=rows, width=columns),
        Tiles(number=copies * down * (right > 0), height=rows, width=right),
        Tiles(number=copies * across * (bottom > 0), height=bottom, width=columns),
        Tiles(number=copies * (bottom > 0) * (right > 0), height=bottom, width=right),
    )


@formula
def job_shapes(problem: MatmulProblem, blocks: Blocks) -> tuple[Tiles, ...]:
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
def share(problem: MatmulProblem, blocks: Blocks, tail_split: bool) -> Share:
    """A block is whole tiles, so only the matrix's own edges and a cut job have smaller ones."""
    if blocks.status != OK or problem.dram_bytes == LARGEST:  # or else the tiles can be counted
        return NO_SHARE
    used = min(blocks.jobs, problem.chip.cores)
    totals: tuple[int, ...] = (0, 0, 0, 0)
    dealt, taken, height, width = 0, 0, 0, 0
    for jobs in job_shapes(problem, blocks):
        dealt += jobs.number
        mine = pieces(dealt, used) - taken
        if mine:
            taken, height, width = taken + mine, jobs.height, jobs.width
            totals = with_jobs(totals, blocks, Tiles(number=mine, height=height, width=width))
    pieces_of_last = NO_TILES, NO_TILES, NO_TILES, NO_TILES
    jobs_left = blocks.jobs % used
    if tail_split and jobs_left:
        totals = with_jobs(totals, blocks, Tiles(number=-1, height=height, width=width))
        down, across = tail_cuts(jobs_left, used)
        height = min(height, up(pieces(height, down), problem.um))
        width = min(width, up(pieces(width, across), problem.un))
        a, b, c, d = cut(height, width, blocks.base_m, blocks.base_n, 1)
        pieces_of_last = a, b, c, d
    rows, columns = blocks.base_m, blocks.base_n
    bottom, right = problem.m % rows, problem.n % columns
    tiles = (
        Tiles(number=totals[0] + pieces_of_last[0].number, height=rows, width=columns),
        Tiles(number=totals[1], height=rows, width=right),
        Tiles(number=totals[2], height=bottom, width=columns),
        Tiles(number=totals[3], height=bottom, width=right),
        *pieces_of_last[1:],
    )
    return Share(
        used_cores=used, tiles=tiles, last_height=min(height, rows), last_width=min(width, columns)
    )
