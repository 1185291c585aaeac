"""One matmul: all that does not depend on the tiling."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    align_up_vectorised,
    capped_product,
    capped_sum,
    microseconds,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul import statuses
from tilewright.kernels.matmul.hardware import Npu, is_count
from tilewright.kernels.matmul.statuses import MAX_SIZE
from tilewright.kernels.status import OK

CUBE_SIDE = 16
CUBE_DEPTH_BITS = 256
MX_GROUP = 64
"""Elements whose two scale bytes are stored together."""
ACCUMULATOR_BYTES = 4


class Operands(NamedTuple):
    bits: int
    is_mx: bool
    is_int8: bool
    trans_a: bool
    trans_b: bool
    b_nz: bool
    bias: bool


class MatmulInputs(NamedTuple):
    """The sizes of a row, not yet checked."""

    m: int
    n: int
    k: int
    batch: int
    out_bytes: int
    vec_ops: int
    vec_inputs: int


STAND_IN = MatmulInputs(m=1, n=1, k=1, batch=1, out_bytes=1, vec_ops=0, vec_inputs=0)
"""It replaces invalid sizes, so that the arithmetic is safe to run."""


class MatmulProblem(NamedTuple):
    status: int
    """Also `dtype` and `fp4_odd`, under which the sizes are sound and budgets can be given."""
    chip: Npu
    operands: Operands
    m: int
    n: int
    k: int
    batch: int
    out_bytes: int
    vec_ops: int
    vec_inputs: int
    k0: int
    um: int
    un: int
    uk: int
    dram_bytes: int
    dram_us: float


@formula
def up(x: int, power_of_two: int) -> int:
    return align_up_vectorised(x, power_of_two, True)


@formula
def data_bytes(operands: Operands, elements: int) -> int:
    return (elements * operands.bits + 7) >> 3


@formula
def scale_bytes(operands: Operands, elements: int) -> int:
    return up(elements, MX_GROUP) >> 5 if operands.is_mx else 0


@formula
def row_bytes(operands: Operands, elements: int) -> int:
    return data_bytes(operands, elements) + scale_bytes(operands, elements)


@formula
def alignments(operands: Operands) -> tuple[int, int, int, int]:
    """The cube's depth `k0`, and the units of `base_m`, `base_n` and `base_k`."""
    k0 = CUBE_DEPTH_BITS // operands.bits
    across = max(CUBE_SIDE, k0)
    um = across if operands.trans_a else CUBE_SIDE
    un = CUBE_SIDE if operands.trans_b else across
    uk = k0 if operands.trans_b and not operands.trans_a else across
    return k0, um, un, MX_GROUP if operands.is_mx else uk


@formula
def splits_a_byte(operands: Operands, m: int, n: int, k: int) -> bool:
    """Whether a stored row of 4-bit elements ends in the middle of a byte."""
    a_row, b_row = m if operands.trans_a else k, k if operands.trans_b else n
    return operands.bits == 4 and (a_row % 2 == 1 or (b_row % 2 == 1 and not operands.b_nz))


@formula
def is_size(size: int) -> bool:
    return 1 <= size <= MAX_SIZE


@formula
def check_problem(given: MatmulInputs) -> int:
    if not is_size(given.m):
        return statuses.BAD_M
    if not is_size(given.n):
        return statuses.BAD_N
    if not is_size(given.k):
        return statuses.BAD_K
    if not is_size(given.batch):
        return statuses.BAD_BATCH
    if given.out_bytes != 1 and given.out_bytes != 2 and given.out_bytes != 4:
        return statuses.BAD_OUT_BYTES
    if not is_count(given.vec_ops):
        return statuses.BAD_VEC_OPS
    if not is_count(given.vec_inputs) or (given.vec_inputs > 0 and given.vec_ops == 0):
        return statuses.BAD_VEC_INPUTS
    return OK


@formula
def problem(
    npu: Npu, operands: Operands, is_supported: bool, problem_inputs: MatmulInputs
) -> MatmulProblem:
    given = problem_inputs
    status = npu.status or check_problem(given)
    if status != OK:
        given = STAND_IN
    elif not is_supported:
        status = statuses.DTYPE
    elif splits_a_byte(operands, given.m, given.n, given.k):
        status = statuses.FP4_ODD
    k0, um, un, uk = alignments(operands)
    read = capped_product(given.m + given.n, row_bytes(operands, given.k))
    per_result = given.out_bytes + ACCUMULATOR_BYTES * given.vec_inputs
    written = capped_product(given.m * given.n, per_result)
    dram_bytes = capped_product(capped_sum(read, written), given.batch)
    return MatmulProblem(
        status=status,
        chip=npu,
        operands=operands,
        m=given.m,
        n=given.n,
        k=given.k,
        batch=given.batch,
        out_bytes=given.out_bytes,
        vec_ops=given.vec_ops,
        vec_inputs=given.vec_inputs,
        k0=k0,
        um=um,
        un=un,
        uk=uk,
        dram_bytes=dram_bytes,
        dram_us=microseconds(dram_bytes, npu.dram_gb_per_s),
    )
