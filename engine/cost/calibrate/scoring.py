"""How good a model's picks are on measured times."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from tilewright.core.text_layout import cell, plural, printable, table
from tilewright.cost.calibrate.timings import Timings, groups_of
from tilewright.datasets.arrays import Array

JSON_VERSION = 1
TOPS = {"top1": 1, "top5": 5, "top10": 10}
FIGURES = (*TOPS, "rank_correlation", "median_error")
_PRINTED_PROBLEMS = 200
Row = dict[str, Any]


@dataclass(frozen=True, kw_only=True, repr=False)
class Score:
    """An efficiency is a problem's fastest time over the best time of the model's first picks.

    A figure is None if the timings cannot give it, as when each problem has only one tiling.
    """

    model: str
    chip: str
    rows: int
    top1: float | None
    top5: float | None
    top10: float | None
    """Geometric means over the problems."""
    rank_correlation: float | None
    """The median over the problems of Spearman's."""
    median_error: float | None
    """Over the rows, of |predicted / measured - 1|."""
    best_fixed: Row | None
    """The tiling that is best on average of those timed on every problem, and its efficiencies."""
    problems: list[Row]

    def figures(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in FIGURES}

    def to_dict(self) -> Row:
        return {"version": JSON_VERSION, **asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        names = [name for name in self.problems[0] if name not in FIGURES]
        each = [
            [*(cell(row[name]) for name in names), *figure_cells(row)]
            for row in self.problems[:_PRINTED_PROBLEMS]
        ]
        overall = [["the model", *figure_cells(self.figures())]]
        if self.best_fixed:
            tiling = " ".join(f"{n}={cell(v)}" for n, v in self.best_fixed["tiling"].items())
            overall.append([f"the best fixed tiling, {tiling}", *figure_cells(self.best_fixed)])
        counts = f"{plural(self.rows, 'timing')} of {plural(len(self.problems), 'problem')}"
        more = f"The first {len(each)} are shown; --json has all." * (
            len(each) < len(self.problems)
        )
        parts = [
            table([[*names, *FIGURES], *each], range(len(names) + len(FIGURES)), "  "),
            more,
            printable(f"{self.model} on {self.chip}, over {counts}"),
            table([["", *FIGURES], *overall], range(1, 1 + len(FIGURES)), "  "),
        ]
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__


def figure_cells(row: Row) -> list[str]:
    forms = dict.fromkeys(FIGURES, ".3f") | {"median_error": ".1%"}
    return ["-" if row.get(n) is None else format(row[n], form) for n, form in forms.items()]


def _efficiencies(in_order: Array) -> dict[str, float]:
    return {name: float(in_order.min() / in_order[:top].min()) for name, top in TOPS.items()}


def _spearman(a: Array, b: Array) -> float | None:
    if len(a) < 2 or np.ptp(a) == 0 or np.ptp(b) == 0:
        return None
    return float(np.corrcoef(rankdata(a), rankdata(b))[0, 1])


def _median(values: Any) -> float | None:
    known = np.array(values, float)
    return float(np.nanmedian(known)) if (~np.isnan(known)).any() else None


def _means(rows: list[Row]) -> dict[str, Any]:
    logs = {name: np.log([row[name] for row in rows if row[name]]) for name in TOPS}
    return {name: float(np.exp(x.mean())) if len(x) else None for name, x in logs.items()}


def _described(timings: Timings, rows: list[Any], of_tiling: bool) -> list[Row]:
    block, fields = timings.only(np.array(rows)).block, timings.model.tiling_fields
    columns = {n: block.arrow(n).to_pylist() for n in block.columns if (n in fields) == of_tiling}
    return [{name: values[i] for name, values in columns.items()} for i in range(len(rows))]


def _best_fixed(timings: Timings, groups: list[Array]) -> Row | None:
    tilings = timings.tilings
    is_everywhere = np.bincount(tilings) == len(groups)
    if np.count_nonzero(is_everywhere) < 2:
        return None
    totals = np.where(is_everywhere, np.bincount(tilings, np.log(timings.times)), np.inf)
    each = [
        _efficiencies(timings.times[rows[np.argsort(totals[tilings[rows]])]]) for rows in groups
    ]
    first = np.argmax(tilings == totals.argmin())
    return {"tiling": _described(timings, [first], True)[0], **_means(each)}


def scored(timings: Timings, predicted: Array, picks: Array) -> Score:
    """`picks` are all rows, in the order that the model would try them."""
    groups, measured, ranks = groups_of(timings.problems), timings.times, np.argsort(picks)
    groups.sort(key=lambda rows: rows[0])
    errors = np.abs(predicted / measured - 1) * (1 if timings.is_comparable else np.nan)
    problems = _described(timings, [rows[0] for rows in groups], False)
    for problem, rows in zip(problems, groups, strict=True):
        order = rows[np.argsort(ranks[rows])]
        known = rows[~np.isnan(predicted[rows])]
        problem["tilings"] = len(rows)
        problem |= _efficiencies(measured[order]) if len(rows) > 1 else dict.fromkeys(TOPS)
        problem["rank_correlation"] = _spearman(predicted[known], measured[known])
        problem["median_error"] = _median(errors[rows])
    return Score(
        model=timings.model.name,
        chip=timings.hardware.default.name,
        rows=len(timings),
        **_means(problems),
        rank_correlation=_median([problem["rank_correlation"] for problem in problems]),
        median_error=_median(errors),
        best_fixed=_best_fixed(timings, groups),
        problems=problems,
    )
