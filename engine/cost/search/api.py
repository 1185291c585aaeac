"""Implements `tw.best` and the `best` command."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tilewright.cost.search.cpu import CpuDevice
from tilewright.cost.search.finding import Device, count_rejections, find_front, find_top
from tilewright.cost.search.grid import CandidateGrid
from tilewright.cost.search.listing import filtered_grid
from tilewright.cost.search.own_objective import OwnRanking, rank_by_objective
from tilewright.cost.search.plan import SearchPlan
from tilewright.cost.search.request import read_request
from tilewright.cost.search.results import Ranking
from tilewright.cost.search.stored import StoredRanking
from tilewright.cost.space.spec import OBJECTIVE
from tilewright.cost.sweep import writing
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.cost.sweep.frames import restore_enums, to_polars
from tilewright.cost.sweep.opening import output_path
from tilewright.cost.sweep.summary import Summary
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.stores import Location
from tilewright.datasets.text import PathLike
from tilewright.models.declaration import REJECTIONS, VALIDATED
from tilewright.models.registry import version_source
from tilewright.runtime.executor import open_executor
from tilewright.runtime.threads import thread_count

if TYPE_CHECKING:
    import polars as pl

MAX_TOP = 1_000_000


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """What a search keeps of each problem, and where it runs. `best` describes each field."""

    top: int | None = None
    pareto: bool = False
    device: str = "cpu"
    threads: int | None = None
    progress: bool = True
    scheduler: Any = None

    def __post_init__(self) -> None:
        top = self.top
        if top is not None and not (hasattr(top, "__index__") and 1 <= top <= MAX_TOP):
            raise InputError(f"top must be from 1 to {MAX_TOP:,}, not {quote(top)}")
        if str(self.device).lower() not in ("cpu", "cuda"):
            raise InputError(f"device must be cpu or cuda, not {quote(self.device)}")
        if self.scheduler is not None and self.uses_gpu:
            raise InputError("a cluster searches on its CPUs: choose --scheduler or --device cuda")
        thread_count(self.threads)  # This refuses an invalid count.

    @property
    def uses_gpu(self) -> bool:
        return self.device.lower() == "cuda"


@dataclass(frozen=True, kw_only=True)
class SearchResult:
    """The ranked tilings of every problem, with what is needed to print them."""

    plan: SearchPlan
    table: pa.Table
    """The ranking, with all of the model's outputs."""
    problems: Array
    """The number of each row's problem."""
    candidates: int
    """The number of candidates that the search covered."""
    requested_outputs: list[str] | None
    """The outputs that were asked for by name, if any were."""
    evaluator: ScalarEvaluator
    written: Summary | None = None
    """The summary of the stored rows, if the search was given a destination."""

    def requested_table(self) -> pa.Table:
        """Return the ranking without the outputs that were not asked for."""
        if not self.requested_outputs:
            return self.table
        model = self.plan.model
        optional = [*(output.name for output in model.outputs), *model.added_names]
        kept = {*self.requested_outputs, REJECTIONS}
        return self.table.drop_columns([name for name in optional if name not in kept])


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
    """Return the best legal tilings of each problem, with a `rank` that starts at 1.

    Times are predictions. A problem with no legal tiling has one row. Its rank is null, its
    `status` is the rule that its nearest miss breaks, and `rejections` gives the details.

    Args:
        model: The name of a model. Without `cases`, it is a spec file or a dict of the same form.
        cases: The problems, in any form that `evaluate` takes. A tiling column among them is
            copied to the result, and does not constrain the search.
        top: How many tilings to keep of each problem (default: 1, or the whole Pareto front).
        pareto: Keep only the tilings that no other beats on both time and buffer use.
        fix: Values for tiling fields, which are then not searched.
        chip: The chip to use in place of the spec's chip or the model's default.
        columns: The outputs to keep (default: all of them).
        device: "cpu", or "cuda" for an NVIDIA GPU. Both give the same rows.
        threads: The number of threads (default: one for each core). It does not affect the rows.
        out: A folder, an object-store URI, a `.parquet` file or a `.csv` file in which to store the
            rows as well.
        overwrite: Replace what tilewright wrote to `out` before.
        progress: Draw a progress bar, if standard error is a terminal.
        scheduler: A Dask `Client` or a scheduler's address, whose workers then run the search.
    """
    options = SearchOptions(
        top=top,
        pareto=pareto,
        device=device,
        threads=threads,
        progress=progress,
        scheduler=scheduler,
    )
    result = search(
        model, cases, options, fix=fix, chip=chip, columns=columns, out=out, overwrite=overwrite
    )
    model_columns = [*result.plan.spec.hardware.kinds, *result.plan.model.results]
    return restore_enums(to_polars(result.requested_table()), cases, model_columns)


def search(
    model: PathLike | Mapping[str, Any],
    cases: Any,
    options: SearchOptions,
    *,
    fix: Mapping[str, Any] | None = None,
    chip: PathLike | None = None,
    columns: Sequence[str] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> SearchResult:
    """Run a search, and store its rows if `out` is given. The arguments are those of `best`."""
    # A destination that cannot be written, or a missing GPU, is refused before any work is done.
    path = None
    if out is not None:
        path = output_path(out, cases, overwrite)
        writing.check_target(path, overwrite)
    gpu = _open_gpu() if options.uses_gpu else None

    plan = SearchPlan(read_request(model, cases, chip, fix or {}))
    result = run_search(plan, options, gpu, _requested_outputs(plan, columns))
    if path is None:
        return result
    return replace(result, written=_write(result, options, path, overwrite))


def run_search(
    plan: SearchPlan,
    options: SearchOptions,
    gpu: Device | None = None,
    requested_outputs: list[str] | None = None,
) -> SearchResult:
    _check_options(plan, options)
    plan.model.announce_defaults(plan.spec.space.names)

    threads = thread_count(options.threads)
    own_ranking = None
    if plan.spec.objective:
        own_ranking = rank_by_objective(plan, int(options.top or 1), threads, options.progress)
        grids = [own_ranking.grid]
    elif plan.tiling_conditions:
        grids = [filtered_grid(plan, threads, options.progress)]
    else:
        grids = plan.grids()
    ranking = _rank(plan, grids, options, gpu, own_ranking)
    return SearchResult(
        plan=plan,
        table=ranking.table(),
        problems=ranking.problems,
        candidates=sum(grid.candidates for grid in grids),
        requested_outputs=requested_outputs,
        evaluator=ranking.evaluator,
    )


def _check_options(plan: SearchPlan, options: SearchOptions) -> None:
    if options.pareto and not (plan.model.tilings and plan.model.tilings.footprint):
        raise InputError(
            f"--pareto: the {plan.model.name} model names no buffer to trade against time"
        )
    if plan.spec.objective and (options.pareto or options.uses_gpu or options.scheduler):
        raise plan.spec.objective.error(
            "a spec's own objective cannot be combined with --pareto, --device cuda or --scheduler"
        )


def _open_gpu() -> Device:
    from tilewright.cost.search.gpu import CudaDevice

    return CudaDevice()


def _requested_outputs(plan: SearchPlan, columns: Sequence[str] | None) -> list[str] | None:
    if columns is None:
        return plan.spec.columns
    names = columns.split(",") if isinstance(columns, str) else columns
    added_names = [*plan.model.added_names, *([OBJECTIVE] if plan.spec.objective else [])]
    return plan.model.choose_columns(names, [*plan.spec.space.names, *added_names])


def _rank(
    plan: SearchPlan,
    grids: Sequence[CandidateGrid],
    options: SearchOptions,
    gpu: Device | None,
    own_ranking: OwnRanking | None,
) -> Ranking:
    """Find each problem's best candidates, and count the rejections of a problem that has none."""
    versions = version_source(plan.model)
    with open_executor(thread_count(options.threads), options.scheduler, versions) as executor:
        cpu = CpuDevice(executor)
        if own_ranking:
            picks = own_ranking.picks
        elif options.pareto:
            picks = find_front(grids, options.top, gpu or cpu, options.progress)
        else:
            picks = find_top(grids, int(options.top or 1), gpu or cpu, options.progress)

        is_unsolved = np.ones(plan.problems.size, bool)
        is_unsolved[picks.problems] = False
        rejections = None
        if is_unsolved.any():
            grid = grids[0] if plan.tiling_conditions else plan.grid
            rejections = count_rejections(grid.only(is_unsolved), cpu, options.progress)
    objectives = own_ranking.values if own_ranking else None
    return Ranking(plan, grids[0], picks, np.flatnonzero(is_unsolved), rejections, objectives)


def _write(
    result: SearchResult, options: SearchOptions, path: Location, overwrite: bool
) -> Summary:
    recorded_options = {"top": options.top, "pareto": options.pareto}
    is_validated = all(result.table[VALIDATED].to_pylist())
    job = StoredRanking(result.plan.spec, result.requested_table(), recorded_options, is_validated)
    return writing.write(
        job,
        path,
        writing.WriteOptions(threads=1, resume=False, overwrite=overwrite, progress=False),
    )
