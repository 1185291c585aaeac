"""Casts against ml_dtypes, gfloat and a search among each format's values; pitfalls 9 to 11."""

import gfloat
import ml_dtypes
import numpy as np
import pytest
from gfloat import formats as theirs

import tilewright as tw
from oracles.numerics import hifloat8, pick
from support import refusal
from tilewright.numerics import FORMATS, cast, decode, encode

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
MODES = ("rint", "round", "floor", "ceil", "trunc", "odd")
SMALL = [name for name, each in FORMATS.items() if each.is_float and each.bits <= 16]
TYPED = [name for name in SMALL if name not in ("hifloat8", "float8_e8m0fnu")]
GFLOAT = {
    "float32": theirs.format_info_binary32,
    "float16": theirs.format_info_binary16,
    "bfloat16": theirs.format_info_bfloat16,
    "float8_e4m3fn": theirs.format_info_ocp_e4m3,
    "float8_e5m2": theirs.format_info_ocp_e5m2,
    "float6_e2m3fn": theirs.format_info_ocp_e2m3,
    "float6_e3m2fn": theirs.format_info_ocp_e3m2,
    "float4_e2m1fn": theirs.format_info_ocp_e2m1,
}
GFLOAT_MODES = dict(
    zip(
        MODES,
        map(
            gfloat.RoundMode.__getitem__,
            ["TiesToEven", "TiesToAway", "TowardNegative", "TowardPositive", "TowardZero"],
        ),
        strict=False,
    )
)


def every_code(name):
    return np.arange(2 ** FORMATS[name].bits, dtype=FORMATS[name].code_dtype)


def every_value(name):
    if name == "hifloat8":
        return np.array([hifloat8(code) for code in range(256)])
    return every_code(name).view(name).astype(float)


def boundaries(name, dtype=np.float32):
    """Each value, each midpoint and the overflow threshold, with their two neighbours."""
    values = every_value(name if name in SMALL else "bfloat16")
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = [values, (values[1:] + values[:-1]) / 2, [np.inf, 1e38, 1e-44]]
    if name not in SMALL:
        points += [values * (1 + 2.0**-24), values * (1 + 3 * 2.0**-24), [2.0**128 - 2.0**103]]
    points = np.concatenate(points).astype(dtype)
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    return np.concatenate([points, -points])


def assert_same(found, expected):
    found, expected = np.asarray(found).astype(float), np.asarray(expected).astype(float)
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(found)].all()


@pytest.mark.parametrize("name", SMALL)
def test_every_code_decodes_and_encodes_again(name):
    values = every_value(name)
    assert_same(tw.numerics.codec.decoded(every_code(name), FORMATS[name]), values)
    assert_same(decode(every_code(name), name), values)
    is_number = ~np.isnan(values)
    assert np.array_equal(encode(values, name)[is_number], every_code(name)[is_number])
    finite, record = values[np.isfinite(values)], FORMATS[name]
    assert (record.lowest, record.least, record.largest) == (
        finite.min(),
        finite[finite > 0].min(),
        finite.max(),
    )


@pytest.mark.parametrize("name", TYPED)
def test_casts_equal_ml_dtypes(name):
    sources = [every_code(source).view(source) for source in TYPED]
    for values in (*sources, boundaries(name)):
        wide = values.astype(np.float32)
        is_defined = FORMATS[name].has_nan | ~np.isnan(wide)
        found = cast(values, name, preset="numpy")
        assert found.dtype == name
        assert_same(found[is_defined], wide.astype(name)[is_defined])
        assert_same(found[~is_defined], np.zeros((~is_defined).sum()))


@pytest.mark.parametrize("mode", GFLOAT_MODES)
@pytest.mark.parametrize("name", GFLOAT)
def test_casts_equal_gfloat(name, mode):
    halves = [every_value(source).astype(source) for source in ("float16", "bfloat16")]
    for values in (*halves, boundaries(name), boundaries(name, np.float64)):
        values = values[~np.isnan(values)]
        for overflow in ("saturate", "nonfinite")[: 1 + FORMATS[name].has_nan]:
            arguments = values.astype(float), GFLOAT_MODES[mode], overflow == "saturate"
            assert_same(
                cast(values, name, mode, overflow), gfloat.round_ndarray(GFLOAT[name], *arguments)
            )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [name for name in SMALL if FORMATS[name].bits <= 8])
def test_every_mode_takes_the_right_neighbour(name, mode):
    table = every_value(name)
    pairs = sorted(
        {
            value: code for code, value in reversed(list(enumerate(table))) if np.isfinite(value)
        }.items()
    )
    values = boundaries(name, np.float64)
    values = values[(pairs[0][0] <= values) & (values <= pairs[-1][0])]
    ties = "round" if mode == "rint" and name not in TYPED else mode
    expected = [table[pick(value, pairs, ties)] for value in values]
    assert cast(values, name, mode, "saturate").astype(float).tolist() == expected


def test_the_edges_of_hifloat8_and_e8m0():
    values = [40959, 40960, -np.inf, 2.0**-23, 2.0**-23 * 0.999, -0.0, np.nan, 1.0625]
    assert_same(
        cast(values, "hif8", overflow="nonfinite"),
        [32768, np.inf, -np.inf, 2.0**-22, 0, 0, np.nan, 1.125],
    )
    assert encode([0, np.nan, np.inf, -np.inf, 1, 32768], "hif8").tolist() == [
        0,
        128,
        0x6F,
        0xEF,
        8,
        0x6E,
    ]
    values = np.float32([0, -1, np.nan, np.inf, 3e38, 1e-44, 1.5, 3, 1.49])
    assert_same(cast(values, "e8m0"), values.astype(ml_dtypes.float8_e8m0fnu))
    assert_same(cast([np.inf, 3e38], "e8m0", overflow="saturate"), [2.0**127] * 2)


@pytest.mark.parametrize("name", ["e2m1", "int8", "int4", "int64"])
def test_the_six_modes_on_a_tie(name):
    found = [cast([2.5, -2.5], name, mode).astype(int).tolist() for mode in MODES]
    assert found == [[2, -2], [3, -3], [2, -3], [3, -2], [2, -2], [3, -3]]


@pytest.mark.parametrize("name", [name for name, each in FORMATS.items() if not each.is_float])
def test_integers_saturate_and_nan_is_zero(name):
    info = ml_dtypes.iinfo(name)
    assert cast([1e30, -np.inf, np.nan, 5.0], name).tolist() == [info.max, info.min, 0, 5]
    whole = [2**63 - 1, -(2**63), 2**53 + 1, -3]
    assert cast(whole, name).tolist() == [min(max(x, int(info.min)), int(info.max)) for x in whole]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "bits"), [("float64", 53), ("float32", 24), ("tf32", 11)])
def test_wide_integers_round_once(name, bits, mode):
    step = 2 ** (63 - bits)
    grid = [sign * (2**62 + i * step) for sign in (-1, 1) for i in range(4)]
    pairs = sorted((value, value // step) for value in grid)
    offsets = [0, 1, step // 2 - 1, step // 2, step // 2 + 1, step + step // 2, 2 * step - 1]
    values = [sign * (2**62 + offset) for sign in (-1, 1) for offset in offsets]
    assert list(map(int, cast(values, name, mode))) == [pick(x, pairs, mode) * step for x in values]


def test_pitfall_9_the_caller_chooses_what_fp8_overflows_to():
    values = np.float32([464, 465, 1000])
    assert_same(cast(values, "float8_e4m3fn", overflow="saturate"), [448] * 3)
    assert_same(cast(values, "float8_e4m3fn", overflow="nonfinite"), [448, np.nan, np.nan])
    assert_same(cast(values[:1], "float8_e4m3fn"), [448])
    for preset in (None, "ascend"):
        assert "465 overflows" in refusal(cast, values, "float8_e4m3fn", preset=preset)


def test_pitfall_10_carries_and_ties():
    assert_same(cast(np.float32([126.24]), "e4m3"), [128])
    assert_same(cast(np.float16([1.125, 1.9375]), "e5m2"), [1, 2])
    assert_same(cast([1 + 2.0**-8 + 2.0**-40], "bf16"), [1 + 2.0**-7])  # twice would give 1


def test_pitfall_11_ties_differ_between_stacks():
    for preset, whole, half in (("pypto", [3, -1], 1.0078125), ("numpy", [2, 0], 1.0)):
        assert cast([2.5, -0.5], "int32", preset=preset).tolist() == whole
        assert cast(1.00390625, "bf16", preset=preset) == half


def test_presets_and_options():
    def huge(name, **options):
        return cast(np.float32([1e9, np.nan]), name, **options)

    assert_same(huge("e4m3", preset="torch"), [448, np.nan])
    assert_same(huge("e5m2", preset="torch"), [np.inf, np.nan])
    assert_same(huge("e5m2", preset="triton"), [57344, np.nan])
    assert_same(huge("fp16", preset="triton"), [np.inf, np.nan])
    assert_same(huge("e4m3", preset="ascend", overflow="saturate", nan_to_zero=True), [448, 0])
    assert_same(cast([1 + 2.0**-10 - 2.0**-20], "tf32", preset="triton"), [1])
    assert_same(cast([1e9, -1e9, np.inf], "fp16", "odd"), [65504, -65504, np.inf])


def test_any_shape_order_and_thread_count():
    values = np.random.default_rng(0).normal(size=(1500, 1001)).astype(">f4").T[::-1]
    for threads in (1, 3):
        assert np.array_equal(
            cast(values, "bf16", threads=threads), values.astype("f4").astype("bfloat16")
        )
    assert cast(np.empty((0, 3)), "e2m1").shape == (0, 3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((1.0, "bf61"), "did you mean 'bfloat16'"),
        ((1.0, "fp8"), "ambiguous"),
        ((1.0, ml_dtypes.float8_e4m3), "unknown dtype"),
        ((1.0, "bf16", "hybrid"), "stochastic"),
        ((1.0, "bf16", "rint", "saturat"), "did you mean 'saturate'"),
        ((["a"], "bf16"), "real numbers"),
    ],
)
def test_refusals(arguments, words):
    assert words in refusal(cast, *arguments)
