"""Learning a correction: gradient boosting of oblivious trees on the formula's log error.

A boosting library's trees are irregular, so a formula could not hold them as one flat table.
"""

from collections.abc import Sequence

import numpy as np

from tilewright.chips.trees import RegressionTree
from tilewright.datasets.arrays import Array
from tilewright.kernels.correction import DEPTH, MAX_TREES

_BINS, _LEARNING_RATE = 16, 0.4
_SMOOTHING = 20
"""Each leaf counts this many more rows with no error, which keeps small leaves near 1."""
_MOST_ERROR = 0.1
"""The most that one row may pull a tree by."""


def _cuts(values: Array) -> Array:
    """Halfway between values that were seen, so that none lies on a cut."""
    seen = np.unique(values)
    lows = np.unique(np.quantile(values, np.arange(_BINS) / _BINS, method="lower"))
    highs = seen[np.minimum(np.searchsorted(seen, lows) + 1, len(seen) - 1)]
    return np.array([float(f"{cut:.4g}") for cut in (lows + highs) / 2])


def _best_question(bins: Array, leaves: Array, pulls: Array, weights: Array) -> tuple[int, int]:
    """The feature and the cut that, asked of every leaf, remove the most error."""
    size, gains = (int(leaves.max()) + 1) * (_BINS + 1), []
    for places in bins + leaves * (_BINS + 1):
        sums, counts = (
            np.bincount(places, x, size).reshape(-1, _BINS + 1).cumsum(axis=1)
            for x in (pulls, weights)
        )
        below = sums**2 / (counts + _SMOOTHING)
        above = (sums[:, -1:] - sums) ** 2 / (counts[:, -1:] - counts + _SMOOTHING)
        gains.append((below + above).sum(axis=0))
    return divmod(int(np.argmax(gains)), _BINS + 1)


def learn_trees(
    names: Sequence[str], features: Array, errors: Array, weights: Array
) -> list[RegressionTree]:
    """`errors` are the logarithms of measured over predicted times."""
    cuts, weights, trees = list(map(_cuts, features)), weights / weights.mean(), []
    bins = np.array([np.searchsorted(c, values) for c, values in zip(cuts, features, strict=True)])
    for _ in range(MAX_TREES):
        tree, leaves = RegressionTree(columns=[], above=[], factors=[]), np.zeros(len(errors), int)
        pulls = weights * np.clip(errors, -_MOST_ERROR, _MOST_ERROR)
        for _ in range(DEPTH):
            feature, cut = _best_question(bins, leaves, pulls, weights)
            cut = min(cut, len(cuts[feature]) - 1)
            tree["columns"].append(names[feature])
            tree["above"].append(float(cuts[feature][cut]))
            leaves = 2 * leaves + (bins[feature] > cut)
        sums, counts = (np.bincount(leaves, x, 2**DEPTH) for x in (pulls, weights))
        factors = np.exp(_LEARNING_RATE * sums / (counts + _SMOOTHING)).round(3)
        tree["factors"], errors = factors.tolist(), errors - np.log(factors)[leaves]
        trees.append(tree)
    return trees
