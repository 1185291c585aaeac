"""Makes torch report one H100, and sends its streams, generators and autocast to the CPU."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import wraps
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.utils import checkpoint

from tilewright.datasets.errors import InputError
from tilewright.emulation.placement import record_place, record_storage_place, storage_place
from tilewright.emulation.summary import Emulation, add_notice
from tilewright.emulation.torch_operators import products_with_out_dtype, registering_for_the_cpu
from tilewright.emulation.torch_tensors import CudaOnCpu, is_cuda
from tilewright.triton import hopper

_PROPERTIES = SimpleNamespace(
    name=hopper.NAME,
    major=hopper.CAPABILITY[0],
    minor=hopper.CAPABILITY[1],
    multi_processor_count=hopper.MULTIPROCESSORS,
    total_memory=hopper.MEMORY_BYTES,
    L2_cache_size=hopper.L2_BYTES,
    warp_size=hopper.WARP_THREADS,
    max_threads_per_block=hopper.MAX_PROGRAM_THREADS,
    max_threads_per_multi_processor=hopper.MULTIPROCESSOR_THREADS,
    regs_per_multiprocessor=hopper.MULTIPROCESSOR_REGISTERS,
    shared_memory_per_block=hopper.DEFAULT_SHARED_BYTES,
    shared_memory_per_block_optin=hopper.MAX_SHARED_BYTES,
    shared_memory_per_multiprocessor=hopper.MULTIPROCESSOR_SHARED_BYTES,
    is_integrated=False,
    is_multi_gpu_board=False,
    gcnArchName=hopper.NAME,
)


class _Guard(contextlib.nullcontext[None]):
    """A context that would select a device or a stream."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__()


class Stream(_Guard):
    """A stream. All work is done at once, so there is never anything to wait for."""

    cuda_stream = 0
    device = torch.device("cuda", 0)

    def synchronize(self, *args: Any) -> None:
        pass

    wait_stream = wait_event = synchronize

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Any = None) -> Any:
        event = event or torch.cuda.Event()
        event.record()
        return event


class _Graph:
    def __init__(self, *args: Any, **keywords: Any) -> None:
        raise InputError("CUDA graphs are not emulated; run the work without capturing it")


def _event_class(current: Callable[[], Emulation]) -> type:
    class Event(Stream):
        """An event, which measures the time that the CPU takes."""

        wait = Stream.synchronize

        def record(self, stream: Any = None) -> None:
            self._seconds = time.perf_counter()

        def elapsed_time(self, end: "Event") -> float:
            notice = "CUDA events and do_bench timed the CPU, which says nothing about a GPU."
            add_notice(current(), notice)
            return (end._seconds - self._seconds) * 1e3

    return Event


_ANSWERS = {
    "is_available": True,
    "is_bf16_supported": True,
    "is_tf32_supported": True,
    "is_current_stream_capturing": False,
    "device_count": 1,
    "current_device": 0,
    "get_device_name": hopper.NAME,
    "get_device_capability": hopper.CAPABILITY,
    "get_device_properties": _PROPERTIES,
    "get_arch_list": ["sm_90"],
    "mem_get_info": (hopper.MEMORY_BYTES, hopper.MEMORY_BYTES),
    "current_stream": Stream(),
    "default_stream": Stream(),
    **dict.fromkeys(["init", "synchronize", "set_device", "set_stream", "empty_cache"]),
    **dict.fromkeys(["ipc_collect", "reset_peak_memory_stats", "reset_max_memory_allocated"]),
}
"""What each function of `torch.cuda` returns, whatever its arguments."""
_ACCELERATOR_ANSWERS = {
    "current_accelerator": torch.device("cuda"),
    "current_device_index": 0,
    **{name: _ANSWERS[name] for name in ("is_available", "device_count", "current_stream")},
    **dict.fromkeys(["synchronize", "set_device_index", "set_stream", "empty_cache"]),
}
_CUDA_VERSION = "12.8"
"""What a CPU build of torch claims to be built with."""


@contextlib.contextmanager
def patched_torch(current: Callable[[], Emulation]) -> Iterator[None]:
    """Patch torch for the length of a block. `current` returns the record that notices go to."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(products_with_out_dtype())
        for owner, attributes in _replacements(current).items():
            for name, replacement in attributes.items():
                stack.enter_context(patch.object(owner, name, replacement, create=True))
        # torch.compile would launch kernels of its own on a real device.
        stack.callback(_set_variable, "TORCHDYNAMO_DISABLE", os.environ.get("TORCHDYNAMO_DISABLE"))
        _set_variable("TORCHDYNAMO_DISABLE", "1")
        stack.enter_context(CudaOnCpu())
        yield


def _replacements(current: Callable[[], Emulation]) -> dict[Any, dict[str, Any]]:
    """Return the new attributes of each of torch's modules and classes."""
    checks = checkpoint._allowed_determinism_checks_to_fns
    return {
        torch.cuda: {
            **{name: _returning(answer) for name, answer in _ANSWERS.items()},
            **dict.fromkeys(["device", "device_of", "stream"], _Guard),
            "Stream": Stream,
            "CUDAGraph": _Graph,
            "Event": _event_class(current),
            **_random_functions(),
        },
        torch.cuda.nvtx: dict.fromkeys(["range_push", "range_pop", "mark"], _returning(None)),
        torch.accelerator: {
            **{name: _returning(answer) for name, answer in _ACCELERATOR_ANSWERS.items()},
            "device_index": _Guard,
        },
        torch.version: {"cuda": torch.version.cuda or _CUDA_VERSION},
        # A mode belongs to one thread.
        threading.Thread: {
            "_bootstrap_inner": _in_mode(vars(threading.Thread)["_bootstrap_inner"])
        },
        torch.autocast: {"__init__": _cpu_autocast(torch.autocast.__init__)},
        # A mode is off while it handles a call, and `backward` is one. The engine keeps the mode.
        torch.autograd: {"_engine_run_backward": _in_mode(torch.autograd._engine_run_backward)},
        # Checkpointing compares devices that it reads both inside and outside of the mode.
        checkpoint: {
            "_allowed_determinism_checks_to_fns": checks | {"default": _in_mode(checks["default"])}
        },
        torch.serialization: _serialization_functions(),
        torch.library.Library: {
            "impl": registering_for_the_cpu(torch.library.Library.impl, _in_mode, current)
        },
        torch: {
            "Generator": _generator_class(),
            "from_numpy": _on_host(torch.from_numpy),
            "is_autocast_enabled": _asking_the_cpu(torch.is_autocast_enabled),
            "get_autocast_dtype": _asking_the_cpu(torch.get_autocast_dtype),
            "get_autocast_gpu_dtype": _asking_the_cpu(torch.get_autocast_dtype),
        },
    }


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _returning(answer: Any) -> Callable[..., Any]:
    return lambda *args, **keywords: answer


def _random_functions() -> dict[str, Any]:
    """Return the functions of `torch.cuda` for random numbers, which use the CPU's generator."""
    generator = torch.default_generator
    return {
        "default_generators": (generator,),
        "manual_seed": generator.manual_seed,
        "manual_seed_all": generator.manual_seed,
        "initial_seed": generator.initial_seed,
        "get_rng_state": lambda device=None: generator.get_state(),
        "set_rng_state": lambda state, device=None: generator.set_state(state),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state_all": lambda states: generator.set_state(states[0]),
    }


def _serialization_functions() -> dict[str, Any]:
    """Return the functions with which `torch.save` and `torch.load` keep a storage's device."""
    real_tag = torch.serialization.location_tag
    real_restore = torch.serialization.default_restore_location

    def location_tag(storage: Any) -> Any:
        return "cuda:0" if storage_place(storage) is False else real_tag(storage)

    def restore(storage: Any, location: str) -> Any:
        restored = storage if is_cuda(location) else real_restore(storage, location)
        record_storage_place(restored, is_host=not is_cuda(location))
        return restored

    return {"location_tag": location_tag, "default_restore_location": restore}


def _generator_class() -> type:
    real = torch.Generator

    class LikeGenerator(type):
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

        def __call__(cls, device: Any = "cpu") -> Any:
            return real("cpu" if is_cuda(device) else device)

    return LikeGenerator("Generator", (), {})


def _cpu_autocast(initialise: Callable[..., None]) -> Callable[..., None]:
    def initialise_for_cpu(
        self: Any, device_type: str, dtype: Any = None, *args: Any, **keywords: Any
    ) -> None:
        if is_cuda(device_type):
            device_type = "cpu"
            dtype = dtype or torch.float16  # This is the default on a GPU.
        initialise(self, device_type, dtype, *args, **keywords)

    return initialise_for_cpu


def _asking_the_cpu(function: Callable[[str], Any]) -> Callable[..., Any]:
    return lambda device_type="cuda": function("cpu" if is_cuda(device_type) else device_type)


def _in_mode(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it enters the mode, unless the emulation has ended by then."""

    @wraps(function)
    def call_in_mode(*args: Any, **keywords: Any) -> Any:
        is_emulating = torch.cuda.Stream is Stream
        with CudaOnCpu() if is_emulating else contextlib.nullcontext():
            return function(*args, **keywords)

    return call_in_mode


def _on_host(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def make_on_host(*args: Any) -> torch.Tensor:
        tensor = function(*args)
        record_place(tensor, is_host=True)
        return tensor

    return make_on_host
