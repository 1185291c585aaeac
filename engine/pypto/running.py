"""Running a trace, with or without its tolerances and intermediate values."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.cases import inputs
from tilewright.cases.program import InputSource
from tilewright.cases.tensors import TensorSpec
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.ir.diagnostics import Log
from tilewright.ir.interpreter import Interpreter, note_domain
from tilewright.ir.operation import Settings, moved
from tilewright.ir.ops import MAX_ELEMENTS, Op
from tilewright.pypto.tracing import ProgramTrace

MAX_INTERMEDIATES = 10_000


def require_runnable(found: ProgramTrace) -> None:
    """A misaligned program still has a meaning."""
    errors = found.findings.errors
    if stopping := [error for error in errors if error.rule != "align"]:
        more = f" ({len(stopping) - 1} more: run `tilewright check`)" * (len(stopping) > 1)
        raise InputError(stopping[0].headline + more)
    for error in errors:
        warn(error.headline)


class Runner:
    """A trace that is ready to run again and again."""

    def __init__(self, found: ProgramTrace, file: str) -> None:
        require_runnable(found)
        if not found.outputs:
            raise InputError(f"{file}: {found.kernel.name} writes no tensor and returns none")
        self.trace, self.log = found, Log(file)
        self.specs = {n: TensorSpec(n, *value.type[:2]) for n, value in found.parameters.items()}
        self.outputs = [TensorSpec(name, *value.type[:2]) for name, value in found.outputs.items()]
        self.names = {*self.specs, *found.scalars, *found.outputs}

    def machine(self, rule: str | None, log: Log, ops: list[Op] | None = None) -> Interpreter:
        values = list(self.trace.parameters.values()), list(self.trace.outputs.values())
        return Interpreter(self.trace.ops if ops is None else ops, *values, Settings(rule), log)

    @cached_property
    def plain(self) -> Interpreter:
        return self.machine(None, self.log)

    def arrays(self, input_source: InputSource) -> dict[str, Array]:
        """Of the tensors that are given or need data."""
        input_source.check_names(self.names)
        found = {}
        for name, spec in self.specs.items():
            if name in input_source.arrays:
                found[name] = spec.read(input_source.arrays[name], input_source.label_of(name))
            elif name in self.trace.inputs:
                settings = spec.format, input_source.profile, input_source.threads
                found[name] = inputs.seeded(
                    input_source.seed_for(spec), name, spec.shape, *settings
                )
        return found

    def start(self, arrays: Mapping[str, Array]) -> list[Array]:
        return [
            arrays[name][None]
            if name in arrays
            else np.zeros((1,) * (len(spec.shape) + 1), spec.format.compute_dtype)
            for name, spec in self.specs.items()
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
