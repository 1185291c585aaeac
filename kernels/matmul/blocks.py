"""How the output is cut into jobs, and which tiles the busiest core gets when they are dealt out.

Cutting a rectangle into equal pieces leaves at most four shapes of piece. Jobs and tiles are
therefore counted by shape, and never visited one at a time.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    ABSENT,
    LARGEST,
    align_up_pow2,
    cdiv,
    quotient,
    saturating_mul,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul import statuses
from tilewright.kernels.matmul.problem import MX_GROUP, MatmulProblem, is_size
from tilewright.kernels.matmul.statuses import MAX_BASE, MAX_EXTENT
from tilewright.kernels.status import OK


class Blocks(NamedTuple):
    """The checked part of a tiling that cuts the problem into jobs and tiles."""

    status: int
    base_m: int
    base_n: int
    core_m: int
    core_n: int
    split_k: int
    ks: int
    """The depth of one slice of K."""
    jobs: int
    """The number of jobs in the whole batch."""
    parts: int
    """The copies of the output that pass through global memory on their way to the vector cores."""
    uses_vectors: bool
    """Whether the vector cores have an epilogue to run or slices to add up."""


class Tiles(NamedTuple):
    """A number of tiles, or of jobs, that have the same size."""

    number: int
    height: int
    width: int


class ShapeCounts(NamedTuple):
    """How many tiles there are of each of the four shapes into which `cut` divides the output."""

    full: int
    right: int
    bottom: int
    corner: int


class CoreShare(NamedTuple):
    """The work of core 0, which is the busiest core."""

    used_cores: int
    """The number of cores that get a job."""
    tiles: tuple[Tiles, ...]
    """The core's tiles: the output's four shapes, and the three edge shapes of a split last job."""
    last_height: int
    """The height of the largest tile of the core's last job."""
    last_width: int
    """The width of that tile."""


NO_TILES = Tiles(number=0, height=0, width=0)
NO_SHARE = CoreShare(used_cores=0, tiles=(NO_TILES,) * 7, last_height=0, last_width=0)


@formula
def is_base(side: int) -> bool:
    """Return whether `side` is in the range of `base_m` and `base_n`."""
    return 1 <= side <= MAX_BASE


@formula
def is_extent(extent: int) -> bool:
    """Return whether `extent` is in the range of `core_m`, `core_n`, `base_k` and `k_l1`."""
    return 1 <= extent <= MAX_EXTENT


@formula
def check_blocks(base_m: int, base_n: int, core_m: int, core_n: int, split_k: int) -> int:
    """Return the status of the first value that is out of its range, or OK."""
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
    """Check the sizes of the tiles and blocks, and count the jobs. A block defaults to one tile."""
    block_m = base_m if core_m == ABSENT else core_m
    block_n = base_n if core_n == ABSENT else core_n
    status = check_blocks(base_m, base_n, block_m, block_n, split_k)
    if status != OK:
        # Ones keep the later arithmetic safe.
        base_m = base_n = block_m = block_n = split_k = 1

    slice_unit = MX_GROUP if problem.operands.is_mx else 1
    slice_depth = min(problem.k, align_up_pow2(cdiv(problem.k, split_k), slice_unit))
    block_count = cdiv(problem.m, block_m) * cdiv(problem.n, block_n)
    jobs = saturating_mul(block_count, split_k * problem.batch)

    # Most blocks are one tile, and testing for that first saves two divisions. The alignment units
    # are powers of two, so a mask gives the remainder by each.
    is_one_tile = block_m == base_m and block_n == base_n
    has_partial_tiles = not is_one_tile and (block_m % base_m != 0 or block_n % base_n != 0)
    if base_m & (problem.um - 1) or base_n & (problem.un - 1) or has_partial_tiles:
        if status == OK:
            status = statuses.ALIGN
    elif split_k > 1:
        has_empty_slice = (split_k - 1) * slice_depth >= problem.k
        if jobs > problem.chip.cores or has_empty_slice or not is_one_tile:
            status = statuses.SPLIT_K

    workspace_copies = 0 if problem.chip.buffers.l0c_to_ub and split_k == 1 else split_k
    uses_vectors = problem.vec_ops > 0 or split_k > 1
    return Blocks(
        status=status,
        base_m=base_m,
        base_n=base_n,
        core_m=block_m,
        core_n=block_n,
        split_k=split_k,
        ks=slice_depth,
        jobs=jobs,
        parts=workspace_copies,
        uses_vectors=uses_vectors,
    )


@formula
def cut(height: int, width: int, rows: int, columns: int, copies: int) -> tuple[Tiles, ...]:
    """Cut `copies` rectangles of `height` x `width` into pieces of `rows` x `columns`.

    Return the full pieces, those at the right edge, those at the bottom edge, and the corners.
    """
    down = quotient(height, rows)
    across = quotient(width, columns)
    bottom_rows = height - down * rows
    right_columns = width - across * columns

    # These two count as 0 or 1 in the products below, which keeps the function free of branches.
    has_bottom = bottom_rows > 0
    has_right = right_columns > 0
    return (
        Tiles(number=copies * down * across, height=rows, width=columns),
        Tiles(number=copies * down * has_right, height=rows, width=right_columns),
        Tiles(number=copies * across * has_bottom, height=bottom_rows, width=columns),
        Tiles(number=copies * has_bottom * has_right, height=bottom_rows, width=right_columns),
    )


@formula
def job_shapes(problem: MatmulProblem, blocks: Blocks) -> tuple[Tiles, ...]:
    """Return the jobs of each shape in the order of dealing: by falling area, and then height."""
    copies = blocks.split_k * problem.batch
    full, right, bottom, corner = cut(problem.m, problem.n, blocks.core_m, blocks.core_n, copies)
    has_both_edges = right.number > 0 and bottom.number > 0
    if has_both_edges and bottom.height * bottom.width > right.height * right.width:
        return full, bottom, right, corner
    return full, right, bottom, corner


@formula
def tail_pieces(last_round_jobs: int, cores: int) -> tuple[int, int]:
    """Return into how many pieces, down and across, each job of a partial last round is split.

    The two counts grow in turn for as long as every piece still gets a core of its own.
    """
    down = 1
    across = 1
    while (down + 1) * across * last_round_jobs <= cores:
        down += 1
        if down * (across + 1) * last_round_jobs <= cores:
            across += 1
    return down, across


@formula
def add_jobs(counts: ShapeCounts, blocks: Blocks, jobs: Tiles) -> ShapeCounts:
    """Add the tiles of `jobs` to the counts. A negative number of jobs removes their tiles."""
    full, right, bottom, corner = cut(
        jobs.height, jobs.width, blocks.base_m, blocks.base_n, jobs.number
    )
    return ShapeCounts(
        full=counts.full + full.number,
        right=counts.right + right.number,
        bottom=counts.bottom + bottom.number,
        corner=counts.corner + corner.number,
    )


@formula
def share(problem: MatmulProblem, blocks: Blocks, tail_split: bool) -> CoreShare:
    """Deal the jobs to the cores in turn, and return the tiles that core 0 gets.

    A block consists of whole tiles, so smaller tiles occur only at the edges of the output. With
    `tail_split`, the jobs of a partial last round are split among the cores that would be idle, and
    the piece that core 0 keeps has edges of its own.
    """
    # Unless the traffic overflows, the number of tiles cannot overflow either.
    if blocks.status != OK or problem.dram_bytes == LARGEST:
        return NO_SHARE
    used_cores = min(blocks.jobs, problem.chip.cores)

    # Core 0 gets the first job of every round. `height` and `width` follow its latest job.
    counts = ShapeCounts(full=0, right=0, bottom=0, corner=0)
    dealt_jobs = 0
    rounds = 0
    height = 0
    width = 0
    for jobs in job_shapes(problem, blocks):
        dealt_jobs += jobs.number
        new_rounds = cdiv(dealt_jobs, used_cores) - rounds
        if new_rounds:
            rounds += new_rounds
            height = jobs.height
            width = jobs.width
            counts = add_jobs(counts, blocks, Tiles(number=new_rounds, height=height, width=width))

    tail_full = tail_right = tail_bottom = tail_corner = NO_TILES
    last_round_jobs = blocks.jobs % used_cores
    if tail_split and last_round_jobs:
        # Replace the core's last job by the first of the pieces into which that job is split.
        counts = add_jobs(counts, blocks, Tiles(number=-1, height=height, width=width))
        down, across = tail_pieces(last_round_jobs, used_cores)
        height = min(height, align_up_pow2(cdiv(height, down), problem.um))
        width = min(width, align_up_pow2(cdiv(width, across), problem.un))
        tail_full, tail_right, tail_bottom, tail_corner = cut(
            height, width, blocks.base_m, blocks.base_n, 1
        )

    bottom_rows = problem.m % blocks.base_m
    right_columns = problem.n % blocks.base_n
    tiles = (
        Tiles(number=counts.full + tail_full.number, height=blocks.base_m, width=blocks.base_n),
        Tiles(number=counts.right, height=blocks.base_m, width=right_columns),
        Tiles(number=counts.bottom, height=bottom_rows, width=blocks.base_n),
        Tiles(number=counts.corner, height=bottom_rows, width=right_columns),
        tail_right,
        tail_bottom,
        tail_corner,
    )
    return CoreShare(
        used_cores=used_cores,
        tiles=tiles,
        last_height=min(height, blocks.base_m),
        last_width=min(width, blocks.base_n),
    )
