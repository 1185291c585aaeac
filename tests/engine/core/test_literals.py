"""Numbers, shapes and dtypes are parsed in their usual spellings, and never by guessing."""

import pytest

from support import refusal
from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import parse_boolean, parse_integer, parse_real, parse_shape


@pytest.mark.parametrize(
    "text",
    [
        "12000",
        " +12000 ",
        "12000.0",
        "1.2e4",
        "12 000",
        "12\u00a0000",
        "12_000",
        "12'000",
        "12,000.00",
    ],
)
def test_integers(text):
    assert parse_integer(text) == 12000


@pytest.mark.parametrize(
    ("text", "value"),
    [("1,5", 1.5), ("0,875", 0.875), ("1.650", 1.65), ("8.601,6", 8601.6), ("\u22122", -2.0)],
)
def test_floats(text, value):
    assert parse_real(text) == value


@pytest.mark.parametrize(
    "text", ["[4,1,8]", "(4, 1, 8)", "4x1x8", "4 X 1 \u00d7 8", "[4 1 8]", "torch.Size([4, 1, 8])"]
)
def test_shapes(text):
    assert parse_shape(text) == [4, 1, 8]


def test_shapes_of_low_rank():
    assert [parse_shape(text) for text in ("8", "(8,)", "[]")] == [[8], [8], []]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("BF16", "bfloat16"),
        ("bf16", "bfloat16"),
        ("bfloat16", "bfloat16"),
        ("torch.bfloat16", "bfloat16"),
        ("bfloat16_t", "bfloat16"),
        ("half", "float16"),
        ("FP16", "float16"),
        ("Float 16", "float16"),
        ("DT_FLOAT16", "float16"),
        ("fp32", "float32"),
        ("uint8_t", "uint8"),
    ],
)
def test_dtypes(text, name):
    assert parse_dtype(text).name == name


@pytest.mark.parametrize(
    ("parse", "text", "fragment"),
    [
        (parse_integer, "1,5", "not a whole number"),
        (parse_integer, "12,000", "ambiguous: write 12000 or 12"),
        (parse_integer, "1e400", "64-bit limit"),
        (parse_integer, "nan", "not a whole number"),
        (parse_integer, "1.23457E+12", "rounded by a spreadsheet"),
        (parse_integer, "9" * 5000, "limit of 1,000 characters"),
        (parse_real, "1,500", "ambiguous"),
        (parse_real, "1.2.3", "not a number"),
        (parse_boolean, "maybe", "not true or false"),
        (parse_shape, "[4,,8]", "not a shape"),
        (parse_shape, "[4, 2.5]", "not a shape"),
        (parse_shape, "[4, 1,024]", "ambiguous"),
        (parse_shape, "4 x 1,128", "ambiguous"),
        (parse_shape, "64,200", "ambiguous"),
        (parse_dtype, "bf61", "did you mean 'bf16' (bfloat16)?"),
    ],
    ids=range(15),
)
def test_bad_or_ambiguous_text_is_refused(parse, text, fragment):
    assert fragment in refusal(parse, text)
