"""Attention's tiles, buffers, steps and memory edges."""

from typing import Any

from tilewright.core.text_layout import plural, table
from tilewright.core.validation_gate import Gate
from tilewright.cost.explain.edges import PRODUCTS_EDGE, SOFTMAX_EDGE, edge_section
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query
from tilewright.kernels.attention.causal import masked_keys
from tilewright.kernels.attention.tiles import OUTPUT_BUFFERS, SCORE_BUFFERS, buffers

_BUFFERS = ("Q", "K", "V", f"scores ({SCORE_BUFFERS})", f"output ({OUTPUT_BUFFERS})")


def sections(query: Query, results: dict[str, Any], gate: Gate) -> list[ExplanationSection]:
    return [
        _tiles(query, results),
        _buffers(query, results),
        _steps(results, gate),
        edge_section([SOFTMAX_EDGE, PRODUCTS_EDGE], results),
        _bottleneck(query, results),
    ]


def _cut(length: int, tile: int) -> str:
    full, tail = divmod(length, tile)
    return " + ".join([f"{full:,} x {tile:,}"] * bool(full) + [f"{tail:,}"] * bool(tail))


def _tiles(query: Query, results: dict[str, Any]) -> ExplanationSection:
    problem, rows = query.number("problem"), query.number("rows")
    tile_q, tile_k, kv_len = map(query.value, ("tile_q", "tile_k", "kv_len"))
    spans, rest = divmod(rows.rows, problem.span)
    runs = [f"{plural(spans, 'run')} of {_cut(problem.span, tile_q)}"] * bool(spans)
    runs += [f"1 run of {_cut(rest, tile_q)}"] * bool(rest)
    data = {"row_tiles": rows.tiles, "key_tiles": results["k_tiles"], "masked_share": 0.0}
    lines = [
        ("rows", f"{rows.rows:,} on each of {problem.chip.cores} cores: {', and '.join(runs)}"),
        ("keys", f"{kv_len:,}: {_cut(kv_len, tile_k)}"),
        ("padding", f"{results['padding_waste']:.1%} of the matrix unit's multiply-adds"),
    ]
    if problem.causal:
        height = min(tile_q, rows.rows)
        masked = masked_keys(problem, height, tile_k).tiles
        every = -(-problem.q_len // height) * results["k_tiles"]
        data["masked_share"] = masked / every
        lines.append(("mask", f"spares {masked:,} of a head's {plural(every, 'tile')}"))
    itemised = ("rows_per_core", "padding_waste")
    return ExplanationSection("tiles", data, "Tiles", table(lines, indent="  "), itemised)


def _buffers(query: Query, results: dict[str, Any]) -> ExplanationSection:
    sizes = buffers(1, query.number("problem"), query.value("tile_q"), query.value("tile_k"))
    used, budget = results["sram_bytes"], results["sram_budget"]
    verdict = f"fits, with {budget - used:,} to spare"
    if not results["fits"]:
        verdict = f"DOES NOT FIT: {used - budget:,} too many. A search never returns this tile"
    rows = [(name, f"{size:,}", "") for name, size in zip(_BUFFERS, sizes, strict=True)]
    rows += [("total", f"{used:,}", ""), ("budget", f"{budget:,}", verdict)]
    data = dict(zip(("q", "k", "v", "scores", "output"), sizes, strict=True))
    title, itemised = "Local memory of one core, in bytes", ("sram_bytes", "sram_budget", "fits")
    return ExplanationSection("buffers", data, title, table(rows, [1], "  "), itemised)


def _steps(results: dict[str, Any], gate: Gate) -> ExplanationSection:
    steps = [
        ("QK^T", "qk_cycles", "cycles", "qk_us"),
        ("softmax", "vec_theo", "operations", "softmax_us"),
        ("PV", "pv_cycles", "cycles", "pv_us"),
    ]
    shares = {name: results[time] / results["compute_us"] for name, _, _, time in steps}
    rows = [
        (name, f"{results[count]:,}", unit, gate.cell(results[time], "us"), f"{shares[name]:.1%}")
        for name, count, unit, time in steps
    ]
    header = ("step", "count", "", f"time ({gate.unit('us')})", "share")
    data = [{"name": name, "share": share} for name, share in shares.items()]
    itemised = [name for _, count, _, time in steps for name in (count, time)]
    text = table([header, *rows], (1, 3, 4), "  ")
    return ExplanationSection("steps", data, "Steps of one core, in series", text, itemised)


def _bottleneck(query: Query, results: dict[str, Any]) -> ExplanationSection:
    ratio, hidden = results["dram_us"] / results["compute_us"], query.value("overlap")
    text = (
        f"  {results['bottleneck']}: DRAM traffic takes {ratio:.1%} of the compute time, "
        f"and {hidden:.0%} of the shorter is hidden"
    )
    return ExplanationSection(
        "bottleneck", results["bottleneck"], "Bottleneck", text, ["bottleneck"]
    )
