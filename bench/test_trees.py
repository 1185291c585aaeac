"""Times the building of a symbolic tree, with the algebra's caches emptied each time."""

import time

import pytest

import tilewright as tw
from tilewright.cost.symbolic import algebra
from workloads import sized

SHAPES = {
    "rank 2": (["M", 1], ["M", "N"], 2),
    "rank 4": (["A", 1, "C", 1], list("ABCD"), 4),
    "rank 4, dynamic, eight symbols": (list("abcd"), list("ABCD"), -1),
    "rank 9, eight axes stretched": ([1] * 8 + ["I"], list("ABCDEFGHI"), 9),
}


@pytest.mark.study
@pytest.mark.parametrize("name", sized(SHAPES, ["rank 2"]))
def test_building_a_tree(note, name):
    src, dst, const_rank = SHAPES[name]
    seconds = []
    for _ in range(2):
        for function in vars(algebra).values():
            if hasattr(function, "cache_clear"):
                function.cache_clear()
        start = time.perf_counter()
        tree = tw.explain("broadcast", dtype="float16", src=src, dst=dst, const_rank=const_rank)
        seconds.append(time.perf_counter() - start)
    assert tree.evaluate(**dict.fromkeys(tree.symbols, 1))["branch"] == "copy"
    note(f"a symbolic tree, {name}: {min(seconds):.2f} s")
