"""Reading a contract from YAML. A wrong value is an error; a missing one is a finding."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilewright.core.dtypes import undecorated
from tilewright.core.kinds import INTEGER
from tilewright.core.literals import parse_boolean, parse_integer, parse_real
from tilewright.core.yaml_tree import (
    YamlNode,
    check_version,
    from_python,
    parse_document,
    read_document,
)
from tilewright.cost.space.axes import Listed, Stepped, read_axis
from tilewright.datasets.errors import InputError, nearest, quote, unknown
from tilewright.datasets.text import canonical_name, user_path
from tilewright.matmul.contract import (
    ACTIVATIONS,
    ORDERS,
    SIZES,
    Contract,
    EpilogueStep,
    Finding,
    Tensor,
)
from tilewright.matmul.epilogue import ELEMENTWISE, OPS, SYNONYMS
from tilewright.numerics import conventions
from tilewright.numerics.conventions import MX_RULES, OVERFLOWS, PRESETS, ROUNDINGS, one_of
from tilewright.numerics.formats import E2M1, E4M3, E5M2, FLOAT32, Format, find_format
from tilewright.numerics.sums import FP8_SUM_BITS, RULES

FORMAT_VERSION = 1
MAX_SIZE = 2**31 - 1
MAX_STEPS = 64
_STORAGE = ("dtype", "layout", "transposed", "c0")
_CAST = ("rounding", "overflow", "preset", "nan_to_zero")
_FIELDS = (
    *("version", *SIZES, "groups", "a", "b", "out", "bias", "row_scale", "col_scale"),
    *("activation", "epilogue", "chip", "needs", "tolerance"),
)
_MX_TYPES = {"mxfp4": E2M1, "mxfp4e2m1": E2M1, "mxfp8e4m3": E4M3, "mxfp8e5m2": E5M2}
Source = str | os.PathLike[str] | Mapping[str, Any]


def open_fields(source: Source) -> dict[str, YamlNode]:
    """The fields of a contract or a design request that are not blank."""
    root = from_python(source, "contract") if isinstance(source, Mapping) else _parse(source)
    fields = root.fields(_FIELDS)
    check_version(fields.get("version"), FORMAT_VERSION)
    return {"": root} | {name: node for name, node in fields.items() if not node.is_blank}


def _parse(source: str | os.PathLike[str]) -> YamlNode:
    """`needs` are quoted word for word, so they keep the typography that the rest loses."""
    path = user_path(source)
    text = read_document(path)
    try:
        as_typed = parse_document(text, path, tidy=False)
    except InputError:
        return parse_document(text, path)
    try:
        root = parse_document(text, path)
    except InputError:  # curly quotes inside straight ones
        return as_typed
    entries, typed = root.entries(), as_typed.value
    for key, node in entries.items():
        if canonical_name(key) == "needs" and isinstance(typed, dict) and key in typed:
            entries[key] = typed[key] if len(typed[key].items()) == len(node.items()) else node
    return root


def read_contract(fields: dict[str, YamlNode]) -> Contract:
    return _ContractReader(fields).contract()


def _choice(fields: dict[str, YamlNode], name: str, options: Any) -> str | None:
    node = fields.get(name)
    return node.read(lambda text: one_of(name, text, options)) if node else None


def _flag(fields: dict[str, YamlNode], name: str) -> bool:
    return name in fields and fields[name].read(parse_boolean)


def _count(node: YamlNode, least: int = 1) -> int:
    value = node.read(parse_integer)
    if not least <= value <= MAX_SIZE:
        raise node.error(f"must be from {least} to {MAX_SIZE:,}, not {value:,}")
    return value


def _sizes(name: str, node: YamlNode) -> Sequence[int]:
    axis = read_axis(name, node, INTEGER)
    values: Sequence[int]
    if isinstance(axis, Stepped):
        values = range(axis.first, axis.first + axis.step * axis.size, axis.step)
        values = values if axis.step > 0 else values[::-1]
    else:
        assert isinstance(axis, Listed)
        values = sorted(set(axis.columns[name].to_pylist()))
    for value in (values[0], values[-1]):
        _count(replace(node, value=str(value)))
    return values


class _ContractReader:
    def __init__(self, fields: dict[str, YamlNode]) -> None:
        self._fields = fields
        self._missing: list[Finding] = []
        self._sizes = {name: _sizes(name, fields[name]) for name in SIZES if name in fields}

    def contract(self) -> Contract:
        fields = self._fields
        groups = tuple(_count(n, 0) for n in fields["groups"].items()) if "groups" in fields else ()
        for name in SIZES[:3]:
            if name not in self._sizes:
                self._lacks(name, "the size is not given", f"Add `{name}: ...`")
        bias = self._entries("bias", ("dtype", "order"))
        steps = fields["epilogue"].items() if "epilogue" in fields else []
        if len(steps) > MAX_STEPS:
            raise fields["epilogue"].error(f"{len(steps):,} steps; the limit is {MAX_STEPS}")
        contract = Contract(
            label=fields[""].file,
            sizes=self._sizes,
            a=self._matrix("a", ("m", "k"), ("mx",)),
            b=self._matrix("b", ("k", "n"), ("mx",)),
            out=self._matrix("out", ("m", "n"), _CAST),
            groups=groups,
            bias=self._vector("bias", "n", bias),
            bias_order=_choice(bias or {}, "order", ORDERS),
            col_scale=self._vector("col_scale", "n", self._entries("col_scale", ("dtype",))),
            row_scale=self._vector("row_scale", "m", self._entries("row_scale", ("dtype",))),
            activation=_choice(fields, "activation", (*ACTIVATIONS, "none")),
            epilogue=tuple(self._step(i, node) for i, node in enumerate(steps, start=1)),
        )
        activation = None if contract.activation == "none" else contract.activation
        contract = replace(contract, activation=activation, missing=tuple(self._missing))
        return self._with_tolerance(contract)

    def _with_tolerance(self, contract: Contract) -> Contract:
        given = self._fields.get("tolerance")
        fields = given.fields(("rule", "sum_bits")) if given else {}
        preset = _choice(self._entries("out", (*_STORAGE, *_CAST)) or {}, "preset", PRESETS)
        bits = FP8_SUM_BITS if preset == "triton" and contract.a.format.bits == 8 else 24
        if "sum_bits" in fields and not 8 <= (bits := fields["sum_bits"].read(parse_integer)) <= 24:
            raise fields["sum_bits"].error(f"must be from 8 to 24, not {bits}")
        return replace(contract, rule=_choice(fields, "rule", RULES) or RULES[0], sum_bits=bits)

    def _lacks(self, subject: str, problem: str, remedy: str) -> None:
        self._missing.append(Finding("blocking", subject, problem, remedy))

    def _entries(self, name: str, valid: Sequence[str]) -> dict[str, YamlNode] | None:
        """`a: bf16` is short for `a: {dtype: bf16}`."""
        node = self._fields.get(name)
        if node is None or str(node.value).lower() in ("false", "no", "none"):
            return None
        if isinstance(node.value, str):
            return {} if node.value.lower() in ("true", "yes") else {"dtype": node}
        return {key: entry for key, entry in node.fields(valid).items() if not entry.is_blank}

    def _format(self, name: str, entries: dict[str, YamlNode]) -> tuple[Format, bool]:
        """And whether its name asks for MX scales."""
        if "dtype" not in entries:
            self._lacks(name, "the type is not given", f"Add `{name}: {{dtype: ...}}`")
            return FLOAT32, False
        spelling = undecorated(entries["dtype"].text())
        if spelling in ("fp8", "float8", "mxfp8"):
            self._lacks(name, f"{spelling} names two formats", f"Write {E4M3} or {E5M2}")
            return E4M3, spelling == "mxfp8"
        if spelling in _MX_TYPES:
            return _MX_TYPES[spelling], True
        return entries["dtype"].read(find_format), False

    def _vector(self, name: str, axis: str, entries: dict[str, YamlNode] | None) -> Tensor | None:
        return None if entries is None else Tensor(name, self._plain_format(name, entries), (axis,))

    def _plain_format(self, name: str, entries: dict[str, YamlNode]) -> Format:
        element, is_mx = self._format(name, entries)
        if is_mx:
            raise entries["dtype"].error("only a and b can have MX scales")
        return element

    def _matrix(self, name: str, axes: tuple[str, str], more: Sequence[str]) -> Tensor:
        entries = self._entries(name, (*_STORAGE, *more)) or {}
        if "mx" in more:
            element, is_mx = self._format(name, entries)
        else:
            element, is_mx = self._plain_format(name, entries), False
        layout = _choice(entries, "layout", ("nd", "nz")) or "nd"
        if "c0" in entries and layout != "nz":
            raise entries["c0"].error("c0 goes with `layout: nz`")
        cast = conventions.convention(
            element,
            _choice(entries, "rounding", ROUNDINGS),
            _choice(entries, "overflow", OVERFLOWS),
            _choice(entries, "preset", PRESETS),
            _flag(entries, "nan_to_zero"),
        )
        mx = _choice(entries, "mx", MX_RULES) or (MX_RULES[0] if is_mx else None)
        c0 = _count(entries["c0"]) if "c0" in entries else None
        return Tensor(name, element, axes, mx, layout, _flag(entries, "transposed"), c0, cast)

    def _step(self, number: int, node: YamlNode) -> EpilogueStep:
        name, valid = f"epilogue_{number}", ("op", "operand", "value", "dtype", "axis")
        entries = {"op": node} if isinstance(node.value, str) else node.fields(valid, ["op"])
        op = canonical_name(entries["op"].text())
        given = [key for key in ("operand", "value") if key in entries]
        op = {"max": "maximum", "min": "minimum"}.get(op, op) if given else op
        op = SYNONYMS.get(op, op)
        if op not in OPS:
            if nearest(op, OPS, likeness=0.8):
                raise entries["op"].error(unknown("op", op, OPS))
            remedy = "Spell it out in steps of " + ", ".join(
                n for n, known in OPS.items() if known.kind == ELEMENTWISE
            )
            self._lacks(name, f"what {quote(op)} computes is not known", remedy)
        elif OPS[op].takes_operand and len(given) == 1:
            return EpilogueStep(name, op, self._operand(name, entries))
        elif OPS[op].takes_operand and not given:
            self._lacks(name, f"{op} has no operand", "Add `operand: [m, n]` or `value: ...`")
        elif OPS[op].kind == ELEMENTWISE and (given or "axis" in entries):
            wanted = "one of operand and value" if OPS[op].takes_operand else "nothing more"
            raise node.error(f"{op} takes {wanted}")
        return EpilogueStep(name, op)

    def _operand(self, name: str, entries: dict[str, YamlNode]) -> Tensor | float:
        if "value" in entries:
            if not math.isfinite(value := entries["value"].read(parse_real)):
                raise entries["value"].error(f"must be finite, not {value}")
            return value
        node = entries["operand"]
        extents = [item.text().lower() for item in node.items()]
        axes = []
        for axis, extent in zip("nm", reversed(extents), strict=False):
            is_whole = extent == axis or list(map(str, self._sizes.get(axis, ())[:2])) == [extent]
            if len(extents) > 2 or not (is_whole or extent == "1"):
                raise node.error(f"must be [m, n], [1, n], [m, 1] or [1, 1], not {quote(extents)}")
            axes += [axis] * (extent != "1")
        element = self._plain_format(name, entries) if "dtype" in entries else FLOAT32
        return Tensor(name, element, tuple(reversed(axes)))
