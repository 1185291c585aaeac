"""Opens a user's table for one model, whether it is a plain table or another tool's file."""

from collections.abc import Collection
from pathlib import Path

from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.tables import RenamedTable, Table, open_table
from tilewright.models.declaration import Model
from tilewright.models.tool_files.reading import read_tool_file
from tilewright.models.tool_files.table import ToolTable
from tilewright.models.tool_files.text import TextFile
from tilewright.models.unmodelled import tiling_synonyms


def open_case_file(
    path: Path,
    model: Model,
    expected: Collection[str],
    mentioned: Collection[str] = (),
    given: Collection[str] = (),
) -> Table:
    """Open a file of cases, problems or timings.

    Args:
        path: The file.
        model: The model that is to cost its rows.
        expected: The columns whose values the caller parses itself.
        mentioned: The other names that a spec computes with.
        given: The inputs that a spec sets itself, so that the file need not supply them.
    """
    wanted = [name for name in expected if name not in given]

    def open_tool_file(encoding: str) -> Table | None:
        contents = read_tool_file(TextFile(path, encoding), model, mentioned)
        return ToolTable(contents, model, wanted) if contents else None

    table = open_table(path, expected, mentioned, open_tool_file)
    return with_tiling_names(table, model, wanted, kept=[*expected, *mentioned])


def with_tiling_names(
    table: Table, model: Model, wanted: Collection[str], kept: Collection[str] = ()
) -> Table:
    """Let a column such as `BLOCK_SIZE_M` supply a required tiling field that the table lacks.

    Only fields that are `wanted` are supplied, and a column in `wanted` or `kept` keeps its name.
    """
    names = table.schema.names
    missing = [name for name in model.required if name in wanted and name not in names]
    if not missing:
        return table

    others = [name for name in names if name not in wanted and name not in kept]
    sources: dict[str, str] = {}
    for name, field in tiling_synonyms(model, others).items():
        if field in missing and sources.setdefault(field, name) != name:
            raise InputError(
                f"{table.label}: both {quote(sources[field])} and {quote(name)} could be "
                f"{field!r}; rename one of them to it"
            )
    if not sources:
        return table
    return RenamedTable(table, {name: field for field, name in sources.items()})
