"""A contract's product and the steps that follow it, a block of rows at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tilewright.cases.expected import ToleranceBounds, bounds_of
from tilewright.datasets.arrays import Array
from tilewright.ir.functions import FUNCTIONS
from tilewright.kernels.numerics.mx import BLOCK
from tilewright.matmul.contract import Contract, EpilogueStep, Tensor
from tilewright.numerics import codec, intervals, sums
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import FLOAT32, FLOAT64, INT32
from tilewright.numerics.intervals import Interval, point
from tilewright.numerics.mx import scaled_up

_BLOCK_ELEMENTS, _LEAST_ROWS = 1 << 19, 512


class Uncast(NamedTuple):
    """Some rows before the last cast, with an interval for each rule."""

    values: Array
    spans: list[Interval]


@dataclass(frozen=True)
class Product:
    contract: Contract
    arrays: Mapping[str, Array]
    rules: tuple[str, ...]

    def size(self, name: str) -> int:
        return self.contract.sizes.get(name, [1])[0]

    @cached_property
    def _ends(self) -> Array:
        """Of the rows of each matrix of b, counting through the batch."""
        return np.cumsum(self.contract.groups or [self.size("m")] * self.size("batch"))

    def blocks(self, rows: Array) -> Iterator[tuple[slice, Uncast]]:
        """For rising row numbers. Each block comes with its place among them."""
        matrices = np.searchsorted(self._ends, rows, "right")
        longest = max(self.size("n"), self.size("k"))
        step = max(_BLOCK_ELEMENTS // longest, min(_LEAST_ROWS, 8 * _BLOCK_ELEMENTS // longest), 1)
        for matrix in np.unique(matrices):
            b = self._b(int(matrix))
            first, last = np.searchsorted(matrices, [matrix, matrix + 1])
            for start in range(first, last, step):
                place = slice(start, min(start + step, last))
                yield place, self._block(rows[place], b)

    def _factor(self, tensor: Tensor, elements: Array, scales: Array | None) -> sums.Terms:
        """K is the last axis."""
        values, least = elements, tensor.format.least_normal
        if scales is None:
            floor: Array | float = least
        else:
            values = scaled_up(elements, scales)
            floor = np.repeat(scales * np.float64(least), BLOCK, axis=-1)[:, : values.shape[-1]]
        if self.rules and self.contract.accumulator.is_float:
            return sums.factor(point(values), floor)
        return sums.Terms(values.astype(np.float64), values, values, None, 1, True)

    def _b(self, matrix: int) -> sums.Terms:
        n, k, tensor = self.size("n"), self.size("k"), self.contract.b
        scales = (
            self.arrays["b_scale"].reshape(len(self._ends), n, -1)[matrix] if tensor.mx else None
        )
        elements = self.arrays["b"].reshape(-1, k, n)[matrix].T
        if not tensor.mx:
            return self._factor(tensor, elements.T, None)
        found = self._factor(tensor, np.ascontiguousarray(elements), scales)
        return found._replace(total=found.total.T, sizes=found.sizes.T, squares=found.squares.T)

    def _block(self, rows: Array, b: sums.Terms) -> Uncast:
        contract, total = self.contract, self._ends[-1]
        scales = self.arrays["a_scale"].reshape(total, -1)[rows] if contract.a.mx else None
        a = self._factor(contract.a, self.arrays["a"].reshape(total, -1)[rows], scales)
        steps = contract.steps
        if not contract.accumulator.is_float:
            values = (a.total @ b.total).astype(np.int64).astype(np.int32)
            if steps and contract.is_integer_after(1):
                values, steps = values + self._operand(steps[0], rows).astype(np.int32), steps[1:]
            spans = [point(values)] * len(self.rules)
            if steps or contract.out.format.is_float:  # a device converts it to float32 first
                spans = [intervals.widened(point(values), FLOAT32) for _ in self.rules]
            result = Uncast(values, spans)
        elif self.rules:
            result, steps = self._summed(sums.product(a, b), rows, steps)
        else:
            result = Uncast(codec.rounded(a.total @ b.total, FLOAT32), [])
        for step in steps:
            result = self._after(result, step, rows)
        return result

    def _summed(
        self, terms: sums.Terms, rows: Array, steps: list[EpilogueStep]
    ) -> tuple[Uncast, list[EpilogueStep]]:
        """A kernel may start its sum from the bias, so the tolerance counts that as a term."""
        values = codec.rounded(terms.total, FLOAT32)
        if steps and steps[0].name == "bias":
            terms = terms.plus(sums.terms(point(self._operand(steps[0], rows))))
            values, steps = self._after(Uncast(values, []), steps[0], rows).values, steps[1:]
        accumulator = sums.Accumulator(FLOAT32, self.contract.sum_bits)
        return Uncast(values, [terms.interval(rule, accumulator) for rule in self.rules]), steps

    def _operand(self, step: EpilogueStep, rows: Array) -> Array:
        if not isinstance(step.operand, Tensor):
            return np.array([[step.operand]], np.float32)
        array, axes = self.arrays[step.operand.name], step.operand.axes
        if axes == ("m", "n"):
            return array.reshape(-1, self.size("n"))[rows]
        return array[rows % self.size("m"), None] if axes == ("m",) else array.reshape(1, -1)

    def _after(self, before: Uncast, step: EpilogueStep, rows: Array) -> Uncast:
        function = FUNCTIONS[step.op]
        others = [self._operand(step, rows)] if function.arity == 2 else []
        formats = [FLOAT32 if x.dtype == np.float32 else FLOAT64 for x in (before.values, *others)]
        values = function.evaluator(FLOAT32, formats)(before.values, *others)
        spans = [function.enclosure(FLOAT32, [span, *map(point, others)]) for span in before.spans]
        return Uncast(values, spans)

    def cast(self, uncast: Uncast, convention: Convention) -> tuple[Array, ToleranceBounds | None]:
        element = self.contract.out.format
        if element is INT32 and uncast.values.dtype == np.int32:
            return uncast.values, None
        values = codec.rounded(codec.as_floats(uncast.values), element, convention)
        spans = [intervals.cast(span, element, convention) for span in uncast.spans]
        return values, bounds_of(values, element, spans[0], spans[-1]) if spans else None
