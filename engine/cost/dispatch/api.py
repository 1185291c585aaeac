"""Implements `tw.dispatch` and the `dispatch` command."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tilewright.cost.calibrate.timings import Timings, read_timings
from tilewright.cost.dispatch.candidates import (
    measured_candidates,
    predicted_candidates,
    timed_problems,
)
from tilewright.cost.dispatch.choice import LAST_COLUMNS, Choice, choose_kernels
from tilewright.cost.dispatch.emitting import check_form, emit_source
from tilewright.cost.dispatch.problems import MAX_PROBLEMS, Problems, read_problems
from tilewright.cost.dispatch.summary import summary_text
from tilewright.cost.sweep.frames import to_polars
from tilewright.datasets.errors import InputError, distinct_warnings, quote
from tilewright.datasets.result_file import ResultFile
from tilewright.datasets.text import PathLike
from tilewright.models.registry import find_model

if TYPE_CHECKING:
    import polars as pl

MAX_KERNELS = 256


@dataclass(frozen=True, kw_only=True)
class Dispatch:
    """The tilings that `dispatch` chose. Print it for a summary.

    A tiling's slowdown on a problem is its time divided by the problem's best time. A loss is the
    log of a slowdown, or the weighted mean of those over the problems.

    Attributes:
        kernels: The chosen tilings, from the one that serves the most weight.
        picks: A polars frame with each problem, its `kernel` and tiling, `slowdown` and `loss`.
        losses: The mean loss of the best choice of 1, 2, 4 and more tilings, by their number.
        source: The code that `emit` asked for, or None.
        source_loss: The mean loss of the tilings that this code picks, or None if it picks none.
    """

    kernels: list[dict[str, Any]]
    picks: "pl.DataFrame"
    losses: dict[int, float]
    source: str | None
    source_loss: float | None
    _summary: str = field(repr=False)

    @property
    def loss(self) -> float:
        """The mean loss of the chosen tilings."""
        return self.losses[len(self.kernels)]

    def __str__(self) -> str:
        return self._summary


def dispatch(
    model: str,
    cases: Any = None,
    *,
    max_kernels: int = 8,
    timings: Any = None,
    time_column: str = "time_us",
    fix: Mapping[str, Any] | None = None,
    chip: PathLike | None = None,
    emit: str | None = None,
    name: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Dispatch:
    """Choose a few tilings, so that every problem has a legal one and the mean loss is least.

    Args:
        model: The name of a model that has tilings.
        cases: The problems, in any form that `evaluate` takes. A `count` column gives their
            weights. By default, they are the problems of `timings`.
        max_kernels: The most tilings to choose.
        timings: A table of measured times, which replace the predictions.
        time_column: The column of `timings` that holds the times.
        fix: Values that every chosen tiling must have.
        chip: The chip to use in place of the model's default.
        emit: "c" or "python" for a decision tree from a problem to its tiling, "triton" for a list
            of `triton.Config`, or "vllm" for vLLM's JSON. Only tilings that are legal at every
            size are then chosen.
        name: The name of the emitted function or list (default: pick_tiling or CONFIGS).
        out: A `.parquet` or `.csv` file in which to store the picks.
        overwrite: Replace what tilewright wrote to `out` before.

    Raises:
        InputError: A problem has no legal tiling, or `max_kernels` tilings cannot serve them all.
    """
    form = None if emit is None else str(emit).lower()
    check_form(find_model(model), form, name)
    if not (hasattr(max_kernels, "__index__") and 1 <= max_kernels <= MAX_KERNELS):
        raise InputError(f"max_kernels must be from 1 to {MAX_KERNELS}, not {quote(max_kernels)}")
    file = None if out is None else ResultFile(out, "picks", overwrite, LAST_COLUMNS)

    with distinct_warnings():
        problems, measured = _read_tables(model, cases, timings, time_column, chip)
        choice = _choose(problems, measured, max_kernels, fix or {}, form is not None)
        emitted = emit_source(form, name, choice) if form else None
        picks_by_code = emitted.picks if emitted else None
        picks = choice.table(picks_by_code)
    if file:
        file.write(picks, model=choice.problems.model.name, kernels=choice.kernels)
    return Dispatch(
        kernels=choice.kernels,
        picks=to_polars(picks),
        losses={each.kernels: each.mean for each in choice.curve},
        source=emitted.source if emitted else None,
        source_loss=None if picks_by_code is None else choice.loss_of(picks_by_code).mean,
        _summary=summary_text(choice, emitted),
    )


def _read_tables(
    model: str, cases: Any, timings: Any, time_column: str, chip: PathLike | None
) -> tuple[Problems, Timings | None]:
    """Return the problems and the timings. Measured times are of one chip, which `chip` names."""
    if timings is None:
        if cases is None:
            raise InputError("dispatch needs problems: give a table in --cases, --timings or both")
        return read_problems(model, cases, chip, reads_chips=True), None
    problems = read_problems(model, timings if cases is None else cases, chip, reads_chips=False)
    measured = read_timings(model, timings, chip, time_column)
    return timed_problems(problems, measured) if cases is None else problems, measured


def _choose(
    problems: Problems,
    timings: Timings | None,
    max_kernels: int,
    fix: Mapping[str, Any],
    suits_any_size: bool,
) -> Choice:
    distinct, places = problems.merged()
    if len(distinct) > MAX_PROBLEMS:
        raise InputError(
            f"{problems.label} has {len(distinct):,} problems; the limit is {MAX_PROBLEMS:,}"
        )
    if timings:
        candidates = measured_candidates(distinct, timings, fix, suits_any_size)
    else:
        candidates = predicted_candidates(distinct, fix, suits_any_size)
    choice = choose_kernels(candidates, max_kernels, is_measured=timings is not None)
    return choice.for_rows(problems, places)
