"""`tw.evaluate`: the forms of table that it takes, the frame that it returns, and its errors."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from support import refusal

CASES = {
    "dtype": ["half", "int8"],
    "src": [[64, 1], [1, 8]],
    "dst": [[64, 200], [1, 8]],
    "id": [1, 2],
}
FORMS = {
    "dict": lambda: CASES,
    "arrays": lambda: {name: np.array(values) for name, values in CASES.items()},
    "rows": lambda: pl.DataFrame(CASES).to_dicts(),
    "polars": lambda: pl.DataFrame(CASES),
    "lazy": lambda: pl.LazyFrame(CASES),
    "narrow types": lambda: pl.DataFrame(CASES).cast(
        {
            "dtype": pl.Enum(["half", "unused", "int8"]),
            "src": pl.List(pl.UInt8),
            "dst": pl.Array(pl.Int16, 2),
        }
    ),
    "a slice": lambda: pl.concat([pl.DataFrame(CASES).reverse()] * 2, rechunk=True)[1:3],
    "pandas": lambda: pd.DataFrame(CASES),
    "pandas with an index": lambda: pd.DataFrame(CASES).set_index("id"),
    "arrow": lambda: pa.table(CASES),
    "chunks": lambda: pa.concat_tables([pa.table(CASES)[:1], pa.table(CASES)[1:]]),
    "batch": lambda: pa.record_batch(CASES),
    "mixed": lambda: CASES | {"src": ["64x1", (1, 8)], "dst": [[64.0, 200.0], [1.0, 8.0]]},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_gives_the_same_rows(form):
    rows = tw.evaluate("broadcast", FORMS[form]())
    assert rows.select("id", "dtype", "dst", "branch", "cycles").rows() == [
        (1, "float16", [64, 200], "last2_gt_vl_unaligned", 20 + 5 * 64 * 2),
        (2, "int8", [1, 8], "copy", 20),
    ]
    assert set(rows.dtypes) == {pl.Categorical(), pl.Int64(), pl.List(pl.Int64), pl.Boolean()}


def test_columns_with_the_names_of_results_are_kept():
    clashing = {"cycles": 1, "cycles_input": 2, "status": "mine"}
    rows = tw.evaluate("broadcast", CASES | clashing, columns=["cycles"])
    assert rows.columns[4:] == [
        "cycles_input_input",
        "cycles_input",
        "status_input",
        "status",
        "cycles",
    ]
    assert rows.row(1)[4:] == (1, 2, "mine", "ok", 20)


def test_rows_keep_their_order_on_any_number_of_threads():
    random = np.random.default_rng(0)
    cases = pl.DataFrame({name: random.integers(0, 3000, 200_001) for name in ("batch", "q", "k")})
    cases = cases.with_columns(dtype=random.choice(["bf16", "int8", "fp32"], len(cases)))
    rows = tw.evaluate("softmax", cases, threads=5)
    assert_frame_equal(rows, tw.evaluate("softmax", cases, threads=1), check_exact=True)
    legal = pl.when(pl.min_horizontal("batch", "q", "k") > 0)
    assert rows["vec_real"].equals(
        cases.select(legal.then(pl.col("q") * (37 * pl.col("k") + 41)))["q"]
    )


def test_an_enum_passes_through_with_its_order():
    cases = pl.DataFrame(CASES).with_columns(
        size=pl.Series(["small", "large"], dtype=pl.Enum(["small", "large"]))
    )
    assert tw.evaluate("broadcast", cases)["size"].equals(cases["size"], check_dtypes=True)


@pytest.mark.parametrize("dtype", [np.float16, np.dtype("float16"), np.str_("half")])
def test_a_numpy_dtype_is_accepted(dtype):
    assert tw.evaluate("broadcast", CASES | {"dtype": dtype})["dtype"].to_list() == ["float16"] * 2


def test_an_empty_table_gives_an_empty_frame_with_every_column():
    assert tw.evaluate("broadcast", pl.DataFrame(CASES).clear()).shape == (0, 39)


def test_a_misspelt_optional_column_gets_a_warning(caplog):
    assert tw.evaluate("broadcast", CASES | {"const_rnak": -1})["const_rnak"].to_list() == [-1, -1]
    assert "'const_rnak' has no effect; did you mean 'const_rank'?" in caplog.text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"q": [1, None]}, "cases, row 2, column 'q': a value is required"),
        ({"q": [1.0, float("nan")]}, "row 2, column 'q': a value is required"),
        ({"q": [1, 1.5]}, "row 2, column 'q': '1.5' is not a whole number"),
        ({"q": [1, 2**63]}, "row 2, column 'q': '9223372036854775808' is past the 64-bit limit"),
        ({"q": np.array([1, 2**63], np.uint64)}, "past the 64-bit limit"),
        ({"q": [1, 2.0**60]}, "inexact as a float"),
        ({"q": [True, False]}, "not a whole number"),
        ({"dtype": ["bf16", "bf61"]}, "row 2, column 'dtype': unknown dtype 'bf61'"),
        ({"q": [1, 2, 3]}, "differ in length"),
    ],
)
def test_an_unreadable_value_is_refused_by_row_and_column(change, words):
    cases = {"batch": [1, 1], "q": 1, "k": 1, "dtype": "bf16"}
    assert words in refusal(tw.evaluate, "softmax", cases | change)


def test_bad_arguments_are_refused():
    assert "did you mean 'broadcast'" in refusal(tw.evaluate, "brodcast", CASES)
    assert "a list of lists" in refusal(tw.evaluate, "broadcast", CASES | {"src": [64, 1]})
    assert "expected a data frame" in refusal(tw.evaluate, "broadcast", 5)
    assert "from 1 to 1024, not 0" in refusal(tw.evaluate, "broadcast", CASES, threads=0)
    assert "not a shape" in refusal(tw.evaluate, "broadcast", CASES | {"src": [[1, None], [1, 8]]})
