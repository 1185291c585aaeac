"""Cuts a matmul down to some rows and columns of its output, so that it is quick to run again."""

from dataclasses import replace

import numpy as np

from tilewright.cases.data import GoldenData
from tilewright.datasets.arrays import Array
from tilewright.matmul.contract import Contract


class SampledMatmul:
    """The product of some rows of `a` and some columns of `b`.

    It is always a grouped product: the matrices of a batch become its groups.
    """

    def __init__(self, whole: Contract, golden: GoldenData, rows: Array, columns: Array) -> None:
        """`rows` is ascending, and is numbered through the whole batch."""
        self.whole = whole
        self.whole_arrays = {name: each.values for name, each in golden.input_tensors.items()}
        self._rows = rows
        self._columns = columns
        self._axes = {tensor.name: tensor.axes for tensor in whole.inputs}

        row_ends = np.cumsum(whole.groups or [whole.size("m")] * whole.size("batch"))
        groups = np.diff(rows.searchsorted(row_ends), prepend=0)
        sizes = {"m": [len(rows)], "n": [len(columns)], "k": [whole.size("k")]}
        self.contract = replace(whole, sizes=sizes, groups=tuple(groups.tolist()))
        self.arrays = {name: self.cut(name, array) for name, array in self.whole_arrays.items()}
        self.sources = {name: self.cut(name, array) for name, array in golden.sources.items()}

    def cut(self, name: str, array: Array) -> Array:
        """Return the part of an input that the sampled elements depend on."""
        if name == self.whole.b.name:
            return array.reshape(-1, *array.shape[-2:]).take(self._columns, axis=2)
        if name == self.whole.b.scale_name:
            return array.reshape(-1, *array.shape[-2:]).take(self._columns, axis=1)
        axes = self._axes.get(name, ("m", "k"))  # Only the MX scales of `a` are not listed.
        if axes == ("m",):
            return array.take(self._rows % len(array))
        if axes == ("n",):
            return array[self._columns]
        if "m" not in axes:
            return array
        rows = array.reshape(-1, array.shape[-1])[self._rows]
        return rows.take(self._columns, axis=1) if axes == ("m", "n") else rows
