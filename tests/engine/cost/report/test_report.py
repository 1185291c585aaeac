"""Checks the tables and plots of a report against the dataset that it draws."""

from collections import Counter
from html import unescape
from pathlib import Path

import polars as pl
import pytest

import tilewright as tw
from support import DATA, printed, refusal, swept
from tilewright.cost.report import groups

pytest.importorskip("plotly")
HEAD = {"batch": 64, "q_len": 1024, "kv_len": 4096, "qk_dim": 128, "v_dim": 128, "dtype": "bf16"}
TILING = ["tile_m", "tile_n", "tile_k", "warps", "stages"]
MATMULS = {
    "model": "gpu_matmul",
    "axes": {"m": [16, 208, 768, 3008], "n": [512, 2560, 6144], "k": [768, 2048, 4096]},
    "tilings": "legal",
}
ONE_TILING = {"tile_n": 64, "tile_k": 64, "warps": 4, "stages": 3}
PROBLEMS = "Best predicted tiling of each problem"


def row_scaling(rows, cols, dtypes=("float16", "int8")):
    axes = {"dtype": list(dtypes), "rows": range(1, rows + 1), "cols": range(1, cols + 1)}
    inputs = {"src": ["rows", 1], "dst": ["rows", "cols"]}
    return {"model": "broadcast", "axes": axes, "inputs": inputs}


def number(text):
    return float(text.replace(",", "").removesuffix("x"))


def grid(heat_map, key):
    """Return a heat map's values by their places, without the empty cells."""
    return {
        (int(x), int(y)): value
        for y, line in zip(heat_map["y"], heat_map[key], strict=True)
        for x, value in zip(heat_map["x"], line, strict=True)
        if value is not None
    }


def test_every_problem_has_its_own_best_tilings_and_map(read_page):
    rows = swept(MATMULS)
    page = read_page(tw.report("swept", "r.html"))
    problems = rows.partition_by("m", "n", "k", as_dict=True)
    assert list(page.panels) == [f"m={m}, n={n}, k={k}" for m, n, k in problems]
    assert len(page.panels) == 36
    assert page.sections[PROBLEMS]["table"]["links"] == list(range(36))

    shown = zip(problems.values(), page.panels.values(), page.sections[PROBLEMS].rows, strict=True)
    for own, panel, summary in shown:
        times = {tuple(tiling): time for *tiling, time in own.select(*TILING, "time_us").rows()}
        listed = panel["Best predicted tilings"].rows
        tilings = [tuple(int(row[name]) for name in TILING) for row in listed]
        lowest = sorted(times.values())[:10]
        assert len(set(tilings)) == 10
        assert [times[tiling] for tiling in tilings] == lowest
        assert [number(row["predicted time_us"]) for row in listed] == pytest.approx(lowest, 1e-4)
        assert tuple(int(summary[name]) for name in TILING) == tilings[0]
        assert number(summary["legal rows"]) == len(own)

        cells = own.group_by("tile_m", "tile_n").agg(pl.col("time_us").min()).rows()
        (heat_map,) = panel["Predicted cost over tile_m and tile_n"].traces()
        expected = {(x, y): time for x, y, time in cells}
        assert grid(heat_map, "customdata") == pytest.approx(expected, 1e-5)


def test_the_best_rows_of_many_batches_are_merged(read_page, monkeypatch):
    monkeypatch.setattr(groups, "_BATCH_ROWS", 50)
    rows = swept(MATMULS | {"axes": {"m": [208], "n": [512], "k": [768]}})
    listed = read_page(tw.report("swept", "r.html")).panels[""]["Best predicted tilings"].rows
    lowest = sorted(rows["time_us"])[:10]
    assert [number(row["predicted time_us"]) for row in listed] == pytest.approx(lowest, 1e-4)


@pytest.mark.parametrize("top", [1, 3])
def test_the_result_of_a_search_keeps_its_labels_and_its_picks(top, read_page):
    cases = {"layer": ["up", "gate", "down"], "m": [208, 208, 16], "n": [512] * 3, "k": [768] * 3}
    tw.best("gpu_matmul", cases, top=top, out="best")
    picks = tw.scan("best").collect().unique("layer", keep="first", maintain_order=True)
    listed = read_page(tw.report("best", "r.html")).sections[PROBLEMS].rows
    found = [(row["layer"], *(int(row[name]) for name in TILING)) for row in listed]
    assert found == picks.select("layer", *TILING).rows()


@pytest.mark.parametrize(
    ("axes", "inputs", "column", "values"),
    [
        ({"tile_m": [32, 64]}, {"m": "4 * tile_m"}, "m", ["128", "256"]),
        ({"m": [8, 9], "t": [64, 128]}, {"tile_m": "t // 2"}, "m", ["8", "9"]),
    ],
    ids=["a size from a tile", "a tile from an axis"],
)
def test_derived_inputs_neither_merge_nor_split_problems(axes, inputs, column, values, read_page):
    inputs = inputs | {"n": 512, "k": 768} | ONE_TILING
    swept({"model": "gpu_matmul", "axes": axes, "inputs": inputs})
    listed = read_page(tw.report("swept", "r.html")).sections[PROBLEMS].rows
    assert [row[column] for row in listed] == values


def test_problems_beyond_the_limit_are_counted_and_can_be_selected(read_page, monkeypatch):
    monkeypatch.setattr(groups, "MAX_GROUPS", 2)
    swept(MATMULS | {"axes": {"m": [16, 208, 768], "n": [512], "k": [768]}})
    page = read_page(tw.report("swept", "r.html"))
    assert list(page.panels) == ["m=16", "m=208"]
    assert "limited to 2 of the 3 problems" in page.introduction
    assert "limited to 2 of the 3 problems" in page.sections[PROBLEMS].text
    last = read_page(tw.report("swept", "last.html", where={"m": 768}))
    assert "Every problem shown has m=768, n=512, k=768" in last.introduction


def test_the_map_its_regions_and_the_cliffs(read_page):
    rows = swept(row_scaling(40, 200)).filter(dtype="int8")
    printed("report", "swept", "-o", "r.html", "dtype=i8", "--x", "cols")
    (panel,) = read_page("r.html").panels.values()
    section = panel["Predicted cost over cols and rows"]
    places = rows.select("cols", "rows").rows()
    cycles = dict(zip(places, rows["cycles"], strict=True))
    branches = dict(zip(places, rows["branch"], strict=True))
    assert grid(section.traces(0)[0], "customdata") == cycles
    assert grid(section.traces(1)[0], "text") == branches

    cliffs = panel["Cliffs"].rows
    assert cliffs
    for cliff in cliffs:
        axis, before, _, after = cliff["step"].split()
        held = int(cliff["at"].partition("=")[2])
        ends = [(int(end), held) if axis == "cols" else (held, int(end)) for end in (before, after)]
        change = cycles[ends[1]] / cycles[ends[0]]
        assert number(cliff["predicted change"]) == pytest.approx(change, abs=1e-3)
        assert change < 1 or change > int(after) / int(before)
        assert cliff["branch"].split(" to ") == list(dict.fromkeys(branches[end] for end in ends))


def test_every_branch_is_on_a_map_whose_cells_hold_several_sizes(read_page):
    rows = swept(row_scaling(12, 1024, ["int8"]))
    section = read_page(tw.report("swept", "r.html")).panels[""][
        "Predicted cost over cols and rows"
    ]
    counts = Counter(rows["branch"])
    assert "last2_gt_vl_aligned" in counts
    assert {row["branch"]: number(row["rows"]) for row in section.rows} == counts
    assert "a cell spans 4 in cols" in section.text

    in_cell = {}
    for cols, y, branch in rows.select("cols", "rows", "branch").rows():
        in_cell.setdefault((cols - (cols - 1) % 4, y), set()).add(branch)
    heat_map, *keys = section.traces(1)
    name_of_colour = {key["marker"]["color"]: key["name"] for key in keys}
    names = [name_of_colour[colour] for _, colour in heat_map["colorscale"][::2]]
    drawn = [(place, names[z]) for place, z in grid(heat_map, "z").items()]
    drawn += [((int(key["x"][0]), int(key["y"][0])), key["name"]) for key in keys if key["x"][0]]
    assert all(name in in_cell[place] for place, name in drawn)
    assert {name for _, name in drawn} == set(counts)


def test_a_small_grid_is_sliced_and_a_sample_says_what_it_mixes(read_page):
    axes = {"q": [1, 2, 3], "k": [64, 128, 256], "batch": [1, 2]}
    spec = {"model": "softmax", "axes": axes, "inputs": {"dtype": "bf16"}}
    swept(spec)
    assert list(read_page(tw.report("swept", "grid.html")).panels) == ["batch=1", "batch=2"]

    swept(spec | {"sample": {"rows": 15, "seed": 1}})
    (panel,) = read_page(tw.report("swept", "sample.html", x="q", y="k")).panels.values()
    assert "may differ in batch" in panel["Predicted cost over q and k"].text
    assert "also differ in batch" in panel["Cliffs"].text


def test_the_front_the_rejections_and_relative_times(read_page):
    rows = swept({"model": "attention", "inputs": HEAD | {"out_bytes": 2}, "tilings": "all"})
    page = read_page(tw.report("swept", "r.html"))
    legal = rows.filter(status="ok")
    lowest = legal["total_us"].min()
    front = []
    for used, time in sorted(legal.select("sram_bytes", "total_us").rows()):
        if not front or time < front[-1][1]:
            front.append((used, time))

    (panel,) = page.panels.values()
    cloud, line = panel["Predicted cost against buffer use"].traces()
    assert sum(cloud["customdata"]) == len(legal)
    assert line["x"] == [used for used, _ in front]
    assert line["y"] == pytest.approx([time / lowest for _, time in front], 1e-5)
    (heat_map,) = panel["Predicted cost over tile_q and tile_k"].traces()
    assert min(grid(heat_map, "customdata").values()) == 1
    assert "predicted total_us" not in panel["Best predicted tilings"].rows[0]
    assert "unvalidated" in page.introduction
    (rejection,) = page.sections["Reasons for rejection"].rows
    assert (rejection["status"], number(rejection["rows"])) == ("sram", len(rows) - len(legal))


@pytest.mark.parametrize(
    "cases",
    [
        {"dtype": "half", "src": [[4, 1]], "dst": [[4, 8]]},
        {"dtype": "half", "src": [[4, 3]], "dst": [[4, 8]]},
        {"dtype": "half", "src": [[1], [5, 1], [2, 9]], "dst": [[7], [5, 6], [8, 9]]},
    ],
)
def test_tiny_and_illegal_datasets(cases, read_page):
    tw.sweep("broadcast", "rows.parquet", cases=cases)
    rows = pl.read_parquet("rows.parquet").select("status", "cycles").rows()
    page = read_page(tw.report("rows.parquet", "r.html"))
    listed = page.sections["Predicted cost of each problem"].rows
    expected = [f"{cycles:,}" if status == "ok" else "-" for status, cycles in rows]
    assert [row["predicted cycles"] for row in listed] == expected


def test_users_text_stays_text(read_page):
    name = "<a href='x'>%{y}</a>"
    labels = ["</script><script>alert(1)</script>", "<!--<script>", "a &amp; \u2028 \\u003c"]
    axes = {"q": [1, 2, 3], "k": [64, 128]}
    cases = pl.DataFrame({"label": labels, "batch": 1, "dtype": "bf16", name: 5})
    cases.write_csv("cases.csv")
    tw.sweep({"model": "softmax", "problems": "cases.csv", "axes": axes}, "<i>rows")
    page = read_page(tw.report("<i>rows", "r.html", x="q", y=name))

    assert Counter(tag for tag, _ in page.tags)["script"] == 3
    assert not {"i", "a"} & {tag for tag, _ in page.tags}
    assert not any("src" in attributes or "href" in attributes for _, attributes in page.tags)
    listed = page.sections["Predicted cost of each problem"].rows
    assert {row["label"] for row in listed} == set(labels)
    for panel in page.panels.values():
        figure = panel[f"Predicted cost over q and {name}"]["figures"][0]
        title = figure["layout"]["yaxis"]["title"]["text"]
        assert unescape(title) == name
        assert not {"<", "%"} & set(title)


@pytest.mark.parametrize("name", ["dataset-v1", "v1/best.parquet"])
def test_datasets_of_the_first_format(name, read_page):
    page = read_page(tw.report(DATA / name, "r.html"))
    assert f"has {len(tw.scan(DATA / name).collect()):,} row" in page.introduction
    assert page.panels


def test_bad_arguments():
    swept(row_scaling(4, 8))
    first = tw.report("swept", "r.html").read_bytes()
    assert "--overwrite" in refusal(tw.report, "swept", "r.html")
    assert tw.report("swept", "r.html", overwrite=True).read_bytes() == first
    assert "must end in .html" in refusal(tw.report, "swept", "x.png")
    assert "no legal row" in refusal(tw.report, "swept", "x.html", where={"rows": 99})
    assert "did you mean 'cols'" in refusal(tw.report, "swept", "x.html", x="col")
    assert "must be a column of numbers" in refusal(tw.report, "swept", "x.html", x="dtype")
    assert "are both 'cols'" in refusal(tw.report, "swept", "x.html", x="cols", y="cols")
    assert "needs --timings" in refusal(tw.report, "swept", "x.html", chip="h200")
    assert not Path("x.html").exists()
