"""The regression trees of a learned correction, as a chip file stores them.

A correction multiplies a formula's predicted time by one factor from each tree. The trees are
oblivious: every path through a tree makes the same `DEPTH` comparisons. `kernels.correction`
evaluates them.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import TypedDict

from tilewright.chips.fields import ChipField, rate
from tilewright.core.literals import parse_real
from tilewright.core.yaml_tree import YamlNode
from tilewright.datasets.errors import unknown
from tilewright.kernels.correction import DEPTH, MAX_TREES, TREE_LENGTH

CORRECTION = "correction"
"""The name of the field that holds the trees."""

_TREE_FIELDS = ("columns", "above", "factors")
_MIN_FACTOR = 0.01
_MAX_FACTOR = 100


class RegressionTree(TypedDict):
    """One oblivious tree, as plain data that JSON and YAML can hold."""

    columns: list[str]
    """The feature that each level compares."""
    above: list[float]
    """The threshold of each level."""
    factors: list[float]
    """The leaves. The results of `column > above` are the bits of the index, the first highest."""


def trees_field(features: Sequence[str]) -> ChipField:
    """Declare the field of a correction whose trees may compare these features."""
    return ChipField(CORRECTION, "learned trees; [] for none", partial(_read_trees, features))


def flattened(trees: Sequence[RegressionTree], features: Sequence[str]) -> list[float]:
    """Return the trees as the list of numbers that a formula takes.

    The list is padded to `MAX_TREES` trees, so that the chips of a sweep make one regular table.
    """
    numbers = [float(len(trees))]
    for tree in trees:
        numbers += [features.index(column) for column in tree["columns"]]
        numbers += tree["above"]
        numbers += tree["factors"]
    return numbers + [0.0] * (TREE_LENGTH * (MAX_TREES - len(trees)))


def _read_trees(features: Sequence[str], node: YamlNode) -> list[RegressionTree]:
    items = node.items()
    if len(items) > MAX_TREES:
        raise node.error(f"there are {len(items):,} trees; the limit is {MAX_TREES}")
    return [_read_tree(features, item) for item in items]


def _read_tree(features: Sequence[str], node: YamlNode) -> RegressionTree:
    fields = node.fields(_TREE_FIELDS, required=_TREE_FIELDS)

    columns = [item.text() for item in _exact_items(fields["columns"], DEPTH)]
    for column in columns:
        if column not in features:
            raise fields["columns"].error(unknown("column", column, features))

    thresholds = [item.read(parse_real) for item in _exact_items(fields["above"], DEPTH)]
    for threshold in thresholds:
        if not math.isfinite(threshold):
            raise fields["above"].error(f"must be finite, not {threshold:g}")

    factors = [rate(item) for item in _exact_items(fields["factors"], 2**DEPTH)]
    for factor in factors:
        if not _MIN_FACTOR <= factor <= _MAX_FACTOR:
            raise fields["factors"].error(
                f"must be from {_MIN_FACTOR} to {_MAX_FACTOR}, not {factor:g}"
            )
    return RegressionTree(columns=columns, above=thresholds, factors=factors)


def _exact_items(node: YamlNode, length: int) -> list[YamlNode]:
    """Return the items of a list that must have exactly this length."""
    items = node.items()
    if len(items) != length:
        raise node.error(f"must have {length} values, not {len(items)}")
    return items
