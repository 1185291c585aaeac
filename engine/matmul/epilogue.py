"""The operations that an epilogue may name."""

from typing import NamedTuple

ELEMENTWISE = "elementwise"


class EpilogueOp(NamedTuple):
    kind: str
    takes_operand: bool = False
    instructions: int = 0
    """Vector instructions for each element. An assumption: one for each step of its formula."""


_OTHERS = {
    "reduction": "sum mean max min prod argmax argmin topk reduce reduce_sum reduce_mean "
    "reduce_max reduce_min row_sum row_max row_min col_sum col_max col_min",
    "softmax": "softmax log_softmax",
    "normalisation": "layernorm layer_norm rmsnorm rms_norm batchnorm batch_norm groupnorm "
    "group_norm norm normalize normalise normalization normalisation",
    "scan": "scan cumsum cumprod cummax",
    "gather": "gather scatter index_select",
    "transpose": "transpose permute",
    "product": "matmul gemm dot",
}
OPS = {
    **dict.fromkeys(
        ("add", "sub", "mul", "div", "maximum", "minimum"), EpilogueOp(ELEMENTWISE, True, 1)
    ),
    **dict.fromkeys(
        ("neg", "abs", "relu", "exp", "log", "sqrt"), EpilogueOp(ELEMENTWISE, False, 1)
    ),
    **dict.fromkeys(("rsqrt", "recip", "tanh", "erf"), EpilogueOp(ELEMENTWISE, False, 1)),
    **dict.fromkeys(("sigmoid", "silu"), EpilogueOp(ELEMENTWISE, False, 4)),
    "gelu": EpilogueOp(ELEMENTWISE, False, 5),
    "gelu_tanh": EpilogueOp(ELEMENTWISE, False, 9),
    **{name: EpilogueOp(kind) for kind, names in _OTHERS.items() for name in names.split()},
}
KINDS = (ELEMENTWISE, *_OTHERS)
SYNONYMS = {"subtract": "sub", "multiply": "mul", "divide": "div", "swish": "silu"}
