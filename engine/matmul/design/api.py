"""The function behind `tw.design`."""

import os
from dataclasses import dataclass, field
from typing import Any

from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.text import canonical_name, user_path
from tilewright.matmul.design.branches import Branch
from tilewright.matmul.design.library import BLAZE, load_library
from tilewright.matmul.design.report import write_report
from tilewright.matmul.design.request import read_request
from tilewright.matmul.design.routing import Routing
from tilewright.matmul.reading import Source


@dataclass(frozen=True)
class Design:
    """The outcome of `design`. Printing it gives the whole report."""

    route: str | None
    """`blaze_native`, `blaze_custom` or `unsupported`, or None if there are open questions."""
    questions: list[str]
    """What must be answered before a route can be given."""
    branches: list[dict[str, Any]]
    """The `id`, `condition`, `tiling` and `budgets` of each class of shapes, if there is a plan.

    The tiling and the budgets are None for a class that the kernel must reject.
    """
    markdown: str = field(repr=False)
    """The text of the report."""

    def __str__(self) -> str:
        return self.markdown


def design(
    model: str,
    request: Source,
    *,
    chip: str | os.PathLike[str] | None = None,
    library: str | os.PathLike[str] | None = None,
) -> Design:
    """Plan an Ascend kernel for a request: its route, tilings, buffers and verification.

    Args:
        model: The kind of kernel to design. Only "matmul" is supported.
        request: A request file, or a dict of the same form.
        chip: The name or the file of a chip to use in place of the request's.
        library: A file that says what the kernel library covers, in place of the bundled one.
    """
    if canonical_name(str(model)) != "matmul":
        raise InputError(unknown("kind of design", str(model), ["matmul"]))
    design_request = read_request(request, chip)
    library_path = BLAZE if library is None else user_path(library)
    routing = Routing(design_request, load_library(library_path, design_request.chip.architecture))

    planned_branches = routing.branches if routing.has_plan else []
    return Design(
        route=routing.route,
        questions=[str(question) for question in routing.questions],
        branches=[_branch_summary(branch) for branch in planned_branches],
        markdown=write_report(routing),
    )


def _branch_summary(branch: Branch) -> dict[str, Any]:
    choice = branch.choice
    return {
        "id": branch.id,
        "condition": branch.condition,
        "tiling": choice.tiling if choice else None,
        "budgets": choice.budgets() if choice else None,
    }
