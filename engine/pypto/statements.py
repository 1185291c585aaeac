"""Executes the statements of a PyPTO kernel, to record the ops that they run.

Every loop is unrolled, every branch is decided and every call is inlined, which leaves one flat
list of ops. A plain function that computes a constant is executed in the same way.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.pypto import calls, python_values, subscripts
from tilewright.pypto.annotations import annotate, apply_annotation, read_annotation
from tilewright.pypto.bindings import LATEST, default_arguments, imported_names
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.control_calls import find_control_call
from tilewright.pypto.expressions import ExpressionEvaluator, either, unsupported_syntax
from tilewright.pypto.frames import CallFrame
from tilewright.pypto.launches import Launches
from tilewright.pypto.loops import Jump, Loops, assigned_names
from tilewright.pypto.python_values import Closure
from tilewright.pypto.source import SCHEDULING_KEYWORDS, KernelDefinition, SourceFile, excerpt
from tilewright.pypto.values import HANDLE, UNKNOWN, CannotCheck, Ref, Symbol, describe, is_sequence

MAX_CALL_DEPTH = 32

LOOP_FUNCTIONS = ("range", "parallel", "unroll", "pipeline", "spmd", "split_aiv", "while_")
WITH_FUNCTIONS = ("at", "incore", "spmd", "manual_scope", "scope", "cluster")
_HEADER_KEYWORDS = (
    *SCHEDULING_KEYWORDS,
    *(
        "stage",
        "name_hint",
        "level",
        "role",
        "chunk",
        "init_values",
        "predicate",
        "mode",
        "core_num",
    ),
)
_KERNEL_STATEMENTS = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Pass),
    *(ast.For, ast.While, ast.If, ast.With, ast.Return, ast.Break, ast.Continue),
)
_UNSUPPORTED_DECORATORS = {
    "jit.host": "runs on several devices",
    "jit.extern": "is written in C++",
    "external_source": "is written in C++",
}


class Tracer(ExpressionEvaluator):
    """An interpreter for kernels, which emits IR into `builder` instead of computing on data."""

    def __init__(self, source: SourceFile, sizes: Mapping[str, Any], builder: OpBuilder) -> None:
        super().__init__(source, sizes, builder)
        self.loops = Loops(self)
        self.launches: Launches = Launches(self)
        self.call_depth = 0
        self._screened: set[KernelDefinition] = set()
        self._reported_nodes: set[ast.AST] = set()

    def report_unsupported(self, kernel: KernelDefinition) -> None:
        """Report every unsupported statement and operation, even in a branch that is not taken."""
        if kernel in self._screened:
            return
        self._screened.add(kernel)
        frame = CallFrame(kernel.scope, kernel)
        for mark, reason in _UNSUPPORTED_DECORATORS.items():
            if mark in kernel.decorator_text:
                with self.reporting_at(kernel.node, frame):
                    raise RuleViolation("unsupported", f"{kernel.name} {reason}")
        for node in kernel.statements_and_calls:
            name = frame.pl_name(node.func) if isinstance(node, ast.Call) else None
            with self.reporting_at(node, frame, f"pl.{name}" if name else ""):
                if not isinstance(node, (ast.Call, *_KERNEL_STATEMENTS)):
                    raise unsupported_syntax(node)
                if name and name not in (*LOOP_FUNCTIONS, *WITH_FUNCTIONS, "cond"):
                    _ = find_control_call(name) or calls.find_definition(name)
                continue
            self._reported_nodes.add(node)

    def call_operation(self, name: str, node: ast.Call, frame: CallFrame) -> Any:
        if control_call := find_control_call(name):
            return control_call(self, node, frame)
        calls.find_definition(name)  # The arguments of an unsupported call are not checked.
        positional, keywords = self.evaluate_arguments(node, frame, SCHEDULING_KEYWORDS)
        return calls.translate(self.builder, name, positional, keywords, frame.is_classic)

    def call_closure(
        self, closure: Closure, positional: list[Any], keywords: dict[str, Any], caller: CallFrame
    ) -> Any:
        kernel = closure.kernel
        frame = CallFrame(closure.scope, kernel, closure.outer, LATEST if kernel else caller.time)
        signature = closure.node.args
        parameters = kernel.parameters if kernel else [*signature.args, *signature.kwonlyargs]
        names = [parameter.arg for parameter in parameters]
        positional = [*closure.bound, *positional]
        arguments = dict(zip(names, positional, strict=False)) | keywords
        for name, default in default_arguments(closure.node).items():
            if name not in arguments:
                arguments[name] = self.evaluate(default, closure.outer or frame)
        if len(positional) > len(names) or arguments.keys() != set(names):
            message = (
                f"the arguments do not match the function {closure.node.name}({', '.join(names)})"
            )
            raise RuleViolation("unsupported", message)

        if kernel is None:
            frame.variables = arguments
            return self.run(closure.node, frame)
        self.report_unsupported(kernel)
        for parameter in parameters:
            annotation = read_annotation(self, parameter.annotation, frame)
            what = f"the parameter {parameter.arg} of {kernel.name}"
            frame.variables[parameter.arg] = apply_annotation(
                self.builder, annotation, arguments[parameter.arg], what, frame, role="argument"
            )
        return self.run(closure.node, frame)

    def run(self, function: ast.FunctionDef, frame: CallFrame) -> Any:
        """Execute the body of a function whose parameters are bound, and return its result."""
        if self.call_depth == MAX_CALL_DEPTH:
            raise self.builder.limit_error(
                f"calls are nested deeper than the limit of {MAX_CALL_DEPTH}"
            )
        self.call_depth += 1
        with self.launches.in_core(frame.kernel is not None and frame.kernel.is_in_core):
            self.run_block(function.body, frame)
        self.call_depth -= 1
        return frame.result

    def run_block(self, body: Sequence[ast.stmt], frame: CallFrame) -> Jump:
        for statement in body:
            self.count_step()
            if jump := self._run_or_skip(statement, frame):
                return jump
        return None

    def _run_or_skip(self, node: ast.stmt, frame: CallFrame) -> Jump:
        """Execute a statement. If it breaks a rule, everything that it assigns becomes UNKNOWN.

        A plain function ends there, as it would with an exception.
        """
        with self.reporting_at(node, frame):
            return self._run_statement(node, frame)

        frame.variables.update(dict.fromkeys(assigned_names(node), UNKNOWN))
        if isinstance(node, ast.Return) or frame.kernel is None:
            frame.result = UNKNOWN
            return ast.Return(None)
        return None

    def _run_statement(self, node: ast.stmt, frame: CallFrame) -> Jump:
        match node:
            case ast.Assign():
                value = self.evaluate(node.value, frame)
                for target in node.targets:
                    self.assign(target, value, frame)
            case ast.AnnAssign():
                if node.value:
                    value = self.evaluate(node.value, frame)
                    name = getattr(node.target, "id", "the target")
                    self.assign(
                        node.target, annotate(self, node.annotation, value, name, frame), frame
                    )
            case ast.AugAssign():
                left = self.evaluate(node.target, frame)
                right = self.evaluate(node.value, frame)
                self.assign(node.target, self.apply_operator(node, node.op, left, right), frame)
            case ast.Expr():
                frame.last_value = self.evaluate(node.value, frame)
            case ast.For() | ast.While():
                return self._run_loop(node, frame)
            case ast.If():
                return self._run_if(node, frame)
            case ast.With() if frame.kernel:
                return self._run_with(node, frame)
            case ast.Return():
                value = self.evaluate(node.value, frame) if node.value else None
                returns = frame.kernel.node.returns if frame.kernel else None
                frame.result = annotate(self, returns, value, "the result", frame, role="result")
                return node
            case ast.Break() | ast.Continue():
                return node
            case _:
                self.run_plain_statement(node, frame)
        return None

    def run_plain_statement(self, node: ast.stmt, frame: CallFrame) -> None:
        """Execute one of the statements that only plain Python may have, or `pass`."""
        match node:
            case ast.Pass():
                pass
            case _ if frame.kernel:
                raise unsupported_syntax(node)
            case ast.FunctionDef() | ast.ClassDef():
                frame.variables[node.name] = self.names.define(node, frame)
            case ast.Import() | ast.ImportFrom():
                is_member = isinstance(node, ast.ImportFrom)
                for name, imported in imported_names(frame.scope.source, node):
                    frame.variables[name] = self.names.imported(imported, is_member, frame.time)
            case ast.Assert():
                if not self.evaluate_condition(node.test, frame):
                    reason = f": {self.evaluate(node.msg, frame)}" if node.msg else ""
                    raise RuleViolation("assert", f"{excerpt(node.test)} does not hold{reason}")
            case ast.Raise():
                reasons = [self.evaluate(x, frame) for x in getattr(node.exc, "args", ())]
                raise RuleViolation("assert", " ".join(map(str, reasons)) or excerpt(node))
            case _:
                raise unsupported_syntax(node)

    def assign(self, target: ast.expr, value: Any, frame: CallFrame) -> None:
        if isinstance(target, ast.Name):
            frame.variables[target.id] = value
            # An intermediate value is named after the first variable that holds it.
            if isinstance(value, Ref) and not value.storage.value.name and value.is_whole:
                value.storage.value.name = target.id
        elif isinstance(target, ast.Tuple | ast.List):
            items = _unpack(value, len(target.elts))
            for item_target, item in zip(target.elts, items, strict=True):
                self.assign(item_target, item, frame)
        elif isinstance(target, ast.Subscript):
            self._assign_to_subscript(target, value, frame)
        else:
            raise RuleViolation("unsupported", f"assigning to {excerpt(target)} is not supported")

    def _assign_to_subscript(self, target: ast.Subscript, value: Any, frame: CallFrame) -> None:
        base = self.evaluate(target.value, frame)
        if base is UNKNOWN or value is UNKNOWN:
            return
        with self.reporting_at(target, frame, "assemble"):
            subscript = self.evaluate(target.slice, frame)
            if type(base) in (list, dict) and frame.kernel is None:
                base[subscript] = value
                python_values.count_items(base)
            else:
                subscripts.write_subscript(self.builder, base, subscript, value)

    def _run_if(self, node: ast.If, frame: CallFrame) -> Jump:
        condition = self.evaluate_condition(node.test, frame)
        if not isinstance(condition, Symbol):
            return self.run_block(node.body if condition else node.orelse, frame)

        # A check runs both branches, and goes on from those that do not jump.
        other = replace(frame, variables=dict(frame.variables))
        jump = self.run_block(node.body, frame)
        other_jump = self.run_block(node.orelse, other)
        if jump and not other_jump:
            frame.variables = other.variables
        elif not other_jump:
            for name, value in other.variables.items():
                frame.variables[name] = either(frame.variables.get(name), value)
        return jump if other_jump else None

    def _require_header(
        self, node: ast.expr, functions: Sequence[str], frame: CallFrame
    ) -> ast.Call:
        """Return the header of a `for` or a `with`, which must call one of `functions`."""
        if node in self._reported_nodes:
            raise CannotCheck
        if not isinstance(node, ast.Call) or frame.pl_name(node.func) not in functions:
            fix = f"use one of {', '.join(f'pl.{name}' for name in functions)}"
            raise RuleViolation("unsupported", f"{excerpt(node)} is not supported here", fix)
        for keyword in node.keywords:
            if keyword.arg not in _HEADER_KEYWORDS:
                message = f"the argument {keyword.arg} of {ast.unparse(node.func)} is not supported"
                raise RuleViolation("unsupported", message)
        return node

    def _keyword(self, header: ast.Call, name: str, default: Any, frame: CallFrame) -> Any:
        values = (keyword.value for keyword in header.keywords if keyword.arg == name)
        return next((self.evaluate(value, frame) for value in values), default)

    def _run_with(self, node: ast.With, frame: CallFrame) -> Jump:
        headers = [self._require_header(x.context_expr, WITH_FUNCTIONS, frame) for x in node.items]
        for item in node.items:
            if item.optional_vars:
                self.assign(item.optional_vars, HANDLE, frame)
        if not all(self._keyword(header, "predicate", True, frame) for header in headers):
            return None
        for header in headers:
            if frame.is_call_to(header, "spmd"):
                self._launch(header, None, node.body, frame)
                return None
        enters_core = any(frame.is_call_to(header, "at", "incore") for header in headers)
        with self.launches.in_core(enters_core):
            return self.run_block(node.body, frame)

    def _launch(
        self, header: ast.Call, target: ast.expr | None, body: Sequence[ast.stmt], frame: CallFrame
    ) -> None:
        def run_block(index: Any, inner: CallFrame) -> None:
            if target:
                self.assign(target, index, inner)
            if isinstance(self.run_block(body, inner), ast.Return | ast.Break):
                raise RuleViolation("unsupported", "a block cannot return or break")

        stated = self._keyword(header, "core_num", None, frame)
        count = self.evaluate(header.args[0], frame) if header.args else stated
        self.launches.launch(count, frame, run_block)

    def _run_loop(self, node: ast.For | ast.While, frame: CallFrame) -> Jump:
        if node.orelse:
            raise RuleViolation("unsupported", "a loop with `else` is not supported")
        if isinstance(node, ast.While):
            return self.loops.run_while(node, None, frame)
        if frame.kernel is None:
            return self.loops.run_plain(node, frame)

        header = self._require_header(node.iter, LOOP_FUNCTIONS, frame)
        match frame.pl_name(header.func):
            case "while_":
                return self.loops.run_while(node, header, frame)
            case "split_aiv":
                self.launches.run_lanes(node, self._keyword(header, "mode", "NONE", frame), frame)
            case "spmd":
                if self._keyword(header, "predicate", True, frame):
                    self._launch(header, node.target, node.body, frame)
            case _:
                return self.loops.run_counted(node, header, frame)
        return None


def _unpack(value: Any, count: int) -> Sequence[Any]:
    """Return `value` as `count` items. A single value may be unpacked into a single name."""
    if value is UNKNOWN:
        return (UNKNOWN,) * count
    items: Sequence[Any] = value if is_sequence(value) else (value,)
    if len(items) != count:
        raise RuleViolation("unsupported", f"cannot unpack {describe(value)} into {count} names")
    return items
