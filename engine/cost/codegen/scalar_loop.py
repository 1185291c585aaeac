"""The source text of a model's loop.

The loop visits *runs*: stretches of rows that share a chip, a dtype and their hardware. Parameters
are read once a run and inputs once a row. Outputs that are not stored are never computed, and the
compiler folds in whatever the layout fixes, such as the rank of a shape.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

from tilewright.models.declaration import PREPARED, Model, arguments_of
from tilewright.runtime.cache import CPU_DECORATOR

LEAST_FAST_RUN = 16


class Passed(Enum):
    """How an argument reaches the loop, as the expression that reads it."""

    BY_ROW = "{0}[i]"
    BY_RUN = "{0}[run]"
    BY_SLOT = "{0}[uint64(slots[run])]"
    RAGGED = "window({0}, {1}[i], {1}[i + uint64(1)])"
    EXTENTS = "a tuple of arrays, each read by row, and of constants"
    CONSTANT = "a literal"


@dataclass(frozen=True)
class Argument:
    name: str
    passed: Passed
    parts: tuple[str, ...]
    """The loop's arrays that hold it (`a0`, `a1` and so on), or its literals."""

    @property
    def expression(self) -> str:
        if self.passed is Passed.CONSTANT:
            return self.parts[0]
        if self.passed is Passed.EXTENTS:
            extents = [f"{p}[i]" if p.isidentifier() else f"int64({p})" for p in self.parts]
            return f"({', '.join(extents)},)"
        return str(self.passed.value).format(*self.parts)


@dataclass(frozen=True)
class Layout:
    """All that the text of a loop depends on, besides the model."""

    arguments: tuple[Argument, ...]
    arrays: int
    outputs: tuple[str, ...]


def loop_source(model: Model, layout: Layout) -> str:
    """A module that defines `loop`. Whoever runs it supplies `functions_of(model)` and `CACHE`."""
    arrays = [f"a{i}" for i in range(layout.arrays)]
    outputs = [f"out_{name}" for name in ("status", *layout.outputs)]
    once = [a for a in layout.arguments if a.passed in (Passed.BY_RUN, Passed.BY_SLOT)]
    values = {a.name: f"the_{a.name}" if a in once else a.expression for a in layout.arguments}
    values |= {name: f"the_{name}" for name in model.stages}

    body = ["start, stop = uint64(bounds[run]), uint64(bounds[run + 1])"]
    body += [f"the_{argument.name} = {argument.expression}" for argument in once]
    body += _stages(model, layout, values, by_row=False)
    if model.fast_when:
        body.append(f"if stop - start >= {LEAST_FAST_RUN} and the_{PREPARED}.{model.fast_when}:")
        body += indented(_fast_rows(model, layout, values))
    body += _rows(model, layout, values, checked=True)
    lines = [
        "from math import inf",
        "from numba import njit",
        "from numpy import int64, uint64",
        "from tilewright.kernels.jit import window",
        CPU_DECORATOR,
        f"def loop({', '.join(['bounds', 'slots', *arrays, *outputs])}):",
        *indented(["for run in range(len(slots)):", *indented(body)]),
    ]
    return "\n".join(lines) + "\n"


def functions_of(model: Model) -> dict[str, Callable[..., Any]]:
    return {"formula": model.formula} | {f"derive_{n}": f for n, f in model.stages.items()}


def _stages(model: Model, layout: Layout, values: dict[str, str], by_row: bool) -> list[str]:
    """The stages that run for each row, or else those that run once a run."""
    steady = (Passed.BY_RUN, Passed.BY_SLOT, Passed.CONSTANT)
    varying = {argument.name for argument in layout.arguments if argument.passed not in steady}
    lines = []
    for name in model.needs([model.formula]):
        stage = model.stages.get(name)
        if stage and by_row == bool(varying.intersection(model.needs([stage]))):
            arguments = ", ".join(values[argument] for argument in arguments_of(stage))
            lines.append(f"the_{name} = derive_{name}({arguments})")
    return lines


def _call(model: Model, values: dict[str, str]) -> str:
    return f"formula({', '.join(values[name] for name in model.formula_arguments)})"


def _rows(model: Model, layout: Layout, values: dict[str, str], checked: bool) -> list[str]:
    positions = {output.name: i + 1 for i, output in enumerate(model.outputs)}
    body = [*_stages(model, layout, values, by_row=True), f"result = {_call(model, values)}"]
    if checked:  # apart from the usual path, which then does not carry a refusal's zeros along
        kept = {o.name: f"result[{positions[o.name]}]" for o in model.outputs if o.despite}
        blanks = [f"out_{name}[i] = {kept.get(name, 0)}" for name in layout.outputs]
        body += ["if result[0]:", *indented(["out_status[i] = result[0]", *blanks, "continue"])]
    body.append("out_status[i] = 0")
    body += [f"out_{name}[i] = result[{positions[name]}]" for name in layout.outputs]
    return ["for i in range(start, stop):", *indented(body)]


def _fast_rows(model: Model, layout: Layout, values: dict[str, str]) -> list[str]:
    """Cost the run with no checks, then check one row that is at least as large as all of its rows.

    The OR of every `size - 1` bounds them all from above, and is negative if any size is below 1.
    The mask changes no size that passes; it tells the compiler that 32-bit multiplies will do.
    """
    sizes = [argument for argument in layout.arguments if argument.passed is Passed.BY_ROW]
    narrow = {a.name: f"{a.expression} & {2**32 - 1}" for a in sizes}
    largest = {a.name: f"bound_{a.name} + 1" for a in sizes}
    checks = [f"0 <= bound_{a.name} < {2**31}" for a in sizes]
    checks.append(f"{_call(model, values | largest)}[0] == 0")
    return [
        *(f"bound_{a.name} = 0" for a in sizes),
        *_rows(model, layout, values | narrow, checked=False),
        *indented([f"bound_{a.name} |= {a.expression} - 1" for a in sizes]),
        f"if {' and '.join(checks)}:",
        *indented(["continue"]),
    ]


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
