"""The index of a folder of cases: a Parquet file with one row for each case folder beside it."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.cases import folder
from tilewright.cases.data import GoldenData
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line, quote, reading
from tilewright.models.cases import stored_names

INDEX_FILE = "index.parquet"
FORMAT = "tilewright cases"
FORMAT_VERSION = 1
_METADATA_KEY = b"tilewright.cases"
_CASE_NAME = re.compile(r"case-\d{5,}")

IndexRow = dict[str, Any]
"""One row of the index, by column name. The columns depend on the program."""


def case_name(number: int) -> str:
    return f"case-{number:05}"


def write_index(path: Path, index: pa.Table) -> None:
    metadata = json.dumps({"format": FORMAT, "version": FORMAT_VERSION})
    pq.write_table(index.replace_schema_metadata({_METADATA_KEY: metadata}), path)


def read_index(path: Path) -> pa.Table:
    """Return an index, having checked its version and that no case names a path outside it."""
    try:
        with reading(path), pa.OSFile(str(path)) as file:
            index = pq.read_table(file)
        metadata = index.schema.metadata or {}
        version = json.loads(metadata[_METADATA_KEY])["version"]
        bad_names = [name for name in index["case"].to_pylist() if not _CASE_NAME.fullmatch(name)]
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"{path}: not an index of cases ({first_line(error)})") from None

    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: this release reads format version {FORMAT_VERSION}, not {quote(version)}"
        )
    if bad_names:
        raise InputError(f"{path}: damaged: {quote(bad_names[0])} is not a name like case-00000")
    return index


def owned_files(path: Path) -> list[Path]:
    """Return the files that tilewright wrote in a folder, whether it holds cases or one golden."""
    try:
        index = read_index(path / INDEX_FILE)
    except InputError:
        return folder.golden_files(path)
    files = [path / INDEX_FILE]
    for name in index["case"].to_pylist():
        files += folder.golden_files(path / name)
    return files


def golden_columns(
    golden: GoldenData, manifest: Mapping[str, Any], with_tensors: bool = True
) -> IndexRow:
    """Return the columns of the index that describe a golden.

    `with_tensors` adds the dtype and the SHA-256 of each input and output.
    """
    row: IndexRow = {"seed": manifest["seed"], "profile": manifest["profile"]}
    if with_tensors:
        for name, entry in manifest["tensors"].items():
            if entry["role"] != "intermediate":
                row[f"{name}_dtype"] = entry["dtype"]
                row[f"{name}_sha256"] = entry["sha256"]

    values = _concatenate(output.values for output in golden.output_tensors.values())
    radii = _concatenate(golden.tolerance.values())
    finite_values = values[np.isfinite(values)]
    finite_radii = radii[np.isfinite(radii)]
    return row | {
        "elements": values.size,
        "min_value": finite_values.min() if finite_values.size else None,
        "max_value": finite_values.max() if finite_values.size else None,
        "nonfinite": values.size - finite_values.size,
        "median_tolerance": np.median(finite_radii) if finite_radii.size else None,
        "max_tolerance": finite_radii.max() if finite_radii.size else None,
        "undecided": radii.size - finite_radii.size,
        "cautions": " ".join(golden.cautions()),
    }


def _concatenate(arrays: Iterable[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays]).astype(float)


def build_index(rows: Iterable[IndexRow], others: Mapping[str, pa.Array]) -> pa.Table:
    """Build the index from its rows. `others` are the user's own columns, which follow `case`."""
    rows = list(rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = {}
    for name in names:
        column = pa.array([row.get(name) for row in rows])
        # Arrow cannot infer the type of a statistic that is missing from every row.
        columns[name] = column.cast(pa.float64()) if pa.types.is_null(column.type) else column

    new_names = stored_names(list(others), names)
    user_columns = {new_names[name]: _storable(column) for name, column in others.items()}
    return pa.table({"case": columns["case"], **user_columns, **columns})


def _storable(column: pa.Array) -> pa.Array:
    """Convert a dictionary of string views, as polars exports it, to a type that Parquet takes."""
    if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
        labels = column.dictionary.cast(pa.string())
        return pa.DictionaryArray.from_arrays(column.indices, labels)
    return column
