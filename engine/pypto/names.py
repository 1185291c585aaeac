"""Resolves the names of a program: its variables, constants, imports and dataclasses.

A constant is evaluated only when it is needed, so the rest of its file may be any Python at all.
A *free name* is one that no file gives a value, such as a size M that the caller chooses.
"""

import ast
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tilewright.datasets.errors import InputError, unknown
from tilewright.ir.diagnostics import RuleViolation
from tilewright.numerics.formats import INT64
from tilewright.pypto import python_values
from tilewright.pypto.alignment import DTYPES
from tilewright.pypto.bindings import Binding, Imported, Scope
from tilewright.pypto.frames import CallFrame
from tilewright.pypto.python_values import Closure, DataClass, Instance
from tilewright.pypto.scalar_ops import extent_of
from tilewright.pypto.scalars import RuntimeInt
from tilewright.pypto.source import dotted_name, excerpt
from tilewright.pypto.values import UNKNOWN, CannotCheck, DynamicSize, EnumMember, Ref, describe

if TYPE_CHECKING:
    from tilewright.pypto.expressions import ExpressionEvaluator

_ALL_DTYPES = DTYPES | {"INDEX": INT64, "BOOL": INT64}
_ALWAYS_IMPORTED = ("math", *(name for name in python_values.FUNCTIONS if "." not in name))


class FreeNameViolation(RuleViolation):
    """The use of a free name that has no value. In an annotation's shape, that is allowed."""

    def __init__(self, name: str) -> None:
        super().__init__("unsupported", f"the name {name} is not defined in this file")
        self.name = name


class Names:
    """The names of one trace.

    Attributes:
        sizes: The values that the caller gives to free names. They also override constants.
        used_constants: The value of each size, constant and field that has been read so far.
        used_scopes: The scopes in which those were found.
    """

    def __init__(self, evaluator: "ExpressionEvaluator", sizes: Mapping[str, Any]) -> None:
        self.sizes = dict(sizes)
        self.used_constants: dict[str, Any] = {}
        self.used_scopes: dict[Scope, None] = {}
        self._evaluator = evaluator
        self._values: dict[Binding, Any] = {}
        self._instance_names: defaultdict[int, list[str]] = defaultdict(list)
        """The names of the constants that hold each dataclass instance, by its `id`."""
        self._lookups: dict[tuple[str, Scope, int], Any] = {}

    def look_up(self, name: str, frame: CallFrame) -> Any:
        outer: CallFrame | None = frame
        while outer:
            if name in outer.variables:
                return outer.variables[name]
            outer = outer.outer
        key = name, frame.scope, frame.time
        if key not in self._lookups:
            self._lookups[key] = self._constant(*key)
        return self._lookups[key]

    def _constant(self, name: str, scope: Scope, time: int) -> Any:
        binding = next(filter(self.is_reached, scope.candidates(name, time)), None)
        if name in self.sizes:
            value = self.sizes[name]
            self.used_constants[name] = value
            return value
        if binding is None:
            return self._unbound(name, scope, time)
        if binding not in self._values:
            self.used_scopes[binding.scope] = None
            self._values[binding] = self._with_field_settings(name, self._evaluate(binding))
        self.used_constants[name] = self._values[binding]
        return self._values[binding]

    def _unbound(self, name: str, scope: Scope, time: int) -> Any:
        """Return a name that comes from `import *` or from Python itself."""
        for binding in filter(self.is_reached, scope.candidates("*", time)):
            assert isinstance(binding.node, Imported)
            module = binding.node._replace(path=binding.node.path.rpartition(".")[0])
            source = scope.source.project.find(module)
            if source and name in source.scope.bindings:
                return self.member(module, name, binding.time)
        if name in _ALWAYS_IMPORTED:
            return Imported(scope.source, name)
        if name == "__name__":
            return "program"
        raise FreeNameViolation(name)

    def is_reached(self, binding: Binding) -> bool:
        """Return whether Python would take the branches that lead to a statement."""
        for test, holds, time in binding.guards:
            outcome = self._evaluator.evaluate(test, CallFrame(binding.scope, time=time))
            if outcome is UNKNOWN:
                raise CannotCheck
            if bool(outcome) != holds:
                return False
        return True

    def _evaluate(self, binding: Binding) -> Any:
        node = binding.node
        frame = CallFrame(binding.scope, time=binding.time)
        if isinstance(node, Imported):
            return self.imported(node, binding.is_member, binding.time)
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            return self.define(node, frame)
        if isinstance(node, ast.stmt):
            where = f"{binding.scope.source.file}:{node.lineno}"
            raise RuleViolation(
                "unsupported",
                f"a constant is changed by {excerpt(node)} at {where}, which is not followed; "
                "NAME=VALUE can replace it",
            )
        value = self._evaluator.evaluate_raw(node, frame)
        for index in binding.indices:
            value = UNKNOWN if value is UNKNOWN else python_values.as_items(value)[index]
        return value

    def _with_field_settings(self, name: str, value: Any) -> Any:
        """Apply the settings that name a field of a constant, as `FLASH.hidden_size=256` does."""
        if not isinstance(value, Instance):
            return value
        for setting, number in self.sizes.items():
            owner, _, field = setting.partition(".")
            if owner == name:
                if field not in value.fields:
                    raise InputError(f"{setting}: {unknown('field', field, value.fields)}")
                value = python_values.replace_fields(value, **{field: number})
                self.used_constants[setting] = number
        self._instance_names[id(value)].append(name)
        return value

    def imported(self, name: Imported, is_member: bool, time: int) -> Any:
        """Return what an import binds to its name."""
        if not is_member:
            return name
        module, _, member = name.path.rpartition(".")
        return self.member(name._replace(path=module), member, time)

    def member(self, module: Imported, name: str, time: int) -> Any:
        """Return a name of a module. One that is not in the program's files stays a dotted name."""
        source = module.importer.project.find(module)
        if source and (name in source.scope.bindings or "*" in source.scope.bindings):
            return self._constant(name, source.scope, max(time, source.end_time))
        return module.child(name)

    def define(self, node: ast.FunctionDef | ast.ClassDef, frame: CallFrame) -> Any:
        """Return the function or the dataclass that a statement defines."""
        if isinstance(node, ast.FunctionDef):
            return Closure(node, frame.scope, frame, frame.scope.source.kernel_at(node))
        decorators = (dotted_name(getattr(each, "func", each)) for each in node.decorator_list)
        if node.bases or ["dataclass"] not in (parts[-1:] for parts in decorators):
            raise RuleViolation("unsupported", f"the class {node.name} is not a plain dataclass")
        return DataClass(node, frame)

    def attribute(self, owner: Any, node: ast.Attribute, frame: CallFrame) -> Any:
        """Return the attribute of a value that `node` names."""
        name = node.attr
        if owner is UNKNOWN:
            return UNKNOWN
        if isinstance(owner, Imported):
            return self.member(owner, name, frame.time)
        if isinstance(owner, Ref) and name in ("shape", "dtype"):
            if owner.storage.is_shape_unknown:
                return UNKNOWN
            shape = tuple(extent_of(owner, axis) for axis in range(len(owner.shape)))
            return shape if name == "shape" else owner.element
        if isinstance(owner, Instance):
            if name in owner.fields:
                for constant in self._instance_names.get(id(owner), ()):
                    self.used_constants[f"{constant}.{name}"] = owner.fields[name]
                return owner.fields[name]
            if method := owner.owner.method(name):
                closure = replace(self.define(method, owner.owner.frame), bound=(owner,))
                is_property = any("property" in ast.unparse(x) for x in method.decorator_list)
                return (
                    self._evaluator.call_closure(closure, [], {}, frame) if is_property else closure
                )
        if method_of_value := python_values.find_method(owner, name):
            return method_of_value
        raise RuleViolation(
            "unsupported", f"{excerpt(node)} is not supported for {describe(owner)}"
        )

    def instantiate(
        self, owner: DataClass, positional: list[Any], keywords: dict[str, Any], frame: CallFrame
    ) -> Instance:
        defaults = owner.defaults
        fields = dict(zip(defaults, positional, strict=False)) | keywords
        for name, default in defaults.items():
            if default and name not in fields:
                fields[name] = self._evaluator.evaluate(default, owner.frame)
        if len(positional) > len(defaults) or fields.keys() != defaults.keys():
            raise TypeError(f"the arguments do not match the fields of {owner}")
        instance = Instance(owner, fields)
        if method := owner.method("__post_init__"):
            self._evaluator.call_closure(self.define(method, owner.frame), [instance], {}, frame)
        return instance

    def resolve(self, value: Imported | DynamicSize, frame: CallFrame) -> Any:
        """Return the value that a dotted name or a free size has in an expression."""
        if isinstance(value, DynamicSize):
            if frame.kernel is None:
                return value
            if value.name in frame.dynamic_sizes:
                return frame.dynamic_sizes[value.name]
            if value.name not in self.sizes:
                raise FreeNameViolation(value.name)
            return RuntimeInt(self.sizes[value.name])
        if value.path in python_values.CONSTANTS:
            return python_values.CONSTANTS[value.path]
        if value.path == "sys.argv":
            return [self._evaluator.source.file]
        if value.path.startswith("pypto."):
            return pl_value(value.path.removeprefix("pypto.").removeprefix("language."))
        if value.importer.project.find(value):
            return value
        raise RuleViolation(
            "unsupported",
            f"{value.path} is in none of the program's files; NAME=VALUE can replace a constant",
        )


def pl_value(name: str) -> Any:
    """Return the dtype or the enum member that has this dotted name after `pl.`."""
    return _ALL_DTYPES.get(name.rpartition("DataType.")[2]) or EnumMember(name)
