"""Selects the LLVM instructions for each operation of a traced graph."""

import numpy as np

from tilewright.cost.codegen.vector.graph import LaneType, Node
from tilewright.cost.codegen.vector.llvm_builder import LlvmBuilder, VectorOperand, splat

_INTEGER_OPCODES = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "&": "and",
    "|": "or",
    "^": "xor",
    "<<": "shl",
    ">>": "ashr",
    "divide by constant": "udiv",
}
_FLOAT_OPCODES = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"}
_INTEGER_PREDICATES = {"<": "slt", "<=": "sle", "==": "eq", "!=": "ne", ">=": "sge", ">": "sgt"}
_FLOAT_PREDICATES = {"<": "olt", "<=": "ole", "==": "oeq", "!=": "une", ">=": "oge", ">": "ogt"}

# AVX2 cannot convert between int64 and float64. But adding this bias to a small whole number
# leaves the number in the low bits of the mantissa, where integer instructions can reach it.
_BIAS = 1.5 * 2**52
_BIAS_FLOATS = splat("double", _BIAS)
_BIAS_BITS = splat("i64", np.float64(_BIAS).view(np.int64).item())


def emit_operation(code: LlvmBuilder, node: Node, operands: list[VectorOperand]) -> VectorOperand:
    """Emit the instructions that compute a node from its operands, and return the result."""
    element = node.lane_type.value
    if node.op in _INTEGER_PREDICATES:
        return _emit_comparison(code, node.op, *operands)
    if len(operands) == 1:
        return _emit_unary(code, node.op, operands[0], element)
    if node.op == "select":
        mask, then, otherwise = operands
        return code.select(mask, code.resize(then, element), code.resize(otherwise, element))

    left, right = (code.resize(operand, element) for operand in operands)
    if node.op in ("min", "max"):
        # As in Python, the first operand wins a tie.
        right_wins = _emit_comparison(code, "<" if node.op == "min" else ">", right, left)
        return code.select(right_wins, right, left)

    opcodes = _FLOAT_OPCODES if node.lane_type is LaneType.FLOAT64 else _INTEGER_OPCODES
    result = code.binary(opcodes[node.op], left, right)
    if node.op in ("<<", ">>"):  # A lane that is on another path may shift by too much.
        return code.freeze(result)
    return result


def _emit_comparison(
    code: LlvmBuilder, op: str, left: VectorOperand, right: VectorOperand
) -> VectorOperand:
    if left.element == "double":
        return code.compare(_FLOAT_PREDICATES[op], left, right)
    element = "i64" if "i64" in (left.element, right.element) else "i32"
    left = code.resize(left, element)
    right = code.resize(right, element)
    return code.compare(_INTEGER_PREDICATES[op], left, right)


def _emit_unary(code: LlvmBuilder, op: str, value: VectorOperand, element: str) -> VectorOperand:
    match op:
        case "not":
            return code.invert(value)
        case "floor" | "ceil" | "sqrt":
            return code.float_intrinsic(op, value)
        case "bool to int":
            return code.resize(value, element)
        case "low half":
            return code.resize(code.resize(value, "i32"), element, is_signed=False)
        case "small int to float" if value.element == "i64":
            biased = code.cast("bitcast", code.binary("add", value, _BIAS_BITS), "double")
            return code.binary("fsub", biased, _BIAS_FLOATS)
        case "small int to float" | "int to float":
            return code.cast("uitofp" if value.element == "i1" else "sitofp", value, element)
        case "float to small int":
            biased = code.binary("fadd", code.float_intrinsic("trunc", value), _BIAS_FLOATS)
            return code.binary("sub", code.cast("bitcast", biased, "i64"), _BIAS_BITS)
        case "float to int":  # A lane that is on another path may be out of range.
            return code.freeze(code.cast("fptosi", value, element))
    raise AssertionError(f"unknown operation {op!r}")
