"""`tw.golden.write_cases`, which writes a golden for each row of a table of sizes."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from tilewright.cases import batches
from tilewright.cases.index import IndexRow, build_index, golden_columns
from tilewright.cases.inputs import PROFILES, check_seed
from tilewright.cases.program import Program
from tilewright.core.kinds import INTEGER, Choice, Kind
from tilewright.core.text_layout import plural
from tilewright.cost.sweep.frames import to_polars, to_table
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.datasets.stores import parse_location
from tilewright.datasets.tables import MemoryTable, Table, open_table
from tilewright.datasets.text import PathLike, user_path
from tilewright.golden.loading import load
from tilewright.models.cases import read_columns, warn_of_near_misses

if TYPE_CHECKING:
    import polars as pl


class _CasePlan(NamedTuple):
    """The sizes, the seed and the profile of one case."""

    sizes: dict[str, int]
    seed: int
    profile: str


def write_cases(
    program: Program | PathLike | Mapping[str, Any],
    cases: Any,
    out: PathLike,
    *,
    seed: int = 0,
    profile: str = "normal",
    rule: str | None = None,
    threads: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
    scheduler: Any = None,
    **launch: Any,
) -> "pl.DataFrame":
    """Write a golden with seeded inputs for each row of `cases`, and an index of them.

    Args:
        program: A `Program`, or anything that `load` takes.
        cases: A table of up to 100,000 rows, in any form that `tw.evaluate` takes. A column that
            has the name of one of the program's sizes sets that size, and columns named `seed` and
            `profile` replace those arguments. Other columns are copied to the index.
        out: A folder, or its URI in an object store. It receives `index.parquet`, and a case folder
            named `case-NNNNN` for each row.
        seed: The seed from which the inputs are generated.
        profile: The distribution of the inputs, as for `Program.golden`.
        rule: The tolerance rule for sums, as for `Program.golden`.
        threads: The number of threads, by default one per core. The files do not depend on it.
        overwrite: Replace what tilewright wrote in a local folder before.
        progress: Draw a progress bar, if standard error is a terminal.
        scheduler: A Dask `Client` or a scheduler's address, whose workers then write the cases.
        **launch: The launch options of this kind of program, as for `Program.golden`.

    Returns:
        The index, in the order of `cases`. It has each case's folder name in `case`, and its sizes,
        seed, dtypes, hashes, range of values and tolerances.

    Raises:
        InputError: The table cannot be read, the program cannot run at a row's sizes, or `out`
            cannot be written. A local folder is then left as it was.
    """
    if "args" in launch:
        raise InputError(
            "input arrays (args, or --inputs) have fixed sizes, so they cannot be used with a "
            "table of cases (--cases)"
        )
    if not isinstance(program, Program):
        program = load(program)
    defaults = _CasePlan(sizes={}, seed=check_seed(seed), profile=profile)
    destination = batches.CaseDestination(
        parse_location(out), overwrite, threads, scheduler, progress
    )

    kinds: dict[str, Kind] = dict.fromkeys([*program.size_names, "seed"], INTEGER)
    kinds["profile"] = Choice(list(PROFILES))
    table = _open_cases(cases, kinds)
    columns = read_columns(next(table.batches(table.rows)), kinds, ())
    settings = pa.table({name: column for name, column in columns.items() if name in kinds})
    user_columns = {name: column for name, column in columns.items() if name not in kinds}
    plans = _plan_cases(program, settings, defaults, table.label)

    write_case = partial(_write_case, program, plans, {"rule": rule, **launch})
    make_index = partial(_index_with_warning, user_columns)
    index = batches.write_case_folders(len(plans), write_case, make_index, destination)
    return to_polars(index)


def _open_cases(cases: Any, kinds: Mapping[str, Kind]) -> Table:
    """Open a table of cases, and check its length and the names of its columns."""
    if isinstance(cases, str | os.PathLike):
        table = open_table(user_path(cases), kinds)
    else:
        table = MemoryTable(to_table(cases, ()), kinds)

    if not 1 <= table.rows <= batches.MAX_CASES:
        raise InputError(
            f"{table.label}: the table has {table.rows:,} rows, but a table of cases (--cases) "
            f"must have from 1 to {batches.MAX_CASES:,}"
        )
    names = table.schema.names
    other_names = [name for name in names if name not in kinds]
    if other_names == names:
        raise InputError(
            f"{table.label}: the columns are {quote(names)}, but at least one must be among "
            f"{', '.join(kinds)}"
        )
    warn_of_near_misses(table.label, other_names, names, kinds)
    return table


def _plan_cases(
    program: Program, settings: pa.Table, defaults: _CasePlan, label: str
) -> list[_CasePlan]:
    """Return the plan of each row, so that a bad row is refused before any case is written."""
    plans = []
    for number, row in enumerate(settings.to_pylist(), start=1):
        sizes = {name: value for name, value in row.items() if value is not None}
        seed = sizes.pop("seed", defaults.seed)
        profile = sizes.pop("profile", defaults.profile)
        try:
            check_seed(seed)
            program.with_sizes(sizes)
        except InputError as error:
            raise InputError(f"{label}, row {number}: {error}") from None
        plans.append(_CasePlan(sizes, seed, profile))

    for name in program.size_names:
        if name in settings.column_names and settings[name].null_count:
            rows = plural(settings[name].null_count, "row")
            warn(f"{label}: {name} is empty in {rows}, so the program's own {name} is used there.")
    return plans


def _write_case(
    program: Program,
    plans: Sequence[_CasePlan],
    options: Mapping[str, Any],
    number: int,
    folder: Path,
) -> IndexRow:
    """Write one case on one thread. `options` are further arguments of `Program.golden`."""
    plan = plans[number]
    resized = program.with_sizes(plan.sizes)
    golden = resized.golden(seed=plan.seed, profile=plan.profile, threads=1, **options)
    manifest = golden.write_into(folder)
    return resized.sizes | golden_columns(golden, manifest)


def _index_with_warning(user_columns: Mapping[str, pa.Array], rows: list[IndexRow]) -> pa.Table:
    weak_cases = [row for row in rows if row["cautions"]]
    if weak_cases:
        warn(
            f"In {plural(len(weak_cases), 'case')}, an output is mostly zero, not finite or "
            "undecided, so a pass would say little. The index's `cautions` column has the details."
        )
    return build_index(rows, user_columns)
