"""The design report, in Markdown. Every figure in it is computed for the request."""

import re
from collections.abc import Iterator, Sequence

from tilewright.matmul.design import buffers, splits
from tilewright.matmul.design import markdown as md
from tilewright.matmul.design.branches import UNITS, Branch
from tilewright.matmul.design.library import FEATURES
from tilewright.matmul.design.loops import pseudocode
from tilewright.matmul.design.request import DesignRequest
from tilewright.matmul.design.routing import CUSTOM, NATIVE, UNSUPPORTED, Routing
from tilewright.matmul.design.splits import shape_text, span

_TELLING_WORDS = ("bias", "softmax", "layernorm", "rmsnorm", "relu", "gelu", "silu")
_LEFT_OPEN = (
    "Kernel signatures, ABI tables and the mapping of steps to library calls are open: they need "
    "your own checkout of the library. So this report is not ready for implementation."
)


def report(routing: Routing) -> str:
    sections = {"Request": _request(routing.request)}
    if routing.questions:
        sections["Open questions"] = _questions(routing)
    if not routing.request.unclear:
        sections["Partitions"] = _partitions(routing)
    if routing.has_plan:
        sections["Data flow and buffers"] = buffers.section(routing)
        sections["Splits, rejection conditions and TilingData"] = splits.section(routing)
    if routing.has_plan or routing.route:
        sections["Branch coverage"] = _coverage(routing)
    if routing.route:
        sections["Route"] = _route(routing)
    if routing.has_plan:
        sections["Tilings not taken"] = iter(
            [splits.alternatives(routing), splits.rejected(routing)]
        )
        sections["Golden"] = _golden(routing)
        sections["Verification plan"] = _verification(routing)
        sections["Predicted cost"] = splits.prediction(routing)
        sections["Left open"] = iter([_LEFT_OPEN])
    verdict = (
        f"Route: `{routing.route}`" if routing.route else "No route: there are open questions."
    )
    blocks = ["# Matmul design", f"**{verdict}**"]
    for number, (title, body) in enumerate(sections.items(), start=1):
        blocks += [f"## {number}. {title}", *body]
    return "\n\n".join(blocks) + "\n"


def _values_text(values: Sequence[int]) -> str:
    if not isinstance(values, range):
        listed = ", ".join(map(str, values[:12]))
        return listed + f" and {len(values) - 12:,} more" * (len(values) > 12)
    return span(values[0], values[-1]) + f" in steps of {values.step:,}" * (values.step > 1)


def _request(request: DesignRequest) -> Iterator[str]:
    contract, chip = request.contract, request.chip
    if request.needs:
        yield md.fenced(f"{number}. {need}" for number, need in enumerate(request.needs, start=1))
    yield from _unstated_words(request)
    is_general = any(len(values) > 1 for values in contract.sizes.values())
    facts = [
        ("Kind", "general: a range of shapes" if is_general else "specific: one shape"),
        ("Chip", md.text(chip.name) + " (assumed: none is named)" * (not request.is_chip_stated)),
        ("Architecture", md.text(chip.architecture or "not stated")),
        *((name, _values_text(values)) for name, values in contract.sizes.items()),
        *[("groups", _values_text(contract.groups))] * bool(contract.groups),
    ]
    yield md.table(("Fact", "Value"), facts)
    lacking = {finding.subject for finding in contract.missing}
    tensors = [
        (
            t.name,
            "open" if t.name in lacking else t.type_text,
            " x ".join(t.axes) or "1",
            t.layout_text,
        )
        for t in (*contract.inputs, contract.out)
    ]
    yield md.table(("Tensor", "Type", "Shape", "Layout"), tensors)
    if not request.unclear:
        yield md.fenced(contract.formula())


def _unstated_words(request: DesignRequest) -> Iterator[str]:
    steps = " ".join(f"{step.name} {step.op}" for step in request.contract.steps).replace("_", "")
    for number, need in enumerate(request.needs, start=1):
        for word in _TELLING_WORDS:
            if re.search(rf"\b{word}\b", need, re.IGNORECASE) and word not in steps:
                yield f"Need {number} mentions {word}, but no field does. Only the fields count."


def _questions(routing: Routing) -> Iterator[str]:
    yield md.numbered(md.text(f"{question}.".replace("`", "'")) for question in routing.questions)


def _bounds(branch: Branch) -> str:
    return (
        ", ".join(f"{a} {span(*branch.region.bounds(a))}" for a in "mnk") if branch.region else ""
    )


def _partitions(routing: Routing) -> Iterator[str]:
    rows = [
        (md.code(part.id), md.code(part.text), "every shape", routing.status(part), part.assumption)
        for part in routing.parts
    ]
    for branch in routing.branches:
        status = "confirmed" if routing.choices else "blocking"
        rows.append((md.code(branch.id), "a class of shapes", _bounds(branch), status, ""))
    yield md.table(("Partition", "Is", "Bounds", "Status", "Assumed"), rows)
    yield "Every step runs on the device."


def _coverage(routing: Routing) -> Iterator[str]:
    rows = []
    for part in routing.parts:
        verdict = "unsupported" if routing.is_unmet(part) else "supported"
        verdict = "open" if routing.status(part) == "unknown" else verdict
        rows.append(
            (md.code(part.id), "every shape", verdict, "that of the shape" * routing.has_plan)
        )
    for branch in routing.branches:
        verdict = "supported" if branch.choice else f"rejected: {md.text(branch.refusal)}"
        tiling = ""
        if branch.choice and routing.has_plan:
            tiling = f"{routing.name_of(branch.choice)}: {splits.tiling_text(branch.choice.tiling)}"
        rows.append((md.code(branch.id), md.code(branch.condition), verdict, tiling))
    yield md.table(("Partition", "Exact condition", "Coverage", "Preferred tiling"), rows)
    if not routing.has_plan:
        return
    yield (
        "Each tiling is legal for its whole class, and not only for an example: no budget falls "
        "as a size grows, the largest shapes of the class were checked, and so was every k at "
        "which a split could leave a slice empty. The tail classes may overlap."
    )
    for branch in routing.branches:
        if branch.choice:
            yield f"### `{branch.id}`"
            yield md.fenced(pseudocode(branch))


def _route(routing: Routing) -> Iterator[str]:
    library = routing.library
    yield f"`{routing.route}`, on {md.text(library.name)} at {md.text(library.release)}."
    used = [(part.id, part.feature) for part in routing.parts]
    for name, choice in routing.choices.items() if routing.has_plan else ():
        used += [(name, "split_k")] * (choice.tiling["split_k"] > 1)
        used += [(name, "full_load")] * (choice.tiling["full_load"] != "none")
    covered = [
        (md.code(n), FEATURES[f], md.text(library.covers[f]))
        for n, f in used
        if f in library.covers
    ]
    yield md.table(("Covered", "By", "Evidence"), covered)
    if routing.route == NATIVE:
        yield "The gap list is empty, so no scenario is needed."
        return
    unmet = {part.id for part in routing.parts if routing.is_unmet(part)} | {"product"}
    header = ("Gap", "Need", "Kind", "Evidence", "What you could change")
    gaps = [
        (
            md.code(g.id),
            md.code(g.need),
            g.kind,
            md.text(g.evidence),
            g.remedy if g.id in unmet else "nothing",
        )
        for g in routing.gaps
    ]
    width = 4 if routing.route == CUSTOM else 5
    yield md.table(header[:width], [gap[:width] for gap in gaps])
    yield from _scenarios(routing)


def _scenarios(routing: Routing) -> Iterator[str]:
    rows = []
    for scenario in routing.library.scenarios:
        misses = ", ".join(f"{gap.id} ({gap.kind})" for gap in routing.misses(scenario))
        verdict = f"rejected: it cannot take {misses}" if misses else "matches every gap"
        rows.append(
            (md.text(scenario.name), ", ".join(scenario.takes), md.text(scenario.source), verdict)
        )
    yield md.table(("Scenario", "Takes", "Source", "Verdict"), rows)
    if routing.route == UNSUPPORTED:
        several = (
            "Several scenarios match, and a route needs exactly one. Keep one in the library file."
        )
        yield f"{several if routing.matches else 'No scenario matches.'} There is no plan."


def _golden(routing: Routing) -> Iterator[str]:
    contract = routing.request.contract
    is_narrow = contract.a.format.bits <= 8
    source = "decoding the very bytes that the device gets" if is_narrow else "the logical inputs"
    back_end = f"none for {routing.uncosted[0].id}" if routing.uncosted else "`tilewright golden`"
    cast = contract.out.cast
    rows = [
        ("Computed from", source),
        *((f"MX scales of {t.name}", f"the {t.mx} rule") for t in (contract.a, contract.b) if t.mx),
        ("Accumulator", contract.accumulator.name),
        ("Order of steps and roundings", "as in the formula above"),
        ("Output cast", f"{cast.rounding}, {cast.overflow}"),
        ("Tolerance", f"{contract.rule}, for each element, with u = 2^-{contract.sum_bits}"),
        ("NaN and Inf", "each must meet its like"),
        ("Inputs", "seeded; the profiles normal, boundary and integer"),
        ("Back end", back_end),
        ("Status", "blocking" if routing.uncosted else "confirmed"),
    ]
    yield md.table(("Golden", "Is"), rows)
    yield "For the shapes below: `tilewright golden REQUEST.yaml --cases SHAPES.csv -o DIR`."


def _boundary_shapes(branch: Branch) -> list[dict[str, int]]:
    """Its least and largest shapes, and those at and beside the first edge of each tile."""
    region = branch.region
    shapes = [region.corners(0)[0], region.largest] if region else []
    for axis, name in UNITS.items() if branch.choice else ():
        unit = branch.choice.tiling[name] if branch.choice else 0
        for size in (unit - 1, unit, unit + 1):
            shapes += region.within(axis, size, size).corners(0)[:1]
    return list({shape_text(shape): shape for shape in shapes}.values())


def _verification(routing: Routing) -> Iterator[str]:
    yield "`verification_status`: `planned`. Nothing has been run on a device."
    rows = [
        (
            md.code(branch.id),
            "; ".join(map(shape_text, _boundary_shapes(branch))),
            "output within tolerance of the golden" if branch.choice else "refused by the host",
        )
        for branch in routing.branches
    ]
    yield md.table(("Partition", "Boundary shapes, m x n x k", "Expected"), rows)
