"""The description of a kernel that `timing` takes, and the launch limits that all kernels share."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import is_power_of_two
from tilewright.kernels.gpu.hardware import MMA_DEPTH, MMA_DEPTH_BYTES
from tilewright.kernels.jit import formula

MAX_SIZE = 2**31 - 1
MAX_TILE = 1024
MAX_WARPS = 32
MAX_STAGES = 16

SIZE_RULE = "must be from 1 to 2^31 - 1"
TILE_RULE = f"must be a power of two from {MMA_DEPTH} to {MAX_TILE:,}"
DEPTH_RULE = f"{TILE_RULE}, and at least {MMA_DEPTH_BYTES} for an 8-bit dtype"
WARPS_RULE = f"must be a power of two from 1 to {MAX_WARPS}"
STAGES_RULE = f"must be from 1 to {MAX_STAGES}"


class ProgramResources(NamedTuple):
    """What one program takes of an SM."""

    threads: int
    stages: int
    is_wgmma: bool
    """Whether it multiplies with wgmma, as Triton does from 64 rows up, or with each warp's mma."""
    shared_bytes: int
    accumulators: float
    """The float32 sums that each thread holds."""
    fragments: float
    """The registers' worth of operands that each thread holds, which is 0 with wgmma."""
    edge_bytes: float
    """The bytes that it loads before its loop and stores after it."""


class StepWork(NamedTuple):
    """The work of one step of one program's loop."""

    staged_bytes: float
    """The size of the operand tiles that are copied into shared memory."""
    fetched_bytes: float
    """The part of them, on average, that lies inside the tensors and so is read from L2."""
    shared_traffic_bytes: float
    """All bytes that are written to shared memory or read from it."""
    multiply_adds: float
    depth: float
    """The total K of the step's products, along which each instruction waits for the one before."""
    vector_cycles: float
    """The cycles of the SM's vector units, which its programs compete for."""
    serial_cycles: float
    """The cycles for which the program waits while other programs can run."""


class KernelWork(NamedTuple):
    """The work of a whole kernel."""

    programs: int
    steps: int
    """The number of steps in each program's loop."""
    program: ProgramResources
    step: StepWork
    input_bytes: float
    """The size of the input tensors."""
    dram_bytes: float
    """The inputs, the output, and whatever is read again because L2 cannot keep it."""
    useful_multiply_adds: float
    """The multiply-adds that do not fall on padding."""


@formula
def is_size(size: int) -> bool:
    return 1 <= size <= MAX_SIZE


@formula
def is_tile_side(side: int) -> bool:
    return MMA_DEPTH <= side <= MAX_TILE and is_power_of_two(side)


@formula
def is_tile_depth(depth: int, element_bytes: int) -> bool:
    """Return whether a product can sum over a tile's side of this length."""
    return is_tile_side(depth) and depth * element_bytes >= MMA_DEPTH_BYTES


@formula
def is_warp_count(warps: int) -> bool:
    return 1 <= warps <= MAX_WARPS and is_power_of_two(warps)


@formula
def shared_buffers(stages: int, is_wgmma: bool) -> int:
    """Return the copies of a step's tiles in shared memory. With mma, one stage is in registers."""
    return stages if is_wgmma else max(1, stages - 1)
