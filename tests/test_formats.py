"""Files of each format version, in `data/v1` and `data/v2`. Every later release must open them."""

import shutil

import numpy as np
import polars as pl

import tilewright as tw
from support import DATA, printed, swept

V1 = DATA / "v1"


def test_a_spec_with_its_table_and_chip():
    rows = swept(V1 / "spec.yaml")
    assert rows.select("q", "k").sort("q", "k").rows() == [(100, 1000), (100, 2000), (112, 1000)]
    assert rows.filter(q=100, k=1000)["vec_theo"].item() == 4_181_744


def test_an_unfinished_dataset_can_be_resumed():
    shutil.copytree(V1 / "unfinished", "out")
    assert "incomplete" in printed("info", "out")
    summary = tw.sweep(V1 / "unfinished.yaml", "out", resume=True)
    assert 0 < summary.new_rows < summary.rows
    assert tw.scan("out").collect()["q"].to_list() == list(range(1, 140_001))


def test_a_calibrated_chip():
    timings = DATA / "h200_timings/matmul.parquet"
    assert tw.score("gpu_matmul", timings, chip=V1 / "calibrated.yaml").median_error < 0.07


def test_a_ranking_and_its_export():
    ranking = tw.scan(V1 / "best.parquet").collect()
    assert ranking["rank"].to_list() == [1, 2, 3]
    shutil.copytree(V1 / "export", "export")
    earlier = pl.read_parquet("export/rows.parquet")
    tw.tuners.export(V1 / "best.parquet", "parquet", "export", overwrite=True)
    assert pl.read_parquet("export/rows.parquet").equals(earlier)


def test_a_design_request_and_a_library():
    found = tw.design("matmul", V1 / "request.yaml", library=V1 / "library.yaml")
    assert found.route == "blaze_custom"


def test_a_folder_of_generated_cases_and_its_verdicts():
    shutil.copy(V1 / "verdicts.parquet", ".")
    printed("compare", V1 / "cases", V1 / "cases", "-o", "verdicts.parquet", "--overwrite")
    assert pl.read_parquet("verdicts.parquet").equals(pl.read_parquet(V1 / "verdicts.parquet"))
    case = V1 / "cases/case-00000"
    assert tw.golden.compare(case, tw.golden.load(case).run(), exact=True)


def test_a_triton_golden():
    case = V1 / "triton"
    assert tw.golden.compare(case, DATA / "triton/control_flow/outputs.npz")
    for name, array in tw.golden.load(case).run().items():
        assert np.array_equal(array, np.load(case / "outputs.npz")[name], equal_nan=True)


def test_a_case_whose_arguments_share_an_array():
    case = DATA / "v2/shared"
    doubled_and_moved_down = np.array([4, 6, 8, 10, 4, 5], "float32")
    assert tw.golden.compare(case, doubled_and_moved_down)
    assert np.array_equal(tw.golden.load(case).run()["target"], doubled_and_moved_down)
