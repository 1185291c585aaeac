"""What is stated about a case: in its `case.json`, or as NAME=VALUE."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from tilewright.core.literals import BadValue, parse_boolean, parse_integer, parse_real
from tilewright.core.yaml_tree import YamlNode, check_version, from_python, read_document
from tilewright.datasets.errors import InputError, first_line
from tilewright.numerics.formats import Format, find_element, find_format

FORMAT_VERSION = 1
_SHAPE = re.compile(r"\s*(\w*)\s*\[([\w\s,]*)\]\s*")


class CaseArgument(NamedTuple):
    name: str
    element: Format | None
    shape: tuple[int, ...] | None
    value: float | None
    is_output: bool | None


class Known(NamedTuple):
    """What the caller knows of an argument. An annotation wins over the element type."""

    shape: tuple[int | str, ...] | None = None
    element: Format | None = None
    number: float | None = None


class Case(NamedTuple):
    entry: str | None = None
    arguments: tuple[CaseArgument, ...] = ()
    grid: tuple[int, ...] | None = None
    num_warps: int | None = None
    sizes: dict[str, str] = {}  # noqa: RUF012 - never changed


def read_case(path: Path | None) -> Case:
    """Keys that are only for information are passed over."""
    if path is None:
        return Case()
    try:
        data = json.loads(read_document(path))
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {first_line(error)}") from None
    fields = _given(from_python(data, str(path)))
    check_version(fields.get("version"), FORMAT_VERSION)
    entry = fields.get("entry") or fields.get("kernel")
    arguments = tuple(map(_argument, fields["args"].items())) if "args" in fields else ()
    names = [argument.name for argument in arguments]
    for name in names:
        if names.count(name) > 1:
            raise fields["args"].error(f"{name!r} is given twice")
    return Case(
        entry.text() if entry else None,
        arguments,
        _counts(fields["grid"]) if "grid" in fields else None,
        fields["num_warps"].read(parse_integer) if "num_warps" in fields else None,
        {n: size.text() for n, size in fields["sizes"].entries().items()}
        if "sizes" in fields
        else {},
    )


def _given(node: YamlNode) -> dict[str, YamlNode]:
    return {
        key.strip().lower(): entry for key, entry in node.entries().items() if not entry.is_blank
    }


def _counts(node: YamlNode) -> tuple[int, ...]:
    counts = tuple(item.read(parse_integer) for item in node.items())
    if min(counts, default=0) < 0:
        raise node.error(f"must not be negative, and is {list(counts)}")
    return counts


def parse_number(text: str) -> float:
    """A whole number stays one."""
    if text.lower() in ("true", "false"):
        return int(parse_boolean(text))
    return int(text) if text.lstrip("+-").isdecimal() and len(text) < 22 else parse_real(text)


def read_setting(name: str, value: Any) -> Known | float:
    """A number, or a tensor's type and shape as in `fp16[ROWS, 64]`."""
    text = str(list(value)).replace("'", "") if isinstance(value, list | tuple) else str(value)
    try:
        if not (match := _SHAPE.fullmatch(text)):
            return parse_number(text)
        parts = [part.strip() for part in match[2].split(",") if part.strip()]
        shape = tuple(int(part) if part.isdecimal() else part for part in parts)
        return Known(shape, find_format(match[1]) if match[1] else None)
    except BadValue as error:
        raise InputError(f"{name}: {error}") from None


def _argument(node: YamlNode) -> CaseArgument:
    fields = _given(node)
    if "name" not in fields:
        raise node.error("an argument needs a name")
    return CaseArgument(
        fields["name"].text(),
        fields["dtype"].read(find_element) if "dtype" in fields else None,
        _counts(fields["shape"]) if "shape" in fields else None,
        fields["value"].read(parse_number) if "value" in fields else None,
        fields["output"].read(parse_boolean) if "output" in fields else None,
    )


def case_text(**fields: Any) -> str:
    return json.dumps({"version": FORMAT_VERSION, **fields}, indent=2) + "\n"
