"""Writes the design report as Markdown. Every figure in it is computed for the request.

A function whose name ends in `_section` yields the paragraphs and tables of one section.
"""

import re
from collections.abc import Iterable, Iterator

from tilewright.matmul.design import markdown as md
from tilewright.matmul.design.branches import Branch, tile_sides
from tilewright.matmul.design.buffers import buffers_section
from tilewright.matmul.design.library import FEATURES
from tilewright.matmul.design.notation import shape_text, span_text, tiling_text, values_text
from tilewright.matmul.design.predictions import predicted_cost_section, tilings_not_taken_section
from tilewright.matmul.design.pseudocode import pseudocode
from tilewright.matmul.design.regions import Shape
from tilewright.matmul.design.request import DesignRequest
from tilewright.matmul.design.routing import NATIVE, UNSUPPORTED, Routing
from tilewright.matmul.design.splits import splits_section

_STEP_WORDS = ("bias", "softmax", "layernorm", "rmsnorm", "relu", "gelu", "silu")
"""Words that name a step. The report points out a need that has one if no field asks for it."""
_LEFT_OPEN = (
    "Kernel signatures, ABI tables and the mapping of steps to library calls are open: they need "
    "your own checkout of the library. So this report is not ready for implementation."
)


def write_report(routing: Routing) -> str:
    if routing.route:
        verdict = f"Route: `{routing.route}`"
    else:
        verdict = "No route: there are open questions."
    blocks = ["# Matmul design", f"**{verdict}**"]
    for number, (title, body) in enumerate(_sections(routing).items(), start=1):
        blocks.append(f"## {number}. {title}")
        blocks.extend(body)
    return "\n\n".join(blocks) + "\n"


def _sections(routing: Routing) -> dict[str, Iterable[str]]:
    """Return, by title, the sections that apply to this request."""
    sections: dict[str, Iterable[str]] = {"Request": _request_section(routing.request)}
    if routing.questions:
        sections["Open questions"] = _questions_section(routing)
    if not routing.request.blockers:
        sections["Partitions"] = _partitions_section(routing)
    if routing.has_plan:
        sections["Data flow and buffers"] = buffers_section(routing)
        sections["Splits, rejection conditions and TilingData"] = splits_section(routing)
    if routing.has_plan or routing.route:
        sections["Branch coverage"] = _coverage_section(routing)
    if routing.route:
        sections["Route"] = _route_section(routing)
    if routing.has_plan:
        sections["Tilings not taken"] = tilings_not_taken_section(routing)
        sections["Golden"] = _golden_section(routing)
        sections["Verification plan"] = _verification_section(routing)
        sections["Predicted cost"] = predicted_cost_section(routing)
        sections["Left open"] = [_LEFT_OPEN]
    return sections


def _request_section(request: DesignRequest) -> Iterator[str]:
    if request.needs:
        yield md.fenced(f"{number}. {need}" for number, need in enumerate(request.needs, start=1))
    yield from _needs_without_a_field(request)
    yield _facts_table(request)
    yield _tensor_table(request)
    if not request.blockers:
        yield md.fenced(request.contract.formula())


def _needs_without_a_field(request: DesignRequest) -> Iterator[str]:
    steps = " ".join(f"{step.name} {step.op}" for step in request.contract.steps).replace("_", "")
    for number, need in enumerate(request.needs, start=1):
        for word in _STEP_WORDS:
            if re.search(rf"\b{word}\b", need, re.IGNORECASE) and word not in steps:
                yield f"Need {number} mentions {word}, but no field does. Only the fields count."


def _facts_table(request: DesignRequest) -> str:
    contract = request.contract
    is_general = any(len(values) > 1 for values in contract.sizes.values())
    chip_name = md.text(request.chip.name)
    if not request.is_chip_stated:
        chip_name += " (assumed: none is named)"
    rows = [
        ("Kind", "general: a range of shapes" if is_general else "specific: one shape"),
        ("Chip", chip_name),
        ("Architecture", md.text(request.chip.architecture or "not stated")),
    ]
    rows.extend((name, values_text(values)) for name, values in contract.sizes.items())
    if contract.groups:
        rows.append(("groups", values_text(contract.groups)))
    return md.table(("Fact", "Value"), rows)


def _tensor_table(request: DesignRequest) -> str:
    contract = request.contract
    unstated = {issue.subject for issue in contract.missing}
    rows = []
    for tensor in (*contract.inputs, contract.out):
        type_text = "open" if tensor.name in unstated else tensor.type_text
        rows.append((tensor.name, type_text, " x ".join(tensor.axes) or "1", tensor.layout_text))
    return md.table(("Tensor", "Type", "Shape", "Layout"), rows)


def _questions_section(routing: Routing) -> Iterator[str]:
    # An escaped backtick is hard to read in the raw text, so quotes take its place.
    sentences = [f"{question}.".replace("`", "'") for question in routing.questions]
    yield md.numbered(map(md.text, sentences))


def _partitions_section(routing: Routing) -> Iterator[str]:
    rows = [
        (
            md.code(partition.id),
            md.code(partition.description),
            "every shape",
            routing.status(partition),
            partition.assumption,
        )
        for partition in routing.partitions
    ]
    shape_status = "confirmed" if routing.choices else "blocking"
    for branch in routing.branches:
        bounds = ", ".join(f"{axis} {span_text(*branch.region.bounds(axis))}" for axis in "mnk")
        rows.append((md.code(branch.id), "a class of shapes", bounds, shape_status, ""))
    yield md.table(("Partition", "Is", "Bounds", "Status", "Assumed"), rows)
    yield "Every step runs on the device."


def _coverage_section(routing: Routing) -> Iterator[str]:
    yield _coverage_table(routing)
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
            yield md.fenced(pseudocode(branch.choice, branch.tail_axes))


def _coverage_table(routing: Routing) -> str:
    coverage_by_status = {"blocking": "unsupported", "unknown": "open"}
    rows = []
    for partition in routing.partitions:
        coverage = coverage_by_status.get(routing.status(partition), "supported")
        tiling = "that of the shape" if routing.has_plan else ""
        rows.append((md.code(partition.id), "every shape", coverage, tiling))

    for branch in routing.branches:
        coverage = "supported" if branch.choice else f"rejected: {md.text(branch.rejection)}"
        tiling = ""
        if branch.choice and routing.has_plan:
            tiling = f"{routing.name_of(branch.choice)}: {tiling_text(branch.choice.tiling)}"
        rows.append((md.code(branch.id), md.code(branch.condition), coverage, tiling))
    return md.table(("Partition", "Exact condition", "Coverage", "Preferred tiling"), rows)


def _route_section(routing: Routing) -> Iterator[str]:
    library = routing.library
    yield f"`{routing.route}`, on {md.text(library.name)} at {md.text(library.release)}."
    yield _covered_table(routing)
    if routing.route == NATIVE:
        yield "The gap list is empty, so no scenario is needed."
        return

    yield _gap_table(routing)
    yield _scenario_table(routing)
    if routing.route != UNSUPPORTED:
        return
    if routing.matching_scenarios:
        yield (
            "Several scenarios match, and a route needs exactly one. "
            "Keep one in the library file. There is no plan."
        )
    else:
        yield "No scenario matches. There is no plan."


def _covered_table(routing: Routing) -> str:
    """Return the library's features that the partitions and the tilings use, with the evidence."""
    uses = [(partition.id, partition.feature) for partition in routing.partitions]
    if routing.has_plan:
        for name, choice in routing.choices.items():
            if choice.splits_k:
                uses.append((name, "split_k"))
            if choice.has_full_load:
                uses.append((name, "full_load"))
    covers = routing.library.covers
    rows = [
        (md.code(user), FEATURES[feature], md.text(covers[feature]))
        for user, feature in uses
        if feature in covers
    ]
    return md.table(("Covered", "By", "Evidence"), rows)


def _gap_table(routing: Routing) -> str:
    shows_remedies = routing.route == UNSUPPORTED
    header = ["Gap", "Need", "Kind", "Evidence"]
    if shows_remedies:
        header.append("What you could change")

    blocking_ids = {each.id for each in routing.partitions if routing.blocks_route(each)}
    blocking_ids.add("product")  # The lack of a legal tiling is a gap of the product.
    rows = []
    for gap in routing.gaps:
        row = [md.code(gap.id), md.code(gap.need), gap.kind, md.text(gap.evidence)]
        if shows_remedies:
            row.append(gap.remedy if gap.id in blocking_ids else "nothing")
        rows.append(row)
    return md.table(header, rows)


def _scenario_table(routing: Routing) -> str:
    rows = []
    for scenario in routing.library.scenarios:
        unfilled = ", ".join(f"{gap.id} ({gap.kind})" for gap in routing.gaps_left_by(scenario))
        verdict = f"rejected: it cannot take {unfilled}" if unfilled else "matches every gap"
        takes = ", ".join(scenario.takes)
        rows.append((md.text(scenario.name), takes, md.text(scenario.source), verdict))
    return md.table(("Scenario", "Takes", "Source", "Verdict"), rows)


def _golden_section(routing: Routing) -> Iterator[str]:
    contract = routing.request.contract
    if contract.a.format.bits <= 8:
        rows = [("Computed from", "decoding the same bytes that the device gets")]
    else:
        rows = [("Computed from", "the logical inputs")]
    for tensor in (contract.a, contract.b):
        if tensor.mx:
            rows.append((f"MX scales of {tensor.name}", f"the {tensor.mx} rule"))

    cast = contract.out.cast
    uncosted = routing.uncosted_steps
    rows += [
        ("Accumulator", contract.accumulator.name),
        ("Order of steps and roundings", "as in the formula above"),
        ("Output cast", f"{cast.rounding}, {cast.overflow}"),
        ("Tolerance", f"{contract.rule}, for each element, with u = 2^-{contract.sum_bits}"),
        ("NaN and Inf", "a NaN must match a NaN, and an infinity one of the same sign"),
        ("Inputs", "seeded; the profiles normal, boundary and integer"),
        ("Back end", f"none for {uncosted[0].id}" if uncosted else "`tilewright golden`"),
        ("Status", "blocking" if uncosted else "confirmed"),
    ]
    yield md.table(("Golden", "Is"), rows)
    yield "For the shapes below: `tilewright golden REQUEST.yaml --cases SHAPES.csv -o DIR`."


def _verification_section(routing: Routing) -> Iterator[str]:
    yield "`verification_status`: `planned`. Nothing has been run on a device."
    rows = []
    for branch in routing.branches:
        distinct_shapes = dict.fromkeys(map(shape_text, _boundary_shapes(branch)))
        if branch.choice:
            expected = "output within tolerance of the golden"
        else:
            expected = "refused by the host"
        rows.append((md.code(branch.id), "; ".join(distinct_shapes), expected))
    yield md.table(("Partition", "Boundary shapes, m x n x k", "Expected"), rows)


def _boundary_shapes(branch: Branch) -> Iterator[Shape]:
    """Yield a class's smallest and largest shapes, and those within one of a tile's side."""
    yield branch.region.smallest
    yield branch.region.largest
    if branch.choice is None:
        return
    for axis, side in tile_sides(branch.choice).items():
        for size in (side - 1, side, side + 1):
            if with_size := branch.region.within(axis, size, size):
                yield with_size.smallest
