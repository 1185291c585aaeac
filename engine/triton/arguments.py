"""Turning the arrays and numbers that a user gives into the arguments of a launch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases import inputs
from tilewright.cases.case_file import ArgumentHint, CaseArgument
from tilewright.cases.program import InputSource
from tilewright.cases.tensors import InputTensor, TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, unknown
from tilewright.ir.ops import Shape, Type
from tilewright.numerics import codec
from tilewright.numerics.formats import BOOL, FORMATS, Format
from tilewright.triton.buffers import NamedBuffer, base_address
from tilewright.triton.ttir_types import is_block_pointer, make_descriptor


class KernelParameter(NamedTuple):
    """A parameter of a kernel: what the case states about it, and its type in the TTIR."""

    case: CaseArgument
    type: Type

    @property
    def name(self) -> str:
        return self.case.name


@dataclass
class LaunchArguments:
    """The arguments of one launch."""

    values: list[Array] = field(default_factory=list)
    """The run-time value of each parameter, in order."""
    tensors: dict[str, InputTensor] = field(default_factory=dict)
    """The array of each pointer parameter. The first is buffer 1, the second buffer 2 and so on."""
    scalars: dict[str, Any] = field(default_factory=dict)
    """The number of each other parameter, as its type holds it."""

    def buffers(self) -> list[NamedBuffer]:
        """Return a new copy of each tensor's bytes, for a launch to write into."""
        tensors = self.tensors.items()
        return [NamedBuffer.of(name, x.spec.packed(x.values).copy()) for name, x in tensors]


def scalar_argument(number: Any, element: Format, label: str) -> Array:
    """Return a scalar's run-time value. An integer may be in its signed or its unsigned range."""
    if type(number) is int and not element.is_float and element.lowest <= number <= element.largest:
        return np.array([number], element.compute_dtype)
    array = as_array(number, label)
    if array.size != 1 or array.dtype.type is np.void:
        shape = list(array.shape)
        raise InputError(f"{label} must be a scalar of {element}, not an array of shape {shape}")
    if element.is_float:
        return codec.rounded(array.astype(float).reshape(1), element)

    value = array.item()
    limit = 2**element.bits
    if not (math.isfinite(value) and value == int(value) and element.lowest <= value < limit):
        raise InputError(f"{label} is {value}, which {element} cannot hold")
    return np.array([int(value) % limit], element.code_dtype).view(element.compute_dtype)


@dataclass(frozen=True)
class ArgumentBinder:
    """Finds the argument for each parameter of a kernel.

    The caller's own inputs come first, then its `NAME=VALUE` settings, and then the case. An array
    that nobody gives is made from the seed.
    """

    file: str
    input_source: InputSource
    settings: Mapping[str, Any]
    """By parameter, a scalar's value or what is known of a pointer's array."""
    sizes: Mapping[str, int]
    """The values of the names that a shape may use."""

    def bind(self, parameters: Sequence[KernelParameter]) -> LaunchArguments:
        arguments = LaunchArguments()
        for parameter in parameters:
            if parameter.type.shape and not is_block_pointer(parameter.type):
                raise InputError(
                    f"{self.file}: the parameter {parameter.name} is {parameter.type}, "
                    "but a kernel can take only scalars, pointers and descriptors"
                )
            if parameter.type.pointee and parameter.case.shares is None:
                element = parameter.type.pointee.element
                arguments.tensors[parameter.name] = self._tensor(parameter, element)

        for parameter in parameters:
            if parameter.type.pointee:
                value = self._pointer(parameter, parameter.type.pointee, arguments.tensors)
            else:
                value = self._scalar(parameter)
                arguments.scalars[parameter.name] = value.item()
            arguments.values.append(value)
        return arguments

    def _pointer(
        self, parameter: KernelParameter, pointee: Type, tensors: Mapping[str, InputTensor]
    ) -> Array:
        case = parameter.case
        owner = case.shares or case.name
        if owner not in tensors:
            raise InputError(f"{case.name}: shares an {unknown('array', owner, tensors)}")
        if case.shares and (case.name in self.input_source.arrays or case.name in self.settings):
            raise InputError(f"{case.name} points into {owner}, so give only {owner}")
        spec = tensors[owner].spec
        if not 0 <= case.byte_offset <= spec.size_bytes:
            limit = f"from 0 to {spec.size_bytes:,}, the size of {owner}"
            raise InputError(f"{case.name}: byte_offset is {case.byte_offset}, but must be {limit}")
        if case.shares and case.shape is not None:
            spec = TensorSpec(case.name, pointee.element, case.shape)
        address = base_address(list(tensors).index(owner) + 1) + case.byte_offset
        return _pointer_value(address, pointee, spec)

    def _scalar(self, parameter: KernelParameter) -> Array:
        name = parameter.name
        number = self.input_source.arrays.get(name, self.settings.get(name, parameter.case.value))
        if number is None or isinstance(number, ArgumentHint):
            raise InputError(f"{self.file}: the scalar {name} needs a value, such as {name}=1")
        return scalar_argument(number, parameter.type.element, self.input_source.label_of(name))

    def _tensor(self, parameter: KernelParameter, pointee: Format) -> InputTensor:
        name = parameter.name
        source = self.input_source
        label = source.label_of(name)
        array = as_array(source.arrays[name], label) if name in source.arrays else None
        setting = self.settings.get(name)
        hint = setting if isinstance(setting, ArgumentHint) else ArgumentHint()

        element = hint.element or parameter.case.element or _default_element(array, pointee)
        has_same_width = element.stored_bits == pointee.stored_bits
        if not has_same_width or (element.is_float and element is not pointee):
            raise InputError(f"{name} is {element}, but the kernel takes a pointer to {pointee}")

        if array is not None:
            spec = TensorSpec(name, element, array.shape)
            return InputTensor(spec, spec.read(array, label))
        spec = TensorSpec(name, element, self._shape(name, hint.shape or parameter.case.shape))
        seed = source.seed_for(spec)
        values = inputs.random_values(
            seed, name, spec.shape, element, source.profile, source.threads
        )
        return InputTensor(spec, values)

    def _shape(self, name: str, extents: tuple[int | str, ...] | None) -> Shape:
        """Return a stated shape with each named size replaced by its value."""
        if extents is None:
            raise InputError(f"{self.file}: {name} needs a shape; give an array, or {name}=[32,64]")
        for extent in extents:
            if isinstance(extent, str) and self.sizes.get(extent, -1) < 0:
                raise InputError(f"{name}: the size {extent} needs a value of at least 0")
        return tuple(
            self.sizes[extent] if isinstance(extent, str) else extent for extent in extents
        )


def _default_element(array: Array | None, pointee: Format) -> Format:
    """Return the pointee's format, or the array's own if the two are integers of one width.

    TTIR's integers have no sign, so only the array can say that its elements are unsigned.
    """
    if array is None or pointee.is_float:
        return pointee
    element = BOOL if array.dtype == bool else FORMATS.get(array.dtype.name)
    if element is None or element.is_float or element.stored_bits != pointee.stored_bits:
        return pointee
    return element


def _pointer_value(address: int, pointee: Type, spec: TensorSpec) -> Array:
    """Return the run-time value of a pointer, or of a descriptor that covers the whole array."""
    if not pointee.shape:
        return np.array([address])
    if len(spec.shape) != len(pointee.shape):
        raise InputError(f"{spec} must have the same rank as its descriptor's block, {pointee}")
    strides = [math.prod(spec.shape[axis + 1 :]) for axis in range(len(spec.shape))]
    return make_descriptor(address, spec.shape, strides)
