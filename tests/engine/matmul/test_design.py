"""The design report: routes, budgets, and that each class's tiling holds for all of its shapes."""

import re
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from oracles.matmul import Matmul, cdiv
from support import ROOT, printed, refusal, write
from tilewright.matmul.design.library import BLAZE

PLAIN = {"m": 512, "n": 512, "k": 256, "a": "bf16", "b": "bf16", "out": "bf16"}
BUFFERS = ("ub", "l1", "l0a", "l0b", "l0c")
ROUTES = {"native": "blaze_native", "custom": "blaze_custom", "unsupported": "unsupported"}


def example(name):
    return ROOT / f"examples/designs/{name}.yaml"


def design(**changes):
    return tw.design("matmul", PLAIN | changes)


def budget_tables(text):
    """Return each budget table of a report, as rows of buffer, limit, planned use and status."""
    pattern = r"^\| (UB|L1|L0[ABC]) \| ([\d,]+) \| ([\d,]+).*\| (\w+) \|$"
    rows = [
        (buffer, int(limit.replace(",", "")), int(used.replace(",", "")), status)
        for buffer, limit, used, status in re.findall(pattern, text, re.M)
    ]
    return [rows[start : start + len(BUFFERS)] for start in range(0, len(rows), len(BUFFERS))]


@pytest.mark.parametrize("name", [*ROUTES, "open"])
def test_each_example_has_its_route(name):
    text = printed("design", "matmul", example(name))
    assert {route for route in ROUTES.values() if route in text} == {ROUTES.get(name)} - {None}
    assert ("Open questions" in text) == (name == "open")
    assert tw.design("matmul", example(name)).route == ROUTES.get(name)
    has_plan = name in ("native", "custom")
    assert ("blocking" not in text) == ("TilingData" in text) == ("`planned`" in text) == has_plan
    assert "PASS" not in text


@pytest.mark.parametrize(
    ("name", "problems"),
    [
        ("native", [{"m": 4096, "n": 4096, "k": 14336}, {"m": 224, "n": 4096, "k": 14336}]),
        (
            "custom",
            [{"m": 1000, "n": 4000, "k": 2000, "bias": True, "vec_ops": 2, "vec_inputs": 1}],
        ),
    ],
)
def test_the_budgets_of_the_examples_match_the_oracle(name, problems):
    found = tw.design("matmul", example(name))
    # The report numbers the distinct tilings from the last branch backwards.
    tilings = {str(b["tiling"]): b["tiling"] for b in reversed(found.branches)}.values()
    for table, problem, tiling in zip(budget_tables(str(found)), problems, tilings, strict=True):
        oracle = Matmul(**problem, **tiling, dtype="BF16", trans_b=True)
        assert table == [
            (b.upper(), getattr(oracle, f"{b}_bytes"), oracle.budgets()[f"{b}_used"], "confirmed")
            for b in BUFFERS
        ]
        assert f"| {oracle.budgets()['workspace_bytes']:,} | global memory" in str(found)
        assert f"| `cycles` | {oracle.cost()['cycles']:,} |" in str(found)
        # The model is not validated on a device, so no absolute time may be shown.
        assert f"{oracle.cost()['total_us']:.1f}"[:4] not in str(found)


@st.composite
def sizes(draw, most):
    low = draw(st.integers(1, most))
    step = draw(st.integers(1, most // 4))
    return range(low, low + step * draw(st.integers(1, 9)), step)


TYPES = {"BF16": "bf16", "INT8": "int8", "MXFP4": "mxfp4", "FP32": "fp32"}


@settings(max_examples=25)
@given(sizes(900), sizes(2500), sizes(9000), st.sampled_from(list(TYPES)), st.booleans())
def test_classes_cover_the_range_and_their_tilings_are_legal_throughout(m, n, k, dtype, trans_b):
    a = {"dtype": TYPES[dtype]}
    found = design(m=m, n=n, k=k, a=a, b=a | {"transposed": trans_b})
    members = {branch["id"]: [] for branch in found.branches}
    for shape in (dict(zip("mnk", values, strict=True)) for values in product(m, n, k)):
        taken = [b for b in found.branches if holds(b["condition"], shape)]
        assert bool(taken) == bool(found.route)
        assert len(taken) == 1 or all("tail" in branch["id"] for branch in taken)
        for branch in taken:
            members[branch["id"]].append(shape)
            tiling = branch["tiling"] or dict.fromkeys(["base_m", "base_n", "base_k", "k_l1"], 64)
            status = Matmul(**shape, **tiling, dtype=dtype, trans_b=trans_b).status()
            assert status == ("ok" if branch["tiling"] else "fp4_odd")
    for name, shapes in members.items():
        ends = {axis: sorted({f(s[axis] for s in shapes) for f in (min, max)}) for axis in "mnk"}
        bounds = ", ".join(f"{a} {' to '.join(f'{x:,}' for x in ends[a])}" for a in "mnk")
        assert f"| `{name}` | a class of shapes | {bounds} |" in str(found)


def holds(condition, shape):
    return condition.startswith("every") or eval(condition, {"cdiv": cdiv}, shape)


@pytest.mark.parametrize(
    ("changes", "route"),
    [
        (
            {"bias": "fp32", "a": "mxfp8_e4m3", "b": {"dtype": "e5m2", "mx": "rceil"}},
            "blaze_native",
        ),
        ({"a": "int8", "b": "int8", "out": "int32"}, "blaze_native"),
        ({"activation": "gelu"}, "blaze_custom"),
        ({"col_scale": "fp32", "bias": {"dtype": "fp32", "order": "after_scale"}}, "blaze_custom"),
        ({"epilogue": ["relu", {"op": "max", "operand": ["m", 1]}]}, "blaze_custom"),
        *(({"epilogue": ["relu", op]}, "unsupported") for op in ("max", "rms_norm", "cumsum")),
        *(({"epilogue": [op]}, "unsupported") for op in ("gather", "transpose", "matmul")),
    ],
)
def test_the_route_follows_from_the_steps(changes, route):
    assert design(**changes).route == route


@pytest.mark.parametrize(
    ("changes", "words", "has_plan"),
    [
        ({"k": None}, "k: the size is not given", False),
        ({"a": "fp8"}, "names two formats", False),
        ({"b": "int8"}, "bfloat16 times int8", False),
        ({"epilogue": ["swizzle"]}, "what 'swizzle' computes is not known", False),
        ({"epilogue": ["add"]}, "add has no operand", False),
        ({"groups": [100, 200]}, "they sum to 300", False),
        ({"chip": "ascend910b"}, "architecture 2201", True),
        ({"chip": "ascend910b", "epilogue": ["softmax"]}, "architecture 2201", True),
        ({"batch": 4}, "batched products", True),
        ({"groups": [500, 0, 12]}, "grouped products", True),
    ],
)
def test_a_missing_fact_is_a_question_and_not_a_gap(changes, words, has_plan):
    found = design(**changes)
    assert (found.route, bool(found.branches)) == (None, has_plan)
    assert words in found.questions[0]
    assert bool(budget_tables(str(found))) == has_plan
    assert not any(route in str(found) for route in ROUTES.values())


def test_a_library_file_answers_questions_and_two_matches_are_no_route():
    text = BLAZE.read_text().replace("full_load:", "batch:").replace("3510", "2201")
    request = PLAIN | {"chip": "ascend910b", "batch": 4, "activation": "relu"}
    assert tw.design("matmul", request, library=write("mine.yaml", text)).route == "blaze_custom"
    text += "      second: {source: ours, takes: [elementwise, softmax]}\n"
    found = tw.design("matmul", request, library=write("mine.yaml", text))
    assert found.route == "unsupported"
    assert "Several scenarios match" in str(found)


def test_a_chip_on_which_nothing_fits_is_unsupported():
    text = printed("chips", "ascend950", "--template").replace("l1_bytes: 524288", "l1_bytes: 1000")
    found = design(chip=str(write("tiny.yaml", text)))
    assert found.route == "unsupported"
    assert "too many" in str(found)


def test_a_request_with_only_odd_rows_of_4_bit_elements_is_told_to_pad_them():
    in_nz = {"dtype": "mxfp4", "layout": "nz"}
    found = design(k=33, a=in_nz, b=in_nz)
    assert found.route == "unsupported"
    assert "Pad each stored row of 4-bit elements" in str(found)


def test_the_size_formula_of_the_broadcast_operands_gives_their_bytes():
    found = design(col_scale="fp32", row_scale="fp32")
    formula, size = re.search(r"broadcast operands \| `(.*?)` \| ([\d,]+)", str(found)).groups()
    tiling = found.branches[-1]["tiling"]
    expected = 4 * (tiling["base_n"] + cdiv(tiling["base_m"], 2))
    assert eval(formula, {"cdiv": cdiv}, tiling) == int(size.replace(",", "")) == expected


def test_needs_are_quoted_word_for_word_and_stay_text():
    needs = ["加上残差\uff0c然后 \u201cGELU\u201d", "``` <script>|x"]
    lines = [f"{key}: {value}" for key, value in PLAIN.items()]
    request = write("r.yaml", "\n".join([*lines, f'needs: ["{needs[0]}", "{needs[1]}"]']))
    text = printed("design", "matmul", request)
    assert f"````text\n1. {needs[0]}\n2. {needs[1]}\n````" in text
    assert "Need 1 mentions gelu" in text


def test_overwrite_replaces_only_an_earlier_report():
    arguments = ["design", "matmul", example("open"), "-o", "report.md"]
    printed(*arguments)
    assert "--overwrite" in refusal(printed, *arguments)
    printed(*arguments, "--overwrite")
    assert Path("report.md").read_text() == printed(*arguments[:3])
    write("report.md", "# Notes")
    assert "did not write" in refusal(printed, *arguments, "--overwrite")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"m": 0}, "m: must be from 1 to 2,147,483,647, not 0"),
        ({"a": "bf61"}, "did you mean 'bfloat16'"),
        ({"epilog": []}, "did you mean 'epilogue'"),
        ({"epilogue": ["sofmax"]}, "did you mean 'softmax'"),
        ({"epilogue": [{"op": "add", "operand": ["m", "k"]}]}, "must be [m, n]"),
        ({"epilogue": [{"op": "relu", "value": 1}]}, "relu takes nothing more"),
        ({"chip": "sg2262"}, "the chip sg2262 has no matmul model"),
    ],
)
def test_a_wrong_value_is_refused(changes, words):
    assert words in refusal(design, **changes)
