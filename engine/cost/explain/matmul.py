"""Explains an Ascend matmul: its jobs, buffers, pipes, timeline and bottleneck."""

from tilewright.core.text_layout import plural, table
from tilewright.cost.explain.explanation import ExplanationSection, value_text
from tilewright.cost.explain.query import Query, Results
from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.matmul.cost import feed, tile_cycles, timeline
from tilewright.models.doc_table import INDENT, doc_table, paragraph
from tilewright.models.matmul import BUFFERS, PIPE_OUTPUTS

_BUFFER_CONTENTS = {
    "l0a": "tiles of A, for the cube (the matrix unit)",
    "l0b": "tiles of B, for the cube",
    "l0c": "the cube's accumulators",
    "l1": "A and B on their way from L2 to L0",
    "ub": "the epilogue's data, in a vector core's unified buffer",
}
_PIPES = ("mte2", "mte1", "cube", "fixpipe", "vector", "stall")
"""The fields of the cycles that a tile takes, which are also their JSON keys."""
_PIPE_LEGEND = (
    "mte2 loads L1, mte1 moves data from L1 into L0, cube multiplies, fixpipe writes results out "
    "of L0C, and vector runs the epilogue. In a stall, the cube waits for fixpipe."
)


def sections(query: Query, results: Results) -> list[ExplanationSection]:
    """Return the sections that explain the `matmul` model."""
    return [
        _jobs_section(query, results),
        _buffers_section(query, results),
        _pipes_section(query),
        _timeline_section(query),
        _bottleneck_section(results),
    ]


def _jobs_section(query: Query, results: Results) -> ExplanationSection:
    problem = query.number("problem")
    blocks = query.number("blocks")
    k_loop = query.run(feed)
    cores = problem.chip.cores
    rounds = cdiv(blocks.jobs, cores)

    data = {
        "jobs": blocks.jobs,
        "rounds": rounds,
        "slice_depth": blocks.ks,
        "loads": k_loop.loads,
        "steps": k_loop.steps,
    }
    job_size = f"{blocks.core_m:,} x {blocks.core_n:,} x {blocks.ks:,}"
    alignments = f"{problem.um}, {problem.un} and {problem.uk}"
    loads = plural(k_loop.loads, "load")
    rows = [
        ("jobs", f"{blocks.jobs:,}, each of up to {job_size} (m x n x k)"),
        (
            "cores",
            f"{results['used_cores']} of {cores} work, for {plural(rounds, 'round')} of jobs",
        ),
        ("each tile", f"takes {loads} into L1 and {plural(k_loop.steps, 'cube instruction')}"),
        ("alignment", f"base_m, base_n and base_k must be multiples of {alignments}"),
        ("padding", f"wastes {results['padding_waste']:.1%} of the multiply-adds"),
    ]
    return ExplanationSection(
        key="jobs",
        data=data,
        title="Jobs: the blocks of the output that are dealt to the cores",
        text=doc_table(rows),
        outputs=["used_cores", "padding_waste"],
    )


def _buffers_section(query: Query, results: Results) -> ExplanationSection:
    data = {}
    rows = [("buffer", "used", "limit", "share", "holds")]
    for buffer in BUFFERS:
        used = results[f"{buffer}_used"]
        limit = query.value(f"{buffer}_bytes")
        data[buffer] = {"used": used, "limit": limit}
        share = f"{used / limit:.1%}"
        rows.append((buffer.upper(), f"{used:,}", f"{limit:,}", share, _BUFFER_CONTENTS[buffer]))
    return ExplanationSection(
        key="buffers",
        data=data,
        title="Buffers of one core, in bytes",
        text=doc_table(rows, right=[1, 2, 3]),
        outputs=[f"{buffer}_used" for buffer in BUFFERS],
    )


def _pipes_section(query: Query) -> ExplanationSection:
    problem = query.number("problem")
    blocks = query.number("blocks")
    busiest_core = query.number("share")
    k_loop = query.run(feed)

    data = []
    rows = [["tile size", "tiles", *_PIPES]]
    for number, height, width in busiest_core.tiles:
        if not number:
            continue
        cycles = tile_cycles(problem, blocks, k_loop, height, width)
        by_pipe = {pipe: getattr(cycles, pipe) for pipe in _PIPES}
        data.append({"number": number, "height": height, "width": width, **by_pipe})
        rows.append(
            [f"one of {height} x {width}", f"{number:,}", *map(value_text, by_pipe.values())]
        )

    sums = timeline(problem, blocks, busiest_core, k_loop).sums
    tile_count = sum(tiles["number"] for tiles in data)
    rows.append(["all tiles", f"{tile_count:,}", *(f"{getattr(sums, pipe):,}" for pipe in _PIPES)])
    text = table(rows, right=range(1, len(rows[0])), indent=INDENT)
    return ExplanationSection(
        key="tiles",
        data=data,
        title="Predicted cycles on each pipe of the busiest core",
        text=f"{text}\n{paragraph(_PIPE_LEGEND)}",
        outputs=PIPE_OUTPUTS,
    )


def _timeline_section(query: Query) -> ExplanationSection:
    phases = timeline(
        query.number("problem"), query.number("blocks"), query.number("share"), query.run(feed)
    )
    terms = [
        ("fill", phases.fill, "the first load, which nothing can overlap"),
        (
            "load",
            phases.load,
            "all the loads into L1, plus what they wait for if L1 has one buffer",
        ),
        ("math", phases.math, "the cube and its stalls, plus mte1 if L0 has one buffer"),
        ("drain", phases.last.fixpipe + phases.last.vector, "writing out the last tile"),
        ("cycles", phases.cycles, "the total: max(load, fill + the longest other pipe) + drain"),
    ]
    return ExplanationSection(
        key="timeline",
        data={name: cycles for name, cycles, _ in terms},
        title="Predicted cycles of the busiest core, with its pipes overlapped",
        text=doc_table([(name, f"{cycles:,}", doc) for name, cycles, doc in terms], right=[1]),
        outputs=["cycles"],
    )


def _bottleneck_section(results: Results) -> ExplanationSection:
    bottleneck = results["bottleneck"]
    if bottleneck == "dram":
        reason = "Moving each tensor through DRAM once takes longer than the cores' work does."
    else:
        busy_share = results[f"{bottleneck}_cycles"] / results["cycles"]
        reason = f"The {bottleneck} pipe is busy for {busy_share:.1%} of the cycles."
    return ExplanationSection(
        key="bottleneck",
        data=bottleneck,
        title=f"Bottleneck: {bottleneck}",
        text=paragraph(reason),
        outputs=["bottleneck"],
    )
