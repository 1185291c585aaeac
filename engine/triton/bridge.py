"""`from_triton`, which launches a `@triton.jit` function on arrays in this process, with no GPU."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from tilewright.cases.golden import Golden
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, missing_extra
from tilewright.numerics.conventions import parse_option
from tilewright.triton.host_memory import BOUNDS, plain_tensors
from tilewright.triton.launching import DEFAULT_MAX_ITERATIONS, LaunchOptions, check_options

if TYPE_CHECKING:
    from tilewright.triton.compiling import CompiledLaunch

T = TypeVar("T")


def from_triton(
    kernel: Any,
    dot: str = "fast",
    max_passes: int = DEFAULT_MAX_ITERATIONS,
    *,
    bounds: str = "tensor",
    ignore: str | Iterable[str] = (),
) -> "FromTriton":
    """Wrap a `@triton.jit` function so that it runs on NumPy arrays or CPU torch tensors.

    Args:
        kernel: The function. It may be decorated with `triton.heuristics`, and with
            `triton.autotune`, in which case the first config that pruning keeps and that compiles
            is used. Every call runs the hooks and `reset_to_zero` as Triton's first launch does.
        dot: "fast" rounds each matrix product once from float64. "hopper" gives the products of
            an H100 bit for bit.
        max_passes: The limit on the loop iterations of one program instance.
        bounds: "tensor" lets an access reach only the bytes that its argument spans. "storage" lets
            it reach all of that argument's allocation. A golden holds only the former.
        ignore: The codes of the sanitizer's findings to drop, or "all" to turn it off.

    Returns:
        A stand-in for the kernel. `stand_in[grid](*args, **constexprs)` writes into its arguments,
        as a launch does, and returns the arrays that it wrote by name. If the kernel fails, no
        argument is changed. The stand-in also has `golden[grid](...)` and `ttir(...)`.

    Raises:
        InputError: If Triton is not installed, `kernel` is not such a function, or an option is
            not valid.
    """
    options = check_options(grid=1, dot=dot, max_passes=max_passes, ignore=ignore)
    return FromTriton(kernel, options, parse_option("bounds", bounds, BOUNDS))


class GridLauncher(Generic[T]):
    """A function that is called with Triton's syntax, as `launcher[grid](*args)`."""

    def __init__(self, launch: Callable[..., T]) -> None:
        self._launch = launch

    def __getitem__(self, grid: Any) -> Callable[..., T]:
        return partial(self._launch, grid)


class FromTriton(GridLauncher[dict[str, Array]]):
    """The stand-in for a `@triton.jit` function that `tw.golden.from_triton` returns."""

    def __init__(self, kernel: Any, options: LaunchOptions, bounds: str) -> None:
        try:
            from tilewright.triton import compiling, decorators, host_launch
        except ImportError:
            raise missing_extra("from_triton", "triton") from None
        super().__init__(self._run)
        compiling.unwrap_kernel(kernel)
        self._compile = partial(
            decorators.call_through_decorators, kernel, call=compiling.compile_launch
        )
        self._prepare = partial(host_launch.HostLaunch, options=options, bounds=bounds)
        self._decorators = decorators
        self._has_hooks = decorators.has_hooks(kernel)
        self.golden = GridLauncher(self._make_golden)
        """`golden[grid](...)` returns the outputs with tolerances, and changes no argument."""

    def ttir(self, /, *args: Any, **keywords: Any) -> str:
        """Return the TTIR that the kernel compiles to for these arguments."""
        with plain_tensors():
            return self._compile_on_copies(args, keywords).specialisation.text

    def _compile_on_copies(
        self, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> "CompiledLaunch":
        """Compile a launch whose hooks must not change the caller's arguments."""
        if not self._has_hooks:
            return self._compile(args, keywords)
        copied = self._decorators.copy_argument
        return self._compile(copied(args), {name: copied(each) for name, each in keywords.items()})

    def _hooked_arguments(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """Return the arguments that a hook could change."""
        return [*args, *keywords.values()] if self._has_hooks else []

    def _run(self, grid: Any, /, *args: Any, **keywords: Any) -> dict[str, Array]:
        hooked = self._hooked_arguments(args, keywords)
        with plain_tensors(), self._decorators.saved_contents(hooked):
            prepared = self._prepare(self._compile(args, keywords), grid)
            launch = prepared.run()
            launch.report()
            written = launch.memory.written_buffers
            tensors = prepared.tensors.items()
            return {name: x.array for name, x in tensors if prepared.host.numbers[name] in written}

    def _make_golden(self, grid: Any, /, *args: Any, **keywords: Any) -> Golden:
        arrays = list(self._decorators.host_arrays(self._hooked_arguments(args, keywords)))
        overlaps = any(np.may_share_memory(a, b) for a, b in combinations(arrays, 2))
        if overlaps or any(stride < 0 for array in arrays for stride in array.strides):
            raise InputError(
                "the kernel's hooks run on copies, so for a golden no argument may be reversed or "
                "overlap another"
            )
        with plain_tensors():
            return self._prepare(self._compile_on_copies(args, keywords), grid).golden()
