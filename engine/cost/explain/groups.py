"""Explains a model by grouping its outputs under titles, such as occupancy, memory and time."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.cost.explain.explanation import ExplanationSection, column_table
from tilewright.cost.explain.query import Query, Results


class OutputGroup(NamedTuple):
    """The outputs that form one section, with that section's JSON key and printed title."""

    key: str
    title: str
    outputs: str
    """The names of the outputs, separated by spaces."""


_CORRECTION = OutputGroup("correction", "Learned correction", "correction")
_BEFORE_CORRECTION = "Predicted time before the correction"
TRITON = [
    OutputGroup(
        "occupancy",
        "Occupancy of the streaming multiprocessors (SMs)",
        "programs shared_used registers_used resident waves sm_balance padding_waste",
    ),
    OutputGroup(
        "steps",
        "Predicted cycles of one step of the loop",
        "steps tensor_cycles shared_cycles load_cycles vector_cycles latency_cycles step_cycles",
    ),
    OutputGroup("memory", "Memory traffic", "miss_share dram_bytes dram_ratio"),
    OutputGroup("formula", _BEFORE_CORRECTION, "sm_us dram_us formula_us bottleneck"),
    _CORRECTION,
]
LIBRARY = [
    OutputGroup("occupancy", "Occupancy of the streaming multiprocessors", "waves wave_balance"),
    OutputGroup("memory", "Memory traffic", "dram_bytes dram_ratio"),
    OutputGroup("formula", _BEFORE_CORRECTION, "sm_us dram_us overhead_us formula_us bottleneck"),
    _CORRECTION,
]
ASCEND_ATTENTION = [
    OutputGroup("buffers", "Buffers of one core", "l1_used ub_used"),
    OutputGroup(
        "pipes",
        "Predicted cycles of each pipe in one step",
        "mte2_cycles mte1_cycles cube_cycles fixpipe_cycles vector_cycles contention_cycles",
    ),
    OutputGroup(
        "time", "The whole kernel", "used_cores steps cycles dram_bytes dram_us bottleneck"
    ),
]
TPU_MATMUL = [
    OutputGroup("buffers", "Local memory of one core", "sram_bytes sram_budget"),
    OutputGroup("compute", "The matrix units", "used_cores tiu_cycles padding_waste compute_us"),
    OutputGroup("memory", "Memory traffic", "dram_bytes dram_us bottleneck"),
]
TILED_BROADCAST = [
    OutputGroup("tiles", "Tiles", "ub_used tiles used_cores tiles_per_core loads"),
    OutputGroup("leaves", "Code paths", "branch tail_branch"),
    OutputGroup(
        "pipes", "Predicted cycles of each pipe", "mte2_cycles vector_cycles mte3_cycles bottleneck"
    ),
]


def sections(
    groups: Sequence[OutputGroup], query: Query, results: Results
) -> list[ExplanationSection]:
    return [_section(group, query, results) for group in groups]


def _section(group: OutputGroup, query: Query, results: Results) -> ExplanationSection:
    names = group.outputs.split()
    return ExplanationSection(
        key=group.key,
        data={name: results[name] for name in names},
        title=group.title,
        text=column_table([query.model.results[name] for name in names], results),
        outputs=names,
    )
