"""The source text of a model's loop.

The loop visits *runs*: stretches of rows that share a chip, a dtype and their hardware. Parameters
are read once a run and inputs once a row. Outputs that are not stored are never computed, and the
compiler folds in whatever the layout fixes, such as the rank of a shape.
"""

from dataclasses import dataclass
from enum import Enum

from tilewright.kernels.jit import OPTIONS
from tilewright.models.declaration import PREPARED, Model

LEAST_FAST_RUN = 16


class Passed(Enum):
    """How an argument reaches the loop, as the expression that reads it."""

    BY_ROW = "{0}[i]"
    BY_RUN = "{0}[run]"
    BY_SLOT = "{0}[slots[run]]"
    RAGGED = "{0}[uint64({1}[i]) : uint64({1}[i + uint64(1)])]"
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
    """A module that defines `loop`. Whoever runs it supplies `formula`, `prepare` and `CACHE`."""
    arrays = [f"a{i}" for i in range(layout.arrays)]
    outputs = [f"out_{name}" for name in ("status", *layout.outputs)]
    options = ", ".join(f"{name}={value!r}" for name, value in OPTIONS.items())
    once = [a for a in layout.arguments if a.passed in (Passed.BY_RUN, Passed.BY_SLOT)]
    values = {a.name: f"the_{a.name}" if a in once else a.expression for a in layout.arguments}
    values[PREPARED] = PREPARED

    body = ["start, stop = uint64(bounds[run]), uint64(bounds[run + 1])"]
    body += [f"the_{argument.name} = {argument.expression}" for argument in once]
    if model.prepare:
        arguments = ", ".join(values[name] for name in model.prepare_arguments)
        body.append(f"{PREPARED} = prepare({arguments})")
    if model.fast_when:
        body.append(f"if stop - start >= {LEAST_FAST_RUN} and {PREPARED}.{model.fast_when}:")
        body += _indented(_fast_rows(model, layout, values))
    body += _rows(model, layout, values, "result[0]")
    lines = [
        "from math import inf",
        "from numba import njit",
        "from numpy import int64, uint64",
        f"@njit(nogil=True, cache=CACHE, {options})",
        f"def loop({', '.join(['bounds', 'slots', *arrays, *outputs])}):",
        *_indented(["for run in range(len(slots)):", *_indented(body)]),
    ]
    return "\n".join(lines) + "\n"


def _call(model: Model, values: dict[str, str]) -> str:
    return f"formula({', '.join(values[name] for name in model.formula_arguments)})"


def _rows(model: Model, layout: Layout, values: dict[str, str], status: str) -> list[str]:
    positions = {output.name: i + 1 for i, output in enumerate(model.outputs)}
    body = [f"result = {_call(model, values)}", f"out_status[i] = {status}"]
    body += [f"out_{name}[i] = result[{positions[name]}]" for name in layout.outputs]
    return ["for i in range(start, stop):", *_indented(body)]


def _fast_rows(model: Model, layout: Layout, values: dict[str, str]) -> list[str]:
    """Check the two corners of the run's bounding box, and then none of its rows."""
    varying = [argument for argument in layout.arguments if argument.passed is Passed.BY_ROW]
    lines = [f"min_{a.name} = max_{a.name} = {a.parts[0]}[start]" for a in varying]
    scan = [
        f"{end}_{a.name} = {end}({end}_{a.name}, {a.expression})"
        for a in varying
        for end in ("min", "max")
    ]
    lines += ["for i in range(start, stop):", *_indented(scan or ["pass"])]
    least, greatest = (
        _call(model, values | {a.name: f"{end}_{a.name}" for a in varying})
        for end in ("min", "max")
    )
    lines.append(f"if {least}[0] == 0 and {greatest}[0] == 0:")
    return lines + _indented([*_rows(model, layout, values, "0"), "continue"])


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
