"""Checks how a report pairs predictions with measured times, against plain joins and loops."""

import math
from statistics import geometric_mean, median

import polars as pl
import pytest

import tilewright as tw
from support import DATA, ROOT, printed, refusal, swept, write

pytest.importorskip("plotly")
PROBLEM = ["m", "n", "k"]
TILING = ["tile_m", "tile_n", "tile_k", "warps", "stages"]
INPUTS = [*PROBLEM, *TILING]
PROBLEMS = "Best predicted tiling of each problem"
COMPARISON = "Predicted against measured"


@pytest.fixture
def timings():
    """Real timings of every tiling of three matmuls, which differ in m."""
    table = pl.read_parquet(DATA / "h200_timings/matmul.parquet")
    return table.filter(pl.col("m").is_in([46, 768, 8])).select(*INPUTS, "time_us")


def costed(cases, **options):
    tw.sweep("gpu_matmul", "rows", cases=cases, **options)
    return tw.scan("rows").collect()


def paired(rows, timings):
    measured = timings.rename({"time_us": "measured"})
    return rows.select(*INPUTS, predicted="time_us").join(measured, INPUTS).to_dicts()


def number(text):
    return float(text.replace(",", "").removesuffix("x"))


def assert_misses(page, pairs):
    """Check the median error, the plot and the table of worst misses."""
    error = median(abs(pair["predicted"] / pair["measured"] - 1) for pair in pairs)
    section = page.sections[COMPARISON]
    sentence = f"Over {len(pairs):,} timings with a prediction, the median error is {error:.1%}."
    assert sentence in section.text
    cloud, rings, _ = section.traces()
    assert sum(cloud["customdata"]) == len(pairs)

    worst = sorted(pairs, key=lambda pair: -abs(math.log(pair["predicted"] / pair["measured"])))
    assert rings["x"] == pytest.approx([pair["measured"] for pair in worst[:10]], 1e-5)
    assert rings["y"] == pytest.approx([pair["predicted"] for pair in worst[:10]], 1e-5)
    for row, pair in zip(page.sections["Worst misses"].rows, worst[:100], strict=True):
        assert number(row["predicted time_us"]) == pytest.approx(pair["predicted"], 1e-4)
        assert number(row["measured us"]) == pytest.approx(pair["measured"], 1e-4)
        assert all(int(row[name]) == pair[name] for name in INPUTS if name in row)


@pytest.mark.parametrize("source", ["file", "column"])
def test_the_misses_and_the_efficiency_of_each_pick(source, timings, read_page):
    if source == "file":
        rows = costed(timings.drop("time_us"))
        in_ms = timings.with_columns(time_ms=pl.col("time_us") / 1000).drop("time_us")
        in_ms.reverse().write_csv("t.csv")
        printed("report", "rows", "-o", "r.html", "--timings", "t.csv", "--time-column", "time_ms")
    else:
        rows = costed(timings)
        printed("report", "rows", "-o", "r.html")
    page = read_page("r.html")
    pairs = paired(rows, timings)
    assert_misses(page, pairs)
    misses = page.sections["Worst misses"]
    for row, link in zip(misses.rows, misses["table"]["links"], strict=True):
        assert list(page.panels)[link].startswith(f"m={row['m']},")

    efficiencies = []
    for row, panel in zip(page.sections[PROBLEMS].rows, page.panels.values(), strict=True):
        own = [pair for pair in pairs if pair["m"] == int(row["m"])]
        (pick,) = (pair for pair in own if all(pair[name] == int(row[name]) for name in TILING))
        assert pick["predicted"] == min(pair["predicted"] for pair in own)
        fastest = sorted(pair["measured"] for pair in own)[:5]
        efficiencies.append(fastest[0] / pick["measured"])
        assert row["measured efficiency"] == f"{efficiencies[-1]:.1%}"

        section = panel["Fastest measured tilings"]
        assert [number(each["measured us"]) for each in section.rows] == pytest.approx(
            fastest, 1e-4
        )
        points, ring, _ = section.traces()
        assert len(points["x"]) == len(own)
        assert [*ring["x"], *ring["y"]] == pytest.approx(
            [pick["measured"], pick["predicted"]], 1e-5
        )
    assert f"is {geometric_mean(efficiencies):.1%}, over the 3" in page.sections[PROBLEMS].text


def test_a_selection_also_selects_the_misses(timings, read_page):
    rows = costed(timings.drop("time_us"))
    page = read_page(tw.report("rows", "r.html", timings=timings, where={"m": 46, "warps": 4}))
    assert_misses(page, paired(rows.filter(m=46, warps=4), timings))


def test_a_shortlist_is_judged_against_every_timing_and_the_rest_is_named(timings, read_page):
    problems = timings.select(PROBLEM).unique(maintain_order=True).filter(pl.col("m") != 8)
    untimed = pl.DataFrame({"m": 99, "n": 512, "k": 512}, schema=problems.schema)
    tw.best("gpu_matmul", pl.concat([problems, untimed]), top=4, out="rows")
    page = read_page(tw.report("rows", "r.html", timings=timings))
    pairs = paired(tw.scan("rows").collect(), timings)
    assert_misses(page, pairs)

    strangers = len(timings.filter(m=8))
    text = page.sections[COMPARISON].text
    assert f"left out {strangers} of {len(timings):,} timings" in text
    assert f"no prediction for {len(timings) - strangers - len(pairs)} timings" in text
    *timed, last = page.sections[PROBLEMS].rows
    for row in timed:
        fastest = timings.filter(m=int(row["m"]))["time_us"].min()
        assert number(row["fastest measured us"]) == pytest.approx(fastest, 1e-4)
    assert (last["m"], last["measured us"], last["measured efficiency"]) == ("99", "-", "-")


def test_a_problem_with_one_timing_has_no_efficiency(timings, read_page):
    single = timings.unique("m", keep="first", maintain_order=True)
    costed(single)
    listed = read_page(tw.report("rows", "r.html")).sections[PROBLEMS].rows
    assert [number(row["measured us"]) for row in listed] == pytest.approx(single["time_us"], 1e-4)
    assert {row["measured efficiency"] for row in listed} == {"-"}


def test_repeats_count_by_their_median_and_failed_runs_are_named(timings, read_page):
    one = timings.head(1).drop("time_us")
    costed(one)
    runs = pl.concat([one] * 4).with_columns(time_us=pl.Series([10.0, None, 90.0, 20.0]))
    page = read_page(tw.report("rows", "r.html", timings=runs))
    assert [row["measured us"] for row in page.sections["Worst misses"].rows] == ["20.000"]
    assert "left out 1 row with no time_us" in page.sections[COMPARISON].text


def test_a_column_that_the_model_lacks_keeps_problems_apart(timings, read_page):
    times = {"batch": [1, 8], "measured_us": [10.0, 80.0]}
    costed(timings.head(1).drop("time_us").join(pl.DataFrame(times), how="cross"))
    listed = read_page(tw.report("rows", "r.html")).sections[PROBLEMS].rows
    assert [(row["batch"], number(row["measured us"])) for row in listed] == [("1", 10), ("8", 80)]


def test_timings_match_only_the_rows_with_their_chips_constants(read_page):
    inputs = {"batch": 1, "dtype": "bf16", "k": 64}
    axes = {"lanes": [32, 16], "q": [1000, 2000, 3000]}
    rows = swept({"model": "softmax", "axes": axes, "inputs": inputs})
    assert rows["t_softmax_us"].n_unique() == 6
    times = [0.1, 0.2, 0.7]
    timings = {"q": axes["q"], "time_us": times, **inputs}
    misses = read_page(tw.report("swept", "r.html", timings=timings)).sections["Worst misses"].rows

    predicted = rows.filter(lanes=16)["t_softmax_us"]  # The SG2262 has 16 lanes.
    expected = {q: cost / time for q, cost, time in zip(axes["q"], predicted, times, strict=True)}
    shown = {int(row["q"]): number(row["predicted / measured"]) for row in misses}
    assert shown == pytest.approx(expected, abs=1e-3)


def test_cycles_are_compared_with_times_only_after_scaling(read_page):
    cases = {"dtype": "half", "src": [[4, 1], [9, 1], [70, 1]], "dst": [[4, 8], [9, 99], [70, 300]]}
    tw.sweep("broadcast", "rows", cases=cases)
    cycles = tw.scan("rows").collect()["cycles"]
    times = [1.0, 2.0, 7.0]
    timings = cases | {"dtype": "float16", "time_us": times}
    page = read_page(tw.report("rows", "r.html", timings=timings))

    ratios = {count: count / time for count, time in zip(cycles, times, strict=True)}
    expected = {count: ratio / median(ratios.values()) for count, ratio in ratios.items()}
    shown = {
        number(row["predicted cycles"]): number(row["predicted / measured (scaled)"])
        for row in page.sections["Worst misses"].rows
    }
    assert shown == pytest.approx(expected, abs=1e-3)
    assert "equal" not in [trace["name"] for trace in page.sections[COMPARISON].traces()]


def write_own_chip():
    text = (ROOT / "examples/hopper.yaml").read_text()
    write("mine.yaml", text.replace("name: h200", "name: mine"))


@pytest.mark.parametrize(("chip", "label"), [(None, "mine"), ("h200", "h200")])
def test_a_dataset_of_several_chips(chip, label, timings, read_page):
    write_own_chip()
    one = timings.head(1)
    chips = pl.DataFrame({"chip": [None, "h200"]})
    rows = costed(one.drop("time_us").join(chips, how="cross"), chip="mine.yaml")
    page = read_page(tw.report("rows", "r.html", timings=one, chip=chip))
    assert f"only with the rows for {label}" in page.sections[COMPARISON].text
    (miss,) = page.sections["Worst misses"].rows
    ratio = rows["time_us"][1 if chip else 0] / one["time_us"][0]
    assert number(miss["predicted / measured"]) == pytest.approx(ratio, abs=1e-3)


def test_timings_of_other_chips(timings, read_page, caplog):
    write_own_chip()
    cases = timings.head(3)
    rows = costed(cases.drop("time_us"), chip="mine.yaml")
    labelled = cases.with_columns(chip=pl.Series(["mine", "mine", "sg2262"]))
    assert "keep with --chip" in refusal(tw.report, "rows", "r.html", timings=labelled)
    assert "no row has" in refusal(tw.report, "rows", "r.html", timings=labelled, chip="h200")
    assert "left out 3 rows for another chip" in caplog.text
    page = read_page(tw.report("rows", "r.html", timings=labelled, chip="mine.yaml"))
    assert "left out 1 row for another chip" in page.sections[COMPARISON].text

    # This chip is unvalidated, so its predictions appear only as ratios.
    misses = page.sections["Worst misses"].rows
    assert "predicted time_us" not in misses[0]
    ratios = [pair["predicted"] / pair["measured"] for pair in paired(rows, cases.head(2))]
    shown = sorted(number(row["predicted / measured"]) for row in misses)
    assert shown == pytest.approx(sorted(ratios), abs=1e-3)

    page = read_page(tw.report("rows", "other.html", timings=cases, chip="h200"))
    assert "timings are for h200, the predictions for mine" in page.sections[COMPARISON].text


def test_predictions_are_never_shown_as_measured(timings, read_page):
    rows = costed(timings.head(20).drop("time_us")).select(*INPUTS, "time_us")
    assert "own predictions" in refusal(tw.report, "rows", "r.html", timings=rows)
    assert "is a prediction" in refusal(tw.report, "rows", "r.html", time_column="time_us")
    costed(rows, overwrite=True)
    page = read_page(tw.report("rows", "r.html"))
    assert "only repeats the predictions" in page.sections[COMPARISON].text
    assert "Worst misses" not in page.sections


def test_bad_timings(timings):
    costed(timings.filter(m=46).head(5).drop("time_us"))

    def refused(table):
        table.write_csv("t.csv")
        return refusal(tw.report, "rows", "r.html", timings="t.csv")

    assert "t.csv: no timing matches a row of rows; the first is for m=8" in refused(
        timings.filter(m=8)
    )
    assert "--time-column" in refused(timings.drop("time_us"))
    assert "not -1" in refused(timings.with_columns(time_us=-1.0))
    assert "tile_k" in refused(timings.drop("tile_k"))
    assert "absent.csv" in refusal(tw.report, "rows", "r.html", timings="absent.csv")
