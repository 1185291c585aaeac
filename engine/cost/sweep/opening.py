"""Opening what a user names: a spec, a table of cases, or the place for the output."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tilewright.core.kinds import SHAPE
from tilewright.core.yaml_tree import from_python, parse_document, read_document
from tilewright.cost.space.spec import Spec, read_spec
from tilewright.cost.sweep.frames import to_table
from tilewright.datasets.errors import InputError
from tilewright.datasets.stores import Location, parse_location
from tilewright.datasets.tables import MemoryTable, Table, open_table
from tilewright.datasets.text import PathLike, canonical_name, user_path
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.registry import all_models, find_model


def output_path(out: PathLike, cases: Any, overwrite: bool) -> Location:
    if not os.fspath(out):
        raise InputError("the output's name is empty")
    path = parse_location(out)
    if isinstance(cases, str | os.PathLike):
        source = user_path(cases).resolve()
        if path.resolve() in (source, source.parent) and overwrite:
            raise InputError(f"{path}: writing here would replace the cases, {cases}")
    return path


def open_spec(
    spec: PathLike | Mapping[str, Any], chip: PathLike | None, searching: bool = False
) -> Spec:
    if isinstance(spec, Mapping):
        return read_spec(from_python(spec, "spec"), Path(), chip, searching)
    path = user_path(spec)
    if canonical_name(str(spec)) in [model.name for model in all_models()] and not path.is_file():
        raise InputError(f"{spec} is a model: give it a table with --cases, or name a spec file")
    return read_spec(parse_document(read_document(path), path), path.parent, chip, searching)


def open_cases(
    name: Any, cases: Any, chip: PathLike | None, searching: bool = False
) -> tuple[Table, Hardware]:
    """When `searching`, tiling columns mean nothing to the model."""
    if not isinstance(name, str) or name.lower().endswith((".yaml", ".yml")):
        raise InputError("--cases goes with a model's name; in a spec, use `problems`")
    model = find_model(name)
    is_path = isinstance(cases, str | os.PathLike)
    folder = user_path(cases).parent if is_path else Path()
    hardware = Hardware(model, chip_for(model, chip), folder)
    kinds = hardware.problem_kinds if searching else hardware.kinds
    return open_rows(cases, model, kinds), hardware


def open_rows(cases: Any, model: Model, expected: Collection[str]) -> Table:
    if isinstance(cases, str | os.PathLike):
        return open_table(user_path(cases), expected)
    shapes = [column.name for column in model.inputs if column.kind is SHAPE]
    return MemoryTable(to_table(cases, shapes), expected)
