"""`from_triton`, which launches a `@triton.jit` function on arrays in this process, with no GPU."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from tilewright.cases.case_file import CaseArgument, CaseFile
from tilewright.cases.golden import Golden
from tilewright.cases.tensors import StridedView
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, missing_extra
from tilewright.triton.arguments import scalar_argument
from tilewright.triton.launching import DEFAULT_MAX_ITERATIONS, LaunchOptions, check_options
from tilewright.triton.memory import NamedBuffer, base_address
from tilewright.triton.program import TritonProgram
from tilewright.triton.ttir_types import NAN_PADDING, ZERO_PADDING, make_descriptor

if TYPE_CHECKING:
    from tilewright.triton.compiling import CompiledLaunch

T = TypeVar("T")
_NEEDS_COPY = "is reversed or overlaps another argument; pass a copy to make a golden"
_PADDINGS = {"zero": ZERO_PADDING, "nan": NAN_PADDING}


def from_triton(
    kernel: Any, dot: str = "fast", max_passes: int = DEFAULT_MAX_ITERATIONS
) -> "FromTriton":
    """Wrap a `@triton.jit` function so that it runs on NumPy arrays or CPU torch tensors.

    Args:
        kernel: The function. It may be decorated with `triton.heuristics`, and with
            `triton.autotune`, in which case the first config that pruning keeps is used. Every call
            runs the hooks and `reset_to_zero` as Triton's first launch does.
        dot: "fast" rounds each matrix product once from float64. "hopper" gives the products of
            an H100 bit for bit.
        max_passes: The limit on the loop iterations of one program instance.

    Returns:
        A stand-in for the kernel. `stand_in[grid](*args, **constexprs)` writes into its arguments,
        as a launch does, and returns the arrays that it wrote by name. If the kernel fails, no
        argument is changed. The stand-in also has `golden[grid](...)` and `ttir(...)`.

    Raises:
        InputError: If Triton is not installed, `kernel` is not such a function, or an option is
            not valid.
    """
    return FromTriton(kernel, dot, max_passes)


class GridLauncher(Generic[T]):
    """A function that is called with Triton's syntax, as `launcher[grid](*args)`."""

    def __init__(self, launch: Callable[..., T]) -> None:
        self._launch = launch

    def __getitem__(self, grid: Any) -> Callable[..., T]:
        return partial(self._launch, grid)


class FromTriton(GridLauncher[dict[str, Array]]):
    """The stand-in for a `@triton.jit` function that `tw.golden.from_triton` returns."""

    def __init__(self, kernel: Any, dot: str, max_passes: int) -> None:
        try:
            from tilewright.triton import compiling, decorators
        except ImportError:
            raise missing_extra("from_triton", "triton") from None
        super().__init__(self._run)
        self._file = f"{compiling.unwrap_kernel(kernel).__name__}.ttir"
        self._compile = partial(compiling.compile_launch, kernel)
        self._decorators = decorators
        self._has_hooks = decorators.has_hooks(kernel)
        self._options = check_options(grid=1, dot=dot, max_passes=max_passes)
        self.golden = GridLauncher(self._make_golden)
        """`golden[grid](...)` returns the outputs with tolerances, and changes no argument."""

    def ttir(self, /, *args: Any, **keywords: Any) -> str:
        """Return the TTIR that the kernel compiles to for these arguments."""
        return self._compile_on_copies(args, keywords).text

    def _compile_on_copies(
        self, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> "CompiledLaunch":
        """Compile a launch whose hooks must not change the caller's arguments."""
        if not self._has_hooks:
            return self._compile(args, keywords)
        copied = self._decorators.copy_argument
        return self._compile(copied(args), {name: copied(each) for name, each in keywords.items()})

    def _hooked_arrays(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Array]:
        """Return the memory that a hook could change."""
        arguments = [*args, *keywords.values()] if self._has_hooks else []
        return list(self._decorators.host_arrays(arguments))

    def _prepare(self, grid: Any, compiled: "CompiledLaunch") -> "_PreparedLaunch":
        sizes = grid(compiled.meta) if callable(grid) else grid
        options = check_options(
            sizes, self._options.dot, compiled.num_warps, self._options.max_passes
        )
        program = _load_program(compiled.text, self._file, tuple(compiled.arguments))
        return _PreparedLaunch(program, options, _HostBuffers(compiled.arrays))

    def _run(self, grid: Any, /, *args: Any, **keywords: Any) -> dict[str, Array]:
        arrays = [each for each in self._hooked_arrays(args, keywords) if each.flags.writeable]
        backups = [array.copy() for array in arrays]
        try:
            return self._run_compiled(grid, self._compile(args, keywords))
        except BaseException:
            for array, backup in zip(arrays, backups, strict=True):
                array[...] = backup
            raise

    def _run_compiled(self, grid: Any, compiled: "CompiledLaunch") -> dict[str, Array]:
        program, options, host = self._prepare(grid, compiled)
        parameters = program.kernel.function.parameters
        values = []
        for (name, argument), parameter in zip(compiled.arguments.items(), parameters, strict=True):
            if name in host.arrays:
                values.append(_pointer_argument(argument, host.addresses[name]))
            else:
                values.append(scalar_argument(argument, parameter.type.element, name))

        with np.errstate(all="ignore"):
            result = program.kernel.run(list(host.buffers.values()), values, options)
        result.report()

        written = result.memory.written_buffers
        for number in written:
            buffer = host.buffers[number]
            if not buffer.data.flags.writeable:
                raise InputError(f"the kernel writes {buffer.name}, which is read-only")
        for number in written:
            host.buffers[number].data[:] = result.memory.buffer_bytes(number)
        return {name: x for name, x in host.arrays.items() if host.numbers[name] in written}

    def _make_golden(self, grid: Any, /, *args: Any, **keywords: Any) -> Golden:
        # Copies would hide an overlap, or a reversal, from the check in `_golden_input`.
        arrays = self._hooked_arrays(args, keywords)
        overlaps = any(np.may_share_memory(a, b) for a, b in combinations(arrays, 2))
        if overlaps or any(stride < 0 for array in arrays for stride in array.strides):
            raise InputError(f"an argument {_NEEDS_COPY}")
        compiled = self._compile_on_copies(args, keywords)
        program, options, host = self._prepare(grid, compiled)
        inputs = dict(compiled.arguments)
        for name in host.arrays:
            inputs[name] = _golden_input(name, compiled.arguments[name], host)
        golden = program.golden(inputs, **options._asdict())
        outputs = dict(golden.output_tensors)
        for name, tensor in outputs.items():
            if not host.arrays[name].flags.c_contiguous:
                spec = replace(tensor.spec, view=StridedView.of(host.arrays[name]))
                outputs[name] = tensor._replace(spec=spec)
        return replace(golden, output_tensors=outputs)


@dataclass
class _HostRange:
    """A range of this process's addresses, named after the first array in it."""

    name: str
    low: int
    high: int


class _HostBuffers:
    """The buffers of a launch, as views of the caller's memory.

    Arrays whose bytes overlap share a buffer, as they would share a device's memory.
    """

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = arrays
        self.numbers: dict[str, int] = {}
        """The number of the buffer that each array is in."""
        self.addresses: dict[str, int] = {}
        """The address that the kernel sees for the first element of each array."""

        ranges: list[_HostRange] = []
        for name in sorted(arrays, key=lambda name: byte_bounds(arrays[name])[0]):
            array = arrays[name]
            low, high = byte_bounds(array)
            if not ranges or low >= ranges[-1].high or not array.size:
                ranges.append(_HostRange(name, low, low))
            current = ranges[-1]
            if array.size:
                current.high = max(current.high, high)
            self.numbers[name] = len(ranges)
            self.addresses[name] = base_address(len(ranges)) + array.ctypes.data - current.low

        self.buffers = {
            number: NamedBuffer(part.name, _view_bytes(arrays[part.name], part.high - part.low))
            for number, part in enumerate(ranges, start=1)
        }


class _PreparedLaunch(NamedTuple):
    """What both a run and a golden need for one launch."""

    program: TritonProgram
    options: LaunchOptions
    host: _HostBuffers


@lru_cache(maxsize=64)
def _load_program(text: str, file: str, parameter_names: Sequence[str]) -> TritonProgram:
    case = CaseFile(arguments=tuple(map(CaseArgument, parameter_names)))
    return TritonProgram(text, file, case, entry=None, sizes={})


def _view_bytes(array: Array, size_bytes: int) -> Array:
    """Return a view of the memory that starts at the array's lowest address."""
    corner = [slice(-1, None) if stride < 0 else slice(1) for stride in array.strides]
    lowest_element = array[(*corner, None)].reshape(-1)
    return as_strided(lowest_element.view(np.uint8), (size_bytes,), (1,))


def _is_descriptor(argument: Any) -> bool:
    return hasattr(argument, "block_shape")


def _pointer_argument(argument: Any, address: int) -> Array:
    """Return the run-time value of a pointer or of one of Triton's tensor descriptors."""
    if not _is_descriptor(argument):
        return np.array([address])
    if getattr(argument, "round_f32_to_tf32", False):
        raise InputError("a descriptor with round_f32_to_tf32 is not supported")
    return make_descriptor(address, argument.shape, argument.strides, _PADDINGS[argument.padding])


def _golden_input(name: str, argument: Any, host: _HostBuffers) -> Array:
    """Return an argument's array for a golden, in which each argument has a buffer to itself.

    A strided array becomes a flat one that holds all the memory that it spans.
    """
    array = host.arrays[name]
    number = host.numbers[name]
    buffer = host.buffers[number]
    if buffer.name != name or host.addresses[name] != base_address(number):
        raise InputError(f"{name} {_NEEDS_COPY}")

    if _is_descriptor(argument):
        whole_array = make_descriptor(0, *StridedView.of(array))
        is_whole = np.array_equal(_pointer_argument(argument, 0), whole_array)
        if not (array.flags.c_contiguous and is_whole):
            raise InputError(f"a golden needs {name} to describe a whole array, padded with zeros")
    return array if array.flags.c_contiguous else buffer.data.view(array.dtype)
