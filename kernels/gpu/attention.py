"""The `gpu_attention` model: fused attention, with a causal mask or with none.

There is one program for each head and each tile of `tile_q` queries. It loads its queries once.
Each step then stages `tile_k` keys and values, computes their scores (QK^T), applies the online
softmax, and adds the product with the values (PV) to the output tile. Heads that share their keys
and values still have programs of their own, and share them through L2.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.attention.causal import causal_steps, mean_keys_seen
from tilewright.kernels.correction import Trees
from tilewright.kernels.gpu import hardware
from tilewright.kernels.gpu.hardware import (
    COST_RULE,
    MMA_DEPTH,
    MMA_DEPTH_BYTES,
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
    MAX_TILE,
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

WARPS_PER_GROUP = 4
MIN_QUERIES_PER_WARP = 8
"""The queries that each warp needs if a program has more than one warp group."""

STATUSES = StatusTable(hardware.STATUSES)
BAD_SCORE_CYCLES = STATUSES.add("score_cycles", COST_RULE)
BAD_REDUCE_CYCLES = STATUSES.add("reduce_cycles", COST_RULE)
BAD_EXCHANGE_CYCLES = STATUSES.add("exchange_cycles", COST_RULE)
BAD_HEADS = STATUSES.add("heads", SIZE_RULE)
BAD_Q = STATUSES.add("q", SIZE_RULE)
BAD_K = STATUSES.add("k", SIZE_RULE)
BAD_HEAD_DIM = STATUSES.add("head_dim", f"must be from 1 to {MAX_TILE:,}")
BAD_TILE_Q = STATUSES.add("tile_q", TILE_RULE)
BAD_TILE_K = STATUSES.add("tile_k", DEPTH_RULE)
BAD_WARPS = STATUSES.add("warps", WARPS_RULE)
BAD_STAGES = STATUSES.add("stages", STAGES_RULE)
BAD_CAUSAL = STATUSES.add("causal", "a causal mask needs q to be at most k")
BAD_KV_GROUP = STATUSES.add("kv_group", "must be at least 1, and must divide heads")
SHARED = STATUSES.add("shared", "the tiles do not fit in shared memory")
IDLE_WARPS = STATUSES.add(
    "idle_warps",
    f"there are more than {WARPS_PER_GROUP} warps, and fewer than {MIN_QUERIES_PER_WARP} queries "
    "per warp; the costs are still given",
)


class SoftmaxCosts(NamedTuple):
    """The fitted costs of the online softmax."""

    score_cycles: float
    """The cycles of the SM's vector units for each score."""
    reduce_cycles: float
    """The latency of a step's row maxima and sums if each row lies within a warp, as with wgmma."""
    exchange_cycles: float
    """The latency of a step's row maxima and sums if the warps have to exchange them."""


class AttentionLaunch(NamedTuple):
    """A problem and its tiling."""

    heads: int
    q: int
    """The queries of a head."""
    k: int
    """The keys of a head."""
    head_dim: int
    softmax: bool
    """False for a kernel that only computes the two products."""
    tile_q: int
    tile_k: int
    warps: int
    stages: int
    causal: bool
    kv_group: int
    """The query heads that share one K and V."""


NO_SOFTMAX = SoftmaxCosts(score_cycles=0.0, reduce_cycles=0.0, exchange_cycles=0.0)
PLACEHOLDER_LAUNCH = AttentionLaunch(
    heads=1,
    q=1,
    k=1,
    head_dim=1,
    softmax=False,
    tile_q=16,
    tile_k=16,
    warps=1,
    stages=1,
    causal=False,
    kv_group=1,
)
"""The launch that replaces an invalid one, so that the later arithmetic is safe."""


@formula
def padded_head_dim(head_dim: int, element_bytes: int) -> int:
    """Return the width of a tile that holds a head: a power of two that a product can sum over."""
    width = MMA_DEPTH
    while width < head_dim or width * element_bytes < MMA_DEPTH_BYTES:
        width *= 2
    return width


class WarpLayout(NamedTuple):
    """The costs of a step that depend on how its work is divided among the warps."""

    qk_repeats: float
    """How often each score is computed."""
    shared_traffic_bytes: float
    probability_bytes: int
    """The shared memory through which the warps exchange the probabilities."""
    fragments: float
    serial_cycles: float


@formula
def wgmma_layout(
    costs: SoftmaxCosts, launch: AttentionLaunch, kv_tile_bytes: int, q_tile_bytes: int
) -> WarpLayout:
    """Return the layout in which each warp group takes a slab of 64 queries.

    If there are more warp groups than slabs, every group of a slab repeats QK^T. A slab therefore
    reads V once, but reads K and its queries once for each repeat.
    """
    qk_repeats = max(1.0, WARP_MMA_ROWS * launch.warps / launch.tile_q)
    kv_reads = launch.tile_q / WGMMA_ROWS * (1 + qk_repeats) / 2
    return WarpLayout(
        qk_repeats=qk_repeats,
        shared_traffic_bytes=kv_tile_bytes * (1 + kv_reads) + q_tile_bytes * qk_repeats,
        probability_bytes=0,
        fragments=0.0,
        serial_cycles=costs.reduce_cycles,
    )


@formula
def mma_layout(
    costs: SoftmaxCosts,
    launch: AttentionLaunch,
    kv_tile_bytes: int,
    q_tile_bytes: int,
    probability_bytes: int,
) -> WarpLayout:
    """Return the layout in which the warps share out the keys, and each holds all of the queries.

    The probabilities are written to shared memory once, and then read by every warp.
    """
    return WarpLayout(
        qk_repeats=1.0,
        shared_traffic_bytes=2.0 * kv_tile_bytes + probability_bytes * (1 + launch.warps),
        probability_bytes=probability_bytes,
        fragments=q_tile_bytes / (REGISTER_BYTES * WARP_THREADS),
        serial_cycles=costs.exchange_cycles,
    )


@formula
def program_steps(gpu: GpuChip, launch: AttentionLaunch) -> int:
    """Return the steps of a program's loop. Under a mask, they are a mean over the busiest SM.

    The SMs share the steps evenly, except that one of them must run a program that sees every key.
    """
    all_steps = cdiv(launch.k, launch.tile_k)
    if not launch.causal:
        return all_steps
    row_tiles = cdiv(launch.q, launch.tile_q)
    head_steps = causal_steps(launch.q, launch.k, launch.tile_q, launch.tile_k)
    busiest_programs = cdiv(launch.heads * row_tiles, gpu.capacities.sms)
    return max(cdiv(head_steps, row_tiles), cdiv(all_steps, busiest_programs))


@formula
def attention_work(gpu: GpuChip, costs: SoftmaxCosts, launch: AttentionLaunch) -> KernelWork:
    """Describe the work of a valid launch."""
    heads, q, k, head_dim, _, tile_q, tile_k, warps, stages, causal, kv_group = launch
    element_bytes = gpu.element_bytes
    width = padded_head_dim(head_dim, element_bytes)
    threads = WARP_THREADS * warps
    scores = tile_q * tile_k
    kv_tile_bytes = 2 * element_bytes * tile_k * width
    q_tile_bytes = element_bytes * tile_q * width

    is_wgmma = uses_wgmma(tile_q, warps)
    if is_wgmma:
        layout = wgmma_layout(costs, launch, kv_tile_bytes, q_tile_bytes)
    else:
        layout = mma_layout(costs, launch, kv_tile_bytes, q_tile_bytes, element_bytes * scores)
    qk_repeats = layout.qk_repeats

    kv_buffer_bytes = kv_tile_bytes * shared_buffers(stages, is_wgmma)
    program = ProgramResources(
        threads=threads,
        stages=stages,
        is_wgmma=is_wgmma,
        shared_bytes=kv_buffer_bytes + q_tile_bytes + layout.probability_bytes,
        accumulators=(tile_q * width + scores * qk_repeats) / threads,
        fragments=layout.fragments,
        edge_bytes=2.0 * q_tile_bytes,  # It loads the queries, and stores an output of equal size.
    )
    step = StepWork(
        staged_bytes=float(kv_tile_bytes),
        fetched_bytes=2.0 * element_bytes * head_dim * k / cdiv(k, tile_k),
        shared_traffic_bytes=layout.shared_traffic_bytes,
        multiply_adds=scores * width * (1 + qk_repeats),
        depth=float(width + tile_k),
        vector_cycles=scores * qk_repeats * costs.score_cycles,
        serial_cycles=layout.serial_cycles,
    )

    bytes_per_token = float(heads) * element_bytes * head_dim
    input_bytes = bytes_per_token * (q + 2 * k / kv_group)
    keys_seen = mean_keys_seen(q, k) if causal else float(k)
    return KernelWork(
        programs=heads * cdiv(q, tile_q),
        steps=program_steps(gpu, launch),
        program=program,
        step=step,
        input_bytes=input_bytes,
        dram_bytes=input_bytes + bytes_per_token * q,
        useful_multiply_adds=(1 + qk_repeats) * heads * q * keys_seen * head_dim,
    )


@formula
def check_values(gpu: GpuChip, costs: SoftmaxCosts, launch: AttentionLaunch) -> int:
    """Return the status of the first value that is out of its range, or OK."""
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
    if not is_tile_side(launch.tile_q):
        return BAD_TILE_Q
    if not is_tile_depth(launch.tile_k, gpu.element_bytes):
        return BAD_TILE_K
    if not is_warp_count(launch.warps):
        return BAD_WARPS
    if not 1 <= launch.stages <= MAX_STAGES:
        return BAD_STAGES
    if launch.causal and launch.q > launch.k:
        return BAD_CAUSAL
    if launch.kv_group < 1 or launch.heads % launch.kv_group != 0:
        return BAD_KV_GROUP
    return OK


@formula
def check_fit(gpu: GpuChip, launch: AttentionLaunch, program: ProgramResources) -> int:
    """Return the status of a tile that does not suit the shared memory or the warps, or OK."""
    if program.shared_bytes > gpu.capacities.shared_bytes_per_program:
        return SHARED
    if launch.warps > WARPS_PER_GROUP and launch.tile_q < MIN_QUERIES_PER_WARP * launch.warps:
        return IDLE_WARPS
    return OK


@formula
def gpu_attention(
    gpu: GpuChip, trees: Trees, softmax_costs: SoftmaxCosts, launch: AttentionLaunch
) -> GpuCost:
    """Return the cost of one attention problem under one tiling."""
    status = gpu.status
    if status == OK:
        status = check_values(gpu, softmax_costs, launch)
    if status != OK:
        launch = PLACEHOLDER_LAUNCH

    kernel = attention_work(gpu, softmax_costs if launch.softmax else NO_SOFTMAX, launch)
    if status == OK:
        status = check_fit(gpu, launch, kernel.program)

    # These are the search axes and then the further features, in the order of the declaration.
    input_features = (
        float(launch.tile_q),
        float(launch.tile_k),
        float(launch.warps),
        float(launch.stages),
        float(launch.head_dim),
        float(int(launch.softmax)),
    )
    return kernel_cost(status, gpu, kernel, trees, input_features)


# The values that a search tries. Those of `tile_k` and `warps` are the same as for matmul.


@formula
def tile_qs() -> Steps:
    return doublings(16, 128)


@formula
def stage_counts() -> Steps:
    return Steps(first=2, step=1, size=2)


class GpuAttentionTiling(NamedTuple):
    """A value for each search axis, in the order of the declaration."""

    tile_q: int
    tile_k: int
    warps: int
    stages: int


@formula
def baseline() -> GpuAttentionTiling:
    """Return the single tiling that was best on average on an H200."""
    return GpuAttentionTiling(tile_q=64, tile_k=64, warps=4, stages=3)
