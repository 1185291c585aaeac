"""The chip as matmul sees it, and the model's statuses."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import OK, first_false, is_rate
from tilewright.kernels.jit import formula

MAX_CAPACITY = 2**60
MAX_UNITS = 2**16
"""Of a count of cores or lanes, a rate in bytes a cycle, or a fixed cost in cycles."""
MAX_PASSES = 2**8

# The first status of each group of invalid values, and then the rules, in the order checked.
HARDWARE, PROBLEM, TILING = 1, 24, 31
DTYPE, FP4_ODD, ALIGN, SPLIT_K, L0A, L0B, L0C, BIAS, L1, UB, FULL_LOAD, OVERFLOW = range(42, 54)


class Buffers(NamedTuple):
    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    ub_bytes: int
    bias_max_n: int
    int8_l0c_rows: int
    l0c_to_ub: bool


class Pipes(NamedTuple):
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
    pipes: Pipes
    frequency_ghz: float
    dram_gb_per_s: float
    launch_us: float


@formula
def buffers(
    l1_bytes: int,
    l0a_bytes: int,
    l0b_bytes: int,
    l0c_bytes: int,
    ub_bytes: int,
    bias_max_n: int,
    int8_l0c_rows: int,
    l0c_to_ub: bool,
) -> Buffers:
    sizes = l1_bytes, l0a_bytes, l0b_bytes, l0c_bytes, ub_bytes
    return Buffers(*sizes, bias_max_n, int8_l0c_rows, l0c_to_ub)


@formula
def pipes(
    l2_rate: int,
    l0a_rate: int,
    l0b_rate: int,
    fix_rate: int,
    ub_rate: int,
    vector_lanes: int,
    line_bytes: int,
    fp32_passes: int,
    load_head: int,
    mte1_head: int,
    cube_head: int,
    fix_head: int,
) -> Pipes:
    rates = l2_rate, l0a_rate, l0b_rate, fix_rate, ub_rate, vector_lanes
    return Pipes(*rates, line_bytes, fp32_passes, load_head, mte1_head, cube_head, fix_head)


@formula
def first_outside(values: tuple[int, ...], low: int, high: int, first_status: int) -> int:
    for i in range(len(values)):
        if not low <= values[i] <= high:
            return first_status + i
    return OK


@formula
def npu(
    cores: int,
    buffers: Buffers,
    pipes: Pipes,
    frequency_ghz: float,
    dram_gb_per_s: float,
    launch_us: float,
) -> Npu:
    """Check the hardware. One that fails is replaced by ones, on which the rest is safe to run."""
    reals = is_rate(frequency_ghz), is_rate(dram_gb_per_s), launch_us == 0 or is_rate(launch_us)
    status = (
        first_outside(buffers[:6], 1, MAX_CAPACITY, HARDWARE)
        or first_outside((buffers.int8_l0c_rows, cores, *pipes[:7]), 1, MAX_UNITS, HARDWARE + 6)
        or first_outside((pipes.fp32_passes,), 1, MAX_PASSES, HARDWARE + 15)
        or first_outside(pipes[8:], 0, MAX_UNITS, HARDWARE + 16)
        or first_false(reals, HARDWARE + 20)
    )
    if status != OK:
        unit_pipes = Pipes(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)
        return Npu(status, 1, Buffers(1, 1, 1, 1, 1, 1, 1, False), unit_pipes, 1.0, 1.0, 1.0)
    return Npu(status, cores, buffers, pipes, frequency_ghz, dram_gb_per_s, launch_us)
