"""Prints IR ops as `compute_expected`, the NumPy reference that a PyPTO test carries.

The printed code rounds after each operation, as the golden does.
"""

from collections.abc import Mapping, Sequence

from tilewright.ir.ops import Op, Value
from tilewright.numerics.formats import BFLOAT16, Format
from tilewright.pypto.generate.op_printer import REDUCTION_NAMES, literal_text

_CORRECTLY_ROUNDED = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "maximum": "np.maximum({}, {})",
    "minimum": "np.minimum({}, {})",
    "abs": "np.abs({})",
    "sqrt": "np.sqrt({})",
    "recip": "np.reciprocal({})",
    "select": "np.where({} != 0, {}, {})",
    "concat": "np.concatenate([{}, {}], axis=-1)",
}
"""The ops that NumPy and ml_dtypes round correctly in the operands' own float dtype."""
_FLOAT64_EXPRESSIONS = {
    **{name: f"np.{name}({{}})" for name in ("exp", "log", "sin", "cos")},
    "rsqrt": "1 / np.sqrt({})",
    "fmod": "np.fmod({}, {})",
}
"""The ops that must be computed in float64, and rounded afterwards, to equal the golden."""
_COMPARISON_OPERATORS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ROUNDING_FUNCTIONS = {
    "rint": "np.rint",
    "floor": "np.floor",
    "ceil": "np.ceil",
    "trunc": "np.trunc",
    "round": "lambda s: np.trunc(s + np.copysign(0.5, s))",
    "odd": "lambda s: np.where(s % 1 == 0, s, np.floor(s / 2) * 2 + 1)",
}
_NARROW_SOURCE = """def narrow(x, fraction_bits, least_exponent, to_whole):
    x = x.astype(np.float64)
    step = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 1, least_exponent) - fraction_bits)
    return to_whole(x / step) * step


"""
"""A helper that rounds to a narrower float in any mode, since `astype` only rounds to nearest."""


def compute_expected_source(
    ops: Sequence[Op],
    names: Mapping[Value, str],
    inputs: Mapping[Value, str],
    outputs: Mapping[Value, str],
) -> str:
    """Return the source of `compute_expected`, preceded by any helper that it needs.

    The function fills the outputs in a dict of arrays, whose keys are the values of `inputs` and
    `outputs`. The arrays may have their tensors' own dtypes, or be widened to float32. `names`
    gives the local variable of each value.
    """

    def operand_text(value: Value) -> str:
        if not value.type.shape and value.origin:
            return f"{_dtype(value.type.element)}({literal_text(value.origin)})"
        return names[value]

    lines = []
    for value, tensor in inputs.items():
        dtype = _dtype(value.type.element)
        lines.append(f'{names[value]} = np.asarray(tensors["{tensor}"], {dtype})')
    for op in ops:
        operands = [operand_text(operand) for operand in op.operands]
        lines.append(f"{names[op.result]} = {_expression(op, operands)}")
    for value, tensor in outputs.items():
        lines.append(f'tensors["{tensor}"][:] = {names[value]}')

    body = "".join(f"    {line}\n" for line in lines)
    helper = _NARROW_SOURCE if "narrow(" in body else ""
    return f"{helper}def compute_expected(self, tensors, params=None):\n{body}"


def _dtype(element: Format) -> str:
    return "ml_dtypes.bfloat16" if element is BFLOAT16 else f"np.{element}"


def _expression(op: Op, operands: Sequence[str]) -> str:
    """Return an expression for the result of `op`, in the result's dtype."""
    element = op.type.element
    dtype = _dtype(element)
    match op.name:
        case "constant":
            return f"np.full({op.type.shape}, {literal_text(op)}, {dtype})"
        case "reshape":
            return f"np.reshape({operands[0]}, {op.type.shape})"
        case "broadcast":
            return f"np.broadcast_to({operands[0]}, {op.type.shape})"
        case "transpose":
            return f"np.transpose({operands[0]}, {op.attrs['order']})"
        case "gather":
            return f"np.take_along_axis({', '.join(operands)}, {op.attrs['axis']})"
        case "relu":
            return f"np.maximum({operands[0]}, {dtype}(0))"
        case "reduce" if op.attrs["combine"] != "add":
            method = REDUCTION_NAMES[op.attrs["combine"]]
            return f"{operands[0]}.{method}({_axis_arguments(op)})"

    has_one_dtype = all(operand.type.element is element for operand in op.operands)
    if op.name in _CORRECTLY_ROUNDED and element.is_float and has_one_dtype:
        return _CORRECTLY_ROUNDED[op.name].format(*operands)
    return f"{_unrounded_expression(op, operands)}.astype({dtype})"


def _axis_arguments(reduction: Op) -> str:
    return f"axis={reduction.attrs['axis']}, keepdims={reduction.attrs['keepdims']}"


def _unrounded_expression(op: Op, operands: Sequence[str]) -> str:
    """Return an expression that gives the result of `op` once `astype` is applied to it."""
    widened = [f"{operand}.astype(np.float64)" for operand in operands]
    match op.name:
        case "reduce" | "product":
            method = REDUCTION_NAMES[op.attrs["combine"]]
            return f"{operands[0]}.{method}({_axis_arguments(op)}, dtype=np.float64)"
        case "dot":
            terms = [f"{widened[0]} @ {widened[1]}", *operands[2:]]
            return f"({' + '.join(terms)})"
        case "compare":
            return f"({operands[0]} {_COMPARISON_OPERATORS[op.attrs['test']]} {operands[1]})"
        case "cast":
            return _cast_expression(op, operands[0])
        case _:
            template = _CORRECTLY_ROUNDED.get(op.name) or _FLOAT64_EXPRESSIONS[op.name]
            return f"({template.format(*widened)})"


def _cast_expression(op: Op, operand: str) -> str:
    target = op.type.element
    mode = op.attrs["convention"].rounding
    rounding = _ROUNDING_FUNCTIONS[mode]
    if not target.is_float:
        rounded = f"({rounding})({operand}.astype(np.float64))"
        return f"np.clip({rounded}, {target.lowest}, {target.largest})"
    if mode != "rint" and target.bits != 32:
        return f"narrow({operand}, {target.fraction_bits}, {target.least_exponent}, {rounding})"
    # `astype` does the rounding. A bfloat16 goes through float32, which holds it exactly.
    if op.operands[0].type.element is BFLOAT16:
        return f"{operand}.astype(np.float32)"
    return operand
