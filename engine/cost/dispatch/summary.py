"""Formats the summary of `dispatch`."""

import math

import numpy as np

from tilewright.core.text_layout import cell, plural, printable, table
from tilewright.cost.dispatch.choice import Choice, Loss
from tilewright.cost.dispatch.emitting import Emitted
from tilewright.models.doc_table import INDENT


def summary_text(choice: Choice, emitted: Emitted | None) -> str:
    problems = choice.problems
    title = (
        f"{problems.model.name} on {problems.chip_names}: "
        f"{plural(len(choice.kernels), 'kernel')} for {plural(len(problems), 'problem')}"
    )
    curve = [("kernels", "loss", "speed kept", "worst slowdown")]
    curve += [(str(loss.kernels), *_loss_cells(loss)) for loss in choice.curve]
    notes = ["The loss is the mean log of a problem's time over its best time."]
    if math.isinf(choice.curve[0].mean):
        notes.append("A dash means that so few kernels leave some problem without one.")
    if emitted and emitted.picks is not None:
        notes.append(_code_note(emitted.description, choice.loss_of(emitted.picks)))
    notes.append(f"Times are {choice.basis}.")
    parts = [
        printable(title),
        _kernels_table(choice),
        table(curve, right=range(4), indent=INDENT),
        "\n".join(notes),
    ]
    return "\n\n".join(parts)


def _kernels_table(choice: Choice) -> str:
    rows = [["kernel", *choice.kernels[0], "problems", "weight"]]
    for number, kernel in enumerate(choice.kernels):
        is_served = choice.picks == number
        weight = choice.problems.weights[is_served].sum()
        served = [f"{np.count_nonzero(is_served):,}", f"{weight:.1%}"]
        rows.append([str(number), *map(cell, kernel.values()), *served])
    return table(rows, right=range(len(rows[0])), indent=INDENT)


def _loss_cells(loss: Loss) -> tuple[str, str, str]:
    if math.isinf(loss.mean):
        return "-", "-", "-"
    return f"{loss.mean:.4f}", f"{math.exp(-loss.mean):.3f}", f"{math.exp(loss.worst):.2f}x"


def _code_note(description: str, loss: Loss) -> str:
    if math.isinf(loss.mean):
        return (
            f"{description} gives some problem a tiling that has no time, so its loss is unknown."
        )
    mean, kept, worst = _loss_cells(loss)
    return f"{description} has a loss of {mean} (speed kept {kept}, worst slowdown {worst})."
