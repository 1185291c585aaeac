"""The attention model against recorded rows and a tile-by-tile oracle."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilewright as tw
from oracles.attention import Attention, cdiv
from support import differences, printed, recorded, refusal, write
from tilewright.kernels import softmax
from tilewright.kernels.attention import cost
from tilewright.models.attention import ATTENTION

EXAMPLE = {
    "batch": 128,
    "q_len": 1000,
    "kv_len": 1000,
    "qk_dim": 192,
    "v_dim": 128,
    "dtype": "BF16",
    "out_bytes": 2,
    "tile_q": 256,
    "tile_k": 320,
}


def row_of(**changes):
    """Return the model's row for the example with some columns changed."""
    return tw.evaluate("attention", [EXAMPLE | changes]).row(0, named=True)


@pytest.mark.parametrize(
    "path", recorded("attention.parquet", "attention/cases.parquet", "attention/best_tiles.parquet")
)
def test_recorded_rows(path):
    printed("sweep", "attention", "--cases", path, "-o", "rows.parquet")
    rows = pl.read_parquet("rows.parquet")
    assert sum(name.endswith("_input") for name in rows.columns) == 29
    assert differences(rows) == []
    assert (rows["fits"] == (rows["status"] == "ok")).all()


def test_the_worked_example():
    expected = {
        "rows_per_core": 2000,
        "sram_bytes": 892_928,
        "tile_us": 15.032006666666666,
        "qk_cycles": 188_908,
        "pv_cycles": 127_408,
        "vec_theo": 74_920_000,
        "dram_bytes": 409_600_000,
        "total_us": 378.6158511904762,
        "bottleneck": "qk",
        "an_total_ms": 0.2706520758928571,
    }
    assert row_of().items() >= expected.items()
    # Only the tail of 40 keys is padded, to 48, and only in PV.
    assert row_of()["padding_waste"] == pytest.approx(1 - 1000 * 320 / (1000 * 192 + 1008 * 128))


MAX_SIZES = {"q_len": 70, "kv_len": 90, "qk_dim": 70, "v_dim": 70, "tile_q": 80, "tile_k": 100}
CHOICES = {
    "cores": [1, 3, 8],
    "lanes": [4, 16, 24],
    "cube_n": [3, 8],
    "cube_k": [6, 32],
    "eu_per_lane_bf16": [1, 6, 32],
    "dtype": ["FP8", "BF16"],
    "out_bytes": [2, 4],
}


@st.composite
def small_cases(draw):
    kv_group = draw(st.sampled_from([None, 1, 2, 3, 8]))
    case = {name: draw(st.integers(1, limit)) for name, limit in MAX_SIZES.items()}
    case |= {name: draw(st.sampled_from(values)) for name, values in CHOICES.items()}
    batch = draw(st.integers(1, 3)) * (kv_group or 1)
    return case | {"batch": batch, "kv_group": kv_group, "causal": draw(st.booleans())}


@settings(max_examples=30)
@given(st.lists(small_cases(), min_size=10, max_size=10))
def test_groups_and_masks_equal_a_walk_over_the_tiles(cases):
    for case, row in zip(cases, tw.evaluate("attention", cases).to_dicts(), strict=True):
        assert row.items() >= Attention(**case).cost(case["tile_q"], case["tile_k"]).items()


@pytest.mark.parametrize(("batch", "cores"), [(1, 1), (6, 2), (1, 4), (3, 6)])
@pytest.mark.parametrize(("q_len", "kv_len"), [(96, 96), (96, 250), (96, 41)])
def test_cores_share_the_unmasked_tiles_evenly(batch, cores, q_len, kv_len):
    case = EXAMPLE | {"batch": batch, "cores": cores, "q_len": q_len, "kv_len": kv_len}
    case |= {"tile_q": 8, "tile_k": 20, "kv_group": 1, "causal": True}
    whole_chip = Attention(**case).sum_tiles(batch * q_len, 8, 20, masked=True)
    for name in ("qk_cycles", "pv_cycles", "vec_theo", "lmem_bytes"):
        assert row_of(**case)[name] == cdiv(whole_chip[name], cores)


def test_a_mask_changes_nothing_in_decode_and_halves_a_long_prefill():
    assert row_of(q_len=1, causal=True) == row_of(q_len=1) | {"causal": True}
    long = {"q_len": 2**20, "kv_len": 2**20}
    ratio = row_of(**long, causal=True)["compute_us"] / row_of(**long)["compute_us"]
    assert 0.5 < ratio < 0.501


def test_grouped_heads_read_the_whole_cache():
    decode = {"batch": 128 * 32, "q_len": 1, "kv_len": 4096, "qk_dim": 128, "dtype": "FP8"}
    q_and_output_bytes = 128 * 32 * (128 + 2 * 128)
    assert row_of(**decode)["dram_bytes"] - q_and_output_bytes == 64 * 4096 * 256
    assert (
        row_of(**decode, kv_group=4)["dram_bytes"] - q_and_output_bytes
        == 128 * 8 * 4096 * 256
        == 2**30
    )
    assert "Give kv_group" in str(tw.explain("attention", **EXAMPLE | decode))
    assert "Give kv_group" not in str(tw.explain("attention", **EXAMPLE | decode, kv_group=4))


def test_each_invalid_value_has_its_own_status():
    names = [name for name in ATTENTION.statuses if name in ATTENTION.settable and name != "dtype"]
    rows = tw.evaluate("attention", [EXAMPLE | {name: -1} for name in names])
    assert rows["status"].to_list() == names
    assert len(names) == len(ATTENTION.statuses) - 3
    assert rows["total_us"].null_count() == rows["sram_bytes"].null_count() == len(names)
    assert row_of(dtype="FP32")["status"] == "dtype"
    assert row_of(kv_group=3)["status"] == "kv_group"
    assert row_of(frequency_ghz=float("inf"))["status"] == "frequency_ghz"


def test_a_tile_that_does_not_fit_has_a_status_and_its_costs():
    row = row_of(tile_k=1024)
    assert (row["status"], row["fits"]) == ("sram", False)
    assert row["total_us"] == Attention(**EXAMPLE).cost(256, 1024)["total_us"]
    excess = Attention(**EXAMPLE).sram(256, 1024) - 943_718
    assert f"{excess:,} too many" in str(tw.explain("attention", **EXAMPLE | {"tile_k": 1024}))


HUGE_SIZES = st.integers(0, 62).flatmap(lambda bits: st.integers(1, 2**bits))
SIZE_NAMES = st.sampled_from(["batch", "q_len", "kv_len", "qk_dim", "v_dim", "tile_q", "tile_k"])


@settings(max_examples=20)
@given(st.lists(st.dictionaries(SIZE_NAMES, HUGE_SIZES), min_size=20, max_size=20), st.booleans())
def test_no_count_wraps(changes, causal):
    """`explain` runs the formula on Python's integers, which are exact at any size."""
    cases = [EXAMPLE | change | {"causal": causal} for change in changes]
    for case, row in zip(cases, tw.evaluate("attention", cases).to_dicts(), strict=True):
        if row["status"] == "overflow":
            assert "overflow" in refusal(tw.explain, "attention", **case)
        else:
            assert tw.explain("attention", **case).row == row


def test_softmax_has_its_own_memory_edge():
    softmax_edge, products_edge = tw.explain("attention", **EXAMPLE).to_dict()["memory_edges"]
    assert (softmax_edge["bandwidth_domain"], products_edge["bandwidth_domain"]) == (
        "lmem_bus",
        "dram",
    )
    assert set(softmax_edge["tensors"]) == {"score", "probability"}
    assert set(products_edge["tensors"]) == {"Q", "K", "V", "output"}
    assert (softmax_edge["bytes"], products_edge["bytes"]) == (4 * 2000 * 1000, 409_600_000)
    softmax_alone = tw.explain("softmax", batch=1, q=2000, k=1000, dtype="bf16")
    assert softmax_alone.to_dict()["memory_edges"] == [softmax_edge]


def test_a_tile_takes_the_softmax_models_sum():
    block = tw.evaluate("softmax", {"batch": 1, "q": 256, "k": 320, "dtype": "bf16"})
    assert row_of()["tile_softmax_us"] == block["t_vec_us"][0] + block["t_lmem_us"][0]


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("lanes: 16", "", "lanes"),
        ("lmem_gb_per_s: 2000", "", "lmem_gb_per_s"),
        ("cores: 64", "cores: 0", "cores"),
        ("  BF16: 32\n", "", "eu_per_lane"),
    ],
)
def test_missing_hardware_is_an_error(old, new, field):
    text = printed("chips", "sg2262", "--template").replace("  lmem_gb_per_s: Tier6", "  cores: x")
    message = refusal(
        tw.evaluate, "attention", [EXAMPLE], chip=write("my.yaml", text.replace(old, new))
    )
    assert field in message
    assert "my.yaml" in message


def has_three_steps_in_series(row):
    """Return whether the example's row adds up QK^T, softmax and PV, at a TIU clock of 1 GHz."""
    qk_us = row["qk_cycles"] / 1e3
    pv_us = row["pv_cycles"] / 1e3
    in_series = row["compute_us"] == qk_us + row["softmax_us"] + pv_us
    return in_series and row["softmax_us"] == 52.776041666666664


def test_an_mla_prefill_runs_its_three_steps_in_series():
    assert has_three_steps_in_series(row_of())


def test_the_vector_units_come_from_the_chip_file():
    text = printed("chips", "sg2262", "--template").replace("BF16: 32", "BF16: 8")
    chip = write("other.yaml", text.replace("name: sg2262", "name: other"))
    row = tw.evaluate("attention", [EXAMPLE], chip=chip).row(0, named=True)
    assert row.items() >= Attention(**EXAMPLE, eu_per_lane_bf16=8).cost(256, 320).items()
    assert row["softmax_us"] > 3 * row_of()["softmax_us"]


def test_the_check_of_the_three_steps_notices_a_missing_softmax(monkeypatch):
    step_times = cost.step_times

    def without_softmax(*arguments):
        times = step_times(*arguments)
        return times._replace(compute_us=times.qk_us + times.pv_us)

    assert has_three_steps_in_series(tw.explain("attention", **EXAMPLE).row)
    monkeypatch.setattr(cost, "step_times", without_softmax)
    assert not has_three_steps_in_series(tw.explain("attention", **EXAMPLE).row)


@pytest.mark.parametrize("step", softmax.STEPS, ids=lambda step: step.name)
def test_attention_uses_the_softmax_models_step_table(monkeypatch, step):
    total = f"OPERATIONS_PER_{step.per.upper()}"
    monkeypatch.setattr(softmax, total, getattr(softmax, total) + 1)
    assert tw.explain("attention", **EXAMPLE).row["vec_theo"] != 74_920_000
