"""The function behind `tw.report`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright.cost.report.view import choose_view
from tilewright.cost.sweep.stored import StoredDataset, reading_rows
from tilewright.datasets.errors import InputError, missing_extra
from tilewright.datasets.single_file import TextFile
from tilewright.datasets.text import PathLike


def report(
    dataset: PathLike,
    out: PathLike,
    *,
    x: str | None = None,
    y: str | None = None,
    where: Mapping[str, Any] | None = None,
    time_column: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Draw a dataset as one web page that works offline, in memory that its size does not affect.

    Args:
        dataset: What `sweep` or `best` wrote, as a folder or a Parquet file.
        out: The `.html` file to write.
        x, y: Columns of numbers. By default the first tiling fields, or the axes that vary most.
        where: Values that choose the slice to draw. Other inputs of the problem are held at those
            of its first legal row.
        time_column: Measured times. By default `time_us` or `measured_us`, if you gave one.
        overwrite: Replace an earlier report.
    """
    try:
        from tilewright.cost.report.page import MARK
        from tilewright.cost.report.sections import Report
    except ImportError:
        raise missing_extra("report", "plot") from None
    file = TextFile(out, MARK, overwrite)
    if file.path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o writes an .html file, not {file.path}")
    with reading_rows(dataset):
        page = Report(
            choose_view(StoredDataset.open(dataset), x, y, where or {}, time_column)
        ).html()
    file.write(page)
    return file.path
