"""Builds the tree of a function's conditions by running the function once for each path."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tilewright.cost.codegen.vector.graph import (
    Fork,
    Graph,
    Guard,
    LaneType,
    Leaf,
    Node,
    Tree,
    Untraceable,
    ValueRange,
    Variable,
)
from tilewright.cost.codegen.vector.path import OperationBudget, TracePath
from tilewright.cost.codegen.vector.values import GuardAlwaysFails, TracedValue
from tilewright.datasets.errors import first_line

RowFunction = Callable[[TracePath, Mapping[str, TracedValue]], Mapping[str, TracedValue]]
"""A function from one row's variables to its outputs. It leaves out any that do not matter."""


class TracedOutput(NamedTuple):
    """A summary of one output over all leaves of a tree."""

    nodes: set[Node]
    """The nodes that give the output at some leaf."""
    bounds: ValueRange
    lane_type: LaneType
    """The type at the first leaf. An integer may need a wider one at another."""


class FormulaTrace(NamedTuple):
    """The result of tracing a function."""

    tree: Tree
    outputs: dict[str, TracedOutput]
    variable_nodes: dict[str, Node]
    has_guards: bool


def trace(
    function: RowFunction, variables: Mapping[str, Variable], max_operations: int
) -> FormulaTrace:
    """Trace every path through a function. Raises `Untraceable` if that cannot be done."""
    tracer = _Tracer(function, variables, OperationBudget(max_operations))
    tree = tracer.explore([])
    if tree is None:
        raise Untraceable("a count may overflow, or a divisor be zero, in every row")
    return FormulaTrace(
        tree=tree,
        outputs=tracer.outputs,
        variable_nodes=tracer.variable_nodes,
        has_guards=tracer.has_guards,
    )


class _Tracer:
    """A depth-first search of a function's paths, which all share one graph and one budget."""

    def __init__(
        self, function: RowFunction, variables: Mapping[str, Variable], budget: OperationBudget
    ) -> None:
        self._function = function
        self._variables = variables
        self._budget = budget
        self._graph = Graph()
        self.variable_nodes = {
            name: self._graph.node("variable", variable.lane_type, name)
            for name, variable in variables.items()
        }
        self.outputs: dict[str, TracedOutput] = {}
        self.has_guards = False

    def explore(self, prefix: Sequence[bool]) -> Tree | None:
        """Return the subtree that these outcomes lead to, or None if all its rows fail a guard."""
        path = TracePath(self._graph, prefix, self._budget)
        tree: Tree | None = self._run(path)

        # The run took each new condition to be true. Add the false sides, from the leaf upwards.
        outcomes = [decision.outcome for decision in path.decisions]
        for position in reversed(range(len(prefix), len(outcomes))):
            decision = path.decisions[position]
            otherwise = None if decision.is_guard else self.explore([*outcomes[:position], False])
            tree = self._join(decision.condition, tree, otherwise)
        return tree

    def _join(self, condition: Node, then: Tree | None, otherwise: Tree | None) -> Tree | None:
        """Return the tree for a condition. It is a guard if only one side has a subtree."""
        if then == otherwise:
            return then
        if then is not None and otherwise is not None:
            return Fork(condition, then, otherwise)
        self.has_guards = True
        if then is not None:
            return Guard(condition, then)
        assert otherwise is not None
        return Guard(self._graph.node("not", LaneType.BOOL, condition), otherwise)

    def _run(self, path: TracePath) -> Leaf | None:
        """Run the function along one path. Return None if every row on it fails a guard."""
        variables = {}
        for name, node in self.variable_nodes.items():
            path.bounds[node] = self._variables[name].bounds
            variables[name] = TracedValue(path, node)

        try:
            outputs = self._function(path, variables)
        except GuardAlwaysFails:
            return None
        except Untraceable:
            raise
        except Exception as error:  # A user's formula can raise anything on a traced value.
            raise Untraceable(
                f"tracing the formula raised {type(error).__name__}: {first_line(error)}"
            ) from None

        for name, value in outputs.items():
            self._summarise_output(name, value)
        return Leaf({name: value.node for name, value in outputs.items()})

    def _summarise_output(self, name: str, value: TracedValue) -> None:
        summary = self.outputs.get(name)
        if summary is None:
            summary = TracedOutput(nodes=set(), bounds=value.bounds, lane_type=value.node.lane_type)
        summary.nodes.add(value.node)
        bounds = ValueRange.spanning(*summary.bounds, *value.bounds)
        self.outputs[name] = summary._replace(bounds=bounds)
