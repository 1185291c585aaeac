"""One column of one row group as Parquet pages, under Zstandard.

Integers are BYTE_STREAM_SPLIT: the first bytes of all values, then the second bytes, and so on.
Each such plane is a Zstandard frame of its own, and a page is its frames end to end. So a plane
that does not vary, or that repeats one of the last row group, is neither built nor compressed.
A constant is a dictionary of one value and a single run, and a slow axis a dictionary and its runs.
"""

import functools
import itertools
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import SHAPE_TYPE, Array, allocate, list_offsets, to_numpy
from tilewright.datasets.columns import (
    Column,
    Extents,
    Flat,
    Repeated,
    Values,
    expanded,
    narrowest,
    stored_values,
)
from tilewright.datasets.parquet import structures as parquet
from tilewright.datasets.parquet import thrift
from tilewright.datasets.parquet.structures import (
    Chunk,
    ColumnMetaData,
    PageHeader,
    Statistics,
    ValuesHeader,
)
from tilewright.datasets.parquet.thrift import Int32, varint

MOST_LABELS = 256
"""A label's code is written as one byte."""
_MOST_EXTENTS = 1 << 26
"""Of one page, whose size must fit in 32 bits."""
_MOST_REMEMBERED = 1 << 14
"""The most values of an axis whose planes are kept for later row groups."""
_LEAST_RUN = 256
"""An axis whose values each repeat this often is written as runs, which readers decode faster."""
_CODEC = pa.Codec("zstd", 1)


class _Frame(NamedTuple):
    data: bytes
    plain_size: int


class _Encoded(NamedTuple):
    """The values of a data page that are not null."""

    physical_type: Int32
    encoding: Int32
    frames: Sequence[_Frame]
    dictionary_page: _Frame | None = None
    extremes: tuple[int, int] | None = None


def column_chunk(field: pa.Field, column: Column, rows: int) -> Chunk | None:
    """None for a column that pyarrow encodes as well as this could."""
    if isinstance(column, Extents):
        levels = _levels_of_one_rank(rows, len(column.axes), field.nullable)
        return _chunk(field, rows * len(column.axes), levels, _integers(column.columns), None)
    if not isinstance(column, Flat):
        return _ragged_chunk(field, column) if column.type == SHAPE_TYPE else None
    values = column.values
    if values.dtype.kind == "f" or (column.labels is not None and len(column.labels) > MOST_LABELS):
        return None
    levels = [_equal_levels(rows, 1)] if field.nullable else []
    if column.valid is not None:
        levels = [_packed_levels(column.valid, 1)]
        values = expanded(values)[column.valid]
    if column.labels is not None:
        encoded = _labels(values, column.labels)
    else:
        encoded = _booleans(values) if values.dtype == bool else _integers([values])
    return _chunk(field, rows, levels, encoded, rows - len(values))


def _ragged_chunk(field: pa.Field, shapes: pa.Array) -> Chunk | None:
    """A null or an empty list takes one pair of levels, and no value."""
    extents = shapes.flatten()
    if extents.null_count or len(extents) > _MOST_EXTENTS:
        return None
    ranks = np.diff(list_offsets(shapes))
    is_null = to_numpy(shapes.is_null())
    ranks[is_null] = 0
    starts = np.concatenate([[0], np.cumsum(np.maximum(ranks, 1))])
    count = int(starts[-1])
    repetition = np.ones(count, bool)
    repetition[starts[:-1]] = False
    present = _level_of_an_extent(field.nullable)
    if count == len(extents):
        definition = _equal_levels(count, present)
    else:
        levels = np.full(count, present, np.uint8)
        levels[starts[:-1][ranks == 0]] = present - 2
        levels[starts[:-1][is_null]] = 0
        definition = _packed_levels(levels, 2)
    return _chunk(
        field,
        count,
        [_packed_levels(repetition, 1), definition],
        _integers([to_numpy(extents)]),
        None,
    )


def _integers(axes: Sequence[Values]) -> _Encoded:
    """The values of one column, or those of several taken in turn."""
    count = len(axes) * len(axes[0])
    if not count:
        return _Encoded(parquet.INT64, parquet.PLAIN, [_small_frame(b"")])
    ranges = [(int(each.min()), int(each.max())) for each in map(stored_values, axes)]
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    if low == high:
        page = _dictionary_page(1, struct.pack("<q", low))
        return _Encoded(parquet.INT64, parquet.RLE_DICTIONARY, [_run(count, 0)], page, (low, high))
    axis = axes[0]
    if len(axes) == 1 and _has_long_runs(axis):
        page = _dictionary_page(len(axis.values), axis.values.astype("<i8").tobytes())
        runs = _runs_of_an_axis(len(axis.values), axis.stride, axis.start, count)
        return _Encoded(parquet.INT64, parquet.RLE_DICTIONARY, [runs], page, (low, high))
    dtype = narrowest(low, high)
    axes = [
        axis
        if isinstance(axis, Repeated) or axis.itemsize <= dtype.itemsize
        else expanded(axis, dtype)
        for axis in axes
    ]
    frames = []
    for shift in range(0, 64, 8):
        if low >> shift == high >> shift:
            frames.append(_equal_bytes(low >> shift & 0xFF, count))
        else:
            frames.append(_interleaved([_plane(axis, shift) for axis in axes]))
    return _Encoded(parquet.INT64, parquet.BYTE_STREAM_SPLIT, frames, None, (low, high))


def _has_long_runs(values: Values) -> TypeGuard[Repeated]:
    if not isinstance(values, Repeated):
        return False
    return values.stride >= _LEAST_RUN and len(values.values) <= _MOST_REMEMBERED


@functools.lru_cache(maxsize=128)
def _runs_of_an_axis(size: int, stride: int, start: int, rows: int) -> _Frame:
    """Return 16-bit dictionary codes that count up to `size` in runs, as a `Repeated` does."""
    edges = [0, *range(stride - start, rows, stride), rows]
    runs = [
        varint((stop - first) << 1) + struct.pack("<H", number % size)
        for number, (first, stop) in enumerate(itertools.pairwise(edges))
    ]
    return _frame(b"\x10" + b"".join(runs))


def _plane(values: Values, shift: int) -> Values:
    """One byte of each value."""
    if isinstance(values, Repeated):
        return values.holding((values.values.astype(np.int64) >> shift).astype(np.uint8))
    if shift == 0:
        return values.view(np.uint8) if values.itemsize == 1 else expanded(values, np.uint8)
    plane = allocate(len(values), np.uint8)
    return np.right_shift(values, shift, out=plane, casting="unsafe")


def _interleaved(planes: Sequence[Values]) -> _Frame:
    repeated = [
        each
        for each in planes
        if isinstance(each, Repeated) and len(each.values) <= _MOST_REMEMBERED
    ]
    if len(repeated) < len(planes):
        return _frame(_taken_in_turn(planes))
    patterns = tuple((each.values.tobytes(), each.stride, each.start) for each in repeated)
    return _frame_of_axes(patterns, len(planes[0]))


@functools.lru_cache(maxsize=128)
def _frame_of_axes(patterns: tuple[tuple[bytes, int, int], ...], rows: int) -> _Frame:
    planes = [
        Repeated(np.frombuffer(values, np.uint8), stride, start, rows)
        for values, stride, start in patterns
    ]
    return _frame(_taken_in_turn(planes))


def _taken_in_turn(planes: Sequence[Values]) -> Array:
    if len(planes) == 1:
        return expanded(planes[0])
    result = allocate(len(planes) * len(planes[0]), np.uint8)
    for position, plane in enumerate(planes):
        result[position :: len(planes)] = expanded(plane)
    return result


def _labels(codes: Values, labels: pa.Array) -> _Encoded:
    """At a width of 8 bits, a bit-packed run is the codes as they are, padded to whole eights."""
    page = _labels_page(tuple(labels.to_pylist()))
    count, stored = len(codes), stored_values(codes)
    if not count or stored.min() == stored.max():
        frames = [_run(count, int(stored[0]) if count else 0)]
    else:
        head = _small_frame(b"\x08" + _packed_header(count))
        frames = [head, _interleaved([_plane(codes, 0)]), _equal_bytes(0, -count % 8)]
    return _Encoded(parquet.BYTE_ARRAY, parquet.RLE_DICTIONARY, frames, page)


def _booleans(values: Values) -> _Encoded:
    if isinstance(values, Repeated) and len(values.values) == 1:
        frame = _equal_bytes(0xFF if values.values[0] else 0, -(-len(values) // 8))
    else:
        frame = _frame(np.packbits(expanded(values), bitorder="little"))
    return _Encoded(parquet.BOOLEAN, parquet.PLAIN, [frame])


def _run(count: int, code: int) -> _Frame:
    """Dictionary codes of 8 bits that are all the same."""
    return _small_frame(b"\x08" + (varint(count << 1) + bytes([code]) if count else b""))


def _level_of_an_extent(is_nullable: bool) -> int:
    """One each for a list that is not null, a list that is not empty, and an extent not null."""
    return 3 if is_nullable else 2


@functools.lru_cache(maxsize=32)
def _levels_of_one_rank(rows: int, rank: int, is_nullable: bool) -> list[_Frame]:
    continues_list = np.tile(np.arange(rank) > 0, rows)
    return [
        _packed_levels(continues_list, 1),
        _equal_levels(rows * rank, _level_of_an_extent(is_nullable)),
    ]


def _equal_levels(count: int, level: int) -> _Frame:
    return _small_frame(_with_length(varint(count << 1) + bytes([level])))


def _packed_levels(levels: Array, width: int) -> _Frame:
    bits = levels if width == 1 else levels[:, None] >> np.arange(width, dtype=np.uint8) & 1
    packed = (
        np.packbits(bits, bitorder="little").tobytes().ljust(-(-len(levels) // 8) * width, b"\0")
    )
    return _frame(_with_length(_packed_header(len(levels)) + packed))


def _packed_header(count: int) -> bytes:
    return varint(-(-count // 8) << 1 | 1)


def _with_length(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def _frame(plain: Array | bytes) -> _Frame:
    return _Frame(_CODEC.compress(plain).to_pybytes(), len(plain))


_small_frame: Callable[[bytes], _Frame] = functools.lru_cache(maxsize=1024)(_frame)


@functools.lru_cache(maxsize=1024)
def _equal_bytes(byte: int, count: int) -> _Frame:
    return _frame(bytes([byte]) * count) if count else _Frame(b"", 0)


@functools.lru_cache(maxsize=64)
def _labels_page(labels: tuple[str, ...]) -> _Frame:
    return _dictionary_page(len(labels), b"".join(_with_length(label.encode()) for label in labels))


@functools.lru_cache(maxsize=256)
def _dictionary_page(count: int, values: bytes) -> _Frame:
    header = {ValuesHeader.NUM_VALUES: Int32(count), ValuesHeader.ENCODING: parquet.PLAIN}
    fields = {PageHeader.TYPE: parquet.DICTIONARY_PAGE, PageHeader.DICTIONARY_PAGE_HEADER: header}
    return _page(fields, [_frame(values)])


def _page(fields: thrift.Struct, frames: Sequence[_Frame]) -> _Frame:
    data = b"".join([frame.data for frame in frames])
    plain_size = sum(frame.plain_size for frame in frames)
    (signed_crc,) = struct.unpack("<i", struct.pack("<I", zlib.crc32(data)))
    sizes = {
        PageHeader.UNCOMPRESSED_PAGE_SIZE: Int32(plain_size),
        PageHeader.COMPRESSED_PAGE_SIZE: Int32(len(data)),
        PageHeader.CRC: Int32(signed_crc),
    }
    header = thrift.encode(fields | sizes)
    return _Frame(header + data, len(header) + plain_size)


def _chunk(
    field: pa.Field, count: int, levels: Sequence[_Frame], encoded: _Encoded, nulls: int | None
) -> Chunk:
    """`count` includes the nulls. `nulls` is None for shapes, which get no statistics."""
    header = {
        ValuesHeader.NUM_VALUES: Int32(count),
        ValuesHeader.ENCODING: encoded.encoding,
        ValuesHeader.DEFINITION_LEVEL_ENCODING: parquet.RLE,
        ValuesHeader.REPETITION_LEVEL_ENCODING: parquet.RLE,
    }
    page = _page(
        {PageHeader.TYPE: parquet.DATA_PAGE, PageHeader.DATA_PAGE_HEADER: header},
        [*levels, *encoded.frames],
    )
    dictionary = encoded.dictionary_page or _Frame(b"", 0)
    path = [field.name.encode(), b"list", b"element"] if nulls is None else [field.name.encode()]
    metadata: thrift.Struct = {
        ColumnMetaData.TYPE: encoded.physical_type,
        ColumnMetaData.ENCODINGS: sorted({parquet.PLAIN, parquet.RLE, encoded.encoding}),
        ColumnMetaData.PATH_IN_SCHEMA: path,
        ColumnMetaData.CODEC: parquet.ZSTD,
        ColumnMetaData.NUM_VALUES: count,
        ColumnMetaData.TOTAL_UNCOMPRESSED_SIZE: dictionary.plain_size + page.plain_size,
        ColumnMetaData.TOTAL_COMPRESSED_SIZE: len(dictionary.data) + len(page.data),
        ColumnMetaData.DATA_PAGE_OFFSET: len(dictionary.data),
    }
    if encoded.dictionary_page:
        metadata[ColumnMetaData.DICTIONARY_PAGE_OFFSET] = 0
    if nulls is not None and encoded.extremes:
        low, high = (struct.pack("<q", end) for end in encoded.extremes)
        metadata[ColumnMetaData.STATISTICS] = {
            Statistics.NULL_COUNT: nulls,
            Statistics.MIN_VALUE: low,
            Statistics.MAX_VALUE: high,
        }
    return Chunk(dictionary.data + page.data, metadata)
