"""Gathers the tilings that `dispatch` chooses among, each with its time on every problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.core.text_layout import cell
from tilewright.cost.calibrate.timings import Timings
from tilewright.cost.dispatch.problems import Problems, Tiling, filled_values
from tilewright.cost.search.api import SearchOptions, run_search
from tilewright.cost.search.plan import SearchPlan
from tilewright.cost.search.request import read_fixed_values, spec_of_problems, with_fixed
from tilewright.cost.space.axes import ListedDimension
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.models.declaration import RANK
from tilewright.models.identity import problem_ids

MAX_MEASURED_CELLS = 50_000_000
"""The limit on the problems times the tilings of a table of timings."""
_PREDICTED_CELLS = 4_000_000
"""How many pairs of a problem and a candidate to cost. That takes a few seconds."""
_MIN_CANDIDATES = 200
_MAX_CANDIDATES = 4000
_RANKED_ROWS = 200_000
_MAX_TOP = 500


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """Some tilings, with a column of `times` for each. An unusable one's time is infinite."""

    problems: Problems
    tilings: Sequence[Tiling]
    times: Array
    best_times: Array
    """The least time of each problem, even if its tiling is not a candidate."""
    suits_any_size: bool
    """Whether a tiling is usable only if it would stay legal at any other sizes."""

    def losses(self) -> Array:
        """Return the log of each slowdown. A time of 0 has none."""
        tiny = np.finfo(float).tiny
        return np.log(self.times + tiny) - np.log(self.best_times + tiny)[:, None]

    def extended(self, tilings: Sequence[Tiling], times: Array) -> "Candidates":
        best_times = np.minimum(self.best_times, times.min(axis=1))
        if self.suits_any_size:
            times = np.where(self.problems.legal_at_any_size(tilings), times, np.inf)
        return replace(
            self,
            tilings=[*self.tilings, *tilings],
            times=np.hstack([self.times, times]),
            best_times=best_times,
        )

    def with_neighbours(self, chosen: Sequence[int]) -> "Candidates":
        """Add the tilings that differ from a chosen one by another candidate's value of one field.

        A good compromise between problems need not be among the best tilings of any of them.
        """
        known = {tuple(each.values()) for each in self.tilings}
        values = {name: {each[name] for each in self.tilings} for name in self.tilings[0]}
        neighbours = [
            {**self.tilings[index], name: value}
            for index in chosen
            for name in values
            for value in sorted(values[name])
        ]
        by_values = {tuple(each.values()): each for each in neighbours}
        new = [each for key, each in by_values.items() if key not in known]
        new = new[: _candidate_limit(self.problems)]
        return self.extended(new, self.problems.predict(new)) if new else self


def _no_candidates(problems: Problems, best_times: Array, suits_any_size: bool) -> Candidates:
    return Candidates(
        problems=problems,
        tilings=[],
        times=np.empty((len(problems), 0)),
        best_times=best_times,
        suits_any_size=suits_any_size,
    )


def _candidate_limit(problems: Problems) -> int:
    return min(max(_PREDICTED_CELLS // len(problems), _MIN_CANDIDATES), _MAX_CANDIDATES)


def predicted_candidates(
    problems: Problems, fix: Mapping[str, Any], suits_any_size: bool
) -> Candidates:
    """Return the tilings that rank highest on any problem, with their predicted times."""
    model = problems.model
    assert model.tilings
    required = model.tilings.at_any_size if suits_any_size else {}
    fixed = {name: each.description[0] for name, each in read_fixed_values(model, fix).items()}
    for name, value in required.items():
        if fixed.get(name, value) != value:
            raise InputError(f"--emit needs {name}={value}, since no other value suits every size")
    restriction = {name: value for name, value in required.items() if name in model.tilings.axes}

    best_times = _ranking(problems, 1, fixed)[model.objective].to_numpy().astype(float)
    top = min(max(_RANKED_ROWS // len(problems), 1), _MAX_TOP)
    fields = [name for name in model.tiling_fields if name in {*model.tilings.axes, *fixed}]
    tilings = _highest_ranked(_ranking(problems, top, {**restriction, **fixed}), fields)
    tilings = tilings[: _candidate_limit(problems)]
    empty = _no_candidates(problems, best_times, suits_any_size)
    return empty.extended(tilings, problems.predict(tilings))


def _ranking(problems: Problems, top: int, fix: Mapping[str, Any]) -> pa.Table:
    """Return the best tilings of each problem, all of which must have a legal one."""
    listed = ListedDimension(problems.inputs, len(problems), None)
    spec = with_fixed(spec_of_problems(problems.label, problems.hardware, listed), fix)
    result = run_search(SearchPlan(spec), SearchOptions(top=top, progress=False))
    if result.table[RANK].null_count:
        row = result.table[RANK].is_null().index(True).as_py()
        status = result.table["status"][row].as_py()
        raise InputError(
            f"{problems.locate(result.problems[row])} has no legal tiling, because of the rule "
            f"{status!r}: {problems.model.statuses[status].partition(';')[0]}"
        )
    return result.table


def _highest_ranked(ranking: pa.Table, fields: list[str]) -> list[Tiling]:
    """Return the distinct tilings of a ranking. Those that many problems rank highly come first."""
    votes = ranking.select(fields).append_column("vote", [1 / ranking[RANK].to_numpy()])
    totals = votes.group_by(fields, use_threads=False).aggregate([("vote", "sum")])
    tilings = totals.sort_by([("vote_sum", "descending")]).select(fields)
    return tilings.slice(0, _MAX_CANDIDATES).to_pylist()  # type: ignore[no-any-return]


def timed_problems(problems: Problems, timings: Timings) -> Problems:
    """Return each problem once, given the rows of a table of timings as `problems`."""
    _, first_rows = np.unique(problems.ids, return_index=True)
    is_timed = np.isin(problems.ids[first_rows], problem_ids(timings.model, timings.block))
    distinct = problems.select(np.sort(first_rows[is_timed]))
    kept = [name for name in distinct.columns if name in distinct.inputs or name.lower() == "count"]
    return replace(distinct, columns={name: distinct.columns[name] for name in kept})


def measured_candidates(
    problems: Problems, timings: Timings, fix: Mapping[str, Any], suits_any_size: bool
) -> Candidates:
    """Return the tilings that were timed, with their measured times."""
    tilings = _timed_tilings(timings)
    ids, row_of_problem = np.unique(problems.ids, return_inverse=True)
    if len(problems) * len(tilings) > MAX_MEASURED_CELLS:
        raise InputError(
            f"{timings.label}: {len(problems):,} problems times {len(tilings):,} tilings is more "
            f"than the limit of {MAX_MEASURED_CELLS:,}"
        )
    timed_ids = problem_ids(timings.model, timings.block)
    is_wanted = np.isin(timed_ids, ids)
    times = np.full((len(ids), len(tilings)), np.inf)
    rows = np.searchsorted(ids, timed_ids[is_wanted])
    times[rows, timings.tilings[is_wanted]] = timings.times[is_wanted]
    times = times[row_of_problem]

    for name, fixed in read_fixed_values(timings.model, fix).items():
        default = getattr(timings.model.arguments[name], "default", None)
        times[:, [each.get(name, default) != fixed.description[0] for each in tilings]] = np.inf
    best_times = times.min(axis=1)
    if np.isinf(best_times).any():
        row = int(np.argmax(best_times))
        with_fixed = "".join(f" with {name}={cell(value)}" for name, value in fix.items())
        raise InputError(f"{timings.label} has no time{with_fixed} for {problems.locate(row)}")
    return _no_candidates(problems, best_times, suits_any_size).extended(tilings, times)


def _timed_tilings(timings: Timings) -> list[Tiling]:
    """Return the distinct tilings in the order of their numbers, with defaults for any blanks."""
    _, first_rows = np.unique(timings.tilings, return_index=True)
    block = timings.select(first_rows).block
    fields = [name for name in timings.model.tiling_fields if name in block.columns]
    columns = {name: block.arrow(name) for name in fields}
    values = {name: filled_values(timings.model, columns, name) for name in fields}
    return [{name: values[name][row] for name in fields} for row in range(block.rows)]
