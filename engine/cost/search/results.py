"""Builds the table that `best` returns: each pick with its costs, its baseline and its gain."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilewright.cost.search.finding import Picks, Rejections
from tilewright.cost.search.grid import CandidateGrid
from tilewright.cost.search.plan import SearchPlan
from tilewright.cost.space.spec import OBJECTIVE
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.datasets.arrays import Array, labelled, take, to_arrow, to_numpy
from tilewright.datasets.columns import Block
from tilewright.models.cases import stored_names
from tilewright.models.declaration import GAIN, RANK, REJECTIONS, VALIDATED
from tilewright.models.validation import problem_validator

FILTERED = "where"
"""The status of a problem whose candidates all fail a spec's `where`."""


class Ranking:
    """A row for each pick, and one with a null rank for each problem that has no legal tiling."""

    def __init__(
        self,
        plan: SearchPlan,
        grid: CandidateGrid,
        picks: Picks,
        unsolved_problems: Array,
        rejections: Rejections | None,
        objectives: Array | None = None,
    ) -> None:
        """`objectives` has each pick's value of the spec's own objective, if it has one."""
        self._objectives = objectives
        self._plan = plan
        self._model = plan.model
        self._grid = grid
        self._picks = picks
        self._unsolved_problems = unsolved_problems
        self._rejections = rejections

        problems = np.concatenate([picks.problems, unsolved_problems])
        self._order = np.argsort(problems, kind="stable")
        self._is_pick = self._order < len(picks.problems)
        self.problems = problems[self._order]
        """The number of each row's problem."""
        self.evaluator = ScalarEvaluator(plan.spec.hardware, plan.model.results, len(problems))

    def table(self) -> pa.Table:
        """Return the columns of the problem, then the rank, the tiling and the results."""
        plan = self._plan
        model = self._model
        picks = self._picks.block(self._grid)
        pick_of_row = pa.array(self._order, mask=~self._is_pick)

        problem = {
            name: plan.problems.column(name, self.problems)
            for name in plan.problems.names
            if name not in model.tiling_fields
        }
        tiling = {
            name: take(picks.arrow(name), pick_of_row)
            for name in picks.columns
            if name not in problem
        }
        costs = self.evaluator.evaluate(picks)
        results = {name: take(column, pick_of_row) for name, column in costs.items()}
        statuses, reasons = self._statuses_and_reasons()
        results["status"] = statuses
        if self._objectives is not None:
            results[OBJECTIVE] = to_arrow(self._objectives).take(pick_of_row)
        results |= self._baseline_columns(results[model.objective])
        results[REJECTIONS] = reasons
        is_validated = problem_validator(plan.binding, plan.spec.unread).validated(picks)
        results[VALIDATED] = take(is_validated.to_arrow(), pick_of_row).fill_null(False)

        stored = stored_names([*problem, *tiling], [RANK, *results])
        columns = {stored[name]: column for name, column in problem.items()}
        columns[RANK] = to_arrow(self._picks.ranks).take(pick_of_row)
        columns |= {stored[name]: column for name, column in tiling.items()}
        return pa.table(columns | results)

    def _baseline_columns(self, objective: pa.Array) -> dict[str, pa.Array]:
        """Return the baseline's columns and the gain, which are null where it is illegal."""
        names = self._model.baseline_names
        if not names:
            return {}
        baselines = self._plan.baselines
        costs = self.evaluator.evaluate(baselines)
        is_legal = to_numpy(costs["status"].indices) == 0
        baseline_of_row = pa.array(self.problems, mask=~is_legal[self.problems])
        values = baselines.columns | costs
        columns = {stored: take(values[name], baseline_of_row) for stored, name in names.items()}

        baseline_objective = columns[f"baseline_{self._model.objective}"]
        columns[GAIN] = pc.divide(
            baseline_objective.cast(pa.float64(), safe=False),
            objective.cast(pa.float64(), safe=False),
        )
        return columns

    def _statuses_and_reasons(self) -> tuple[pa.Array, pa.Array]:
        """Return each row's status, and the text that says why a problem has no legal tiling."""
        labels = ["ok", *self._model.statuses, FILTERED]
        # A problem without even a nearest miss has no candidates at all.
        codes = np.full(len(self._unsolved_problems), len(labels) - 1, np.int8)
        texts = ["no candidate passes `where`"] * len(self._unsolved_problems)
        if self._rejections:
            misses = self._rejections.nearest_misses
            places = np.searchsorted(self._unsolved_problems, misses.problems)
            rows = rows_of(self.evaluator, misses.block(self._rejections.grid))
            for place, row, counts in zip(
                places, rows, self._rejections.status_counts, strict=True
            ):
                codes[place] = labels.index(row["status"])
                count_by_status = dict(zip(labels[:-1], counts.tolist(), strict=True))
                texts[place] = self._rejection_text(row, count_by_status)

        row_codes = np.zeros(len(self.problems), np.int8)
        row_codes[~self._is_pick] = codes
        text_of_row = pa.array(np.cumsum(~self._is_pick) - 1, mask=self._is_pick)
        statuses = labelled(to_arrow(row_codes), pa.array(labels))
        return statuses, pa.array(texts, pa.string()).take(text_of_row)

    def _rejection_text(self, nearest_miss: dict[str, Any], counts: dict[str, int]) -> str:
        status = nearest_miss["status"]
        reason = self._model.statuses[status].partition(";")[0]
        if excess := self._model.overrun(status, nearest_miss.__getitem__):
            reason += f" (in the nearest miss, {excess})"
        counts_text = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
        return f"{reason}. Rejected: {counts_text}"


def rows_of(evaluator: ScalarEvaluator, block: Block) -> list[dict[str, Any]]:
    """Return each row's inputs, hardware parameters and outputs as Python values."""
    binding = evaluator.binding
    model = evaluator.model
    slots = binding.slots(block)
    columns = {name: block.arrow(name) for name in block.columns if name in model.arguments}
    for parameter in model.parameters:
        if binding.tables[parameter.name].ndim == 1:
            columns[parameter.name] = to_arrow(binding.any_values(parameter, block, slots))
    return pa.table(columns | evaluator.evaluate(block)).to_pylist()  # type: ignore[no-any-return]
