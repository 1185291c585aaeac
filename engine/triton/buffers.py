"""The buffers of a launch, which are written in place, and whose writes can be undone."""

import mmap
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.kernels.arithmetic import cdiv
from tilewright.kernels.numerics import memory as kernels
from tilewright.kernels.numerics.memory import OFFSET_BITS, PAGE_BYTES
from tilewright.runtime.native import Native

MAX_BUFFERS = (1 << (63 - OFFSET_BITS)) - 2

_LEAST_MAPPED_BYTES = 1 << 28
_MAP_NORESERVE = 0x4000 if sys.platform == "linux" else 0
"""Linux refuses to map more than the machine has without this flag, which Python 3.11 lacks."""

_save_pages = Native(kernels.save_pages)


def sparse_zeros(count: int, dtype: Any) -> Array:
    """Return zeros that take no memory until they are written, however many there are."""
    size_bytes = count * np.dtype(dtype).itemsize
    if size_bytes < _LEAST_MAPPED_BYTES or sys.platform == "win32":
        return np.zeros(count, dtype)
    return np.frombuffer(mmap.mmap(-1, size_bytes, mmap.MAP_PRIVATE | _MAP_NORESERVE), dtype)


def base_address(buffer: int) -> int:
    """Return the address at which the buffer with this number starts."""
    return buffer << OFFSET_BITS


class BufferPart(NamedTuple):
    """An argument that points into a buffer."""

    start: int
    """The argument's offset in bytes."""
    name: str


class NamedBuffer(NamedTuple):
    """The bytes of a buffer, and the arguments after which messages name its elements."""

    data: Array
    parts: Sequence[BufferPart]
    """The arguments, in the order of their offsets."""
    host_address: int = 0
    """Where the buffer starts in this process, if a kernel may hold that address."""

    @staticmethod
    def of(name: str, data: Array) -> "NamedBuffer":
        """Return the buffer of one argument that points to its start."""
        return NamedBuffer(data, [BufferPart(0, name)])

    def part_at(self, offset: int) -> BufferPart:
        """Return the last argument that starts at or before a byte offset, or else the first."""
        return max((part for part in self.parts if part.start <= offset), default=self.parts[0])


class UndoLog:
    """The first contents of those pages of one buffer that have been written.

    A page that is never saved takes no memory, so the cost does not grow with the buffer.
    """

    def __init__(self, buffer: NamedBuffer) -> None:
        self._buffer = buffer
        self._saved = np.empty(buffer.data.size, np.uint8)
        self._is_saved = np.zeros(cdiv(buffer.data.size, PAGE_BYTES), bool)
        self.page_count = 0

    def save(self, index: Array, first: int, width_log2: int) -> None:
        """Save the pages that some lanes are about to write. `first` is the buffer's own index."""
        if self.page_count == self._is_saved.size:
            return
        data = self._buffer.data
        self.page_count += _save_pages(index, data, self._saved, self._is_saved, first, width_log2)
        if self.page_count and not data.flags.writeable:
            self.page_count = 0
            raise InputError(f"the kernel writes {self._buffer.parts[0].name}, which is read-only")

    def restore(self, data: Array) -> None:
        """Copy the saved pages into the buffer's bytes, or into a copy of them."""
        edges = np.flatnonzero(np.diff(self._is_saved, prepend=False, append=False)) * PAGE_BYTES
        for start, stop in edges.reshape(-1, 2).tolist():
            data[start:stop] = self._saved[start:stop]
