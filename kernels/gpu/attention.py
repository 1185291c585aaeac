"""Fused attention with no mask: one program for each head and tile of queries."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import pieces
from tilewright.kernels.correction import Trees
from tilewright.kernels.gpu import hardware, timing
from tilewright.kernels.gpu.hardware import GpuChip, is_cost
from tilewright.kernels.gpu.timing import (
    MAX_STAGES,
    MAX_TILE,
    MMA_DEPTH,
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

LEAST_ROWS_PER_WARP = 8

STATUSES = StatusTable(hardware.STATUSES)
BAD_SCORE_CYCLES = STATUSES.add("score_cycles", hardware.NOT_A_COST)
BAD_REDUCE_CYCLES = STATUSES.add("reduce_cycles", hardware.NOT_A_COST)
BAD_EXCHANGE_CYCLES = STATUSES.add("exchange_cycles", hardware.NOT_A_COST)
BAD_HEADS = STATUSES.add("heads", timing.NOT_A_SIZE)
BAD_Q = STATUSES.add("q", timing.NOT_A_SIZE)
BAD_K = STATUSES.add("k", timing.NOT_A_SIZE)
BAD_HEAD_DIM = STATUSES.add("head_dim", f"not from 1 to {MAX_TILE:,}")
BAD_TILE_Q = STATUSES.add("tile_q", timing.NOT_A_TILE)
BAD_TILE_K = STATUSES.add("tile_k", timing.NOT_A_TILE)
BAD_WARPS = STATUSES.add("warps", timing.NOT_WARPS)
BAD_STAGES = STATUSES.add("stages", timing.NOT_STAGES)
SHARED = STATUSES.add("shared", "the tiles do not fit in shared memory")
IDLE_WARPS = STATUSES.add(
    "idle_warps", "over 4 warps, with under 8 queries each; the costs are still given"
)


class SoftmaxCosts(NamedTuple):
    score_cycles: float
    """Of the SM's vector units, for each score."""
    reduce_cycles: float
    exchange_cycles: float
    """For each step's maxima and sums: within warps; or between them, as without wgmma."""


class AttentionLaunch(NamedTuple):
    """A problem and its tiling."""

    heads: int
    q: int
    k: int
    head_dim: int
    softmax: bool
    tile_q: int
    tile_k: int
    warps: int
    stages: int


NO_SOFTMAX = SoftmaxCosts(score_cycles=0.0, reduce_cycles=0.0, exchange_cycles=0.0)
STAND_IN = AttentionLaunch(
    heads=1, q=1, k=1, head_dim=1, softmax=False, tile_q=16, tile_k=16, warps=1, stages=1
)
"""It replaces an invalid launch, so that the arithmetic is safe to run."""


@formula
def padded_width(head_dim: int) -> int:
    width = MMA_DEPTH
    while width < head_dim:
        width *= 2
    return width


@formula
def attention_kernel(gpu: GpuChip, costs: SoftmaxCosts, launch: AttentionLaunch) -> KernelWork:
    heads, q, k, head_dim = launch.heads, launch.q, launch.k, launch.head_dim
    tile_q, tile_k, width = launch.tile_q, launch.tile_k, padded_width(head_dim)
    size, threads, is_wgmma = gpu.element_bytes, WARP * launch.warps, tile_q >= WGMMA_ROWS
    steps, staged, scores = pieces(k, tile_k), 2 * size * tile_k * width, tile_q * tile_k
    queries = size * tile_q * width

    # Warp groups that outnumber the slabs of 64 rows each compute all of the scores. Without
    # wgmma the warps share out the keys, and the probabilities pass through shared memory.
    copies = max(1.0, 16 * launch.warps / tile_q) if is_wgmma else 1.0
    if is_wgmma:
        traffic = staged * (1 + tile_q / WGMMA_ROWS * (1 + copies) / 2) + queries * copies
        passing, fragments, serial = 0, 0.0, costs.reduce_cycles
    else:
        traffic = 2.0 * staged + size * scores * (1 + launch.warps)
        passing, fragments, serial = size * scores, queries / (4 * WARP), costs.exchange_cycles
    program = ProgramResources(
        threads=threads,
        stages=launch.stages,
        is_wgmma=is_wgmma,
        shared_bytes=staged * buffers(launch.stages, is_wgmma) + queries + passing,
        accumulators=(tile_q * width + scores * copies) / threads,
        fragments=fragments,
        edge_bytes=2.0 * queries,
    )
    step = LoopIteration(
        staged_bytes=float(staged),
        fetched_bytes=2.0 * size * head_dim * k / steps,
        shared_traffic=traffic,
        multiply_adds=scores * width * (1 + copies),
        depth=float(width + tile_k),
        vector_cycles=scores * copies * costs.score_cycles,
        serial_cycles=serial,
    )
    row_bytes = float(heads) * size * head_dim
    read = row_bytes * (q + 2 * k)
    return KernelWork(
        programs=heads * pieces(q, tile_q),
        steps=steps,
        program=program,
        step=step,
        read_bytes=read,
        dram_bytes=read + row_bytes * q,
        useful_multiply_adds=(1 + copies) * heads * q * k * head_dim,
    )


@formula
def check_values(costs: SoftmaxCosts, launch: AttentionLaunch) -> int:
    if not is_cost(costs.score_cycles):
        return BAD_SCORE_CYCLES
    if not is_cost(costs.reduce_cycles):
        return BAD_REDUCE_CYCLES
    if not is_cost(costs.exchange_cycles):
        return BAD_EXCHANGE_CYCLES
    if not is_size(launch.heads):
        return BAD_HEADS
    if not is_size(launch.q):
        return BAD_Q
    if not is_size(launch.k):
        return BAD_K
    if not 1 <= launch.head_dim <= MAX_TILE:
        return BAD_HEAD_DIM
    if not is_tile(launch.tile_q):
        return BAD_TILE_Q
    if not is_tile(launch.tile_k):
        return BAD_TILE_K
    if not is_warps(launch.warps):
        return BAD_WARPS
    if not 1 <= launch.stages <= MAX_STAGES:
        return BAD_STAGES
    return OK


@formula
def check_fit(gpu: GpuChip, launch: AttentionLaunch, program: ProgramResources) -> int:
    if program.shared_bytes > gpu.capacities.shared_bytes_per_program:
        return SHARED
    if launch.warps > 4 and launch.tile_q < LEAST_ROWS_PER_WARP * launch.warps:
        return IDLE_WARPS
    return OK


@formula
def gpu_attention(
    gpu: GpuChip, trees: Trees, softmax_costs: SoftmaxCosts, launch: AttentionLaunch
) -> GpuCost:
    status = gpu.status or check_values(softmax_costs, launch)
    if status != OK:
        launch = STAND_IN
    kernel = attention_kernel(gpu, softmax_costs if launch.softmax else NO_SOFTMAX, launch)
    tiling = float(launch.tile_q), float(launch.tile_k), float(launch.warps), float(launch.stages)
    inputs = (*tiling, float(launch.head_dim), float(int(launch.softmax)))
    return costed(status or check_fit(gpu, launch, kernel.program), gpu, kernel, trees, inputs)


@formula
def tile_qs() -> Steps:
    return doublings(16, 128)


@formula
def stage_counts() -> Steps:
    return Steps(first=2, step=1, size=2)


@formula
def baseline() -> tuple[int, int, int, int]:
    """The one tiling that was best on average on an H200."""
    return 64, 64, 4, 3
