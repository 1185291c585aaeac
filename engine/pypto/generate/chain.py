"""Builds a chain of operations, and evaluates it as it grows to prove that each step is legal.

A guard is an extra operation that brings a tile into the domain of the next one, such as the `abs`
before a `sqrt`. It is added only if the tile's actual values need it.
"""

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.ir.binding import MAX_EXP_OPERAND, bind_op, min_divisor
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.operation import RunSettings, interval_of, values_of
from tilewright.ir.ops import Shape, Type, Value
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.numerics.intervals import Interval
from tilewright.pypto import calls
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.values import TILE, UB, Ref

MAX_MAGNITUDE = 1e4
"""The limit on every element of every value, which keeps float16 finite."""
_MAX_RELATIVE_TOLERANCE = 0.25
"""The limit on a value's mean tolerance over its mean magnitude. A looser one hides faults."""
_REUSE_PROBABILITY = 0.4
"""How often a second operand is an earlier tile rather than a new input, if there is one."""
_SCALAR_MAGNITUDES = (0.25, 0.5, 0.75, 1.25, 1.5, 2.0, 0.1, 1.702)
_SCALAR_SIGNS = (1, 1, -1)
_COMPARISON_MARGIN = 0.05
"""The least distance, both relative and absolute, between the operands of a comparison."""
_SETTINGS = RunSettings("drift")


class IllegalStep(Exception):
    """The operation that was drawn cannot follow the chain so far."""


class OpChain:
    """A chain of operations under construction, with the data of every value in it.

    Attributes:
        inputs: The data of each input.
        tiles: The inputs, and the result of each step. The next step must use the last tile.
        accepts_new_inputs: Whether a step may add an input. If not, it reuses an earlier tile.
    """

    def __init__(self, rng: random.Random, max_tile_bytes: float) -> None:
        self.rng = rng
        self.builder = OpBuilder("generated")
        self.inputs: dict[Value, Array] = {}
        self.tiles: list[Ref] = []
        self.accepts_new_inputs = True
        self._max_tile_bytes = max_tile_bytes
        self._data_rng = np.random.default_rng(rng.getrandbits(64))
        self._results: dict[Value, Any] = {}  # As the interpreter has them, with their bounds.

    def start(self, shape: Shape, element: Format) -> None:
        """Add the input that the first step must use."""
        self.random_input(shape, element)
        self.tiles.append(self.tiles.pop(0))

    def try_step(self, step: Callable[[], Ref]) -> bool:
        """Append a step and return True, or undo it and return False if it proves illegal."""
        op_count = len(self.builder.ops)
        inputs = dict(self.inputs)
        tiles = list(self.tiles)
        try:
            result = step()
        except (IllegalStep, RuleViolation):
            del self.builder.ops[op_count:]
            self.inputs = inputs
            self.tiles = tiles
            return False
        self.tiles.append(result)
        return True

    def call(self, name: str, *arguments: Any, **keywords: Any) -> Ref:
        """Emit and evaluate `pl.tile.<name>`, and raise IllegalStep if its result is unusable."""
        builder = self.builder
        first_new_op = len(builder.ops)
        builder.spelling = name
        builder.diagnostics.clear()
        result: Ref = calls.translate(
            builder, f"tile.{name}", arguments, keywords, is_classic=False
        )
        builder.check_aligned(result.shape, result.element, "error")
        for diagnostic in builder.diagnostics.values():
            if diagnostic.level == "error" or diagnostic.rule == "align":
                raise IllegalStep
        if result.storage.value.type.size_bytes > self._max_tile_bytes:
            raise IllegalStep

        for op in builder.ops[first_new_op:]:
            operands = [self._results[operand] for operand in op.operands]
            self._results[op.result] = bind_op(op, _SETTINGS)(*operands)

        # A comparison that a rounding error could flip has infinite bounds, so it fails here too.
        bounds = self._bounds(result)
        magnitudes = bounds.max_magnitude
        if not magnitudes.max() <= MAX_MAGNITUDE:  # The negation also catches NaN.
            raise IllegalStep
        if (bounds.high - bounds.low).mean() > 2 * _MAX_RELATIVE_TOLERANCE * magnitudes.mean():
            raise IllegalStep
        return result

    def _bounds(self, tile: Ref) -> Interval:
        """Return the interval in which a correct device's value of each element lies."""
        return interval_of(self._results[tile.storage.value])

    def _add_input(self, data: Array, element: Format) -> Ref:
        value = self.builder.new_value(Type(element, data.shape))
        if not self.accepts_new_inputs or value.type.size_bytes > self._max_tile_bytes:
            raise IllegalStep
        self.inputs[value] = codec.rounded(data, element)
        self._results[value] = self.inputs[value][None]
        self.builder.spaces[value] = UB
        tile = self.builder.new_ref(TILE, value)
        self.tiles.insert(0, tile)
        return tile

    def random_input(self, shape: Shape, element: Format, low: float = -2, high: float = 2) -> Ref:
        """Return a new input, whose elements are uniform from `low` to `high`."""
        return self._add_input(self._data_rng.uniform(low, high, shape), element)

    def random_operand(
        self, shape: Shape, element: Format, low: float = -2, high: float = 2
    ) -> Ref:
        """Return an earlier tile of this shape and dtype, or else a `random_input`."""
        earlier = [
            tile for tile in self.tiles[:-1] if tile.shape == shape and tile.element is element
        ]
        if earlier and (not self.accepts_new_inputs or self.rng.random() < _REUSE_PROBABILITY):
            return self.rng.choice(earlier)
        return self.random_input(shape, element, low, high)

    def random_scalar(self) -> float:
        return self.rng.choice(_SCALAR_MAGNITUDES) * self.rng.choice(_SCALAR_SIGNS)

    def comparison_operand(self, tile: Ref) -> Ref:
        """Return a new input whose every element is clearly above or below that of `tile`."""
        bounds = self._bounds(tile)
        values = values_of(self._results[tile.storage.value])[0]
        margin = _COMPARISON_MARGIN * np.abs(values)
        margin = margin + self._data_rng.uniform(_COMPARISON_MARGIN, 1, tile.shape)
        is_above = self._data_rng.random(tile.shape) < 0.5
        data = np.where(is_above, bounds.high[0] + margin, bounds.low[0] - margin)
        return self._add_input(data, tile.element)

    def _clamp(self, name: str, tile: Ref, limit: float) -> Ref:
        return self.call(name, tile, self.call("expands", tile, limit))

    def guard_divisor(self, tile: Ref) -> Ref:
        bounds = self._bounds(tile)
        limit = min_divisor(tile.element)
        if ((bounds.low >= limit) | (bounds.high <= -limit)).all():
            return tile
        return self._clamp("maximum", tile, 0.01)

    def guard_nonnegative(self, tile: Ref) -> Ref:
        return tile if self._bounds(tile).low.min() >= 0 else self.call("abs", tile)

    def guard_positive(self, tile: Ref) -> Ref:
        if self._bounds(tile).low.min() > 0:
            return tile
        epsilon = 1e-6 if tile.element.bits == 32 else 0.01
        return self.call("adds", self.guard_nonnegative(tile), epsilon)

    def guard_exponent(self, tile: Ref) -> Ref:
        """Return `tile`, clamped where its `exp` would be too large or too close to zero."""
        if self._bounds(tile).high.max() > math.log(MAX_MAGNITUDE):
            tile = self._clamp("minimum", tile, 4.0)
        if self._bounds(tile).low.min() < -MAX_EXP_OPERAND:
            tile = self._clamp("maximum", tile, -8.0)
        return tile
