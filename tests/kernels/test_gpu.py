"""The two GPU models against plain-Python oracles and the figures of Triton's compiler."""

import json
import random

import polars as pl
import pytest

import tilewright as tw
from oracles import gpu as oracle
from support import DATA, chip_file, printed, recorded, refusal, swept
from tilewright.models.gpu import GPU_ATTENTION

CHIP = chip_file("h200")
GEMM = {"m": 1000, "n": 4000, "k": 2000}
TILE = {"tile_m": 128, "tile_n": 128, "tile_k": 64, "warps": 4, "stages": 3}
TILINGS = {"matmul": list(TILE), "attention": ["tile_q", "tile_k", "warps", "stages"]}


def test_matmul_equals_the_oracle():
    cases = pl.read_parquet(DATA / "h200_timings/matmul.parquet", columns=range(8))[::7]
    beyond_l2 = cases.head(99).with_columns(n=pl.lit(18000, pl.Int64), k=pl.col("k") * 9)
    cases = pl.concat([cases, beyond_l2])
    for row in tw.evaluate("gpu_matmul", cases).to_dicts():
        formula_us = oracle.matmul_us(CHIP, **{name: row[name] for name in cases.columns})
        assert row["formula_us"] == pytest.approx(formula_us, rel=1e-12)
        factor = oracle.correction(CHIP["gpu_matmul"]["correction"], row)
        time_us = max(formula_us * factor, oracle.floor_us(CHIP, row))
        assert row["time_us"] == pytest.approx(time_us, rel=1e-12)


def test_batches_and_slices_of_k_equal_the_oracle():
    rng = random.Random(0)
    cases = [
        {"m": rng.randint(1, 2000), "n": rng.randint(1, 9000), "k": rng.randint(1000, 9000)}
        | TILE
        | {"batch": rng.choice([1, 2, 64]), "split_k": rng.choice([1, 2, 7])}
        for _ in range(100)
    ]
    rows = tw.evaluate("gpu_matmul", cases)
    expected = [oracle.matmul_us(CHIP, **case) for case in cases]
    assert rows["formula_us"].to_list() == pytest.approx(expected, rel=1e-12)
    assert not rows.filter(pl.col("batch") * pl.col("split_k") > 1)["validated"].any()


def test_masks_and_grouped_heads_equal_the_oracle():
    rng = random.Random(0)
    fixed = {"head_dim": 128, "softmax": True, "dtype": "bf16", "warps": 4, "stages": 2}
    cases = [
        {"heads": rng.choice([8, 256]), "q": rng.choice([1, k, rng.randint(1, k)]), "k": k}
        | {"tile_q": rng.choice([16, 64, 128]), "tile_k": rng.choice([32, 128])}
        | {"causal": rng.random() < 0.7, "kv_group": rng.choice([1, 4, 8])}
        | fixed
        for k in rng.choices(range(1, 5000), k=200)
    ]
    rows = tw.evaluate("gpu_attention", cases)
    expected = [oracle.masked_attention_us(CHIP, **case) for case in cases]
    assert rows["formula_us"].to_list() == pytest.approx(expected, rel=1e-12)
    assert not rows.filter(pl.col("causal") | (pl.col("kv_group") > 1))["validated"].any()


def test_no_pick_is_faster_than_its_dram_traffic():
    shapes = [{"m": m, "n": n, "k": 14336} for m in (1, 8, 64) for n in (8192, 14336, 18944, 65536)]
    picks = tw.best("gpu_matmul", shapes, top=5)
    assert (picks["time_us"] >= picks["dram_us"]).all()
    product = picks["formula_us"] * picks["correction"]
    assert picks["time_us"].to_list() == pytest.approx(product.to_list())


def test_a_product_near_the_peak_rate_is_bound_by_the_tensor_cores():
    (pick,) = tw.best("gpu_matmul", {"m": 4096, "n": 8192, "k": 8192}).to_dicts()
    assert 2 * 4096 * 8192 * 8192 / pick["time_us"] / 1e6 > 650  # TFLOPS
    assert pick["bottleneck"] == "tensor"


INVALID_ATTENTION_VALUES = {
    "dtype": ["fp64", "int32"],
    "heads": [0, -1, 2**31],
    "q": [0, 2**31],
    "k": [0, 2**31],
    "head_dim": [0, 1025],
    "tile_q": [0, 8, 48, 2048],
    "tile_k": [-16, 8, 96, 2048],
    "warps": [0, 3, 64],
    "stages": [0, 17],
}


def random_attention_case(rng):
    """Draw a row of `gpu_attention`. About a fifth of the rows have one or two invalid values."""
    case = {
        "heads": rng.choice([1, 2, 7, 32, rng.randint(1, 300)]),
        "q": rng.choice([1, 64, 2048, rng.randint(1, 200), rng.randint(1, 5000)]),
        "k": rng.choice([1, 64, 4096, rng.randint(1, 200), rng.randint(1, 9000)]),
        "head_dim": rng.choice([1, 16, 17, 64, 80, 128, 256, 1024, rng.randint(1, 200)]),
        "softmax": rng.random() < 0.7,
        "dtype": rng.choice(list(oracle.ELEMENT_BYTES)),
        "tile_q": rng.choice([16, 32, 64, 64, 128, 256, 1024]),
        "tile_k": rng.choice([16, 32, 64, 64, 128, 256, 1024]),
        "warps": rng.choice([1, 2, 4, 4, 8, 8, 16, 32]),
        "stages": rng.choice([1, 2, 2, 3, 4, 16]),
    }
    if rng.random() < 0.2:
        for name in rng.sample(list(INVALID_ATTENTION_VALUES), rng.randint(1, 2)):
            case[name] = rng.choice(INVALID_ATTENTION_VALUES[name])
    return case


@pytest.mark.parametrize(
    ("hardware", "bottlenecks"),
    [
        ({}, {"tensor", "shared", "vector", "latency", "dram", "launch"}),
        ({"load_rate": 8.0}, {"load"}),
    ],
    ids=["h200", "slow loads"],
)
def test_attention_equals_the_oracle(hardware, bottlenecks):
    chip = CHIP | {"gpu_attention": CHIP["gpu_attention"] | hardware}
    rng = random.Random(0)
    cases = [random_attention_case(rng) for _ in range(3000)]
    outputs = ["status", *(output.name for output in GPU_ATTENTION.outputs)]
    rows = tw.evaluate("gpu_attention", [case | hardware for case in cases]).select(outputs)
    for case, row in zip(cases, rows.to_dicts(), strict=True):
        # An output that the oracle does not give must be null.
        expected = dict.fromkeys(outputs) | oracle.attention(chip, **case)
        for name, value in expected.items():
            if isinstance(value, float):
                assert row[name] == pytest.approx(value, rel=1e-12), (name, case)
            else:
                assert row[name] == value, (name, case)

    # The cases cover every status of a launch, the bottlenecks, and registers that spill.
    assert set(rows["status"]) == {"ok", "shared", "idle_warps", *INVALID_ATTENTION_VALUES}
    assert set(rows["bottleneck"]) >= bottlenecks
    assert rows["registers_used"].min() < 255 < rows["registers_used"].max()


@pytest.mark.parametrize("folder", recorded("h200_timings", "h200_timings"))
@pytest.mark.parametrize("name", TILINGS)
def test_the_space_and_the_compilers_figures(folder, name):
    timings = pl.read_parquet(folder / f"{name}.parquet")
    fields = TILINGS[name]
    rows = tw.evaluate(f"gpu_{name}", timings)
    assert rows["validated"].all()
    assert (rows["shared_used"] == rows["shared_bytes"]).all()
    assert (rows["registers_used"].clip(0, 255) - rows["registers"]).abs().median() < 12

    problem_columns = timings.columns[: timings.columns.index(fields[0])]
    problem = timings.select(problem_columns).row(0, named=True)
    legal = swept({"model": f"gpu_{name}", "inputs": problem, "tilings": "legal"})
    assert set(legal.select(fields).rows()) == set(timings.select(fields).rows())
    best = tw.best(f"gpu_{name}", problem, top=7).select(*fields, "time_us")
    assert best.equals(legal.sort("time_us", "shared_used", *fields).select(best.columns).head(7))


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"m": 0}, "m"),
        ({"k": 2**31}, "k"),
        ({"tile_n": 48}, "tile_n"),
        ({"warps": 3}, "warps"),
        ({"stages": 0}, "stages"),
        ({"stages": 8}, "shared"),
        ({"tile_m": 16, "tile_n": 16}, "idle_warps"),
        ({"tile_m": 256, "tile_n": 256}, "accumulators"),
        ({"dtype": "fp64"}, "dtype"),
        ({"sms": 0}, "sms"),
        ({"load_rate": 0.0}, "load_rate"),
        ({"hit_cycles": float("nan")}, "hit_cycles"),
        ({"reread": -1.0}, "reread"),
    ],
)
def test_each_rule_of_matmul_has_its_status(change, status):
    valid = {"dtype": "bf16", "sms": 132, "load_rate": 90.0, "hit_cycles": 900.0, "reread": 0.5}
    row = GEMM | TILE | valid | change
    assert tw.evaluate("gpu_matmul", row)["status"][0] == status
    if status not in ("idle_warps", "accumulators"):
        assert f"the rule '{status}'" in refusal(tw.explain, "gpu_matmul", **row)


def test_explain_shows_the_correction_apart_and_agrees_with_a_sweep():
    explanation = tw.explain("gpu_matmul", **GEMM, **TILE)
    assert explanation.row == tw.evaluate("gpu_matmul", GEMM | TILE).row(0, named=True)
    assert "Learned correction\n  correction" in str(explanation)
    assert "relative" not in str(explanation)


def test_attention_without_softmax_has_no_vector_work_and_is_faster():
    def explain(softmax):
        problem = ["heads=32", "q=1000", "k=4096", "head_dim=128", f"softmax={softmax}"]
        tiling = ["tile_q=64", "tile_k=64", "warps=4", "stages=3"]
        return json.loads(printed("explain", "gpu_attention", *problem, *tiling, "--json"))

    with_softmax = explain(softmax=1)
    products_only = explain(softmax=0)
    assert products_only["steps"]["vector_cycles"] == 0 < with_softmax["steps"]["vector_cycles"]
    assert 0.6 < products_only["outputs"]["time_us"] / with_softmax["outputs"]["time_us"] < 0.85


def test_other_types_and_sizes_are_outside_the_calibration(caplog):
    rows = tw.evaluate(
        "gpu_matmul", TILE | GEMM | {"dtype": ["bf16", "fp16", "bf16"], "m": [7000, 9, 99_999]}
    )
    assert rows["validated"].to_list() == [True, False, False]
    assert "dtype=float16 was not measured (only bfloat16)" in caplog.text
    assert "m=99999 is outside the measured 1 to 7,339" in caplog.text
    text = str(tw.explain("gpu_matmul", dtype="fp8", **GEMM, **TILE))
    assert "was not measured" in text
    assert "relative" in text
