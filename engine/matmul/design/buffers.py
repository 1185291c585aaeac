"""The report's section on data flow, buffers, their budgets and their synchronisation."""

from collections.abc import Iterator
from typing import NamedTuple

from tilewright.kernels.matmul.budgets import L1Usage, l1_parts, ub_parts
from tilewright.kernels.matmul.problem import CUBE_SIDE
from tilewright.matmul.design import markdown as md
from tilewright.matmul.design.choices import ON_CHIP_BUFFERS, TilingChoice, broadcast_bytes
from tilewright.matmul.design.routing import Routing


class PlannedBuffer(NamedTuple):
    """One allocation of the kernel, which one unit of the core fills and another one reads."""

    memory: str
    purpose: str
    size_formula: str
    size_bytes: int
    alignment: str
    lifetime: str
    """How long the contents stay before they are replaced."""
    producer: str
    consumer: str
    copies: int = 1
    """The number of copies that are filled in turn. `size_bytes` counts all of them."""
    is_reused: bool = True


def buffers_section(routing: Routing) -> Iterator[str]:
    a = routing.request.contract.a
    legend = f"Sizes are in bytes. `B(x) = cdiv(x * {a.format.bits}, 8)` is the size of x elements."
    if a.mx:
        legend += " `S(x) = 2 * cdiv(x, 64)` is the size of their scales."
    yield f"{legend} `up(x, u)` rounds x up to a multiple of u."

    for name, choice in routing.choices.items():
        candidates = [*_cube_buffers(choice), *_vector_buffers(choice)]
        buffers = [buffer for buffer in candidates if buffer.size_bytes > 0]
        yield f"### {name}"
        yield md.fenced([_data_flow(choice)])
        yield _buffer_table(buffers)
        yield _budget_table(choice)
        yield _synchronisation_table(buffers)


def _cube_buffers(choice: TilingChoice) -> Iterator[PlannedBuffer]:
    tiling = choice.tiling
    problem = choice.problem
    l1_usage: L1Usage = l1_parts(
        problem,
        choice.blocks,
        choice.query.number("staging").full_load,
        tiling["k_l1"],
        tiling["l1_buffers"],
        tiling["scale_steps"],
    )
    yield from _matrix_buffers(choice, "a", axis="m", unit=problem.um, l1_bytes=l1_usage.a_bytes)
    yield from _matrix_buffers(choice, "b", axis="n", unit=problem.un, l1_bytes=l1_usage.b_bytes)
    yield PlannedBuffer(
        memory="L1",
        purpose="bias",
        size_formula="l1_buffers * base_n * 4",
        size_bytes=l1_usage.bias_bytes,
        alignment=f"n to {problem.un}",
        lifetime="a tile",
        producer="MTE2",
        consumer="MTE1",
        copies=tiling["l1_buffers"],
    )
    row_unit = problem.chip.buffers.int8_l0c_rows if problem.operands.is_int8 else CUBE_SIDE
    yield PlannedBuffer(
        memory="L0C",
        purpose="the sum",
        size_formula=f"l0c_buffers * up(base_m, {row_unit}) * base_n * 4",
        size_bytes=choice.row["l0c_used"],
        alignment=f"m to {row_unit}, n to {CUBE_SIDE}",
        lifetime="a tile",
        producer="cube",
        consumer="fixpipe",
        copies=tiling["l0c_buffers"],
    )


def _matrix_buffers(
    choice: TilingChoice, matrix: str, axis: str, unit: int, l1_bytes: int
) -> Iterator[PlannedBuffer]:
    """Yield the L1 and L0 buffers of `a` or `b`, whose outer `axis` is aligned to `unit`."""
    k_unit = choice.problem.uk
    is_mx = choice.problem.operands.is_mx
    alignment = f"{axis} to {unit}, k to {k_unit}"
    contents = f"{matrix} and its scales" if is_mx else matrix

    is_resident = choice.tiling["full_load"] == matrix
    if is_resident:
        scales = " + S(k)" if is_mx else ""
        size_formula = f"up({axis}, {unit}) * (B(up(k, {k_unit})){scales})"
    else:
        scales = " + min(l1_buffers, 2) * S(k_l1 * scale_steps)" if is_mx else ""
        size_formula = f"base_{axis} * (l1_buffers * B(k_l1){scales})"
    yield PlannedBuffer(
        memory="L1",
        purpose=f"all of {contents}" if is_resident else contents,
        size_formula=size_formula,
        size_bytes=l1_bytes,
        alignment=alignment,
        lifetime="the kernel" if is_resident else "a load",
        producer="MTE2",
        consumer="MTE1",
        copies=1 if is_resident else choice.tiling["l1_buffers"],
        is_reused=not is_resident,
    )
    yield PlannedBuffer(
        memory=f"L0{matrix.upper()}",
        purpose=f"one step of {matrix}",
        size_formula=f"l0_buffers * base_{axis} * B(base_k)",
        size_bytes=choice.row[f"l0{matrix}_used"],
        alignment=alignment,
        lifetime="a step",
        producer="MTE1",
        consumer="cube",
        copies=choice.tiling["l0_buffers"],
    )


def _vector_buffers(choice: TilingChoice) -> Iterator[PlannedBuffer]:
    problem = choice.problem
    blocks = choice.blocks
    if not blocks.uses_vectors:
        return
    ub_usage = ub_parts(problem, blocks)
    outputs = "batch * m * n" if problem.batch > 1 else "m * n"
    yield PlannedBuffer(
        memory="workspace",
        purpose="sums on their way to the vector cores",
        size_formula=f"{blocks.parts} * {outputs} * 4",
        size_bytes=choice.budgets()["workspace"],
        alignment="4 bytes",
        lifetime="the kernel",
        producer="fixpipe",
        consumer="vector MTE2",
        is_reused=False,
    )
    yield PlannedBuffer(
        memory="UB",
        purpose="a vector core's half of the tile",
        size_formula="cdiv(base_m, 2) * base_n * 4",
        size_bytes=ub_usage.resident_bytes,
        alignment="32 bytes",
        lifetime="a tile",
        producer="fixpipe",
        consumer="vector",
    )
    yield PlannedBuffer(
        memory="UB",
        purpose="one row of each input, the output and each stored sum",
        size_formula=f"({problem.vec_inputs} + 1 + {blocks.parts}) * base_n * 4",
        size_bytes=ub_usage.stage_row_bytes,
        alignment="32 bytes",
        lifetime="a stage",
        producer="vector MTE2, vector",
        consumer="vector, MTE3",
    )
    yield PlannedBuffer(
        memory="UB",
        purpose="broadcast operands",
        size_formula=_broadcast_formula(choice),
        size_bytes=broadcast_bytes(choice.request, choice.tiling),
        alignment="32 bytes",
        lifetime="a tile",
        producer="vector MTE2",
        consumer="vector",
    )


def _broadcast_formula(choice: TilingChoice) -> str:
    elements_by_axes = {("n",): "base_n", ("m",): "cdiv(base_m, 2)", (): "1"}
    terms = [elements_by_axes[tensor.axes] for tensor in choice.request.broadcast_operands]
    return f"({' + '.join(terms)}) * 4"


def _data_flow(choice: TilingChoice) -> str:
    flow = "global memory -> L2 -(MTE2)-> L1 -(MTE1)-> L0A, L0B -(cube)-> L0C -(fixpipe)->"
    if choice.blocks.uses_vectors:
        if choice.blocks.parts:
            flow += " workspace -(MTE2)->"
        flow += " UB -(vector, MTE3)->"
    return f"{flow} out"


def _buffer_table(buffers: list[PlannedBuffer]) -> str:
    rows = [
        (
            buffer.memory,
            buffer.purpose,
            md.code(buffer.size_formula),
            buffer.size_bytes,
            buffer.alignment,
            buffer.lifetime,
        )
        for buffer in buffers
    ]
    return md.table(("Place", "Purpose", "Size formula", "Bytes", "Alignment", "Lifetime"), rows)


def _budget_table(choice: TilingChoice) -> str:
    chip = choice.request.chip
    budgets = choice.budgets()
    rows: list[tuple[object, ...]] = []
    for buffer in ON_CHIP_BUFFERS:
        limit_bytes = chip[f"{buffer}_bytes"]
        extra_bytes = broadcast_bytes(choice.request, choice.tiling) if buffer == "ub" else 0
        planned = f"{budgets[buffer]:,}"
        if extra_bytes:
            planned += f" + {extra_bytes:,} broadcast"
        status = "confirmed" if budgets[buffer] + extra_bytes <= limit_bytes else "blocking"
        source = md.text(chip.sources[f"{buffer}_bytes"] or "the chip file")
        rows.append((buffer.upper(), limit_bytes, planned, source, status))

    source = "global memory, which the caller allocates"
    rows.append(("workspace", "what the caller gives", budgets["workspace"], source, "confirmed"))
    return md.table(("Buffer", "Limit", "Planned use", "Source of the limit", "Status"), rows)


def _synchronisation_table(buffers: list[PlannedBuffer]) -> str:
    first_use = "free at the start; the consumer waits until it is filled"
    rows = []
    for buffer in buffers:
        reuse = "never"
        final_drain = "wait for the last read"
        if buffer.is_reused:
            freed = "it" if buffer.copies == 1 else f"the oldest of {buffer.copies} copies"
            reuse = f"the producer waits until the consumer has freed {freed}"
            final_drain += ", and clear the free flags"
        name = f"{buffer.memory}: {buffer.purpose}"
        rows.append((name, buffer.producer, buffer.consumer, first_use, reuse, final_drain))
    header = ("Synchronisation", "Producer", "Consumer", "First use", "Reuse", "Final drain")
    return md.table(header, rows)
