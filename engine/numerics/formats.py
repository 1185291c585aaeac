"""Number formats as records. All else about a format is derived from its record."""

import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.core.dtypes import spellings_of, undecorated
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import nearest, quote


class Encoding(Enum):
    IEEE = "the top exponent holds Inf and NaN"
    FN = "no Inf; the top code of each sign is NaN"
    FNUZ = "no Inf and no -0, whose code is NaN"
    FINITE = "neither Inf nor NaN"
    SCALE = "a power of two with no sign and no zero; the top code is NaN"
    TAPERED = "a prefix shares the bits between exponent and fraction; Inf, and NaN for -0"
    SIGNED = "two's complement"
    UNSIGNED = "unsigned"


@dataclass(frozen=True, eq=False)
class Format:
    """Sign, exponent and fraction from the top bit down, with subnormals; or an integer."""

    name: str
    bits: int
    encoding: Encoding
    exponent_bits: int = 0
    fraction_bits: int = 0
    bias: int = 0
    aliases: str = ""

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        """Formats are compared by identity, so another process must find its own."""
        return find_element, (self.name,)

    @cached_property
    def is_float(self) -> bool:
        return self.encoding not in (Encoding.SIGNED, Encoding.UNSIGNED)

    @property
    def has_inf(self) -> bool:
        return self.encoding in (Encoding.IEEE, Encoding.TAPERED)

    @property
    def has_nan(self) -> bool:
        return self.is_float and self.encoding is not Encoding.FINITE

    @cached_property
    def largest_code(self) -> int:
        """Of the largest finite value."""
        if self.encoding is Encoding.TAPERED:
            return 0x6E
        is_signed = self.encoding not in (Encoding.UNSIGNED, Encoding.SCALE)
        special = {Encoding.IEEE: 1 << self.fraction_bits, Encoding.FN: 1, Encoding.SCALE: 1}
        return (1 << self.bits - is_signed) - 1 - special.get(self.encoding, 0)

    @cached_property
    def least_exponent(self) -> int:
        """Of the least normal value."""
        return -self.bias if self.encoding in (Encoding.SCALE, Encoding.TAPERED) else 1 - self.bias

    @cached_property
    def largest(self) -> float:
        if not self.is_float:
            return self.largest_code
        if self.encoding is Encoding.TAPERED:
            return 2.0**self.bias
        exponent, fraction = divmod(self.largest_code, 1 << self.fraction_bits)
        return math.ldexp(1 + fraction / 2**self.fraction_bits, exponent - self.bias)

    @cached_property
    def lowest(self) -> float:
        if self.encoding in (Encoding.UNSIGNED, Encoding.SCALE):
            return self.least if self.is_float else 0
        return -self.largest if self.is_float else -self.largest - 1

    @cached_property
    def least_normal(self) -> float:
        return 2.0**self.least_exponent if self.is_float else 1

    @cached_property
    def least(self) -> float:
        """The least positive value."""
        below = 7 if self.encoding is Encoding.TAPERED else self.fraction_bits
        return math.ldexp(self.least_normal, -below) if self.is_float else 1

    @cached_property
    def is_numpys(self) -> bool:
        """Whether NumPy itself has this type."""
        return hasattr(np, self.name)

    @cached_property
    def has_dtype(self) -> bool:
        """Two formats have no type anywhere, and use float32."""
        return self.name not in ("tfloat32", "hifloat8")

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """Of an array in this format. No command asks this of a narrow one unless it must."""
        if self.is_numpys or not self.has_dtype:
            return self.wide_dtype
        import ml_dtypes  # takes a second

        narrow: type[np.generic] = getattr(ml_dtypes, self.name)
        return np.dtype(narrow)

    @cached_property
    def wide_dtype(self) -> np.dtype[Any]:
        """The least type of NumPy's own that holds every value."""
        return np.dtype(self.name if self.is_numpys else "float32" if self.is_float else "int8")

    @cached_property
    def compute_dtype(self) -> np.dtype[Any]:
        """The type that values are computed in: float32 for every float that fits in it."""
        return np.dtype("float32") if self.is_float and self.bits < 32 else self.wide_dtype

    @cached_property
    def code_dtype(self) -> np.dtype[Any]:
        """Holds one element's bits as a device does. Those of tf32 are the top ones."""
        return np.dtype(f"uint{max(8, 1 << (self.bits - 1).bit_length())}")

    @property
    def stored_bits(self) -> int:
        """Two 4-bit elements share a byte, and a 6-bit one takes a whole byte."""
        return 4 if self.bits == 4 else 8 * self.code_dtype.itemsize


FLOAT64 = Format("float64", 64, Encoding.IEEE, 11, 52, 1023)
FLOAT32 = Format("float32", 32, Encoding.IEEE, 8, 23, 127)
TFLOAT32 = Format("tfloat32", 19, Encoding.IEEE, 8, 10, 127)
BFLOAT16 = Format("bfloat16", 16, Encoding.IEEE, 8, 7, 127)
FLOAT16 = Format("float16", 16, Encoding.IEEE, 5, 10, 15)
E4M3 = Format("float8_e4m3fn", 8, Encoding.FN, 4, 3, 7)
E5M2 = Format("float8_e5m2", 8, Encoding.IEEE, 5, 2, 15)
E2M1 = Format("float4_e2m1fn", 4, Encoding.FINITE, 2, 1, 1, "e2m1 fp4 fp4_e2m1 float4_e2m1")
E8M0 = Format("float8_e8m0fnu", 8, Encoding.SCALE, 8, 0, 127, "e8m0 fp8_e8m0 float8_e8m0")
HIFLOAT8 = Format("hifloat8", 8, Encoding.TAPERED, 4, 3, 15, "hif8")

FORMATS = {
    each.name: each
    for each in (
        *(FLOAT64, FLOAT32, TFLOAT32, BFLOAT16, FLOAT16, E4M3, E5M2),
        Format("float8_e4m3fnuz", 8, Encoding.FNUZ, 4, 3, 8, "e4m3fnuz fp8_e4m3fnuz"),
        Format("float8_e5m2fnuz", 8, Encoding.FNUZ, 5, 2, 16, "e5m2fnuz fp8_e5m2fnuz"),
        HIFLOAT8,
        Format("float6_e2m3fn", 6, Encoding.FINITE, 2, 3, 1, "e2m3 fp6_e2m3 float6_e2m3"),
        Format("float6_e3m2fn", 6, Encoding.FINITE, 3, 2, 3, "e3m2 fp6_e3m2 float6_e3m2"),
        *(E2M1, E8M0),
        *(Format(f"int{bits}", bits, Encoding.SIGNED) for bits in (4, 8, 16, 32, 64)),
        *(Format(f"uint{bits}", bits, Encoding.UNSIGNED) for bits in (8, 16, 32, 64)),
    )
}
BOOL = Format("bool", 1, Encoding.UNSIGNED)
"""For programs' conditions. It is no target of `cast`."""
INT32, INT64 = FORMATS["int32"], FORMATS["int64"]
MX_ELEMENTS = [E4M3, E5M2, FORMATS["float6_e2m3fn"], FORMATS["float6_e3m2fn"], E2M1]

_SPELLINGS = {
    spelling: each
    for name, each in FORMATS.items()
    for spelling in (name, *spellings_of(name), *each.aliases.split())
}
_PLAIN = {undecorated(spelling): each for spelling, each in _SPELLINGS.items()}


def find_format(dtype: Any) -> Format:
    """From a format, any usual spelling of its name, or a NumPy or ml_dtypes type."""
    if isinstance(dtype, Format):
        return dtype
    text = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    text = "float64" if dtype is float else dtype.name if isinstance(dtype, np.dtype) else text
    is_other_e4m3 = text == "float8_e4m3" and not isinstance(dtype, str)  # ml_dtypes has one
    if not is_other_e4m3 and (found := _PLAIN.get(undecorated(text))):
        return found
    if undecorated(text) in ("fp8", "float8", "f8"):
        raise BadValue(f"{quote(text)} is ambiguous: write {E4M3} or {E5M2}")
    meant = _SPELLINGS[nearest(text, _SPELLINGS) or ""]
    raise BadValue(f"unknown dtype {quote(text)}; did you mean {meant.name!r}?")


def find_element(dtype: Any) -> Format:
    """The same, or the type of a condition."""
    is_bool = dtype is BOOL or undecorated(str(dtype)) in ("bool", "i1", "int1")
    return BOOL if is_bool else find_format(dtype)
