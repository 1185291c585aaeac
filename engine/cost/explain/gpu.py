"""A GPU kernel's occupancy, one step of its loop, and the formula apart from its correction."""

from typing import Any

from tilewright.core.text_layout import table
from tilewright.core.validation_gate import Gate
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query

_GROUPS = {
    "Occupancy": "programs shared_used registers_used resident waves sm_balance padding_waste",
    "Steps": "steps tensor_cycles shared_cycles load_cycles vector_cycles "
    "latency_cycles step_cycles",
    "Memory": "miss_share dram_bytes dram_ratio",
    "Formula": "sm_us dram_us formula_us bottleneck",
    "Learned correction": "correction",
}


def sections(query: Query, results: dict[str, Any], gate: Gate) -> list[ExplanationSection]:
    def line(name: str) -> tuple[str, ...]:
        output, value = query.model.results[name], results[name]
        is_plain = isinstance(value, float) and not gate.hides(output.unit)
        text = (
            f"{value:,.{0 if value >= 1000 else 3}f}" if is_plain else gate.cell(value, output.unit)
        )
        return name, text, gate.unit(output.unit), output.doc

    def section(title: str, names: list[str]) -> ExplanationSection:
        data, text = {name: results[name] for name in names}, table(map(line, names), [1], "  ")
        return ExplanationSection(title.lower().split()[-1], data, title, text, names)

    return [section(title, names.split()) for title, names in _GROUPS.items()]
