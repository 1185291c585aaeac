"""Encoding blocks of rows as row groups, and writing row groups as a Parquet file."""

import base64
import struct
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from tilewright.datasets.columns import Block, compact, concatenated
from tilewright.datasets.parquet import arrow_encoder, checksum, pages, thrift
from tilewright.datasets.parquet.arrow_encoder import ArrowEncoder
from tilewright.datasets.parquet.structures import (
    MAGIC,
    ColumnChunk,
    ColumnMetaData,
    EncodedChunk,
    FileMetaData,
    KeyValue,
    RowGroup,
    shift_offsets,
)

_MIN_ROW_GROUP_ROWS = 1 << 17
"""Smaller blocks are gathered into one row group until it has this many rows."""


class EncodedRowGroup(NamedTuple):
    """An encoded row group, which can be written at any position in a file."""

    rows: int
    chunks: list[EncodedChunk]


class Encoder:
    """A Parquet encoder for rows of one schema. Threads may share it."""

    def __init__(self, schema: pa.Schema, sample: Block, statistics: Collection[str]) -> None:
        """Choose each column's encoding from a sample of the rows.

        `statistics` names the float columns whose minimum and maximum are recorded. They are always
        recorded for integer columns.
        """
        self._schema = schema
        self._arrow_encoder = _tune_arrow_encoder(schema, sample, statistics)

        # Every file's footer starts from that of an empty file, whose schema is serialised once.
        self._base_footer = arrow_encoder.read_footer(arrow_encoder.empty_file(schema))
        elements = self._base_footer[FileMetaData.SCHEMA]
        self._base_footer[FileMetaData.SCHEMA] = [thrift.encode(element) for element in elements]

    def groups(self, blocks: Iterable[Block]) -> Iterator[EncodedRowGroup]:
        """Encode blocks as row groups, joining small blocks together."""
        pending: list[Block] = []
        pending_rows = 0
        for block in blocks:
            if block.rows:
                pending.append(block)
                pending_rows += block.rows
            if pending_rows >= _MIN_ROW_GROUP_ROWS:
                yield self._encode_row_group(concatenated(pending))
                pending.clear()
                pending_rows = 0
        if pending:
            yield self._encode_row_group(concatenated(pending))

    def _encode_row_group(self, block: Block) -> EncodedRowGroup:
        chunks: dict[str, list[EncodedChunk]] = {}
        arrow_fields = []
        for field in self._schema:
            is_for_arrow = field.name in self._arrow_encoder.methods
            chunk = None if is_for_arrow else _encode_directly(field, block)
            if chunk is None:
                arrow_fields.append(field)
            else:
                chunks[field.name] = [chunk]

        if arrow_fields:
            arrays = [block.arrow(field.name) for field in arrow_fields]
            table = pa.Table.from_arrays(arrays, schema=pa.schema(arrow_fields))
            chunks |= self._arrow_encoder.encode(table)
        return EncodedRowGroup(
            block.rows, [chunk for name in self._schema.names for chunk in chunks[name]]
        )

    def write(
        self,
        sink: pa.NativeFile,
        row_groups: Iterable[EncodedRowGroup],
        metadata: Mapping[bytes, str],
        late_metadata: Callable[[], Mapping[bytes, str]] = dict,
    ) -> None:
        """Write a whole file.

        `late_metadata` is called after the last row group, for entries that depend on the rows.
        """
        offset = sink.write(MAGIC)
        crc = zlib.crc32(MAGIC)
        rows = 0
        descriptions = []
        for row_group in row_groups:
            descriptions.append(_describe_row_group(row_group, offset))
            rows += row_group.rows
            for chunk in row_group.chunks:
                offset += sink.write(chunk.pages)
                crc = zlib.crc32(chunk.pages, crc)

        entries = {key: text.encode() for key, text in {**metadata, **late_metadata()}.items()}
        arrow_schema = self._schema.with_metadata(metadata).serialize()
        entries[b"ARROW:schema"] = base64.b64encode(arrow_schema)
        entries[checksum.KEY] = checksum.PLACEHOLDER
        fields = {
            FileMetaData.NUM_ROWS: rows,
            FileMetaData.ROW_GROUPS: descriptions,
            FileMetaData.KEY_VALUE_METADATA: [
                {KeyValue.KEY: key, KeyValue.VALUE: value} for key, value in entries.items()
            ],
            FileMetaData.CREATED_BY: checksum.CREATED_BY,
        }
        footer = thrift.encode(self._base_footer | fields)
        tail = footer + struct.pack("<I", len(footer)) + MAGIC
        sink.write(checksum.insert_checksum(tail, crc))


def _encode_directly(field: pa.Field, block: Block) -> EncodedChunk | None:
    """Encode a column without pyarrow's writer, or return None if it needs that writer."""
    return pages.encode_column(field, compact(block.columns[field.name]), block.rows)


def _tune_arrow_encoder(
    schema: pa.Schema, sample: Block, statistics: Collection[str]
) -> ArrowEncoder:
    float_names = [field.name for field in schema if field.type == pa.float64()]
    if not float_names:
        return ArrowEncoder()

    integer_sizes = {}
    for field in schema:
        if sample.rows and field.type == pa.int64():
            chunk = _encode_directly(field, sample)
            if chunk is not None:
                integer_sizes[field.name] = len(chunk.pages)
    table = pa.table({name: sample.arrow(name) for name in (*float_names, *integer_sizes)})
    return arrow_encoder.tune(table, integer_sizes, statistics)


def _describe_row_group(row_group: EncodedRowGroup, start: int) -> thrift.SerializedStruct:
    """Return the footer's entry for a row group that begins `start` bytes into the file."""
    columns = []
    offset = start
    uncompressed_size = 0
    for chunk in row_group.chunks:
        metadata = shift_offsets(chunk.metadata, offset)
        columns.append({ColumnChunk.FILE_OFFSET: 0, ColumnChunk.META_DATA: metadata})
        offset += len(chunk.pages)
        uncompressed_size += metadata[ColumnMetaData.TOTAL_UNCOMPRESSED_SIZE]
    return thrift.encode(
        {
            RowGroup.COLUMNS: columns,
            RowGroup.TOTAL_BYTE_SIZE: uncompressed_size,
            RowGroup.NUM_ROWS: row_group.rows,
            RowGroup.FILE_OFFSET: start,
            RowGroup.TOTAL_COMPRESSED_SIZE: offset - start,
        }
    )
