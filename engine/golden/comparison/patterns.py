"""Where the bad elements lie, and rearrangements that would make a dump pass."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.numerics.layouts import NZ_ROWS, Layout


def as_matrices(array: Array) -> Array:
    rows, columns = (1, 1, *array.shape)[-2:]
    return array.reshape(math.prod(array.shape[:-2]), rows, columns)


def _span(first: int, last: int, noun: str) -> str:
    return f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"


def _tail(marks: Any) -> int | None:
    """Where the marks start, if they reach the end and leave the first half or a block clear."""
    found = np.flatnonzero(marks)
    if not len(found) or found[-1] < len(marks) - 1 - len(marks) // 100:
        return None
    first = int(found[0])
    return first if first and (2 * first >= len(marks) or first % 16 == 0) else None


def _last(first: int, size: int, noun: str) -> str:
    return f"the last {noun}{'s' * (size - first > 1)} ({_span(first, size - 1, noun)})"


def pattern(bad: Array, dump: Array) -> tuple[str, str | None]:
    """In words, and the cause that it points to, if any."""
    if not dump.any():
        return "the dump is all zero", "an output that was never written or copied back"
    matrices = as_matrices(bad)
    where, cause = _place(matrices.max(axis=0), "column" if bad.ndim > 1 else "element")
    used = np.flatnonzero(matrices.any(axis=(1, 2)))
    if len(used) < len(matrices):
        where += f", in {len(used):,} of {len(matrices):,} matrices from number {used[0]}"
    values = dump[bad]
    if len(values) > 1 and (np.isnan(values).all() or (values == values[0]).all()):
        where += f"; each is {values[0]}"
    return where, cause


def _place(bad: Array, noun: str) -> tuple[str, str | None]:
    height, width = bad.shape
    row_marks, column_marks = bad.any(axis=1), bad.any(axis=0)
    row, column = _tail(row_marks), _tail(column_marks)
    if np.count_nonzero(bad) == 1:
        return "a single element", None
    if row is not None and column is not None:
        where = f"one tile: {_last(row, height, 'row')} of {_last(column, width, noun)}"
        return where, "the corner tail block"
    if column is not None or row is not None:
        found = (column, width, noun) if column is not None else (row or 0, height, "row")
        return _last(*found), f"a tail block, from {found[2]} {found[0]}"
    row, column = _tail(bad[:, : width // 2].any(axis=1)), _tail(bad[: height // 2].any(axis=0))
    if row and column and not bad[:row, :column].any():
        where = f"{_last(row, height, 'row')} and {_last(column, width, noun)}"
        return where, "the tail blocks of both axes"
    rows, columns = np.flatnonzero(row_marks), np.flatnonzero(column_marks)
    area = (rows[-1] - rows[0] + 1) * (columns[-1] - columns[0] + 1)
    if 2 * area <= bad.size:
        spans = [_span(rows[0], rows[-1], "row")] * (height > 1) + [
            _span(columns[0], columns[-1], noun)
        ]
        return f"one tile: {', '.join(spans)}", None
    return ("nearly everywhere" if bad.mean() > 0.9 else "scattered"), None


def rearranged(spec: TensorSpec, dump: Array) -> Iterator[tuple[str, Array]]:
    """The dump's elements, had they been stored in another layout than the manifest's."""
    if dump.ndim < 2:
        return
    element, own = spec.format, spec.layout
    stored = own.arranged(dump, element).ravel()
    layouts = [Layout("nd", flag) for flag in (False, True)]
    layouts += [Layout("nz", flag, c0) for flag in (False, True) for c0 in (None, NZ_ROWS)]
    for elements in (stored, dump.ravel())[: 1 + (own != Layout())]:
        for layout in layouts:
            if math.prod(layout.stored_shape(dump.shape, element)) == elements.size:
                yield _cause(layout, spec), layout.logical(elements, dump.shape, element)


def _cause(layout: Layout, spec: TensorSpec) -> str:
    if layout.name == "nz":
        return f"a result still packed as {layout}, with C0 = {layout.columns(spec.format)}"
    return (
        "a transposed result"
        if layout.transposed
        else f"a plain ND result, in place of {spec.layout}"
    )
