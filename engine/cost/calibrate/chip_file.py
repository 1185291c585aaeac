"""Writes a calibrated chip as YAML: the starting chip, with new constants and their provenance."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from tilewright.chips.chip import FORMAT_VERSION, Chip, chip_nodes, parse_chip
from tilewright.chips.fields import ChipField
from tilewright.chips.trees import CORRECTION, RegressionTree
from tilewright.core.yaml_tree import YamlNode
from tilewright.datasets.text import canonical_name
from tilewright.models.declaration import TREES, Model, Parameter
from tilewright.models.hardware import is_edited, scored_digest, supported_models
from tilewright.models.registry import known_chip_fields

FIRST_LINE = "# Written by tilewright calibrate."
"""`--overwrite` replaces only a file that starts with this."""


class _VerbatimScalar(str):
    """A scalar as it was typed, which is written back unquoted wherever YAML allows."""


class _Dumper(yaml.SafeDumper):
    """A YAML writer that uses no anchors, and keeps the spelling of a `_VerbatimScalar`."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_verbatim(self, text: _VerbatimScalar) -> yaml.Node:
        resolver: Any = self
        tag = resolver.resolve(yaml.ScalarNode, text, (True, False))
        return self.represent_scalar("tag:yaml.org,2002:str" if "null" in tag else tag, text)


_Dumper.add_representer(_VerbatimScalar, _Dumper.represent_verbatim)


def chip_text(
    start: Chip,
    name: str,
    model: Model,
    changed: Mapping[str, float],
    trees: Sequence[RegressionTree],
    record: Mapping[str, Any],
) -> str:
    """Return the file of a chip that is `start`, but for the changed constants and the trees."""
    fields = known_chip_fields()
    old = {name: _to_python(node) for name, node in chip_nodes(start.path, fields).items()}
    constants = {key: value for key, value in old.items() if key in start.constants}

    new_values: dict[str, Any] = dict(changed)
    if model.features:
        new_values[TREES] = trees
    changed_fields = [_store(constants, model, key, value) for key, value in new_values.items()]
    sources = dict(start.sources) | dict.fromkeys(changed_fields, f"fitted to {record['data']}")

    constant_lines = list(_yaml_lines(constants, fields))
    unscored_text = "\n".join(["validated: false", *constant_lines])
    new_chip = parse_chip(unscored_text, start.path, tuple(fields.values()))
    records = _kept_records(start, old.get("calibrations") or {}, changed_fields)
    records[model.name] = {**record, "constants_sha256": new_chip.digest(model.chip_fields)}

    general_source = str(old.get("source", ""))
    metadata = {
        "version": FORMAT_VERSION,
        "name": name,
        **{key: old[key] for key in ("description", "architecture", "source") if old.get(key)},
        "based_on": start.based_on or start.name,
        "sources": {key: text for key, text in sources.items() if text not in ("", general_source)},
        "validated": record["validated"],
        "measurements": "; ".join(f"{key}: {each.get('data')}" for key, each in records.items()),
        "calibrations": records,
    }
    return "\n".join([FIRST_LINE, *_yaml_lines(metadata, fields), "", *constant_lines]) + "\n"


def _kept_records(
    start: Chip, old_records: Mapping[str, Any], changed_fields: Sequence[str]
) -> dict[str, Any]:
    """Return the earlier calibrations, without those of a model that reads a changed field."""
    records = dict(old_records)
    for model in supported_models(start):
        is_refitted = any(field.name in changed_fields for field in model.chip_fields)
        if is_refitted or (start.inherits_verdict and is_edited(start, model)):
            records.pop(model.name, None)
        elif model.name in records:
            digest = scored_digest(start, model) or start.digest(model.chip_fields)
            records[model.name] = {**records[model.name], "constants_sha256": digest}
    return records


def _store(constants: dict[str, Any], model: Model, name: str, value: Any) -> str:
    """Put a parameter's value among a chip's constants, and return its top-level key."""
    parameter = model.arguments[name]
    assert isinstance(parameter, Parameter)
    holder = constants
    if parameter.section:
        holder = _with_canonical_keys(constants[parameter.section])
        constants[parameter.section] = holder
    holder[CORRECTION if name == TREES else name] = value
    return parameter.section or name


def _to_python(node: YamlNode) -> Any:
    if isinstance(node.value, dict):
        return {name: _to_python(value) for name, value in node.value.items()}
    if isinstance(node.value, list):
        return [_to_python(item) for item in node.value]
    return _VerbatimScalar(node.value)


def _with_canonical_keys(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {canonical_name(name): value for name, value in entries.items()}


def _yaml_lines(entries: Mapping[str, Any], fields: Mapping[str, ChipField]) -> Iterator[str]:
    """Yield the YAML of each entry, with a constant's unit in a comment beside it."""
    for name, value in entries.items():
        field = fields.get(name)
        if field and field.parts:
            lines = _yaml_lines(value, {part.name: part for part in field.parts})
            yield f"\n{name}:\n" + textwrap.indent("\n".join(lines), "  ")
            continue
        is_scalar = not isinstance(value, dict | list)
        text = yaml.dump(
            {name: value},
            Dumper=_Dumper,
            # None puts each innermost list or mapping on one line.
            default_flow_style=False if is_scalar or name == "sources" else None,
            sort_keys=False,
            width=300,
            allow_unicode=True,
        ).rstrip()
        yield f"{text:<38}  # {field.unit}" if field and is_scalar else text
