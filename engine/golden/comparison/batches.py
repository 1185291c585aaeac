"""Comparing a folder of cases with a folder of dumps, one row for each case."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from tilewright.cases.index import INDEX, read_index
from tilewright.datasets.errors import InputError
from tilewright.golden.comparison.api import judged, read_pair
from tilewright.golden.comparison.dumps import SUFFIXES
from tilewright.golden.comparison.rules import Rule
from tilewright.golden.comparison.verdict import Comparison
from tilewright.models.cases import stored_names
from tilewright.runtime.progress import progress_bar
from tilewright.runtime.threads import ordered_map, thread_count

_COUNTS = ("bad", "proven", "nan", "inf")
_COLUMNS = {
    "verdict": pa.string(),
    "passed": pa.bool_(),
    **dict.fromkeys(("bad", "not_judged", *_COUNTS[1:]), pa.int64()),
    **dict.fromkeys(("max_absolute_error", "max_ulp_error"), pa.float64()),
    **dict.fromkeys(("pattern", "causes", "departure", "error"), pa.string()),
}


def compare_cases(cases: Path, dumps: Path, rule: Rule, threads: int | None) -> pa.Table:
    """The index, with each case's verdict. A dump that cannot be read has the verdict `error`."""
    index = read_index(cases / INDEX)
    if not dumps.is_dir():
        raise InputError(f"{dumps}: a folder of cases needs a folder of dumps, named as they are")

    def work(case: str) -> dict[str, Any]:
        found = [p for suffix in ("", *SUFFIXES) if (p := dumps / f"{case}{suffix}").exists()]
        try:
            if len(found) != 1:
                raise InputError(f"{dumps}: {len(found)} dumps named {case}; it needs one")
            return _row(judged(read_pair(cases / case, found[0]), rule))
        except InputError as error:
            return {"verdict": "error", "passed": False, "error": str(error)}

    rows = []
    with progress_bar("cases", len(index), 0, True) as advance:
        for row in ordered_map(work, index["case"].to_pylist(), thread_count(threads)):
            rows.append(row)
            advance(1)
    stored = stored_names(index.column_names, _COLUMNS)
    results = pa.Table.from_pylist(rows, pa.schema(_COLUMNS))
    given = {stored[name]: index[name] for name in index.column_names}
    return pa.table(given | {name: results[name] for name in _COLUMNS})


def _row(comparison: Comparison) -> dict[str, Any]:
    reports = comparison.outputs.values()

    def largest(kind: str) -> float | None:
        found = [r["percentiles"][kind]["100"] for r in reports if kind in r["percentiles"]]
        return max(map(float, found), default=None)

    return {
        "verdict": comparison.verdict,
        "passed": comparison.passed,
        "not_judged": comparison.total("undecided"),
        **{name: sum(report[name] or 0 for report in reports) for name in _COUNTS},
        "max_absolute_error": largest("absolute"),
        "max_ulp_error": largest("ulp"),
        "pattern": "; ".join(r["pattern"] for r in reports if r["pattern"]) or None,
        "causes": "; ".join(comparison.causes) or None,
        "departure": comparison.departure and comparison.departure["operation"],
    }
