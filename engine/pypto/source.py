"""A PyPTO file as syntax trees: its functions and the names around them. Nothing is executed."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilewright.datasets.errors import InputError, first_line, unknown

_DECORATORS = ("function", "jit", "inline")


class GlobalAssignment(NamedTuple):
    """An assignment outside any kernel. `path` picks a name's part of an unpacked value."""

    value: ast.expr
    path: tuple[int, ...]
    line: int


@dataclass(frozen=True, eq=False)
class Scope:
    """The module, or a plain function that a kernel is defined in."""

    node: ast.Module | ast.FunctionDef
    outer: "Scope | None"

    @cached_property
    def bindings(self) -> dict[str, list[GlobalAssignment]]:
        found: dict[str, list[GlobalAssignment]] = {}
        if isinstance(self.node, ast.FunctionDef):
            arguments = self.node.args
            for argument, default in zip(
                arguments.args[::-1], arguments.defaults[::-1], strict=False
            ):
                found[argument.arg] = [GlobalAssignment(default, (), self.node.lineno)]
        for statement in self.node.body:
            for target, value in _assignments(statement):
                for name, path in _names(target, ()):
                    found.setdefault(name, []).append(
                        GlobalAssignment(value, path, statement.lineno)
                    )
        return found

    def find(self, name: str, before: int | None = None) -> tuple["Scope", GlobalAssignment] | None:
        """The last assignment, or the last above a line."""
        earlier = [b for b in self.bindings.get(name, []) if before is None or b.line < before]
        if earlier:
            return self, earlier[-1]
        return self.outer.find(name) if self.outer else None


def _assignments(statement: ast.stmt) -> Iterator[tuple[ast.expr, ast.expr]]:
    if isinstance(statement, ast.Assign):
        yield from ((target, statement.value) for target in statement.targets)
    elif isinstance(statement, ast.AnnAssign) and statement.value:
        yield statement.target, statement.value
    elif isinstance(statement, ast.AugAssign):
        value = ast.BinOp(statement.target, statement.op, statement.value)
        yield statement.target, ast.copy_location(value, statement)


def _names(target: ast.expr, path: tuple[int, ...]) -> Iterator[tuple[str, tuple[int, ...]]]:
    if isinstance(target, ast.Name):
        yield target.id, path
    elif isinstance(target, ast.Tuple | ast.List):
        for i, part in enumerate(target.elts):
            yield from _names(part, (*path, i))


@dataclass(frozen=True, eq=False)
class KernelDefinition:
    node: ast.FunctionDef
    scope: Scope
    owner: ast.ClassDef | None
    in_program: bool
    """Its class is a `pl.program`."""

    @property
    def name(self) -> str:
        return f"{self.owner.name}.{self.node.name}" if self.owner else self.node.name

    @property
    def has_self(self) -> bool:
        return [argument.arg for argument in self.node.args.args[:1]] == ["self"]

    @property
    def is_classic(self) -> bool:
        return self.has_self and not self.in_program

    @property
    def parameters(self) -> list[ast.arg]:
        return [*self.node.args.args[self.has_self :], *self.node.args.kwonlyargs]

    @cached_property
    def is_in_core(self) -> bool:
        return any("incore" in ast.unparse(each).lower() for each in self.node.decorator_list)

    @cached_property
    def statements_and_calls(self) -> list[ast.stmt | ast.Call]:
        nodes = (node for statement in self.node.body for node in ast.walk(statement))
        return [node for node in nodes if isinstance(node, ast.stmt | ast.Call)]


def dotted(node: ast.expr) -> list[str]:
    """`a.b.c` in parts, or nothing for any other expression."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return [node.id, *reversed(parts)] if isinstance(node, ast.Name) else []


class SourceFile:
    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = text, file
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text)
            self._aliases = {"pl", *_aliases(tree)}
            self.kernels = list(self._kernels(tree, Scope(tree, None), None))
        except SyntaxError as error:
            raise InputError(f"{file}:{error.lineno or 1}: not valid Python: {error.msg}") from None
        except ValueError as error:
            raise InputError(f"{file}: not valid Python: {first_line(error)}") from None
        except (RecursionError, MemoryError):
            raise InputError(f"{file}: nested deeper than Python can read") from None
        if not self.kernels:
            raise InputError(f"{file}: no function has a decorator such as @pl.function or @pl.jit")

    def pl_name(self, node: ast.expr) -> str | None:
        """`tile.add` for `pl.tile.add`."""
        parts = dotted(node)
        parts = ["pl", *parts[2:]] if parts[:2] == ["pypto", "language"] else parts
        return ".".join(parts[1:]) if len(parts) > 1 and parts[0] in self._aliases else None

    def _is_marked(self, node: ast.FunctionDef | ast.ClassDef, marks: tuple[str, ...]) -> bool:
        named = (each.func if isinstance(each, ast.Call) else each for each in node.decorator_list)
        return any((self.pl_name(each) or "").partition(".")[0] in marks for each in named)

    def _kernels(
        self, node: ast.AST, scope: Scope, owner: ast.ClassDef | None
    ) -> Iterator[KernelDefinition]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef) and self._is_marked(child, _DECORATORS):
                yield KernelDefinition(
                    child, scope, owner, bool(owner and self._is_marked(owner, ("program",)))
                )
            elif isinstance(child, ast.FunctionDef):
                yield from self._kernels(child, Scope(child, scope), None)
            elif not isinstance(child, ast.expr):
                yield from self._kernels(
                    child, scope, child if isinstance(child, ast.ClassDef) else owner
                )

    def callee(self, caller: KernelDefinition, function: ast.expr) -> KernelDefinition | None:
        parts = dotted(function)
        if len(parts) != 1 and (len(parts) != 2 or parts[0] != "self"):
            return None
        owner, scope = caller.owner if len(parts) == 2 else None, caller.scope
        named = [k for k in self.kernels if k.node.name == parts[-1] and k.owner is owner]
        while not (found := [k for k in named if k.scope is scope]) and scope.outer:
            scope = scope.outer
        return found[-1] if found else None

    def reached(self, entry: KernelDefinition) -> list[KernelDefinition]:
        """The entry and all that it calls."""
        found = [entry]
        for kernel in found:
            calls = (node for node in kernel.statements_and_calls if isinstance(node, ast.Call))
            callees = dict.fromkeys(self.callee(kernel, call.func) for call in calls)
            found += [callee for callee in callees if callee and callee not in found]
        return found

    def entries(self, name: str | None) -> list[KernelDefinition]:
        """The one of that name, or else all that no other calls."""
        if name is None:
            called = {callee for kernel in self.kernels for callee in self.reached(kernel)[1:]}
            return [kernel for kernel in self.kernels if kernel not in called] or self.kernels[-1:]
        found = [kernel for kernel in self.kernels if kernel.name == name]
        found = found or [kernel for kernel in self.kernels if kernel.node.name == name]
        found = found or [k for k in self.entries(None) if k.owner and k.owner.name == name]
        if not found:
            raise InputError(
                f"{self.file}: {unknown('entry', name, [k.name for k in self.kernels])}"
            )
        return found


def _aliases(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                if prefix + alias.name == "pypto.language" and (alias.asname or prefix):
                    yield alias.asname or alias.name
