"""Evaluates the expressions of a PyPTO program, and of the plain Python around it.

An expression on scalars is computed at once. An expression on tiles or tensors emits IR ops.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.pypto import python_values, scalars, subscripts
from tilewright.pypto.bindings import Imported
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.frames import Attribution, CallFrame
from tilewright.pypto.names import Names, pl_value
from tilewright.pypto.python_values import Closure, DataClass
from tilewright.pypto.scalars import OPERATORS
from tilewright.pypto.source import SCHEDULING_KEYWORDS, SourceFile, dotted_name, excerpt
from tilewright.pypto.values import (
    UNKNOWN,
    CannotCheck,
    DynamicSize,
    Ref,
    Symbol,
    has_unknown,
    is_scalar,
)

MAX_STEPS = 10_000_000
"""The limit on the statements and expressions that one trace evaluates."""
_ITEMS_PER_STEP = 8
_SCALAR_FUNCTIONS = {"min": "minimum", "max": "maximum", "abs": "abs"}

Arguments = tuple[list[Any], dict[str, Any]]


class ExpressionEvaluator(ABC):
    """The half of the tracer that evaluates expressions. `statements.Tracer` is the other half."""

    def __init__(self, source: SourceFile, sizes: Mapping[str, Any], builder: OpBuilder) -> None:
        self.source = source
        self.builder = builder
        self.names = Names(self, sizes)
        self.steps = 0
        self._evaluators: dict[type, Callable[[Any, CallFrame], Any]] = {
            ast.Name: lambda node, frame: self.names.look_up(node.id, frame),
            ast.Constant: lambda node, frame: node.value,
            **dict.fromkeys([ast.List, ast.Tuple, ast.Set], self._evaluate_sequence),
            ast.Dict: self._evaluate_dict,
            ast.Slice: self._evaluate_slice,
            ast.Call: self._evaluate_call,
            ast.Attribute: self._evaluate_attribute,
            ast.Subscript: self._evaluate_subscript,
            ast.BinOp: self._evaluate_binary,
            ast.UnaryOp: self._evaluate_unary,
            ast.Compare: self._evaluate_comparison,
            ast.BoolOp: self._evaluate_and_or,
            ast.IfExp: self._evaluate_conditional,
            ast.JoinedStr: self._evaluate_f_string,
            **dict.fromkeys(
                [ast.ListComp, ast.GeneratorExp, ast.DictComp], self._evaluate_comprehension
            ),
        }

    @abstractmethod
    def call_closure(
        self, closure: Closure, positional: list[Any], keywords: dict[str, Any], caller: CallFrame
    ) -> Any:
        """Inline a call to a kernel or a plain function, and return its result."""

    @abstractmethod
    def call_operation(self, name: str, node: ast.Call, frame: CallFrame) -> Any:
        """Carry out a call to `pl.<name>`, and return its result."""

    @abstractmethod
    def assign(self, target: ast.expr, value: Any, frame: CallFrame) -> None:
        """Give a value to the target of an assignment."""

    def reporting_at(self, node: Any, frame: CallFrame, spelling: str = "") -> Attribution:
        """Return a context that attributes its ops and diagnostics to `node`."""
        source = frame.scope.source
        return Attribution(self.builder, source.file, source is not self.source, node, spelling)

    def count_step(self, count: int = 1) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise self.builder.limit_error(
                f"unrolling the program takes more than the limit of {MAX_STEPS:,} steps"
            )

    def sized(self, value: Any) -> Any:
        """Return a new container or string, after counting its size against the limits."""
        self.count_step(python_values.count_items(value) // _ITEMS_PER_STEP)
        return value

    def evaluate(self, node: ast.expr, frame: CallFrame) -> Any:
        """Return the value of an expression."""
        value = self.evaluate_raw(node, frame)
        if type(value) is Imported or type(value) is DynamicSize:
            return self.names.resolve(value, frame)
        return value

    def evaluate_raw(self, node: ast.expr, frame: CallFrame) -> Any:
        """Do what `evaluate` does, but leave an imported name or a free size as it is."""
        self.steps += 1
        evaluate = self._evaluators.get(type(node))
        if evaluate is None:
            raise unsupported_syntax(node)
        return evaluate(node, frame)

    def _evaluate_items(self, nodes: Sequence[ast.expr], frame: CallFrame) -> list[Any]:
        items = []
        for node in nodes:
            if type(node) is ast.Starred:
                items += python_values.as_items(self.evaluate(node.value, frame))
            else:
                items.append(self.evaluate(node, frame))
        return items

    def _evaluate_sequence(self, node: ast.List | ast.Tuple | ast.Set, frame: CallFrame) -> Any:
        """Return a tuple. Only a list in plain Python stays one, so that it can be appended to."""
        items = self._evaluate_items(node.elts, frame)
        if frame.kernel and tuple not in map(type, items):
            return tuple(items)
        return self.sized(items if type(node) is ast.List and not frame.kernel else tuple(items))

    def _evaluate_dict(self, node: ast.Dict, frame: CallFrame) -> Any:
        result: dict[Any, Any] = {}
        for key, item in zip(node.keys, node.values, strict=True):
            value = self.evaluate(item, frame)
            result |= value if key is None else {self.evaluate(key, frame): value}
        return self.sized(result)

    def _evaluate_slice(self, node: ast.Slice, frame: CallFrame) -> slice:
        bounds = node.lower, node.upper, node.step
        return slice(*[self.evaluate(bound, frame) if bound else None for bound in bounds])

    def _evaluate_f_string(self, node: ast.JoinedStr, frame: CallFrame) -> Any:
        text = ""
        for part in node.values:
            if not isinstance(part, ast.FormattedValue):
                text += self.evaluate(part, frame)
                continue
            value = self.evaluate(part.value, frame)
            if value is UNKNOWN:
                return UNKNOWN
            specification = self.evaluate(part.format_spec, frame) if part.format_spec else ""
            shown = repr(value) if part.conversion == ord("r") else value
            text = self.sized(text + python_values.format_value(shown, specification))
        return text

    def _evaluate_comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp, frame: CallFrame
    ) -> Any:
        inner = CallFrame(frame.scope, frame.kernel, frame, frame.time)

        def passes(generators: Sequence[ast.comprehension]) -> Iterator[None]:
            if not generators:
                yield None
                return
            first = generators[0]
            for item in self.items_of(first.iter, inner):
                self.count_step()
                self.assign(first.target, item, inner)
                if all(self.evaluate(test, inner) for test in first.ifs):
                    yield from passes(generators[1:])

        parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        rows = [self._evaluate_items(parts, inner) for _ in passes(node.generators)]
        is_dict = isinstance(node, ast.DictComp)
        return self.sized({row[0]: row[1] for row in rows} if is_dict else [row[0] for row in rows])

    def items_of(self, node: ast.expr, frame: CallFrame) -> list[Any]:
        """Return the items over which a loop of plain Python goes."""
        value = self.evaluate(node, frame)
        if value is UNKNOWN:
            raise CannotCheck
        return python_values.as_items(value)

    def _evaluate_attribute(self, node: ast.Attribute, frame: CallFrame) -> Any:
        if (name := frame.pl_name(node)) is not None:
            return pl_value(name)
        kernel = frame.kernel
        if kernel and kernel.has_self and dotted_name(node.value) == ["self"]:
            callee = frame.scope.source.find_callee(kernel, node)
            if callee is None:
                raise unsupported_syntax(node)
            return Closure(callee.node, frame.scope, frame.outer, callee)
        return self.names.attribute(self.evaluate_raw(node.value, frame), node, frame)

    def _evaluate_subscript(self, node: ast.Subscript, frame: CallFrame) -> Any:
        base = self.evaluate(node.value, frame)
        if not isinstance(base, Ref):
            return subscripts.read_subscript(self.builder, base, self.evaluate(node.slice, frame))
        with self.reporting_at(node, frame, "slice"):
            return subscripts.read_subscript(self.builder, base, self.evaluate(node.slice, frame))
        return UNKNOWN

    def apply_operator(self, node: ast.AST, op: ast.AST, *operands: Any) -> Any:
        """Return the result of a Python operator. `node` is the expression, for a diagnostic."""
        name = OPERATORS.get(type(op))
        if name and all(map(is_scalar, operands)):
            return scalars.compute(self.builder, name, *operands)
        if has_unknown(operands):
            return UNKNOWN
        return self.sized(python_values.apply_to_values(node, op, *operands))

    def _evaluate_unary(self, node: ast.UnaryOp, frame: CallFrame) -> Any:
        return self.apply_operator(node, node.op, self.evaluate(node.operand, frame))

    def _evaluate_binary(self, node: ast.BinOp, frame: CallFrame) -> Any:
        left = self.evaluate(node.left, frame)
        return self.apply_operator(node, node.op, left, self.evaluate(node.right, frame))

    def _evaluate_comparison(self, node: ast.Compare, frame: CallFrame) -> Any:
        values = [self.evaluate(operand, frame) for operand in (node.left, *node.comparators)]
        results = [
            self.apply_operator(node, op, values[i], values[i + 1]) for i, op in enumerate(node.ops)
        ]
        return next((result for result in results if result is not True), True)

    def evaluate_condition(self, node: ast.expr, frame: CallFrame) -> Any:
        """Return the value of a condition, which is a `Symbol` if a check cannot know it."""
        value = self.evaluate(node, frame)
        if value is UNKNOWN:
            raise CannotCheck
        if isinstance(value, Ref):
            message = f"a condition must be a scalar, not the {value}"
            raise RuleViolation("unsupported", message, "choose between elements with pl.sel")
        return value

    def _evaluate_and_or(self, node: ast.BoolOp, frame: CallFrame) -> Any:
        stops_at = isinstance(node.op, ast.Or)  # `or` stops at a true operand, `and` at a false.
        symbol = None
        for operand in node.values:
            value = self.evaluate_condition(operand, frame)
            if isinstance(value, Symbol):
                symbol = Symbol.new()
            elif bool(value) == stops_at:
                return value
        return symbol or value

    def _evaluate_conditional(self, node: ast.IfExp, frame: CallFrame) -> Any:
        condition = self.evaluate_condition(node.test, frame)
        if isinstance(condition, Symbol):
            return either(self.evaluate(node.body, frame), self.evaluate(node.orelse, frame))
        return self.evaluate(node.body if condition else node.orelse, frame)

    def evaluate_arguments(
        self, node: ast.Call, frame: CallFrame, skipped: Sequence[str] = ()
    ) -> Arguments:
        """Return the positional and the keyword arguments of a call, without those `skipped`."""
        positional = self._evaluate_items(node.args, frame)
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            if keyword.arg not in skipped:
                value = self.evaluate(keyword.value, frame)
                keywords |= {keyword.arg: value} if keyword.arg else value
        return positional, keywords

    def _evaluate_call(self, node: ast.Call, frame: CallFrame) -> Any:
        name = frame.pl_name(node.func)
        with self.reporting_at(node, frame, f"pl.{name}" if name else ""):
            if name is not None:
                return self.call_operation(name, node, frame)
            if getattr(node.func, "attr", "") == "bind_dynamic":
                return None  # The entry's parameters are bound before its body runs.
            return self._call_value(self.evaluate_raw(node.func, frame), node, frame)
        return UNKNOWN

    def _call_value(self, function: Any, node: ast.Call, frame: CallFrame) -> Any:
        if function is UNKNOWN:
            return UNKNOWN
        if isinstance(function, Closure):
            skipped = SCHEDULING_KEYWORDS if function.kernel else ()
            return self.call_closure(
                function, *self.evaluate_arguments(node, frame, skipped), frame
            )
        if isinstance(function, DataClass):
            return self.sized(
                self.names.instantiate(function, *self.evaluate_arguments(node, frame), frame)
            )

        name = function.path if isinstance(function, Imported) else ""
        builtin = python_values.FUNCTIONS.get(name) if name else function
        if not callable(builtin):
            raise unsupported_call(node)
        values, keywords = self.evaluate_arguments(node, frame)
        if name in _SCALAR_FUNCTIONS and values and all(map(is_scalar, values)) and not keywords:
            return scalars.compute(self.builder, _SCALAR_FUNCTIONS[name], *values)
        if has_unknown(values) or Symbol in map(type, values):
            raise CannotCheck
        if any(isinstance(value, Ref) for value in values):
            message = (
                f"{excerpt(node)} calls a Python function, which cannot take a tile or a tensor"
            )
            raise RuleViolation("unsupported", message)
        result = self.sized(builtin(*values, **keywords))
        self.sized(getattr(builtin, "__self__", None))  # `append` makes its list longer.
        return result


def either(a: Any, b: Any) -> Any:
    """Return what stands for one of two values, when a check cannot know which."""
    if a is b or not (is_scalar(a) and is_scalar(b)):
        return b if a is None else a
    if UNKNOWN in (a, b):
        return UNKNOWN
    return a if a == b else Symbol.new(getattr(a, "guess", a))


def unsupported_syntax(node: ast.AST) -> RuleViolation:
    return RuleViolation("unsupported", f"{excerpt(node)} is not supported")


def unsupported_call(node: ast.Call) -> RuleViolation:
    return RuleViolation(
        "unsupported",
        f"{excerpt(node)} calls neither a PyPTO operation nor a function that can be read; "
        "if it computes a constant, NAME=VALUE can replace that",
    )
