"""Cuts a matmul down to some rows and columns of its output, so that it is quick to run again."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from tilewright.cases.data import GoldenData
from tilewright.datasets.arrays import Array
from tilewright.matmul.binding import split_inputs
from tilewright.matmul.contract import Contract


class _SampledMatrix(NamedTuple):
    """The sampled columns of one matrix of `b`."""

    arrays: dict[str, Array]
    """The elements and the scales, by name."""
    transposed_scales: Array | None
    """The scales that a kernel finds if it reads those of the whole matrix as transposed."""


class SampledMatmul:
    """The product of some rows of `a` and some columns of `b`.

    It is always a grouped product: the matrices of a batch become its groups. Each sampled row and
    column has its own copy of any scale that it shared with others.
    """

    def __init__(self, whole: Contract, golden: GoldenData, rows: Array, columns: Array) -> None:
        """`rows` is ascending, and is numbered through the whole batch."""
        self.whole = whole
        self.whole_arrays, self._whole_b = split_inputs(whole, golden.input_tensors)
        self._rows = rows
        self._columns = columns
        self._axes = {tensor.name: tensor.axes for tensor in whole.inputs}
        self._kept_matrix = cache(self._cut_matrix)
        self._latest_matrix = lru_cache(1)(self._cut_matrix)

        row_ends = np.cumsum(whole.groups or [whole.size("m")] * whole.size("batch"))
        groups = np.diff(rows.searchsorted(row_ends), prepend=0)
        sizes = {"m": [len(rows)], "n": [len(columns)], "k": [whole.size("k")]}
        b = replace(whole.b, scaling=whole.b.scaling and whole.b.scaling._replace(rows=1))
        self.contract = replace(whole, sizes=sizes, groups=tuple(groups.tolist()), b=b)
        self.arrays = {name: self.cut(name, array) for name, array in self.whole_arrays.items()}
        self.sources = {name: self.cut(name, array) for name, array in golden.sources.items()}

    def b_matrix(self, index: int) -> Mapping[str, Array]:
        """Return the sampled columns of one matrix of `b`, and their scales, by name."""
        return self._matrix(index).arrays

    def transposed_b_scales(self, index: int) -> Array:
        scales = self._matrix(index).transposed_scales
        assert scales is not None
        return scales

    def cut(self, name: str, array: Array) -> Array:
        """Return the part of a whole input that the sampled elements depend on."""
        if name == self.whole.b.name:
            return array.reshape(-1, *array.shape[-2:]).take(self._columns, axis=2)
        if name == self.whole.a.global_scale_name:
            return array.reshape(-1).take(self._rows // self.whole.size("m"))
        axes = self._axes.get(name, ("m", "k"))  # Only the scales of `a` are not listed.
        if axes == ("m",):
            return array.take(self._rows % len(array))
        if axes == ("n",):
            return array[self._columns]
        if "m" not in axes:
            return array
        rows = array.reshape(-1, array.shape[-1])[self._rows]
        return rows.take(self._columns, axis=1) if axes == ("m", "n") else rows

    def _matrix(self, index: int) -> _SampledMatrix:
        """Return one matrix. Most faults need those that the sampled rows meet, which are kept."""
        is_met = self.contract.groups[index] > 0
        return self._kept_matrix(index) if is_met else self._latest_matrix(index)

    def _cut_matrix(self, index: int) -> _SampledMatrix:
        b = self.whole.b
        whole = self._whole_b(index)
        arrays = {**whole, b.name: whole[b.name][:, self._columns]}
        if b.scaling is None:
            return _SampledMatrix(arrays, transposed_scales=None)
        scale_rows = self._columns // b.scaling.rows
        arrays[b.scale_name] = whole[b.scale_name][scale_rows]
        return _SampledMatrix(arrays, read_as_transposed(whole[b.scale_name])[scale_rows])


def read_as_transposed(scales: Array) -> Array:
    """Return what a kernel finds if it takes row-major matrices for column-major ones."""
    *leading, rows, columns = scales.shape
    return scales.reshape(*leading, columns, rows).swapaxes(-1, -2)
