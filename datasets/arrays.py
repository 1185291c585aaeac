"""Conversions between NumPy and Arrow arrays that share memory, and faster Arrow operations."""

import functools
import itertools
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

SHAPE_TYPE = pa.large_list(pa.int64())
"""The Arrow type of a column of tensor shapes."""

_PAGE_BYTES = 4096
_STAGGER_BYTES = 7 * 64
"""The offset between columns: a whole number of cache lines, so that each column starts on one."""

_TRANSPOSE_TILE = 128

_HASH_BITS = 12
_HASH_BUCKETS = 1 << _HASH_BITS
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio.
_HASH_CHUNK_ROWS = 1 << 15
_MAX_HASHED_LABELS = 32


def allocate(rows: int, dtype: DTypeLike, position: int = 0) -> Array:
    """Return an uninitialised column from Arrow's pool, which reuses its pages between chunks.

    Columns that are filled side by side should each have their own `position`. That staggers them
    within a page, so that they neither evict each other nor all miss the cache on the same row.
    """
    offset = position * _STAGGER_BYTES % _PAGE_BYTES
    buffer = pa.allocate_buffer(offset + rows * np.dtype(dtype).itemsize)
    return np.frombuffer(buffer, dtype, rows, offset)


def is_transposed(array: Array) -> bool:
    """Return whether an array's matrices lie in memory column by column."""
    return array.ndim >= 2 and array.strides[-2] == array.itemsize < array.strides[-1]


def contiguous(array: Array) -> Array:
    """Return an array in C order. A large transpose is copied in tiles that stay in the cache."""
    if not is_transposed(array) or min(array.shape[-2:]) < _TRANSPOSE_TILE:
        return np.asarray(array, order="C")
    result = np.empty(array.shape, array.dtype)
    starts = [range(0, extent, _TRANSPOSE_TILE) for extent in array.shape[-2:]]
    for row, column in itertools.product(*starts):
        tile = np.s_[..., row : row + _TRANSPOSE_TILE, column : column + _TRANSPOSE_TILE]
        result[tile] = array[tile].copy(order="K")
    return result


def bitmap(flags: Array) -> pa.Buffer:
    """Pack booleans into an Arrow bitmap."""
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(values: Array, validity: pa.Buffer | None = None) -> pa.Array:
    """Return numbers or booleans as an Arrow array. `validity` has a 0 bit for each null."""
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


@functools.cache
def numpy_type(arrow_type: pa.DataType) -> np.dtype[Any]:
    """Return the dtype of a numeric or boolean type. Arrow's own conversion would import pandas."""
    if pa.types.is_boolean(arrow_type):
        return np.dtype(bool)
    if pa.types.is_floating(arrow_type):
        return np.dtype(f"f{arrow_type.byte_width}")
    return np.dtype(str(arrow_type))  # Both libraries spell integer types alike.


def to_numpy(array: pa.Array, blank: float = 0) -> Array:
    """Return the values of a numeric or boolean array, with `blank` in place of each null."""
    if pa.types.is_boolean(array.type):
        if array.null_count:
            array = array.fill_null(bool(blank))
        return to_numpy(array.cast(pa.uint8())).view(bool)

    if array.null_count:
        array = array.fill_null(blank)
    dtype = numpy_type(array.type)
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def list_offsets(lists: pa.Array) -> Array:
    """Return where each list starts in `lists.values`, followed by where the last one ends."""
    return to_numpy(lists.offsets) if len(lists) else np.zeros(1, np.int64)


def trim_lists(lists: pa.Array) -> pa.Array:
    """Drop the values that lie outside a slice of a list array, which a cast would still visit."""
    if pa.types.is_fixed_size_list(lists.type) or lists.null_count or not len(lists):
        return lists
    offsets = list_offsets(lists)
    values = lists.values[offsets[0] : offsets[-1]]
    if len(values) == len(lists.values):
        return lists
    buffers = [None, pa.py_buffer(offsets - offsets[0])]
    return pa.Array.from_buffers(lists.type, len(lists), buffers, children=[values])


def labelled(codes: pa.Array, labels: pa.Array) -> pa.Array:
    """Return a dictionary array without checking that its codes are in range."""
    return pa.DictionaryArray.from_arrays(codes, labels, safe=False)


def take(values: pa.Array, indices: pa.Array) -> pa.Array:
    """Return `values.take(indices)`, many times faster than Arrow if all indices are equal."""
    if pa.types.is_dictionary(values.type):
        return labelled(take(values.indices, indices), values.dictionary)

    is_numeric = pa.types.is_signed_integer(values.type) or values.type == pa.float64()
    if is_numeric and len(indices) and not (indices.null_count or values.null_count):
        positions = to_numpy(indices)
        if is_constant(positions):
            numbers = to_numpy(values)
            result = allocate(len(indices), numbers.dtype)
            result.fill(numbers[positions[0]])
            return to_arrow(result)
    return values.take(indices)


def is_constant(values: Array) -> bool:
    """Return whether all values are equal. Comparing the two ends first usually saves the scan."""
    return len(values) == 0 or bool(values[0] == values[-1] and values.min() == values.max())


def is_text(arrow_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_string(arrow_type)
        or pa.types.is_large_string(arrow_type)
        or pa.types.is_string_view(arrow_type)
    )


def is_list(arrow_type: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(arrow_type)
        or pa.types.is_large_list(arrow_type)
        or pa.types.is_fixed_size_list(arrow_type)
    )


def dictionary_encode(text: pa.Array) -> pa.Array:
    """Return `text.dictionary_encode()`, at least twice as fast on polars' short labels."""
    if text.type == pa.string_view() and not text.null_count and len(text) >= _HASH_BUCKETS:
        encoded = _encode_string_views(text)
        if encoded is not None:
            return encoded
    return text.dictionary_encode()


def _encode_string_views(text: pa.Array) -> pa.Array | None:
    """Dictionary-encode string views by hashing the views instead of the strings.

    A view is two 64-bit words, which hold the string itself if it has at most 12 bytes. The result
    is None if there are too many distinct views, or if two of them fall into the same bucket.
    """
    words = np.frombuffer(text.buffers()[1], np.uint64, 2 * len(text), 16 * text.offset)
    all_views = words.reshape(-1, 2)
    codes = allocate(len(text), np.int32)
    bucket_views = np.zeros((_HASH_BUCKETS, 2), np.uint64)
    bucket_codes = np.full(_HASH_BUCKETS, -1, np.int32)
    labels: list[str] = []

    for start in range(0, len(text), _HASH_CHUNK_ROWS):
        views = all_views[start : start + _HASH_CHUNK_ROWS]
        if np.array_equal(views[0], views[-1]) and np.array_equal(views[1:], views[:-1]):
            views = views[:1]  # The chunk is constant, so one code is broadcast over it.
        hashes = (views[:, 0] + views[:, 1]) * _HASH_MULTIPLIER
        buckets = (hashes >> (64 - _HASH_BITS)).view(np.int64)

        # Add a label for the first row whose bucket is empty, until there is no such row.
        while True:
            chunk_codes = bucket_codes.take(buckets)
            row = int(chunk_codes.argmin())
            if chunk_codes[row] >= 0:
                break
            if len(labels) == _MAX_HASHED_LABELS:
                return None
            bucket_views[buckets[row]] = views[row]
            bucket_codes[buckets[row]] = len(labels)
            labels.append(text[start + row].as_py())

        if not np.array_equal(bucket_views.take(buckets, axis=0), views):
            return None
        codes[start : start + _HASH_CHUNK_ROWS] = chunk_codes
    return labelled(to_arrow(codes), pa.array(labels, pa.string()))
