"""Reads a spec: the YAML document that names a model, a chip and a space of configurations."""

import graphlib
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, SHAPE, Choice, Kind
from tilewright.core.literals import BadValue
from tilewright.core.yaml_tree import YamlNode, check_version
from tilewright.cost.space.axes import Dimension, ListedDimension, read_axis
from tilewright.cost.space.expression import (
    Expression,
    expression_texts,
    names_in,
    parse_expression,
)
from tilewright.cost.space.problems import load_problems
from tilewright.cost.space.space import Alias, Definition, Space, resolve_name
from tilewright.datasets.errors import quote, unknown, warn
from tilewright.datasets.text import canonical_name
from tilewright.models.case_tables import open_case_file
from tilewright.models.cases import stored_names, warn_of_near_misses
from tilewright.models.declaration import Model
from tilewright.models.hardware import Hardware, chip_for
from tilewright.models.registry import find_model

FORMAT_VERSION = 1
MAX_AXES = 64
DEFAULT_SPACE = "the default space"
"""What a dataset records as the values of a tiling field that the spec leaves to the model."""
OBJECTIVE = "objective"
"""The column of a ranking that holds the value of the spec's own objective."""
_FIELDS = (
    *("version", "model", "chip", "axes", "inputs"),
    *("where", "problems", "tilings", "sample", "columns", "objective"),
)
_TILINGS = Choice(["legal", "all"])
_LITERAL = re.compile(r"[\[(]?-?\d[\d\s.,;x]*[\])]?")
"""Text that can only be meant as a literal. If it is invalid, it is not tried as an expression."""
_SHAPE_WITH_PRODUCT = re.compile(r"[\[(].*[*]")
"""A shape in brackets that holds a `*`, which multiplies there and does not separate extents."""
_IDENTIFIER = re.compile(r"\b[^\W\d]\w*")


class SampleRequest(NamedTuple):
    """The `sample` field of a spec."""

    rows: int
    seed: int
    origin: YamlNode


@dataclass(frozen=True)
class Spec:
    """A spec that has been read and validated."""

    label: str
    """The name of the spec in messages."""
    hardware: Hardware
    space: Space
    sample: SampleRequest | None
    columns: list[str] | None
    """The columns to keep, or None for all of them."""
    description: dict[str, Any]
    """The spec in a canonical form for the manifest, free of its comments, layout and spellings."""
    has_problems: bool
    """Whether the first dimension is a table of problems."""
    searched: list[str]
    """The tiling fields left to the model's default space. In `space` each has a placeholder."""
    tilings: str | None = None
    """The `tilings` field: "legal", "all", or None if the spec has none."""
    unread: tuple[str, ...] = ()
    """The columns of the problems and the axes on which no input of the model depends."""
    objective: Expression | None = None
    """What `best` minimises in place of the model's objective."""


def placeholder(model: Model, field: str) -> ListedDimension:
    """Return a dimension of one arbitrary value, for a tiling field that a search will fill in."""
    kind = model.arguments[field].kind
    value = kind.labels[0] if isinstance(kind, Choice) else kind.parse("1")
    return ListedDimension({field: kind.from_values([value])}, 1, DEFAULT_SPACE)


def rename_tiling_columns(problems: ListedDimension, model: Model) -> ListedDimension:
    """Rename each column that has a tiling field's name to NAME_input, so that it is only kept."""
    new_names = stored_names(problems.names, model.tiling_fields)
    columns = {new_names[name]: column for name, column in problems.columns.items()}
    return replace(problems, columns=columns)


def read_spec(
    root: YamlNode,
    folder: Path,
    chip: str | os.PathLike[str] | None = None,
    searching: bool = False,
) -> Spec:
    """Read and validate a spec.

    Args:
        root: The parsed document.
        folder: The folder to which the spec's paths are relative.
        chip: A chip that replaces the spec's own.
        searching: Whether the spec is for `best`. If it then lacks a required tiling field, it gets
            the model's default space of tilings even without a `tilings` field.
    """
    fields = root.fields(_FIELDS, required=["model"])
    check_version(fields.get("version"), FORMAT_VERSION)
    model = fields["model"].read(find_model)
    tilings = _read_tilings(fields["tilings"], model) if "tilings" in fields else None
    if chip is None and "chip" in fields:
        default_chip = fields["chip"].read(lambda reference: chip_for(model, reference, folder))
    else:
        default_chip = chip_for(model, chip)
    hardware = Hardware(model, default_chip, folder)

    blank = YamlNode("", root.file, None)
    all_fields = {name: fields.get(name, blank) for name in _FIELDS}
    reader = _SpaceReader(hardware, all_fields, searches_tilings=searching or tilings is not None)
    space = reader.read(folder)
    sample = _read_sample(fields["sample"]) if "sample" in fields else None
    objective = _read_objective(fields[OBJECTIVE], model, space) if OBJECTIVE in fields else None
    if objective and not searching:
        warn(f"{root.file}: only `best` minimises the objective, so a sweep does not compute it.")
    names = [*space.names, *([OBJECTIVE] if objective and searching else [])]
    columns = _read_columns(fields["columns"], model, names) if "columns" in fields else None
    description = _describe(space, sample, tilings)
    return Spec(
        label=root.file,
        hardware=hardware,
        space=space,
        sample=sample,
        columns=columns,
        description=description | {OBJECTIVE: str(objective)} if objective else description,
        has_problems=not all_fields["problems"].is_blank,
        searched=reader.searched,
        tilings=tilings,
        unread=_unread_columns(space, hardware),
        objective=objective,
    )


def _unread_columns(space: Space, hardware: Hardware) -> tuple[str, ...]:
    used = space.roots(name for name in space.names if name in hardware.kinds)
    return tuple(name for name in hardware.unread(space.names) if name not in used)


def _read_tilings(node: YamlNode, model: Model) -> str:
    if not model.tilings:
        raise node.error(f"the {model.name} model has no tilings")
    return node.read(_TILINGS.parse)


def _read_sample(node: YamlNode) -> SampleRequest:
    fields = node.fields(("rows", "seed"), required=("rows", "seed"))
    rows = fields["rows"].read(INTEGER.parse)
    if rows < 1:
        raise fields["rows"].error(f"the number of rows must be at least 1, not {rows}")
    return SampleRequest(rows=rows, seed=fields["seed"].read(INTEGER.parse), origin=node)


def _read_objective(node: YamlNode, model: Model, space: Space) -> Expression:
    objective = parse_expression(node.text(), node)
    parameters = [each.name for each in model.parameters if each.overridable]
    outputs = [each.name for each in model.outputs]
    known = list(dict.fromkeys([*outputs, *space.names, *model.tiling_fields, *parameters]))
    names = names_in(objective.tree)
    for name in names:
        if not resolve_name(name, known) and name.lower() not in ("true", "false"):
            raise node.error(unknown("name", name, known))
    if not names:
        raise node.error(f"{quote(node.text())} is a constant; write an expression of the outputs")
    return objective


def _read_columns(node: YamlNode, model: Model, names: list[str]) -> list[str]:
    requested = [name for item in node.items() for name in item.text().split(",")]
    try:
        return model.choose_columns(requested, [*names, *model.tiling_fields])
    except BadValue as error:
        raise node.error(str(error)) from None


def _describe(space: Space, sample: SampleRequest | None, tilings: str | None) -> dict[str, Any]:
    description = {
        "axes": [{"columns": each.names, "values": each.description} for each in space.dimensions],
        "inputs": {name: _describe_input(each) for name, each in space.inputs.items()},
        "where": [str(condition) for condition in space.where],
        "sample": {"rows": sample.rows, "seed": sample.seed} if sample else None,
    }
    return description | {"tilings": tilings} if tilings else description


def _describe_input(definition: Definition) -> Any:
    if isinstance(definition, ListedDimension):
        return definition.description[0]
    return str(definition)


class _SpaceReader:
    """Builds a `Space` from the fields `problems`, `axes`, `inputs` and `where`, and checks it."""

    def __init__(
        self, hardware: Hardware, fields: Mapping[str, YamlNode], searches_tilings: bool
    ) -> None:
        """`searches_tilings` says that the tilings are enumerated separately for each problem."""
        self._model = hardware.model
        self._fields = fields
        self._searches_tilings = searches_tilings
        self._settable_kinds = hardware.kinds
        self._problem_kinds = hardware.problem_kinds if searches_tilings else hardware.kinds
        self._input_nodes = fields["inputs"].fields(self._settable_kinds)
        self._input_by_alias = {
            node.value: name
            for name, node in self._input_nodes.items()
            if isinstance(node.value, str) and node.value.isidentifier()
        }
        """For an entry such as `dtype: t`, maps `t` to `dtype`, whose kind it is then read as."""
        self.searched: list[str] = []
        """The tiling fields that are left to the model's default space. `read` sets it."""

    def read(self, folder: Path) -> Space:
        conditions = expression_texts(self._fields["where"])
        where = [parse_expression(each.text, each.origin) for each in conditions]
        axes = self._axis_nodes()
        dimensions = self._read_dimensions(folder, axes, where)
        self.searched = self._fields_to_search([*axes, *self._input_nodes])
        dimensions += [placeholder(self._model, name) for name in self.searched]

        columns = [name for dimension in dimensions for name in dimension.names]
        kinds = self._known_kinds([*columns, *self._input_nodes])
        inputs = self._read_inputs(columns, kinds)
        space = Space(dimensions=dimensions, inputs=inputs, where=where, kinds=kinds)

        self._check_dependencies(space)
        self._check_expressions(space)
        self._check_axes_are_used(space, axes)
        self._check_required_inputs(space)
        return space

    def _axis_nodes(self) -> dict[str, YamlNode]:
        """Return the axes by name. A name that the model knows gets the model's spelling."""
        nodes: dict[str, YamlNode] = {}
        for key, node in self._fields["axes"].entries().items():
            name = canonical_name(key) if canonical_name(key) in self._settable_kinds else key
            if name in nodes:
                raise node.error(f"{name!r} is given twice")
            nodes[name] = node
        if len(nodes) > MAX_AXES:
            raise self._fields["axes"].error(
                f"the spec has {len(nodes)} axes; the limit is {MAX_AXES}"
            )
        return nodes

    def _read_dimensions(
        self, folder: Path, axes: Mapping[str, YamlNode], where: list[Expression]
    ) -> list[Dimension]:
        dimensions: list[Dimension] = []
        if not self._fields["problems"].is_blank:
            dimensions.append(self._read_problems(folder, axes, where))
        for name, node in axes.items():
            if any(name in dimension.names for dimension in dimensions):
                raise node.error(f"{name!r} is both an axis and a column of the problems")
            dimensions.append(read_axis(name, node, self._kind_of(name)))
        return dimensions

    def _read_problems(
        self, folder: Path, axes: Mapping[str, YamlNode], where: list[Expression]
    ) -> ListedDimension:
        path = folder / self._fields["problems"].text().replace("\\", "/")
        mentioned = self._mentioned_names(where)
        kinds = self._known_kinds(self._input_by_alias) | self._problem_kinds
        required = [name for name in self._model.required if name in self._problem_kinds]
        for alias, name in self._input_by_alias.items():
            if name in self._model.required:
                required.append(alias)
        defined = [name for name in self._input_nodes if self._input_by_alias.get(name) != name]
        table = open_case_file(path, self._model, kinds, mentioned, given=[*axes, *defined])
        problems = load_problems(table, kinds, required)

        unmentioned = [name for name in problems.names if name not in mentioned]
        given = [*problems.names, *self._input_nodes, *axes]
        warn_of_near_misses(str(path), unmentioned, given, self._problem_kinds)
        if self._searches_tilings:
            return rename_tiling_columns(problems, self._model)
        return problems

    def _mentioned_names(self, where: list[Expression]) -> list[str]:
        """Return the identifiers in the conditions, and in the inputs, which are not yet parsed."""
        names = [name for condition in where for name in names_in(condition.tree)]
        for node in self._input_nodes.values():
            texts = [item.value for item in node.items() if isinstance(item.value, str)]
            names += _IDENTIFIER.findall(" ".join(texts))
        return names

    def _fields_to_search(self, given: list[str]) -> list[str]:
        tilings = self._model.tilings
        if not (tilings and self._searches_tilings):
            return []
        required = [name for name in self._model.required if name in tilings.fields]
        has_whole_tiling = all(name in given for name in required)
        if has_whole_tiling and self._fields["tilings"].is_blank:
            return []
        return [name for name in tilings.axes if name not in given]

    def _known_kinds(self, columns: Iterable[str]) -> dict[str, Kind]:
        return {name: kind for name in columns if (kind := self._kind_of(name))}

    def _kind_of(self, column: str) -> Kind | None:
        """Return the kind to read a column as, or None if its values are to decide."""
        if column in self._settable_kinds:
            return self._settable_kinds[column]
        alias = resolve_name(column, list(self._input_by_alias))
        if not alias:
            return None
        kind = self._settable_kinds[self._input_by_alias[alias]]
        return None if kind in (INTEGER, REAL) else kind  # A number is converted where it is used.

    def _read_inputs(self, columns: list[str], kinds: Mapping[str, Kind]) -> dict[str, Definition]:
        inputs = {}
        for name, node in self._input_nodes.items():
            if name not in columns:
                inputs[name] = self._read_input(name, node, columns, kinds)
                continue
            names_itself = isinstance(node.value, str) and canonical_name(node.value) == name
            if not names_itself:  # An entry such as `q: q` is redundant but harmless.
                raise node.error(f"{name!r} is already an axis or a column of the problems")
        return inputs

    def _read_input(
        self, name: str, node: YamlNode, columns: list[str], kinds: Mapping[str, Kind]
    ) -> Definition:
        """Read an input as an alias if possible, or else as a literal, or else as an expression."""
        kind = self._settable_kinds[name]
        if kind is SHAPE and isinstance(node.value, list):
            extents = ", ".join(extent.text for extent in expression_texts(node))
            text = f"[{extents}]"
        else:
            text = node.text()

        other_inputs = [other for other in self._input_nodes if other != name]
        target = resolve_name(text, [*columns, *other_inputs])
        if target and kinds.get(target) is kind:
            return Alias(target)
        if kind is SHAPE and _SHAPE_WITH_PRODUCT.match(text):
            return parse_expression(text, node)
        try:
            value = kind.parse(text)
        except BadValue as error:
            if _LITERAL.fullmatch(text) or kind not in (INTEGER, REAL, BOOLEAN, SHAPE):
                raise node.error(str(error)) from None
        else:
            return ListedDimension.of_values(name, kind, [value])

        if kind is SHAPE and not text.startswith(("[", "(")):
            if text.isidentifier():
                raise node.error(unknown("name", text, columns))
            text = f"[{text.replace(' x ', ', ')}]"
        return parse_expression(text, node)

    def _check_dependencies(self, space: Space) -> None:
        """Refuse an input that depends on itself, or on a tiling field that is being searched."""
        dependencies = {name: space.uses(definition) for name, definition in space.inputs.items()}
        try:
            graphlib.TopologicalSorter(dependencies).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            raise self._input_nodes[cycle[0]].error(
                f"the input depends on itself: {' -> '.join(cycle)}"
            ) from None
        for name, others in dependencies.items():
            for other in others:
                if other in self.searched:
                    raise self._input_nodes[name].error(
                        f"{other!r} is left to the default space; give it an axis to use it here"
                    )

    def _check_expressions(self, space: Space) -> None:
        for condition in space.where:
            for name in names_in(condition.tree):
                if name in self._model.results and not space.resolve(name):
                    raise condition.error(f"{name!r} is an output; filter the result with polars")
        # Evaluating every expression on no rows finds unknown names and mismatched kinds.
        space.points(range(0)).filtered().block()

    def _check_axes_are_used(self, space: Space, axes: Mapping[str, YamlNode]) -> None:
        used = space.used_names
        for name, node in axes.items():
            if name not in used and name not in self._settable_kinds:
                message = unknown("axis", name, self._settable_kinds)
                raise node.error(f"{message}. Any other axis must be used by `inputs` or `where`")

    def _check_required_inputs(self, space: Space) -> None:
        model = self._model
        for name in model.required:
            if name not in space.names:
                hint = ", or add `tilings: legal`" if name in model.tiling_fields else ""
                raise self._fields["model"].error(
                    f"{model.name} needs {quote(name)}: give it in `axes`, `inputs` or "
                    f"the `problems` table{hint}"
                )
