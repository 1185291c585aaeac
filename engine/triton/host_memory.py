"""The memory of this process that a launch may reach: its arguments, and what they point to."""

import gc
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tilewright.cases.tensors import StridedView, as_array
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.kernels.numerics.memory import OFFSET_BITS
from tilewright.triton.buffers import BufferPart, NamedBuffer, base_address

BOUNDS = ("tensor", "storage")
"""What an access must stay within: the bytes that an argument spans, or all of its allocation."""
_LEAST_ADDRESS = 1 << 16
"""No operating system maps the addresses below this, so smaller integers are not pointers."""


class AddressRange(NamedTuple):
    """Some bytes of this process."""

    low: int
    high: int


class HostTensor:
    """A NumPy array or a torch tensor, with the interface that Triton needs to specialise on it."""

    def __init__(self, tensor: Any, name: str, dtype: Any = None) -> None:
        """`dtype` is the type that the kernel sees, if that is not the tensor's own."""
        self.tensor = tensor
        self.name = name
        torch = sys.modules.get("torch")
        self._is_torch = torch is not None and isinstance(tensor, torch.Tensor) and tensor.is_cpu
        if self._is_torch:
            self.address: int = tensor.data_ptr()
            self.is_writeable = True
            self.dtype = dtype or tensor.dtype
            return
        if not self.array.dtype.isnative:
            raise InputError(f"{name} is {self.array.dtype}, but needs this machine's byte order")
        self.address = self.array.ctypes.data
        self.is_writeable = self.array.flags.writeable
        self.dtype = dtype or self.array.dtype.name

    def data_ptr(self) -> int:
        """Return an aligned address, so that the TTIR does not depend on where the array lies."""
        return 0

    @cached_property
    def array(self) -> Array:
        return as_array(self.tensor, self.name)

    def extent(self, bounds: str) -> AddressRange:
        """Return the bytes that a kernel may reach through this argument, under one of BOUNDS."""
        tensor = self.tensor
        if self._is_torch and bounds == "storage":
            storage = tensor.untyped_storage()
            return AddressRange(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
        if self._is_torch:
            span = StridedView(tensor.shape, tensor.stride()).span if tensor.numel() else 0
            return AddressRange(self.address, self.address + span * tensor.element_size())

        array = self.array
        while bounds == "storage" and isinstance(array.base, np.ndarray):
            array = array.base
        return AddressRange(*byte_bounds(array) if array.size else (self.address, self.address))

    def addresses_held(self) -> Array:
        """Return those of the tensor's values that could be addresses."""
        if not str(self.dtype).endswith("int64"):
            return np.empty(0, np.int64)
        return _possible_addresses(self.array.astype(np.int64))


@dataclass
class _SharedRange:
    """Bytes that some tensors cover between them."""

    low: int
    high: int
    tensors: list[HostTensor]

    def as_buffer(self) -> NamedBuffer:
        is_read_only = not any(tensor.is_writeable for tensor in self.tensors)
        interface = {
            "version": 3,
            "typestr": "|u1",
            "shape": (self.high - self.low,),
            "data": (self.low, is_read_only),
        }
        # The array refers to this object, which keeps the tensors alive.
        holder: Any = SimpleNamespace(__array_interface__=interface, tensors=self.tensors)
        data = np.asarray(holder) if self.high > self.low else np.empty(0, np.uint8)
        starts = {tensor.address - self.low: tensor.name for tensor in reversed(self.tensors)}
        return NamedBuffer(data, sorted(map(BufferPart._make, starts.items())), self.low)


class HostBuffers:
    """The buffers of a launch, as views of the caller's memory.

    Tensors whose bytes overlap share a buffer, as they would share a device's memory.
    """

    def __init__(self, tensors: Mapping[str, HostTensor], bounds: str) -> None:
        self.numbers: dict[str, int] = {}
        """The number of the buffer that each tensor is in."""
        self.addresses: dict[str, int] = {}
        """The address that the kernel sees for the first element of each tensor."""

        extents = {name: tensor.extent(bounds) for name, tensor in tensors.items()}
        ranges: list[_SharedRange] = []
        empty_last = sorted(tensors, key=lambda name: (not _size(extents[name]), extents[name].low))
        for name in empty_last:
            low, high = extents[name]
            if not ranges or low >= ranges[-1].high or low == high:
                ranges.append(_SharedRange(low, high, []))
            shared = ranges[-1]
            shared.high = max(shared.high, high)
            shared.tensors.append(tensors[name])
            # torch gives an empty view a null address, whatever its storage holds.
            offset = max(0, tensors[name].address - shared.low)
            self.numbers[name] = len(ranges)
            self.addresses[name] = base_address(len(ranges)) + offset
        self.buffers = [shared.as_buffer() for shared in ranges]


def plain_tensors() -> AbstractContextManager[Any]:
    """Return a context in which no mode or subclass changes what a torch tensor says of itself."""
    torch = sys.modules.get("torch")
    return torch._C.DisableTorchFunction() if torch else nullcontext()


def find_pointed_to(tensors: Iterable[HostTensor], numbers: Iterable[Any]) -> dict[str, HostTensor]:
    """Return the live torch tensors whose storage an address among some arguments points into.

    A tensor that is found may itself be a table of addresses, and is searched too.
    """
    integers = [number for number in numbers if isinstance(number, int) and number >> 63 == 0]
    tables = [_possible_addresses(np.array(integers, np.int64))]
    addresses = np.unique(np.concatenate(tables + [each.addresses_held() for each in tensors]))
    unreached = list(_tensors_among(gc.get_objects())) if addresses.size else []
    found: dict[str, HostTensor] = {}
    while addresses.size and unreached:
        extents = np.array([tensor.extent("storage") for tensor in unreached])
        is_reached = np.diff(addresses.searchsorted(extents)).ravel() > 0
        reached = [unreached[i] for i in np.flatnonzero(is_reached)]
        unreached = [unreached[i] for i in np.flatnonzero(~is_reached)]
        found |= {tensor.name: tensor for tensor in reached}
        tables = [addresses[:0], *(tensor.addresses_held() for tensor in reached)]
        addresses = np.unique(np.concatenate(tables))
    return found


def unwrap_pointer(pointer: Any, name: str) -> Any:
    """Return a tensor for an argument with a `data_ptr`, which is all that Triton asks of one.

    For an object that is not a tensor, the result runs from its address to the end of the storage.
    """
    torch = sys.modules.get("torch")
    if torch is None or isinstance(pointer, torch.Tensor | np.ndarray):
        return pointer
    dtype = pointer.dtype if isinstance(pointer.dtype, torch.dtype) else torch.uint8
    flat = torch.empty(0, dtype=dtype)
    address = pointer.data_ptr()
    if not address:
        return flat
    for list_objects in (lambda: getattr(pointer, "__dict__", {}).values(), gc.get_objects):
        for owner in _tensors_among(list_objects()):
            low, high = owner.extent("storage")
            if low <= address < high:
                start = (address - low) // dtype.itemsize
                count = (high - address) // dtype.itemsize
                return flat.set_(owner.tensor.untyped_storage(), start, [count])
    raise InputError(f"{name} points to {address:#x}, which is in no CPU tensor")


def _size(extent: AddressRange) -> int:
    return extent.high - extent.low


def _possible_addresses(values: Array) -> Array:
    return np.extract((values >= _LEAST_ADDRESS) & (values >> OFFSET_BITS == 0), values)


def _tensors_among(objects: Iterable[Any]) -> Iterator[HostTensor]:
    """Yield each object that is a CPU torch tensor with memory of its own."""
    torch = sys.modules.get("torch")
    for each in objects if torch else ():
        if not issubclass(type(each), torch.Tensor):  # type: ignore[union-attr]
            continue
        try:
            address = each.data_ptr() if each.is_cpu else 0
        except RuntimeError:  # A sparse or a fake tensor has no address.
            continue
        if address:
            yield HostTensor(each, f"the {list(each.shape)} tensor at {address:#x}")
