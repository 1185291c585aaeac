"""What `models` and `chips` print."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tilewright.chips.chip import TEMPLATE, Chip, as_seen_by, bundled_chips, find_chip, load_chip
from tilewright.core.text_layout import printable, table
from tilewright.core.yaml_tree import read_document
from tilewright.models.declaration import Column, Model
from tilewright.models.registry import all_models, find_model, known_chip_fields


def models_text() -> str:
    return "\n\n".join(_model_text(model) for model in all_models())


def model_text(name: str) -> str:
    return _model_text(find_model(name))


def _model_text(model: Model) -> str:
    fitted = ", ".join(parameter.name for parameter in model.parameters if parameter.fit)
    overridable = [parameter for parameter in model.parameters if parameter.overridable]
    sections = {
        "Inputs": _columns(model.inputs),
        f"Hardware (default chip {model.chip}; a column or axis overrides it)": _columns(
            overridable
        ),
        "Fitted by calibrate": textwrap.fill(
            fitted, 100, initial_indent="  ", subsequent_indent="  "
        ),
        f"Outputs (the objective is {model.objective})": _columns(model.outputs),
        "Statuses other than ok": table(model.statuses.items(), indent="  "),
    }
    body = "\n".join(f"{title}\n{text}" for title, text in sections.items() if text)
    return f"{model.name}, version {model.version}. {model.summary}.\n{body}"


def _columns(columns: Iterable[Column]) -> str:
    return table(((c.name, c.kind.name, c.unit, c.doc) for c in columns), indent="  ")


def _load(reference: str) -> Chip:
    return load_chip(find_chip(reference, Path()), known_chip_fields())


def _served(chip: Chip) -> list[Model]:
    return [m for m in all_models() if all(field.name in chip.constants for field in m.chip_fields)]


def chips_text() -> str:
    rows = [
        (
            chip.name,
            ", ".join(m.name for m in _served(chip)),
            _validated(chip),
            chip.description,
        )
        for chip in map(_load, bundled_chips())
    ]
    return table([("chip", "models", "validated", "description"), *rows])


def chip_text(reference: str) -> str:
    chip, fields = _load(reference), known_chip_fields()
    if not _served(chip):  # say what the likeliest model misses
        model = max(
            all_models(), key=lambda m: sum(f.name in chip.constants for f in m.chip_fields)
        )
        chip.require(model.chip_fields, model.name)
    sources = list(dict.fromkeys(chip.sources.values()))
    rows = []
    for name, value in chip.constants.items():
        source, parts = f"[{sources.index(chip.sources[name]) + 1}]", fields[name].parts
        rows += [(f"{name}.{p.name}", p.unit, source, _value(value[p.name])) for p in parts]
        rows += [] if parts else [(name, fields[name].unit, source, _value(value))]
    lines = [
        printable(": ".join(filter(None, (chip.name, chip.description)))),
        f"Models: {', '.join(model.name for model in _served(chip))}",
        f"Validated against a device: {_validated(chip)}",
        table([("field", "unit", "source", "value"), *rows], indent="  "),
        *(f"[{i + 1}] {printable(source) or 'not stated'}" for i, source in enumerate(sources)),
    ]
    return "\n".join(lines)


def _value(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"{len(value)} entries (see --template)"
    if not isinstance(value, dict):
        return str(value)
    if all(isinstance(item, int | float) for item in value.values()):
        return ", ".join(f"{key} {item}" for key, item in value.items())
    marked = [key for key, item in value.items() if isinstance(item, str)]
    return f"{len(value)} entries (see --template); placeholders: {', '.join(marked) or 'none'}"


def _validated(chip: Chip) -> str:
    names = [model.name for model in _served(chip) if as_seen_by(chip, model.name).validated]
    return "no" if not names else "yes" if len(names) == len(_served(chip)) else ", ".join(names)


def chip_file(reference: str | None) -> str:
    return read_document(_load(reference).path if reference else TEMPLATE)
