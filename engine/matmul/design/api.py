"""The function behind `tw.design`."""

import os
from dataclasses import dataclass, field
from typing import Any

from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.text import canonical_name, user_path
from tilewright.matmul.design.buffers import budgets
from tilewright.matmul.design.library import BLAZE, load_library
from tilewright.matmul.design.report import report
from tilewright.matmul.design.request import read_request
from tilewright.matmul.design.routing import Routing
from tilewright.matmul.reading import Source


@dataclass(frozen=True)
class Design:
    """Print it for the report."""

    route: str | None
    """`blaze_native`, `blaze_custom` or `unsupported`; None while there are `questions`."""
    questions: list[str]
    branches: list[dict[str, Any]]
    """Of a plan: each shape class's `id`, `condition`, `tiling` and `budgets`."""
    markdown: str = field(repr=False)

    def __str__(self) -> str:
        return self.markdown


def design(
    model: str,
    request: Source,
    *,
    chip: str | os.PathLike[str] | None = None,
    library: str | os.PathLike[str] | None = None,
) -> Design:
    """Work out how one request could be built.

    Args:
        model: "matmul".
        request: A request file, or a dict of the same form.
        chip: Replaces the request's chip.
        library: A file that says what the kernel library covers, in place of the bundled one.
    """
    if canonical_name(str(model)) != "matmul":
        raise InputError(unknown("kind of design", str(model), ["matmul"]))
    read = read_request(request, chip)
    coverage = load_library(
        BLAZE if library is None else user_path(library), read.chip.architecture
    )
    routing = Routing(read, coverage)
    branches = [
        {
            "id": branch.id,
            "condition": branch.condition,
            "tiling": branch.choice and branch.choice.tiling,
            "budgets": branch.choice and budgets(branch.choice),
        }
        for branch in (routing.branches if routing.has_plan else [])
    ]
    return Design(routing.route, list(map(str, routing.questions)), branches, report(routing))
