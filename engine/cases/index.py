"""The Parquet index of a folder of cases."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.cases import folder
from tilewright.cases.golden import Golden
from tilewright.datasets.errors import InputError, first_line, reading
from tilewright.models.cases import stored_names

INDEX = "index.parquet"
_KEY, _FORMAT, FORMAT_VERSION = b"tilewright.cases", "tilewright cases", 1
_CASE = re.compile(r"case-\d{5,}")
Row = dict[str, Any]


def case_name(number: int) -> str:
    return f"case-{number:05}"


def write_index(path: Path, rows: pa.Table) -> None:
    metadata = json.dumps({"format": _FORMAT, "version": FORMAT_VERSION})
    pq.write_table(rows.replace_schema_metadata({_KEY: metadata}), path)


def read_index(path: Path) -> pa.Table:
    try:
        with reading(path), pa.OSFile(str(path)) as file:
            rows = pq.read_table(file)
        version = json.loads((rows.schema.metadata or {})[_KEY])["version"]
        is_sound = all(_CASE.fullmatch(name) for name in rows["case"].to_pylist())
    except InputError:
        raise
    except (KeyError, ValueError, TypeError, pa.ArrowException) as error:
        raise InputError(f"{path}: not an index of cases ({first_line(error)})") from None
    if version != FORMAT_VERSION or not is_sound:
        raise InputError(f"{path}: damaged, or of a format version other than {FORMAT_VERSION}")
    return rows


def owned_files(path: Path) -> list[Path]:
    """Of a single golden too, so that either may replace the other."""
    try:
        cases = read_index(path / INDEX)["case"].to_pylist()
    except InputError:
        return folder.owned_files(path)
    return [path / INDEX, *(file for case in cases for file in folder.owned_files(path / case))]


def summary(golden: Golden, manifest: Mapping[str, Any], with_tensors: bool = True) -> Row:
    """A case's row of the index."""
    row: Row = {"seed": manifest["seed"], "profile": manifest["profile"]}
    for name, entry in manifest["tensors"].items():
        if with_tensors and entry["role"] != "intermediate":
            row |= {f"{name}_dtype": entry["dtype"], f"{name}_sha256": entry["sha256"]}
    values = np.concatenate([e.values.ravel() for e in golden.expected.values()]).astype(float)
    radii = np.concatenate([radius.ravel() for radius in golden.tolerance.values()]).astype(float)
    finite, decided = values[np.isfinite(values)], radii[np.isfinite(radii)]
    return row | {
        "elements": values.size,
        "min_value": finite.min() if finite.size else None,
        "max_value": finite.max() if finite.size else None,
        "nonfinite": values.size - finite.size,
        "median_tolerance": np.median(decided) if decided.size else None,
        "max_tolerance": decided.max() if decided.size else None,
        "undecided": radii.size - decided.size,
        "cautions": " ".join(golden.cautions()),
    }


def joined(rows: Iterable[Row], others: Mapping[str, pa.Array]) -> pa.Table:
    """Other columns pass through, after `case`."""
    rows = list(rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    ours = {name: pa.array([row.get(name) for row in rows]) for name in names}
    ours = {n: c.cast(pa.float64()) if pa.types.is_null(c.type) else c for n, c in ours.items()}
    stored = stored_names(list(others), names)
    return pa.table({"case": ours["case"], **{stored[n]: c for n, c in others.items()}, **ours})
