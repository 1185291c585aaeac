"""NVFP4 and block FP8 agree with a plain loop, with torchao and with compressed-tensors."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
from oracles import block_scales as oracle
from oracles import torchao_codes
from support import DATA, refusal
from tilewright.numerics import (
    block_fp8_dequantize,
    block_fp8_quantize,
    nvfp4_dequantize,
    nvfp4_quantize,
)

ONES = np.ones((2, 32), "f4")


def awkward(rows, columns):
    """Return a matrix with blocks of every magnitude, of zeros, and with a NaN and an Inf."""
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(rows, columns)) * 4.0 ** rng.integers(-12, 4, (rows, 1))).astype("f4")
    x[:128, :128] = 0
    x[0, -1] = np.nan
    x[-1, 0] = -np.inf
    return x


def assert_same(ours, theirs):
    for our, their in zip(ours, theirs, strict=True):
        assert our.shape == np.shape(their)
        assert_array_equal(our.astype(float), their)


def test_nvfp4_of_a_worked_example():
    x = np.zeros(18)
    x[:4] = [5376, -1120, 1568, 200]  # Over 2 * 448, these are 6, two ties and 0.22.
    x[16:] = [36, -10]
    elements, scales, global_scale = nvfp4_quantize(x)
    assert (elements.dtype.name, scales.dtype.name) == ("float4_e2m1fn", "float8_e4m3fn")
    assert (global_scale.dtype, global_scale.tolist()) == (np.float32, 2)
    assert scales.tolist() == [448, 3]
    assert elements.tolist() == [6, -1, 2, 0, *[0] * 12, 6, -1.5]
    values = nvfp4_dequantize(elements, scales.view("u1"), global_scale)
    assert values.tolist() == [5376, -896, 1792, 0, *[0] * 12, 36, -9]


@pytest.mark.parametrize("global_scale", [None, 0.003])
@pytest.mark.parametrize("shape", [(5, 300), (130, 17)])
def test_nvfp4_matches_the_oracle(shape, global_scale):
    x = awkward(*shape)
    expected = oracle.nvfp4(x, global_scale)
    found = nvfp4_quantize(x, global_scale)
    assert_same(found, expected)
    elements, scales, factor = expected
    assert_array_equal(
        nvfp4_dequantize(*found), oracle.dequantized(elements, scales, 1, 16, factor)
    )


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"])
@pytest.mark.parametrize("height", [1, 128])
def test_block_fp8_matches_the_oracle(height, dtype):
    x = awkward(260, 300)
    expected = oracle.block_fp8(x, height, dtype)
    found = block_fp8_quantize(x, (height, 128), dtype)
    assert [array.dtype.name for array in found] == [dtype, "float32"]
    assert_same(found, expected)
    values = block_fp8_dequantize(*found, f"{height}x128")
    assert_array_equal(values, oracle.dequantized(*expected, height, 128))


@pytest.mark.parametrize("value", [0, -0.0, 1e-45, 1e-38, 3.4e38])
def test_scales_stay_finite_and_positive_at_the_ends_of_float32(value):
    x = np.full((2, 20), value, "f4")
    for found, expected in (
        (nvfp4_quantize(x), oracle.nvfp4(x)),
        (block_fp8_quantize(x, (128, 128)), oracle.block_fp8(x, 128)),
    ):
        assert_same(found, expected)
        for scales in found[1:]:
            assert (np.isfinite(scales) & (scales > 0)).all()


def test_each_matrix_has_its_own_scales():
    x = torchao_codes.sample(6, 160).reshape(3, 2, 160) * np.float32([1, 0, 1e-3])[:, None, None]
    for found, quantize in (
        (nvfp4_quantize(x), oracle.nvfp4),
        (block_fp8_quantize(x, (128, 128)), lambda matrix: oracle.block_fp8(matrix, 128)),
    ):
        assert_same(found, map(np.stack, zip(*map(quantize, x), strict=True)))


def test_threads_and_the_order_in_memory_change_nothing():
    x = np.asfortranarray(awkward(700, 1000))
    assert_same(block_fp8_quantize(x, (128, 128), threads=2), oracle.block_fp8(x, 128))


@pytest.mark.parametrize("shape", [(0, 32), (3, 0), (0, 2, 16)])
def test_an_empty_array_stays_empty(shape):
    x = np.zeros(shape, "f4")
    assert nvfp4_dequantize(*nvfp4_quantize(x)).shape == shape
    assert block_fp8_dequantize(*block_fp8_quantize(x, "128x128"), "128x128").shape == shape


def assert_matches_torchao(kind, x, theirs):
    if kind in ("1x128", "128x128"):
        elements, *scales = block_fp8_quantize(x, kind)
    else:
        calibrated = torchao_codes.CALIBRATED_SCALE if kind == "calibrated" else None
        elements, *scales = nvfp4_quantize(x, calibrated)
    assert tw.numerics.pack(elements).tobytes() == theirs[0].tobytes()
    assert_same(scales, theirs[1:])


@pytest.mark.parametrize("kind", torchao_codes.SAMPLES)
def test_the_bytes_are_those_recorded_from_torchao(kind):
    with np.load(DATA / "torchao.npz") as file:
        theirs = [file[name] for name in file if name.startswith(f"{kind}.")]
    assert_matches_torchao(kind, torchao_codes.SAMPLES[kind], theirs)


def large_samples():
    normal = np.random.default_rng(1).normal(size=(1024, 2048)).astype("f4")
    return normal, normal.astype("bfloat16").astype("f4"), torchao_codes.sample(1024, 2048)


@pytest.mark.integration
@pytest.mark.parametrize("kind", torchao_codes.SAMPLES)
def test_the_bytes_are_those_of_torchao(kind):
    pytest.importorskip("torchao")
    for x in (torchao_codes.SAMPLES[kind], *large_samples()):
        assert_matches_torchao(kind, x, torchao_codes.quantized(kind, x))


def compressed_tensors_of(x, scheme, height, width):
    """Return the elements, the scales and the global divisor that compressed-tensors gives."""
    pytest.importorskip("compressed_tensors")
    import torch
    from compressed_tensors.quantization import quant_scheme, quantize, utils

    arguments = getattr(quant_scheme, scheme)["weights"]
    x = torch.from_numpy(x)
    divisor = utils.generate_gparam(x.min(), x.max()) if scheme == "NVFP4" else None
    blocks = x.view(len(x) // height, height, -1, width)
    extremes = blocks.amin((1, 3)), blocks.amax((1, 3))
    scales, zeros = utils.calculate_qparams(*extremes, arguments, global_scale=divisor)
    elements = quantize(x, scales, zeros, arguments, global_scale=divisor)
    return elements.float().numpy(), scales.float().numpy(), divisor


@pytest.mark.integration
def test_block_fp8_is_that_of_compressed_tensors():
    for x in large_samples():
        *theirs, _ = compressed_tensors_of(x, "FP8_BLOCK", 128, 128)
        assert_same(block_fp8_quantize(x, (128, 128)), theirs)


@pytest.mark.integration
def test_nvfp4_differs_from_that_of_compressed_tensors_only_at_ties():
    for x in large_samples()[:2]:
        their_elements, their_scales, divisor = compressed_tensors_of(x, "NVFP4", 1, 16)
        elements, scales, global_scale = nvfp4_quantize(x)
        assert global_scale == pytest.approx(1 / divisor.item(), rel=1e-6)
        assert_same([scales], [their_scales])
        differs = elements.astype("f4") != their_elements
        unrounded = x / np.repeat(their_scales, 16, axis=1) / global_scale
        midpoints = (elements.astype("f4") + their_elements) / 2
        assert unrounded[differs] == pytest.approx(midpoints[differs], rel=1e-6)


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (nvfp4_quantize, (1.0,), "x is a scalar"),
        (nvfp4_quantize, (ONES, 0), "must be finite and at least 2^-120"),
        (nvfp4_quantize, (ONES, np.nan), "is nan, but a global scale"),
        (nvfp4_quantize, (ONES, [1, 2]), "global_scale has the shape (2,)"),
        (nvfp4_dequantize, (ONES * 5, ONES[:, :2], 1), "elements[0, 0] is 5"),
        (nvfp4_dequantize, (ONES, ONES[:, :1], 1), "need scales of shape (2, 2)"),
        (block_fp8_quantize, (ONES, (64, 64)), "must be 1x128 or 128x128"),
        (block_fp8_quantize, (ONES, 128), "the block is 128"),
        (block_fp8_quantize, (ONES[0], (128, 128)), "blocks of 128x128 need two"),
        (block_fp8_quantize, (ONES, (1, 128), "int8"), "dtype is int8"),
        (block_fp8_dequantize, (ONES.astype("u1"), ONES[:, :1], (1, 128)), "`decode` them"),
        (block_fp8_dequantize, (ONES, ONES[:, :1], (128, 128)), "need scales of shape (1, 1)"),
    ],
)
def test_a_bad_argument_is_refused(function, arguments, words):
    assert words in refusal(function, *arguments)
