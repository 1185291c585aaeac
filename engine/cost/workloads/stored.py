"""Writes a network's table, and its problems as tables for `best` and `dispatch`."""

from pathlib import Path

from tilewright.cost.sweep.frames import to_plain_arrow
from tilewright.cost.workloads.costing import COLUMNS, USAGE_COLUMNS
from tilewright.cost.workloads.plan import ServingPlan
from tilewright.datasets.errors import warn
from tilewright.datasets.result_file import ResultFile
from tilewright.datasets.text import PathLike, user_path
from tilewright.models.registry import all_models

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
        _warn_of_other_problems(user_path(problems_folder), [file.path for file, _ in files])
    for file, rows in files:
        file.write(to_plain_arrow(rows), **plan.description())
    return [str(file.path) for file, _ in files]


def _warn_of_other_problems(folder: Path, written: list[Path]) -> None:
    for path in (folder / f"{model.name}.csv" for model in all_models()):
        if path not in written and path.exists():
            warn(f"{path} is left as it is, and holds none of this plan's problems.")
