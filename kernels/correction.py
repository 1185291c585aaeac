"""The learned correction of a formula's time: a product of leaves from oblivious decision trees.

An *oblivious* tree asks the same questions on every path, so the answers are the bits of a leaf's
index. Evaluating the trees takes only comparisons and multiplications, which give the same bits on
a GPU as on a CPU.
"""

from typing import Any

from tilewright.kernels.jit import formula

MAX_TREES = 64
DEPTH = 5
"""The number of questions that each tree asks."""
TREE_LENGTH = 2 * DEPTH + 2**DEPTH
"""The floats that store one tree: each level's feature index, each threshold, and each leaf."""

Trees = Any
"""An array of floats that holds the number of trees, and then the trees end to end."""


@formula
def correction(trees: Trees, features: tuple[float, ...]) -> float:
    """Return the product of the leaves that `features` select, one from each tree."""
    factor = 1.0
    for tree in range(int(trees[0])):
        start = 1 + tree * TREE_LENGTH
        leaf = 0
        for level in range(start, start + DEPTH):
            feature = features[int(trees[level])]
            threshold = trees[level + DEPTH]
            leaf = 2 * leaf + int(feature > threshold)
        factor *= trees[start + 2 * DEPTH + leaf]
    return factor
