"""NumPy arrays as Arrow arrays and back, sharing their memory."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

SHAPE_TYPE = pa.large_list(pa.int64())
_STAGGER = 7 * 64  # bytes: some whole cache lines, so that a column starts on one
_BUCKETS, _HASHED_ROWS, _MOST_LABELS = 1 << 12, 1 << 15, 32
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def allocate(rows: int, dtype: DTypeLike, position: int = 0) -> Array:
    """An uninitialised column from Arrow's pool, which keeps its pages from chunk to chunk.

    Columns that are filled side by side each take their own `position`. That staggers them
    within a page, so that they neither evict each other nor all miss the cache on the same row.
    """
    skip = position * _STAGGER % 4096
    buffer = pa.allocate_buffer(skip + rows * np.dtype(dtype).itemsize)
    return np.frombuffer(buffer, dtype, rows, skip)


def bitmap(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(values: Array, validity: pa.Buffer | None = None) -> pa.Array:
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


@functools.cache
def numpy_type(kind: pa.DataType) -> np.dtype[Any]:
    """Of a numeric or boolean Arrow type. Arrow's own conversion imports pandas."""
    if pa.types.is_boolean(kind):
        return np.dtype(bool)
    return np.dtype(f"{'f' if pa.types.is_floating(kind) else str(kind)[0]}{kind.byte_width}")


def to_numpy(array: pa.Array, blank: float = 0) -> Array:
    """The values of a numeric or boolean array, with `blank` for each null."""
    if pa.types.is_boolean(array.type):
        array = array.fill_null(bool(blank)) if array.null_count else array
        return to_numpy(array.cast(pa.uint8())).view(bool)
    if array.null_count:
        array = array.fill_null(blank)
    dtype = numpy_type(array.type)
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def list_offsets(lists: pa.Array) -> Array:
    """Where each list starts in `lists.values`, and then where the last one ends."""
    return to_numpy(lists.offsets) if len(lists) else np.zeros(1, np.int64)


def trimmed(lists: pa.Array) -> pa.Array:
    """A slice of lists without the values that were sliced off, which a cast would visit."""
    if pa.types.is_fixed_size_list(lists.type) or lists.null_count or not len(lists):
        return lists
    offsets = list_offsets(lists)
    values = lists.values[offsets[0] : offsets[-1]]
    if len(values) == len(lists.values):
        return lists
    buffers = [None, pa.py_buffer(offsets - offsets[0])]
    return pa.Array.from_buffers(lists.type, len(lists), buffers, children=[values])


def labelled(codes: pa.Array, labels: pa.Array) -> pa.Array:
    """A dictionary array whose codes are known to be in range."""
    return pa.DictionaryArray.from_arrays(codes, labels, safe=False)


def take(values: pa.Array, indices: pa.Array) -> pa.Array:
    """`values.take(indices)`. Where every index is the same, filling is many times faster."""
    if pa.types.is_dictionary(values.type):
        return labelled(take(values.indices, indices), values.dictionary)
    is_plain = pa.types.is_signed_integer(values.type) or values.type == pa.float64()
    if is_plain and len(indices) and not (indices.null_count or values.null_count):
        positions, known = to_numpy(indices), to_numpy(values)
        if is_constant(positions):
            filled = allocate(len(indices), known.dtype)
            filled.fill(known[positions[0]])
            return to_arrow(filled)
    return values.take(indices)


def is_constant(values: Array) -> bool:
    return len(values) == 0 or bool(values[0] == values[-1] and values.min() == values.max())


def is_text(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def dictionary_encoded(text: pa.Array) -> pa.Array:
    """`text.dictionary_encode()`, but twice as fast or more on polars' columns of short labels.

    A string view of up to 12 bytes is the string itself, in two words. Those are hashed into a
    small table, and Arrow takes over if two that differ land together.
    """
    if text.type != pa.string_view() or text.null_count or len(text) < _BUCKETS:
        return text.dictionary_encode()
    views = np.frombuffer(text.buffers()[1], np.uint64, 2 * len(text), 16 * text.offset)
    codes = allocate(len(text), np.int32)
    seen, code_of = np.zeros((_BUCKETS, 2), np.uint64), np.full(_BUCKETS, -1, np.int32)
    firsts: list[int] = []
    for start in range(0, len(text), _HASHED_ROWS):
        words = views[2 * start : 2 * (start + _HASHED_ROWS)].reshape(-1, 2)
        if np.array_equal(words[0], words[-1]) and np.array_equal(words[1:], words[:-1]):
            words = words[:1]
        buckets = ((words[:, 0] + words[:, 1]) * _MIXER >> 52).view(np.int64)
        found = code_of.take(buckets)
        while found[row := int(found.argmin())] < 0:
            if len(firsts) == _MOST_LABELS:
                return text.dictionary_encode()
            seen[buckets[row]], code_of[buckets[row]] = words[row], len(firsts)
            firsts.append(start + row)
            found = code_of.take(buckets)
        if not np.array_equal(seen.take(buckets, axis=0), words):
            return text.dictionary_encode()
        codes[start : start + _HASHED_ROWS] = found
    return labelled(to_arrow(codes), pa.array([text[row].as_py() for row in firsts], pa.string()))
