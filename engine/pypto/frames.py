"""The state of one call while a program is traced, and the attribution of its diagnostics."""

import ast
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any

from tilewright.datasets.errors import InputError
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Location
from tilewright.pypto.bindings import LATEST, Scope
from tilewright.pypto.builder import OpBuilder
from tilewright.pypto.source import KernelDefinition, excerpt
from tilewright.pypto.values import CannotCheck


@dataclass(slots=True)
class CallFrame:
    """One call to a kernel or a plain function, or the evaluation of one constant."""

    scope: Scope
    """The scope in which a name that is not a variable is looked up."""
    kernel: KernelDefinition | None = None
    """The kernel, or None outside any. There the code is plain Python."""
    outer: "CallFrame | None" = None
    """The frame whose variables this one sees as well."""
    time: int = LATEST
    """The time of the statement that is being evaluated. Later bindings are hidden."""
    variables: dict[str, Any] = field(default_factory=dict)
    dynamic_sizes: dict[str, Any] = field(default_factory=dict)
    """The value that this call's arguments give to each free size."""
    last_value: Any = None
    """The value of the latest expression statement, such as a bare `pl.yield_(...)`."""
    result: Any = None
    """The value that the function has returned."""

    @property
    def is_classic(self) -> bool:
        return self.kernel is not None and self.kernel.is_classic

    def pl_name(self, node: ast.expr) -> str | None:
        return self.scope.source.pl_name(node)

    def is_call_to(self, node: ast.expr | None, *names: str) -> bool:
        """Return whether `node` is a call to `pl.<name>`, for one of the names."""
        return isinstance(node, ast.Call) and self.pl_name(node.func) in names


class Attribution:
    """A context in which ops and diagnostics are attributed to one node.

    A rule violation ends the block and becomes a diagnostic. Execution then continues after the
    block, so the code that follows one is its fallback. This is a class because that is faster.
    """

    __slots__ = ("_builder", "_node", "_outer", "_place")

    def __init__(
        self, builder: OpBuilder, file: str, is_imported: bool, node: Any, spelling: str
    ) -> None:
        self._builder = builder
        self._node = node
        source = f"{file}:{node.lineno}" if is_imported else ""
        self._place = file, Location(node.lineno, node.col_offset, source), spelling

    def __enter__(self) -> None:
        builder = self._builder
        self._outer = builder.file, builder.location, builder.spelling
        builder.file, builder.location, builder.spelling = self._place

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool:
        builder = self._builder
        is_handled = True
        if isinstance(error, RuleViolation):
            builder.report("error", error.rule, error.message, error.fix)
        elif isinstance(error, InputError):  # It is a ValueError, but it must end the trace.
            is_handled = False
        elif isinstance(error, ArithmeticError | ValueError | TypeError | LookupError):
            builder.report("error", "domain", f"{excerpt(self._node)} cannot be evaluated: {error}")
        else:
            is_handled = isinstance(error, CannotCheck)
        builder.file, builder.location, builder.spelling = self._outer
        return is_handled
