"""The report of a network's table."""

import pytest

import tilewright as tw
from support import ROOT, chip_file, refusal

CONFIG = ROOT / "examples/configs/deepseek_v3.json"


@pytest.fixture
def rows():
    sizes = {"batch": [1, 64, 4096], "context": 4096, "tp": 8}
    return tw.network(CONFIG, chip="h200", phase="decode", **sizes, out="steps.parquet")


def test_the_plots_hold_the_tables_figures(rows, read_page):
    page = read_page(tw.report("steps.parquet", "steps.html"))
    assert "predicted, not measured" in page.introduction
    (line,) = page.sections["Throughput against batch size"].traces()
    times = [rows.filter(batch=batch)["total_us"].sum() for batch in line["x"]]
    assert line["y"] == pytest.approx([1e6 / times[0], 64e6 / times[1], 4096e6 / times[2]])
    assert line["marker"]["symbol"] == ["circle", "circle", "circle-open"]

    panel = page.panels["phase=decode batch=64 context=4096 tp=8"]
    (bars,) = panel["Time by operation"].traces()
    expected = rows.filter(batch=64).drop_nulls("total_us").select("operation", "total_us")
    assert dict(zip(bars["y"], bars["x"], strict=True)) == dict(expected.rows())

    chip = chip_file("h200")
    peak_tflops = 2 * chip["sms"] * chip["wgmma_rate"] * chip["frequency_ghz"] / 1e3
    fp8_roof, bf16_roof, *points = panel["Roofline"].traces()
    assert [fp8_roof["y"][-1], bf16_roof["y"][-1]] == pytest.approx([2 * peak_tflops, peak_tflops])
    assert {"experts", "attention", "lm_head"} <= {point["name"] for point in points}
    assert all(point["y"][0] <= point["x"][0] * chip["dram_gb_per_s"] / 1e3 for point in points)


def test_words_choose_steps_and_other_options_are_refused(rows, read_page):
    assert len(read_page(tw.report("steps.parquet", "a.html", where={"batch": 64})).panels) == 1
    assert "no step is left" in refusal(tw.report, "steps.parquet", "b.html", where={"tp": 2})
    assert "takes no --x" in refusal(tw.report, "steps.parquet", "b.html", x="batch")


def test_a_browser_draws_it(rows, browser):
    browser.open(tw.report("steps.parquet", "steps.html"))
    assert len(browser.texts(".plot")) == 3
    assert browser.errors() == []
