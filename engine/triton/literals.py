"""Parsing the numbers in TTIR's constants and attributes, and in inline assembly."""

import re
from collections.abc import Iterator

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import quote
from tilewright.ir.diagnostics import RuleViolation
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.triton.syntax import Tokens

_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,39}|0[xX][0-9A-Fa-f]{1,32}|0[bB][01]{1,128})")
_HEX_STRING = re.compile(r'"0x((?:[0-9A-Fa-f]{2})+)"')


def parse_int(text: str) -> int:
    """Parse a decimal, hexadecimal or binary integer."""
    if not _INTEGER.fullmatch(text):
        raise RuleViolation("syntax", f"expected an integer, not {quote(text)}")
    return int(text, 0)


def parse_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise RuleViolation("syntax", f"expected a number, not {quote(text)}") from None


def wrap_integer(number: int, element: Format) -> int:
    """Return the value that an integer format holds when it keeps only the low bits of a number."""
    lowest = int(element.lowest)
    return (number - lowest) % (1 << element.bits) + lowest


def parse_constant(tokens: Tokens, element: Format) -> Array:
    """Return the elements of a scalar literal or of a `dense<...>` one, as a flat array."""
    literals = list(_flatten(tokens))
    if len(literals) == 1 and literals[0].startswith('"'):
        return _parse_hex_string(literals[0], element)
    return np.array([_parse_element(text, element) for text in literals], element.compute_dtype)


def _flatten(tokens: Tokens) -> Iterator[str]:
    """Yield the literals within any nesting of brackets, passing over attributes."""
    for token in tokens:
        if token.text in ("dense", ",", "{"):
            continue
        if token.inner is None:
            yield token.text
        else:
            yield from _flatten(token.inner)


def _parse_hex_string(text: str, element: Format) -> Array:
    """Decode a string that holds the bytes of a whole tensor, as MLIR writes large ones."""
    match = _HEX_STRING.fullmatch(text)
    digits = 2 * element.code_dtype.itemsize
    if match is None or len(match[1]) % digits:
        message = f"expected {digits} hex digits for each {element} element, not {quote(text)}"
        raise RuleViolation("syntax", message)
    return codec.decoded(np.frombuffer(bytes.fromhex(match[1]), element.code_dtype), element)


def _parse_element(text: str, element: Format) -> float:
    if text in ("true", "false"):
        return text == "true"
    if not element.is_float:
        return wrap_integer(parse_int(text), element)
    if not text.lower().startswith("0x"):
        return float(codec.rounded(np.array([parse_float(text)]), element)[0])

    code = parse_int(text)  # MLIR writes a float such as an infinity by its bits.
    if code.bit_length() > element.bits:
        raise RuleViolation("syntax", f"{text} has more than the {element.bits} bits of {element}")
    return float(codec.decoded(np.array([code], element.code_dtype), element)[0])
