import json

import numpy as np
import pytest

import tilewright as tw
from support import recorded, refusal


@pytest.mark.parametrize("folder", recorded("h200_dot", "h200_dot"))
def test_every_recorded_product_is_bit_equal(folder):
    for entry in json.loads((folder / "index.json").read_text()):
        arrays = np.load(folder / entry["file"])
        options = {name: entry[name] for name in ("input_precision", "max_num_imprecise_acc")}
        a, b = (arrays[name].view(entry[name]) for name in "ab")
        found, device = tw.numerics.dot(a, b, arrays["c"], rule="hopper", **options), arrays["d"]
        bits = f"u{device.itemsize}"
        is_same = (found.view(bits) == device.view(bits)) | (np.isnan(found) & np.isnan(device))
        assert is_same.all(), entry["file"]


def test_small_terms_are_truncated_and_the_fast_rule_keeps_them():
    a, b = np.full((1, 16), 2.0**-13, "float16"), np.full((16, 1), 2.0**-13, "float16")
    one = np.ones((1, 1), "float32")
    assert tw.numerics.dot(a, b, one).item() == 1
    assert tw.numerics.dot(a, b, one, rule="fast").item() == 1 + 16 * 2.0**-26


def test_int8_is_exact_and_k_need_not_fill_a_block():
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 3, 37, 37))
    assert np.array_equal(tw.numerics.dot(a.astype("int8"), b.astype("int8")), a @ b)
    assert np.array_equal(tw.numerics.dot(a.astype("bfloat16"), b.astype("bfloat16")), a @ b)


def test_refusals():
    x = np.ones((2, 3), "float16")
    assert "cannot multiply (2, 3) by (2, 3)" in refusal(tw.numerics.dot, x, x)
    assert "no product of float16 and float32" in refusal(tw.numerics.dot, x, x.T.astype("f"))
    assert "hopper" in refusal(tw.numerics.dot, x, x.T, rule="hoper")
