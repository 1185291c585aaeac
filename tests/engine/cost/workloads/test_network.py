"""`network` against the counts of `transformers`, the models that it calls, and physical limits."""

import json
from pathlib import Path

import polars as pl
import pytest

import tilewright as tw
from oracles import transformers_counts
from support import DATA, ROOT, chip_file, printed, refusal, write

CONFIGS = transformers_counts.configs()
RECORDED = json.loads((DATA / "networks.json").read_text())
EXAMPLES = ["llama3_8b", "qwen3_32b", "mixtral_8x7b", "deepseek_v3"]
CHIPS = ["ascend910b", "ascend950", "h100", "h200", "sg2262"]
STEP = ["phase", "batch", "context", "tp"]
LLAMA = CONFIGS["llama3_8b"]
DECODE = {"chip": "h200", "phase": "decode", "batch": 4, "context": 1000}
INT8 = {"type": "int", "num_bits": 8}
WORDS = ["--chip", "h200", "--phase", "decode", "--batch", "64", "--context", "4096"]


def total(rows, column):
    return (rows["count"] * rows[column]).sum()


def row_of(rows, operation):
    return rows.row(by_predicate=pl.col("operation") == operation, named=True)


@pytest.mark.parametrize("chip", ["h200", "sg2262"])
@pytest.mark.parametrize("name", CONFIGS)
def test_weights_and_flops_equal_those_of_transformers(name, chip):
    sizes = {"batch": transformers_counts.BATCH, "context": transformers_counts.CONTEXT}
    rows = tw.network(CONFIGS[name], chip=chip, phase=["prefill", "decode"], **sizes)
    prefill, decode = rows.partition_by("phase")
    assert total(prefill, "weights") == total(decode, "weights") == RECORDED[name]["weights"]
    assert total(prefill, "flops") == RECORDED[name]["prefill_flops"]
    if not name.startswith("deepseek"):  # transformers expands the latent cache in decode too.
        assert total(decode, "flops") == RECORDED[name]["decode_flops"]


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", CONFIGS)
def test_the_recorded_counts_are_those_of_transformers(name):
    pytest.importorskip("transformers")
    assert transformers_counts.count(CONFIGS[name]) == RECORDED[name]


def test_absorbed_attention_works_on_the_latent_cache():
    rows = tw.network(CONFIGS["deepseek_v3"], **DECODE, tp=8)
    attention = row_of(rows, "attention")
    assert attention["model"] == "library_mla"
    assert attention["flops"] == 2 * 4 * 16 * 1000 * (576 + 512)
    assert total(rows, "cache_bytes") == 61 * 4 * 1000 * 576 * 2
    assert row_of(rows, "k_absorb")["flops"] == 2 * 4 * 16 * 128 * 512
    assert row_of(rows, "experts")["weight_bytes"] == 256 * 3 * 7168 * 2048 / 8
    assert row_of(rows, "lm_head")["dtype"] == "bfloat16"


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_step_respects_the_hardware_and_scales_plausibly(name, chip):
    sizes = {"batch": [1, 16, 256], "context": [512, 8192], "tp": [1, 4, 16]}
    rows = tw.network(CONFIGS[name], chip=chip, phase=["prefill", "decode"], **sizes)
    assert rows.filter(pl.col("time_us").is_null())["operation"].unique().sort().to_list() == [
        "all_gather",
        "all_reduce",
    ]
    # With 16 tokens or more, Mixtral touches all 8 experts, and with 256 DeepSeek does all 256.
    is_read = (pl.col("operation") != "embedding") & (pl.col("batch") == 256)
    held_bytes = pl.col("count") * (pl.col("weight_bytes") + pl.col("cache_bytes"))
    steps = rows.group_by(STEP).agg(
        pl.sum("total_us", "share"), read_bytes=held_bytes.filter(is_read).sum()
    )
    assert (steps["total_us"] >= steps["read_bytes"] / chip_file(chip)["dram_gb_per_s"] / 1e3).all()
    assert steps["share"].to_list() == pytest.approx([1] * len(steps))
    for size, descending in (("tp", True), ("batch", False), ("context", False)):
        others = [each for each in STEP if each != size]
        growth = pl.col("total_us") / pl.col("total_us").shift().over(others)
        assert steps.sort(size, descending=descending).select(growth.min()).item() > 0.98


@pytest.mark.parametrize("chip", ["h200", "ascend910b", "sg2262"])
def test_a_rows_words_give_its_time_in_explain(chip):
    rows = tw.network(LLAMA, **DECODE | {"chip": chip}).drop_nulls("problem")
    for row in rows.to_dicts():
        words = f"{row['problem']} {row['tiling'] or ''}".split()
        outputs = json.loads(printed("explain", row["model"], *words, "--chip", chip, "--json"))[
            "outputs"
        ]
        assert outputs.get("time_us", outputs.get("total_us")) == row["time_us"]
        assert row["total_us"] == row["count"] * row["time_us"]


def test_lists_are_crossed_and_each_step_is_as_if_alone():
    rows = tw.network(
        LLAMA, chip="h200", phase="prefill", batch="1, 4", context=range(100, 301, 200)
    )
    alone = [
        tw.network(LLAMA, chip="h200", phase="prefill", batch=batch, context=context)
        for batch in (1, 4)
        for context in (100, 300)
    ]
    assert rows.drop("share").equals(pl.concat(alone).drop("share"))


def test_tensor_parallelism_splits_the_layers_and_repeats_kv_heads():
    rows = tw.network(LLAMA | {"vocab_size": 1001}, **DECODE, tp=16)
    assert row_of(rows, "qkv_proj")["n"] == (2 + 1 + 1) * 128
    assert row_of(rows, "down_proj")["k"] == 14336 // 16
    assert row_of(rows, "lm_head")["n"] == 63
    assert row_of(rows, "all_reduce")["bytes"] == 4 * 4096 * 2
    message = refusal(tw.network, LLAMA, **DECODE, tp=3)
    assert (
        message == "tp=3 does not divide the 32 attention heads; choose tp from 1, 2, 4, 8, 16, 32"
    )
    odd = LLAMA | {"num_attention_heads": 12, "num_key_value_heads": 4}
    assert "4 KV heads" in refusal(tw.network, odd, **DECODE, tp=6)


def test_a_sliding_window_limits_the_cache_and_the_scores():
    config = CONFIGS["qwen2, window"]
    decode = tw.network(config, **DECODE)
    layers = decode.filter(pl.col("q") == 1).select("operation", "count", "k").rows()
    assert layers == [("attention", 2, 1000), ("sliding_attention", 4, 32)]
    assert total(decode, "cache_bytes") == 4 * (2 * 1000 + 4 * 32) * 2 * 2 * 32 * 2
    sliding = row_of(tw.network(config, **DECODE | {"phase": "prefill"}), "sliding_attention")
    scores = sum(min(query + 1, 32) for query in range(1000))
    assert sliding["useful_flops"] == 4 * 8 * scores * 4 * 32


def test_a_text_config_inherits_the_quantisation_and_the_encoder_is_named(caplog):
    outer = {"model_type": "llava", "vision_config": {"x": 1}, "text_config": LLAMA}
    rows = tw.network(outer | {"quantization_config": {"quant_method": "fp8"}}, **DECODE)
    assert rows.equals(tw.network(LLAMA, **DECODE, dtype="FP8"))
    assert "leaves out the vision encoder" in caplog.text


def test_a_text_config_may_leave_out_its_types_default_sizes(caplog):
    rows = tw.network({"text_config": {"model_type": "llama"}}, **DECODE)
    assert total(rows, "weights") == 6_738_415_616  # The size of Llama 2 7B.
    assert "hidden_size=4096" in caplog.text


@pytest.mark.parametrize(
    "scheme",
    [
        {"quantize": "w8a8_dynamic"},
        {
            "quantization_config": {
                "config_groups": {"g": {"weights": INT8, "input_activations": INT8}}
            }
        },
    ],
)
def test_int8_schemes(scheme):
    assert tw.network(LLAMA | scheme, **DECODE).equals(tw.network(LLAMA, **DECODE, dtype="int8"))


def test_a_list_that_looks_like_one_number_gets_a_notice(caplog):
    tw.network(LLAMA, **DECODE | {"context": "128,256"})
    assert not caplog.text
    assert set(tw.network(LLAMA, **DECODE | {"context": "8,192"})["context"]) == {8, 192}
    assert "is read as a list" in caplog.text


def test_fp8_on_a_chip_without_it(caplog):
    on_910b = DECODE | {"chip": "ascend910b"}
    assert row_of(tw.network(CONFIGS["deepseek_v3"], **on_910b), "o_proj")["dtype"] == "int8"
    assert "has no FP8" in caplog.text
    assert "has no float8" in refusal(tw.network, LLAMA, **on_910b, dtype="fp8")


def test_a_chip_without_the_library_models_uses_its_triton_models():
    rows = tw.network(CONFIGS["mixtral_8x7b"], **DECODE | {"chip": DATA / "v1/calibrated.yaml"})
    assert set(rows.drop_nulls("tiling")["model"]) == {"gpu_matmul", "gpu_attention"}
    assert rows["fits"].is_null().all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "gpt2"}, "model_type: 'gpt2' is not supported (supported: llama, mistral"),
        ({"hidden_size": None}, "missing field 'hidden_size'"),
        ({"hidden_size": 1.5}, "hidden_size: must be a whole number from 1 to 16,777,216, not 1.5"),
        ({"num_hidden_layers": True}, "not True"),
        ({"num_key_value_heads": 5}, "5 must divide the 32 heads"),
        ({"tie_word_embeddings": "no"}, "must be true or false"),
        ({"layer_types": ["linear_attention"] * 32}, "layer_types: must give full_attention or"),
        ({"quantization_config": {"quant_method": "awq"}}, "this 'awq' scheme does not have"),
        ({"quantization_config": {"config_groups": {"g": {"weights": INT8}}}}, "and activations"),
        ({"quantization": {"bits": 4}}, "quantization: this {'bits': 4} scheme"),
        ({"model_type": "k2", "architectures": ["DeepseekV3ForCausalLM"]}, "it to 'deepseek_v3'"),
        ({"model_type": "mixtral", "num_local_experts": 2, "num_experts_per_tok": 3}, "than the 2"),
    ],
)
def test_a_bad_field_is_named(change, words):
    assert words in refusal(tw.network, LLAMA | change, **DECODE)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"phase": "train"}, "unknown phase 'train'"),
        ({"batch": 0}, "batch must be from 1 to"),
        ({"batch": []}, "batch is an empty list"),
        ({"context": "4,096"}, "leave out thousands separators"),
        ({"context": 2.5}, "context: "),
        ({"dtype": "int4"}, "dtype must be one of"),
        ({"batch": range(1, 10**12)}, "limit of 100,000 steps"),
        ({"phase": "prefill", "batch": 2**20, "context": 2**20}, "the limit is 2,147,483,647"),
    ],
)
def test_a_bad_argument_is_named(change, words):
    assert words in refusal(tw.network, LLAMA, **DECODE | change)


def test_a_file_may_be_in_a_folder_and_have_a_byte_order_mark():
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(LLAMA, indent=2), "utf-8-sig", newline="\r\n")
    assert tw.network("model", **DECODE).equals(tw.network(LLAMA, **DECODE))
    assert "line 2: not valid JSON" in refusal(tw.network, write("a.json", "{\nx}"), **DECODE)
    assert "nested too deeply" in refusal(tw.network, write("b.json", "[" * 10**5), **DECODE)


def test_the_summary_says_what_is_left_out_and_what_would_fit():
    config = ROOT / "examples/configs/deepseek_v3.json"
    text = printed("network", config, *WORDS, "--tp", "2")
    assert "Collectives are left out" in text
    assert "does not fit" in text
    assert "--tp 8" in text
    rows = tw.network(config, chip="h200", phase="decode", batch=64, context=4096, tp=8)
    text = printed("network", config, *WORDS, "--tp", "8")
    assert f"{rows['total_us'].sum() / 1e3:.3f} ms, predicted" in text
    assert f"{64e6 / rows['total_us'].sum():,.0f} tokens/s" in text
    assert "which fits" in text


def test_the_problems_add_up_to_the_step_and_no_file_is_replaced():
    config = ROOT / "examples/configs/llama3_8b.json"
    command = ["network", config, *WORDS, "--problems", "problems", "-o", "steps.csv"]
    printed(*command)
    costs = [
        tw.evaluate(name, f"problems/{name}.csv")
        for name in ("library_matmul", "library_attention")
    ]
    steps = pl.read_csv("steps.csv").drop_nulls("problem")
    assert sum(total(rows, "time_us") for rows in costs) == pytest.approx(steps["total_us"].sum())
    assert len(tw.best("gpu_attention", "problems/gpu_attention.csv").drop_nulls("rank")) == 1

    assert "already exists" in refusal(printed, *command)
    printed(*command, "--overwrite")
    write("problems/gpu_matmul.csv", "m,n,k,count\n1,2,3,4\n")
    assert "did not write this" in refusal(printed, *command, "--overwrite")
