"""Implements `tw.tuners.export`."""

from dataclasses import dataclass
from pathlib import Path

from tilewright.core.text_layout import plural
from tilewright.cost.sweep.stored import StoredDataset
from tilewright.datasets.destination import check_destination
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.datasets.single_file import new_file
from tilewright.datasets.staging import new_folder
from tilewright.datasets.text import PathLike, user_path
from tilewright.numerics.conventions import parse_option
from tilewright.tuners.pruning import check_top
from tilewright.tuners.rows import ExportRows
from tilewright.tuners.writer import (
    STUDIES_FILE,
    SUFFIX_BY_FORMAT,
    ExportWriter,
    exported_files,
    is_exported_file,
)

_DEFAULT_TRIALS = 100
_SQLITE_SUFFIXES = (".sqlite", ".sqlite3")
"""These stand for `.db`."""


@dataclass(frozen=True, kw_only=True)
class Export:
    """A summary of what `export` wrote."""

    path: Path
    files: list[Path]
    rows: int
    values: str
    """Whether the exported values are "predicted" or "measured"."""

    def __str__(self) -> str:
        counts = f"{plural(self.rows, 'row')} in {plural(len(self.files), 'file')}"
        return f"Wrote {self.path}: {counts}. The values are {self.values}."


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
    """Convert a dataset to a format that a tuner reads.

    Args:
        dataset: The folder or the Parquet file that `sweep` or `best` wrote.
        to: The format, which is "kernel-tuner", "t4", "optuna", "csv" or "parquet".
        out: A folder or, if the export needs only one file, a file with the format's suffix.
        top: Keep only this many of each problem's best rows (default: all, or 100 for Optuna).
        illegal: Keep the illegal rows too, each with its status.
        test_share: Put about this share of the problems in a test split.
        seed: The seed that, together with a problem's id, decides its side of the split.
        time_column: Export this column of measured times in place of the predicted objective.
        overwrite: Replace an earlier export.
    """
    format_name = parse_option("format", to, tuple(SUFFIX_BY_FORMAT))
    path = user_path(out)
    if top is not None:
        check_top(top)
    if test_share is not None and not 0 <= test_share <= 1:
        raise InputError(f"the test share must be from 0 to 1, not {quote(test_share)}")
    if not (hasattr(seed, "__index__") and 0 <= seed < 2**64):
        raise InputError(f"the seed must be from 0 to 2^64 - 1, not {quote(seed)}")
    if format_name == "optuna" and top is None:
        top = _DEFAULT_TRIALS
        warn(f"Each study gets its best {top} rows at most; --top changes that.")

    stored = StoredDataset.open(dataset)
    rows = ExportRows(
        stored=stored,
        measured_column=stored.measured(time_column) if time_column else None,
        top=top,
        keeps_illegal=illegal,
        test_share=test_share,
        seed=seed,
    )
    _check_columns(rows, format_name)
    writer = _write(rows, format_name, path, overwrite)
    return Export(
        path=path,
        files=[path / entry["file"] for entry in writer.index] or [path],
        rows=writer.rows_by_split.total(),
        values=rows.metadata["values"],
    )


def _check_columns(rows: ExportRows, format_name: str) -> None:
    model = rows.stored.model
    path = rows.stored.survey.path
    for name in model.required:
        if name not in rows.stored.given:
            raise InputError(f"{path}: the sweep left out {name}, which the rows' ids need")
    if format_name not in ("csv", "parquet") and not rows.tiling_fields:
        raise InputError(f"{path}: the {model.name} model has no tiling to tune; use --to csv")


def _write(rows: ExportRows, format_name: str, path: Path, overwrite: bool) -> ExportWriter:
    """Write one file if `path` has the suffix of any format, and otherwise a folder."""
    writer = ExportWriter(rows, format_name)
    suffix = ".db" if path.suffix.lower() in _SQLITE_SUFFIXES else path.suffix.lower()
    if suffix not in SUFFIX_BY_FORMAT.values() or path.is_dir():
        with new_folder(path, overwrite, exported_files) as staged:
            if format_name == "optuna" and (path / STUDIES_FILE).exists():
                raise InputError(
                    f"{path} holds Optuna studies, which may have new trials; move them first"
                )
            writer.write_folder(staged)
        return writer

    expected_suffix = SUFFIX_BY_FORMAT[format_name]
    if suffix != expected_suffix:
        raise InputError(f"{path}: this format needs a folder or a {expected_suffix} file")
    if format_name == "kernel_tuner" and path.suffix != expected_suffix:
        raise InputError(
            f"{path}: Kernel Tuner opens only a name that ends in .json, in lower case"
        )
    check_destination(path, overwrite, is_exported_file)
    with new_file(path) as temporary:
        writer.write_file(temporary)
    return writer
