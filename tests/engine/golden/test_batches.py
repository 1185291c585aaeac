"""`write_cases` and `compare_cases`, which handle many sizes of one program at once."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tilewright as tw
from support import DATA, files, invoked, printed, refusal, write
from tilewright.golden import compare_cases, write_cases

CONTRACT = {"m": 4, "n": 32, "k": 48, "a": "fp16", "b": "fp16", "out": "fp32"}
COLUMNS = {"layer": ["q", "v"], "m": [3, 17], "seed": [None, 9]}
CSV = "layer,m,seed\nq,3,\nv,17,9\n"


def device_output(case):
    """Compute a case's product from its stored inputs, as a correct kernel would."""
    inputs = np.load(f"cases/{case}/inputs.npz")
    return inputs["a"].astype("f4") @ inputs["b"].astype("f4")


@pytest.mark.parametrize(
    "make_cases",
    [
        pytest.param(lambda: write("cases.csv", CSV), id="path"),
        pytest.param(lambda: pl.DataFrame(COLUMNS), id="frame"),
        pytest.param(lambda: pl.DataFrame(COLUMNS).cast({"layer": pl.Categorical}), id="labels"),
        pytest.param(lambda: COLUMNS, id="columns"),
        pytest.param(lambda: pl.DataFrame(COLUMNS).to_dicts(), id="rows"),
    ],
)
def test_every_form_of_table_gives_a_case_for_each_row(make_cases):
    index = write_cases(tw.golden.load(CONTRACT), make_cases(), "cases", seed=5)
    assert index.select("case", "layer", "m", "n", "seed").rows() == [
        ("case-00000", "q", 3, 32, 5),
        ("case-00001", "v", 17, 32, 9),
    ]
    assert pl.read_parquet("cases/index.parquet").rows() == index.rows()

    tw.golden.load(CONTRACT | {"m": 17}).golden(seed=9).save("single")
    assert files("cases/case-00001") == files("single")
    assert compare_cases("cases", "cases")["layer"].to_list() == ["q", "v"]


def test_the_command_writes_the_same_files():
    contract = write("c.yaml", json.dumps(CONTRACT))
    table = write("cases.csv", CSV)
    write_cases(contract, table, "python", profile="positive", rule="sqrt")
    options = ["--profile", "positive", "--rule", "sqrt"]
    text = printed("golden", contract, "--cases", table, "-o", "command", *options)
    assert text.startswith("Wrote 2 cases to command")
    assert files("python") == files("command")

    manifest = json.loads(Path("python/case-00000/manifest.json").read_text())
    assert (manifest["seed"], manifest["profile"]) == (0, "positive")
    assert manifest["tolerance"]["rule"] == "sqrt"


def test_a_row_may_have_its_own_profile():
    index = write_cases(CONTRACT, {"profile": ["integer", None]}, "cases", profile="small")
    assert index["profile"].to_list() == ["integer", "small"]
    assert set(np.abs(np.load("cases/case-00000/inputs.npz")["a"]).ravel().tolist()) == {1, 2, 3}


def test_launch_options_reach_each_case():
    write_cases(DATA / "triton/softmax", {"seed": [1]}, "cases", grid=[5])
    assert json.loads(Path("cases/case-00000/case.json").read_text())["grid"] == [5, 1, 1]


@pytest.mark.parametrize(
    ("cases", "options", "words"),
    [
        ({"m": []}, {}, "the table has 0 rows"),
        ({"rows": [1]}, {}, "at least one must be among m, n, k, batch, seed, profile"),
        ({"m": [1, 0]}, {}, "cases, row 2: m must be from 1"),
        ({"m": [1]}, {"seed": -1}, "a seed is a whole number"),
        ({"m": [1]}, {"profile": "norml"}, "did you mean 'normal'"),
        ({"m": [1]}, {"args": {"a": np.ones((1, 48))}}, "have fixed sizes"),
        ({"m": [1]}, {"grid": 4}, "does not accept 'grid'"),
    ],
)
def test_a_bad_request_writes_nothing(cases, options, words):
    assert words in refusal(write_cases, CONTRACT, cases, "cases", **options)
    assert not list(Path().iterdir())


def test_cases_and_a_single_golden_replace_each_other_only_on_request():
    golden = tw.golden.load(CONTRACT).golden(seed=0)
    golden.save("out")
    single = files("out")
    assert "overwrite" in refusal(write_cases, CONTRACT, COLUMNS, "out")

    write_cases(CONTRACT, COLUMNS, "out", overwrite=True)
    names = sorted(path.name for path in Path("out").iterdir())
    assert names == ["case-00000", "case-00001", "index.parquet"]

    assert "overwrite" in refusal(golden.save, "out")
    golden.save("out", overwrite=True)
    assert files("out") == single


def test_each_case_gets_its_own_verdict():
    write_cases(CONTRACT, {"m": [16, 17, 18]}, "cases")
    Path("dumps").mkdir()
    np.savez("dumps/case-00000.npz", out=device_output("case-00000"))
    without_last_row = device_output("case-00001")
    without_last_row[16] = 0
    without_last_row.tofile("dumps/case-00001.bin")

    verdicts = compare_cases("cases", "dumps", out="verdicts.parquet")
    assert verdicts.select("m", "verdict", "passed", "bad", "causes").rows() == [
        (16, "pass", True, 0, None),
        (17, "mismatch", False, 32, "a tail block, from row 16"),
        (18, "error", False, None, None),
    ]
    assert "0 dumps named case-00002" in verdicts["error"][2]
    assert pl.read_parquet("verdicts.parquet").equals(verdicts)

    status, text = invoked("compare", "cases", "dumps", "--json")
    assert status == 2
    assert json.loads(text) == verdicts.to_dicts()


def test_the_rule_applies_to_every_case():
    write_cases(CONTRACT, {"m": [2]}, "cases")
    Path("dumps").mkdir()
    np.save("dumps/case-00000.npy", device_output("case-00000") + np.float32(0.25))
    assert not compare_cases("cases", "dumps")["passed"].item()
    assert compare_cases("cases", "dumps", atol=0.5)["passed"].item()


def test_compare_cases_refuses_bad_paths():
    write_cases(CONTRACT, {"m": [2]}, "cases")
    assert "not a folder of cases" in refusal(compare_cases, "cases/case-00000", "cases")
    assert "needs a folder of dumps" in refusal(compare_cases, "cases", "nowhere")

    compare_cases("cases", "cases", out="verdicts.parquet")
    assert "overwrite" in refusal(compare_cases, "cases", "cases", out="verdicts.parquet")
    compare_cases("cases", "cases", out="verdicts.parquet", overwrite=True)
