"""The report's section on how work is split, when a tiling is rejected, and the TilingData.

*TilingData* is AscendC's name for the record that the host code passes to a kernel.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tilewright.core.text_layout import cell
from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.matmul.budgets import UbUsage, ub_parts
from tilewright.kernels.matmul.problem import MatmulProblem
from tilewright.kernels.matmul.statuses import MAX_SCALE_STEPS, RULES
from tilewright.matmul.design import markdown as md
from tilewright.matmul.design.branches import tile_sides
from tilewright.matmul.design.choices import ON_CHIP_BUFFERS, TilingChoice, broadcast_bytes
from tilewright.matmul.design.notation import shape_text, span_text
from tilewright.matmul.design.routing import Routing
from tilewright.models.matmul import MATMUL


class TilingDataField(NamedTuple):
    """The description of one field of the TilingData."""

    meaning: str
    legal_range: str
    read_by: str = "scheduler"
    """The units of the core whose code reads the field."""


def splits_section(routing: Routing) -> Iterator[str]:
    yield _table_by_tiling(routing, "Core split", _core_split)
    if any(choice.row["ub_used"] for choice in routing.choices.values()):
        yield _table_by_tiling(routing, "UB split", _ub_split)
    else:
        yield "The vector cores are not in use, so there is no UB split."
    yield _rejection_table(routing)
    yield _tiling_data_table(routing)


def _table_by_tiling(
    routing: Routing, title: str, facts_of: Callable[[TilingChoice], dict[str, Any]]
) -> str:
    """Return a table with a row for each fact and a column for each tiling."""
    columns = [facts_of(choice) for choice in routing.choices.values()]
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    return md.table((title, *routing.choices), rows)


def _core_split(choice: TilingChoice) -> dict[str, Any]:
    """Return how the jobs of the largest shape are dealt out to the cores."""
    tiling = choice.tiling
    shape = choice.region.largest
    batch = choice.request.batch
    cores = choice.request.chip["cores"]
    used_cores = choice.row["used_cores"]
    jobs = choice.blocks.jobs

    jobs_by_axis = {
        "M": cdiv(shape["m"], tiling["core_m"]),
        "N": cdiv(shape["n"], tiling["core_n"]),
        "K": tiling["split_k"],
        "batch": batch,
    }
    axes = [f"{count:,} along {axis}" for axis, count in jobs_by_axis.items() if count > 1]
    remainders = {axis: shape[axis] % side for axis, side in tile_sides(choice).items()}
    tails = [f"{axis.upper()} {size}" for axis, size in remainders.items() if size]
    idle_in_last_round = str(-jobs % cores)
    if tiling["tail_split"]:
        idle_in_last_round += ", before it is cut"

    mean_outputs = shape["m"] * shape["n"] * tiling["split_k"] * batch / cores
    busiest_tiles = choice.query.number("share").tiles
    busiest_outputs = sum(tiles.number * tiles.height * tiles.width for tiles in busiest_tiles)
    return {
        "At its largest shape, m x n x k": shape_text(shape),
        "Axes": " x ".join(axes) or "one job",
        "Jobs; rounds": f"{jobs:,}; {cdiv(jobs, cores):,}",
        "Used cores; idle cores": f"{used_cores}; {cores - used_cores}",
        "Idle in the last round": idle_in_last_round,
        "Tails": ", ".join(tails) or "none",
        "Balance: mean work over the busiest core's": f"{mean_outputs / busiest_outputs:.1%}",
    }


def _ub_split(choice: TilingChoice) -> dict[str, Any]:
    """Return how a vector core's unified buffer is divided."""
    request = choice.request
    usage = UbUsage(resident_bytes=0, stage_row_bytes=0)
    if choice.blocks.uses_vectors:
        usage = ub_parts(choice.problem, choice.blocks)
    facts = {
        "Resident bytes": usage.resident_bytes,
        "Bytes of one staged row": usage.stage_row_bytes,
        "Stage rows": choice.row["stage_rows"],
    }
    if request.broadcast_operands:
        remaining_bytes = request.chip["ub_bytes"] - broadcast_bytes(request, choice.tiling)
        results = choice.results_at(choice.region.largest, ub_bytes=remaining_bytes)
        facts["Stage rows beside the broadcast operands"] = results["stage_rows"]
    return facts


def _rejection_table(routing: Routing) -> str:
    """Return the rules that apply to this request, in the order in which the model checks them."""
    request = routing.request
    chip = request.chip
    problem = routing.choices["T1"].problem
    remainders = (
        f"base_m % {problem.um}, base_n % {problem.un}, base_k % {problem.uk}, "
        "k_l1 % base_k, core_m % base_m, core_n % base_n"
    )
    conditions = {
        "align": f"any of {remainders} is not 0",
        "split_k": f"split_k > 1 with jobs > {chip['cores']}, an empty slice or a full load",
    }
    for buffer in ON_CHIP_BUFFERS:
        conditions[buffer] = f"{buffer}_used > {chip[f'{buffer}_bytes']:,}"
    if problem.operands.bits == 4:
        conditions["fp4_odd"] = MATMUL.statuses["fp4_odd"]
    if request.has_cube_bias:
        conditions["bias"] = f"base_n > {chip['bias_max_n']}"
    if request.batch > 1:
        conditions["full_load"] = "full_load is not none"

    rows = [(md.code(rule), md.code(conditions[rule])) for rule in RULES if rule in conditions]
    return md.table(("Status", "A tiling is rejected when"), rows)


def _tiling_data_fields(problem: MatmulProblem) -> dict[str, TilingDataField]:
    field = TilingDataField
    tile_readers = "scheduler, MTE1, cube, fixpipe"
    l1_readers = "MTE2, MTE1"
    return {
        "base_m": field("rows of a tile", f"multiples of {problem.um}", tile_readers),
        "base_n": field("columns of a tile", f"multiples of {problem.un}", tile_readers),
        "base_k": field("depth of one cube step", f"multiples of {problem.uk}", "MTE1, cube"),
        "k_l1": field("depth of one load into L1", "multiples of base_k", l1_readers),
        "l1_buffers": field("copies in L1", "1, 2, 4", l1_readers),
        "l0_buffers": field("copies in L0", "1, 2", "MTE1, cube"),
        "l0c_buffers": field("copies in L0C", "1, 2", "cube, fixpipe"),
        "unit_flag": field("fixpipe trails the cube", "true, false", "cube, fixpipe"),
        "core_m": field("rows of a job", "multiples of base_m"),
        "core_n": field("columns of a job", "multiples of base_n"),
        "split_k": field("slices of K", f"1 to {problem.chip.cores}", "scheduler, vector"),
        "tail_split": field("cut the last round's jobs", "true, false"),
        "full_load": field("the matrix kept in L1", "none, a, b", l1_readers),
        "scale_steps": field(
            "loads for each load of scales", f"1 to {MAX_SCALE_STEPS}", l1_readers
        ),
    }


def _tiling_data_table(routing: Routing) -> str:
    choices = routing.choices.values()
    rows = []
    for axis, sizes in routing.request.sizes.items():
        field = TilingDataField(meaning="a size", legal_range=span_text(sizes[0], sizes[-1]))
        rows.append([md.code(axis), *field, *("set by each call" for _ in choices)])

    fields = _tiling_data_fields(routing.choices["T1"].problem)
    for name in MATMUL.tiling_fields:
        values = [cell(choice.tiling[name]) for choice in choices]
        rows.append([md.code(name), *fields[name], *values])
    return md.table(("TilingData", "Meaning", "Legal range", "Read by", *routing.choices), rows)
