"""`compute_expected`: the IR as NumPy, rounding after each operation as the golden does."""

from collections.abc import Mapping, Sequence

from tilewright.ir.ops import Op, Value
from tilewright.numerics.formats import BFLOAT16, Format
from tilewright.pypto.generate.printer import literal

_DIRECT = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    **{name: f"np.{name}({{}}, {{}})" for name in ("maximum", "minimum")},
    "abs": "np.abs({})",
    "sqrt": "np.sqrt({})",
    "recip": "np.reciprocal({})",
    "select": "np.where({} != 0, {}, {})",
    "concat": "np.concatenate([{}, {}], axis=-1)",
}
"""NumPy and ml_dtypes round these correctly in the operands' own type."""
_WIDE = {"exp": "np.exp({})", "log": "np.log({})", "rsqrt": "1 / np.sqrt({})"}
_TESTS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ROUNDERS = {
    "rint": "np.rint",
    "floor": "np.floor",
    "ceil": "np.ceil",
    "trunc": "np.trunc",
    "round": "lambda s: np.trunc(s + np.copysign(0.5, s))",
    "odd": "lambda s: np.where(s % 1 == 0, s, np.floor(s / 2) * 2 + 1)",
}
_NARROW = """def narrow(x, fraction_bits, least_exponent, to_whole):
    x = x.astype(np.float64)
    step = np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 1, least_exponent) - fraction_bits)
    return to_whole(x / step) * step


"""


def _dtype(element: Format) -> str:
    return "ml_dtypes.bfloat16" if element is BFLOAT16 else f"np.{element}"


def _cast(op: Op, x: str) -> str:
    target, mode = op.type.element, op.attrs["convention"].rounding
    if not target.is_float:
        whole = f"({_ROUNDERS[mode]})({x}.astype(np.float64))"
        return f"np.clip({whole}, {target.lowest}, {target.largest})"
    if mode == "rint" or target.bits == 32:
        return f"{x}.astype(np.float32)" if op.operands[0].type.element is BFLOAT16 else x
    return f"narrow({x}, {target.fraction_bits}, {target.least_exponent}, {_ROUNDERS[mode]})"


def _expression(op: Op, names: Sequence[str]) -> str:
    element, shape, _ = op.type
    dtype, wide = _dtype(element), [f"{name}.astype(np.float64)" for name in names]
    if op.name == "constant":
        return f"np.full({shape}, {literal(op)}, {dtype})"
    if op.name in ("reshape", "transpose", "broadcast"):
        function = "broadcast_to" if op.name == "broadcast" else op.name
        return f"np.{function}({names[0]}, {op.attrs.get('order', shape)})"
    if op.name == "relu":
        return f"np.maximum({names[0]}, {dtype}(0))"
    if op.name in _DIRECT:
        text = _DIRECT[op.name].format(*names)
        is_typed = element.is_float and all(x.type.element is element for x in op.operands)
        return text if is_typed else f"({_DIRECT[op.name].format(*wide)}).astype({dtype})"
    if op.name == "reduce":
        along = f"axis={op.attrs['axis']}, keepdims={op.attrs['keeps']}"
        if op.attrs["combine"] != "add":
            return f"{names[0]}.{op.attrs['combine'][:3]}({along})"
        text = f"{names[0]}.sum({along}, dtype=np.float64)"
    elif op.name == "dot":
        text = f"({' + '.join([f'{wide[0]} @ {wide[1]}', *names[2:]])})"
    elif op.name == "compare":
        text = f"({names[0]} {_TESTS[op.attrs['test']]} {names[1]})"
    else:
        text = _cast(op, names[0]) if op.name == "cast" else f"({_WIDE[op.name].format(*wide)})"
    return f"{text}.astype({dtype})"


def compute_expected(
    ops: Sequence[Op],
    names: Mapping[Value, str],
    inputs: Mapping[Value, str],
    outputs: Mapping[Value, str],
) -> str:
    """The arrays may have their own types, or be widened to float32."""

    def name_of(value: Value) -> str:
        return (
            names[value]
            if value.type.shape or not value.origin
            else f"{_dtype(value.type.element)}({literal(value.origin)})"
        )

    lines = [
        f'{names[v]} = np.asarray(tensors["{name}"], {_dtype(v.type.element)})'
        for v, name in inputs.items()
    ]
    lines += [
        f"{names[op.result]} = {_expression(op, list(map(name_of, op.operands)))}"
        for op in ops
        if op.type.shape
    ]
    lines += [f'tensors["{name}"][:] = {names[value]}' for value, name in outputs.items()]
    body = "".join(f"    {line}\n" for line in lines)
    return (
        f"{_NARROW * ('narrow(' in body)}def compute_expected(self, tensors, params=None):\n{body}"
    )
