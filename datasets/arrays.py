"""NumPy arrays as Arrow arrays and back, sharing their memory."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

SHAPE_TYPE = pa.large_list(pa.int64())
_CACHE_LINE = 64


def allocate(rows: int, dtype: DTypeLike, position: int = 0) -> Array:
    """An uninitialised column from Arrow's pool, which keeps its pages from chunk to chunk.

    Columns that are filled side by side each take their own `position`. That staggers them by a
    cache line, where equal addresses modulo a page would make them evict each other.
    """
    skip = position % 64 * _CACHE_LINE
    buffer = pa.allocate_buffer(skip + rows * np.dtype(dtype).itemsize)
    return np.frombuffer(buffer, dtype, rows, skip)


def bitmap(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_arrow(values: Array, validity: pa.Buffer | None = None) -> pa.Array:
    data = bitmap(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def to_numpy(array: pa.Array, blank: float = 0) -> Array:
    """The values of a numeric or boolean array, with `blank` for each null."""
    if pa.types.is_boolean(array.type):
        array = array.fill_null(bool(blank)) if array.null_count else array
        return to_numpy(array.cast(pa.uint8())).view(bool)
    if array.null_count:
        array = array.fill_null(blank)
    kind = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    dtype = np.dtype(f"{kind}{array.type.byte_width}")
    if len(array) == 0:
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def labelled(codes: pa.Array, labels: pa.Array) -> pa.Array:
    """A dictionary array whose codes are known to be in range."""
    return pa.DictionaryArray.from_arrays(codes, labels, safe=False)


def is_text(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))
