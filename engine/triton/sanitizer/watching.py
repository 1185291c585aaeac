"""Wraps the ops of a kernel that the sanitizer must see, other than its accesses and hints."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tilewright.datasets.arrays import Array
from tilewright.ir.operation import OpFunction
from tilewright.ir.ops import Op
from tilewright.triton.dataflow import Dataflow
from tilewright.triton.effects import Launch
from tilewright.triton.frames import materialize
from tilewright.triton.sanitizer import suspects
from tilewright.triton.sanitizer.suspects import Suspicion

_IMPLICIT_BARRIERS = ("reduce", "running_sum", "fold", "scan", "dot", "gather", "histogram")
"""These ops pass values between warps, for which the compiler usually inserts a barrier."""

CurrentLaunch = Callable[[], Launch]


class OpWatcher:
    """Leaves every op as it is, for a run without the sanitizer."""

    def __init__(self, dataflow: Dataflow) -> None:
        self._acquiring = dataflow.acquiring
        self._offset_ops = suspects.find_offset_ops(dataflow)

    def watch(self, op: Op, run: OpFunction, current: CurrentLaunch) -> OpFunction:
        return run


class SanitizingWatcher(OpWatcher):
    """Tells the sanitizer of the ops that order accesses, and of offsets that may wrap."""

    def watch(self, op: Op, run: OpFunction, current: CurrentLaunch) -> OpFunction:
        def run_synchronising(*operands: Any) -> Any:
            launch = current()
            assert launch.races
            if op in self._acquiring:
                launch.races.synchronise(launch.log.frame)
            launch.races.pass_barrier()
            return run(*operands)

        def run_product(a: Any, b: Any) -> Any:
            if suspects.may_wrap(op, a, b):
                current().suspects.noted[op] = Suspicion("overflow", "", 0)
            return run(a, b)

        if op.name in _IMPLICIT_BARRIERS or op in self._acquiring:
            return run_synchronising
        if op.name in ("mul", "shl") and op in self._offset_ops:
            return run_product
        return run


class WideningWatcher(OpWatcher):
    """Computes addresses as if their offsets had 64 bits, and notes the ops that wrap."""

    def watch(self, op: Op, run: OpFunction, current: CurrentLaunch) -> OpFunction:
        if op not in self._offset_ops:
            return run
        return suspects.without_wrapping(
            op, run, self._offset_ops, lambda: current().log.frame, partial(_note_wrap, current)
        )


def _note_wrap(current: CurrentLaunch, op: Op, result: Array, exact: Array) -> None:
    launch = current()
    if op in launch.suspects.noted:
        return
    result, exact = (materialize(x, op.type, len(exact)) for x in (result, exact))
    lane = int((result != exact).argmax())
    reason = (
        f"in {launch.log.lane_name(lane, op.type.shape)}, "
        f"an int32 offset of {exact.item(lane):,} wraps to {result.item(lane):,}"
    )
    instance = launch.log.frame.instances.item(lane // op.type.size)
    launch.suspects.noted[op] = Suspicion("overflow", reason, instance)
