"""The operations that a contract's epilogue may name.

A golden computes only the elementwise ones. The others are listed so that a design report can say
what kind of operation a request needs.
"""

from typing import NamedTuple

ELEMENTWISE = "elementwise"


class EpilogueOp(NamedTuple):
    """What is known about one operation of an epilogue."""

    kind: str
    """One of `KINDS`."""
    takes_operand: bool = False
    instructions: int = 0
    """The vector instructions per element, assuming one for each step of its formula."""


_BINARY_OPS = ("add", "sub", "mul", "div", "maximum", "minimum")
_SIMPLE_UNARY_OPS = ("neg", "abs", "relu", "exp", "log", "sqrt", "rsqrt", "recip", "tanh", "erf")
_OTHER_OPS_BY_KIND = {
    "reduction": (
        "sum mean max min prod argmax argmin topk reduce reduce_sum reduce_mean reduce_max "
        "reduce_min row_sum row_max row_min col_sum col_max col_min"
    ),
    "softmax": "softmax log_softmax",
    "normalisation": (
        "layernorm layer_norm rmsnorm rms_norm batchnorm batch_norm groupnorm group_norm norm "
        "normalize normalise normalization normalisation"
    ),
    "scan": "scan cumsum cumprod cummax",
    "gather": "gather scatter index_select",
    "transpose": "transpose permute",
    "product": "matmul gemm dot",
}

KINDS = (ELEMENTWISE, *_OTHER_OPS_BY_KIND)
OPS = {
    **dict.fromkeys(_BINARY_OPS, EpilogueOp(ELEMENTWISE, takes_operand=True, instructions=1)),
    **dict.fromkeys(_SIMPLE_UNARY_OPS, EpilogueOp(ELEMENTWISE, instructions=1)),
    "sigmoid": EpilogueOp(ELEMENTWISE, instructions=4),
    "silu": EpilogueOp(ELEMENTWISE, instructions=4),
    "gelu": EpilogueOp(ELEMENTWISE, instructions=5),
    "gelu_tanh": EpilogueOp(ELEMENTWISE, instructions=9),
    **{op: EpilogueOp(kind) for kind, ops in _OTHER_OPS_BY_KIND.items() for op in ops.split()},
}

_SYNONYMS = {"subtract": "sub", "multiply": "mul", "divide": "div", "swish": "silu"}
_SYNONYMS_WITH_OPERAND = {"max": "maximum", "min": "minimum"}
"""Without an operand, `max` and `min` are reductions."""


def canonical_op(name: str, has_operand: bool) -> str:
    """Return the name under which `OPS` would list an operation. It may be an unknown one."""
    if has_operand and name in _SYNONYMS_WITH_OPERAND:
        return _SYNONYMS_WITH_OPERAND[name]
    return _SYNONYMS.get(name, name)
