"""The words of the `explain` command."""

import re
from collections.abc import Sequence

from tilewright.datasets.errors import InputError, shown
from tilewright.datasets.text import canonical_name
from tilewright.explanations.api import as_tree, explain_query
from tilewright.explanations.query import read_query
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
        raise InputError(f"--emit takes c, and goes without --json; not {shown(emit)}")
    settings = read_settings(words)
    if chip is not None and "chip" in settings:
        raise InputError("'chip' is given twice")
    query = read_query(find_model(model), settings.pop("chip", chip), settings)
    if emit:
        return as_tree(query, assume).to_c().rstrip()
    result = explain_query(query, assume)
    return result.to_json() if as_json else str(result)


def read_settings(words: Sequence[str]) -> dict[str, str]:
    """The shell splits `src=[64, 1]` and `q = 5` at their spaces, and this joins them again."""
    pairs = re.split(r"\s+(?=[\w-]+\s*=)", " ".join(words)) if words else []
    settings = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals or not value.strip():
            raise InputError(f"{shown(pair)} is not of the form NAME=VALUE")
        if canonical_name(name) in settings:
            raise InputError(f"{shown(name)} is given twice")
        settings[canonical_name(name)] = value.strip()
    return settings
