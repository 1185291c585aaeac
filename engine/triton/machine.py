"""Control flow for Triton kernels, on top of the IR's interpreter.

The interpreter runs each basic block. The machine adds handlers for the ops that have regions or
effects, and follows branches between blocks. The program instances of a batch run in lockstep.
Where a condition differs among them, they split into groups that run one after the other, and the
groups' results are merged.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError
from tilewright.ir.binding import bind_op
from tilewright.ir.elementwise import as_unsigned
from tilewright.ir.interpreter import BlockInterpreter
from tilewright.ir.operation import BoundedValue, OpFunction, RunSettings, values_of
from tilewright.ir.ops import BasicBlock, Op, Region, Type, walk
from tilewright.kernels.arithmetic import cdiv
from tilewright.runtime.turns import Scheduler
from tilewright.triton import scalar_regions
from tilewright.triton.checks import types_of
from tilewright.triton.dataflow import Dataflow
from tilewright.triton.effects import EFFECTS, Launch
from tilewright.triton.frames import (
    GroupResults,
    RegionRunner,
    ValueFrame,
    find_inexact,
    mark_indeterminate,
    merge_groups,
    take,
)
from tilewright.triton.hopper import MAX_RESIDENT_PROGRAMS
from tilewright.triton.launch_log import LaunchLog
from tilewright.triton.sanitizer import promises
from tilewright.triton.sanitizer.watching import OpWatcher
from tilewright.triton.undefined import with_undefined_warning

_ANY_ORDER_ULPS = 2.0
"""The extra error allowed to each rounding in a region that a device may apply in any order."""

_Blocks = dict[BasicBlock, BlockInterpreter]


class _BranchPath(NamedTuple):
    """One side of a two-way branch."""

    run: RegionRunner
    arguments: Sequence[Any] = ()


class Machine:
    """A kernel whose ops are bound under some settings. It runs one launch at a time."""

    def __init__(
        self, body: Region, dataflow: Dataflow, settings: RunSettings, watcher: OpWatcher
    ) -> None:
        self._acquiring = dataflow.acquiring
        self._watcher = watcher
        self._spin_loops = {
            op for op in dataflow.named("while") if not self._acquiring.isdisjoint(walk(op.regions))
        }
        self._runners: dict[tuple[BasicBlock, RunSettings], RegionRunner] = {}

        # A handler takes a runner for each region of its op, the op, the frame and the operands.
        self._handlers: dict[str, Callable[..., Any]] = {
            "call": self._run_call,
            "if": self._run_if,
            "for": self._run_for,
            "while": self._run_while,
            "poll": self._run_poll,
            "fold": scalar_regions.run_fold,
            "scan": scalar_regions.run_scan,
            "map": scalar_regions.run_map,
        }
        self._body = self._bind_region(body, settings)

    def run(
        self, launch: Launch, arguments: Sequence[Any], batch_size: int, max_iterations: int
    ) -> None:
        """Run every program instance. Each batch has its own limit on iterations."""
        instance_count = math.prod(launch.log.grid)

        def run_batch(number: int) -> None:
            first = number * batch_size
            instances = np.arange(first, min(first + batch_size, instance_count))
            self._iterations = 0
            self._body(ValueFrame.for_batch(instances), arguments)

        self._launch = launch
        self._observer = self._count_op if launch.counts else None
        self._max_iterations = max_iterations
        self._writes_at_last_wait = 0
        self._scheduler = Scheduler(
            cdiv(instance_count, batch_size), run_batch, MAX_RESIDENT_PROGRAMS
        )
        try:
            self._scheduler.run()
        finally:
            del self._launch, self._scheduler  # A machine that is kept must not keep the buffers.

    @property
    def _log(self) -> LaunchLog:
        return self._launch.log

    def _bind_region(self, region: Region, settings: RunSettings) -> RegionRunner:
        """Return the function that runs a region. A callee is bound once for all its callers."""
        key = region[0], settings
        if key not in self._runners:
            bind = partial(self._bind_op, settings=settings)
            blocks = {}
            for block in region:
                *ops, terminator = block.ops
                blocks[block] = BlockInterpreter(
                    ops, block.arguments, terminator.operands, bind, frees_results=len(region) == 1
                )
            self._runners[key] = partial(self._run_blocks, blocks, region[0])
        return self._runners[key]

    def _bind_op(self, op: Op, settings: RunSettings) -> OpFunction:
        def current() -> Launch:
            return self._launch

        if op.name in self._handlers:
            run = self._bind_handler(op, settings)
        elif op.name in EFFECTS:
            run = partial(self._run_effect, EFFECTS[op.name], op)
        elif op.name in promises.CHECKS:
            run = partial(self._run_check, promises.CHECKS[op.name], op)
        else:
            run = with_undefined_warning(op, bind_op(op, settings, lambda: self._log), current)
        return self._watcher.watch(op, run, current)

    def _bind_handler(self, op: Op, settings: RunSettings) -> OpFunction:
        if op.name in ("fold", "scan"):
            settings = settings._replace(extra_ulps=_ANY_ORDER_ULPS)
        regions = [self._bind_region(region, settings) for region in op.regions]
        handler = partial(self._handlers[op.name], *regions, op)

        def run(*operands: Any) -> Any:
            log = self._launch.log
            frame = log.frame
            results = handler(frame, *operands)
            log.frame = frame  # The op's regions may have run on other frames.
            return results

        return run

    def _run_effect(self, handler: Callable[..., Any], op: Op, *operands: Any) -> Any:
        launch = self._launch
        return handler(launch, op, launch.log.frame, *operands)

    def _run_check(self, check: Callable[..., None], op: Op, *operands: Any) -> None:
        launch = self._launch
        if launch.races:
            check(launch.log, launch.memory, op, launch.log.frame, *operands)

    def _count_op(self, op: Op, result: Any, operands: list[Any]) -> None:
        assert self._launch.counts is not None
        self._launch.counts.add_op(op, self._log.frame.count)

    def _wait(self, op: Op) -> None:
        """Let the other program instances run, since this one is spinning."""
        write_count = self._launch.memory.write_count
        if write_count != self._writes_at_last_wait:
            self._writes_at_last_wait = write_count
            self._scheduler.idle_turns = 0
        # While nothing is written, the waiting instances share one limit on iterations.
        iterations = self._iterations
        self._count_iterations(op, max(1, self._scheduler.idle_turns - iterations))
        self._scheduler.pass_turn()
        self._iterations = iterations + 1

    def _run_poll(self, op: Op, frame: ValueFrame, pointers: Any, expected: Any) -> Any:
        """Load until every lane has its expected value or, with a timeout, until none can."""
        while True:
            loaded = self._launch.load(op, frame, pointers)
            has_arrived = values_of(loaded) == values_of(expected)
            if has_arrived.all() or (op.attrs["has_timeout"] and self._scheduler.is_stalled):
                return loaded if op.attrs["has_timeout"] else values_of(loaded)
            self._wait(op)
            self._log.frame = frame

    def _count_iterations(self, op: Op, count: int = 1) -> None:
        """Count iterations against the limit. A branch or a call counts as one too."""
        self._iterations += count
        if self._iterations > self._max_iterations:
            raise InputError(
                f"{self._log.location_text(op)}: one program instance has run more than the "
                f"limit of {self._max_iterations:,} loop iterations; raise it with --max-passes, "
                "unless the loop never ends"
            )

    def _run_blocks(
        self, blocks: _Blocks, block: BasicBlock, frame: ValueFrame, arguments: Sequence[Any]
    ) -> list[Any]:
        """Run a region from one of its blocks until it returns."""
        self._log.frame = frame
        while True:
            operands = blocks[block].run(frame, arguments, self._observer)
            terminator = block.ops[-1]
            if terminator.name == "return":
                return operands

            self._count_iterations(terminator)
            targets = terminator.attrs["targets"]
            target = targets[0]
            if len(targets) == 2:
                condition = operands[0]
                if type(condition) is BoundedValue or condition.any() != condition.all():
                    return self._run_both_targets(blocks, terminator, frame, operands)
                if not condition.all():
                    target = targets[1]
            block = target.block
            arguments = operands[target.operands]

    def _run_both_targets(
        self, blocks: _Blocks, branch: Op, frame: ValueFrame, operands: list[Any]
    ) -> list[Any]:
        """Run the rest of a region after a branch. The groups do not join until it returns."""
        if_true, if_false = [
            _BranchPath(partial(self._run_blocks, blocks, target.block), operands[target.operands])
            for target in branch.attrs["targets"]
        ]
        any_return = next(block.ops[-1] for block in blocks if block.ops[-1].name == "return")
        result_types = types_of(any_return.operands)
        return self._run_branch(branch, frame, operands[0], if_true, if_false, result_types)

    def _run_branch(
        self,
        op: Op,
        frame: ValueFrame,
        condition: Any,
        if_true: _BranchPath,
        if_false: _BranchPath,
        result_types: Sequence[Type],
    ) -> list[Any]:
        """Run each path on the invocations that take it, and return the results of all."""
        is_indeterminate = self._check_condition(op, condition)
        frame = frame.with_indeterminate(is_indeterminate)

        is_true = values_of(condition)
        if is_true.all():
            results = if_true.run(frame, if_true.arguments)
        elif not is_true.any():
            results = if_false.run(frame, if_false.arguments)
        else:
            groups = []
            for path, takes_path in ((if_true, is_true), (if_false, ~is_true)):
                indices = np.flatnonzero(takes_path)
                arguments = [take(x, indices) for x in path.arguments]
                groups.append(GroupResults(indices, path.run(frame.subset(indices), arguments)))
            results = merge_groups(frame.count, groups, result_types)
        return [mark_indeterminate(x, is_indeterminate) for x in results]

    def _check_condition(self, op: Op, *scalars: Any) -> Array | None:
        """Return a mask of the invocations whose path a device might choose otherwise, if any.

        Only the path that is taken here runs, so there is a warning if the op writes to memory.
        """
        is_inexact = find_inexact(*scalars)
        if is_inexact is None or not is_inexact.any():
            return None
        if any(nested.name in ("store", "atomic") for nested in walk(op.regions)):
            text = (
                "the path taken depends on a rounding or on the order of atomics, "
                "and the tolerance does not cover stores on the other path"
            )
            self._log.add(op, "undecided", text, int(is_inexact.sum()))
        return is_inexact

    def _run_call(
        self, callee: RegionRunner, op: Op, frame: ValueFrame, *arguments: Any
    ) -> list[Any]:
        self._count_iterations(op)
        return callee(frame, arguments)

    def _run_if(
        self, then: RegionRunner, otherwise: RegionRunner, op: Op, frame: ValueFrame, condition: Any
    ) -> list[Any]:
        paths = _BranchPath(then), _BranchPath(otherwise)
        return self._run_branch(op, frame, condition, *paths, types_of(op.results))

    def _run_for(self, body: RegionRunner, op: Op, frame: ValueFrame, *operands: Any) -> list[Any]:
        """Run a counted loop. Invocations with the same trip count leave it together."""
        start, stop, step, *carried = operands
        is_indeterminate = self._check_condition(op, start, stop, step)
        count = frame.count
        trip_counts = np.broadcast_to(self._trip_counts(op, start, stop, step), count)

        frame = frame.with_indeterminate(is_indeterminate)
        index = values_of(start)
        step = values_of(step)
        dtype = op.operands[0].type.element.compute_dtype
        active = np.arange(count)
        finished = []
        completed = 0
        for trip_count in np.unique(trip_counts).tolist():
            for _ in range(completed, trip_count):
                carried = body(frame, [index, *carried])
                index = np.add(index, step, dtype=dtype)
            completed = trip_count

            leaves = trip_counts[active] == trip_count
            if leaves.all():
                break
            finished.append(GroupResults(active[leaves], [take(x, leaves) for x in carried]))
            staying = np.flatnonzero(~leaves)
            frame = frame.subset(staying)
            active = active[staying]
            index = take(index, staying)
            step = take(step, staying)
            carried = [take(x, staying) for x in carried]

        finished.append(GroupResults(active, carried))
        results = merge_groups(count, finished, types_of(op.results))
        return [mark_indeterminate(x, is_indeterminate) for x in results]

    def _trip_counts(self, op: Op, *bounds: Any) -> Array:
        """Return each invocation's number of iterations, after checking it against the limit."""
        arrays = [values_of(x) for x in bounds]
        if op.attrs["unsigned"]:
            arrays = [as_unsigned(array) for array in arrays]
        exact: list[Any] = [array.astype(object) for array in arrays]  # These cannot overflow.
        start, stop, step = exact
        if ((step <= 0) & (start < stop)).any():
            place = self._log.location_text(op)
            raise InputError(f"{place}: the loop's step is {step.min()}, so it never ends")

        trip_counts: Array = np.maximum(0, cdiv(stop - start, np.maximum(step, 1)))
        self._count_iterations(op, trip_counts.max())
        return trip_counts.astype(np.int64)

    def _run_while(
        self, before: RegionRunner, after: RegionRunner, op: Op, frame: ValueFrame, *initial: Any
    ) -> list[Any]:
        """Run a loop whose region `before` gives the condition and the values that it passes on."""
        count = frame.count
        active = np.arange(count)
        finished = []
        is_indeterminate = np.zeros(count, bool)
        carried: Sequence[Any] = initial
        while True:
            write_count = self._launch.memory.write_count
            condition, *passed = before(frame, carried)
            is_inexact = find_inexact(condition)
            if is_inexact is not None and (is_inexact & ~is_indeterminate[active]).any():
                is_indeterminate[active] |= is_inexact
                frame = frame.with_indeterminate(is_inexact)
                if op.results:  # A loop with no result, such as a spin lock, gets no warning.
                    self._check_condition(op, condition)

            stays = values_of(condition)
            if not stays.any():
                break
            if not stays.all():
                finished.append(GroupResults(active[~stays], [take(x, ~stays) for x in passed]))
                staying = np.flatnonzero(stays)
                frame = frame.subset(staying)
                active = active[staying]
                passed = [take(x, staying) for x in passed]
            self._count_iterations(op)
            carried = after(frame, passed)
            if op in self._spin_loops and self._launch.memory.write_count == write_count:
                self._wait(op)

        finished.append(GroupResults(active, passed))
        results = merge_groups(count, finished, types_of(op.results))
        return [mark_indeterminate(x, is_indeterminate) for x in results]
