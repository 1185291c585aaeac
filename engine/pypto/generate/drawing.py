"""Draws a random chain: first its length, then each operation by weight among the legal ones."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tilewright.ir.ops import Shape, Type
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.pypto.builder import MAX_UB_BYTES
from tilewright.pypto.generate.chain import IllegalStep, OpChain
from tilewright.pypto.generate.patterns import PATTERNS
from tilewright.pypto.generate.steps import (
    BINARY_OPS,
    FLOAT_DTYPES,
    SHAPES,
    STEPS,
    apply_binary,
    is_vector,
    steps_of_form,
)
from tilewright.pypto.values import Ref

MIN_DEFAULT_OPS = 3
MAX_DEFAULT_OPS = 10
_STARTING_DTYPES = (FLOAT32, *FLOAT_DTYPES)
"""The dtypes to draw from. FP32 is twice as likely as either of the others."""
_MAX_TILE_BYTES = MAX_UB_BYTES // 3
"""Two operands and a result of this size fit in the unified buffer together."""


@dataclass(frozen=True)
class GeneratorOptions:
    """The constraints on a generated program. Whatever is left as None is drawn at random."""

    is_classic: bool = False
    element: Format | None = None
    """The dtype of the first input."""
    num_ops: int | None = None
    pattern: str | None = None
    """The pattern to insert. Unlike the other fields, None means that there is none."""
    has_constructs: bool = False
    """Whether the output also passes through launches, valid shapes, gathers and the like."""
    shape: Shape | None = None
    """The shape of the first input, which every step then keeps."""
    input_shapes: Sequence[Shape] = ()
    """The shapes of all the inputs, starting with `shape`. If empty, steps add inputs freely."""
    final_step: str | None = None
    """An extra operation to end with, such as the reduction that gives a vector as the output."""

    @property
    def must_fit_ub(self) -> bool:
        """Whether the live tiles must fit the unified buffer. A requested shape overrides that."""
        return not self.is_classic and self.shape is None


def draw_chain(rng: random.Random, options: GeneratorOptions) -> tuple[OpChain, list[str]]:
    """Return a chain and the names of its drawn operations, or raise IllegalStep at a dead end."""
    max_tile_bytes = _MAX_TILE_BYTES if options.must_fit_ub else math.inf
    chain = OpChain(rng, max_tile_bytes)
    element = options.element or rng.choice(_STARTING_DTYPES)
    unused_inputs = [chain.random_input(shape, element) for shape in options.input_shapes[1:]]
    shapes = [shape for shape in SHAPES if Type(element, shape).size_bytes <= max_tile_bytes]
    chain.start(options.shape or rng.choice(shapes), element)
    chain.accepts_new_inputs = not options.input_shapes

    length = options.num_ops or rng.randint(MIN_DEFAULT_OPS, MAX_DEFAULT_OPS)
    length = max(length, len(unused_inputs))
    pending_pattern = options.pattern
    steps_after_pattern = rng.randrange(length + 1)

    names: list[str] = []
    for steps_left in range(length, 0, -1):
        if names and STEPS[names[-1]].ignores_values:
            names.append(_combine(chain, chain.tiles[-2], chain.tiles[-1]))
            continue

        if pending_pattern and steps_left <= steps_after_pattern:
            if _try_pattern(chain, pending_pattern):
                pending_pattern = None
            else:
                steps_after_pattern = 0  # It gets one more try, at the end.

        # This probability reaches 1 just in time for every input to be used.
        if unused_inputs and rng.random() < len(unused_inputs) / steps_left:
            names.append(_combine(chain, chain.tiles[-1], unused_inputs.pop()))
        else:
            spare_steps = steps_left - 1 - len(unused_inputs)
            names.append(_extend(chain, _allowed_steps(options, spare_steps)))

    if pending_pattern and not _try_pattern(chain, pending_pattern):
        raise IllegalStep
    if options.final_step:
        names.append(_extend(chain, [options.final_step]))
    return chain, names


def _allowed_steps(options: GeneratorOptions, spare_steps: int) -> list[str]:
    """Return the operations that may come next, if `spare_steps` later steps are uncommitted."""
    return [
        name
        for name, step in steps_of_form(options.is_classic).items()
        if (step.keeps_type or options.shape is None)
        and (spare_steps > 0 or not step.ignores_values)
    ]


def _try_pattern(chain: OpChain, pattern: str) -> bool:
    tile = chain.tiles[-1]
    return not is_vector(tile) and chain.try_step(partial(PATTERNS[pattern], chain, tile))


def _extend(chain: OpChain, names: Sequence[str]) -> str:
    """Apply one of the named steps to the chain's last tile, and return its name."""
    return _draw_step(chain, names, lambda name: STEPS[name].apply(name, chain, chain.tiles[-1]))


def _combine(chain: OpChain, lhs: Ref, rhs: Ref) -> str:
    """Apply a binary operation to two given tiles, and return its name."""
    return _draw_step(chain, BINARY_OPS, lambda name: apply_binary(name, chain, lhs, rhs))


def _draw_step(chain: OpChain, names: Sequence[str], apply: Callable[[str], Ref]) -> str:
    """Draw operations by weight, without replacement, until one is legal, and return its name."""
    candidates = list(names)
    while candidates:
        weights = [STEPS[name].weight for name in candidates]
        (name,) = chain.rng.choices(candidates, weights)
        if chain.try_step(partial(apply, name)):
            return name
        candidates.remove(name)
    raise IllegalStep
