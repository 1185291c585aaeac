"""The parts of one statement: its operands, attributes and types."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache

from tilewright.datasets.errors import quote
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Type, Value
from tilewright.numerics.formats import BOOL, E4M3, E5M2, FORMATS, INT64, Format
from tilewright.triton.syntax import Statement, Token, Tokens, joined, split, unquoted

MAX_TENSOR_ELEMENTS, MAX_RANK = 1 << 24, 24
ELEMENTS = {
    "i1": BOOL,
    "index": INT64,
    "bf16": FORMATS["bfloat16"],
    "f8E4M3FN": E4M3,
    "f8E5M2": E5M2,
    **{
        f"{sign}i{bits}": FORMATS[f"{'u' * (sign == 'u')}int{bits}"]
        for sign in ("", "s", "u")
        for bits in (8, 16, 32, 64)
    },
    **{f"f{bits}": FORMATS[f"float{bits}"] for bits in (16, 32, 64)},
    **{f"f8{name}FNUZ": FORMATS[f"float8_{name.lower()}fnuz"] for name in ("E4M3", "E5M2")},
}


def signless(element: Format) -> Format:
    return element if element.is_float or element is BOOL else FORMATS[f"int{element.bits}"]


def block_pointer(block: Type) -> Type:
    """It runs as its base address and padding, and then its shape, strides and offsets."""
    return Type(INT64, (2 + 3 * len(block.shape),), block)


def is_block_pointer(kind: Type) -> bool:
    return bool(kind.pointee and kind.pointee.shape)


@lru_cache(maxsize=1024)
def parse_type(text: str) -> Type:
    if text in ELEMENTS:
        return Type(ELEMENTS[text])
    if match := re.fullmatch(r"(!tt\.ptr|!tt\.tensordesc|)<(.*?)(?:,\d+)?>", text):
        pointee = parse_type(match[2])
        return block_pointer(pointee) if pointee.shape else Type(INT64, (), pointee)
    if match := re.fullmatch(r"tensor<(.*)>|((?:\d{1,9}x)+\D.*)", text):
        extents, name = re.fullmatch(r"((?:\d{1,9}x)*)(.*)", match[1] or match[2] or "?").groups()  # type: ignore[union-attr]
        shape, inner = tuple(map(int, extents.split("x")[:-1])), parse_type(name)
        if not 0 < math.prod(shape) <= MAX_TENSOR_ELEMENTS or len(shape) > MAX_RANK or inner.shape:
            raise RuleViolation(
                "shape", f"a tensor has 1 to {MAX_TENSOR_ELEMENTS:,} scalars, unlike {quote(text)}"
            )
        return inner._replace(shape=shape)
    raise RuleViolation("unsupported", f"the type {quote(text)}")


def without_locations(tokens: Tokens) -> list[Token]:
    skipped = {i + step for i, token in enumerate(tokens) if token.text == "loc" for step in (0, 1)}
    return [token for i, token in enumerate(tokens) if i not in skipped and token.text != "{"]


def types_in(tokens: Tokens) -> list[Type]:
    """Of a list that commas or stars part, in brackets or not."""
    tokens = without_locations(tokens)
    if tokens and tokens[0].text == "(":
        return types_in(tokens[0].inner or ())
    return [parse_type(joined(part)) for part in split(tokens, ",", "*") if part]


def named_types(group: Token) -> list[tuple[str, Type]]:
    """`(%a: i32, %b: f32)`."""
    parts = [part for part in split(without_locations(group.inner or ()), ",") if part]
    return [(part[0].text, parse_type(joined(part[2:]))) for part in parts]


def names_in(tokens: Tokens) -> Iterator[str]:
    for token in tokens:
        if token.text[0] == "%":
            yield token.text
        elif token.text in "([" and token.inner:
            yield from names_in(token.inner)


class Parts:
    """The `head` of a statement comes before its colon, and its types after."""

    def __init__(self, statement: Statement, find: Callable[[str], Value]) -> None:
        self.statement, self.find = statement, find
        self.head, *rest = split(statement.tokens, ":")
        if statement.name == "tt.print" and rest:
            self.head += rest.pop(0)
        self._tail = split(rest[-1], "->", "to") if rest else [[]]

    @cached_property
    def operands(self) -> list[Value]:
        return list(map(self.find, names_in(self.head)))

    @cached_property
    def words(self) -> list[str]:
        return [token.text for token in self.head if token.text[0].isalpha()]

    @cached_property
    def attrs(self) -> dict[str, str]:
        """From braces, and from `name = value` outside them. Hints are simply never looked up."""
        found = {}
        groups = [
            t
            for token in self.statement.tokens
            for t in (token, *(token.inner or ())[:1])
            if t.text == "{"
        ]
        for part in (part for group in groups for part in split(group.inner or (), ",") if part):
            found[unquoted(part[0].text)] = joined(part[2:])
        for i, token in enumerate(self.head[1:-1], start=1):
            if token.text == "=":
                found[self.head[i - 1].text] = self.head[i + 1].text
        return found

    def integer(self, name: str, default: int | None = None) -> int:
        return (
            default
            if name not in self.attrs and default is not None
            else int(self.attrs[name].partition(":")[0])
        )

    def integers(self, name: str) -> list[int]:
        """Of `array<i32: 0, 1>`."""
        return list(map(int, re.findall(r"-?\d+", self.attrs.get(name, "").partition(":")[2])))

    def text(self) -> str:
        return unquoted(next(token.text for token in self.head if token.text[0] == '"'))

    @cached_property
    def written(self) -> list[Type]:
        """The types before any arrow."""
        return types_in(self._tail[0])

    @cached_property
    def results(self) -> list[Type]:
        """The types after the arrow, or else the last one written."""
        return types_in(self._tail[-1]) if len(self._tail) > 1 else self.written[-1:]
