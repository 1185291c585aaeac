"""`tw.golden.compare_cases`, which compares a folder of cases with a folder of dumps."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from tilewright.cases.index import INDEX_FILE, IndexRow, read_index
from tilewright.cost.sweep.frames import to_polars
from tilewright.datasets.errors import InputError, reading
from tilewright.datasets.result_file import ResultFile
from tilewright.datasets.text import PathLike, user_path
from tilewright.golden.comparison.dumps import DUMP_SUFFIXES
from tilewright.golden.comparison.judging import judge_pair, read_pair
from tilewright.golden.comparison.rules import ComparisonRule
from tilewright.golden.comparison.verdict import Comparison
from tilewright.models.cases import stored_names
from tilewright.runtime.progress import progress_bar
from tilewright.runtime.threads import ordered_map, thread_count

if TYPE_CHECKING:
    import polars as pl

_RESULT_COLUMNS = {
    "verdict": pa.string(),
    "passed": pa.bool_(),
    "bad": pa.int64(),
    "not_judged": pa.int64(),
    "proven": pa.int64(),
    "nan": pa.int64(),
    "inf": pa.int64(),
    "max_absolute_error": pa.float64(),
    "max_ulp_error": pa.float64(),
    "pattern": pa.string(),
    "causes": pa.string(),
    "departure": pa.string(),
    "error": pa.string(),
}


def compare_cases(
    goldens: PathLike,
    dumps: PathLike,
    *,
    exact: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    finite: bool = False,
    threads: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> "pl.DataFrame":
    """Compare each case in a folder of cases with its dump, and return a row for each.

    Args:
        goldens: A folder that `write_cases`, `tilewright golden --cases` or `tilewright generate`
            wrote.
        dumps: A folder with one dump for each case, named after the case: a folder `case-00000`,
            or a file such as `case-00000.npz`, `case-00000.npy` or `case-00000.bin`.
        exact: As for `compare`.
        rtol: As for `compare`.
        atol: As for `compare`.
        finite: As for `compare`.
        threads: The number of threads, by default one per core.
        out: A .parquet file in which to store the result too.
        overwrite: Replace `out` if tilewright wrote it before.
        progress: Draw a progress bar, if standard error is a terminal.

    Returns:
        The index of the cases, with these columns added: `verdict` and `passed`; the element counts
        `bad`, `not_judged`, `proven`, `nan` and `inf`; `max_absolute_error` and `max_ulp_error`;
        and the texts `pattern`, `causes`, `departure` and `error`. A case whose dump is missing or
        cannot be read has the verdict "error", with the reason in `error`.

    Raises:
        InputError: `goldens` has no index, `dumps` is not a folder, or `out` cannot be written.
    """
    rule = ComparisonRule(exact=exact, rtol=rtol, atol=atol, finite=finite)
    file = None if out is None else ResultFile(out, "verdicts", overwrite)
    golden_folder = user_path(goldens)
    dump_folder = user_path(dumps)
    _check_folders(golden_folder, dump_folder)
    index = read_index(golden_folder / INDEX_FILE)

    rows = []
    compare_case = partial(_compare_case, golden_folder, dump_folder, rule)
    with progress_bar("cases", len(index), 0, progress) as advance:
        for row in ordered_map(compare_case, index["case"].to_pylist(), thread_count(threads)):
            rows.append(row)
            advance(1)

    results = pa.Table.from_pylist(rows, pa.schema(_RESULT_COLUMNS))
    new_names = stored_names(index.column_names, _RESULT_COLUMNS)
    columns = {new_names[name]: index[name] for name in index.column_names}
    verdicts = pa.table(columns | {name: results[name] for name in _RESULT_COLUMNS})
    if file is not None:
        file.write(verdicts)
    return to_polars(verdicts)


def _check_folders(goldens: Path, dumps: Path) -> None:
    with reading(goldens):
        if not (goldens / INDEX_FILE).is_file():
            raise InputError(
                f"{goldens}: there is no {INDEX_FILE}, so this is not a folder of cases; "
                "for a single golden, use `compare`"
            )
    with reading(dumps):
        if not dumps.is_dir():
            raise InputError(
                f"{dumps}: not a folder; a folder of cases needs a folder of dumps, "
                "each named after its case"
            )


def _compare_case(goldens: Path, dumps: Path, rule: ComparisonRule, name: str) -> IndexRow:
    try:
        pair = read_pair(goldens / name, _find_dump(dumps, name))
        return _result_row(judge_pair(pair, rule))
    except InputError as error:
        return {"verdict": "error", "passed": False, "error": str(error)}


def _find_dump(dumps: Path, name: str) -> Path:
    candidates = [dumps / f"{name}{suffix}" for suffix in ("", *DUMP_SUFFIXES)]
    paths = [path for path in candidates if path.exists()]
    if len(paths) != 1:
        raise InputError(
            f"{dumps}: there are {len(paths)} dumps named {name}, but there must be one"
        )
    return paths[0]


def _result_row(comparison: Comparison) -> IndexRow:
    reports = comparison.outputs.values()
    patterns = [report["pattern"] for report in reports if report["pattern"]]
    return {
        "verdict": comparison.verdict,
        "passed": comparison.passed,
        "bad": comparison.total("bad"),
        "not_judged": comparison.total("undecided"),
        "proven": sum(report["proven"] or 0 for report in reports),
        "nan": comparison.total("nan"),
        "inf": comparison.total("inf"),
        "max_absolute_error": _largest_error(comparison, "absolute"),
        "max_ulp_error": _largest_error(comparison, "ulp"),
        "pattern": "; ".join(patterns) if patterns else None,
        "causes": "; ".join(comparison.causes) if comparison.causes else None,
        "departure": comparison.departure["operation"] if comparison.departure else None,
    }


def _largest_error(comparison: Comparison, kind: str) -> float | None:
    """Return the largest error of this kind in any output, or None if none could be measured."""
    errors = [
        float(report["percentiles"][kind]["100"])
        for report in comparison.outputs.values()
        if kind in report["percentiles"]
    ]
    return max(errors, default=None)
