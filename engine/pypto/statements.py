"""Executes the statements of a PyPTO kernel, to record the ops that they run.

Control flow may not depend on the program's data. Every loop is therefore unrolled, every branch is
decided and every call is inlined, which leaves one flat list of ops.
"""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.kernels.arithmetic import cdiv
from tilewright.pypto import calls, memory_ops
from tilewright.pypto.annotations import apply_annotation, read_annotation
from tilewright.pypto.arguments import as_integer
from tilewright.pypto.expressions import (
    CallFrame,
    ExpressionEvaluator,
    unsupported_call,
    unsupported_syntax,
)
from tilewright.pypto.scalars import PYTHON_FUNCTIONS, apply_operator
from tilewright.pypto.source import (
    KernelDefinition,
    SourceFile,
    default_arguments,
    dotted_name,
    excerpt,
)
from tilewright.pypto.values import UNKNOWN, CannotCheck, Ref, describe, squeeze

MAX_ITERATIONS = 200_000
"""The limit on the iterations of a loop, times those of the loops around it."""
MAX_CALL_DEPTH = 32

_LOOP_FUNCTIONS = ("range", "parallel", "unroll", "pipeline")
_WITH_FUNCTIONS = ("at", "incore")
_HINT_KEYWORDS = ("stage", "name_hint", "level", "chunk", "optimizations")
"""The arguments of those functions that guide the compiler, and do not change a result."""
_SUPPORTED_STATEMENTS = (
    ast.Assign,
    ast.AnnAssign,
    ast.AugAssign,
    ast.Expr,
    ast.For,
    ast.If,
    ast.With,
    ast.Return,
    ast.Break,
    ast.Continue,
    ast.Pass,
)

Jump = ast.Return | ast.Break | ast.Continue | None
"""The statement that left a block early, or None if the block ran to its end."""


class Tracer(ExpressionEvaluator):
    """An interpreter for kernels, which emits IR into `builder` instead of computing on data."""

    def __init__(self, source: SourceFile, sizes: Mapping[str, Any]) -> None:
        super().__init__(source, sizes)
        self._outer_iterations = 1
        self._call_depth = 0
        self._kernel_count = 0
        self._is_in_core = False
        self._reported_nodes: set[ast.AST] = set()

    def report_unsupported(self, kernel: KernelDefinition) -> None:
        """Report every unsupported statement and call, even in a branch that is never taken."""
        for node in kernel.statements_and_calls:
            name = self.source.pl_name(node.func) if isinstance(node, ast.Call) else None
            with self.reporting_at(node, f"pl.{name}" if name else ""):
                self._require_supported(kernel, node, name)
                continue
            self._reported_nodes.add(node)

    def _require_supported(self, kernel: KernelDefinition, node: ast.AST, name: str | None) -> None:
        if not isinstance(node, ast.Call):
            if not isinstance(node, _SUPPORTED_STATEMENTS):
                raise unsupported_syntax(node)
        elif name is None:
            is_python = ".".join(dotted_name(node.func)) in PYTHON_FUNCTIONS
            if not is_python and not self.source.find_callee(kernel, node.func):
                raise unsupported_call(node)
        elif name not in (*_LOOP_FUNCTIONS, *_WITH_FUNCTIONS, "yield_"):
            calls.find_definition(name)

    @contextmanager
    def _in_core(self, enters_core: bool) -> Iterator[None]:
        """Number the ops of each outermost in-core region as one kernel, for the cost model."""
        was_in_core = self._is_in_core
        outer_kernel = self.builder.kernel
        if enters_core and not was_in_core:
            self._kernel_count += 1
            self._is_in_core = True
            self.builder.kernel = self._kernel_count
        try:
            yield
        finally:
            self._is_in_core = was_in_core
            self.builder.kernel = outer_kernel

    def call_kernel(
        self, kernel: KernelDefinition, positional: list[Any], keywords: dict[str, Any]
    ) -> Any:
        frame = CallFrame(kernel, kernel.scope)
        names = [parameter.arg for parameter in kernel.parameters]
        defaults = default_arguments(kernel.node)
        arguments = {name: self.evaluate(default, frame) for name, default in defaults.items()}
        arguments.update(zip(names, positional, strict=False))
        arguments.update(keywords)
        if len(positional) > len(names) or arguments.keys() != set(names):
            message = f"the arguments do not match the function {kernel.name}({', '.join(names)})"
            raise RuleViolation("unsupported", message)

        for parameter in kernel.parameters:
            name = parameter.arg
            annotation = read_annotation(self, parameter.annotation, frame)
            what = f"the parameter {name} of {kernel.name}"
            frame.variables[name] = apply_annotation(annotation, arguments[name], what, frame)
        return self.run(frame)

    def run(self, frame: CallFrame) -> Any:
        """Execute the body of a kernel whose parameters are bound, and return its result."""
        if self._call_depth == MAX_CALL_DEPTH:
            raise self.builder.limit_error(
                f"calls are nested deeper than the limit of {MAX_CALL_DEPTH}"
            )
        self._call_depth += 1
        with self._in_core(frame.kernel.is_in_core):
            self._run_block(frame.kernel.node.body, frame)
        self._call_depth -= 1
        return frame.result

    def _run_block(self, body: Sequence[ast.stmt], frame: CallFrame) -> Jump:
        for statement in body:
            self.count_step()
            if jump := self._run_or_skip(statement, frame):
                return jump
        return None

    def _run_or_skip(self, node: ast.stmt, frame: CallFrame) -> Jump:
        """Execute a statement. If it breaks a rule, everything that it assigns becomes UNKNOWN."""
        with self.reporting_at(node):
            return self._run_statement(node, frame)

        for child in ast.walk(node):
            if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
                frame.variables[child.id] = UNKNOWN
        if isinstance(node, ast.Return):
            frame.result = UNKNOWN
            return node
        return None

    def _run_statement(self, node: ast.stmt, frame: CallFrame) -> Jump:
        match node:
            case ast.Assign():
                value = self.evaluate(node.value, frame)
                for target in node.targets:
                    self._assign(target, value, frame)
            case ast.AnnAssign():
                if node.value:
                    value = self.evaluate(node.value, frame)
                    value = self._annotate(node.annotation, value, ast.unparse(node.target), frame)
                    self._assign(node.target, value, frame)
            case ast.AugAssign():
                left = self.evaluate(node.target, frame)
                right = self.evaluate(node.value, frame)
                self._assign(node.target, apply_operator(node, node.op, left, right), frame)
            case ast.Expr():
                frame.last_value = self.evaluate(node.value, frame)
            case ast.For():
                return self._run_for(node, frame)
            case ast.If():
                return self._run_if(node, frame)
            case ast.With():
                return self._run_with(node, frame)
            case ast.Return():
                value = self.evaluate(node.value, frame) if node.value else None
                returns = frame.kernel.node.returns
                frame.result = self._annotate(returns, value, "the result", frame, is_result=True)
                return node
            case ast.Break() | ast.Continue():
                return node
            case ast.Pass():
                pass
            case _:
                raise unsupported_syntax(node)
        return None

    def _annotate(
        self,
        node: ast.expr | None,
        value: Any,
        what: str,
        frame: CallFrame,
        is_result: bool = False,
    ) -> Any:
        """Apply the annotation `node` to a value, or a `tuple[...]` annotation to each item."""
        item_nodes = _tuple_annotation_items(node)
        if item_nodes is None and not isinstance(value, tuple):
            annotation = read_annotation(self, node, frame)
            return apply_annotation(annotation, value, what, frame, is_result)
        if item_nodes is None or not isinstance(value, tuple) or len(value) != len(item_nodes):
            return value
        return tuple(
            self._annotate(item_node, item, what, frame, is_result)
            for item_node, item in zip(item_nodes, value, strict=True)
        )

    def _assign(self, target: ast.expr, value: Any, frame: CallFrame) -> None:
        if isinstance(target, ast.Name):
            frame.variables[target.id] = value
            # An intermediate value is named after the first variable that holds it.
            if isinstance(value, Ref) and value.is_whole and not value.storage.value.name:
                value.storage.value.name = target.id
        elif isinstance(target, ast.Tuple | ast.List):
            items = _unpack(value, len(target.elts))
            for item_target, item in zip(target.elts, items, strict=True):
                self._assign(item_target, item, frame)
        elif isinstance(target, ast.Subscript):
            self._assign_to_window(target, value, frame)
        else:
            raise RuleViolation("unsupported", f"assigning to {excerpt(target)} is not supported")

    def _assign_to_window(self, target: ast.Subscript, value: Any, frame: CallFrame) -> None:
        base = self.evaluate(target.value, frame)
        if base is UNKNOWN or value is UNKNOWN:
            return
        with self.reporting_at(target, "assemble"):
            if not isinstance(base, Ref) or not isinstance(value, Ref):
                raise RuleViolation(
                    "kind",
                    f"cannot write {describe(value)} into {describe(base)}, "
                    "since both must be tiles or tensors",
                )
            window = self.evaluate_window(base, target.slice, frame)
            if squeeze(window.shape) != squeeze(value.shape):
                message = f"cannot write the {value} into a window of shape {list(window.shape)}"
                raise RuleViolation("shape", message)
            memory_ops.write_window(self.builder, base, value, window.offset, window.extents)

    def _run_if(self, node: ast.If, frame: CallFrame) -> Jump:
        condition = self.evaluate_condition(node.test, frame)
        if condition is UNKNOWN:
            raise CannotCheck
        return self._run_block(node.body if condition else node.orelse, frame)

    def _require_header(
        self, node: ast.expr, functions: Sequence[str], keywords: Sequence[str] = ()
    ) -> ast.Call:
        """Return the header of a `for` or a `with`, which must call one of `functions`."""
        if node in self._reported_nodes:
            raise CannotCheck
        if not isinstance(node, ast.Call) or self.source.pl_name(node.func) not in functions:
            fix = f"use {' or '.join(f'pl.{name}' for name in functions)}"
            raise RuleViolation("unsupported", f"{excerpt(node)} is not supported here", fix)
        for keyword in node.keywords:
            if keyword.arg not in (*keywords, *_HINT_KEYWORDS):
                message = f"the argument {keyword.arg} of {ast.unparse(node.func)} is not supported"
                raise RuleViolation("unsupported", message)
        return node

    def _run_with(self, node: ast.With, frame: CallFrame) -> Jump:
        for item in node.items:
            self._require_header(item.context_expr, _WITH_FUNCTIONS)
            if item.optional_vars:
                raise RuleViolation("unsupported", "naming a task with `as` is not supported")
        with self._in_core(enters_core=True):
            return self._run_block(node.body, frame)

    def _loop_indices(self, header: ast.Call, frame: CallFrame) -> range:
        bounds = [self.evaluate(argument, frame) for argument in header.args]
        if UNKNOWN in bounds:
            raise CannotCheck
        indices = range(*(as_integer(bound, "a loop bound") for bound in bounds))

        # `len` overflows on a range of more than 2^63 items.
        count = cdiv(abs(indices.stop - indices.start), abs(indices.step)) if indices else 0
        iterations = count * self._outer_iterations
        if iterations > MAX_ITERATIONS:
            raise self.builder.limit_error(
                f"the body of this loop runs for {iterations:,} iterations in all, "
                f"but the limit is {MAX_ITERATIONS:,}"
            )
        return indices

    def _run_for(self, node: ast.For, frame: CallFrame) -> Jump:
        header = self._require_header(node.iter, _LOOP_FUNCTIONS, ["init_values"])
        if node.orelse:
            raise RuleViolation("unsupported", "a loop with `else` is not supported")
        indices = self._loop_indices(header, frame)
        keywords = {keyword.arg: keyword.value for keyword in header.keywords}
        has_carried_values = "init_values" in keywords
        initial = self.evaluate(keywords["init_values"], frame) if has_carried_values else None

        outer_iterations = self._outer_iterations
        self._outer_iterations *= max(len(indices), 1)
        try:
            if has_carried_values:
                return self._unroll_carrying(node, indices, initial, frame)
            return self._unroll(node, indices, frame)
        finally:
            self._outer_iterations = outer_iterations

    def _unroll(self, node: ast.For, indices: range, frame: CallFrame) -> Jump:
        for index in indices:
            self._assign(node.target, index, frame)
            jump = self._run_block(node.body, frame)
            if isinstance(jump, ast.Return):
                return jump
            if isinstance(jump, ast.Break):
                break
        return None

    def _unroll_carrying(
        self, node: ast.For, indices: range, carried: Any, frame: CallFrame
    ) -> Jump:
        """Unroll `for i, (u, v) in pl.range(n, init_values=(u0, v0))`.

        If the body ends with `p, q = pl.yield_(u1, v1)`, then u1 and v1 are the next iteration's
        u and v. After the loop, p and q hold the last values, even if the body never ran.
        """
        last = node.body[-1]
        ends_in_yield = self.is_call_to(getattr(last, "value", None), "yield_")
        target = last.targets[0] if isinstance(last, ast.Assign) else getattr(last, "target", None)

        for index in indices:
            self._assign(node.target, (index, carried), frame)
            jump = self._run_block(node.body, frame)
            if isinstance(jump, ast.Return):
                return jump
            if isinstance(jump, ast.Break):
                break
            if ends_in_yield and jump is None:
                yielded = self.evaluate(target, frame) if target else frame.last_value
                carried = yielded if isinstance(yielded, tuple) else (yielded,)

        if ends_in_yield and target and isinstance(carried, tuple):
            self._assign(target, carried[0] if len(carried) == 1 else carried, frame)
        return None


def _tuple_annotation_items(node: ast.expr | None) -> list[ast.expr] | None:
    """Return the item types of a `tuple[...]` annotation, or None for any other annotation."""
    if isinstance(node, ast.Subscript) and dotted_name(node.value)[-1:] in (["tuple"], ["Tuple"]):
        return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    return None


def _unpack(value: Any, count: int) -> tuple[Any, ...]:
    """Return `value` as `count` items. A single value may be unpacked into a single name."""
    if value is UNKNOWN:
        return (UNKNOWN,) * count
    items = value if isinstance(value, tuple) else (value,)
    if len(items) != count:
        raise RuleViolation("unsupported", f"cannot unpack {describe(value)} into {count} names")
    return items
