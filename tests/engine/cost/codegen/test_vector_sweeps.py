"""Sweeps on the vector loop give the same rows as the scalar loop, which checks every row."""

import dataclasses
import itertools
import math
import os
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import tilewright as tw
from support import ROOT, printed, refusal, softmax_grid, write
from tilewright import models
from tilewright.cost.sweep import vector_space, vector_table
from tilewright.models import registry

EXAMPLE_FACTOR = int(os.environ.get("VECTOR_EXAMPLES", 1))
"""A factor on the number of examples, for a longer run."""
BRANCH_EDGES = [
    *(1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33),
    *(63, 64, 65, 127, 128, 129, 255, 256, 257, 512),
]
"""Sizes at and around each boundary between Broadcast's branches."""
LIMITS = [
    *(-1, 0, 32_767, 32_768, 65_535, 65_536),
    *(65_535 * 64, 65_535 * 256 + 1, 2**30, 2**31 - 1, 2**31),
]
"""Sizes at and around each of Broadcast's limits."""
MAX_AXIS_LENGTH_BY_RANK = {1: 30, 2: 20, 3: 10, 4: 6, 5: 4, 6: 3, 9: 2}
DTYPES = ["int8", "float16", "bfloat16", "float32", "int64", "float64"]
SPEC_NAMES = {
    "cdiv": lambda a, b: -(-a // b),
    "prod": math.prod,
    "sizeof": lambda dtype: 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize,
    "float16": "float16",
}
"""The names that the conditions use, as plain Python."""
CONDITIONS = [
    "prod(dst) * sizeof(dtype) <= 70000",
    "d0 % 3 != 1 or dtype == float16",
    "d0 != 0 and cdiv(1000, d0) in (1, 4, 63, 125, 500, 1000)",
    "2 <= max(d0, len(dst)) < 200",
]


def vector_sweep(spec, **options):
    summary = tw.sweep(spec, "out", overwrite=True, **options)
    assert (summary.loop, summary.loop_reason) == ("vector", "")
    return tw.scan("out").collect()


def assert_equals_the_scalar_loop(rows, model):
    """Cost the rows' inputs again as a table, which is so small that it takes the scalar loop."""
    assert len(rows) < vector_table.MIN_ROWS
    inputs = rows.select(rows.columns[: rows.columns.index("status")])
    assert_frame_equal(rows, tw.evaluate(model, inputs).select(rows.columns), check_exact=True)


@st.composite
def broadcast_specs(draw):
    rank = draw(st.sampled_from([1, 2, 2, 3, 3, 4, 4, 5, 6, 9]))
    sizes = st.sampled_from(BRANCH_EDGES + draw(st.sampled_from([[], LIMITS])))
    axis = st.lists(
        sizes, min_size=2 if rank < 5 else 1, max_size=MAX_AXIS_LENGTH_BY_RANK[rank], unique=True
    )
    axes = {f"d{i}": draw(axis) for i in range(rank)}
    dst = [draw(st.sampled_from([name, name, name, f"{name} * 8"])) for name in axes]
    src = [draw(st.sampled_from([1, extent])) for extent in dst]
    if rank < 4 and draw(st.booleans()):  # A source axis of its own is kept, stretched or illegal.
        axes["source"] = [1, *axes[f"d{rank - 1}"][:2]]
        src[-1] = "source"
    axes["dtype"] = draw(st.lists(st.sampled_from(DTYPES), min_size=1, max_size=2, unique=True))
    axes["const_rank"] = draw(st.sampled_from([[rank], [rank], [-1], [-1, rank, 7]]))
    axes["scalar"] = draw(st.sampled_from([[False], [False], [False, True]]))
    return {
        "model": "broadcast",
        "axes": dict(draw(st.permutations(list(axes.items())))),
        "inputs": {"src": src, "dst": dst},
        "where": draw(
            st.lists(st.sampled_from(CONDITIONS), max_size=draw(st.sampled_from([0, 2])))
        ),
    }


def enumerate_rows(spec):
    """Yield the rows of a spec, using Python's own loops and arithmetic."""
    for point in itertools.product(*spec["axes"].values()):
        row = dict(zip(spec["axes"], point, strict=True))
        row |= {
            name: [eval(str(extent), {}, row) for extent in shape]
            for name, shape in spec["inputs"].items()
        }
        if all(eval(condition, SPEC_NAMES | row) for condition in spec["where"]):
            yield row


@settings(max_examples=25 * EXAMPLE_FACTOR)
@given(broadcast_specs())
def test_broadcast_at_every_branch_boundary_and_limit(monkeypatch, spec):
    monkeypatch.setattr(vector_space, "_MIN_OPERATIONS", 1 << 20)
    rows = vector_sweep(spec)
    assert rows.select(*spec["axes"], "src", "dst").to_dicts() == list(enumerate_rows(spec))
    assert_equals_the_scalar_loop(rows, "broadcast")


def test_the_example_grid_and_its_dry_run_say_which_loop_runs():
    spec = ROOT / "examples/broadcast.yaml"
    assert "loop  vector" in printed("sweep", spec, "--dry-run")
    assert "loop    vector" in printed("sweep", spec, "-o", "out")
    assert_equals_the_scalar_loop(tw.scan("out").gather_every(67).collect(), "broadcast")


@settings(max_examples=12 * EXAMPLE_FACTOR)
@given(st.data())
def test_softmax_with_hardware_axes(data):
    sizes = st.sampled_from([-1, 0, 1, 15, 16, 17, 1000, 2**20, 2**31, 2**40, 2**62])
    options = {"batch": sizes, "q": sizes, "k": sizes, "lanes": st.sampled_from([0, 16, 24, 64])}
    options["frequency_ghz"] = st.sampled_from([0.0, 1.5, 0.7, 1e-320, math.inf, math.nan])
    options["dtype"] = st.sampled_from(["bf16", "fp32", "int8", "int4"])
    axes = {
        name: data.draw(st.lists(values, min_size=1, max_size=4))
        for name, values in options.items()
    }
    summary = tw.sweep({"model": "softmax", "axes": axes}, "out", overwrite=True)
    assert summary.loop == "vector" or "in every row" in summary.loop_reason
    rows = tw.scan("out").collect()
    assert len(rows) == math.prod(map(len, axes.values()))
    assert_equals_the_scalar_loop(rows, "softmax")


def test_attention_takes_the_vector_loop_only_without_a_mask():
    axes = {"tile_q": range(0, 900, 37), "tile_k": range(-32, 2100, 64), "kv_len": [1000, 4096]}
    inputs = {"batch": 8, "q_len": 777, "qk_dim": 128, "v_dim": 64, "dtype": "bf16", "out_bytes": 2}
    spec = {"model": "attention", "axes": axes, "inputs": inputs}
    rows = vector_sweep(spec)
    assert set(rows["status"]) == {"ok", "sram", "tile_q", "tile_k"}
    assert_equals_the_scalar_loop(rows, "attention")
    spec["inputs"]["causal"] = True
    assert tw.sweep(spec, dry_run=True).loop == "scalar"


def test_problems_a_chip_axis_and_a_sample():
    template = printed("chips", "ascend950", "--template")
    write("chip.yaml", template.replace("vf_head_cycles: 20", "vf_head_cycles: 7"))
    write(
        "problems.csv",
        'note,src,const_rank,weight\nfirst,"[4,1]",,0.5\n,"[1,1]",-1,\nlast,"[4,64]",2,2.5\n',
    )
    axes = {"chip": ["ascend950", "chip.yaml"], "cols": range(1, 300), "dtype": ["int8", "fp32"]}
    spec = {
        "model": "broadcast",
        "problems": "problems.csv",
        "axes": axes,
        "inputs": {"dst": [4, "cols"]},
    }
    rows = vector_sweep(spec)
    problems = rows.unique("src", maintain_order=True).select("note", "const_rank", "weight")
    assert problems.rows() == [("first", None, 0.5), (None, -1, None), ("last", 2, 2.5)]
    cheapest = rows.filter(cols=1, status="ok").group_by("chip").agg(pl.col("cycles").min())
    assert sorted(cheapest["cycles"]) == [7, 20]
    assert_equals_the_scalar_loop(rows, "broadcast")

    sample = vector_sweep(spec | {"sample": {"rows": 500, "seed": 1}, "where": ["cols % 7 > 0"]})
    assert (len(sample), (sample["cols"] % 7).min()) == (500, 1)
    assert_equals_the_scalar_loop(sample, "broadcast")


def test_a_failing_expression_is_reported_by_its_row():
    spec = softmax_grid(where=["1000 // (q - 700) < 5"])
    assert "at q=700: divides by zero" in refusal(tw.sweep, spec, "out")
    spec = softmax_grid(inputs={"batch": "q / 2", "dtype": "bf16"})
    assert re.search(r"at q=\d*[13579]\b.*not a whole number", refusal(tw.sweep, spec, "out"))


@pytest.mark.parametrize("outlier", [9, 0, 2**45, 2**62])
def test_a_large_table_with_a_row_outside_the_sampled_ranges(outlier):
    """The first value is within the ranges, and serves as a control."""
    random = np.random.default_rng(0)
    count = vector_table.MIN_ROWS + 5
    cases = pl.DataFrame({name: random.integers(1, 5000, count) for name in ("batch", "q", "k")})
    cases = cases.with_columns(dtype=pl.Series(random.choice(["bf16", "fp32"], count)))
    cases[777, "q"] = outlier
    halves = [tw.evaluate("softmax", half) for half in cases.iter_slices(count // 2 + 1)]
    assert_frame_equal(
        tw.evaluate("softmax", cases, threads=1), pl.concat(halves), check_exact=True
    )
    assert tw.sweep("softmax", cases=cases, dry_run=True).loop == "vector"


def test_a_large_table_may_not_hold_the_lowest_integer():
    q = np.full(vector_table.MIN_ROWS, 5)
    q[4321] = -(2**63)
    cases = {"batch": 1, "q": q, "k": 8, "dtype": "bf16"}
    assert "row 4322, column 'q'" in refusal(tw.evaluate, "softmax", cases, threads=1)


WEIGHTS = np.array([100, 120, 127], np.int8)


@models.formula
def bursts_of(size, burst):
    return max(1, math.ceil(size / burst))


@models.formula
def burst_time(size, burst, link_gb_per_s):
    if size < 1 or burst not in (16, 48, 64):
        return 1, 0.0, 0, False
    bursts = bursts_of(size, burst)
    return 0, min(bursts * burst / link_gb_per_s, 1e3), WEIGHTS[size % 3] * 100, bursts > 4


@models.formula
def uses_logarithm(size, burst, link_gb_per_s):
    return 0, math.log(abs(size) + 1.0), burst, False


@models.formula
def loops_on_size(size, burst, link_gb_per_s):
    steps = 0
    while size % 1000 != 1:
        size += 1
        steps += 1
    return 0, 0.0, steps, False


BURSTS = models.Model(
    name="bursts",
    version=1,
    summary="A copy in bursts",
    chip="link.yaml",
    chip_fields=[models.ChipField("link_gb_per_s", "GB/s")],
    inputs=[models.Input("size", models.INTEGER), models.Input("burst", models.INTEGER)],
    parameters=[models.Parameter("link_gb_per_s", models.REAL)],
    outputs=[
        models.Output("time_ns", models.REAL),
        models.Output("weight", models.INTEGER),
        models.Output("long", models.BOOLEAN),
    ],
    objective="time_ns",
    statuses={"size": "below 1, or an odd burst"},
    formula=burst_time,
)


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        (burst_time, ""),
        (uses_logarithm, "the formula calls log"),
        (loops_on_size, "over 64 conditions"),
    ],
)
def test_a_users_model_takes_the_vector_loop_where_it_traces(monkeypatch, formula, reason):
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    write("link.yaml", "validated: false\nlink_gb_per_s: 3\n")
    models.register(dataclasses.replace(BURSTS, formula=formula))
    axes = {"size": range(-2, 4000), "burst": [16, 20, 48]}
    summary = tw.sweep({"model": "bursts", "axes": axes}, "out")
    assert summary.loop == ("scalar" if reason else "vector")
    assert reason in summary.loop_reason
    assert_equals_the_scalar_loop(tw.scan("out").collect(), "bursts")
