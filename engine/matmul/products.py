"""Computing a contract's output, a tile at a time to bound the memory that it takes.

Rows are numbered through the whole batch, as if the matrices of `a` and of `out` were stacked.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tilewright.cases.expected import ExpectedTensor, ToleranceBounds, bounds_dtype, make_bounds
from tilewright.cases.tensors import MatrixLoader, TensorSpec
from tilewright.datasets.arrays import Array, contiguous
from tilewright.ir.functions import FUNCTIONS
from tilewright.kernels.arithmetic import cdiv
from tilewright.matmul.accumulation import enclose_sums, scale_roundings
from tilewright.matmul.contract import Contract, EpilogueStep, Tensor
from tilewright.matmul.specs import streams_weights
from tilewright.numerics import codec, intervals, sums
from tilewright.numerics.formats import FLOAT32, FLOAT64, INT32
from tilewright.numerics.intervals import Interval, point

# A block usually has this many elements. It grows, up to a limit, to keep enough rows for BLAS.
_BLOCK_ELEMENTS = 1 << 19
_MAX_BLOCK_ELEMENTS = 1 << 22
_MIN_BLOCK_ROWS = 512
_MAX_PANEL_ELEMENTS = 1 << 24
"""The size of a panel of columns of `b`. An element takes up to 36 bytes while it is multiplied."""


class _Tile(NamedTuple):
    """Some rows and columns of the output. The rows all meet the same matrix of `b`."""

    rows: slice
    columns: slice


class _Factor(NamedTuple):
    """Some rows of `a` or some columns of `b`, ready to be multiplied."""

    terms: sums.SumTerms
    roundings: int = 0
    """How often a device may round a term in applying this factor's scales."""


class _TileResult(NamedTuple):
    """A tile of the result before the output's cast."""

    values: Array
    intervals: list[Interval]
    """The values that a correct device may give, under each tolerance rule."""


class ContractEvaluator:
    """Computes the output of a contract in which every size has one value."""

    def __init__(
        self,
        contract: Contract,
        arrays: Mapping[str, Array],
        b_matrix: MatrixLoader,
        rules: tuple[str, ...],
    ) -> None:
        """Bind the contract to its inputs, in the form that `split_inputs` returns.

        The first of `rules` gives the bounds of the output, and the last its rigorous radius. With
        no rules, no tolerance is derived.
        """
        self._contract = contract
        self._arrays = arrays
        self._b_matrix = b_matrix
        self._rules = rules
        self._m = contract.size("m")
        self._n = contract.size("n")
        self._k = contract.size("k")
        rows_per_matrix = contract.groups or [self._m] * contract.size("batch")
        self._row_ends = np.cumsum(rows_per_matrix)
        """For each matrix of `b`, the end of the rows of `a` that it multiplies."""

    def evaluate(self, spec: TensorSpec) -> ExpectedTensor:
        """Return the whole output, which `spec` describes."""
        values = np.empty(spec.shape, spec.format.compute_dtype)
        bounds: list[Array] = []
        for tile, block in self._blocks():
            block_values, block_bounds = self._cast(block)
            values.reshape(-1, self._n)[tile] = block_values
            if block_bounds is None:
                continue
            if not bounds:
                bounds = [np.empty(spec.shape, bounds_dtype(spec.format)) for _ in block_bounds]
            for whole, part in zip(bounds, block_bounds.arrays(), strict=True):
                whole.reshape(-1, self._n)[tile] = part
        return ExpectedTensor(spec, values, ToleranceBounds(*bounds) if bounds else None)

    def _blocks(self) -> Iterator[tuple[_Tile, _TileResult]]:
        """Yield each tile with its result. A matrix of `b` that meets no rows is not loaded."""
        for matrix, (start, end) in enumerate(pairwise([0, *self._row_ends.tolist()])):
            if start < end:
                yield from self._matrix_blocks(self._b_matrix(matrix), range(start, end))

    def _matrix_blocks(
        self, b_arrays: Mapping[str, Array], rows: range
    ) -> Iterator[tuple[_Tile, _TileResult]]:
        row_length = max(self._n, self._k)
        min_rows = min(_MIN_BLOCK_ROWS, _MAX_BLOCK_ELEMENTS // row_length)
        block_rows = max(_BLOCK_ELEMENTS // row_length, min_rows, 1)

        for columns in _slices(range(self._n), self._panel_columns()):
            b = self._b_factor(b_arrays, columns)
            for tile_rows in _slices(rows, block_rows):
                tile = _Tile(tile_rows, columns)
                yield tile, self._compute_block(tile, b)
            del b  # This makes room for the next panel.

    def _panel_columns(self) -> int:
        """Return how many columns of `b` are multiplied at a time.

        Panels change the order in which BLAS sums, and so the last bits of a tolerance. Plain and
        MX weights that are held whole are not cut, so that their saved goldens can be reproduced.
        """
        if not (self._contract.b.has_float_scales or streams_weights(self._contract)):
            return self._n
        return cdiv(self._n, cdiv(self._k * self._n, _MAX_PANEL_ELEMENTS))

    def _a_factor(self, rows: slice) -> _Factor:
        tensor = self._contract.a
        total_rows = self._row_ends[-1]
        elements = self._arrays[tensor.name].reshape(total_rows, -1)[rows]
        if tensor.scaling is None:
            return _Factor(self._terms(elements, tensor.format.least_normal))
        scales = self._arrays[tensor.scale_name].reshape(total_rows, -1)[rows].astype(np.float64)
        global_scales = np.ones((1, 1))
        if tensor.scaling.has_global_scale:
            # Each global scale belongs to an equal share of the rows.
            shared = self._arrays[tensor.global_scale_name].reshape(-1, 1)
            global_scales = shared[_indices(rows) * len(shared) // total_rows]
        return self._scaled_factor(tensor, elements, scales * global_scales)

    def _b_factor(self, arrays: Mapping[str, Array], columns: slice) -> _Factor:
        tensor = self._contract.b
        elements = arrays[tensor.name][:, columns]
        if tensor.scaling is None:
            return _Factor(self._terms(elements, tensor.format.least_normal))
        block_scales = arrays[tensor.scale_name][_indices(columns) // tensor.scaling.rows]
        scales = block_scales.astype(np.float64) * arrays.get(tensor.global_scale_name, 1)
        terms, roundings = self._scaled_factor(tensor, contiguous(elements.T), scales)
        transposed = terms._replace(
            total=terms.total.T, magnitudes=terms.magnitudes.T, squares=terms.squares.T
        )
        return _Factor(transposed, roundings)

    def _scaled_factor(self, tensor: Tensor, elements: Array, scales: Array) -> _Factor:
        """Return the factor for elements and the scales of each row, with K as the last axis."""
        scaling = tensor.scaling
        assert scaling is not None
        block_minimums = scales * tensor.format.least_normal
        least_normal = np.repeat(block_minimums, scaling.length, axis=-1)[:, : self._k]
        terms = self._terms(scaling.dequantized(elements, scales), least_normal)
        return _Factor(terms, scale_roundings(scales) if tensor.has_float_scales else 0)

    def _terms(self, values: Array, least_normal: Array | float) -> sums.SumTerms:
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

    def _compute_block(self, tile: _Tile, b: _Factor) -> _TileResult:
        contract = self._contract
        a = self._a_factor(tile.rows)
        steps = contract.steps
        if not contract.accumulator.is_float:
            bias = steps.pop(0) if contract.adds_bias_in_int32 else None
            block = self._sum_integers(a.terms, b.terms, bias, tile, has_later_steps=bool(steps))
        elif self._rules:
            bias = steps.pop(0) if contract.starts_with_bias else None
            block = self._sum_floats(a, b, bias, tile)
        else:
            block = _TileResult(codec.rounded(a.terms.total @ b.terms.total, FLOAT32), intervals=[])

        for step in steps:
            block = self._apply_step(block, step, tile)
        return block

    def _sum_integers(
        self,
        a: sums.SumTerms,
        b: sums.SumTerms,
        bias: EpilogueStep | None,
        tile: _Tile,
        has_later_steps: bool,
    ) -> _TileResult:
        """Sum the products and an integer bias exactly, wrapping to int32."""
        values = (a.total @ b.total).astype(np.int64).astype(np.int32)
        if bias is not None:
            values = values + self._operand(bias, tile).astype(np.int32)
        if has_later_steps or self._contract.out.format.is_float:
            # A device converts the sum to float32 first, which may round it.
            return _TileResult(
                values, [intervals.widen_by_ulps(point(values), FLOAT32) for _ in self._rules]
            )
        return _TileResult(values, [point(values)] * len(self._rules))

    def _sum_floats(
        self, a: _Factor, b: _Factor, bias: EpilogueStep | None, tile: _Tile
    ) -> _TileResult:
        """Sum the products in float64, round to float32 and add the bias, deriving tolerances."""
        terms = sums.product_terms(a.terms, b.terms)
        values = codec.rounded(terms.total, FLOAT32)
        if bias is not None:
            values = self._apply_step(_TileResult(values, intervals=[]), bias, tile).values
            # A kernel may start its sum from the bias, so the tolerance counts it as one more term.
            terms = terms.plus(sums.single_terms(point(self._operand(bias, tile))))
        roundings = a.roundings + b.roundings
        enclosures = [enclose_sums(self._contract, terms, roundings, rule) for rule in self._rules]
        return _TileResult(values, enclosures)

    def _operand(self, step: EpilogueStep, tile: _Tile) -> Array:
        """Return a step's second operand as a matrix that broadcasts against a tile."""
        if not isinstance(step.operand, Tensor):
            return np.array([[step.operand]], np.float32)
        array = self._arrays[step.operand.name]
        if step.operand.axes == ("m", "n"):
            return contiguous(array.reshape(-1, self._n)[tile])
        if step.operand.axes == ("m",):
            return array[_indices(tile.rows) % self._m, None]
        if step.operand.axes == ("n",):
            return array[None, tile.columns]
        return array.reshape(1, -1)

    def _apply_step(self, block: _TileResult, step: EpilogueStep, tile: _Tile) -> _TileResult:
        """Apply one elementwise step, rounding its result to float32."""
        function = FUNCTIONS[step.op]
        operands = [self._operand(step, tile)] if function.arity == 2 else []
        arguments = [block.values, *operands]
        formats = [FLOAT32 if array.dtype == np.float32 else FLOAT64 for array in arguments]
        values = function.evaluator(FLOAT32, formats)(*arguments)
        enclosures = [
            function.enclosure(FLOAT32, [interval, *map(point, operands)])
            for interval in block.intervals
        ]
        return _TileResult(values, enclosures)

    def _cast(self, block: _TileResult) -> tuple[Array, ToleranceBounds | None]:
        """Cast a block to the output's format, and return its values and its bounds."""
        out = self._contract.out
        if out.format is INT32 and block.values.dtype == np.int32:
            return block.values, None
        values = codec.rounded(codec.as_floats(block.values), out.format, out.cast)
        if not block.intervals:
            return values, None
        cast = [intervals.cast(interval, out.format, out.cast) for interval in block.intervals]
        return values, make_bounds(values, out.format, interval=cast[0], rigorous=cast[-1])


def _slices(indices: range, length: int) -> Iterator[slice]:
    for start in indices[::length]:
        yield slice(start, min(start + length, indices.stop))


def _indices(run: slice) -> Array:
    return np.arange(run.start, run.stop)
