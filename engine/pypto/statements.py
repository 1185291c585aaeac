"""Following a kernel's statements. None depends on data, so loops unroll and calls are inlined."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.pypto import calls, moving
from tilewright.pypto.annotations import declared, held_to
from tilewright.pypto.arguments import described, whole
from tilewright.pypto.builder import UNKNOWN, Ref
from tilewright.pypto.expressions import (
    FUNCTIONS,
    CallFrame,
    ExpressionEvaluator,
    construct,
    unknown_call,
)
from tilewright.pypto.source import KernelDefinition, SourceFile, dotted

MAX_PASSES, MAX_CALL_DEPTH = 200_000, 32
_LOOPS, _BLOCKS = ("range", "parallel", "unroll", "pipeline"), ("at", "incore")
_HINTS = ("stage", "name_hint", "level", "chunk", "optimizations")
_STATEMENTS = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.For, ast.If, ast.With),
    *(ast.Return, ast.Break, ast.Continue, ast.Pass),
)
Exit = ast.Return | ast.Break | ast.Continue | None
_RESULT = " result"


class Tracer(ExpressionEvaluator):
    def __init__(self, source: SourceFile, sizes: Mapping[str, Any]) -> None:
        super().__init__(source, sizes)
        self._passes, self._depth, self._kernels, self._is_in_core = 1, 0, 0, False

    def scan(self, kernel: KernelDefinition) -> None:
        """Name what is not supported, even where this run would not reach it."""
        for node in kernel.statements_and_calls:
            name = self.source.pl_name(node.func) if isinstance(node, ast.Call) else None
            with self.at(node, f"pl.{name}" if name else ""):
                self._require_known(kernel, node, name)

    def _require_known(self, kernel: KernelDefinition, node: ast.AST, name: str | None) -> None:
        if not isinstance(node, ast.Call):
            if not isinstance(node, _STATEMENTS):
                raise RuleViolation("unsupported", f"{construct(node)} is not supported")
        elif name is None:
            if ".".join(dotted(node.func)) not in FUNCTIONS and not self.source.callee(
                kernel, node.func
            ):
                raise unknown_call(node)
        elif name not in (*_LOOPS, *_BLOCKS, "yield_"):
            calls.find_entry(name)

    @contextmanager
    def _on_a_core(self, starts: bool) -> Iterator[None]:
        """Each outermost stretch of in-core work is costed as one kernel."""
        builder, was = self.builder, (self._is_in_core, self.builder.kernel)
        if starts and not self._is_in_core:
            self._kernels += 1
            self._is_in_core, builder.kernel = True, self._kernels
        try:
            yield
        finally:
            self._is_in_core, builder.kernel = was

    def call_kernel(
        self, kernel: KernelDefinition, positional: list[Any], keywords: dict[str, Any]
    ) -> Any:
        names, frame = [p.arg for p in kernel.parameters], CallFrame(kernel, kernel.scope)
        arguments = kernel.node.args
        defaults = zip(arguments.args[::-1], arguments.defaults[::-1], strict=False)
        given = {p.arg: self.value(default, frame) for p, default in defaults}
        given |= dict(zip(names, positional, strict=False)) | keywords
        if len(positional) > len(names) or given.keys() != set(names):
            raise RuleViolation(
                "unsupported", f"{kernel.name} takes {', '.join(names) or 'nothing'}"
            )
        for parameter in kernel.parameters:
            name, wanted = parameter.arg, declared(self, parameter.annotation, frame)
            frame.names[name] = held_to(wanted, given[name], f"{name} of {kernel.name}", frame)
        return self.run(frame)

    def run(self, frame: CallFrame) -> Any:
        if self._depth == MAX_CALL_DEPTH:
            raise self.builder.refusal(
                f"calls are nested deeper than the limit of {MAX_CALL_DEPTH}"
            )
        self._depth += 1
        with self._on_a_core(frame.kernel.is_in_core):
            self._block(frame.kernel.node.body, frame)
        self._depth -= 1
        return frame.names.get(_RESULT)

    def _block(self, body: Sequence[ast.stmt], frame: CallFrame) -> Exit:
        for statement in body:
            self.step()
            if leaving := self._statement(statement, frame):
                return leaving
        return None

    def _statement(self, node: ast.stmt, frame: CallFrame) -> Exit:
        if isinstance(node, ast.Break | ast.Continue | ast.Pass):
            return None if isinstance(node, ast.Pass) else node
        with self.at(node):
            if not isinstance(node, _STATEMENTS):
                raise RuleViolation("", "")  # `scan` has named it
            return getattr(self, f"_run_{type(node).__name__.lower()}")(node, frame)  # type: ignore[no-any-return]
        for inner in ast.walk(node):
            if isinstance(inner, ast.Name) and isinstance(inner.ctx, ast.Store):
                frame.names[inner.id] = UNKNOWN
        if isinstance(node, ast.Return):
            frame.names[_RESULT] = UNKNOWN
            return node
        return None

    def _assign(self, target: ast.expr, value: Any, frame: CallFrame) -> None:
        if isinstance(target, ast.Name):
            frame.names[target.id] = value
            if isinstance(value, Ref) and value.is_whole and not value.storage.value.name:
                value.storage.value.name = target.id
        elif isinstance(target, ast.Tuple | ast.List):
            count = len(target.elts)
            values = (
                (value,) * count
                if value is UNKNOWN or (count == 1 and type(value) is not tuple)
                else value
            )
            if type(values) is not tuple or len(values) != count:
                raise RuleViolation("unsupported", f"{count} names for {described(value)}")
            for part, each in zip(target.elts, values, strict=True):
                self._assign(part, each, frame)
        elif isinstance(target, ast.Subscript):
            self._write(target, value, frame)
        else:
            raise RuleViolation("unsupported", f"assigning to {construct(target)} is not supported")

    def _write(self, target: ast.Subscript, value: Any, frame: CallFrame) -> None:
        held = self.value(target.value, frame)
        if UNKNOWN in (held, value):
            return
        with self.at(target, "assemble"):
            if not isinstance(held, Ref) or not isinstance(value, Ref):
                raise RuleViolation(
                    "kind", f"cannot write {described(value)} into {described(held)}"
                )
            offset, extents, shape = self.window(held, target.slice, frame)
            if moving.squeezed(shape) != moving.squeezed(value.shape):
                raise RuleViolation("shape", f"cannot write {value} into a window of {list(shape)}")
            moving.write(self.builder, held, value, offset, extents)

    def _run_assign(self, node: ast.Assign, frame: CallFrame) -> None:
        value = self.value(node.value, frame)
        for target in node.targets:
            self._assign(target, value, frame)

    def _run_annassign(self, node: ast.AnnAssign, frame: CallFrame) -> None:
        if node.value:
            value, what = self.value(node.value, frame), ast.unparse(node.target)
            self._assign(node.target, self._annotated(node.annotation, value, what, frame), frame)

    def _annotated(self, node: ast.expr | None, value: Any, what: str, frame: CallFrame) -> Any:
        is_returned = what == _RESULT
        if isinstance(node, ast.Subscript) and dotted(node.value)[-1:] in (["tuple"], ["Tuple"]):
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            if type(value) is not tuple or len(value) != len(parts):
                return value
            return tuple(
                self._annotated(p, v, what, frame) for p, v in zip(parts, value, strict=True)
            )
        if type(value) is tuple:
            return value
        return held_to(
            declared(self, node, frame),
            value,
            "the result" if is_returned else what,
            frame,
            is_returned,
        )

    def _run_augassign(self, node: ast.AugAssign, frame: CallFrame) -> None:
        operands = self.value(node.target, frame), self.value(node.value, frame)
        self._assign(node.target, self.arithmetic(node, node.op, *operands), frame)

    def _run_expr(self, node: ast.Expr, frame: CallFrame) -> None:
        frame.names[" last"] = self.value(node.value, frame)

    def _run_return(self, node: ast.Return, frame: CallFrame) -> Exit:
        value = self.value(node.value, frame) if node.value else None
        frame.names[_RESULT] = self._annotated(frame.kernel.node.returns, value, _RESULT, frame)
        return node

    def _run_if(self, node: ast.If, frame: CallFrame) -> Exit:
        test = self.condition(node.test, frame)
        if test is UNKNOWN:
            raise RuleViolation("", "")
        return self._block(node.body if test else node.orelse, frame)

    def _header(self, node: ast.expr, names: Sequence[str], keywords: Sequence[str]) -> ast.Call:
        if not isinstance(node, ast.Call) or self.source.pl_name(node.func) not in names:
            is_named = (
                isinstance(node, ast.Call) and self.source.pl_name(node.func) not in calls.ENTRIES
            )
            raise RuleViolation(
                "" if is_named else "unsupported", f"{construct(node)} here is not supported"
            )
        for keyword in node.keywords:
            if keyword.arg not in (*keywords, *_HINTS):
                raise RuleViolation(
                    "unsupported", f"the argument {keyword.arg} of {ast.unparse(node.func)}"
                )
        return node

    def _run_with(self, node: ast.With, frame: CallFrame) -> Exit:
        for item in node.items:
            self._header(item.context_expr, _BLOCKS, ())
            if item.optional_vars:
                raise RuleViolation("unsupported", "naming a task with `as` is not supported")
        with self._on_a_core(True):
            return self._block(node.body, frame)

    def _indices(self, call: ast.Call, frame: CallFrame) -> range:
        bounds = [self.value(argument, frame) for argument in call.args]
        if UNKNOWN in bounds:
            raise RuleViolation("", "")
        indices = range(*(whole(bound, "a loop's bound") for bound in bounds))
        count = max(0, -((indices.start - indices.stop) // indices.step))
        if count * self._passes > MAX_PASSES:
            raise self.builder.refusal(
                f"{count * self._passes:,} passes; the limit is {MAX_PASSES:,}"
            )
        return indices

    def _run_for(self, node: ast.For, frame: CallFrame) -> Exit:
        """`p, q = pl.yield_(u, v)` at the end of the body carries values to the next pass."""
        call, last = self._header(node.iter, _LOOPS, ["init_values"]), node.body[-1]
        if node.orelse:
            raise RuleViolation("unsupported", "a loop with `else` is not supported")
        indices, outer = self._indices(call, frame), self._passes
        given = [self.value(k.value, frame) for k in call.keywords if k.arg == "init_values"]
        carried = given[0] if given else None
        value = getattr(last, "value", None)
        yields = isinstance(value, ast.Call) and self.source.pl_name(value.func) == "yield_"
        targets = last.targets if isinstance(last, ast.Assign) else [getattr(last, "target", None)]
        self._passes *= max(len(indices), 1)
        try:
            for index in indices:
                self._assign(node.target, (index, carried) if given else index, frame)
                leaving = self._block(node.body, frame)
                if isinstance(leaving, ast.Return):
                    return leaving
                if isinstance(leaving, ast.Break):
                    break
                if given and yields and not leaving:
                    found = (
                        self.value(targets[0], frame) if targets[0] else frame.names.get(" last")
                    )
                    carried = found if type(found) is tuple else (found,)
        finally:
            self._passes = outer
        if given and yields and targets[0] and type(carried) is tuple:
            self._assign(targets[0], carried if len(carried) > 1 else carried[0], frame)
        return None
