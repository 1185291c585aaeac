"""MX quantisation and device layouts; pitfall 12."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oracles.numerics import mx_block, mx_values
from support import refusal
from tilewright import numerics

RULES = ("floor", "ceil", "even", "rceil")
ELEMENTS = ("float8_e4m3fn", "float8_e5m2", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn")


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", ELEMENTS)
def test_blocks_equal_the_oracle(name, rule):
    chance = np.random.default_rng(1)
    tops = np.float32([*(1 + np.arange(32) / 32), 448 / 256, 0, np.inf, np.nan])
    tops = np.concatenate([tops, np.nextafter(tops, 0), np.nextafter(tops, 9)])
    x = chance.uniform(-1, 1, (len(tops), 3, 45)) * tops[:, None, None]
    x[:, :, 7] = tops[:, None]
    x = (x * 2.0 ** chance.integers(-150, 127, (len(tops), 3, 1))).astype(np.float32)
    for source in (x, x.astype(np.float64)):
        elements, scales = numerics.mx_quantize(source, name, rule)
        assert (elements.dtype, scales.dtype, scales.shape) == (name, np.uint8, (len(tops), 3, 2))
        assert scales[..., 1].ravel().tolist() == [
            mx_block(row[32:], name, rule)[1] for row in x.reshape(-1, 45)
        ]
        np.testing.assert_array_equal(
            numerics.mx_dequantize(elements, scales), mx_values(x, name, rule)
        )


def test_pitfall_12_and_the_four_rules():
    x = np.zeros((3, 32), np.float32)
    x[:, 0] = 300, 460, 500
    found = {rule: numerics.mx_quantize(x, "e4m3", rule=rule) for rule in RULES}
    scales = [found[rule][1].ravel().tolist() for rule in RULES]
    assert scales == [[127, 127, 127], [128, 128, 128], [127, 127, 128], [127, 128, 128]]
    assert [numerics.mx_dequantize(*found[rule])[2, 0] for rule in ("floor", "rceil")] == [448, 512]


def test_threads_change_no_byte():
    x = np.random.default_rng(0).normal(size=(1100, 1024)).astype(np.float32)
    for threads in (1, 3):
        found = numerics.mx_dequantize(*numerics.mx_quantize(x, "e2m1", threads=threads))
        assert np.array_equal(found[::97], mx_values(x[::97], "float4_e2m1fn", "floor"))


def test_the_worked_layouts():
    matrix = np.zeros((20, 40), np.float16)
    matrix[17, 18] = 1
    stored = numerics.pack(matrix, "nz").view(np.float16)
    assert (stored.size, stored.nonzero()[0].tolist()) == (1536, [786])
    assert numerics.pack([1.0, -6.0], dtype="e2m1").tobytes() == b"\xf2"
    scales = [[1, 2, 3], [4, 5, 6]]
    for k_first, expected in ((False, [1, 2, 3, 0, 4, 5, 6, 0]), (True, [1, 2, 4, 5, 3, 0, 6, 0])):
        assert numerics.pack_scales(scales, k_first=k_first).tolist() == expected
        assert numerics.unpack_scales(bytes(expected), (2, 3), k_first=k_first).tolist() == scales


@given(
    st.sampled_from(["float32", "bfloat16", "hifloat8", "float6_e3m2fn", "float4_e2m1fn", "int4"]),
    st.tuples(st.integers(1, 2), st.integers(1, 20), st.integers(1, 40)),
    st.sampled_from([("nd", None), ("nz", None), ("nz", 6)]),
    st.booleans(),
)
def test_layouts_follow_their_offsets_and_round_trip(name, sizes, layout, transposed):
    (layout, c0), bits = layout, numerics.FORMATS[name].stored_bits
    shape = (sizes[0], 2 * sizes[1], 2 * sizes[2])
    x = numerics.cast(np.random.default_rng(0).normal(size=shape) * 3, name)
    data = numerics.pack(x, layout, transposed=transposed, c0=c0, dtype=name)
    assert np.array_equal(
        numerics.unpack(data, name, shape, layout, transposed=transposed, c0=c0), x
    )

    codes = numerics.encode(x, name).swapaxes(1, 2) if transposed else numerics.encode(x, name)
    _, rows, columns = codes.shape
    width = c0 or 256 // bits if layout == "nz" else columns
    height = -(-rows // 16) * 16 if layout == "nz" else rows
    size, expected = height * -(-columns // width) * width, 0
    for (batch, r, c), code in np.ndenumerate(codes):
        expected |= int(code) << bits * (
            batch * size + (c // width * height + r) * width + c % width
        )
    assert data.tobytes() == expected.to_bytes(len(codes) * size * bits // 8, "little")


def test_refusals():
    assert "must be even" in refusal(numerics.pack, np.zeros((2, 3)), dtype="int4")
    assert "x[1] is 0.3, which" in refusal(numerics.pack, [1, 0.3], dtype="bf16")
    assert "takes 512 bytes, not 4" in refusal(numerics.unpack, b"1234", "fp16", (1, 2), "nz")
    assert "MX elements are" in refusal(numerics.mx_quantize, [1.0], "bf16")
    assert "scales of shape (2,)" in refusal(numerics.mx_dequantize, np.zeros(33), [127])
