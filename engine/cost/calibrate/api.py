"""Implements `tw.calibrate` and `tw.score`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.core.kinds import INTEGER
from tilewright.cost.calibrate.chip_file import FIRST_LINE, chip_text
from tilewright.cost.calibrate.fitting import Calibrator, rows_with_a_cost
from tilewright.cost.calibrate.predicting import Predictor
from tilewright.cost.calibrate.record import calibration_record, summary_text
from tilewright.cost.calibrate.scoring import Score, score_predictions
from tilewright.cost.calibrate.timings import Timings, read_timings
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.single_file import TextFile
from tilewright.datasets.text import PathLike
from tilewright.models.binding import ModelBinding
from tilewright.models.registry import find_model
from tilewright.models.validation import Validator
from tilewright.runtime.threads import thread_count


@dataclass(frozen=True, kw_only=True, repr=False)
class Calibration:
    """The result of `calibrate`. Printing it gives a summary."""

    path: Path
    """The chip file that was written, which any function accepts as its `chip`."""
    validated: bool
    constants: dict[str, float]
    undetermined: list[str]
    """The constants that the timings say too little about."""
    score: Score | None
    """The score, cross-validated by problem. It is None if the timings hold only one problem."""
    _text: str

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__


def score(
    model: str, timings: Any, *, chip: PathLike | None = None, time_column: str = "time_us"
) -> Score:
    """Compare a model's picks and predicted times with measured times.

    Args:
        model: The name of a model.
        timings: A table of the model's inputs and measured times, in any form that `evaluate`
            takes. Rows whose `chip` column names another chip are left out.
        chip: The name of a bundled chip or the path of a chip file. Each model has a default.
        time_column: The column of measured times. A suffix _s, _ms, _us or _ns gives their unit.
    """
    measured = read_timings(model, timings, chip, time_column)
    predictor = Predictor(measured)
    predicted = predictor.predict()
    if len(rows_with_a_cost(measured)) < len(measured):
        warn("Rows without a cost are ranked last, but can still be their problem's fastest.")
    _warn_if_misleading(measured, predicted)
    return score_predictions(measured, predicted, predictor.ranking(predicted))


def _warn_if_misleading(timings: Timings, predicted: Array) -> None:
    calibration = timings.hardware.default.calibrations.get(timings.model.name)
    if calibration and calibration.sha256 == timings.sha256:
        warn(f"The chip was fitted to {timings.label}, so these figures are optimistic.")
    if np.array_equal(predicted, timings.times):
        warn(f"{timings.label}: these times are the model's own predictions, not measurements.")
    # This warns of rows that lie outside the ranges on which the chip was calibrated.
    Validator(ModelBinding(timings.hardware)).validated(timings.block)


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
        model: The name of a model.
        timings: A table of the model's inputs and measured times, as for `score`.
        out: The chip file to write.
        chip: The chip to start from. Its constants move only as far as the timings justify.
        time_column: The column of measured times, as for `score`.
        correction: If the model supports a learned correction, learn one as well, or keep the
            chip's when there are too few rows. False leaves the formula uncorrected.
        threads: The number of threads (default: one for each core). It does not affect the result.
        overwrite: Replace a chip file that `calibrate` wrote.
    """
    if not any(parameter.fit for parameter in find_model(model).parameters):
        raise InputError(f"the {model} model marks no constant as fittable")
    file = TextFile(out, FIRST_LINE, overwrite)
    threads = thread_count(threads)
    if file.path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"-o is {file.path}, but the name of a chip file must end in .yaml")
    measured = rows_with_a_cost(read_timings(model, timings, chip, time_column))
    _check_can_fit(measured, time_column)

    calibrator = Calibrator(measured, correction)
    fit = calibrator.run(threads)
    constants = {
        name: int(value) if measured.model.arguments[name].kind is INTEGER else value
        for name, value in fit.constants.values.items()
    }
    start = calibrator.start_constants
    changed = {name: value for name, value in constants.items() if value != start[name]}
    record = calibration_record(measured, fit)
    start_chip = measured.hardware.default
    file.write(chip_text(start_chip, file.path.stem, measured.model, changed, fit.trees, record))

    undetermined = fit.constants.undetermined
    if undetermined:
        warn(
            f"The timings cannot determine {', '.join(undetermined)}. The fit only pulls them "
            "towards the starting chip's values, so they may be far from the true ones."
        )
    if calibrator.keeps_correction:
        warn("There are too few rows to learn a correction from, so the chip's own stays.")
    return Calibration(
        path=file.path,
        validated=record["validated"],
        constants=constants,
        undetermined=undetermined,
        score=fit.score,
        _text=summary_text(file.path, measured.model, start, fit, record),
    )


def _check_can_fit(timings: Timings, time_column: str) -> None:
    model = timings.model
    if not timings.has_objective_unit:
        raise InputError(
            f"{model.name} predicts {model.objective_unit}, but {time_column} holds times; "
            f"name a column of {model.objective_unit} with --time-column"
        )
    if np.array_equal(Predictor(timings).predict(), timings.times):
        raise InputError(
            f"{timings.label}: {time_column} holds this chip's own predictions, not measurements"
        )
