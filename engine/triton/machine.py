"""Running a kernel's IR. Programs run in step, in batches, and part where a condition differs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, first_line
from tilewright.ir.binding import bound_op
from tilewright.ir.elementwise import unsigned
from tilewright.ir.operation import Settings, values_of
from tilewright.ir.ops import BasicBlock, Op, Region, Type, Value, walk
from tilewright.triton import folding
from tilewright.triton.effects import Effects, Launch
from tilewright.triton.emitter import types_of
from tilewright.triton.frames import ValueFrame, doubt_in, merged, picked, undecided
from tilewright.triton.op_counts import OpCounts
from tilewright.triton.undefined import undefined_for

MAX_PASSES = 250_000
_EFFECTS = ("program_id", "num_programs", "load", "store", "atomic", "assert", "print")
_FOLDS = {"fold": folding.fold, "scan": folding.scan, "map": folding.map_}
_ANY_ORDER = 2.0
"""Extra last places for each rounding in a region whose order of use the device chooses."""
Step = Callable[[ValueFrame], None]
Body = folding.Body


def _used(op: Op) -> list[Value]:
    inner = (
        []
        if op.name == "call"
        else [x for region in op.regions for each in walk(region) for x in each.operands]
    )
    return [*op.operands, *inner]


class Machine:
    def __init__(
        self, launch: Launch, effects: Effects, tally: OpCounts | None, max_passes: int
    ) -> None:
        self._launch, self._effects, self._tally, self._max_passes = (
            launch,
            effects,
            tally,
            max_passes,
        )
        self.passes = 0
        """Of all loops, for the batch in hand."""
        self._bodies: dict[tuple[BasicBlock, Settings], Body] = {}

    def body(self, region: Region, settings: Settings) -> Body:
        """A function from a frame and the region's arguments to its results."""
        if (key := (region[0], settings)) not in self._bodies:
            blocks = {block: self._steps(block, settings, len(region) == 1) for block in region}
            self._bodies[key] = partial(self._run, blocks, region[0])
        return self._bodies[key]

    def _run(
        self,
        blocks: dict[BasicBlock, list[Step]],
        block: BasicBlock,
        frame: ValueFrame,
        arguments: Sequence[Any],
    ) -> list[Any]:
        while True:
            for value, x in zip(block.arguments, arguments, strict=True):
                frame[value.number] = x
            for step in blocks[block]:
                step(frame)
            end = block.ops[-1]
            given = [frame[value.number] for value in end.operands]
            if end.name == "return":
                return given
            self._pass(end)
            targets = end.attrs["targets"]
            if len(targets) == 2:
                ways = [partial(self._jump, blocks, target, given) for target in targets]
                if type(given[0]) is not np.ndarray or given[0].any() != given[0].all():
                    returns = next(each.ops[-1] for each in blocks if each.ops[-1].name == "return")
                    return self._either(end, frame, given[0], ways, types_of(returns.operands))
                targets = targets[not given[0].all() :]
            block, arguments = targets[0][0], given[targets[0][1]]

    def _jump(
        self,
        blocks: dict[BasicBlock, list[Step]],
        target: tuple[BasicBlock, slice],
        given: list[Any],
        frame: ValueFrame,
        lanes: Array | None,
    ) -> list[Any]:
        arguments = [x if lanes is None else picked(x, lanes) for x in given[target[1]]]
        return self._run(blocks, target[0], frame, arguments)

    def _either(
        self,
        op: Op,
        frame: ValueFrame,
        test: Any,
        ways: Sequence[Callable[..., list[Any]]],
        kinds: Sequence[Type],
    ) -> list[Any]:
        """Each way takes a frame, and which of these runners it holds unless it holds all."""
        holds, doubt = values_of(test), self._doubt(op, test)
        frame = frame.doubting(doubt)
        if holds.all() or not holds.any():
            results = ways[not holds.all()](frame, None)
        else:
            groups = np.flatnonzero(holds), np.flatnonzero(~holds)
            parts = [
                (lanes, way(frame.part(lanes), lanes))
                for lanes, way in zip(groups, ways, strict=True)
            ]
            results = merged(frame.count, parts, kinds)
        return results if doubt is None else [undecided(x, doubt) for x in results]

    def _doubt(self, op: Op, *values: Any) -> Array | None:
        doubt = doubt_in(*values)
        if doubt is None or not doubt.any():
            return None
        if any(each.name in ("store", "atomic") for region in op.regions for each in walk(region)):
            text = "this hinges on a rounding or an order; stores on the other path are not covered"
            self._launch.add(op, "undecided", text, int(doubt.sum()))
        return doubt

    def _pass(self, op: Op, count: int = 1) -> None:
        self.passes += count
        if self.passes > self._max_passes:
            raise InputError(
                f"{self._launch.place(op)}: loops have made more than the limit of "
                f"{self._max_passes:,} passes in one program. Raise it with --max-passes, unless "
                "the loop never ends or waits for a later program"
            )

    def _steps(self, block: BasicBlock, settings: Settings, frees: bool) -> list[Step]:
        """Values are dropped after their last use, so that the next ones find the memory warm."""
        own = {result for op in block.ops for result in op.results} if frees else set()
        seen, steps = set(block.ops[-1].operands), []
        for op in reversed(block.ops[:-1]):
            used = {*_used(op), *op.results}
            steps.append(self._step(op, settings, [value.number for value in (used - seen) & own]))
            seen |= used
        return steps[::-1]

    def _step(self, op: Op, settings: Settings, dead: list[int]) -> Step:
        run, takes_frame = self._bound(op, settings)
        operands, results = (
            [value.number for value in values] for values in (op.operands, op.results)
        )
        is_single, launch, tally = not op.regions and len(results) == 1, self._launch, self._tally

        def step(frame: ValueFrame) -> None:
            launch.frame, given = frame, [frame[number] for number in operands]
            try:
                found = run(op, frame, *given) if takes_frame else run(*given)
            except InputError:
                raise
            except (ValueError, TypeError, IndexError, RecursionError) as error:
                problem = f"{op.spelling} cannot run on these types: {first_line(error)}"
                raise InputError(f"{launch.place(op)}: {problem}") from None
            if is_single:
                frame[results[0]] = found
            elif results:
                frame.update(zip(results, found, strict=True))
            for number in dead:
                del frame[number]
            if tally:
                tally.count(op, frame.count)

        return step

    def _bound(self, op: Op, settings: Settings) -> tuple[Callable[..., Any], bool]:
        if op.name in _EFFECTS:
            return getattr(self._effects, op.name + "_" * (op.name == "assert")), True
        if op.name in _FOLDS:
            inner = settings._replace(looser=_ANY_ORDER) if op.name != "map" else settings
            return partial(_FOLDS[op.name], self.body(op.regions[0], inner)), True
        if op.regions:
            return partial(
                getattr(self, f"_{op.name}"),
                *(self.body(region, settings) for region in op.regions),
            ), True
        run, watched = bound_op(op, settings, self._launch), undefined_for(op)
        if watched is None:
            return run, False

        def watching(*operands: Any) -> Any:
            if (lanes := watched[1](*map(values_of, operands))).any():
                share = self._launch.frame.count * op.operands[-1].type.size / lanes.size
                self._launch.add(
                    op, "undefined", watched[0], round(np.count_nonzero(lanes) * share)
                )
            return run(*operands)

        return watching, False

    def _call(self, body: Body, op: Op, frame: ValueFrame, *arguments: Any) -> list[Any]:
        self._pass(op)
        return body(frame, arguments)

    def _if(self, then: Body, otherwise: Body, op: Op, frame: ValueFrame, test: Any) -> list[Any]:
        ways = [lambda part, _, body=body: body(part, ()) for body in (then, otherwise)]
        return self._either(op, frame, test, ways, types_of(op.results))

    def _for(self, body: Body, op: Op, frame: ValueFrame, *operands: Any) -> list[Any]:
        doubt, dtype = self._doubt(op, *operands[:3]), op.operands[0].type.element.compute_dtype
        read = unsigned if op.attrs["unsigned"] else np.asarray
        start, stop, step = (read(values_of(x)).astype(object) for x in operands[:3])
        if ((step <= 0) & (start < stop)).any():
            raise InputError(
                f"{self._launch.place(op)}: the loop's step is {step.min()}, so it never ends"
            )
        counts = np.maximum(0, -((start - stop) // np.maximum(step, 1)))
        self._pass(op, counts.max())
        counts = np.broadcast_to(counts.astype(np.int64), frame.count)
        total, lanes, finished, done = frame.count, np.arange(frame.count), [], 0
        frame, (index, _, stride, *carried) = frame.doubting(doubt), operands
        index, stride = values_of(index), values_of(stride)
        for end in np.unique(counts).tolist():
            for _ in range(done, end):
                carried, index = body(frame, [index, *carried]), np.add(index, stride, dtype=dtype)
            done, ends = end, counts[lanes] == end
            finished.append(
                (lanes[ends], carried if ends.all() else [picked(x, ends) for x in carried])
            )
            if not ends.all():
                left = np.flatnonzero(~ends)
                frame, lanes = frame.part(left), lanes[left]
                index, stride, *carried = (picked(x, left) for x in (index, stride, *carried))
        return [undecided(x, doubt) for x in merged(total, finished, types_of(op.results))]

    def _while(
        self, before: Body, after: Body, op: Op, frame: ValueFrame, *carried: Any
    ) -> list[Any]:
        total, lanes = frame.count, np.arange(frame.count)
        finished: list[tuple[Array, list[Any]]] = []
        doubts = np.zeros(total, bool)
        while True:
            test, *values = before(frame, carried)
            if (doubt := doubt_in(test)) is not None and (doubt & ~doubts[lanes]).any():
                doubts[lanes] |= doubt
                frame = frame.doubting(self._doubt(op, test) if op.results else doubt)
            goes_on = values_of(test)
            if not goes_on.any():
                results = merged(total, [*finished, (lanes, values)], types_of(op.results))
                return [undecided(x, doubts) for x in results]
            if not goes_on.all():
                finished.append((lanes[~goes_on], [picked(x, ~goes_on) for x in values]))
                left = np.flatnonzero(goes_on)
                frame, lanes, values = (
                    frame.part(left),
                    lanes[left],
                    [picked(x, left) for x in values],
                )
            self._pass(op)
            carried = tuple(after(frame, values))
