"""Casts, checked against ml_dtypes, gfloat and a search among each format's values."""

import gfloat
import ml_dtypes
import numpy as np
import pytest
from gfloat import formats as gfloat_formats

from oracles.numerics import hifloat8_value, rounded_code
from support import refusal
from tilewright.numerics import FORMATS, cast, codec, decode, encode

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MODES = ("rint", "round", "floor", "ceil", "trunc", "odd")
INTEGERS = [name for name, element in FORMATS.items() if not element.is_float]
NARROW_FLOATS = [name for name in FORMATS if name not in INTEGERS and FORMATS[name].bits <= 16]
TIES_AWAY = ("hifloat8", "float8_e8m0fnu")
REGULAR_FLOATS = [name for name in NARROW_FLOATS if name not in TIES_AWAY]

GFLOAT_FORMATS = {
    "float32": gfloat_formats.format_info_binary32,
    "float16": gfloat_formats.format_info_binary16,
    "bfloat16": gfloat_formats.format_info_bfloat16,
    "float8_e4m3fn": gfloat_formats.format_info_ocp_e4m3,
    "float8_e5m2": gfloat_formats.format_info_ocp_e5m2,
    "float6_e2m3fn": gfloat_formats.format_info_ocp_e2m3,
    "float6_e3m2fn": gfloat_formats.format_info_ocp_e3m2,
    "float4_e2m1fn": gfloat_formats.format_info_ocp_e2m1,
}
GFLOAT_MODES = {
    "rint": gfloat.RoundMode.TiesToEven,
    "round": gfloat.RoundMode.TiesToAway,
    "floor": gfloat.RoundMode.TowardNegative,
    "ceil": gfloat.RoundMode.TowardPositive,
    "trunc": gfloat.RoundMode.TowardZero,
}


def every_code(name):
    return np.arange(2 ** FORMATS[name].bits, dtype=FORMATS[name].code_dtype)


def every_value(name):
    if name == "hifloat8":
        return np.array([hifloat8_value(code) for code in range(256)])
    return every_code(name).view(name).astype(float)


def boundaries(name, dtype=np.float32):
    """Return each value, each midpoint and the overflow threshold, with their two neighbours.

    float32 has too many values for that, so it gets the ties next to bfloat16's values.
    """
    values = every_value(name if name in NARROW_FLOATS else "bfloat16")
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.append(values, 2 * values[-1] - values[-2])
    points = [values, (values[1:] + values[:-1]) / 2, [np.inf, 1e38, 1e-44]]
    if name not in NARROW_FLOATS:
        points += [values * (1 + 2.0**-24), values * (1 + 3 * 2.0**-24), [2.0**128 - 2.0**103]]
    points = np.concatenate(points).astype(dtype)
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    return np.concatenate([points, -points])


def assert_same(actual, expected):
    """Assert that the values are equal, NaN for NaN, and that zeros have the same sign."""
    actual = np.asarray(actual).astype(float)
    expected = np.asarray(expected).astype(float)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(actual)].all()


@pytest.mark.parametrize("name", NARROW_FLOATS)
def test_every_code_decodes_and_encodes_again(name):
    element = FORMATS[name]
    values = every_value(name)
    assert_same(codec.decoded(every_code(name), element), values)
    assert_same(decode(every_code(name), name), values)
    is_number = ~np.isnan(values)
    assert np.array_equal(encode(values, name)[is_number], every_code(name)[is_number])

    finite = values[np.isfinite(values)]
    assert element.lowest == finite.min()
    assert element.least == finite[finite > 0].min()
    assert element.largest == finite.max()


@pytest.mark.parametrize("name", REGULAR_FLOATS)
def test_casts_equal_ml_dtypes(name):
    sources = [every_code(source).view(source) for source in REGULAR_FLOATS]
    for values in (*sources, boundaries(name)):
        wide = values.astype(np.float32)
        is_defined = FORMATS[name].has_nan | ~np.isnan(wide)
        actual = cast(values, name, preset="numpy")
        assert actual.dtype == name
        assert_same(actual[is_defined], wide.astype(name)[is_defined])
        assert_same(actual[~is_defined], np.zeros((~is_defined).sum()))


@pytest.mark.parametrize("mode", GFLOAT_MODES)
@pytest.mark.parametrize("name", GFLOAT_FORMATS)
def test_casts_equal_gfloat(name, mode):
    halves = [every_value(source).astype(source) for source in ("float16", "bfloat16")]
    overflows = ["saturate", "nonfinite"] if FORMATS[name].has_nan else ["saturate"]
    for values in (*halves, boundaries(name), boundaries(name, np.float64)):
        values = values[~np.isnan(values)]
        for overflow in overflows:
            saturates = overflow == "saturate"
            expected = gfloat.round_ndarray(
                GFLOAT_FORMATS[name], values.astype(float), GFLOAT_MODES[mode], saturates
            )
            assert_same(cast(values, name, mode, overflow), expected)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [name for name in NARROW_FLOATS if FORMATS[name].bits <= 8])
def test_every_mode_takes_the_right_neighbour(name, mode):
    table = every_value(name)
    code_by_value = {}
    for code, value in enumerate(table):
        if np.isfinite(value):
            code_by_value.setdefault(value, code)  # This keeps +0 and drops -0.
    pairs = sorted(code_by_value.items())

    values = boundaries(name, np.float64)
    values = values[(min(code_by_value) <= values) & (values <= max(code_by_value))]
    effective_mode = "round" if mode == "rint" and name in TIES_AWAY else mode
    expected = [table[rounded_code(value, pairs, effective_mode)] for value in values]
    assert cast(values, name, mode, "saturate").astype(float).tolist() == expected


def test_the_edges_of_hifloat8():
    values = [40959, 40960, -np.inf, 2.0**-23, 2.0**-23 * 0.999, -0.0, np.nan, 1.0625]
    expected = [32768, np.inf, -np.inf, 2.0**-22, 0, 0, np.nan, 1.125]
    assert_same(cast(values, "hif8", overflow="nonfinite"), expected)
    codes = encode([0, np.nan, np.inf, -np.inf, 1, 32768], "hif8")
    assert codes.tolist() == [0, 0x80, 0x6F, 0xEF, 0x08, 0x6E]


def test_the_edges_of_e8m0():
    values = np.float32([0, -1, np.nan, np.inf, 3e38, 1e-44, 1.5, 3, 1.49])
    assert_same(cast(values, "e8m0"), values.astype(ml_dtypes.float8_e8m0fnu))
    assert_same(cast([np.inf, 3e38], "e8m0", overflow="saturate"), [2.0**127] * 2)


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_wide_floats_can_saturate_and_turn_nan_to_zero(name):
    values = [np.inf, -np.inf, np.nan, -0.0]
    largest = np.finfo(name).max
    assert_same(cast(values, name), values)
    assert_same(cast(values, name, overflow="saturate"), [largest, -largest, np.nan, -0.0])
    assert_same(cast(values, name, nan_to_zero=True), [np.inf, -np.inf, 0, -0.0])


@pytest.mark.parametrize("name", ["e2m1", "int8", "int4", "int64"])
def test_the_six_modes_on_a_tie(name):
    results = [cast([2.5, -2.5], name, mode).astype(int).tolist() for mode in MODES]
    assert results == [[2, -2], [3, -3], [2, -3], [3, -2], [2, -2], [3, -3]]


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_saturate_and_nan_is_zero(name):
    limits = ml_dtypes.iinfo(name)
    assert cast([1e30, -np.inf, np.nan, 5.0], name).tolist() == [limits.max, limits.min, 0, 5]
    integers = [2**63 - 1, -(2**63), 2**53 + 1, -3]
    expected = [min(max(x, int(limits.min)), int(limits.max)) for x in integers]
    assert cast(integers, name).tolist() == expected


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("name", "bits"), [("float64", 53), ("float32", 24), ("tf32", 11)])
def test_wide_integers_round_once(name, bits, mode):
    ulp = 2 ** (63 - bits)
    grid = [sign * (2**62 + i * ulp) for sign in (-1, 1) for i in range(4)]
    pairs = sorted((value, value // ulp) for value in grid)
    offsets = [0, 1, ulp // 2 - 1, ulp // 2, ulp // 2 + 1, ulp + ulp // 2, 2 * ulp - 1]
    values = [sign * (2**62 + offset) for sign in (-1, 1) for offset in offsets]
    expected = [rounded_code(value, pairs, mode) * ulp for value in values]
    assert list(map(int, cast(values, name, mode))) == expected


def test_the_caller_chooses_what_fp8_overflows_to():
    values = np.float32([464, 465, 1000])
    assert_same(cast(values, "float8_e4m3fn", overflow="saturate"), [448] * 3)
    assert_same(cast(values, "float8_e4m3fn", overflow="nonfinite"), [448, np.nan, np.nan])
    assert_same(cast(values[:1], "float8_e4m3fn"), [448])
    for preset in (None, "ascend"):
        message = refusal(cast, values, "float8_e4m3fn", preset=preset)
        assert "x[1] is 465, which overflows float8_e4m3fn, whose largest value is 448" in message


@pytest.mark.parametrize("threads", [1, 3])
def test_an_overflow_names_the_first_element_of_a_large_array(threads):
    values = np.zeros((1200, 1000), np.float32)
    values[700, 3] = -500
    values[1100, 0] = 600
    assert "x[700, 3] is -500," in refusal(cast, values, "e4m3", threads=threads)


def test_carries_and_ties():
    assert_same(cast(np.float32([126.24]), "e4m3"), [128])
    assert_same(cast(np.float16([1.125, 1.9375]), "e5m2"), [1, 2])
    # Rounding to float32 first would make this a tie, and so give 1.
    assert_same(cast([1 + 2.0**-8 + 2.0**-40], "bf16"), [1 + 2.0**-7])


@pytest.mark.parametrize(
    ("preset", "integers", "bfloat16"), [("pypto", [3, -1], 1.0078125), ("numpy", [2, 0], 1.0)]
)
def test_ties_differ_between_stacks(preset, integers, bfloat16):
    assert cast([2.5, -0.5], "int32", preset=preset).tolist() == integers
    assert cast(1.00390625, "bf16", preset=preset) == bfloat16


def test_presets_and_options():
    def cast_huge_and_nan(name, **options):
        return cast(np.float32([1e9, np.nan]), name, **options)

    assert_same(cast_huge_and_nan("e4m3", preset="torch"), [448, np.nan])
    assert_same(cast_huge_and_nan("e5m2", preset="torch"), [np.inf, np.nan])
    assert_same(cast_huge_and_nan("e5m2", preset="triton"), [57344, np.nan])
    assert_same(cast_huge_and_nan("fp16", preset="triton"), [np.inf, np.nan])
    on_ascend = cast_huge_and_nan("e4m3", preset="ascend", overflow="saturate", nan_to_zero=True)
    assert_same(on_ascend, [448, 0])
    assert_same(cast([1 + 2.0**-10 - 2.0**-20], "tf32", preset="triton"), [1])
    assert_same(cast([1e9, -1e9, np.inf], "fp16", "odd"), [65504, -65504, np.inf])


def test_any_shape_order_and_thread_count():
    values = np.random.default_rng(0).normal(size=(1500, 1001)).astype(">f4").T[::-1]
    expected = values.astype("f4").astype("bfloat16")
    for threads in (1, 3):
        assert np.array_equal(cast(values, "bf16", threads=threads), expected)
    assert cast(np.empty((0, 3)), "e2m1").shape == (0, 3)


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        (cast, (1.0, "bf61"), "did you mean 'bfloat16'"),
        (cast, (1.0, "fp8"), "ambiguous"),
        (cast, (1.0, ml_dtypes.float8_e4m3), "unknown dtype"),
        (cast, (1.0, "bf16", "hybrid"), "stochastic"),
        (cast, (1.0, "bf16", "rint", "saturat"), "did you mean 'saturate'"),
        (cast, (["a"], "bf16"), "real numbers"),
        (cast, (1000.0, "e4m3"), "x is 1000, which overflows"),
        (encode, ([[1, 2], [3, 2.5]], "int8"), "x[1, 1] is 2.5, which int8 does not hold"),
        (encode, ([True],), "x: unknown dtype 'bool'"),
        (decode, ([1, 16], "int4"), "codes[1] is 16, but a code of int4 must be from 0 to 15"),
        (decode, ([-1], "bf16"), "codes[0] is -1, but a code of bfloat16 must be from 0 to 65,535"),
        (decode, ([1.0], "bf16"), "codes must hold integers, not float64"),
    ],
)
def test_refusals(function, arguments, words):
    assert words in refusal(function, *arguments)
