"""The text of a calibrated chip: the starting chip's, with new constants and their record."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from tilewright.chips.chip import FORMAT_VERSION, Chip
from tilewright.chips.fields import ChipField
from tilewright.chips.trees import CORRECTION, RegressionTree
from tilewright.core.yaml_tree import YamlNode, parse_document, read_document
from tilewright.datasets.text import canonical_name
from tilewright.models.declaration import TREES, Model, Parameter
from tilewright.models.registry import all_models, known_chip_fields

MARK = "# Written by tilewright calibrate."


class _Text(str):
    """A scalar as it was typed, which is written back unquoted wherever YAML allows."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def typed(self, text: _Text) -> yaml.Node:
        resolver: Any = self
        tag = resolver.resolve(yaml.ScalarNode, text, (True, False))
        return self.represent_scalar("tag:yaml.org,2002:str" if "null" in tag else tag, text)


_Dumper.add_representer(_Text, _Dumper.typed)


def _plain(node: YamlNode) -> Any:
    if isinstance(node.value, dict):
        return {name: _plain(value) for name, value in node.value.items()}
    return list(map(_plain, node.value)) if isinstance(node.value, list) else _Text(node.value)


def _lines(entries: Mapping[str, Any], fields: Mapping[str, ChipField]) -> Iterator[str]:
    """Each constant has its unit beside it."""
    for name, value in entries.items():
        field, is_flat = fields.get(name), not isinstance(value, dict | list)
        if field and field.parts:
            lines = _lines(value, {part.name: part for part in field.parts})
            yield f"\n{name}:\n" + textwrap.indent("\n".join(lines), "  ")
            continue
        style = False if is_flat or name == "sources" else None
        text = yaml.dump(
            {name: value},
            None,
            _Dumper,
            default_flow_style=style,
            sort_keys=False,
            width=300,
            allow_unicode=True,
        )
        yield f"{text.rstrip():<38}  # {field.unit}" if field and is_flat else text.rstrip()


def _by_proper_name(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {canonical_name(name): value for name, value in entries.items()}


def chip_text(
    start: Chip,
    name: str,
    model: Model,
    changed: Mapping[str, float],
    trees: Sequence[RegressionTree],
    record: Mapping[str, Any],
) -> str:
    old = _by_proper_name(_plain(parse_document(read_document(start.path), start.path)))
    constants = {key: value for key, value in old.items() if key in start.constants}
    sources, fields = dict(start.sources), set()
    for key, value in {**changed, **({TREES: trees} if model.features else {})}.items():
        parameter = model.arguments[key]
        assert isinstance(parameter, Parameter)
        if section := parameter.section:
            constants[section] = _by_proper_name(constants[section])
        (constants[section] if section else constants)[CORRECTION if key == TREES else key] = value
        sources[section or key] = f"fitted to {record['data']}"
        fields.add(section or key)
    touched = {m.name for m in all_models() if fields & {field.name for field in m.chip_fields}}
    records = {m: r for m, r in dict(old.get("calibrations") or {}).items() if m not in touched}
    records[model.name] = dict(record)
    source = str(old.get("source", ""))
    about = {
        "version": FORMAT_VERSION,
        "name": name,
        **{key: old[key] for key in ("description", "architecture", "source") if old.get(key)},
        "based_on": start.based_on or start.name,
        "sources": {key: text for key, text in sources.items() if text not in ("", source)},
        "validated": record["validated"],
        "measurements": "; ".join(f"{m}: {each.get('data')}" for m, each in records.items()),
        "calibrations": records,
    }
    parts = ("\n".join(_lines(each, known_chip_fields())) for each in (about, constants))
    return f"{MARK}\n" + "\n\n".join(parts) + "\n"
