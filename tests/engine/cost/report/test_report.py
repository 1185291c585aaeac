"""Checks the data inside a report's plots against the dataset that it draws."""

import base64
import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tilewright as tw
from support import DATA, printed, refusal, run

pytest.importorskip("plotly")
GRID = {
    "model": "broadcast",
    "axes": {"dtype": ["float16", "int8"], "rows": range(1, 41), "cols": range(1, 201)},
    "inputs": {"src": ["rows", 1], "dst": ["rows", "cols"]},
}
HEAD = {"batch": 64, "q_len": 1024, "kv_len": 4096, "qk_dim": 128, "v_dim": 128, "dtype": "bf16"}


def plots(path="r.html"):
    """Return the traces of each plot in a report."""

    def decoded(value):
        if "bdata" not in value:
            return value
        array = np.frombuffer(base64.b64decode(value["bdata"]), value["dtype"])
        return array.reshape(json.loads(f"[{value.get('shape', -1)}]"))

    text = Path(path).read_text()
    decoder = json.JSONDecoder(object_hook=decoded)
    starts = re.finditer(r'newPlot\(\s*"plot-\d+-\d+",\s*', text)
    return [decoder.raw_decode(text, start.end())[0] for start in starts]


def test_the_map_its_regions_and_the_cliffs():
    tw.sweep(GRID, "rows")
    printed("report", "rows", "-o", "r.html", "dtype=i8", "--x", "cols")
    rows = tw.scan("rows").filter(dtype="int8").collect()
    costs, regions, *_ = plots()
    assert np.array_equal(costs[0]["customdata"][..., 2].ravel(), rows["cycles"])
    assert {trace["name"] for trace in regions[1:]} == set(rows["branch"])
    assert re.search(
        r"<td>cols \d+ to \d+</td><td>rows=\d+</td>.*? to ", Path("r.html").read_text()
    )
    assert "--overwrite" in refusal(tw.report, "rows", "r.html")
    assert "no legal row" in refusal(tw.report, "rows", "x.html", where={"rows": 99})
    assert "did you mean 'cols'" in refusal(tw.report, "rows", "x.html", x="col")
    assert "must be a column of numbers" in refusal(tw.report, "rows", "x.html", x="dtype")
    assert "are both 'cols'" in refusal(tw.report, "rows", "x.html", x="cols", y="cols")


def test_the_front_the_rejections_and_relative_times():
    tw.sweep({"model": "attention", "inputs": HEAD | {"out_bytes": 2}, "tilings": "all"}, "rows")
    tw.report("rows", "r.html")
    *_, (_, front), (bars,) = plots()
    best = tw.best("attention", HEAD | {"out_bytes": 2}, pareto=True).reverse()
    assert front["x"] == best["sram_bytes"].to_list()
    np.testing.assert_allclose(front["y"], best["total_us"] / best["total_us"].min())
    assert (bars["y"], bars["x"]) == (
        ["sram"],
        [len(tw.scan("rows").filter(status="sram").collect())],
    )
    assert "total_us(relative)" in Path("r.html").read_text()


def timed(folder="rows"):
    tw.sweep("gpu_matmul", folder, cases=DATA / "h200_timings/matmul.parquet")
    return tw.scan(folder).collect()


def test_predicted_against_measured():
    rows = timed()
    tw.report("rows", "r.html")
    cloud, equal = plots()[-1]
    assert (cloud["customdata"].sum(), equal["name"]) == (len(rows), "equal")
    assert cloud["y"].max() == pytest.approx(rows["time_us"].max(), rel=0.05)


@pytest.mark.parametrize(
    "cases",
    [
        {"dtype": "half", "src": [[4, 1]], "dst": [[4, 8]]},
        {"dtype": "half", "src": [[4, 3]], "dst": [[4, 8]]},
        {"dtype": "half", "src": [[1], [5, 1], [1, 9]], "dst": [[7], [5, 6], [8, 9]]},
    ],
)
def test_tiny_and_wholly_illegal_datasets(cases):
    tw.sweep("broadcast", "rows.parquet", cases=cases)
    assert "Reasons for rejection" in tw.report("rows.parquet", "r.html").read_text()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_every_plot_draws_offline_and_users_text_stays_text():
    name = "<img src=x onerror=document.title=1>"
    rows = timed("timed").select(
        pl.col("m", "n", "k", "^tile_.*$", "warps", "stages"), pl.col("k").alias(name)
    )
    tw.sweep("gpu_matmul", "rows", cases=rows)
    page = tw.report("rows", "r.html", y=name, where={"tile_k": 64}).absolute()
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --no-first-run"
    flags += f" --enable-logging=stderr --user-data-dir={page.parent}/profile --dump-dom"
    shown = run("chromium", *flags.split(), page.as_uri())
    body = shown.stdout.partition("<body>")[2].rpartition("<body>")[2]
    assert body.count('class="plot-container plotly"') == len(plots()) >= 4
    assert "CONSOLE" not in shown.stderr
    assert "<title>rows: gpu_matmul on h200</title>" in shown.stdout
    assert "<img src=x" not in re.sub(r'"[^"]*"', "", body)
