"""Tier6-Model's analytic attention, kept as a cross-check. Its times are in milliseconds."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import Number, padded, pieces, real
from tilewright.kernels.attention.hardware import SCORE_BYTES, Tpu, overlapped
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import operations

ZIGZAG_SHARE = 0.6


class Sizes(NamedTuple):
    rows: int
    """The query rows of one core."""
    kv_len: int
    qk_dim: int
    v_dim: int
    out_bytes: int


class Analytic(NamedTuple):
    an_flops: int
    an_vec_theo: int
    an_vec_real: int
    an_dram_bytes: int
    an_gemm_ms: float
    an_vec_ms: float
    an_compute_ms: float
    an_dram_ms: float
    an_total_ms: float
    an_utilization: float


@formula
def untiled_counts(one: Number, chip: Tpu, sizes: Sizes) -> tuple[Number, Number, Number]:
    """Over the whole chip: useful flops, flops padded to the cube, and padded vector operations."""
    rows, kv_len, qk_dim, v_dim, _ = sizes
    cores = one * chip.cores
    qk = one * padded(qk_dim, chip.cube_k) * padded(kv_len, chip.cube_n)
    pv = one * padded(kv_len, chip.cube_k) * padded(v_dim, chip.cube_n)
    return (
        2 * cores * rows * kv_len * (qk_dim + v_dim),
        2 * cores * padded(rows, chip.cube_m) * (qk + pv),
        cores * operations(one * padded(rows, chip.lanes), one * padded(kv_len, chip.eu_block)),
    )


@formula
def padded_traffic(one: Number, chip: Tpu, sizes: Sizes, tile_q: int, tile_k: int) -> Number:
    """DRAM bytes, with every tile at its nominal size."""
    rows, kv_len, qk_dim, v_dim, out_bytes = sizes
    queries = one * tile_q * (one * qk_dim * chip.in_bytes + one * v_dim * out_bytes)
    keys = one * pieces(kv_len, tile_k) * tile_k * (qk_dim + v_dim) * chip.in_bytes
    return one * chip.cores * pieces(rows, tile_q) * (queries + keys)


@formula
def analytic(chip: Tpu, sizes: Sizes, zigzag: bool, tile_q: int, tile_k: int) -> Analytic:
    cores = chip.cores
    flops, padded_flops, chip_vec_theo = untiled_counts(1, chip, sizes)
    g_real, g_theo = flops // (2 * cores), padded_flops // (2 * cores)
    if zigzag:
        g_real, g_theo = int(real(g_real) * ZIGZAG_SHARE), int(real(g_theo) * ZIGZAG_SHARE)
    vec_theo, vec_real = chip_vec_theo // cores, operations(sizes.rows, sizes.kv_len)

    tflops = real(chip.mac_per_lane * chip.lanes * cores) * chip.frequency_ghz * 1e9 * 2 / 1e12
    gemm_ms = real(2 * cores * g_theo) / (tflops * cores / cores * 1e9)  # the pair rounds
    vector_rate = real(chip.eu_per_core * cores) * chip.frequency_ghz * 1e9 * SCORE_BYTES
    vec_ms = real(chip_vec_theo) / vector_rate * 1e3
    compute_ms = gemm_ms + vec_ms
    dram_bytes = padded_traffic(1, chip, sizes, tile_q, tile_k)
    dram_ms = real(dram_bytes) / (chip.reached_dram_gb_per_s * 1e6)
    return Analytic(
        an_flops=flops,
        an_vec_theo=vec_theo,
        an_vec_real=vec_real,
        an_dram_bytes=dram_bytes,
        an_gemm_ms=gemm_ms,
        an_vec_ms=vec_ms,
        an_compute_ms=compute_ms,
        an_dram_ms=dram_ms,
        an_total_ms=overlapped(chip, compute_ms, dram_ms),
        an_utilization=real(g_real + vec_real) / real(g_theo + vec_theo),
    )
