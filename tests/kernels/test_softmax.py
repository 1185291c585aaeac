"""The softmax model against recorded rows and a step-by-step oracle."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import tilewright as tw
from oracles import softmax as oracle
from support import printed, recorded

OUTPUTS = ["vec_theo", "vec_real", "t_vec_us", "lmem_bytes", "t_lmem_us", "t_softmax_us"]
CASE = {"batch": 1, "q": 100, "k": 1000, "dtype": "bf16"}
BYTES = {"INT8": 1, "FP8": 1, "INT16": 2, "BF16": 2, "FP16": 2, "INT32": 4, "FP32": 4}


@pytest.mark.parametrize("path", recorded("softmax.parquet", "softmax/cases.parquet"))
def test_recorded_rows_bit_for_bit(path):
    expected = pl.read_parquet(path)
    expected.drop(OUTPUTS).write_csv("cases.csv")
    printed("sweep", "softmax", "--cases", "cases.csv", "-o", "out")
    rows = pl.read_parquet("out").drop("status", "validated").cast(expected.schema)
    assert_frame_equal(rows, expected, check_exact=True)


def test_the_worked_example():
    row = tw.evaluate("softmax", CASE).select(OUTPUTS).row(0)
    assert row == (4_181_744, 3_704_100, 2.7224895833333336, 400_000, 0.2, 2.9224895833333338)


HARDWARE = st.fixed_dictionaries(
    {
        "dtype": st.sampled_from(list(BYTES)),
        "lanes": st.sampled_from([1, 2, 16, 64]) | st.integers(1, 70),
        "eu_per_core": st.sampled_from([1, 64, 512, 4096]) | st.integers(1, 5000),
        "frequency_ghz": st.floats(0.1, 5),
        "lmem_gb_per_s": st.floats(1, 1e4),
    }
)
SIZES = st.tuples(st.integers(1, 10**6), st.integers(1, 40), st.integers(1, 150))


@given(
    HARDWARE, st.lists(SIZES, min_size=1, max_size=3) | st.lists(SIZES, min_size=20, max_size=30)
)
def test_equals_the_loop_by_loop_oracle(chip, sizes):
    """Twenty rows on one chip are enough to take the vectorised loop."""
    batches, qs, ks = zip(*sizes, strict=True)
    columns = {"batch": list(batches), "q": list(qs), "k": list(ks)}
    rows = tw.evaluate("softmax", columns | chip).select(OUTPUTS).to_dicts()
    constants = {name: value for name, value in chip.items() if name != "dtype"}
    assert rows == [oracle.softmax(*size, BYTES[chip["dtype"]], **constants) for size in sizes]


def test_int32_columns_do_not_wrap():
    sizes = {"batch": 8192, "q": 512, "k": 512}
    columns = {name: np.array([size], np.int32) for name, size in sizes.items()}
    rows = tw.evaluate("softmax", columns | {"dtype": "BF16"})
    assert rows["lmem_bytes"][0] == 8_589_934_592
    assert rows.schema["batch"] == pl.Int64


NEAR_POWERS_OF_TWO = st.builds(
    lambda power, offset: 2**power + offset, st.integers(1, 62), st.integers(-1, 1)
)


@given(
    NEAR_POWERS_OF_TWO,
    NEAR_POWERS_OF_TWO | st.just(1),
    st.integers(-2, 2),
    st.sampled_from([16, 24]),
)
def test_a_count_past_int64_is_a_status_and_one_within_it_is_exact(q, k, offset, lanes):
    padded_q = q + -q % lanes
    padded_k = k + -k % 16
    vec_theo = padded_q * (37 * padded_k + 41)
    batch = max(1, (2**63 - 1) // vec_theo + offset)

    # The large row follows thirty small ones, which it must not affect.
    columns = {"batch": [1] * 30 + [batch], "q": [1] * 30 + [q], "k": [1] * 30 + [k]}
    rows = tw.evaluate("softmax", columns | {"dtype": "bf16", "lanes": lanes})
    large_row = rows.select("status", "vec_theo", "lmem_bytes").row(30)
    if vec_theo * batch < 2**63:
        assert large_row == ("ok", vec_theo, 4 * batch * q * k)
    else:
        assert large_row == ("overflow", None, None)
    assert set(rows["status"][:30]) == {"ok"}


@pytest.mark.parametrize(
    ("change", "status"),
    [
        *(({name: bad}, name) for name in ("batch", "q", "k", "lanes") for bad in (0, -4)),
        *(({name: 0}, name) for name in ("dtype_bytes", "eu_per_lane", "eu_per_core")),
        *(
            ({name: bad}, name)
            for name in ("frequency_ghz", "lmem_gb_per_s")
            for bad in (0.0, -1.0, math.inf, math.nan)
        ),
        ({"dtype": "int64"}, "dtype"),
        ({"q": 2**63 - 1}, "overflow"),
        ({"dtype_bytes": 2**62}, "overflow"),
        ({"lanes": 2**32, "eu_per_lane": 2**32}, "overflow"),
        ({"frequency_ghz": 1e-320}, "overflow"),
    ],
)
def test_an_illegal_row_has_a_status_and_no_cost(change, status):
    rows = tw.evaluate("softmax", [CASE] * 40 + [CASE | change] + [CASE] * 40)
    assert rows.select("status", *OUTPUTS).row(40) == (status, *[None] * 6)
    assert rows["vec_theo"].drop_nulls().to_list() == [4_181_744] * 80


@pytest.mark.parametrize("dtype", BYTES)
def test_vector_units_follow_the_dtype_and_the_lanes(dtype):
    size = BYTES[dtype]
    row = tw.evaluate("softmax", CASE | {"dtype": dtype, "lanes": 8}).select(OUTPUTS).to_dicts()
    assert row == [oracle.softmax(1, 100, 1000, size, 8, 8 * 64 // size, 1.5, 2000.0)]


def test_both_fp8_formats_use_the_fp8_units():
    rows = tw.evaluate("softmax", CASE | {"dtype": ["fp8", "float8_e4m3fn", "E5M2"]})
    assert rows["dtype"].to_list() == ["FP8", "FP8_E4M3", "FP8_E5M2"]
    expected = oracle.softmax(1, 100, 1000, 1, 16, 1024, 1.5, 2e3)
    assert rows["t_vec_us"].to_list() == [expected["t_vec_us"]] * 3
