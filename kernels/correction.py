"""A learned factor on a formula's time: the product of the leaves of some oblivious trees.

Such a tree asks the same `DEPTH` questions on every path, so its answers are the bits of a leaf's
number. Only comparisons and multiplications are used, which give the same bits on a GPU.
"""

from typing import Any

from tilewright.kernels.jit import formula

MAX_TREES, DEPTH = 64, 5
TREE_LENGTH = 2 * DEPTH + 2**DEPTH
Trees = Any
"""Floats: the number of trees, and for each its features' numbers, thresholds and leaves."""


@formula
def correction(trees: Trees, features: tuple[float, ...]) -> float:
    factor = 1.0
    for tree in range(int(trees[0])):
        first, leaf = 1 + tree * TREE_LENGTH, 0
        for level in range(first, first + DEPTH):
            leaf = 2 * leaf + int(features[int(trees[level])] > trees[level + DEPTH])
        factor *= trees[first + 2 * DEPTH + leaf]
    return factor
