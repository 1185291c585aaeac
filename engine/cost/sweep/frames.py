"""Users' data frames as Arrow tables, and results as polars frames."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import is_constant, take, to_arrow, to_numpy
from tilewright.datasets.errors import InputError, first_line, quote

if TYPE_CHECKING:
    import polars as pl

_MISFITS = (pa.ArrowException, OverflowError, TypeError, ValueError)


def to_table(cases: Any, shapes: Collection[str]) -> pa.Table:
    """From polars, pandas, Arrow, a dict of columns or a list of rows. `shapes` names columns."""
    library = type(cases).__module__.partition(".")[0]
    if library == "polars" and hasattr(cases, "lazy"):
        import polars as pl

        frame = cases if isinstance(cases, pl.DataFrame) else cases.collect()
        level = pl.CompatLevel.newest()  # hands text over without a copy
        try:
            return pa.table(
                [series.to_arrow(compat_level=level) for series in frame], frame.columns
            )
        except _MISFITS as error:
            raise InputError(f"cases: a column has no Arrow type: {first_line(error)}") from None
    if library == "pandas" and hasattr(cases, "columns"):
        frame = cases.reset_index() if any(cases.index.names) else cases
        columns = [_column(str(name), values) for name, values in frame.items()]
        return pa.table(columns, [str(name) for name in frame.columns])
    if isinstance(cases, Mapping):
        for name in shapes:
            values = cases.get(name)
            if isinstance(values, list | tuple) and values[1:] and isinstance(values[0], int):
                problem = f"{quote(values)} is ambiguous: a column of shapes is a list of lists"
                raise InputError(f"cases, column {name!r}: {problem}")
        return _from_columns(cases)
    if isinstance(cases, list | tuple) and all(isinstance(row, Mapping) for row in cases):
        names = dict.fromkeys(name for row in cases for name in row)
        return _from_columns({name: [row.get(name) for row in cases] for name in names})
    try:
        return pa.table(cases)
    except _MISFITS:
        raise InputError(
            f"cases: expected a data frame, an Arrow table, a dict of columns or a path, "
            f"not {quote(type(cases).__name__)}"
        ) from None


def _from_columns(given: Mapping[Any, Any]) -> pa.Table:
    """One value in place of a column stands for every row."""
    columns = {str(name): _column(str(name), values) for name, values in given.items()}
    lengths = {str(name): len(columns[str(name)]) for name in given if _is_column(given[name])}
    if len(set(lengths.values())) > 1:
        described = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"cases: the columns differ in length: {described}")
    rows = max(lengths.values(), default=1)
    for name in columns.keys() - lengths.keys():
        value = columns[name]
        value = value.dictionary_encode() if value.type == pa.string() else value
        columns[name] = take(value, to_arrow(np.zeros(rows, np.int8)))
    return pa.table(columns)


def _is_column(values: Any) -> bool:
    if isinstance(values, str | bytes | type | np.dtype):
        return False
    return hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0


def _column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    if not _is_column(values):
        values = [values.item() if isinstance(values, np.generic | np.ndarray) else values]
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.size:
        return pa.FixedSizeListArray.from_arrays(_column(name, values.ravel()), values.shape[1])
    try:
        return values.to_arrow() if hasattr(values, "to_arrow") else pa.array(values)
    except _MISFITS as error:
        if not isinstance(values, Sequence) and not hasattr(values, "tolist"):
            raise InputError(f"cases, column {name!r}: {first_line(error)}") from None
    # Mixed values, or integers past 64 bits. As text, each is read or refused by its own row.
    items = values.tolist() if hasattr(values, "tolist") else values
    return pa.array([None if item is None else str(item) for item in items], pa.string())


def to_polars(table: pa.Table) -> "pl.DataFrame":
    import polars as pl

    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        # polars recodes labels row by row, and `status` and `dtype` often have only one.
        one_label = _has_one_label(column)
        series = pl.from_arrow(column.slice(0, 1) if one_label else column, rechunk=False)
        assert isinstance(series, pl.Series)
        columns.append((series.new_from_index(0, len(table)) if one_label else series).alias(name))
    return pl.DataFrame(columns)


def with_enums(result: "pl.DataFrame", cases: Any, read: Collection[str]) -> "pl.DataFrame":
    """Arrow turns an Enum that only passes through into plain labels, so put its order back."""
    import polars as pl

    schema = cases.collect_schema() if isinstance(cases, pl.DataFrame | pl.LazyFrame) else {}
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Enum) and name not in read and name in result.columns:
            result = result.with_columns(pl.col(name).cast(pl.String).cast(dtype))
    return result


def _has_one_label(column: pa.ChunkedArray) -> bool:
    if not pa.types.is_dictionary(column.type) or column.null_count or not len(column):
        return False
    return all(
        is_constant(to_numpy(chunk.indices)) and chunk[0].as_py() == column[0].as_py()
        for chunk in column.chunks
        if len(chunk)
    )
