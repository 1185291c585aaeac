"""Translates a symbolic tree into one self-contained C function, which has this shape:

    int64_t cycles(int64_t M, int64_t N)
    {
        if (M < 1 || N < 1) return -1;  /* a requirement that fails */
        if (N == 1) return 20;  /* a leaf's label */
        const int64_t _t1 = M < 8 ? M : 8;
        return 5 * N * _t1 + 20;  /* a leaf's label */
    }

No operand of a division in a tree is negative, so C's `/` and `%` agree with Python's.
"""

import keyword
import re
from collections.abc import Callable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from tilewright.cost.symbolic.algebra import Atom, Condition, negate
from tilewright.cost.symbolic.readers import ExpressionVisitor
from tilewright.cost.symbolic.tracer import Node, SymbolicLeaf, Ternary
from tilewright.datasets.errors import InputError, quote

LeafLabeller = Callable[[SymbolicLeaf], str]

_INDENT = "    "
_RESERVED_NAMES = re.compile(
    r"""alignas|alignof|asm|auto|bool|case|catch|char|const|constexpr|default|delete|do|double|enum
    |explicit|extern|false|float|friend|goto|inline|int|linux|long|namespace|new|nullptr|operator
    |private|protected|public|register|restrict|short|signed|sizeof|static|struct|switch|template
    |this|throw|true|typedef|typename|typeof|union|unix|unsigned|using|virtual|void|volatile|xor
    |bitand|bitor|compl|concept|consteval|constinit|decltype|export|main|mutable|noexcept|requires
    |typeid|(and|or|not|xor)_eq|(const|dynamic|reinterpret|static)_cast|static_assert|thread_local
    |NULL|\w+_t|[A-Z0-9_]+_(MAX|MIN|WIDTH)|\w*_""",
    re.VERBOSE,
)
"""The names that C, C++ or <stdint.h> may have taken, and those that could clash once escaped."""


class _Precedence(IntEnum):
    """C's levels of precedence, from the loosest binding to the tightest."""

    CONDITIONAL = auto()
    OR = auto()
    AND = auto()
    EQUALITY = auto()
    RELATIONAL = auto()
    SUM = auto()
    PRODUCT = auto()
    PRIMARY = auto()


_PRECEDENCES = {
    "or": _Precedence.OR,
    "and": _Precedence.AND,
    **dict.fromkeys(("==", "!="), _Precedence.EQUALITY),
    **dict.fromkeys(("<", "<=", ">=", ">"), _Precedence.RELATIONAL),
    "+": _Precedence.SUM,
    **dict.fromkeys(("*", "//", "%"), _Precedence.PRODUCT),
}
_C_OPERATORS = {"or": "||", "and": "&&", "//": "/"}


def c_function(
    name: str,
    symbols: Sequence[str],
    requirements: Sequence[tuple[Condition, str]],
    root: Node,
    output: int,
    label_leaf: LeafLabeller,
) -> str:
    """Return the source of a function of the symbols that computes the output at this position.

    The function returns -1 where a requirement fails or the tree refuses the sizes. Each
    requirement comes with a comment for its line, and `label_leaf` gives the comment for a leaf.
    """
    body = _CBlock(temporaries={})
    for condition, comment in requirements:
        if condition is not True:
            body.emit_refusal(negate(condition), comment)
    body.emit_tree(root, output, label_leaf)

    parameters = ", ".join(f"int64_t {c_name(symbol)}" for symbol in symbols) or "void"
    return "\n".join([f"int64_t {name}({parameters})", "{", *_indent(body.lines), "}"])


def c_name(symbol: str) -> str:
    """Return an identifier for a name, which is the name itself unless C or C++ reserves it."""
    return f"{symbol}_" if _RESERVED_NAMES.fullmatch(symbol) else symbol


def check_function_name(name: str) -> None:
    """Refuse a name that generated C, C++ or Python could not give to a function."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise InputError(
            f"--name: {quote(name)} must be a letter and up to 62 letters, digits or underscores"
        )
    if keyword.iskeyword(name) or c_name(name) != name:
        raise InputError(f"--name: {quote(name)} is reserved in C, C++ or Python; choose another")


def safe_in_comment(text: str) -> str:
    """Replace any character that could end a comment, since a chip's name is the user's text."""
    return "".join(char if char.isalnum() or char in " =[](),;:_.-" else "_" for char in text)


def c_header(name: str, comment_lines: Sequence[str], definitions: str) -> str:
    """Return a header file with a comment and an include guard for the function `name`."""
    comment = "\n * ".join(map(safe_in_comment, comment_lines))
    guard = f"TILEWRIGHT_{name.upper()}_H"
    return (
        f"/* {comment} */\n#ifndef {guard}\n#define {guard}\n\n#include <stdint.h>\n\n"
        f"{definitions}\n\n#endif\n"
    )


def _indent(lines: list[str]) -> list[str]:
    return [_INDENT + line for line in lines]


def _is_refusal(node: Node) -> bool:
    return isinstance(node, SymbolicLeaf) and node.status != 0


class _CExpression(NamedTuple):
    """The text of a C expression, and the precedence of its outermost operator."""

    text: str
    precedence: _Precedence = _Precedence.PRIMARY

    def as_operand(self, min_precedence: int) -> str:
        """Return the text, in brackets if it binds less tightly than its context needs."""
        return self.text if self.precedence >= min_precedence else f"({self.text})"


class _CBlock(ExpressionVisitor):
    """The statements between one pair of braces.

    Each minimum, maximum and choice is computed once, into a temporary that inner blocks reuse.
    """

    def __init__(self, temporaries: dict[Atom, _CExpression]) -> None:
        self.lines: list[str] = []
        self._temporaries = dict(temporaries)

    def symbol(self, name: str) -> _CExpression:
        return _CExpression(c_name(name))

    def constant(self, value: int) -> _CExpression:
        return _CExpression(str(int(value)))

    def binary(self, op: str, left: _CExpression, right: _CExpression) -> _CExpression:
        if op == "cdiv":
            return self._ceiling_division(left, right)
        precedence = _PRECEDENCES[op]
        left_text = left.as_operand(precedence)
        right_text = right.as_operand(precedence + 1)
        if op == "+" and right.text.startswith("-"):
            return _CExpression(f"{left_text} - {right.text.removeprefix('-')}", precedence)

        if op == "or":  # Compilers warn about an && without brackets inside an ||.
            if left.precedence is _Precedence.AND:
                left_text = f"({left.text})"
            if right.precedence is _Precedence.AND:
                right_text = f"({right.text})"
        return _CExpression(f"{left_text} {_C_OPERATORS.get(op, op)} {right_text}", precedence)

    def _ceiling_division(self, dividend: _CExpression, divisor: _CExpression) -> _CExpression:
        if divisor.text.isdigit():
            padding = str(int(divisor.text) - 1)
        else:
            padding = f"{divisor.as_operand(_Precedence.PRODUCT)} - 1"
        padded = f"{dividend.as_operand(_Precedence.SUM)} + {padding}"
        return self.binary("//", _CExpression(padded, _Precedence.SUM), divisor)

    def extreme(self, op: str, left: _CExpression, right: _CExpression) -> _CExpression:
        return self.select(self.binary("<" if op == "min" else ">", left, right), left, right)

    def select(
        self, condition: _CExpression, then: _CExpression, otherwise: _CExpression
    ) -> _CExpression:
        text = f"{condition.text} ? {then.text} : {otherwise.text}"
        return _CExpression(text, _Precedence.CONDITIONAL)

    def visit_atom(self, atom: Atom) -> _CExpression:
        if atom in self._temporaries:
            return self._temporaries[atom]
        expression: _CExpression = super().visit_atom(atom)
        if expression.precedence is not _Precedence.CONDITIONAL:
            return expression
        temporary = _CExpression(f"_t{len(self._temporaries) + 1}")
        self._temporaries[atom] = temporary
        self.lines.append(f"const int64_t {temporary.text} = {expression.text};")
        return temporary

    def emit_refusal(self, condition: Condition, comment: str) -> None:
        test = self.read(condition).text
        self.lines.append(f"if ({test}) return -1;  /* {comment} */")

    def emit_tree(self, node: Node, output: int, label_leaf: LeafLabeller) -> None:
        """Emit a subtree. Every branch returns, so the `else` side needs no block of its own."""
        while isinstance(node, Ternary):
            condition, then, otherwise = node
            if _is_refusal(otherwise):  # A refusal goes first, as an early return.
                condition = negate(condition)
                then, otherwise = otherwise, then
            if isinstance(then, SymbolicLeaf) and _is_refusal(then):
                self.emit_refusal(condition, label_leaf(then))
            else:
                self._emit_if(condition, then, output, label_leaf)
            node = otherwise

        value = "-1" if _is_refusal(node) else self.read(node.outputs[output]).text
        self.lines.append(f"return {value};  /* {label_leaf(node)} */")

    def _emit_if(
        self, condition: Condition, then: Node, output: int, label_leaf: LeafLabeller
    ) -> None:
        test = self.read(condition).text
        block = _CBlock(self._temporaries)
        block.emit_tree(then, output, label_leaf)
        if len(block.lines) == 1:
            self.lines.append(f"if ({test}) {block.lines[0]}")
        else:
            self.lines += [f"if ({test}) {{", *_indent(block.lines), "}"]
