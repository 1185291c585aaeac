"""How long a symbolic tree takes to build, with the algebra's caches emptied each time."""

import pytest

import tilewright as tw
from tilewright.symbolic import algebra

SHAPES = {
    "rank 2": (["M", 1], ["M", "N"], 2),
    "rank 4": (["A", 1, "C", 1], list("ABCD"), 4),
    "rank 4, dynamic, eight symbols": (list("abcd"), list("ABCD"), -1),
    "rank 9, eight axes stretched": ([1] * 8 + ["I"], list("ABCDEFGHI"), 9),
}


@pytest.mark.parametrize("name", SHAPES)
def test_building_a_tree(contest, name):
    src, dst, const_rank = SHAPES[name]

    def build():
        for function in vars(algebra).values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()
        return tw.explain("broadcast", dtype="float16", src=src, dst=dst, const_rank=const_rank)

    tree = contest("building a symbolic tree", name, build, rounds=1 if len(dst) == 9 else 5)
    assert tree.evaluate(**dict.fromkeys(tree.symbols, 1))["branch"] == "copy"
