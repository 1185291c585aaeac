"""Formats what the `chips` command prints."""

from collections.abc import Sequence
from typing import Any

from tilewright.chips.chip import TEMPLATE, Chip, bundled_chips
from tilewright.core.text_layout import printable, table
from tilewright.core.yaml_tree import read_document
from tilewright.models.declaration import Model
from tilewright.models.doc_table import INDENT
from tilewright.models.hardware import as_seen_by, open_chip, require_fields, supported_models
from tilewright.models.registry import all_models, known_chip_fields, load_entry_points


def chip_list() -> str:
    """Return the bundled chips, and a table of which models each one has."""
    load_entry_points()
    chips = [open_chip(name) for name in bundled_chips()]
    descriptions = [("chip", "description"), *((chip.name, chip.description) for chip in chips)]
    models = [["model", *(chip.name for chip in chips)]]
    models += [[model.name, *(_support(chip, model) for chip in chips)] for model in all_models()]
    notes = [
        "A validated model has been checked against measurements on that chip.",
        "Run `tilewright chips CHIP` for a chip's constants and their sources.",
    ]
    return "\n\n".join([table(descriptions), table(models), "\n".join(notes)])


def _support(chip: Chip, model: Model) -> str:
    if chip.first_missing(model.chip_fields):
        return "-"
    return "validated" if as_seen_by(chip, model).validated else "yes"


def chip_details(reference: str) -> str:
    """Return a chip's constants, with their units and their numbered sources."""
    chip = open_chip(reference)
    if not supported_models(chip):
        # This raises an error that names a field missing for the model that the chip is nearest.
        nearest = max(all_models(), key=lambda model: _count_fields_present(chip, model))
        require_fields(chip, nearest.chip_fields, nearest.name)

    sources = list(dict.fromkeys(chip.sources.values()))
    title = f"{chip.name}: {chip.description}" if chip.description else chip.name
    lines = [
        printable(title),
        *([printable(f"Based on: {chip.based_on}")] if chip.based_on else []),
        f"Models: {_model_names(chip)}",
        f"Validated against a device: {_validation_text(chip)}",
        _constants_table(chip, sources),
    ]
    for number, source in enumerate(sources, start=1):
        lines.append(f"[{number}] {printable(source) or 'not stated'}")
    return "\n".join(lines)


def chip_template(reference: str | None) -> str:
    """Return the text of a chip's file, or of a blank chip file."""
    return read_document(open_chip(reference).path if reference else TEMPLATE)


def _count_fields_present(chip: Chip, model: Model) -> int:
    return sum(field.name in chip.constants for field in model.chip_fields)


def _model_names(chip: Chip) -> str:
    return ", ".join(model.name for model in supported_models(chip))


def _validation_text(chip: Chip) -> str:
    """Return "yes", "no", or the names of the only models for which the chip is validated."""
    supported = supported_models(chip)
    validated = [model.name for model in supported if as_seen_by(chip, model).validated]
    if not validated:
        return "no"
    if len(validated) == len(supported):
        return "yes"
    return ", ".join(validated)


def _constants_table(chip: Chip, sources: Sequence[str]) -> str:
    fields = known_chip_fields()
    rows = [("field", "unit", "source", "value")]
    for name, value in chip.constants.items():
        field = fields[name]
        citation = f"[{sources.index(chip.sources[name]) + 1}]"
        if field.parts:
            for part in field.parts:
                rows.append(
                    (f"{name}.{part.name}", part.unit, citation, _value_text(value[part.name]))
                )
        else:
            rows.append((name, field.unit, citation, _value_text(value)))
    return table(rows, indent=INDENT)


def _value_text(value: Any) -> str:
    """Return a constant on one line. A long table is only summarised."""
    is_list_of_records = isinstance(value, list) and value and isinstance(value[0], dict)
    if is_list_of_records:
        return f"{len(value)} entries (see --template)"
    if not isinstance(value, dict):
        return str(value)
    if all(isinstance(entry, int | float) for entry in value.values()):
        return ", ".join(f"{key} {entry}" for key, entry in value.items())
    placeholders = ", ".join(key for key, entry in value.items() if isinstance(entry, str))
    return f"{len(value)} entries (see --template); placeholders: {placeholders or 'none'}"
