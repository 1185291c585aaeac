"""The GPU as its models see it: facts from the data sheet, and costs fitted to one kernel."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import first_false, is_rate
from tilewright.kernels.jit import formula

MAX_UNITS = 2**30
ELEMENT_BYTES = (1, 2, 4)


class Device(NamedTuple):
    sms: int
    shared_bytes_per_sm: int
    shared_bytes_per_program: int
    registers_per_sm: int
    threads_per_sm: int
    l2_bytes: int
    frequency_ghz: float
    wgmma_rate: float
    shared_rate: float


class Rates(NamedTuple):
    """For each cycle of one SM; `l2_rate` and the DRAM's are the whole chip's."""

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


class Gpu(NamedTuple):
    status: int
    element_bytes: int
    device: Device
    rates: Rates
    delays: Delays
    registers: Registers


FIELDS = (*Device._fields, *Rates._fields, *Delays._fields, *Registers._fields)
DTYPE, HARDWARE, OWN = 1, 2, 2 + len(FIELDS)
"""The statuses: the type, each of `FIELDS`, and then a model's own."""


@formula
def device(
    sms: int,
    shared_bytes_per_sm: int,
    shared_bytes_per_program: int,
    registers_per_sm: int,
    threads_per_sm: int,
    l2_bytes: int,
    frequency_ghz: float,
    wgmma_rate: float,
    shared_rate: float,
) -> Device:
    capacities = shared_bytes_per_sm, shared_bytes_per_program, registers_per_sm, threads_per_sm
    return Device(sms, *capacities, l2_bytes, frequency_ghz, wgmma_rate, shared_rate)


@formula
def rates(
    mma_rate: float,
    load_rate: float,
    l2_rate: float,
    fill_rate: float,
    store_rate: float,
    reached_dram_gb_per_s: float,
) -> Rates:
    return Rates(mma_rate, load_rate, l2_rate, fill_rate, store_rate, reached_dram_gb_per_s)


@formula
def delays(
    launch_us: float,
    program_cycles: float,
    hit_cycles: float,
    miss_cycles: float,
    mma_cycles: float,
    spill_cycles: float,
    contention: float,
) -> Delays:
    waits = hit_cycles, miss_cycles, mma_cycles, spill_cycles
    return Delays(launch_us, program_cycles, *waits, contention)


@formula
def register_use(
    base_registers: float,
    accumulator_registers: float,
    copy_registers: float,
    fragment_registers: float,
) -> Registers:
    return Registers(base_registers, accumulator_registers, copy_registers, fragment_registers)


@formula
def is_cost(value: float) -> bool:
    return 0 <= value <= MAX_UNITS


@formula
def gpu(
    element_bytes: int, device: Device, rates: Rates, delays: Delays, register_use: Registers
) -> Gpu:
    """The first invalid field gives the status, so each check overrides those of later fields."""
    counts, clocks = device[:6], device[6:] + rates[:]
    costs, status = delays[:] + register_use[:], 0
    for i in range(len(costs) - 1, -1, -1):
        status = status if is_cost(costs[i]) else HARDWARE + len(counts) + len(clocks) + i
    for i in range(len(clocks) - 1, -1, -1):
        status = status if is_rate(clocks[i]) else HARDWARE + len(counts) + i
    for i in range(len(counts) - 1, -1, -1):
        status = status if 1 <= counts[i] <= MAX_UNITS else HARDWARE + i
    status = first_false((element_bytes > 0,), DTYPE) or status
    if status:  # a stand-in on which the arithmetic cannot fail
        ones = Device(1, 1, 1, 1, 1, 1, 1.0, 1.0, 1.0), Rates(1.0, 1.0, 1.0, 1.0, 1.0, 1.0)
        zeros = Delays(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0), Registers(0.0, 0.0, 0.0, 0.0)
        return Gpu(status, 1, *ones, *zeros)
    return Gpu(status, element_bytes, device, rates, delays, register_use)
