"""Computing a contract's output, a block of rows at a time to bound the memory that it takes.

Rows are numbered through the whole batch, as if the matrices of `a` and of `out` were stacked.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tilewright.cases.expected import ExpectedTensor, ToleranceBounds, bounds_dtype, make_bounds
from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.ir.functions import FUNCTIONS
from tilewright.kernels.numerics.mx import MX_BLOCK_SIZE
from tilewright.matmul.contract import Contract, EpilogueStep, Tensor
from tilewright.numerics import codec, intervals, sums
from tilewright.numerics.formats import FLOAT32, FLOAT64, INT32
from tilewright.numerics.intervals import Interval, point
from tilewright.numerics.mx import apply_scales

# A block usually has this many elements. It grows, up to a limit, to keep enough rows for BLAS.
_BLOCK_ELEMENTS = 1 << 19
_MAX_BLOCK_ELEMENTS = 1 << 22
_MIN_BLOCK_ROWS = 512


class _RowBlock(NamedTuple):
    """Some rows of the result before the output's cast."""

    values: Array
    intervals: list[Interval]
    """The values that a correct device may give, under each tolerance rule."""


class ContractEvaluator:
    """Computes the output of a contract in which every size has one value."""

    def __init__(
        self, contract: Contract, arrays: Mapping[str, Array], rules: tuple[str, ...]
    ) -> None:
        """Bind the contract to its input arrays.

        The first of `rules` gives the bounds of the output, and the last its rigorous radius. With
        no rules, no tolerance is derived.
        """
        self._contract = contract
        self._arrays = arrays
        self._rules = rules
        self._m = contract.size("m")
        self._n = contract.size("n")
        self._k = contract.size("k")
        rows_per_matrix = contract.groups or [self._m] * contract.size("batch")
        self._row_ends = np.cumsum(rows_per_matrix)
        """For each matrix of `b`, the end of the rows of `a` that it multiplies."""

    def evaluate(self, spec: TensorSpec) -> ExpectedTensor:
        """Return the whole output, which `spec` describes."""
        rows = np.arange(math.prod(spec.shape[:-1]))
        values = np.empty(spec.shape, spec.format.compute_dtype)
        bounds: list[Array] = []
        for positions, block in self._blocks(rows):
            block_values, block_bounds = self._cast(block)
            values.reshape(len(rows), -1)[positions] = block_values
            if block_bounds is None:
                continue
            if not bounds:
                bounds = [np.empty(spec.shape, bounds_dtype(spec.format)) for _ in block_bounds]
            for whole, part in zip(bounds, block_bounds.arrays(), strict=True):
                whole.reshape(len(rows), -1)[positions] = part
        return ExpectedTensor(spec, values, ToleranceBounds(*bounds) if bounds else None)

    def _blocks(self, rows: Array) -> Iterator[tuple[slice, _RowBlock]]:
        """Yield each block with its positions in `rows`. No block spans two matrices of `b`."""
        row_length = max(self._n, self._k)
        min_rows = min(_MIN_BLOCK_ROWS, _MAX_BLOCK_ELEMENTS // row_length)
        block_rows = max(_BLOCK_ELEMENTS // row_length, min_rows, 1)

        matrix_of_row = np.searchsorted(self._row_ends, rows, "right")
        for matrix in np.unique(matrix_of_row):
            b = self._b_factor(int(matrix))
            begin, end = np.searchsorted(matrix_of_row, [matrix, matrix + 1])
            for start in range(begin, end, block_rows):
                positions = slice(start, min(start + block_rows, end))
                yield positions, self._compute_block(rows[positions], b)

    def _a_factor(self, rows: Array) -> sums.SumTerms:
        tensor = self._contract.a
        total_rows = self._row_ends[-1]
        elements = self._arrays[tensor.name].reshape(total_rows, -1)[rows]
        if not tensor.mx:
            return self._factor(elements, tensor.format.least_normal)
        scales = self._arrays[tensor.scale_name].reshape(total_rows, -1)[rows]
        return self._mx_factor(tensor, elements, scales)

    def _b_factor(self, matrix: int) -> sums.SumTerms:
        tensor = self._contract.b
        elements = self._arrays[tensor.name].reshape(-1, self._k, self._n)[matrix]
        if not tensor.mx:
            return self._factor(elements, tensor.format.least_normal)
        scales = self._arrays[tensor.scale_name].reshape(len(self._row_ends), self._n, -1)[matrix]
        factor = self._mx_factor(tensor, np.ascontiguousarray(elements.T), scales)
        return factor._replace(
            total=factor.total.T, magnitudes=factor.magnitudes.T, squares=factor.squares.T
        )

    def _mx_factor(self, tensor: Tensor, elements: Array, scales: Array) -> sums.SumTerms:
        """Return the factor for MX elements and their scales, both with K as the last axis."""
        block_minimums = scales * np.float64(tensor.format.least_normal)
        least_normal = np.repeat(block_minimums, MX_BLOCK_SIZE, axis=-1)[:, : self._k]
        return self._factor(apply_scales(elements, scales), least_normal)

    def _factor(self, values: Array, least_normal: Array | float) -> sums.SumTerms:
        """Return a matrix as a factor of the product, with what its tolerance will need."""
        if self._rules and self._contract.accumulator.is_float:
            return sums.product_operand(point(values), least_normal)
        # Without a tolerance to derive, only `total` is read. The other fields are placeholders.
        return sums.SumTerms(
            total=values.astype(np.float64),
            magnitudes=values,
            squares=values,
            radii=None,
            counts=1,
            is_integral=True,
        )

    def _compute_block(self, rows: Array, b: sums.SumTerms) -> _RowBlock:
        contract = self._contract
        a = self._a_factor(rows)
        steps = contract.steps
        if not contract.accumulator.is_float:
            bias = steps.pop(0) if contract.adds_bias_in_int32 else None
            block = self._sum_integers(a, b, bias, rows, has_later_steps=bool(steps))
        elif self._rules:
            bias = steps.pop(0) if contract.starts_with_bias else None
            block = self._sum_floats(a, b, bias, rows)
        else:
            block = _RowBlock(codec.rounded(a.total @ b.total, FLOAT32), intervals=[])

        for step in steps:
            block = self._apply_step(block, step, rows)
        return block

    def _sum_integers(
        self,
        a: sums.SumTerms,
        b: sums.SumTerms,
        bias: EpilogueStep | None,
        rows: Array,
        has_later_steps: bool,
    ) -> _RowBlock:
        """Sum the products and an integer bias exactly, wrapping to int32."""
        values = (a.total @ b.total).astype(np.int64).astype(np.int32)
        if bias is not None:
            values = values + self._operand(bias, rows).astype(np.int32)
        if has_later_steps or self._contract.out.format.is_float:
            # A device converts the sum to float32 first, which may round it.
            return _RowBlock(
                values, [intervals.widen_by_ulps(point(values), FLOAT32) for _ in self._rules]
            )
        return _RowBlock(values, [point(values)] * len(self._rules))

    def _sum_floats(
        self, a: sums.SumTerms, b: sums.SumTerms, bias: EpilogueStep | None, rows: Array
    ) -> _RowBlock:
        """Sum the products in float64, round to float32 and add the bias, deriving tolerances."""
        terms = sums.product_terms(a, b)
        values = codec.rounded(terms.total, FLOAT32)
        if bias is not None:
            values = self._apply_step(_RowBlock(values, intervals=[]), bias, rows).values
            # A kernel may start its sum from the bias, so the tolerance counts it as one more term.
            terms = terms.plus(sums.single_terms(point(self._operand(bias, rows))))
        accumulator = sums.Accumulator(FLOAT32, self._contract.sum_bits)
        return _RowBlock(values, [terms.interval(rule, accumulator) for rule in self._rules])

    def _operand(self, step: EpilogueStep, rows: Array) -> Array:
        """Return a step's second operand as a matrix that broadcasts against these rows."""
        if not isinstance(step.operand, Tensor):
            return np.array([[step.operand]], np.float32)
        array = self._arrays[step.operand.name]
        if step.operand.axes == ("m", "n"):
            return array.reshape(-1, self._n)[rows]
        if step.operand.axes == ("m",):
            return array[rows % self._m, None]
        return array.reshape(1, -1)

    def _apply_step(self, block: _RowBlock, step: EpilogueStep, rows: Array) -> _RowBlock:
        """Apply one elementwise step, rounding its result to float32."""
        function = FUNCTIONS[step.op]
        operands = [self._operand(step, rows)] if function.arity == 2 else []
        arguments = [block.values, *operands]
        formats = [FLOAT32 if array.dtype == np.float32 else FLOAT64 for array in arguments]
        values = function.evaluator(FLOAT32, formats)(*arguments)
        enclosures = [
            function.enclosure(FLOAT32, [interval, *map(point, operands)])
            for interval in block.intervals
        ]
        return _RowBlock(values, enclosures)

    def _cast(self, block: _RowBlock) -> tuple[Array, ToleranceBounds | None]:
        """Cast a block to the output's format, and return its values and its bounds."""
        out = self._contract.out
        if out.format is INT32 and block.values.dtype == np.int32:
            return block.values, None
        values = codec.rounded(codec.as_floats(block.values), out.format, out.cast)
        if not block.intervals:
            return values, None
        cast = [intervals.cast(interval, out.format, out.cast) for interval in block.intervals]
        return values, make_bounds(values, out.format, interval=cast[0], rigorous=cast[-1])
