"""The GPU's parameters and their checks.

Some parameters come from the data sheet. The others are fitted to the timings of one kernel, or to
the compiler's register counts, so each model has its own values for them.
"""

from typing import NamedTuple

from tilewright.kernels.arithmetic import RATE_RULE, is_rate
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable

# From the PTX ISA.
WARP_THREADS = 32
WARP_GROUP_THREADS = 128
WARP_MMA_ROWS = 16
"""The rows of the output that each warp computes in one tensor-core instruction."""
WGMMA_ROWS = 64
"""The rows of the output that a warp group computes in one wgmma instruction."""
MMA_DEPTH = 16
"""The elements that one tensor-core instruction sums over."""
MMA_DEPTH_BYTES = 32
"""The bytes of each operand's row that it sums over, which is the least that Triton compiles."""
COPY_BYTES = 16
"""The bytes that a thread copies into shared memory at once."""

# From the CUDA programming guide.
REGISTER_BYTES = 4
MAX_REGISTERS_PER_THREAD = 255
REGISTER_ALLOCATION_UNIT = 8
"""A thread's registers are allocated in multiples of this."""
MAX_PROGRAMS_PER_SM = 32
RESERVED_SHARED_BYTES = 1024
"""The shared memory that the system reserves for each program."""

MAX_PARAMETER = 2**30
"""The limit on a capacity or a fitted cost."""
COST_RULE = "must be from 0 to 2^30"


class Capacities(NamedTuple):
    """The counts and sizes from the GPU's data sheet."""

    sms: int
    shared_bytes_per_sm: int
    shared_bytes_per_program: int
    registers_per_sm: int
    threads_per_sm: int
    l2_bytes: int


class Rates(NamedTuple):
    """The GPU's clock and throughputs."""

    frequency_ghz: float
    wgmma_rate: float
    """The 16-bit multiply-adds per cycle of one SM, with wgmma instructions."""
    shared_rate: float
    """The bytes per cycle of one SM's shared memory."""
    mma_rate: float
    """The 16-bit multiply-adds per cycle of one SM, with each warp's own mma instructions."""
    load_rate: float
    """The bytes per cycle that one SM copies into shared memory."""
    l2_rate: float
    """The bytes per cycle that L2 delivers to all SMs together."""
    fill_rate: float
    """The bytes per cycle that a program loads while it fills its pipeline."""
    store_rate: float
    """The bytes per cycle that one SM moves outside the loop."""
    reached_dram_gb_per_s: float
    """The DRAM bandwidth that the whole chip reaches."""


class Delays(NamedTuple):
    """The GPU's fixed costs and latencies."""

    launch_us: float
    program_cycles: float
    """The cost of starting and ending a program."""
    hit_cycles: float
    """The latency of a load that hits L2."""
    miss_cycles: float
    """The further latency of a load that misses L2."""
    mma_cycles: float
    """The latency of each mma instruction in a chain along K."""
    spill_cycles: float
    """The cost in each step of each register that a thread spills."""
    contention: float
    """The cycles of instruction issue that are lost to each cycle of the tensor cores."""


class Registers(NamedTuple):
    """The coefficients of a linear estimate of the registers that a thread needs."""

    base_registers: float
    accumulator_registers: float
    """The registers for each float32 sum that the thread holds."""
    copy_registers: float
    """The registers for each copy of COPY_BYTES that it makes in a step."""
    fragment_registers: float
    """The registers for each register's worth of operands that it holds."""


class GpuChip(NamedTuple):
    """The checked hardware, for one element type."""

    status: int
    element_bytes: int
    capacities: Capacities
    rates: Rates
    delays: Delays
    registers: Registers


STATUSES = StatusTable()
"""The statuses that both GPU models start with. There is one for each field of the hardware."""
BAD_DTYPE = STATUSES.add("dtype", "must be int8, or a float type of 8, 16 or 32 bits")
BAD_CAPACITY = tuple(STATUSES.add(name, "must be from 1 to 2^30") for name in Capacities._fields)
BAD_RATE = tuple(STATUSES.add(name, RATE_RULE) for name in Rates._fields)
BAD_DELAY = tuple(STATUSES.add(name, COST_RULE) for name in Delays._fields)
BAD_REGISTERS = tuple(STATUSES.add(name, COST_RULE) for name in Registers._fields)

# These replace invalid hardware, so that the later arithmetic is safe.
PLACEHOLDER_CAPACITIES = Capacities._make(1 for _ in Capacities._fields)
PLACEHOLDER_RATES = Rates._make(1.0 for _ in Rates._fields)
PLACEHOLDER_DELAYS = Delays._make(0.0 for _ in Delays._fields)
PLACEHOLDER_REGISTERS = Registers._make(0.0 for _ in Registers._fields)


@formula
def is_cost(value: float) -> bool:
    """Return whether `value` is valid for a fitted delay or coefficient."""
    return 0 <= value <= MAX_PARAMETER


@formula
def uses_wgmma(tile_rows: int, warps: int) -> bool:
    """Return whether Triton multiplies a tile with wgmma, which takes a whole warp group."""
    return tile_rows >= WGMMA_ROWS and warps * WARP_THREADS >= WARP_GROUP_THREADS


@formula
def check_gpu(
    element_bytes: int, capacities: Capacities, rates: Rates, delays: Delays, registers: Registers
) -> int:
    """Return the status of the first invalid hardware value, or OK."""
    if element_bytes < 1:
        return BAD_DTYPE
    for i in range(len(capacities)):
        if not 1 <= capacities[i] <= MAX_PARAMETER:
            return BAD_CAPACITY[i]
    for i in range(len(rates)):
        if not is_rate(rates[i]):
            return BAD_RATE[i]
    for i in range(len(delays)):
        if not is_cost(delays[i]):
            return BAD_DELAY[i]
    for i in range(len(registers)):
        if not is_cost(registers[i]):
            return BAD_REGISTERS[i]
    return OK


@formula
def gpu(
    element_bytes: int, capacities: Capacities, rates: Rates, delays: Delays, registers: Registers
) -> GpuChip:
    """Check the hardware, and gather it in one record."""
    status = check_gpu(element_bytes, capacities, rates, delays, registers)
    if status != OK:
        element_bytes = 1
        capacities = PLACEHOLDER_CAPACITIES
        rates = PLACEHOLDER_RATES
        delays = PLACEHOLDER_DELAYS
        registers = PLACEHOLDER_REGISTERS
    return GpuChip(
        status=status,
        element_bytes=element_bytes,
        capacities=capacities,
        rates=rates,
        delays=delays,
        registers=registers,
    )
