"""One calibration: constants, perhaps a correction, and their scores on problems left out."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from tilewright.chips.trees import CORRECTION, RegressionTree
from tilewright.core.dtypes import DTYPES
from tilewright.core.text_layout import status_text
from tilewright.cost.calibrate.boosting import learn_trees
from tilewright.cost.calibrate.constants import Fit, fit_constants
from tilewright.cost.calibrate.predicting import Predictor
from tilewright.cost.calibrate.scoring import Score, scored
from tilewright.cost.calibrate.timings import Timings, groups_of
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.models.declaration import TREES
from tilewright.runtime.threads import ordered_map

FOLDS = 5
LEAST_PROBLEMS, MOST_ERROR = 20, 0.10
"""For a chip to count as validated."""
_LEAST_ROWS_TO_LEARN, _LEAST_ROWS_TO_REPLACE = 500, 1500
_MOST_ROWS_FOR_CONSTANTS, _MOST_ROWS_FOR_TREES = 8000, 24_000
_WORTHWHILE = 0.95
"""A correction must bring the cross-validated error below this share of the formula's."""


class Fitted(NamedTuple):
    fit: Fit
    trees: list[RegressionTree]
    score: Score | None
    """Cross-validated. None if there is only one problem."""
    formula_error: float | None
    """The same median error, without a correction that was learned here."""


def costed(timings: Timings) -> Timings:
    """Without the rows that the model gives no cost."""
    predictor = Predictor(timings)
    has_cost = ~np.isnan(predictor.times({}))
    labels = np.array(["a cost of 0", *timings.model.statuses])[predictor.statuses[~has_cost]]
    reasons = status_text(Counter(labels.tolist()))
    if not has_cost.any():
        raise InputError(f"{timings.label}: the model gives no row a cost: {reasons}")
    if not has_cost.all():
        warn(f"{timings.label}: left out the rows that the model gives no cost: {reasons}.")
    return timings.only(has_cost)


def _nearness(timings: Timings) -> Array:
    """How near each row is to its problem's fast tenth. Those are the rows that get picked."""
    nearness = np.ones(len(timings))
    for rows in (rows for rows in groups_of(timings.problems) if len(rows) >= 10):
        nearness[rows] = np.minimum(1, np.quantile(timings.times[rows], 0.1) / timings.times[rows])
    return np.maximum(nearness, 0.05)


def _thinned(weights: Array, most: int) -> tuple[Array, Array]:
    """About `most` rows, drawn by weight, and the weights that they then have."""
    chances = np.minimum(1, weights * most / weights.sum() if len(weights) > most else np.inf)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(weights)) < chances)
    kept = (weights / chances)[rows]
    return rows, kept / kept.max()


class Calibrator:
    def __init__(self, timings: Timings, corrects: bool) -> None:
        model, chip = timings.model, timings.hardware.default
        self._timings, self._nearness = timings, _nearness(timings)
        self._parameters = [parameter for parameter in model.parameters if parameter.fit]
        self.start = {p.name: p.value(chip, DTYPES[0]) for p in self._parameters}
        holder = next((p for p in model.parameters if p.name == TREES and corrects), None)
        own: list[RegressionTree] = chip[holder.section][CORRECTION] if holder else []
        is_enough = len(timings) >= (_LEAST_ROWS_TO_REPLACE if own else _LEAST_ROWS_TO_LEARN)
        self._learns = bool(holder) and is_enough and self.problems >= LEAST_PROBLEMS
        self._kept = [] if self._learns else own
        """With too few rows for a new correction, the chip's own stays."""

    @property
    def problems(self) -> int:
        return int(self._timings.families.max()) + 1

    @property
    def keeps_correction(self) -> bool:
        return bool(self._kept)

    def _fit(self, rows: Array) -> tuple[Fit, list[RegressionTree]]:
        some, weights = _thinned(self._nearness[rows] ** 2, _MOST_ROWS_FOR_CONSTANTS)
        timings = self._timings.only(rows[some])
        predictor = Predictor(timings)
        factors = predictor.times({}, self._kept) / predictor.times({}, [])
        arguments = self._parameters, self.start, predictor.times
        fit = fit_constants(*arguments, timings.times / factors, weights)
        if not self._learns:
            return fit, self._kept
        some, weights = _thinned(self._nearness[rows] ** 1.5, _MOST_ROWS_FOR_TREES)
        predictor = Predictor(timings := self._timings.only(rows[some]), with_features=True)
        names = timings.model.features
        errors = np.log(timings.times / predictor.times(fit.constants, []))
        return fit, learn_trees(names, predictor.columns(names), errors, weights)

    def run(self, threads: int) -> Fitted:
        timings, count = self._timings, min(FOLDS, self.problems)
        folds = np.random.default_rng(0).permutation(self.problems)[timings.families] % count
        left_out = [-1, *range(count if count > 1 else 0)]
        predictor = Predictor(timings)
        (fit, trees), *others = ordered_map(
            lambda k: self._fit(np.flatnonzero(folds != k)), left_out, threads
        )
        if not others:
            return Fitted(fit, trees, None, None)
        plain, corrected = np.empty((2, len(timings)))
        for fold, (found, learned) in enumerate(others):
            np.copyto(plain, predictor.times(found.constants, self._kept), where=folds == fold)
            np.copyto(corrected, predictor.times({}, learned), where=folds == fold)
        formula, both = (scored(timings, x, predictor.in_order(x)) for x in (plain, corrected))
        assert formula.median_error is not None and both.median_error is not None
        if self._learns and both.median_error < _WORTHWHILE * formula.median_error:
            return Fitted(fit, trees, both, formula.median_error)
        return Fitted(fit, self._kept, formula, None)
