"""The function behind `tw.best`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tilewright.cost.search.cpu import CpuDevice
from tilewright.cost.search.finding import Device, find_front, find_obstacles, find_top
from tilewright.cost.search.listing import filtered_grid
from tilewright.cost.search.plan import Plan
from tilewright.cost.search.request import read_request
from tilewright.cost.search.results import Ranking
from tilewright.cost.search.stored import StoredRanking
from tilewright.cost.sweep import writing
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.cost.sweep.frames import to_polars, with_enums
from tilewright.cost.sweep.opening import output_path
from tilewright.cost.sweep.summary import Summary
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.stores import Location
from tilewright.datasets.text import PathLike
from tilewright.models.declaration import REJECTIONS
from tilewright.models.registry import model_version
from tilewright.runtime.executor import open_executor
from tilewright.runtime.threads import thread_count

if TYPE_CHECKING:
    import polars as pl

MAX_TOP = 1_000_000


@dataclass(frozen=True)
class Question:
    """What to keep of each problem, and how to look for it."""

    top: int | None = None
    pareto: bool = False
    device: str = "cpu"
    threads: int | None = None
    progress: bool = True
    scheduler: Any = None
    skips: bool = True
    """False only to measure what skipping gains."""

    def __post_init__(self) -> None:
        top = self.top
        if top is not None and not (hasattr(top, "__index__") and 1 <= top <= MAX_TOP):
            raise InputError(f"top must be from 1 to {MAX_TOP:,}, not {quote(top)}")
        if str(self.device).lower() not in ("cpu", "cuda"):
            raise InputError(f"device must be cpu or cuda, not {quote(self.device)}")
        if self.scheduler is not None and self.device.lower() == "cuda":
            raise InputError("a cluster searches on its CPUs: choose --scheduler or --device cuda")
        thread_count(self.threads)

    def open_gpu(self) -> Device | None:
        if self.device.lower() == "cpu":
            return None
        from tilewright.cost.search.gpu import CudaDevice

        return CudaDevice()


@dataclass(frozen=True)
class Answer:
    plan: Plan
    question: Question
    table: pa.Table
    problems: Array
    """The number of each row's problem."""
    candidates: int
    kept: list[str] | None
    """The outputs that were asked for by name."""
    evaluator: ScalarEvaluator

    def chosen(self) -> pa.Table:
        model = self.plan.model
        optional = [*(output.name for output in model.outputs), *model.added_names]
        unwanted = [n for n in optional if self.kept and n not in (*self.kept, REJECTIONS)]
        return self.table.drop_columns(unwanted)

    def write(self, path: Location, overwrite: bool) -> Summary:
        asked = {"top": self.question.top, "pareto": self.question.pareto}
        job = StoredRanking(self.plan.spec, self.chosen(), asked)
        return writing.write(job, path, writing.WriteOptions(1, False, overwrite, False))


def best(
    model: PathLike | Mapping[str, Any],
    cases: Any = None,
    *,
    top: int | None = None,
    pareto: bool = False,
    fix: Mapping[str, Any] | None = None,
    chip: PathLike | None = None,
    columns: Sequence[str] | None = None,
    device: str = "cpu",
    threads: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    scheduler: Any = None,
) -> "pl.DataFrame":
    """The best legal tilings of each problem, with `rank` from 1.

    Args:
        model: A model's name. Without `cases`, a spec file or a dict of the same form.
        cases: The problems, in any form that `evaluate` takes. A tiling column only passes through.
        top: How many to keep of each problem. By default one, or the whole Pareto front.
        pareto: Keep only tilings that no other beats on both time and buffer use.
        fix: Values for tiling fields, which are then not searched.
        chip: Replaces the spec's chip, or the model's default.
        columns: The outputs to keep. By default, all.
        device: "cpu", or "cuda" for an NVIDIA GPU. The rows are the same.
        threads: By default, one for each core. The rows do not depend on it.
        out: Also store the rows there: in a folder or its URI, or one `.parquet` or `.csv` file.
        overwrite: Replace what tilewright wrote there before.
        progress: Draw a bar, if standard error is a terminal.
        scheduler: A Dask `Client` or a scheduler's address, whose workers then search.

    Times are predictions. A problem with no legal tiling has one row, with a null rank, the limit
    in the way as its `status`, and the details in `rejections`.
    """
    question = Question(top, pareto, device, threads, progress, scheduler)
    path = None if out is None else checked_output(out, cases, overwrite)
    found = answer(model, cases, question, fix or {}, chip, columns)
    if path:
        found.write(path, overwrite)
    read = [*found.plan.spec.hardware.kinds, *found.plan.model.results]
    return with_enums(to_polars(found.chosen()), cases, read)


def checked_output(out: PathLike, cases: Any, overwrite: bool) -> Location:
    """A place that cannot be written is refused before the search, not after it."""
    path = output_path(out, cases, overwrite)
    writing.check_target(path, overwrite)
    return path


def answer(
    model: PathLike | Mapping[str, Any],
    cases: Any,
    question: Question,
    fix: Mapping[str, Any],
    chip: PathLike | None = None,
    columns: Sequence[str] | None = None,
) -> Answer:
    gpu = question.open_gpu()
    threads = thread_count(question.threads)
    plan = Plan(read_request(model, cases, chip, fix))
    kept = plan.spec.columns
    if columns is not None:
        typed = columns.split(",") if isinstance(columns, str) else columns
        kept = plan.model.choose_columns(typed, [*plan.spec.space.names, *plan.model.added_names])
    if question.pareto and not (plan.model.tilings and plan.model.tilings.footprint):
        raise InputError(
            f"--pareto: the {plan.model.name} model names no buffer to set against time"
        )
    plan.model.announce_defaults(plan.spec.space.names)

    if plan.late_where:
        grids = [filtered_grid(plan, threads, question.progress)]
    else:
        grids = [plan.grid, *filter(None, [plan.baseline_grid()])]
    top, progress, obstacles = question.top, question.progress, None
    versions = partial(model_version, plan.model.name)
    with open_executor(threads, question.scheduler, versions) as executor:
        cpus = CpuDevice(executor)
        device = gpu or cpus
        if question.pareto:
            picks = find_front(grids, top, device, progress)
        else:
            picks = find_top(grids, int(top or 1), device, progress, question.skips)
        lacks = np.ones(plan.problems.size, bool)
        lacks[picks.problems] = False
        if lacks.any():
            obstacles = find_obstacles(grids[0].only(lacks), cpus, progress)
    ranking = Ranking(plan, grids[0], picks, np.flatnonzero(lacks))
    candidates = sum(grid.candidates for grid in grids)
    return Answer(
        plan,
        question,
        ranking.table(obstacles),
        ranking.problems,
        candidates,
        kept,
        ranking.evaluator,
    )
