"""Following every path through a function, by running it once for each, to get its tree."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tilewright.cost.codegen.vector.graph import (
    Fork,
    Graph,
    Guard,
    Lane,
    Leaf,
    Node,
    Tree,
    Untraceable,
    ValueRange,
    Variable,
    spanning,
)
from tilewright.cost.codegen.vector.path import Budget, TracePath
from tilewright.cost.codegen.vector.values import TracedValue, Unreachable
from tilewright.datasets.errors import first_line

RowFunction = Callable[[TracePath, Mapping[str, TracedValue]], Mapping[str, TracedValue]]
"""Gives one row's outputs from its variables. It leaves out those that do not matter."""


class TracedOutput(NamedTuple):
    """What all leaves together say of one output."""

    nodes: set[Node]
    bounds: ValueRange
    lane: Lane


class FormulaTrace(NamedTuple):
    tree: Tree
    outputs: dict[str, TracedOutput]
    variables: dict[str, Node]
    has_guards: bool


def trace(
    function: RowFunction, variables: Mapping[str, Variable], operations: int
) -> FormulaTrace:
    """Raises `Untraceable` if the function cannot be traced within so many operations."""
    tracer = _Tracer(function, variables, Budget(operations))
    tree = tracer.grow([])
    if tree is None:
        raise Untraceable("a count may overflow, or a divisor be zero, in every row")
    return FormulaTrace(tree, tracer.outputs, tracer.variables, tracer.has_guards)


class _Tracer:
    def __init__(
        self, function: RowFunction, variables: Mapping[str, Variable], budget: Budget
    ) -> None:
        self._function = function
        self._variables = variables
        self._budget = budget
        self._graph = Graph()
        self.outputs: dict[str, TracedOutput] = {}
        self.variables = {
            name: self._graph.node("variable", each.lane, name) for name, each in variables.items()
        }
        self.has_guards = False

    def grow(self, answers: Sequence[bool]) -> Tree | None:
        """The tree below these answers. None if all of its rows are left to the scalar loop."""
        path = TracePath(self._graph, answers, self._budget)
        tree = self._run(path)
        for position in reversed(range(len(answers), len(path.decisions))):
            condition, _, is_guard = path.decisions[position]
            earlier = [decision.answer for decision in path.decisions[:position]]
            otherwise = None if is_guard else self.grow([*earlier, False])
            tree = self._joined(condition, tree, otherwise)
        return tree

    def _joined(self, condition: Node, then: Tree | None, otherwise: Tree | None) -> Tree | None:
        if then == otherwise:
            return then
        if then is not None and otherwise is not None:
            return Fork(condition, then, otherwise)
        self.has_guards = True
        if then is not None:
            return Guard(condition, then)
        assert otherwise is not None
        return Guard(self._graph.node("not", Lane.FLAG, condition), otherwise)

    def _run(self, path: TracePath) -> Tree | None:
        path.bounds.update(
            {node: self._variables[name].bounds for name, node in self.variables.items()}
        )
        variables = {name: TracedValue(path, node) for name, node in self.variables.items()}
        try:
            outputs = self._function(path, variables)
        except Unreachable:
            return None
        except Untraceable:
            raise
        except Exception as error:  # A user's formula can raise anything on a stand-in.
            raise Untraceable(f"tracing the formula raised {_described(error)}") from None
        for name, value in outputs.items():
            known = self.outputs.get(name, TracedOutput(set(), value.bounds, value.node.lane))
            known.nodes.add(value.node)
            self.outputs[name] = known._replace(bounds=spanning(*known.bounds, *value.bounds))
        return Leaf({name: value.node for name, value in outputs.items()})


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {first_line(error)}"
