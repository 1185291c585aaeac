"""Defines what `explain` returns for a Broadcast whose shapes hold named sizes, or *symbols*."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tilewright.core.literals import BadValue, parse_integer
from tilewright.core.validation_gate import caveat
from tilewright.cost.explain.broadcast import Formula, rule_error
from tilewright.cost.explain.explanation import heading, json_header
from tilewright.cost.explain.query import Query
from tilewright.cost.explain.tree_text import NodeData, tree_lines
from tilewright.cost.symbolic import algebra, tracer
from tilewright.cost.symbolic.algebra import Condition, Expr, Relation
from tilewright.cost.symbolic.assumptions import read_assumptions
from tilewright.cost.symbolic.c_source import c_function, c_header, check_function_name
from tilewright.cost.symbolic.facts import Facts
from tilewright.cost.symbolic.readers import IntegerReader
from tilewright.cost.symbolic.tracer import Node, SymbolicLeaf, Ternary
from tilewright.cost.symbolic.values import Judge, Number
from tilewright.datasets.errors import InputError, unknown
from tilewright.kernels.broadcast.shape import MAX_LANES
from tilewright.models.broadcast import INSTRUCTIONS, instruction_price
from tilewright.models.declaration import VALIDATED

if TYPE_CHECKING:
    import polars as pl

MAX_LEAVES = 2048
_MAX_SUGGESTED_ASSUMPTIONS = 4


class Tree:
    """The cost of a Broadcast at every value of its symbols, as nested conditions.

    The conditions are in the order in which the device tests them. Print the tree, `evaluate` it,
    or convert it with `to_polars`, `to_c` or `to_dict`.

    Attributes:
        symbols: The names of the sizes, in alphabetical order. The C function takes them so.
    """

    def __init__(self, query: Query, assume: Sequence[str]) -> None:
        self.symbols: list[str] = query.symbols
        self._query = query
        self._model = query.model
        self._output_names = [output.name for output in query.model.outputs]
        self._formula = Formula(query)
        self._assumptions = read_assumptions(assume, self.symbols, query.value("dst"))

        # The full tree includes the leaves at which the sizes break a rule. People see it without.
        self._full_tree = self._trace()
        legal_tree = tracer.without_refusals(self._full_tree)
        if legal_tree is None:
            first_leaf = next(tracer.leaves_of(self._full_tree))
            raise rule_error(query, self._leaf_label(first_leaf))
        self._legal_tree = legal_tree

    def _trace(self) -> Node:
        """Run the formula on the symbols, once for each path through it."""
        facts = Facts().given(*self._assumptions)
        names = {symbol: algebra.name(symbol) for symbol in self.symbols}

        def run(judge: Judge) -> Sequence[Any]:
            sizes = {symbol: Number(name, judge) for symbol, name in names.items()}
            return self._formula(self._query.substitute(sizes))

        try:
            root = tracer.trace(run, facts, MAX_LEAVES) if facts else None
        except tracer.TooLarge as error:
            raise InputError(
                f"the tree has more than the limit of {MAX_LEAVES:,} leaves; "
                f'--assume "{_suggest_assumption(error.conditions)}" would help'
            ) from None
        if root is None:
            raise InputError(f"assume: no sizes of at least 1 satisfy {self._assumptions_text()}")
        return root

    def _assumptions_text(self) -> str:
        return ", ".join(map(str, self._assumptions))

    def _leaf_outputs(self, leaf: SymbolicLeaf) -> dict[str, Expr]:
        return dict(zip(self._output_names, leaf.outputs, strict=True))

    def _leaf_label(self, leaf: SymbolicLeaf) -> str:
        """Return the name of a legal leaf's branch, or the status of an illegal leaf."""
        # Only the branch is read, and that is a constant. Any other output may stand at 0.
        constants = [output.value or 0 for output in leaf.outputs]
        row = self._model.decode([leaf.status, *constants])
        return str(row["branch"] if row["status"] == "ok" else row["status"])

    def evaluate(self, /, **sizes: int) -> dict[str, Any]:
        """Return the row that a sweep would give for these sizes.

        Args:
            sizes: A whole number for each symbol.

        Raises:
            InputError: A symbol is missing or unknown, or the sizes break an assumption.
        """
        sizes = self._parse_sizes(sizes)
        inputs = self._query.substitute(sizes)
        # The tree was built for positive sizes, so any other size needs the formula itself.
        is_positive = all(size >= 1 for size in sizes.values())
        results = self._walk(sizes) if is_positive else self._formula.results(inputs)
        return inputs | results | {VALIDATED: self._query.chip.validated}

    def _parse_sizes(self, sizes: dict[str, int]) -> dict[str, int]:
        for name in sizes:
            if name not in self.symbols:
                raise InputError(unknown("symbol", name, self.symbols))
        parsed = dict(sizes)
        for name in self.symbols:
            if name not in sizes:
                raise InputError(f"{name}: a value is required")
            try:
                parsed[name] = parse_integer(str(sizes[name]))
            except BadValue as error:
                raise InputError(f"{name}: {error}") from None
        return parsed

    def _walk(self, sizes: dict[str, int]) -> dict[str, Any]:
        """Follow the tree to the leaf that these sizes reach, and return its results."""
        reader = IntegerReader(sizes)
        for assumption in self._assumptions:
            if not reader.read(assumption):
                values = ", ".join(f"{name}={value}" for name, value in sizes.items())
                raise InputError(f"{values} breaks the assumption {assumption}")
        node = self._full_tree
        while isinstance(node, Ternary):
            node = node.then if reader.read(node.condition) else node.otherwise
        return self._model.decode([node.status, *map(reader.read, node.outputs)])

    def _guards(self) -> list[tuple[Condition, str]]:
        """Return the conditions to check, in order, before evaluating the tree in 64 bits.

        Each comes with a label for its failure, which the C source gives in a comment.
        """
        one = algebra.integer(1)
        limit = algebra.integer(MAX_LANES)
        in_range = []
        for symbol in self.symbols:
            in_range.append(algebra.compare(algebra.name(symbol), ">=", one))
            in_range.append(algebra.compare(algebra.name(symbol), "<=", limit))
        guards = [(algebra.join("and", in_range), "not a size")]

        # An assumption may multiply sizes, so their product is bounded first. Each partial product
        # is capped just past the limit, so that computing it cannot overflow.
        if self._assumptions:
            cap = algebra.integer(MAX_LANES + 1)
            elements = one
            for extent in self._query.value("dst"):
                if extent in self.symbols:
                    elements = algebra.apply("min", elements * algebra.name(extent), cap)
            guards.append((algebra.compare(elements, "<=", limit), "elements"))
        return guards + [(assumption, "assumed") for assumption in self._assumptions]

    def to_polars(self, output: str = "cycles") -> "pl.Expr":
        """Return a polars expression for one output, over columns that are named like the symbols.

        The expression is null where the sizes break a limit or an assumption.

        Args:
            output: The name of one of the model's outputs.

        Raises:
            InputError: The model has no such output.
        """
        import polars as pl

        from tilewright.cost.symbolic.polars_source import PolarsReader

        if output not in self._output_names:
            raise InputError(unknown("output", output, self._output_names))
        reader = PolarsReader()

        def leaf_value(leaf: SymbolicLeaf) -> pl.Expr:
            if leaf.status:
                return pl.lit(None, pl.String if output == "branch" else pl.Int64)
            if output == "branch":
                return pl.lit(self._leaf_label(leaf), pl.String)
            expression: pl.Expr = reader.read(self._leaf_outputs(leaf)[output])
            return expression

        guards = [condition for condition, _ in self._guards()]
        return reader.tree(guards, self._full_tree, leaf_value).alias(output)

    def to_c(self, name: str = "cycles") -> str:
        """Return a header for C99 and C++ that defines `int64_t cycles(...)`.

        The function takes one argument per symbol, and returns -1 for sizes that break a limit or
        an assumption.

        Args:
            name: The name of the function.
        """
        check_function_name(name)
        cycles_index = self._output_names.index("cycles")
        function = c_function(
            name, self.symbols, self._guards(), self._full_tree, cycles_index, self._leaf_label
        )
        comment = [
            heading(self._query),
            f"Cycles are {caveat(self._query.chip.validated)}.",
            "Returns -1 where the sizes break a limit or an assumption.",
        ]
        return c_header(name, comment, function)

    def to_dict(self) -> dict[str, Any]:
        """Return the tree for legal sizes, with conditions and counts in Python's syntax."""
        return json_header(self._query) | {
            "symbols": self.symbols,
            "assumptions": list(map(str, self._assumptions)),
            "tree": self._node_data(self._legal_tree),
            "unpriced": self._unpriced_counters(),
        }

    def to_json(self) -> str:
        """Return `to_dict()` as indented JSON."""
        return json.dumps(self.to_dict(), indent=2)

    def _node_data(self, node: Node) -> NodeData:
        if isinstance(node, Ternary):
            return {
                "condition": str(node.condition),
                "then": self._node_data(node.then),
                "else": self._node_data(node.otherwise),
            }
        outputs = {name: str(expr) for name, expr in self._leaf_outputs(node).items()}
        return {
            "branch": self._leaf_label(node),
            "cycles": outputs["cycles"],
            "helper_calls": outputs["helper_calls"],
            "counts": {name: outputs[name] for name in INSTRUCTIONS if outputs[name] != "0"},
            "divisors": [
                {"divisor": str(divisor), "at_least": minimum} for divisor, minimum in node.divisors
            ],
        }

    def _unpriced_counters(self) -> list[str]:
        """Return the counters that some legal leaf uses, but whose instruction has no price."""
        leaves = [self._leaf_outputs(leaf) for leaf in tracer.leaves_of(self._legal_tree)]
        unpriced = []
        for counter in INSTRUCTIONS:
            price = instruction_price(self._query.chip, counter, self._query.dtype)
            if price.status != "table" and any(leaf[counter].value != 0 for leaf in leaves):
                unpriced.append(counter)
        return unpriced

    def __str__(self) -> str:
        title = heading(self._query)
        if self._assumptions:
            title += f", assuming {self._assumptions_text()}"
        unpriced = self._unpriced_counters()
        lines = [
            title,
            *tree_lines(self._node_data(self._legal_tree), unpriced),
            "Each case gives a code path, its cycles and its instruction counts, for legal sizes.",
        ]
        legend = "cdiv(a, b) is a / b rounded up."
        if unpriced:
            legend += " An instruction marked * has no price, so it adds no cycles."
        lines.append(legend)
        lines.append(f"Costs are {caveat(self._query.chip.validated)}.")
        return "\n".join(lines)

    __repr__ = __str__


def _suggest_assumption(conditions: Sequence[Condition]) -> str:
    """Return an assumption that would shrink a tree which branches on these conditions.

    It settles the most frequent equalities of a size with 1 or with another size, because those
    decide which axes are folded together.
    """
    equalities = Counter(
        condition
        for condition in conditions
        if isinstance(condition, Relation)
        and condition.op == "=="
        and condition.right.value in (1, None)
    )
    if not equalities:
        most_frequent, _ = Counter(conditions).most_common(1)[0]
        return str(algebra.negate(most_frequent))

    assumptions = []
    for equality, _ in equalities.most_common(_MAX_SUGGESTED_ASSUMPTIONS):
        if equality.right.value == 1:
            assumptions.append(f"{equality.left} > 1")
        else:
            assumptions.append(f"{equality.left} == 1, {equality.right} > 1")
    return ", ".join(sorted(assumptions))
