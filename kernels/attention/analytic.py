"""Tier6-Model's analytic model of attention, which gives the `an_` columns as a cross-check.

It costs all of a core's scores as one untiled block, and uses the tile only for the DRAM traffic.
Its times are in milliseconds, and its matrix products run on the vector clock.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import Number, align_up, cdiv, to_float
from tilewright.kernels.attention.hardware import SCORE_BYTES, Tpu, total_time
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import softmax_operations

ZIGZAG_SHARE = 0.6
"""The share of the matrix work that remains in a causal prefill with zigzag scheduling."""


class CoreSizes(NamedTuple):
    """The sizes of the problem that one core solves."""

    rows: int
    """The core's share of the query rows of all heads."""
    kv_len: int
    qk_dim: int
    v_dim: int
    out_bytes: int


class AnalyticCost(NamedTuple):
    """The outputs of the analytic model."""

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
def untiled_counts(one: Number, chip: Tpu, sizes: CoreSizes) -> tuple[Number, Number, Number]:
    """Return the whole chip's useful flops, padded flops and padded vector operations."""
    rows, kv_len, qk_dim, v_dim, _ = sizes
    cores = one * chip.cores
    qk_macs_per_row = one * align_up(qk_dim, chip.cube_k) * align_up(kv_len, chip.cube_n)
    pv_macs_per_row = one * align_up(kv_len, chip.cube_k) * align_up(v_dim, chip.cube_n)

    flops = 2 * cores * rows * kv_len * (qk_dim + v_dim)
    padded_flops = 2 * cores * align_up(rows, chip.cube_m) * (qk_macs_per_row + pv_macs_per_row)
    vector_operations = cores * softmax_operations(
        one * align_up(rows, chip.lanes), one * align_up(kv_len, chip.eu_block)
    )
    return flops, padded_flops, vector_operations


@formula
def padded_dram_bytes(one: Number, chip: Tpu, sizes: CoreSizes, tile_q: int, tile_k: int) -> Number:
    """Return the whole chip's DRAM traffic, with even the last tiles counted at full size."""
    rows, kv_len, qk_dim, v_dim, out_bytes = sizes
    q_and_output_bytes = one * tile_q * (one * qk_dim * chip.in_bytes + one * v_dim * out_bytes)
    kv_bytes = one * cdiv(kv_len, tile_k) * tile_k * (qk_dim + v_dim) * chip.in_bytes
    return one * chip.cores * cdiv(rows, tile_q) * (q_and_output_bytes + kv_bytes)


@formula
def analytic_cost(
    chip: Tpu, sizes: CoreSizes, zigzag: bool, tile_q: int, tile_k: int
) -> AnalyticCost:
    """Return the analytic model's cost of one problem under one tile."""
    cores = chip.cores
    flops, padded_flops, chip_vec_theo = untiled_counts(1, chip, sizes)

    # The multiply-adds and the vector operations of one core.
    useful_macs = flops // (2 * cores)
    padded_macs = padded_flops // (2 * cores)
    if zigzag:
        useful_macs = int(to_float(useful_macs) * ZIGZAG_SHARE)
        padded_macs = int(to_float(padded_macs) * ZIGZAG_SHARE)
    vec_theo = chip_vec_theo // cores
    vec_real = softmax_operations(sizes.rows, sizes.kv_len)

    tflops = to_float(chip.mac_per_lane * chip.lanes * cores) * chip.frequency_ghz * 1e9 * 2 / 1e12
    # `* cores / cores` can change the last bit, and is kept so that the result equals the source's.
    gemm_ms = to_float(2 * cores * padded_macs) / (tflops * cores / cores * 1e9)
    operations_per_s = to_float(chip.eu_per_core * cores) * chip.frequency_ghz * 1e9 * SCORE_BYTES
    vec_ms = to_float(chip_vec_theo) / operations_per_s * 1e3
    compute_ms = gemm_ms + vec_ms

    dram_bytes = padded_dram_bytes(1, chip, sizes, tile_q, tile_k)
    dram_ms = to_float(dram_bytes) / (chip.reached_dram_gb_per_s * 1e6)
    return AnalyticCost(
        an_flops=flops,
        an_vec_theo=vec_theo,
        an_vec_real=vec_real,
        an_dram_bytes=dram_bytes,
        an_gemm_ms=gemm_ms,
        an_vec_ms=vec_ms,
        an_compute_ms=compute_ms,
        an_dram_ms=dram_ms,
        an_total_ms=total_time(chip, compute_ms, dram_ms),
        an_utilization=to_float(useful_macs + vec_real) / to_float(padded_macs + vec_theo),
    )
