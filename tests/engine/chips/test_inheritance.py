"""A chip file that is `based_on` another."""

from pathlib import Path

import pytest

import tilewright as tw
from support import DATA, printed, refusal, write

GPU_ROW = {"m": 1000, "n": 4000, "k": 2000, "tile_m": 128, "tile_n": 128, "tile_k": 64}
GPU_ROW |= {"warps": 4, "stages": 3}
SOFTMAX_ROW = {"batch": 1, "q": 100, "k": 999, "dtype": "bf16"}


def gpu_row(chip, **overrides):
    return tw.evaluate("gpu_matmul", [GPU_ROW | overrides], chip=chip).row(0, named=True)


def test_a_chain_of_files_equals_overriding_their_constants():
    write("chips/half.yaml", "based_on: H200\nsms: 66\ngpu_matmul: {launch_us: 9}")
    chip = write("chips/more/slow.yaml", "based_on: ../half.yaml\nGPU Matmul:\n  Load Rate: 50")
    expected = gpu_row("h200", sms=66, launch_us=9, load_rate=50)
    assert gpu_row(chip)["time_us"] == expected["time_us"] != gpu_row("h200")["time_us"]


def test_a_table_by_dtype_is_merged_whatever_the_spelling():
    chip = write("mine.yaml", "based_on: sg2262\nsource: my guess\neu_per_lane: {bfloat16: 8}")
    rows = tw.evaluate("softmax", [SOFTMAX_ROW, SOFTMAX_ROW | {"dtype": "fp32"}], chip=chip)
    expected = [SOFTMAX_ROW | {"eu_per_lane": 8}, SOFTMAX_ROW | {"dtype": "fp32"}]
    assert rows["t_softmax_us"].equals(tw.evaluate("softmax", expected)["t_softmax_us"])
    text = printed("chips", chip)
    assert text.startswith("mine\nBased on: sg2262")
    assert "my guess" in text
    assert "Tier6-Model" in text


@pytest.mark.parametrize(
    ("change", "is_validated", "notice"),
    [
        ("name: copy\nsms: 132", True, ""),
        ("memory_bytes: 1000", True, ""),
        ("gpu_attention: {launch_us: 1}", True, ""),
        ("launch_us: 30", True, "goes by the one in gpu_matmul"),
        ("validated: false", False, ""),
        ("sms: 66", False, "a constant differs"),
        ("gpu_matmul: {launch_us: 1}", False, "a constant differs"),
        ("dram_gb_per_s: 9600", False, "goes by gpu_matmul.reached_dram_gb_per_s"),
    ],
)
def test_a_verdict_is_inherited_only_if_no_change_bears_on_it(change, is_validated, notice, caplog):
    assert gpu_row(write("mine.yaml", f"based_on: h200\n{change}"))["validated"] == is_validated
    assert notice in caplog.text if notice else not caplog.text


def test_a_change_that_a_model_does_not_read_is_named(caplog):
    chip = write("mine.yaml", "based_on: ascend950\nl1_bytes: 1024")
    tw.evaluate("broadcast", [{"dtype": "fp16", "src": [1], "dst": [9]}], chip=chip)
    assert "changes l1_bytes, which broadcast does not read" in caplog.text


def test_an_edit_of_the_base_is_seen():
    chip = write("mine.yaml", "based_on: base.yaml")
    for sms in (33, 66):
        write("base.yaml", f"based_on: h200\nsms: {sms}")
        assert gpu_row(chip)["time_us"] == gpu_row("h200", sms=sms)["time_us"]


def test_calibrating_gives_a_complete_file_without_the_bases_other_verdicts():
    chip = write("mine.yaml", "based_on: h200\nsms: 120")
    timings = DATA / "library_timings/mla_decode.parquet"
    fitted = tw.calibrate("library_mla", timings, "fitted.yaml", chip=chip, correction=False).path
    chip.unlink()
    row = gpu_row(fitted)
    assert row["time_us"] == gpu_row("h200", sms=120)["time_us"]
    assert not row["validated"]


def test_a_complete_file_may_name_a_base_that_is_gone(caplog):
    text = printed("chips", "sg2262", "--template") + "based_on: prototype\n"
    Path("mine.yaml").write_text(text)
    assert tw.evaluate("softmax", [SOFTMAX_ROW], chip="mine.yaml")["status"].item() == "ok"
    assert "Nothing is inherited" in caplog.text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("based_on: h20", "line 1, based_on: unknown chip 'h20'; did you mean 'h200'?"),
        ("based_on: h20\nvalidated: false", "unknown chip 'h20'"),
        ("based_on: mine.yaml", "leads back to this file"),
        ("based_on: h200\nsm: 1", "unknown field 'sm'"),
        ("based_on: h200\nsms:", "line 2, sms: a value is required"),
        ("based_on: h200\ngpu_matmul: {lunch_us: 1}", "did you mean 'launch_us'"),
        ("based_on: h200\nvalidated: true", "must name its `measurements`"),
        ("based_on: ascend950\nstore_rate: 5", "this constant belongs in the section"),
        ("based_on: 0.yaml", "longer than the limit of 8"),
    ],
)
def test_a_bad_file_is_named(text, words):
    for number in range(10):
        write(f"{number}.yaml", f"based_on: {number + 1}.yaml")
    assert words in refusal(gpu_row, write("mine.yaml", text))
