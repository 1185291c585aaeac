"""Writes a nest of loops over some of a model's arguments, and hoists work out of the inner ones.

The arguments that the loops run through are the *axes*. All other arguments are constant for one
`row` of the caller's table. The *depth* of a statement is the number of loops around it, so the
loop over the first axis has its body at depth 1. A stage is computed at the lowest depth at which
all of its arguments are known.

The loop reads every number as an int64 *word*, which for a float holds its bits. `kernels/cells.py`
describes the arrays `words` and `places` that hold them.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilewright.core.kinds import BOOLEAN, REAL, SHAPE
from tilewright.cost.codegen.source import LoopWriter
from tilewright.kernels import cells, ranking
from tilewright.models.declaration import Model, arguments_of


@dataclass(frozen=True)
class NestLayout:
    """The axes of a nest of loops, and the arrays in which the other arguments are passed."""

    model: Model
    axes: tuple[str, ...]
    """The arguments that the loops run through, outermost first."""
    tables: tuple[str, ...]
    """The parameters whose values are arrays. Each has a table, with a row per chip and dtype."""

    @cached_property
    def shapes(self) -> list[str]:
        """The arguments that are shapes. Each is passed as an array of extents and of offsets."""
        return [
            name
            for name, column in self.model.arguments.items()
            if column.kind is SHAPE and name not in self.axes
        ]

    @cached_property
    def cells(self) -> list[str]:
        """The arguments that have a column in `words`. A table's word is its row number.

        The columns of each axis's `LoopRange` follow these.
        """
        return [name for name in self.model.arguments if name not in (*self.axes, *self.shapes)]

    @property
    def array_names(self) -> list[str]:
        """The names of the loop's input arrays, in the order in which they are passed."""
        names = ["words", "places", *(f"table_{name}" for name in self.tables)]
        for name in self.shapes:
            names += [f"extents_{name}", f"offsets_{name}"]
        return names


class NestWriter(LoopWriter):
    """A `LoopWriter` that tracks which arguments and stages already have a variable.

    For the axis whose loop body is at depth N, the source has the variables `axis_N` (its
    `LoopRange`), `default_steps_N` (the model's default values for it) and `position_N`.
    """

    def __init__(self, layout: NestLayout) -> None:
        super().__init__(layout.model)
        self.axes = layout.axes
        self.default_axes = layout.model.tilings.axes if layout.model.tilings else {}
        self._layout = layout
        self._defined = set(layout.axes)

    def depth_of(self, function: Callable[..., Any]) -> int:
        """Return the lowest depth at which all of a model function's arguments are known."""
        return max(map(self._depth_of_name, arguments_of(function)), default=0)

    def _depth_of_name(self, name: str) -> int:
        stage = self.model.stages.get(name)
        dependencies = self.model.needs([stage]) if stage else [name]
        depths = (depth for depth, axis in enumerate(self.axes, start=1) if axis in dependencies)
        return max(depths, default=0)

    def hoist(self, functions: Iterable[Callable[..., Any]], depth: int) -> None:
        """Define each argument and stage of these functions that is missing and is known here."""
        for name in self.model.needs(functions):
            if name in self._defined or self._depth_of_name(name) > depth:
                continue
            self._defined.add(name)
            if name in self.model.stages:
                self.emit_stage(name)
            else:
                self.emit(f"arg_{name} = {self._read_argument(name)}")

    @contextmanager
    def temporary_definitions(self) -> Iterator[None]:
        """Forget whatever is hoisted inside the context, so that later code defines it again."""
        defined = set(self._defined)
        yield
        self._defined = defined

    def _read_argument(self, name: str) -> str:
        if name in self._layout.shapes:
            return f"extents_{name}[offsets_{name}[row] : offsets_{name}[row + 1]]"
        column = self._layout.cells.index(name)
        word = self.call_kernel(cells.cell, "words", "places", column, "row")
        if name in self._layout.tables:
            return f"table_{name}[{word}]"
        return self.decode_word(name, word)

    def decode_word(self, name: str, word: str) -> str:
        """Return the expression that converts a word to the type of an argument."""
        kind = self.model.arguments[name].kind
        if kind is REAL:
            return self.call_kernel(cells.as_real, word)
        if kind is BOOLEAN:
            return f"{word} != 0"
        return word

    def call_default_axis(self, name: str) -> str:
        """Return the expression for the `Steps` that the model searches for an axis by default."""
        return self.call_model(f"default_axis_{name}", self.default_axes[name])

    def emit_axis_ranges(self) -> None:
        """Read the `LoopRange` of every axis for the current row."""
        column = len(self._layout.cells)
        for depth in range(1, len(self.axes) + 1):
            loop_range = self.call_kernel(cells.read_loop_range, "words", "places", column, "row")
            self.emit(f"axis_{depth} = {loop_range}")
            column += len(cells.LoopRange._fields)

    def emit_axis_value(self, depth: int) -> None:
        """Define `word_NAME` and `arg_NAME` for the axis at this depth, at its current position."""
        name = self.axes[depth - 1]
        axis = f"axis_{depth}"
        position = f"position_{depth}"
        if name in self.default_axes:
            default_steps = f"default_steps_{depth}"
            word = self.call_kernel(cells.axis_value, "words", axis, default_steps, position)
        else:
            word = self.call_kernel(cells.given_value, "words", axis, position)
        self.emit(f"word_{name} = {word}")
        self.emit(f"arg_{name} = {self.decode_word(name, f'word_{name}')}")

    def sort_key(self, name: str, value: str | None = None) -> str:
        """Return the int64 by which an input or a result ranks a candidate. Lower is better.

        `value` is an expression to use in place of the formula's output, such as a lower bound.
        """
        if name == "status":  # A higher status means that the candidate passed more of the checks.
            return f"-int64({self.result_field(name)})"
        if name not in self.model.results:
            return f"int64(arg_{name})"
        value = value or self.result_field(name)
        if self.model.results[name].kind is REAL:
            return self.call_kernel(ranking.real_key, value)
        return f"int64({value})"
