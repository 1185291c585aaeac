"""Launching a translated kernel over its grid, in batches of instances that run in lockstep."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.ir.operation import RunSettings
from tilewright.kernels.numerics.memory import OFFSET_BITS, SWAP_IF_EQUAL
from tilewright.numerics.conventions import parse_option
from tilewright.numerics.formats import Format
from tilewright.numerics.products import DOT_RULES, check_warps
from tilewright.triton.atomics import Atomics
from tilewright.triton.buffers import NamedBuffer
from tilewright.triton.dataflow import Dataflow
from tilewright.triton.effects import Launch
from tilewright.triton.launch_log import LaunchLog
from tilewright.triton.machine import Machine
from tilewright.triton.memory import Memory
from tilewright.triton.op_counts import OpCounts
from tilewright.triton.sanitizer.findings import CODES, parse_codes
from tilewright.triton.sanitizer.promises import check_grid_limits
from tilewright.triton.sanitizer.races import RaceDetector
from tilewright.triton.sanitizer.reruns import Reruns
from tilewright.triton.sanitizer.suspects import Suspects, find_leaking_loads
from tilewright.triton.sanitizer.watching import OpWatcher, SanitizingWatcher, WideningWatcher
from tilewright.triton.ttir_ops import TtirFunction
from tilewright.triton.ttir_types import signless

DEFAULT_MAX_ITERATIONS = 250_000
DEFAULT_NUM_WARPS = 4
MAX_INSTANCES = 2**31 - 2
BATCH_ELEMENTS = 1 << 16
"""The size of a kernel's largest tensor, over a whole batch, that still stays in the cache."""

_MAX_ITERATION_LIMIT = 2**62 - 1
_LOCKED_ULPS = 2.0
"""The extra error allowed to each rounding if instances take a lock, as they may in any order."""


class LaunchOptions(NamedTuple):
    """How to launch a kernel. The fields' names are keywords of `Program.run`, and are stored."""

    grid: tuple[int, ...]
    """The number of program instances along x, y and z."""
    dot: str
    num_warps: int
    max_passes: int
    """The limit on the loop iterations of one program instance."""
    ignore: tuple[str, ...] = ()
    """The codes of the sanitizer's findings to drop. With all of them, the sanitizer is off."""


def check_grid(grid: Any) -> tuple[int, ...]:
    """Return a launch grid with three axes, from one number or from up to three."""
    sizes = tuple(grid) if isinstance(grid, Sequence | np.ndarray) else (grid,)
    are_counts = all(hasattr(size, "__index__") and size >= 0 for size in sizes)
    if not 1 <= len(sizes) <= 3 or not are_counts:
        raise InputError(f"the grid is {quote(grid)}, but must be one to three integers from 0")

    padded = tuple(map(int, sizes)) + (1,) * (3 - len(sizes))
    if max(math.prod(padded), *padded) > MAX_INSTANCES:
        limit = f"the limit of {MAX_INSTANCES:,} program instances"
        raise InputError(f"the grid {padded} has more than {limit}")
    return padded


def check_options(
    grid: Any,
    dot: str = "fast",
    num_warps: int = DEFAULT_NUM_WARPS,
    max_passes: int = DEFAULT_MAX_ITERATIONS,
    ignore: str | Iterable[str] = (),
) -> LaunchOptions:
    """Return the options of a launch, or raise an `InputError` for one that is not valid."""
    grid = check_grid(grid)
    if not hasattr(max_passes, "__index__") or not 1 <= max_passes <= _MAX_ITERATION_LIMIT:
        limits = f"an integer from 1 to {_MAX_ITERATION_LIMIT:,}"
        raise InputError(f"max_passes is {quote(max_passes)}, but must be {limits}")
    return LaunchOptions(
        grid=grid,
        dot=parse_option("dot rule", dot, DOT_RULES),
        num_warps=check_warps(num_warps),
        max_passes=max_passes,
        ignore=parse_codes(ignore),
    )


class _RunKind(NamedTuple):
    """How one run of a launch differs from another."""

    watcher: type[OpWatcher] = OpWatcher
    rule: str | None = None
    errs_upward: Callable[[Array], Array] | None = None


class TritonKernel:
    """The entry function of a module. `file` names the module in messages."""

    def __init__(self, function: TtirFunction, file: str) -> None:
        self.function = function
        self.file = file
        self.dataflow = Dataflow(function.body)
        for load in find_leaking_loads(self.dataflow):
            load.attrs["may_leak"] = True
        self._idle_machines: dict[tuple[Any, ...], list[Machine]] = defaultdict(list)

    @property
    def source(self) -> str:
        """Where the kernel starts, in its own source or else in the TTIR."""
        statement = self.function.statement
        return statement.source or f"{self.file}:{statement.line}"

    def run(
        self,
        buffers: Sequence[NamedBuffer],
        arguments: Sequence[Array],
        options: LaunchOptions,
        rule: str | None = None,
        counts: OpCounts | None = None,
    ) -> Launch:
        """Launch the kernel, with tolerances if sums have a `rule`.

        The buffers are written in place. If the launch fails, they are left as they were.
        """
        run_once = partial(self._run_once, arguments, options)
        if CODES.keys() <= set(options.ignore):
            return run_once(_RunKind(rule=rule), buffers, Suspects(), counts)
        launch = run_once(_RunKind(SanitizingWatcher, rule), buffers, Suspects(), counts)
        check_grid_limits(launch.log, self.source)
        if not launch.suspects.noted:
            return launch

        elements = self.buffer_elements(arguments)
        Reruns(launch, partial(run_once, _RunKind(WideningWatcher)), elements).report_overflow()
        guilty = Reruns(launch, partial(run_once, _RunKind()), elements).report_undefined()
        if guilty and rule:
            launch.memory.undo()
            again = run_once(_RunKind(rule=rule), buffers, Suspects(indeterminate=guilty))
            launch.memory = again.memory
        launch.suspects.indeterminate = guilty
        return launch

    def run_with_errors(
        self,
        launch: Launch,
        arguments: Sequence[Array],
        options: LaunchOptions,
        rule: str,
        errs_upward: Callable[[Array], Array],
    ) -> Memory:
        """Repeat a launch on copies, with errors that `RunSettings.errs_upward` chooses."""
        buffers = [each._replace(data=each.data.copy()) for each in launch.memory.initial_buffers()]
        suspects = Suspects(indeterminate=launch.suspects.indeterminate)
        kind = _RunKind(rule=rule, errs_upward=errs_upward)
        return self._run_once(arguments, options, kind, buffers, suspects).memory

    def buffer_elements(self, arguments: Sequence[Array]) -> dict[int, Format]:
        """Return the format that an argument reads each buffer as, by the buffer's number."""
        parameters = zip(self.function.parameters, arguments, strict=True)
        return {
            _buffer_number(value): signless(parameter.type.pointee.element)
            for parameter, value in parameters
            if parameter.type.pointee
        }

    def _run_once(
        self,
        arguments: Sequence[Array],
        options: LaunchOptions,
        kind: _RunKind,
        buffers: Sequence[NamedBuffer],
        suspects: Suspects,
        counts: OpCounts | None = None,
    ) -> Launch:
        final_owners: Mapping[Format, Array] = {}
        if kind.rule and self.dataflow.observes_order:
            rehearsal = self._run_once(arguments, options, _RunKind(), buffers, Suspects())
            rehearsal.memory.undo()
            final_owners = rehearsal.atomics.owners

        memory = Memory(buffers)
        log = LaunchLog(self.file, options.grid, options.ignore)
        atomics = Atomics(memory, kind.rule, final_owners)
        launch = Launch(log, memory, atomics, suspects, bool(kind.rule), counts=counts)
        if kind.watcher is SanitizingWatcher:
            read_and_written = self._read_and_written(arguments, len(buffers))
            launch.races = RaceDetector(log, memory, options.num_warps, read_and_written)
        try:
            self._run_machine(launch, arguments, options, kind)
        except BaseException as error:
            memory.undo()
            if not isinstance(error, RecursionError):
                raise
            problem = "calls, regions or divergent branches are nested too deeply to run"
            raise InputError(f"{self.file}: {problem}") from None
        return launch

    def _run_machine(
        self, launch: Launch, arguments: Sequence[Array], options: LaunchOptions, kind: _RunKind
    ) -> None:
        """Run on a machine that an earlier launch has bound, if one is free."""
        extra_ulps = _LOCKED_ULPS if self._may_lock else 0.0
        settings = RunSettings(
            kind.rule, options.dot, options.num_warps, extra_ulps, kind.errs_upward
        )
        idle = [] if kind.errs_upward else self._idle_machines[settings, kind.watcher]
        try:
            machine = idle.pop()
        except IndexError:
            watcher = kind.watcher(self.dataflow)
            machine = Machine(self.function.body, self.dataflow, settings, watcher)
        machine.run(launch, arguments, self._batch_size, options.max_passes)
        idle.append(machine)

    def _read_and_written(self, arguments: Sequence[Array], buffer_count: int) -> Collection[int]:
        """Return the numbers of the buffers that the kernel may both load from and write to."""
        numbers = set(range(1, buffer_count + 1))
        for positions in (self.dataflow.read_parameters, self.dataflow.written_parameters):
            if positions is not None:
                numbers &= {_buffer_number(arguments[i]) for i in positions}
        return numbers

    @cached_property
    def has_sums(self) -> bool:
        """Whether the rule for sums can affect the tolerance."""
        return bool(self.dataflow.named("reduce", "running_sum", "dot", "atomic"))

    @cached_property
    def staged_bytes(self) -> int:
        """The size of the tiles that Triton may keep in shared memory, for one stage of a loop."""
        operands = {x for op in self.dataflow.named("dot") for x in op.operands[:2]}
        results = [op.type.size_bytes for op in self.dataflow.named("dot")]
        blocks = [op.operands[0].type.pointee for op in self.dataflow.named("check_descriptor")]
        staged = [*(x.type for x in operands), *filter(None, blocks)]
        return max([sum(each.size_bytes for each in staged), *results])

    @cached_property
    def _may_lock(self) -> bool:
        """Whether the kernel has a compare-and-swap, with which it could guard plain stores."""
        return any(op.attrs["kind"] == SWAP_IF_EQUAL for op in self.dataflow.named("atomic"))

    @cached_property
    def _batch_size(self) -> int:
        """How many instances run in lockstep. Those that may wait or print run one at a time."""
        if self.dataflow.observes_order or self.dataflow.named("print"):
            return 1
        sizes = (value.type.size for op in self.dataflow.ops for value in op.results)
        return max(1, BATCH_ELEMENTS // max(sizes, default=1))


def _buffer_number(pointer: Array) -> int:
    """Return the buffer of a pointer argument, or of a descriptor, which starts with its base."""
    return int(pointer.item(0)) >> OFFSET_BITS
