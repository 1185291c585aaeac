"""YAML files as trees of text with line numbers.

Every scalar stays text until the field that owns it reads it. So `no`, `010` and `1e6` mean what
that field takes them to mean, and no tag can build an object.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from tilewright.core.literals import BadValue, parse_integer, plain
from tilewright.datasets.errors import InputError, first_line, quote, reading, unknown
from tilewright.datasets.text import canonical_name, detect_encoding, require_file

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 200_000

T = TypeVar("T")
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(frozen=True)
class YamlNode:
    value: "str | list[YamlNode] | dict[str, YamlNode]"
    file: str
    line: int | None
    field: str = ""

    def error(self, message: str) -> InputError:
        line = "" if self.line is None else f", line {self.line}"
        field = f", {self.field}" if self.field else ""
        return InputError(f"{self.file}{line}{field}: {message}")

    @property
    def is_blank(self) -> bool:
        return self.value == ""

    def text(self) -> str:
        if not isinstance(self.value, str):
            found = "list" if isinstance(self.value, list) else "mapping"
            raise self.error(f"expected one value, not a {found}")
        if self.is_blank:
            raise self.error("a value is required")
        return self.value

    def read(self, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.text())
        except BadValue as error:
            raise self.error(str(error)) from None

    def items(self) -> list["YamlNode"]:
        """A list's items. One value stands for a list of one, and a blank for an empty list."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.is_blank else [self]

    def entries(self) -> dict[str, "YamlNode"]:
        if isinstance(self.value, dict):
            return self.value
        if self.is_blank:
            return {}
        found = quote(self.value) if isinstance(self.value, str) else "a list"
        raise self.error(f"expected `name: value` entries, not {found}")

    def fields(
        self, valid: Collection[str], required: Collection[str] = ()
    ) -> dict[str, "YamlNode"]:
        """A mapping's entries under their proper names, none unknown and none missing."""
        result: dict[str, YamlNode] = {}
        for key, node in self.entries().items():
            name = canonical_name(key)
            if name not in valid:
                hint = "; put a space after the colon" if ":" in key else ""
                hint += "; leave out thousands separators" if key.isdigit() else ""
                raise replace(node, field=self.field).error(unknown("field", key, valid) + hint)
            if name in result:
                raise node.error(f"{name!r} is given twice")
            result[name] = node
        for name in required:
            if name not in result:
                raise self.error(f"missing field {name!r}")
        return result


def check_version(node: YamlNode | None, newest: int) -> None:
    """A file that states no version is of version 1."""
    if node is not None and not 1 <= (version := node.read(parse_integer)) <= newest:
        raise node.error(f"this release reads format version {newest}, not {version}")


def read_document(path: Path, limit: int = MAX_BYTES) -> str:
    require_file(path)
    with reading(path):
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path}: {size:,} bytes; the limit is {limit:,}")
        return path.read_text(encoding=detect_encoding(path))


def parse_document(text: str, path: Path, tidy: bool = True) -> YamlNode:
    lines = [_untyped(line) if tidy else line for line in text.rstrip("\x1a").split("\n")]
    for number, line in enumerate(lines, start=1):
        if grouped := _grouped_number(line):
            problem = f"{quote(grouped)} is ambiguous: leave out the comma, or put a space after it"
            raise InputError(f"{path}, line {number}: {problem}")
    try:
        return _Builder(str(path)).document(iter(yaml.parse("\n".join(lines), _Loader)))
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line + 1 if error.problem_mark else len(lines)
        line = lines[min(number, len(lines)) - 1].strip()
        problem = f"{error.problem} in {quote(line)}"
        if "nesting depth" in problem:  # libyaml looks ahead, and meets its own limit first
            problem = f"nested deeper than the limit of {MAX_DEPTH}"
        if re.search(r"(?m)^ *\t", text):
            problem += "; indent with spaces, not tabs"
        raise InputError(f"{path}, line {number}: not valid YAML: {problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {first_line(error)}") from None


def _grouped_number(line: str) -> str | None:
    """In `[512, 1,128]` the odd comma out may be a thousands separator, not a list's."""
    for values in re.findall(r"\[[\d,. ]*\]", line.partition("#")[0]):
        if ", " in values and (found := re.search(r"\b\d{1,3},\d{3}\b", values)):
            return found[0]
    return None


def _untyped(line: str) -> str:
    """A line with plain quotes and spaces. YAML forbids the tabs that editors indent with."""
    indent = line[: len(line) - len(line.lstrip())]
    return " " * len(indent.expandtabs(8)) + plain(line)


class _Builder:
    def __init__(self, file: str) -> None:
        self._file = file
        self._anchors: dict[str, tuple[YamlNode, int]] = {}
        self._values = 0

    def document(self, events: Iterator[Any]) -> YamlNode:
        roots = [
            self._node(next(events), events, "", 0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        roots = [root for root in roots if not root.is_blank]
        if len(roots) != 1:
            problem = "holds more than one YAML document" if roots else "the file is empty"
            raise InputError(f"{self._file}: {problem}")
        return replace(roots[0], line=None)

    def _node(self, event: Any, events: Iterator[Any], field: str, depth: int) -> YamlNode:
        here = YamlNode("", self._file, event.start_mark.line + 1, field)
        before = self._values
        self._values += 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error(f"*{event.anchor} refers to no anchor")
            node, size = self._anchors[event.anchor]
            self._values += size
        elif depth > MAX_DEPTH:
            raise here.error(f"nested deeper than the limit of {MAX_DEPTH}")
        elif isinstance(event, yaml.ScalarEvent):
            if event.tag and event.tag.rpartition(":")[2] not in ("str", "int", "float", "bool"):
                raise here.error(f"the tag {quote(event.tag)} is not supported")
            is_null = not event.style and event.value in ("~", "null", "Null", "NULL")
            node = replace(here, value="" if is_null else event.value.strip())
        else:
            node = self._collection(event, events, here, depth + 1)
        if self._values > MAX_VALUES:
            raise here.error(f"more than the limit of {MAX_VALUES:,} values")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = node, self._values - before
        return node

    def _collection(
        self, start: Any, events: Iterator[Any], here: YamlNode, depth: int
    ) -> YamlNode:
        if start.tag:
            raise here.error(f"the tag {quote(start.tag)} is not supported")
        items: list[YamlNode] = []
        entries: dict[str, YamlNode] = {}
        while not isinstance(event := next(events), yaml.CollectionEndEvent):
            node = self._node(event, events, here.field, depth)
            if isinstance(start, yaml.SequenceStartEvent):
                items.append(node)
            elif (key := node.text()) in entries:
                raise node.error(f"{quote(key)} is given twice")
            else:
                value = self._node(next(events), events, _join(here.field, key), depth)
                entries[key] = replace(value, line=node.line)
        return replace(here, value=items if isinstance(start, yaml.SequenceStartEvent) else entries)


def _join(field: str, key: str) -> str:
    key = key if key.isprintable() and len(key) < 60 else quote(key)
    return f"{field}.{key}" if field else key


def from_python(value: object, file: str, field: str = "", depth: int = 0) -> YamlNode:
    """The tree that the same data would give if it were saved as YAML."""
    here = YamlNode("", file, None, field)
    if depth > MAX_DEPTH:
        raise here.error(f"nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(value, range) and value:
        value = {"from": value[0], "to": value[-1], "step": value.step}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        entries = {
            str(key): from_python(item, file, _join(field, str(key)), depth + 1)
            for key, item in value.items()
        }
        return replace(here, value=entries)
    if isinstance(value, list | tuple | range):
        return replace(here, value=[from_python(item, file, field, depth + 1) for item in value])
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    return here if value is None else replace(here, value=str(value).strip())
