"""Packing matrices and MX scales into the bytes that a device reads."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import refusal
from tilewright.numerics import FORMATS, cast, encode, pack, pack_scales, unpack, unpack_scales


def test_a_worked_nz_layout():
    matrix = np.zeros((20, 40), np.float16)
    matrix[17, 18] = 1
    stored = pack(matrix, "nz").view(np.float16)
    assert stored.size == 1536
    assert np.flatnonzero(stored).tolist() == [786]


def test_the_first_of_two_4_bit_elements_is_the_low_half_of_the_byte():
    assert pack([1.0, -6.0], dtype="e2m1").tobytes() == b"\xf2"


@pytest.mark.parametrize(
    ("k_first", "expected"), [(False, [1, 2, 3, 0, 4, 5, 6, 0]), (True, [1, 2, 4, 5, 3, 0, 6, 0])]
)
def test_scales_are_stored_in_pairs(k_first, expected):
    scales = [[1, 2, 3], [4, 5, 6]]
    assert pack_scales(scales, k_first=k_first).tolist() == expected
    assert unpack_scales(bytes(expected), (2, 3), k_first=k_first).tolist() == scales


def expected_bytes(codes, bits, layout, c0):
    """Place each code by the formula for its offset. ND is one block as wide as the matrix."""
    batches, rows, columns = codes.shape
    block_columns = columns
    block_rows = rows
    if layout == "nz":
        block_columns = c0 or 256 // bits
        block_rows = math.ceil(rows / 16) * 16
    matrix_size = block_rows * math.ceil(columns / block_columns) * block_columns

    memory = 0
    for (batch, row, column), code in np.ndenumerate(codes):
        block, column_in_block = divmod(column, block_columns)
        offset = batch * matrix_size + (block * block_rows + row) * block_columns + column_in_block
        memory |= int(code) << (bits * offset)
    return memory.to_bytes(batches * matrix_size * bits // 8, "little")


@given(
    st.sampled_from(["float32", "bfloat16", "hifloat8", "float6_e3m2fn", "float4_e2m1fn", "int4"]),
    st.tuples(st.integers(1, 2), st.integers(1, 20), st.integers(1, 40)),
    st.sampled_from([("nd", None), ("nz", None), ("nz", 6)]),
    st.booleans(),
)
def test_layouts_follow_their_offsets_and_round_trip(name, sizes, layout_and_c0, transposed):
    layout, c0 = layout_and_c0
    batches, row_pairs, column_pairs = sizes
    shape = (batches, 2 * row_pairs, 2 * column_pairs)
    x = cast(np.random.default_rng(0).normal(size=shape) * 3, name)
    data = pack(x, layout, transposed=transposed, c0=c0, dtype=name)
    assert np.array_equal(unpack(data, name, shape, layout, transposed=transposed, c0=c0), x)

    codes = encode(x, name)
    if transposed:
        codes = codes.swapaxes(1, 2)
    assert data.tobytes() == expected_bytes(codes, FORMATS[name].stored_bits, layout, c0)


def test_pack_refusals():
    matrix = np.zeros((2, 3))
    assert "must be even, but it is 3" in refusal(pack, matrix, dtype="int4")
    assert "x[1] is 0.3, which" in refusal(pack, [1, 0.3], dtype="bf16")
    assert "two axes, but the shape is (2,)" in refusal(pack, [1.0, 2.0], "nz")
    assert "c0 is 0, but it must be an integer of at least 1" in refusal(pack, matrix, "nz", c0=0)
    assert "c0 is 8, but only the NZ layout" in refusal(pack, matrix, c0=8)


def test_unpack_refusals():
    assert "takes 512 bytes, but the data has 4" in refusal(unpack, b"1234", "fp16", (1, 2), "nz")
    assert "data must be bytes or an array, not list" in refusal(unpack, [1, 2], "int8", (2,))
    assert "shape is 2, but it must be a sequence" in refusal(unpack, b"12", "int8", 2)
    assert "shape[0] is -1, but" in refusal(unpack_scales, b"12", (-1, 2))
