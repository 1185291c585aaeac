"""Launching a translated kernel over its grid, in batches of instances that run in lockstep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tilewright.core.text_layout import printable
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.ir.operation import RunSettings
from tilewright.ir.ops import Op, walk
from tilewright.kernels.numerics.memory import SWAP_IF_EQUAL
from tilewright.numerics.conventions import parse_option
from tilewright.numerics.formats import Format
from tilewright.numerics.products import DOT_RULES, check_warps
from tilewright.triton.atomics import SWAP_KINDS, Atomics
from tilewright.triton.effects import Effects
from tilewright.triton.launch_log import LaunchLog
from tilewright.triton.machine import Machine
from tilewright.triton.memory import Memory, NamedBuffer
from tilewright.triton.op_counts import OpCounts
from tilewright.triton.ttir_ops import TtirFunction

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
) -> LaunchOptions:
    """Return the options of a launch, or raise an `InputError` for one that is not valid."""
    grid = check_grid(grid)
    if not hasattr(max_passes, "__index__") or not 1 <= max_passes <= _MAX_ITERATION_LIMIT:
        limits = f"an integer from 1 to {_MAX_ITERATION_LIMIT:,}"
        raise InputError(f"max_passes is {quote(max_passes)}, but must be {limits}")
    return LaunchOptions(
        grid, parse_option("dot rule", dot, DOT_RULES), check_warps(num_warps), max_passes
    )


class LaunchResult(NamedTuple):
    """What a launch leaves behind."""

    memory: Memory
    log: LaunchLog
    contended: Mapping[Format, Array]
    """The addresses whose atomics were contended, if the kernel can observe their order."""

    def report(self) -> list[str]:
        """Print the lines that the kernel printed, and issue and return its warnings."""
        for line in self.log.printed:
            print(printable(line))
        return self.log.flush()


@dataclass(frozen=True)
class TritonKernel:
    """The entry function of a module. `file` names the module in messages."""

    function: TtirFunction
    file: str

    def run(
        self,
        buffers: Sequence[NamedBuffer],
        arguments: Sequence[Array],
        options: LaunchOptions,
        rule: str | None = None,
        counts: OpCounts | None = None,
    ) -> LaunchResult:
        """Launch the kernel on copies of the buffers, with tolerances if sums have a `rule`."""
        contended: Mapping[Format, Array] = {}
        if rule and self._observes_atomic_order:
            contended = self.run(buffers, arguments, options).contended

        memory = Memory(buffers)
        log = LaunchLog(self.file, options.grid)
        atomics = Atomics(memory, rule, contended)
        effects = Effects(log, memory, atomics, counts, reports_races=not self._may_lock)
        machine = Machine(log, effects, counts, options.max_passes)
        extra_ulps = _LOCKED_ULPS if self._may_lock else 0.0
        settings = RunSettings(rule, options.dot, options.num_warps, extra_ulps)

        instance_count = math.prod(options.grid)
        try:
            body = machine.bind_region(self.function.body, settings)
            for first in range(0, instance_count, self._batch_size):
                instances = np.arange(first, min(first + self._batch_size, instance_count))
                machine.run_batch(body, instances, arguments)
        except RecursionError:
            problem = "calls, regions or divergent branches are nested too deeply to run"
            raise InputError(f"{self.file}: {problem}") from None

        contended = atomics.find_contended() if self._observes_atomic_order else {}
        return LaunchResult(memory, log, contended)

    @cached_property
    def has_sums(self) -> bool:
        """Whether the rule for sums can affect the tolerance."""
        return any(op.name in ("reduce", "running_sum", "dot", "atomic") for op in self._ops)

    @cached_property
    def _ops(self) -> list[Op]:
        return list(walk([self.function.body]))

    @cached_property
    def _may_lock(self) -> bool:
        """Whether the kernel has a compare-and-swap, with which it could guard plain stores."""
        return any(op.name == "atomic" and op.attrs["kind"] == SWAP_IF_EQUAL for op in self._ops)

    @cached_property
    def _observes_atomic_order(self) -> bool:
        """Whether a result can show the order in which instances reached an atomic."""
        used = {value for op in self._ops for value in op.operands}
        atomics = [op for op in self._ops if op.name == "atomic"]
        return any(op.result in used or op.attrs["kind"] in SWAP_KINDS for op in atomics)

    @cached_property
    def _batch_size(self) -> int:
        """How many instances run in lockstep. Those that may wait or print run one at a time."""
        if self._observes_atomic_order:
            return 1
        if any(op.name == "print" or op.attrs.get("is_volatile") for op in self._ops):
            return 1
        largest = max((value.type.size for op in self._ops for value in op.results), default=1)
        return max(1, BATCH_ELEMENTS // largest)
