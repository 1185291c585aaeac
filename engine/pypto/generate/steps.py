"""What the generator can draw: each operation with its weight, and the six patterns."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tilewright.ir.ops import Shape
from tilewright.numerics.formats import BFLOAT16, FLOAT16, FLOAT32
from tilewright.pypto.builder import Ref
from tilewright.pypto.computing import MODES
from tilewright.pypto.generate.chain import Chain, Illegal

SHAPES = [
    *((side, side) for side in (32, 64, 96, 128, 256)),
    (64, 128),
    (128, 64),
    (80, 96),
    (96, 80),
    (128, 256),
]
FLOATS = (FLOAT32, FLOAT16, BFLOAT16)
BINARY = ("add", "mul", "sub", "maximum", "div", "minimum")


class GeneratorStep(NamedTuple):
    weight: int
    make: Callable[[str, Chain, Ref], Ref]
    keeps_type: bool = True
    is_recent: bool = False
    """The classic form does not have it."""
    is_filler: bool = False
    """Its result has only the shape of its operand, so a binary step must join the two next."""


def _whole_shape(chain: Chain, vector: Ref) -> Shape:
    axis = vector.shape.index(1)
    fitting = [shape for shape in SHAPES if shape[1 - axis] == vector.shape[1 - axis]]
    earlier = [
        t.shape
        for t in chain.tiles
        if t.shape[1 - axis] == vector.shape[1 - axis] and 1 not in t.shape
    ]
    if not (earlier or fitting):
        raise Illegal
    return chain.chance.choice(earlier or fitting)


def joined(name: str, chain: Chain, lhs: Ref, rhs: Ref) -> Ref:
    return chain.call(name, lhs, chain.as_divisor(rhs) if name.endswith("div") else rhs)


def _span(name: str) -> tuple[float, ...]:
    return (0.5, 2) if name.endswith("div") else ()


def _binary(name: str, chain: Chain, x: Ref) -> Ref:
    if 1 in x.shape and chain.chance.random() < 0.7:
        return joined(name, chain, chain.other(_whole_shape(chain, x), x.element), x)
    rows, columns = x.shape
    shape = chain.chance.choice(
        [x.shape] * 6 + [(rows, 1), (1, columns)] * (1 not in x.shape and chain.takes_inputs)
    )
    return joined(name, chain, x, chain.other(shape, x.element, *_span(name)))


def _expanding(name: str, chain: Chain, x: Ref) -> Ref:
    axis = int(name.startswith("row"))
    if x.shape[axis] == 1 and x.shape[1 - axis] != 1:
        return joined(name, chain, chain.other(_whole_shape(chain, x), x.element), x)
    return joined(name, chain, x, _vector(name, chain, x))


def _vector(name: str, chain: Chain, x: Ref) -> Ref:
    if 1 in x.shape:
        raise Illegal
    shape = (x.shape[0], 1) if name.startswith("row") else (1, x.shape[1])
    return chain.other(shape, x.element, *_span(name))


def _with_scalar(name: str, chain: Chain, x: Ref) -> Ref:
    return chain.call(name, x, chain.scalar())


def _unary(guard: Callable[[Chain, Ref], Ref] | None, name: str, chain: Chain, x: Ref) -> Ref:
    return chain.call(name, guard(chain, x) if guard else x)


def _product(name: str, chain: Chain, x: Ref) -> Ref:
    (rows, depth), scale = x.shape, 2 / math.sqrt(x.shape[1])
    if depth == 1:
        raise Illegal
    columns = chain.chance.choice([n for m, n in SHAPES if m == rows] or [depth])
    right = chain.other((depth, columns), x.element, -scale, scale)
    start = [chain.other((rows, columns), FLOAT32)] if name == "matmul_acc" else []
    return chain.call(name, *start, x, right)


def _reshape(name: str, chain: Chain, x: Ref) -> Ref:
    rows, columns = x.shape
    shapes = [(columns, rows)] + [(rows // 2, columns * 2), (rows * 2, columns // 2)] * (
        min(x.shape) >= 32
    )
    return chain.call(
        name,
        x,
        chain.chance.choice(
            [shape for shape in shapes if shape != x.shape] or [(1, rows * columns)]
        ),
    )


def _scratch(chain: Chain, x: Ref) -> Ref:
    return chain.call("create", x.shape, x.element)


def _reduction(name: str, chain: Chain, x: Ref) -> Ref:
    if 1 in x.shape:
        raise Illegal
    if "_" not in name:
        return chain.call(name, x, chain.chance.choice((0, 1, -1)), True)
    return (
        chain.call(name, x, _scratch(chain, x)) if name.startswith("row") else chain.call(name, x)
    )


def _cast(name: str, chain: Chain, x: Ref) -> Ref:
    target = chain.chance.choice([element for element in FLOATS if element is not x.element])
    return chain.call(name, x, target, chain.chance.choice(MODES[1:]))


def _compare(name: str, chain: Chain, x: Ref) -> Ref:
    test = chain.chance.choice((2, 3, 4, 5, 2, 3, 4, 5, 0, 1))
    return chain.call(name, x, chain.scalar() if name == "cmps" else chain.apart_from(x), test)


def _select(name: str, chain: Chain, x: Ref) -> Ref:
    other = chain.apart_from(x)
    return chain.call(name, chain.call("cmp", x, other, chain.chance.randint(2, 5)), x, other)


def _steps(
    names: str, weight: int, make: Callable[[str, Chain, Ref], Ref], **traits: bool
) -> dict[str, GeneratorStep]:
    return dict.fromkeys(names.split(), GeneratorStep(weight, make, **traits))


STEPS = {
    **_steps("add mul sub maximum", 10, _binary),
    **_steps("adds muls", 10, _with_scalar),
    **_steps("div", 5, _binary),
    **_steps("sqrt", 5, partial(_unary, Chain.as_nonnegative)),
    **_steps("exp", 5, partial(_unary, Chain.as_exponent)),
    **_steps("row_expand_add row_expand_sub row_expand_mul row_expand_div", 5, _expanding),
    **_steps("matmul", 5, _product, keeps_type=False),
    **_steps("rsqrt log", 2, partial(_unary, Chain.as_positive)),
    **_steps("recip", 2, partial(_unary, Chain.as_divisor)),
    **_steps("transpose", 2, lambda name, chain, x: chain.call(name, x, 0, 1), keeps_type=False),
    **_steps("reshape", 2, _reshape, keeps_type=False),
    **_steps("cast", 1, _cast, keeps_type=False),
    **_steps("cmp cmps", 1, _compare),
    **_steps("sum max min row_sum row_max row_min", 1, _reduction, keeps_type=False),
    **_steps("minimum", 1, _binary),
    **_steps("subs divs", 1, _with_scalar),
    **_steps("neg abs relu", 1, partial(_unary, None)),
    **_steps("matmul_acc", 1, _product, keeps_type=False),
    **_steps("col_expand_mul col_expand_div col_expand_sub", 1, _expanding),
    **_steps("expands", 1, _with_scalar, is_filler=True),
    **_steps(
        "col_expand",
        1,
        lambda name, chain, x: chain.call(name, x, _vector(name, chain, x)),
        is_filler=True,
    ),
    **_steps(
        "row_expand",
        1,
        lambda name, chain, x: chain.call(name, x, _vector(name, chain, x)),
        is_filler=True,
        is_recent=True,
    ),
    **_steps("col_expand_add", 1, _expanding, is_recent=True),
    **_steps("col_sum col_max col_min", 1, _reduction, keeps_type=False, is_recent=True),
    **_steps("maximums minimums", 1, _with_scalar, is_recent=True),
    **_steps("sel", 1, _select, is_recent=True),
    **_steps(
        "concat",
        1,
        lambda name, chain, x: chain.call(name, x, chain.other(x.shape, x.element)),
        keeps_type=False,
        is_recent=True,
    ),
}


def _softmax(chain: Chain, x: Ref) -> Ref:
    shifted = chain.call("row_expand_sub", x, chain.call("row_max", x, _scratch(chain, x)))
    weights = chain.call("exp", shifted)
    return chain.call("row_expand_div", weights, chain.call("row_sum", weights, _scratch(chain, x)))


def _layernorm(chain: Chain, x: Ref) -> Ref:
    def mean(tile: Ref) -> Ref:
        return chain.call(
            "divs", chain.call("row_sum", tile, _scratch(chain, x)), float(x.shape[1])
        )

    centred = chain.call("row_expand_sub", x, mean(x))
    variance = chain.call("adds", mean(chain.call("mul", centred, centred)), 1e-5)
    return chain.call("row_expand_mul", centred, chain.call("rsqrt", variance))


def _gelu(chain: Chain, x: Ref) -> Ref:
    decay = chain.call("exp", chain.call("neg", chain.call("muls", x, 1.702)))
    return chain.call("mul", x, chain.call("recip", chain.call("adds", decay, 1.0)))


def _elu(chain: Chain, x: Ref) -> Ref:
    zeros = chain.call("expands", x, 0.0)
    below = chain.call("subs", chain.call("exp", chain.call("minimum", x, zeros)), 1.0)
    return chain.call("add", chain.call("maximum", x, zeros), below)


PATTERNS: dict[str, Callable[[Chain, Ref], Ref]] = {
    "softmax": _softmax,
    "layernorm": _layernorm,
    "gelu": _gelu,
    "relu": lambda chain, x: chain.call("relu", x),
    "leaky_relu": lambda chain, x: chain.call("maximum", x, chain.call("muls", x, 0.01)),
    "elu": _elu,
}
