"""Writes a network's table, and its problems as tables for `best` and `dispatch`."""

from tilewright.cost.sweep.frames import to_plain_arrow
from tilewright.cost.workloads.api import ServingPlan
from tilewright.cost.workloads.costing import COLUMNS, USAGE_COLUMNS
from tilewright.datasets.result_file import ResultFile
from tilewright.datasets.text import PathLike, user_path

FORMAT_NAME = "network steps"


def write_plan(
    plan: ServingPlan, out: PathLike | None, problems_folder: PathLike | None, overwrite: bool
) -> list[str]:
    """Write the table to `out`, and MODEL.csv for each model. Return the paths of the files.

    Nothing is written unless every file may be.
    """
    files = []
    if out is not None:
        files.append((ResultFile(out, FORMAT_NAME, overwrite, COLUMNS), plan.table))
    if problems_folder is not None:
        for model, problems in plan.problems().items():
            path = user_path(problems_folder) / f"{model}.csv"
            files.append((ResultFile(path, "problems", overwrite, USAGE_COLUMNS), problems))
    for file, rows in files:
        file.write(to_plain_arrow(rows), **plan.description())
    return [str(file.path) for file, _ in files]
