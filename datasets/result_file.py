"""Files of results that do not come from a sweep, such as verdicts or program costs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tilewright.datasets.csv_file import write_csv
from tilewright.datasets.destination import check_destination
from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.single_file import csv_names, has_metadata_key, new_file
from tilewright.datasets.text import PathLike, user_path

FORMAT_VERSION = 1
_METADATA_KEY = b"tilewright.results"


class ResultFile:
    """The destination of a table of results.

    The constructor checks the path, so that a command can refuse it before doing any work. The file
    is Parquet. It may be CSV if `last_columns` is given, by which such a file is known again.
    """

    def __init__(
        self, path: PathLike, format_name: str, overwrite: bool, last_columns: Sequence[str] = ()
    ) -> None:
        self.path = user_path(path)
        self._format_name = format_name
        self._last_columns = list(last_columns)
        self._is_csv = self.path.suffix.lower() == ".csv"
        suffixes = [".parquet", ".csv"] if last_columns else [".parquet"]
        if self.path.suffix.lower() not in suffixes:
            raise InputError(f"-o must name a {' or '.join(suffixes)} file, not {self.path}")
        check_destination(self.path, overwrite, self._is_ours)

    def _is_ours(self, file: Path) -> bool:
        if self._is_csv:
            return csv_names(file)[-len(self._last_columns) :] == self._last_columns
        return has_metadata_key(file, _METADATA_KEY)

    def write(self, rows: pa.Table, **metadata: object) -> None:
        """Write the rows. Parquet also stores the format's name and version, and `metadata`."""
        document = json.dumps({"format": self._format_name, "version": FORMAT_VERSION, **metadata})
        with new_file(self.path) as temporary:
            if self._is_csv:
                write_csv(temporary, rows.schema, [rows])
            else:
                pq.write_table(rows.replace_schema_metadata({_METADATA_KEY: document}), temporary)


def result_metadata(path: Path, format_name: str) -> dict[str, Any] | None:
    """Return the metadata of a Parquet file of results, or None for a file of any other format."""
    if not has_metadata_key(path, _METADATA_KEY):
        return None
    try:
        metadata = dict(json.loads(pq.read_schema(path).metadata[_METADATA_KEY]))
    except (TypeError, ValueError):
        raise InputError(f"{path}: the file's metadata is damaged") from None
    if metadata.get("format") != format_name:
        return None
    if metadata.get("version") != FORMAT_VERSION:
        version = quote(metadata.get("version"))
        raise InputError(f"{path}: this release reads version {FORMAT_VERSION}, not {version}")
    return metadata
