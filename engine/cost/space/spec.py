"""Reading a spec file into a space."""

import graphlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, SHAPE, Choice, Kind
from tilewright.core.literals import BadValue
from tilewright.core.yaml_tree import YamlNode, check_version
from tilewright.cost.space.axes import Dimension, ListedDimension, read_axis, read_problems
from tilewright.cost.space.expression import (
    Expression,
    expression_texts,
    names_in,
    parse_expression,
)
from tilewright.cost.space.space import Alias, Definition, Space, resolve_name
from tilewright.datasets.errors import quote, unknown
from tilewright.datasets.text import canonical_name
from tilewright.models.cases import stored_names, warn_of_near_misses
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.registry import find_model

FORMAT_VERSION = 1
MAX_AXES = 64
_FIELDS = (
    *("version", "model", "chip", "axes", "inputs"),
    *("where", "problems", "tilings", "sample", "columns"),
)
_TILINGS = Choice(["legal", "all"])
_LITERAL = re.compile(r"[\[(]?-?\d[\d\s.,;x]*[\])]?")
"""Text that can only be meant as a value, so that its own error is the one to show."""


class Sample(NamedTuple):
    rows: int
    seed: int
    origin: YamlNode


@dataclass(frozen=True)
class Spec:
    label: str
    hardware: Hardware
    space: Space
    sample: Sample | None
    columns: list[str] | None
    description: dict[str, Any]
    """The spec without its comments, layout and spellings."""
    has_problems: bool
    """Whether the first dimension is a table of problems."""
    searched: list[str]
    """The tiling fields left to the model's default space. In `space` each has a placeholder."""
    tilings: str | None = None


def placeholder(model: Model, field: str) -> ListedDimension:
    kind = model.arguments[field].kind
    value = kind.labels[0] if isinstance(kind, Choice) else kind.parse("1")
    return ListedDimension({field: kind.from_values([value])}, 1, "the default space")


def rename_tiling_columns(problems: ListedDimension, model: Model) -> ListedDimension:
    """The problems, with each tiling column out of the way as NAME_input."""
    stored = stored_names(problems.names, model.tiling_fields)
    return replace(problems, columns={stored[n]: column for n, column in problems.columns.items()})


def read_spec(
    root: YamlNode,
    folder: Path,
    chip: str | os.PathLike[str] | None = None,
    searching: bool = False,
) -> Spec:
    """Paths in the spec are relative to `folder`. `chip` replaces the spec's own.

    When `searching`, a spec that lacks a required tiling field gets the default space unasked.
    """
    fields = root.fields(_FIELDS, required=["model"])
    check_version(fields.get("version"), FORMAT_VERSION)
    model = fields["model"].read(find_model)
    if "tilings" in fields and not model.tilings:
        raise fields["tilings"].error(f"the {model.name} model has no tilings")
    tilings = fields["tilings"].read(_TILINGS.parse) if "tilings" in fields else None
    if chip is None and "chip" in fields:
        default = fields["chip"].read(lambda reference: chip_for(model, reference, folder))
    else:
        default = chip_for(model, chip)
    hardware = Hardware(model, default, folder)

    blank = YamlNode("", root.file, None)
    nodes = {name: fields.get(name, blank) for name in _FIELDS}
    reader = _SpaceReader(hardware, nodes, searching or tilings is not None)
    space = reader.read(folder)
    sample = _read_sample(fields["sample"]) if "sample" in fields else None
    columns = None
    if "columns" in fields:
        typed = [name for item in fields["columns"].items() for name in item.text().split(",")]
        try:
            columns = model.choose_columns(typed, [*space.names, *model.tiling_fields])
        except BadValue as error:
            raise fields["columns"].error(str(error)) from None
    description = _describe(space, sample) | ({"tilings": tilings} if tilings else {})
    layout = not nodes["problems"].is_blank, reader.searched, tilings
    return Spec(root.file, hardware, space, sample, columns, description, *layout)


def _read_sample(node: YamlNode) -> Sample:
    fields = node.fields(("rows", "seed"), required=("rows", "seed"))
    rows = fields["rows"].read(INTEGER.parse)
    if rows < 1:
        raise fields["rows"].error(f"must be at least 1, not {rows}")
    return Sample(rows, fields["seed"].read(INTEGER.parse), node)


def _describe(space: Space, sample: Sample | None) -> dict[str, Any]:
    return {
        "axes": [{"columns": d.names, "values": d.description} for d in space.dimensions],
        "inputs": {
            name: definition.description[0]
            if isinstance(definition, ListedDimension)
            else str(definition)
            for name, definition in space.inputs.items()
        },
        "where": [str(expression) for expression in space.where],
        "sample": sample and {"rows": sample.rows, "seed": sample.seed},
    }


class _SpaceReader:
    def __init__(
        self, hardware: Hardware, fields: Mapping[str, YamlNode], by_problem: bool
    ) -> None:
        self._model, self._fields, self._by_problem = hardware.model, fields, by_problem
        self._settable = hardware.kinds
        self._table_kinds = hardware.problem_kinds if by_problem else hardware.kinds
        self.searched: list[str] = []
        self._inputs = fields["inputs"].fields(self._settable)
        # A column that an input only renames is read as that input's kind.
        self._renamed = {
            node.value: name
            for name, node in self._inputs.items()
            if isinstance(node.value, str) and node.value.isidentifier()
        }

    def read(self, folder: Path) -> Space:
        where = [parse_expression(*item) for item in expression_texts(self._fields["where"])]
        axes = self._axis_nodes()
        dimensions: list[Dimension] = []
        if not self._fields["problems"].is_blank:
            dimensions.append(self._problems(folder, where))
        for name, node in axes.items():
            if any(name in dimension.names for dimension in dimensions):
                raise node.error(f"{name!r} is both an axis and a column of the problems")
            dimensions.append(read_axis(name, node, self._kind_of(name)))
        self.searched = self._left_to_search([*axes, *self._inputs])
        dimensions += [placeholder(self._model, name) for name in self.searched]
        columns = [name for dimension in dimensions for name in dimension.names]
        kinds = {name: kind for name in [*columns, *self._inputs] if (kind := self._kind_of(name))}

        inputs = {}
        for name, node in self._inputs.items():
            if name not in columns:
                inputs[name] = self._definition(name, node, columns, kinds)
            elif not isinstance(node.value, str) or canonical_name(node.value) != name:
                raise node.error(f"{name!r} is already an axis or a column of the problems")
        space = Space(dimensions, inputs, where, kinds)
        self._check(space, axes)
        return space

    def _left_to_search(self, given: list[str]) -> list[str]:
        tilings = self._model.tilings
        if not (tilings and self._by_problem):
            return []
        is_whole = all(name in given for name in self._model.required if name in tilings.fields)
        if is_whole and self._fields["tilings"].is_blank:
            return []
        return [name for name in tilings.axes if name not in given]

    def _kind_of(self, column: str) -> Kind | None:
        if column in self._settable:
            return self._settable[column]
        typed = resolve_name(column, list(self._renamed))
        kind = self._settable[self._renamed[typed]] if typed else None
        return None if kind in (INTEGER, REAL) else kind  # numbers convert as they are used

    def _axis_nodes(self) -> dict[str, YamlNode]:
        nodes: dict[str, YamlNode] = {}
        for key, node in self._fields["axes"].entries().items():
            name = canonical_name(key) if canonical_name(key) in self._settable else key
            if name in nodes:
                raise node.error(f"{name!r} is given twice")
            nodes[name] = node
        if len(nodes) > MAX_AXES:
            raise self._fields["axes"].error(f"{len(nodes)} axes; the limit is {MAX_AXES}")
        return nodes

    def _problems(self, folder: Path, where: list[Expression]) -> ListedDimension:
        path = folder / self._fields["problems"].text().replace("\\", "/")
        mentioned = [name for expression in where for name in names_in(expression.tree)]
        for node in self._inputs.values():
            texts = [item.value for item in node.items() if isinstance(item.value, str)]
            mentioned += re.findall(r"\b[^\W\d]\w*", " ".join(texts))
        kinds = {name: kind for name in self._renamed if (kind := self._kind_of(name))}
        renamed = [typed for typed, name in self._renamed.items() if name in self._model.required]
        required = [*(name for name in self._model.required if name in self._table_kinds), *renamed]
        problems = read_problems(path, mentioned, kinds | self._table_kinds, required)
        spare = [name for name in problems.names if name not in mentioned]
        given = [*problems.names, *self._inputs, *self._axis_nodes()]
        warn_of_near_misses(str(path), spare, given, self._table_kinds)
        return rename_tiling_columns(problems, self._model) if self._by_problem else problems

    def _definition(
        self, name: str, node: YamlNode, columns: list[str], kinds: Mapping[str, Kind]
    ) -> Definition:
        kind = self._settable[name]
        if kind is SHAPE and isinstance(node.value, list):
            text = f"[{', '.join(text for text, _ in expression_texts(node))}]"
        else:
            text = node.text()
        other = resolve_name(text, [*columns, *(other for other in self._inputs if other != name)])
        if other and kinds.get(other) is kind:
            return Alias(other)
        if kind is SHAPE and re.match(r"[\[(].*[*]", text):  # here `*` multiplies
            return parse_expression(text, node)
        try:
            value = kind.parse(text)
        except BadValue as error:
            if _LITERAL.fullmatch(text) or kind not in (INTEGER, REAL, BOOLEAN, SHAPE):
                raise node.error(str(error)) from None
            is_bare = kind is SHAPE and not text.startswith(("[", "("))
            if is_bare and text.isidentifier():
                raise node.error(unknown("name", text, columns)) from None
            return parse_expression(f"[{text.replace(' x ', ', ')}]" if is_bare else text, node)
        return ListedDimension(
            {name: kind.from_values([value])}, 1, [str(value) if kind is REAL else value]
        )

    def _check(self, space: Space, axes: Mapping[str, YamlNode]) -> None:
        uses = {name: space.uses(definition) for name, definition in space.inputs.items()}
        try:
            graphlib.TopologicalSorter(uses).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            raise self._inputs[cycle[0]].error(f"depends on itself: {' -> '.join(cycle)}") from None
        for name, others in uses.items():
            if searched := [other for other in others if other in self.searched]:
                raise self._inputs[name].error(
                    f"{searched[0]!r} is left to the default space; give it an axis to use it here"
                )
        for expression in space.where:
            for name in names_in(expression.tree):
                if name in self._model.results and not space.resolve(name):
                    raise expression.error(f"{name!r} is an output; filter the result with polars")
        space.frame(range(0)).filtered().block()  # finds unknown names and mismatched kinds

        used = {name for names in uses.values() for name in names}
        used.update(name for expression in space.where for name in space.uses(expression))
        for name, node in axes.items():
            if name not in used and name not in self._settable:
                message = unknown("axis", name, self._settable)
                raise node.error(f"{message}. Any other axis must be used by `inputs` or `where`")
        for name in self._model.required:
            if name not in space.names:
                hint = ", or add `tilings: legal`" * (name in self._model.tiling_fields)
                raise self._fields["model"].error(
                    f"{self._model.name} needs {quote(name)}: give it in `axes`, `inputs` or "
                    f"the `problems` table{hint}"
                )
