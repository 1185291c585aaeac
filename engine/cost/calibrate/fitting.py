"""Runs one calibration: fits the constants, may learn a correction, and cross-validates both."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from tilewright.chips.trees import CORRECTION, RegressionTree
from tilewright.core.dtypes import DTYPES
from tilewright.core.text_layout import status_text
from tilewright.cost.calibrate.boosting import learn_trees
from tilewright.cost.calibrate.constants import FittedConstants, fit_constants
from tilewright.cost.calibrate.predicting import Predictor
from tilewright.cost.calibrate.scoring import Score, score_predictions
from tilewright.cost.calibrate.timings import Timings, group_rows
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.models.declaration import TREES
from tilewright.runtime.threads import ordered_map

MIN_PROBLEMS = 20
"""How many problems it takes to learn a correction, or to validate a chip."""
_MAX_FOLDS = 5
_MIN_ROWS_TO_LEARN_TREES = 500
_MIN_ROWS_TO_REPLACE_TREES = 1500
_MAX_ROWS_FOR_CONSTANTS = 8000
_MAX_ROWS_FOR_TREES = 24_000
_MAX_CORRECTED_ERROR_SHARE = 0.95
"""A correction is kept only if its cross-validated error is below this share of the formula's."""


class CalibrationFit(NamedTuple):
    """The constants and the correction that a calibration found, and how well they predict."""

    constants: FittedConstants
    trees: list[RegressionTree]
    score: Score | None = None
    """The cross-validated score, unless there is only one problem."""
    uncorrected_error: float | None = None
    """If a correction was learned, the cross-validated median error without it."""


def rows_with_a_cost(timings: Timings) -> Timings:
    """Return the rows to which the model gives a cost, with a warning about the others."""
    predictor = Predictor(timings)
    has_cost = ~np.isnan(predictor.predict())
    labels = np.array(["a cost of 0", *timings.model.statuses])
    reasons = status_text(Counter(labels[predictor.statuses[~has_cost]].tolist()))
    if not has_cost.any():
        raise InputError(f"{timings.label}: the model gives no row a cost: {reasons}")
    if not has_cost.all():
        warn(f"{timings.label}: left out the rows that the model gives no cost: {reasons}.")
    return timings.select(has_cost)


def _relative_speeds(timings: Timings) -> Array:
    """Return each row's speed over that of its problem's fastest tenth, from 0.05 to 1.

    The fit weights the rows by this, since it is the fast rows that a search must tell apart.
    """
    speeds = np.ones(len(timings))
    for rows in group_rows(timings.problems):
        if len(rows) >= 10:
            times = timings.times[rows]
            speeds[rows] = np.minimum(1, np.quantile(times, 0.1) / times)
    return np.maximum(speeds, 0.05)


def _subsample(weights: Array, max_rows: int) -> tuple[Array, Array]:
    """Draw about `max_rows` rows by weight, and return them with weights that undo the bias."""
    if len(weights) <= max_rows:
        return np.arange(len(weights)), weights / weights.max()
    probabilities = np.minimum(1, weights * max_rows / weights.sum())
    rows = np.flatnonzero(np.random.default_rng(0).random(len(weights)) < probabilities)
    new_weights = (weights / probabilities)[rows]
    return rows, new_weights / new_weights.max()


class Calibrator:
    """The calibration of one model on one table of timings."""

    def __init__(self, timings: Timings, allows_correction: bool) -> None:
        model = timings.model
        chip = timings.hardware.default
        self._timings = timings
        self._speeds = _relative_speeds(timings)
        self._parameters = [parameter for parameter in model.parameters if parameter.fit]
        self.start_constants = {each.name: each.value(chip, DTYPES[0]) for each in self._parameters}

        self._learns_trees = False
        self._inherited_trees: list[RegressionTree] = []
        """The starting chip's correction, if there are too few rows to learn a new one."""
        trees_parameter = next((each for each in model.parameters if each.name == TREES), None)
        if allows_correction and trees_parameter:
            old_trees = chip[trees_parameter.section][CORRECTION]
            min_rows = _MIN_ROWS_TO_REPLACE_TREES if old_trees else _MIN_ROWS_TO_LEARN_TREES
            self._learns_trees = len(timings) >= min_rows and timings.family_count >= MIN_PROBLEMS
            if not self._learns_trees:
                self._inherited_trees = old_trees

    @property
    def keeps_correction(self) -> bool:
        return bool(self._inherited_trees)

    def run(self, threads: int) -> CalibrationFit:
        """Fit all rows, and score the method by leaving out each fold of problems in turn."""
        timings = self._timings
        fold_count = min(_MAX_FOLDS, timings.family_count)
        shuffled_families = np.random.default_rng(0).permutation(timings.family_count)
        folds = shuffled_families[timings.families] % fold_count
        training_sets = [np.arange(len(timings))]
        if fold_count > 1:
            training_sets += [np.flatnonzero(folds != fold) for fold in range(fold_count)]

        predictor = Predictor(timings)
        full_fit, *fold_fits = ordered_map(self._fit, training_sets, threads)
        if not fold_fits:
            return full_fit

        plain_times = np.empty(len(timings))
        corrected_times = np.empty(len(timings))
        for fold, fit in enumerate(fold_fits):
            is_held_out = folds == fold
            plain = predictor.predict(fit.constants.values, self._inherited_trees)
            plain_times[is_held_out] = plain[is_held_out]
            corrected_times[is_held_out] = predictor.predict(trees=fit.trees)[is_held_out]
        plain_score = score_predictions(timings, plain_times, predictor.ranking(plain_times))
        score = score_predictions(timings, corrected_times, predictor.ranking(corrected_times))

        plain_error = plain_score.median_error
        assert plain_error is not None and score.median_error is not None
        if self._learns_trees and score.median_error < _MAX_CORRECTED_ERROR_SHARE * plain_error:
            return full_fit._replace(score=score, uncorrected_error=plain_error)
        return full_fit._replace(trees=self._inherited_trees, score=plain_score)

    def _fit(self, rows: Array) -> CalibrationFit:
        constants = self._fit_constants(rows)
        if self._learns_trees:
            return CalibrationFit(constants, self._learn_trees(rows, constants))
        return CalibrationFit(constants, self._inherited_trees)

    def _fit_constants(self, rows: Array) -> FittedConstants:
        sample, weights = _subsample(self._speeds[rows] ** 2, _MAX_ROWS_FOR_CONSTANTS)
        timings = self._timings.select(rows[sample])
        predictor = Predictor(timings)
        # This divides the inherited correction out of the times, and leaves it switched off.
        corrections = predictor.predict(trees=self._inherited_trees) / predictor.predict(trees=[])
        times = timings.times / corrections
        return fit_constants(
            self._parameters, self.start_constants, predictor.predict, times, weights
        )

    def _learn_trees(self, rows: Array, constants: FittedConstants) -> list[RegressionTree]:
        sample, weights = _subsample(self._speeds[rows] ** 1.5, _MAX_ROWS_FOR_TREES)
        timings = self._timings.select(rows[sample])
        predictor = Predictor(timings, with_features=True)
        log_errors = np.log(timings.times / predictor.predict(constants.values, trees=[]))
        names = timings.model.features
        return learn_trees(names, predictor.columns(names), log_errors, weights)
