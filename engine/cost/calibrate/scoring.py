"""Scores a model's picks and predicted times against measured times."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from tilewright.core.text_layout import cell, plural, printable, table
from tilewright.cost.calibrate.timings import Timings, group_rows
from tilewright.datasets.arrays import Array

JSON_VERSION = 1
_PICKS_BY_METRIC = {"top1": 1, "top5": 5, "top10": 10}
METRICS = (*_PICKS_BY_METRIC, "rank_correlation", "median_error")
_MAX_PRINTED_PROBLEMS = 200

Row = dict[str, Any]


@dataclass(frozen=True, kw_only=True, repr=False)
class Score:
    """How well a model's predictions agree with measured times.

    A problem's *top-K efficiency* is its fastest measured time, divided by the fastest measured
    time among the model's first K picks. `top1`, `top5` and `top10` are its geometric means over
    the problems. A figure is None if the timings cannot give it, as when each problem has only one
    tiling.
    """

    model: str
    chip: str
    rows: int
    top1: float | None
    top5: float | None
    top10: float | None
    rank_correlation: float | None
    """The median, over the problems, of Spearman's correlation of predicted and measured times."""
    median_error: float | None
    """The median, over the rows, of |predicted / measured - 1|."""
    best_fixed: Row | None
    """Of the tilings timed on every problem, the best on average, with its efficiencies."""
    problems: list[Row]
    """The inputs and the figures of each problem."""

    def figures(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in METRICS}

    def to_dict(self) -> Row:
        return {"version": JSON_VERSION, **asdict(self)}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def __str__(self) -> str:
        parts = [self._problem_table()]
        if len(self.problems) > _MAX_PRINTED_PROBLEMS:
            parts.append(f"The first {_MAX_PRINTED_PROBLEMS} problems are shown; --json has all.")
        counts = f"{plural(self.rows, 'timing')} of {plural(len(self.problems), 'problem')}"
        parts.append(printable(f"{self.model} on {self.chip}, over {counts}"))
        parts.append(self._overall_table())
        return "\n\n".join(parts)

    __repr__ = __str__

    def _problem_table(self) -> str:
        names = [name for name in self.problems[0] if name not in METRICS]
        rows = [[*names, *METRICS]]
        for problem in self.problems[:_MAX_PRINTED_PROBLEMS]:
            rows.append([cell(problem[name]) for name in names] + metric_cells(problem))
        return table(rows, right=range(len(rows[0])), indent="  ")

    def _overall_table(self) -> str:
        rows = [["", *METRICS], ["the model", *metric_cells(self.figures())]]
        if self.best_fixed:
            fields = self.best_fixed["tiling"].items()
            tiling = " ".join(f"{name}={cell(value)}" for name, value in fields)
            rows.append([f"the best fixed tiling, {tiling}", *metric_cells(self.best_fixed)])
        return table(rows, right=range(1, len(rows[0])), indent="  ")


def metric_cells(figures: Row) -> list[str]:
    """Return the text of each of `METRICS`, with a dash for one that is unknown."""
    cells = []
    for name in METRICS:
        value = figures.get(name)
        spec = ".1%" if name == "median_error" else ".3f"
        cells.append("-" if value is None else format(value, spec))
    return cells


def score_predictions(timings: Timings, predicted: Array, ranking: Array) -> Score:
    """Score predicted times. `ranking` lists all rows in the order that the model prefers them."""
    measured = timings.times
    ranks = np.argsort(ranking)
    groups = sorted(group_rows(timings.problems), key=lambda rows: rows[0])
    if timings.has_objective_unit:
        errors = np.abs(predicted / measured - 1)
    else:
        errors = np.full(len(timings), np.nan)

    names = [name for name in timings.block.columns if name not in timings.model.tiling_fields]
    problems = _input_values(timings, [rows[0] for rows in groups], names)
    for problem, rows in zip(problems, groups, strict=True):
        problem["tilings"] = len(rows)
        if len(rows) > 1:
            problem |= _efficiencies(measured[rows[np.argsort(ranks[rows])]])
        else:
            problem |= dict.fromkeys(_PICKS_BY_METRIC)
        costed_rows = rows[~np.isnan(predicted[rows])]
        problem["rank_correlation"] = _spearman(predicted[costed_rows], measured[costed_rows])
        problem["median_error"] = _median_of_known(errors[rows])

    return Score(
        model=timings.model.name,
        chip=timings.hardware.default.name,
        rows=len(timings),
        **_mean_efficiencies(problems),
        rank_correlation=_median_of_known([problem["rank_correlation"] for problem in problems]),
        median_error=_median_of_known(errors),
        best_fixed=_best_fixed_tiling(timings, groups),
        problems=problems,
    )


def _efficiencies(times_in_pick_order: Array) -> dict[str, float]:
    fastest = times_in_pick_order.min()
    return {
        name: float(fastest / times_in_pick_order[:picks].min())
        for name, picks in _PICKS_BY_METRIC.items()
    }


def _mean_efficiencies(problems: list[Row]) -> dict[str, Any]:
    means = {}
    for name in _PICKS_BY_METRIC:
        known = [problem[name] for problem in problems if problem[name]]
        means[name] = float(np.exp(np.log(known).mean())) if known else None
    return means


def _spearman(a: Array, b: Array) -> float | None:
    if len(a) < 2 or np.ptp(a) == 0 or np.ptp(b) == 0:
        return None
    return float(np.corrcoef(rankdata(a), rankdata(b))[0, 1])


def _median_of_known(values: Any) -> float | None:
    """Return the median of the values that are neither None nor NaN, if there are any."""
    array = np.array(values, float)
    return None if np.isnan(array).all() else float(np.nanmedian(array))


def _input_values(timings: Timings, rows: list[Any], names: list[str]) -> list[Row]:
    block = timings.select(np.array(rows)).block
    columns = {name: block.arrow(name).to_pylist() for name in names}
    return [{name: columns[name][i] for name in names} for i in range(len(rows))]


def _best_fixed_tiling(timings: Timings, problem_rows: list[Array]) -> Row | None:
    """Score the strategy that tries tilings in one order for all problems, by their mean time."""
    tilings = timings.tilings
    is_timed_everywhere = np.bincount(tilings) == len(problem_rows)
    if np.count_nonzero(is_timed_everywhere) < 2:
        return None
    log_totals = np.where(is_timed_everywhere, np.bincount(tilings, np.log(timings.times)), np.inf)
    efficiencies = []
    for rows in problem_rows:
        pick_order = rows[np.argsort(log_totals[tilings[rows]])]
        efficiencies.append(_efficiencies(timings.times[pick_order]))

    best_row = np.argmax(tilings == log_totals.argmin())
    names = [name for name in timings.block.columns if name in timings.model.tiling_fields]
    (tiling,) = _input_values(timings, [best_row], names)
    return {"tiling": tiling, **_mean_efficiencies(efficiencies)}
