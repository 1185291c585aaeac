"""Encoding columns with pyarrow: the floats, and whatever passes through from a user's table.

pyarrow writes the columns as a file in memory, and their pages are cut out of that file. No single
encoding suits the floats of every sweep, so each column's is chosen by trials on a sample. Where
there are floats they take most of the time, so the integers beside them can afford a slower
encoding if it is smaller.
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
    ColumnChunk,
    ColumnMetaData,
    EncodedChunk,
    FileMetaData,
    RowGroup,
    shift_offsets,
)

_MIN_SAMPLE_ROWS = 4096
_WRITE_BATCH_ROWS = 1 << 13
_MAX_PAGE_ROWS = 1 << 20
"""Enough for a row group to be one page, since a grid repeats over tens of thousands of rows."""
_MIN_SAVING_PER_NANOSECOND = 0.02
"""The share of all the floats' bytes that a slower method must save for each nanosecond it adds."""


class EncodingMethod(NamedTuple):
    """A Parquet encoding and a compression codec, by pyarrow's names for them."""

    encoding: str
    codec: str
    nanoseconds: float
    """Roughly the time to write one value. Only the differences between methods matter."""


_DEFAULT_FLOAT_METHOD = EncodingMethod("BYTE_STREAM_SPLIT", "lz4", nanoseconds=4.5)
_FLOAT_METHODS = (
    EncodingMethod("PLAIN", "lz4", nanoseconds=3.5),
    _DEFAULT_FLOAT_METHOD,
    EncodingMethod("BYTE_STREAM_SPLIT", "zstd", nanoseconds=6.0),
    EncodingMethod("PLAIN", "zstd", nanoseconds=7.0),
)
_DELTA_METHOD = EncodingMethod("DELTA_BINARY_PACKED", "lz4", nanoseconds=7.5)


@dataclass(frozen=True)
class ArrowEncoder:
    """An encoder of column chunks that uses pyarrow's Parquet writer."""

    methods: dict[str, EncodingMethod] = field(default_factory=dict)
    """The method for each numeric column. Any other column gets a dictionary under LZ4."""
    statistics: Collection[str] = ()
    """The numeric columns whose minimum and maximum are recorded."""

    def encode(self, table: pa.Table) -> dict[str, list[EncodedChunk]]:
        """Encode a table as one row group, and return the chunks of each column by its name.

        A nested column has one chunk for each of its leaves.
        """
        file = self._write_file(table)
        (row_group,) = read_footer(file)[FileMetaData.ROW_GROUPS]
        chunks = defaultdict(list)
        for column in row_group[RowGroup.COLUMNS]:
            metadata = column[ColumnChunk.META_DATA]
            dictionary_offset = metadata.get(ColumnMetaData.DICTIONARY_PAGE_OFFSET)
            start = dictionary_offset or metadata[ColumnMetaData.DATA_PAGE_OFFSET]
            pages = file[start : start + metadata[ColumnMetaData.TOTAL_COMPRESSED_SIZE]]
            name = metadata[ColumnMetaData.PATH_IN_SCHEMA][0].decode()
            chunks[name].append(EncodedChunk(pages, shift_offsets(metadata, -start)))
        return chunks

    def _write_file(self, table: pa.Table) -> bytes:
        names = table.column_names
        methods = {name: method for name, method in self.methods.items() if name in names}
        other_names = [name for name in names if name not in methods]
        codecs = dict.fromkeys(_leaf_paths(table.select(other_names).schema), "lz4")
        codecs |= {name: method.codec for name, method in methods.items()}

        sink = pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            row_group_size=len(table),
            use_dictionary=other_names,
            column_encoding={name: method.encoding for name, method in methods.items()},
            compression=codecs,
            write_statistics=[name for name in methods if name in self.statistics],
            write_batch_size=_WRITE_BATCH_ROWS,
            max_rows_per_page=_MAX_PAGE_ROWS,
            data_page_size=8 * _MAX_PAGE_ROWS,
            write_page_checksum=True,
            write_page_index=False,
            store_schema=False,
        )
        return sink.getvalue().to_pybytes()  # type: ignore[no-any-return]


def tune(
    sample: pa.Table, integer_sizes: Mapping[str, int], statistics: Collection[str]
) -> ArrowEncoder:
    """Choose a method for each float column, and for each integer column that shrinks as deltas.

    `sample` holds only float and integer columns. `integer_sizes` names its integer columns, and
    gives the bytes that each one takes when `pages` encodes it.
    """
    floats = sample.drop_columns(list(integer_sizes))
    if len(sample) < _MIN_SAMPLE_ROWS:
        return ArrowEncoder(dict.fromkeys(floats.column_names, _DEFAULT_FLOAT_METHOD), statistics)

    sizes = {method: _encoded_sizes(floats, method) for method in _FLOAT_METHODS}
    smallest_total = 0
    for name in floats.column_names:
        smallest_total += min(sizes[method][name] for method in _FLOAT_METHODS)
    bytes_per_nanosecond = _MIN_SAVING_PER_NANOSECOND * smallest_total

    methods = {}
    for name in floats.column_names:
        methods[name] = min(
            _FLOAT_METHODS,
            key=lambda method: sizes[method][name] + bytes_per_nanosecond * method.nanoseconds,
        )
    if integer_sizes:
        delta_sizes = _encoded_sizes(sample.select(list(integer_sizes)), _DELTA_METHOD)
        for name, delta_size in delta_sizes.items():
            if delta_size + bytes_per_nanosecond < integer_sizes[name]:
                methods[name] = _DELTA_METHOD
    return ArrowEncoder(methods, statistics=[*statistics, *integer_sizes])


def _encoded_sizes(table: pa.Table, method: EncodingMethod) -> dict[str, int]:
    """Return the bytes that each column of a numeric table takes under one method."""
    chunks = ArrowEncoder(dict.fromkeys(table.column_names, method)).encode(table)
    return {name: len(chunk.pages) for name, (chunk,) in chunks.items()}


def empty_file(schema: pa.Schema) -> bytes:
    """Return a Parquet file with no rows, whose footer has pyarrow's translation of the schema."""
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema, store_schema=False).close()
    return sink.getvalue().to_pybytes()  # type: ignore[no-any-return]


def read_footer(file: bytes) -> thrift.Struct:
    """Decode the footer of a file, which ends in the footer, its 32-bit length and `MAGIC`."""
    end = len(file) - struct.calcsize("<I") - len(MAGIC)
    (length,) = struct.unpack_from("<I", file, end)
    return thrift.decode(file[end - length : end])


def _leaf_paths(schema: pa.Schema) -> list[str]:
    """Return the dotted paths of the leaf columns, by which pyarrow takes its options."""
    if not any(pa.types.is_nested(arrow_type) for arrow_type in schema.types):
        return list(schema.names)
    leaves = pq.read_metadata(pa.BufferReader(empty_file(schema))).schema
    return [leaves.column(index).path for index in range(len(leaves))]
