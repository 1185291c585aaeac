"""Implements `tw.explain`."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tilewright.cost.explain import attention, broadcast, groups, matmul, softmax
from tilewright.cost.explain.baseline import caution_sections, gate_for
from tilewright.cost.explain.explanation import Explanation, ExplanationSection
from tilewright.cost.explain.query import Query, Results, read_query
from tilewright.cost.explain.tree import Tree
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.opening import open_cases
from tilewright.cost.sweep.sources import TableSource
from tilewright.datasets.errors import InputError
from tilewright.models.broadcast import BROADCAST
from tilewright.models.registry import find_model

_SECTION_BUILDERS: dict[str, Callable[[Query, Results], list[ExplanationSection]]] = {
    "attention": attention.sections,
    "broadcast": broadcast.sections,
    "matmul": matmul.sections,
    "softmax": softmax.sections,
    "ascend_attention": partial(groups.sections, groups.ASCEND_ATTENTION),
    "tiled_broadcast": partial(groups.sections, groups.TILED_BROADCAST),
    "tpu_matmul": partial(groups.sections, groups.TPU_MATMUL),
    **dict.fromkeys(("gpu_attention", "gpu_matmul"), partial(groups.sections, groups.TRITON)),
    **dict.fromkeys(
        ("library_attention", "library_matmul", "library_mla", "library_moe"),
        partial(groups.sections, groups.LIBRARY),
    ),
}
"""The function that builds the sections of each bundled model's explanation."""


def explain(
    model: str,
    /,
    *,
    chip: str | os.PathLike[str] | None = None,
    assume: str | Sequence[str] | None = None,
    **inputs: Any,
) -> Any:
    """Explain why one configuration costs what it does.

    Args:
        model: The name of a model.
        chip: The name of a bundled chip or the path of a chip file. Each model has a default.
        assume: Conditions on the named sizes, such as "N % 16 == 0" or "2 <= M <= 512".
        inputs: The model's inputs, and any hardware parameters to override. In a shape of the
            broadcast model, a size may be a name: `src=["M", 1]` or `src="[M,1]"`.

    Returns:
        An `Explanation`, or a `Tree` if a shape holds a name.

    Raises:
        InputError: An input is missing, unknown or unreadable, or the configuration breaks a rule
            and therefore has no cost.
    """
    query = read_query(find_model(model), chip, inputs)
    if query.symbols or assume:
        return build_tree(query, assume or ())
    return _explain_configuration(query)


def _explain_configuration(query: Query) -> Explanation:
    model = query.model
    model.announce_defaults(query.given)
    results = evaluate(query)
    if results[model.objective] is None:
        raise _rule_error(query, results)

    gate = gate_for(query, results, evaluate)
    build_sections = _SECTION_BUILDERS.get(model.name)
    sections = build_sections(query, results) if build_sections else []
    return Explanation(query, results, [*sections, *caution_sections(query, results)], gate)


def _rule_error(query: Query, results: Results) -> InputError:
    """Return the error for a configuration that has no cost, with the size of any excess."""
    status = results["status"]
    if query.model is BROADCAST:
        return broadcast.rule_error(query, status)

    def value_of(name: str) -> Any:
        return results[name] if name in results else query.value(name)

    excess = query.model.overrun(status, value_of)
    return query.rule_error(status, f"; {excess}" if excess else "")


def build_tree(query: Query, assume: str | Sequence[str]) -> Tree:
    """Return the tree of a broadcast query, whether or not its shapes hold any named size."""
    if query.model is not BROADCAST:
        raise InputError(
            "named sizes, assumptions and C output work only with the broadcast model, "
            f"not with {query.model.name}"
        )
    if assume and not query.symbols:
        raise InputError("assume: the shapes hold no symbol (a named size such as M) to constrain")
    assumptions = [assume] if isinstance(assume, str) else [str(text) for text in assume]
    return Tree(query, assumptions)


def evaluate(query: Query) -> Results:
    """Return the status and the outputs of a query.

    A bundled formula runs as plain Python, which needs no compiling. Any other is run as a sweep of
    one row, so that it gives exactly what a sweep would.
    """
    model = query.model
    if model.name in _SECTION_BUILDERS:
        return model.decode(model.result_values(model.run(query.number)))
    table, hardware = open_cases(model.name, [query.given], query.chip.path)
    job = Job(TableSource(table, hardware), None)
    row = job.sample(1).table().to_pylist()[0]
    return {name: row[name] for name in model.results}
