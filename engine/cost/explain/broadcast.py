"""One Broadcast explained: its shape, its path, its ledger, and whether padding would pay."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright.core.text_layout import cell, table
from tilewright.core.validation_gate import Gate
from tilewright.cost.explain.broadcast_path import BroadcastAxis, follow, normalised
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query
from tilewright.datasets.errors import InputError
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.broadcast.shape import VECTOR_BYTES, is_fixed, outline
from tilewright.models.broadcast import INSTRUCTIONS, instruction_price, register_dtype

_MARKS = {"table": "", "placeholder": "placeholder", "missing_dtype": "no price for this dtype"}


class Formula:
    """The model's own function as plain Python, which needs no compiling and takes symbols."""

    def __init__(self, query: Query) -> None:
        self._model = query.model
        self._arguments = {name: query.value(name) for name in query.model.formula_arguments}

    def __call__(self, given: Mapping[str, Any]) -> Sequence[Any]:
        result = self._model.formula(*(given.get(n, v) for n, v in self._arguments.items()))
        return self._model.result_values(result)

    def results(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return self._model.decode(self(given))


def evaluate(query: Query) -> dict[str, Any]:
    results = Formula(query).results({})
    if results["status"] != "ok":
        raise refusal(query, results["status"])
    return results


def refusal(query: Query, status: str) -> InputError:
    if query.symbols or status not in ("elements", "duplicate_loops", "extent", "stride"):
        return query.refusal(status)
    extents = [axis.extent for axis in _shape(query)]
    return query.refusal(status, f" (normalised: {cell(extents)}, {math.prod(extents):,} elements)")


def _arguments(query: Query) -> tuple[int, list[int], list[int], int]:
    dst, const_rank = query.value("dst"), query.value("const_rank")
    rank = len(dst) if const_rank == ABSENT else const_rank
    return query.value("element_bytes"), query.value("src"), dst, rank


def _shape(query: Query) -> list[BroadcastAxis]:
    return normalised(*_arguments(query))


def sections(query: Query, results: dict[str, Any], gate: Gate) -> list[ExplanationSection]:
    axes = _shape(query)
    data = [{"extent": axis.extent, "kind": "kept" if axis.kept else "stretched"} for axis in axes]
    kinds = ", ".join(str(axis["kind"]) for axis in data)
    text = f"  {cell([axis.extent for axis in axes])}: {kinds}"
    path, formulas = _path(query, results, axes)
    shape = ExplanationSection("shape", data, "Shape after folding", text)
    return [shape, path, _ledger(query, results, formulas), _advice(query, results)]


def _path(
    query: Query, results: dict[str, Any], axes: list[BroadcastAxis]
) -> tuple[ExplanationSection, dict[str, str]]:
    size, src, dst, const_rank = _arguments(query)
    branch, found = results["branch"], outline(src, dst)
    steps = [
        ("the source is a scalar", f"scalar={cell(query.value('scalar'))}", branch == "scalar"),
        ("src == dst", f"{cell(src)} == {cell(dst)}", found.is_copy),
        (
            "one source element, not 64-bit",
            f"{math.prod(src):,} of {size} bytes",
            branch == "duplicate",
        ),
    ]
    formulas: dict[str, str] = {}
    legend = ""
    if branch in ("scalar", "copy", "duplicate"):
        steps = steps[: [holds for *_, holds in steps].index(True) + 1]
    else:
        path = follow(size, src, dst, const_rank)
        steps.append(("the last axis is stretched", f"at rank {len(axes)}", not axes[-1].kept))
        steps.append(("the call is dynamic", f"const_rank={const_rank}", not is_fixed(const_rank)))
        steps += [(t.condition, f"{t.left} {t.op} {t.right}", t.holds) for t in path.tests]
        formulas = path.formulas
        names = ["d0", "d1", "P", "L"][-len(axes) :]
        extents = ", ".join(f"{name} = {path.sizes[name]}" for name in names)
        legend = (
            "\n  The last axes are {extents}. A register has V = {V} lanes, half of it H = {H},"
            "\n  and a block B = {B}; its indices take z = {z}."
        ).format(extents=extents, **path.sizes)
    data = [{"condition": c, "values": values, "holds": holds} for c, values, holds in steps]
    rows = [(condition, values, "yes" if holds else "no") for condition, values, holds in steps]
    text = f"{table(rows, indent='  ')}\n  -> {branch}{legend}"
    return ExplanationSection("path", data, "Path", text), formulas


def _ledger(query: Query, results: dict[str, Any], formulas: dict[str, str]) -> ExplanationSection:
    total, calls = results["cycles"], results["helper_calls"]
    lines: list[dict[str, Any]] = []
    for counter, (api, register, mode) in INSTRUCTIONS.items():
        if count := results[counter]:
            price = instruction_price(query.chip, counter, query.dtype)
            line: dict[str, Any] = {"counter": counter, "api": api, "mode": mode}
            line["dtype"] = register_dtype(register, query.dtype)
            line["formula"] = formulas.get(counter, "")
            cycles = count * price.throughput
            costs = {"cycles": cycles, "share": cycles / total if total else 0.0}
            lines.append(line | {"count": count} | price._asdict() | costs)

    def share(cycles: int) -> tuple[str, str]:
        return f"{cycles:,}", f"{cycles / total:.1%}" if total else "-"

    header = ("counter", "MicroAPI", "mode", "dtype", "count", "latency", "throughput")
    rows: list[Sequence[str]] = [(*header, "cycles", "share", "")]
    for line in lines:
        words = [line[key] for key in ("counter", "api", "mode", "dtype")]
        numbers = [f"{line[key]:,}" for key in ("count", "latency", "throughput")]
        rows.append((*words, *numbers, *share(line["cycles"]), _MARKS[line["status"]]))
    slowest = max(lines, key=lambda line: line["latency"])
    once = {"largest latency": slowest["latency"], "head": query.value("vf_head_cycles")}
    rows += [(name, *[""] * 6, *share(n), "") for name, n in (once | {"total": total}).items()]
    notes = [f"The counts cover {calls:,} calls; the head is paid once."] * (calls > 1)
    if any(line["status"] != "table" for line in lines):
        notes.append("Marked instructions are issued but have no price, so the total is low.")
    if results["branch"] == "copy":
        notes.append("A copy is one Load, which the vendor prices at 0 whatever its size.")
    text = "\n  ".join([table(rows, right=range(4, 9), indent="  "), *notes])
    return ExplanationSection("ledger", lines, "Ledger", text, itemises=INSTRUCTIONS)


def _advice(query: Query, results: dict[str, Any]) -> ExplanationSection:
    """The nearest longer last axis that is cheaper, within one register's worth of padding."""
    size, src, dst, _ = _arguments(query)
    formula, reach = Formula(query), VECTOR_BYTES // size
    for extent in range(dst[-1] + 1, dst[-1] + reach + 1):
        shapes = {
            "src": [*src[:-1], extent] if src[-1] == dst[-1] else src,
            "dst": [*dst[:-1], extent],
        }
        padded = formula.results(shapes)
        if padded["status"] == "ok" and padded["cycles"] < results["cycles"]:
            data = shapes | {
                "last_axis": extent,
                "branch": padded["branch"],
                "cycles": padded["cycles"],
            }
            data["cycles_saved"] = results["cycles"] - padded["cycles"]
            data["bytes_added"] = (math.prod(shapes["dst"]) - math.prod(dst)) * size
            data["src_bytes_added"] = (math.prod(shapes["src"]) - math.prod(src)) * size
            source = " and {src_bytes_added:,} to src" if data["src_bytes_added"] else ""
            text = (
                "  Pad the last axis to {last_axis:,}: {branch} takes {cycles:,} cycles.\n"
                "  That saves {cycles_saved:,} cycles, and adds {bytes_added:,} bytes to dst"
                + source
            )
            return ExplanationSection("advice", data, "Advice", text.format(**data) + ".")
    text = f"  There is none nearby: no last axis up to {dst[-1] + reach:,} is cheaper."
    return ExplanationSection("advice", None, "Advice", text)
