"""The patterns that the generator can insert: fixed sequences of operations from real networks."""

from collections.abc import Callable

from tilewright.pypto.generate.chain import OpChain
from tilewright.pypto.generate.steps import reduce_rows
from tilewright.pypto.values import Ref

_LAYERNORM_EPSILON = 1e-5
_GELU_SIGMOID_SCALE = 1.702
_LEAKY_RELU_SLOPE = 0.01


def _softmax(chain: OpChain, x: Ref) -> Ref:
    shifted = chain.call("row_expand_sub", x, reduce_rows("row_max", chain, x))
    weights = chain.call("exp", shifted)
    return chain.call("row_expand_div", weights, reduce_rows("row_sum", chain, weights))


def _layernorm(chain: OpChain, x: Ref) -> Ref:
    def row_mean(tile: Ref) -> Ref:
        return chain.call("divs", reduce_rows("row_sum", chain, tile), float(x.shape[1]))

    centred = chain.call("row_expand_sub", x, row_mean(x))
    variance = row_mean(chain.call("mul", centred, centred))
    scale = chain.call("rsqrt", chain.call("adds", variance, _LAYERNORM_EPSILON))
    return chain.call("row_expand_mul", centred, scale)


def _gelu(chain: OpChain, x: Ref) -> Ref:
    """Apply the sigmoid approximation of GELU, and not the one with tanh."""
    scaled = chain.call("muls", x, _GELU_SIGMOID_SCALE)
    decay = chain.call("exp", chain.call("neg", scaled))
    sigmoid = chain.call("recip", chain.call("adds", decay, 1.0))
    return chain.call("mul", x, sigmoid)


def _relu(chain: OpChain, x: Ref) -> Ref:
    return chain.call("relu", x)


def _leaky_relu(chain: OpChain, x: Ref) -> Ref:
    return chain.call("maximum", x, chain.call("muls", x, _LEAKY_RELU_SLOPE))


def _elu(chain: OpChain, x: Ref) -> Ref:
    """Apply max(x, 0) + exp(min(x, 0)) - 1, which needs no select."""
    zeros = chain.call("expands", x, 0.0)
    negative_part = chain.call("subs", chain.call("exp", chain.call("minimum", x, zeros)), 1.0)
    positive_part = chain.call("maximum", x, zeros)
    return chain.call("add", positive_part, negative_part)


PATTERNS: dict[str, Callable[[OpChain, Ref], Ref]] = {
    "softmax": _softmax,
    "layernorm": _layernorm,
    "gelu": _gelu,
    "relu": _relu,
    "leaky_relu": _leaky_relu,
    "elu": _elu,
}
