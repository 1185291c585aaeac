"""The instructions for each operation of a traced graph."""

import numpy as np

from tilewright.cost.codegen.vector.builder import LlvmBuilder, VectorOperand, splat
from tilewright.cost.codegen.vector.graph import Lane, Node

_MAGIC = 1.5 * 2**52
"""Adding this float to a small integer leaves the integer in the low bits of the mantissa."""
_INTEGER = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor"}
_INTEGER |= {"<<": "shl", ">>": "ashr", "divide by constant": "udiv"}
_REAL = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_INTEGER_ORDER = {"<": "slt", "<=": "sle", "==": "eq", "!=": "ne", ">=": "sge", ">": "sgt"}
_REAL_ORDER = {"<": "olt", "<=": "ole", "==": "oeq", "!=": "une", ">=": "oge", ">": "ogt"}


def emit_operation(code: LlvmBuilder, node: Node, operands: list[VectorOperand]) -> VectorOperand:
    op, element = node.op, node.lane.value
    if op in _INTEGER_ORDER:
        return _comparison(code, op, operands)
    if op == "select":
        return code.select(operands[0], *(code.resize(side, element) for side in operands[1:]))
    if op == "not":
        return code.negate(operands[0])
    if op in ("floor", "ceil", "sqrt"):
        return code.call(op, operands[0])
    if op == "low half":
        return code.resize(code.resize(operands[0], "i32"), element, is_signed=False)
    if op.endswith(("to real", "to integer")):
        return _conversion(code, op, operands[0], element)
    operands = [code.resize(operand, element) for operand in operands]
    if op == "copy":
        return operands[0]
    if op in ("min", "max"):  # As in Python, the first operand wins a tie.
        is_second = _comparison(code, "<" if op == "min" else ">", operands[::-1])
        return code.select(is_second, operands[1], operands[0])
    result = code.binary((_REAL if node.lane is Lane.REAL else _INTEGER)[op], *operands)
    # A lane on another path may shift by too much. `freeze` turns its poison into some number.
    return code.vector(element, f"freeze {result}") if op in ("<<", ">>") else result


def _comparison(code: LlvmBuilder, op: str, operands: list[VectorOperand]) -> VectorOperand:
    elements = {operand.element for operand in operands}
    if "double" in elements:
        return code.binary(f"fcmp {_REAL_ORDER[op]}", *operands)
    element = "i64" if "i64" in elements else "i32"
    return code.binary(f"icmp {_INTEGER_ORDER[op]}", *(code.resize(x, element) for x in operands))


def _conversion(code: LlvmBuilder, op: str, value: VectorOperand, element: str) -> VectorOperand:
    """AVX2 has no instruction between int64 and float64, so small values go through `_MAGIC`."""
    magic = splat("double", _MAGIC)
    magic_bits = splat("i64", np.float64(_MAGIC).view(np.int64).item())
    if op == "exact to real" and value.element == "i64":
        shifted = code.cast("bitcast", code.binary("add", value, magic_bits), "double")
        return code.binary("fsub", shifted, magic)
    if op == "exact to integer":
        shifted = code.binary("fadd", code.call("trunc", value), magic)
        return code.binary("sub", code.cast("bitcast", shifted, "i64"), magic_bits)
    if op == "to integer":
        return code.vector(element, f"freeze {code.cast('fptosi', value, element)}")
    return code.cast("uitofp" if value.element == "i1" else "sitofp", value, element)
