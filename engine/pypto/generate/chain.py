"""A chain of operations that is evaluated as it grows, so that each is known to be legal."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.binding import LARGEST_EXPONENT, bound_op, least_divisor
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.operation import Settings, span_of, values_of
from tilewright.ir.ops import Shape, Type, Value
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval
from tilewright.pypto import calls
from tilewright.pypto.builder import TILE, UB, OpBuilder, Ref

LARGEST = 1e4
"""Of any value, which keeps float16 finite."""
_LOOSEST = 0.25
"""A value's mean tolerance over its mean size. Past this a chain would catch few faults."""
_SETTINGS = Settings("drift")


class Illegal(Exception):
    """The operation that was drawn cannot come here."""


class Chain:
    def __init__(self, chance: random.Random, most_bytes: float = math.inf) -> None:
        self.chance, self._most_bytes = chance, most_bytes
        self._numbers = np.random.default_rng(chance.getrandbits(64))
        self.builder = OpBuilder("generated")
        self.inputs: dict[Value, Array] = {}
        self.tiles: list[Ref] = []
        """The inputs and each step's result. The last is the one that the next step must use."""
        self.takes_inputs = True
        self._held: dict[Value, Any] = {}

    def attempt(self, step: Callable[[], Ref]) -> Ref | None:
        """A step that turns out to be illegal leaves no trace."""
        ops, inputs, tiles = len(self.builder.ops), dict(self.inputs), list(self.tiles)
        try:
            self.tiles.append(result := step())
        except (Illegal, RuleViolation):
            del self.builder.ops[ops:]
            self.inputs, self.tiles = inputs, tiles
            return None
        return result

    def new_input(self, shape: Shape, element: Format, low: float = -2, high: float = 2) -> Ref:
        return self.given(self._numbers.uniform(low, high, shape), element)

    def given(self, values: Array, element: Format) -> Ref:
        value = self.builder.new_value(Type(element, values.shape))
        if not self.takes_inputs or value.type.size_bytes > self._most_bytes:
            raise Illegal
        self.inputs[value] = codec.rounded(values, element)
        self._held[value], self.builder.spaces[value] = self.inputs[value][None], UB
        self.tiles.insert(0, ref := self.builder.hold(TILE, value))
        return ref

    def other(self, shape: Shape, element: Format, *span: float) -> Ref:
        """An earlier value of this type, or a new input."""
        earlier = [t for t in self.tiles[:-1] if (t.shape, t.element) == (shape, element)]
        if earlier and (not self.takes_inputs or self.chance.random() < 0.4):
            return self.chance.choice(earlier)
        return self.new_input(shape, element, *span)

    def span(self, tile: Ref) -> Interval:
        return span_of(self._held[tile.storage.value])

    def values(self, tile: Ref) -> Array:
        return np.broadcast_to(values_of(self._held[tile.storage.value])[0], tile.shape)

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Ref:
        builder, done = self.builder, len(self.builder.ops)
        builder.spelling = name
        builder.diagnostics.clear()
        result: Ref = calls.translate(builder, f"tile.{name}", arguments, keywords, False)
        builder.check_aligned(result.shape, result.element, "error")
        if any(d.level == "error" or d.rule == "align" for d in builder.diagnostics.values()):
            raise Illegal
        if result.storage.value.type.size_bytes > self._most_bytes:
            raise Illegal
        for op in builder.ops[done:]:
            self._held[op.result] = bound_op(op, _SETTINGS)(*(self._held[x] for x in op.operands))
        span = self.span(result)
        size = span.size
        if not size.max() <= LARGEST or (span.high - span.low).mean() > 2 * _LOOSEST * size.mean():
            raise Illegal  # a comparison that hinges on a rounding is unbounded, and ends here too
        return result

    def clamped(self, name: str, tile: Ref, limit: float) -> Ref:
        return self.call(name, tile, self.call("expands", tile, limit))

    def as_divisor(self, tile: Ref) -> Ref:
        span, least = self.span(tile), least_divisor(tile.element)
        return (
            tile
            if ((span.low >= least) | (span.high <= -least)).all()
            else self.clamped("maximum", tile, 0.01)
        )

    def as_nonnegative(self, tile: Ref) -> Ref:
        return tile if self.span(tile).low.min() >= 0 else self.call("abs", tile)

    def as_positive(self, tile: Ref) -> Ref:
        if self.span(tile).low.min() > 0:
            return tile
        return self.call(
            "adds", self.as_nonnegative(tile), 1e-6 if tile.element.bits == 32 else 0.01
        )

    def as_exponent(self, tile: Ref) -> Ref:
        if self.span(tile).high.max() > math.log(LARGEST):
            tile = self.clamped("minimum", tile, 4.0)
        return (
            self.clamped("maximum", tile, -8.0)
            if self.span(tile).low.min() < -LARGEST_EXPONENT
            else tile
        )

    def apart_from(self, tile: Ref) -> Ref:
        """An input that is clearly above or below each element, so that no comparison hinges."""
        low, high = (np.broadcast_to(end[0], tile.shape) for end in self.span(tile))
        margin = 0.05 * np.abs(self.values(tile)) + self._numbers.uniform(0.05, 1, tile.shape)
        is_above = self._numbers.random(tile.shape) < 0.5
        return self.given(np.where(is_above, high + margin, low - margin), tile.element)

    def scalar(
        self, choices: Sequence[float] = (0.25, 0.5, 0.75, 1.25, 1.5, 2.0, 0.1, 1.702)
    ) -> float:
        return self.chance.choice(choices) * self.chance.choice((1, 1, -1))
