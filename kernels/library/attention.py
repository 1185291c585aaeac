"""The `library_attention` and `library_mla` models: causal attention against a KV cache.

The query heads that share a KV head are packed into the rows of one tile. If there are too few
tiles to fill the GPU, the keys are *split* among several SMs, and a second kernel combines the
partial results. Multi-head latent attention (MLA) is the same with a single KV head, whose values
are a part of its keys.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, RATE_RULE, cdiv
from tilewright.kernels.attention.causal import mean_keys_seen
from tilewright.kernels.correction import Trees, correction
from tilewright.kernels.gpu.kernel import SIZE_RULE, is_size
from tilewright.kernels.jit import formula
from tilewright.kernels.library import timing
from tilewright.kernels.library.timing import (
    MIN_TILE_ROWS,
    NO_COST,
    LibraryCost,
    LibraryGpu,
    LibraryWork,
    check_hardware,
    corrected_cost,
    formula_terms,
    term_features,
    tile_rows,
)
from tilewright.kernels.status import OK, StatusTable

TILE_KEYS = 128
MLA_TILE_KEYS = 64
MIN_STEPS_PER_SPLIT = 2
MAX_HEAD_DIM = 4096

# DeepSeek's sizes.
LATENT_DIM = 512
ROPE_DIM = 64


class AttentionConstants(NamedTuple):
    """The fitted constants that only these models have. `engine/models/library.py` has details."""

    score_cycles: float
    tile_cycles: float
    output_cycles: float
    combine_us: float
    request_us: float
    append_gb_per_s: float


class AttentionShape(NamedTuple):
    """The sizes of one call."""

    batch: int
    query_heads: int
    kv_heads: int
    q: int
    k: int
    head_dim: int
    v_dim: int


class KernelShape(NamedTuple):
    """What the choice of kernel decides."""

    tile_q: int
    tile_k: int
    cached_dim: int
    """The elements that the cache holds for each key of a KV head."""


class LibraryAttentionCost(NamedTuple):
    """The outputs of the `library_attention` and `library_mla` models."""

    status: int
    cost: LibraryCost
    packed_rows: int
    splits: int


_DIM_RULE = f"must be from 1 to {MAX_HEAD_DIM:,}"

MLA_STATUSES = StatusTable(timing.STATUSES)
BAD_CONSTANT = tuple(MLA_STATUSES.add(name, RATE_RULE) for name in AttentionConstants._fields)
BAD_BATCH = MLA_STATUSES.add("batch", SIZE_RULE)
BAD_QUERY_HEADS = MLA_STATUSES.add("query_heads", SIZE_RULE)
BAD_K = MLA_STATUSES.add("k", SIZE_RULE)

STATUSES = StatusTable(MLA_STATUSES)
BAD_KV_HEADS = STATUSES.add("kv_heads", "must be at least 1, and must divide query_heads")
BAD_Q = STATUSES.add("q", "must be from 1 to k")
BAD_HEAD_DIM = STATUSES.add("head_dim", _DIM_RULE)
BAD_V_DIM = STATUSES.add("v_dim", _DIM_RULE)


@formula
def check_attention(gpu: LibraryGpu, constants: AttentionConstants, shape: AttentionShape) -> int:
    """Return the status of the first value that is out of its range, or OK."""
    status = check_hardware(gpu, constants, BAD_CONSTANT)
    if status != OK:
        return status
    if not is_size(shape.batch):
        return BAD_BATCH
    if not is_size(shape.query_heads):
        return BAD_QUERY_HEADS
    if not is_size(shape.k):
        return BAD_K
    if shape.kv_heads < 1 or shape.query_heads % shape.kv_heads != 0:
        return BAD_KV_HEADS
    if not 1 <= shape.q <= shape.k:
        return BAD_Q
    if not 1 <= shape.head_dim <= MAX_HEAD_DIM:
        return BAD_HEAD_DIM
    if not 1 <= shape.v_dim <= MAX_HEAD_DIM:
        return BAD_V_DIM
    return OK


@formula
def packed_rows(shape: AttentionShape) -> int:
    """Return the query rows that share one KV head."""
    return shape.q * (shape.query_heads // shape.kv_heads)


@formula
def query_tiles(shape: AttentionShape, kernel: KernelShape) -> float:
    return float(shape.batch) * shape.kv_heads * cdiv(packed_rows(shape), kernel.tile_q)


@formula
def key_splits(gpu: LibraryGpu, shape: AttentionShape, kernel: KernelShape) -> int:
    """Return into how many parts the keys are split, so that idle SMs get work."""
    sms_per_tile = int(gpu.sms / query_tiles(shape, kernel))
    return max(1, min(sms_per_tile, cdiv(shape.k, kernel.tile_k) // MIN_STEPS_PER_SPLIT))


@formula
def attention_work(
    gpu: LibraryGpu,
    constants: AttentionConstants,
    shape: AttentionShape,
    kernel: KernelShape,
    splits: int,
) -> LibraryWork:
    """Estimate the work of a valid problem."""
    batch, query_heads, kv_heads, q, k, head_dim, v_dim = shape
    both_dims = head_dim + v_dim
    tiles = query_tiles(shape, kernel) * splits

    # Under the mask, the steps of a head's tiles rise evenly from its first tile to its last.
    first_queries = min(q, cdiv(kernel.tile_q, query_heads // kv_heads))
    first_steps = cdiv(k - q + first_queries, kernel.tile_k)
    last_steps = cdiv(k, kernel.tile_k)
    product_cycles = both_dims * gpu.element_bytes / 2 / gpu.rates.tensor_rate
    step_cycles = kernel.tile_q * kernel.tile_k * (product_cycles + constants.score_cycles)
    outputs = min(packed_rows(shape), kernel.tile_q) * v_dim
    edge_cycles = constants.tile_cycles + outputs * constants.output_cycles
    mean_cycles = (first_steps + last_steps) / 2 / splits * step_cycles + edge_cycles
    longest_cycles = cdiv(last_steps, splits) * step_cycles + edge_cycles

    bytes_per_key = float(batch) * kv_heads * kernel.cached_dim * gpu.element_bytes
    queries = float(batch) * query_heads * q
    dram_bytes = bytes_per_key * k + queries * both_dims * gpu.element_bytes
    other_us = batch * constants.request_us + bytes_per_key * q / constants.append_gb_per_s / 1e3
    if splits > 1:
        other_us += constants.combine_us
    return LibraryWork(
        tiles=tiles,
        sm_cycles=max(tiles / gpu.sms * mean_cycles, longest_cycles),
        multiply_adds=queries * mean_keys_seen(q, k) * both_dims,
        dram_bytes=dram_bytes,
        least_dram_bytes=dram_bytes,
        other_us=other_us,
    )


@formula
def attention_cost(
    gpu: LibraryGpu,
    constants: AttentionConstants,
    trees: Trees,
    shape: AttentionShape,
    kernel: KernelShape,
    input_features: tuple[float, ...],
) -> LibraryAttentionCost:
    """Return the cost of a valid problem. `input_features` are the inputs that `trees` may test."""
    rows = packed_rows(shape)
    splits = key_splits(gpu, shape, kernel)
    work = attention_work(gpu, constants, shape, kernel, splits)
    terms = formula_terms(gpu, work)
    features = term_features(terms) + (float(rows), float(splits)) + input_features  # noqa: RUF005
    cost = corrected_cost(gpu, work, terms, correction(trees, features))
    return LibraryAttentionCost(status=OK, cost=cost, packed_rows=rows, splits=splits)


@formula
def attention_shape(
    batch: int, query_heads: int, kv_heads: int, q: int, k: int, head_dim: int, v_dim: int
) -> AttentionShape:
    """Gather the inputs. A value is as long as a key, unless the row says otherwise."""
    return AttentionShape(
        batch=batch,
        query_heads=query_heads,
        kv_heads=kv_heads,
        q=q,
        k=k,
        head_dim=head_dim,
        v_dim=head_dim if v_dim == ABSENT else v_dim,
    )


@formula
def library_attention(
    gpu: LibraryGpu, constants: AttentionConstants, trees: Trees, shape: AttentionShape
) -> LibraryAttentionCost:
    """Return the cost of causal attention in a prefill or a decoding step."""
    status = check_attention(gpu, constants, shape)
    if status != OK:
        return LibraryAttentionCost(status=status, cost=NO_COST, packed_rows=0, splits=0)
    kernel = KernelShape(
        tile_q=tile_rows(packed_rows(shape), MIN_TILE_ROWS),
        tile_k=TILE_KEYS,
        cached_dim=shape.head_dim + shape.v_dim,
    )
    input_features = (
        float(shape.batch),
        float(shape.query_heads),
        float(shape.kv_heads),
        float(shape.q),
        float(shape.k),
        float(shape.head_dim),
    )
    return attention_cost(gpu, constants, trees, shape, kernel, input_features)


@formula
def library_mla(
    gpu: LibraryGpu,
    constants: AttentionConstants,
    trees: Trees,
    batch: int,
    query_heads: int,
    k: int,
) -> LibraryAttentionCost:
    """Return the cost of latent attention for one new token of each request."""
    shape = attention_shape(batch, query_heads, 1, 1, k, LATENT_DIM + ROPE_DIM, LATENT_DIM)
    status = check_attention(gpu, constants, shape)
    if status != OK:
        return LibraryAttentionCost(status=status, cost=NO_COST, packed_rows=0, splits=0)
    kernel = KernelShape(tile_q=MIN_TILE_ROWS, tile_k=MLA_TILE_KEYS, cached_dim=shape.head_dim)
    return attention_cost(gpu, constants, trees, shape, kernel, (float(batch), float(k)))
