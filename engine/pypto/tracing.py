"""Traces a PyPTO program: translates its entry into IR, for one set of argument shapes.

A lenient trace, which `check` uses, skips whatever depends on a missing argument instead of
raising an error. It yields diagnostics, but it cannot be run.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.cases.case_file import ArgumentHint
from tilewright.datasets.errors import InputError, warn
from tilewright.ir.diagnostics import Diagnostics, RuleViolation
from tilewright.ir.interpreter import last_uses
from tilewright.ir.ops import Op, Shape, Type, Value
from tilewright.numerics.formats import FLOAT32
from tilewright.pypto.alignment import DTYPE_NAMES, DTYPES
from tilewright.pypto.annotations import (
    TypeAnnotation,
    apply_annotation,
    convert_scalar,
    read_annotation,
)
from tilewright.pypto.arguments import as_shape
from tilewright.pypto.builder import TraceLimitError
from tilewright.pypto.expressions import CallFrame
from tilewright.pypto.source import KernelDefinition, SourceFile, default_arguments
from tilewright.pypto.statements import Tracer
from tilewright.pypto.values import SCALAR, TENSOR, TILE, UB, UNKNOWN, Ref, is_number

ASSUMED_SIZE = 128
"""The value that a lenient trace gives to a free size for which it has no other."""
MAX_LIVE_ELEMENTS = 1 << 29
"""The limit on the elements that are live at once, which bounds the memory of a run."""


@dataclass(frozen=True)
class ProgramTrace:
    """A program as a flat list of ops, with its interface and its diagnostics."""

    entry: KernelDefinition
    ops: list[Op]
    parameters: dict[str, Value]
    """The initial value of each tensor parameter."""
    scalars: dict[str, float]
    """The value of each scalar parameter."""
    inputs: list[str]
    """The tensor parameters that need data. The others start as zeros."""
    outputs: dict[str, Value]
    """The final value of each parameter that is an output, and of anything else returned."""
    spaces: dict[Value, str]
    """The memory space of each value. A value that is not listed is in global memory."""
    sizes: dict[str, int]
    """The integer constants, free names and scalars that the program uses."""
    diagnostics: Diagnostics


def trace_program(
    source: SourceFile,
    entry: KernelDefinition,
    arguments: Mapping[str, ArgumentHint],
    sizes: Mapping[str, Any],
    is_lenient: bool = False,
) -> ProgramTrace:
    """Return the trace of `entry`.

    `arguments` holds what is known about each parameter. `sizes` gives values to free names and
    scalar parameters, and overrides the file's constants.
    """
    try:
        trace = _EntryTracer(source, entry, arguments, sizes, is_lenient).trace()
    except RecursionError:
        raise InputError(f"{source.file}: an expression is nested too deeply to read") from None
    _check_live_elements(trace, source.file)
    return trace


def _check_live_elements(trace: ProgramTrace, file: str) -> None:
    live = sum(value.type.size for value in trace.parameters.values())
    dead_values = last_uses(trace.ops, list(trace.outputs.values()))
    for op, dead in zip(trace.ops, dead_values, strict=True):
        live += op.type.size
        if live > MAX_LIVE_ELEMENTS:
            raise TraceLimitError(
                f"{file}:{op.location}: {live:,} elements are in use at once here, "
                f"but the limit is {MAX_LIVE_ELEMENTS:,}"
            )
        # A parameter has no origin, and its memory is never freed.
        live -= sum(value.type.size for value in dead if value.origin)


class _EntryTracer:
    """The state of one trace. It binds the entry's parameters, runs it and collects its outputs."""

    def __init__(
        self,
        source: SourceFile,
        entry: KernelDefinition,
        arguments: Mapping[str, ArgumentHint],
        sizes: Mapping[str, Any],
        is_lenient: bool,
    ) -> None:
        self._entry = entry
        self._arguments = arguments
        self._is_lenient = is_lenient
        self._tracer = Tracer(source, sizes)
        self._builder = self._tracer.builder
        self._frame = CallFrame(entry, entry.scope)
        self._tensors: dict[str, Ref] = {}
        self._directions: dict[str, str] = {}
        self._scalars: dict[str, float] = {}

    def trace(self) -> ProgramTrace:
        tracer = self._tracer
        for kernel in tracer.source.reachable_from(self._entry):
            tracer.report_unsupported(kernel)

        free_sizes = self._bind_free_sizes()
        for parameter in self._entry.parameters:
            self._frame.variables[parameter.arg] = UNKNOWN
            with tracer.reporting_at(parameter):
                self._frame.variables[parameter.arg] = self._bind_parameter(parameter)
        parameters = {name: ref.storage.value for name, ref in self._tensors.items()}

        result = tracer.run(self._frame)
        outputs = self._collect_outputs(result, parameters)
        sizes = {name: value for name, value in tracer.used_constants.items() if type(value) is int}
        return ProgramTrace(
            entry=self._entry,
            ops=self._builder.ops,
            parameters=parameters,
            scalars=self._scalars,
            inputs=[name for name in self._tensors if self._needs_data(name)],
            outputs=outputs,
            spaces=self._builder.spaces,
            sizes=sizes | free_sizes,
            diagnostics=Diagnostics.of(self._builder.diagnostics.values()),
        )

    def _bind_free_sizes(self) -> dict[str, int]:
        """Take the free names in the entry's annotations from the arguments' shapes.

        The values hold in every function of the file, and are also returned.
        """
        tracer = self._tracer
        free_names = []
        bound: dict[str, int] = {}
        for parameter in self._entry.parameters:
            with tracer.reporting_at(parameter):
                annotated = read_annotation(tracer, parameter.annotation, self._frame).shape or ()
                actual = self._arguments.get(parameter.arg, ArgumentHint()).shape or ()
                free_names += [extent for extent in annotated if isinstance(extent, str)]
                for extent, size in zip(annotated, actual, strict=False):
                    if isinstance(extent, str) and isinstance(size, int):
                        bound[extent] = tracer.sizes.setdefault(extent, size)

        missing = [name for name in dict.fromkeys(free_names) if name not in bound]
        if missing:
            problem = f"{tracer.source.file}: the file gives no value to {', '.join(missing)}"
            settings = " ".join(f"{name}={ASSUMED_SIZE}" for name in missing)
            if not self._is_lenient:
                raise InputError(f"{problem}; pass a value for each, as in {settings}")
            warn(f"{problem}, so the sizes are taken as {settings}.")
            tracer.sizes |= dict.fromkeys(missing, ASSUMED_SIZE)
        return bound

    def _bind_parameter(self, parameter: ast.arg) -> Any:
        annotation = read_annotation(self._tracer, parameter.annotation, self._frame)
        argument = self._arguments.get(parameter.arg, ArgumentHint())
        if annotation.kind == SCALAR or (annotation.kind is None and argument.shape is None):
            return self._bind_scalar(parameter.arg, annotation, argument)
        return self._bind_tensor(parameter.arg, annotation, argument)

    def _bind_scalar(self, name: str, annotation: TypeAnnotation, argument: ArgumentHint) -> Any:
        number = self._tracer.sizes.get(name, argument.number)
        defaults = default_arguments(self._entry.node)
        if number is None and name in defaults:
            number = self._tracer.evaluate(defaults[name], self._frame)
        if number is None or not is_number(number):
            if self._is_lenient:
                return UNKNOWN
            raise self._builder.input_error(
                f"the scalar parameter {name} needs a value; pass one, as in {name}=1"
            )

        value = convert_scalar(number, annotation.element)
        self._scalars[name] = value
        self._tracer.used_constants[name] = value
        return value

    def _bind_tensor(self, name: str, annotation: TypeAnnotation, argument: ArgumentHint) -> Any:
        builder = self._builder
        shape = self._parameter_shape(annotation, argument)
        element = annotation.element or argument.element
        if (shape is None or element is None) and not self._is_lenient:
            raise builder.input_error(
                f"the parameter {name} needs a shape and a dtype; "
                f"pass an array for it, or a setting such as {name}=fp32[32,64]"
            )
        if element is not None and element not in DTYPE_NAMES:
            raise builder.input_error(
                f"the parameter {name} is {element}, but PyPTO's dtypes are {', '.join(DTYPES)}"
            )

        value = builder.new_value(Type(element or FLOAT32, shape or (1,)), name)
        if annotation.kind == TILE:
            builder.spaces[value] = UB
        ref = builder.new_ref(annotation.kind or TENSOR, value)
        self._tensors[name] = ref
        self._directions[name] = annotation.direction
        if shape is None:
            ref.storage.is_shape_unknown = True
            warn(
                f"{builder.file}: the parameter {name} has no shape, so whatever depends on it "
                f"is not checked. Pass one, as in {name}=fp32[32,64]."
            )

        builder.check_aligned(value.type.shape, value.type.element, "warning")
        try:
            return apply_annotation(annotation, ref, f"the parameter {name}", self._frame)
        except RuleViolation as violation:
            # The caller's argument is at fault and not the program, so this is no diagnostic.
            raise builder.input_error(violation.message) from None

    def _parameter_shape(self, annotation: TypeAnnotation, argument: ArgumentHint) -> Shape | None:
        """Return the annotation's shape if that is complete, and otherwise the argument's."""
        annotated = annotation.shape
        if annotated is not None and all(isinstance(extent, int) for extent in annotated):
            return as_shape(annotated)
        if argument.shape is None:
            return None

        # A setting such as x=fp16[ROWS,64] may name the program's constants.
        extents = [
            self._tracer.evaluate(ast.Name(extent), self._frame)
            if isinstance(extent, str)
            else extent
            for extent in argument.shape
        ]
        return as_shape(extents)

    def _is_output(self, name: str) -> bool:
        return self._directions[name] != "In" or self._tensors[name].storage.is_written

    def _needs_data(self, name: str) -> bool:
        """Return whether a tensor parameter is an input. One that is only written is not."""
        direction = self._directions[name]
        if direction != "In":
            return direction == "InOut"
        storage = self._tensors[name].storage
        return storage.is_read or not storage.is_written

    def _collect_outputs(self, result: Any, parameters: Mapping[str, Value]) -> dict[str, Value]:
        """Return the output parameters, followed by anything else that the entry returns."""
        builder = self._builder
        outputs = {
            name: builder.reshape(ref.storage.value, parameters[name].type.shape)
            for name, ref in self._tensors.items()
            if self._is_output(name)
        }

        output_storages = [self._tensors[name].storage for name in outputs]
        returned = result if isinstance(result, tuple) else (result,)
        extra_results = [
            ref
            for ref in returned
            if isinstance(ref, Ref)
            and ref.storage not in output_storages
            and not ref.storage.is_shape_unknown
        ]
        with self._tracer.reporting_at(self._entry.node.body[-1], "return"):
            # The stores of these results are costed as part of the last kernel.
            builder.kernel = builder.ops[-1].attrs["kernel"] if builder.ops else 0
            for index, ref in enumerate(extra_results):
                name = "result" if len(extra_results) == 1 else f"result_{index}"
                if name in parameters:
                    name += "_"
                outputs[name] = builder.store_result(ref)
        return outputs
