"""Properties that must hold for every model in the registry."""

import random
from pathlib import Path

import polars as pl
import pytest

import tilewright as tw
from support import chip_file, printed, refusal, write
from tilewright.models import registry

GPU_TILE = {"tile_k": 64, "warps": 4, "stages": 3}
TYPICAL_ROWS = {
    "broadcast": {"dtype": "float16", "src": [8, 1, 40], "dst": [8, 6, 40]},
    "softmax": {"batch": 4, "q": 100, "k": 300, "dtype": "bf16"},
    "attention": {"batch": 256, "q_len": 999, "kv_len": 2000, "qk_dim": 128, "v_dim": 128}
    | {"dtype": "bf16", "out_bytes": 2, "tile_q": 128, "tile_k": 128},
    "matmul": {"m": 1100, "n": 1300, "k": 2000, "dtype": "mxfp8", "out_bytes": 2}
    | {"base_m": 128, "base_n": 128, "base_k": 64, "k_l1": 128},
    "gpu_matmul": {"m": 1000, "n": 4000, "k": 2000, "tile_m": 128, "tile_n": 128} | GPU_TILE,
    "gpu_attention": {"heads": 32, "q": 1000, "k": 2000, "head_dim": 64, "tile_q": 64} | GPU_TILE,
    "tpu_matmul": {"m": 1000, "n": 4000, "k": 2000, "dtype": "bf16"}
    | {"tile_m": 128, "tile_n": 128, "tile_k": 128},
    "ascend_attention": {"heads": 32, "q": 1000, "k": 2000, "head_dim": 64}
    | {"tile_q": 64, "tile_k": 128},
    "library_matmul": {"m": 1000, "n": 4000, "k": 2000},
    "library_attention": {"batch": 4, "query_heads": 32, "kv_heads": 8}
    | {"q": 1000, "k": 2000, "head_dim": 64},
    "library_mla": {"batch": 4, "query_heads": 32, "k": 2000},
    "library_moe": {"tokens": 100, "hidden": 4096, "intermediate": 2048, "top_k": 4, "experts": 64},
    "tiled_broadcast": {"dtype": "float16", "src": [8, 1, 40], "dst": [8, 6, 40]}
    | {"axis": 1, "tile_rows": 2, "tile_columns": 20, "cores": 4, "buffers": 2},
}
OTHER_ROWS = {
    "broadcast": [{"src": [1, 3967], "dst": [2, 3967]}],
    "matmul": [
        {"m": 100, "k": 64, "vec_ops": 1},
        {"m": 100, "n": 100},
        {"m": 4096, "n": 4096, "dtype": "bf16", "base_m": 256, "base_n": 256, "k_l1": 256},
    ],
}
"""Changes to a typical row with which the inputs that it leaves without effect come into play."""
MODELS = registry.all_models()
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
each_gpu_model = pytest.mark.parametrize("name", ["gpu_matmul", "gpu_attention"])


def other_values(column, value):
    """Return some values of an input, other than this one."""
    if column.kind.name == "shape":
        return [[8, 6, 1], [8, 12, 40]]
    if column.kind.name == "boolean":
        return [not value]
    if column.name == "dtype":
        return ["float32", "int8", "bf16"]
    if labels := getattr(column.kind, "labels", None):
        return list(labels)
    return [2 * value, value // 2] if value and value > 0 else [-1, 1, 2, 256]


@each_model
def test_every_input_changes_some_output(model):
    typical = TYPICAL_ROWS[model.name]
    for column in model.inputs:
        values = other_values(column, typical.get(column.name, column.default))
        changes = 0
        for base in (typical, *(typical | row for row in OTHER_ROWS.get(model.name, []))):
            cases = [base, *(base | {column.name: value} for value in values)]
            rows = tw.evaluate(model.name, cases).filter(status="ok")
            changes += rows.select(output.name for output in model.outputs).n_unique() - 1
        assert changes, column.name


def physical_floor_us(name, row):
    """Return the time that the data sheet's peak rates allow, for a row of 16-bit elements."""
    if name.startswith("gpu_"):
        chip = chip_file("h200")
        macs_per_us = chip["sms"] * chip["wgmma_rate"] * chip["frequency_ghz"] * 1e3
        dram_gb_per_s = chip[name]["reached_dram_gb_per_s"]
    elif name in ("matmul", "ascend_attention"):
        chip = chip_file(registry.find_model(name).chip)
        macs_per_us = chip["cores"] * 16**3 * chip["frequency_ghz"] * 1e3
        dram_gb_per_s = chip["dram_gb_per_s"]
    else:
        chip = chip_file("sg2262")
        lanes = chip["cores"] * chip["lanes"]
        macs_per_us = lanes * chip["mac_per_lane"]["BF16"] * chip["tiu_frequency_ghz"] * 1e3
        dram_gb_per_s = chip["dram_gb_per_s"]

    if "matmul" in name:
        macs = row["m"] * row["n"] * row["k"]
        elements = row["m"] * row["k"] + row["k"] * row["n"]
    elif name in ("gpu_attention", "ascend_attention"):
        macs = 2 * row["heads"] * row["q"] * row["k"] * row["head_dim"]
        elements = row["heads"] * row["head_dim"] * (row["q"] + 2 * row["k"])
    else:
        macs = row["batch"] * row["q_len"] * row["kv_len"] * (row["qk_dim"] + row["v_dim"])
        elements = row["batch"] * row["q_len"] * row["qk_dim"] + row["kv_len"] * row["v_dim"]
    return max(macs / macs_per_us, 2 * elements / dram_gb_per_s / 1e3)


@pytest.mark.parametrize(
    "model",
    [each for each in MODELS if each.tilings and "dram_us" in each.results],
    ids=lambda model: model.name,
)
def test_no_pick_is_below_its_physical_floor(model):
    rng = random.Random(0)
    problem = {
        name: value
        for name, value in TYPICAL_ROWS[model.name].items()
        if name not in model.tiling_fields
    } | {"dtype": "bf16"}
    sizes = [name for name in problem if name in ("m", "n", "k", "q", "q_len", "kv_len")]
    cases = [problem | {name: int(2 ** rng.uniform(0, 15)) for name in sizes} for _ in range(100)]
    for row in tw.best(model.name, cases, top=3).to_dicts():
        assert row[model.objective] >= max(row["dram_us"], physical_floor_us(model.name, row)), row


def test_softmax_is_not_below_the_time_of_its_memory_traffic():
    cases = [{"batch": 3, "q": q, "k": k, "dtype": "bf16"} for q in (1, 77) for k in (1, 999)]
    for row in tw.evaluate("softmax", cases).to_dicts():
        read_once_us = 3 * row["q"] * row["k"] * 2 / chip_file("sg2262")["lmem_gb_per_s"] / 1e3
        assert row["t_softmax_us"] >= read_once_us


@each_model
def test_an_input_of_another_model_is_named_and_never_validated(model, caplog):
    foreign = {name for other in MODELS for name in other.settable}
    foreign -= {*model.settable, *model.results}
    row = TYPICAL_ROWS[model.name] | dict.fromkeys(foreign, 37)
    assert not tw.evaluate(model.name, [row])["validated"].any()
    assert [name for name in foreign if f"the column {name!r}" not in caplog.text] == []


@pytest.mark.parametrize(
    ("name", "column", "harmless", "harmful"),
    [
        ("library_matmul", "batch", 1, 256),
        ("gpu_matmul", "Batch Size", "1", "8"),
        ("gpu_matmul", "num_experts", None, 64),
        ("gpu_matmul", "transB", "N", "T"),
        ("library_matmul", "SPLIT_K", 1, 4),
        ("gpu_matmul", "out_bytes", 2, 4),
        ("gpu_matmul", "weight_dtype", "torch.bfloat16", "int8"),
        ("gpu_matmul", "num_warps", 4, 8),
        ("gpu_attention", "alibi", "no", "yes"),
        ("gpu_attention", "num_key_value_heads", 32, 8),
        ("gpu_attention", "sliding_window", -1, 512),
        ("gpu_attention", "v_dim", 64, 128),
    ],
)
def test_only_a_value_that_changes_the_problem_counts(name, column, harmless, harmful, caplog):
    typical = TYPICAL_ROWS[name]
    assert tw.evaluate(name, [typical | {column: harmless}])["validated"].all()
    assert repr(column) not in caplog.text
    rows = tw.evaluate(name, [typical | {column: value} for value in (harmless, harmful)])
    assert rows["validated"].to_list() == [True, False]
    assert repr(column) in caplog.text


def test_every_route_to_a_result_says_that_a_column_is_ignored(caplog):
    write("batched.csv", "m,n,k,experts\n8,4096,7168,256\n")
    spec = {"model": "gpu_matmul", "problems": "batched.csv"}
    assert not tw.best("gpu_matmul", "batched.csv", out="best", columns=["time_us"]).is_empty()
    assert "'experts'" in caplog.text
    assert not tw.best(spec)["validated"].any()
    listed = spec | {"tilings": "legal", "columns": ["time_us"]}
    assert not tw.sweep(listed, dry_run=True).validated
    assert not tw.sweep(listed, "listed").validated
    assert not tw.sweep(listed, "listed", resume=True).validated
    for dataset in ("best", "listed"):
        assert "by a validated model" not in printed("info", dataset)

    # A column counts once an input is computed from it.
    write("tokens.csv", "seq,n,k,experts\n8,4096,7168,256\n")
    folded = {"model": "gpu_matmul", "problems": "tokens.csv", "inputs": {"m": "experts * seq"}}
    assert tw.best(folded)["validated"].all()


@each_model
def test_only_a_scored_chip_is_validated(model):
    rows = tw.evaluate(model.name, [TYPICAL_ROWS[model.name]])
    assert rows["validated"].to_list() == [model.chip == "h200"]


@each_gpu_model
def test_a_changed_constant_is_not_validated(name):
    chip = chip_file("h200")
    typical = TYPICAL_ROWS[name]
    constants = chip | chip[name]
    for parameter in registry.find_model(name).settable.keys() & constants.keys():
        value = constants[parameter]
        rows = tw.evaluate(name, [typical | {parameter: each} for each in (value, None, value * 2)])
        assert rows["validated"].to_list() == [True, True, False], parameter
    assert tw.explain(name, **typical, sms=132).row["validated"]
    assert not tw.explain(name, **typical, sms=114).row["validated"]
    spec = {"model": name, "inputs": typical | {"sms": 114}, "columns": ["time_us"]}
    assert not tw.sweep(spec, "out").validated


@each_gpu_model
def test_an_input_outside_the_scored_range_is_not_validated(name):
    typical = TYPICAL_ROWS[name]
    for column, (low, high) in chip_file("h200")["calibrations"][name]["ranges"].items():
        cases = [typical | {column: value} for value in (low - 1, low, high, high + 1)]
        assert tw.evaluate(name, cases)["validated"].to_list() == [False, True, True, False], column


@pytest.mark.parametrize("has_digests", [True, False], ids=["this release's", "format 1's"])
def test_an_edited_copy_of_a_bundled_chip_is_not_validated(has_digests, caplog):
    lines = printed("chips", "h200", "--template").splitlines()
    text = "\n".join(line for line in lines if has_digests or "constants_sha256" not in line)

    def validated_models(chip_text):
        Path("mine.yaml").write_text(chip_text)
        names = ["gpu_matmul", "gpu_attention"]
        rows = {name: tw.evaluate(name, [TYPICAL_ROWS[name]], chip="mine.yaml") for name in names}
        return [name for name in names if rows[name]["validated"].all()]

    assert validated_models(text.replace("name: h200", "name: mine")) == [
        "gpu_matmul",
        "gpu_attention",
    ]
    assert validated_models(text.replace("sms: 132", "sms: 114")) == []
    assert "a constant differs" in caplog.text
    assert validated_models(text.replace("3008.0", "1500")) == ["gpu_attention"]


def test_a_chip_calibrated_without_digests_keeps_its_verdict():
    lines = printed("chips", "h200", "--template").replace("sms: 132", "sms: 114").splitlines()
    kept = [line for line in lines if "constants_sha256" not in line]
    write("mine.yaml", "\n".join([*kept, "based_on: h200"]))
    rows = tw.evaluate("gpu_matmul", [TYPICAL_ROWS["gpu_matmul"]], chip="mine.yaml")
    assert rows["validated"].all()


@each_model
def test_a_chip_without_the_model_lists_those_that_it_has(model):
    chip, its_models = ("sg2262", "softmax, attention")
    if model.chip == chip:
        chip, its_models = ("h200", "gpu_matmul, gpu_attention")
    message = refusal(tw.evaluate, model.name, [TYPICAL_ROWS[model.name]], chip=chip)
    assert f"the chip {chip} has no {model.name} model; its models are {its_models}" in message
    assert model.chip in message


EXTRA_COLUMNS = {
    "version": ["3.10", "3.9"],
    "commit": ["1234e56", "1e5"],
    "padded": ["007", "-0"],
    "mixed": ["1", "2.5"],
    "negative": ["-3.10", "+4"],
    "flag": ["TRUE", "False"],
    "long": ["0.12345678901234567890", "123456789012345678901234"],
    "words": ["模型：甲", 'a "b", c'],  # noqa: RUF001
    "hash": ["#1", "NaN"],
    "count": ["12", "-7"],
    "ratio": ["0.5", "2.0"],
}


@each_model
@pytest.mark.parametrize("separator", ",;")
def test_an_extra_column_keeps_its_text(model, separator):
    inputs = {name: [str(value)] * 2 for name, value in TYPICAL_ROWS[model.name].items()}
    pl.DataFrame(EXTRA_COLUMNS | inputs).write_csv("cases.csv", separator=separator)
    tw.sweep(model.name, "swept.csv", cases="cases.csv")
    if model.tilings:
        tw.best(model.name, "cases.csv", out="best.csv")
    for result in set(Path().glob("*.csv")) - {Path("cases.csv")}:
        rows = pl.read_csv(result, infer_schema=False)
        assert rows.select(*EXTRA_COLUMNS).to_dict(as_series=False) == EXTRA_COLUMNS
    rows = tw.evaluate(model.name, "cases.csv")
    assert rows.select("count", "ratio").rows() == [(12, 0.5), (-7, 2.0)]
