"""Makes Triton see one H100, and sends its launches and its autotuning to an emulator."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import triton
import triton.testing
from triton.backends.driver import DriverBase
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction

from tilewright.datasets.errors import missing_extra
from tilewright.emulation.emulator import Emulator
from tilewright.triton import hopper
from tilewright.triton.compiling import TARGET

_PROPERTIES = {
    "multiprocessor_count": hopper.MULTIPROCESSORS,
    "max_shared_mem": hopper.MAX_SHARED_BYTES,
    "max_num_regs": hopper.MULTIPROCESSOR_REGISTERS,
    "warpSize": hopper.WARP_THREADS,
}


class _Driver(DriverBase):  # type: ignore[misc]
    """A driver that answers questions and launches nothing."""

    utils = SimpleNamespace(get_device_properties=lambda device=0: dict(_PROPERTIES))

    @classmethod
    def is_active(cls) -> bool:
        return True

    def map_python_to_cpp_type(self, name: str) -> str:
        return name

    def get_current_target(self) -> Any:
        return TARGET

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: int) -> None:
        pass

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return hopper.CAPABILITY

    def get_active_torch_device(self) -> Any:
        return _torch().device("cuda", 0)

    def get_device_interface(self) -> Any:
        return _torch().cuda

    def get_benchmarker(self) -> Any:
        return triton.testing.do_bench

    def get_empty_cache_for_benchmark(self) -> None:
        pass

    def clear_cache(self, cache: None) -> None:
        pass


def _torch() -> Any:
    if "torch" not in sys.modules:
        raise missing_extra("asking Triton for a torch device or a timer", "torch")
    return sys.modules["torch"]


@contextlib.contextmanager
def patched_triton(current: Callable[[], Emulator]) -> Iterator[None]:
    """Patch Triton for the length of a block. `current` returns the emulator to use."""

    def launch(function: Any, *args: Any, grid: Any, warmup: bool, **keywords: Any) -> Any:
        return current().launch(function, args, grid, warmup, keywords)

    def autotune(tuner: Any, *args: Any, **keywords: Any) -> Any:
        return current().autotune(tuner, args, keywords)

    def tune_without_saving(tuner: Any, key: Any, configs: Any, benchmark: Any) -> bool:
        """Keep a subclass that times configs itself from storing the CPU's times on disk."""
        benchmark()
        return False

    def bench_without_graph(function: Any, rep: float = 20, *args: Any, **keywords: Any) -> Any:
        return triton.testing.do_bench(function, rep, rep, *args, **keywords)

    driver = _Driver()
    with (
        patch.multiple(triton.runtime.driver, _active=driver, _default=driver),
        patch.object(JITFunction, "run", launch),
        patch.multiple(Autotuner, run=autotune, check_disk_cache=tune_without_saving),
        patch.object(triton.testing, "do_bench_cudagraph", bench_without_graph),
    ):
        yield
