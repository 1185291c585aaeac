"""Implements `tw.report`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tilewright.cost.report import measurements
from tilewright.cost.report.view import choose_view
from tilewright.cost.sweep.stored import StoredDataset, reading_rows
from tilewright.cost.workloads.stored import FORMAT_NAME
from tilewright.datasets.errors import InputError, missing_extra
from tilewright.datasets.result_file import result_metadata
from tilewright.datasets.single_file import TextFile
from tilewright.datasets.text import PathLike, user_path


def report(
    dataset: PathLike,
    out: PathLike,
    *,
    x: str | None = None,
    y: str | None = None,
    where: Mapping[str, Any] | None = None,
    timings: Any = None,
    chip: PathLike | None = None,
    time_column: str | None = None,
    overwrite: bool = False,
) -> Path:
    """Draw a dataset as one web page that works offline, and return the page's path.

    The rows are streamed, so a dataset may be larger than memory.

    Args:
        dataset: The folder or the Parquet file that `sweep`, `best` or `network` wrote.
        out: The `.html` file to write.
        x: The numeric column for the horizontal axis (default: the first tiling field that varies,
            or else the axis that varies most).
        y: The numeric column for the vertical axis (default: the next such column).
        where: Values that a row must have to be drawn. By default, the page has every problem.
        timings: A table of the model's inputs and measured times, in any form that `score` takes.
        chip: The chip on which the timings were measured (default: the dataset's). Rows whose
            `chip` column names another are left out.
        time_column: The column of measured times in `timings` (default: `time_us`). Without
            `timings`, it is a column of the dataset (default: your `measured_us` or `time_us`).
        overwrite: Replace an earlier report.
    """
    try:
        from tilewright.cost.report.network import network_html
        from tilewright.cost.report.page import GENERATOR_TAG
        from tilewright.cost.report.sections import DatasetReport
    except ImportError:
        raise missing_extra("report", "plot") from None
    file = TextFile(out, GENERATOR_TAG, overwrite)
    if file.path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"-o is {file.path}, but the name of a report must end in .html")
    if chip is not None and timings is None:
        raise InputError("--chip names the chip of the timings, so it needs --timings")
    if metadata := _network_metadata(dataset):
        if any(option is not None for option in (x, y, timings, time_column)):
            raise InputError(f"{dataset} is a network's table, which takes no --x, --y or timings")
        with reading_rows(dataset):
            file.write(network_html(user_path(dataset), metadata, where or {}))
        return file.path

    with reading_rows(dataset):
        view = choose_view(StoredDataset.open(dataset), x, y, where or {})
        if timings is None:
            measured = measurements.from_column(view, time_column)
        else:
            measured = measurements.from_timings(view, timings, chip, time_column or "time_us")
        html = DatasetReport(view, measured).html()
    file.write(html)
    return file.path


def _network_metadata(dataset: PathLike) -> dict[str, Any] | None:
    is_local = "://" not in str(dataset)
    if str(dataset).lower().endswith(".csv"):
        raise InputError(
            f"{dataset}: a report needs the metadata of Parquet; write -o NAME.parquet"
        )
    return result_metadata(user_path(dataset), FORMAT_NAME) if is_local else None
