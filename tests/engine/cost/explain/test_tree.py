"""A symbolic tree, its polars expression and its C all agree with the numeric kernel."""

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
LAST_SIZES = [
    *(edge + step for edge in (4, 8, 16, 32, 64, 128, 256, 512) for step in (-1, 0, 0, 1)),
    *(1, 2, 3, 80),
]
"""Sizes for the last axis, most of them at or next to a boundary between branches."""
EXTREME_SIZES = [0, -1, 65535, 65536, 2**31 - 1, 2**31, 2**40, 2**63 - 1]
LAST_AXIS_ASSUMPTIONS = [
    "N % 16 == 0",
    "N % 8 != 0",
    "N % 4 == 1",
    "N > 64",
    "8 <= N <= 128",
    "N in (16, 32, 33)",
]
OTHER_ASSUMPTIONS = [
    "A > 1",
    "A % 8 == 0",
    "A * N <= 256",
    "A == 1 or N > 16",
    "A < N",
    "A + B != 4",
    "B == 2",
]


def explain(src, dst, dtype="float16", **options):
    return tw.explain("broadcast", dtype=dtype, src=src, dst=dst, **options)


def outline(node):
    """Return a leaf's name, or a tuple of a condition and the outlines of its two sides."""
    if isinstance(node, tw.Tree):
        node = node.to_dict()["tree"]
    if "branch" in node:
        return node["branch"]
    return node["condition"], outline(node["then"]), outline(node["else"])


def if_chain(first, *rest):
    """Return the outline of an if, its elifs and its else."""
    return (*first, if_chain(*rest)) if rest else first


def paths(node, conditions=()):
    """Yield each leaf under a node, after the conditions on the way to it."""
    if "branch" in node:
        yield conditions, node
    else:
        yield from paths(node["then"], (*conditions, node["condition"]))
        yield from paths(node["else"], (*conditions, node["condition"]))


def compile_c(source):
    """Compile a tree's C with every warning as an error, and return its function."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    library = Path(f"cycles{len(list(Path().iterdir()))}.so").absolute()
    flags = "-std=c99 -Wall -Wextra -Werror -pedantic -ftrapv -shared -fPIC -x c - -o"
    subprocess.run(["gcc", *flags.split(), library], input=source, text=True, check=True)
    function = ctypes.CDLL(str(library)).cycles
    function.restype = ctypes.c_int64
    return lambda *sizes: function(*map(ctypes.c_int64, sizes))


def random_pattern(rank, rng):
    """Return the inputs of a Broadcast whose shapes have at least one symbol."""
    dst = [rng.choice([name] * 6 + ["N", rng.choice(SIZES)]) for name in "AbCdEfGh"[: rank - 1]]
    dst.append("N" if rank == 1 else rng.choice(["N"] * 5 + [rng.choice(LAST_SIZES)]))
    if not any(isinstance(size, str) for size in dst):
        dst[0] = "A"
    source_symbols = ["S"] if rank < 6 else []
    src = [rng.choice([size] * 5 + [1] * 5 + source_symbols) for size in dst]
    return {
        "src": src,
        "dst": dst,
        "dtype": rng.choice(list(BYTES)),
        "const_rank": rng.choice([rank, -1]),
        "scalar": rng.random() < 0.03,
    }


def random_sizes(symbols, rng):
    outer_sizes = SIZES[:7] if len(symbols) > 5 else SIZES
    sizes = {name: rng.choice(LAST_SIZES if name == "N" else outer_sizes) for name in symbols}
    if "S" in sizes:
        sizes["S"] = rng.choice([1, 1, *sizes.values()])
    if rng.random() < 0.15:
        sizes |= {name: rng.choice(EXTREME_SIZES) for name in symbols if rng.random() < 0.4}
    return sizes


def kernel_rows(pattern, points):
    """Return the numeric kernel's row for each assignment of sizes to the pattern's symbols."""

    def shapes(sizes):
        return {side: [sizes.get(size, size) for size in pattern[side]] for side in ("src", "dst")}

    return tw.evaluate("broadcast", [pattern | shapes(sizes) for sizes in points]).to_dicts()


def assert_text_gives_the_row(root, sizes, row):
    """Follow a tree's conditions by reading them as Python, and check the leaf's expressions."""
    names = sizes | {"cdiv": lambda a, b: -(-a // b)}
    node = root
    while "condition" in node:
        node = node["then" if eval(node["condition"], names) else "else"]
    assert node["branch"] == row["branch"]
    assert eval(node["cycles"], names) == row["cycles"]
    for name, count in node["counts"].items():
        assert eval(count, names) == row[name]
    for bound in node["divisors"]:
        assert eval(bound["divisor"], names) >= bound["at_least"] >= 1


@pytest.mark.parametrize("rank", range(1, 10))
@pytest.mark.parametrize("seed", range(5))
def test_tree_polars_and_c_equal_the_kernel(rank, seed):
    rng = random.Random(f"{rank} {seed}")
    pattern = random_pattern(rank, rng)
    tree = tw.explain("broadcast", **pattern)
    points = [random_sizes(tree.symbols, rng) for _ in range(200)]
    expected = kernel_rows(pattern, points)
    assert [tree.evaluate(**sizes) for sizes in points] == expected

    outputs = ["cycles", "branch", "store_unaligned"] if rank < 6 else ["cycles"]
    columns = pl.DataFrame(points).with_columns(map(tree.to_polars, outputs)).select(outputs)
    assert columns.to_dicts() == [{name: row[name] for name in outputs} for row in expected]

    c_cycles = compile_c(tree.to_c())
    parameters = sorted(tree.symbols, key=str.lower)
    from_c = [c_cycles(*map(sizes.get, parameters)) for sizes in points]
    assert from_c == [row["cycles"] or -1 for row in expected]

    root = tree.to_dict()["tree"]
    for sizes, row in zip(points, expected, strict=True):
        if row["status"] == "ok":
            assert_text_gives_the_row(root, sizes, row)


@pytest.mark.parametrize("seed", range(30))
def test_assumptions_change_no_value_and_are_enforced(seed):
    rng = random.Random(seed)
    assume = [rng.choice(LAST_AXIS_ASSUMPTIONS), *rng.sample(OTHER_ASSUMPTIONS, rng.randint(0, 1))]
    dst = rng.choice([["B", "A", "N"], ["B", 2, "A", "N"]])
    src = [rng.choice([size, 1]) for size in dst]
    pattern = {
        "dtype": rng.choice(list(BYTES)),
        "src": src,
        "dst": dst,
        "const_rank": rng.choice([len(dst), -1]),
    }
    tree = tw.explain("broadcast", **pattern, assume=assume)
    c_cycles = compile_c(tree.to_c())

    points = [random_sizes(tree.symbols, rng) for _ in range(600)]
    points = [sizes for sizes in points if min(sizes.values()) > 0]
    from_polars = pl.DataFrame(points).select(tree.to_polars())["cycles"]
    for sizes, row, value in zip(points, kernel_rows(pattern, points), from_polars, strict=True):
        holds = all(eval(text, dict(sizes)) for text in assume)
        expected = row["cycles"] if holds else None
        assert value == expected
        assert c_cycles(sizes["A"], sizes["B"], sizes["N"]) == (expected or -1)
        if holds:
            assert tree.evaluate(**sizes) == row
        else:
            assert "breaks the assumption" in refusal(tree.evaluate, **sizes)


def test_rank_2_nests_as_the_device_does():
    assert outline(explain(["M", 1], ["M", "N"])) == if_chain(
        ("N == 1", "copy"),
        ("M == 1", "duplicate"),
        ("N == 16", "last2_e2b"),
        ("N < 64", ("M*N < 128", "last2_gather_one", "last2_gather_two")),
        ("N <= 128", "last2_le_vl_unaligned"),
        ("N % 16 == 0", "last2_gt_vl_aligned", "last2_gt_vl_unaligned"),
    )
    whole = ("M > 8", "nlast2_gt_vl_aligned_vl", "nlast2_gt_vl_aligned_block")
    blocks = ("M*N < 64", "nlast2_gatherb_one", "nlast2_gatherb_two")
    assert outline(explain([1, "N"], ["M", "N"], "float32")) == if_chain(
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
    tree = explain(["A", "P", 1], ["A", "P", 16], assume="A > 1")
    eights = (
        "P % 8 == 0",
        ("P > 8", "last3_e2b_gt_vl", "last3_e2b_le_vl"),
        ("P < 8", "last3_gather", "last3_gather"),
    )
    assert outline(tree) == ("P > 4", eights, "last3_gather")


def test_the_side_comes_before_the_leading_axis_and_before_folding():
    for const_rank in (4, -1):
        data = explain(["A", 1, "C", 1], ["A", "B", "C", "D"], const_rank=const_rank).to_dict()
        for conditions, leaf in paths(data["tree"]):
            if leaf["branch"] not in ("copy", "duplicate"):
                assert conditions[:3] == ("B == 1 and D == 1", "A == 1 and C == 1", "D == 1")

    root = explain(["A", 1, "C", 1], list("ABCD")).to_dict()["tree"]
    fourth = {conditions[3] for conditions, _ in paths(root) if len(conditions) > 3}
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
    side = "nlast" if kept else "last"
    family = f"{side}{rank if rank < 5 else 'n'}_"
    data = explain(src, dst, dtype, assume=[f"{size} > 1" for size in dst]).to_dict()
    for conditions, leaf in paths(data["tree"]):
        steps = [order.index(condition) for condition in conditions if condition in order]
        assert steps and steps == sorted(steps)
        assert leaf["branch"].startswith(family)
        assert not (dtype == "int8" and rank >= 4 and "gather" in leaf["branch"])


def test_what_is_known_folds_away():
    def outline_assuming(*assume):
        return outline(explain(["M", 1], ["M", "N"], assume=["M > 1", *assume]))

    assert outline_assuming("N % 16 == 0", "N > 128") == "last2_gt_vl_aligned"
    assert (
        outline_assuming("N in 64..128")
        == outline_assuming("64 <= N <= 128")
        == "last2_le_vl_unaligned"
    )
    assert outline_assuming("N % 64 == 0") == (
        "N <= 128",
        "last2_le_vl_unaligned",
        "last2_gt_vl_aligned",
    )
    assert outline_assuming("N % 2 == 1, N > 128") == "last2_gt_vl_unaligned"
    assert outline_assuming("N == 40", "M >= 4") == "last2_gather_two"
    fixed = explain(["M", 1], ["M", 200]).to_dict()["tree"]
    assert (fixed["condition"], fixed["else"]["cycles"]) == ("M == 1", "10*M + 20")


def test_a_symbol_of_1_changes_the_folding_unless_assumed_larger():
    def families(*assume):
        data = explain(["A", 1, "C"], ["A", "B", "C"], const_rank=-1, assume=assume).to_dict()
        return {leaf["branch"].partition("_")[0] for _, leaf in paths(data["tree"])}

    assert families() == {"copy", "duplicate", "nlast3"}
    tree = explain([1, 1, "C"], ["A", "B", "C"], const_rank=-1)
    assert tree.evaluate(A=1, B=4, C=200)["branch"].startswith("nlast3")
    assert tree.evaluate(A=2, B=4, C=200)["branch"].startswith("nlast2")
    assert families("A > 1", "B > 1") == {"nlast3"}


def test_every_divisor_is_shown_to_be_above_zero():
    for _, leaf in paths(explain(["A", 1, "C", 1], list("ABCD")).to_dict()["tree"]):
        proved = {bound["divisor"] for bound in leaf["divisors"] if bound["at_least"] >= 1}
        for count in leaf["counts"].values():
            for node in ast.walk(ast.parse(count)):
                is_division = isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv)
                if is_division and not isinstance(node.right, ast.Constant):
                    assert ast.unparse(node.right).replace(" * ", "*") in proved


def test_a_path_that_proves_empty_only_later_is_dropped():
    pattern = {"src": [1, 1, "N"], "dst": ["N", "M", "N"], "dtype": "uint16"}
    tree = tw.explain("broadcast", **pattern, assume="M == N, N % 16 < 4, N in (511, 24, 3)")
    assert [tree.evaluate(M=3, N=3)] == kernel_rows(pattern, [{"M": 3, "N": 3}])


def test_the_rank_2_tree_fits_one_screen():
    lines = str(explain("[M,1]", "[M,N]")).splitlines()
    assert len(lines) <= 25
    assert max(map(len, lines)) <= 100


def test_a_tree_past_the_limit_is_refused_with_an_assumption_that_helps():
    shapes = list("abcdefghi"), list("ABCDEFGHI")
    message = refusal(explain, *shapes)
    assert "limit of 2,048 leaves" in message
    helped = explain(*shapes, assume=re.search(r'--assume "(.*)"', message)[1])
    assert helped.symbols[:3] == ["A", "a", "B"]


def test_the_command_prints_text_json_and_c():
    shapes = ["src=[M,", "1]", "dst=MxN"]  # A shell splits an unquoted list at its space.
    words = ["explain", "broadcast", "dtype=float16", *shapes, "--assume", "N > 128"]
    assert "elif N % 16 == 0: last2_gt_vl_aligned" in printed(*words)
    assert json.loads(printed(*words, "--json"))["assumptions"] == ["N > 128"]
    source = printed(*words, "--emit", "c")
    assert "int64_t cycles(int64_t M, int64_t N)" in source
    assert compile_c(source)(3, 200) == 20 + 5 * 3 * 2


def test_c_for_fixed_shapes_and_for_names_that_c_has_taken():
    source = printed("explain", "broadcast", "dtype=half", "src=64x1", "dst=64x200", "--emit", "c")
    assert compile_c(source)() == 660

    tree = explain(["int", 1, "cycles"], ["int", "INT64_MAX", "cycles"])
    expected = tree.evaluate(cycles=200, int=2, INT64_MAX=3)["cycles"]
    assert compile_c(tree.to_c())(200, 2, 3) == expected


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
def test_a_bad_shape_or_assumption_is_refused(change, words):
    assert words in refusal(explain, **{"src": ["M", 1], "dst": ["M", "N"]} | change)


def test_evaluate_needs_each_symbol_and_no_other():
    tree = explain(["M", 1], ["M", "N"])
    assert "N: a value is required" in refusal(tree.evaluate, M=1)
    assert "unknown symbol 'n'" in refusal(tree.evaluate, M=1, n=2)
    assert "not a whole number" in refusal(tree.evaluate, M=1, N=2.5)
    assert "did you mean 'cycles'" in refusal(tree.to_polars, "cylces")
