"""Fitting a formula's constants: robust least squares on the logarithms of times and constants."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tilewright.core.kinds import INTEGER
from tilewright.cost.calibrate.predicting import Constants
from tilewright.datasets.arrays import Array
from tilewright.models.declaration import Parameter

PRIOR = 0.25
"""Each constant's logarithm is expected within this of the starting chip's."""
_STEP = 0.02
_FIRST_NOISE, _LEAST_NOISE = 0.05, 0.002
_NO_COST = 5.0
"""The residual of a row that some constants leave without a cost."""


class Fit(NamedTuple):
    constants: dict[str, float]
    undetermined: list[str]
    """Those of which the data remove less than half of the prior's uncertainty."""


class _Problem:
    def __init__(
        self,
        parameters: Sequence[Parameter],
        start: Constants,
        predict: Callable[[Constants], Array],
        times: Array,
        weights: Array,
    ) -> None:
        self._names, self._predict = [p.name for p in parameters], predict
        self._is_whole = np.array([p.kind is INTEGER for p in parameters])
        self._limits = np.array([p.fit for p in parameters], float).T
        self.bounds = np.log(self._limits)
        self.first = np.log(np.clip([start[name] for name in self._names], *self._limits))
        self._logs, self._weights, self.noise = np.log(times), np.sqrt(weights), _FIRST_NOISE

    def _held(self, values: Array) -> Array:
        return np.clip(np.where(self._is_whole, np.rint(values), values), *self._limits)  # type: ignore[no-any-return]

    def constants(self, x: Array) -> dict[str, float]:
        return dict(zip(self._names, self._held(np.exp(x)).tolist(), strict=True))

    def errors(self, x: Array) -> Array:
        return np.nan_to_num(np.log(self._predict(self.constants(x))) - self._logs, nan=_NO_COST)  # type: ignore[no-any-return]

    def residuals(self, x: Array) -> Array:
        """In units of the noise. Squared, they are Cauchy's loss, so outliers pull little."""
        errors = self.errors(x) / (2 * self.noise)
        robust = 2 * np.copysign(np.sqrt(np.log1p(errors * errors)), errors)
        return np.concatenate([self._weights * robust, (x - self.first) / PRIOR])

    def jacobian(self, x: Array) -> Array:
        """A whole number moves by at least 1."""
        values, base, columns = self._held(np.exp(x)), self.errors(x), []
        steps = np.maximum(_STEP * values, self._is_whole)
        moved = self._held(np.where(values + steps > self._limits[1], -steps, steps) + values)
        for i in range(len(x)):
            other = np.where(np.arange(len(x)) == i, np.log(moved), x)
            columns.append((self.errors(other) - base) / np.log(moved[i] / values[i]))
        size = np.maximum(np.abs(base) / (2 * self.noise), 1e-6)
        slope = size / (1 + size * size) / np.sqrt(np.log1p(size * size)) / self.noise
        return np.vstack(
            [np.transpose(columns) * (self._weights * slope)[:, None], np.eye(len(x)) / PRIOR]
        )


def fit_constants(
    parameters: Sequence[Parameter],
    start: Constants,
    predict: Callable[[Constants], Array],
    times: Array,
    weights: Array,
) -> Fit:
    """The noise is estimated again for each round, so the loss narrows as the fit improves."""
    from scipy.optimize import least_squares  # slow to import, and `score` has no use for it

    problem = _Problem(parameters, start, predict, times, weights)
    x = problem.first
    for least in (_FIRST_NOISE, _LEAST_NOISE, _LEAST_NOISE):
        few = _FIRST_NOISE * len(x) / (len(x) + len(times))  # few rows can be fitted too well
        problem.noise = max(1.4826 * float(np.median(np.abs(problem.errors(x)))), least, few)
        options = {"bounds": problem.bounds, "ftol": 1e-4, "max_nfev": 15}
        x = least_squares(problem.residuals, x, problem.jacobian, **options).x
    slopes = problem.jacobian(x)
    spreads = np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes)))
    found = {name: float(f"{value:.5g}") for name, value in problem.constants(x).items()}
    unseen = {
        n for n, column in zip(found, slopes[: len(times)].T, strict=True) if not column.any()
    }
    undetermined = [name for name, spread in zip(found, spreads, strict=True) if spread > PRIOR / 2]
    return Fit(found | {name: start[name] for name in unseen}, undetermined)
