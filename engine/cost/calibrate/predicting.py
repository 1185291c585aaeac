"""A model's results for fixed rows, again and again under other constants."""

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
    def __init__(self, timings: Timings, with_features: bool = False) -> None:
        self._model, self._block = timings.model, timings.block
        self._ties = self._model.tilings.ties if self._model.tilings else ()
        features = self._model.features if with_features else ()
        self._evaluator = ScalarEvaluator(
            timings.hardware, [self._model.objective, *self._ties, *features]
        )
        columns = self._model.status, *self._evaluator.outputs
        self._results: dict[str, Array] = {
            column.name: np.empty(len(timings), storage(column.kind)) for column in columns
        }

    def times(self, constants: Constants, trees: Sequence[RegressionTree] | None = None) -> Array:
        """NaN where there is no cost. What is not given stays as it last was."""
        tables = self._evaluator.binding.tables
        for name, value in constants.items():
            tables[name][:] = value
        if trees is not None and self._model.features:
            tables[TREES][:] = flattened(trees, self._model.features)
        self._evaluator.fill(self._block, list(self._results.values()))
        despite = self._model.results[self._model.objective].despite
        has_cost = np.array([True, *(status in despite for status in self._model.statuses)])
        times = self._results[self._model.objective]
        return np.where(has_cost[self.statuses] & (times > 0), times, np.nan)

    @property
    def statuses(self) -> Array:
        return self._results["status"]

    def columns(self, names: Sequence[str]) -> Array:
        """A row for each input or output, as of the last call of `times`."""
        binding, block = self._evaluator.binding, self._block
        found = np.empty((len(names), block.rows))
        for row, name in zip(found, names, strict=True):
            column = self._model.arguments.get(name)
            row[:] = (
                binding.any_values(column, block, binding.slots(block))
                if column
                else self._results[name]
            )
        return found

    def in_order(self, times: Array) -> Array:
        """The rows as `best` would rank them, with the illegal ones last."""
        ties = self.columns([*self._ties, *self._model.tiling_fields])
        return np.lexsort((*ties[::-1], times, self.statuses != 0))
