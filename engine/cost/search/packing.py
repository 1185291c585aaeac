"""A block's columns as the arrays that a search loop takes. `kernels/cells.py` reads them."""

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
    """One of the nested loops. One with neither values nor `is_default` takes its row's value."""

    name: str
    values: SteppedDimension | ListedDimension | None = None
    is_default: bool = False


def as_words(values: Array) -> Array:
    return (
        values.view(np.int64) if values.dtype == np.float64 else values.astype(np.int64, copy=False)
    )


def table_names(binding: ModelBinding) -> tuple[str, ...]:
    return tuple(name for name, table in binding.tables.items() if table.ndim > 1)


def pack(
    nest: Nest,
    binding: ModelBinding,
    block: Block,
    axes: Sequence[SearchAxis] = (),
    sizes: Sequence[Array] = (),
) -> list[Array]:
    """`sizes` has each axis's number of values, for each row."""
    slots = binding.slots(block)
    chip_slots = slots[:1] if is_constant(slots) else slots

    def values(name: str) -> Array:
        if name in nest.tables:
            return chip_slots
        these = slots if name in block.columns else chip_slots
        return binding.any_values(nest.model.arguments[name], block, these)

    columns: list[Array | int] = [values(name) for name in nest.cells]
    lists, offset = [], 0
    for axis, size in zip(axes, sizes, strict=True):
        given = axis.values
        if isinstance(given, ListedDimension):
            lists.append(listed := _listed_words(nest, given))
            rises = listed[0] > 0 and (np.diff(listed) >= 0).all()
            columns += [LISTED, offset, 0, size, int(rises)]
            offset += len(listed)
        elif isinstance(given, SteppedDimension):
            columns += [
                STEPPED,
                given.first,
                given.step,
                size,
                int(min(given.first, given.step) > 0),
            ]
        elif axis.is_default:
            columns += [DEFAULT, 0, 0, size, 1]
        else:
            columns += [STEPPED, values(axis.name), 0, size, 0]

    parts = [as_words(np.atleast_1d(column)) for column in columns]
    lengths = np.array([len(part) for part in parts])
    places = np.stack([offset + np.cumsum(lengths) - lengths, np.where(lengths > 1, -1, 0)], axis=1)
    arrays = [np.concatenate([*lists, *parts]), places]
    arrays += [binding.tables[name] for name in nest.tables]
    for shapes in map(block.arrow, nest.shapes):
        arrays += [to_numpy(shapes.values), list_offsets(shapes)]
    return list(map(read_only, arrays))


def _listed_words(nest: Nest, axis: ListedDimension) -> Array:
    ((name, column),) = axis.columns.items()
    is_label = isinstance(nest.model.arguments[name].kind, Choice)
    return as_words(to_numpy(column.indices if is_label else column))
