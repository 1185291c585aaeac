"""Blocks of rows as row groups, and row groups as a file."""

import base64
import struct
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from tilewright.datasets.columns import Block, compact, concatenated
from tilewright.datasets.parquet import borrowed, checksum, pages, thrift
from tilewright.datasets.parquet.structures import (
    MAGIC,
    Chunk,
    ColumnChunk,
    ColumnMetaData,
    FileMetaData,
    KeyValue,
    RowGroup,
    moved,
)

LEAST_GROUP_ROWS = 1 << 17
"""Smaller blocks are gathered into one row group until it has this many rows."""


class Group(NamedTuple):
    """An encoded row group. It does not depend on where in a file it will lie."""

    rows: int
    chunks: list[Chunk]


class Encoder:
    """Encodes rows of one schema. Safe to share between threads."""

    def __init__(self, schema: pa.Schema, sample: Block, statistics: Collection[str]) -> None:
        """Every integer column gets statistics, and so do the float columns that are named."""
        self._schema = schema
        self._arrow = _tuned(schema, sample, statistics)
        self._empty_footer = borrowed.read_footer(borrowed.empty_file(schema))
        elements = self._empty_footer[FileMetaData.SCHEMA]
        self._empty_footer[FileMetaData.SCHEMA] = list(map(thrift.encode, elements))

    def groups(self, blocks: Iterable[Block]) -> Iterator[Group]:
        held: list[Block] = []
        for block in blocks:
            if block.rows:
                held.append(block)
            if sum(each.rows for each in held) >= LEAST_GROUP_ROWS:
                yield self._group(concatenated(held))
                held.clear()
        if held:
            yield self._group(concatenated(held))

    def _group(self, block: Block) -> Group:
        chunks: dict[str, list[Chunk]] = {}
        others = []
        for field in self._schema:
            chunk = None if field.name in self._arrow.methods else _own_chunk(field, block)
            if chunk is None:
                others.append(field)
            else:
                chunks[field.name] = [chunk]
        if others:
            arrays = [block.arrow(field.name) for field in others]
            chunks |= self._arrow.chunks(pa.Table.from_arrays(arrays, schema=pa.schema(others)))
        return Group(block.rows, [chunk for name in self._schema.names for chunk in chunks[name]])

    def write(
        self,
        sink: pa.NativeFile,
        groups: Iterable[Group],
        metadata: Mapping[bytes, str],
        late_metadata: Callable[[], Mapping[bytes, str]] = dict,
    ) -> None:
        """Write a whole file. `late_metadata` gives what is only known after the last row."""
        offset, rows = sink.write(MAGIC), 0
        crc = zlib.crc32(MAGIC)
        described = []
        for group in groups:
            described.append(_described(group, offset))
            rows += group.rows
            for chunk in group.chunks:
                offset += sink.write(chunk.pages)
                crc = zlib.crc32(chunk.pages, crc)
        arrow_schema = base64.b64encode(self._schema.with_metadata(metadata).serialize())
        pairs = {key: text.encode() for key, text in {**metadata, **late_metadata()}.items()}
        pairs |= {b"ARROW:schema": arrow_schema, checksum.KEY: checksum.BLANK}
        fields = {
            FileMetaData.NUM_ROWS: rows,
            FileMetaData.ROW_GROUPS: described,
            FileMetaData.KEY_VALUE_METADATA: [
                {KeyValue.KEY: key, KeyValue.VALUE: value} for key, value in pairs.items()
            ],
            FileMetaData.CREATED_BY: checksum.CREATOR,
        }
        footer = thrift.encode(self._empty_footer | fields)
        sink.write(checksum.sealed(footer + struct.pack("<I", len(footer)) + MAGIC, crc))


def _own_chunk(field: pa.Field, block: Block) -> Chunk | None:
    return pages.column_chunk(field, compact(block.columns[field.name]), block.rows)


def _tuned(schema: pa.Schema, sample: Block, statistics: Collection[str]) -> borrowed.ArrowEncoder:
    if pa.float64() not in schema.types:
        return borrowed.ArrowEncoder()
    numeric = [field for field in schema if field.type in (pa.int64(), pa.float64())]
    chunks = {field.name: _own_chunk(field, sample) for field in numeric if sample.rows}
    own_sizes = {name: len(chunk.pages) for name, chunk in chunks.items() if chunk}
    floats = [field.name for field in numeric if field.type == pa.float64()]
    table = pa.table({name: sample.arrow(name) for name in (*floats, *own_sizes)})
    return borrowed.tune(table, own_sizes, statistics)


def _described(group: Group, start: int) -> thrift.Encoded:
    columns = []
    offset = start
    for chunk in group.chunks:
        columns.append(
            {ColumnChunk.FILE_OFFSET: 0, ColumnChunk.META_DATA: moved(chunk.metadata, offset)}
        )
        offset += len(chunk.pages)
    plain_sizes = (chunk.metadata[ColumnMetaData.TOTAL_UNCOMPRESSED_SIZE] for chunk in group.chunks)
    return thrift.encode(
        {
            RowGroup.COLUMNS: columns,
            RowGroup.TOTAL_BYTE_SIZE: sum(plain_sizes),
            RowGroup.NUM_ROWS: group.rows,
            RowGroup.FILE_OFFSET: start,
            RowGroup.TOTAL_COMPRESSED_SIZE: offset - start,
        }
    )
