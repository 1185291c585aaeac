"""Cutting a core's scores into tiles, and the work that the tiles come to.

Each term of a tile's cost is a function of its rows times a function of its keys. So a sum over
tiles is a product of two sums, one along each axis, and no tile shape is visited.
"""

from typing import Any, NamedTuple

from tilewright.kernels.arithmetic import Number, groups, padded, pieces, quotient
from tilewright.kernels.attention.hardware import SCORE_BYTES, Tpu
from tilewright.kernels.attention.problem import MAX_SIZE, AttentionProblem
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import operations, traffic

TIU_FILL_CYCLES = 44
"""Every matrix instruction first fills the pipeline."""
SCORE_BUFFERS, OUTPUT_BUFFERS = 2, 4


class RowTiles(NamedTuple):
    """Sums over row tiles. They are integers, or in a lower bound floats."""

    tiles: Any
    rows: Any
    lane_groups: Any


class Keys(NamedTuple):
    """The same over key tiles. Each tile is rounded up to each unit on its own."""

    tiles: Any
    keys: Any
    cube_n_groups: Any
    cube_depth_groups: Any
    eu_groups: Any


class Work(NamedTuple):
    """Of one core. The fields are all integers, or all their float estimates."""

    qk_cycles: Any
    pv_cycles: Any
    vec_theo: Any
    lmem_bytes: Any
    kv_bytes: Any


@formula
def safe(tile: int) -> int:
    """A tile's side, or for an invalid one a side on which the arithmetic cannot fail."""
    return min(max(tile, 1), MAX_SIZE)


@formula
def cut_rows(chip: Tpu, rows: int, tile_q: int) -> RowTiles:
    full = quotient(rows, tile_q)
    tail = rows - full * tile_q
    lane_groups = full * groups(tile_q, chip.lanes) + groups(tail, chip.lanes)
    return RowTiles(tiles=full + (tail > 0), rows=rows, lane_groups=lane_groups)


@formula
def core_rows(problem: AttentionProblem, tile_q: int) -> RowTiles:
    """A core has whole spans and then part of one, and each is cut on its own."""
    rows, span = problem.sizes.rows, problem.span
    spans = quotient(rows, span)
    whole = cut_rows(problem.chip, span, safe(tile_q))
    rest = cut_rows(problem.chip, rows - spans * span, safe(tile_q))
    lane_groups = spans * whole.lane_groups + rest.lane_groups
    return RowTiles(tiles=spans * whole.tiles + rest.tiles, rows=rows, lane_groups=lane_groups)


@formula
def key_tiles(chip: Tpu, full: int, tile_k: int, tails: int, tail: int) -> Keys:
    """`full` tiles of `tile_k` keys, and `tails` tiles of `tail` keys."""
    return Keys(
        tiles=full + tails,
        keys=full * tile_k + tails * tail,
        cube_n_groups=full * groups(tile_k, chip.cube_n) + tails * groups(tail, chip.cube_n),
        cube_depth_groups=full * groups(tile_k, chip.cube_depth)
        + tails * groups(tail, chip.cube_depth),
        eu_groups=full * groups(tile_k, chip.eu_block) + tails * groups(tail, chip.eu_block),
    )


@formula
def cut_keys(chip: Tpu, kv_len: int, tile_k: int) -> Keys:
    full = pieces(kv_len, tile_k) - 1
    return key_tiles(chip, full, tile_k, 1, kv_len - full * tile_k)


@formula
def work(one: Number, problem: AttentionProblem, rows: RowTiles, keys: Keys) -> Work:
    """Of every row tile against every key tile."""
    chip, sizes = problem.chip, problem.sizes
    lane_groups = one * rows.lane_groups
    fill = one * TIU_FILL_CYCLES * rows.tiles * keys.tiles
    padded_keys = one * keys.eu_groups * chip.eu_block
    return Work(
        qk_cycles=lane_groups * problem.qk_groups * keys.cube_n_groups + fill,
        pv_cycles=lane_groups * problem.v_groups * keys.cube_depth_groups + fill,
        vec_theo=operations(lane_groups * chip.lanes, padded_keys, one * keys.tiles),
        lmem_bytes=traffic(one, one * rows.rows, one * keys.keys, one * SCORE_BYTES),
        kv_bytes=one * rows.tiles * keys.keys * (sizes.qk_dim + sizes.v_dim) * chip.in_bytes,
    )


@formula
def one_tile(one: Number, problem: AttentionProblem, tile_q: int, tile_k: int) -> Work:
    chip = problem.chip
    return work(one, problem, cut_rows(chip, tile_q, tile_q), key_tiles(chip, 1, tile_k, 0, 0))


@formula
def dram_traffic(one: Number, problem: AttentionProblem, kv_bytes: Number) -> Number:
    """Over the whole chip. Q is read once and the output written once."""
    chip, (rows, _, qk_dim, v_dim, out_bytes) = problem.chip, problem.sizes
    per_row = one * qk_dim * chip.in_bytes + one * v_dim * out_bytes
    return chip.cores * (rows * per_row + kv_bytes)


@formula
def buffers(
    one: Number, problem: AttentionProblem, tile_q: int, tile_k: int
) -> tuple[Number, Number, Number, Number, Number]:
    """The bytes of Q, K, V, the score buffers and the output buffers, at the nominal tile."""
    chip, sizes = problem.chip, problem.sizes
    rows, keys = one * padded(tile_q, chip.lanes), one * padded(tile_k, chip.lanes)
    qk_row = padded(sizes.qk_dim * chip.in_bytes, chip.align_bytes)
    return (
        rows * qk_row,
        keys * qk_row,
        keys * padded(sizes.v_dim * chip.in_bytes, chip.align_bytes),
        rows * SCORE_BUFFERS * padded(tile_k * SCORE_BYTES, chip.align_bytes),
        rows * OUTPUT_BUFFERS * padded(sizes.v_dim * SCORE_BYTES, chip.align_bytes),
    )


@formula
def buffer_bytes(one: Number, problem: AttentionProblem, tile_q: int, tile_k: int) -> Number:
    q, k, v, scores, output = buffers(one, problem, tile_q, tile_k)
    return q + k + v + scores + output


@formula
def sram(problem: AttentionProblem, tile_q: int, tile_k: int) -> int:
    return buffer_bytes(1, problem, safe(tile_q), safe(tile_k))
