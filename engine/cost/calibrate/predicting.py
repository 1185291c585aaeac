"""Evaluates a model on the same rows many times, each time with other constants."""

from collections.abc import Mapping, Sequence

import numpy as np

from tilewright.chips.trees import RegressionTree, flattened
from tilewright.cost.calibrate.timings import Timings
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.datasets.arrays import Array
from tilewright.models.binding import storage
from tilewright.models.declaration import TREES

Constants = Mapping[str, float]


class Predictor:
    """A model bound to the rows of a table of timings. It keeps the results of its last run."""

    def __init__(self, timings: Timings, with_features: bool = False) -> None:
        model = timings.model
        self._model = model
        self._block = timings.block
        self._tie_breakers = model.tilings.ties if model.tilings else ()
        features = model.features if with_features else ()
        outputs = [model.objective, *self._tie_breakers, *features]
        self._evaluator = ScalarEvaluator(timings.hardware, outputs)
        self._results: dict[str, Array] = {
            column.name: np.empty(len(timings), storage(column.kind))
            for column in (model.status, *self._evaluator.outputs)
        }

    def predict(
        self, constants: Constants | None = None, trees: Sequence[RegressionTree] | None = None
    ) -> Array:
        """Return each row's predicted time, or NaN if it has no cost.

        The constants and the trees stay in force until a later call replaces them.
        """
        model = self._model
        tables = self._evaluator.binding.tables
        for name, value in (constants or {}).items():
            tables[name][:] = value
        if trees is not None and model.features:
            tables[TREES][:] = flattened(trees, model.features)
        self._evaluator.fill(self._block, list(self._results.values()))

        tolerated = model.results[model.objective].despite
        status_has_cost = np.array([True, *(status in tolerated for status in model.statuses)])
        times = self._results[model.objective]
        return np.where(status_has_cost[self.statuses] & (times > 0), times, np.nan)

    @property
    def statuses(self) -> Array:
        return self._results["status"]

    def columns(self, names: Sequence[str]) -> Array:
        """Return a matrix with a row for each of these inputs or outputs."""
        binding = self._evaluator.binding
        matrix = np.empty((len(names), self._block.rows))
        for i, name in enumerate(names):
            if argument := self._model.arguments.get(name):
                matrix[i] = binding.any_values(argument, self._block, binding.slots(self._block))
            else:
                matrix[i] = self._results[name]
        return matrix

    def ranking(self, times: Array) -> Array:
        """Return the rows in the order in which `best` would rank them, the illegal ones last."""
        tie_breakers = self.columns([*self._tie_breakers, *self._model.tiling_fields])
        return np.lexsort((*tie_breakers[::-1], times, self.statuses != 0))
