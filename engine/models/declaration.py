"""What a model declares. Its loop, schema, help and checks all derive from this."""

import inspect
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from typing import Any, get_type_hints

from tilewright.chips.chip import Chip
from tilewright.chips.fields import ChipField
from tilewright.core.dtypes import DType
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, SHAPE, Choice, ElementType, Kind
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import unknown, warn
from tilewright.datasets.text import canonical_name
from tilewright.kernels import jit
from tilewright.models.tilings import Tilings

PREPARED = "prepared"
VALIDATED, TREES = "validated", "trees"
RANK, GAIN, REJECTIONS = "rank", "gain", "rejections"
RESERVED = ("status", "chip", VALIDATED, PREPARED)


@cache
def arguments_of(function: Callable[..., Any]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _annotations(owner: Any) -> dict[str, Any]:
    try:
        return get_type_hints(owner)
    except (NameError, TypeError):  # An annotation in quotes may name something local.
        return {}


def _field_paths(record: Any) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each field of a named tuple's class, or of those inside it, and the indices that reach it."""
    kinds = _annotations(record) if hasattr(record, "_fields") else {}
    for index, name in enumerate(getattr(record, "_fields", ())):
        inner = list(_field_paths(kinds.get(name))) or [(name, ())]
        yield from ((field, (index, *path)) for field, path in inner)


def is_countable(kind: Kind) -> bool:
    """Whether a loop can step through values of this kind as whole numbers."""
    return kind in (INTEGER, BOOLEAN) or type(kind) is Choice


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    unit: str = ""
    doc: str = ""


@dataclass(frozen=True)
class Input(Column):
    """A column that the user gives. One with a `default` may be left out or blank."""

    default: int | float | bool | str | None = field(default=None, kw_only=True)
    like: str | None = field(default=None, kw_only=True)
    """The input whose value the formula takes for this one when it is left out."""
    announced: bool = field(default=False, kw_only=True)
    """The default is a guess and not the absence of something, so using it earns a notice."""


@dataclass(frozen=True)
class Output(Column):
    """A column that the formula returns. It is null unless the status is `ok` or in `despite`."""

    despite: tuple[str, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Parameter(Column):
    """A hardware constant for a row's chip and dtype. A column of its name overrides it.

    `lookup` defaults to the chip's field of the same name. It may return a list, which the
    formula gets as an array; such a parameter cannot be `overridable`.
    """

    lookup: Callable[[Chip, DType], Any] | None = field(default=None, kw_only=True)
    overridable: bool = field(default=True, kw_only=True)
    fit: tuple[float, float] | None = field(default=None, kw_only=True)
    """The positive range within which `calibrate` may move it. It has no `lookup` then."""
    section: str = field(default="", kw_only=True)
    """The section of the chip file that holds it, if any."""

    def __post_init__(self) -> None:
        if self.fit and (self.lookup or not 0 < self.fit[0] < self.fit[1]):
            raise ValueError(f"{self.name!r}: `fit` is a positive range, and takes no `lookup`")

    def value(self, chip: Chip, dtype: DType) -> Any:
        if self.lookup:
            return self.lookup(chip, dtype)
        return (chip[self.section] if self.section else chip)[self.name]


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """A cost model: one scalar function, and what its arguments and results are.

    `formula` takes inputs and parameters by name. It returns a named tuple, declared as its return
    type, with the field `status` and a field for each output. Named tuples inside it may group the
    outputs. A plain tuple holds the status and then each output in order. Status 0 is `ok`, and
    1 onwards are the keys of `statuses`.

    `prepare`, if given, takes its arguments in the same way and runs once for each stretch of rows
    over which they do not change. The formula receives its result as the argument `prepared`.

    `derived` names more such functions. Each may take the results of those before it, and runs in
    the outermost loop in which its arguments are known. It must be safe on invalid values. The
    class of a named tuple counts as such a function, so the loop can fill a record by field name.
    """

    name: str
    version: int
    """Raise this whenever a result changes, so that an older sweep is not resumed."""
    summary: str
    chip: str
    chip_fields: Sequence[ChipField]
    inputs: Sequence[Input]
    parameters: Sequence[Parameter] = ()
    outputs: Sequence[Output]
    objective: str
    statuses: Mapping[str, str]
    formula: Callable[..., Sequence[Any]]
    prepare: Callable[..., Any] | None = None
    derived: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    tilings: Tilings | None = None
    overruns: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """For a status that means too large: the column that is, and the column that is its limit."""
    fast_when: str | None = None
    """Accepted for models written for earlier releases. It has no effect: a formula that can be
    traced gets a vector loop without it."""
    features: Sequence[str] = ()
    """The columns that its learned correction tests, in order. Such a model has the parameter
    `trees` and the output `correction`, as in `kernels/correction.py`."""
    constants: Callable[[Chip], dict[str, Any]] | None = None
    """The chip's constants that a dataset records. By default, all of `chip_fields`."""

    def __post_init__(self) -> None:
        names = [column.name for column in (*self.inputs, *self.parameters, *self.outputs)]
        for name in names:
            if not name.isidentifier() or name in RESERVED or names.count(name) > 1:
                raise ValueError(f"model {self.name}: {name!r} cannot be the name of a column")
        self._check_arguments()
        for output in self.outputs:
            if output.kind not in (INTEGER, REAL, BOOLEAN) and not isinstance(output.kind, Choice):
                raise ValueError(f"model {self.name}: {output.name!r} cannot be of that kind")
        if self.objective not in [output.name for output in self.outputs]:
            raise ValueError(f"model {self.name}: the objective {self.objective!r} is no output")
        if self.tilings and self.tilings.screen and self.results[self.objective].kind is not REAL:
            raise ValueError(f"model {self.name}: a screen needs an objective that is a float")
        shapes = {column.name for column in self.inputs if column.kind is SHAPE}
        if shapes.intersection(self.prepare_arguments):
            raise ValueError(f"model {self.name}: `prepare` cannot take a shape")

    def _check_arguments(self) -> None:
        known = set(self.arguments)
        others = self.tilings.functions if self.tilings else []
        for result, function in [*self.stages.items(), *(("", f) for f in (self.formula, *others))]:
            for name in arguments_of(function):
                if name not in known:
                    raise ValueError(f"model {self.name}: the argument {name!r} is not declared")
            if result and (not result.isidentifier() or result in known):
                raise ValueError(f"model {self.name}: {result!r} cannot be derived")
            known.add(result)
        for name in self.tiling_fields:
            column = self.arguments.get(name)
            if not isinstance(column, Input) or not is_countable(column.kind):
                raise ValueError(f"model {self.name}: {name!r} cannot be a tiling field")

    @cached_property
    def stages(self) -> dict[str, Callable[..., Any]]:
        return {**({PREPARED: self.prepare} if self.prepare else {}), **self.derived}

    def needs(self, functions: Iterable[Callable[..., Any]]) -> list[str]:
        """The arguments and stages that these functions rest on, each after its own."""
        names: dict[str, None] = {}
        for function in functions:
            for name in arguments_of(function):
                below = self.needs([self.stages[name]]) if name in self.stages else []
                names |= dict.fromkeys([*below, name])
        return list(names)

    @property
    def objective_unit(self) -> str:
        return self.results[self.objective].unit

    @property
    def tiling_fields(self) -> Sequence[str]:
        return self.tilings.fields if self.tilings else ()

    @cached_property
    def baseline_names(self) -> dict[str, str]:
        """The columns of a ranking that describe the baseline, and what each holds of it."""
        if not (self.tilings and self.tilings.baseline):
            return {}
        fields = [name for name in self.tilings.fields if name in self.tilings.axes]
        return {f"baseline_{name}": name for name in (*fields, self.objective)}

    @property
    def added_names(self) -> list[str]:
        """The columns that follow the outputs in a ranking."""
        return [*self.baseline_names, *[GAIN] * bool(self.baseline_names), REJECTIONS, VALIDATED]

    @cached_property
    def is_bundled(self) -> bool:
        """Whether its formula and stages are tilewright's own."""
        return all(map(jit.is_bundled, (self.formula, *self.stages.values())))

    def announce_defaults(self, given: Collection[str]) -> None:
        for column in self.inputs:
            if column.announced and column.name not in given:
                warn(f"No {column.name} is given, so it is taken as {column.default}.")

    def overrun(self, status: str, value: Callable[[str], Any]) -> str:
        """By how much a row with this status is too large, or nothing."""
        if status not in self.overruns:
            return ""
        name, limit = self.overruns[status]
        used, most = value(name), value(limit)
        unit = (self.arguments | self.results)[name].unit
        return f"{name} is {used:,} {unit} and {limit} {most:,}: {used - most:,} too many"

    @cached_property
    def arguments(self) -> dict[str, Input | Parameter]:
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
        return [column.name for column in self.inputs if column.default is None]

    @cached_property
    def status(self) -> Output:
        return Output("status", Choice(["ok", *self.statuses]), doc="`ok`, or the rule it breaks")

    @cached_property
    def results(self) -> dict[str, Output]:
        return {column.name: column for column in (self.status, *self.outputs)}

    @cached_property
    def result_paths(self) -> dict[str, tuple[int, ...]]:
        """The tuple indices that lead from what the formula returns to each of `results`."""
        function = getattr(self.formula, "py_func", self.formula)
        paths = dict(_field_paths(_annotations(function).get("return")))
        if paths.keys() == self.results.keys():
            return {name: paths[name] for name in self.results}
        return {name: (position,) for position, name in enumerate(self.results)}

    @cached_property
    def formula_needs(self) -> list[str]:
        return self.needs([self.formula])

    def run(self, argument: Callable[[str], Any], call: Callable[..., Any] = operator.call) -> Any:
        """Run the stages and then the formula as plain Python. `argument` gives each by name."""
        known: dict[str, Any] = {}

        def apply(function: Callable[..., Any]) -> Any:
            return call(function, *[known[name] for name in arguments_of(function)])

        for name in self.formula_needs:
            known[name] = apply(self.stages[name]) if name in self.stages else argument(name)
        return apply(self.formula)

    def result_values(self, result: Sequence[Any]) -> list[Any]:
        """What the formula returned, as the status and then each output."""
        return [reduce(operator.getitem, path, result) for path in self.result_paths.values()]

    def decode(self, values: Sequence[Any]) -> dict[str, Any]:
        """The status and then each output, as the results of a row."""
        status = self.status.kind.from_code(values[0])
        return {"status": status} | {
            o.name: o.kind.from_code(values[i]) if status in ("ok", *o.despite) else None
            for i, o in enumerate(self.outputs, start=1)
        }

    def choose_columns(self, typed: Iterable[str], given: Sequence[str]) -> list[str]:
        """The proper names for a user's list of columns to keep. `given` ones may be among them."""
        valid = {canonical_name(name): name for name in (*given, *self.results, VALIDATED)}
        chosen = []
        for name in typed:
            if canonical_name(name) not in valid:
                raise BadValue(unknown("column", name.strip(), valid.values()))
            chosen.append(valid[canonical_name(name)])
        if not chosen:
            raise BadValue("name at least one column to keep")
        return chosen

    @cached_property
    def dtype_input(self) -> str | None:
        """The input by which parameters are looked up."""
        return next((c.name for c in self.inputs if isinstance(c.kind, ElementType)), None)

    @cached_property
    def formula_arguments(self) -> list[str]:
        return arguments_of(self.formula)

    @cached_property
    def prepare_arguments(self) -> list[str]:
        return arguments_of(self.prepare) if self.prepare else []

    def recorded_constants(self, chip: Chip) -> dict[str, Any]:
        if self.constants:
            return self.constants(chip)
        return {field.name: chip[field.name] for field in self.chip_fields}
