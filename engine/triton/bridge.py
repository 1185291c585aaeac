"""Launching a `@triton.jit` function on arrays in this process, with no GPU."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from tilewright.cases.case_file import Case, CaseArgument
from tilewright.cases.golden import Golden
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, missing_extra
from tilewright.triton.binding import descriptor, scalar
from tilewright.triton.launching import LaunchOptions
from tilewright.triton.machine import MAX_PASSES
from tilewright.triton.memory import Memory
from tilewright.triton.program import Ttir, reported

if TYPE_CHECKING:
    from tilewright.triton.compiling import Compiled

T = TypeVar("T")
_PADDINGS = {"zero": 1, "nan": 2}


def _array_of(argument: Any) -> Array | None:
    return getattr(getattr(argument, "base", argument), "array", None)


def _memory_of(array: Array, size_bytes: int) -> Array:
    """The bytes from the array's lowest address on."""
    lowest = array[(*(slice(-1, None) if s < 0 else slice(1) for s in array.strides), None)]
    return as_strided(lowest.reshape(-1).view(np.uint8), (size_bytes,), (1,))


class _Buffers:
    """Arrays whose bytes overlap share a buffer, as they would share a device's memory."""

    def __init__(self, arrays: dict[str, Array]) -> None:
        groups: list[list[Any]] = []
        self.addresses, self.numbers = {}, {}
        for name, array in sorted(arrays.items(), key=lambda pair: byte_bounds(pair[1])[0]):
            low, high = byte_bounds(array)
            if not groups or low >= groups[-1][2] or not array.size:
                groups.append([name, low, low])
            groups[-1][2] = max(groups[-1][2], high if array.size else low)
            self.numbers[name] = len(groups)
            self.addresses[name] = Memory.address(len(groups)) + array.ctypes.data - groups[-1][1]
        self.named = [(name, _memory_of(arrays[name], high - low)) for name, low, high in groups]


@lru_cache(maxsize=64)
def _program(text: str, file: str, names: Sequence[str]) -> Ttir:
    arguments = tuple(CaseArgument(name, None, None, None, None) for name in names)
    return Ttir(text, file, Case(arguments=arguments), None, {})


def _value(argument: Any, address: int) -> Array:
    if not hasattr(argument, "block_shape"):
        return np.array([address])
    if getattr(argument, "round_f32_to_tf32", False):
        raise InputError("a descriptor with round_f32_to_tf32 is not supported")
    return descriptor(address, argument.shape, argument.strides, _PADDINGS[argument.padding])


def _whole(name: str, argument: Any, buffers: _Buffers) -> Any:
    """For a golden, in which each argument is a buffer of its own."""
    if (array := _array_of(argument)) is None:
        return argument
    number = buffers.numbers[name]
    if buffers.named[number - 1][0] != name or buffers.addresses[name] != Memory.address(number):
        raise InputError(f"{name} is reversed or overlaps another argument; a golden needs a copy")
    if hasattr(argument, "block_shape"):
        strides = [stride // array.itemsize for stride in array.strides]
        own = descriptor(0, array.shape, strides)
        if not (array.flags.c_contiguous and np.array_equal(_value(argument, 0), own)):
            raise InputError(f"a golden needs {name} to describe a whole array, padded with zeros")
    return array if array.flags.c_contiguous else buffers.named[number - 1][1].view(array.dtype)


class Launcher(Generic[T]):
    def __init__(self, launch: Callable[..., T]) -> None:
        self._launch = launch

    def __getitem__(self, grid: Any) -> Callable[..., T]:
        return partial(self._launch, grid)


class FromTriton(Launcher[dict[str, Array]]):
    """Made by `tw.golden.from_triton`."""

    def __init__(self, kernel: Any, dot: str, max_passes: int) -> None:
        try:
            from tilewright.triton import compiling
        except ImportError:
            raise missing_extra("from_triton", "triton") from None
        super().__init__(self._run)
        self._file = f"{compiling.unwrapped(kernel).__name__}.ttir"
        self._compile = partial(compiling.compiled, kernel)
        self._options = LaunchOptions.of(1, dot, max_passes=max_passes)
        self.golden = Launcher(self._golden)
        """`golden[grid](...)` changes no argument, and gives the outputs with their tolerances."""

    def ttir(self, /, *args: Any, **keywords: Any) -> str:
        """The text that these arguments compile to."""
        return self._compile(args, keywords).text

    def _prepared(self, grid: Any, found: "Compiled") -> tuple[Ttir, LaunchOptions, _Buffers]:
        sizes = grid(found.named) if callable(grid) else grid
        options = LaunchOptions.of(
            sizes, self._options.dot, found.num_warps, self._options.max_passes
        )
        arrays = {name: x for name, each in found.arguments if (x := _array_of(each)) is not None}
        names = tuple(name for name, _ in found.arguments)
        return _program(found.text, self._file, names), options, _Buffers(arrays)

    def _run(self, grid: Any, /, *args: Any, **keywords: Any) -> dict[str, Array]:
        program, options, buffers = self._prepared(grid, found := self._compile(args, keywords))
        pairs = zip(found.arguments, program.kernel.function.parameters, strict=True)
        values = [
            _value(x, buffers.addresses[name]) if name in buffers.numbers else scalar(x, kind, name)
            for (name, x), (_, kind) in pairs
        ]
        with np.errstate(all="ignore"):
            outcome = program.kernel.run(buffers.named, values, options)
        reported(outcome)
        written = {n: buffers.named[n - 1] for n in outcome.memory.written}
        for name, memory in written.values():
            if not memory.flags.writeable:
                raise InputError(f"the kernel writes {name}, which is read-only")
        for number, (_, memory) in written.items():
            memory[:] = outcome.memory.bytes_of(number)
        arrays = {n: _array_of(x) for n, x in found.arguments if buffers.numbers.get(n) in written}
        return {name: array for name, array in arrays.items() if array is not None}

    def _golden(self, grid: Any, /, *args: Any, **keywords: Any) -> Golden:
        program, options, buffers = self._prepared(grid, found := self._compile(args, keywords))
        given = {name: _whole(name, x, buffers) for name, x in found.arguments}
        return program.golden(given, **options._asdict())


def from_triton(kernel: Any, dot: str = "fast", max_passes: int = MAX_PASSES) -> FromTriton:
    """A stand-in for a `@triton.jit` function that runs on NumPy arrays or CPU torch tensors.

    `from_triton(kernel)[grid](*args, **constexprs)` writes into its arguments, as a launch does,
    and returns those that it wrote by name. If the kernel fails, none is changed.

    Args:
        kernel: It may have `triton.heuristics` and `triton.autotune`, whose first config is used.
        dot: "fast", or "hopper" for an H100's products bit for bit.
        max_passes: The limit on one program's loop passes.
    """
    return FromTriton(kernel, dot, max_passes)
