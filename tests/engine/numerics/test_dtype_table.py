"""The table of element types, and the part of it that each side of the product accepts."""

import pickle

import pytest

from support import refusal
from tilewright.core.dtypes import DTYPES, parse_dtype
from tilewright.numerics import FORMATS
from tilewright.numerics.formats import BOOL, find_format, find_format_or_bool


def test_the_labels_of_stored_datasets_keep_their_order():
    labels = (
        "int8 uint8 int16 uint16 float16 bfloat16 int32 uint32 float32 int64 uint64 float64 "
        "tfloat32 float8 float8_e4m3fn float8_e5m2 int4 bool mxfp8 mxfp4"
    )
    assert [dtype.name for dtype in DTYPES] == labels.split()


@pytest.mark.parametrize("spelling", ["hif8", "e2m1", "fp6_e3m2", "e8m0", "float8_e4m3fnuz"])
def test_a_cost_model_refuses_a_type_that_has_only_an_encoding(spelling):
    assert find_format(spelling) in FORMATS.values()
    assert "unknown dtype" in refusal(parse_dtype, spelling)


@pytest.mark.parametrize("spelling", ["mxfp8", "mxfp4", "bool"])
def test_a_cast_refuses_a_type_that_has_only_a_cost(spelling):
    assert parse_dtype(spelling).name == spelling
    assert "unknown dtype" in refusal(find_format, spelling)


@pytest.mark.parametrize(
    ("spelling", "bits", "stored_bits"),
    [("tf32", 19, 32), ("e2m3", 6, 8), ("fp4", 4, 4), ("s4", 4, 4), ("i1", 1, 8), ("half", 16, 16)],
)
def test_widths(spelling, bits, stored_bits):
    element = find_format_or_bool(spelling)
    assert element.bits == bits
    assert element.stored_bits == stored_bits


def test_a_format_is_the_same_object_after_pickling():
    for element in (*FORMATS.values(), BOOL):
        assert pickle.loads(pickle.dumps(element)) is element
