"""Encoding one column of a row group as a column chunk: a data page, after any dictionary page.

A data page holds levels and then values. Levels are how Parquet describes nulls and lists:

- A definition level counts how much of an entry is present. In a nullable column of scalars it is
  0 for a null and 1 for a value.
- A repetition level, which only lists have, is 0 for the first item of a list and 1 for the others.
"""

import functools
import struct
import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tilewright.datasets.arrays import SHAPE_TYPE, list_offsets, to_numpy
from tilewright.datasets.columns import Column, Extents, Flat, expanded
from tilewright.datasets.parquet import encodings, structures, thrift
from tilewright.datasets.parquet.encodings import CompressedBytes, EncodedValues, PlainDictionary
from tilewright.datasets.parquet.structures import (
    ColumnMetaData,
    DataPageHeader,
    DictionaryPageHeader,
    EncodedChunk,
    PageHeader,
    Statistics,
)
from tilewright.datasets.parquet.thrift import Int32

_MAX_PAGE_EXTENTS = 1 << 26
"""The most extents that one page of shapes may hold, since a page's size must fit in 32 bits."""


def encode_column(field: pa.Field, column: Column, rows: int) -> EncodedChunk | None:
    """Encode a column, or return None for one that is better left to pyarrow."""
    if isinstance(column, Flat):
        return _encode_scalars(field, column, rows)
    if isinstance(column, Extents):
        return _encode_fixed_rank_shapes(field, column, rows)
    if column.type == SHAPE_TYPE:
        return _encode_ragged_shapes(field, column)
    return None


def _encode_scalars(field: pa.Field, column: Flat, rows: int) -> EncodedChunk | None:
    values = column.values
    has_too_many_labels = column.labels is not None and len(column.labels) > encodings.MAX_LABELS
    if values.dtype.kind == "f" or has_too_many_labels:
        return None

    if column.valid is not None:
        levels = [encodings.encode_levels(column.valid, bit_width=1)]
        values = expanded(values)[column.valid]
    elif field.nullable:
        levels = [encodings.encode_constant_levels(rows, level=1)]
    else:
        levels = []

    if column.labels is not None:
        encoded = encodings.encode_labels(values, column.labels)
    elif values.dtype == bool:
        encoded = encodings.encode_booleans(values)
    else:
        encoded = encodings.encode_integers([values])

    chunk = _build_chunk([field.name.encode()], rows, levels, encoded)
    if encoded.value_range is not None:
        low, high = encoded.value_range
        chunk.metadata[ColumnMetaData.STATISTICS] = {
            Statistics.NULL_COUNT: rows - len(values),
            Statistics.MIN_VALUE: struct.pack("<q", low),
            Statistics.MAX_VALUE: struct.pack("<q", high),
        }
    return chunk


def _encode_fixed_rank_shapes(field: pa.Field, shapes: Extents, rows: int) -> EncodedChunk:
    rank = len(shapes.axes)
    levels = _fixed_rank_levels(rows, rank, field.nullable)
    encoded = encodings.encode_integers(shapes.columns)
    return _build_chunk(_extent_path(field), rows * rank, levels, encoded)


@functools.lru_cache(maxsize=32)
def _fixed_rank_levels(rows: int, rank: int, is_nullable: bool) -> list[CompressedBytes]:
    repetition = np.tile(np.arange(rank) > 0, rows)
    return [
        encodings.encode_levels(repetition, bit_width=1),
        encodings.encode_constant_levels(rows * rank, _extent_definition_level(is_nullable)),
    ]


def _encode_ragged_shapes(field: pa.Field, shapes: pa.Array) -> EncodedChunk | None:
    """Encode shapes that may differ in rank. A null or empty shape has levels, but no value."""
    extents = shapes.flatten()
    if extents.null_count or len(extents) > _MAX_PAGE_EXTENTS:
        return None

    is_null = to_numpy(shapes.is_null())
    ranks = np.diff(list_offsets(shapes))
    ranks[is_null] = 0
    boundaries = np.concatenate([[0], np.cumsum(np.maximum(ranks, 1))])
    row_starts = boundaries[:-1]
    entries = int(boundaries[-1])

    repetition = np.ones(entries, bool)
    repetition[row_starts] = False

    extent_level = _extent_definition_level(field.nullable)
    if entries == len(extents):
        definition_frame = encodings.encode_constant_levels(entries, extent_level)
    else:
        definition = np.full(entries, extent_level, np.uint8)
        definition[row_starts[ranks == 0]] = extent_level - 2  # The list is there, but is empty.
        definition[row_starts[is_null]] = 0
        definition_frame = encodings.encode_levels(definition, bit_width=2)

    levels = [encodings.encode_levels(repetition, bit_width=1), definition_frame]
    encoded = encodings.encode_integers([to_numpy(extents)])
    return _build_chunk(_extent_path(field), entries, levels, encoded)


def _extent_definition_level(is_nullable: bool) -> int:
    """Return the definition level of an extent that is present.

    It counts one for a list that is not empty and one for an item that is not null. In a nullable
    column it also counts one for a list that is not null.
    """
    return 3 if is_nullable else 2


def _extent_path(field: pa.Field) -> list[bytes]:
    """Return the path in Parquet's schema of the items of a list column."""
    return [field.name.encode(), b"list", b"element"]


def _build_chunk(
    path: list[bytes], entries: int, levels: Sequence[CompressedBytes], encoded: EncodedValues
) -> EncodedChunk:
    """Assemble the pages and their metadata. `entries` counts values, nulls and empty lists."""
    header = {
        DataPageHeader.NUM_VALUES: Int32(entries),
        DataPageHeader.ENCODING: encoded.encoding,
        DataPageHeader.DEFINITION_LEVEL_ENCODING: structures.RLE,
        DataPageHeader.REPETITION_LEVEL_ENCODING: structures.RLE,
    }
    data_page = _build_page(
        {PageHeader.TYPE: structures.DATA_PAGE, PageHeader.DATA_PAGE_HEADER: header},
        [*levels, *encoded.frames],
    )
    dictionary_page = encodings.NO_BYTES
    if encoded.dictionary is not None:
        dictionary_page = _build_dictionary_page(encoded.dictionary)

    pages = dictionary_page.data + data_page.data
    uncompressed_size = dictionary_page.uncompressed_size + data_page.uncompressed_size
    metadata: thrift.Struct = {
        ColumnMetaData.TYPE: encoded.physical_type,
        ColumnMetaData.ENCODINGS: sorted({structures.PLAIN, structures.RLE, encoded.encoding}),
        ColumnMetaData.PATH_IN_SCHEMA: path,
        ColumnMetaData.CODEC: structures.ZSTD,
        ColumnMetaData.NUM_VALUES: entries,
        ColumnMetaData.TOTAL_UNCOMPRESSED_SIZE: uncompressed_size,
        ColumnMetaData.TOTAL_COMPRESSED_SIZE: len(pages),
        ColumnMetaData.DATA_PAGE_OFFSET: len(dictionary_page.data),
    }
    if encoded.dictionary is not None:
        metadata[ColumnMetaData.DICTIONARY_PAGE_OFFSET] = 0
    return EncodedChunk(pages, metadata)


@functools.lru_cache(maxsize=256)
def _build_dictionary_page(dictionary: PlainDictionary) -> CompressedBytes:
    header = {
        DictionaryPageHeader.NUM_VALUES: Int32(dictionary.entries),
        DictionaryPageHeader.ENCODING: structures.PLAIN,
    }
    return _build_page(
        {PageHeader.TYPE: structures.DICTIONARY_PAGE, PageHeader.DICTIONARY_PAGE_HEADER: header},
        [encodings.compress(dictionary.data)],
    )


def _build_page(header_fields: thrift.Struct, frames: Sequence[CompressedBytes]) -> CompressedBytes:
    """Join frames into a page, under a header that also gets their sizes and their CRC."""
    body = b"".join([frame.data for frame in frames])
    uncompressed_size = sum(frame.uncompressed_size for frame in frames)
    (signed_crc,) = struct.unpack("<i", struct.pack("<I", zlib.crc32(body)))
    body_fields = {
        PageHeader.UNCOMPRESSED_PAGE_SIZE: Int32(uncompressed_size),
        PageHeader.COMPRESSED_PAGE_SIZE: Int32(len(body)),
        PageHeader.CRC: Int32(signed_crc),
    }
    header = thrift.encode(header_fields | body_fields)
    return CompressedBytes(header + body, len(header) + uncompressed_size)
