"""The report's core and UB splits, TilingData, predictions, and the tilings not taken."""

from collections.abc import Callable, Iterator
from typing import Any

from tilewright.core.text_layout import cell
from tilewright.cost.explain.api import evaluate
from tilewright.cost.explain.baseline import baseline_of, caution_sections, gate_for
from tilewright.cost.explain.query import Query
from tilewright.kernels.matmul.budgets import ub_parts
from tilewright.kernels.matmul.cost import BOTTLENECKS
from tilewright.kernels.matmul.statuses import RULES
from tilewright.matmul.design import markdown as md
from tilewright.matmul.design.branches import UNITS
from tilewright.matmul.design.choices import TilingChoice, broadcast_bytes, tiling_of
from tilewright.matmul.design.request import Shape
from tilewright.matmul.design.routing import Routing
from tilewright.models.matmul import MATMUL

_READERS = {
    "base_m": "scheduler, MTE1, cube, fixpipe",
    "base_n": "scheduler, MTE1, cube, fixpipe",
    "base_k": "MTE1, cube",
    "k_l1": "MTE2, MTE1",
    "l1_buffers": "MTE2, MTE1",
    "l0_buffers": "MTE1, cube",
    "l0c_buffers": "cube, fixpipe",
    "unit_flag": "cube, fixpipe",
    "split_k": "scheduler, vector",
    "full_load": "MTE2, MTE1",
    "scale_steps": "MTE2, MTE1",
}


def shape_text(shape: Shape) -> str:
    return " x ".join(f"{shape[axis]:,}" for axis in "mnk")


def _by_choice(
    routing: Routing, title: str, facts: Callable[[TilingChoice], dict[str, Any]]
) -> str:
    columns = [facts(choice) for choice in routing.choices.values()]
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    return md.table((title, *routing.choices), rows)


def _core_split(choice: TilingChoice) -> dict[str, Any]:
    t, shape, row = choice.tiling, choice.region.largest, choice.row
    jobs, cores = choice.query.number("blocks").jobs, choice.request.chip["cores"]
    rounds, tiles = -(-jobs // cores), choice.query.number("share").tiles
    counts = {"M": -(-shape["m"] // t["core_m"]), "N": -(-shape["n"] // t["core_n"])}
    counts |= {"K": t["split_k"], "batch": choice.request.batch}
    tails = [f"{a.upper()} {shape[a] % t[unit]}" for a, unit in UNITS.items() if shape[a] % t[unit]]
    even = shape["m"] * shape["n"] * counts["K"] * counts["batch"] / cores
    busiest = sum(tile.number * tile.height * tile.width for tile in tiles)
    return {
        "At its largest shape, m x n x k": shape_text(shape),
        "Axes": " x ".join(f"{count:,} along {axis}" for axis, count in counts.items() if count > 1)
        or "one job",
        "Jobs; rounds": f"{jobs:,}; {rounds:,}",
        "Used cores; idle cores": f"{row['used_cores']}; {cores - row['used_cores']}",
        "Idle in the last round": f"{-jobs % cores}" + ", before it is cut" * t["tail_split"],
        "Tails": ", ".join(tails) or "none",
        "Balance: mean work over the busiest core's": f"{even / busiest:.1%}",
    }


def _ub_split(choice: TilingChoice) -> dict[str, Any]:
    blocks, chip = choice.query.number("blocks"), choice.request.chip
    parts = ub_parts(choice.query.number("problem"), blocks) if blocks.uses_vectors else (0, 0)
    left = chip["ub_bytes"] - broadcast_bytes(choice.request, choice.tiling)
    facts = {"Resident bytes": parts[0], "Bytes of one staged row": parts[1]}
    facts["Stage rows"] = choice.row["stage_rows"]
    if choice.request.operands(whole=False):
        beside = choice.results(choice.region.largest, ub_bytes=left)["stage_rows"]
        facts["Stage rows beside the broadcast operands"] = beside
    return facts


def _rejections(routing: Routing) -> str:
    request, choice = routing.request, routing.choices["T1"]
    problem, chip = choice.query.number("problem"), request.chip
    units = f"base_m % {problem.um}, base_n % {problem.un}, base_k % {problem.uk}"
    conditions = {
        "align": f"any of {units}, k_l1 % base_k, core_m % base_m, core_n % base_n is not 0",
        "split_k": f"split_k > 1 with jobs > {chip['cores']}, an empty slice or a full load",
        **{b: f"{b}_used > {chip[f'{b}_bytes']:,}" for b in ("l0a", "l0b", "l0c", "l1", "ub")},
        "fp4_odd": MATMUL.statuses["fp4_odd"] * (problem.operands.bits == 4),
        "bias": f"base_n > {chip['bias_max_n']}" * request.has_cube_bias,
        "full_load": "full_load is not none" * (request.batch > 1),
    }
    rows = [(md.code(name), md.code(conditions[name])) for name in RULES if conditions.get(name)]
    return md.table(("Status", "A tiling is rejected when"), rows)


def _tiling_data(routing: Routing) -> str:
    choices, problem = routing.choices.values(), routing.choices["T1"].query.number("problem")
    ranges = {
        **{f"base_{a}": f"multiples of {getattr(problem, f'u{a}')}" for a in "mnk"},
        **{f"core_{axis}": f"multiples of base_{axis}" for axis in "mn"},
        **dict.fromkeys(("l0_buffers", "l0c_buffers"), "1, 2"),
        **dict.fromkeys(("unit_flag", "tail_split"), "true, false"),
        "k_l1": "multiples of base_k",
        "l1_buffers": "1, 2, 4",
        "full_load": "none, a, b",
        "split_k": f"1 to {problem.chip.cores}",
        "scale_steps": "1 to 127",
    }
    meanings = {
        "base_m": "rows of a tile",
        "base_n": "columns of a tile",
        "base_k": "depth of one cube step",
        "k_l1": "depth of one load into L1",
        **{f"{b}_buffers": f"copies in {b.upper()}" for b in ("l1", "l0", "l0c")},
        "unit_flag": "fixpipe trails the cube",
        "split_k": "slices of K",
        "core_m": "rows of a job",
        "core_n": "columns of a job",
        "tail_split": "cut the last round's jobs",
        "full_load": "the matrix kept in L1",
        "scale_steps": "loads for each load of scales",
    }
    given = ["the call's"] * len(choices)
    rows = [
        (md.code(axis), "a size", span(values[0], values[-1]), "scheduler", *given)
        for axis, values in routing.request.sizes.items()
    ]
    for name in MATMUL.tiling_fields:
        about = md.code(name), meanings[name], ranges[name], _READERS.get(name, "scheduler")
        rows.append((*about, *(cell(choice.tiling[name]) for choice in choices)))
    return md.table(("TilingData", "Meaning", "Legal range", "Read by", *routing.choices), rows)


def span(low: int, high: int) -> str:
    return f"{low:,}" if high == low else f"{low:,} to {high:,}"


def section(routing: Routing) -> Iterator[str]:
    yield _by_choice(routing, "Core split", _core_split)
    if any(choice.row["ub_used"] for choice in routing.choices.values()):
        yield _by_choice(routing, "UB split", _ub_split)
    else:
        yield "The vector cores are not in use, so there is no UB split."
    yield _rejections(routing)
    yield _tiling_data(routing)


def tiling_text(tiling: dict[str, Any]) -> str:
    """In the words that `explain` takes, less the fields that are as if left out."""
    usual = {c.name: tiling.get(c.like or "", c.default) for c in MATMUL.inputs}
    return md.code(" ".join(f"{n}={cell(v)}" for n, v in tiling.items() if v != usual[n]))


def prediction(routing: Routing) -> Iterator[str]:
    notes: dict[str, None] = {}
    for name, choice in routing.choices.items():
        query, other = choice.query, baseline_of(choice.query)
        assert other
        ours, theirs = evaluate(query), evaluate(other)
        gate = gate_for(query, ours, evaluate)
        outputs = [*(f"{p}_cycles" for p in BOTTLENECKS[:5]), "cycles", "dram_us", "total_us"]
        rows = []
        for output in (*outputs, "bottleneck"):
            unit = MATMUL.results[output].unit
            values = [r[output] for r in (ours, theirs)]
            cells = [v if type(v) is int else gate.cell(v, unit) for v in values]
            rows.append((md.code(gate.heading(output, unit)), *cells))
        title = f"Predicted at {shape_text(choice.region.largest)}"
        yield md.table((title, name, "Vendor-style baseline"), rows)
        yield md.text(gate.closing())
        notes |= dict.fromkeys(text for s in caution_sections(query, ours) for text in s.data)
    notes |= {f"{part.id} is not costed.": None for part in routing.uncosted}
    error = "Against published timings the model's median error is 8% to 13%, and its worst 40%."
    yield md.bullets([error, *notes])


def alternatives(routing: Routing) -> str:
    rows = []
    for name, choice in routing.choices.items():
        for other in choice.others:
            slower = other["total_us"] / choice.row["total_us"] - 1
            why = (
                f"predicted {100 * slower:.2g}% slower"
                if slower
                else "a tie, lost on cycles, L1 or order"
            )
            rows.append((name, tiling_text(tiling_of(other)), why))
    return md.table(("For", "Legal alternative", "Why not preferred"), rows)


def rejected(routing: Routing) -> str:
    """The preferred tiling's larger neighbours that break a rule."""
    rows = []
    for name, choice in routing.choices.items():
        t, shape = choice.tiling, choice.region.largest
        changes = [{f"base_{a}": 2 * t[f"base_{a}"], f"core_{a}": 2 * t[f"core_{a}"]} for a in "mn"]
        changes += [{"base_k": 2 * t["base_k"], "k_l1": 2 * t["k_l1"]}, {"k_l1": 2 * t["k_l1"]}]
        changes += [{"l0c_buffers": 2}, {"split_k": 2 * t["split_k"]}]
        for change in (*changes, {"full_load": "a"}, {"full_load": "b"}):
            if why := _refusal(choice.request.query(shape, t | change)):
                words = " ".join(f"{field}={value}" for field, value in change.items())
                rows.append((name, md.code(words), *why))
    return md.table(("From", "Rejected candidate", "Status", "Reason"), rows)


def _refusal(query: Query) -> tuple[str, str] | None:
    results = evaluate(query)
    if (status := results["status"]) == "ok":
        return None
    excess = MATMUL.overrun(status, lambda name: results.get(name) or query.value(name))
    return md.code(status), excess or MATMUL.statuses[status]
