"""Matching the columns of a user's table to a model's."""

import re
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from tilewright.core.kinds import Kind, require_values
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import InputError, nearest, quote, warn
from tilewright.datasets.tables import Batch, Table
from tilewright.models.declaration import Model

_ALIKE = 0.8


def read_columns(
    batch: Batch, kinds: Mapping[str, Kind], required: Collection[str]
) -> dict[str, pa.Array]:
    """Every column: those in `kinds` as that kind, and the others as they are."""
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
    names, ours = table.schema.names, {*known, *model.results, *model.tiling_fields}
    spare = [name for name in names if name not in ours]
    for name in required:
        if name not in names:
            similar = nearest(name, spare, likeness=0.6)
            hint = f"; is {quote(similar)} meant to be it?" if similar else ""
            needs = f"{model.name} needs {', '.join(required)}"
            raise InputError(f"{table.label}: no column {name!r} ({needs}){hint}")
    warn_of_near_misses(table.label, spare, names, known)


def warn_of_near_misses(
    label: str, spare: Collection[str], given: Collection[str], known: Collection[str]
) -> None:
    """Any column may pass through, so a slip in an optional one's name can only be pointed out."""
    absent = [name for name in known if name not in given]
    for name in spare:
        if name not in known and (meant := nearest(_without_unit(name), absent, _ALIKE)):
            warn(f"{label}: column {quote(name)} has no effect; did you mean {meant!r}?")


def _without_unit(name: str) -> str:
    return re.split(r"[(\[]", name)[0].strip()


def stored_names(names: Sequence[str], results: Collection[str]) -> dict[str, str]:
    """A column that has a result's name is kept as NAME_input."""
    taken = {*names, *results}
    stored = {}
    for name in names:
        stored[name] = name
        if name in results:
            while stored[name] in taken:
                stored[name] += "_input"
            taken.add(stored[name])
    return stored
