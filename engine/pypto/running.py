"""Running a trace, with or without its tolerances and intermediate values."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, notice
from tilewright.golden import inputs
from tilewright.golden.program import Supply
from tilewright.golden.tensors import Slot
from tilewright.programs.diagnostics import Log
from tilewright.programs.ir import MAX_ELEMENTS, Op
from tilewright.programs.operation import Settings, moved
from tilewright.programs.straight import Straight, note_domain
from tilewright.pypto.tracing import Trace

MAX_INTERMEDIATES = 10_000


def require_runnable(found: Trace) -> None:
    """A misaligned program still has a meaning."""
    errors = found.findings.errors
    if stopping := [error for error in errors if error.rule != "align"]:
        more = f" ({len(stopping) - 1} more: run `tilewright check`)" * (len(stopping) > 1)
        raise InputError(stopping[0].headline + more)
    for error in errors:
        notice(error.headline)


class Runner:
    """A trace that is ready to run again and again."""

    def __init__(self, found: Trace, file: str) -> None:
        require_runnable(found)
        if not found.outputs:
            raise InputError(f"{file}: {found.kernel.name} writes no tensor and returns none")
        self.trace, self.log = found, Log(file)
        self.slots = {n: Slot(n, *value.type[:2]) for n, value in found.parameters.items()}
        self.outputs = [Slot(name, *value.type[:2]) for name, value in found.outputs.items()]
        self.names = {*self.slots, *found.scalars, *found.outputs}

    def machine(self, rule: str | None, log: Log, ops: list[Op] | None = None) -> Straight:
        values = list(self.trace.parameters.values()), list(self.trace.outputs.values())
        return Straight(self.trace.ops if ops is None else ops, *values, Settings(rule), log)

    @cached_property
    def plain(self) -> Straight:
        return self.machine(None, self.log)

    def arrays(self, supply: Supply) -> dict[str, Array]:
        """Of the tensors that are given or need data."""
        supply.check_names(self.names)
        found = {}
        for name, slot in self.slots.items():
            if name in supply.arrays:
                found[name] = slot.read(supply.arrays[name], supply.label_of(name))
            elif name in self.trace.inputs:
                settings = slot.format, supply.profile, supply.threads
                found[name] = inputs.seeded(supply.seed_for(slot), name, slot.shape, *settings)
        return found

    def start(self, arrays: Mapping[str, Array]) -> list[Array]:
        return [
            arrays[name][None]
            if name in arrays
            else np.zeros((1,) * (len(slot.shape) + 1), slot.format.carrier)
            for name, slot in self.slots.items()
        ]


def named_values(runner: Runner) -> dict[Op, str]:
    """Each is named after its variable, or its call and line. Later ones of a name are numbered."""
    ops = [
        op
        for op in runner.trace.ops
        if op.type.shape
        and op.name != "insert"
        and not (op.name == "constant" and op.attrs.get("is_free"))
    ]
    if len(ops) > MAX_INTERMEDIATES or sum(op.type.size for op in ops) > MAX_ELEMENTS:
        limits = f"{MAX_INTERMEDIATES:,} values or {MAX_ELEMENTS:,} elements"
        raise InputError(f"the intermediates are past the limit of {limits}")
    seen, names = Counter(runner.names), {}
    for op in ops:
        name = op.result.name or f"{op.spelling.rpartition('.')[2] or op.name}@{op.location.line}"
        seen[name] += 1
        names[op] = name if seen[name] == 1 else f"{name}.{seen[name]}"
    return names


def observed(
    runner: Runner, arrays: Mapping[str, Array], rule: str, names: Mapping[Op, str], log: Log
) -> list[Any]:
    """The outputs, and then the named values."""
    kept = []

    def observe(op: Op, result: Any, operands: list[Any]) -> None:
        note_domain(log, op, operands)
        if op in names:
            kept.append(moved(result, np.copy))

    return [*runner.machine(rule, log)(runner.start(arrays), observe), *kept]
