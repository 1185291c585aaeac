"""A folder of goldens, one for each row of a table, with a Parquet index."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.errors import InputError, first_line, notice, reading, shown
from tilewright.datasets.staging import new_folder
from tilewright.datasets.tables import open_table
from tilewright.golden import folder
from tilewright.golden.inputs import PROFILES, check_seed
from tilewright.golden.program import Program
from tilewright.golden.result import Golden
from tilewright.models.cases import read_columns, stored_names, warn_of_near_misses
from tilewright.sweeps.progress import progress_bar
from tilewright.sweeps.threads import in_order, thread_count
from tilewright.values.kinds import INTEGER, Choice, Kind

INDEX, MAX_CASES = "index.parquet", 100_000
_KEY, _FORMAT, FORMAT_VERSION = b"tilewright.cases", "tilewright cases", 1
_CASE = re.compile(r"case-\d{5,}")
Row = dict[str, Any]


def case_name(number: int) -> str:
    return f"case-{number:05}"


def write_index(path: Path, rows: pa.Table) -> None:
    about = json.dumps({"format": _FORMAT, "version": FORMAT_VERSION})
    pq.write_table(rows.replace_schema_metadata({_KEY: about}), path)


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


def write_cases(
    out: Path,
    count: int,
    make: Callable[[int, Path], Row],
    finish: Callable[[list[Row]], pa.Table],
    overwrite: bool,
    threads: int | None,
) -> pa.Table:
    """`make` fills the folder of one case, and `finish` turns the rows into the index."""
    with new_folder(out, overwrite, owned_files) as staged:

        def work(number: int) -> Row:
            (path := staged / case_name(number)).mkdir()
            return {"case": path.name} | make(number, path)

        rows = []
        with progress_bar("cases", count, 0, True) as advance:
            for row in in_order(work, range(count), thread_count(threads)):
                rows.append(row)
                advance(1)
        write_index(staged / INDEX, index := finish(rows))
    return index


def golden_cases(
    program: Program, cases: Path, out: Path, options: Mapping[str, Any], overwrite: bool
) -> pa.Table:
    """`options` are those of `Program.golden`. A row's own seed or profile replaces them."""
    kinds: dict[str, Kind] = dict.fromkeys([*program.size_names, "seed"], INTEGER)
    kinds["profile"] = Choice(list(PROFILES))
    table = open_table(cases, kinds)
    if not 0 < table.rows <= MAX_CASES:
        raise InputError(f"{cases}: {table.rows:,} rows; --cases takes 1 to {MAX_CASES:,}")
    names = table.schema.names
    if not kinds.keys() & names:
        raise InputError(f"{cases}: no column is among {', '.join(kinds)}; found {shown(names)}")
    warn_of_near_misses(table.label, [n for n in names if n not in kinds], names, kinds)
    columns = read_columns(next(table.batches(table.rows)), kinds, ())
    rows = pa.table({name: columns[name] for name in names if name in kinds}).to_pylist()
    plans = [_plan(program, row, f"{cases}, row {i}") for i, row in enumerate(rows, start=1)]

    def make(number: int, path: Path) -> Row:
        sized, own = plans[number]
        golden = sized.golden(**{**options, **own, "threads": 1})
        return sized.sizes | summary(golden, folder.write(golden, path))

    def finish(made: list[Row]) -> pa.Table:
        if cautioned := sum(bool(row["cautions"]) for row in made):
            notice(f"{cautioned:,} cases are mostly zero, not finite or undecided: see `cautions`.")
        return joined(made, {name: column for name, column in columns.items() if name not in kinds})

    return write_cases(out, len(plans), make, finish, overwrite, options.get("threads"))


def _plan(program: Program, row: Row, label: str) -> tuple[Program, Row]:
    given = {name: value for name, value in row.items() if value is not None}
    own: Row = {name: given.pop(name) for name in ("seed", "profile") if name in given}
    try:
        check_seed(own.get("seed", 0))
        return program.with_sizes(given), own
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def joined(rows: Iterable[Row], others: Mapping[str, pa.Array]) -> pa.Table:
    """Other columns pass through, after `case`."""
    rows = list(rows)
    names = list(dict.fromkeys(name for row in rows for name in row))
    ours = {name: pa.array([row.get(name) for row in rows]) for name in names}
    ours = {n: c.cast(pa.float64()) if pa.types.is_null(c.type) else c for n, c in ours.items()}
    stored = stored_names(list(others), names)
    return pa.table({"case": ours["case"], **{stored[n]: c for n, c in others.items()}, **ours})
