"""How a core's scores are cut into tiles, and the work and the local memory that the tiles take.

A matrix product of `m` rows, `n` columns and depth `k` takes

    cdiv(m, lanes) * cdiv(n, cube_n) * cdiv(k, cube_depth) + TIU_FILL_CYCLES

cycles. Like every other count of a tile, each of its terms is a function of the tile's rows times
a function of its keys. A sum over all tiles is therefore the product of a sum along the rows
(`RowTiles`) and a sum along the keys (`KeyTiles`), and no tile has to be visited.

The fields of these records are integers, or floats in an estimate or a lower bound.
"""

from typing import Any, NamedTuple

from tilewright.kernels.arithmetic import Number, align_up, cdiv, cdiv_shift, quotient
from tilewright.kernels.attention.hardware import SCORE_BYTES, TIU_FILL_CYCLES, Tpu
from tilewright.kernels.attention.problem import MAX_SIZE, AttentionProblem
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import softmax_lmem_bytes, softmax_operations

SCORE_BUFFERS = 2
OUTPUT_BUFFERS = 4


class RowTiles(NamedTuple):
    """Sums over the tiles along the query rows."""

    tiles: Any
    rows: Any
    lane_groups: Any
    """The sum of `cdiv(rows of the tile, lanes)`."""


class KeyTiles(NamedTuple):
    """Sums over the tiles along the keys."""

    tiles: Any
    keys: Any
    cube_n_groups: Any
    """The sum of `cdiv(keys of the tile, cube_n)`. The keys are the columns of QK^T."""
    cube_depth_groups: Any
    """The sum of `cdiv(keys of the tile, cube_depth)`. The keys are the depth of PV."""
    eu_groups: Any
    """The sum of `cdiv(keys of the tile, eu_block)`, for softmax."""


class TileWork(NamedTuple):
    """The work that a set of tiles takes on one core."""

    qk_cycles: Any
    pv_cycles: Any
    vec_theo: Any
    """The vector operations of softmax, including those on padding."""
    lmem_bytes: Any
    """The scores that softmax reads and the probabilities that it writes."""
    kv_bytes: Any
    """The K and V that are read from DRAM, once for each row tile."""


class TileBuffers(NamedTuple):
    """The bytes of local memory that each kind of buffer takes."""

    q: Any
    k: Any
    v: Any
    scores: Any
    output: Any


@formula
def clamp_side(side: int) -> int:
    """Return `tile_q` or `tile_k` unchanged if it is valid, or else a side that is safe to cost."""
    return min(max(side, 1), MAX_SIZE)


@formula
def cut_rows(chip: Tpu, rows: int, tile_q: int) -> RowTiles:
    """Cut `rows` rows into full tiles of `tile_q`, and a tail if any rows are left."""
    full_tiles = quotient(rows, tile_q)
    tail_rows = rows - full_tiles * tile_q
    lane_groups = full_tiles * cdiv_shift(tile_q, chip.lanes) + cdiv_shift(tail_rows, chip.lanes)
    # The comparison counts as 0 or 1, so that vector code needs no branch.
    return RowTiles(tiles=full_tiles + (tail_rows > 0), rows=rows, lane_groups=lane_groups)


@formula
def core_rows(problem: AttentionProblem, tile_q: int) -> RowTiles:
    """Cut a core's rows into tiles. Each whole span, and the partial one, is cut on its own."""
    rows = problem.sizes.rows
    whole_spans = quotient(rows, problem.span)
    per_span = cut_rows(problem.chip, problem.span, clamp_side(tile_q))
    partial_span = cut_rows(problem.chip, rows - whole_spans * problem.span, clamp_side(tile_q))
    return RowTiles(
        tiles=whole_spans * per_span.tiles + partial_span.tiles,
        rows=rows,
        lane_groups=whole_spans * per_span.lane_groups + partial_span.lane_groups,
    )


@formula
def key_tiles(chip: Tpu, full_tiles: int, tile_k: int, tails: int, tail_keys: int) -> KeyTiles:
    """Return the sums over `full_tiles` tiles of `tile_k` keys and `tails` tiles of `tail_keys`."""
    return KeyTiles(
        tiles=full_tiles + tails,
        keys=full_tiles * tile_k + tails * tail_keys,
        cube_n_groups=(
            full_tiles * cdiv_shift(tile_k, chip.cube_n)
            + tails * cdiv_shift(tail_keys, chip.cube_n)
        ),
        cube_depth_groups=(
            full_tiles * cdiv_shift(tile_k, chip.cube_depth)
            + tails * cdiv_shift(tail_keys, chip.cube_depth)
        ),
        eu_groups=(
            full_tiles * cdiv_shift(tile_k, chip.eu_block)
            + tails * cdiv_shift(tail_keys, chip.eu_block)
        ),
    )


@formula
def single_key_tile(chip: Tpu, keys: int) -> KeyTiles:
    """Return the sums for one tile of `keys` keys."""
    return key_tiles(chip, 1, keys, 0, 0)


@formula
def cut_keys(chip: Tpu, kv_len: int, tile_k: int) -> KeyTiles:
    """Cut the keys into tiles of `tile_k`. The last tile counts as the tail, even if it is full."""
    full_tiles = cdiv(kv_len, tile_k) - 1
    return key_tiles(chip, full_tiles, tile_k, 1, kv_len - full_tiles * tile_k)


@formula
def tile_work(one: Number, problem: AttentionProblem, rows: RowTiles, keys: KeyTiles) -> TileWork:
    """Return the work of every row tile against every key tile."""
    chip = problem.chip
    sizes = problem.sizes
    lane_groups = one * rows.lane_groups
    fill_cycles = one * TIU_FILL_CYCLES * rows.tiles * keys.tiles
    padded_keys = one * keys.eu_groups * chip.eu_block
    return TileWork(
        qk_cycles=lane_groups * problem.qk_groups * keys.cube_n_groups + fill_cycles,
        pv_cycles=lane_groups * problem.v_groups * keys.cube_depth_groups + fill_cycles,
        vec_theo=softmax_operations(lane_groups * chip.lanes, padded_keys, one * keys.tiles),
        lmem_bytes=softmax_lmem_bytes(one, one * rows.rows, one * keys.keys, one * SCORE_BYTES),
        kv_bytes=one * rows.tiles * keys.keys * (sizes.qk_dim + sizes.v_dim) * chip.in_bytes,
    )


@formula
def full_tile_work(one: Number, problem: AttentionProblem, tile_q: int, tile_k: int) -> TileWork:
    """Return the work of a single tile of `tile_q` rows by `tile_k` keys."""
    chip = problem.chip
    return tile_work(one, problem, cut_rows(chip, tile_q, tile_q), single_key_tile(chip, tile_k))


@formula
def dram_bytes(one: Number, problem: AttentionProblem, kv_bytes: Number) -> Number:
    """Return the whole chip's DRAM traffic, given the bytes of K and V that one core reads.

    Q is read once, and the output is written once.
    """
    chip = problem.chip
    sizes = problem.sizes
    bytes_per_row = one * sizes.qk_dim * chip.in_bytes + one * sizes.v_dim * sizes.out_bytes
    return chip.cores * (sizes.rows * bytes_per_row + kv_bytes)


@formula
def buffers(one: Number, problem: AttentionProblem, tile_q: int, tile_k: int) -> TileBuffers:
    """Return the sizes of a tile's buffers, which are full size even if the problem is smaller.

    Each buffer is padded to a multiple of `lanes` rows, and each row to `align_bytes`.
    """
    chip = problem.chip
    sizes = problem.sizes
    query_rows = one * align_up(tile_q, chip.lanes)
    key_rows = one * align_up(tile_k, chip.lanes)
    qk_row_bytes = align_up(sizes.qk_dim * chip.in_bytes, chip.align_bytes)
    v_row_bytes = align_up(sizes.v_dim * chip.in_bytes, chip.align_bytes)
    score_row_bytes = align_up(tile_k * SCORE_BYTES, chip.align_bytes)
    output_row_bytes = align_up(sizes.v_dim * SCORE_BYTES, chip.align_bytes)
    return TileBuffers(
        q=query_rows * qk_row_bytes,
        k=key_rows * qk_row_bytes,
        v=key_rows * v_row_bytes,
        scores=query_rows * SCORE_BUFFERS * score_row_bytes,
        output=query_rows * OUTPUT_BUFFERS * output_row_bytes,
    )


@formula
def buffer_bytes(one: Number, problem: AttentionProblem, tile_q: int, tile_k: int) -> Number:
    """Return the total size of a valid tile's buffers."""
    sizes = buffers(one, problem, tile_q, tile_k)
    total: Number = sizes.q + sizes.k + sizes.v + sizes.scores + sizes.output
    return total


@formula
def sram(problem: AttentionProblem, tile_q: int, tile_k: int) -> int:
    """Return the bytes of local memory that a tile takes. The tile need not be valid."""
    return buffer_bytes(1, problem, clamp_side(tile_q), clamp_side(tile_k))
