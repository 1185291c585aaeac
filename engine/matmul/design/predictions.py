"""The report's sections on the predicted cost of each tiling, and on the tilings not taken."""

from collections.abc import Iterator, Mapping
from typing import Any

from tilewright.cost.explain.api import evaluate
from tilewright.cost.explain.baseline import baseline_of, caution_sections, gate_for
from tilewright.cost.explain.query import Query, Results
from tilewright.kernels.matmul.cost import BOTTLENECKS
from tilewright.matmul.design import markdown as md
from tilewright.matmul.design.choices import TilingChoice, tiling_of
from tilewright.matmul.design.notation import shape_text, tiling_text
from tilewright.matmul.design.routing import Routing
from tilewright.models.matmul import MATMUL

_PIPE_CYCLES = [f"{pipe}_cycles" for pipe in BOTTLENECKS if pipe != "dram"]
_REPORTED_OUTPUTS = [*_PIPE_CYCLES, "cycles", "dram_us", "total_us", "bottleneck"]
_KNOWN_ERROR = "Against published timings the model's median error is 8% to 13%, and its worst 40%."


def predicted_cost_section(routing: Routing) -> Iterator[str]:
    notes = [_KNOWN_ERROR]
    for name, choice in routing.choices.items():
        results = evaluate(choice.query)
        yield from _comparison_with_baseline(name, choice, results)
        for caution in caution_sections(choice.query, results):
            notes.extend(caution.data)
    notes.extend(f"{step.id} is not costed." for step in routing.uncosted_steps)
    distinct_notes = dict.fromkeys(notes)
    yield md.bullets(distinct_notes)


def _comparison_with_baseline(name: str, choice: TilingChoice, results: Results) -> Iterator[str]:
    baseline = baseline_of(choice.query)
    assert baseline
    compared = (results, evaluate(baseline))
    # The gate shows times as ratios unless the model has been validated on this chip.
    gate = gate_for(choice.query, results, evaluate)
    rows = []
    for output in _REPORTED_OUTPUTS:
        unit = MATMUL.results[output].unit
        values = [each[output] for each in compared]
        cells = [value if type(value) is int else gate.cell(value, unit) for value in values]
        rows.append((md.code(gate.heading(output, unit)), *cells))
    title = f"Predicted at {shape_text(choice.region.largest)}"
    yield md.table((title, name, "Vendor-style baseline"), rows)
    yield md.text(gate.closing())


def tilings_not_taken_section(routing: Routing) -> Iterator[str]:
    yield _alternatives_table(routing)
    yield _illegal_neighbours_table(routing)


def _alternatives_table(routing: Routing) -> str:
    rows = []
    for name, choice in routing.choices.items():
        for alternative in choice.alternatives:
            slowdown = alternative["total_us"] / choice.row["total_us"] - 1
            if slowdown:
                reason = f"predicted {100 * slowdown:.2g}% slower"
            else:
                reason = "the same predicted time, but ranked lower by cycles, L1 use or order"
            rows.append((name, tiling_text(tiling_of(alternative)), reason))
    return md.table(("For", "Legal alternative", "Why not preferred"), rows)


def _illegal_neighbours_table(routing: Routing) -> str:
    """Return the ways of enlarging each preferred tiling that would break a rule."""
    rows = []
    for name, choice in routing.choices.items():
        for change in _enlargements(choice.tiling):
            query = choice.request.query(choice.region.largest, choice.tiling | change)
            results = evaluate(query)
            if results["status"] != "ok":
                words = " ".join(f"{field}={value}" for field, value in change.items())
                reason = _rejection_reason(query, results)
                rows.append((name, md.code(words), md.code(results["status"]), reason))
    return md.table(("From", "Rejected candidate", "Status", "Reason"), rows)


def _enlargements(tiling: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the changes that a reader might try first, each as the fields that it sets."""

    def doubled(*fields: str) -> dict[str, Any]:
        return {field: 2 * tiling[field] for field in fields}

    return [
        doubled("base_m", "core_m"),
        doubled("base_n", "core_n"),
        doubled("base_k", "k_l1"),
        doubled("k_l1"),
        {"l0c_buffers": 2},
        doubled("split_k"),
        {"full_load": "a"},
        {"full_load": "b"},
    ]


def _rejection_reason(query: Query, results: Results) -> str:
    """Return by how much a buffer overflows, or else the description of the broken rule."""
    status = results["status"]
    overrun = MATMUL.overrun(status, lambda name: results.get(name) or query.value(name))
    return overrun or MATMUL.statuses[status]
