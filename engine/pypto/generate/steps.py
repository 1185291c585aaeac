"""The table of the operations that the generator can draw, with their weights.

Each has a function that takes the operation's name, the chain and the chain's last tile. It draws
any other operands, adds any guards, and returns the result or raises IllegalStep. A vector is a
tile of shape [M, 1] or [1, N].
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tilewright.ir.ops import Shape
from tilewright.numerics.formats import BFLOAT16, FLOAT16, FLOAT32
from tilewright.pypto.compute_ops import CAST_MODES
from tilewright.pypto.generate.chain import IllegalStep, OpChain
from tilewright.pypto.values import Ref

SHAPES = [
    (32, 32),
    (64, 64),
    (96, 96),
    (128, 128),
    (256, 256),
    (64, 128),
    (128, 64),
    (80, 96),
    (96, 80),
    (128, 256),
]
FLOAT_DTYPES = (FLOAT32, FLOAT16, BFLOAT16)
BINARY_OPS = ("add", "mul", "sub", "maximum", "div", "minimum")

_WIDEN_PROBABILITY = 0.7
"""How often a binary operation broadcasts a vector back to a full tile."""
_SAME_SHAPE_WEIGHT = 6
"""The weight of a second operand of the same shape, where each vector shape has a weight of 1."""
_MIN_EXTENT_TO_SPLIT = 32
_CMP_TYPES = (2, 3, 4, 5, 2, 3, 4, 5, 0, 1)
"""The `cmp_type`s to draw from. Each ordering is twice as likely as == or !=."""

StepFunction = Callable[[str, OpChain, Ref], Ref]


class GeneratorStep(NamedTuple):
    """One operation that the generator can draw."""

    weight: int
    apply: StepFunction
    keeps_type: bool = True
    """Whether it is allowed where every value must keep one shape and dtype."""
    is_today_only: bool = False
    """Whether the classic form lacks it."""
    ignores_values: bool = False
    """Whether it uses only the tile's shape. The next step must then combine it with that tile."""


def is_vector(tile: Ref) -> bool:
    return 1 in tile.shape


def apply_binary(name: str, chain: OpChain, lhs: Ref, rhs: Ref) -> Ref:
    """Apply an operation to two tiles, and guard the second if it is a divisor."""
    if name.endswith("div"):
        rhs = chain.guard_divisor(rhs)
    return chain.call(name, lhs, rhs)


def _second_operand(name: str, chain: OpChain, tile: Ref, shape: Shape) -> Ref:
    if name.endswith("div"):
        return chain.random_operand(shape, tile.element, low=0.5, high=2)
    return chain.random_operand(shape, tile.element)


def _vector_operand(name: str, chain: OpChain, tile: Ref) -> Ref:
    """Return the vector that the `row_` or `col_` operation `name` broadcasts over `tile`."""
    if is_vector(tile):
        raise IllegalStep
    rows, columns = tile.shape
    shape = (rows, 1) if name.startswith("row") else (1, columns)
    return _second_operand(name, chain, tile, shape)


def _widen(name: str, chain: OpChain, vector: Ref) -> Ref:
    """Apply a binary operation to some full tile and `vector`, which is broadcast over it."""
    axis = 1 - vector.shape.index(1)
    length = vector.shape[axis]
    shapes = [
        tile.shape for tile in chain.tiles if tile.shape[axis] == length and not is_vector(tile)
    ]
    if not shapes:
        shapes = [shape for shape in SHAPES if shape[axis] == length]
    if not shapes:
        raise IllegalStep
    full_tile = chain.random_operand(chain.rng.choice(shapes), vector.element)
    return apply_binary(name, chain, full_tile, vector)


def _binary(name: str, chain: OpChain, tile: Ref) -> Ref:
    if is_vector(tile) and chain.rng.random() < _WIDEN_PROBABILITY:
        return _widen(name, chain, tile)
    rows, columns = tile.shape
    shapes = [tile.shape] * _SAME_SHAPE_WEIGHT
    if not is_vector(tile) and chain.accepts_new_inputs:
        shapes += [(rows, 1), (1, columns)]
    operand = _second_operand(name, chain, tile, chain.rng.choice(shapes))
    return apply_binary(name, chain, tile, operand)


def _binary_with_vector(name: str, chain: OpChain, tile: Ref) -> Ref:
    """Apply `row_expand_add` or its like, with `tile` as whichever operand its shape suits."""
    broadcast_axis = 1 if name.startswith("row") else 0
    if tile.shape[broadcast_axis] == 1 and tile.shape != (1, 1):
        return _widen(name, chain, tile)
    return apply_binary(name, chain, tile, _vector_operand(name, chain, tile))


def _expand_vector(name: str, chain: OpChain, tile: Ref) -> Ref:
    return chain.call(name, tile, _vector_operand(name, chain, tile))


def _with_scalar(name: str, chain: OpChain, tile: Ref) -> Ref:
    return chain.call(name, tile, chain.random_scalar())


def _unary(name: str, chain: OpChain, tile: Ref) -> Ref:
    return chain.call(name, tile)


def _guarded(guard: Callable[[OpChain, Ref], Ref], name: str, chain: OpChain, tile: Ref) -> Ref:
    return chain.call(name, guard(chain, tile))


def _product(name: str, chain: OpChain, tile: Ref) -> Ref:
    rows, depth = tile.shape
    if depth == 1:
        raise IllegalStep
    widths = [shape[1] for shape in SHAPES if shape[0] == rows]
    columns = chain.rng.choice(widths or [depth])
    scale = 2 / math.sqrt(depth)  # This keeps the product about as large as `tile`.
    right = chain.random_operand((depth, columns), tile.element, -scale, scale)
    if name == "matmul_acc":
        return chain.call(name, chain.random_operand((rows, columns), FLOAT32), tile, right)
    return chain.call(name, tile, right)


def _transpose(name: str, chain: OpChain, tile: Ref) -> Ref:
    return chain.call(name, tile, 0, 1)


def _reshape(name: str, chain: OpChain, tile: Ref) -> Ref:
    rows, columns = tile.shape
    shapes = [] if rows == columns else [(columns, rows)]
    if min(rows, columns) >= _MIN_EXTENT_TO_SPLIT:
        shapes += [(rows // 2, columns * 2), (rows * 2, columns // 2)]
    return chain.call(name, tile, chain.rng.choice(shapes or [(1, rows * columns)]))


def _concat(name: str, chain: OpChain, tile: Ref) -> Ref:
    return chain.call(name, tile, chain.random_operand(tile.shape, tile.element))


def reduce_rows(name: str, chain: OpChain, tile: Ref) -> Ref:
    """Apply `row_sum` or its like, with the scratch tile that it needs."""
    return chain.call(name, tile, chain.call("create", tile.shape, tile.element))


def _reduce(name: str, chain: OpChain, tile: Ref) -> Ref:
    if is_vector(tile):
        raise IllegalStep
    if name.startswith("row_"):
        return reduce_rows(name, chain, tile)
    if name.startswith("col_"):
        return chain.call(name, tile)
    return chain.call(name, tile, axis=chain.rng.choice((0, 1, -1)), keepdim=True)


def _cast(name: str, chain: OpChain, tile: Ref) -> Ref:
    target = chain.rng.choice([element for element in FLOAT_DTYPES if element is not tile.element])
    mode = chain.rng.choice([mode for mode in CAST_MODES if mode != "none"])
    return chain.call(name, tile, target, mode)


def _compare(name: str, chain: OpChain, tile: Ref) -> Ref:
    cmp_type = chain.rng.choice(_CMP_TYPES)
    operand = chain.random_scalar() if name == "cmps" else chain.comparison_operand(tile)
    return chain.call(name, tile, operand, cmp_type)


def _select(name: str, chain: OpChain, tile: Ref) -> Ref:
    operand = chain.comparison_operand(tile)
    ordering = chain.rng.randint(2, 5)  # These are the `cmp_type`s of <, <=, > and >=.
    return chain.call(name, chain.call("cmp", tile, operand, ordering), tile, operand)


def _steps(
    names: str, weight: int, apply: StepFunction, **traits: bool
) -> dict[str, GeneratorStep]:
    return dict.fromkeys(names.split(), GeneratorStep(weight, apply, **traits))


# A draw depends on the order of this table.
STEPS = {
    **_steps("add mul sub maximum", 10, _binary),
    **_steps("adds muls", 10, _with_scalar),
    **_steps("div", 5, _binary),
    **_steps("sqrt", 5, partial(_guarded, OpChain.guard_nonnegative)),
    **_steps("exp", 5, partial(_guarded, OpChain.guard_exponent)),
    **_steps("row_expand_add row_expand_sub row_expand_mul row_expand_div", 5, _binary_with_vector),
    **_steps("matmul", 5, _product, keeps_type=False),
    **_steps("rsqrt log", 2, partial(_guarded, OpChain.guard_positive)),
    **_steps("recip", 2, partial(_guarded, OpChain.guard_divisor)),
    **_steps("transpose", 2, _transpose, keeps_type=False),
    **_steps("reshape", 2, _reshape, keeps_type=False),
    **_steps("cast", 1, _cast, keeps_type=False),
    **_steps("cmp cmps", 1, _compare),
    **_steps("sum max min row_sum row_max row_min", 1, _reduce, keeps_type=False),
    **_steps("minimum", 1, _binary),
    **_steps("subs divs", 1, _with_scalar),
    **_steps("neg abs relu", 1, _unary),
    **_steps("matmul_acc", 1, _product, keeps_type=False),
    **_steps("col_expand_mul col_expand_div col_expand_sub", 1, _binary_with_vector),
    **_steps("expands", 1, _with_scalar, ignores_values=True),
    **_steps("col_expand", 1, _expand_vector, ignores_values=True),
    **_steps("row_expand", 1, _expand_vector, ignores_values=True, is_today_only=True),
    **_steps("col_expand_add", 1, _binary_with_vector, is_today_only=True),
    **_steps("col_sum col_max col_min", 1, _reduce, keeps_type=False, is_today_only=True),
    **_steps("maximums minimums", 1, _with_scalar, is_today_only=True),
    **_steps("sel", 1, _select, is_today_only=True),
    **_steps("concat", 1, _concat, keeps_type=False, is_today_only=True),
}


def steps_of_form(is_classic: bool) -> dict[str, GeneratorStep]:
    """Return the steps that the classic form has, or those that today's has."""
    return {name: step for name, step in STEPS.items() if not (is_classic and step.is_today_only)}
