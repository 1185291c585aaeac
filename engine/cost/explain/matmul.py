"""Matmul's jobs, buffers, pipes and timeline."""

from typing import Any

from tilewright.core.text_layout import plural, table
from tilewright.core.validation_gate import Gate
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query
from tilewright.kernels.matmul.cost import BOTTLENECKS, Cycles, feed, tile_cycles, timeline

BUFFERS = ("l0a", "l0b", "l0c", "l1", "ub")


def sections(query: Query, results: dict[str, Any], gate: Gate) -> list[ExplanationSection]:
    return [
        _jobs(query, results),
        _buffers(query, results),
        _pipes(query),
        _timeline(query),
        _bottleneck(results),
    ]


def _jobs(query: Query, results: dict[str, Any]) -> ExplanationSection:
    problem, blocks = query.number("problem"), query.number("blocks")
    fed, cores = query.run(feed), problem.chip.cores
    rounds = -(-blocks.jobs // cores)
    data = {"jobs": blocks.jobs, "rounds": rounds, "slice_depth": blocks.ks}
    data |= {"loads": fed.loads, "steps": fed.steps}
    lines = [
        ("units", f"base_m {problem.um}, base_n {problem.un}, base_k {problem.uk}"),
        ("jobs", f"{blocks.jobs:,} of up to {blocks.core_m:,} x {blocks.core_n:,} x {blocks.ks:,}"),
        ("cores", f"{results['used_cores']} of {cores}, for {plural(rounds, 'round')}"),
        ("a tile", f"{plural(fed.loads, 'load')} into L1, {plural(fed.steps, 'step')} of the cube"),
        ("padding", f"{results['padding_waste']:.1%} of the cube's multiply-adds"),
    ]
    return ExplanationSection(
        "jobs", data, "Jobs", table(lines, indent="  "), ("used_cores", "padding_waste")
    )


def _buffers(query: Query, results: dict[str, Any]) -> ExplanationSection:
    data = {b: {"used": results[f"{b}_used"], "limit": query.value(f"{b}_bytes")} for b in BUFFERS}
    rows = [
        (name.upper(), f"{b['used']:,}", f"{b['limit']:,}", f"{b['used'] / b['limit']:.1%}")
        for name, b in data.items()
    ]
    text = table([("buffer", "used", "limit", "share"), *rows], (1, 2, 3), "  ")
    return ExplanationSection(
        "buffers", data, "Buffers, in bytes", text, [f"{b}_used" for b in BUFFERS]
    )


def _pipes(query: Query) -> ExplanationSection:
    problem, blocks, share = map(query.number, ("problem", "blocks", "share"))
    fed = query.run(feed)
    data = [
        tiles._asdict() | tile_cycles(problem, blocks, fed, tiles.height, tiles.width)._asdict()
        for tiles in share.tiles
        if tiles.number
    ]
    rows = [
        (f"{t['number']:,} of {t['height']} x {t['width']}", *(f"{t[p]:,}" for p in Cycles._fields))
        for t in data
    ]
    sums = timeline(problem, blocks, share, fed).sums
    rows.append(("sum", *(f"{cycles:,}" for cycles in sums)))
    text = table([("tiles", *Cycles._fields), *rows], range(1, 7), "  ")
    itemised = [f"{pipe}_cycles" for pipe in BOTTLENECKS[:5]]
    return ExplanationSection(
        "tiles", data, "Cycles of the busiest core, for each tile", text, itemised
    )


def _timeline(query: Query) -> ExplanationSection:
    problem, blocks, share = map(query.number, ("problem", "blocks", "share"))
    spent = timeline(problem, blocks, share, query.run(feed))
    parts = [
        ("fill", spent.fill, "the first load, which nothing hides"),
        ("load", spent.load, "MTE2, and what a single L1 buffer puts in series with it"),
        ("math", spent.math, "the cube, its stalls, and MTE1 if L0 has one buffer"),
        ("drain", spent.last.fixpipe + spent.last.vector, "writing the last tile"),
        ("cycles", spent.cycles, "max(load, fill + the longest other pipe) + drain"),
    ]
    text = table([(name, f"{cycles:,}", doc) for name, cycles, doc in parts], [1], "  ")
    return ExplanationSection(
        "timeline", {name: n for name, n, _ in parts}, "Timeline", text, ["cycles"]
    )


def _bottleneck(results: dict[str, Any]) -> ExplanationSection:
    limit = results["bottleneck"]
    text = "  dram: moving each tensor once takes longer than the cores do"
    if limit != "dram":
        busy = results[f"{limit}_cycles"] / results["cycles"]
        text = f"  {limit}: busy for {busy:.1%} of the cycles"
    return ExplanationSection("bottleneck", limit, "Bottleneck", text, ["bottleneck"])
