"""The classes that declare a cost model. Its loops, schema, help and checks derive from them.

A model costs one *row* at a time. A row has *inputs*, which the user gives; *parameters*, which
come from a chip file; and *outputs*, which the model's *formula* computes. It also has a *status*,
which is `ok` or the name of the first rule that the row breaks.
"""

import inspect
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from typing import Any

from tilewright.chips.chip import Chip
from tilewright.chips.fields import ChipField
from tilewright.core.dtypes import DType
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, SHAPE, Choice, ElementType, Kind
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import InputError, unknown, warn
from tilewright.datasets.text import canonical_name
from tilewright.kernels import jit
from tilewright.models.records import FieldPaths, returned_field_paths
from tilewright.models.tilings import Tilings

PREPARED = "prepared"  # The argument that receives the result of `Model.prepare`.
TREES = "trees"  # The parameter that holds the decision trees of a learned correction.
VALIDATED = "validated"  # The column that says whether measurements back a row's costs.
RANK = "rank"  # The column that gives a tiling's place among those of its problem, from 1.
GAIN = "gain"  # The column that gives the baseline's cost divided by a tiling's cost.
REJECTIONS = "rejections"  # The column that says why a problem has no legal tiling.
_RESERVED_NAMES = ("status", "chip", VALIDATED, PREPARED)


@cache
def arguments_of(function: Callable[..., Any]) -> list[str]:
    """Return the names of a function's arguments, in order."""
    return list(inspect.signature(function).parameters)


def is_countable(kind: Kind) -> bool:
    """Return whether a loop can step through values of this kind as whole numbers."""
    return kind in (INTEGER, BOOLEAN) or type(kind) is Choice


def announce_value(name: str, value: object) -> None:
    """Warn that an input was left out, and say which value is used instead."""
    warn(f"No {name} is given, so it is taken as {value}.")


@dataclass(frozen=True)
class Column:
    """The fields that inputs, parameters and outputs have in common."""

    name: str
    """The column's name in tables, which is also its name in the formula."""
    kind: Kind
    """The type of its values: INTEGER, REAL, BOOLEAN, SHAPE, a Choice or an ElementType."""
    unit: str = ""
    """The unit, such as "bytes". A column in "s", "ms", "us" or "ns" is treated as a time."""
    doc: str = ""
    """A phrase that says what the column means. `models` and `explain` print it."""


@dataclass(frozen=True)
class Input(Column):
    """A column that the user gives, such as a matrix size or a tile size."""

    default: int | float | bool | str | None = field(default=None, kw_only=True)
    """The value to use where the column is left out or blank. Without one, it is required."""
    like: str | None = field(default=None, kw_only=True)
    """The name of the input whose value the formula uses when this one is left out."""
    announced: bool = field(default=False, kw_only=True)
    """Whether to warn when the default is used. Set this if the default is only a guess."""


@dataclass(frozen=True)
class UsualInput(Input):
    """An input that tables and specs must give, but that NAME=VALUE words may leave out."""

    usual: int | float | bool | str = field(kw_only=True)
    """The value that the command line then assumes, and reports."""


@dataclass(frozen=True)
class LaterInput(Input):
    """An optional input that a chip's calibration, or a user's program, may predate.

    If the calibration's record does not mention the input, only its default was measured. As a
    tiling field, it is in a search's result only if the user gives it.
    """


@dataclass(frozen=True)
class Output(Column):
    """A column that the formula computes. It is null in a row that breaks a rule."""

    despite: tuple[str, ...] = field(default=(), kw_only=True)
    """The statuses other than `ok` under which the output still has a value."""


@dataclass(frozen=True)
class Parameter(Column):
    """A hardware constant. By default, it is the field of the same name in the chip file."""

    lookup: Callable[[Chip, DType], Any] | None = field(default=None, kw_only=True)
    """A function that computes the value from the row's chip and dtype. It may return a list,
    which the formula receives as an array; such a parameter cannot be `overridable`."""
    overridable: bool = field(default=True, kw_only=True)
    """Whether a column of the same name in a table or a spec replaces the chip's value."""
    fit: tuple[float, float] | None = field(default=None, kw_only=True)
    """The lowest and highest values that `calibrate` may choose, or None to leave it fixed. Both
    must be positive, and a fitted parameter cannot have a `lookup`."""
    section: str = field(default="", kw_only=True)
    """The section of the chip file that holds the field, if it is not at the top level."""

    def __post_init__(self) -> None:
        if not self.fit:
            return
        if self.lookup:
            raise ValueError(f"parameter {self.name!r} cannot have both `fit` and `lookup`")
        if not 0 < self.fit[0] < self.fit[1]:
            raise ValueError(
                f"parameter {self.name!r}: `fit` is {self.fit}, but it must be a positive range"
            )

    def value(self, chip: Chip, dtype: DType) -> Any:
        """Return the parameter's value on this chip, for rows of this dtype."""
        if self.lookup:
            return self.lookup(chip, dtype)
        constants = chip[self.section] if self.section else chip.constants
        if self.name not in constants:
            raise InputError(
                f"{chip.path}: the parameter {self.name!r} is not a field of this chip; add it to "
                "the file and to the model's `chip_fields`, or give the parameter a `lookup`"
            )
        return constants[self.name]


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """A cost model: one scalar formula, and the meaning of its arguments and results.

    The formula and the *stages*, which are `prepare` and the functions in `derived`, are matched
    to their arguments by name. An argument may name an input, a parameter or an earlier stage.

    Raises:
        ValueError: The declaration is inconsistent: for example, an argument is not declared.
    """

    name: str
    """The name by which commands, functions and specs refer to the model."""
    version: int
    """A number to raise whenever a result changes, so that an older sweep is not resumed."""
    summary: str
    """One line that says what the model predicts, without a final full stop."""
    chip: str
    """The default chip: the name of a bundled chip, or the path of a chip file."""
    chip_fields: Sequence[ChipField]
    """The fields that a chip file must have to be used with this model."""
    inputs: Sequence[Input]
    """The columns that the user gives."""
    parameters: Sequence[Parameter] = ()
    """The hardware constants that the formula and the stages take."""
    outputs: Sequence[Output]
    """The columns that the formula computes. Each is an INTEGER, REAL, BOOLEAN or Choice."""
    objective: str
    """The name of the output that a search minimises."""
    statuses: Mapping[str, str]
    """The name and description of each rule that a row can break, usually as a `StatusTable`. The
    formula returns 0 for `ok`, 1 for the first rule, 2 for the second, and so on."""
    formula: Callable[..., Sequence[Any]]
    """The function that costs one row, decorated with `@formula`. It returns a `NamedTuple`, named
    in its return annotation, with the field `status` and a field for each output. Nested named
    tuples may group the fields. A plain tuple of the status and then each output also works."""
    prepare: Callable[..., Any] | None = None
    """A stage that runs once for each chunk of rows over which its arguments do not change. The
    formula receives its result as the argument `prepared`. It cannot take a SHAPE."""
    derived: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    """Further stages, each under the name by which later functions take its result. A stage runs
    in the outermost loop in which its arguments are known, and must be safe on invalid values. A
    `NamedTuple` class can be a stage, which gathers the values that its fields name."""
    tilings: Tilings | None = None
    """The tilings that `best` searches by default. Without them, `best` needs a spec."""
    overruns: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For each status that means "too large", the names of the column that is too large and of
    the column that holds its limit. Messages then give the excess."""
    fast_when: str | None = None
    """This has no effect, and is accepted so that models written for earlier releases still load.
    Any formula that can be traced gets a vector loop."""
    features: Sequence[str] = ()
    """The columns that the model's learned correction tests, in order. A model with a correction
    has the parameter `trees` and the output `correction`; see `kernels/correction.py`."""
    constants: Callable[[Chip], dict[str, Any]] | None = None
    """A function that returns the chip's constants to record in a dataset. By default, a dataset
    records all of `chip_fields`."""

    def __post_init__(self) -> None:
        self._check_column_names()
        self._check_arguments()
        self._check_inputs()
        self._check_outputs()
        self._check_record()

    def _error(self, message: str) -> ValueError:
        return ValueError(f"model {self.name}: {message}")

    def _check_column_names(self) -> None:
        names = [column.name for column in (*self.inputs, *self.parameters, *self.outputs)]
        for name in names:
            if not name.isidentifier() or name in _RESERVED_NAMES or names.count(name) > 1:
                raise self._error(
                    f"{name!r} cannot be the name of a column, which must be a unique identifier "
                    f"other than {', '.join(_RESERVED_NAMES)}"
                )

    def _check_arguments(self) -> None:
        declared = set(self.arguments)

        def check(function: Callable[..., Any]) -> None:
            for name in arguments_of(function):
                if name not in declared:
                    raise self._error(
                        f"the argument {name!r} is not declared as an input, a parameter or an "
                        "earlier stage"
                    )

        for name, stage in self.stages.items():
            check(stage)
            if not name.isidentifier() or name in declared:
                raise self._error(f"the name of the stage {name!r} must be an unused identifier")
            declared.add(name)
        check(self.formula)
        if self.tilings:
            for function in self.tilings.functions:
                check(function)

    def _check_inputs(self) -> None:
        for name in self.tiling_fields:
            column = self.arguments.get(name)
            if not isinstance(column, Input) or not is_countable(column.kind):
                raise self._error(
                    f"the tiling field {name!r} must be an INTEGER, BOOLEAN or Choice input"
                )
        for column in self.inputs:
            if column.kind is SHAPE and column.name in self.prepare_arguments:
                raise self._error(f"`prepare` cannot take {column.name!r}, which is a SHAPE")

    def _check_outputs(self) -> None:
        for output in self.outputs:
            if output.kind not in (INTEGER, REAL, BOOLEAN) and not isinstance(output.kind, Choice):
                raise self._error(
                    f"the output {output.name!r} must be an INTEGER, REAL, BOOLEAN or Choice"
                )
        if self.objective not in [output.name for output in self.outputs]:
            raise self._error(f"the objective {self.objective!r} is not one of the outputs")
        if self.tilings and self.tilings.screen and self.results[self.objective].kind is not REAL:
            raise self._error(f"the objective {self.objective!r} must be a REAL to use a `screen`")

    def _check_record(self) -> None:
        """Refuse a record that would be read by position although its names say otherwise."""
        paths = returned_field_paths(self.formula)
        if all(self.result_paths.get(name, path) == path for name, path in paths.items()):
            return
        raise self._error(
            f"the formula returns the fields {', '.join(paths)}, but the declaration needs "
            f"{', '.join(self.results)}"
        )

    # These members give views of the declared columns.

    @cached_property
    def arguments(self) -> dict[str, Input | Parameter]:
        """The inputs and the parameters, by name."""
        columns: list[Input | Parameter] = [*self.inputs, *self.parameters]
        return {column.name: column for column in columns}

    @cached_property
    def settable(self) -> dict[str, Input | Parameter]:
        """The columns that a table or a spec may give, other than `chip`."""
        return {
            name: column
            for name, column in self.arguments.items()
            if isinstance(column, Input) or column.overridable
        }

    @cached_property
    def required(self) -> list[str]:
        """The names of the inputs that have no default."""
        return [column.name for column in self.inputs if column.default is None]

    @cached_property
    def dtype_input(self) -> str | None:
        """The name of the input whose dtype is passed to each parameter's `lookup`."""
        names = (column.name for column in self.inputs if isinstance(column.kind, ElementType))
        return next(names, None)

    @property
    def tiling_fields(self) -> Sequence[str]:
        return self.tilings.fields if self.tilings else ()

    @cached_property
    def status(self) -> Output:
        """The `status` column, which every model has."""
        labels = ["ok", *self.statuses]
        return Output("status", Choice(labels), doc="`ok`, or the first rule that the row breaks")

    @cached_property
    def results(self) -> dict[str, Output]:
        """The status and then the outputs, by name."""
        return {column.name: column for column in (self.status, *self.outputs)}

    @property
    def objective_unit(self) -> str:
        return self.results[self.objective].unit

    @cached_property
    def baseline_names(self) -> dict[str, str]:
        """Each `baseline_` column of a ranking, and the model's column that it repeats."""
        if not (self.tilings and self.tilings.baseline):
            return {}
        searched = [name for name in self.tilings.fields if name in self.tilings.axes]
        return {f"baseline_{name}": name for name in (*searched, self.objective)}

    @property
    def added_names(self) -> list[str]:
        """The names of the columns that follow the outputs in a ranking."""
        if self.baseline_names:
            return [*self.baseline_names, GAIN, REJECTIONS, VALIDATED]
        return [REJECTIONS, VALIDATED]

    def choose_columns(self, requested: Iterable[str], input_names: Sequence[str]) -> list[str]:
        """Return the declared spelling of each column that a user asks to keep."""
        valid = {canonical_name(name): name for name in (*input_names, *self.results, VALIDATED)}
        chosen = []
        for name in requested:
            if canonical_name(name) not in valid:
                raise BadValue(unknown("column", name.strip(), valid.values()))
            chosen.append(valid[canonical_name(name)])
        if not chosen:
            raise BadValue("the list of columns is empty; name at least one column to keep")
        return chosen

    def announce_defaults(self, input_names: Collection[str]) -> None:
        """Warn of each `announced` input that is not among the names that the user gave."""
        for column in self.inputs:
            if column.announced and column.name not in input_names:
                announce_value(column.name, column.default)

    def overrun(self, status: str, value_of: Callable[[str], Any]) -> str:
        """Say by how much a row exceeds its limit, or return "" for any other kind of status."""
        if status not in self.overruns:
            return ""
        name, limit_name = self.overruns[status]
        used = value_of(name)
        limit = value_of(limit_name)
        unit = (self.arguments | self.results)[name].unit
        return f"{name} is {used:,} {unit} and {limit_name} {limit:,}: {used - limit:,} too many"

    def recorded_constants(self, chip: Chip) -> dict[str, Any]:
        """Return the chip's constants that a dataset of this model records."""
        if self.constants:
            return self.constants(chip)
        return {field.name: chip[field.name] for field in self.chip_fields}

    # These members describe and run the formula and its stages.

    @cached_property
    def stages(self) -> dict[str, Callable[..., Any]]:
        """The functions that run before the formula, by the names of their results."""
        if self.prepare:
            return {PREPARED: self.prepare, **self.derived}
        return dict(self.derived)

    @cached_property
    def is_bundled(self) -> bool:
        """Whether the formula and all the stages are part of tilewright."""
        return all(map(jit.is_bundled, (self.formula, *self.stages.values())))

    @cached_property
    def formula_arguments(self) -> list[str]:
        return arguments_of(self.formula)

    @cached_property
    def prepare_arguments(self) -> list[str]:
        return arguments_of(self.prepare) if self.prepare else []

    def needs(self, functions: Iterable[Callable[..., Any]]) -> list[str]:
        """Return the arguments and stages that the functions depend on, in dependency order."""
        names: list[str] = []
        for function in functions:
            for name in arguments_of(function):
                if name in self.stages:
                    names += self.needs([self.stages[name]])
                names.append(name)
        return list(dict.fromkeys(names))

    @cached_property
    def formula_needs(self) -> list[str]:
        """The arguments and stages that the formula depends on, in dependency order."""
        return self.needs([self.formula])

    @cached_property
    def result_paths(self) -> FieldPaths:
        """The tuple indices that lead from the formula's return value to each of `results`."""
        paths = returned_field_paths(self.formula)
        if paths.keys() == self.results.keys():
            return {name: paths[name] for name in self.results}
        return {name: (position,) for position, name in enumerate(self.results)}

    def run(self, argument: Callable[[str], Any], call: Callable[..., Any] = operator.call) -> Any:
        """Run the stages and then the formula as plain Python, and return the formula's result.

        `argument` returns an input or a parameter by name, and `call` invokes each function.
        """
        values: dict[str, Any] = {}

        def apply(function: Callable[..., Any]) -> Any:
            return call(function, *[values[name] for name in arguments_of(function)])

        for name in self.formula_needs:
            values[name] = apply(self.stages[name]) if name in self.stages else argument(name)
        return apply(self.formula)

    def result_values(self, result: Sequence[Any]) -> list[Any]:
        """Flatten the formula's return value into the status followed by each output."""
        return [reduce(operator.getitem, path, result) for path in self.result_paths.values()]

    def decode(self, values: Sequence[Any]) -> dict[str, Any]:
        """Convert `result_values` to columns, with labels for codes and None for null outputs."""
        status = self.status.kind.from_code(values[0])
        row = {"status": status}
        for position, output in enumerate(self.outputs, start=1):
            has_value = status == "ok" or status in output.despite
            row[output.name] = output.kind.from_code(values[position]) if has_value else None
        return row
