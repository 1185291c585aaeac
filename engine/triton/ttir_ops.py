"""Decoding one TTIR operation, and the form of the tables that say how to translate it.

Most operations are written as `name operands {attributes} : types -> result types`. The part
before the colon is called the *head* here. An entry of a table states how many of each part the
operation has, which is checked before its translation runs. The accessors of `TtirOp` check the
rest, so malformed text always ends in a `RuleViolation`.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol

from tilewright.core.text_layout import plural
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import BasicBlock, Region, Type, Value
from tilewright.triton.checks import require, types_of
from tilewright.triton.emitter import Emitter
from tilewright.triton.literals import parse_int
from tilewright.triton.syntax import (
    REGION_MARK,
    Statement,
    Token,
    Tokens,
    join_tokens,
    split_tokens,
    unquote,
)
from tilewright.triton.ttir_types import NamedType, parse_types

_DENSE_INTEGERS = re.compile(r"dense<(?P<numbers>[\d,\[\]]*)>:tensor<(?P<count>\d{1,2})xi32>")


@dataclass(eq=False)
class TtirFunction:
    """A `tt.func` that has a body."""

    name: str
    statement: Statement
    is_public: bool
    parameters: Sequence[NamedType]
    result_types: list[Type]
    body: Region = field(default_factory=list)
    """The translated body, which is empty until it has been translated without an error."""


class TtirScope(Protocol):
    """What the translation of one operation may ask of the module around it."""

    @property
    def return_types(self) -> Sequence[Type]:
        """The types that the enclosing region returns or yields."""

    def lookup_value(self, name: str) -> Value: ...

    def lookup_block(self, label: str) -> BasicBlock: ...

    def lookup_function(self, name: str) -> TtirFunction: ...

    def translate_region(
        self,
        statements: Sequence[Statement],
        arguments: Sequence[NamedType] | None,
        return_types: Sequence[Type],
    ) -> Region: ...


def value_names(tokens: Tokens) -> Iterator[str]:
    """Yield each `%name` among the tokens, including those in round or square brackets."""
    for token in tokens:
        if token.text[0] == "%":
            yield token.text
        elif token.text in ("(", "[") and token.inner:
            yield from value_names(token.inner)


class TtirOp:
    """The operands, attributes and types of one statement, each decoded on first use."""

    def __init__(self, statement: Statement, scope: TtirScope) -> None:
        self.statement = statement
        self.scope = scope

        before_regions, *after_regions = split_tokens(statement.tokens, REGION_MARK)
        for tokens in after_regions:
            require(not any(value_names(tokens)), "syntax", "a value follows one of its regions")

        self.head, *sections = split_tokens(before_regions, ":")
        if statement.name == "tt.print" and sections:  # Its operands follow a colon of their own.
            self.head += sections.pop(0)
        require(len(sections) <= 1, "syntax", "has more than one list of types")
        if sections:
            self._type_tokens, *after_arrows = split_tokens(sections[0], "->", "to")
        else:
            self._type_tokens = []
            self.head, *after_arrows = split_tokens(self.head, "->")
        self._result_tokens = after_arrows[-1] if after_arrows else None

    @property
    def has_arrow(self) -> bool:
        """Whether the result types are written apart, after `->` or `to`."""
        return self._result_tokens is not None

    @cached_property
    def operands(self) -> list[Value]:
        return self.values_in(self.head)

    @property
    def operand_types(self) -> list[Type]:
        """The types that the operands really have, whatever the statement says."""
        return types_of(self.operands)

    @cached_property
    def types(self) -> list[Type]:
        """The types that are written between the colon and any arrow."""
        return parse_types(self._type_tokens)

    @cached_property
    def result_types(self) -> list[Type]:
        """The types after the arrow, or without an arrow the last type that is written."""
        if self._result_tokens is None:
            return self.types[-1:]
        return parse_types(self._result_tokens)

    @property
    def result_type(self) -> Type:
        return self.result_types[0]

    @cached_property
    def keywords(self) -> list[str]:
        """The bare words of the head, such as a comparison's predicate."""
        return [token.text for token in self.head if token.text[0].isalpha()]

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The text of each attribute, whether in braces or written as `name = value` in the head.

        Those that affect neither a result nor a check, such as cache modifiers, are never read.
        """
        attributes = {}
        for braces in _attribute_braces(self.statement.tokens):
            for entry in split_tokens(braces.inner or (), ","):
                if entry:
                    attributes[unquote(entry[0].text)] = join_tokens(entry[2:])
        for i in range(1, len(self.head) - 1):
            if self.head[i].text == "=":
                attributes[self.head[i - 1].text] = self.head[i + 1].text
        return attributes

    def values_in(self, tokens: Tokens) -> list[Value]:
        """Return the values that some of the statement's tokens name."""
        return [self.scope.lookup_value(name) for name in value_names(tokens)]

    def attribute(self, name: str) -> str:
        """Return the text of an attribute that the operation must have."""
        require(name in self.attributes, "syntax", f"the attribute {name} is missing")
        return self.attributes[name]

    def flag(self, name: str) -> bool:
        """Return a boolean attribute, which is false if it is absent."""
        return self.attributes.get(name) == "true"

    def integer(self, name: str, default: int | None = None) -> int:
        """Return an attribute such as `4 : i32`. Without a default it must be present."""
        if default is not None and name not in self.attributes:
            return default
        return parse_int(self.attribute(name).partition(":")[0])

    def integers(self, name: str) -> list[int]:
        """Return an attribute such as `array<i32: 0, 1>`, which is empty if it is absent."""
        numbers = self.attributes.get(name, "").partition(":")[2]
        return [parse_int(text) for text in re.findall(r"-?\d+", numbers)]

    def dense_integers(self, name: str) -> list[int]:
        """Return an attribute such as `dense<8> : tensor<2xi32>`, or nothing if it is absent."""
        match = _DENSE_INTEGERS.fullmatch(self.attributes.get(name, ""))
        if match is None:
            return []
        numbers = [int(text) for text in re.findall(r"\d{1,10}", match["numbers"])]
        return numbers * int(match["count"]) if len(numbers) == 1 else numbers

    def keyword(self, what: str) -> str:
        """Return the first bare word of the head. `what` names it if it is missing."""
        require(self.keywords, "syntax", f"{what} is missing")
        return self.keywords[0]

    def string(self, what: str) -> str:
        """Return the first string literal of the head. `what` names it if it is missing."""
        literals = [token.text for token in self.head if token.text[0] == '"']
        require(literals, "syntax", f"{what} is missing")
        return unquote(literals[0])


def _attribute_braces(tokens: Tokens) -> Iterator[Token]:
    """Yield each `{...}`, including one that the generic form wraps as `<{...}>`."""
    for token in tokens:
        if token.text == "{":
            yield token
        if token.inner and token.inner[0].text == "{":
            yield token.inner[0]


Count = int | range
"""The number of parts that an operation must have, or the numbers that it may have."""


def between(low: int, high: int) -> range:
    """Return the counts from `low` to `high`, both included."""
    return range(low, high + 1)


def at_least(low: int) -> range:
    return range(low, sys.maxsize)


class Translation(NamedTuple):
    """How to translate one TTIR operation, and how many of each part it must have.

    A count of None is not checked, because the translation checks it or does not read that part.
    """

    translate: Callable[[Emitter, TtirOp], Value | Sequence[Value]]
    """Emits the IR ops, and returns the values that stand for the operation's results."""
    operands: Count | None = None
    types: Count | None = None
    result_types: Count | None = None
    regions: Count = 0

    def check_counts(self, ttir: TtirOp) -> None:
        _require_count("region", len(ttir.statement.regions), self.regions)
        if self.operands is not None:
            _require_count("operand", len(ttir.operands), self.operands)
        if self.types is not None:
            _require_count("type", len(ttir.types), self.types)
        if self.result_types is not None:
            _require_count("result type", len(ttir.result_types), self.result_types)


def _require_count(noun: str, count: int, allowed: Count) -> None:
    if isinstance(allowed, int):
        allowed = between(allowed, allowed)
    if count in allowed:
        return

    if len(allowed) == 1:
        expected = str(allowed.start)
    elif allowed.stop == sys.maxsize:
        expected = f"at least {allowed.start}"
    else:
        expected = f"{allowed.start} to {allowed[-1]}"
    raise RuleViolation("syntax", f"has {plural(count, noun)}, but needs {expected}")
