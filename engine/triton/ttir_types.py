"""Parsing TTIR's types, and how block pointers are represented at run time.

A *block pointer* or a *tensor descriptor* refers to a block of a strided tensor in memory. The two
share one representation, so "block pointer" stands for both in this package.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import quote
from tilewright.ir.diagnostics import RuleViolation
from tilewright.ir.ops import Type
from tilewright.numerics.formats import BOOL, E4M3, E5M2, FORMATS, INT64, Format
from tilewright.triton.checks import refuse_unsupported, require
from tilewright.triton.syntax import Token, Tokens, join_tokens, split_tokens, text_at

MAX_TENSOR_ELEMENTS = 1 << 24
MAX_RANK = 24
ZERO_PADDING = 1
NAN_PADDING = 2
"""The values of the attribute `padding`, which says what a block load gives out of bounds."""

_INTEGER_WIDTHS = (8, 16, 32, 64)
_ELEMENTS = {
    "i1": BOOL,
    "index": INT64,
    **{f"i{bits}": FORMATS[f"int{bits}"] for bits in _INTEGER_WIDTHS},
    **{f"si{bits}": FORMATS[f"int{bits}"] for bits in _INTEGER_WIDTHS},
    **{f"ui{bits}": FORMATS[f"uint{bits}"] for bits in _INTEGER_WIDTHS},
    **{f"f{bits}": FORMATS[f"float{bits}"] for bits in (16, 32, 64)},
    "bf16": FORMATS["bfloat16"],
    "f8E4M3FN": E4M3,
    "f8E5M2": E5M2,
    "f8E4M3FNUZ": FORMATS["float8_e4m3fnuz"],
    "f8E5M2FNUZ": FORMATS["float8_e5m2fnuz"],
}
_POINTER = re.compile(r"(?:!tt\.ptr|!tt\.tensordesc|)<(?P<pointee>.*?)(?:,\d+)?>")
"""Some operations leave out the name before the brackets. The number is an address space."""
_SHAPED = re.compile(r"(?P<extents>(?:\d{1,9}x)*)(?P<element>.*)")


class NamedType(NamedTuple):
    """A function's parameter or a block's argument. The name includes its `%`."""

    name: str
    type: Type


def signless(element: Format) -> Format:
    """Return the format that holds an element in TTIR, where an integer has no sign of its own."""
    if element.is_float or element is BOOL:
        return element
    return FORMATS[f"int{element.bits}"]


def is_block_pointer(value_type: Type) -> bool:
    return bool(value_type.pointee and value_type.pointee.shape)


def _block_pointer_type(block: Type) -> Type:
    """Return the type of a pointer to `block`, which runs as a vector of int64 fields.

    The fields are the base address and the padding, and then the tensor's shape, the tensor's
    strides and the block's offsets, each with one field for each axis.
    """
    return Type(INT64, (2 + 3 * len(block.shape),), block)


def make_descriptor(
    address: int, shape: Sequence[int], strides: Sequence[int], padding: int = ZERO_PADDING
) -> Array:
    """Return the run-time value of a tensor descriptor. The strides are in elements."""
    offsets = [0] * len(shape)
    return np.array([[address, padding, *shape, *strides, *offsets]])


@lru_cache(maxsize=1024)
def parse_type(text: str) -> Type:
    """Parse the type of a value, from text without white space."""
    value_type = _parse_any_type(text)
    if value_type.element is not signless(value_type.element):
        fix = f"write i{value_type.element.bits}; only what a pointer points to may have a sign"
        refuse_unsupported(f"a value of the unsigned type {quote(text)}", fix)
    return value_type


def _parse_any_type(text: str) -> Type:
    if text in _ELEMENTS:
        return Type(_ELEMENTS[text])

    if match := _POINTER.fullmatch(text):
        pointee = _parse_any_type(match["pointee"])
        return _block_pointer_type(pointee) if pointee.shape else Type(INT64, (), pointee)

    # Triton 3.9 writes a descriptor's block as `8x16xf32`, without `tensor<>` around it.
    is_tensor = text.startswith("tensor<") and text.endswith(">")
    match = _SHAPED.fullmatch(text[len("tensor<") : -1] if is_tensor else text)
    if match is None or not (is_tensor or match["extents"]):
        refuse_unsupported(f"the type {quote(text)}")

    shape = tuple(map(int, match["extents"].split("x")[:-1]))
    scalar = _parse_any_type(match["element"])
    if scalar.shape or len(shape) > MAX_RANK or not 0 < math.prod(shape) <= MAX_TENSOR_ELEMENTS:
        limits = f"1 to {MAX_TENSOR_ELEMENTS:,} scalars on at most {MAX_RANK} axes"
        raise RuleViolation("shape", f"a tensor must have {limits}, unlike {quote(text)}")
    return scalar._replace(shape=shape)


def parse_types(tokens: Tokens) -> list[Type]:
    """Parse types that commas or stars separate, with or without parentheses around them."""
    tokens = _without_annotations(tokens)
    if text_at(tokens, 0) == "(":
        return parse_types(tokens[0].inner or ())
    return [parse_type(join_tokens(part)) for part in split_tokens(tokens, ",", "*") if part]


def parse_named_types(parentheses: Token) -> list[NamedType]:
    """Parse a list such as `(%a: i32, %b: f32)`."""
    types: dict[str, Type] = {}
    for part in split_tokens(_without_annotations(parentheses.inner or ()), ","):
        if not part:
            continue
        name = part[0].text
        if name[0] != "%" or text_at(part, 1) != ":":
            raise RuleViolation("syntax", f"expected `%name: type`, not {quote(join_tokens(part))}")
        require(name not in types, "syntax", f"{quote(name)} is declared twice")
        types[name] = parse_type(join_tokens(part[2:]))
    return [NamedType(*pair) for pair in types.items()]


def _without_annotations(tokens: Tokens) -> list[Token]:
    """Return the tokens without any `loc(...)` or `{attributes}`."""
    return [
        token
        for i, token in enumerate(tokens)
        if token.text not in ("loc", "{") and (i == 0 or tokens[i - 1].text != "loc")
    ]
