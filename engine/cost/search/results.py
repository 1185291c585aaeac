"""The table that `best` returns: each pick with its costs, its baseline and its gain."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tilewright.cost.search.finding import Picks
from tilewright.cost.search.grid import Grid
from tilewright.cost.search.plan import Plan
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.datasets.arrays import Array, labelled, take, to_arrow, to_numpy
from tilewright.datasets.columns import Block
from tilewright.models.cases import stored_names
from tilewright.models.declaration import GAIN, RANK, REJECTIONS, VALIDATED

FILTERED = "where"
"""The status of a problem whose candidates all fail a spec's `where`."""


class Ranking:
    """One row for each pick, and one with a null rank for each problem that has none."""

    def __init__(self, plan: Plan, grid: Grid, picks: Picks, lacking: Array) -> None:
        self._plan, self._grid, self._model = plan, grid, plan.model
        rows = len(picks.problems) + len(lacking)
        self.evaluator = ScalarEvaluator(plan.spec.hardware, plan.model.results, rows)
        self._picks, self._lacking = picks, lacking
        problems = np.concatenate([picks.problems, lacking])
        self._order = np.argsort(problems, kind="stable")
        self.problems = problems[self._order]
        self._is_pick = self._order < len(picks.problems)

    def table(self, obstacles: tuple[Picks, Array] | None) -> pa.Table:
        plan, model = self._plan, self._model
        block = self._picks.block(self._grid)
        places = pa.array(self._order, mask=~self._is_pick)
        stated = [name for name in plan.problems.names if name not in model.tiling_fields]
        given = {name: plan.problems.column(name, self.problems) for name in stated}
        searched = {n: take(block.arrow(n), places) for n in block.columns if n not in stated}
        results = {name: take(c, places) for name, c in self.evaluator.evaluate(block).items()}
        results["status"], rejections = self._verdicts(obstacles)
        results |= self._baseline(results[model.objective])
        results[REJECTIONS] = rejections
        validated = plan.binding.validated(Block(given | searched, len(self.problems)))
        results[VALIDATED] = validated.to_arrow()

        stored = stored_names([*given, *searched], [RANK, *results])
        columns = {stored[name]: column for name, column in given.items()}
        columns[RANK] = to_arrow(self._picks.ranks).take(places)
        columns |= {stored[name]: column for name, column in searched.items()}
        return pa.table(columns | results)

    def _baseline(self, objective: pa.Array) -> dict[str, pa.Array]:
        """Null where the baseline is illegal."""
        names = self._model.baseline_names
        if not names:
            return {}
        block = self._plan.baselines
        costs = self.evaluator.evaluate(block)
        is_legal = to_numpy(costs["status"].indices) == 0
        places = pa.array(self.problems, mask=~is_legal[self.problems])
        values = block.columns | costs
        columns = {stored: take(values[name], places) for stored, name in names.items()}
        both = columns[f"baseline_{self._model.objective}"], objective
        return columns | {GAIN: pc.divide(*(c.cast(pa.float64(), safe=False) for c in both))}

    def _verdicts(self, obstacles: tuple[Picks, Array] | None) -> tuple[pa.Array, pa.Array]:
        """Each row's status, and for a problem with no pick the reasons in words."""
        labels = ["ok", *self._model.statuses, FILTERED]
        codes = np.full(len(self._lacking), len(labels) - 1, np.int8)
        texts = ["no candidate passes `where`"] * len(self._lacking)
        if obstacles:
            nearest, counts = obstacles
            block = nearest.block(self._grid)
            places = np.searchsorted(self._lacking, nearest.problems)
            for place, row, tally in zip(
                places, rows_of(self.evaluator, block), counts, strict=True
            ):
                codes[place] = labels.index(row["status"])
                texts[place] = self._reasons(row, dict(zip(labels, tally.tolist(), strict=False)))
        statuses = np.zeros(len(self.problems), np.int8)
        statuses[~self._is_pick] = codes
        places = pa.array(np.cumsum(~self._is_pick) - 1, mask=self._is_pick)
        return labelled(to_arrow(statuses), pa.array(labels)), pa.array(texts, pa.string()).take(
            places
        )

    def _reasons(self, nearest: dict[str, Any], counts: dict[str, int]) -> str:
        status = nearest["status"]
        rule = self._model.statuses[status].partition(";")[0]
        excess = self._model.overrun(status, nearest.__getitem__)
        tally = ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)
        return f"{rule}{f' (in the nearest miss, {excess})' * bool(excess)}. Rejected: {tally}"


def rows_of(evaluator: ScalarEvaluator, block: Block) -> list[dict[str, Any]]:
    """Each row's inputs, hardware and outputs, as Python values."""
    binding, model = evaluator.binding, evaluator.model
    slots = binding.slots(block)
    columns = {name: block.arrow(name) for name in block.columns if name in model.arguments}
    for parameter in model.parameters:
        if binding.tables[parameter.name].ndim == 1:
            columns[parameter.name] = to_arrow(binding.any_values(parameter, block, slots))
    return pa.table(columns | evaluator.evaluate(block)).to_pylist()  # type: ignore[no-any-return]
