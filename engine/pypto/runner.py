"""Runs a traced PyPTO program, with or without tolerances and intermediate values."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.cases import inputs
from tilewright.cases.program import InputSource
from tilewright.cases.tensors import TensorSpec
from tilewright.core.text_layout import plural
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.ir.diagnostics import ProgramFailure, WarningLog
from tilewright.ir.interpreter import Interpreter, warn_outside_domain
from tilewright.ir.operation import RunSettings, interval_of, rearrange
from tilewright.ir.ops import MAX_ELEMENTS, Op, Value
from tilewright.pypto.tracing import ProgramTrace

MAX_INTERMEDIATES = 10_000
_UNDECIDED_SCALAR = (
    "a scalar depends on a rounding, a tie or an undefined element, and the tolerance does not "
    "cover what a device does with another value"
)


class ProgramLog(WarningLog):
    """The warnings of a run, which name the file that each op came from."""

    def location_text(self, op: Op) -> str:
        return op.location.source or super().location_text(op)


def advice_on_inputs(names: Sequence[str]) -> str:
    """Return what to add to the message of an index that comes from these inputs."""
    listed = ", ".join(names)
    return f"; this depends on {listed}, so give values that are legal as indices" if names else ""


def require_runnable(trace: ProgramTrace) -> None:
    """Raise the first error of a trace. Misalignment only warns, since it changes no value."""
    errors = trace.diagnostics.errors
    fatal = [error for error in errors if error.rule != "align"]
    integer_inputs = [name for name, x in trace.arrays_read.items() if x.dtype.kind in "iu"]
    if fatal and fatal[0].rule == "bounds" and integer_inputs:
        raise ProgramFailure(fatal[0].headline + advice_on_inputs(integer_inputs))
    if len(fatal) == 1:
        raise InputError(fatal[0].headline)
    if fatal:
        others = plural(len(fatal) - 1, "more error")
        raise InputError(f"{fatal[0].headline} (run `tilewright check` to see {others})")
    for error in errors:
        warn(error.headline)
    for warning in trace.diagnostics.warnings:
        if warning.rule in ("race", "bounds"):
            warn(warning.headline)


def read_input(input_source: InputSource, spec: TensorSpec) -> Array:
    """Return the array that the caller supplies for a parameter, or else a seeded one."""
    name = spec.name
    if name in input_source.arrays:
        return spec.read(input_source.arrays[name], input_source.label_of(name))
    seed = input_source.seed_for(spec)
    return inputs.random_values(
        seed, name, spec.shape, spec.format, input_source.profile, input_source.threads
    )


def tensor_spec(name: str, value: Value) -> TensorSpec:
    return TensorSpec(name, value.type.element, value.type.shape)


class TraceRunner:
    """A trace that has been checked, and can be run on any number of inputs."""

    def __init__(self, trace: ProgramTrace, file: str) -> None:
        require_runnable(trace)
        if not trace.outputs:
            raise InputError(
                f"{file}: {trace.entry.name} has no output, since it writes no tensor and "
                "returns none"
            )
        self.trace = trace
        self.log = ProgramLog(file)
        self._arrays_read = {name: array.copy() for name, array in trace.arrays_read.items()}
        self.parameter_specs = {
            name: tensor_spec(name, value) for name, value in trace.parameters.items()
        }
        self.output_specs = [tensor_spec(name, value) for name, value in trace.outputs.items()]
        self._interface_names = {*trace.parameters, *trace.scalars, *trace.outputs}

    def holds_for(self, arrays: Mapping[str, Array]) -> bool:
        """Return whether these inputs have the values that the trace depends on."""
        return all(
            np.array_equal(arrays[name], traced, equal_nan=True)
            if name in arrays
            else not traced.any()
            for name, traced in self._arrays_read.items()
        )

    def interpreter(
        self, rule: str | None, log: WarningLog, ops: list[Op] | None = None
    ) -> Interpreter:
        """Return an interpreter for the trace, or for `ops` in place of the trace's own.

        It derives tolerances under the summation `rule`, or none if that is None.
        """
        parameters = list(self.trace.parameters.values())
        outputs = list(self.trace.outputs.values())
        if ops is None:
            ops = self.trace.ops
        return Interpreter(ops, parameters, outputs, RunSettings(rule), log)

    @cached_property
    def plain_interpreter(self) -> Interpreter:
        """The interpreter that computes values only. It writes its warnings to `log`."""
        return self.interpreter(None, self.log)

    def read_inputs(self, input_source: InputSource) -> dict[str, Array]:
        """Return the arrays that the caller supplies, and seeded ones for the other inputs."""
        input_source.check_names(self._interface_names)
        arrays = {}
        for name, spec in self.parameter_specs.items():
            if name in input_source.arrays or name in self.trace.inputs:
                arrays[name] = read_input(input_source, spec)
        return arrays

    def unwritten(self, spec: TensorSpec) -> Array | None:
        """Return a mask of the elements of an output that nothing writes, if there are any."""
        if spec.name not in self.trace.written:
            return None
        mask = np.ones(math.prod(spec.shape), bool)
        for start, frame, offset, extents in self.trace.written[spec.name]:
            box = tuple(slice(first, first + n) for first, n in zip(offset, extents, strict=True))
            mask[start : start + math.prod(frame)].reshape(frame)[box] = False
        return mask.reshape(spec.shape) if mask.any() else None

    def initial_values(self, arrays: Mapping[str, Array]) -> list[Array]:
        """Return an interpreter's arguments: each parameter with a leading axis, or else zeros."""
        values = []
        for name, spec in self.parameter_specs.items():
            if name in arrays:
                values.append(arrays[name][None])
            else:
                # The interpreter broadcasts an axis of length 1, so one zero is enough.
                values.append(np.zeros((1,) * (len(spec.shape) + 1), spec.format.compute_dtype))
        return values

    def name_intermediates(self) -> dict[Op, str]:
        """Return a unique name for each op whose result counts as an intermediate value.

        The name is that of the variable, or else is like `exp@16`, after the call and its line.
        Repeats are numbered, as in `total.2`.
        """
        ops = list(filter(_is_intermediate, self.trace.ops))
        elements = sum(op.type.size for op in ops)
        if len(ops) > MAX_INTERMEDIATES or elements > MAX_ELEMENTS:
            raise InputError(
                f"the program has {len(ops):,} intermediate values of {elements:,} elements in "
                f"all, but the limit is {MAX_INTERMEDIATES:,} values and {MAX_ELEMENTS:,} elements"
            )

        uses = Counter(self._interface_names)
        names = {}
        for op in ops:
            operation = op.spelling.rpartition(".")[2] or op.name
            name = op.result.name or f"{operation}@{op.location.line}"
            uses[name] += 1
            names[op] = name if uses[name] == 1 else f"{name}.{uses[name]}"
        return names

    def run_with_tolerances(
        self,
        arrays: Mapping[str, Array],
        rule: str,
        intermediates: Mapping[Op, str],
        log: WarningLog,
    ) -> list[Any]:
        """Return the outputs with their bounds, followed by the results of `intermediates`."""
        intermediate_values = []

        def observe(op: Op, result: Any, operands: list[Any]) -> None:
            warn_outside_domain(log, op, operands)
            if op.attrs.get("decides_trace") and interval_of(result).inexact.any():
                log.add(op, "undecided", _UNDECIDED_SCALAR, 1)
            if op in intermediates:
                # A later op may overwrite the array in place.
                intermediate_values.append(rearrange(result, np.copy))

        outputs = self.interpreter(rule, log)(self.initial_values(arrays), observe)
        return [*outputs, *intermediate_values]


def _is_intermediate(op: Op) -> bool:
    """Return whether `op` gives a tile or a tensor, other than by writing to it or creating it."""
    is_creation = op.name == "constant" and op.attrs.get("is_free")
    return bool(op.type.shape) and op.name not in ("insert", "undefined") and not is_creation
