"""Describes a finished calibration, both for the chip file and for the user."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.core.kinds import SHAPE
from tilewright.core.text_layout import plural, printable, table
from tilewright.cost.calibrate.fitting import MIN_PROBLEMS, CalibrationFit
from tilewright.cost.calibrate.scoring import METRICS, metric_cells
from tilewright.cost.calibrate.timings import Timings
from tilewright.models.binding import ModelBinding
from tilewright.models.declaration import Input, Model
from tilewright.models.validation import labels_of

MAX_VALIDATED_ERROR = 0.10
"""The largest cross-validated median error with which a chip counts as validated."""


def calibration_record(timings: Timings, fit: CalibrationFit) -> dict[str, Any]:
    """Return the model's entry for the `calibrations` of a chip file."""
    figures = fit.score.figures() if fit.score else {}
    known_figures = {name: value for name, value in figures.items() if value is not None}
    is_accurate = known_figures.get("median_error", np.inf) <= MAX_VALIDATED_ERROR
    return {
        "validated": is_accurate and timings.family_count >= MIN_PROBLEMS,
        "data": f"{plural(len(timings), 'timing')} in {Path(timings.label).name}",
        "sha256": timings.sha256,
        "rows": len(timings),
        "problems": timings.family_count,
        **_covered_inputs(timings),
        "cross_validated": {name: round(value, 4) for name, value in known_figures.items()},
        "undetermined": fit.constants.undetermined,
    }


def _covered_inputs(timings: Timings) -> dict[str, Any]:
    """Return the range of each number, and the values of each label, that the timings cover."""
    binding = ModelBinding(timings.hardware)
    block = timings.block
    ranges = {}
    labels = {}
    for name, column in timings.model.settable.items():
        if column.kind is SHAPE or not (name in block.columns or isinstance(column, Input)):
            continue
        values = binding.any_values(column, block, binding.slots(block))
        if all_labels := labels_of(column):
            labels[name] = [all_labels[int(code)] for code in np.unique(values)]
        elif name in block.columns or not (isinstance(column, Input) and column.like):
            sizes = np.maximum(values, 0)
            ranges[name] = [sizes.min().item(), sizes.max().item()]
    return {"ranges": ranges, "labels": labels}


def summary_text(
    path: Path,
    model: Model,
    start_constants: Mapping[str, float],
    fit: CalibrationFit,
    record: Mapping[str, Any],
) -> str:
    """Return the old and new constants, the cross-validated score and the verdict."""
    rows = [("constant", "was", "fitted", "unit", "")]
    for name, value in fit.constants.values.items():
        note = "undetermined" if name in fit.constants.undetermined else ""
        unit = model.arguments[name].unit
        rows.append((name, f"{start_constants[name]:g}", f"{value:g}", unit, note))
    problems = plural(record["problems"], "problem")
    parts = [
        printable(f"Wrote {path}, from {record['data']}, of {problems}"),
        table(rows, right=(1, 2), indent="  "),
    ]
    if fit.score:
        cells = metric_cells(fit.score.figures())
        scores = table([METRICS, cells], right=range(len(METRICS)), indent="  ")
        parts.append(f"On problems that were left out in turn\n{scores}")
    if fit.uncorrected_error is not None:
        parts.append(
            f"Without its learned correction, the median error is {fit.uncorrected_error:.1%}."
        )
    if record["validated"]:
        parts.append(f"For {model.name}, the chip is validated.")
    else:
        parts.append(
            f"For {model.name}, the chip stays unvalidated: that takes {MIN_PROBLEMS} problems and "
            f"a median error of at most {MAX_VALIDATED_ERROR:.0%}."
        )
    return "\n\n".join(parts)
