"""Explains a softmax: the operations of each step, what padding wastes, and the bottleneck."""

from typing import NamedTuple

from tilewright.core.text_layout import table
from tilewright.cost.explain.edges import SOFTMAX_EDGE, edge_section
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query, Results
from tilewright.kernels.arithmetic import align_up
from tilewright.kernels.softmax import STEPS
from tilewright.models.doc_table import INDENT, doc_table, paragraph


class _PaddedBlock(NamedTuple):
    """The size of a block of scores once it is padded to fill the vector unit."""

    rows: int
    columns: int


def sections(query: Query, results: Results) -> list[ExplanationSection]:
    """Return the sections that explain the `softmax` model."""
    vector_unit = query.number("unit")
    block = _PaddedBlock(
        rows=align_up(query.value("q"), vector_unit.lanes),
        columns=align_up(query.value("k"), vector_unit.eu_block),
    )
    return [
        _steps_section(results, block),
        _padding_section(query, results, block),
        edge_section([SOFTMAX_EDGE], results),
        _bottleneck_section(results),
    ]


def _steps_section(results: Results, block: _PaddedBlock) -> ExplanationSection:
    data = []
    rows = [("step", "runs once per", "operations per run", "operations", "share")]
    for step in STEPS:
        runs = block.rows * block.columns if step.per == "element" else block.rows
        issued = step.operations * runs
        share = issued / results["vec_theo"]
        data.append(
            {
                "name": step.name,
                "per": step.per,
                "operations": step.operations,
                "issued": issued,
                "share": share,
            }
        )
        rows.append((step.name, step.per, str(step.operations), f"{issued:,}", f"{share:.1%}"))
    return ExplanationSection(
        key="steps",
        data=data,
        title="Vector operations for one padded block",
        text=table(rows, right=[2, 3, 4], indent=INDENT),
    )


def _padding_section(query: Query, results: Results, block: _PaddedBlock) -> ExplanationSection:
    vector_unit = query.number("unit")
    issued = results["vec_theo"]
    wasted = issued - results["vec_real"]
    data = {
        "padded_q": block.rows,
        "padded_k": block.columns,
        "eu_block": vector_unit.eu_block,
        "wasted_operations": wasted,
        "waste": wasted / issued,
    }
    rows = [
        (
            "rows",
            f"{query.value('q'):,} padded to {block.rows:,}, a multiple of the "
            f"{vector_unit.lanes} lanes",
        ),
        (
            "columns",
            f"{query.value('k'):,} padded to {block.columns:,}, a multiple of the "
            f"{vector_unit.eu_block} elements that a lane takes at once",
        ),
        ("waste", f"{wasted:,} of the {issued:,} operations ({wasted / issued:.1%})"),
    ]
    return ExplanationSection(key="padding", data=data, title="Padding", text=doc_table(rows))


def _bottleneck_section(results: Results) -> ExplanationSection:
    vector_share = results["t_vec_us"] / results["t_softmax_us"]
    bottleneck = "vector" if vector_share >= 0.5 else "lmem"
    text = paragraph(
        f"The vector unit takes {vector_share:.1%} of the time, "
        "and traffic to local memory (LMEM) takes the rest."
    )
    return ExplanationSection(
        key="bottleneck", data=bottleneck, title=f"Bottleneck: {bottleneck}", text=text
    )
