"""The `ascend_attention` model: flash attention on the cube and vector cores of an Ascend chip.

A *job* is one tile of queries against one split of the keys, and runs on one cube core and its two
vector cores. In each *step* of a job, the cube computes a tile of scores (QK^T), the vector cores
apply the online softmax, and the cube multiplies the probabilities by the values (PV). Successive
steps overlap, so a step takes as long as its busiest pipe. The pipes are those of `kernels/matmul`.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, RATE_RULE, align_up, argmax, cdiv, is_rate
from tilewright.kernels.attention.causal import causal_steps
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.hardware import Npu
from tilewright.kernels.matmul.problem import ACCUMULATOR_BYTES, CUBE_DEPTH_BITS, CUBE_SIDE, is_size
from tilewright.kernels.matmul.statuses import HARDWARE_STATUSES
from tilewright.kernels.status import OK, StatusTable
from tilewright.kernels.steps import Steps, doublings, multiples

BOTTLENECKS = ("mte2", "mte1", "cube", "fixpipe", "vector", "dram")
"""The labels of `bottleneck`. The first five are also the fields of `PipeCycles`, in order."""
DRAM = BOTTLENECKS.index("dram")

BLOCK_SIDE = 128
"""A product is cut into instructions of at most this size along each axis, to fit in L0."""
VECTOR_CORES = 2
BUFFERS = 2
"""The copies of each buffer that a step fills, which let the next step overlap with it."""
OUTPUT_OPS = 2
"""The vector instructions that rescale the running output and add a step's product to it."""
MAX_SIDE = 2**14
"""The limit on the sides of a tile and on the length of a head."""
MAX_SEARCHED_QUERIES = 256
MAX_SEARCHED_KEYS = 2048
SEARCHED_KEY_UNIT = 64


class SoftmaxConstants(NamedTuple):
    """The fitted constants that only this model has. The declaration describes each."""

    score_ops: float
    shared_gb_per_s: float
    start_us: float


class AttentionSizes(NamedTuple):
    heads: int
    q: int
    k: int


class AttentionLayout(NamedTuple):
    """The inputs that say how the heads are stored and divided."""

    head_dim: int
    v_dim: int
    causal: bool
    kv_group: int
    latent: bool
    """Whether each value is a part of its key, so that it is not loaded again."""
    kv_splits: int


class AttentionTile(NamedTuple):
    tile_q: int
    tile_k: int


class PipeCycles(NamedTuple):
    """The cycles for which one step keeps each pipe busy."""

    mte2_cycles: float
    mte1_cycles: float
    cube_cycles: float
    fixpipe_cycles: float
    vector_cycles: float


class Jobs(NamedTuple):
    """How a problem is cut into jobs."""

    jobs: float
    rounds: float
    """The jobs of the busiest core."""
    steps: float
    """The steps of the busiest core."""
    rows: int
    """The query rows of a job."""
    keys: int
    """The keys of a step."""


class Budgets(NamedTuple):
    l1_used: int
    ub_used: int


class AscendAttentionCost(NamedTuple):
    """The outputs of the `ascend_attention` model."""

    status: int
    budgets: Budgets
    used_cores: int
    steps: float
    pipes: PipeCycles
    contention_cycles: float
    cycles: float
    dram_bytes: float
    dram_us: float
    time_us: float
    bottleneck: int
    """An index into BOTTLENECKS."""


NO_BUDGETS = Budgets(l1_used=0, ub_used=0)
NO_CYCLES = PipeCycles._make(0.0 for _ in PipeCycles._fields)

_SIDE_RULE = f"must be from 1 to {MAX_SIDE:,}"
_TILE_RULE = f"must be a multiple of {CUBE_SIDE}, up to {MAX_SIDE:,}"

STATUSES = StatusTable(HARDWARE_STATUSES)
BAD_CONSTANT = tuple(STATUSES.add(name, RATE_RULE) for name in SoftmaxConstants._fields)
BAD_DTYPE = STATUSES.add("dtype", "must be FP16, BF16, INT8 or FP8, and the cube must support it")
BAD_SIZE = tuple(
    STATUSES.add(name, "must be from 1 to 2^31 - 1") for name in AttentionSizes._fields
)
BAD_HEAD_DIM = STATUSES.add("head_dim", _SIDE_RULE)
BAD_V_DIM = STATUSES.add("v_dim", f"{_SIDE_RULE}, and at most head_dim if the cache is latent")
BAD_CAUSAL = STATUSES.add("causal", "a causal mask needs q to be at most k")
BAD_KV_GROUP = STATUSES.add("kv_group", "must be at least 1, and must divide heads")
BAD_KV_SPLITS = STATUSES.add("kv_splits", "must be from 1 to k")
BAD_TILE_Q = STATUSES.add("tile_q", _TILE_RULE)
BAD_TILE_K = STATUSES.add("tile_k", _TILE_RULE)
L1 = STATUSES.add("l1", "the tiles of Q, K, V and the probabilities do not fit in L1")
UB = STATUSES.add("ub", "the scores and the running output do not fit in a unified buffer")


@formula
def attention_layout(
    head_dim: int, v_dim: int, causal: bool, kv_group: int, latent: bool, kv_splits: int
) -> AttentionLayout:
    """Gather the inputs. A value is as long as a key, unless the row says otherwise."""
    return AttentionLayout(
        head_dim=head_dim,
        v_dim=head_dim if v_dim == ABSENT else v_dim,
        causal=causal,
        kv_group=kv_group,
        latent=latent,
        kv_splits=kv_splits,
    )


@formula
def check_problem(
    npu: Npu,
    constants: SoftmaxConstants,
    element_bytes: int,
    sizes: AttentionSizes,
    layout: AttentionLayout,
) -> int:
    """Return the status of the first value of the chip or the problem that is invalid, or OK."""
    if npu.status != OK:
        return npu.status
    for i in range(len(constants)):
        if not is_rate(constants[i]):
            return BAD_CONSTANT[i]
    if element_bytes < 1:
        return BAD_DTYPE
    for i in range(len(sizes)):
        if not is_size(sizes[i]):
            return BAD_SIZE[i]
    if not 1 <= layout.head_dim <= MAX_SIDE:
        return BAD_HEAD_DIM
    if not 1 <= layout.v_dim <= (layout.head_dim if layout.latent else MAX_SIDE):
        return BAD_V_DIM
    if layout.causal and sizes.q > sizes.k:
        return BAD_CAUSAL
    if layout.kv_group < 1 or sizes.heads % layout.kv_group != 0:
        return BAD_KV_GROUP
    if not 1 <= layout.kv_splits <= sizes.k:
        return BAD_KV_SPLITS
    return OK


@formula
def is_tile_side(side: int) -> bool:
    return CUBE_SIDE <= side <= MAX_SIDE and side % CUBE_SIDE == 0


@formula
def cached_dim(layout: AttentionLayout) -> int:
    """Return the elements of K and V that are loaded for each key."""
    return layout.head_dim if layout.latent else layout.head_dim + layout.v_dim


@formula
def budgets(element_bytes: int, layout: AttentionLayout, tile: AttentionTile) -> Budgets:
    """Return the buffer use of a tile, which is charged in full even if the problem is smaller."""
    tile_q, tile_k = tile
    step_elements = tile_k * (cached_dim(layout) + tile_q)
    score_bytes = BUFFERS * ACCUMULATOR_BYTES + element_bytes
    row_bytes = tile_k * score_bytes + layout.v_dim * ACCUMULATOR_BYTES
    return Budgets(
        l1_used=element_bytes * (tile_q * layout.head_dim + BUFFERS * step_elements),
        ub_used=tile_q // VECTOR_CORES * row_bytes,
    )


@formula
def cut_jobs(
    cores: int, sizes: AttentionSizes, layout: AttentionLayout, tile: AttentionTile
) -> Jobs:
    """Cut a valid problem into jobs, and deal them to the cores.

    A tile that is taller than `q` takes several heads of one group. Each of the busiest core's jobs
    has the mean number of steps, but that core takes no fewer steps than the longest job.
    """
    heads, q, k = sizes
    heads_per_job = max(1, min(layout.kv_group, tile.tile_q // q))
    row_tiles = cdiv(q, tile.tile_q)
    head_sets = heads // layout.kv_group * cdiv(layout.kv_group, heads_per_job)
    jobs = float(head_sets) * row_tiles * layout.kv_splits
    rounds = -(-jobs // cores)

    all_steps = cdiv(k, tile.tile_k)
    mean_steps = float(all_steps)
    if layout.causal:
        mean_steps = causal_steps(q, k, tile.tile_q, tile.tile_k) / row_tiles
    longest_steps = cdiv(all_steps, layout.kv_splits)
    return Jobs(
        jobs=jobs,
        rounds=rounds,
        steps=longest_steps * max(1.0, rounds * mean_steps / all_steps),
        rows=min(q, tile.tile_q) * heads_per_job,
        keys=min(k, tile.tile_k),
    )


@formula
def product_cycles(npu: Npu, element_bytes: int, m: int, n: int, k: int) -> PipeCycles:
    """Return the cycles that take one product from L1 through the cube and out of L0C."""
    pipes = npu.pipes
    cube_depth = CUBE_DEPTH_BITS // 8 // element_bytes
    rows = align_up(m, CUBE_SIDE)
    columns = align_up(n, CUBE_SIDE)
    depth = align_up(k, cube_depth)
    row_blocks = cdiv(rows, BLOCK_SIDE)
    column_blocks = cdiv(columns, BLOCK_SIDE)
    instructions = row_blocks * column_blocks * cdiv(depth, BLOCK_SIDE)

    moves = rows * column_blocks / pipes.l0a_rate + columns * row_blocks / pipes.l0b_rate
    cube_blocks = (rows // CUBE_SIDE) * (columns // CUBE_SIDE) * (depth // cube_depth)
    write_cycles = m * n * ACCUMULATOR_BYTES / pipes.fix_rate
    return PipeCycles(
        mte2_cycles=0.0,
        mte1_cycles=moves * depth * element_bytes + instructions * pipes.mte1_head,
        cube_cycles=float(cube_blocks + instructions * pipes.cube_head),
        fixpipe_cycles=write_cycles + row_blocks * column_blocks * pipes.fix_head,
        vector_cycles=0.0,
    )


@formula
def exchanged_bytes(element_bytes: int, layout: AttentionLayout, jobs: Jobs) -> int:
    """Return what a step passes between the cube and the vector cores: scores, P and PV."""
    score_bytes = jobs.keys * (ACCUMULATOR_BYTES + element_bytes)
    return jobs.rows * (score_bytes + layout.v_dim * ACCUMULATOR_BYTES)


@formula
def step_cycles(
    npu: Npu, constants: SoftmaxConstants, element_bytes: int, layout: AttentionLayout, jobs: Jobs
) -> PipeCycles:
    """Return the cycles of each pipe for one step."""
    pipes = npu.pipes
    qk = product_cycles(npu, element_bytes, jobs.rows, jobs.keys, layout.head_dim)
    pv = product_cycles(npu, element_bytes, jobs.rows, layout.v_dim, jobs.keys)

    loaded_bytes = jobs.keys * cached_dim(layout) * element_bytes
    loads = 1 if layout.latent else 2
    ub_bytes = probability_bytes = jobs.rows * jobs.keys * element_bytes
    if not npu.buffers.l0c_to_ub:
        # All that the cube and the vector cores exchange passes through global memory.
        loaded_bytes += probability_bytes
        loads += 1
        ub_bytes = exchanged_bytes(element_bytes, layout, jobs)

    row_instructions = cdiv(jobs.keys, pipes.vector_lanes) * constants.score_ops
    row_instructions += cdiv(layout.v_dim, pipes.vector_lanes) * OUTPUT_OPS
    softmax_cycles = cdiv(jobs.rows, VECTOR_CORES) * row_instructions
    return PipeCycles(
        mte2_cycles=loaded_bytes / pipes.l2_rate + loads * pipes.load_head,
        mte1_cycles=qk.mte1_cycles + pv.mte1_cycles,
        cube_cycles=qk.cube_cycles + pv.cube_cycles,
        fixpipe_cycles=qk.fixpipe_cycles + pv.fixpipe_cycles,
        vector_cycles=max(softmax_cycles, ub_bytes / VECTOR_CORES / pipes.ub_rate),
    )


@formula
def contention_cycles(
    npu: Npu, constants: SoftmaxConstants, element_bytes: int, layout: AttentionLayout, jobs: Jobs
) -> float:
    """Return the cycles for which a step waits while the busy cores share global memory."""
    global_bytes = jobs.keys * cached_dim(layout) * element_bytes
    if not npu.buffers.l0c_to_ub:
        global_bytes += 2 * exchanged_bytes(element_bytes, layout, jobs)  # A write and a read.
    busy_cores = jobs.jobs / jobs.rounds
    return global_bytes * busy_cores / constants.shared_gb_per_s * npu.frequency_ghz


@formula
def dram_bytes(element_bytes: int, sizes: AttentionSizes, layout: AttentionLayout) -> float:
    """Return the traffic of moving each tensor once, and any partial outputs out and back."""
    row_bytes = float((layout.head_dim + layout.v_dim) * element_bytes)
    if layout.kv_splits > 1:
        row_bytes += 2.0 * layout.kv_splits * layout.v_dim * ACCUMULATOR_BYTES
    key_bytes = float(sizes.heads // layout.kv_group) * cached_dim(layout) * element_bytes
    return row_bytes * sizes.heads * sizes.q + key_bytes * sizes.k


@formula
def uncosted(status: int, used: Budgets) -> AscendAttentionCost:
    """Return the result of a row that has a status and no costs."""
    return AscendAttentionCost(
        status=status,
        budgets=used,
        used_cores=0,
        steps=0.0,
        pipes=NO_CYCLES,
        contention_cycles=0.0,
        cycles=0.0,
        dram_bytes=0.0,
        dram_us=0.0,
        time_us=0.0,
        bottleneck=0,
    )


@formula
def check_tile(problem_status: int, tile: AttentionTile) -> int:
    """Return the problem's status, or else that of the first invalid side of the tile."""
    if problem_status != OK:
        return problem_status
    if not is_tile_side(tile.tile_q):
        return BAD_TILE_Q
    return OK if is_tile_side(tile.tile_k) else BAD_TILE_K


@formula
def ascend_attention(
    npu: Npu,
    constants: SoftmaxConstants,
    element_bytes: int,
    problem_status: int,
    sizes: AttentionSizes,
    layout: AttentionLayout,
    tile: AttentionTile,
) -> AscendAttentionCost:
    """Return the cost of a problem under one tile. A tile that is too large still has budgets."""
    status = check_tile(problem_status, tile)
    if status != OK:
        return uncosted(status, NO_BUDGETS)
    used = budgets(element_bytes, layout, tile)
    if used.l1_used > npu.buffers.l1_bytes:
        return uncosted(L1, used)
    if used.ub_used > npu.buffers.ub_bytes:
        return uncosted(UB, used)

    jobs = cut_jobs(npu.cores, sizes, layout, tile)
    pipes = step_cycles(npu, constants, element_bytes, layout, jobs)
    busiest = argmax(pipes)
    waiting = contention_cycles(npu, constants, element_bytes, layout, jobs)
    # Each job loads its queries. Nothing overlaps with the first step's load and products.
    query_bytes = jobs.rows * layout.head_dim * element_bytes
    query_cycles = npu.pipes.load_head + query_bytes / npu.pipes.l2_rate
    cycles = jobs.steps * (pipes[busiest] + waiting) + jobs.rounds * query_cycles
    cycles += pipes.mte2_cycles + pipes.cube_cycles

    core_us = cycles / npu.frequency_ghz / 1e3
    moved_bytes = dram_bytes(element_bytes, sizes, layout)
    dram_us = moved_bytes / npu.dram_gb_per_s / 1e3
    return AscendAttentionCost(
        status=OK,
        budgets=used,
        used_cores=int(min(jobs.jobs, float(npu.cores))),
        steps=jobs.steps,
        pipes=pipes,
        contention_cycles=waiting,
        cycles=cycles,
        dram_bytes=moved_bytes,
        dram_us=dram_us,
        time_us=npu.launch_us + constants.start_us + max(core_us, dram_us),
        bottleneck=DRAM if dram_us > core_us else busiest,
    )


# The values that a search tries for each tiling field.


@formula
def tile_qs() -> Steps:
    return doublings(CUBE_SIDE, MAX_SEARCHED_QUERIES)


@formula
def tile_ks() -> Steps:
    return multiples(SEARCHED_KEY_UNIT, MAX_SEARCHED_KEYS)


@formula
def baseline() -> AttentionTile:
    """Return the fixed tile against which gains are given."""
    return AttentionTile(tile_q=128, tile_k=128)
