"""The chip as attention sees it."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, is_rate, real
from tilewright.kernels.attention import statuses
from tilewright.kernels.attention.statuses import MAX_CAPACITY, MAX_UNITS
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import eu_block_of
from tilewright.kernels.status import OK

SCORE_BYTES = 2
"""Scores, probabilities and the running output are BF16, whatever the inputs are."""


class TpuParameters(NamedTuple):
    """The hardware of a row, not yet checked."""

    is_supported: bool
    in_bytes: int
    cores: int
    lanes: int
    cube_m: int
    cube_k: int
    cube_n: int
    mac_per_lane: int
    eu_per_lane_bf16: int
    align_bytes: int
    lmem_capacity_bytes: int
    frequency_ghz: float
    tiu_frequency_ghz: float
    lmem_gb_per_s: float
    dram_gb_per_s: float
    lmem_utilization: float
    dram_utilization: float
    overlap: float


STAND_IN = TpuParameters._make(kind(1) for kind in TpuParameters.__annotations__.values())
"""Hardware of all ones. It replaces invalid hardware, so that the arithmetic is safe to run."""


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
def check_chip(chip: TpuParameters) -> int:
    if not chip.is_supported or chip.mac_per_lane == ABSENT:
        return statuses.BAD_DTYPE
    if not is_units(chip.in_bytes):
        return statuses.BAD_IN_BYTES
    if not is_units(chip.cores):
        return statuses.BAD_CORES
    if not is_units(chip.lanes):
        return statuses.BAD_LANES
    if not is_units(chip.cube_m):
        return statuses.BAD_CUBE_M
    if not chip.in_bytes <= chip.cube_k <= MAX_UNITS:
        return statuses.BAD_CUBE_K
    if not is_units(chip.cube_n):
        return statuses.BAD_CUBE_N
    if not is_units(chip.mac_per_lane):
        return statuses.BAD_MAC_PER_LANE
    if not is_units(chip.eu_per_lane_bf16):
        return statuses.BAD_EU_PER_LANE
    if not is_units(chip.align_bytes):
        return statuses.BAD_ALIGN_BYTES
    if not 1 <= chip.lmem_capacity_bytes <= MAX_CAPACITY:
        return statuses.BAD_LMEM_CAPACITY
    if not is_rate(chip.frequency_ghz):
        return statuses.BAD_FREQUENCY
    if not is_rate(chip.tiu_frequency_ghz):
        return statuses.BAD_TIU_FREQUENCY
    if not is_rate(chip.lmem_gb_per_s):
        return statuses.BAD_LMEM_RATE
    if not is_rate(chip.dram_gb_per_s):
        return statuses.BAD_DRAM_RATE
    if not 0 < chip.lmem_utilization <= 1:
        return statuses.BAD_LMEM_UTILIZATION
    if not is_rate(chip.dram_utilization) or chip.dram_utilization > 1:
        return statuses.BAD_DRAM_UTILIZATION
    if not 0 <= chip.overlap <= 1:
        return statuses.BAD_OVERLAP
    return OK


@formula
def tpu(tpu_parameters: TpuParameters) -> Tpu:
    status = check_chip(tpu_parameters)
    chip = tpu_parameters if status == OK else STAND_IN
    eu_per_core = chip.eu_per_lane_bf16 * chip.lanes
    return Tpu(
        status=status,
        cores=chip.cores,
        lanes=chip.lanes,
        cube_m=chip.cube_m,
        cube_k=chip.cube_k,
        cube_n=chip.cube_n,
        cube_depth=chip.cube_k // chip.in_bytes,
        mac_per_lane=chip.mac_per_lane,
        in_bytes=chip.in_bytes,
        align_bytes=chip.align_bytes,
        eu_per_core=eu_per_core,
        eu_block=eu_block_of(eu_per_core, chip.lanes, SCORE_BYTES),
        sram_budget=int(real(chip.lmem_capacity_bytes) / chip.cores * chip.lmem_utilization),
        frequency_ghz=chip.frequency_ghz,
        tiu_frequency_ghz=chip.tiu_frequency_ghz,
        lmem_gb_per_s=chip.lmem_gb_per_s,
        reached_dram_gb_per_s=chip.dram_gb_per_s * chip.dram_utilization,
        overlap=chip.overlap,
    )


@formula
def overlapped(chip: Tpu, compute: float, dram: float) -> float:
    """The time of both, when DRAM traffic runs partly behind the arithmetic."""
    return min(compute, dram) * (1 - chip.overlap) + max(compute, dram)
