"""The chip as attention sees it, and the model's statuses."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, OK, first_false, is_rate, real
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import vector_unit

SCORE_BYTES = 2
"""Scores, probabilities and the running output are BF16, whatever the inputs are."""
MAX_UNITS = 2**20
MAX_CAPACITY = 2**62

# The first status of each group of checks, in the order that they are made.
HARDWARE, PROBLEM, TILING, SRAM, OVERFLOW = 1, 19, 26, 28, 29


class Tpu(NamedTuple):
    status: int
    cores: int
    lanes: int
    cube_m: int
    cube_k: int
    cube_n: int
    cube_depth: int
    """The input elements that one matrix instruction sums over."""
    mac_per_lane: int
    in_bytes: int
    align_bytes: int
    eu_per_core: int
    eu_block: int
    sram_budget: int
    frequency_ghz: float
    tiu_frequency_ghz: float
    lmem_gb_per_s: float
    reached_dram_gb_per_s: float
    overlap: float


@formula
def is_units(count: int) -> bool:
    return 1 <= count <= MAX_UNITS


@formula
def tpu(
    is_supported: bool,
    in_bytes: int,
    cores: int,
    lanes: int,
    cube_m: int,
    cube_k: int,
    cube_n: int,
    mac_per_lane: int,
    eu_per_lane_bf16: int,
    align_bytes: int,
    lmem_capacity_bytes: int,
    frequency_ghz: float,
    tiu_frequency_ghz: float,
    lmem_gb_per_s: float,
    dram_gb_per_s: float,
    lmem_utilization: float,
    dram_utilization: float,
    overlap: float,
) -> Tpu:
    """Check the hardware. One that fails is replaced by ones, on which the rest is safe to run."""
    checks = (
        is_supported and mac_per_lane != ABSENT,
        is_units(in_bytes),
        is_units(cores),
        is_units(lanes),
        is_units(cube_m),
        in_bytes <= cube_k <= MAX_UNITS,
        is_units(cube_n),
        is_units(mac_per_lane),
        is_units(eu_per_lane_bf16),
        is_units(align_bytes),
        1 <= lmem_capacity_bytes <= MAX_CAPACITY,
        is_rate(frequency_ghz),
        is_rate(tiu_frequency_ghz),
        is_rate(lmem_gb_per_s),
        is_rate(dram_gb_per_s),
        0 < lmem_utilization <= 1,
        is_rate(dram_utilization) and dram_utilization <= 1,
        0 <= overlap <= 1,
    )
    status = first_false(checks, HARDWARE)
    if status != OK:
        return Tpu(status, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1.0, 1.0, 1.0, 1.0, 1.0)
    unit = vector_unit(SCORE_BYTES, lanes, eu_per_lane_bf16, ABSENT, frequency_ghz, lmem_gb_per_s)
    budget = int(real(lmem_capacity_bytes) / cores * lmem_utilization)
    return Tpu(
        *(status, cores, lanes, cube_m, cube_k, cube_n, cube_k // in_bytes, mac_per_lane, in_bytes),
        *(align_bytes, unit.eu_per_core, unit.eu_block, budget, frequency_ghz, tiu_frequency_ghz),
        *(lmem_gb_per_s, dram_gb_per_s * dram_utilization, overlap),
    )


@formula
def overlapped(chip: Tpu, compute: float, dram: float) -> float:
    """The time of both, when DRAM traffic runs partly behind the arithmetic."""
    return min(compute, dram) * (1 - chip.overlap) + max(compute, dram)
