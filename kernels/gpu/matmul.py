"""The `gpu_matmul` model: a plain Triton matmul, with one program for each tile of the output.

Each step multiplies a `tile_m` x `tile_k` tile of A by a `tile_k` x `tile_n` tile of B. The
programs are launched in *bands* of several rows of tiles, so that a band shares B through L2.

With `split_k`, each tile has one program for each slice of K. Those write float32 partial sums,
which are read again to add them up.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.correction import Trees
from tilewright.kernels.gpu import hardware
from tilewright.kernels.gpu.hardware import (
    COST_RULE,
    REGISTER_BYTES,
    WARP_MMA_ROWS,
    WARP_THREADS,
    WGMMA_ROWS,
    GpuChip,
    is_cost,
    uses_wgmma,
)
from tilewright.kernels.gpu.kernel import (
    DEPTH_RULE,
    MAX_STAGES,
    SIZE_RULE,
    STAGES_RULE,
    TILE_RULE,
    WARPS_RULE,
    KernelWork,
    ProgramResources,
    StepWork,
    is_size,
    is_tile_depth,
    is_tile_side,
    is_warp_count,
    shared_buffers,
)
from tilewright.kernels.gpu.timing import GpuCost, kernel_cost
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable
from tilewright.kernels.steps import Steps, doublings

BAND_TILE_ROWS = 8
PARTIAL_SUM_BYTES = 4
MAX_PROGRAMS = 2**54
"""The most programs that a single product can have. It keeps every count within int64."""
MIN_OUTPUTS_PER_WARP = 128
"""The elements of the output tile that one tensor-core instruction of a warp computes."""
MAX_OUTPUTS_PER_WARP = 8192
"""The elements of the output tile that a warp's registers can hold."""

STATUSES = StatusTable(hardware.STATUSES)
BAD_REREAD = STATUSES.add("reread", COST_RULE)
BAD_M = STATUSES.add("m", SIZE_RULE)
BAD_N = STATUSES.add("n", SIZE_RULE)
BAD_K = STATUSES.add("k", SIZE_RULE)
BAD_TILE_M = STATUSES.add("tile_m", TILE_RULE)
BAD_TILE_N = STATUSES.add("tile_n", TILE_RULE)
BAD_TILE_K = STATUSES.add("tile_k", DEPTH_RULE)
BAD_WARPS = STATUSES.add("warps", WARPS_RULE)
BAD_STAGES = STATUSES.add("stages", STAGES_RULE)
BAD_BATCH = STATUSES.add("batch", SIZE_RULE)
BAD_SPLIT_K = STATUSES.add("split_k", "must be from 1 to cdiv(k, tile_k)")
OVERFLOW = STATUSES.add("overflow", "the grid has more than 2^54 programs")
SHARED = STATUSES.add("shared", "`stages` copies of both operand tiles do not fit in shared memory")
IDLE_WARPS = STATUSES.add(
    "idle_warps",
    f"the tile has fewer than {MIN_OUTPUTS_PER_WARP} outputs per warp; the costs are still given",
)
ACCUMULATORS = STATUSES.add(
    "accumulators",
    f"the tile has more than {MAX_OUTPUTS_PER_WARP:,} outputs per warp; the costs are still given",
)


class MatmulLaunch(NamedTuple):
    """A problem, its tiling, and the one fitted constant that only this model has."""

    reread: float
    """The share of B that each band reads from DRAM again if L2 cannot keep B."""
    m: int
    n: int
    k: int
    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int
    batch: int
    split_k: int


PLACEHOLDER_LAUNCH = MatmulLaunch(
    reread=0.0,
    m=1,
    n=1,
    k=1,
    tile_m=16,
    tile_n=16,
    tile_k=16,
    warps=1,
    stages=1,
    batch=1,
    split_k=1,
)
"""The launch that replaces an invalid one, so that the later arithmetic is safe."""


@formula
def operand_tile_bytes(gpu: GpuChip, launch: MatmulLaunch) -> int:
    """Return the size of the tiles of A and B that one step multiplies."""
    return gpu.element_bytes * launch.tile_k * (launch.tile_m + launch.tile_n)


@formula
def reread_bytes(gpu: GpuChip, launch: MatmulLaunch, tile_rows: int, b_bytes: float) -> float:
    """Return the bytes of B that the bands after the first have to read from DRAM again.

    Every band reads all of B. Misses start once B and the band's rows of A outgrow one of the two
    partitions of L2, and they reach their maximum at twice that size.
    """
    band_a_bytes = gpu.element_bytes * BAND_TILE_ROWS * launch.tile_m * launch.k
    partitions_needed = (b_bytes + band_a_bytes) / (gpu.capacities.l2_bytes / 2)
    missed_share = min(max(partitions_needed - 1, 0.0), 1.0)
    later_bands = cdiv(tile_rows, BAND_TILE_ROWS) - 1
    return launch.reread * later_bands * b_bytes * missed_share


class OperandReads(NamedTuple):
    """How the warps of a program read a step's tiles from shared memory."""

    shared_bytes: float
    fragments: float
    """The registers' worth of operands that each thread holds."""


@formula
def operand_reads(gpu: GpuChip, launch: MatmulLaunch) -> OperandReads:
    tile_m = launch.tile_m
    tile_n = launch.tile_n
    depth_bytes = gpu.element_bytes * launch.tile_k
    if uses_wgmma(tile_m, launch.warps):
        # Each slab of 64 rows reads B from shared memory, and each column of warps reads A.
        b_reads = tile_m / WGMMA_ROWS
        a_reads = max(1.0, WARP_MMA_ROWS * launch.warps / tile_m)
        fragments = 0.0
    else:
        # The warps lie side by side. Each reads all of A, and its own columns of B, into registers.
        b_reads = 1.0
        a_reads = float(launch.warps)
        warp_operand_bytes = depth_bytes * (tile_m + tile_n / launch.warps)
        fragments = warp_operand_bytes / (REGISTER_BYTES * WARP_THREADS)
    shared_bytes = depth_bytes * (b_reads * tile_n + a_reads * tile_m)
    return OperandReads(shared_bytes=shared_bytes, fragments=fragments)


@formula
def matmul_work(gpu: GpuChip, launch: MatmulLaunch) -> KernelWork:
    """Describe the work of a valid launch."""
    _, m, n, k, tile_m, tile_n, tile_k, warps, stages, batch, split_k = launch
    element_bytes = gpu.element_bytes
    threads = WARP_THREADS * warps
    tile_rows = cdiv(m, tile_m)
    tile_columns = cdiv(n, tile_n)
    steps = cdiv(cdiv(k, tile_k), split_k)
    staged_bytes = operand_tile_bytes(gpu, launch)
    is_wgmma = uses_wgmma(tile_m, warps)
    reads = operand_reads(gpu, launch)
    stored_bytes = PARTIAL_SUM_BYTES if split_k > 1 else element_bytes

    program = ProgramResources(
        threads=threads,
        stages=stages,
        is_wgmma=is_wgmma,
        shared_bytes=staged_bytes * shared_buffers(stages, is_wgmma),
        accumulators=tile_m * tile_n / threads,
        fragments=reads.fragments,
        edge_bytes=float(stored_bytes * tile_m * tile_n),
    )
    step = StepWork(
        staged_bytes=float(staged_bytes),
        fetched_bytes=element_bytes * (k / (steps * split_k)) * (m / tile_rows + n / tile_columns),
        shared_traffic_bytes=staged_bytes + reads.shared_bytes,
        multiply_adds=float(tile_m * tile_n * tile_k),
        depth=float(tile_k),
        vector_cycles=0.0,
        serial_cycles=0.0,
    )

    a_bytes = float(element_bytes) * m * k
    b_bytes = float(element_bytes) * k * n
    output_bytes = float(element_bytes) * m * n
    if split_k > 1:
        output_bytes += 2.0 * PARTIAL_SUM_BYTES * split_k * m * n
    moved_bytes = a_bytes + b_bytes + output_bytes + reread_bytes(gpu, launch, tile_rows, b_bytes)
    return KernelWork(
        programs=tile_rows * tile_columns * batch * split_k,
        steps=steps,
        program=program,
        step=step,
        input_bytes=batch * (a_bytes + b_bytes),
        dram_bytes=batch * moved_bytes,
        useful_multiply_adds=float(m) * n * k * batch,
    )


@formula
def check_values(gpu: GpuChip, launch: MatmulLaunch) -> int:
    """Return the status of the first value that is out of its range, or OK."""
    if not is_cost(launch.reread):
        return BAD_REREAD
    if not is_size(launch.m):
        return BAD_M
    if not is_size(launch.n):
        return BAD_N
    if not is_size(launch.k):
        return BAD_K
    if not is_tile_side(launch.tile_m):
        return BAD_TILE_M
    if not is_tile_side(launch.tile_n):
        return BAD_TILE_N
    if not is_tile_depth(launch.tile_k, gpu.element_bytes):
        return BAD_TILE_K
    if not is_warp_count(launch.warps):
        return BAD_WARPS
    if not 1 <= launch.stages <= MAX_STAGES:
        return BAD_STAGES
    if not is_size(launch.batch):
        return BAD_BATCH
    if not 1 <= launch.split_k <= cdiv(launch.k, launch.tile_k):
        return BAD_SPLIT_K
    tiles = cdiv(launch.m, launch.tile_m) * cdiv(launch.n, launch.tile_n)
    if float(tiles) * launch.batch * launch.split_k > MAX_PROGRAMS:
        return OVERFLOW
    return OK


@formula
def check_fit(gpu: GpuChip, launch: MatmulLaunch) -> int:
    """Return the status of a tile that does not suit the shared memory or the warps, or OK."""
    outputs = launch.tile_m * launch.tile_n
    if launch.stages * operand_tile_bytes(gpu, launch) > gpu.capacities.shared_bytes_per_program:
        return SHARED
    if outputs < MIN_OUTPUTS_PER_WARP * launch.warps:
        return IDLE_WARPS
    if outputs > MAX_OUTPUTS_PER_WARP * launch.warps:
        return ACCUMULATORS
    return OK


@formula
def gpu_matmul(gpu: GpuChip, trees: Trees, launch: MatmulLaunch) -> GpuCost:
    """Return the cost of one matmul under one tiling."""
    status = gpu.status
    if status == OK:
        status = check_values(gpu, launch)
    if status == OK:
        status = check_fit(gpu, launch)
    else:
        launch = PLACEHOLDER_LAUNCH

    # These are the search axes and then the further features, in the order of the declaration.
    input_features = (
        float(launch.tile_m),
        float(launch.tile_n),
        float(launch.tile_k),
        float(launch.warps),
        float(launch.stages),
        float(launch.m),
        float(launch.n),
    )
    return kernel_cost(status, gpu, matmul_work(gpu, launch), trees, input_features)


# The values that a search tries for each tiling field.


@formula
def tile_ms() -> Steps:
    return doublings(16, 256)


@formula
def tile_ns() -> Steps:
    return doublings(32, 256)


@formula
def tile_ks() -> Steps:
    return doublings(32, 128)


@formula
def warp_counts() -> Steps:
    return doublings(4, 8)


@formula
def stage_counts() -> Steps:
    return Steps(first=2, step=1, size=4)


class GpuMatmulTiling(NamedTuple):
    """A value for each search axis, in the order of the declaration."""

    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int


@formula
def baseline() -> GpuMatmulTiling:
    """Return the single tiling that was best on average on an H200."""
    return GpuMatmulTiling(tile_m=64, tile_n=128, tile_k=128, warps=4, stages=4)
