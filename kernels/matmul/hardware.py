"""The chip as matmul sees it."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import is_rate
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul import statuses
from tilewright.kernels.matmul.statuses import MAX_CAPACITY, MAX_PASSES, MAX_UNITS
from tilewright.kernels.status import OK


class Buffers(NamedTuple):
    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    ub_bytes: int
    bias_max_n: int
    int8_l0c_rows: int
    l0c_to_ub: bool


class PipeRates(NamedTuple):
    """Rates are in bytes a cycle for one core, and heads in cycles."""

    l2_rate: int
    l0a_rate: int
    l0b_rate: int
    fix_rate: int
    ub_rate: int
    vector_lanes: int
    line_bytes: int
    fp32_passes: int
    load_head: int
    mte1_head: int
    cube_head: int
    fix_head: int


class Npu(NamedTuple):
    status: int
    cores: int
    buffers: Buffers
    pipes: PipeRates
    frequency_ghz: float
    dram_gb_per_s: float
    launch_us: float


UNIT_BUFFERS = Buffers._make(kind(1) for kind in Buffers.__annotations__.values())
UNIT_PIPES = PipeRates._make(1 for _ in PipeRates._fields)


@formula
def is_capacity(size: int) -> bool:
    return 1 <= size <= MAX_CAPACITY


@formula
def is_units(count: int) -> bool:
    return 1 <= count <= MAX_UNITS


@formula
def is_count(count: int) -> bool:
    return 0 <= count <= MAX_UNITS


@formula
def check_buffers(buffers: Buffers) -> int:
    if not is_capacity(buffers.l1_bytes):
        return statuses.BAD_L1_BYTES
    if not is_capacity(buffers.l0a_bytes):
        return statuses.BAD_L0A_BYTES
    if not is_capacity(buffers.l0b_bytes):
        return statuses.BAD_L0B_BYTES
    if not is_capacity(buffers.l0c_bytes):
        return statuses.BAD_L0C_BYTES
    if not is_capacity(buffers.ub_bytes):
        return statuses.BAD_UB_BYTES
    if not is_capacity(buffers.bias_max_n):
        return statuses.BAD_BIAS_MAX_N
    if not is_units(buffers.int8_l0c_rows):
        return statuses.BAD_INT8_L0C_ROWS
    return OK


@formula
def check_pipes(cores: int, pipes: PipeRates) -> int:
    if not is_units(cores):
        return statuses.BAD_CORES
    if not is_units(pipes.l2_rate):
        return statuses.BAD_L2_RATE
    if not is_units(pipes.l0a_rate):
        return statuses.BAD_L0A_RATE
    if not is_units(pipes.l0b_rate):
        return statuses.BAD_L0B_RATE
    if not is_units(pipes.fix_rate):
        return statuses.BAD_FIX_RATE
    if not is_units(pipes.ub_rate):
        return statuses.BAD_UB_RATE
    if not is_units(pipes.vector_lanes):
        return statuses.BAD_VECTOR_LANES
    if not is_units(pipes.line_bytes):
        return statuses.BAD_LINE_BYTES
    if not 1 <= pipes.fp32_passes <= MAX_PASSES:
        return statuses.BAD_FP32_PASSES
    if not is_count(pipes.load_head):
        return statuses.BAD_LOAD_HEAD
    if not is_count(pipes.mte1_head):
        return statuses.BAD_MTE1_HEAD
    if not is_count(pipes.cube_head):
        return statuses.BAD_CUBE_HEAD
    if not is_count(pipes.fix_head):
        return statuses.BAD_FIX_HEAD
    return OK


@formula
def check_rates(frequency_ghz: float, dram_gb_per_s: float, launch_us: float) -> int:
    if not is_rate(frequency_ghz):
        return statuses.BAD_FREQUENCY
    if not is_rate(dram_gb_per_s):
        return statuses.BAD_DRAM_RATE
    if launch_us != 0 and not is_rate(launch_us):
        return statuses.BAD_LAUNCH
    return OK


@formula
def npu(
    cores: int,
    buffers: Buffers,
    pipes: PipeRates,
    frequency_ghz: float,
    dram_gb_per_s: float,
    launch_us: float,
) -> Npu:
    """Check the hardware. One that fails is replaced by ones, on which the rest is safe to run."""
    status = check_buffers(buffers) or check_pipes(cores, pipes)
    status = status or check_rates(frequency_ghz, dram_gb_per_s, launch_us)
    if status != OK:
        cores = 1
        buffers = UNIT_BUFFERS
        pipes = UNIT_PIPES
        frequency_ghz = dram_gb_per_s = launch_us = 1.0
    return Npu(
        status=status,
        cores=cores,
        buffers=buffers,
        pipes=pipes,
        frequency_ghz=frequency_ghz,
        dram_gb_per_s=dram_gb_per_s,
        launch_us=launch_us,
    )
