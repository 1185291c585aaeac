"""Converts users' data frames to Arrow tables, and results to polars frames.

polars loads slowly and the command line seldom needs it, so it is imported only where it is used.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import is_constant, take, to_arrow, to_numpy
from tilewright.datasets.errors import InputError, first_line, quote

if TYPE_CHECKING:
    import polars as pl

_CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+>")
_SURROGATE = re.compile("[\ud800-\udfff]")


def to_table(cases: Any, shapes: Collection[str]) -> pa.Table:
    """Convert a polars or pandas frame, Arrow data, a dict of columns or a list of rows.

    `shapes` names the columns that hold shapes.
    """
    library = type(cases).__module__.partition(".")[0]
    if library == "polars" and hasattr(cases, "lazy"):
        return _from_polars(cases)
    if library == "pandas" and hasattr(cases, "columns"):
        return _from_pandas(cases)
    if isinstance(cases, Mapping):
        for name in shapes:
            _refuse_flat_shapes(name, cases.get(name))
        return _from_columns(cases)
    if isinstance(cases, list | tuple) and all(isinstance(row, Mapping) for row in cases):
        names = dict.fromkeys(name for row in cases for name in row)
        return _from_columns({name: [row.get(name) for row in cases] for name in names})
    try:
        return pa.table(cases)
    except _CONVERSION_ERRORS:
        raise InputError(
            f"cases: expected a data frame, an Arrow table, a dict of columns or a path, "
            f"not {quote(type(cases).__name__)}"
        ) from None


def to_plain_arrow(frame: "pl.DataFrame") -> pa.Table:
    """Return a frame in the Arrow types that every reader knows, which exclude string views."""
    import polars as pl

    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def _from_polars(cases: "pl.DataFrame | pl.LazyFrame") -> pa.Table:
    import polars as pl

    frame = cases if isinstance(cases, pl.DataFrame) else cases.collect()
    return pa.table([_from_series(series.name, series) for series in frame], frame.columns)


def _from_series(name: str, series: "pl.Series") -> pa.Array | pa.ChunkedArray:
    import polars as pl

    if series.dtype == pl.Object:  # Arrow would be given the objects' addresses.
        return _to_column(name, series.to_list())
    try:
        # At the newest level, polars hands text over without a copy.
        return series.to_arrow(compat_level=pl.CompatLevel.newest())
    except _CONVERSION_ERRORS:
        raise InputError(f"cases, column {name!r}: Arrow has no type for {series.dtype}") from None


def _from_pandas(cases: Any) -> pa.Table:
    """Convert a pandas frame. An index that has a name becomes a column."""
    frame = cases.reset_index() if any(cases.index.names) else cases
    columns = [_to_column(str(name), values) for name, values in frame.items()]
    return pa.table(columns, [str(name) for name in frame.columns])


def _refuse_flat_shapes(name: str, values: Any) -> None:
    """Refuse `[64, 1]`, which could be one shape for every row or two shapes of rank 1."""
    if isinstance(values, list | tuple) and len(values) > 1 and isinstance(values[0], int):
        raise InputError(
            f"cases, column {name!r}: {quote(values)} is ambiguous; "
            "write a column of shapes as a list of lists"
        )


def _from_columns(given: Mapping[Any, Any]) -> pa.Table:
    """Convert a dict of columns. A single value in place of a column stands for every row."""
    columns = {str(name): _to_column(str(name), values) for name, values in given.items()}
    lengths = {str(name): len(columns[str(name)]) for name in given if _is_column(given[name])}
    if len(set(lengths.values())) > 1:
        described = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"cases: the columns differ in length: {described}")
    rows = max(lengths.values(), default=1)
    for name in columns.keys() - lengths.keys():
        columns[name] = _repeat(columns[name], rows)
    return pa.table(columns)


def _repeat(value: pa.Array, rows: int) -> pa.Array:
    if value.type == pa.string():  # As a label, the text is stored and parsed only once.
        value = value.dictionary_encode()
    return take(value, to_arrow(np.zeros(rows, np.int8)))


def _is_column(values: Any) -> bool:
    if isinstance(values, str | bytes | type | np.dtype):
        return False
    return hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0


def _to_column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    """Convert a sequence to an Arrow array, or a single value to an array of length 1."""
    _require_utf8(name, name)
    if type(values).__module__.startswith("polars.series"):
        return _from_series(name, values)
    if not _is_column(values):
        values = [values.item() if isinstance(values, np.generic | np.ndarray) else values]
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.size:
        return pa.FixedSizeListArray.from_arrays(_to_column(name, values.ravel()), values.shape[1])
    try:
        return values.to_arrow() if hasattr(values, "to_arrow") else pa.array(values)
    except _CONVERSION_ERRORS as error:
        if not isinstance(values, Sequence) and not hasattr(values, "tolist"):
            raise InputError(f"cases, column {name!r}: {first_line(error)}") from None
    # The values are of mixed types or past 64 bits. As text, each is read or refused on its own.
    items = values.tolist() if hasattr(values, "tolist") else values
    return pa.array([None if item is None else _to_text(name, item) for item in items], pa.string())


def _to_text(name: str, item: object) -> str:
    text = str(item)
    if _ADDRESS.search(text) and not isinstance(item, str):
        raise InputError(
            f"cases, column {name!r}: a value of type {type(item).__name__} cannot be stored; "
            "convert the column to text, or drop it"
        )
    _require_utf8(name, text)
    return text


def _require_utf8(name: str, text: str) -> None:
    if _SURROGATE.search(text):
        raise InputError(
            f"cases, column {name!r}: {quote(text)} is not valid Unicode (a lone surrogate)"
        )


def to_polars(table: pa.Table) -> "pl.DataFrame":
    import polars as pl

    columns = zip(table.column_names, table.columns, strict=True)
    return pl.DataFrame([_to_series(column).alias(name) for name, column in columns])


def _to_series(column: pa.ChunkedArray) -> "pl.Series":
    import polars as pl

    # polars recodes labels row by row, which is wasted where `status` or `dtype` has only one.
    has_one_label = _has_one_label(column)
    series = pl.from_arrow(column.slice(0, 1) if has_one_label else column, rechunk=False)
    assert isinstance(series, pl.Series)
    return series.new_from_index(0, len(column)) if has_one_label else series


def _has_one_label(column: pa.ChunkedArray) -> bool:
    if not pa.types.is_dictionary(column.type) or column.null_count or not len(column):
        return False
    return all(
        is_constant(to_numpy(chunk.indices)) and chunk[0].as_py() == column[0].as_py()
        for chunk in column.chunks
        if len(chunk)
    )


def restore_enums(result: "pl.DataFrame", cases: Any, read: Collection[str]) -> "pl.DataFrame":
    """Restore the Enum type, which Arrow loses, of each column that is only copied from `cases`.

    `read` names the columns that the model reads or writes. They keep their new types.
    """
    import polars as pl

    if not isinstance(cases, pl.DataFrame | pl.LazyFrame):
        return result
    for name, dtype in cases.collect_schema().items():
        if isinstance(dtype, pl.Enum) and name not in read and name in result.columns:
            result = result.with_columns(pl.col(name).cast(pl.String).cast(dtype))
    return result
