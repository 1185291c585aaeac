"""Unrolls the loops of a kernel.

A check need not see every iteration. Once it has taken many steps, it runs only the first and the
last iteration of each loop, where offsets are most extreme. A loop whose bounds it cannot know
runs once.
"""

import ast
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.kernels.arithmetic import cdiv
from tilewright.pypto.arguments import as_integer
from tilewright.pypto.frames import CallFrame
from tilewright.pypto.scalars import RuntimeInt
from tilewright.pypto.values import UNKNOWN, CannotCheck, Symbol, is_number

if TYPE_CHECKING:
    from tilewright.pypto.statements import Tracer

MAX_ITERATIONS = 200_000
"""The limit on the iterations of a loop, times those of the loops around it."""
FULL_CHECK_STEPS = 100_000
"""After this many steps, a check skips all but the first and the last iteration of a loop."""
_ONE_PASS_STEPS = 300_000
"""After this many, it skips the last as well."""

Jump = ast.Return | ast.Break | ast.Continue | None
"""The statement that left a block early, or None if the block ran to its end."""


class Loops:
    """The loops of one trace."""

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer
        self.outer_iterations = 1
        self.has_skipped = False

    @contextmanager
    def nested(self, count: int) -> Iterator[None]:
        """Count a loop of this many iterations against the limit, for the length of a block."""
        outer = self.outer_iterations
        self._check_iterations(count if self._tracer.builder.is_checking else count * outer)
        self.outer_iterations *= max(count, 1)
        try:
            yield
        finally:
            self.outer_iterations = outer

    def _check_iterations(self, iterations: int) -> None:
        if iterations > MAX_ITERATIONS:
            raise self._tracer.builder.limit_error(
                f"the body of this loop runs for {iterations:,} iterations in all, "
                f"but the limit is {MAX_ITERATIONS:,}"
            )

    def skips(self, position: int, count: int) -> bool:
        """Return whether a check leaves out the iteration at this position."""
        steps = self._tracer.steps
        if not self._tracer.builder.is_checking or steps < FULL_CHECK_STEPS or position == 0:
            return False
        is_skipped = position < count - 1 or steps > _ONE_PASS_STEPS
        self.has_skipped |= is_skipped
        return is_skipped

    def run_counted(self, node: ast.For, header: ast.Call, frame: CallFrame) -> Jump:
        """Run `for i in pl.range(...)` and its like."""
        tracer = self._tracer
        bounds = [tracer.evaluate(argument, frame) for argument in header.args]
        if UNKNOWN in bounds:
            raise CannotCheck
        carried = _CarriedValues(tracer, node, header, frame)
        if Symbol in map(type, bounds):
            first = bounds[0] if len(bounds) > 1 else 0
            carried.forget()
            jump = self._iterate(node, [Symbol.new(getattr(first, "guess", first))], carried, frame)
            _forget_numbers(node, frame)
            return jump

        indices = range(*(as_integer(bound, "a loop bound") for bound in bounds))
        # `len` overflows on a range of more than 2^63 items.
        count = cdiv(abs(indices.stop - indices.start), abs(indices.step)) if indices else 0
        index_type = int if frame.is_call_to(header, "unroll") else RuntimeInt
        with self.nested(count):
            return self._iterate(
                node, map(index_type, self._chosen(indices, carried)), carried, frame
            )

    def _chosen(self, indices: range, carried: "_CarriedValues") -> Iterator[int]:
        count = len(indices)
        for position, index in enumerate(indices):
            if self.skips(position, count):
                carried.forget()
                if not self.skips(count - 1, count):
                    yield indices[-1]
                return
            yield index

    def _iterate(
        self, node: ast.For, indices: Iterable[Any], carried: "_CarriedValues", frame: CallFrame
    ) -> Jump:
        builder = self._tracer.builder
        bounds = []
        for index in indices:
            bounds.append(len(builder.ops))
            self._tracer.assign(node.target, carried.with_index(index), frame)
            jump = self._tracer.run_block(node.body, frame)
            if isinstance(jump, ast.Return):
                return jump
            if isinstance(jump, ast.Break):
                break
            if jump is None:
                carried.take_yielded()
        if frame.is_call_to(node.iter, "parallel"):
            builder.parallel_loops.append([*bounds, len(builder.ops)])
        carried.finish()
        return None

    def run_plain(self, node: ast.For, frame: CallFrame) -> Jump:
        """Run a `for` loop of plain Python."""
        items = self._tracer.items_of(node.iter, frame)
        return self._iterate(node, items, _CarriedValues(self._tracer, node, None, frame), frame)

    def run_while(
        self, node: ast.While | ast.For, header: ast.Call | None, frame: CallFrame
    ) -> Jump:
        """Run `while c`, or `for ... in pl.while_(...)`, whose body begins with `pl.cond(c)`."""
        tracer = self._tracer
        carried = _CarriedValues(tracer, node, header, frame)
        test, body = _condition_and_body(node, frame)
        for iteration in range(1, MAX_ITERATIONS + 2):
            self._check_iterations(iteration)
            if isinstance(node, ast.For):
                tracer.assign(node.target, carried.values, frame)
            condition = tracer.evaluate_condition(test, frame)
            if not condition:
                break
            jump = tracer.run_block(body, frame)
            if isinstance(jump, ast.Return):
                return jump
            if jump is None:
                carried.take_yielded()
            if isinstance(condition, Symbol):
                carried.forget()
            if isinstance(jump, ast.Break) or isinstance(condition, Symbol):
                break
        carried.finish()
        return None


def _condition_and_body(
    node: ast.While | ast.For, frame: CallFrame
) -> tuple[ast.expr, Sequence[ast.stmt]]:
    if isinstance(node, ast.While):
        return node.test, node.body
    first = getattr(node.body[0], "value", None)
    if not isinstance(first, ast.Call) or not frame.is_call_to(first, "cond") or not first.args:
        raise RuleViolation("unsupported", "the body of pl.while_ must begin with pl.cond(...)")
    return first.args[0], node.body[1:]


class _CarriedValues:
    """The values of `for i, (u, v) in pl.range(n, init_values=(u0, v0))`, if a loop has any.

    If the body ends with `p, q = pl.yield_(u1, v1)`, then u1 and v1 are the next iteration's u and
    v. After the loop, p and q hold the last values, even if the body never ran.
    """

    def __init__(
        self, tracer: "Tracer", node: ast.For | ast.While, header: ast.Call | None, frame: CallFrame
    ) -> None:
        self._tracer = tracer
        self._node = node
        self._frame = frame
        keywords = {keyword.arg: keyword.value for keyword in header.keywords} if header else {}
        self._has_values = "init_values" in keywords
        self.values = tracer.evaluate(keywords["init_values"], frame) if self._has_values else None
        last = node.body[-1]
        self._yields = self._has_values and frame.is_call_to(getattr(last, "value", None), "yield_")
        self._target = (
            last.targets[0] if isinstance(last, ast.Assign) else getattr(last, "target", None)
        )

    def with_index(self, index: Any) -> Any:
        return (index, self.values) if self._has_values else index

    def take_yielded(self) -> None:
        if self._yields:
            frame = self._frame
            yielded = (
                self._tracer.evaluate(self._target, frame) if self._target else frame.last_value
            )
            self.values = yielded if isinstance(yielded, tuple) else (yielded,)

    def forget(self) -> None:
        """Make a symbol of each number that the iterations which do not run might have changed."""
        _forget_numbers(self._node, self._frame)
        if isinstance(self.values, tuple):
            self.values = tuple(Symbol.new(x) if is_number(x) else x for x in self.values)

    def finish(self) -> None:
        if self._yields and self._target and isinstance(self.values, tuple):
            values = self.values[0] if len(self.values) == 1 else self.values
            self._tracer.assign(self._target, values, self._frame)


def _forget_numbers(loop: ast.stmt, frame: CallFrame) -> None:
    for name in assigned_names(loop):
        if is_number(frame.variables.get(name)):
            frame.variables[name] = Symbol.new(frame.variables[name])


@lru_cache(maxsize=1024)
def assigned_names(node: ast.stmt) -> list[str]:
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]
