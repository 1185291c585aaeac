"""One matmul: all that does not depend on the tiling."""

from typing import NamedTuple

from tilewright.kernels.arithmetic import (
    OK,
    align_up,
    capped_product,
    capped_sum,
    first_false,
    microseconds,
)
from tilewright.kernels.jit import formula
from tilewright.kernels.matmul.hardware import DTYPE, FP4_ODD, MAX_UNITS, PROBLEM, Npu

MAX_SIZE = 2**31 - 1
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


class Problem(NamedTuple):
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
def operands(
    bits: int, is_mx: bool, is_int8: bool, trans_a: bool, trans_b: bool, b_nz: bool, bias: bool
) -> Operands:
    return Operands(bits, is_mx, is_int8, trans_a, trans_b, b_nz, bias)


@formula
def up(x: int, power_of_two: int) -> int:
    return align_up(x, power_of_two, True)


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
def problem(
    npu: Npu,
    operands: Operands,
    is_supported: bool,
    m: int,
    n: int,
    k: int,
    batch: int,
    out_bytes: int,
    vec_ops: int,
    vec_inputs: int,
) -> Problem:
    checks = (
        1 <= m <= MAX_SIZE,
        1 <= n <= MAX_SIZE,
        1 <= k <= MAX_SIZE,
        1 <= batch <= MAX_SIZE,
        out_bytes == 1 or out_bytes == 2 or out_bytes == 4,
        0 <= vec_ops <= MAX_UNITS,
        0 <= vec_inputs <= (MAX_UNITS if vec_ops else 0),
    )
    status = npu.status or first_false(checks, PROBLEM)
    k0, um, un, uk = alignments(operands)
    if status != OK:
        return Problem(status, npu, operands, 1, 1, 1, 1, 1, 0, 0, k0, um, un, uk, 1, 1.0)
    if not is_supported:
        status = DTYPE
    elif splits_a_byte(operands, m, n, k):
        status = FP4_ODD
    read = capped_product(m + n, row_bytes(operands, k))
    written = capped_product(m * n, out_bytes + ACCUMULATOR_BYTES * vec_inputs)
    dram_bytes = capped_product(capped_sum(read, written), batch)
    return Problem(
        *(status, npu, operands, m, n, k, batch, out_bytes, vec_ops, vec_inputs, k0, um, un, uk),
        *(dram_bytes, microseconds(dram_bytes, npu.dram_gb_per_s)),
    )
