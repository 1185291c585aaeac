"""Matches the columns of a user's table of cases to the columns of a model.

A column that the model does not know *passes through*: it is copied to the result unchanged.
"""

import re
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from tilewright.core.kinds import Kind, require_values
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import InputError, nearest, quote, warn
from tilewright.datasets.tables import Batch, Table
from tilewright.models.declaration import Model
from tilewright.models.tool_files.table import ToolTable

# These say how alike two names must be, from 0 to 1, for one to be suggested for the other. A
# warning needs the closer match, because a column that passes through is usually intended.
_MIN_LIKENESS_IN_ERROR = 0.6
_MIN_LIKENESS_IN_WARNING = 0.8


def read_columns(
    batch: Batch, kinds: Mapping[str, Kind], required: Collection[str]
) -> dict[str, pa.Array]:
    """Return every column of a batch, converting those that are named in `kinds`.

    An unreadable value, or a blank in a `required` column, raises an InputError that gives its row.
    """
    columns = {}
    for name, chunks in zip(batch.data.column_names, batch.data.columns, strict=True):
        column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        try:
            if name in kinds:
                column = kinds[name].read(column, batch.table.dot_is_decimal)
            if name in required:
                require_values(column)
        except BadValue as error:
            raise InputError(f"{batch.locate(error.index, name)}: {error}") from None
        columns[name] = column
    return columns


def check_columns(
    table: Table, model: Model, known: Collection[str], required: Collection[str]
) -> None:
    """Refuse a table that lacks a required column, and warn of names that look misspelt."""
    if isinstance(table, ToolTable):
        table.require(required)
    names = table.schema.names
    model_names = {*known, *model.results, *model.tiling_fields}
    unrecognised = [name for name in names if name not in model_names]
    for name in required:
        if name not in names:
            message = (
                f"{table.label}: no column {name!r} ({model.name} needs {', '.join(required)})"
            )
            similar = nearest(name, unrecognised, _MIN_LIKENESS_IN_ERROR)
            if similar:
                message += f"; is {quote(similar)} meant to be it?"
            raise InputError(message)
    warn_of_near_misses(table.label, unrecognised, names, known)


def warn_of_near_misses(
    label: str, unrecognised: Collection[str], present: Collection[str], known: Collection[str]
) -> None:
    """Warn of each unrecognised column whose name is close to that of an absent, known column.

    This cannot be an error, because a column of any name may pass through.
    """
    absent = [name for name in known if name not in present]
    for name in unrecognised:
        if name in known:
            continue
        intended = nearest(_strip_unit(name), absent, _MIN_LIKENESS_IN_WARNING)
        if intended:
            warn(f"{label}: column {quote(name)} has no effect; did you mean {intended!r}?")


def _strip_unit(name: str) -> str:
    """Remove a bracketed unit from a name such as "frequency (GHz)"."""
    return re.split(r"[(\[]", name)[0].strip()


def stored_names(names: Sequence[str], results: Collection[str]) -> dict[str, str]:
    """Return the name under which each of the user's columns is stored.

    A column that has the name of a result gains the suffix `_input`, repeatedly if that is taken.
    """
    taken = {*names, *results}
    stored = {}
    for name in names:
        stored_name = name
        if name in results:
            while stored_name in taken:
                stored_name += "_input"
            taken.add(stored_name)
        stored[name] = stored_name
    return stored
