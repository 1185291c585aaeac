"""From the arrays and numbers that a user gives to a launch's arguments."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tilewright.cases import inputs
from tilewright.cases.case_file import CaseArgument, Known
from tilewright.cases.program import InputSource
from tilewright.cases.tensors import InputTensor, TensorSpec, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.ir.ops import Type
from tilewright.numerics import codec
from tilewright.numerics.formats import BOOL, FORMATS
from tilewright.triton.memory import Memory
from tilewright.triton.operands import is_block_pointer


def scalar(number: Any, kind: Type, name: str) -> Array:
    """An integer may be given in its signed or its unsigned range."""
    array, element = as_array(number, name), kind.element
    if array.size != 1 or array.dtype.type is np.void:
        raise InputError(f"{name} is a scalar of {element}, not an array of {list(array.shape)}")
    if element.is_float:
        return codec.rounded(array.astype(float).reshape(1), element)
    value = array.item()
    if not (
        math.isfinite(value) and value == int(value) and element.lowest <= value < 2**element.bits
    ):
        raise InputError(f"{name} is {value}, which {element} does not hold")
    return np.array([int(value) % 2**element.bits], element.code_dtype).view(element.compute_dtype)


def descriptor(address: int, shape: tuple[int, ...], strides: list[int], padding: int = 1) -> Array:
    return np.array([[address, padding, *shape, *strides, *[0] * len(shape)]])


class Bound(NamedTuple):
    """A launch's arguments."""

    given: dict[str, InputTensor]
    scalars: dict[str, Any]
    values: list[Array]

    @property
    def buffers(self) -> list[tuple[str, Array]]:
        return [(name, each.spec.packed(each.values)) for name, each in self.given.items()]


class Binder(NamedTuple):
    file: str
    settings: Mapping[str, Any]
    """Scalars' values, and what is known of each pointer's array."""
    sizes: Mapping[str, int]

    def bind(
        self, parameters: Iterable[tuple[CaseArgument, Type]], input_source: InputSource
    ) -> Bound:
        bound = Bound({}, {}, [])
        for argument, kind in parameters:
            name, label = argument.name, input_source.label_of(argument.name)
            if kind.pointee is None:
                number = input_source.arrays.get(name, self.settings.get(name, argument.value))
                if number is None or isinstance(number, Known) or kind.shape:
                    raise InputError(
                        f"{self.file}: the scalar {name} needs a value, such as {name}=1"
                    )
                bound.values.append(scalar(number, kind, label))
                bound.scalars[name] = bound.values[-1].item()
                continue
            array = (
                as_array(input_source.arrays[name], label) if name in input_source.arrays else None
            )
            spec = self._spec(argument, kind, array)
            if array is None:
                values = inputs.seeded(
                    input_source.seed_for(spec),
                    name,
                    spec.shape,
                    spec.format,
                    input_source.profile,
                    input_source.threads,
                )
            bound.given[name] = InputTensor(
                spec, values if array is None else spec.read(array, label)
            )
            bound.values.append(_pointer(spec, kind, Memory.address(len(bound.given))))
        return bound

    def _spec(self, argument: CaseArgument, kind: Type, array: Array | None) -> TensorSpec:
        assert kind.pointee
        name, held = argument.name, kind.pointee.element
        known = setting if isinstance(setting := self.settings.get(name), Known) else Known()
        own = (
            None
            if array is None
            else BOOL
            if array.dtype == bool
            else FORMATS.get(array.dtype.name)
        )
        is_alike = (
            own and not (own.is_float or held.is_float) and own.stored_bits == held.stored_bits
        )
        element = known.element or argument.element or (own if own and is_alike else held)
        if element.stored_bits != held.stored_bits or (element.is_float and element is not held):
            raise InputError(f"{name} is {element}, and the kernel takes a pointer to {held}")
        shape = array.shape if array is not None else known.shape or argument.shape
        if shape is None:
            raise InputError(
                f"{self.file}: {name} needs a shape, from an array or as {name}=[32,64]"
            )
        for extent in shape:
            if isinstance(extent, str) and self.sizes.get(extent, -1) < 0:
                raise InputError(f"{name}: the size {extent} needs a value from 0")
        return TensorSpec(
            name, element, tuple(self.sizes[e] if isinstance(e, str) else e for e in shape)
        )


def _pointer(spec: TensorSpec, kind: Type, address: int) -> Array:
    """A descriptor describes the whole array."""
    if not is_block_pointer(kind):
        return np.array([address])
    assert kind.pointee
    if len(spec.shape) != len(kind.pointee.shape):
        raise InputError(f"{spec} has another rank than its descriptor's block, {kind.pointee}")
    return descriptor(
        address, spec.shape, [math.prod(spec.shape[i + 1 :]) for i in range(len(spec.shape))]
    )
