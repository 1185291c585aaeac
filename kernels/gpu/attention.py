"""Fused attention with no mask: one program for each head and tile of queries."""

from typing import Any, NamedTuple

from tilewright.kernels.arithmetic import OK, first_false, pieces
from tilewright.kernels.correction import Trees
from tilewright.kernels.gpu.hardware import OWN, Gpu, is_cost
from tilewright.kernels.gpu.timing import (
    MAX_TILE,
    MMA_DEPTH,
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

LEAST_ROWS_PER_WARP = 8
SIZES, LAUNCH, RULES = OWN + 3, OWN + 9, OWN + 11


class Softmax(NamedTuple):
    score_cycles: float
    """Of the SM's vector units, for each score."""
    reduce_cycles: float
    exchange_cycles: float
    """For each step's maxima and sums: within warps; or between them, as without wgmma."""


@formula
def softmax_costs(score_cycles: float, reduce_cycles: float, exchange_cycles: float) -> Softmax:
    return Softmax(score_cycles, reduce_cycles, exchange_cycles)


@formula
def attention_kernel(
    gpu: Gpu, costs: Softmax, sizes: tuple[int, int, int, int], tiling: tuple[int, int, int, int]
) -> Kernel:
    (heads, q, k, head_dim), (tile_q, tile_k, warps, stages), width = sizes, tiling, MMA_DEPTH
    while width < head_dim:
        width *= 2
    size, threads, is_wgmma = gpu.element_bytes, WARP * warps, tile_q >= WGMMA_ROWS
    steps, staged, scores = pieces(k, tile_k), 2 * size * tile_k * width, tile_q * tile_k
    queries = size * tile_q * width

    # Warp groups that outnumber the slabs of 64 rows each compute all of the scores. Without
    # wgmma the warps share out the keys, and the probabilities pass through shared memory.
    copies = max(1.0, 16 * warps / tile_q) if is_wgmma else 1.0
    if is_wgmma:
        traffic = staged * (1 + tile_q / WGMMA_ROWS * (1 + copies) / 2) + queries * copies
        passing, fragments, serial = 0, 0.0, costs.reduce_cycles
    else:
        traffic = 2.0 * staged + size * scores * (1 + warps)
        passing, fragments, serial = size * scores, queries / (4 * WARP), costs.exchange_cycles
    shared = staged * buffers(stages, is_wgmma) + queries + passing
    accumulators = (tile_q * width + scores * copies) / threads
    program = Program(threads, stages, is_wgmma, shared, accumulators, fragments, 2.0 * queries)
    moved = float(staged), 2.0 * size * head_dim * k / steps, traffic
    work, vector = scores * width * (1 + copies), scores * copies * costs.score_cycles
    step = Step(*moved, work, float(width + tile_k), vector, serial)

    row_bytes = float(heads) * size * head_dim
    read, useful = row_bytes * (q + 2 * k), (1 + copies) * heads * q * k * head_dim
    return Kernel(
        heads * pieces(q, tile_q), steps, program, step, read, read + row_bytes * q, useful
    )


@formula
def gpu_attention(
    gpu: Gpu,
    trees: Trees,
    softmax_costs: Softmax,
    heads: int,
    q: int,
    k: int,
    head_dim: int,
    softmax: bool,
    tile_q: int,
    tile_k: int,
    warps: int,
    stages: int,
) -> tuple[Any, ...]:
    costs = softmax_costs
    priced = is_cost(costs[0]), is_cost(costs[1]), is_cost(costs[2])
    checks = is_size(heads), is_size(q), is_size(k), 1 <= head_dim <= MAX_TILE
    status = gpu.status or first_false(priced, OWN)
    status = status or first_false((*checks, is_tile(tile_q), is_tile(tile_k)), SIZES)
    status = status or launch_status(warps, stages, LAUNCH)
    sizes, tiling = (heads, q, k, head_dim), (tile_q, tile_k, warps, stages)
    if status != OK:
        sizes, tiling = (1, 1, 1, 1), (16, 16, 1, 1)
    costs = costs if softmax and status == OK else Softmax(0.0, 0.0, 0.0)
    kernel = attention_kernel(gpu, costs, sizes, tiling)
    rules = (
        kernel.program.shared_bytes <= gpu.device.shared_bytes_per_program,
        tile_q >= LEAST_ROWS_PER_WARP * warps or warps <= 4,
    )
    tiles = float(tile_q), float(tile_k), float(warps), float(stages)
    inputs = (*tiles, float(head_dim), float(int(softmax)))
    return costed(status or first_false(rules, RULES), gpu, kernel, trees, inputs)


@formula
def tile_qs() -> Steps:
    return doublings(16, 128)


@formula
def stage_counts() -> Steps:
    return Steps(2, 1, 2)


@formula
def baseline() -> tuple[int, int, int, int]:
    """The one tiling that was best on average on an H200."""
    return 64, 64, 4, 3
