"""The words of the `explain` command."""

from collections.abc import Sequence

from tilewright.cli.settings import read_settings
from tilewright.cost.explain.api import as_tree, explain_query
from tilewright.cost.explain.query import read_query
from tilewright.datasets.errors import InputError, quote
from tilewright.models.registry import find_model


def answer(
    model: str,
    words: Sequence[str],
    chip: str | None,
    assume: Sequence[str],
    as_json: bool,
    emit: str | None,
) -> str:
    if emit is not None and (as_json or emit.lower() != "c"):
        raise InputError(f"--emit takes c, and goes without --json; not {quote(emit)}")
    settings = read_settings(words)
    if chip is not None and "chip" in settings:
        raise InputError("'chip' is given twice")
    query = read_query(find_model(model), settings.pop("chip", chip), settings)
    if emit:
        return as_tree(query, assume).to_c().rstrip()
    result = explain_query(query, assume)
    return result.to_json() if as_json else str(result)
