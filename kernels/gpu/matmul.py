"""A plain Triton matmul: one program for each output tile, launched in bands of tile rows."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import pieces
from tilewright.kernels.correction import Trees
from tilewright.kernels.gpu import hardware, timing
from tilewright.kernels.gpu.hardware import GpuChip, is_cost
from tilewright.kernels.gpu.timing import (
    MAX_STAGES,
    WARP,
    WGMMA_ROWS,
    GpuCost,
    KernelWork,
    LoopIteration,
    ProgramResources,
    buffers,
    costed,
    is_size,
    is_tile,
    is_warps,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable
from tilewright.kernels.steps import Steps, doublings

BAND_TILES = 8
LEAST_PER_WARP, MOST_PER_WARP = 128, 8192
"""Elements of the output tile: one instruction's, and what a warp's registers can hold."""

STATUSES = StatusTable(hardware.STATUSES)
BAD_REREAD = STATUSES.add("reread", hardware.NOT_A_COST)
BAD_M = STATUSES.add("m", timing.NOT_A_SIZE)
BAD_N = STATUSES.add("n", timing.NOT_A_SIZE)
BAD_K = STATUSES.add("k", timing.NOT_A_SIZE)
BAD_TILE_M = STATUSES.add("tile_m", timing.NOT_A_TILE)
BAD_TILE_N = STATUSES.add("tile_n", timing.NOT_A_TILE)
BAD_TILE_K = STATUSES.add("tile_k", timing.NOT_A_TILE)
BAD_WARPS = STATUSES.add("warps", timing.NOT_WARPS)
BAD_STAGES = STATUSES.add("stages", timing.NOT_STAGES)
SHARED = STATUSES.add("shared", "`stages` copies of both operand tiles do not fit in shared memory")
IDLE_WARPS = STATUSES.add(
    "idle_warps", "under 128 outputs for each warp; the costs are still given"
)
ACCUMULATORS = STATUSES.add(
    "accumulators", "over 8,192 outputs for each warp; the costs are still given"
)


class MatmulLaunch(NamedTuple):
    """A problem, its tiling, and the one fitted constant that only this model has."""

    reread: float
    m: int
    n: int
    k: int
    tile_m: int
    tile_n: int
    tile_k: int
    warps: int
    stages: int


STAND_IN = MatmulLaunch(
    reread=0.0, m=1, n=1, k=1, tile_m=16, tile_n=16, tile_k=16, warps=1, stages=1
)
"""It replaces an invalid launch, so that the arithmetic is safe to run."""


@formula
def matmul_kernel(gpu: GpuChip, launch: MatmulLaunch) -> KernelWork:
    m, n, k = launch.m, launch.n, launch.k
    tile_m, tile_n, tile_k = launch.tile_m, launch.tile_n, launch.tile_k
    size = gpu.element_bytes
    threads = WARP * launch.warps
    is_wgmma = tile_m >= WGMMA_ROWS
    rows, columns, steps = pieces(m, tile_m), pieces(n, tile_n), pieces(k, tile_k)
    staged = size * tile_k * (tile_m + tile_n)

    # Each slab of 64 rows reads B from shared memory, and each column of warps reads A.
    slabs = tile_m / WGMMA_ROWS if is_wgmma else 1.0
    across = max(1.0, 16 * launch.warps / tile_m) if is_wgmma else float(launch.warps)
    fragments = 0.0 if is_wgmma else size * tile_k * (tile_m + tile_n / launch.warps) / (4 * WARP)
    program = ProgramResources(
        threads=threads,
        stages=launch.stages,
        is_wgmma=is_wgmma,
        shared_bytes=staged * buffers(launch.stages, is_wgmma),
        accumulators=tile_m * tile_n / threads,
        fragments=fragments,
        edge_bytes=float(size * tile_m * tile_n),
    )
    step = LoopIteration(
        staged_bytes=float(staged),
        fetched_bytes=size * (k / steps) * (m / rows + n / columns),
        shared_traffic=staged + size * tile_k * (slabs * tile_n + across * tile_m),
        multiply_adds=float(tile_m * tile_n * tile_k),
        depth=float(tile_k),
        vector_cycles=0.0,
        serial_cycles=0.0,
    )

    # Every band reads all of B. It misses once B and the band outgrow half of L2, one partition.
    a_bytes, b_bytes = float(size) * m * k, float(size) * k * n
    crowding = (b_bytes + size * BAND_TILES * tile_m * k) / (gpu.capacities.l2_bytes / 2)
    missed = min(max(crowding - 1, 0.0), 1.0)
    again = launch.reread * (pieces(rows, BAND_TILES) - 1) * b_bytes * missed
    return KernelWork(
        programs=rows * columns,
        steps=steps,
        program=program,
        step=step,
        read_bytes=a_bytes + b_bytes,
        dram_bytes=a_bytes + b_bytes + float(size) * m * n + again,
        useful_multiply_adds=float(m) * n * k,
    )


@formula
def check_values(launch: MatmulLaunch) -> int:
    if not is_cost(launch.reread):
        return BAD_REREAD
    if not is_size(launch.m):
        return BAD_M
    if not is_size(launch.n):
        return BAD_N
    if not is_size(launch.k):
        return BAD_K
    if not is_tile(launch.tile_m):
        return BAD_TILE_M
    if not is_tile(launch.tile_n):
        return BAD_TILE_N
    if not is_tile(launch.tile_k):
        return BAD_TILE_K
    if not is_warps(launch.warps):
        return BAD_WARPS
    if not 1 <= launch.stages <= MAX_STAGES:
        return BAD_STAGES
    return OK


@formula
def check_fit(gpu: GpuChip, launch: MatmulLaunch) -> int:
    staged = gpu.element_bytes * launch.tile_k * (launch.tile_m + launch.tile_n)
    outputs = launch.tile_m * launch.tile_n
    if launch.stages * staged > gpu.capacities.shared_bytes_per_program:
        return SHARED
    if outputs < LEAST_PER_WARP * launch.warps:
        return IDLE_WARPS
    if outputs > MOST_PER_WARP * launch.warps:
        return ACCUMULATORS
    return OK


@formula
def gpu_matmul(gpu: GpuChip, trees: Trees, launch: MatmulLaunch) -> GpuCost:
    status = gpu.status or check_values(launch)
    if status != OK:
        launch = STAND_IN
    tiles = float(launch.tile_m), float(launch.tile_n), float(launch.tile_k)
    inputs = (*tiles, float(launch.warps), float(launch.stages), float(launch.m), float(launch.n))
    return costed(status or check_fit(gpu, launch), gpu, matmul_kernel(gpu, launch), trees, inputs)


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


@formula
def baseline() -> tuple[int, int, int, int, int]:
    """The one tiling that was best on average on an H200."""
    return 64, 128, 128, 4, 4
