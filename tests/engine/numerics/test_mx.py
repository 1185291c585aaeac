"""MX quantisation, checked against an oracle that takes one block at a time."""

import numpy as np
import pytest

from oracles.numerics import mx_block, mx_values
from support import refusal
from tilewright.numerics import mx_dequantize, mx_quantize

RULES = ("floor", "ceil", "even", "rceil")
ELEMENTS = ("float8_e4m3fn", "float8_e5m2", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn")


def rows_with_awkward_peaks():
    """Return rows of one full and one short block, whose peaks lie at the rules' thresholds."""
    rng = np.random.default_rng(1)
    peaks = np.float32([*(1 + np.arange(32) / 32), 448 / 256, 0, np.inf, np.nan])
    peaks = np.concatenate([peaks, np.nextafter(peaks, 0), np.nextafter(peaks, 9)])
    x = rng.uniform(-1, 1, (len(peaks), 3, 45)) * peaks[:, None, None]
    x[:, :, 7] = peaks[:, None]
    return (x * 2.0 ** rng.integers(-150, 127, (len(peaks), 3, 1))).astype(np.float32)


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", ELEMENTS)
def test_blocks_equal_the_oracle(name, rule):
    x = rows_with_awkward_peaks()
    short_block_scales = [mx_block(row[32:], name, rule)[1] for row in x.reshape(-1, 45)]
    for source in (x, x.astype(np.float64)):
        elements, scales = mx_quantize(source, name, rule)
        assert elements.dtype == name
        assert scales.dtype == np.uint8
        assert scales.shape == (len(x), 3, 2)
        assert scales[..., 1].ravel().tolist() == short_block_scales
        np.testing.assert_array_equal(mx_dequantize(elements, scales), mx_values(x, name, rule))


def test_the_four_rules_differ_and_floor_clips_the_peak():
    x = np.zeros((3, 32), np.float32)
    x[:, 0] = [300, 460, 500]
    quantized = {rule: mx_quantize(x, "e4m3", rule=rule) for rule in RULES}
    assert {rule: scales.ravel().tolist() for rule, (_, scales) in quantized.items()} == {
        "floor": [127, 127, 127],
        "ceil": [128, 128, 128],
        "even": [127, 127, 128],
        "rceil": [127, 128, 128],
    }
    assert mx_dequantize(*quantized["floor"])[2, 0] == 448
    assert mx_dequantize(*quantized["rceil"])[2, 0] == 512


def test_threads_change_no_byte():
    x = np.random.default_rng(0).normal(size=(1100, 1024)).astype(np.float32)
    expected = mx_values(x[::97], "float4_e2m1fn", "floor")
    for threads in (1, 3):
        values = mx_dequantize(*mx_quantize(x, "e2m1", threads=threads))
        assert np.array_equal(values[::97], expected)


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (mx_quantize, ([1.0], "bf16"), "dtype is bfloat16, but MX elements are"),
        (mx_quantize, (1.0, "e4m3"), "x is a scalar"),
        (mx_dequantize, (1.0, 127), "elements is a scalar"),
        (mx_dequantize, (np.zeros(33), [127]), "scales of shape (2,)"),
        (mx_dequantize, (np.zeros(33), [1.0, 3.0]), "scales[1] is 3.0, which float8_e8m0fnu"),
        (
            mx_dequantize,
            (np.zeros(128), [0, 1, 2, 300]),
            "scales[3] is 300, but a scale byte must be from 0 to 255",
        ),
    ],
)
def test_refusals(function, arguments, words):
    assert words in refusal(function, *arguments)
