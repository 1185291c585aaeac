"""A learned correction as a chip file holds it, and as a formula takes it."""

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


class RegressionTree(TypedDict):
    columns: list[str]
    above: list[float]
    factors: list[float]
    """By the answers to `column > above`, as bits with the first highest."""


def _items(node: YamlNode, count: int) -> list[YamlNode]:
    if len(node.items()) != count:
        raise node.error(f"needs {count} values, not {len(node.items())}")
    return node.items()


def _tree(features: Sequence[str], node: YamlNode) -> RegressionTree:
    fields = node.fields(RegressionTree.__annotations__, required=RegressionTree.__annotations__)
    columns = [item.text() for item in _items(fields["columns"], DEPTH)]
    above = [item.read(parse_real) for item in _items(fields["above"], DEPTH)]
    for name in set(columns) - set(features):
        raise fields["columns"].error(unknown("column", name, features))
    if not all(map(math.isfinite, above)):
        raise fields["above"].error("must be finite")
    factors = list(map(rate, _items(fields["factors"], 2**DEPTH)))
    if not 0.01 <= min(factors) <= max(factors) <= 100:
        raise fields["factors"].error("must be from 0.01 to 100")
    return RegressionTree(columns=columns, above=above, factors=factors)


def _trees(features: Sequence[str], node: YamlNode) -> list[RegressionTree]:
    if len(node.items()) > MAX_TREES:
        raise node.error(f"{len(node.items()):,} trees; the limit is {MAX_TREES}")
    return [_tree(features, item) for item in node.items()]


def trees_field(features: Sequence[str]) -> ChipField:
    return ChipField(CORRECTION, "learned trees; [] for none", partial(_trees, features))


def flattened(trees: Sequence[RegressionTree], features: Sequence[str]) -> list[float]:
    """Always of one length, so that the chips of a sweep make one table."""
    numbers = [float(len(trees))]
    for tree in trees:
        numbers += [*map(features.index, tree["columns"]), *tree["above"], *tree["factors"]]
    return numbers + [0.0] * TREE_LENGTH * (MAX_TREES - len(trees))
