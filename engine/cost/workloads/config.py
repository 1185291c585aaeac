"""Reads the fields of a Hugging Face `config.json`, with errors that name the file and field."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tilewright.core.yaml_tree import read_document
from tilewright.datasets.errors import InputError, quote
from tilewright.datasets.text import DOS_END_OF_FILE, PathLike, user_path

MAX_SIZE = 2**24
"""The limit on any one size or count. It keeps the size of every tensor within int64."""


@dataclass(frozen=True)
class Config:
    """One JSON object of a configuration."""

    label: str
    fields: Mapping[str, Any]
    prefix: str = ""
    """The keys that lead to this object, each followed by a dot."""

    def error(self, name: str, message: str) -> InputError:
        return InputError(f"{self.label}, {self.prefix}{name}: {message}")

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Config":
        """Return the object with these values for the fields that it leaves out."""
        return replace(self, fields={**defaults, **self.fields})

    def has(self, name: str) -> bool:
        """Return whether a field is present and not null."""
        return self.fields.get(name) is not None

    def size(self, name: str, otherwise: int | None = None, least: int = 1) -> int:
        """Return a whole number. The field is required unless there is an `otherwise`."""
        if not self.has(name):
            if otherwise is None:
                raise InputError(f"{self.label}: missing field {self.prefix + name!r}")
            return otherwise
        value = self.fields[name]
        is_whole = hasattr(value, "__index__") or (isinstance(value, float) and value.is_integer())
        if isinstance(value, bool) or not is_whole or not least <= value <= MAX_SIZE:
            raise self.error(
                name, f"must be a whole number from {least} to {MAX_SIZE:,}, not {quote(value)}"
            )
        return int(value)

    def flag(self, name: str) -> bool:
        return bool(self._typed(name, bool, "true or false"))

    def text(self, name: str) -> str:
        return str(self._typed(name, str, "text") or "").strip().lower()

    def items(self, name: str) -> list[Any]:
        return list(self._typed(name, list | tuple, "a list") or [])

    def section(self, name: str) -> "Config":
        """Return a nested object, which is empty if the field is left out."""
        fields = self._typed(name, Mapping, "an object") or {}
        return Config(self.label, fields, f"{self.prefix}{name}.")

    def _typed(self, name: str, kind: Any, expected: str) -> Any:
        value = self.fields.get(name)
        if value is not None and not isinstance(value, kind):
            raise self.error(name, f"must be {expected}, not {quote(value)}")
        return value


def open_config(config: PathLike | Mapping[str, Any]) -> Config:
    """Read a dict, a JSON file, or the `config.json` in a model's folder."""
    if isinstance(config, Mapping):
        return Config("config", config)
    if not (isinstance(config, str) or hasattr(config, "__fspath__")):
        raise InputError(f"config must be a path or a dict, not {quote(type(config).__name__)}")
    path = user_path(config)
    if path.suffix.lower() != ".json" and path.is_dir():
        path /= "config.json"

    def unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields = dict(pairs)
        for name, value in pairs:
            if fields[name] is not value and fields[name] != value:
                raise InputError(f"{path}: {quote(name)} is given twice, with different values")
        return fields

    text = read_document(path).rstrip(DOS_END_OF_FILE)
    try:
        fields = json.loads(text, object_pairs_hook=unique_fields, parse_int=_read_integer)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply to read") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected a JSON object with a model_type")
    return Config(str(path), fields)


def _read_integer(digits: str) -> float:
    """Read a number too long for int64 as a float, since Python refuses very long integers."""
    return int(digits) if len(digits) < 20 else float(digits)
