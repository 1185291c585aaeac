"""Turns the NAME=VALUE words of `best` and `explain` into the arguments of a search or a query.

An input is *assumed* when the words leave it out and the command line takes a usual value for it.
An assumption is always reported, both in a warning and with the printed result.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilewright.cli.settings import read_fixed, read_settings
from tilewright.cost.explain.query import parse_settings, settings_text
from tilewright.datasets.errors import InputError, quote, warn
from tilewright.datasets.text import canonical_name, user_path
from tilewright.models.declaration import Model, UsualInput, announce_value
from tilewright.models.registry import all_models, find_model


class ExplainArguments(NamedTuple):
    """The configuration that the words of `explain` describe."""

    model: Model
    chip: str | None
    values: dict[str, Any]
    """The inputs and hardware overrides, including those that are assumed."""
    assumed: dict[str, Any]


class SearchArguments(NamedTuple):
    """What `best` is to search."""

    source: str
    """The name of a model, or the path of a spec."""
    cases: str | list[dict[str, Any]] | None
    """The path of a table, the one problem that the words describe, or None for a spec."""
    chip: str | None
    fixed: dict[str, Any]
    """The values of the tiling fields that are not to be searched."""
    assumed: dict[str, Any]


def read_explain_arguments(
    model_name: str, words: Sequence[str], chip: str | None
) -> ExplainArguments:
    """Read the words of `explain`, and assume a usual value for each input that has one."""
    model = find_model(model_name)
    chip, values = _read_words(model, words, chip)
    assumed = {
        column.name: column.usual
        for column in model.inputs
        if isinstance(column, UsualInput) and column.name not in values
    }
    return ExplainArguments(model=model, chip=chip, values=values | assumed, assumed=assumed)


def read_cliff_arguments(
    model_name: str, words: Sequence[str], chip: str | None
) -> ExplainArguments:
    """Read the words of `cliffs`, which stay as text because some may name sizes in a shape."""
    model = find_model(model_name)
    chip, settings = _split_chip(words, chip)
    assumed = _assume_problem_inputs(model, settings)
    return ExplainArguments(model=model, chip=chip, values=settings | assumed, assumed=assumed)


def read_search_arguments(
    source: str, words: Sequence[str], cases: str | None, chip: str | None, fix: Sequence[str]
) -> SearchArguments:
    """Work out whether `best` was given a spec, a table of cases, or one problem in words."""
    fixed = read_fixed(fix)
    if cases is None and not _is_spec(source, words):
        return _read_one_problem(find_model(source), words, chip, fixed)
    if words:
        other_source = f"the spec {source}" if cases is None else "--cases"
        raise InputError(
            f"{quote(' '.join(words))} cannot be combined with {other_source}; put the values in "
            "that file, or use --fix for a tiling field"
        )
    return SearchArguments(source=source, cases=cases, chip=chip, fixed=fixed, assumed={})


def _is_spec(source: str, words: Sequence[str]) -> bool:
    """Return whether the first argument of `best` is meant as a spec instead of a model's name."""
    is_file = os.path.isfile(user_path(source))  # noqa: PTH113 - Path's raises on a very long name
    if canonical_name(source) in [model.name for model in all_models()]:
        return is_file and not words
    return is_file or not words or source.lower().endswith((".yaml", ".yml"))


def _read_one_problem(
    model: Model, words: Sequence[str], chip: str | None, fixed: Mapping[str, str]
) -> SearchArguments:
    if not model.tilings:
        raise InputError(
            f"the {model.name} model has no tilings to search; use `explain` to cost one "
            "configuration, or give `best` a spec whose axes are the candidates"
        )
    chip, values = _read_words(model, words, chip)
    problem = {name: value for name, value in values.items() if name not in model.tiling_fields}
    tiling = {name: value for name, value in values.items() if name in model.tiling_fields}
    for name in tiling:
        if name in fixed:
            raise InputError(f"{name!r} is given twice: as {name}={tiling[name]} and in --fix")

    assumed = _assume_problem_inputs(model, problem)
    problem |= assumed
    missing = [name for name in model.required if name not in (*problem, *model.tiling_fields)]
    if missing:
        needed = " ".join(f"{name}=VALUE" for name in missing)
        raise InputError(f"{model.name} needs {needed}, or a table of problems in --cases")
    if tiling:
        warn(f"The search keeps this part of the tiling fixed: {settings_text(tiling)}.")
    return SearchArguments(
        source=model.name, cases=[problem], chip=chip, fixed={**fixed, **tiling}, assumed=assumed
    )


def _assume_problem_inputs(model: Model, problem: Mapping[str, Any]) -> dict[str, Any]:
    """Return a value for each input that is left out, and whose value can only be a guess."""
    assumed: dict[str, Any] = {}
    for column in model.inputs:
        if column.name in problem:
            continue
        is_guess = column.announced or column.name == model.dtype_input
        if isinstance(column, UsualInput):
            assumed[column.name] = column.usual
        elif is_guess and column.default is not None:
            assumed[column.name] = column.default
    return assumed


def _read_words(
    model: Model, words: Sequence[str], chip: str | None
) -> tuple[str | None, dict[str, Any]]:
    chip, settings = _split_chip(words, chip)
    return chip, parse_settings(model, settings)


def _split_chip(words: Sequence[str], chip: str | None) -> tuple[str | None, dict[str, Any]]:
    """Return the chip, which either `--chip` or a word may name, and the other words' settings."""
    settings = read_settings(words)
    if "chip" in settings:
        if chip is not None:
            raise InputError(f"'chip' is given twice: as chip={settings['chip']} and in --chip")
        chip = settings.pop("chip")
    return chip, settings


def announce_assumed(assumed: Mapping[str, Any]) -> None:
    """Warn of each assumed input on standard error."""
    for name, value in assumed.items():
        announce_value(name, value)


def note_assumed(result_text: str, assumed: Mapping[str, Any]) -> str:
    """Return a printed result with a last line that lists the assumed inputs, if there are any."""
    if not assumed:
        return result_text
    return (
        f"{result_text}\nThis assumes {settings_text(assumed)}. Add NAME=VALUE to choose otherwise."
    )
