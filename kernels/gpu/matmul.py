"""A plain Triton matmul: one program for each output tile, launched in bands of tile rows."""

from typing import Any

from tilewright.kernels.arithmetic import OK, first_false, pieces
from tilewright.kernels.correction import Trees
from tilewright.kernels.gpu.hardware import OWN, Gpu, is_cost
from tilewright.kernels.gpu.timing import (
    WARP,
    WGMMA_ROWS,
    Kernel,
    Program,
    Step,
    buffers,
    costed,
    is_size,
    is_tile,
    launch_status,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.steps import Steps, doublings

BAND_TILES = 8
LEAST_PER_WARP, MOST_PER_WARP = 128, 8192
"""Elements of the output tile: one instruction's, and what a warp's registers can hold."""
LAUNCH, RULES = OWN + 7, OWN + 9


@formula
def matmul_kernel(
    gpu: Gpu, reread: float, sizes: tuple[int, int, int], tiling: tuple[int, int, int, int, int]
) -> Kernel:
    (m, n, k), (tile_m, tile_n, tile_k, warps, stages) = sizes, tiling
    size, threads, is_wgmma = gpu.element_bytes, WARP * warps, tile_m >= WGMMA_ROWS
    rows, columns, steps = pieces(m, tile_m), pieces(n, tile_n), pieces(k, tile_k)
    staged = size * tile_k * (tile_m + tile_n)

    # Each slab of 64 rows reads B from shared memory, and each column of warps reads A.
    slabs = tile_m / WGMMA_ROWS if is_wgmma else 1.0
    across = max(1.0, 16 * warps / tile_m) if is_wgmma else float(warps)
    traffic = staged + size * tile_k * (slabs * tile_n + across * tile_m)
    fragments = 0.0 if is_wgmma else size * tile_k * (tile_m + tile_n / warps) / (4 * WARP)
    held = staged * buffers(stages, is_wgmma), tile_m * tile_n / threads, fragments
    program = Program(threads, stages, is_wgmma, *held, float(size * tile_m * tile_n))
    fetched, work = size * (k / steps) * (m / rows + n / columns), float(tile_m * tile_n * tile_k)
    step = Step(float(staged), fetched, traffic, work, float(tile_k), 0.0, 0.0)

    # Every band reads all of B. It misses once B and the band outgrow half of L2, one partition.
    a_bytes, b_bytes = float(size) * m * k, float(size) * k * n
    crowding = (b_bytes + size * BAND_TILES * tile_m * k) / (gpu.device.l2_bytes / 2)
    again = reread * (pieces(rows, BAND_TILES) - 1) * b_bytes * min(max(crowding - 1, 0.0), 1.0)
    read, written = a_bytes + b_bytes, float(size) * m * n
    return Kernel(
        rows * columns, steps, program, step, read, read + written + again, float(m) * n * k
    )


@formula
def gpu_matmul(
    gpu: Gpu,
    trees: Trees,
    reread: float,
    m: int,
    n: int,
    k: int,
    tile_m: int,
    tile_n: int,
    tile_k: int,
    warps: int,
    stages: int,
) -> tuple[Any, ...]:
    checks = is_cost(reread), is_size(m), is_size(n), is_size(k)
    status = gpu.status or first_false(
        (*checks, is_tile(tile_m), is_tile(tile_n), is_tile(tile_k)), OWN
    )
    status = status or launch_status(warps, stages, LAUNCH)
    sizes, tiling = (m, n, k), (tile_m, tile_n, tile_k, warps, stages)
    if status != OK:
        reread, sizes, tiling = 0.0, (1, 1, 1), (16, 16, 16, 1, 1)
    staged = gpu.element_bytes * tile_k * (tile_m + tile_n)
    rules = (
        stages * staged <= gpu.device.shared_bytes_per_program,
        tile_m * tile_n >= LEAST_PER_WARP * warps,
        tile_m * tile_n <= MOST_PER_WARP * warps,
    )
    tiles = float(tile_m), float(tile_n), float(tile_k)
    inputs = (*tiles, float(warps), float(stages), float(m), float(n))
    kernel = matmul_kernel(gpu, reread, sizes, tiling)
    return costed(status or first_false(rules, RULES), gpu, kernel, trees, inputs)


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
    return Steps(2, 1, 4)


@formula
def baseline() -> tuple[int, int, int, int, int]:
    """The one tiling that was best on average on an H200."""
    return 64, 128, 128, 4, 4
