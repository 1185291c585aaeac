"""Traces a PyPTO program: translates its entry into IR, for one set of argument shapes.

If the program reads scalars from its tensors, the trace holds only for their values as well. A
lenient trace, which `check` uses, skips whatever depends on a missing argument instead of raising
an error. It yields diagnostics, but it cannot be run.
"""

import ast
import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tilewright.cases.case_file import ArgumentHint
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, warn
from tilewright.ir.diagnostics import Diagnostics, RuleViolation
from tilewright.ir.interpreter import last_uses
from tilewright.ir.ops import Op, Shape, Type, Value
from tilewright.numerics.formats import FLOAT32, INT64
from tilewright.pypto.alignment import DTYPE_NAMES, DTYPES
from tilewright.pypto.annotations import TypeAnnotation, apply_annotation, read_annotation
from tilewright.pypto.arguments import as_shape
from tilewright.pypto.bindings import LATEST, default_arguments
from tilewright.pypto.builder import OpBuilder, TraceLimitError
from tilewright.pypto.frames import CallFrame
from tilewright.pypto.loops import FULL_CHECK_STEPS
from tilewright.pypto.scalars import runtime_scalar
from tilewright.pypto.source import KernelDefinition, SourceFile, dotted_name
from tilewright.pypto.statements import Tracer
from tilewright.pypto.values import (
    GLOBAL,
    SCALAR,
    TENSOR,
    TILE,
    UB,
    UNKNOWN,
    CannotCheck,
    DynamicSize,
    Ref,
    Region,
    Storage,
    Symbol,
    Unsure,
    is_number,
)
from tilewright.runtime.collector import pause_garbage_collection

ASSUMED_SIZE = 128
"""The value that a lenient trace gives to a free size for which it has no other."""
MAX_LIVE_ELEMENTS = 1 << 29
"""The limit on the elements that are live at once, which bounds the memory of a run."""

InputReader = Callable[[str, Type, bool], Array | None]
"""Returns a parameter's array, or None. It takes the name, the type and whether it is an input."""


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
    constants: Collection[str]
    """The names of all the constants and their fields that the program uses, of any type."""
    diagnostics: Diagnostics
    parallel_loops: list[list[int]]
    """Where the iterations of each parallel loop start among the ops, and where it ends."""
    arrays_read: dict[str, Array]
    """The parameters whose values the trace depends on."""
    written: dict[str, list[Region]]
    """The regions that are written, of each output that starts with no defined contents."""


def trace_program(
    source: SourceFile,
    entry: KernelDefinition,
    arguments: Mapping[str, ArgumentHint],
    sizes: Mapping[str, Any],
    is_lenient: bool = False,
    read_input: InputReader | None = None,
) -> ProgramTrace:
    """Return the trace of `entry`.

    `arguments` holds what is known about each parameter. `sizes` gives values to free names and
    scalar parameters, and overrides the file's constants.
    """
    try:
        with pause_garbage_collection():
            trace = _EntryTracer(source, entry, arguments, sizes, is_lenient, read_input).trace()
    except RecursionError:
        raise InputError(f"{source.file}: an expression is nested too deeply to read") from None
    if not is_lenient:
        _check_live_elements(trace, source.file)
    return trace


def is_reached(source: SourceFile, kernel: KernelDefinition, sizes: Mapping[str, Any]) -> bool:
    """Return whether a kernel is the definition of its name that Python would end up with."""
    names = Tracer(source, sizes, OpBuilder(source.file)).names
    candidates = kernel.scope.candidates(kernel.node.name, LATEST)
    with contextlib.suppress(RuleViolation, CannotCheck, ArithmeticError, TypeError, LookupError):
        chosen = next(filter(names.is_reached, candidates), None)
        return kernel.owner is not None or (chosen is not None and chosen.node is kernel.node)
    return True


def _check_live_elements(trace: ProgramTrace, file: str) -> None:
    live = sum(value.type.size for value in trace.parameters.values())
    dead_values = last_uses(trace.ops, list(trace.outputs.values()))
    for op, dead in zip(trace.ops, dead_values, strict=True):
        live += 0 if op.name == "reshape" else op.type.size
        if live > MAX_LIVE_ELEMENTS:
            raise TraceLimitError(
                f"{file}:{op.location}: {live:,} elements are in use at once here, "
                f"but the limit is {MAX_LIVE_ELEMENTS:,}"
            )
        # A parameter has no origin, and its memory is never freed.
        live -= sum(
            value.type.size for value in dead if value.origin and value.origin.name != "reshape"
        )


class _EntryTracer:
    """The state of one trace. It binds the entry's parameters, runs it and collects its outputs."""

    def __init__(
        self,
        source: SourceFile,
        entry: KernelDefinition,
        arguments: Mapping[str, ArgumentHint],
        sizes: Mapping[str, Any],
        is_lenient: bool,
        read_input: InputReader | None,
    ) -> None:
        self._entry = entry
        self._arguments = arguments
        self._is_lenient = is_lenient
        self._read_input = read_input
        self._builder = OpBuilder(
            source.file, is_lenient, self._parameter_array if read_input else None
        )
        self._tracer = Tracer(source, sizes, self._builder)
        self._names = self._tracer.names
        self._frame = CallFrame(entry.scope, entry)
        self._parameters: dict[str, Value] = {}
        self._guessed_sizes: set[str] = set()
        self._annotated_sizes: dict[str, int] = {}
        """The extents of the axes that `bind_dynamic` frees, for lack of any other."""
        self._written: dict[str, list[Region]] = {}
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
            with tracer.reporting_at(parameter, self._frame):
                self._frame.variables[parameter.arg] = self._bind_parameter(parameter)
        parameters = self._parameters

        result = tracer.run(self._entry.node, self._frame)
        outputs = self._collect_outputs(result, parameters)
        sizes = {name: x for name, x in self._names.used_constants.items() if type(x) is int}
        self._check_assertions()
        if tracer.loops.has_skipped:
            warn(
                f"{tracer.source.file}: after {FULL_CHECK_STEPS:,} steps, not every iteration of "
                "each loop was checked. `golden` and `cost` check them all."
            )
        arrays_read = self._builder.data.arrays_read if self._builder.data else {}
        return ProgramTrace(
            arrays_read={value.name: array for value, array in arrays_read.items()},
            written=self._written,
            parallel_loops=self._builder.parallel_loops,
            entry=self._entry,
            ops=self._builder.ops,
            parameters=parameters,
            scalars=self._scalars,
            inputs=[name for name in self._tensors if self._needs_data(name)],
            outputs=outputs,
            spaces=self._builder.spaces,
            sizes=sizes | free_sizes,
            constants=set(self._names.used_constants),
            diagnostics=Diagnostics.of(self._builder.diagnostics.values()),
        )

    def _parameter_array(self, value: Value) -> Array | None:
        if self._read_input is None or self._parameters.get(value.name) is not value:
            return None
        return self._read_input(value.name, value.type, self._needs_data(value.name))

    def _check_assertions(self) -> None:
        """Report the `assert` and `raise` statements that fail around the constants in use.

        One that cannot be evaluated, say because it needs torch, is not an error.
        """
        builder = self._builder
        earlier = dict(builder.diagnostics)
        for check in [each for scope in self._names.used_scopes for each in scope.checks]:
            frame = CallFrame(check.scope, time=check.time)
            with self._tracer.reporting_at(check.node, frame):
                if isinstance(check.node, ast.stmt) and self._names.is_reached(check):
                    self._tracer.run_plain_statement(check.node, frame)
        failed = {key: each for key, each in builder.diagnostics.items() if each.rule == "assert"}
        builder.diagnostics = earlier | failed

    def _annotation(self, parameter: ast.arg) -> TypeAnnotation:
        """Return a parameter's annotation, with the axes that `bind_dynamic` declares free."""
        annotation = read_annotation(self._tracer, parameter.annotation, self._frame)
        shape = list(annotation.shape or ())
        for call in self._dynamic_bindings.get(parameter.arg, ()) if shape else ():
            axis, size = (self._tracer.evaluate_raw(node, self._frame) for node in call.args)
            if isinstance(size, DynamicSize) and not isinstance(shape[axis], DynamicSize):
                if isinstance(extent := shape[axis], int):
                    self._annotated_sizes.setdefault(size.name, extent)
                shape[axis] = size
        return annotation._replace(shape=tuple(shape)) if shape else annotation

    @cached_property
    def _dynamic_bindings(self) -> dict[str, list[ast.Call]]:
        """The entry's calls of `NAME.bind_dynamic`, by the name."""
        calls: dict[str, list[ast.Call]] = {}
        for node in self._entry.statements_and_calls:
            if isinstance(node, ast.Call) and dotted_name(node.func)[1:] == ["bind_dynamic"]:
                calls.setdefault(dotted_name(node.func)[0], []).append(node)
        return calls

    def _bind_free_sizes(self) -> dict[str, int]:
        """Take the free sizes in the entry's annotations from the arguments' shapes.

        The values hold in every function of the file, and are also returned.
        """
        sizes = self._names.sizes
        free_sizes: dict[str, Any] = {}
        for parameter in self._entry.parameters:
            with self._tracer.reporting_at(parameter, self._frame):
                actual = self._arguments.get(parameter.arg, ArgumentHint()).shape or ()
                for axis, extent in enumerate(self._annotation(parameter).shape or ()):
                    if isinstance(extent, str | DynamicSize):
                        name = getattr(extent, "name", str(extent))
                        free_sizes[name] = extent
                        if axis < len(actual) and isinstance(actual[axis], int):
                            sizes.setdefault(name, actual[axis])

        sizes |= self._annotated_sizes | sizes
        missing = [name for name in free_sizes if name not in sizes]
        if missing:
            problem = f"{self._builder.file}: the file gives no value to {', '.join(missing)}"
            settings = " ".join(f"{name}={ASSUMED_SIZE}" for name in missing)
            if not self._is_lenient:
                raise InputError(f"{problem}; pass a value for each, as in {settings}")
            warn(f"{problem}, so the sizes are taken as {settings}.")
            sizes |= dict.fromkeys(missing, ASSUMED_SIZE)
            self._guessed_sizes = {name for name in missing if free_sizes[name] != name}
        return {name: sizes[name] for name in free_sizes}

    def _bind_parameter(self, parameter: ast.arg) -> Any:
        annotation = self._annotation(parameter)
        argument = self._arguments.get(parameter.arg, ArgumentHint())
        if annotation.kind == SCALAR or (annotation.kind is None and argument.shape is None):
            return self._bind_scalar(parameter.arg, annotation, argument)
        return self._bind_tensor(parameter.arg, annotation, argument)

    def _bind_scalar(self, name: str, annotation: TypeAnnotation, argument: ArgumentHint) -> Any:
        number = self._names.sizes.get(name, argument.number)
        defaults = default_arguments(self._entry.node)
        if number is None and name in defaults:
            number = self._tracer.evaluate(defaults[name], self._frame)
        if number is None or not is_number(number):
            if self._is_lenient:
                return Symbol.new() if annotation.kind else UNKNOWN
            raise self._builder.input_error(
                f"the scalar parameter {name} needs a value; pass one, as in {name}=1"
            )

        scalar = runtime_scalar(number, annotation.element or INT64)
        if annotation.element is None and isinstance(number, float):
            scalar = number
        plain = float(scalar) if isinstance(scalar, float) else int(scalar)
        self._scalars[name] = plain
        self._names.used_constants[name] = plain
        return scalar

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
        dynamic = {
            i: x.name for i, x in enumerate(annotation.shape or ()) if isinstance(x, DynamicSize)
        }
        is_guessed = not self._guessed_sizes.isdisjoint(dynamic.values())
        ref = replace(
            ref,
            dynamic_axes=frozenset(dynamic),
            unsure=Unsure.SHAPE if is_guessed else Unsure.NOTHING,
        )
        self._parameters[name] = value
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
            return apply_annotation(builder, annotation, ref, f"the parameter {name}", self._frame)
        except RuleViolation as violation:
            # The caller's argument is at fault and not the program, so this is no diagnostic.
            raise builder.input_error(violation.message) from None

    def _parameter_shape(self, annotation: TypeAnnotation, argument: ArgumentHint) -> Shape | None:
        """Return the annotation's shape if that is complete, and otherwise the argument's."""
        if annotation.shape is not None:
            sizes = self._names.sizes
            annotated = [
                sizes[x.name] if isinstance(x, DynamicSize) else x for x in annotation.shape
            ]
            if all(isinstance(extent, int) for extent in annotated):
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
        storage = self._tensors[name].storage
        if direction != "In":
            return direction == "InOut" or storage.is_added_to
        return storage.is_read or not storage.is_written

    def _collect_outputs(self, result: Any, parameters: Mapping[str, Value]) -> dict[str, Value]:
        """Return the output parameters, followed by anything else that the entry returns."""
        builder = self._builder
        outputs = {
            name: builder.reshape(ref.storage.value, parameters[name].type.shape)
            for name, ref in self._tensors.items()
            if self._is_output(name)
        }

        for name in outputs:
            if not self._needs_data(name):
                self._note_written(name, self._tensors[name].storage)

        output_storages = [self._tensors[name].storage for name in outputs]
        returned = result if isinstance(result, tuple) else (result,)
        extra_results = [
            ref
            for ref in returned
            if isinstance(ref, Ref)
            and ref.storage not in output_storages
            and not ref.storage.is_shape_unknown
        ]
        with self._tracer.reporting_at(self._entry.node.body[-1], self._frame, "return"):
            # The stores of these results are costed as part of the last kernel.
            builder.kernel = builder.ops[-1].attrs["kernel"] if builder.ops else 0
            for index, ref in enumerate(extra_results):
                name = "result" if len(extra_results) == 1 else f"result_{index}"
                if name in parameters:
                    name += "_"
                outputs[name] = builder.store_result(ref)
                if ref.is_whole and ref.storage.starts_undefined and not ref.storage.is_added_to:
                    self._note_written(name, ref.storage)
                elif ref.valid != ref.shape:
                    self._written[name] = [Region(0, ref.shape, (0,) * len(ref.shape), ref.valid)]
        return outputs

    def _note_written(self, name: str, storage: Storage) -> None:
        if storage.space == GLOBAL:
            self._written[name] = list(storage.written)
