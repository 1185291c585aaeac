"""What a user states about a case, either in its `case.json` or as NAME=VALUE settings."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from tilewright.core.literals import BadValue, parse_boolean, parse_integer, parse_real
from tilewright.core.yaml_tree import YamlNode, check_version, from_python, read_document
from tilewright.datasets.errors import InputError, first_line
from tilewright.numerics.formats import Format, find_format, find_format_or_bool

FORMAT_VERSION = 2
_SHARING_KEYS = {"shares", "byte_offset"}
"""The keys of an argument that version 1 lacks. A file without them is written as version 1."""
_TENSOR_SETTING = re.compile(r"\s*(?P<dtype>\w*)\s*\[(?P<extents>[\w\s,]*)\]\s*")
_INTEGER = re.compile(r"[+-]?\d{1,20}")
"""Matches any 64-bit integer. A longer number is read as a float."""


class CaseArgument(NamedTuple):
    """One entry of `args` in `case.json`. A field is None if the entry leaves it out."""

    name: str
    element: Format | None = None
    shape: tuple[int, ...] | None = None
    value: float | None = None
    """The value of a scalar."""
    is_output: bool | None = None
    shares: str | None = None
    """The argument whose array this pointer points into, if it has no array of its own."""
    byte_offset: int = 0
    """How far into its array a pointer points."""


class ArgumentHint(NamedTuple):
    """What the caller knows about an argument before the program is read."""

    shape: tuple[int | str, ...] | None = None
    """The extents, each of which is a number or the name of a size."""
    element: Format | None = None
    """The element type. An annotation in the program takes precedence over it."""
    number: float | None = None
    """The value of a scalar."""


class CaseFile(NamedTuple):
    """The contents of `case.json`. The defaults describe a case that has no such file."""

    entry: str | None = None
    """The name of the function to run."""
    arguments: tuple[CaseArgument, ...] = ()
    grid: tuple[int, ...] | None = None
    num_warps: int | None = None
    sizes: dict[str, str] = {}  # noqa: RUF012 - the default is never modified
    """NAME=VALUE settings, as text for `read_setting`."""


def read_case_file(path: Path | None) -> CaseFile:
    """Read a `case.json`, ignoring any keys that are there only for information."""
    if path is None:
        return CaseFile()
    text = read_document(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {first_line(error)}") from None

    fields = _nonblank_fields(from_python(document, str(path)))
    check_version(fields.get("version"), FORMAT_VERSION)
    entry = fields.get("entry", fields.get("kernel"))
    sizes = fields["sizes"].entries() if "sizes" in fields else {}
    return CaseFile(
        entry=entry.text() if entry else None,
        arguments=_read_arguments(fields["args"]) if "args" in fields else (),
        grid=_read_extents(fields["grid"]) if "grid" in fields else None,
        num_warps=fields["num_warps"].read(parse_integer) if "num_warps" in fields else None,
        sizes={name: node.text() for name, node in sizes.items()},
    )


def case_file_text(**fields: Any) -> str:
    """Return the text of a `case.json` that has these fields."""
    has_sharing = any(_SHARING_KEYS & argument.keys() for argument in fields.get("args", ()))
    return json.dumps({"version": 2 if has_sharing else 1, **fields}, indent=2) + "\n"


def read_setting(name: str, value: Any) -> ArgumentHint | float:
    """Read the value of a NAME=VALUE setting.

    It is a number, or a tensor's shape with an optional element type, as in `fp16[ROWS, 64]`. From
    Python, a shape may also be a list or a tuple.
    """
    if isinstance(value, list | tuple):
        value = f"[{', '.join(map(str, value))}]"
    text = str(value)
    match = _TENSOR_SETTING.fullmatch(text)
    try:
        if match is None:
            return _parse_number(text)
        element = find_format(match["dtype"]) if match["dtype"] else None
    except BadValue as error:
        raise InputError(f"{name}: {error}") from None

    extents = [extent.strip() for extent in match["extents"].split(",") if extent.strip()]
    shape = tuple(int(extent) if extent.isdecimal() else extent for extent in extents)
    return ArgumentHint(shape=shape, element=element)


def _parse_number(text: str) -> float:
    """Parse a scalar. Integers and booleans give an `int`, so that no digits are lost."""
    if text.lower() in ("true", "false"):
        return int(parse_boolean(text))
    if _INTEGER.fullmatch(text):
        return int(text)
    return parse_real(text)


def _nonblank_fields(node: YamlNode) -> dict[str, YamlNode]:
    entries = node.entries().items()
    return {key.strip().lower(): entry for key, entry in entries if not entry.is_blank}


def _read_extents(node: YamlNode) -> tuple[int, ...]:
    extents = tuple(item.read(parse_integer) for item in node.items())
    if any(extent < 0 for extent in extents):
        raise node.error(f"must not be negative, but is {list(extents)}")
    return extents


def _read_arguments(node: YamlNode) -> tuple[CaseArgument, ...]:
    arguments: dict[str, CaseArgument] = {}
    for item in node.items():
        argument = _read_argument(item)
        if argument.name in arguments:
            raise node.error(f"the argument {argument.name!r} is given twice")
        arguments[argument.name] = argument
    return tuple(arguments.values())


def _read_argument(node: YamlNode) -> CaseArgument:
    fields = _nonblank_fields(node)
    if "name" not in fields:
        raise node.error("an argument needs a name")
    return CaseArgument(
        name=fields["name"].text(),
        element=fields["dtype"].read(find_format_or_bool) if "dtype" in fields else None,
        shape=_read_extents(fields["shape"]) if "shape" in fields else None,
        value=fields["value"].read(_parse_number) if "value" in fields else None,
        is_output=fields["output"].read(parse_boolean) if "output" in fields else None,
        shares=fields["shares"].text() if "shares" in fields else None,
        byte_offset=fields["byte_offset"].read(parse_integer) if "byte_offset" in fields else 0,
    )
