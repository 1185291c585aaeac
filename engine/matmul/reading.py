"""Reading a contract from YAML or from a dict.

A wrong value raises InputError. A missing value becomes an issue in `Contract.missing`, so that a
design report can list it as an open question.
"""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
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
from tilewright.cost.space.axes import ListedDimension, SteppedDimension, read_axis
from tilewright.datasets.errors import InputError, nearest, quote, unknown
from tilewright.datasets.text import canonical_name, user_path
from tilewright.matmul.contract import (
    ACTIVATIONS,
    BIAS_ORDERS,
    DEFAULT_RULE,
    FLOAT32_SUM_BITS,
    MAX_SIZE,
    SIZES,
    Contract,
    ContractIssue,
    EpilogueStep,
    Tensor,
)
from tilewright.matmul.epilogue import ELEMENTWISE, OPS, canonical_op
from tilewright.numerics.block_fp8 import find_block
from tilewright.numerics.conventions import (
    MX_RULES,
    OVERFLOWS,
    PRESETS,
    ROUNDINGS,
    parse_option,
    resolve_convention,
)
from tilewright.numerics.formats import E2M1, E4M3, E5M2, FLOAT32, Format, find_format
from tilewright.numerics.scaling import MX, NVFP4, BlockScaling
from tilewright.numerics.sums import FP8_SUM_BITS, TOLERANCE_RULES

FORMAT_VERSION = 1
NVFP4_DTYPE = "nvfp4"
_MAX_EPILOGUE_STEPS = 64
_MIN_SUM_BITS = 8
_MIN_TYPO_LIKENESS = 0.8
"""An unknown operation that is this similar to a known one is taken for a misspelling."""

_TOP_LEVEL_FIELDS = (
    "version",
    *SIZES,
    "groups",
    "a",
    "b",
    "out",
    "bias",
    "row_scale",
    "col_scale",
    "activation",
    "epilogue",
    "chip",
    "needs",
    "tolerance",
)
_STORAGE_FIELDS = ("dtype", "layout", "transposed", "c0")
_OPERAND_FIELDS = (*_STORAGE_FIELDS, "mx", "block")
_OUTPUT_FIELDS = (*_STORAGE_FIELDS, "rounding", "overflow", "preset", "nan_to_zero")
_STEP_FIELDS = ("op", "operand", "value", "dtype", "axis")
_ROOT = ""
"""The key under which `open_fields` keeps the whole document, which knows the file's name."""

_DEFAULT_MX_RULE = "floor"
_MX_DTYPES = {"mxfp4": E2M1, "mxfp4e2m1": E2M1, "mxfp8e4m3": E4M3, "mxfp8e5m2": E5M2}
"""The dtype names that imply MX scales, with their element formats."""

Source = str | os.PathLike[str] | Mapping[str, Any]
"""The path of a YAML file, or a dict of the same form."""
YamlFields = dict[str, YamlNode]


def open_fields(source: Source) -> YamlFields:
    """Return the top-level fields of a contract or a design request, without the blank ones."""
    if isinstance(source, Mapping):
        root = from_python(source, "contract")
    else:
        root = _parse_file(user_path(source))
    fields = root.fields(_TOP_LEVEL_FIELDS)
    check_version(fields.get("version"), FORMAT_VERSION)
    return {_ROOT: root, **_drop_blank(fields)}


def read_contract(fields: YamlFields) -> Contract:
    """Return the contract that the result of `open_fields` describes."""
    return _ContractReader(fields).read()


def _parse_file(path: Path) -> YamlNode:
    """Parse a file, replacing typographic characters by plain ones everywhere but in `needs`.

    A design report quotes the needs word for word.
    """
    text = read_document(path)
    try:
        verbatim = parse_document(text, path, tidy=False)
    except InputError:
        return parse_document(text, path)
    try:
        root = parse_document(text, path)
    except InputError:  # Curly quotes inside straight ones are valid only until they are replaced.
        return verbatim

    entries = root.entries()
    verbatim_entries = verbatim.value if isinstance(verbatim.value, dict) else {}
    for key, node in entries.items():
        if canonical_name(key) != "needs" or key not in verbatim_entries:
            continue
        if len(verbatim_entries[key].items()) == len(node.items()):
            entries[key] = verbatim_entries[key]
    return root


class _ContractReader:
    """Reads the fields of one contract, and collects what they leave out."""

    def __init__(self, fields: YamlFields) -> None:
        self._fields = fields
        self._sizes = {name: _read_sizes(name, fields[name]) for name in SIZES if name in fields}
        self._missing: list[ContractIssue] = []

    def read(self) -> Contract:
        fields = self._fields
        for name in ("m", "n", "k"):
            if name not in self._sizes:
                self._note_missing(name, "the size is not given", f"Add `{name}: ...`")
        groups = fields["groups"].items() if "groups" in fields else []
        activation = _read_choice(fields, "activation", (*ACTIVATIONS, "none"))

        a = self._read_matrix("a", ("m", "k"), self._tensor_fields("a", _OPERAND_FIELDS) or {})
        b = self._read_matrix("b", ("k", "n"), self._tensor_fields("b", _OPERAND_FIELDS) or {})
        out_fields = self._tensor_fields("out", _OUTPUT_FIELDS) or {}
        out = self._read_matrix("out", ("m", "n"), out_fields)

        bias_fields = self._tensor_fields("bias", ("dtype", "order"))
        bias = self._read_vector("bias", "n", bias_fields)
        col_scale = self._read_vector("col_scale", "n", self._tensor_fields("col_scale", ["dtype"]))
        row_scale = self._read_vector("row_scale", "m", self._tensor_fields("row_scale", ["dtype"]))
        epilogue = self._read_epilogue()

        tolerance = (
            fields["tolerance"].fields(("rule", "sum_bits")) if "tolerance" in fields else {}
        )
        preset = _read_choice(out_fields, "preset", PRESETS)
        return Contract(
            label=fields[_ROOT].file,
            sizes=self._sizes,
            a=a,
            b=b,
            out=out,
            groups=tuple(_read_count(node, minimum=0) for node in groups),
            bias=bias,
            bias_order=_read_choice(bias_fields or {}, "order", BIAS_ORDERS),
            col_scale=col_scale,
            row_scale=row_scale,
            activation=None if activation == "none" else activation,
            epilogue=epilogue,
            rule=_read_choice(tolerance, "rule", TOLERANCE_RULES) or DEFAULT_RULE,
            sum_bits=_read_sum_bits(tolerance, preset, a.format),
            missing=tuple(self._missing),
        )

    def _note_missing(self, subject: str, problem: str, remedy: str) -> None:
        self._missing.append(ContractIssue("blocking", subject, problem, remedy))

    def _tensor_fields(self, name: str, valid: Sequence[str]) -> YamlFields | None:
        """Return the fields of a tensor, or None if the contract does not have that tensor.

        `a: bf16` is short for `a: {dtype: bf16}`, and `bias: true` is a bias with no fields.
        """
        node = self._fields.get(name)
        if node is None:
            return None
        if not isinstance(node.value, str):
            return _drop_blank(node.fields(valid))
        word = node.value.lower()
        if word in ("false", "no", "none"):
            return None
        return {} if word in ("true", "yes") else {"dtype": node}

    def _read_format(self, name: str, fields: YamlFields) -> Format:
        """Return a tensor's element format, or a placeholder if it is missing or ambiguous."""
        if "dtype" not in fields:
            self._note_missing(name, "the type is not given", f"Add `{name}: {{dtype: ...}}`")
            return FLOAT32
        node = fields["dtype"]
        implied = _implied_scaling(fields)
        if implied and name not in ("a", "b"):
            raise node.error(
                f"{quote(node.text())} has {implied.name} scales, which only a and b can have"
            )
        if implied == NVFP4:
            return E2M1

        spelling = undecorated(node.text())
        if spelling in ("fp8", "float8", "mxfp8"):
            self._note_missing(name, f"{spelling} names two formats", f"Write {E4M3} or {E5M2}")
            return E4M3
        if spelling in _MX_DTYPES:
            return _MX_DTYPES[spelling]
        return node.read(find_format)

    def _read_matrix(self, name: str, axes: tuple[str, str], fields: YamlFields) -> Tensor:
        element = self._read_format(name, fields)
        layout = _read_choice(fields, "layout", ("nd", "nz")) or "nd"
        if "c0" in fields and layout != "nz":
            raise fields["c0"].error("c0 applies only to `layout: nz`")
        scaling = _read_scaling(name, fields)
        mx_rule = _read_choice(fields, "mx", MX_RULES)
        if mx_rule is None and scaling == MX:
            mx_rule = _DEFAULT_MX_RULE

        cast = resolve_convention(
            element,
            _read_choice(fields, "rounding", ROUNDINGS),
            _read_choice(fields, "overflow", OVERFLOWS),
            _read_choice(fields, "preset", PRESETS),
            _read_flag(fields, "nan_to_zero"),
        )
        return Tensor(
            name=name,
            format=element,
            axes=axes,
            scaling=scaling,
            mx=mx_rule,
            layout=layout,
            transposed=_read_flag(fields, "transposed"),
            c0=_read_count(fields["c0"]) if "c0" in fields else None,
            cast=cast,
        )

    def _read_vector(self, name: str, axis: str, fields: YamlFields | None) -> Tensor | None:
        if fields is None:
            return None
        return Tensor(name, self._read_format(name, fields), (axis,))

    def _read_epilogue(self) -> tuple[EpilogueStep, ...]:
        if "epilogue" not in self._fields:
            return ()
        epilogue = self._fields["epilogue"]
        nodes = epilogue.items()
        if len(nodes) > _MAX_EPILOGUE_STEPS:
            raise epilogue.error(f"has {len(nodes):,} steps; the limit is {_MAX_EPILOGUE_STEPS}")
        numbered = enumerate(nodes, start=1)
        return tuple(self._read_step(f"epilogue_{number}", node) for number, node in numbered)

    def _read_step(self, name: str, node: YamlNode) -> EpilogueStep:
        """Read one step of the epilogue. `relu` is short for `{op: relu}`."""
        fields = {"op": node} if isinstance(node.value, str) else node.fields(_STEP_FIELDS, ["op"])
        has_operand = "operand" in fields or "value" in fields
        op = canonical_op(canonical_name(fields["op"].text()), has_operand)

        if op not in OPS:
            if nearest(op, OPS, likeness=_MIN_TYPO_LIKENESS):
                raise fields["op"].error(unknown("op", op, OPS))
            known = ", ".join(other for other in OPS if OPS[other].kind == ELEMENTWISE)
            problem = f"what {quote(op)} computes is not known"
            self._note_missing(name, problem, f"Write it as steps of {known}")
            return EpilogueStep(name, op)

        if not OPS[op].takes_operand:
            if OPS[op].kind == ELEMENTWISE and (has_operand or "axis" in fields):
                raise node.error(f"{op} takes nothing more; leave out operand, value and axis")
            return EpilogueStep(name, op)

        if not has_operand:
            self._note_missing(
                name, f"{op} has no operand", "Add `operand: [m, n]` or `value: ...`"
            )
            return EpilogueStep(name, op)
        if "operand" in fields and "value" in fields:
            raise node.error(f"{op} takes either an operand or a value, not both")
        if "value" in fields:
            return EpilogueStep(name, op, _read_finite(fields["value"]))
        axes = self._read_operand_axes(fields["operand"])
        element = self._read_format(name, fields) if "dtype" in fields else FLOAT32
        return EpilogueStep(name, op, Tensor(name, element, axes))

    def _read_operand_axes(self, node: YamlNode) -> tuple[str, ...]:
        """Return the axes along which an operand varies. Its shape broadcasts to [m, n]."""
        extents = [item.text().lower() for item in node.items()]
        problem = f"must be [m, n], [1, n], [m, 1] or [1, 1], not {quote(extents)}"
        if len(extents) > 2:
            raise node.error(problem)

        padding = ["1"] * (2 - len(extents))
        axes = []
        for axis, extent in zip(("m", "n"), padding + extents, strict=True):
            if extent == "1":
                continue
            if not self._is_full_extent(axis, extent):
                raise node.error(problem)
            axes.append(axis)
        return tuple(axes)

    def _is_full_extent(self, axis: str, extent: str) -> bool:
        """Return whether an extent is the name of the axis, or the only value of its size."""
        values = self._sizes.get(axis, ())
        return extent == axis or (len(values) == 1 and extent == str(values[0]))


def _drop_blank(fields: YamlFields) -> YamlFields:
    return {name: node for name, node in fields.items() if not node.is_blank}


def _implied_scaling(fields: YamlFields) -> BlockScaling | None:
    """Return the scaling that the name of a tensor's dtype asks for, as mxfp4 does."""
    spelling = undecorated(fields["dtype"].text()) if "dtype" in fields else None
    if spelling == NVFP4_DTYPE:
        return NVFP4
    return MX if spelling in ("mxfp8", *_MX_DTYPES) else None


def _read_scaling(name: str, fields: YamlFields) -> BlockScaling | None:
    """Return an operand's scaling, which only one of its dtype, `mx` and `block` may choose."""
    scaling = _implied_scaling(fields)
    if "mx" in fields:
        if scaling == NVFP4:
            raise fields["mx"].error(f"{name} has NVFP4 scales already; leave out mx")
        scaling = MX
    if "block" not in fields:
        return scaling

    node = fields["block"]
    if scaling is not None:
        raise node.error(f"{name} has {scaling.name} scales already; leave out block")
    shape_text = "x".join(item.text() for item in node.items())
    scaling = replace(node, value=shape_text).read(find_block)
    if name == "a" and scaling.rows > 1:
        raise node.error(f"the blocks of a must be 1x128, not {scaling.block_text}")
    return scaling


def _read_choice(fields: YamlFields, name: str, options: Any) -> str | None:
    if name not in fields:
        return None
    return fields[name].read(lambda text: parse_option(name, text, options))


def _read_flag(fields: YamlFields, name: str) -> bool:
    return name in fields and fields[name].read(parse_boolean)


def _read_finite(node: YamlNode) -> float:
    value = node.read(parse_real)
    if not math.isfinite(value):
        raise node.error(f"must be finite, not {value}")
    return value


def _read_count(node: YamlNode, minimum: int = 1) -> int:
    value = node.read(parse_integer)
    _check_range(node, value, minimum, MAX_SIZE)
    return value


def _check_range(node: YamlNode, value: int, minimum: int, maximum: int) -> None:
    if not minimum <= value <= maximum:
        raise node.error(f"must be from {minimum:,} to {maximum:,}, not {value:,}")


def _read_sizes(name: str, node: YamlNode) -> Sequence[int]:
    """Return the values of a size in ascending order. It may be one value, a list or a range."""
    axis = read_axis(name, node, INTEGER)
    values: Sequence[int]
    if isinstance(axis, SteppedDimension):
        values = range(axis.first, axis.first + axis.step * axis.size, axis.step)
        if axis.step < 0:
            values = values[::-1]
    else:
        assert isinstance(axis, ListedDimension)
        values = sorted(set(axis.columns[name].to_pylist()))
    for extreme in (values[0], values[-1]):
        _read_count(replace(node, value=str(extreme)))
    return values


def _read_sum_bits(tolerance: YamlFields, preset: str | None, operand_format: Format) -> int:
    """Return the bits that each addition keeps. Triton's FP8 products keep fewer than float32."""
    if "sum_bits" in tolerance:
        bits = tolerance["sum_bits"].read(parse_integer)
        _check_range(tolerance["sum_bits"], bits, _MIN_SUM_BITS, FLOAT32_SUM_BITS)
        return bits
    if preset == "triton" and operand_format.bits == 8:
        return FP8_SUM_BITS
    return FLOAT32_SUM_BITS
