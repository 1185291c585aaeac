"""Evaluating expressions. Numbers are worked out here, and tiles and tensors become IR."""

import ast
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Location, Shape
from tilewright.numerics.formats import FORMATS, INT64
from tilewright.pypto import calls, moving
from tilewright.pypto.alignment import DTYPES
from tilewright.pypto.arguments import Name, described, is_number, whole
from tilewright.pypto.builder import TILE, UNKNOWN, OpBuilder, Ref
from tilewright.pypto.source import KernelDefinition, Scope, SourceFile, dotted

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitXor: operator.xor,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.Invert: operator.invert,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (float, int, abs, min, max)},
    **{
        f"math.{f.__name__}": f
        for f in (math.sqrt, math.ceil, math.floor, math.log, math.log2, math.exp)
    },
}
_CONSTANTS = {"math.inf": math.inf, "math.pi": math.pi, "math.e": math.e}
_SCALAR_TYPES = {"INDEX": INT64, "INT64": INT64, "UINT32": FORMATS["uint32"], "BOOL": INT64}
MAX_STEPS = 3_000_000


class FreeName(RuleViolation):
    def __init__(self, name: str) -> None:
        super().__init__("unsupported", f"the name {name} is not defined in this file")
        self.name = name


@dataclass
class CallFrame:
    kernel: KernelDefinition
    scope: Scope
    names: dict[str, Any] = field(default_factory=dict)
    before: int | None = None
    """For a constant's expression, its own line."""


def construct(node: ast.AST) -> str:
    """What to call something that is not supported."""
    text = ast.unparse(node).partition("\n")[0]
    return f"{type(node).__name__} `{text if len(text) <= 60 else text[:57] + '...'}`"


class ExpressionEvaluator(ABC):
    def __init__(self, source: SourceFile, sizes: Mapping[str, Any]) -> None:
        """`sizes` gives free names their values, and replaces constants."""
        self.source, self.builder, self.sizes = source, OpBuilder(source.file), dict(sizes)
        self.constants: dict[str, Any] = {}
        """Those that have been used."""
        self._known: dict[tuple[ast.expr, tuple[int, ...]], Any] = {}
        self._steps = 0

    @contextmanager
    def at(self, node: ast.AST, spelling: str = "") -> Iterator[None]:
        """A rule that is broken inside is reported at this node, and the rest is skipped."""
        builder, before = self.builder, (self.builder.location, self.builder.spelling)
        builder.location, builder.spelling = Location(node.lineno, node.col_offset), spelling  # type: ignore[attr-defined]
        try:
            yield
        except RuleViolation as broken:
            if broken.rule:
                builder.report("error", broken.rule, broken.message, broken.fix)
        except (ArithmeticError, ValueError, TypeError) as error:
            if hasattr(error, "exit_status"):
                raise
            builder.report("error", "domain", f"{construct(node)} has no value: {error}")
        finally:
            builder.location, builder.spelling = before

    def step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise self.builder.refusal(
                f"unrolling takes more than the limit of {MAX_STEPS:,} steps"
            )

    def value(self, node: ast.expr, frame: CallFrame) -> Any:
        self.step()
        method = getattr(self, f"_{type(node).__name__.lower()}", None)
        if method is None:
            raise RuleViolation("unsupported", f"{construct(node)} is not supported")
        return method(node, frame)

    def _constant(self, node: ast.Constant, frame: CallFrame) -> Any:
        return node.value

    def _list(self, node: ast.List | ast.Tuple, frame: CallFrame) -> tuple[Any, ...]:
        return tuple(self.value(item, frame) for item in node.elts)

    _tuple = _list

    def _name(self, node: ast.Name, frame: CallFrame) -> Any:
        name = node.id
        if name in frame.names:
            return frame.names[name]
        found = frame.scope.find(name, frame.before)
        if name in self.sizes:
            value = self.sizes[name]
        elif found is None or self._is_dynamic(found[1].value):
            raise FreeName(name)
        else:
            scope, (expression, path, line) = found
            if (expression, path) not in self._known:
                value = self.value(expression, CallFrame(frame.kernel, scope, before=line))
                for index in path:
                    value = _item(value, index)
                self._known[expression, path] = value
            value = self._known[expression, path]
        self.constants[name] = value
        return value

    def _is_dynamic(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Call) and self.source.pl_name(node.func) == "dynamic"

    def _attribute(self, node: ast.Attribute, frame: CallFrame) -> Any:
        name = self.source.pl_name(node)
        if name is not None:
            last = name.removeprefix("DataType.")
            return DTYPES.get(last) or _SCALAR_TYPES.get(last) or Name(name)
        if (text := ".".join(dotted(node))) in _CONSTANTS:
            return _CONSTANTS[text]
        raise RuleViolation("unsupported", f"{construct(node)} is not supported")

    def arithmetic(self, node: ast.AST, op: ast.AST, *operands: Any) -> Any:
        if type(op) not in _OPERATORS:
            raise RuleViolation("unsupported", f"{construct(node)} is not supported")
        if any(operand is UNKNOWN for operand in operands):
            return UNKNOWN
        if not all(map(is_number, operands)) and not isinstance(op, ast.Eq | ast.NotEq):
            listed = " and ".join(map(described, operands))
            raise RuleViolation(
                "unsupported",
                f"Python's operators take scalars, not {listed}",
                "use pl.add, pl.mul and the like",
            )
        if any(isinstance(operand, Ref) for operand in operands):
            raise RuleViolation("unsupported", f"{construct(node)} compares data", "use pl.cmp")
        if isinstance(op, ast.Pow | ast.LShift) and abs(operands[1]) > 1024:
            raise OverflowError("the exponent is over 1,024")
        result = _OPERATORS[type(op)](*operands)
        if not is_number(result) or (isinstance(result, int) and result.bit_length() > 128):
            raise OverflowError("it is not real, or over 2^128")
        return result

    def _binop(self, node: ast.BinOp, frame: CallFrame) -> Any:
        return self.arithmetic(
            node, node.op, self.value(node.left, frame), self.value(node.right, frame)
        )

    def _unaryop(self, node: ast.UnaryOp, frame: CallFrame) -> Any:
        return self.arithmetic(node, node.op, self.value(node.operand, frame))

    def _compare(self, node: ast.Compare, frame: CallFrame) -> Any:
        values = [self.value(each, frame) for each in (node.left, *node.comparators)]
        holds = [self.arithmetic(node, op, *values[i : i + 2]) for i, op in enumerate(node.ops)]
        return UNKNOWN if UNKNOWN in holds else all(holds)

    def condition(self, node: ast.expr, frame: CallFrame) -> Any:
        value = self.value(node, frame)
        if isinstance(value, Ref):
            raise RuleViolation(
                "unsupported", f"a condition that depends on data: {value}", "use pl.sel"
            )
        return value

    def _boolop(self, node: ast.BoolOp, frame: CallFrame) -> Any:
        for operand in node.values:
            value = self.condition(operand, frame)
            if value is UNKNOWN or bool(value) == isinstance(node.op, ast.Or):
                break
        return value

    def _ifexp(self, node: ast.IfExp, frame: CallFrame) -> Any:
        test = self.condition(node.test, frame)
        return test if test is UNKNOWN else self.value(node.body if test else node.orelse, frame)

    def window(self, ref: Ref, index: ast.expr, frame: CallFrame) -> tuple[Shape, Shape, Shape]:
        """Its offset, its extents, and its shape, in which a tile keeps two axes."""
        parts = index.elts if isinstance(index, ast.Tuple) else [index]
        if ref.storage.is_open:
            raise RuleViolation("", "")
        if len(parts) > len(ref.shape):
            raise RuleViolation("shape", f"{len(parts)} indices into {ref}")
        spans = [
            self._span(part, size, frame) for part, size in zip(parts, ref.shape, strict=False)
        ]
        spans += [(0, size, True) for size in ref.shape[len(parts) :]]
        offset, extents, kept = zip(*spans, strict=True)
        shape = tuple(extent for extent, keeps in zip(extents, kept, strict=True) if keeps)
        if ref.kind == TILE and len(shape) < 2:
            shape = (
                extents[-2:]
                if moving.squeezed(extents[-2:]) == moving.squeezed(shape)
                else (1, *shape)
            )
        if not shape:
            raise RuleViolation("unsupported", "reading one element as a scalar is not supported")
        return offset, extents, shape

    def _span(self, part: ast.expr, size: int, frame: CallFrame) -> tuple[int, int, bool]:
        def end(node: ast.expr | None, otherwise: int) -> int:
            value = otherwise if node is None else self.value(node, frame)
            if value is UNKNOWN:
                raise RuleViolation("", "")
            return whole(value, "an index")

        if not isinstance(part, ast.Slice):
            return end(part, 0), 1, False
        start, stop = end(part.lower, 0), end(part.upper, size)
        if end(part.step, 1) != 1:
            raise RuleViolation("unsupported", "a slice with a step is not supported")
        if stop <= start:
            raise RuleViolation("bounds", f"the slice {start}:{stop} of an axis of {size} is empty")
        return start, stop - start, True

    def _subscript(self, node: ast.Subscript, frame: CallFrame) -> Any:
        held = self.value(node.value, frame)
        if not isinstance(held, Ref):
            return held if held is UNKNOWN else _item(held, self.value(node.slice, frame))
        with self.at(node, "slice"):
            return moving.sliced(self.builder, held, *self.window(held, node.slice, frame))
        return UNKNOWN

    def arguments(self, node: ast.Call, frame: CallFrame) -> tuple[list[Any], dict[str, Any]]:
        if any(keyword.arg is None for keyword in node.keywords):
            raise RuleViolation("unsupported", "** in a call is not supported")
        positional = [self.value(argument, frame) for argument in node.args]
        return positional, {str(k.arg): self.value(k.value, frame) for k in node.keywords}

    def _call(self, node: ast.Call, frame: CallFrame) -> Any:
        name = self.source.pl_name(node.func)
        with self.at(node, f"pl.{name}" if name else ""):
            if name == "yield_":
                values = self.arguments(node, frame)[0]
                return values[0] if len(values) == 1 else tuple(values)
            if name is not None:
                calls.find_entry(name)
                return calls.translate(
                    self.builder, name, *self.arguments(node, frame), frame.kernel.is_classic
                )
            if callee := self.source.callee(frame.kernel, node.func):
                return self.call_kernel(callee, *self.arguments(node, frame))
            function = FUNCTIONS.get(".".join(dotted(node.func)))
            if function is None:
                raise unknown_call(node)
            values = self.arguments(node, frame)[0]
            if not all(is_number(value) or isinstance(value, str) for value in values):
                raise RuleViolation("", "") if calls.has_unknown(values) else unknown_call(node)
            return function(*values)
        return UNKNOWN

    @abstractmethod
    def call_kernel(
        self, kernel: KernelDefinition, positional: list[Any], keywords: dict[str, Any]
    ) -> Any: ...


def unknown_call(node: ast.Call) -> RuleViolation:
    return RuleViolation(
        "unsupported",
        f"{construct(node)} is neither an operation nor a decorated function of this file",
    )


def _item(values: Any, index: Any) -> Any:
    if values is UNKNOWN or index is UNKNOWN:
        return UNKNOWN
    if (
        type(values) is not tuple
        or not isinstance(index, int)
        or not -len(values) <= index < len(values)
    ):
        raise RuleViolation("unsupported", f"item {described(index)} of {described(values)}")
    return values[index]
