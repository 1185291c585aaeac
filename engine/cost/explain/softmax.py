"""Softmax's step table, and what its padding wastes."""

from typing import Any

from tilewright.core.text_layout import table
from tilewright.core.validation_gate import Gate
from tilewright.cost.explain.edges import SOFTMAX_EDGE, edge_section
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query
from tilewright.kernels.arithmetic import align_up
from tilewright.kernels.softmax import STEPS


def sections(query: Query, results: dict[str, Any], gate: Gate) -> list[ExplanationSection]:
    unit = query.number("unit")
    q, k = query.value("q"), query.value("k")
    rows, columns = align_up(q, unit.lanes), align_up(k, unit.eu_block)
    total = results["vec_theo"]
    steps: list[dict[str, Any]] = []
    for step in STEPS:
        issued = step.operations * rows * (columns if step.per == "element" else 1)
        steps.append(step._asdict() | {"issued": issued, "share": issued / total})
    cells = [
        (s["name"], s["per"], str(s["operations"]), f"{s['issued']:,}", f"{s['share']:.1%}")
        for s in steps
    ]
    header = ("step", "runs once per", "operations", "issued", "share")

    wasted = total - results["vec_real"]
    padding = {"padded_q": rows, "padded_k": columns, "eu_block": unit.eu_block}
    lines = [
        ("rows", f"{q:,} -> {rows:,}, a multiple of the {unit.lanes} lanes"),
        ("columns", f"{k:,} -> {columns:,}, a multiple of eu_block = {unit.eu_block}"),
        ("waste", f"{wasted:,} of {total:,} operations ({wasted / total:.1%})"),
    ]
    waste = {"wasted_operations": wasted, "waste": wasted / total}
    vector_share = results["t_vec_us"] / results["t_softmax_us"]
    limit = "vector" if vector_share >= 0.5 else "lmem"
    split = f"  {limit}: the vector unit takes {vector_share:.1%} of the time, and LMEM the rest"
    return [
        ExplanationSection(
            "steps", steps, "Steps, for one padded block", table([header, *cells], (2, 3, 4), "  ")
        ),
        ExplanationSection("padding", padding | waste, "Padding", table(lines, indent="  ")),
        edge_section([SOFTMAX_EDGE], results),
        ExplanationSection("bottleneck", limit, "Bottleneck", split),
    ]
