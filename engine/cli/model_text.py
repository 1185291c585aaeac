"""Formats what the `models` command prints."""

from collections.abc import Iterable

from tilewright.core.text_layout import cell, table
from tilewright.kernels.arithmetic import ABSENT
from tilewright.models.declaration import Column, Input, Model, UsualInput
from tilewright.models.doc_table import doc_table, paragraph
from tilewright.models.registry import all_models, find_model, load_entry_points


def model_list() -> str:
    """Return one line for each model."""
    load_entry_points()
    rows = [("model", "chip", "predicts")]
    rows += [(model.name, model.chip, model.summary) for model in all_models()]
    hint = "Run `tilewright models MODEL` for a model's inputs, hardware parameters and outputs."
    return f"{table(rows)}\n\n{hint}"


def model_details(name: str) -> str:
    """Return a model's columns and statuses, in titled sections."""
    model = find_model(name)
    problem_inputs = [column for column in model.inputs if column.name not in model.tiling_fields]
    tiling_inputs = [column for column in model.inputs if column.name in model.tiling_fields]
    overridable = [parameter for parameter in model.parameters if parameter.overridable]
    fitted = [parameter.name for parameter in model.parameters if parameter.fit]

    sections = {
        "Inputs": _column_table(problem_inputs),
        "Tiling inputs, which `best` chooses": _column_table(tiling_inputs),
        "Outputs": _column_table(model.outputs),
        "Hardware parameters, which come from the chip unless you set them": _column_table(
            overridable
        ),
        "Hardware parameters that `calibrate` fits": paragraph(", ".join(fitted)),
        "Statuses, which name the rule that a row breaks if it is not ok": doc_table(
            model.statuses.items()
        ),
    }
    blocks = [f"{title}\n{text}" for title, text in sections.items() if text]
    return "\n\n".join([_introduction(model), *blocks])


def _introduction(model: Model) -> str:
    return (
        f"{model.name}: {model.summary}.\n"
        f"This is version {model.version}. Its default chip is {model.chip}, "
        f"and `best` minimises {model.objective}."
    )


def _column_table(columns: Iterable[Column]) -> str:
    rows = [
        (column.name, column.kind.name, column.unit, column_meaning(column)) for column in columns
    ]
    return doc_table([("name", "type", "unit", "meaning"), *rows]) if rows else ""


def column_meaning(column: Column) -> str:
    """Return a column's doc. For an input that may be left out, add what it then is."""
    if not isinstance(column, Input):
        return column.doc
    if isinstance(column, UsualInput):
        return f"{column.doc} (NAME=VALUE words assume {cell(column.usual)})"
    if column.like:
        return f"{column.doc} (default: {column.like})"
    if column.default is None or column.default == ABSENT:
        return column.doc
    return f"{column.doc} (default: {cell(column.default)})"
