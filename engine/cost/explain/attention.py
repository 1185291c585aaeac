"""Explains an attention kernel: its tiles, buffers, steps, memory traffic and bottleneck."""

from typing import NamedTuple

from tilewright.core.text_layout import plural, table
from tilewright.cost.explain.edges import PRODUCTS_EDGE, SOFTMAX_EDGE, edge_section
from tilewright.cost.explain.explanation import ExplanationSection, value_text
from tilewright.cost.explain.query import Query, Results
from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.attention.causal import masked_keys
from tilewright.kernels.attention.tiles import OUTPUT_BUFFERS, SCORE_BUFFERS, buffers
from tilewright.models.doc_table import INDENT, doc_table, paragraph

_BUFFER_LABELS = {
    "q": "Q",
    "k": "K",
    "v": "V",
    "scores": f"{SCORE_BUFFERS} score buffers",
    "output": f"{OUTPUT_BUFFERS} output buffers",
}
"""The JSON key and the printed label of each buffer, in the order that `buffers` returns them."""


class _AttentionStep(NamedTuple):
    """One of the three steps, with the names of the outputs that give its work and its time."""

    name: str
    work_output: str
    time_output: str


_STEPS = [
    _AttentionStep("QK^T", work_output="qk_cycles", time_output="qk_us"),
    _AttentionStep("softmax", work_output="vec_theo", time_output="softmax_us"),
    _AttentionStep("PV", work_output="pv_cycles", time_output="pv_us"),
]


def sections(query: Query, results: Results) -> list[ExplanationSection]:
    """Return the sections that explain the `attention` model."""
    return [
        _tiles_section(query, results),
        _buffers_section(query, results),
        _steps_section(query, results),
        edge_section([SOFTMAX_EDGE, PRODUCTS_EDGE], results),
        _bottleneck_section(query, results),
    ]


def _describe_cut(length: int, tile: int) -> str:
    """Describe how a length is cut into tiles, as in "3 tiles of 320 and 1 tile of 40"."""
    full_tiles, tail = divmod(length, tile)
    parts = []
    if full_tiles:
        parts.append(f"{plural(full_tiles, 'tile')} of {tile:,}")
    if tail:
        parts.append(f"1 tile of {tail:,}")
    return " and ".join(parts)


def _describe_row_cut(rows: int, run_length: int, tile_q: int) -> str:
    """Describe how a core's rows are cut. No tile crosses a *run* of rows that share a K and V."""
    full_runs, remainder = divmod(rows, run_length)
    if rows <= run_length:
        return _describe_cut(rows, tile_q)
    text = (
        f"{plural(full_runs, 'run')} of {plural(run_length, 'row')} with one K and V "
        f"({_describe_cut(run_length, tile_q)} in each)"
    )
    if remainder:
        text += f", and then {_describe_cut(remainder, tile_q)}"
    return text


def _tiles_section(query: Query, results: Results) -> ExplanationSection:
    problem = query.number("problem")
    core_rows = query.number("rows")
    tile_q = query.value("tile_q")
    tile_k = query.value("tile_k")
    kv_len = query.value("kv_len")

    row_cut = _describe_row_cut(core_rows.rows, problem.span, tile_q)
    cores = plural(problem.chip.cores, "core")
    rows = [
        ("queries", f"{core_rows.rows:,} on each of {cores}, cut into {row_cut}"),
        ("keys", f"{kv_len:,}, cut into {_describe_cut(kv_len, tile_k)}"),
        ("padding", f"wastes {results['padding_waste']:.1%} of the matrix unit's multiply-adds"),
    ]

    masked_share = 0.0
    if problem.causal:
        tile_height = min(tile_q, core_rows.rows)
        masked_tiles = masked_keys(problem, tile_height, tile_k).tiles
        tiles_per_head = cdiv(problem.q_len, tile_height) * results["k_tiles"]
        masked_share = masked_tiles / tiles_per_head
        rows.append(
            ("mask", f"skips {masked_tiles:,} of each head's {plural(tiles_per_head, 'tile')}")
        )
    return ExplanationSection(
        key="tiles",
        data={
            "row_tiles": core_rows.tiles,
            "key_tiles": results["k_tiles"],
            "masked_share": masked_share,
        },
        title="Tiles",
        text=doc_table(rows),
        outputs=["rows_per_core", "padding_waste"],
    )


def _buffers_section(query: Query, results: Results) -> ExplanationSection:
    sizes = buffers(1, query.number("problem"), query.value("tile_q"), query.value("tile_k"))
    data = dict(zip(_BUFFER_LABELS, sizes, strict=True))
    used = results["sram_bytes"]
    budget = results["sram_budget"]
    if results["fits"]:
        verdict = f"The tile fits, with {budget - used:,} bytes to spare."
    else:
        verdict = f"The tile DOES NOT FIT: {used - budget:,} too many. `best` never returns it."

    rows = [(label, f"{data[key]:,}") for key, label in _BUFFER_LABELS.items()]
    rows.append(("total", f"{used:,}"))
    rows.append(("budget", f"{budget:,}"))
    return ExplanationSection(
        key="buffers",
        data=data,
        title="Local memory of one core, in bytes",
        text=f"{table(rows, right=[1], indent=INDENT)}\n{paragraph(verdict)}",
        outputs=["sram_bytes", "sram_budget", "fits"],
    )


def _steps_section(query: Query, results: Results) -> ExplanationSection:
    data = []
    rows = [("step", "work", "", "predicted time", "share")]
    outputs = []
    for step in _STEPS:
        work = results[step.work_output]
        work_unit = query.model.results[step.work_output].unit
        time_us = results[step.time_output]
        share = time_us / results["compute_us"]
        data.append({"name": step.name, "share": share})
        rows.append(
            (step.name, f"{work:,}", work_unit, f"{value_text(time_us)} us", f"{share:.1%}")
        )
        outputs += [step.work_output, step.time_output]
    return ExplanationSection(
        key="steps",
        data=data,
        title="Steps on one core, which run in series",
        text=table(rows, right=[1, 3, 4], indent=INDENT),
        outputs=outputs,
    )


def _bottleneck_section(query: Query, results: Results) -> ExplanationSection:
    text = paragraph(
        f"The three steps are predicted to take {value_text(results['compute_us'])} us, and the "
        f"DRAM traffic {value_text(results['dram_us'])} us. The longer of the two hides "
        f"{query.value('overlap'):.0%} of the shorter."
    )
    return ExplanationSection(
        key="bottleneck",
        data=results["bottleneck"],
        title=f"Bottleneck: {results['bottleneck']}",
        text=text,
        outputs=["bottleneck", "compute_us", "dram_us"],
    )
