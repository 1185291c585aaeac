"""A Parquet file of results that are no sweep's, such as verdicts or a program's costs."""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.destination import check_destination
from tilewright.datasets.errors import InputError
from tilewright.datasets.single_file import has_metadata_key, new_file
from tilewright.datasets.text import user_path

_KEY, FORMAT_VERSION = b"tilewright.results", 1


class ResultFile:
    """Checked before the work starts."""

    def __init__(self, given: str | os.PathLike[str], kind: str, overwrite: bool) -> None:
        self.path, self._kind = user_path(given), kind
        if self.path.suffix.lower() != ".parquet":
            raise InputError(f"-o writes a .parquet file, not {self.path}")
        check_destination(self.path, overwrite, lambda path: has_metadata_key(path, _KEY))

    def write(self, rows: pa.Table, **about: object) -> None:
        metadata = json.dumps({"format": self._kind, "version": FORMAT_VERSION, **about})
        with new_file(self.path) as temporary:
            pq.write_table(rows.replace_schema_metadata({_KEY: metadata}), temporary)
