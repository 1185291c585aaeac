"""The source text of a model's scalar loop, which costs one row at a time and checks each.

The loop visits *runs*: stretches of rows that share a chip, a dtype and their hardware. Parameters
are read once a run and inputs once a row. Outputs that are not stored are never computed, and the
compiler folds in whatever the layout fixes, such as the rank of a shape.
"""

from dataclasses import dataclass
from enum import Enum

from tilewright.cost.codegen.source import (
    cpu_program,
    functions_of,
    indented,
    label_check,
    result_field,
    type_check,
)
from tilewright.models.declaration import Model, arguments_of
from tilewright.runtime.loop_source import CPU_DECORATOR, LoopSource
from tilewright.runtime.machine_code import Effort

_PREFETCHED_STREAMS = 8


class Passed(Enum):
    """How an argument reaches the loop, as the expression that reads it."""

    BY_ROW = "{0}[i]"
    BY_RUN = "{0}[run]"
    BY_SLOT = "{0}[uint64(slots[run])]"
    RAGGED = "window({0}, {1}[i], {1}[i + uint64(1)])"
    EXTENTS = "a tuple of arrays, each read by row, and of constants"
    CONSTANT = "a literal"


@dataclass(frozen=True)
class LoopArgument:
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
class LoopSignature:
    """All that the text of a loop depends on, besides the model."""

    arguments: tuple[LoopArgument, ...]
    arrays: int
    outputs: tuple[str, ...]


def scalar_program(model: Model, layout: LoopSignature, effort: Effort) -> LoopSource:
    arrays = [f"a{i}" for i in range(layout.arrays)]
    outputs = [f"out_{name}" for name in ("status", *layout.outputs)]
    once = [a for a in layout.arguments if a.passed in (Passed.BY_RUN, Passed.BY_SLOT)]
    values = {a.name: f"the_{a.name}" if a in once else a.expression for a in layout.arguments}
    values |= {name: f"the_{name}" for name in model.stages}

    body = ["start, stop = uint64(bounds[run]), uint64(bounds[run + 1])"]
    body += [f"the_{argument.name} = {argument.expression}" for argument in once]
    body += _stages(model, layout, values, by_row=False)
    ahead = _prefetches(layout) if effort is Effort.FULL else []
    body += ["for i in range(start, stop):", *indented([*ahead, *_row(model, layout, values)])]
    lines = [
        CPU_DECORATOR,
        f"def loop({', '.join(['fault', 'bounds', 'slots', *arrays, *outputs])}):",
        *indented(["for run in range(len(slots)):", *indented(body)]),
    ]
    return cpu_program(f"{model.name} kernel", lines, functions_of(model), effort)


def _prefetches(layout: LoopSignature) -> list[str]:
    """A processor prefetches only a few streams by itself, and each output is one.

    The distances differ, so that the columns do not all reach a new cache line in the same row.
    """
    if len(layout.outputs) <= _PREFETCHED_STREAMS:
        return []
    return [
        f"prefetch(out_{name}, int64(i) + {16 + number % 8})"
        for number, name in enumerate(layout.outputs)
    ]


def _stages(model: Model, layout: LoopSignature, values: dict[str, str], by_row: bool) -> list[str]:
    """The stages that run for each row, or else those that run once a run."""
    steady = (Passed.BY_RUN, Passed.BY_SLOT, Passed.CONSTANT)
    varying = {argument.name for argument in layout.arguments if argument.passed not in steady}
    lines = []
    for name in model.formula_needs:
        stage = model.stages.get(name)
        if stage and by_row == bool(varying.intersection(model.needs([stage]))):
            arguments = ", ".join(values[argument] for argument in arguments_of(stage))
            lines.append(f"the_{name} = derive_{name}({arguments})")
    return lines


def _row(model: Model, layout: LoopSignature, values: dict[str, str]) -> list[str]:
    arguments = ", ".join(values[name] for name in model.formula_arguments)
    status = result_field(model, "status")
    lines = [*_stages(model, layout, values, by_row=True), f"result = formula({arguments})"]
    lines += [type_check(model), *label_check(model, "status"), f"out_status[i] = {status}"]

    # A refused row is stored apart, so that the usual path does not carry its zeros along.
    refused, accepted = [], []
    for name in layout.outputs:
        value = result_field(model, name)
        accepted += [*label_check(model, name), f"out_{name}[i] = {value}"]
        refused.append(f"out_{name}[i] = {value if model.results[name].despite else 0}")
    return [*lines, f"if {status}:", *indented([*refused, "continue"]), *accepted]
