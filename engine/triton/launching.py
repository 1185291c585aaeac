"""One launch of a kernel over its grid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.ir.operation import Settings
from tilewright.ir.ops import BasicBlock, Op, Region
from tilewright.kernels.numerics.memory import SWAP_IF_EQUAL
from tilewright.numerics.conventions import one_of
from tilewright.numerics.formats import Format
from tilewright.numerics.products import RULES, check_warps
from tilewright.triton.atomics import SWAPS, Atomics
from tilewright.triton.effects import Effects, Launch
from tilewright.triton.frames import ValueFrame
from tilewright.triton.machine import MAX_PASSES, Machine
from tilewright.triton.memory import Memory
from tilewright.triton.op_counts import OpCounts
from tilewright.triton.translator import TtirFunction

MAX_PROGRAMS = 2**31 - 2
BATCH_ELEMENTS = 1 << 16
"""Of a kernel's largest tensor, over the programs that run in step: what stays in the cache."""
_UNDER_A_LOCK = 2.0


class LaunchOptions(NamedTuple):
    grid: tuple[int, ...]
    dot: str = "fast"
    num_warps: int = 4
    max_passes: int = MAX_PASSES

    @staticmethod
    def of(
        grid: Any, dot: str = "fast", num_warps: int = 4, max_passes: int = MAX_PASSES
    ) -> "LaunchOptions":
        sizes = tuple(grid) if isinstance(grid, Sequence | np.ndarray) else (grid,)
        if not 1 <= len(sizes) <= 3 or not all(
            hasattr(size, "__index__") and size >= 0 for size in sizes
        ):
            raise InputError(f"a grid is one to three whole numbers, not {quote(grid)}")
        whole = tuple(int(size) for size in (*sizes, 1, 1)[:3])
        if max(math.prod(whole), *whole) > MAX_PROGRAMS:
            raise InputError(
                f"the grid {whole} has more than the limit of {MAX_PROGRAMS:,} programs"
            )
        if not hasattr(max_passes, "__index__") or not 1 <= max_passes < 2**62:
            raise InputError(f"max_passes is a whole number from 1, not {quote(max_passes)}")
        return LaunchOptions(
            whole, one_of("dot rule", dot, RULES), check_warps(num_warps), max_passes
        )


class LaunchResult(NamedTuple):
    memory: Memory
    launch: Launch
    contended: Mapping[Format, Array]


def _reached(region: Region, seen: set[BasicBlock]) -> Iterator[Op]:
    """Each op once, however often its function is called."""
    for block in region:
        if block not in seen:
            seen.add(block)
            for op in block.ops:
                yield op
                for inner in op.regions:
                    yield from _reached(inner, seen)


@dataclass(frozen=True)
class TritonKernel:
    function: TtirFunction
    file: str

    @cached_property
    def ops(self) -> list[Op]:
        return list(_reached(self.function.body, set()))

    @cached_property
    def _sees_order(self) -> bool:
        """Whether a result can show the order in which programs reached an atomic."""
        used = {value for op in self.ops for value in op.operands}
        return any(
            op.name == "atomic" and (op.result in used or op.attrs["kind"] in SWAPS)
            for op in self.ops
        )

    @cached_property
    def _is_serial(self) -> bool:
        """Such programs may wait for each other, or print, so they run one after another."""
        return self._sees_order or any(
            op.name == "print" or op.attrs.get("is_volatile") for op in self.ops
        )

    @cached_property
    def has_sums(self) -> bool:
        return any(op.name in ("reduce", "running_sum", "dot", "atomic") for op in self.ops)

    def run(
        self,
        buffers: Sequence[tuple[str, Array]],
        arguments: Sequence[Array],
        options: LaunchOptions,
        rule: str | None = None,
        tally: OpCounts | None = None,
    ) -> LaunchResult:
        contended = (
            self.run(buffers, arguments, options).contended if rule and self._sees_order else {}
        )
        memory, launch = Memory(buffers), Launch(self.file, options.grid)
        atomics = Atomics(memory, rule, contended)
        has_locks = any(
            op.name == "atomic" and op.attrs["kind"] == SWAP_IF_EQUAL for op in self.ops
        )
        machine = Machine(
            launch, Effects(launch, memory, atomics, tally, has_locks), tally, options.max_passes
        )
        body = machine.body(
            self.function.body,
            Settings(rule, options.dot, options.num_warps, _UNDER_A_LOCK * has_locks),
        )
        largest = max((value.type.size for op in self.ops for value in op.results), default=1)
        step = 1 if self._is_serial else max(1, BATCH_ELEMENTS // largest)
        total = math.prod(options.grid)
        for first in range(0, total, step):
            machine.passes = 0
            body(ValueFrame.of(np.arange(first, min(first + step, total))), arguments)
        return LaunchResult(memory, launch, atomics.contended() if self._sees_order else {})
