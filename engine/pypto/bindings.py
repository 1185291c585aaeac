"""Lists what each name outside a kernel is bound to, without evaluating anything.

Every statement at the top of a file has a *time*, which follows the order in which Python would
reach it across all the files. A name means the last of its bindings before the time of its use.
"""

import ast
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tilewright.pypto.source import SourceFile

LATEST = sys.maxsize
"""The time at which kernels run."""
_FUNCTION_TIME = LATEST // 2
"""The time of line 0 of a function that is around the entry. It is after every import."""
_MUTATING_METHODS = (
    "append",
    "extend",
    "insert",
    "pop",
    "remove",
    "update",
    "clear",
    "setdefault",
    "sort",
    "reverse",
)


class Imported(NamedTuple):
    """A dotted name from an import. It may be a module, or a name within one."""

    importer: "SourceFile"
    path: str
    level: int = 0
    """The number of leading dots of a relative import."""

    def child(self, name: str) -> "Imported":
        return self._replace(path=f"{self.path}.{name}".lstrip("."))


class Guard(NamedTuple):
    """The condition of an `if` around a statement, and the outcome that leads to the statement."""

    test: ast.expr
    holds: bool
    time: int


@dataclass(frozen=True, eq=False)
class Binding:
    """One statement that gives a name its meaning."""

    scope: "Scope"
    """Where the statement is. `config.N = 2` binds a name of another file."""
    node: ast.expr | ast.stmt | Imported
    """An expression, a definition or an import. Any other statement is one that is not followed."""
    time: int
    guards: tuple[Guard, ...] = ()
    indices: tuple[int, ...] = ()
    """Where the name is in the value, if that is unpacked. In `(a, b), c = ...`, b is at (0, 1)."""
    is_member: bool = False
    """Whether an import is of the form `from m import a`."""


class Scope:
    """A module, or an undecorated function in which kernels and constants are defined.

    Attributes:
        bindings: The bindings of each name, in order. A parameter's default counts as the first.
        checks: The `assert` and `raise` statements.
    """

    def __init__(self, source: "SourceFile", outer: "Scope | None" = None) -> None:
        self.source = source
        self.outer = outer
        self.bindings: dict[str, list[Binding]] = {}
        self.checks: list[Binding] = []

    def candidates(self, name: str, before: int) -> Iterator[Binding]:
        """Yield the bindings that a name may mean at some time, the latest first."""
        yield from (each for each in reversed(self.bindings.get(name, ())) if each.time < before)
        if self.outer:
            yield from self.outer.candidates(name, LATEST)

    def read_function(self, function: ast.FunctionDef) -> None:
        for name, default in default_arguments(function).items():
            self._add(name, Binding(self, default, _FUNCTION_TIME))
        self.read_statements(function.body)

    def read_statements(self, body: Sequence[ast.stmt], guards: tuple[Guard, ...] = ()) -> None:
        for statement in body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._read_import(statement, guards)
                continue
            time = self._time_of(statement)
            match statement:
                case ast.If():
                    for block, holds in ((statement.body, True), (statement.orelse, False)):
                        self.read_statements(block, (*guards, Guard(statement.test, holds, time)))
                case ast.With():
                    self.read_statements(statement.body, guards)
                case ast.Try():
                    self.read_statements([*statement.body, *statement.orelse], guards)
                case ast.FunctionDef() | ast.ClassDef():
                    self._add(statement.name, Binding(self, statement, time, guards))
                case ast.Assert() | ast.Raise():
                    self.checks.append(Binding(self, statement, time, guards))
                case _:
                    self._read_assignments(statement, time, guards)

    def _time_of(self, statement: ast.stmt) -> int:
        return _FUNCTION_TIME + statement.lineno if self.outer else self.source.project.tick()

    def _add(self, name: str, binding: Binding) -> None:
        self.bindings.setdefault(name, []).append(binding)

    def _read_import(
        self, statement: ast.Import | ast.ImportFrom, guards: tuple[Guard, ...]
    ) -> None:
        is_member = isinstance(statement, ast.ImportFrom)
        for name, imported in imported_names(self.source, statement):
            # The file is read now if Python surely would, so that its statements get their times.
            if not guards and not self.outer:
                self.source.project.preload(imported, is_member)
            time = self._time_of(statement)
            self._add(name, Binding(self, imported, time, guards, is_member=is_member))

    def _read_assignments(self, statement: ast.stmt, time: int, guards: tuple[Guard, ...]) -> None:
        assignments = list(_assignments(statement))
        for target, expression in assignments:
            if isinstance(target, ast.Attribute) and (module := self._module_named(target.value)):
                module.scope._add(target.attr, Binding(self, expression, time, guards))
                return
            for name, indices in _target_names(target):
                self._add(name, Binding(self, expression, time, guards, indices))
        for name in _changed_names(statement, is_followed=bool(assignments)):
            if not self._is_imported(name):
                self._add(name, Binding(self, statement, time, guards))

    def _is_imported(self, name: str) -> bool:
        binding = next(self.candidates(name, LATEST), None)
        return binding is not None and isinstance(binding.node, Imported) and not binding.is_member

    def _module_named(self, node: ast.expr) -> "SourceFile | None":
        binding = next(self.candidates(getattr(node, "id", ""), LATEST), None)
        if binding is None or not isinstance(binding.node, Imported):
            return None
        return self.source.project.preload(binding.node, is_member=False)


def imported_names(
    source: "SourceFile", statement: ast.Import | ast.ImportFrom
) -> Iterator[tuple[str, Imported]]:
    """Yield each name that an import binds, with what it stands for."""
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            module = Imported(source, statement.module or "", statement.level)
            yield alias.asname or alias.name, module.child(alias.name)
        else:
            name = alias.asname or alias.name.partition(".")[0]
            yield name, Imported(source, alias.name if alias.asname else name)


def _assignments(statement: ast.stmt) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yield each target that a statement assigns to, with the expression that it is given."""
    if isinstance(statement, ast.Assign):
        for target in statement.targets:
            yield target, statement.value
    elif isinstance(statement, ast.AnnAssign) and statement.value:
        yield statement.target, statement.value
    elif isinstance(statement, ast.AugAssign):
        expression = ast.BinOp(statement.target, statement.op, statement.value)
        yield statement.target, ast.copy_location(expression, statement)


def _target_names(
    target: ast.expr, indices: tuple[int, ...] = ()
) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yield each name in an assignment's target, with its place in the unpacked value."""
    if isinstance(target, ast.Name):
        yield target.id, indices
    elif isinstance(target, ast.Tuple | ast.List):
        for index, item in enumerate(target.elts):
            yield from _target_names(item, (*indices, index))


def _changed_names(statement: ast.stmt, is_followed: bool) -> Iterator[str]:
    """Yield the names whose values a statement changes in a way that is not followed."""
    is_compound = hasattr(statement, "body")
    for node in ast.walk(statement):
        changed: ast.expr | None = None
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            changed = node if is_compound and not is_followed else None
        elif isinstance(node, ast.Subscript | ast.Attribute):
            is_mutating = getattr(node, "attr", "") in _MUTATING_METHODS
            changed = node.value if is_mutating or not isinstance(node.ctx, ast.Load) else None
        while isinstance(changed, ast.Subscript | ast.Attribute):
            changed = changed.value
        if isinstance(changed, ast.Name):
            yield changed.id


def default_arguments(function: ast.FunctionDef) -> dict[str, ast.expr]:
    """Return the default of each parameter that has one."""
    arguments = function.args
    pairs = [
        *zip(reversed(arguments.args), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default}
