"""What one configuration is set against, so that its times can be given as ratios."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tilewright.core.kinds import INTEGER
from tilewright.core.text_layout import cell
from tilewright.core.validation_gate import Gate, is_time
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query

Results = dict[str, Any]


def baseline_of(query: Query) -> Query | None:
    """The same problem under the model's baseline tiling."""
    model, tilings = query.model, query.model.tilings
    if not (tilings and tilings.baseline):
        return None
    picks = zip(tilings.axes, query.run(tilings.baseline), strict=True)
    values = {name: model.arguments[name].kind.from_code(code) for name, code in picks}
    stated = {name: v for name, v in query.given.items() if name not in tilings.fields}
    return replace(query, given=stated | {n: values[n] for n in tilings.fields if n in values})


def tiling_text(query: Query) -> str:
    given = query.given
    return " ".join(f"{n}={cell(given[n])}" for n in query.model.tiling_fields if n in given)


def gate_for(query: Query, results: Results, evaluate: Callable[[Query], Results]) -> Gate:
    """Against the baseline tiling, or the least sizes; if that is illegal, against itself."""
    model = query.model
    timed = [o for o in (model.results[model.objective], *model.outputs) if is_time(o.unit)]
    if not timed:
        return Gate(query.validated)
    name, unit = timed[0].name, timed[0].unit
    if model.tilings and (other := baseline_of(query)):
        label = f"{model.tilings.baseline_name} ({tiling_text(other)})"
    else:
        ones = {n: 1 for n in model.required if model.arguments[n].kind is INTEGER}
        other, label = replace(query, given=query.given | ones), " ".join(f"{n}=1" for n in ones)
    reference = evaluate(other) if label else results
    if reference["status"] != "ok" or not reference[name] or not label:
        reference, label = results, "this configuration"
    return Gate(query.validated, f"{name} of {label}", reference[name], unit)


def caution_sections(query: Query, results: Results) -> list[ExplanationSection]:
    model = query.model
    row = {p.name: query.value(p.name) for p in model.parameters} | query.given | results
    cautions = list(model.tilings.cautions(row)) if model.tilings else []
    cautions += [f"{words}, so the calibration does not cover this." for words in query.uncovered]
    text = "\n".join(f"  {caution}" for caution in cautions)
    return (
        [ExplanationSection("cautions", cautions, "Cautions", text)]
        if model.tilings or cautions
        else []
    )
