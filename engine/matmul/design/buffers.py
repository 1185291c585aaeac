"""The report's data flow, buffers, budgets and synchronisation."""

from collections.abc import Iterator
from typing import NamedTuple

from tilewright.kernels.matmul.budgets import l1_parts, ub_parts
from tilewright.matmul.design import markdown as md
from tilewright.matmul.design.choices import TilingChoice, broadcast_bytes
from tilewright.matmul.design.routing import Routing

_PLACES = {"ub": "UB", "l1": "L1", "l0a": "L0A", "l0b": "L0B", "l0c": "L0C"}


class Buffer(NamedTuple):
    place: str
    purpose: str
    formula: str
    size: int
    alignment: str
    lifetime: str
    producer: str
    consumer: str
    copies: int = 1
    is_reused: bool = True


def buffers(choice: TilingChoice) -> list[Buffer]:
    return [buffer for buffer in (*_cube(choice), *_vector(choice)) if buffer.size]


def _cube(choice: TilingChoice) -> Iterator[Buffer]:
    query, t, row = choice.query, choice.tiling, choice.row
    problem, staging = query.number("problem"), query.number("staging")
    loads = staging.full_load, t["k_l1"], t["l1_buffers"], t["scale_steps"]
    sizes = dict(
        zip(("a", "b", "bias"), l1_parts(problem, query.number("blocks"), *loads), strict=True)
    )
    is_mx, l0, l1 = problem.operands.is_mx, t["l0_buffers"], t["l1_buffers"]
    for name, axis, unit in (("a", "m", problem.um), ("b", "n", problem.un)):
        aligned, purpose = f"{axis} to {unit}, k to {problem.uk}", name + " and its scales" * is_mx
        if t["full_load"] == name:
            size = f"up({axis}, {unit}) * (B(up(k, {problem.uk})){' + S(k)' * is_mx})"
            whole = f"all of {purpose}", size, sizes[name], aligned, "the kernel"
            yield Buffer("L1", *whole, "MTE2", "MTE1", is_reused=False)
        else:
            scales = " + min(l1_buffers, 2) * S(k_l1 * scale_steps)" * is_mx
            size = f"base_{axis} * (l1_buffers * B(k_l1){scales})"
            yield Buffer("L1", purpose, size, sizes[name], aligned, "a load", "MTE2", "MTE1", l1)
        size, place = f"l0_buffers * base_{axis} * B(base_k)", f"l0{name}"
        step = f"one step of {name}", size, row[f"{place}_used"], aligned, "a step"
        yield Buffer(place.upper(), *step, "MTE1", "cube", l0)
    bias = "l1_buffers * base_n * 4", sizes["bias"], f"n to {problem.un}", "a tile"
    yield Buffer("L1", "bias", *bias, "MTE2", "MTE1", l1)
    rows = problem.chip.buffers.int8_l0c_rows if problem.operands.is_int8 else 16
    size, aligned = f"l0c_buffers * up(base_m, {rows}) * base_n * 4", f"m to {rows}, n to 16"
    sums = "the sum", size, row["l0c_used"], aligned, "a tile"
    yield Buffer("L0C", *sums, "cube", "fixpipe", t["l0c_buffers"])


def _vector(choice: TilingChoice) -> Iterator[Buffer]:
    problem, blocks = choice.query.number("problem"), choice.query.number("blocks")
    if not blocks.uses_vectors:
        return
    resident, stage = ub_parts(problem, blocks)
    size = f"{blocks.parts} * {'batch * ' * (problem.batch > 1)}m * n * 4"
    sums = "sums on their way to the vector cores", size, choice.most("workspace_bytes"), "4 bytes"
    yield Buffer("workspace", *sums, "the kernel", "fixpipe", "vector MTE2", is_reused=False)
    half = "a vector core's half of the tile", "cdiv(base_m, 2) * base_n * 4", resident
    yield Buffer("UB", *half, "32 bytes", "a tile", "fixpipe", "vector")
    size = f"({problem.vec_inputs} + 1 + {blocks.parts}) * base_n * 4"
    rows = "one row of each input, the output and each stored sum", size, stage
    yield Buffer("UB", *rows, "32 bytes", "a stage", "vector MTE2, vector", "vector, MTE3")
    size, total = (
        "4 * (base_n, cdiv(base_m, 2) or 1, each)",
        broadcast_bytes(choice.request, choice.tiling),
    )
    yield Buffer(
        "UB", "broadcast operands", size, total, "32 bytes", "a tile", "vector MTE2", "vector"
    )


def _flow(choice: TilingChoice) -> str:
    blocks = choice.query.number("blocks")
    start = "global memory -> L2 -(MTE2)-> L1 -(MTE1)-> L0A, L0B -(cube)-> L0C -(fixpipe)->"
    if not blocks.uses_vectors:
        return f"{start} out"
    return f"{start}{' workspace -(MTE2)->' * bool(blocks.parts)} UB -(vector, MTE3)-> out"


def budgets(choice: TilingChoice) -> dict[str, int]:
    """The most that the matmul model gives for any shape of the choice."""
    used = {place: choice.most(f"{place}_used") for place in _PLACES}
    return used | {"workspace": choice.most("workspace_bytes")}


def _budget_table(choice: TilingChoice) -> str:
    chip, used = choice.request.chip, budgets(choice)
    extra = broadcast_bytes(choice.request, choice.tiling)
    rows: list[tuple[object, ...]] = []
    for place, name in _PLACES.items():
        limit, more = chip[f"{place}_bytes"], extra * (place == "ub")
        planned = f"{used[place]:,}" + f" + {more:,} broadcast" * bool(more)
        status = "confirmed" if used[place] + more <= limit else "blocking"
        source = md.text(chip.sources[f"{place}_bytes"] or "the chip file")
        rows.append((name, limit, planned, source, status))
    source = "global memory, which the caller allocates"
    rows.append(("workspace", "what the caller gives", used["workspace"], source, "confirmed"))
    return md.table(("Buffer", "Limit", "Planned use", "Source of the limit", "Status"), rows)


def _sync_row(buffer: Buffer) -> tuple[str, ...]:
    free = f"the producer waits until the consumer has freed the oldest of {buffer.copies} copies"
    if buffer.copies == 1:
        free = "the producer waits until the consumer has freed it"
    return (
        f"{buffer.place}: {buffer.purpose}",
        buffer.producer,
        buffer.consumer,
        "free at the start; the consumer waits until it is filled",
        free if buffer.is_reused else "never",
        f"wait for the last read{', and clear the free flags' * buffer.is_reused}",
    )


def section(routing: Routing) -> Iterator[str]:
    bits = routing.request.contract.a.format.bits
    scales = " `S(x) = 2 * cdiv(x, 64)` is their scales." * bool(routing.request.contract.a.mx)
    yield f"Sizes are in bytes. `B(x) = cdiv(x * {bits}, 8)` is the size of x elements.{scales}"
    for name, choice in routing.choices.items():
        held = buffers(choice)
        yield f"### {name}"
        yield md.fenced([_flow(choice)])
        header = ("Place", "Purpose", "Size formula", "Bytes", "Alignment", "Lifetime")
        yield md.table(header, [(*b[:2], md.code(b.formula), *b[3:6]) for b in held])
        yield _budget_table(choice)
        header = ("Synchronisation", "Producer", "Consumer", "First use", "Reuse", "Final drain")
        yield md.table(header, map(_sync_row, held))
