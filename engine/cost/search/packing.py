"""Packs a block's columns into the arrays that a search loop takes.

`kernels/cells.py` describes the layout, and reads it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilewright.core.kinds import Choice
from tilewright.cost.codegen.search_loop import Nest
from tilewright.cost.space.axes import ListedDimension, SteppedDimension
from tilewright.datasets.arrays import Array, is_constant, list_offsets, to_numpy
from tilewright.datasets.columns import Block
from tilewright.kernels.cells import DEFAULT, LISTED, STEPPED
from tilewright.models.binding import ModelBinding
from tilewright.runtime.loops import read_only


class SearchAxis(NamedTuple):
    """One of a search's nested loops.

    An axis that has neither `values` nor `is_default` takes the single value in its row.
    """

    name: str
    values: SteppedDimension | ListedDimension | None = None
    """The values that the spec gives."""
    is_default: bool = False
    """Whether the axis takes the values that the model gives for each problem."""


class _RangeColumns(NamedTuple):
    """The fields of `cells.LoopRange`, each with one value for all rows or a value for each."""

    source: int
    first: Array | int
    step: int
    size: Array
    rises: bool


def table_names(binding: ModelBinding) -> tuple[str, ...]:
    """Return the hardware parameters whose value is a whole table instead of one number."""
    return tuple(name for name, table in binding.tables.items() if table.ndim > 1)


def pack(
    nest: Nest,
    binding: ModelBinding,
    block: Block,
    axes: Sequence[SearchAxis] = (),
    axis_sizes: Sequence[Array] = (),
) -> list[Array]:
    """Return the arrays that `nest.array_names` names.

    `axis_sizes` holds each axis's number of values, either for each row or once for all rows.
    """
    slots = binding.slots(block)
    chip_slots = slots[:1] if is_constant(slots) else slots

    def values_of(name: str) -> Array:
        if name in nest.tables:
            return chip_slots
        used_slots = slots if name in block.columns else chip_slots
        return binding.any_values(nest.model.arguments[name], block, used_slots)

    columns: list[Array | int] = [values_of(name) for name in nest.cells]
    listed_values: list[Array] = []
    for axis, size in zip(axes, axis_sizes, strict=True):
        given = axis.values
        if isinstance(given, ListedDimension):
            words = _listed_words(nest, given)
            offset = sum(map(len, listed_values))
            listed_values.append(words)
            rises = bool(words[0] > 0 and (np.diff(words) >= 0).all())
            columns += _RangeColumns(LISTED, first=offset, step=0, size=size, rises=rises)
        elif isinstance(given, SteppedDimension):
            rises = given.first > 0 and given.step > 0
            columns += _RangeColumns(STEPPED, given.first, given.step, size=size, rises=rises)
        elif axis.is_default:
            columns += _RangeColumns(DEFAULT, first=0, step=0, size=size, rises=True)
        else:
            own_value = values_of(axis.name)
            columns += _RangeColumns(STEPPED, first=own_value, step=0, size=size, rises=False)

    arrays = _words_and_places(listed_values, columns)
    arrays += [binding.tables[name] for name in nest.tables]
    for name in nest.shapes:
        shapes = block.arrow(name)
        arrays += [to_numpy(shapes.values), list_offsets(shapes)]
    return [read_only(array) for array in arrays]


def _words_and_places(listed_values: list[Array], columns: list[Array | int]) -> list[Array]:
    """Return `words`, which holds the lists and then the columns, and its index `places`."""
    parts = [_as_words(np.atleast_1d(column)) for column in columns]
    lengths = np.array([len(part) for part in parts])
    offsets = sum(map(len, listed_values)) + np.cumsum(lengths) - lengths
    row_masks = np.where(lengths > 1, -1, 0)
    return [np.concatenate([*listed_values, *parts]), np.stack([offsets, row_masks], axis=1)]


def _as_words(values: Array) -> Array:
    if values.dtype == np.float64:
        return values.view(np.int64)
    return values.astype(np.int64, copy=False)


def _listed_words(nest: Nest, axis: ListedDimension) -> Array:
    (name,) = axis.names
    column = axis.columns[name]
    is_label = isinstance(nest.model.arguments[name].kind, Choice)
    return _as_words(to_numpy(column.indices if is_label else column))
