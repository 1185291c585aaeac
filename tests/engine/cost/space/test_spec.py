"""Reading a spec: the rows that it gives, the spellings that it accepts and its errors."""

import itertools
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import tilewright as tw
from support import refusal, softmax_grid, swept, write
from tilewright.cost.api import make_job

VALID_SPEC = """\
version: 1
model: softmax
axes:
  dtype: [bf16, fp32]
  q: {from: 16, to: 50, step: 16}
  n: {from: 1, to: 9, times: 2}
inputs:
  batch: 2
  k: n * 100
where: [min(q, k) > 16, dtype == bf16 or n < 4]
"""


def error_after_edit(old, new):
    """Return the error for the valid spec with `old` replaced by `new`."""
    assert old in VALID_SPEC
    return refusal(swept, VALID_SPEC.replace(old, new))


def test_rows_are_the_filtered_cross_product_with_the_last_axis_fastest():
    points = itertools.product(["BF16", "FP32"], [32, 48], [1, 2, 4, 8])
    expected = [(d, q, n, 2, n * 100) for d, q, n in points if d == "BF16" or n < 4]
    assert swept(VALID_SPEC).select("dtype", "q", "n", "batch", "k").rows() == expected


@pytest.mark.parametrize(
    "typed",
    [
        VALID_SPEC.replace("\n", "\r\n").encode("utf-8-sig"),
        VALID_SPEC.encode("utf-16"),
        VALID_SPEC.replace("  ", "\t").encode(),
        VALID_SPEC.replace(" ", "\u00a0").encode(),
        VALID_SPEC.upper().replace("MIN", "min").replace(" OR ", " or ").encode(),
        VALID_SPEC.replace("softmax", "\u201csoftmax\u201d")
        .replace("* 100", "\u00d7 1e2")
        .encode(),
        f"---\n# a sweep\n\n{VALID_SPEC}\n...\n".replace("version: 1\n", "").encode(),
        VALID_SPEC.replace(",", "\uff0c").replace("softmax", "\uff53oftmax").encode(),
    ],
    ids=range(8),
)
def test_a_spec_typed_loosely_gives_the_same_rows(typed):
    Path("typed.yaml").write_bytes(typed)
    assert_frame_equal(swept(Path("typed.yaml")).rename(str.lower), swept(VALID_SPEC))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("model:", "modle:", "line 2: unknown field 'modle'; did you mean 'model'?"),
        ("softmax", "sofmax", "did you mean 'softmax'?"),
        ("axes:", "axes:\n  tile_qq: [1]", "unknown axis 'tile_qq'; did you mean"),
        ("axes:", "axes:\n  lane: [8]", "did you mean 'lanes'?"),
        ("[bf16,", "[bf61,", "axes.dtype: unknown dtype 'bf61'; did you mean 'bf16'"),
        ("== bf16", "== bf61", "did you mean 'bf16'"),
        ("batch:", "bach:", "did you mean 'batch'?"),
        ("step:", "stpe:", "did you mean 'step'?"),
        ("n * 100", "nn * 100", "unknown name 'nn'; did you mean 'n'?"),
        ("min(", "mni(", "unknown function 'mni'; did you mean 'min'?"),
        ("where:", "columns: [vec_teho]\nwhere:", "did you mean 'vec_theo'?"),
        ("where:", "chip: sg2622\nwhere:", "did you mean 'sg2262'?"),
    ],
)
def test_a_misspelt_name_is_refused_with_a_suggestion(old, new, words):
    assert words in error_after_edit(old, new)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version: 1", "version: 2", "format version 1, not 2"),
        ("  batch: 2\n", "", "softmax needs 'batch'"),
        ("batch: 2", "batch: 2\n  batch: 3", "'batch' is given twice"),
        ("batch: 2", "batch: 2\n  q: 3", "'q' is already an axis"),
        ("batch: 2", "batch: 2.5", "'2.5' is not a whole number"),
        ("batch: 2", "batch: batch + 1", "depends on itself"),
        ("batch: 2", "batch: q / 3", "at q=32: '10.666666666666666' is not a whole number"),
        ("batch: 2", "batch: q ** 40", "64-bit limit"),
        ("batch: 2", "batch: q // (n - 2)", "at q=32, n=2: divides by zero"),
        ("batch: 2", "batch: 9 ** 9 ** 9 ** 9", "past the limit of 2**1000"),
        ("batch: 2", "batch: dtype + 1", "holds labels"),
        ("batch: 2", "batch: __import__('os').getpid()", "only arithmetic"),
        ("batch: 2", "batch: " + "-" * 200 + "q", "limit of 50"),
        ("batch: 2", "batch: " + "q+" * 600 + "q", "limit is 1,000"),
        ("batch: 2", "batch: !!python/object/apply:os.getpid []", "is not supported"),
        ("batch: 2", "batch: " + "[" * 30 + "]" * 30, "limit of 20"),
        ("[bf16, fp32]", "[]", "at least one value"),
        ("[bf16, fp32]", "[bf16, fp32", "not valid YAML"),
        ("to: 50", "to: 5", "no values from 16 to 5"),
        ("step: 16", "step: 0", "no values"),
        ("step: 16", "step: 2, times: 2", "not both"),
        ("times: 2", "times: 1", "times > 1"),
        ("{from: 1, to: 9, times: 2}", "[1,024]", "thousands separators"),
        ("{from: 1, to: 9, times: 2}", "[512, 1,128]", "'1,128' is ambiguous"),
        ("to: 50", "to: 1,128", "thousands separators"),
        ("  k: n", "\tk: n", "not tabs"),
        ("{from: 1, to: 9, times: 2}", "[1, 2, 3o]", "'3o' is not a number"),
        ("min(q, k) > 16", "q", "a condition is needed"),
        ("min(q, k) > 16", "q = 16", "compare with =="),
        ("min(q, k) > 16", "vec_theo > 16", "is an output"),
        ("where:", "tilings: legal\nwhere:", "has no tilings"),
        ("min(q, k)", "min(q)", "min takes 2 or more arguments, not 1"),
        ("min(q, k)", "abs(q, k)", "abs takes 1 argument, not 2"),
        ("where:", "sample: {rows: 5}\nwhere:", "missing field 'seed'"),
    ],
    ids=range(34),
)
def test_a_bad_spec_is_refused_by_file_and_line(old, new, words):
    message = error_after_edit(old, new)
    assert message.startswith("spec.yaml, line ")
    assert words in message
    assert not Path("swept").exists()


def test_yaml_aliases_cannot_multiply_without_limit():
    levels = "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 15))
    assert "limit of 200,000 values" in refusal(swept, f"a0: &a0 x\n{levels}")


def test_ranges_of_floats_are_exact_and_ranges_may_descend():
    axes = {
        "frequency_ghz": {"from": 0.1, "to": 0.3, "step": 0.1},
        "q": {"from": 9, "to": 4, "step": -4},
    }
    inputs = {"batch": 1, "k": 1, "dtype": "bf16"}
    rows = swept({"model": "softmax", "axes": axes, "inputs": inputs})
    assert rows.select(*axes).rows() == list(itertools.product([0.1, 0.2, 0.3], [9, 5]))


def test_problems_are_crossed_with_the_axes():
    write("work/shapes.csv", "Layers;;\nName;Heads;Shape\nqkv;2;4x8\nmlp;3;16\nskip;9;2x2\n")
    spec = """
        model: broadcast
        problems: shapes.csv
        axes: {t: [half, int8]}
        inputs: {dtype: t, src: shape, dst: shape}
        where: [name != skip, prod(dst) * sizeof(dtype) * heads < 128]
    """
    assert swept(write("work/spec.yaml", spec)).select("Name", "dtype", "dst", "branch").rows() == [
        ("qkv", "int8", [4, 8], "copy"),
        ("mlp", "float16", [16], "copy"),
        ("mlp", "int8", [16], "copy"),
    ]


@pytest.mark.parametrize(
    "dst", ["[n, 2 * 8]", "(n, 16)", "n x 16", "[max(n, 2), 16]", "4x16", "[4, 2*8]"]
)
def test_every_spelling_of_a_shape_gives_the_same_rows(dst):
    spec = f"""
        model: broadcast
        axes: {{n: 4, src: [[4, 1], 1x16]}}
        where: n > 0
        inputs:
          dtype: half
          dst: {dst}
    """
    rows = swept(spec).select("dst", "branch").rows()
    assert rows == [([4, 16], "last2_e2b"), ([4, 16], "nlast2_gatherb_one")]


def test_columns_keeps_the_axes_the_status_and_what_it_names():
    rows = swept(VALID_SPEC + "columns: [K, vec_real]")
    assert rows.columns == ["dtype", "q", "n", "k", "status", "vec_real"]


def test_a_filter_that_passes_nothing_gives_an_empty_dataset():
    assert swept(softmax_grid(where=["q < 0"])).shape == (0, 12)


@given(st.lists(st.sampled_from([1, 2, 3, 7, 100, 2**40]), min_size=3, max_size=3), st.data())
def test_any_range_of_points_is_generated_from_its_indices(sizes, data):
    axes = {name: range(1, size + 1) for name, size in zip(("batch", "q", "k"), sizes, strict=True)}
    spec = {"model": "softmax", "axes": axes, "inputs": {"dtype": "bf16"}}
    source = make_job(spec, cases=None, chip=None, columns=None).source
    start = data.draw(st.integers(0, math.prod(sizes) - 1))
    indices = range(start, min(start + data.draw(st.integers(1, 500)), math.prod(sizes)))
    block = source.points(indices).block()
    for i, name in enumerate(axes):
        stride = math.prod(sizes[i + 1 :])
        assert block.arrow(name).to_pylist() == [
            index // stride % sizes[i] + 1 for index in indices
        ]


def test_a_dry_run_counts_exactly_and_writes_nothing():
    spec = softmax_grid(2000, 1000, where=["q * k <= 500000"])
    plan = tw.sweep(spec, "out", dry_run=True)
    assert plan.rows == sum(min(1000, 500_000 // q) for q in range(1, 2001))
    assert plan.exact
    assert not list(Path().iterdir())
    done = tw.sweep(spec, "out")
    assert (done.rows, done.parts) == (plan.rows, plan.parts)
    assert 0.6 < plan.size_bytes / done.size_bytes < 1.6


def test_a_dry_run_of_a_vast_space_estimates():
    assert tw.sweep(softmax_grid(10**12, 10**12), dry_run=True).rows == 10**24
    plan = tw.sweep(softmax_grid(10**6, 10**6, where=["q < k"]), dry_run=True)
    assert not plan.exact
    assert plan.rows == pytest.approx(10**12 / 2, rel=0.02)
