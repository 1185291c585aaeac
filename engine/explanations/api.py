"""The function behind `tw.explain`."""

import os
from collections.abc import Sequence
from typing import Any

from tilewright.datasets.errors import InputError
from tilewright.explanations import broadcast, softmax
from tilewright.explanations.explanation import Explanation
from tilewright.explanations.query import Query, read_query
from tilewright.explanations.tree import Tree
from tilewright.models.broadcast import BROADCAST
from tilewright.models.registry import find_model
from tilewright.models.softmax import SOFTMAX
from tilewright.sweeps.api import make_job

_SECTIONS = {BROADCAST: broadcast.sections, SOFTMAX: softmax.sections}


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
    would give a status raises `InputError`.
    """
    return explain_query(read_query(find_model(model), chip, inputs), assume or ())


def explain_query(query: Query, assume: str | Sequence[str]) -> Explanation | Tree:
    if query.symbols or assume:
        return as_tree(query, assume)
    results = broadcast.evaluate(query) if query.model is BROADCAST else _evaluate(query)
    own = _SECTIONS[query.model](query, results) if query.model in _SECTIONS else []
    return Explanation(query, results, own)


def as_tree(query: Query, assume: str | Sequence[str]) -> Tree:
    if query.model is not BROADCAST:
        raise InputError(f"symbols, assumptions and C are for broadcast, not {query.model.name}")
    if assume and not query.symbols:
        raise InputError("assume: the shapes hold no symbol")
    return Tree(query, [assume] if isinstance(assume, str) else list(map(str, assume)))


def _evaluate(query: Query) -> dict[str, Any]:
    job = make_job(query.model.name, [query.given], query.chip.path, None)
    row = job.sample(1).to_pylist()[0]
    if row["status"] != "ok":
        raise query.refusal(row["status"])
    return {name: row[name] for name in query.model.results}
