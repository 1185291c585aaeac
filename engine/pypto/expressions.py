"""Evaluates the expressions of a PyPTO program.

An expression on scalars is computed at once. An expression on tiles or tensors emits IR ops.
A free name is one that the file never gives a value, such as a size M that the caller chooses.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilewright.datasets.errors import InputError
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Location, Shape
from tilewright.numerics.formats import FORMATS, INT64
from tilewright.pypto import calls, memory_ops
from tilewright.pypto.alignment import DTYPES
from tilewright.pypto.arguments import as_integer
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.scalars import PYTHON_CONSTANTS, PYTHON_FUNCTIONS, apply_operator, tuple_item
from tilewright.pypto.source import (
    ConstantBinding,
    KernelDefinition,
    Scope,
    SourceFile,
    dotted_name,
    excerpt,
)
from tilewright.pypto.values import (
    TILE,
    UNKNOWN,
    CannotCheck,
    EnumMember,
    Ref,
    has_unknown,
    is_number,
    squeeze,
)

MAX_STEPS = 3_000_000
"""The limit on the statements and expressions that one trace evaluates."""
_SCALAR_DTYPES = {"INDEX": INT64, "INT64": INT64, "UINT32": FORMATS["uint32"], "BOOL": INT64}
_ALL_DTYPES = DTYPES | _SCALAR_DTYPES


class FreeNameViolation(RuleViolation):
    """The use of a free name that has no value. In an annotation's shape, that is allowed."""

    def __init__(self, name: str) -> None:
        super().__init__("unsupported", f"the name {name} is not defined in this file")
        self.name = name


@dataclass
class CallFrame:
    """The state of one call to a kernel."""

    kernel: KernelDefinition
    scope: Scope
    """The scope in which a name that is not a local variable is looked up."""
    variables: dict[str, Any] = field(default_factory=dict)
    before_line: int | None = None
    """While a constant is evaluated, the line of its assignment. Later assignments are hidden."""
    last_value: Any = None
    """The value of the latest expression statement, such as a bare `pl.yield_(...)`."""
    result: Any = None
    """The value that the kernel has returned."""


class IndexedWindow(NamedTuple):
    """The part of a tile or a tensor that a subscript selects."""

    offset: Shape
    extents: Shape
    shape: Shape
    """The extents without the axes that a single index drops. A tile keeps at least two."""


class ExpressionEvaluator(ABC):
    """The half of the tracer that evaluates expressions. `statements.Tracer` is the other half.

    Attributes:
        sizes: The values that the caller gives to free names. They also override constants.
        used_constants: The value of each size and constant that has been read so far.
    """

    def __init__(self, source: SourceFile, sizes: Mapping[str, Any]) -> None:
        self.source = source
        self.builder = OpBuilder(source.file)
        self.sizes = dict(sizes)
        self.used_constants: dict[str, Any] = {}
        self._constant_cache: dict[ConstantBinding, Any] = {}
        self._steps = 0

    @abstractmethod
    def call_kernel(
        self, kernel: KernelDefinition, positional: list[Any], keywords: dict[str, Any]
    ) -> Any:
        """Inline a call to another kernel, and return its result."""

    @contextmanager
    def reporting_at(
        self, node: ast.stmt | ast.expr | ast.arg, spelling: str = ""
    ) -> Iterator[None]:
        """Attribute the ops and diagnostics of a `with` block to `node`.

        A rule violation ends the block and becomes a diagnostic. Execution then continues after
        the block, so the code that follows one is its fallback.
        """
        builder = self.builder
        outer_location = builder.location
        outer_spelling = builder.spelling
        builder.location = Location(node.lineno, node.col_offset)
        builder.spelling = spelling
        try:
            yield
        except CannotCheck:
            pass
        except RuleViolation as violation:
            builder.report("error", violation.rule, violation.message, violation.fix)
        except InputError:
            raise  # It is a ValueError, but it must end the trace.
        except (ArithmeticError, ValueError, TypeError) as error:
            builder.report("error", "domain", f"{excerpt(node)} cannot be evaluated: {error}")
        finally:
            builder.location = outer_location
            builder.spelling = outer_spelling

    def count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise self.builder.limit_error(
                f"unrolling the program takes more than the limit of {MAX_STEPS:,} steps"
            )

    def evaluate(self, node: ast.expr, frame: CallFrame) -> Any:
        """Return the value of an expression. A list becomes a tuple."""
        self.count_step()
        match node:
            case ast.Name():
                return self._evaluate_name(node.id, frame)
            case ast.Constant():
                return node.value
            case ast.List() | ast.Tuple():
                return tuple(self.evaluate(item, frame) for item in node.elts)
            case ast.Call():
                return self._evaluate_call(node, frame)
            case ast.Attribute():
                return self._evaluate_attribute(node)
            case ast.Subscript():
                return self._evaluate_subscript(node, frame)
            case ast.BinOp() | ast.UnaryOp():
                return self._evaluate_arithmetic(node, frame)
            case ast.Compare():
                return self._evaluate_comparison(node, frame)
            case ast.BoolOp():
                return self._evaluate_and_or(node, frame)
            case ast.IfExp():
                return self._evaluate_conditional(node, frame)
        raise unsupported_syntax(node)

    def _evaluate_name(self, name: str, frame: CallFrame) -> Any:
        if name in frame.variables:
            return frame.variables[name]
        if name in self.sizes:
            value = self.sizes[name]
        else:
            binding = frame.scope.find(name, frame.before_line)
            if binding is None or self.is_call_to(binding.expression, "dynamic"):
                raise FreeNameViolation(name)
            if binding not in self._constant_cache:
                own_frame = CallFrame(frame.kernel, binding.scope, before_line=binding.line)
                value = self.evaluate(binding.expression, own_frame)
                for index in binding.indices:
                    value = tuple_item(value, index)
                self._constant_cache[binding] = value
            value = self._constant_cache[binding]
        self.used_constants[name] = value
        return value

    def is_call_to(self, node: ast.expr | None, name: str) -> bool:
        """Return whether `node` is a call to `pl.<name>`."""
        return isinstance(node, ast.Call) and self.source.pl_name(node.func) == name

    def _evaluate_attribute(self, node: ast.Attribute) -> Any:
        """Return a dtype, an enum member or a constant of `math`."""
        name = self.source.pl_name(node)
        if name is not None:
            return _ALL_DTYPES.get(name.removeprefix("DataType.")) or EnumMember(name)
        name = ".".join(dotted_name(node))
        if name not in PYTHON_CONSTANTS:
            raise unsupported_syntax(node)
        return PYTHON_CONSTANTS[name]

    def _evaluate_arithmetic(self, node: ast.BinOp | ast.UnaryOp, frame: CallFrame) -> Any:
        if isinstance(node, ast.UnaryOp):
            return apply_operator(node, node.op, self.evaluate(node.operand, frame))
        left = self.evaluate(node.left, frame)
        right = self.evaluate(node.right, frame)
        return apply_operator(node, node.op, left, right)

    def _evaluate_comparison(self, node: ast.Compare, frame: CallFrame) -> Any:
        values = [self.evaluate(operand, frame) for operand in (node.left, *node.comparators)]
        results = [
            apply_operator(node, op, values[i], values[i + 1]) for i, op in enumerate(node.ops)
        ]
        return UNKNOWN if UNKNOWN in results else all(results)

    def evaluate_condition(self, node: ast.expr, frame: CallFrame) -> Any:
        """Return the value of a condition, which must not depend on the program's data."""
        value = self.evaluate(node, frame)
        if isinstance(value, Ref):
            message = f"a condition must be a scalar that is known in advance, not the {value}"
            raise RuleViolation("unsupported", message, "choose between elements with pl.sel")
        return value

    def _evaluate_and_or(self, node: ast.BoolOp, frame: CallFrame) -> Any:
        stops_at = isinstance(node.op, ast.Or)  # `or` stops at a true operand, `and` at a false.
        for operand in node.values:
            value = self.evaluate_condition(operand, frame)
            if value is UNKNOWN or bool(value) == stops_at:
                break
        return value

    def _evaluate_conditional(self, node: ast.IfExp, frame: CallFrame) -> Any:
        condition = self.evaluate_condition(node.test, frame)
        if condition is UNKNOWN:
            return UNKNOWN
        return self.evaluate(node.body if condition else node.orelse, frame)

    def _evaluate_subscript(self, node: ast.Subscript, frame: CallFrame) -> Any:
        base = self.evaluate(node.value, frame)
        if base is UNKNOWN:
            return UNKNOWN
        if not isinstance(base, Ref):
            return tuple_item(base, self.evaluate(node.slice, frame))
        with self.reporting_at(node, "slice"):
            offset, extents, shape = self.evaluate_window(base, node.slice, frame)
            return memory_ops.read_window(self.builder, base, offset, extents, shape)
        return UNKNOWN

    def evaluate_window(self, ref: Ref, subscript: ast.expr, frame: CallFrame) -> IndexedWindow:
        """Return the window that `ref[subscript]` selects."""
        indices = subscript.elts if isinstance(subscript, ast.Tuple) else [subscript]
        if ref.storage.is_shape_unknown:
            raise CannotCheck
        if len(indices) > len(ref.shape):
            raise RuleViolation("shape", f"{len(indices)} indices are too many for the {ref}")

        # The axes that have no index are taken whole.
        slices = [*indices, *[ast.Slice()] * (len(ref.shape) - len(indices))]
        ranges = [
            self._evaluate_range(index, size, frame)
            for index, size in zip(slices, ref.shape, strict=True)
        ]
        offset = tuple(selected.start for selected in ranges)
        extents = tuple(selected.stop - selected.start for selected in ranges)
        shape = tuple(
            extent
            for extent, index in zip(extents, slices, strict=True)
            if isinstance(index, ast.Slice)
        )

        if ref.kind == TILE and len(shape) < 2:
            fits_last_axes = squeeze(extents[-2:]) == squeeze(shape)
            shape = extents[-2:] if fits_last_axes else (1, *shape)
        if not shape:
            raise RuleViolation("unsupported", "reading one element as a scalar is not supported")
        return IndexedWindow(offset, extents, shape)

    def _evaluate_range(self, index: ast.expr, size: int, frame: CallFrame) -> range:
        """Return the positions that one index or slice selects on an axis of `size` elements."""

        def evaluate_bound(node: ast.expr | None, default: int) -> int:
            value = default if node is None else self.evaluate(node, frame)
            if value is UNKNOWN:
                raise CannotCheck
            return as_integer(value, "an index")

        if not isinstance(index, ast.Slice):
            position = evaluate_bound(index, 0)
            return range(position, position + 1)
        start = evaluate_bound(index.lower, 0)
        stop = evaluate_bound(index.upper, size)
        if evaluate_bound(index.step, 1) != 1:
            raise RuleViolation("unsupported", "a slice with a step is not supported")
        if stop <= start:
            message = f"the slice {start}:{stop} selects nothing from an axis of length {size}"
            raise RuleViolation("bounds", message)
        return range(start, stop)

    def _evaluate_arguments(
        self, node: ast.Call, frame: CallFrame
    ) -> tuple[list[Any], dict[str, Any]]:
        """Return the positional and the keyword arguments of a call."""
        if any(keyword.arg is None for keyword in node.keywords):
            raise RuleViolation("unsupported", "unpacking arguments with ** is not supported")
        positional = [self.evaluate(argument, frame) for argument in node.args]
        keywords = {
            str(keyword.arg): self.evaluate(keyword.value, frame) for keyword in node.keywords
        }
        return positional, keywords

    def _evaluate_call(self, node: ast.Call, frame: CallFrame) -> Any:
        name = self.source.pl_name(node.func)
        with self.reporting_at(node, f"pl.{name}" if name else ""):
            if name is not None:
                return self._call_operation(name, node, frame)
            if callee := self.source.find_callee(frame.kernel, node.func):
                return self.call_kernel(callee, *self._evaluate_arguments(node, frame))
            return self._call_python(node, frame)
        return UNKNOWN

    def _call_operation(self, name: str, node: ast.Call, frame: CallFrame) -> Any:
        if name == "yield_":
            values, _ = self._evaluate_arguments(node, frame)
            return values[0] if len(values) == 1 else tuple(values)
        calls.find_definition(name)  # The arguments of an unsupported call are not checked.
        positional, keywords = self._evaluate_arguments(node, frame)
        return calls.translate(self.builder, name, positional, keywords, frame.kernel.is_classic)

    def _call_python(self, node: ast.Call, frame: CallFrame) -> Any:
        function = PYTHON_FUNCTIONS.get(".".join(dotted_name(node.func)))
        if function is None:
            raise unsupported_call(node)
        values, _ = self._evaluate_arguments(node, frame)
        if has_unknown(values):
            raise CannotCheck
        if not all(is_number(value) or isinstance(value, str) for value in values):
            message = f"{excerpt(node)} calls a Python function, which works only on scalars"
            raise RuleViolation("unsupported", message)
        return function(*values)


def unsupported_syntax(node: ast.AST) -> RuleViolation:
    return RuleViolation("unsupported", f"{excerpt(node)} is not supported")


def unsupported_call(node: ast.Call) -> RuleViolation:
    return RuleViolation(
        "unsupported",
        f"{excerpt(node)} calls neither a PyPTO operation nor a decorated function of this file",
    )
