"""A matmul problem: its inputs, their checks, and the values that do not depend on the tiling."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    align_up_pow2,
    microseconds,
    saturating_add,
    saturating_mul,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul import statuses
from tilewright.kernels.matmul.hardware import Npu, is_count
from tilewright.kernels.matmul.statuses import MAX_SIZE
from tilewright.kernels.status import OK

CUBE_SIDE = 16
"""The rows, and the columns, of the output that the cube computes in one cycle."""
CUBE_DEPTH_BITS = 256
"""The length along K that the cube sums over in one cycle."""
MX_GROUP = 64
"""The elements of a microscaling (MX) type whose two scale bytes are stored together."""
ACCUMULATOR_BYTES = 4


class Operands(NamedTuple):
    """The element type and the memory layout of A and B."""

    bits: int
    is_mx: bool
    is_int8: bool
    trans_a: bool
    """Whether A is stored as k x m."""
    trans_b: bool
    """Whether B is stored as n x k."""
    b_nz: bool
    """Whether B is already packed in the cube's blocked layout, NZ."""
    bias: bool


class MatmulInputs(NamedTuple):
    """The size columns of a row, before they are checked."""

    m: int
    n: int
    k: int
    batch: int
    out_bytes: int
    """The size of an output element."""
    vec_ops: int
    """The vector instructions that the epilogue applies to each element."""
    vec_inputs: int
    """The further m x n tensors of FP32 that the epilogue reads."""


PLACEHOLDER_INPUTS = MatmulInputs(m=1, n=1, k=1, batch=1, out_bytes=1, vec_ops=0, vec_inputs=0)
"""The inputs that replace invalid ones, so that the later arithmetic is safe."""


class MatmulProblem(NamedTuple):
    """A checked problem on a checked chip."""

    status: int
    """With the status DTYPE or FP4_ODD the sizes are still the row's own, so budgets are valid."""
    chip: Npu
    operands: Operands
    m: int
    n: int
    k: int
    batch: int
    out_bytes: int
    vec_ops: int
    vec_inputs: int
    cube_depth: int
    """The elements along K that the cube sums over in one cycle."""
    um: int
    """The power of two that `base_m` must be a multiple of."""
    un: int
    """The power of two that `base_n` must be a multiple of."""
    uk: int
    """The power of two that `base_k` must be a multiple of."""
    dram_bytes: int
    """The traffic of moving each tensor once, or LARGEST if that overflows."""
    dram_us: float


@formula
def data_bytes(operands: Operands, elements: int) -> int:
    """Return the size of a row of `elements` elements without its scales, rounded up to a byte."""
    return (elements * operands.bits + 7) >> 3


@formula
def scale_bytes(operands: Operands, elements: int) -> int:
    """Return the size of a row's MX scales, which is a byte per 32 elements of whole groups."""
    return align_up_pow2(elements, MX_GROUP) >> 5 if operands.is_mx else 0


@formula
def row_bytes(operands: Operands, elements: int) -> int:
    """Return the size of a row of `elements` elements with its scales."""
    return data_bytes(operands, elements) + scale_bytes(operands, elements)


@formula
def tile_alignments(operands: Operands, cube_depth: int) -> tuple[int, int, int]:
    """Return the units of `base_m`, `base_n` and `base_k`, in elements.

    An axis that is contiguous in memory needs both whole cube sides and whole cube depths. K needs
    only whole cube depths if it is the contiguous axis of both operands.
    """
    side_and_depth = max(CUBE_SIDE, cube_depth)
    m_unit = side_and_depth if operands.trans_a else CUBE_SIDE
    n_unit = CUBE_SIDE if operands.trans_b else side_and_depth
    k_unit = cube_depth if operands.trans_b and not operands.trans_a else side_and_depth
    if operands.is_mx:
        k_unit = MX_GROUP
    return m_unit, n_unit, k_unit


@formula
def has_half_byte_row(operands: Operands, inputs: MatmulInputs) -> bool:
    """Return whether a stored row of 4-bit elements ends in the middle of a byte."""
    a_row_length = inputs.m if operands.trans_a else inputs.k
    b_row_length = inputs.k if operands.trans_b else inputs.n
    if operands.bits != 4:
        return False
    return a_row_length % 2 == 1 or (b_row_length % 2 == 1 and not operands.b_nz)


@formula
def is_size(size: int) -> bool:
    return 1 <= size <= MAX_SIZE


@formula
def check_problem(inputs: MatmulInputs) -> int:
    """Return the status of the first input that is out of its range, or OK."""
    if not is_size(inputs.m):
        return statuses.BAD_M
    if not is_size(inputs.n):
        return statuses.BAD_N
    if not is_size(inputs.k):
        return statuses.BAD_K
    if not is_size(inputs.batch):
        return statuses.BAD_BATCH
    if inputs.out_bytes != 1 and inputs.out_bytes != 2 and inputs.out_bytes != 4:
        return statuses.BAD_OUT_BYTES
    if not is_count(inputs.vec_ops):
        return statuses.BAD_VEC_OPS
    if not is_count(inputs.vec_inputs) or (inputs.vec_inputs > 0 and inputs.vec_ops == 0):
        return statuses.BAD_VEC_INPUTS
    return OK


@formula
def problem(
    npu: Npu, operands: Operands, is_supported: bool, problem_inputs: MatmulInputs
) -> MatmulProblem:
    """Check a problem, and derive the values that all of its tilings share.

    `is_supported` says whether the chip's cube can multiply the row's dtype.
    """
    inputs = problem_inputs
    status = npu.status
    if status == OK:
        status = check_problem(inputs)
    if status != OK:
        inputs = PLACEHOLDER_INPUTS
    elif not is_supported:
        status = statuses.DTYPE
    elif has_half_byte_row(operands, inputs):
        status = statuses.FP4_ODD

    cube_depth = CUBE_DEPTH_BITS // operands.bits
    m_unit, n_unit, k_unit = tile_alignments(operands, cube_depth)

    operand_bytes = saturating_mul(inputs.m + inputs.n, row_bytes(operands, inputs.k))
    bytes_per_output = inputs.out_bytes + ACCUMULATOR_BYTES * inputs.vec_inputs
    output_bytes = saturating_mul(inputs.m * inputs.n, bytes_per_output)
    dram_bytes = saturating_mul(saturating_add(operand_bytes, output_bytes), inputs.batch)
    return MatmulProblem(
        status=status,
        chip=npu,
        operands=operands,
        m=inputs.m,
        n=inputs.n,
        k=inputs.k,
        batch=inputs.batch,
        out_bytes=inputs.out_bytes,
        vec_ops=inputs.vec_ops,
        vec_inputs=inputs.vec_inputs,
        cube_depth=cube_depth,
        um=m_unit,
        un=n_unit,
        uk=k_unit,
        dram_bytes=dram_bytes,
        dram_us=microseconds(dram_bytes, npu.dram_gb_per_s),
    )
