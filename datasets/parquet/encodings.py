"""Parquet's encodings of values and levels, produced as compressed Zstandard frames.

Zstandard frames can be joined end to end, so the body of a page is a list of frames that are each
compressed alone. A frame that recurs is cached, and is then neither built nor compressed again.

- Most integers use BYTE_STREAM_SPLIT, which stores the first bytes of all values, then the second
  bytes, and so on. Each such byte plane is one frame. Most planes of a sweep are constant, or
  repeat a plane of an earlier row group.
- A constant is a dictionary of one value and a single run, and a slow axis of a grid is a
  dictionary and a run for each value.
- Levels and dictionary codes use Parquet's RLE hybrid: a series of runs, each of which either
  repeats one value or holds bit-packed values in groups of eight.
"""

import functools
import itertools
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeGuard

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import Array, allocate
from tilewright.datasets.columns import Repeated, Values, expanded, narrowest, stored_values
from tilewright.datasets.parquet import structures
from tilewright.datasets.parquet.thrift import Int32, varint

MAX_LABELS = 256
"""The size of the largest dictionary of labels, whose codes are written as single bytes."""

_MAX_CACHED_AXIS_VALUES = 1 << 14
"""The frames of an axis are cached for later row groups if it has at most this many values."""
_MIN_RUN_ROWS = 256
"""An axis whose values each repeat this often is written as runs, which readers decode faster."""

# The codes of a data page start with a byte that gives their width in bits.
_8_BIT_CODES = bytes([8])
_16_BIT_CODES = bytes([16])

_CODEC = pa.Codec("zstd", compression_level=1)


class CompressedBytes(NamedTuple):
    """A frame or a whole page, with the size that Parquet's metadata records for it."""

    data: bytes
    uncompressed_size: int


NO_BYTES = CompressedBytes(b"", 0)


class PlainDictionary(NamedTuple):
    """The entries of a dictionary page, in the PLAIN encoding."""

    entries: int
    data: bytes


class EncodedValues(NamedTuple):
    """The values of a data page, without its nulls."""

    physical_type: Int32
    encoding: Int32
    frames: Sequence[CompressedBytes]
    dictionary: PlainDictionary | None = None
    value_range: tuple[int, int] | None = None
    """The minimum and the maximum, for integers."""


class _PlanePattern(NamedTuple):
    """A byte plane of a grid's axis, in a form that can be the key of a cache."""

    values: bytes
    stride: int
    start: int


def compress(data: Array | bytes) -> CompressedBytes:
    """Compress bytes, or an array of uint8, into one frame."""
    return CompressedBytes(_CODEC.compress(data).to_pybytes(), len(data))


_compress_cached: Callable[[bytes], CompressedBytes] = functools.lru_cache(maxsize=1024)(compress)
"""`compress` for short strings of bytes that recur."""


@functools.lru_cache(maxsize=1024)
def _compress_repeated_byte(byte: int, count: int) -> CompressedBytes:
    return compress(bytes([byte]) * count) if count else NO_BYTES


def encode_integers(axes: Sequence[Values]) -> EncodedValues:
    """Encode one column of integers, or the axes of a column of shapes, interleaved by row."""
    count = len(axes) * len(axes[0])
    if not count:
        return EncodedValues(structures.INT64, structures.PLAIN, frames=[_compress_cached(b"")])

    stored = [stored_values(axis) for axis in axes]
    low = min(int(values.min()) for values in stored)
    high = max(int(values.max()) for values in stored)
    first = axes[0]

    dictionary = None
    if low == high:
        dictionary = PlainDictionary(entries=1, data=struct.pack("<q", low))
        frames = [_constant_codes(count, code=0)]
    elif len(axes) == 1 and _has_long_runs(first):
        entries = first.values.astype("<i8")
        dictionary = PlainDictionary(entries=len(entries), data=entries.tobytes())
        frames = [_axis_codes(len(entries), first.stride, first.start, count)]
    else:
        frames = _split_into_planes(axes, low, high)

    return EncodedValues(
        physical_type=structures.INT64,
        encoding=structures.BYTE_STREAM_SPLIT if dictionary is None else structures.RLE_DICTIONARY,
        frames=frames,
        dictionary=dictionary,
        value_range=(low, high),
    )


def _has_long_runs(values: Values) -> TypeGuard[Repeated]:
    return _is_cacheable_axis(values) and values.stride >= _MIN_RUN_ROWS


def _is_cacheable_axis(values: Values) -> TypeGuard[Repeated]:
    return isinstance(values, Repeated) and len(values.values) <= _MAX_CACHED_AXIS_VALUES


@functools.lru_cache(maxsize=128)
def _axis_codes(size: int, stride: int, start: int, rows: int) -> CompressedBytes:
    """Return the dictionary codes of a `Repeated` of `size` values, as one run for each value."""
    boundaries = [0, *range(stride - start, rows, stride), rows]
    runs = [
        _repeated_run_header(end - begin) + struct.pack("<H", run % size)
        for run, (begin, end) in enumerate(itertools.pairwise(boundaries))
    ]
    return compress(_16_BIT_CODES + b"".join(runs))


def _constant_codes(count: int, code: int) -> CompressedBytes:
    """Return `count` copies of one dictionary code, as a single run."""
    run = _repeated_run_header(count) + bytes([code]) if count else b""
    return _compress_cached(_8_BIT_CODES + run)


def _split_into_planes(axes: Sequence[Values], low: int, high: int) -> list[CompressedBytes]:
    """Return the eight byte planes of int64 values that lie between `low` and `high`."""
    count = len(axes) * len(axes[0])
    dtype = narrowest(low, high)
    narrow_axes = []
    for axis in axes:
        is_wide = not isinstance(axis, Repeated) and axis.itemsize > dtype.itemsize
        narrow_axes.append(expanded(axis, dtype) if is_wide else axis)

    frames = []
    for shift in range(0, 64, 8):
        if low >> shift == high >> shift:  # Every value has the same byte here.
            frames.append(_compress_repeated_byte((low >> shift) & 0xFF, count))
        else:
            frames.append(_compress_planes([_byte_plane(axis, shift) for axis in narrow_axes]))
    return frames


def _byte_plane(values: Values, shift: int) -> Values:
    """Return the byte of each value that starts at bit `shift`."""
    if isinstance(values, Repeated):
        return values.with_values((values.values.astype(np.int64) >> shift).astype(np.uint8))
    if shift == 0:
        return values.view(np.uint8) if values.itemsize == 1 else expanded(values, np.uint8)
    plane = allocate(len(values), np.uint8)
    return np.right_shift(values, shift, out=plane, casting="unsafe")


def _compress_planes(planes: Sequence[Values]) -> CompressedBytes:
    """Interleave byte planes into one frame, which is cached if they all come from grid axes."""
    axes = [plane for plane in planes if _is_cacheable_axis(plane)]
    if len(axes) < len(planes):
        return compress(_interleave(planes))
    patterns = tuple(_PlanePattern(axis.values.tobytes(), axis.stride, axis.start) for axis in axes)
    return _compress_patterns(patterns, len(planes[0]))


@functools.lru_cache(maxsize=128)
def _compress_patterns(patterns: tuple[_PlanePattern, ...], rows: int) -> CompressedBytes:
    planes = [
        Repeated(np.frombuffer(pattern.values, np.uint8), pattern.stride, pattern.start, rows)
        for pattern in patterns
    ]
    return compress(_interleave(planes))


def _interleave(planes: Sequence[Values]) -> Array:
    if len(planes) == 1:
        return expanded(planes[0])
    result = allocate(len(planes) * len(planes[0]), np.uint8)
    for position, plane in enumerate(planes):
        result[position :: len(planes)] = expanded(plane)
    return result


def encode_labels(codes: Values, labels: pa.Array) -> EncodedValues:
    """Encode a column of at most `MAX_LABELS` labels as a dictionary and 8-bit codes."""
    count = len(codes)
    stored = stored_values(codes)
    if not count:
        frames = [_constant_codes(0, code=0)]
    elif stored.min() == stored.max():
        frames = [_constant_codes(count, code=int(stored[0]))]
    else:
        # At a width of 8 bits, a bit-packed run is just the codes, padded to a multiple of eight.
        frames = [
            _compress_cached(_8_BIT_CODES + _packed_run_header(count)),
            _compress_planes([_byte_plane(codes, 0)]),
            _compress_repeated_byte(0, -count % 8),
        ]
    return EncodedValues(
        physical_type=structures.BYTE_ARRAY,
        encoding=structures.RLE_DICTIONARY,
        frames=frames,
        dictionary=_label_dictionary(tuple(labels.to_pylist())),
    )


@functools.lru_cache(maxsize=64)
def _label_dictionary(labels: tuple[str, ...]) -> PlainDictionary:
    data = b"".join(_prefix_length(label.encode()) for label in labels)
    return PlainDictionary(entries=len(labels), data=data)


def encode_booleans(values: Values) -> EncodedValues:
    """Encode a column of booleans as one bit each."""
    if isinstance(values, Repeated) and len(values.values) == 1:
        byte = 0xFF if values.values[0] else 0
        frame = _compress_repeated_byte(byte, _groups_of_eight(len(values)))
    else:
        frame = compress(np.packbits(expanded(values), bitorder="little"))
    return EncodedValues(structures.BOOLEAN, structures.PLAIN, frames=[frame])


def encode_constant_levels(count: int, level: int) -> CompressedBytes:
    """Encode `count` copies of one definition or repetition level."""
    return _compress_cached(_prefix_length(_repeated_run_header(count) + bytes([level])))


def encode_levels(levels: Array, bit_width: int) -> CompressedBytes:
    """Encode definition or repetition levels as one bit-packed run."""
    bits = levels
    if bit_width > 1:
        bit_positions = np.arange(bit_width, dtype=np.uint8)
        bits = (levels[:, None] >> bit_positions) & 1
    packed = np.packbits(bits, bitorder="little").tobytes()
    padded = packed.ljust(_groups_of_eight(len(levels)) * bit_width, b"\0")
    return compress(_prefix_length(_packed_run_header(len(levels)) + padded))


def _repeated_run_header(count: int) -> bytes:
    return varint(count << 1)


def _packed_run_header(count: int) -> bytes:
    return varint((_groups_of_eight(count) << 1) | 1)


def _groups_of_eight(count: int) -> int:
    return (count + 7) // 8


def _prefix_length(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data
