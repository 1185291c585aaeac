"""Tables that are already typed: Parquet files, Arrow files and data in memory."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.errors import InputError, first_line
from tilewright.datasets.tables.table import FileTable, Piece, Table


@contextmanager
def _decoding(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: cannot read as {kind}: {first_line(error)}") from None


class ParquetTable(FileTable):
    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        with _decoding(path, "Parquet"), pq.ParquetFile(path) as file:
            self.rows = file.metadata.num_rows
            self._set_schema(list(file.schema_arrow), expected)

    def pieces(self) -> Iterator[Piece]:
        # Pre-buffering keeps every row group that it has read, so memory would grow with the file.
        with (
            _decoding(self.path, "Parquet"),
            pq.ParquetFile(self.path, pre_buffer=False, buffer_size=1 << 20) as file,
        ):
            for batch in file.iter_batches(use_threads=False):
                batch.validate(full=True)  # the reader does not check that text is UTF-8
                yield batch, None


class ArrowTable(FileTable):
    """Arrow IPC, as a file (Feather) or as a stream."""

    def __init__(self, path: Path, expected: Collection[str]) -> None:
        super().__init__(path)
        with self._open() as reader:
            self._set_schema(list(reader.schema), expected)
        self.rows = sum(len(batch) for batch, _ in self.pieces())

    @contextmanager
    def _open(self) -> Iterator[pa.RecordBatchReader]:
        with _decoding(self.path, "Arrow"), pa.OSFile(str(self.path)) as file:
            is_file = file.read(6) == b"ARROW1"
            file.seek(0)
            yield pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)

    def pieces(self) -> Iterator[Piece]:
        with self._open() as reader:
            is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
            batches = map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader
            for batch in batches:
                batch.validate(full=True)  # the kernels trust list offsets
                yield batch, None


class MemoryTable(Table):
    def __init__(self, data: pa.Table, expected: Collection[str]) -> None:
        self.label = "cases"
        self.rows = len(data)
        self._data = data
        self._set_schema(list(data.schema), expected)

    def pieces(self) -> Iterator[Piece]:
        for batch in self._data.to_batches():
            yield batch, None

    def digest(self) -> str:
        digest = hashlib.sha256(self.schema.serialize())
        for batch in self._data.to_batches():
            digest.update(batch.serialize())
            for column in batch.columns:
                if pa.types.is_dictionary(column.type):
                    digest.update(repr(column.dictionary.to_pylist()).encode())
        return digest.hexdigest()
