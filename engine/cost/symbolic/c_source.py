"""A tree as one self-contained C function."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilewright.cost.symbolic.algebra import Atom, Condition, negate
from tilewright.cost.symbolic.readers import ExpressionVisitor
from tilewright.cost.symbolic.tracer import Node, SymbolicLeaf, Ternary

_PRECEDENCE = {"or": 1, "and": 2, "==": 3, "!=": 3, "<": 4, "<=": 4, ">=": 4, ">": 4, "+": 5}
_PRECEDENCE |= {"*": 6, "//": 6, "%": 6}
_SPELLING = {"or": "||", "and": "&&", "//": "/"}
_RESERVED = re.compile(
    r"""alignas|alignof|asm|auto|bool|case|catch|char|const|constexpr|default|delete|do|double|enum
    |explicit|extern|false|float|friend|goto|inline|int|linux|long|namespace|new|nullptr|operator
    |private|protected|public|register|restrict|short|signed|sizeof|static|struct|switch|template
    |this|throw|true|typedef|typename|typeof|union|unix|unsigned|using|virtual|void|volatile|xor
    |NULL|\w+_t|[A-Z0-9_]+_(MAX|MIN|WIDTH)|\w*_""",
    re.VERBOSE,
)


def c_name(symbol: str) -> str:
    """A word that C, C++ or <stdint.h> may have taken gains an underscore."""
    return f"{symbol}_" if _RESERVED.fullmatch(symbol) else symbol


class _Code(NamedTuple):
    text: str
    precedence: int = 9

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


class _CBlock(ExpressionVisitor):
    """The lines of one pair of braces. Each min, max and choice is named once, as a constant."""

    def __init__(self, named: dict[Atom, _Code]) -> None:
        self.lines: list[str] = []
        self._named = dict(named)

    def name(self, text: str) -> _Code:
        return _Code(c_name(text))

    def constant(self, value: int) -> _Code:
        return _Code(str(int(value)))

    def binary(self, op: str, left: _Code, right: _Code) -> _Code:
        if op == "cdiv":
            is_constant = right.text.isdigit()
            less_one = str(int(right.text) - 1) if is_constant else f"{right.within(6)} - 1"
            return self.binary("//", _Code(f"{left.within(5)} + {less_one}", 5), right)
        level = _PRECEDENCE[op]
        if op == "+" and right.text.startswith("-"):
            return _Code(f"{left.within(level)} - {right.text[1:]}", level)
        sides = [  # compilers warn of a bare && inside ||
            side.within(3 if op == "or" and side.precedence == 2 else least)
            for side, least in ((left, level), (right, level + 1))
        ]
        return _Code(f" {_SPELLING.get(op, op)} ".join(sides), level)

    def choice(self, op: str, *values: Any) -> _Code:
        *tests, a, b = values
        test = tests[0] if tests else self.binary("<" if op == "min" else ">", a, b)
        return _Code(f"{test.text} ? {a.text} : {b.text}", 0)

    def atom(self, atom: Atom) -> _Code:
        if atom not in self._named:
            code: _Code = super().atom(atom)
            if code.precedence:
                return code
            self._named[atom] = _Code(f"_t{len(self._named) + 1}")
            self.lines.append(f"const int64_t {self._named[atom].text} = {code.text};")
        return self._named[atom]

    def refuse_if(self, condition: Condition, reason: str) -> None:
        test = self.read(condition).text
        self.lines.append(f"if ({test}) return -1;  /* {reason} */")

    def write(self, node: Node, output: int, labels: "Labels") -> None:
        while isinstance(node, Ternary):
            condition, then, node = node
            if isinstance(node, SymbolicLeaf) and node.status:
                condition, then, node = negate(condition), node, then
            if isinstance(then, SymbolicLeaf) and then.status:
                self.refuse_if(condition, labels(then))
                continue
            test, inner = self.read(condition).text, _CBlock(self._named)
            inner.write(then, output, labels)
            if len(inner.lines) == 1:
                self.lines.append(f"if ({test}) {inner.lines[0]}")
            else:
                self.lines += [f"if ({test}) {{", *(f"    {line}" for line in inner.lines), "}"]
        value = "-1" if node.status else self.read(node.outputs[output]).text
        self.lines.append(f"return {value};  /* {labels(node)} */")


Labels = Callable[[SymbolicLeaf], str]


def c_function(
    name: str,
    symbols: Sequence[str],
    requirements: Sequence[tuple[Condition, str]],
    root: Node,
    output: int,
    labels: Labels,
) -> str:
    """Returns -1 where a requirement fails or the tree refuses. `labels` names a leaf."""
    body = _CBlock({})
    for condition, reason in requirements:
        if condition is not True:
            body.refuse_if(negate(condition), reason)
    body.write(root, output, labels)
    parameters = ", ".join(f"int64_t {c_name(symbol)}" for symbol in symbols) or "void"
    return "\n".join([f"int64_t {name}({parameters})", "{", *(f"    {x}" for x in body.lines), "}"])
