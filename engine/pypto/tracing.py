"""An entry, translated for one set of argument shapes."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tilewright.cases.case_file import Known
from tilewright.datasets.errors import InputError, warn
from tilewright.ir.diagnostics import Diagnostics, RuleViolation
from tilewright.ir.interpreter import last_uses
from tilewright.ir.ops import Op, Shape, Type, Value
from tilewright.numerics.formats import FLOAT32, Format
from tilewright.pypto.alignment import DTYPE_NAMES
from tilewright.pypto.annotations import SCALAR, Declared, as_scalar, declared, held_to
from tilewright.pypto.arguments import is_number, shape_of
from tilewright.pypto.builder import TENSOR, UB, UNKNOWN, Ref
from tilewright.pypto.expressions import CallFrame
from tilewright.pypto.source import KernelDefinition, SourceFile
from tilewright.pypto.statements import Tracer

ASSUMED_SIZE, MAX_LIVE_ELEMENTS = 128, 1 << 29


@dataclass(frozen=True)
class ProgramTrace:
    kernel: KernelDefinition
    ops: list[Op]
    parameters: dict[str, Value]
    """The tensors, as they come in."""
    scalars: dict[str, tuple[float, Format | None]]
    inputs: list[str]
    """Those tensors that need data. The others start as zeros."""
    outputs: dict[str, Value]
    spaces: dict[Value, str]
    sizes: dict[str, int]
    """The constants and free names that are whole numbers."""
    findings: Diagnostics


class _Entry:
    def __init__(
        self,
        source: SourceFile,
        kernel: KernelDefinition,
        known: Mapping[str, Known],
        sizes: Mapping[str, Any],
        is_lenient: bool,
    ) -> None:
        self._tracer, self._frame = Tracer(source, sizes), CallFrame(kernel, kernel.scope)
        self._known, self._is_lenient = known, is_lenient
        self._refs: dict[str, Ref] = {}
        self._directions: dict[str, str] = {}
        self._scalars: dict[str, tuple[float, Format | None]] = {}
        self._free: dict[str, int] = {}

    def trace(self) -> ProgramTrace:
        tracer, kernel = self._tracer, self._frame.kernel
        for reached in tracer.source.reached(kernel):
            tracer.scan(reached)
        self._name_free_sizes()
        for parameter in kernel.parameters:
            self._frame.names[parameter.arg] = UNKNOWN
            with tracer.at(parameter):
                self._frame.names[parameter.arg] = self._argument(parameter)
        parameters = {name: ref.storage.value for name, ref in self._refs.items()}
        outputs = self._outputs(tracer.run(self._frame), parameters)
        inputs = [
            name
            for name, ref in self._refs.items()
            if self._directions[name] == "InOut"
            or name not in outputs
            or (self._directions[name] == "In" and ref.storage.is_read)
        ]
        builder, sizes = (
            tracer.builder,
            {n: v for n, v in tracer.constants.items() if type(v) is int},
        )
        findings = Diagnostics.of(builder.diagnostics.values())
        return ProgramTrace(
            kernel,
            builder.ops,
            parameters,
            self._scalars,
            inputs,
            outputs,
            builder.spaces,
            sizes | self._free,
            findings,
        )

    def _name_free_sizes(self) -> None:
        """From the arguments' shapes. They hold in every function of the file."""
        tracer, unnamed = self._tracer, []
        for parameter in self._frame.kernel.parameters:
            with tracer.at(parameter):
                extents = declared(tracer, parameter.annotation, self._frame).shape or ()
                given = self._known.get(parameter.arg, Known()).shape or ()
                unnamed += [extent for extent in extents if isinstance(extent, str)]
                for extent, size in zip(extents, given, strict=False):
                    if isinstance(extent, str) and isinstance(size, int):
                        self._free[extent] = tracer.sizes.setdefault(extent, size)
        missing = [name for name in dict.fromkeys(unnamed) if name not in self._free]
        if missing:
            example = " ".join(f"{name}={ASSUMED_SIZE}" for name in missing)
            if not self._is_lenient:
                raise InputError(f"{tracer.source.file}: free sizes need values, such as {example}")
            warn(f"{tracer.source.file}: the free sizes are taken as {example}.")
            tracer.sizes |= dict.fromkeys(missing, ASSUMED_SIZE)

    def _argument(self, parameter: ast.arg) -> Any:
        name, tracer, builder = parameter.arg, self._tracer, self._tracer.builder
        wanted, known = (
            declared(tracer, parameter.annotation, self._frame),
            self._known.get(name, Known()),
        )
        if wanted.kind == SCALAR or (wanted.kind is None and known.shape is None):
            return self._scalar(name, wanted, known)
        shape, element = self._shape(wanted, known), wanted.element or known.element
        if (shape is None or element is None) and not self._is_lenient:
            raise builder.refusal(
                f"{name} needs a shape and a type, from an array or as {name}=fp32[32,64]"
            )
        if element is not None and element not in DTYPE_NAMES:
            raise builder.refusal(
                f"{name} is {element}; PyPTO's types are {', '.join(DTYPE_NAMES.values())}"
            )
        value = builder.new_value(Type(element or FLOAT32, shape or (1,)), name=name)
        if wanted.kind not in (None, TENSOR):
            builder.spaces[value] = UB
        ref = self._refs[name] = builder.hold(wanted.kind or TENSOR, value)
        self._directions[name] = wanted.direction
        if shape is None:
            warn(
                f"{builder.file}: {name} has no shape, so what depends on it is not checked. "
                f"Give one, as in {name}=fp32[32,64]."
            )
            ref.storage.is_open = True
        builder.check_aligned(value.type.shape, value.type.element, "warning")
        try:
            return held_to(wanted, ref, name, self._frame)
        except RuleViolation as broken:  # the argument is at fault, and not the program
            raise builder.refusal(broken.message) from None

    def _shape(self, wanted: Declared, known: Known) -> Shape | None:
        if wanted.shape is not None and all(isinstance(extent, int) for extent in wanted.shape):
            return shape_of(wanted.shape)
        if known.shape is None:
            return None
        named = (ast.Name(e) if isinstance(e, str) else ast.Constant(e) for e in known.shape)
        return shape_of([self._tracer.value(node, self._frame) for node in named])

    def _scalar(self, name: str, wanted: Declared, known: Known) -> Any:
        arguments = self._frame.kernel.node.args
        defaults = dict(
            zip([a.arg for a in arguments.args[::-1]], arguments.defaults[::-1], strict=False)
        )
        number = self._tracer.sizes.get(name, known.number)
        if number is None and name in defaults:
            number = self._tracer.value(defaults[name], self._frame)
        if number is None or not is_number(number):
            if self._is_lenient:
                return UNKNOWN
            raise self._tracer.builder.refusal(f"the scalar {name} needs a value, such as {name}=1")
        self._scalars[name] = as_scalar(number, wanted.element), wanted.element
        self._tracer.constants[name] = self._scalars[name][0]
        return self._scalars[name][0]

    def _outputs(self, returned: Any, parameters: Mapping[str, Value]) -> dict[str, Value]:
        builder, outputs = self._tracer.builder, {}
        for name, ref in self._refs.items():
            if self._directions[name] != "In" or ref.storage.is_written:
                outputs[name] = builder.reshaped(ref.storage.value, parameters[name].type.shape)
        theirs = [self._refs[name].storage for name in outputs]
        values = returned if type(returned) is tuple else (returned,)
        own = [
            v
            for v in values
            if isinstance(v, Ref) and v.storage not in theirs and not v.storage.is_open
        ]
        with self._tracer.at(self._frame.kernel.node.body[-1], "return"):
            builder.kernel = builder.ops[-1].attrs["kernel"] if builder.ops else 0
            for i, ref in enumerate(own):
                name = "result" if len(own) == 1 else f"result_{i}"
                outputs[name + "_" * (name in parameters)] = builder.returned(ref)
        return outputs


def trace(
    source: SourceFile,
    kernel: KernelDefinition,
    known: Mapping[str, Known],
    sizes: Mapping[str, Any],
    is_lenient: bool = False,
) -> ProgramTrace:
    """`is_lenient` lets what is not known go unchecked. Such a trace cannot be run."""
    try:
        found = _Entry(source, kernel, known, sizes, is_lenient).trace()
    except RecursionError:
        raise InputError(f"{source.file}: an expression is nested too deeply to read") from None
    live = sum(value.type.size for value in found.parameters.values())
    for op, dead in zip(found.ops, last_uses(found.ops, list(found.outputs.values())), strict=True):
        live += op.type.size
        if live > MAX_LIVE_ELEMENTS:
            raise InputError(
                f"{source.file}:{op.location}: past the limit of {MAX_LIVE_ELEMENTS:,} elements"
            )
        live -= sum(value.type.size for value in dead if value.origin)
    return found
