"""Writing a folder of cases, on threads or on a cluster."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from tilewright.cases.index import INDEX, Row, case_name, joined, owned_files, summary, write_index
from tilewright.cases.inputs import PROFILES, check_seed
from tilewright.cases.program import Program
from tilewright.core.kinds import INTEGER, Choice, Kind
from tilewright.core.text_layout import plural
from tilewright.datasets.errors import InputError, quote, warn, writing
from tilewright.datasets.staging import check_folder, new_folder, require_shared
from tilewright.datasets.stores import Place, Remote
from tilewright.datasets.tables import open_table
from tilewright.models.cases import read_columns, warn_of_near_misses
from tilewright.runtime.executor import batch_size, open_executor
from tilewright.runtime.progress import Advance, progress_bar
from tilewright.runtime.threads import thread_count

MAX_CASES, _MOST_CASES_A_TASK = 100_000, 16
Make = Callable[[int, Path], Row]
"""Fills the folder of the case of this number."""


@dataclass(frozen=True)
class CaseDestination:
    """Where cases go, and who makes them. A place that is taken is refused at once."""

    path: Place
    overwrite: bool = False
    threads: int | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.path, Path):
            check_folder(self.path, self.overwrite, owned_files)
            return
        with writing(self.path):
            if self.path.exists() and (self.path.is_file() or self.path.iterdir()):
                raise InputError(f"{self.path}: not empty; cases in a store are never replaced")

    @contextlib.contextmanager
    def opened(self) -> Iterator[Place]:
        if isinstance(self.path, Remote):
            yield self.path
            return
        with new_folder(self.path, self.overwrite, owned_files) as staged:
            yield staged.absolute()

    def summary(self, cases: int) -> str:
        return f"Wrote {plural(cases, 'case')} to {self.path}, with {self.path / INDEX}"


@contextlib.contextmanager
def _joining(staged: Place, name: str) -> Iterator[Path]:
    """A path to write a file or a folder to. A task that is run twice writes the same again."""
    beside = None if isinstance(staged, Remote) else require_shared(staged, name).parent
    with writing(staged), tempfile.TemporaryDirectory(dir=beside) as scratch:
        yield (path := Path(scratch, name))
        if isinstance(staged, Remote):
            for file in filter(Path.is_file, Path(scratch).rglob("*")):
                (staged / file.relative_to(scratch).as_posix()).write_bytes(file.read_bytes())
        elif not (staged / name).exists():
            path.rename(staged / name)


def _write_case(make: Make, staged: Place, number: int, advance: Advance) -> Row:
    with _joining(staged, case_name(number)) as path:
        path.mkdir()
        row = {"case": path.name} | make(number, path)
    advance(1)
    return row


def write_cases(
    count: int, make: Make, finish: Callable[[list[Row]], pa.Table], target: CaseDestination
) -> pa.Table:
    """`finish` turns the rows into the index, which is written last."""
    threads = thread_count(target.threads)
    with open_executor(threads, target.scheduler) as executor, target.opened() as staged:
        work = partial(_write_case, make, staged)
        batch = batch_size(executor, count, _MOST_CASES_A_TASK)
        # BLAS sums in an order that follows its threads, and a Dask worker's has one.
        with threadpool_limits(1, "blas"), progress_bar("cases", count, 0, True) as advance:
            rows = list(executor.map(work, range(count), advance, batch))
        with _joining(staged, INDEX) as path:
            write_index(path, index := finish(sorted(rows, key=lambda row: row["case"])))
    return index


def golden_cases(
    program: Program, cases: Path, options: Mapping[str, Any], target: CaseDestination
) -> pa.Table:
    """`options` are those of `Program.golden`. A row's own seed or profile replaces them."""
    kinds: dict[str, Kind] = dict.fromkeys([*program.size_names, "seed"], INTEGER)
    kinds["profile"] = Choice(list(PROFILES))
    table = open_table(cases, kinds)
    if not 0 < table.rows <= MAX_CASES:
        raise InputError(f"{cases}: {table.rows:,} rows; --cases takes 1 to {MAX_CASES:,}")
    names = table.schema.names
    if not kinds.keys() & names:
        raise InputError(f"{cases}: no column is among {', '.join(kinds)}; found {quote(names)}")
    warn_of_near_misses(table.label, [n for n in names if n not in kinds], names, kinds)
    columns = read_columns(next(table.batches(table.rows)), kinds, ())
    rows = pa.table({name: columns[name] for name in names if name in kinds}).to_pylist()
    plans = [_plan(program, row, f"{cases}, row {i}") for i, row in enumerate(rows, start=1)]
    for name in program.size_names:
        if name in names and (empty := columns[name].null_count):
            warn(f"{cases}: {name} is empty in {plural(empty, 'row')}; the program's own is used.")

    def finish(made: list[Row]) -> pa.Table:
        if cautioned := sum(bool(row["cautions"]) for row in made):
            warn(f"{cautioned:,} cases are mostly zero, not finite or undecided: see `cautions`.")
        return joined(made, {name: column for name, column in columns.items() if name not in kinds})

    return write_cases(len(plans), partial(_make, program, plans, options), finish, target)


def _make(
    program: Program,
    plans: list[tuple[Row, Row]],
    options: Mapping[str, Any],
    number: int,
    path: Path,
) -> Row:
    sizes, own = plans[number]
    sized = program.with_sizes(sizes)
    golden = sized.golden(**{**options, **own, "threads": 1})
    return sized.sizes | summary(golden, golden.write_into(path))


def _plan(program: Program, row: Row, label: str) -> tuple[Row, Row]:
    """A row's sizes, at which the program can run, and its own options."""
    given = {name: value for name, value in row.items() if value is not None}
    own: Row = {name: given.pop(name) for name in ("seed", "profile") if name in given}
    try:
        check_seed(own.get("seed", 0))
        program.with_sizes(given)
        return given, own
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
