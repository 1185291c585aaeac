"""The function behind `tw.explain`."""

import os
from collections.abc import Sequence
from typing import Any

from tilewright.cost.explain import attention, broadcast, gpu, matmul, softmax
from tilewright.cost.explain.baseline import caution_sections, gate_for
from tilewright.cost.explain.explanation import Explanation
from tilewright.cost.explain.query import Query, read_query
from tilewright.cost.explain.tree import Tree
from tilewright.cost.sweep.job import Job
from tilewright.cost.sweep.opening import open_cases
from tilewright.cost.sweep.sources import TableSource
from tilewright.datasets.errors import InputError
from tilewright.models.attention import ATTENTION
from tilewright.models.broadcast import BROADCAST
from tilewright.models.gpu import GPU_ATTENTION, GPU_MATMUL
from tilewright.models.matmul import MATMUL
from tilewright.models.registry import find_model
from tilewright.models.softmax import SOFTMAX

_SECTIONS = {
    ATTENTION: attention.sections,
    BROADCAST: broadcast.sections,
    GPU_ATTENTION: gpu.sections,
    GPU_MATMUL: gpu.sections,
    MATMUL: matmul.sections,
    SOFTMAX: softmax.sections,
}


def explain(
    model: str,
    /,
    *,
    chip: str | os.PathLike[str] | None = None,
    assume: str | Sequence[str] | None = None,
    **inputs: Any,
) -> Any:
    """Say why one configuration costs what it does.

    Args:
        model: A model's name.
        chip: A bundled chip's name or a chip file's path. Each model has a default.
        assume: Conditions on the symbols, such as "N % 16 == 0" or "2 <= M <= 512".
        inputs: The model's inputs, and any hardware parameters to override. An extent of a
            broadcast's shape may be a name: `src=["M", 1]` or `src="[M,1]"`.

    Returns an `Explanation`, or a `Tree` if a shape holds a name. A configuration that a sweep
    would give no cost raises `InputError`.
    """
    return explain_query(read_query(find_model(model), chip, inputs), assume or ())


def explain_query(query: Query, assume: str | Sequence[str]) -> Explanation | Tree:
    if query.symbols or assume:
        return as_tree(query, assume)
    model = query.model
    model.announce_defaults(query.given)
    results = broadcast.evaluate(query) if model is BROADCAST else evaluate(query)
    if results[model.objective] is None:
        status = results["status"]
        excess = model.overrun(status, lambda n: results[n] if n in results else query.value(n))
        raise query.refusal(status, f"; {excess}" * bool(excess))
    gate = gate_for(query, results, evaluate)
    own = _SECTIONS[model](query, results, gate) if model in _SECTIONS else []
    return Explanation(query, results, [*own, *caution_sections(query, results)], gate)


def as_tree(query: Query, assume: str | Sequence[str]) -> Tree:
    if query.model is not BROADCAST:
        raise InputError(f"symbols, assumptions and C are for broadcast, not {query.model.name}")
    if assume and not query.symbols:
        raise InputError("assume: the shapes hold no symbol")
    return Tree(query, [assume] if isinstance(assume, str) else list(map(str, assume)))


def evaluate(query: Query) -> dict[str, Any]:
    """The status and the outputs. The bundled formulas run as Python, which needs no compiling."""
    model = query.model
    if model in _SECTIONS:
        return model.decode(model.result_values(model.run(query.number)))
    job = Job(TableSource(*open_cases(model.name, [query.given], query.chip.path)), None)
    row = job.sample(1).table().to_pylist()[0]
    return {name: row[name] for name in model.results}
