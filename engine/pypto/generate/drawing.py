"""Drawing a chain: its length uniformly, and each operation by weight among the legal ones."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tilewright.ir.ops import Shape
from tilewright.numerics.formats import Format
from tilewright.pypto.builder import MAX_UB_BYTES, Ref
from tilewright.pypto.generate.chain import Chain, Illegal
from tilewright.pypto.generate.steps import BINARY, FLOATS, PATTERNS, SHAPES, STEPS, joined

LEAST_OPS, MOST_OPS = 3, 10


@dataclass(frozen=True)
class GeneratorOptions:
    """What is not stated is drawn."""

    is_classic: bool = False
    element: Format | None = None
    count: int | None = None
    pattern: str | None = None
    shape: Shape | None = None
    """Every value then has it."""
    inputs: Sequence[Shape] = ()
    """All of them, the first of `shape`."""
    ending: str | None = None
    """One more step."""


def draw(chance: random.Random, wishes: GeneratorOptions) -> tuple[Chain, list[str]]:
    """The chain, and the operations drawn. It raises Illegal at a dead end."""
    is_free = wishes.is_classic or wishes.shape
    chain = Chain(chance, np.inf if is_free else MAX_UB_BYTES // 3)
    element = wishes.element or chance.choice((FLOATS[0], *FLOATS))
    fitting = [s for s in SHAPES if is_free or 3 * s[0] * s[1] * element.bits // 8 <= MAX_UB_BYTES]
    unused = [chain.new_input(shape, element) for shape in wishes.inputs[1:]]
    chain.tiles.append(chain.new_input(wishes.shape or chance.choice(fitting), element))
    del chain.tiles[0]
    chain.takes_inputs = not wishes.inputs
    count = max(wishes.count or chance.randint(LEAST_OPS, MOST_OPS), len(unused))
    place = chance.randrange(count + 1)
    names: list[str] = []
    for left in range(count, 0, -1):
        is_joining = bool(names) and STEPS[names[-1]].is_filler
        if wishes.pattern and place >= left and not is_joining:
            place = -_insert(chain, wishes.pattern)
        if is_joining or (unused and chance.random() < len(unused) / left):
            pair = chain.tiles[-2:] if is_joining else (chain.tiles[-1], unused.pop())
            names.append(_one_of(chain, BINARY, partial(_join, chain, *pair)))
            continue
        allowed = [
            name
            for name, step in STEPS.items()
            if not (step.is_recent and wishes.is_classic)
            and (step.keeps_type or not wishes.shape)
            and not (step.is_filler and left <= len(unused) + 1)
        ]
        names.append(_one_of(chain, allowed, partial(_step, chain)))
    if wishes.pattern and place >= 0 and not _insert(chain, wishes.pattern):
        raise Illegal
    return chain, names + (
        [_one_of(chain, [wishes.ending], partial(_step, chain))] if wishes.ending else []
    )


def _step(chain: Chain, name: str) -> Ref:
    return STEPS[name].make(name, chain, chain.tiles[-1])


def _join(chain: Chain, lhs: Ref, rhs: Ref, name: str) -> Ref:
    return joined(name, chain, lhs, rhs)


def _insert(chain: Chain, pattern: str) -> bool:
    x = chain.tiles[-1]
    return 1 not in x.shape and bool(chain.attempt(partial(PATTERNS[pattern], chain, x)))


def _one_of(chain: Chain, allowed: Sequence[str], make: Callable[[str], Ref]) -> str:
    names = list(allowed)
    while names:
        (name,) = chain.chance.choices(names, [STEPS[name].weight for name in names])
        if chain.attempt(partial(make, name)):
            return name
        names.remove(name)
    raise Illegal
