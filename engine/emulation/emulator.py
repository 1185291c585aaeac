"""Runs the Triton launches of an emulation on the CPU, and reports what the sanitizer finds."""

import contextlib
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import triton
from triton.runtime import _allocation
from triton.runtime.errors import OutOfResources

from tilewright.datasets.errors import InputError, capture_warnings, quote
from tilewright.datasets.text import PathLike
from tilewright.emulation import placement
from tilewright.emulation.autotuning import ALL_CONFIGS, Autotuning
from tilewright.emulation.capture import Capture
from tilewright.emulation.summary import Emulation, SanitizerWarning, add_finding, add_notice
from tilewright.ir.diagnostics import ProgramFailure
from tilewright.numerics.conventions import parse_option
from tilewright.triton import hopper
from tilewright.triton.compiling import CompiledLaunch, compile_launch
from tilewright.triton.host_launch import HostLaunch
from tilewright.triton.host_memory import BOUNDS, plain_tensors
from tilewright.triton.launching import DEFAULT_MAX_ITERATIONS, LaunchOptions, check_options
from tilewright.triton.sanitizer.findings import Finding, parse_codes

_NOMINAL_REGISTERS = 32
"""What a compiled kernel claims to use for each thread, since no machine code is made."""


class EmulatorOptions(NamedTuple):
    """The arguments of `emulate_cuda`."""

    launch: LaunchOptions
    strict: bool
    config: int | str
    bounds: str
    save: PathLike | None
    overwrite: bool

    @staticmethod
    def check(
        strict: bool = False,
        ignore: str | Iterable[str] = (),
        config: int | str = 0,
        bounds: str = "storage",
        dot: str = "fast",
        max_passes: int | None = None,
        save: PathLike | None = None,
        overwrite: bool = False,
    ) -> "EmulatorOptions":
        if triton.knobs.runtime.interpret:
            raise InputError(
                "tilewright takes the place of the interpreter; unset TRITON_INTERPRET"
            )
        choice = str(config).strip().lower()
        if choice != ALL_CONFIGS and not choice.removeprefix("-").isdecimal():
            raise InputError(f"config is {quote(config)}, but must be an integer or all")
        passes = DEFAULT_MAX_ITERATIONS if max_passes is None else max_passes
        return EmulatorOptions(
            launch=check_options(grid=1, dot=dot, max_passes=passes, ignore=ignore),
            strict=strict,
            config=choice if choice == ALL_CONFIGS else int(choice),
            bounds=parse_option("bounds", bounds, BOUNDS),
            save=save,
            overwrite=overwrite,
        )


class Emulator:
    """The state of one `emulate_cuda` block."""

    def __init__(self, options: EmulatorOptions) -> None:
        self.options = options
        self._launch_options = options.launch
        self.emulation = Emulation()
        self._autotuning = Autotuning(self.emulation, options.config, self.report)
        self._capture: Capture | None = None
        self._warned: dict[Any, Any] = {}
        """The registry with which `warnings` shows each finding once."""

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """Save the launches of a block if the options ask for that, even if the block fails."""
        if self.options.save is not None:
            self._capture = Capture(self.options.save, self.options.overwrite, self.emulation)
        try:
            yield
        finally:
            if self._capture:
                self._capture.close()

    def ignore_also(self, codes: Iterable[str]) -> None:
        """Drop these findings as well as those of the options, until the next call."""
        ignore = parse_codes([*self.options.launch.ignore, *codes])
        self._launch_options = self.options.launch._replace(ignore=ignore)

    def autotune(self, tuner: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """Stand in for `Autotuner.run`."""
        return self._autotuning.run(tuner, args, keywords)

    def launch(
        self, function: Any, args: Sequence[Any], grid: Any, warmup: bool, keywords: dict[str, Any]
    ) -> "CompiledKernel":
        """Stand in for `JITFunction.run`."""
        for hook in function.pre_run_hooks:
            hook(*args, **keywords)
        with plain_tensors(), capture_warnings() as notices:
            compiled = compile_launch(function, args, keywords)
        if not warmup:
            _check_resources(compiled)
            grid = grid(compiled.meta) if callable(grid) else grid
            with plain_tensors():
                prepared = HostLaunch(compiled, grid, self._launch_options, self.options.bounds)
                self._run(function, prepared)
        for notice in notices:
            add_notice(self.emulation, notice)
        return CompiledKernel(function, compiled, keywords)

    def _run(self, function: Any, prepared: HostLaunch) -> None:
        self.emulation.kernels[f"{function.__module__}.{function.__name__}"] += 1
        config_run = self._autotuning.config_run
        if self._capture and not config_run:
            self._capture.add(prepared)
        if any(placement.is_on_host(each.tensor) for each in prepared.tensors.values()):
            notice = f"{function.__name__} was given a CPU tensor, which a GPU would refuse."
            add_notice(self.emulation, notice)

        launch = prepared.run(rule="drift" if config_run else None)
        launch.log.print_lines()
        if launch.races and launch.races.is_full:
            notice = f"{function.__name__} made too many accesses for all to be checked for races."
            add_notice(self.emulation, notice)
        if _lacks_allocator(prepared):
            message = "the kernel makes a tensor descriptor, so it needs triton.set_allocator"
            launch.log.find_in_launch(prepared.kernel.source, "launch", message)
        if config_run:
            config_run.record(prepared, launch)
        else:
            self.report(launch.log.findings.values())

    def report(self, findings: Iterable[Finding]) -> None:
        """Record some findings, and then warn of them or fail."""
        kept = [each for each in findings if each.code not in self._launch_options.ignore]
        recorded = [add_finding(self.emulation, each) for each in kept]
        if kept and self.options.strict:
            raise ProgramFailure("\n".join(map(str, kept)))
        for finding in recorded:
            warnings.warn_explicit(
                str(finding), SanitizerWarning, *finding.file_and_line, registry=self._warned
            )


class CompiledKernel:
    """What a launch or a warm-up returns, in place of Triton's class of this name."""

    n_regs = _NOMINAL_REGISTERS
    n_spills = 0
    n_max_threads = hopper.MAX_PROGRAM_THREADS

    def __init__(self, function: Any, compiled: CompiledLaunch, keywords: dict[str, Any]) -> None:
        self._function = function
        self._specialisation = compiled.specialisation
        self._keywords = keywords
        self.name = compiled.specialisation.name
        self.asm = {"ttir": compiled.specialisation.text}

    @property
    def metadata(self) -> Any:
        specialisation = self._specialisation
        fields = {"name": self.name, "shared": specialisation.shared_bytes}
        return SimpleNamespace(**vars(specialisation.options) | fields)

    def _init_handles(self) -> None:
        """Do nothing, since there is no machine code to load."""

    def __getitem__(self, grid: Any) -> Any:
        """Return a launcher that takes every argument by position, constexprs included."""
        names = self._function.arg_names

        def launch(*args: Any, stream: Any = None) -> None:
            given = names[: len(args)]
            keywords = {name: x for name, x in self._keywords.items() if name not in given}
            self._function[grid](*args, **keywords)

        return launch


def _check_resources(compiled: CompiledLaunch) -> None:
    """Raise what Triton raises for a kernel that does not fit, since its callers may catch that."""
    threads = compiled.specialisation.options.num_warps * hopper.WARP_THREADS
    if threads > hopper.MAX_PROGRAM_THREADS:
        error = OutOfResources(threads, hopper.MAX_PROGRAM_THREADS, "threads")
    elif shared_bytes := compiled.excess_shared_bytes():
        error = OutOfResources(shared_bytes, hopper.MAX_SHARED_BYTES, "shared memory")
    else:
        return
    error.add_note(f"The kernel is at {compiled.program.kernel.source}.")
    raise error


def _lacks_allocator(prepared: HostLaunch) -> bool:
    is_unset = isinstance(_allocation._allocator.get(), _allocation.NullAllocator)
    return is_unset and "tt.make_tensor_descriptor" in prepared.compiled.specialisation.text
