"""`tw.numerics.dot`, checked against products that were recorded on an H200."""

import json

import numpy as np
import pytest

from support import recorded, refusal
from tilewright.numerics import dot


@pytest.mark.parametrize("folder", recorded("h200_dot", "h200_dot"))
def test_every_recorded_product_is_bit_equal(folder):
    for entry in json.loads((folder / "index.json").read_text()):
        arrays = np.load(folder / entry["file"])
        actual = dot(
            arrays["a"].view(entry["a"]),
            arrays["b"].view(entry["b"]),
            arrays["c"],
            rule="hopper",
            input_precision=entry["input_precision"],
            max_num_imprecise_acc=entry["max_num_imprecise_acc"],
        )
        expected = arrays["d"]
        bits = f"u{expected.itemsize}"
        are_both_nan = np.isnan(actual) & np.isnan(expected)
        assert ((actual.view(bits) == expected.view(bits)) | are_both_nan).all(), entry["file"]


def test_small_terms_are_truncated_and_the_fast_rule_keeps_them():
    a = np.full((1, 16), 2.0**-13, "float16")
    b = np.full((16, 1), 2.0**-13, "float16")
    one = np.ones((1, 1), "float32")
    assert dot(a, b, one).item() == 1
    assert dot(a, b, one, rule="fast").item() == 1 + 16 * 2.0**-26


def test_int8_is_exact_and_k_need_not_fill_a_block():
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 3, 37, 37))
    assert np.array_equal(dot(a.astype("int8"), b.astype("int8")), a @ b)
    assert np.array_equal(dot(a.astype("bfloat16"), b.astype("bfloat16")), a @ b)


def test_refusals():
    x = np.ones((2, 3), "float16")
    assert "cannot multiply (2, 3) by (2, 3)" in refusal(dot, x, x)
    assert "no product of float16 and float32" in refusal(dot, x, x.T.astype("f"))
    assert "must be float32 or float16" in refusal(dot, x, x.T, np.zeros((2, 2)))
    assert "c has the shape (2, 3), but a @ b has the shape (2, 2)" in refusal(dot, x, x.T, x)
    assert "b: unknown dtype 'bool'" in refusal(dot, x, x.T > 0)
    assert "hopper" in refusal(dot, x, x.T, rule="hoper")
    assert "num_warps is 3, but" in refusal(dot, x, x.T, num_warps=3)
    assert "max_num_imprecise_acc is -1, but" in refusal(dot, x, x.T, max_num_imprecise_acc=-1)
