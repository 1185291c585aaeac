"""Loads the table that a spec's `problems` names as a dimension of its space."""

from collections.abc import Mapping

import pyarrow as pa

from tilewright.core.kinds import Kind
from tilewright.cost.space.axes import MAX_PROBLEMS, ListedDimension, list_problems
from tilewright.datasets.arrays import is_text
from tilewright.datasets.errors import InputError
from tilewright.datasets.tables import Table


def load_problems(table: Table, kinds: Mapping[str, Kind], required: list[str]) -> ListedDimension:
    """Load a table in the form that a spec's expressions can use."""
    if not 0 < table.rows <= MAX_PROBLEMS:
        raise InputError(
            f"{table.label}: the table has {table.rows:,} rows, but `problems` takes 1 to "
            f"{MAX_PROBLEMS:,}"
        )
    problems = list_problems(table, kinds, required)
    for name, column in problems.columns.items():
        if is_text(column.type):  # Expressions compare text only in the form of labels.
            problems.columns[name] = column.cast(pa.string()).dictionary_encode()
    return problems
