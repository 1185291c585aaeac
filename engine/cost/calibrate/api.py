"""The functions behind `tw.calibrate` and `tw.score`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.core.kinds import INTEGER, REAL, SHAPE, Choice
from tilewright.core.text_layout import plural, printable, table
from tilewright.cost.calibrate import fitting
from tilewright.cost.calibrate.chip_file import MARK, chip_text
from tilewright.cost.calibrate.predicting import Predictor
from tilewright.cost.calibrate.scoring import FIGURES, Score, figure_cells, scored
from tilewright.cost.calibrate.timings import Timings, read_timings
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.single_file import TextFile
from tilewright.datasets.text import PathLike
from tilewright.models.binding import ModelBinding
from tilewright.models.declaration import Input
from tilewright.models.registry import find_model
from tilewright.runtime.threads import thread_count


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration:
    """What `calibrate` wrote. `path` can be given as a chip."""

    path: Path
    validated: bool
    constants: dict[str, float]
    undetermined: list[str]
    score: Score | None
    """Cross-validated by problem. None if there is only one."""
    _text: str

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__


def score(
    model: str, timings: Any, *, chip: PathLike | None = None, time_column: str = "time_us"
) -> Score:
    """How good a model's picks and times are, by measurements.

    Args:
        model: A model's name.
        timings: A table of its inputs and measured times, in any form that `evaluate` takes.
        chip: By default, the model's own. Rows whose `chip` column names another are left out.
        time_column: Its name may end in _s, _ms, _us or _ns.
    """
    read = read_timings(model, timings, chip, time_column)
    predictor = Predictor(read)
    predicted = predictor.times({})
    if len(fitting.costed(read)) < len(read):
        warn("They are picked last, and still count for their problems' fastest times.")
    _warn(read, predicted)
    return scored(read, predicted, predictor.in_order(predicted))


def _warn(timings: Timings, predicted: Any) -> None:
    seen = timings.hardware.default.calibrations.get(timings.model.name)
    if seen and seen.sha256 == timings.sha256:
        warn(f"The chip was fitted to {timings.label}, so these figures flatter it.")
    if np.array_equal(predicted, timings.times):
        warn(f"{timings.label}: these times are the model's own predictions, not measurements.")
    ModelBinding(timings.hardware).validated(timings.block)


def calibrate(
    model: str,
    timings: Any,
    out: PathLike,
    *,
    chip: PathLike | None = None,
    time_column: str = "time_us",
    correction: bool = True,
    threads: int | None = None,
    overwrite: bool = False,
) -> Calibration:
    """Fit the constants that a model marks as fittable, and write a new chip file.

    Args:
        model, timings, time_column: As for `score`.
        out: The chip file to write.
        chip: The one to start from. Few measurements move it only as far as they can justify.
        correction: Let a model that has one learn a correction too, or with few rows keep the
            chip's. False gives the bare formula.
        threads: By default, one for each core. The result does not depend on it.
        overwrite: Replace a chip file that `calibrate` wrote.
    """
    if not any(parameter.fit for parameter in find_model(model).parameters):
        raise InputError(f"the {model} model marks no constant as fittable")
    file, threads = TextFile(out, MARK, overwrite), thread_count(threads)
    if file.path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"-o writes a chip file, which ends in .yaml, not {file.path}")
    read = fitting.costed(read_timings(model, timings, chip, time_column))
    if not read.is_comparable:
        unit = read.model.objective_unit
        raise InputError(f"{model} predicts {unit}, so name a column of those with --time-column")
    if np.array_equal(Predictor(read).times({}), read.times):
        raise InputError(f"{read.label}: {time_column} holds this chip's own predictions")
    calibrator = fitting.Calibrator(read, correction)
    fitted, start = calibrator.run(threads), calibrator.start
    whole = {name: read.model.arguments[name].kind is INTEGER for name in start}
    constants = {n: int(v) if whole[n] else v for n, v in fitted.fit.constants.items()}
    changed = {name: value for name, value in constants.items() if value != start[name]}
    record = _record(read, calibrator.problems, fitted)
    file.write(
        chip_text(read.hardware.default, file.path.stem, read.model, changed, fitted.trees, record)
    )
    if undetermined := fitted.fit.undetermined:
        warn(f"The data cannot determine {', '.join(undetermined)}; they lean on the old chip.")
    if calibrator.keeps_correction:
        warn("These are too few rows to learn a correction from, so the chip's own stays.")
    return Calibration(
        path=file.path,
        validated=record["validated"],
        constants=constants,
        undetermined=undetermined,
        score=fitted.score,
        _text=_summary(file.path, read, start, fitted, record),
    )


def _record(timings: Timings, problems: int, fitted: fitting.Fitted) -> dict[str, Any]:
    binding, block, model = ModelBinding(timings.hardware), timings.block, timings.model
    ranges, labels = {}, {}
    for name, column in model.settable.items():
        if column.kind is SHAPE or not (name in block.columns or isinstance(column, Input)):
            continue
        values = binding.any_values(column, block, binding.slots(block))
        if isinstance(column.kind, Choice):
            labels[name] = list(map(column.kind.from_code, np.unique(values)))
        elif column.kind in (INTEGER, REAL) and (sizes := np.maximum(values, 0)).any():
            ranges[name] = [sizes.min().item(), sizes.max().item()]
    figures = fitted.score.figures() if fitted.score else {}
    error = figures.get("median_error")
    is_close = error is not None and error <= fitting.MOST_ERROR
    return {
        "validated": is_close and problems >= fitting.LEAST_PROBLEMS,
        "data": f"{plural(len(timings), 'timing')} in {Path(timings.label).name}",
        "sha256": timings.sha256,
        "rows": len(timings),
        "problems": problems,
        "ranges": ranges,
        "labels": labels,
        "cross_validated": {n: round(x, 4) for n, x in figures.items() if x is not None},
        "undetermined": fitted.fit.undetermined,
    }


def _summary(
    path: Path, timings: Timings, start: dict[str, Any], fitted: fitting.Fitted, record: Any
) -> str:
    units, loose = timings.model.arguments, fitted.fit.undetermined
    rows = [
        (name, f"{start[name]:g}", f"{value:g}", units[name].unit, "undetermined" * (name in loose))
        for name, value in fitted.fit.constants.items()
    ]
    counts = f"{record['data']}, of {plural(record['problems'], 'problem')}"
    parts = [printable(f"Wrote {path}, from {counts}")]
    parts.append(table([("constant", "was", "fitted", "unit", ""), *rows], (1, 2), "  "))
    if fitted.score:
        scores = table([FIGURES, figure_cells(fitted.score.figures())], range(len(FIGURES)), "  ")
        parts.append(f"On problems that were left out in turn\n{scores}")
    if fitted.formula_error is not None:
        parts.append(
            f"Without its learned correction, the median error is {fitted.formula_error:.1%}."
        )
    needs = (
        f"{fitting.LEAST_PROBLEMS} problems and a median error of at most {fitting.MOST_ERROR:.0%}"
    )
    verdict = "is validated" if record["validated"] else f"stays unvalidated: that takes {needs}"
    return "\n\n".join([*parts, f"For {timings.model.name}, the chip {verdict}."])
