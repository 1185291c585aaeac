"""Parses a PyPTO file into its kernels and the constants around them. Nothing is executed.

A kernel is any function with a decorator such as `@pl.function` or `@pl.jit`, and an entry is a
kernel at which a program starts. A kernel is in the classic form if it takes `self` but is not in a
`@pl.program` class. Any other kernel is in today's form.
"""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tilewright.datasets.errors import InputError, first_line, unknown
from tilewright.pypto.bindings import Scope
from tilewright.pypto.project import Project

SUBMITTING_CALLS = ("submit", "spmd_submit")
"""The functions whose first argument is the kernel that they call."""
SCHEDULING_KEYWORDS = (
    "deps",
    "dumps",
    "no_dep_args",
    "allow_early_resolve",
    "sync_start",
    "manual_dep",
    "auto_scope",
    "attrs",
    "optimizations",
)
"""The arguments that never change a value, and are not evaluated."""
_KERNEL_DECORATORS = ("function", "jit", "inline")
_MAX_EXCERPT_LENGTH = 60


@dataclass(frozen=True, eq=False)
class KernelDefinition:
    """A function with a PyPTO decorator."""

    node: ast.FunctionDef
    scope: Scope
    owner: ast.ClassDef | None
    """The class that it is a method of."""
    is_in_program: bool
    """Whether that class is decorated with `@pl.program`."""

    @property
    def name(self) -> str:
        return f"{self.owner.name}.{self.node.name}" if self.owner else self.node.name

    @property
    def has_self(self) -> bool:
        positional = self.node.args.args
        return bool(positional) and positional[0].arg == "self"

    @property
    def is_classic(self) -> bool:
        return self.has_self and not self.is_in_program

    @property
    def parameters(self) -> list[ast.arg]:
        """The parameters other than `self`."""
        arguments = self.node.args
        positional = arguments.args[1:] if self.has_self else arguments.args
        return [*positional, *arguments.kwonlyargs]

    @cached_property
    def is_in_core(self) -> bool:
        """Whether its decorator says that it runs on a core, rather than orchestrating others."""
        return any(mark in self.decorator_text for mark in ("incore", "type.aiv", "type.aic"))

    @cached_property
    def decorator_text(self) -> str:
        return " ".join(map(ast.unparse, self.node.decorator_list)).lower()

    @cached_property
    def statements_and_calls(self) -> list[ast.stmt | ast.Call]:
        """Every statement and call in the body that may be evaluated, at any depth."""
        nodes: list[ast.AST] = list(self.node.body)
        for node in nodes:  # The list grows as it is walked.
            if not isinstance(node, ast.keyword) or node.arg not in SCHEDULING_KEYWORDS:
                annotation = getattr(node, "annotation", None)
                nodes += [child for child in ast.iter_child_nodes(node) if child is not annotation]
        return [node for node in nodes if isinstance(node, ast.stmt | ast.Call)]


class SourceFile:
    """A parsed Python file.

    Attributes:
        file: The name by which messages refer to it.
        path: Where it is, if it is on disk. Only then can it import other files.
        end_time: The time just after its last statement, or 0 while it is being read.
    """

    def __init__(
        self, text: str, file: str, path: Path | None = None, project: Project | None = None
    ) -> None:
        self.text = text
        self.file = file
        self.path = path
        self.project = project or Project(SourceFile)
        self.scope = Scope(self)
        self.end_time = 0
        self._pl_names: dict[ast.expr, str | None] = {}
        if path:
            self.project.files[path.resolve()] = self
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text)
            self._language_aliases = {"pl", *_language_aliases(tree)}
            self.scope.read_statements(tree.body)
            self.kernels = list(self._find_kernels(tree, self.scope, None))
        except SyntaxError as error:
            raise InputError(f"{file}:{error.lineno or 1}: not valid Python: {error.msg}") from None
        except ValueError as error:
            raise InputError(f"{file}: not valid Python: {first_line(error)}") from None
        except (RecursionError, MemoryError):
            raise InputError(f"{file}: the code is nested deeper than Python can parse") from None
        self.end_time = self.project.tick()
        if not self.kernels and project is None:
            raise InputError(f"{file}: no function has a decorator such as @pl.function or @pl.jit")

    def kernel_at(self, node: ast.FunctionDef) -> KernelDefinition | None:
        """Return the kernel that a function is, or None if it is a plain function."""
        return next((kernel for kernel in self.kernels if kernel.node is node), None)

    def pl_name(self, node: ast.expr) -> str | None:
        """Return "tile.add" for `pl.tile.add`, or None if `node` is not a name from PyPTO."""
        if node not in self._pl_names:
            self._pl_names[node] = self._read_pl_name(node)
        return self._pl_names[node]

    def _read_pl_name(self, node: ast.expr) -> str | None:
        parts = dotted_name(node)
        if parts[:2] == ["pypto", "language"]:
            parts = ["pl", *parts[2:]]
        if len(parts) > 1 and parts[0] in self._language_aliases:
            return ".".join(parts[1:])
        return None

    def _has_decorator(self, node: ast.FunctionDef | ast.ClassDef, names: tuple[str, ...]) -> bool:
        for decorator in node.decorator_list:
            name = self.pl_name(decorator.func if isinstance(decorator, ast.Call) else decorator)
            if name and name.partition(".")[0] in names:
                return True
        return False

    def _find_kernels(
        self, node: ast.AST, scope: Scope, owner: ast.ClassDef | None
    ) -> Iterator[KernelDefinition]:
        """Yield the kernels that are defined at any depth below `node`."""
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef):
                if self._has_decorator(child, _KERNEL_DECORATORS):
                    is_in_program = owner is not None and self._has_decorator(owner, ("program",))
                    yield KernelDefinition(child, scope, owner, is_in_program)
                    continue
                inner = Scope(self, scope)
                if kernels := list(self._find_kernels(child, inner, None)):
                    inner.read_function(child)
                    yield from kernels
            elif isinstance(child, ast.ClassDef):
                yield from self._find_kernels(child, scope, child)
            elif not isinstance(child, ast.expr):
                yield from self._find_kernels(child, scope, owner)

    def find_callee(self, caller: KernelDefinition, function: ast.expr) -> KernelDefinition | None:
        """Return the kernel that `name` or `self.name` refers to inside `caller`, if any."""
        match dotted_name(function):
            case [name]:
                owner = None
            case ["self", name]:
                owner = caller.owner
            case _:
                return None

        scope: Scope | None = caller.scope
        while scope:
            for kernel in reversed(self.kernels):
                if kernel.node.name == name and kernel.owner is owner and kernel.scope is scope:
                    return kernel
            scope = scope.outer
        return None

    def reachable_from(self, entry: KernelDefinition) -> list[KernelDefinition]:
        """Return `entry`, followed by every kernel that it calls directly or indirectly."""
        kernels = [entry]
        for kernel in kernels:  # The list grows as it is walked.
            for node in kernel.statements_and_calls:
                if not isinstance(node, ast.Call):
                    continue
                is_submit = self.pl_name(node.func) in SUBMITTING_CALLS and node.args
                callee = self.find_callee(kernel, node.args[0] if is_submit else node.func)
                if callee and callee not in kernels:
                    kernels.append(callee)
        return kernels

    def entries(self, name: str | None) -> list[KernelDefinition]:
        """Return the kernels that `name` selects, or by default all that no other kernel calls.

        The name may be `Class.method`, a bare function or method name, or a class name.
        """
        if name is None:
            return self._uncalled_kernels()
        matches = [kernel for kernel in self.kernels if kernel.name == name]
        if not matches:
            matches = [kernel for kernel in self.kernels if kernel.node.name == name]
        if not matches:
            uncalled = self._uncalled_kernels()
            matches = [kernel for kernel in uncalled if kernel.owner and kernel.owner.name == name]
        if not matches:
            names = [kernel.name for kernel in self.kernels]
            raise InputError(f"{self.file}: {unknown('entry', name, names)}")
        return matches

    def _uncalled_kernels(self) -> list[KernelDefinition]:
        """Return the kernels that no other calls, or the last one if they all call each other."""
        called = {callee for kernel in self.kernels for callee in self.reachable_from(kernel)[1:]}
        return [kernel for kernel in self.kernels if kernel not in called] or self.kernels[-1:]


def _language_aliases(tree: ast.Module) -> Iterator[str]:
    """Yield each name under which the file imports `pypto.language`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                if alias.name == "pypto.language" and alias.asname:
                    yield alias.asname
        elif isinstance(node, ast.ImportFrom) and node.module == "pypto":
            for alias in node.names:
                if alias.name == "language":
                    yield alias.asname or alias.name


def dotted_name(node: ast.expr) -> list[str]:
    """Return the parts of a name such as `a.b.c`, or an empty list for any other expression."""
    attributes = []
    while isinstance(node, ast.Attribute):
        attributes.append(node.attr)
        node = node.value
    return [node.id, *reversed(attributes)] if isinstance(node, ast.Name) else []


def excerpt(node: ast.AST) -> str:
    """Return the start of a node's source text in backquotes, for a diagnostic."""
    text = ast.unparse(node).partition("\n")[0]
    if len(text) > _MAX_EXCERPT_LENGTH:
        text = text[: _MAX_EXCERPT_LENGTH - 3] + "..."
    return f"`{text}`"
