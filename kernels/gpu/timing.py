"""The time of a kernel, from the occupancy of an SM and the cycles that a step takes on each pipe.

The programs that fit on an SM together are *resident*, and they run as one *wave*. The busiest SM
runs as many full waves as it can, and then one wave of the programs that are left.
"""

import math
from typing import NamedTuple

from tilewright.kernels.arithmetic import align_up, cdiv, quotient
from tilewright.kernels.correction import Trees, correction
from tilewright.kernels.gpu.hardware import (
    COPY_BYTES,
    MAX_PROGRAMS_PER_SM,
    MAX_REGISTERS_PER_THREAD,
    MMA_DEPTH,
    REGISTER_ALLOCATION_UNIT,
    RESERVED_SHARED_BYTES,
    WARP_GROUP_THREADS,
    GpuChip,
)
from tilewright.kernels.gpu.kernel import KernelWork, ProgramResources
from tilewright.kernels.jit import formula

BOTTLENECKS = ("tensor", "shared", "load", "vector", "latency", "dram", "launch")
"""The terms of the time, which are also the labels of `bottleneck`."""
TENSOR = BOTTLENECKS.index("tensor")
SHARED = BOTTLENECKS.index("shared")
LOAD = BOTTLENECKS.index("load")
VECTOR = BOTTLENECKS.index("vector")
LATENCY = BOTTLENECKS.index("latency")
DRAM = BOTTLENECKS.index("dram")
LAUNCH = BOTTLENECKS.index("launch")
NO_TERM = -1
EASED_SHARE = 0.9
"""To find the bottleneck, each term in turn is *eased*: its costs are cut to this share."""

FEATURES = (
    "resident",
    "waves",
    "steps",
    "programs",
    "dram_ratio",
    "formula_us",
    "registers_used",
    "shared_used",
    "miss_share",
    "sm_balance",
)
"""The outputs that the learned correction may test. Each model adds some of its inputs."""

_MAX_REGISTER_ESTIMATE = 2.0**30
"""A cap that keeps the estimate, and the products made from it, within int64."""


class PipeCycles(NamedTuple):
    """The cycles for which one step of one program keeps each pipe of the SM busy."""

    tensor: float
    shared: float
    load: float
    vector: float
    latency: float
    """The time that the step takes with all of its waits, even if the SM has nothing else to do."""


class Occupancy(NamedTuple):
    """How a kernel's programs are spread over the SMs."""

    registers: int
    """The estimated registers of a thread, including any that spill."""
    resident: int
    """The programs that fit on an SM at once."""
    busiest_programs: int
    """The programs that the busiest SM runs."""
    waves: float
    """The waves that the average SM runs."""
    sm_balance: float
    """The programs of the average SM, divided by those of the busiest."""


class GpuCost(NamedTuple):
    """The outputs of the `gpu_matmul` and `gpu_attention` models."""

    status: int
    programs: int
    steps: int
    shared_used: int
    registers_used: int
    resident: int
    waves: float
    sm_balance: float
    miss_share: float
    padding_waste: float
    tensor_cycles: float
    shared_cycles: float
    load_cycles: float
    vector_cycles: float
    latency_cycles: float
    step_cycles: float
    dram_bytes: float
    dram_ratio: float
    sm_us: float
    dram_us: float
    formula_us: float
    correction: float
    time_us: float
    bottleneck: int
    """An index into BOTTLENECKS."""


@formula
def weight(term: int, eased: int) -> float:
    """Return the factor on the costs of a term, while the term `eased` is being eased."""
    return EASED_SHARE if term == eased else 1.0


@formula
def overlap(a: float, b: float) -> float:
    """Return the time of two activities that overlap imperfectly, as the 4-norm of their times.

    That is close to the longer time if they differ much, and 1.19 times either if they are equal.
    """
    longer = max(a, b)
    ratio = min(a, b) / longer if longer > 0 else 0.0
    return longer * math.sqrt(math.sqrt(1 + ratio * ratio * ratio * ratio))


@formula
def estimate_registers(gpu: GpuChip, kernel: KernelWork) -> int:
    """Estimate the registers that a thread needs. Those beyond the hardware's limit spill."""
    coefficients = gpu.registers
    program = kernel.program
    copies = kernel.step.staged_bytes / (COPY_BYTES * program.threads)
    estimate = (
        coefficients.base_registers
        + coefficients.accumulator_registers * program.accumulators
        + coefficients.copy_registers * copies
        + coefficients.fragment_registers * program.fragments
    )
    capped = min(estimate, _MAX_REGISTER_ESTIMATE)
    return int(math.ceil(capped))  # noqa: RUF046 (numba-cuda's ceil gives a float)


@formula
def resident_programs(gpu: GpuChip, program: ProgramResources, registers: int) -> int:
    """Return how many programs fit on an SM at once, which is always at least one."""
    limits = gpu.capacities
    allocated = align_up(min(max(registers, 1), MAX_REGISTERS_PER_THREAD), REGISTER_ALLOCATION_UNIT)
    by_memory = quotient(limits.shared_bytes_per_sm, program.shared_bytes + RESERVED_SHARED_BYTES)
    by_registers = quotient(limits.registers_per_sm, allocated * program.threads)
    by_threads = quotient(limits.threads_per_sm, program.threads)
    return max(1, min(by_memory, by_registers, by_threads, MAX_PROGRAMS_PER_SM))


@formula
def kernel_occupancy(gpu: GpuChip, kernel: KernelWork) -> Occupancy:
    """Return how the programs fill the SMs when they are dealt out evenly."""
    registers = estimate_registers(gpu, kernel)
    resident = resident_programs(gpu, kernel.program, registers)
    busiest_programs = cdiv(kernel.programs, gpu.capacities.sms)
    average_programs = kernel.programs / gpu.capacities.sms
    return Occupancy(
        registers=registers,
        resident=resident,
        busiest_programs=busiest_programs,
        waves=average_programs / resident,
        sm_balance=average_programs / busiest_programs,
    )


@formula
def miss_share(kernel: KernelWork) -> float:
    """Return the share of the fetched bytes that no program has brought into L2 before."""
    fetched_bytes = float(kernel.programs) * kernel.steps * kernel.step.fetched_bytes
    return min(1.0, kernel.input_bytes / fetched_bytes)


@formula
def pipe_cycles(gpu: GpuChip, kernel: KernelWork, registers: int, eased: int) -> PipeCycles:
    """Return the cycles of one step of one program, whose threads need `registers` each."""
    rates = gpu.rates
    delays = gpu.delays
    program = kernel.program
    step = kernel.step

    # The tensor cores' rates are for 2-byte elements. Other types are scaled by their width.
    tensor_rate = rates.wgmma_rate if program.is_wgmma else rates.mma_rate
    tensor = step.multiply_adds * gpu.element_bytes / 2 / tensor_rate * weight(TENSOR, eased)
    shared = step.shared_traffic_bytes / rates.shared_rate * weight(SHARED, eased)

    busy_sms = min(kernel.programs, gpu.capacities.sms)
    l2_cycles = step.fetched_bytes * busy_sms / rates.l2_rate
    load = (step.staged_bytes / rates.load_rate + l2_cycles) * weight(LOAD, eased)

    spilled_registers = max(0, registers - MAX_REGISTERS_PER_THREAD) * program.threads
    vector = (step.vector_cycles + spilled_registers * delays.spill_cycles) * weight(VECTOR, eased)

    # The time that a program takes over a step once its operands have arrived. Its vector work is
    # spread over its warp groups.
    mma_chain = 0.0 if program.is_wgmma else step.depth / MMA_DEPTH * delays.mma_cycles
    compute = (mma_chain + step.serial_cycles) * weight(LATENCY, eased)
    compute += vector * WARP_GROUP_THREADS / program.threads
    compute += overlap(tensor, shared)

    # A buffer is loaded and then consumed, and `stages - 1` such round trips are under way at once.
    # With a single stage, nothing overlaps.
    load_latency = delays.hit_cycles + delays.miss_cycles * math.sqrt(miss_share(kernel))
    round_trip = load_latency * weight(LATENCY, eased) + compute
    wait = round_trip / (program.stages - 1) if program.stages > 1 else round_trip + load + compute
    return PipeCycles(
        tensor=tensor, shared=shared, load=load, vector=vector, latency=overlap(compute, wait)
    )


@formula
def step_cycles(gpu: GpuChip, pipes: PipeCycles, programs: int) -> float:
    """Return the cycles in which `programs` programs on one SM each make one step."""
    issue = pipes.load + pipes.vector + gpu.delays.contention * pipes.tensor
    busy_per_program = overlap(overlap(pipes.tensor, pipes.shared), issue)
    return overlap(programs * busy_per_program, pipes.latency)


@formula
def wave_cycles(
    gpu: GpuChip, kernel: KernelWork, pipes: PipeCycles, programs: int, eased: int
) -> float:
    """Return the cycles of a wave of `programs` programs on one SM, or 0 for an empty wave."""
    program = kernel.program
    fill_steps = min(program.stages - 1, kernel.steps)
    fill_cycles = kernel.step.staged_bytes * fill_steps / gpu.rates.fill_rate
    edge_cycles = programs * program.edge_bytes / gpu.rates.store_rate
    overhead_cycles = gpu.delays.program_cycles * weight(LATENCY, eased)
    overhead_cycles += fill_cycles * weight(LOAD, eased)
    overhead_cycles += edge_cycles * weight(LOAD, eased)
    return kernel.steps * step_cycles(gpu, pipes, programs) + overhead_cycles if programs else 0.0


@formula
def busiest_sm_us(gpu: GpuChip, kernel: KernelWork, occupancy: Occupancy, eased: int) -> float:
    """Return the time of the busiest SM's full waves and its last, partial wave."""
    pipes = pipe_cycles(gpu, kernel, occupancy.registers, eased)
    full_waves = quotient(occupancy.busiest_programs, occupancy.resident)
    programs_left = occupancy.busiest_programs - full_waves * occupancy.resident
    cycles = full_waves * wave_cycles(gpu, kernel, pipes, occupancy.resident, eased)
    cycles += wave_cycles(gpu, kernel, pipes, programs_left, eased)
    return cycles / gpu.rates.frequency_ghz / 1e3


@formula
def total_us(gpu: GpuChip, sm_us: float, dram_us: float, eased: int) -> float:
    """Return the time of the launch, and of the SMs' work overlapped with the DRAM traffic."""
    launch_us = gpu.delays.launch_us * weight(LAUNCH, eased)
    return launch_us + overlap(sm_us, dram_us * weight(DRAM, eased))


@formula
def bottleneck(
    gpu: GpuChip, kernel: KernelWork, occupancy: Occupancy, sm_us: float, dram_us: float
) -> int:
    """Return the index in BOTTLENECKS of the term whose easing would save the most time."""
    best_term = TENSOR
    least_us = math.inf
    for term in range(len(BOTTLENECKS)):
        eased_sm_us = busiest_sm_us(gpu, kernel, occupancy, term) if term < DRAM else sm_us
        eased_us = total_us(gpu, eased_sm_us, dram_us, term)
        if eased_us < least_us:
            best_term = term
            least_us = eased_us
    return best_term


@formula
def floor_us(
    gpu: GpuChip, kernel: KernelWork, occupancy: Occupancy, pipes: PipeCycles, dram_us: float
) -> float:
    """Return the time that the DRAM traffic, or the busiest SM's tensor cores, need alone."""
    tensor_cycles = float(occupancy.busiest_programs) * kernel.steps * pipes.tensor
    return max(dram_us, tensor_cycles / gpu.rates.frequency_ghz / 1e3)


@formula
def output_features(
    kernel: KernelWork, occupancy: Occupancy, dram_ratio: float, formula_us: float
) -> tuple[float, ...]:
    """Return the values of FEATURES, in that order."""
    return (
        float(occupancy.resident),
        occupancy.waves,
        float(kernel.steps),
        float(kernel.programs),
        dram_ratio,
        formula_us,
        float(occupancy.registers),
        float(kernel.program.shared_bytes),
        miss_share(kernel),
        occupancy.sm_balance,
    )


@formula
def kernel_cost(
    status: int, gpu: GpuChip, kernel: KernelWork, trees: Trees, input_features: tuple[float, ...]
) -> GpuCost:
    """Return the cost of a kernel. `input_features` are the inputs that the `trees` may test."""
    occupancy = kernel_occupancy(gpu, kernel)
    pipes = pipe_cycles(gpu, kernel, occupancy.registers, NO_TERM)
    first_wave_programs = min(occupancy.resident, occupancy.busiest_programs)

    sm_us = busiest_sm_us(gpu, kernel, occupancy, NO_TERM)
    dram_us = kernel.dram_bytes / gpu.rates.reached_dram_gb_per_s / 1e3
    formula_us = total_us(gpu, sm_us, dram_us, NO_TERM)
    dram_ratio = dram_us / sm_us

    features = output_features(kernel, occupancy, dram_ratio, formula_us) + input_features
    factor = correction(trees, features)
    least_us = floor_us(gpu, kernel, occupancy, pipes, dram_us)
    issued_multiply_adds = float(kernel.programs) * kernel.steps * kernel.step.multiply_adds
    return GpuCost(
        status=status,
        programs=kernel.programs,
        steps=kernel.steps,
        shared_used=kernel.program.shared_bytes,
        registers_used=occupancy.registers,
        resident=occupancy.resident,
        waves=occupancy.waves,
        sm_balance=occupancy.sm_balance,
        miss_share=miss_share(kernel),
        padding_waste=1 - kernel.useful_multiply_adds / issued_multiply_adds,
        tensor_cycles=pipes.tensor,
        shared_cycles=pipes.shared,
        load_cycles=pipes.load,
        vector_cycles=pipes.vector,
        latency_cycles=pipes.latency,
        step_cycles=step_cycles(gpu, pipes, first_wave_programs),
        dram_bytes=kernel.dram_bytes,
        dram_ratio=dram_ratio,
        sm_us=sm_us,
        dram_us=dram_us,
        formula_us=formula_us,
        correction=max(factor, least_us / formula_us),
        time_us=max(formula_us * factor, least_us),
        bottleneck=bottleneck(gpu, kernel, occupancy, sm_us, dram_us),
    )
