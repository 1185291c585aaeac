"""The GPU as its models see it: facts from the data sheet, and costs fitted to one kernel."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import NOT_A_RATE, is_rate
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable

MAX_UNITS = 2**30
NOT_A_COST = "not from 0 to 2^30"


class Capacities(NamedTuple):
    sms: int
    shared_bytes_per_sm: int
    shared_bytes_per_program: int
    registers_per_sm: int
    threads_per_sm: int
    l2_bytes: int


class Rates(NamedTuple):
    """For each cycle of one SM; `l2_rate` and the DRAM's are the whole chip's."""

    frequency_ghz: float
    wgmma_rate: float
    shared_rate: float
    mma_rate: float
    load_rate: float
    l2_rate: float
    fill_rate: float
    store_rate: float
    reached_dram_gb_per_s: float


class Delays(NamedTuple):
    launch_us: float
    program_cycles: float
    hit_cycles: float
    miss_cycles: float
    mma_cycles: float
    spill_cycles: float
    contention: float


class Registers(NamedTuple):
    """A thread's registers are the first, plus each other times its count."""

    base_registers: float
    accumulator_registers: float
    copy_registers: float
    fragment_registers: float


class GpuChip(NamedTuple):
    status: int
    element_bytes: int
    capacities: Capacities
    rates: Rates
    delays: Delays
    registers: Registers


STATUSES = StatusTable()
"""The statuses that both GPU models start with. Each field of the hardware has its own."""
BAD_DTYPE = STATUSES.add("dtype", "not a float of 8, 16 or 32 bits, or int8")
BAD_CAPACITY = tuple(STATUSES.add(name, "not from 1 to 2^30") for name in Capacities._fields)
BAD_RATE = tuple(STATUSES.add(name, NOT_A_RATE) for name in Rates._fields)
BAD_DELAY = tuple(STATUSES.add(name, NOT_A_COST) for name in Delays._fields)
BAD_REGISTERS = tuple(STATUSES.add(name, NOT_A_COST) for name in Registers._fields)

# These replace invalid hardware, so that the arithmetic is safe to run.
UNIT_CAPACITIES = Capacities._make(1 for _ in Capacities._fields)
UNIT_RATES = Rates._make(1.0 for _ in Rates._fields)
NO_DELAYS = Delays._make(0.0 for _ in Delays._fields)
NO_REGISTERS = Registers._make(0.0 for _ in Registers._fields)


@formula
def is_cost(value: float) -> bool:
    return 0 <= value <= MAX_UNITS


@formula
def check_gpu(
    element_bytes: int, capacities: Capacities, rates: Rates, delays: Delays, registers: Registers
) -> int:
    if element_bytes < 1:
        return BAD_DTYPE
    for i in range(len(capacities)):
        if not 1 <= capacities[i] <= MAX_UNITS:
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
    status = check_gpu(element_bytes, capacities, rates, delays, registers)
    if status != OK:
        element_bytes = 1
        capacities = UNIT_CAPACITIES
        rates = UNIT_RATES
        delays = NO_DELAYS
        registers = NO_REGISTERS
    return GpuChip(
        status=status,
        element_bytes=element_bytes,
        capacities=capacities,
        rates=rates,
        delays=delays,
        registers=registers,
    )
