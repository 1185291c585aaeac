"""The TPU's parameters, their checks, and the values that attention derives from them."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import ABSENT, is_rate, to_float
from tilewright.kernels.attention import statuses
from tilewright.kernels.attention.statuses import MAX_CAPACITY_BYTES, MAX_UNITS
from tilewright.kernels.jit import formula
from tilewright.kernels.softmax import eu_block_elements
from tilewright.kernels.status import OK

SCORE_BYTES = 2
"""The size of a score, a probability or a running output, which are BF16 for every input type."""
TIU_FILL_CYCLES = 44
"""The cycles that every matrix instruction spends on filling the pipeline."""


class TpuParameters(NamedTuple):
    """The hardware columns of a row, before they are checked."""

    is_supported: bool
    """Whether attention accepts the row's dtype."""
    in_bytes: int
    """The size of an element of Q, K or V."""
    cores: int
    lanes: int
    cube_m: int
    """The rows of the matrix unit."""
    cube_k: int
    """The depth of the matrix unit, in bytes."""
    cube_n: int
    """The columns of the matrix unit."""
    mac_per_lane: int
    """The multiply-adds of one lane per cycle, or ABSENT if the chip has no rate for the dtype."""
    eu_per_lane_bf16: int
    align_bytes: int
    """The alignment of a row in LMEM."""
    lmem_capacity_bytes: int
    """The LMEM of the whole chip."""
    frequency_ghz: float
    """The clock of the vector units."""
    tiu_frequency_ghz: float
    lmem_gb_per_s: float
    """The LMEM bandwidth of one core."""
    dram_gb_per_s: float
    """The DRAM bandwidth of the whole chip."""
    lmem_utilization: float
    """The share of LMEM that a tile's buffers may take."""
    dram_utilization: float
    """The share of the DRAM bandwidth that a kernel reaches."""
    overlap: float
    """The share of the shorter of the compute and DRAM times that the longer one hides."""


PLACEHOLDER_PARAMETERS = TpuParameters._make(
    field_type(1) for field_type in TpuParameters.__annotations__.values()
)
"""Hardware of all ones. It replaces invalid hardware, so that the later arithmetic is safe."""


class Tpu(NamedTuple):
    """The checked hardware. Fields that `TpuParameters` also has mean the same here."""

    status: int
    cores: int
    lanes: int
    cube_m: int
    cube_k: int
    cube_n: int
    cube_depth: int
    """The depth of the matrix unit, in input elements."""
    mac_per_lane: int
    in_bytes: int
    align_bytes: int
    eu_per_core: int
    eu_block: int
    """The scores of a row that one lane takes in a cycle."""
    sram_budget: int
    """The bytes of LMEM that one core's buffers may take."""
    frequency_ghz: float
    tiu_frequency_ghz: float
    lmem_gb_per_s: float
    reached_dram_gb_per_s: float
    """The DRAM bandwidth times its utilisation."""
    overlap: float


@formula
def is_unit_count(count: int) -> bool:
    return 1 <= count <= MAX_UNITS


@formula
def check_chip(chip: TpuParameters) -> int:
    """Return the status of the first invalid hardware value, or OK."""
    if not chip.is_supported or chip.mac_per_lane == ABSENT:
        return statuses.BAD_DTYPE
    if not is_unit_count(chip.in_bytes):
        return statuses.BAD_IN_BYTES
    if not is_unit_count(chip.cores):
        return statuses.BAD_CORES
    if not is_unit_count(chip.lanes):
        return statuses.BAD_LANES
    if not is_unit_count(chip.cube_m):
        return statuses.BAD_CUBE_M
    if not chip.in_bytes <= chip.cube_k <= MAX_UNITS:
        return statuses.BAD_CUBE_K
    if not is_unit_count(chip.cube_n):
        return statuses.BAD_CUBE_N
    if not is_unit_count(chip.mac_per_lane):
        return statuses.BAD_MAC_PER_LANE
    if not is_unit_count(chip.eu_per_lane_bf16):
        return statuses.BAD_EU_PER_LANE
    if not is_unit_count(chip.align_bytes):
        return statuses.BAD_ALIGN_BYTES
    if not 1 <= chip.lmem_capacity_bytes <= MAX_CAPACITY_BYTES:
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
    """Check the hardware, and derive the values that do not depend on the problem."""
    status = check_chip(tpu_parameters)
    chip = tpu_parameters if status == OK else PLACEHOLDER_PARAMETERS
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
        eu_block=eu_block_elements(eu_per_core, chip.lanes, SCORE_BYTES),
        sram_budget=int(to_float(chip.lmem_capacity_bytes) / chip.cores * chip.lmem_utilization),
        frequency_ghz=chip.frequency_ghz,
        tiu_frequency_ghz=chip.tiu_frequency_ghz,
        lmem_gb_per_s=chip.lmem_gb_per_s,
        reached_dram_gb_per_s=chip.dram_gb_per_s * chip.dram_utilization,
        overlap=chip.overlap,
    )


@formula
def total_time(chip: Tpu, compute_time: float, dram_time: float) -> float:
    """Return the time of compute and DRAM traffic that partly overlap, in the arguments' unit."""
    return min(compute_time, dram_time) * (1 - chip.overlap) + max(compute_time, dram_time)
