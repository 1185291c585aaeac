"""The files that a sweep writes: the parts of a dataset, their metadata, and CSV results."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import tilewright as tw
from oracles.broadcast_selector import leaf
from support import DATA, printed, refusal, softmax_grid
from tilewright.cost.sweep import csv_lines


def test_every_reader_sees_every_label():
    """Each dtype fills one part, so the parts differ in their branches and their statuses."""
    axes = {"dtype": ["int64", "float64", "float16"], "rows": range(1, 513), "cols": range(1, 257)}
    inputs = {"src": ["rows", 1], "dst": ["rows", "cols"]}
    summary = tw.sweep({"model": "broadcast", "axes": axes, "inputs": inputs}, "out")
    assert summary.parts == 3
    shapes = [([r, 1], [r, c]) for r in axes["rows"] for c in axes["cols"]]
    branches = [leaf(size, *pair, 2) if size else None for size in (8, 0, 2) for pair in shapes]
    arrow = ds.dataset("out")
    assert pl.read_parquet("out")["branch"].to_list() == branches
    assert arrow.to_table(["branch"])["branch"].to_pylist() == branches
    duckdb_rows = duckdb.sql("select branch from 'out/*.parquet'").fetchall()
    assert [branch for (branch,) in duckdb_rows] == branches

    filters = {("branch", label): rows for label, rows in Counter(branches).items() if label}
    filters |= {("status", "dtype"): len(shapes), ("dtype", "float16"): len(shapes)}
    for (column, label), rows in filters.items():
        query = f"select count(*) from 'out/*.parquet' where {column} = '{label}'"
        assert duckdb.sql(query).fetchall() == [(rows,)]
        assert arrow.count_rows(filter=ds.field(column) == label) == rows
        matching = pl.scan_parquet("out").filter(pl.col(column) == label)
        assert len(matching.select("rows").collect()) == rows


def test_each_part_describes_itself():
    tw.sweep(softmax_grid(), "out")
    assert [path.name for path in sorted(Path().rglob("*")) if path.is_file()] == [
        f"part-0000{i}.parquet" for i in range(4)
    ]
    metadata = json.loads(pq.read_schema("out/part-00002.parquet").metadata[b"tilewright"])
    expected = {
        "format_version": 1,
        "model": "softmax",
        "model_version": 1,
        "validated": False,
        "part": 2,
        "parts": 4,
        "index_range": [262144, 393216],
    }
    assert {key: metadata[key] for key in expected} == expected
    assert metadata["spec"]["axes"][0] == {
        "columns": ["q"],
        "values": {"from": 1, "to": 1024, "step": 1},
    }
    assert metadata["chips"]["default"]["constants"]["lmem_gb_per_s"] == 2000
    assert metadata["units"]["t_softmax_us"] == "us"


def test_a_version_1_dataset_opens():
    rows = tw.scan(DATA / "dataset-v1").collect()
    assert rows.select("q", "status", "vec_theo").rows() == [(0, "q", None), (100, "ok", 4_181_744)]
    assert "complete" in printed("info", DATA / "dataset-v1")


def test_a_later_format_is_refused():
    tw.sweep(softmax_grid(2, 2), "out")
    table = pq.read_table("out/part-00000.parquet")
    later = table.replace_schema_metadata({"tilewright": '{"format_version": 2}'})
    pq.write_table(later, "out/part-00000.parquet")
    assert "upgrade tilewright" in refusal(tw.scan, "out")


def test_parts_of_two_sweeps_are_not_mixed():
    tw.sweep(softmax_grid(), "out")
    tw.sweep(softmax_grid(512, 1024), "other")
    shutil.copy("other/part-00001.parquet", "out")
    assert "different sweeps" in refusal(tw.scan, "out")


def test_scan_takes_a_name_literally():
    tw.sweep(softmax_grid(2, 3), "q=7/runs [1]*")
    assert tw.scan("q=7/runs [1]*").collect()["q"].to_list() == [1, 1, 1, 2, 2, 2]


@pytest.mark.parametrize("path", ["nowhere", "folder", "folder/a.parquet"])
def test_scan_refuses_what_is_not_a_dataset(path):
    Path("folder").mkdir()
    pl.DataFrame({"a": [1]}).write_parquet("folder/a.parquet")
    assert "dataset" in refusal(tw.scan, path)


def test_a_csv_result_is_exact_and_its_text_stays_text():
    notes = {"=note": ["=1+1", 'say "a, b"'], "offset": [-1, 2]}
    tw.sweep(
        "softmax", "out.csv", cases={"batch": 1, "q": [100, 0], "k": 1000, "dtype": "bf16", **notes}
    )
    with Path("out.csv").open(newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["'=note"], second["'=note"], first["offset"]) == ("'=1+1", 'say "a, b"', "-1")
    assert (float(first["t_softmax_us"]), second["t_softmax_us"]) == (2.9224895833333338, "")


def test_a_whole_float_in_a_csv_result_is_still_a_float():
    cases = {"batch": 1, "q": 100, "k": 1000, "dtype": "bf16", "lmem_gb_per_s": [-2000.0]}
    tw.sweep("softmax", "out.csv", cases=cases, columns=["vec_real"])
    assert Path("out.csv").read_text().splitlines()[1] == "1,100,1000,BF16,-2000.0,lmem_gb_per_s,"


def test_a_csv_result_reads_back_as_cases():
    tw.sweep("broadcast", "out.csv", cases=DATA / "broadcast.parquet", columns=["branch"])
    rows = tw.evaluate("broadcast", "out.csv")
    assert (rows["cycles"] == rows["cycles_input"]).all()
    assert (rows["branch"] == rows["branch_input_input"]).all()


def test_a_large_csv_result_has_the_text_of_a_small_one(monkeypatch):
    """A compiled loop formats a large result, and Arrow's string functions a small one."""
    edges = [
        sign * (10**power + step) for power in range(19) for step in (-1, 0) for sign in (1, -1)
    ]
    extra = {
        "edge": [*edges, None, 2**63 - 1],
        "lowest": [-(2**63), 0] * 39,
        "flag": [True, None, False] * 26,
        "note": ['=a,"b"', None, "\u00e9" * 40] * 26,
        "real": [1.0, 0.25] * 39,
    }
    shapes = {"src": [[4, 1], [1], [3, 3, 3]] * 26, "dst": [[4, 70_000], [9], [3, 3, 3]] * 26}
    axes = {"dtype": ["int8", "float64"], "rows": range(-1, 40), "cols": [1, 300]}
    grid = {
        "model": "broadcast",
        "axes": axes,
        "inputs": {"src": ["rows", 1], "dst": ["rows", "cols"]},
    }

    def write_and_read_back():
        tw.sweep(
            "broadcast", "table.csv", cases={"dtype": "fp16", **shapes, **extra}, overwrite=True
        )
        tw.sweep(grid, "grid.csv", overwrite=True)
        return [Path(name).read_bytes() for name in ("table.csv", "grid.csv")]

    by_arrow = write_and_read_back()
    monkeypatch.setattr(csv_lines, "_MIN_COMPILED_ROWS", 0)
    assert write_and_read_back() == by_arrow
