"""Explains a GPU model by grouping its outputs: occupancy, the loop, memory and time."""

from typing import NamedTuple

from tilewright.cost.explain.explanation import ExplanationSection, column_table
from tilewright.cost.explain.query import Query, Results


class _OutputGroup(NamedTuple):
    """The outputs that form one section, with that section's JSON key and printed title."""

    key: str
    title: str
    outputs: tuple[str, ...]


_GROUPS = [
    _OutputGroup(
        key="occupancy",
        title="Occupancy of the streaming multiprocessors (SMs)",
        outputs=(
            "programs",
            "shared_used",
            "registers_used",
            "resident",
            "waves",
            "sm_balance",
            "padding_waste",
        ),
    ),
    _OutputGroup(
        key="steps",
        title="Predicted cycles of one step of the loop",
        outputs=(
            "steps",
            "tensor_cycles",
            "shared_cycles",
            "load_cycles",
            "vector_cycles",
            "latency_cycles",
            "step_cycles",
        ),
    ),
    _OutputGroup(
        key="memory", title="Memory traffic", outputs=("miss_share", "dram_bytes", "dram_ratio")
    ),
    _OutputGroup(
        key="formula",
        title="Predicted time before the correction",
        outputs=("sm_us", "dram_us", "formula_us", "bottleneck"),
    ),
    _OutputGroup(key="correction", title="Learned correction", outputs=("correction",)),
]


def sections(query: Query, results: Results) -> list[ExplanationSection]:
    """Return the sections that explain `gpu_matmul` or `gpu_attention`."""
    return [
        ExplanationSection(
            key=group.key,
            data={name: results[name] for name in group.outputs},
            title=group.title,
            text=column_table([query.model.results[name] for name in group.outputs], results),
            outputs=group.outputs,
        )
        for group in _GROUPS
    ]
