"""The problems that `dispatch` serves, and their predicted costs under any tilings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.core.kinds import INTEGER, REAL
from tilewright.core.text_layout import cell
from tilewright.cost.space.axes import list_problems
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.cost.sweep.opening import open_cases
from tilewright.datasets.arrays import Array, take, to_arrow, to_numpy
from tilewright.datasets.columns import Block, expanded
from tilewright.datasets.errors import InputError
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.cases import check_columns
from tilewright.models.declaration import Input, Model
from tilewright.models.hardware import Hardware
from tilewright.models.identity import problem_ids

MAX_PROBLEMS = 100_000
_BLOCK_ROWS = 1 << 18
_LARGE_SIZE = 1 << 20
_MAX_COUNT = 1e18
_PASSING = ("ok", "overflow")
"""A count that overflows at extreme sizes is a limit of the model, and not of the tiling."""

Tiling = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Problems:
    """The rows of a table of cases."""

    label: str
    hardware: Hardware
    columns: Mapping[str, pa.Array]
    """Every column of the table, including those that the model does not read."""
    counts: Array
    numbers: Array
    """The number of each row in the user's table, from 1."""

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def model(self) -> Model:
        return self.hardware.model

    @property
    def weights(self) -> Array:
        return self.counts / self.counts.sum()  # type: ignore[no-any-return]

    @property
    def inputs(self) -> dict[str, pa.Array]:
        kinds = self.hardware.problem_kinds
        return {name: column for name, column in self.columns.items() if name in kinds}

    @cached_property
    def ids(self) -> Array:
        return problem_ids(self.model, Block(self.inputs, len(self)))

    def select(self, rows: Array) -> "Problems":
        columns = {name: take(column, to_arrow(rows)) for name, column in self.columns.items()}
        return replace(self, columns=columns, counts=self.counts[rows], numbers=self.numbers[rows])

    def merged(self) -> tuple["Problems", Array]:
        """Return each problem once with the sum of its counts, and each row's place among those."""
        _, first_rows, inverse = np.unique(self.ids, return_index=True, return_inverse=True)
        places = np.argsort(np.argsort(first_rows))[inverse]
        distinct = self.select(np.sort(first_rows))
        return replace(distinct, counts=np.bincount(places, self.counts)), places

    @property
    def chip_names(self) -> str:
        """The names of the chips on which the rows are costed."""
        labels = self.values("chip") if "chip" in self.inputs else [""]
        chips = (self.hardware.chips.get(label, self.hardware.default) for label in labels)
        return " and ".join(dict.fromkeys(chip.name for chip in chips))

    def values(self, name: str) -> list[Any]:
        return filled_values(self.model, self.columns, name)

    def locate(self, row: int) -> str:
        """Name a row for a message."""
        words = " ".join(f"{name}={cell(self.values(name)[row])}" for name in self.inputs)
        return f"problem {self.numbers[row]:,} of {self.label} ({words})"

    # One kernel can serve any *sizes*, such as `m`. The other inputs, such as the dtype, are
    # compiled into it, and the problems that agree on all of those form a *variant*.

    @cached_property
    def size_names(self) -> list[str]:
        assert self.model.tilings
        integers = [column.name for column in self.model.inputs if column.kind is INTEGER]
        return [name for name in self.model.tilings.sizes or integers if name in self.inputs]

    @cached_property
    def sizes(self) -> Array:
        """A row for each problem, with a column for each of `size_names`."""
        columns = [self.values(name) for name in self.size_names]
        return np.array(columns, np.int64).reshape(len(columns), len(self)).T

    @cached_property
    def variants(self) -> list[Array]:
        """The rows of each variant, in the order of their first rows."""
        names = [name for name in self.inputs if name not in self.size_names]
        rows: dict[str, list[int]] = {}
        for row, *values in zip(range(len(self)), *map(self.values, names), strict=True):
            rows.setdefault(repr(values), []).append(row)
        return [np.array(each) for each in rows.values()]

    def tiling_columns(self, tilings: Sequence[Tiling]) -> dict[str, pa.Array]:
        kinds = self.hardware.kinds
        return {
            name: kinds[name].from_values([each[name] for each in tilings]) for name in tilings[0]
        }

    def predict(self, tilings: Sequence[Tiling]) -> Array:
        """Return the cost of each problem (row) under each tiling. An illegal one is infinite."""
        statuses, costs = self._evaluate(tilings)
        return np.where(statuses == 0, costs, np.inf)

    def legal_at_any_size(self, tilings: Sequence[Tiling]) -> Array:
        """Return whether each tiling stays legal for each problem, whatever its sizes become.

        The tilings are tried with each size at 1, at a value of the table, and very large. A trial
        in which no tiling is legal is not a valid problem, such as more queries than keys.
        """
        assert self.model.tilings
        required = self.model.tilings.at_any_size.items()
        is_fixed = [
            all(each.get(name, value) == value for name, value in required) for each in tilings
        ]
        is_legal = np.empty((len(self), len(tilings)), bool)
        passing = [i for i, name in enumerate(["ok", *self.model.statuses]) if name in _PASSING]
        for rows in self.variants:
            statuses, _ = self._extremes(rows[0])._evaluate(tilings)
            passes = np.isin(statuses, passing)
            is_legal[rows] = passes[passes.any(axis=1)].all(axis=0) & np.array(is_fixed)
        return is_legal

    def _extremes(self, row: int) -> "Problems":
        """Return one problem at extreme sizes. Multiples keep any divisor that a size must have."""
        choices = [
            (1, size, size * max(1, _LARGE_SIZE // size)) for size in self.sizes[row].tolist()
        ]
        trials = np.array(list(product(*choices)), np.int64)
        copies = self.select(np.full(len(trials), row))
        sizes = {name: to_arrow(trials[:, i].copy()) for i, name in enumerate(self.size_names)}
        return replace(copies, columns={**copies.columns, **sizes})

    def _evaluate(self, tilings: Sequence[Tiling]) -> tuple[Array, Array]:
        """Return the status codes and the objective, with a row for each problem."""
        total = len(self) * len(tilings)
        objective = self.model.objective
        evaluator = ScalarEvaluator(self.hardware, [objective], total)
        tiling_columns = self.tiling_columns(tilings)
        statuses = np.empty(total, np.int16)
        costs = np.empty(total)
        for start in range(0, total, _BLOCK_ROWS):
            part = slice(start, min(start + _BLOCK_ROWS, total))
            rows, places = map(to_arrow, np.divmod(np.arange(part.start, part.stop), len(tilings)))
            columns = {name: take(column, rows) for name, column in self.inputs.items()}
            columns |= {name: take(column, places) for name, column in tiling_columns.items()}
            results = evaluator.results(Block(columns, len(rows)))
            statuses[part] = expanded(results["status"])
            costs[part] = expanded(results[objective])
        return statuses.reshape(len(self), -1), costs.reshape(len(self), -1)


def filled_values(model: Model, columns: Mapping[str, pa.Array], name: str) -> list[Any]:
    """Return a column's values, with what the model takes in place of each blank."""
    values: list[Any] = columns[name].to_pylist()
    declared = model.arguments.get(name)
    if not isinstance(declared, Input) or None not in values:
        return values
    if declared.like:
        defaults = filled_values(model, columns, declared.like)
    elif isinstance(declared.default, str):
        defaults = [declared.kind.parse(declared.default)] * len(values)
    else:
        defaults = [declared.default] * len(values)
    return [
        default if each is None else each for each, default in zip(values, defaults, strict=True)
    ]


def read_problems(
    model_name: str, cases: Any, chip: PathLike | None, reads_chips: bool
) -> Problems:
    """Read a table of cases, whose `count` column, if it has one, gives each row's weight.

    Unless `reads_chips` is set, a `chip` column is dropped.
    """
    table, hardware = open_cases(model_name, cases, chip, searching=True)
    model = hardware.model
    if not model.tilings:
        raise InputError(f"the {model.name} model has no tilings to choose among")
    required = [name for name in model.required if name not in model.tiling_fields]
    check_columns(table, model, [*hardware.problem_kinds, "count"], required)
    if not table.rows:
        raise InputError(f"{table.label}: the table has no problems")

    count_names = [name for name in table.schema.names if canonical_name(name) == "count"][:1]
    kinds = hardware.problem_kinds | dict.fromkeys(count_names, REAL)
    if not reads_chips:
        del kinds["chip"]
    columns = list_problems(table, kinds, required + count_names).columns
    if not reads_chips:
        columns.pop("chip", None)
    counts = np.ones(table.rows)
    for name in count_names:
        counts = to_numpy(columns[name])
        _check_counts(table.label, counts)
        if np.all(counts == np.floor(counts)):
            columns[name] = to_arrow(counts.astype(np.int64))
    numbers = np.arange(1, table.rows + 1)
    return Problems(
        label=table.label, hardware=hardware, columns=columns, counts=counts, numbers=numbers
    )


def _check_counts(label: str, counts: Array) -> None:
    is_valid = (counts >= 0) & (counts <= _MAX_COUNT)
    if not is_valid.all():
        row = int(np.argmin(is_valid))
        raise InputError(
            f"{label}, problem {row + 1:,}: count must be from 0 to {_MAX_COUNT:g}, not "
            f"{counts[row]:g}"
        )
    if not counts.any():
        raise InputError(f"{label}: every count is 0")
