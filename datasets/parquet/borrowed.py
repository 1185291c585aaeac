"""The columns that pyarrow encodes: floats, and whatever a user's table passes through.

pyarrow writes them as a file in memory, and their pages are cut out of it. No one encoding suits
the floats of every sweep, so each column's is chosen by trying them on a sample. Floats take most
of the time wherever there are any, so integers beside them may take a slower, smaller encoding.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.parquet import thrift
from tilewright.datasets.parquet.structures import (
    MAGIC,
    Chunk,
    ColumnChunk,
    ColumnMetaData,
    FileMetaData,
    RowGroup,
    moved,
)

_LEAST_SAMPLE_ROWS = 4096
_PAGE_ROWS = 1 << 20
"""One page for each row group: a grid repeats itself over tens of thousands of rows."""
_WORTHWHILE = 0.02
"""A slower method must save this share of the floats' bytes for each nanosecond that it adds."""


class Method(NamedTuple):
    encoding: str
    codec: str
    nanoseconds: float  # for each value, roughly; only the differences matter


_METHODS = (
    Method("PLAIN", "lz4", 3.5),
    Method("BYTE_STREAM_SPLIT", "lz4", 4.5),
    Method("BYTE_STREAM_SPLIT", "zstd", 6.0),
    Method("PLAIN", "zstd", 7.0),
)
_DELTAS = Method("DELTA_BINARY_PACKED", "lz4", 7.5)


@dataclass(frozen=True)
class ArrowEncoder:
    methods: dict[str, Method] = field(default_factory=dict)
    """For each numeric column that pyarrow encodes. Any other gets a dictionary under LZ4."""
    statistics: Collection[str] = ()

    def chunks(self, table: pa.Table) -> dict[str, list[Chunk]]:
        """By column, for one row group. A nested column has a chunk for each of its leaves."""
        file = self._file(table)
        (group,) = read_footer(file)[FileMetaData.ROW_GROUPS]
        chunks = defaultdict(list)
        for column in group[RowGroup.COLUMNS]:
            metadata = column[ColumnChunk.META_DATA]
            start = (
                metadata.get(ColumnMetaData.DICTIONARY_PAGE_OFFSET)
                or metadata[ColumnMetaData.DATA_PAGE_OFFSET]
            )
            pages = file[start : start + metadata[ColumnMetaData.TOTAL_COMPRESSED_SIZE]]
            name = metadata[ColumnMetaData.PATH_IN_SCHEMA][0].decode()
            chunks[name].append(Chunk(pages, moved(metadata, -start)))
        return chunks

    def _file(self, table: pa.Table) -> bytes:
        methods = {
            name: method for name, method in self.methods.items() if name in table.column_names
        }
        others = [name for name in table.column_names if name not in methods]
        codecs = {name: method.codec for name, method in methods.items()}
        sink = pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            row_group_size=len(table),
            use_dictionary=others,
            column_encoding={name: method.encoding for name, method in methods.items()},
            compression=dict.fromkeys(_leaf_paths(table.select(others).schema), "lz4") | codecs,
            write_statistics=[name for name in methods if name in self.statistics],
            write_batch_size=1 << 13,
            max_rows_per_page=_PAGE_ROWS,
            data_page_size=8 * _PAGE_ROWS,
            write_page_checksum=True,
            write_page_index=False,
            store_schema=False,
        )
        return sink.getvalue().to_pybytes()  # type: ignore[no-any-return]


def empty_file(schema: pa.Schema) -> bytes:
    """A Parquet file with no row group. Its footer has pyarrow's translation of the schema."""
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema, store_schema=False).close()
    return sink.getvalue().to_pybytes()  # type: ignore[no-any-return]


def read_footer(file: bytes) -> thrift.Struct:
    end = len(file) - 4 - len(MAGIC)
    (length,) = struct.unpack_from("<I", file, end)
    return thrift.decode(file[end - length : end])


def _leaf_paths(schema: pa.Schema) -> list[str]:
    if not any(pa.types.is_nested(kind) for kind in schema.types):
        return list(schema.names)
    leaves = pq.read_metadata(pa.BufferReader(empty_file(schema))).schema
    return [leaves.column(i).path for i in range(len(leaves))]


def tune(
    sample: pa.Table, own_sizes: Mapping[str, int], statistics: Collection[str]
) -> ArrowEncoder:
    """The encoder for the floats of a sample, and for those integers that shrink much as deltas.

    `own_sizes` has the bytes that each integer column of the sample takes in our own pages.
    """
    floats = sample.drop_columns(list(own_sizes))
    if len(sample) < _LEAST_SAMPLE_ROWS:
        return ArrowEncoder(dict.fromkeys(floats.column_names, _METHODS[1]), statistics)
    sizes = {method: _sizes(floats, method) for method in _METHODS}
    price = _WORTHWHILE * sum(
        min(each[name] for each in sizes.values()) for name in floats.column_names
    )
    chosen = {
        name: min(_METHODS, key=lambda method: sizes[method][name] + price * method.nanoseconds)
        for name in floats.column_names
    }
    deltas = _sizes(sample.select(list(own_sizes)), _DELTAS) if own_sizes else {}
    chosen |= {name: _DELTAS for name, size in deltas.items() if size + price < own_sizes[name]}
    return ArrowEncoder(chosen, [*statistics, *own_sizes])


def _sizes(table: pa.Table, method: Method) -> dict[str, int]:
    chunks = ArrowEncoder(dict.fromkeys(table.column_names, method)).chunks(table)
    return {name: len(chunk.pages) for name, (chunk,) in chunks.items()}
