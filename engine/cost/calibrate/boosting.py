"""Learns a correction to a formula, by gradient boosting of oblivious trees on its log error.

An *oblivious* tree applies the same split to every node of a level. That lets a formula hold the
trees as one flat table, which it could not do with the irregular trees of a boosting library.
"""

from collections.abc import Sequence

import numpy as np

from tilewright.chips.trees import RegressionTree
from tilewright.datasets.arrays import Array
from tilewright.kernels.correction import DEPTH, MAX_TREES

_MAX_THRESHOLDS = 16
_BINS = _MAX_THRESHOLDS + 1
_LEARNING_RATE = 0.4
_REGULARIZATION = 20
"""Each leaf counts this many extra rows with no error, which keeps a small leaf's factor near 1."""
_MAX_GRADIENT = 0.1
"""Each row's log error is clipped to this, which limits the influence of outliers."""


def learn_trees(
    feature_names: Sequence[str], features: Array, log_errors: Array, weights: Array
) -> list[RegressionTree]:
    """Return trees whose product of factors predicts the formula's error.

    `features` has a row for each name. A log error is the logarithm of measured over predicted.
    """
    weights = weights / weights.mean()
    thresholds = [_candidate_thresholds(values) for values in features]
    bins = np.array([np.searchsorted(thresholds[i], values) for i, values in enumerate(features)])

    trees = []
    for _ in range(MAX_TREES):
        gradients = weights * np.clip(log_errors, -_MAX_GRADIENT, _MAX_GRADIENT)
        tree = RegressionTree(columns=[], above=[], factors=[])
        leaves = np.zeros(len(log_errors), int)
        for _ in range(DEPTH):
            feature, split = _best_split(bins, leaves, gradients, weights)
            split = min(split, len(thresholds[feature]) - 1)
            tree["columns"].append(feature_names[feature])
            tree["above"].append(float(thresholds[feature][split]))
            leaves = 2 * leaves + (bins[feature] > split)

        leaf_gradients = np.bincount(leaves, gradients, 2**DEPTH)
        leaf_weights = np.bincount(leaves, weights, 2**DEPTH)
        log_factors = _LEARNING_RATE * leaf_gradients / (leaf_weights + _REGULARIZATION)
        factors = np.exp(log_factors).round(3)
        tree["factors"] = factors.tolist()
        trees.append(tree)
        log_errors = log_errors - np.log(factors)[leaves]
    return trees


def _candidate_thresholds(values: Array) -> Array:
    """Return thresholds near the quantiles, each halfway between two values that were seen."""
    seen = np.unique(values)
    quantiles = np.arange(_MAX_THRESHOLDS) / _MAX_THRESHOLDS
    lows = np.unique(np.quantile(values, quantiles, method="lower"))
    highs = seen[np.minimum(np.searchsorted(seen, lows) + 1, len(seen) - 1)]
    return np.array([float(f"{middle:.4g}") for middle in (lows + highs) / 2])


def _best_split(bins: Array, leaves: Array, gradients: Array, weights: Array) -> tuple[int, int]:
    """Return the feature and the threshold that, applied to every leaf, remove the most error."""
    size = (int(leaves.max()) + 1) * _BINS
    gains = []
    for cells in bins + leaves * _BINS:
        # These have a row for each leaf, and a column for each threshold.
        gradient_below = np.bincount(cells, gradients, size).reshape(-1, _BINS).cumsum(axis=1)
        weight_below = np.bincount(cells, weights, size).reshape(-1, _BINS).cumsum(axis=1)
        gradient_above = gradient_below[:, -1:] - gradient_below
        weight_above = weight_below[:, -1:] - weight_below
        gain_below = gradient_below**2 / (weight_below + _REGULARIZATION)
        gain_above = gradient_above**2 / (weight_above + _REGULARIZATION)
        gains.append((gain_below + gain_above).sum(axis=0))
    return divmod(int(np.argmax(gains)), _BINS)
