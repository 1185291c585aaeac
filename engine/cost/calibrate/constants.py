"""Fits a formula's constants by robust least squares on the logarithms of times and constants.

A prior pulls each constant towards the starting chip's value, so that a constant moves only as far
as the timings justify.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tilewright.core.kinds import INTEGER
from tilewright.cost.calibrate.predicting import Constants
from tilewright.datasets.arrays import Array
from tilewright.models.declaration import Parameter

_PRIOR_SIGMA = 0.25
"""The standard deviation of a constant's logarithm around the starting chip's."""
_RELATIVE_STEP = 0.02
"""The step of the finite differences, as a share of the constant."""
_INITIAL_NOISE = 0.05
_MIN_NOISE = 0.002
_MEDIAN_TO_SIGMA = 1.4826
"""The ratio of a normal distribution's standard deviation to its median absolute deviation."""
_LOG_ERROR_WITHOUT_COST = 5.0
"""The error charged for a row to which the trial constants give no cost."""


class FittedConstants(NamedTuple):
    """The result of fitting a formula's constants."""

    values: dict[str, float]
    undetermined: list[str]
    """The constants for which the timings remove less than half of the prior's uncertainty."""


class _LeastSquaresProblem:
    """The residuals of a fit and their Jacobian, as functions of the constants' logarithms."""

    def __init__(
        self,
        parameters: Sequence[Parameter],
        start: Constants,
        predict: Callable[[Constants], Array],
        times: Array,
        weights: Array,
    ) -> None:
        self._names = [parameter.name for parameter in parameters]
        self._is_integer = np.array([parameter.kind is INTEGER for parameter in parameters])
        limits = np.array([parameter.fit for parameter in parameters], float)
        self._lowest = limits[:, 0]
        self._highest = limits[:, 1]
        self._predict = predict
        self._log_times = np.log(times)
        self._root_weights = np.sqrt(weights)

        start_values = [start[name] for name in self._names]
        self.start_logs = np.log(np.clip(start_values, self._lowest, self._highest))
        self.log_bounds = np.log(limits.T)
        self.noise = _INITIAL_NOISE
        """The assumed standard deviation of the log errors."""

    def _nearest_allowed(self, values: Array) -> Array:
        rounded = np.where(self._is_integer, np.rint(values), values)
        return np.clip(rounded, self._lowest, self._highest)

    def constants(self, logs: Array) -> dict[str, float]:
        return dict(zip(self._names, self._nearest_allowed(np.exp(logs)).tolist(), strict=True))

    def log_errors(self, logs: Array) -> Array:
        errors: Array = np.log(self._predict(self.constants(logs))) - self._log_times
        return np.nan_to_num(errors, nan=_LOG_ERROR_WITHOUT_COST)

    def residuals(self, logs: Array) -> Array:
        """Return a residual for each row, and then the prior's for each constant.

        The square of a row's residual is the Cauchy loss, so outliers have little influence.
        """
        errors = self.log_errors(logs) / (2 * self.noise)
        robust = 2 * np.copysign(np.sqrt(np.log1p(errors * errors)), errors)
        prior = (logs - self.start_logs) / _PRIOR_SIGMA
        return np.concatenate([self._root_weights * robust, prior])

    def jacobian(self, logs: Array) -> Array:
        """Differentiate `residuals` by finite differences. An integer moves by at least 1."""
        values = self._nearest_allowed(np.exp(logs))
        errors = self.log_errors(logs)
        steps = np.maximum(_RELATIVE_STEP * values, np.where(self._is_integer, 1, 0))
        steps = np.where(values + steps > self._highest, -steps, steps)
        moved = self._nearest_allowed(values + steps)

        error_slopes = []
        for i, moved_log in enumerate(np.log(moved)):
            trial = logs.copy()
            trial[i] = moved_log
            error_slopes.append((self.log_errors(trial) - errors) / np.log(moved[i] / values[i]))

        # The chain rule multiplies those by the slope of each residual with respect to its error.
        size = np.maximum(np.abs(errors) / (2 * self.noise), 1e-6)
        loss_slopes = size / (1 + size * size) / np.sqrt(np.log1p(size * size)) / self.noise
        row_slopes = np.transpose(error_slopes) * (self._root_weights * loss_slopes)[:, None]
        return np.vstack([row_slopes, np.eye(len(logs)) / _PRIOR_SIGMA])


def fit_constants(
    parameters: Sequence[Parameter],
    start: Constants,
    predict: Callable[[Constants], Array],
    times: Array,
    weights: Array,
) -> FittedConstants:
    """Return the values of `parameters` with which `predict` comes closest to `times`.

    Each of three rounds estimates the noise again, so the loss narrows as the fit improves.
    """
    from scipy.optimize import least_squares  # This is slow to import, and `score` does not use it.

    problem = _LeastSquaresProblem(parameters, start, predict, times, weights)
    logs = problem.start_logs
    # A few rows can be fitted too well, and their errors would then understate the noise.
    small_sample_noise = _INITIAL_NOISE * len(logs) / (len(logs) + len(times))
    for min_noise in (_INITIAL_NOISE, _MIN_NOISE, _MIN_NOISE):
        observed_noise = _MEDIAN_TO_SIGMA * float(np.median(np.abs(problem.log_errors(logs))))
        problem.noise = max(observed_noise, min_noise, small_sample_noise)
        logs = least_squares(
            problem.residuals,
            logs,
            problem.jacobian,
            bounds=problem.log_bounds,
            ftol=1e-4,
            max_nfev=15,
        ).x

    jacobian = problem.jacobian(logs)
    sigmas = np.sqrt(np.diag(np.linalg.inv(jacobian.T @ jacobian)))
    values = {}
    undetermined = []
    for i, (name, value) in enumerate(problem.constants(logs).items()):
        affects_a_row = jacobian[: len(times), i].any()
        values[name] = float(f"{value:.5g}") if affects_a_row else start[name]
        if sigmas[i] > _PRIOR_SIGMA / 2:
            undetermined.append(name)
    return FittedConstants(values=values, undetermined=undetermined)
