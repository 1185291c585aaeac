"""Lays a chip file over the file that it is `based_on`."""

from collections.abc import Mapping
from dataclasses import replace

from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import BadValue
from tilewright.core.yaml_tree import YamlNode
from tilewright.datasets.text import canonical_name

_OWN_FIELDS = ("version", "name", "description", "source", "sources", "based_on")
"""The fields that describe one file, and are therefore not inherited."""
_VERDICT_FIELDS = ("validated", "measurements", "calibrations")


def inherit(base: Mapping[str, YamlNode], own: Mapping[str, YamlNode]) -> dict[str, YamlNode]:
    """Return a file's top-level fields, with those of its base wherever it gives none.

    A file that says whether it is validated inherits none of the base's verdicts.
    """
    left_out = [*_OWN_FIELDS, *(_VERDICT_FIELDS if "validated" in own else ())]
    inherited = {name: node for name, node in base.items() if name not in left_out}
    return inherited | {name: _overlaid(inherited.get(name), node) for name, node in own.items()}


def _overlaid(base: YamlNode | None, own: YamlNode) -> YamlNode:
    """Merge two mappings key by key. Any other value, such as a list, replaces the base's."""
    if base is None or not (isinstance(base.value, dict) and isinstance(own.value, dict)):
        return own
    own_keys = {_normal_key(key): key for key in own.value}
    entries = {}
    for key, node in base.value.items():
        own_key = own_keys.get(_normal_key(key))
        if own_key is None:
            entries[key] = node
        else:
            entries[own_key] = _overlaid(node, own.value[own_key])
    return replace(
        own, value=entries | {key: node for key, node in own.value.items() if key not in entries}
    )


def _normal_key(key: str) -> str:
    """Return one spelling for all those of a name or of a dtype."""
    try:
        return parse_dtype(key).name
    except BadValue:
        return canonical_name(key)


def changed_constants(base: Mapping[str, object], own: Mapping[str, object]) -> set[str]:
    """Return the constants that differ. One inside a section is also listed as `section.name`."""
    changed = set()
    for name, value in base.items():
        if own[name] != value:
            changed.add(name)
        if own[name] != value and isinstance(value, dict) and isinstance(parts := own[name], dict):
            changed |= {f"{name}.{key}" for key in value if parts.get(key) != value[key]}
    return changed
