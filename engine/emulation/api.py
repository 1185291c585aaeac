"""`tw.emulate_cuda`, which runs code that was written for a CUDA GPU on the CPU."""

import contextlib
import importlib.util
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from tilewright.datasets.errors import missing_extra
from tilewright.emulation.summary import Emulation

if TYPE_CHECKING:
    from tilewright.emulation.emulator import Emulator

_emulators: list["Emulator"] = []


@contextlib.contextmanager
def emulate_cuda(
    *,
    strict: bool = False,
    ignore: str | Iterable[str] = (),
    config: int | str = 0,
    bounds: str = "storage",
    dot: str = "fast",
    max_passes: int | None = None,
    save: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Iterator[Emulation]:
    """Make torch and Triton see an H100 inside a `with` block, and run every launch on the CPU.

    Import a kernel library inside the block, since many ask about the device as they are imported.
    The block's value is an `Emulation`, which counts the launches and lists the findings.

    Args:
        strict: Raise `ProgramFailure` for a finding of the sanitizer, in place of a warning.
        ignore: The codes of the findings to drop, or "all" to turn the sanitizer off.
        config: Which of an autotuner's configs to run: a position among those that pruning keeps,
            such as 0 or -1, or "all" to run each and compare their results.
        bounds: "storage" lets an access reach all of its argument's allocation, as on a GPU.
            "tensor" lets it reach only the bytes that the argument spans.
        dot: "fast" rounds each matrix product once from float64. "hopper" gives the products of
            an H100 bit for bit.
        max_passes: The limit on the loop iterations of one program instance, by default 250,000.
        save: A new folder, which gets a case folder with a golden for each distinct launch.
        overwrite: Replace the cases that tilewright wrote in `save` before.

    Raises:
        InputError: Triton is not installed, an option is not valid, or `save` is in use.
    """
    with open_emulator(
        strict=strict,
        ignore=ignore,
        config=config,
        bounds=bounds,
        dot=dot,
        max_passes=max_passes,
        save=save,
        overwrite=overwrite,
    ) as emulator:
        yield emulator.emulation


@contextlib.contextmanager
def open_emulator(**options: Any) -> Iterator["Emulator"]:
    """Do what `emulate_cuda` does, and yield the emulator. An inner block replaces an outer one."""
    if importlib.util.find_spec("triton") is None:
        raise missing_extra("emulating CUDA", "triton")
    from tilewright.emulation.emulator import Emulator, EmulatorOptions
    from tilewright.emulation.triton_driver import patched_triton

    emulator = Emulator(EmulatorOptions.check(**options))
    with contextlib.ExitStack() as stack:
        if not _emulators:
            stack.enter_context(_patched_torch())
            stack.enter_context(patched_triton(lambda: _emulators[-1]))
        stack.enter_context(emulator.capturing())
        _emulators.append(emulator)
        stack.callback(_emulators.remove, emulator)
        yield emulator


def _patched_torch() -> contextlib.AbstractContextManager[Any]:
    if importlib.util.find_spec("torch") is None:
        return contextlib.nullcontext()
    from tilewright.emulation.torch_device import patched_torch

    return patched_torch(lambda: _emulators[-1].emulation if _emulators else Emulation())
