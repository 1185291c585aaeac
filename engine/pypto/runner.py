"""Runs a traced PyPTO program, with or without tolerances and intermediate values."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.cases import inputs
from tilewright.cases.expected import materialize
from tilewright.cases.program import InputSource
from tilewright.cases.tensors import TensorSpec
from tilewright.core.text_layout import plural
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.ir.diagnostics import ProgramFailure, WarningLog
from tilewright.ir.interpreter import Interpreter, remove_dead_ops, warn_outside_domain
from tilewright.ir.operation import RunSettings, interval_of, rearrange
from tilewright.ir.ops import MAX_ELEMENTS, Op, Type, Value
from tilewright.numerics import codec
from tilewright.pypto.batching import batch_iterations
from tilewright.pypto.direct_access import access_directly, fuse_casts_with_stores
from tilewright.pypto.tracing import ProgramTrace
from tilewright.runtime.collector import pause_garbage_collection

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


def parameter_array(data: InputSource, name: str, value_type: Type, is_input: bool) -> Array | None:
    """Return the initial array of a parameter, or None if it is an input that `data` lacks."""
    spec = TensorSpec(name, value_type.element, value_type.shape)
    if name in data.arrays or (is_input and data.seed is not None):
        return read_input(data, spec)
    return None if is_input else np.zeros(spec.shape, spec.format.compute_dtype)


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

    def holds_for(self, input_source: InputSource) -> bool:
        """Return whether these inputs have the values that the trace depends on."""
        for name, traced in self._arrays_read.items():
            spec = self.parameter_specs[name]
            array = parameter_array(
                input_source, name, Type(spec.format, spec.shape), name in self.trace.inputs
            )
            if array is None or not np.array_equal(array, traced, equal_nan=True):
                return False
        return True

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
    @pause_garbage_collection()
    def _plain(self) -> tuple[Interpreter, set[Value]]:
        """The interpreter that computes values only, and the values that it holds as codes."""
        trace = self.trace
        values = [*trace.parameters.values(), *(op.result for op in trace.ops[-1:])]
        value_count = max((value.number for value in values), default=0) + 1
        ops = batch_iterations(trace.ops, trace.parallel_loops, value_count)
        live_ops = remove_dead_ops(ops, list(trace.outputs.values()))
        ops, encoded = access_directly(live_ops, trace.parameters.values())
        ops = fuse_casts_with_stores(ops, trace.outputs.values())
        return self.interpreter(None, self.log, ops), encoded

    def run_values(self, input_source: InputSource) -> dict[str, Array]:
        """Return the outputs in their own dtypes. They share no memory with anything else."""
        interpreter, encoded = self._plain
        input_source.check_names(self._interface_names)
        arguments = [
            self._argument(input_source, self.parameter_specs[name], value in encoded)
            for name, value in self.trace.parameters.items()
        ]
        results = interpreter(arguments)
        self.log.flush()

        outputs = {}
        buffers = set(map(_buffer_id, arguments))
        for spec, result in zip(self.output_specs, results, strict=True):
            array = materialize(result, spec)
            if self.trace.outputs[spec.name] in encoded:
                array = array.view(spec.format.dtype)
            else:
                array = codec.to_user_dtype(array, spec.format)
            is_shared = not array.flags.writeable or _buffer_id(array) in buffers
            outputs[spec.name] = array.copy() if is_shared else array
            buffers.add(_buffer_id(array))
        return outputs

    def _argument(self, input_source: InputSource, spec: TensorSpec, is_encoded: bool) -> Array:
        given = input_source.arrays.get(spec.name)
        is_exact = type(given) is np.ndarray and (given.shape, given.dtype) == (
            spec.shape,
            spec.format.dtype,
        )
        if is_encoded and is_exact:
            return np.asarray(given).view(spec.format.code_dtype)[None]
        is_read = spec.name in input_source.arrays or spec.name in self.trace.inputs
        values = read_input(input_source, spec)[None] if is_read else _zeros(spec)
        return codec.codes_of(values, spec.format) if is_encoded else values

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
        specs = self.parameter_specs.items()
        return [arrays[name][None] if name in arrays else _zeros(spec) for name, spec in specs]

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


def _zeros(spec: TensorSpec) -> Array:
    """Return one zero, which the interpreter broadcasts to the parameter's shape."""
    return np.zeros((1,) * (len(spec.shape) + 1), spec.format.compute_dtype)


def _buffer_id(array: Any) -> int:
    """Return a number that is the same for all arrays that are views of one buffer."""
    while hasattr(getattr(array, "base", None), "base"):
        array = array.base
    return id(array)


def _is_intermediate(op: Op) -> bool:
    """Return whether `op` gives a tile or a tensor, other than by writing to it or creating it."""
    is_creation = op.name == "constant" and op.attrs.get("is_free")
    return bool(op.type.shape) and op.name not in ("insert", "undefined") and not is_creation
