"""Writes an export as one file or as a folder, and recognises an earlier export."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tilewright.core.text_layout import plural
from tilewright.datasets.csv_file import write_csv
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.single_file import first_bytes, has_metadata_key
from tilewright.tuners import formats
from tilewright.tuners.formats import METADATA_KEY
from tilewright.tuners.rows import PROBLEM_ID, ROW_ID, SPLIT, ExportProblem, ExportRows

SUFFIX_BY_FORMAT = {
    "kernel_tuner": ".json",
    "t4": ".json",
    "optuna": ".db",
    "csv": ".csv",
    "parquet": ".parquet",
}
STUDIES_FILE = "studies.db"
_INDEX_FILE = "export.index"
"""A JSON list of a folder's files. Its suffix keeps it out of a search for the tuner's files."""
_JSON_FORMATTERS = {"kernel_tuner": formats.kernel_tuner_json, "t4": formats.t4_json}
_MAX_PROBLEMS = 10_000
_MAX_TRIALS = 100_000


class ExportWriter:
    """A writer of one export, which counts the rows as it goes."""

    def __init__(self, rows: ExportRows, format_name: str) -> None:
        self._rows = rows
        self._format = format_name
        self.rows_by_split: Counter[str] = Counter()
        """The rows written so far. Without a split, the only key is the empty string."""
        self.index: list[dict[str, Any]] = []
        """An entry for each file that `write_folder` wrote."""

    def write_file(self, path: Path) -> None:
        self._write_single_file(path)
        self._check_counts()

    def write_folder(self, folder: Path) -> None:
        """Write a file for each problem if the format needs that, and otherwise one for all."""
        if self._format in _JSON_FORMATTERS:
            for problem in self._problems():
                name = f"{self._rows.stored.model.name}-{problem.id}.json"
                if SPLIT in problem.metadata:
                    name = f"{problem.metadata[SPLIT]}-{name}"
                (folder / name).write_text(_JSON_FORMATTERS[self._format](self._rows, problem))
                self.index.append({"file": name, **problem.metadata})
        else:
            name = STUDIES_FILE if self._format == "optuna" else f"rows.{self._format}"
            self._write_single_file(folder / name)
            self.index.append({"file": name})
        document = {METADATA_KEY: formats.export_metadata(self._rows), "files": self.index}
        (folder / _INDEX_FILE).write_text(json.dumps(document, indent=1))
        self._check_counts()

    def _write_single_file(self, path: Path) -> None:
        if self._format == "optuna":
            formats.write_studies(self._rows, list(self._problems()), path)
        elif self._format in _JSON_FORMATTERS:
            problems = list(self._problems())
            if len(problems) > 1:
                raise InputError(
                    f"the {len(problems):,} problems need a file each, so -o must be a folder"
                )
            if problems:
                path.write_text(_JSON_FORMATTERS[self._format](self._rows, problems[0]))
        else:
            self._write_table(path)

    def _write_table(self, path: Path) -> None:
        tables = self._tables()
        first = next(tables)
        if self._format == "csv":
            write_csv(path, first.schema, chain([first], tables))
            return
        metadata = formats.export_metadata(self._rows) | {"units": self._rows.stored.manifest.units}
        schema = first.schema.with_metadata({METADATA_KEY: json.dumps(metadata)})
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for table in chain([first], tables):
                writer.write_table(table)

    def _problems(self) -> Iterator[ExportProblem]:
        for problem in self._rows.problems(_MAX_PROBLEMS):
            self.rows_by_split[problem.metadata.get(SPLIT, "")] += len(problem.rows)
            if self._format == "optuna" and self.rows_by_split.total() > _MAX_TRIALS:
                raise InputError(
                    f"the studies would have more than the limit of {_MAX_TRIALS:,} trials; "
                    "lower --top"
                )
            yield problem

    def _tables(self) -> Iterator[pa.Table]:
        for table in self._rows.tables():
            if self._rows.test_share is None:
                self.rows_by_split[""] += len(table)
            else:
                for entry in pc.value_counts(table[SPLIT]).to_pylist():
                    self.rows_by_split[entry["values"]] += entry["counts"]
            if self._format == "csv":  # A CSV file has no other place for metadata.
                for name, value in self._rows.metadata.items():
                    table = table.append_column(name, pa.repeat(value, len(table)))
            yield table

    def _check_counts(self) -> None:
        rows = self._rows
        counts = self.rows_by_split
        if not counts.total():
            raise InputError(f"{rows.stored.survey.path}: no legal row has a {rows.value_column}")
        if failed := rows.failed_runs():
            fate = "marked as failed" if rows.keeps_illegal else "left out"
            warn(f"No {rows.value_column} was measured in {plural(failed, 'row')}: {fate}.")
        if rows.test_share and not (counts["test"] and counts["train"]):
            warn("Every problem fell on one side of the split; try another --seed.")


def exported_files(folder: Path) -> list[Path]:
    """Return the files that an earlier export wrote to this folder, according to its index."""
    index = folder / _INDEX_FILE
    with suppress(OSError, ValueError, LookupError, TypeError):
        entries = json.loads(index.read_text())["files"]
        files = [folder / Path(entry["file"]).name for entry in entries]
        return [index, *(file for file in files if not _is_appended_cache(file))]
    return []


def is_exported_file(path: Path) -> bool:
    """Return whether an export wrote this file, and may therefore replace it.

    An Optuna study does not count, since a tuner may have added its own trials to it. Nor does a
    cache to which Kernel Tuner has added results.
    """
    json_start = f'{{"{METADATA_KEY}"'.encode()
    csv_start = f"{ROW_ID},{PROBLEM_ID},".encode()
    if first_bytes(path).startswith((json_start, csv_start)):
        return not _is_appended_cache(path)
    return has_metadata_key(path, METADATA_KEY.encode())


def _is_appended_cache(path: Path) -> bool:
    """Return whether Kernel Tuner has appended to a file. It starts each entry on a new line."""
    return path.suffix == ".json" and path.is_file() and b'\n"' in path.read_bytes()
