"""Reading YAML into a tree of text in which every node knows its file, line and field.

A scalar stays text until the code that owns its field parses it. So `no`, `010` and `1e6` mean what
that field takes them to mean, and no tag can construct an object.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from tilewright.core.literals import BadValue, parse_integer, plain_punctuation
from tilewright.datasets.errors import InputError, first_line, quote, reading, unknown
from tilewright.datasets.text import (
    DOS_END_OF_FILE,
    canonical_name,
    detect_encoding,
    open_text,
    require_file,
)

MAX_BYTES = 1 << 20
MAX_DEPTH = 20
MAX_VALUES = 200_000
"""The limit on a document's nodes. An alias counts as all the nodes that it stands for."""

_TAB_WIDTH = 8
_MAX_UNQUOTED_KEY_CHARACTERS = 59
_SCALAR_TAGS = ("str", "int", "float", "bool")
_MERGE_KEY = "<<"
_PREFIXED_INTEGER = re.compile(r"[-+]?0(x(_?[0-9a-fA-F]){1,64}|o(_?[0-7]){1,64}|b(_?[01]){1,64})")
_QUOTED_STRING = re.compile(r"""((?<![^\s\[{,:])(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'))""")
_NULL_SPELLINGS = ("~", "null", "Null", "NULL")
_TOO_DEEP = f"the data is nested deeper than the limit of {MAX_DEPTH} levels"

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # PyYAML may be built without libyaml.

T = TypeVar("T")


@dataclass(frozen=True)
class YamlNode:
    """A scalar, a list or a mapping. Its methods raise errors that say where it stands."""

    value: "str | list[YamlNode] | dict[str, YamlNode]"
    """The content. A null or a missing value is the empty string."""
    file: str
    line: int | None
    """The line number, or None for the root and for data that came from Python."""
    field: str = ""
    """The keys that lead to the node, joined by dots."""
    is_quoted: bool = False
    """Whether a scalar stands in quotes, or is a Python string."""

    def error(self, message: str) -> InputError:
        """Return an error that has the node's location before the message."""
        location = self.file
        if self.line is not None:
            location += f", line {self.line}"
        if self.field:
            location += f", {self.field}"
        return InputError(f"{location}: {message}")

    @property
    def is_blank(self) -> bool:
        return self.value == ""

    def text(self) -> str:
        """Return the text of a scalar, which must not be blank."""
        if not isinstance(self.value, str):
            actual = "a list" if isinstance(self.value, list) else "a mapping"
            raise self.error(f"expected one value, not {actual}")
        if self.is_blank:
            raise self.error("a value is required")
        return self.value

    def read(self, parse: Callable[[str], T]) -> T:
        """Parse a scalar with a function that raises `BadValue` on bad text."""
        try:
            return parse(self.text())
        except BadValue as error:
            raise self.error(str(error)) from None

    def items(self) -> list["YamlNode"]:
        """Return a list's items. A blank is an empty list, and any other node a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.is_blank else [self]

    def entries(self) -> dict[str, "YamlNode"]:
        """Return a mapping's entries, under their keys as typed. A blank is an empty mapping."""
        if isinstance(self.value, dict):
            return self.value
        if self.is_blank:
            return {}
        actual = quote(self.value) if isinstance(self.value, str) else "a list"
        raise self.error(f"expected `name: value` entries, not {actual}")

    def fields(
        self, valid: Collection[str], required: Collection[str] = ()
    ) -> dict[str, "YamlNode"]:
        """Return a mapping's entries by canonical name, refusing unknown and missing names."""
        nodes: dict[str, YamlNode] = {}
        for key, node in self.entries().items():
            name = canonical_name(key)
            if name not in valid:
                raise replace(node, field=self.field).error(_describe_unknown_field(key, valid))
            if name in nodes:
                raise node.error(f"{name!r} is given twice")
            nodes[name] = node

        for name in required:
            if name not in nodes:
                raise self.error(f"missing field {name!r}")
        return nodes


def _describe_unknown_field(key: str, valid: Collection[str]) -> str:
    message = unknown("field", key, valid)
    if ":" in key:  # YAML reads `{from:1}` as a key with no value.
        message += "; put a space after the colon"
    if key.isdigit():  # YAML reads `{to: 1,024}` as two entries.
        message += "; leave out thousands separators"
    return message


def check_version(node: YamlNode | None, newest: int) -> None:
    """Refuse a format version that this release cannot read. A missing version means 1."""
    if node is None:
        return
    version = node.read(parse_integer)
    if not 1 <= version <= newest:
        raise node.error(f"this release reads format version {newest}, not {version}")


def read_document(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Return the text of a small file, in whichever supported encoding it was saved."""
    require_file(path)
    with reading(path):
        size = path.stat().st_size
    if size > max_bytes:
        raise InputError(f"{path}: the file has {size:,} bytes; the limit is {max_bytes:,}")
    with open_text(path, detect_encoding(path)) as file:
        return file.read()


def parse_document(text: str, path: Path, tidy: bool = True) -> YamlNode:
    """Parse the text of a YAML file. `path` only names the file in errors.

    With `tidy`, tab indentation and typographic quotes, dashes and spaces are first made plain,
    except within a string in plain quotes.
    """
    lines = text.rstrip(DOS_END_OF_FILE).split("\n")
    if tidy:
        lines = [_tidy_line(line) for line in lines]
    for number, line in enumerate(lines, start=1):
        if ambiguous := _find_ambiguous_comma(line):
            raise InputError(
                f"{path}, line {number}: {quote(ambiguous)} is ambiguous: "
                "leave out the comma, or put a space after it"
            )

    try:
        events = iter(yaml.parse("\n".join(lines), _Loader))
        return _YamlTreeBuilder(str(path), events).build_document()
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line + 1 if error.problem_mark else len(lines)
        line = lines[min(number, len(lines)) - 1].strip()
        problem = f"{error.problem} in {quote(line)}"
        if "nesting depth" in problem:  # libyaml looks ahead, and may meet its own limit first.
            problem = _TOO_DEEP
        if re.search(r"(?m)^ *\t", text):
            problem += "; indent with spaces, not tabs"
        raise InputError(f"{path}, line {number}: not valid YAML: {problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {first_line(error)}") from None


def _tidy_line(line: str) -> str:
    """Return a line with plain punctuation, indented with spaces since YAML forbids tabs there."""
    indent = line[: len(line) - len(line.lstrip())]
    pieces = _QUOTED_STRING.split(line)  # The quoted strings have the odd indices.
    pieces[::2] = map(plain_punctuation, pieces[::2])
    return " " * len(indent.expandtabs(_TAB_WIDTH)) + "".join(pieces).strip()


def _find_ambiguous_comma(line: str) -> str | None:
    """Return the `1,128` of a list like `[512, 1,128]`, where the comma may group thousands."""
    without_comment = line.partition("#")[0]
    for number_list in re.findall(r"\[[\d,. ]*\]", without_comment):
        match = re.search(r"\b\d{1,3},\d{3}\b", number_list)
        if match and ", " in number_list:
            return match[0]
    return None


class _AnchoredNode(NamedTuple):
    """A node that aliases can refer to."""

    node: YamlNode
    size: int
    """The number of nodes in its tree, which each alias adds to the document's count."""


class _YamlTreeBuilder:
    """A builder of a `YamlNode` tree from PyYAML's events, within the limits on depth and size."""

    def __init__(self, file: str, events: Iterator[Any]) -> None:
        self._file = file
        self._events = events
        self._anchors: dict[str, _AnchoredNode] = {}
        self._node_count = 0

    def build_document(self) -> YamlNode:
        """Return the root of the file's one document. Blank documents are ignored."""
        roots = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                root = self._build_node(next(self._events), field="", depth=0)
                if not root.is_blank:
                    roots.append(root)

        if not roots:
            raise InputError(f"{self._file}: the file is empty")
        if len(roots) > 1:
            raise InputError(f"{self._file}: the file holds more than one YAML document")
        return replace(roots[0], line=None)

    def _build_node(self, event: Any, field: str, depth: int) -> YamlNode:
        """Build the node that starts with `event`, consuming the events of its children."""
        location = YamlNode("", file=self._file, line=event.start_mark.line + 1, field=field)
        count_before = self._node_count
        self._node_count += 1

        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise location.error(f"the alias *{event.anchor} refers to no anchor")
            node, size = self._anchors[event.anchor]
            self._node_count += size
        elif depth > MAX_DEPTH:
            raise location.error(_TOO_DEEP)
        elif event.tag and not _is_scalar_tag(event):
            raise location.error(f"the tag {quote(event.tag)} is not supported")
        elif isinstance(event, yaml.ScalarEvent):
            node = replace(location, value=_scalar_text(event), is_quoted=bool(event.style))
        elif isinstance(event, yaml.SequenceStartEvent):
            node = replace(location, value=self._build_items(field, depth + 1))
        else:
            node = replace(location, value=self._build_entries(field, depth + 1))

        if self._node_count > MAX_VALUES:
            raise location.error(f"the file has more than the limit of {MAX_VALUES:,} values")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = _AnchoredNode(node, self._node_count - count_before)
        return node

    def _build_items(self, field: str, depth: int) -> list[YamlNode]:
        return [self._build_node(event, field, depth) for event in self._child_events()]

    def _build_entries(self, field: str, depth: int) -> dict[str, YamlNode]:
        entries: dict[str, YamlNode] = {}
        for event in self._child_events():
            key_node = self._build_node(event, field, depth)
            key = key_node.text()
            if key in entries:
                raise key_node.error(f"{quote(key)} is given twice")
            value = self._build_node(next(self._events), _child_field(field, key), depth)
            entries[key] = replace(value, line=key_node.line)
        return _merged(entries, field) if _MERGE_KEY in entries else entries

    def _child_events(self) -> Iterator[Any]:
        """Yield the next event, until the current list or mapping ends."""
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event


def _scalar_text(event: Any) -> str:
    """Return a scalar's text, with a null as a blank and an integer such as `0x40` in decimal."""
    text: str = event.value
    if event.style in ("'", '"') and text.strip():
        return text
    if not event.style and text in _NULL_SPELLINGS:
        return ""
    return str(int(text, 0)) if _PREFIXED_INTEGER.fullmatch(text) else text.strip()


def _merged(entries: dict[str, YamlNode], field: str) -> dict[str, YamlNode]:
    """Replace the key `<<` with the entries of the mapping, or the mappings, that it names.

    A mapping's own entries win over merged ones, and an earlier merged mapping over a later one.
    """
    taken = set(map(canonical_name, entries))
    merged = {}
    for source in entries.pop(_MERGE_KEY).items():
        for key, node in source.entries().items():
            if canonical_name(key) not in taken:
                taken.add(canonical_name(key))
                merged[key] = replace(node, field=_child_field(field, key))
    return merged | entries


def _is_scalar_tag(event: Any) -> bool:
    """Return whether the event's tag only names the type of a scalar, as `!!str` does."""
    type_name = event.tag.rpartition(":")[2]
    return isinstance(event, yaml.ScalarEvent) and type_name in _SCALAR_TAGS


def _child_field(field: str, key: str) -> str:
    """Return the dotted path to an entry, quoting a key that would spoil an error message."""
    if not key.isprintable() or len(key) > _MAX_UNQUOTED_KEY_CHARACTERS:
        key = quote(key)
    return f"{field}.{key}" if field else key


def from_python(value: object, file: str, field: str = "", depth: int = 0) -> YamlNode:
    """Return the tree that Python data would give if it were saved as YAML and read back.

    `file` names the data in errors. A `range` becomes a mapping of `from`, `to` and `step`.
    """
    blank = YamlNode("", file=file, line=None, field=field)
    if depth > MAX_DEPTH:
        raise blank.error(_TOO_DEEP)

    if isinstance(value, range) and value:
        value = {"from": value[0], "to": value[-1], "step": value.step}
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars have this.
        value = value.tolist()
    if isinstance(value, os.PathLike):
        value = os.fspath(value)

    if value is None:
        return blank
    if isinstance(value, Mapping):
        entries = {
            str(key): from_python(item, file, _child_field(field, str(key)), depth + 1)
            for key, item in value.items()
        }
        return replace(blank, value=entries)
    if isinstance(value, list | tuple | range):
        return replace(blank, value=[from_python(item, file, field, depth + 1) for item in value])
    return replace(blank, value=str(value).strip(), is_quoted=isinstance(value, str))
