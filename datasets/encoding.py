"""Writing Parquet, with an encoding chosen for each column by trying them on a sample.

No one encoding suits a sweep. A count that climbs steadily shrinks a hundredfold as deltas, a
repeating one as plain values under LZ4, and a float does best with its bytes split into streams.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.arrays import is_list

ROW_GROUP_ROWS = 1 << 19
ROW_GROUP_BYTES = 32 << 20
"""A row group ends at either. It is held in memory until then."""
_LEAST_SAMPLE_ROWS = 4096
_WORTHWHILE = 0.02
"""A slower method must save this share of the file for each nanosecond a row that it adds."""


class Method(NamedTuple):
    encoding: str
    codec: str
    nanoseconds: float  # for each value, roughly; only the differences matter


_METHODS = (
    Method("PLAIN", "lz4", 3.5),
    Method("BYTE_STREAM_SPLIT", "lz4", 4.5),
    Method("BYTE_STREAM_SPLIT", "zstd", 6.0),
    Method("PLAIN", "zstd", 7.0),
    Method("DELTA_BINARY_PACKED", "lz4", 7.5),
    Method("DELTA_BINARY_PACKED", "zstd", 8.0),
)


@dataclass(frozen=True)
class Encoder:
    methods: dict[str, Method]
    """By Parquet column path. The columns not here are labels and pass-through columns."""
    others: list[str]
    statistics: list[str]

    def write(
        self,
        sink: pa.NativeFile,
        schema: pa.Schema,
        rows: Iterable[pa.Table],
        footer: Callable[[], dict[bytes, str]] = dict,
    ) -> None:
        """Write tables as one file, gathering small ones into row groups of a useful size.

        `footer` gives the metadata that is only known after the last row.
        """
        held: list[pa.Table] = []
        with pq.ParquetWriter(sink, schema, **self._options()) as writer:
            for fresh in rows:
                held.append(fresh)
                size = sum(table.get_total_buffer_size() for table in held)
                if sum(map(len, held)) >= ROW_GROUP_ROWS or size >= ROW_GROUP_BYTES:
                    writer.write_table(pa.concat_tables(held))
                    held.clear()
            if sum(map(len, held)):
                writer.write_table(pa.concat_tables(held))
            writer.add_key_value_metadata(footer())

    def encode(self, table: pa.Table) -> pq.FileMetaData:
        """Write a table to memory, to learn its size."""
        sink = pa.BufferOutputStream()
        self.write(sink, table.schema, [table])
        return pq.read_metadata(pa.BufferReader(sink.getvalue()))

    def _options(self) -> dict[str, Any]:
        codecs = {path: method.codec for path, method in self.methods.items()}
        return {
            "use_dictionary": self.others,
            "column_encoding": {path: method.encoding for path, method in self.methods.items()},
            "compression": dict.fromkeys(self.others, "lz4") | codecs,
            "write_statistics": self.statistics,
            "write_batch_size": 1 << 13,
            # One page for each row group: a grid repeats itself over tens of thousands of rows.
            "max_rows_per_page": ROW_GROUP_ROWS,
            "data_page_size": 16 * ROW_GROUP_ROWS,
        }


def tune(sample: pa.Table, searched: Collection[str]) -> Encoder:
    """The encoder for rows like `sample`. Numbers in the `searched` columns get statistics.

    Labels never do: readers disagree on the order of a dictionary, and some then skip row groups
    that do hold the label asked for.
    """
    numeric = {_path(field): field for field in sample.schema if _is_numeric(field.type)}
    leaves = Encoder({}, [], []).encode(sample.slice(0, 0)).schema
    others = [leaves.column(i).path for i in range(len(leaves))]
    others = [path for path in others if path not in numeric]
    statistics = [path for path in numeric if path in searched]
    if len(sample) < _LEAST_SAMPLE_ROWS:
        return Encoder(dict.fromkeys(numeric, _METHODS[1]), others, statistics)

    sizes: dict[str, dict[Method, int]] = {path: {} for path in numeric}
    for method in _METHODS:
        integers_only = method.encoding == "DELTA_BINARY_PACKED"
        paths = [p for p, f in numeric.items() if not (integers_only and f.type == pa.float64())]
        if paths:
            trial = Encoder(dict.fromkeys(paths, method), [], [])
            footer = trial.encode(sample.select([numeric[path].name for path in paths]))
            for path, size in zip(paths, column_bytes(footer), strict=True):
                sizes[path][method] = size
    price = _WORTHWHILE * sum(min(tried.values()) for tried in sizes.values())
    chosen = {
        path: min(tried, key=lambda method: tried[method] + price * method.nanoseconds)
        for path, tried in sizes.items()
    }
    return Encoder(chosen, others, statistics)


def column_bytes(footer: pq.FileMetaData) -> list[int]:
    groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
    return [
        sum(group.column(i).total_compressed_size for group in groups)
        for i in range(footer.num_columns)
    ]


def _is_numeric(kind: pa.DataType) -> bool:
    if is_list(kind):
        return bool(kind.value_type == pa.int64())
    return kind in (pa.int64(), pa.float64())


def _path(field: pa.Field) -> str:
    return f"{field.name}.list.element" if is_list(field.type) else str(field.name)
