"""Tables whose columns already have types: Parquet files, Arrow files and data in memory."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.errors import InputError, first_line
from tilewright.datasets.tables.table import FileTable, Table, TableChunk

ARROW_FILE_MAGIC = b"ARROW1"
_READ_BUFFER_BYTES = 1 << 20


@contextmanager
def _reading_as(path: Path, format_name: str) -> Iterator[None]:
    """Turn pyarrow's errors in the block into an `InputError` that names the file and format."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: cannot read as {format_name}: {first_line(error)}") from None


class ParquetTable(FileTable):
    """A table in a Parquet file."""

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        with _reading_as(path, "Parquet"), pq.ParquetFile(path) as file:
            self.rows = file.metadata.num_rows
            self._set_schema(file.schema_arrow, expected)

    def chunks(self) -> Iterator[TableChunk]:
        # Pre-buffering keeps every row group that it has read, so memory would grow with the file.
        with (
            _reading_as(self.path, "Parquet"),
            pq.ParquetFile(self.path, pre_buffer=False, buffer_size=_READ_BUFFER_BYTES) as file,
        ):
            for batch in file.iter_batches(use_threads=False):
                batch.validate(full=True)  # The reader does not check that text is UTF-8.
                yield TableChunk(batch)


class ArrowTable(FileTable):
    """A table in Arrow's IPC file format (Feather) or its stream format."""

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        with self._open() as reader:
            self._set_schema(reader.schema, expected)
        self.rows = sum(len(chunk.data) for chunk in self.chunks())

    @contextmanager
    def _open(self) -> Iterator[pa.RecordBatchReader]:
        with _reading_as(self.path, "Arrow"), pa.OSFile(str(self.path)) as file:
            is_file_format = file.read(len(ARROW_FILE_MAGIC)) == ARROW_FILE_MAGIC
            file.seek(0)
            yield pa.ipc.open_file(file) if is_file_format else pa.ipc.open_stream(file)

    def chunks(self) -> Iterator[TableChunk]:
        with self._open() as reader:
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = reader
            for batch in batches:
                batch.validate(full=True)  # Compiled loops trust the offsets of lists.
                yield TableChunk(batch)


class MemoryTable(Table):
    """A table that a caller passed from Python."""

    def __init__(self, data: pa.Table, expected: Collection[str]) -> None:
        self.label = "cases"
        self.rows = len(data)
        self._data = data
        self._set_schema(data.schema, expected)

    def chunks(self) -> Iterator[TableChunk]:
        for batch in self._data.to_batches():
            yield TableChunk(batch)

    def digest(self) -> str:
        digest = hashlib.sha256(self.schema.serialize())
        for batch in self._data.to_batches():
            digest.update(batch.serialize())
            # A serialised batch holds the codes of its labels, but not the labels themselves.
            for column in batch.columns:
                if pa.types.is_dictionary(column.type):
                    digest.update(repr(column.dictionary.to_pylist()).encode())
        return digest.hexdigest()
