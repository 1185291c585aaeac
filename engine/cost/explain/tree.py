"""What `explain` returns for shapes with named sizes."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tilewright.core.literals import BadValue, parse_integer
from tilewright.core.validation_gate import caveat
from tilewright.cost.explain.broadcast import Formula, refusal
from tilewright.cost.explain.explanation import heading, preamble
from tilewright.cost.explain.query import Query
from tilewright.cost.explain.tree_text import tree_lines
from tilewright.cost.symbolic import algebra, tracer
from tilewright.cost.symbolic.algebra import Condition, Expr, Relation
from tilewright.cost.symbolic.assumptions import read_assumptions
from tilewright.cost.symbolic.c_source import c_function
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


class Tree:
    """A Broadcast's cost at every value of its symbols: nested conditions, in the device's order.

    Print it, `evaluate` it, or convert it with `to_polars`, `to_c` or `to_dict`.
    """

    def __init__(self, query: Query, assume: Sequence[str]) -> None:
        self.symbols: list[str] = query.symbols
        """In alphabetical order, which is that of the C function's parameters."""
        self._query, self._model, self._formula = query, query.model, Formula(query)
        self._assumptions = read_assumptions(assume, self.symbols, query.value("dst"))
        self._root = self._trace()
        legal = tracer.without_refusals(self._root)
        if legal is None:
            raise refusal(query, self._label(next(tracer.leaves_of(self._root))))
        self._legal = legal

    def _trace(self) -> Node:
        facts = Facts().given(*self._assumptions)
        names = {symbol: algebra.name(symbol) for symbol in self.symbols}

        def run(judge: Judge) -> Sequence[Any]:
            sizes = {symbol: Number(name, judge) for symbol, name in names.items()}
            return self._formula(self._query.with_sizes(sizes))

        try:
            root = tracer.trace(run, facts, MAX_LEAVES) if facts else None
        except tracer.TooLarge as error:
            raise InputError(
                f"the tree has more than the limit of {MAX_LEAVES:,} leaves; "
                f'--assume "{_helpful_assumption(error.conditions)}" would help'
            ) from None
        if root is None:
            raise InputError(f"assume: no sizes of at least 1 satisfy {self._assumed()}")
        return root

    def _assumed(self) -> str:
        return ", ".join(map(str, self._assumptions))

    def _outputs(self, leaf: SymbolicLeaf) -> dict[str, Expr]:
        return dict(zip((output.name for output in self._model.outputs), leaf.outputs, strict=True))

    def _label(self, leaf: SymbolicLeaf) -> str:
        """The branch, or the status of a refusal."""
        row = self._model.decode([leaf.status, *(output.value or 0 for output in leaf.outputs)])
        return str(row["branch"] or row["status"])

    def evaluate(self, /, **sizes: int) -> dict[str, Any]:
        """The row that a sweep gives for these sizes. It is an error to break an assumption."""
        for name in sizes.keys() - set(self.symbols):
            raise InputError(unknown("symbol", name, self.symbols))
        for name in self.symbols:
            try:
                sizes[name] = parse_integer(str(sizes[name]))
            except (KeyError, BadValue) as error:
                problem = error if isinstance(error, BadValue) else "a value is required"
                raise InputError(f"{name}: {problem}") from None
        given, reader = self._query.with_sizes(sizes), IntegerReader(sizes)
        flag = {VALIDATED: self._query.chip.validated}
        if min(sizes.values(), default=1) < 1:  # the tree takes sizes to be positive
            return given | self._formula.results(given) | flag
        for assumption in self._assumptions:
            if not reader.read(assumption):
                values = ", ".join(f"{name}={value}" for name, value in sizes.items())
                raise InputError(f"{values} breaks the assumption {assumption}")
        node = self._root
        while isinstance(node, Ternary):
            node = node.then if reader.read(node.condition) else node.otherwise
        return given | self._model.decode([node.status, *map(reader.read, node.outputs)]) | flag

    def _requirements(self) -> list[tuple[Condition, str]]:
        """What must hold before 64-bit arithmetic can be trusted with the tree, in order."""
        limit, past = algebra.integer(MAX_LANES), algebra.integer(MAX_LANES + 1)
        ranges = [
            algebra.compare(algebra.name(symbol), op, bound)
            for symbol in self.symbols
            for op, bound in ((">=", algebra.integer(1)), ("<=", limit))
        ]
        requirements = [(algebra.join("and", ranges), "not a size")]
        if self._assumptions:
            elements = algebra.integer(1)
            for name in filter(self.symbols.__contains__, self._query.value("dst")):
                elements = algebra.apply("min", elements * algebra.name(name), past)
            requirements.append((algebra.compare(elements, "<=", limit), "elements"))
        return requirements + [(assumption, "assumed") for assumption in self._assumptions]

    def to_polars(self, output: str = "cycles") -> "pl.Expr":
        """An expression for one output, over columns named like the symbols.

        It is null where the sizes break a limit or an assumption.
        """
        import polars as pl

        from tilewright.cost.symbolic.polars_source import PolarsReader

        names = [column.name for column in self._model.outputs]
        if output not in names:
            raise InputError(unknown("output", output, names))
        reader = PolarsReader()

        def value(leaf: SymbolicLeaf) -> pl.Expr:
            if output == "branch":
                return pl.lit(None if leaf.status else self._label(leaf), pl.String)
            return (
                pl.lit(None, pl.Int64) if leaf.status else reader.read(self._outputs(leaf)[output])
            )

        requirements = [condition for condition, _ in self._requirements()]
        return reader.tree(requirements, self._root, value).alias(output)

    def to_c(self) -> str:
        """`int64_t cycles(...)`, which returns -1 for sizes that break a limit or an assumption."""
        output = [column.name for column in self._model.outputs].index("cycles")
        arguments = self.symbols, self._requirements(), self._root, output, self._label
        title = "".join(c if c.isalnum() or c in " =[],_.-" else "_" for c in heading(self._query))
        return (
            f"/* {title}\n * Cycles are {caveat(self._query.chip.validated)}.\n"
            " * Returns -1 where the sizes break a limit or an assumption. */\n"
            f"#include <stdint.h>\n\n{c_function('cycles', *arguments)}\n"
        )

    def to_dict(self) -> dict[str, Any]:
        """The tree as legal sizes see it. Its conditions and expressions are in Python's syntax."""
        return preamble(self._query) | {
            "symbols": self.symbols,
            "assumptions": list(map(str, self._assumptions)),
            "tree": self._node_data(self._legal),
            "unpriced": self._unpriced(),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)

    def _node_data(self, node: Node) -> dict[str, Any]:
        if isinstance(node, Ternary):
            sides = {"then": self._node_data(node.then), "else": self._node_data(node.otherwise)}
            return {"condition": str(node.condition), **sides}
        outputs = {name: str(expr) for name, expr in self._outputs(node).items()}
        return {
            "branch": self._label(node),
            "cycles": outputs["cycles"],
            "helper_calls": outputs["helper_calls"],
            "counts": {name: outputs[name] for name in INSTRUCTIONS if outputs[name] != "0"},
            "divisors": [
                {"divisor": str(expr), "at_least": least} for expr, least in node.divisors
            ],
        }

    def _unpriced(self) -> list[str]:
        leaves = [self._outputs(leaf) for leaf in tracer.leaves_of(self._legal)]
        return [
            name
            for name in INSTRUCTIONS
            if instruction_price(self._query.chip, name, self._query.dtype).status != "table"
            and any(outputs[name].value != 0 for outputs in leaves)
        ]

    def __str__(self) -> str:
        data = self.to_dict()
        lines = [
            heading(self._query) + (f", assuming {self._assumed()}" if data["assumptions"] else "")
        ]
        lines += tree_lines(data["tree"], data["unpriced"])
        lines.append(
            "* Has no price. " * bool(data["unpriced"]) + "Sizes are within the model's limits."
        )
        return "\n".join([*lines, f"Costs are {caveat(self._query.chip.validated)}."])

    __repr__ = __str__


def _helpful_assumption(conditions: Sequence[Condition]) -> str:
    """Rule out the equalities that the tree branches on most. They are what changes the folding."""
    equalities = Counter(
        condition
        for condition in conditions
        if isinstance(condition, Relation)
        and condition.op == "=="
        and (condition.right.value == 1 or condition.right.value is None)
    )
    texts = [
        f"{c.left} > 1" if c.right.value == 1 else f"{c.left} == 1, {c.right} > 1"
        for c, _ in equalities.most_common(4)
    ]
    return ", ".join(sorted(texts)) or str(algebra.negate(Counter(conditions).most_common(1)[0][0]))
