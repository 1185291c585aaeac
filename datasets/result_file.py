"""A Parquet file of results that are no sweep's, such as verdicts or a program's costs."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.errors import InputError, writing
from tilewright.datasets.single_file import new_file, not_ours
from tilewright.datasets.text import user_path

_KEY, FORMAT_VERSION = b"tilewright.results", 1


class ResultFile:
    """Checked before the work starts."""

    def __init__(self, given: str | os.PathLike[str], kind: str, overwrite: bool) -> None:
        self.path, self._kind = user_path(given), kind
        if self.path.suffix.lower() != ".parquet":
            raise InputError(f"-o writes a .parquet file, not {self.path}")
        with writing(self.path):
            if not self.path.exists():
                return
        if not overwrite:
            raise InputError(f"{self.path}: already exists; pass --overwrite to replace it")
        try:
            is_ours = _KEY in (pq.read_schema(self.path).metadata or {})
        except (pa.ArrowException, OSError):
            is_ours = False
        if not is_ours:
            raise not_ours(self.path)

    def write(self, rows: pa.Table, **about: object) -> None:
        metadata = json.dumps({"format": self._kind, "version": FORMAT_VERSION, **about})
        with new_file(self.path) as temporary:
            pq.write_table(rows.replace_schema_metadata({_KEY: metadata}), temporary)
