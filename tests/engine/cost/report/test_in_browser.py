"""Uses a report in Chromium, which has no network, as a reader would."""

import polars as pl
import pytest

import tilewright as tw
from support import DATA

pytest.importorskip("plotly")
BACKSPACE = "\ue003"
MARKUP = "<img src=x onerror=document.title=1></script>"
AXIS = "<b>stages</b> %{x}"
PANEL_PLOTS = """
return [...document.querySelectorAll(".panel .plot")].map((plot) => ({
  data: plot.data,
  marks: plot.querySelectorAll(".point, image").length,
}));
"""


def column(browser, title, heading):
    """Return the visible cells of one column, in the table of the section with this title."""
    script = """
    const [title, heading] = arguments;
    const table = [...document.querySelectorAll("section")]
      .find((section) => section.firstChild.textContent === title).querySelector("table");
    const index = [...table.rows[0].cells].findIndex((cell) => cell.textContent === heading);
    return [...table.tBodies[0].rows].map((row) => row.cells[index].textContent);
    """
    return browser.run(script, title, heading)


def numbers(texts):
    return [float(text.replace(",", "")) for text in texts]


def assert_shows(browser, rows):
    """Check that the panel's table and its drawn plots are those of these rows."""
    predicted = numbers(column(browser, "Best predicted tilings", "predicted time_us"))
    assert predicted == pytest.approx(sorted(rows["time_us"])[:10], 1e-4)
    plots = browser.run(PANEL_PLOTS)
    assert all(plot["marks"] for plot in plots)
    measured, cost_map, *_ = (plot["data"][0] for plot in plots)
    assert measured["x"] == pytest.approx(sorted(rows["time_us_input"]), 1e-5)
    costs = [cost for line in cost_map["customdata"] for cost in line if cost]
    assert min(costs) == pytest.approx(rows["time_us"].min(), 1e-5)


def test_a_reader_moves_between_problems_offline(browser):
    timings = pl.read_parquet(DATA / "h200_timings/matmul.parquet").filter(stages=3)
    tw.sweep("gpu_matmul", "rows", cases=timings)
    rows = tw.scan("rows").collect()
    sizes = rows["m"].unique(maintain_order=True).to_list()
    page = tw.report("rows", "r.html", timings=timings)

    browser.open(page)
    assert len(browser.texts("#menu option")) == len(sizes)
    assert_shows(browser, rows.filter(m=sizes[0]))
    browser.click("#menu option:nth-child(4)")
    assert_shows(browser, rows.filter(m=sizes[3]))
    browser.click("//div[@class='selector']/div/button[.='Next']")
    assert_shows(browser, rows.filter(m=sizes[4]))

    browser.type(".selector input", "m=8")
    assert browser.texts("#menu option") == ["m=8, n=2048, k=7168"]
    assert_shows(browser, rows.filter(m=8))
    browser.type(".selector input", "1")
    assert browser.run("return document.querySelector('.panel').hidden")

    first_miss = int(column(browser, "Worst misses", "m")[0])
    browser.click("//section[h2='Worst misses']//tbody/tr[1]/td[1]")
    assert_shows(browser, rows.filter(m=first_miss))
    assert browser.run("return location.hash") == f"#{sizes.index(first_miss) + 1}"
    assert browser.errors() == []
    assert browser.requests() == [page.absolute().as_uri()]

    browser.open(page, "#3")
    assert_shows(browser, rows.filter(m=sizes[2]))


def test_tables_sort_and_filter_and_users_text_stays_text(browser):
    sizes = [4096 * step for step in range(25, 0, -1)]
    cases = pl.DataFrame({"note": ["bias add", MARKUP, *["other"] * 23], "m": sizes, AXIS: 3})
    cases.write_csv("cases.csv")
    inputs = {"n": 4096, "k": 4096, "tile_m": 64, "tile_n": 64, "tile_k": 64, "warps": 4}
    spec = {"model": "gpu_matmul", "problems": "cases.csv", "inputs": inputs | {"stages": 3}}
    tw.sweep(spec, "rows")
    page = tw.report("rows", "r.html", x="m", y=AXIS)
    title = "Best predicted tiling of each problem"

    browser.open(page)
    assert column(browser, title, "note")[:2] == ["bias add", MARKUP]
    assert AXIS in browser.texts(".ytitle")
    assert browser.run("return document.title") == "rows: gpu_matmul on h200"
    assert browser.texts("img, b") == []

    browser.click("//th/button[.='m']")
    assert numbers(column(browser, title, "m")) == sorted(sizes)[:12]
    browser.click("//section//button[.='Next']")
    assert numbers(column(browser, title, "m")) == sorted(sizes)[12:24]
    browser.type("section input", "note=bias add")
    assert numbers(column(browser, title, "m")) == sizes[:1]
    browser.type("section input", BACKSPACE * len("note=bias add") + "m=4096,")
    assert numbers(column(browser, title, "m")) == [4096]
    assert browser.errors() == []
    assert browser.requests() == [page.absolute().as_uri()]


def test_the_browser_would_show_an_error_and_a_request(browser, tmp_path):
    page = tmp_path / "broken.html"
    page.write_text("<section></section><img src='absent.png'><script>undefinedName</script>")
    browser.open(page)
    assert any("undefinedName" in message for message in browser.errors())
    assert (tmp_path / "absent.png").as_uri() in browser.requests()
