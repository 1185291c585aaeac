"""Parquet files of results that do not come from a sweep, such as verdicts or program costs."""

import json

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.destination import check_destination
from tilewright.datasets.errors import InputError
from tilewright.datasets.single_file import has_metadata_key, new_file
from tilewright.datasets.text import PathLike, user_path

FORMAT_VERSION = 1
_METADATA_KEY = b"tilewright.results"


class ResultFile:
    """The destination of a table of results.

    The constructor checks the path, so that a command can refuse it before doing any work.
    """

    def __init__(self, path: PathLike, format_name: str, overwrite: bool) -> None:
        self.path = user_path(path)
        self._format_name = format_name
        if self.path.suffix.lower() != ".parquet":
            raise InputError(f"-o must name a .parquet file, not {self.path}")
        check_destination(self.path, overwrite, lambda file: has_metadata_key(file, _METADATA_KEY))

    def write(self, rows: pa.Table, **metadata: object) -> None:
        """Write the rows, and store `metadata` as JSON beside the format's name and version."""
        document = json.dumps({"format": self._format_name, "version": FORMAT_VERSION, **metadata})
        with new_file(self.path) as temporary:
            pq.write_table(rows.replace_schema_metadata({_METADATA_KEY: document}), temporary)
