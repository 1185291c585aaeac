"""The time of a grid of equal programs, each a pipelined loop of loads and tensor-core products."""

import math
from typing import NamedTuple

from tilewright.kernels.arithmetic import is_power_of_two, padded, pieces, quotient
from tilewright.kernels.correction import Trees, correction
from tilewright.kernels.gpu.hardware import GpuChip
from tilewright.kernels.jit import formula

WARP, WARP_GROUP, WGMMA_ROWS, MMA_DEPTH, COPY_BYTES = 32, 128, 64, 16, 16
"""Threads, threads, rows, elements, and the bytes that a thread copies at once (PTX ISA)."""
MOST_REGISTERS, REGISTER_UNIT, MOST_RESIDENT, RESERVED_SHARED_BYTES = 255, 8, 32, 1024
"""Of a thread, their granule, programs on an SM, and for each program (CUDA programming guide)."""
MAX_SIZE, MAX_TILE, MAX_WARPS, MAX_STAGES = 2**31 - 1, 1024, 32, 16
BOTTLENECKS = ("tensor", "shared", "load", "vector", "latency", "dram", "launch")
LATENCY, DRAM, LAUNCH = map(BOTTLENECKS.index, ("latency", "dram", "launch"))
NOT_A_SIZE = "not from 1 to 2^31 - 1"
NOT_A_TILE = f"not a power of two from {MMA_DEPTH} to {MAX_TILE:,}"
NOT_WARPS = f"not a power of two from 1 to {MAX_WARPS}"
NOT_STAGES = f"not from 1 to {MAX_STAGES}"
FEATURES = (
    *("resident", "waves", "steps", "programs", "dram_ratio", "formula_us"),
    *("registers_used", "shared_used", "miss_share", "sm_balance"),
)
"""The outputs that a correction may test. A model adds some of its inputs."""


class ProgramResources(NamedTuple):
    """What one program holds."""

    threads: int
    stages: int
    is_wgmma: bool
    """Triton takes the warp group's instruction from 64 rows up, and otherwise each warp's own."""
    shared_bytes: int
    accumulators: float
    fragments: float
    """Each thread's float32 sums, and its registers of operands."""
    edge_bytes: float
    """Moved once, outside the loop."""


class LoopIteration(NamedTuple):
    """One pass of its loop."""

    staged_bytes: float
    fetched_bytes: float
    """The same, less what is masked off."""
    shared_traffic: float
    multiply_adds: float
    depth: float
    """The products' K, along which instructions wait for each other."""
    vector_cycles: float
    serial_cycles: float


class KernelWork(NamedTuple):
    programs: int
    steps: int
    program: ProgramResources
    step: LoopIteration
    read_bytes: float
    dram_bytes: float
    """The inputs once each; and with the output, and whatever L2 cannot keep."""
    useful_multiply_adds: float


class PipeCycles(NamedTuple):
    """The cycles that one program's step takes of each."""

    tensor: float
    shared: float
    load: float
    vector: float
    latency: float
    """Of one program by itself, however idle the SM is."""


class GpuCost(NamedTuple):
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


@formula
def is_size(size: int) -> bool:
    return 1 <= size <= MAX_SIZE


@formula
def is_tile(side: int) -> bool:
    return MMA_DEPTH <= side <= MAX_TILE and is_power_of_two(side)


@formula
def is_warps(warps: int) -> bool:
    return 1 <= warps <= MAX_WARPS and is_power_of_two(warps)


@formula
def buffers(stages: int, is_wgmma: bool) -> int:
    """In shared memory. Without wgmma, one stage lives in registers."""
    return stages if is_wgmma else max(1, stages - 1)


@formula
def together(a: float, b: float) -> float:
    """Two things that overlap imperfectly: the 4-norm, which is 1.19 times either at a tie."""
    longer = max(a, b)
    ratio = min(a, b) / longer if longer > 0 else 0.0
    return longer * math.sqrt(math.sqrt(1 + ratio * ratio * ratio * ratio))


@formula
def wanted_registers(gpu: GpuChip, kernel: KernelWork) -> float:
    each, program = gpu.registers, kernel.program
    copies = kernel.step.staged_bytes / (COPY_BYTES * program.threads)
    held = each.base_registers + each.accumulator_registers * program.accumulators
    return held + each.copy_registers * copies + each.fragment_registers * program.fragments


@formula
def resident(gpu: GpuChip, program: ProgramResources, registers: int) -> int:
    """How many programs share an SM."""
    device = gpu.capacities
    granted = padded(min(max(registers, 1), MOST_REGISTERS), REGISTER_UNIT)
    by_memory = quotient(device.shared_bytes_per_sm, program.shared_bytes + RESERVED_SHARED_BYTES)
    by_registers = quotient(device.registers_per_sm, granted * program.threads)
    by_threads = quotient(device.threads_per_sm, program.threads)
    return max(1, min(by_memory, by_registers, by_threads, MOST_RESIDENT))


@formula
def miss_share(kernel: KernelWork) -> float:
    """Of the bytes fetched, those that no program has brought into L2 before."""
    fetched = float(kernel.programs) * kernel.steps * kernel.step.fetched_bytes
    return min(1.0, kernel.read_bytes / fetched)


@formula
def pipes(gpu: GpuChip, kernel: KernelWork, registers: int) -> PipeCycles:
    rates, delays = gpu.rates, gpu.delays
    program, step = kernel.program, kernel.step
    rate = rates.wgmma_rate if program.is_wgmma else rates.mma_rate
    tensor = step.multiply_adds * gpu.element_bytes / 2 / rate
    shared = step.shared_traffic / rates.shared_rate
    from_l2 = step.fetched_bytes * min(kernel.programs, gpu.capacities.sms) / rates.l2_rate
    load = step.staged_bytes / rates.load_rate + from_l2
    spilt = max(0, registers - MOST_REGISTERS) * program.threads
    vector = step.vector_cycles + spilt * delays.spill_cycles

    chain = 0.0 if program.is_wgmma else step.depth / MMA_DEPTH * delays.mma_cycles
    own = chain + step.serial_cycles + vector * WARP_GROUP / program.threads
    own += together(tensor, shared)
    round_trip = delays.hit_cycles + delays.miss_cycles * math.sqrt(miss_share(kernel)) + own
    waiting = round_trip / (program.stages - 1) if program.stages > 1 else round_trip + load + own
    return PipeCycles(
        tensor=tensor, shared=shared, load=load, vector=vector, latency=together(own, waiting)
    )


@formula
def step_cycles(gpu: GpuChip, spent: PipeCycles, sharing: int) -> float:
    """For `sharing` programs on an SM to make a step each."""
    issue = spent.load + spent.vector + gpu.delays.contention * spent.tensor
    return together(sharing * together(together(spent.tensor, spent.shared), issue), spent.latency)


@formula
def wave_cycles(gpu: GpuChip, kernel: KernelWork, spent: PipeCycles, sharing: int) -> float:
    program, rates = kernel.program, gpu.rates
    fill = kernel.step.staged_bytes * min(program.stages - 1, kernel.steps) / rates.fill_rate
    edges = gpu.delays.program_cycles + fill + sharing * program.edge_bytes / rates.store_rate
    return kernel.steps * step_cycles(gpu, spent, sharing) + edges if sharing else 0.0


@formula
def bottleneck(gpu: GpuChip, spent: PipeCycles, sharing: int, sm_us: float, dram_us: float) -> int:
    if max(gpu.delays.launch_us, dram_us) > sm_us:
        return DRAM if dram_us > gpu.delays.launch_us else LAUNCH
    busiest = 0
    for i in range(1, LATENCY):
        busiest = i if spent[i] > spent[busiest] else busiest
    return LATENCY if spent.latency > sharing * spent[busiest] else busiest


@formula
def costed(
    status: int, gpu: GpuChip, kernel: KernelWork, trees: Trees, inputs: tuple[float, ...]
) -> GpuCost:
    """The busiest SM runs whole waves, and then the rest together."""
    device, program = gpu.capacities, kernel.program
    wanted = min(wanted_registers(gpu, kernel), 2.0**30)
    registers = int(math.ceil(wanted))  # noqa: RUF046 (numba-cuda's ceil gives a float)
    most, spent = resident(gpu, program, registers), pipes(gpu, kernel, registers)
    busiest = pieces(kernel.programs, device.sms)
    whole, sharing = quotient(busiest, most), min(most, busiest)
    cycles = whole * wave_cycles(gpu, kernel, spent, most)
    cycles += wave_cycles(gpu, kernel, spent, busiest - whole * most)
    sm_us = cycles / gpu.rates.frequency_ghz / 1e3
    dram_us = kernel.dram_bytes / gpu.rates.reached_dram_gb_per_s / 1e3
    formula_us = gpu.delays.launch_us + together(sm_us, dram_us)

    average = kernel.programs / device.sms
    waves = average / most
    dram_ratio = dram_us / sm_us
    missed = miss_share(kernel)
    sm_balance = average / busiest
    features = (  # These are in the order of FEATURES.
        *(float(most), waves, float(kernel.steps), float(kernel.programs), dram_ratio),
        *(formula_us, float(registers), float(program.shared_bytes), missed, sm_balance),
    )
    factor = correction(trees, features + inputs)
    issued = float(kernel.programs) * kernel.steps * kernel.step.multiply_adds
    return GpuCost(
        status=status,
        programs=kernel.programs,
        steps=kernel.steps,
        shared_used=program.shared_bytes,
        registers_used=registers,
        resident=most,
        waves=waves,
        sm_balance=sm_balance,
        miss_share=missed,
        padding_waste=1 - kernel.useful_multiply_adds / issued,
        tensor_cycles=spent.tensor,
        shared_cycles=spent.shared,
        load_cycles=spent.load,
        vector_cycles=spent.vector,
        latency_cycles=spent.latency,
        step_cycles=step_cycles(gpu, spent, sharing),
        dram_bytes=kernel.dram_bytes,
        dram_ratio=dram_ratio,
        sm_us=sm_us,
        dram_us=dram_us,
        formula_us=formula_us,
        correction=factor,
        time_us=formula_us * factor,
        bottleneck=bottleneck(gpu, spent, sharing, sm_us, dram_us),
    )
