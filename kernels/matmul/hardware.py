"""The parameters of an Ascend chip (NPU) that matmul uses, and their checks."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import is_rate
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul import statuses
from tilewright.kernels.matmul.statuses import MAX_CAPACITY, MAX_FP32_PASSES, MAX_UNITS
from tilewright.kernels.status import OK


class Buffers(NamedTuple):
    """The on-chip buffers of one core."""

    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    ub_bytes: int
    bias_max_n: int
    """The columns that the bias table holds."""
    int8_l0c_rows: int
    """The multiple to which the rows of an INT8 tile are padded in L0C."""
    l0c_to_ub: bool
    """Whether fixpipe can write straight to the unified buffer, and not through global memory."""


class PipeRates(NamedTuple):
    """The speeds of one core's pipes.

    A *rate* is in bytes per cycle. A *head* is the fixed cost of one instruction, in cycles.
    """

    l2_rate: int
    l0a_rate: int
    l0b_rate: int
    fix_rate: int
    ub_rate: int
    vector_lanes: int
    """The FP32 elements of one vector instruction."""
    line_bytes: int
    """The size of a cache line. A load into L1 moves whole lines."""
    fp32_passes: int
    """The cycles that the cube takes for FP32 where it takes one for any other type."""
    load_head: int
    mte1_head: int
    cube_head: int
    fix_head: int


class Npu(NamedTuple):
    """The checked hardware."""

    status: int
    cores: int
    """The number of cube cores."""
    buffers: Buffers
    pipes: PipeRates
    frequency_ghz: float
    dram_gb_per_s: float
    """The DRAM bandwidth of the whole chip."""
    launch_us: float


# These replace invalid hardware, so that the later arithmetic is safe.
PLACEHOLDER_BUFFERS = Buffers._make(
    field_type(1) for field_type in Buffers.__annotations__.values()
)
PLACEHOLDER_PIPES = PipeRates._make(1 for _ in PipeRates._fields)


@formula
def is_capacity(size: int) -> bool:
    return 1 <= size <= MAX_CAPACITY


@formula
def is_positive_count(count: int) -> bool:
    return 1 <= count <= MAX_UNITS


@formula
def is_count(count: int) -> bool:
    return 0 <= count <= MAX_UNITS


@formula
def check_buffers(buffers: Buffers) -> int:
    """Return the status of the first invalid buffer size, or OK."""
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
    if not is_positive_count(buffers.int8_l0c_rows):
        return statuses.BAD_INT8_L0C_ROWS
    return OK


@formula
def check_pipes(cores: int, pipes: PipeRates) -> int:
    """Return the status of an invalid core count or of the first invalid pipe value, or OK."""
    if not is_positive_count(cores):
        return statuses.BAD_CORES
    if not is_positive_count(pipes.l2_rate):
        return statuses.BAD_L2_RATE
    if not is_positive_count(pipes.l0a_rate):
        return statuses.BAD_L0A_RATE
    if not is_positive_count(pipes.l0b_rate):
        return statuses.BAD_L0B_RATE
    if not is_positive_count(pipes.fix_rate):
        return statuses.BAD_FIX_RATE
    if not is_positive_count(pipes.ub_rate):
        return statuses.BAD_UB_RATE
    if not is_positive_count(pipes.vector_lanes):
        return statuses.BAD_VECTOR_LANES
    if not is_positive_count(pipes.line_bytes):
        return statuses.BAD_LINE_BYTES
    if not 1 <= pipes.fp32_passes <= MAX_FP32_PASSES:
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
def check_timing(frequency_ghz: float, dram_gb_per_s: float, launch_us: float) -> int:
    """Return the status of the first invalid value among these, or OK."""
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
    """Check the hardware, and gather it in one record. Invalid hardware is replaced by ones."""
    status = check_buffers(buffers)
    if status == OK:
        status = check_pipes(cores, pipes)
    if status == OK:
        status = check_timing(frequency_ghz, dram_gb_per_s, launch_us)

    if status != OK:
        cores = 1
        buffers = PLACEHOLDER_BUFFERS
        pipes = PLACEHOLDER_PIPES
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
