"""The function behind `tw.tuners.export`."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tilewright.core.text_layout import plural
from tilewright.cost.sweep.stored import StoredDataset
from tilewright.datasets.csv_file import write_csv
from tilewright.datasets.destination import check_destination
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.datasets.single_file import first_bytes, has_metadata_key, new_file
from tilewright.datasets.staging import new_folder
from tilewright.datasets.text import PathLike, user_path
from tilewright.numerics.conventions import parse_option
from tilewright.tuners import formats
from tilewright.tuners.formats import MARK
from tilewright.tuners.rows import PROBLEM_ID, ROW_ID, SPLIT, ExportProblem, ExportRows

INDEX = "export.index"
"""JSON, under a suffix that keeps it out of a search for the tuner's own files."""
MAX_FILES, MAX_TRIALS, USUAL_TRIALS = 10_000, 100_000, 100
_SUFFIXES = {
    "kernel_tuner": ".json",
    "t4": ".json",
    "optuna": ".db",
    "csv": ".csv",
    "parquet": ".parquet",
}
_FILES = (*_SUFFIXES.values(), ".sqlite", ".sqlite3")


@dataclass(frozen=True, kw_only=True)
class Export:
    path: Path
    files: list[Path]
    rows: int
    values: str
    """`predicted` or `measured`."""

    def __str__(self) -> str:
        counts = f"{plural(self.rows, 'row')} in {plural(len(self.files), 'file')}"
        return f"Wrote {self.path}: {counts}. The values are {self.values}."


class _ExportWriter:
    def __init__(self, rows: ExportRows, to: str) -> None:
        self._rows, self._to = rows, to
        self.counts: Counter[str] = Counter()
        """Rows, by their split."""
        self.index: list[dict[str, object]] = []

    def _problems(self) -> Iterator[ExportProblem]:
        for problem in self._rows.problems(MAX_FILES):
            self.counts[problem.about.get(SPLIT, "")] += len(problem.rows)
            if self._to == "optuna" and self.counts.total() > MAX_TRIALS:
                raise InputError(f"over the limit of {MAX_TRIALS:,} trials; lower --top")
            yield problem

    def _tables(self) -> Iterator[pa.Table]:
        for table in self._rows.tables():
            splits = (
                table[SPLIT] if self._rows.test_share is not None else pa.repeat("", len(table))
            )
            self.counts += {e["values"]: e["counts"] for e in pc.value_counts(splits).to_pylist()}
            for name, value in self._rows.about.items() if self._to == "csv" else ():
                table = table.append_column(name, pa.repeat(value, len(table)))
            yield table

    def file(self, path: Path) -> None:
        if self._to == "optuna":
            problems = list(self._problems())
            formats.write_studies(self._rows, problems, path)
        elif _SUFFIXES[self._to] == ".json":
            problems = list(self._problems())
            if len(problems) > 1:
                raise InputError(
                    f"{len(problems):,} problems need a file each; -o must be a folder"
                )
            path.write_text("".join(getattr(formats, self._to)(self._rows, p) for p in problems))
        else:
            first = next(tables := self._tables())
            if self._to == "csv":
                return write_csv(path, first.schema, chain([first], tables))
            about = formats.record(self._rows) | {"units": self._rows.stored.manifest.units}
            schema = first.schema.with_metadata({MARK: json.dumps(about)})
            with pq.ParquetWriter(path, schema, compression="zstd") as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
        return None

    def folder(self, path: Path) -> None:
        if _SUFFIXES[self._to] != ".json":
            name = f"{'studies' if self._to == 'optuna' else 'rows'}{_SUFFIXES[self._to]}"
            self.file(path / name)
            self.index.append({"file": name})
        for problem in self._problems() if _SUFFIXES[self._to] == ".json" else ():
            split = f"{problem.about[SPLIT]}-" if SPLIT in problem.about else ""
            name = f"{split}{self._rows.stored.model.name}-{problem.id}.json"
            (path / name).write_text(getattr(formats, self._to)(self._rows, problem))
            self.index.append({"file": name, **problem.about})
        document = {MARK: formats.record(self._rows), "files": self.index}
        (path / INDEX).write_text(json.dumps(document, indent=1))

    def check(self) -> None:
        if not self.counts.total():
            raise InputError(
                f"{self._rows.stored.survey.path}: no legal row has a {self._rows.value}"
            )
        if self._rows.test_share and not (self.counts["test"] and self.counts["train"]):
            warn("Every problem fell on one side of the split; try another --seed.")


def _owned(folder: Path) -> list[Path]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        listed = json.loads((folder / INDEX).read_text())["files"]
        return [folder / INDEX, *(folder / Path(entry["file"]).name for entry in listed)]
    return []


def _is_an_export(path: Path) -> bool:
    """An Optuna study does not count, since a tuner may have added its own trials to it."""
    starts = (f'{{"{MARK}"'.encode(), f"{ROW_ID},{PROBLEM_ID},".encode())
    return first_bytes(path).startswith(starts) or has_metadata_key(path, MARK.encode())


def export(
    dataset: PathLike,
    to: str,
    out: PathLike,
    *,
    top: int | None = None,
    illegal: bool = False,
    test_share: float | None = None,
    seed: int = 0,
    time_column: str | None = None,
    overwrite: bool = False,
) -> Export:
    """Hand a dataset to a tuner.

    Args:
        dataset: What `sweep` or `best` wrote, as a folder or a Parquet file.
        to: "kernel-tuner", "t4", "optuna", "csv" or "parquet".
        out: A folder; or one file with the format's suffix, if the export needs only one.
        top: Only the best rows of each problem. For Optuna it is 100 by default.
        illegal: Keep illegal rows too, with their reason.
        test_share: Put about this share of the problems in a test split, by their ids and `seed`.
        time_column: Export these measured times in place of the predicted objective.
        overwrite: Replace an earlier export.
    """
    to, path = parse_option("format", to, tuple(_SUFFIXES)), user_path(out)
    if top is not None and not (hasattr(top, "__index__") and top >= 1):
        raise InputError(f"top is a whole number from 1, not {quote(top)}")
    if test_share is not None and not 0 <= test_share <= 1:
        raise InputError(f"the test share is from 0 to 1, not {quote(test_share)}")
    if not (hasattr(seed, "__index__") and 0 <= seed < 2**64):
        raise InputError(f"the seed is from 0 to 2^64 - 1, not {quote(seed)}")
    if to == "optuna" and top is None:
        top = USUAL_TRIALS
        warn(f"Each study gets its best {top} rows at most; --top changes that.")
    stored = StoredDataset.open(dataset)
    rows = ExportRows(
        stored, time_column and stored.measured(time_column), top, illegal, test_share, seed
    )
    _check_columns(rows, to)
    writer, suffix = _ExportWriter(rows, to), path.suffix.lower()
    if suffix not in _FILES or path.is_dir():
        with new_folder(path, overwrite, _owned) as staged:
            if to == "optuna" and (path / "studies.db").exists():
                raise InputError(f"{path}: holds studies, which may have new trials; move them")
            writer.folder(staged)
            writer.check()
    elif _SUFFIXES[to] != (".db" if "sqlite" in suffix else suffix):
        raise InputError(f"{path}: this format goes in a folder, or a {_SUFFIXES[to]} file")
    else:
        check_destination(path, overwrite, _is_an_export)
        with new_file(path) as temporary:
            writer.file(temporary)
            writer.check()
    files = [path / str(entry["file"]) for entry in writer.index] or [path]
    return Export(path=path, files=files, rows=writer.counts.total(), values=rows.about["values"])


def _check_columns(rows: ExportRows, to: str) -> None:
    model, label = rows.stored.model, rows.stored.survey.path
    for name in (name for name in model.required if name not in rows.stored.given):
        raise InputError(f"{label}: the sweep left out {name}, which the ids need")
    if to not in ("csv", "parquet") and not rows.tiling:
        raise InputError(f"{label}: the {model.name} model has no tiling to tune; use --to csv")
