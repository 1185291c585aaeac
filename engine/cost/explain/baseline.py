"""Finds the baseline that a configuration is compared with, and the cautions that apply to it."""

from collections.abc import Callable
from dataclasses import replace

from tilewright.core.kinds import INTEGER
from tilewright.core.validation_gate import Gate
from tilewright.cost.explain.explanation import SELF_REFERENCE, ExplanationSection, main_time
from tilewright.cost.explain.query import Query, Results, settings_text
from tilewright.models.doc_table import paragraph


def baseline_of(query: Query) -> Query | None:
    """Return the same problem under the model's baseline tiling, if the model declares one."""
    model = query.model
    tilings = model.tilings
    if not (tilings and tilings.baseline):
        return None
    codes = dict(zip(tilings.axes, query.run(tilings.baseline), strict=True))
    values = {name: value for name, value in query.given.items() if name not in tilings.fields}
    for name in tilings.fields:
        if name in codes:
            values[name] = model.arguments[name].kind.from_code(codes[name])
    return replace(query, given=values)


def gate_for(query: Query, results: Results, evaluate: Callable[[Query], Results]) -> Gate:
    """Return the gate that gives the query's times as ratios to those of a reference.

    The reference is the baseline tiling or, in a model without one, the configuration with every
    size set to 1. If the reference is illegal, the query is compared with itself.
    """
    time = main_time(query.model)
    if time is None:
        return Gate(query.validated)

    reference, description = _find_reference(query)
    reference_results = evaluate(reference) if description else results
    is_usable = reference_results["status"] == "ok" and reference_results[time.name]
    if not (description and is_usable):
        reference_results = results
        description = SELF_REFERENCE
    label = f"{time.name} of {description}"
    return Gate(query.validated, label, reference_results[time.name], time.unit)


def _find_reference(query: Query) -> tuple[Query, str]:
    """Return the reference and its description, which is empty if there is no size to set to 1."""
    model = query.model
    baseline = baseline_of(query)
    if model.tilings and baseline:
        tiling = {
            name: value for name, value in baseline.given.items() if name in model.tiling_fields
        }
        return baseline, f"{model.tilings.baseline_name} ({settings_text(tiling)})"
    unit_sizes = {name: 1 for name in model.required if model.arguments[name].kind is INTEGER}
    return replace(query, given=query.given | unit_sizes), settings_text(unit_sizes)


def caution_sections(query: Query, results: Results) -> list[ExplanationSection]:
    """Return the section of cautions, or no section if the model has none to give.

    A model with tilings always gets the section, so that its JSON always has the key.
    """
    model = query.model
    cautions: list[str] = []
    if model.tilings:
        parameters = {parameter.name: query.value(parameter.name) for parameter in model.parameters}
        cautions += model.tilings.cautions(parameters | query.given | results)
    cautions += [
        f"{gap}, so the calibration does not cover this." for gap in query.calibration_gaps
    ]
    if not (model.tilings or cautions):
        return []
    text = "\n".join(paragraph(caution) for caution in cautions)
    return [ExplanationSection(key="cautions", data=cautions, title="Cautions", text=text)]
