"""Runs the blocks of an `spmd` launch, and the two vector lanes of `split_aiv`.

Blocks share tensors and nothing else. They run in rising order, up to each barrier in turn.
"""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.kernels.arithmetic import cdiv
from tilewright.pypto import windows
from tilewright.pypto.arguments import as_choice, as_integer
from tilewright.pypto.frames import CallFrame
from tilewright.pypto.races import AccessLog
from tilewright.pypto.scalars import RuntimeInt
from tilewright.pypto.values import UB, UNKNOWN, CannotCheck, Ref, Symbol, describe
from tilewright.runtime.turns import Scheduler

if TYPE_CHECKING:
    from tilewright.pypto.statements import Tracer

MAX_WAITING_BLOCKS = 1024
_LANES = 2
_SPLIT_AXES = {"NONE": None, "UP_DOWN": -2, "LEFT_RIGHT": -1}


@dataclass
class _Split:
    """One `split_aiv` loop."""

    axis: int | None
    lane: int = 0
    gathered: list[Ref] = field(default_factory=list)
    """The result of each `aic_gather`, in the order of the calls."""
    gather_count: int = 0
    """How many of those the running lane has written."""


@dataclass
class _Block:
    """The block that is running."""

    index: Any
    count: Any
    scheduler: Scheduler | None = None
    split: _Split | None = None
    phase: int = 0


class Launches:
    """The launches of one trace, and which of its ops are in in-core code."""

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer
        self._builder = tracer.builder
        self._kernel_count = 0
        self._block = _Block(RuntimeInt(0), RuntimeInt(1))

    @contextmanager
    def in_core(self, enters_core: bool = True) -> Iterator[None]:
        """Number the ops of each outermost in-core region as one kernel, for the cost model."""
        outer_kernel = self._builder.kernel
        if enters_core and not outer_kernel:
            self._kernel_count += 1
            self._builder.kernel = self._kernel_count
        try:
            yield
        finally:
            self._builder.kernel = outer_kernel

    def block_index(self) -> Any:
        return self._block.index

    def block_count(self) -> Any:
        return self._block.count

    def lane(self) -> Any:
        return RuntimeInt(self._block.split.lane if self._block.split else 0)

    def launch(
        self, count: Any, frame: CallFrame, run_block: Callable[[Any, CallFrame], Any]
    ) -> Any:
        """Call `run_block` with each index, and return its last result. Its names stay visible."""
        if count is UNKNOWN:
            raise CannotCheck
        is_known = not isinstance(count, Symbol)
        total = max(as_integer(count, "the number of blocks"), 0) if is_known else 1
        builder = self._builder
        log = AccessLog()
        bounds: list[int] = []
        finished = [(frame.variables, None)]

        def run_batch(number: int) -> None:
            if self._tracer.loops.skips(number, total):
                return
            index = RuntimeInt(number) if is_known else Symbol.new(0)
            bounds.append(len(builder.ops))
            restore()
            self._enter(_Block(index, RuntimeInt(total) if is_known else count, scheduler))
            inner = replace(frame, variables=dict(frame.variables))
            result = run_block(index, inner)
            finished[0] = inner.variables, result

        outer = self._block, builder.accesses
        scheduler = Scheduler(total, run_batch, MAX_WAITING_BLOCKS)
        with self._tracer.loops.nested(total), self.in_core():
            builder.accesses = log
            restore = self._save_position()
            try:
                scheduler.run()
            finally:
                restore()
                self._block, builder.accesses = outer
        builder.parallel_loops.append([*bounds, len(builder.ops)])
        for race in log.races():
            builder.report_at(
                race.file,
                race.location,
                "warning",
                "race",
                race.message,
                "give each block its own elements, or add with atomic=pl.AtomicType.Add",
            )
        frame.variables, result = finished[0]
        return result

    def _enter(self, block: _Block) -> None:
        self._block = block
        if log := self._builder.accesses:
            log.block = getattr(block.index, "guess", block.index)
            log.phase = block.phase

    def _save_position(self) -> Callable[[], None]:
        """Return a function that restores the state of which each block needs a copy of its own."""
        tracer = self._tracer
        builder = self._builder
        place = builder.file, builder.location, builder.spelling
        depths = tracer.call_depth, tracer.loops.outer_iterations

        def restore() -> None:
            builder.file, builder.location, builder.spelling = place
            tracer.call_depth, tracer.loops.outer_iterations = depths

        return restore

    def pass_barrier(self) -> None:
        """Let every other block run up to its own barrier."""
        block = self._block
        if block.scheduler is None:
            return
        if not isinstance(block.count, Symbol) and block.count > MAX_WAITING_BLOCKS:
            problem = (
                f"{block.count:,} blocks meet at a barrier; the limit is {MAX_WAITING_BLOCKS:,}"
            )
            raise self._builder.limit_error(problem)
        restore = self._save_position()
        block.scheduler.pass_turn()
        restore()
        block.phase += 1
        self._enter(block)

    def run_lanes(self, node: ast.For, mode: Any, frame: CallFrame) -> None:
        """Run `for lane in pl.split_aiv(...)`. The names that lane 0 assigns stay visible."""
        axis = _SPLIT_AXES[as_choice(mode, list(_SPLIT_AXES), "split mode")]
        calls = (each for each in ast.walk(node) if isinstance(each, ast.Call))
        shards = any(frame.is_call_to(call, *SHARDING_CALLS) for call in calls)
        lanes = range(_LANES if axis is None or shards else 1)  # The compiler may split by itself.
        frames = [replace(frame, variables=dict(frame.variables)) for _ in lanes]

        block = self._block
        block.split = split = _Split(axis)
        try:
            with self.in_core():
                for split.lane, inner in enumerate(frames):
                    split.gather_count = 0
                    self._tracer.assign(node.target, self.lane(), inner)
                    self._tracer.run_block(node.body, inner)
        finally:
            block.split = None
        frame.variables = frames[0].variables

    def _split_axis(self, x: Any) -> int | None:
        if x is UNKNOWN:
            raise CannotCheck
        if not isinstance(x, Ref) or len(x.shape) < 2:
            raise RuleViolation("kind", f"expected a matrix, but got {describe(x)}")
        if self._block.split is None:
            raise RuleViolation("unsupported", "this is supported only in a loop over pl.split_aiv")
        return self._block.split.axis

    def shard(self, x: Any) -> Any:
        """Return the running lane's half of a value."""
        axis = self._split_axis(x)
        if axis is None:
            return x
        shape = list(x.shape)
        shape[axis] = cdiv(shape[axis], _LANES)
        offset = [0] * len(shape)
        offset[axis] = self.lane() * shape[axis]
        window = windows.take_window(self._builder, x, offset, shape, clamp=True)
        value = self._builder.emit("move", [self._builder.read(window)], UB)
        result = self._builder.new_ref(x.kind, value, x.storage.is_product)
        return replace(result, valid=window.valid, unsure=x.unsure)

    def gather(self, half: Any) -> Any:
        """Write the running lane's half of a value, and return the whole."""
        axis = self._split_axis(half)
        split = self._block.split
        if axis is None or split is None:
            return half
        builder = self._builder
        shape = list(half.shape)
        shape[axis] *= _LANES
        if split.gather_count == len(split.gathered):
            empty = builder.emit("undefined", [], element=half.element, shape=tuple(shape))
            split.gathered.append(builder.new_ref(half.kind, empty))
        whole = split.gathered[split.gather_count]
        split.gather_count += 1

        offset = [0] * len(shape)
        offset[axis] = split.lane * half.shape[axis]
        windows.write_window(builder, whole, half, offset, half.valid)
        valid = list(half.valid)
        if split.lane:
            valid[axis] = offset[axis] + valid[axis] if valid[axis] else whole.valid[axis]
        whole.valid = tuple(valid)  # Lane 0's names hold this very `Ref`.
        whole.unsure = half.unsure
        return whole


SHARDING_CALLS = tuple(
    f"{space}{name}" for space in ("", "tile.", "tensor.") for name in ("aiv_shard", "aic_gather")
)
