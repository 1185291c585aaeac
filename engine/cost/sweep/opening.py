"""Opens what a user names in a call: a spec, a table of cases, or the output's location."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tilewright.core.kinds import SHAPE
from tilewright.core.yaml_tree import from_python, parse_document, read_document
from tilewright.cost.space.spec import Spec, read_spec
from tilewright.cost.sweep.frames import to_table
from tilewright.datasets import single_file
from tilewright.datasets.errors import InputError
from tilewright.datasets.stores import Location, RemotePath, parse_location
from tilewright.datasets.tables import MemoryTable, Table
from tilewright.datasets.text import PathLike, canonical_name, user_path
from tilewright.models.case_tables import open_case_file, with_tiling_names
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.registry import all_models, find_model

_UNWRITABLE_SUFFIXES = (
    *(".arrow", ".feather", ".json", ".jsonl"),
    *(".ndjson", ".tsv", ".xlsx", ".yaml"),
)
"""An output with one of these suffixes is surely meant as a file, so it is not made a folder."""


def output_path(out: PathLike, cases: Any, overwrite: bool) -> Location:
    """Parse the output's location, and refuse to overwrite the cases with their own results."""
    if not os.fspath(out):
        raise InputError("the output's name is empty")
    path = parse_location(out)
    if overwrite and isinstance(cases, str | os.PathLike):
        cases_path = user_path(cases).resolve()
        if path.resolve() in (cases_path, cases_path.parent):
            raise InputError(f"{path}: writing here would replace the cases, {cases}")
    return path


def is_single_file(path: Location) -> bool:
    """Return whether an output is one file and not a folder, and refuse a file we cannot write."""
    if isinstance(path, RemotePath):
        if path.suffix.lower() in (*_UNWRITABLE_SUFFIXES, *single_file.SUFFIXES):
            raise InputError(f"{path}: an object store takes a folder of parts, not a single file")
        return False
    if os.path.isdir(path):  # noqa: PTH112 - `Path.is_dir` raises an error for some bad paths.
        return False
    suffix = path.suffix.lower()
    if suffix in _UNWRITABLE_SUFFIXES:
        raise InputError(f"{path}: cannot write {suffix}; name a folder, a .parquet or a .csv file")
    return suffix in single_file.SUFFIXES


def open_spec(
    spec: PathLike | Mapping[str, Any], chip: PathLike | None, searching: bool = False
) -> Spec:
    """Read a spec from a file or a dict. `read_spec` describes `chip` and `searching`."""
    if isinstance(spec, Mapping):
        return read_spec(from_python(spec, "spec"), Path(), chip, searching)
    path = user_path(spec)
    model_names = [model.name for model in all_models()]
    if canonical_name(str(spec)) in model_names and not path.is_file():
        raise InputError(f"{spec} is a model: give it a table with --cases, or name a spec file")
    return read_spec(parse_document(read_document(path), path), path.parent, chip, searching)


def open_cases(
    name: Any, cases: Any, chip: PathLike | None, searching: bool = False
) -> tuple[Table, Hardware]:
    """Open a table of cases for the model with this name, and load the model's default chip.

    When `searching`, the search chooses the tiling, so the table's tiling columns are not inputs.
    """
    if not isinstance(name, str) or name.lower().endswith((".yaml", ".yml")):
        raise InputError("--cases goes with a model's name; in a spec, use `problems`")
    model = find_model(name)
    folder = user_path(cases).parent if isinstance(cases, str | os.PathLike) else Path()
    hardware = Hardware(model, chip_for(model, chip), folder, is_chosen=chip is not None)
    kinds = hardware.problem_kinds if searching else hardware.kinds
    return open_rows(cases, model, kinds), hardware


def open_rows(cases: Any, model: Model, expected: Collection[str]) -> Table:
    """Open a file or an object in memory as a table. `expected` names the columns to look for."""
    if isinstance(cases, str | os.PathLike):
        return open_case_file(user_path(cases), model, expected)
    shapes = [column.name for column in model.inputs if column.kind is SHAPE]
    return with_tiling_names(MemoryTable(to_table(cases, shapes), expected), model, expected)
