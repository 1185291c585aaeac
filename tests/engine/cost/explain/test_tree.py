"""Symbolic shapes: the tree, its polars expression and its C, against the numeric kernel."""

import ast
import ctypes
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

import tilewright as tw
from oracles.broadcast_selector import BYTES
from support import printed, refusal

SIZES = [1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 24]
LASTS = [
    *(e + step for e in (4, 8, 16, 32, 64, 128, 256, 512) for step in (-1, 0, 0, 1)),
    1,
    2,
    3,
    80,
]
EXTREMES = [0, -1, 65535, 65536, 2**31 - 1, 2**31, 2**40, 2**63 - 1]


def tree(src, dst, dtype="float16", **more):
    return tw.explain("broadcast", dtype=dtype, src=src, dst=dst, **more)


def outline(node):
    """A leaf's name, or (condition, then, else)."""
    node = node.to_dict()["tree"] if isinstance(node, tw.Tree) else node
    if "branch" in node:
        return node["branch"]
    return node["condition"], outline(node["then"]), outline(node["else"])


def chain(*arms):
    """if, elif and else, as `outline` gives them."""
    return arms[0] if len(arms) == 1 else (*arms[0], chain(*arms[1:]))


def routes(node, before=()):
    if "branch" in node:
        yield before, node
    else:
        yield from routes(node["then"], (*before, node["condition"]))
        yield from routes(node["else"], (*before, node["condition"]))


def compiled(source):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    library = Path(f"cycles{len(list(Path().iterdir()))}.so").absolute()
    flags = "-std=c99 -Wall -Wextra -Werror -pedantic -ftrapv -shared -fPIC -x c - -o"
    subprocess.run(["gcc", *flags.split(), library], input=source, text=True, check=True)
    function = ctypes.CDLL(str(library)).cycles
    function.restype = ctypes.c_int64
    return lambda *sizes: function(*map(ctypes.c_int64, sizes))


def random_pattern(rank, chance):
    dst = [
        chance.choice([name] * 6 + ["N", chance.choice(SIZES)]) for name in "AbCdEfGh"[: rank - 1]
    ]
    dst.append("N" if rank == 1 else chance.choice(["N"] * 5 + [chance.choice(LASTS)]))
    dst[0] = dst[0] if any(isinstance(size, str) for size in dst) else "A"
    src = [chance.choice([size] * 5 + [1] * 5 + ["S"] * (rank < 6)) for size in dst]
    more = {"dtype": chance.choice(list(BYTES)), "const_rank": chance.choice([rank, -1])}
    return {"src": src, "dst": dst, **more, "scalar": chance.random() < 0.03}


def random_sizes(symbols, chance):
    pool = SIZES[: 7 if len(symbols) > 5 else None]
    sizes = {name: chance.choice(LASTS if name == "N" else pool) for name in symbols}
    if "S" in sizes:
        sizes["S"] = chance.choice([1, 1, *sizes.values()])
    if chance.random() < 0.15:
        sizes |= {name: chance.choice(EXTREMES) for name in symbols if chance.random() < 0.4}
    return sizes


def kernel_rows(pattern, points):
    def shapes(sizes):
        return {side: [sizes.get(e, e) for e in pattern[side]] for side in ("src", "dst")}

    return tw.evaluate("broadcast", [pattern | shapes(sizes) for sizes in points]).to_dicts()


@pytest.mark.parametrize("rank", range(1, 10))
@pytest.mark.parametrize("seed", range(5))
def test_tree_polars_and_c_equal_the_kernel(rank, seed):
    chance = random.Random(f"{rank} {seed}")
    pattern = random_pattern(rank, chance)
    found = tw.explain("broadcast", **pattern)
    points = [random_sizes(found.symbols, chance) for _ in range(200)]
    expected = kernel_rows(pattern, points)
    assert [found.evaluate(**sizes) for sizes in points] == expected

    outputs = ["cycles", "branch", "store_unaligned"][: 3 if rank < 6 else 1]
    columns = pl.DataFrame(points).with_columns(map(found.to_polars, outputs)).select(outputs)
    assert columns.to_dicts() == [{name: row[name] for name in outputs} for row in expected]

    cycles, order = compiled(found.to_c()), sorted(found.symbols, key=str.lower)
    assert [cycles(*map(sizes.get, order)) for sizes in points] == [
        r["cycles"] or -1 for r in expected
    ]

    root = found.to_dict()["tree"]  # the printed form means the same, read as Python
    for sizes, row in zip(points, expected, strict=True):
        if row["status"] == "ok":
            names, node = sizes | {"cdiv": lambda a, b: -(-a // b)}, root
            while "condition" in node:
                node = node["then" if eval(node["condition"], names) else "else"]
            assert (node["branch"], eval(node["cycles"], names)) == (row["branch"], row["cycles"])
            assert all(eval(count, names) == row[name] for name, count in node["counts"].items())
            assert all(eval(d["divisor"], names) >= d["at_least"] >= 1 for d in node["divisors"])


@pytest.mark.parametrize("seed", range(30))
def test_assumptions_change_no_value_and_are_enforced(seed):
    chance = random.Random(seed)
    options = [
        "N % 16 == 0",
        "N % 8 != 0",
        "N % 4 == 1",
        "N > 64",
        "8 <= N <= 128",
        "N in (16, 32, 33)",
    ]
    others = [
        "A > 1",
        "A % 8 == 0",
        "A * N <= 256",
        "A == 1 or N > 16",
        "A < N",
        "A + B != 4",
        "B == 2",
    ]
    assume = [chance.choice(options), *chance.sample(others, chance.randint(0, 1))]
    dst = chance.choice([["B", "A", "N"], ["B", 2, "A", "N"]])
    src = [chance.choice([size, 1]) for size in dst]
    pattern = {
        "dtype": chance.choice(list(BYTES)),
        "src": src,
        "dst": dst,
        "const_rank": chance.choice([len(dst), -1]),
    }
    found = tw.explain("broadcast", **pattern, assume=assume)
    cycles = compiled(found.to_c())
    points = [random_sizes(found.symbols, chance) for _ in range(600)]
    points = [sizes for sizes in points if min(sizes.values()) > 0]
    from_polars = pl.DataFrame(points).select(found.to_polars())["cycles"]
    for sizes, row, value in zip(points, kernel_rows(pattern, points), from_polars, strict=True):
        holds = all(eval(text, dict(sizes)) for text in assume)
        expected = row["cycles"] if holds else None
        assert (value, cycles(sizes["A"], sizes["B"], sizes["N"])) == (expected, expected or -1)
        if holds:
            assert found.evaluate(**sizes) == row
        else:
            assert "breaks the assumption" in refusal(found.evaluate, **sizes)


def test_rank_2_nests_as_the_device_does():
    assert outline(tree(["M", 1], ["M", "N"])) == chain(
        ("N == 1", "copy"),
        ("M == 1", "duplicate"),
        ("N == 16", "last2_e2b"),
        ("N < 64", ("M*N < 128", "last2_gather_one", "last2_gather_two")),
        ("N <= 128", "last2_le_vl_unaligned"),
        ("N % 16 == 0", "last2_gt_vl_aligned", "last2_gt_vl_unaligned"),
    )
    whole = ("M > 8", "nlast2_gt_vl_aligned_vl", "nlast2_gt_vl_aligned_block")
    blocks = ("M*N < 64", "nlast2_gatherb_one", "nlast2_gatherb_two")
    assert outline(tree([1, "N"], ["M", "N"], "float32")) == chain(
        ("M == 1", "copy"),
        ("N == 1", "duplicate"),
        ("N < 32", ("N % 8 == 0", blocks, ("M*N < 64", "nlast2_gather_one", "nlast2_gather_two"))),
        ("N <= 64", "nlast2_le_vl_unaligned"),
        (
            "N % 8 == 0",
            ("N % 64 == 0", whole, "nlast2_gt_vl_aligned_block"),
            "nlast2_gt_vl_unaligned",
        ),
    )


def test_rank_3_keeps_each_test_of_e2b_and_the_choice_of_axis():
    found = outline(tree(["A", "P", 1], ["A", "P", 16], assume="A > 1"))
    eights = (
        "P % 8 == 0",
        ("P > 8", "last3_e2b_gt_vl", "last3_e2b_le_vl"),
        ("P < 8", "last3_gather", "last3_gather"),
    )
    assert found == ("P > 4", eights, "last3_gather")


def test_the_side_comes_before_the_leading_axis_and_before_folding():
    for const_rank in (4, -1):
        data = tree(["A", 1, "C", 1], ["A", "B", "C", "D"], const_rank=const_rank).to_dict()
        for conditions, leaf in routes(data["tree"]):
            if leaf["branch"] not in ("copy", "duplicate"):
                assert conditions[:3] == ("B == 1 and D == 1", "A == 1 and C == 1", "D == 1")
    fourth = {
        route[3]
        for route, _ in routes(tree(["A", 1, "C", 1], list("ABCD")).to_dict()["tree"])
        if route[3:]
    }
    assert fourth == {"A == 1"}


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("rank", range(2, 10))
@pytest.mark.parametrize("kept", [False, True])
def test_the_last_axis_is_tested_in_the_devices_order_at_every_rank(dtype, rank, kept):
    dst = [*"ABCDEFGH"[: rank - 1], "N"]
    src = [size if (rank - i) % 2 == kept else 1 for i, size in enumerate(dst)]
    lanes = 256 // BYTES[dtype]
    order = [f"N == {lanes // 8}", f"N < {lanes // 2}", f"N <= {lanes}"]
    order += [f"N % {lanes // 8} == 0", f"N % {lanes} == 0"]
    data = tree(src, dst, dtype, assume=[f"{size} > 1" for size in dst]).to_dict()
    for conditions, leaf in routes(data["tree"]):
        steps = [order.index(condition) for condition in conditions if condition in order]
        assert steps and steps == sorted(steps)
        assert leaf["branch"].startswith(f"{'n' * kept}last{rank if rank < 5 else 'n'}_")
        assert not (dtype == "int8" and rank >= 4 and "gather" in leaf["branch"])


def test_what_is_known_folds_away():
    def pruned(*assume):
        return outline(tree(["M", 1], ["M", "N"], assume=["M > 1", *assume]))

    assert pruned("N % 16 == 0", "N > 128") == "last2_gt_vl_aligned"
    assert pruned("N in 64..128") == pruned("64 <= N <= 128") == "last2_le_vl_unaligned"
    assert pruned("N % 64 == 0") == ("N <= 128", "last2_le_vl_unaligned", "last2_gt_vl_aligned")
    assert pruned("N % 2 == 1, N > 128") == "last2_gt_vl_unaligned"
    assert pruned("N == 40", "M >= 4") == "last2_gather_two"
    fixed = tree(["M", 1], ["M", 200]).to_dict()["tree"]
    assert (fixed["condition"], fixed["else"]["cycles"]) == ("M == 1", "10*M + 20")


def test_a_symbol_of_1_changes_the_folding_unless_assumed_larger():
    def families(*assume):
        data = tree(["A", 1, "C"], ["A", "B", "C"], const_rank=-1, assume=assume).to_dict()
        return {leaf["branch"].partition("_")[0] for _, leaf in routes(data["tree"])}

    assert families() == {"copy", "duplicate", "nlast3"}
    data = tree([1, 1, "C"], ["A", "B", "C"], const_rank=-1)
    assert data.evaluate(A=1, B=4, C=200)["branch"].startswith("nlast3")
    assert data.evaluate(A=2, B=4, C=200)["branch"].startswith("nlast2")
    assert families("A > 1", "B > 1") == {"nlast3"}


def test_every_divisor_is_shown_to_be_above_zero():
    for _, leaf in routes(tree(["A", 1, "C", 1], list("ABCD")).to_dict()["tree"]):
        shown = {found["divisor"] for found in leaf["divisors"] if found["at_least"] >= 1}
        for count in leaf["counts"].values():
            for node in ast.walk(ast.parse(count)):
                is_division = isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)
                if is_division and not isinstance(node.right, ast.Constant):
                    assert ast.unparse(node.right).replace(" * ", "*") in shown


def test_a_path_that_proves_empty_only_later_is_dropped():
    pattern = {"src": [1, 1, "N"], "dst": ["N", "M", "N"], "dtype": "uint16"}
    found = tw.explain("broadcast", **pattern, assume="M == N, N % 16 < 4, N in (511, 24, 3)")
    assert [found.evaluate(M=3, N=3)] == kernel_rows(pattern, [{"M": 3, "N": 3}])


def test_the_rank_2_tree_fits_one_screen():
    lines = str(tree("[M,1]", "[M,N]")).splitlines()
    assert len(lines) <= 25
    assert max(map(len, lines)) <= 100


def test_a_tree_past_the_limit_is_refused_with_an_assumption_that_helps():
    shapes = list("abcdefghi"), list("ABCDEFGHI")
    message = refusal(tree, *shapes)
    assert "limit of 2,048 leaves" in message
    helped = tree(*shapes, assume=re.search(r'--assume "(.*)"', message)[1])
    assert helped.symbols[:3] == ["A", "a", "B"]


def test_the_command():
    words = [
        "explain",
        "broadcast",
        "dtype=float16",
        "src=[M,",
        "1]",
        "dst=MxN",
        "--assume",
        "N > 128",
    ]
    assert "elif N % 16 == 0: last2_gt_vl_aligned" in printed(*words)
    assert json.loads(printed(*words, "--json"))["assumptions"] == ["N > 128"]
    source = printed(*words, "--emit", "c")
    assert "int64_t cycles(int64_t M, int64_t N)" in source
    assert compiled(source)(3, 200) == 20 + 5 * 3 * 2


def test_c_for_fixed_shapes_and_for_names_that_c_has_taken():
    assert (
        compiled(
            printed("explain", "broadcast", "dtype=half", "src=64x1", "dst=64x200", "--emit", "c")
        )()
        == 660
    )
    awkward = tree(["int", 1, "cycles"], ["int", "INT64_MAX", "cycles"])
    assert (
        compiled(awkward.to_c())(200, 2, 3)
        == awkward.evaluate(cycles=200, int=2, INT64_MAX=3)["cycles"]
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"assume": "K > 1"}, "unknown symbol 'K'"),
        ({"assume": ["N > 8", "N < 4"]}, "no sizes of at least 1 satisfy"),
        ({"assume": "N % 16 == 0 and N % 8 == 3"}, "no sizes"),
        ({"assume": "N"}, "is not a condition"),
        ({"assume": "N % 0 == 0"}, "is not allowed"),
        ({"assume": "N in [2, 64]"}, "ambiguous"),
        ({"assume": "N * N < 9"}, "different sizes of dst"),
        ({"assume": "N < 9 ** 99 ** 99"}, "is not allowed"),
        ({"assume": "__import__('os')"}, "unknown function"),
        ({"assume": "M > 1, N > 70000, N < 80000, M < 9"}, "breaks the rule 'extent'"),
        ({"dst": "[M, 2*N]"}, "neither a whole number nor a name"),
        ({"dst": ["M", "N", "K"]}, "breaks the rule 'rank'"),
        ({"src": [3, 1], "dst": [4, "N"]}, "breaks the rule 'shape'"),
    ],
)
def test_refusals(change, words):
    assert words in refusal(tree, **{"src": ["M", 1], "dst": ["M", "N"]} | change)


def test_evaluate_needs_each_symbol_and_no_other():
    found = tree(["M", 1], ["M", "N"])
    assert "N: a value is required" in refusal(found.evaluate, M=1)
    assert "unknown symbol 'n'" in refusal(found.evaluate, M=1, n=2)
    assert "not a whole number" in refusal(found.evaluate, M=1, N=2.5)
    assert "did you mean 'cycles'" in refusal(found.to_polars, "cylces")
