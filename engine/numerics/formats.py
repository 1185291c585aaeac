"""The bit-level encoding of each number format.

A format is a small record, from which its range and its special values are derived. Its name,
aliases and width come from the table in `core/dtypes.py`.

The *code* of a value is its bit pattern as an unsigned integer. An array of a format can be held
in three NumPy types: `dtype` for users, `compute_dtype` for arithmetic, and `code_dtype` for codes.
"""

import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.core.dtypes import DTYPES_BY_NAME, PROGRAM_BOOL_SPELLINGS, undecorated
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import nearest, quote

_HIFLOAT8_LARGEST_CODE = 0x6E
_HIFLOAT8_SUBNORMALS = 7
"""HiFloat8's subnormals are this many successive powers of two."""


class Encoding(Enum):
    """How a format assigns values to its codes, and which special values it has."""

    IEEE = "the highest exponent holds Inf and NaN"
    FN = "there is no Inf, and the highest code of each sign is NaN"
    FNUZ = "there is no Inf, and NaN takes the code of -0"
    FINITE = "there is neither Inf nor NaN"
    SCALE = "the values are positive powers of two, and the highest code is NaN"
    TAPERED = "a prefix divides the bits between exponent and fraction, and NaN replaces -0"
    SIGNED = "the values are two's complement integers"
    UNSIGNED = "the values are unsigned integers"


@dataclass(frozen=True, eq=False)
class Format:
    """An integer format, or a float format with subnormals.

    From its highest bit down, a float holds a sign, an exponent and a fraction. Each format exists
    once, so formats are compared by identity.
    """

    name: str
    bits: int
    """The bits of one value, without padding."""
    stored_bits: int
    """The bits of one element in memory. A 6-bit element takes a byte, and 4-bit ones share one."""
    encoding: Encoding
    exponent_bits: int = 0
    fraction_bits: int = 0
    """The bits after the binary point, which exclude the implicit leading 1."""
    bias: int = 0
    """What is subtracted from the exponent field to give the exponent."""

    def __str__(self) -> str:
        return self.name

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the name alone, so that another process finds its own instance."""
        return find_format_or_bool, (self.name,)

    @cached_property
    def is_float(self) -> bool:
        return self.encoding not in (Encoding.SIGNED, Encoding.UNSIGNED)

    @property
    def has_inf(self) -> bool:
        return self.encoding in (Encoding.IEEE, Encoding.TAPERED)

    @property
    def has_nan(self) -> bool:
        return self.is_float and self.encoding is not Encoding.FINITE

    @property
    def has_negative_zero(self) -> bool:
        return self.encoding in (Encoding.IEEE, Encoding.FN, Encoding.FINITE)

    @cached_property
    def largest_code(self) -> int:
        """The code of the largest finite value."""
        if self.encoding is Encoding.TAPERED:
            return _HIFLOAT8_LARGEST_CODE
        is_unsigned = self.encoding in (Encoding.UNSIGNED, Encoding.SCALE)
        magnitude_bits = self.bits if is_unsigned else self.bits - 1
        all_ones = (1 << magnitude_bits) - 1
        if self.encoding is Encoding.IEEE:
            return all_ones - (1 << self.fraction_bits)
        if self.encoding in (Encoding.FN, Encoding.SCALE):
            return all_ones - 1
        return all_ones

    @cached_property
    def least_exponent(self) -> int:
        """The exponent of the smallest normal value."""
        return -self.bias if self.encoding in (Encoding.SCALE, Encoding.TAPERED) else 1 - self.bias

    @cached_property
    def largest(self) -> float:
        """The largest finite value."""
        if not self.is_float:
            return self.largest_code
        if self.encoding is Encoding.TAPERED:
            return 2.0**self.bias
        exponent, fraction = divmod(self.largest_code, 1 << self.fraction_bits)
        return math.ldexp(1 + fraction / 2**self.fraction_bits, exponent - self.bias)

    @cached_property
    def lowest(self) -> float:
        """The finite value that is below all the others."""
        if self.encoding is Encoding.UNSIGNED:
            return 0
        if self.encoding is Encoding.SIGNED:
            return -self.largest - 1
        if self.encoding is Encoding.SCALE:
            return self.least
        return -self.largest

    @cached_property
    def least_normal(self) -> float:
        """The smallest positive normal value, which for an integer format is 1."""
        return 2.0**self.least_exponent if self.is_float else 1

    @cached_property
    def least(self) -> float:
        """The smallest positive value, subnormals included."""
        if not self.is_float:
            return 1
        binades = _HIFLOAT8_SUBNORMALS if self.encoding is Encoding.TAPERED else self.fraction_bits
        return math.ldexp(self.least_normal, -binades)

    @cached_property
    def is_numpy_native(self) -> bool:
        """Whether NumPy itself has this type, without ml_dtypes."""
        return hasattr(np, self.name)

    @cached_property
    def has_dtype(self) -> bool:
        """Whether NumPy or ml_dtypes has this type."""
        return self.name not in ("tfloat32", "hifloat8")

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The type of the arrays that users see. It is float32 if no library has the format.

        ml_dtypes takes a second to import, so commands avoid reading this for a narrow format.
        """
        if self.is_numpy_native:
            return np.dtype(self.name)
        if not self.has_dtype:
            return np.dtype(np.float32)
        import ml_dtypes

        scalar_type: type[np.generic] = getattr(ml_dtypes, self.name)
        return np.dtype(scalar_type)

    @cached_property
    def compute_dtype(self) -> np.dtype[Any]:
        """The NumPy type in which values are computed. It holds each of them exactly."""
        if self.is_float and self.bits < 32:
            return np.dtype(np.float32)
        return np.dtype("int8" if self.name == "int4" else self.name)

    @cached_property
    def code_dtype(self) -> np.dtype[Any]:
        """The unsigned type that holds one code. A tf32 code fills its top 19 bits."""
        return np.dtype(f"uint{max(8, self.stored_bits)}")


def _define(
    name: str, encoding: Encoding, exponent_bits: int = 0, fraction_bits: int = 0, bias: int = 0
) -> Format:
    dtype = DTYPES_BY_NAME[name]
    return Format(
        name=name,
        bits=dtype.bits - dtype.padding_bits,
        stored_bits=dtype.bits,
        encoding=encoding,
        exponent_bits=exponent_bits,
        fraction_bits=fraction_bits,
        bias=bias,
    )


_DEFINITIONS = (
    _define("float64", Encoding.IEEE, exponent_bits=11, fraction_bits=52, bias=1023),
    _define("float32", Encoding.IEEE, exponent_bits=8, fraction_bits=23, bias=127),
    _define("tfloat32", Encoding.IEEE, exponent_bits=8, fraction_bits=10, bias=127),
    _define("bfloat16", Encoding.IEEE, exponent_bits=8, fraction_bits=7, bias=127),
    _define("float16", Encoding.IEEE, exponent_bits=5, fraction_bits=10, bias=15),
    _define("float8_e4m3fn", Encoding.FN, exponent_bits=4, fraction_bits=3, bias=7),
    _define("float8_e5m2", Encoding.IEEE, exponent_bits=5, fraction_bits=2, bias=15),
    _define("float8_e4m3fnuz", Encoding.FNUZ, exponent_bits=4, fraction_bits=3, bias=8),
    _define("float8_e5m2fnuz", Encoding.FNUZ, exponent_bits=5, fraction_bits=2, bias=16),
    # HiFloat8's fields vary in width up to these, and its exponents run from -bias to bias.
    _define("hifloat8", Encoding.TAPERED, exponent_bits=4, fraction_bits=3, bias=15),
    _define("float6_e2m3fn", Encoding.FINITE, exponent_bits=2, fraction_bits=3, bias=1),
    _define("float6_e3m2fn", Encoding.FINITE, exponent_bits=3, fraction_bits=2, bias=3),
    _define("float4_e2m1fn", Encoding.FINITE, exponent_bits=2, fraction_bits=1, bias=1),
    _define("float8_e8m0fnu", Encoding.SCALE, exponent_bits=8, fraction_bits=0, bias=127),
    *(_define(name, Encoding.SIGNED) for name in ("int4", "int8", "int16", "int32", "int64")),
    *(_define(name, Encoding.UNSIGNED) for name in ("uint8", "uint16", "uint32", "uint64")),
)
FORMATS = {element.name: element for element in _DEFINITIONS}
"""Every format that values can be cast to, by name."""

BOOL = _define("bool", Encoding.UNSIGNED)
"""The format of a program's conditions and masks. `cast` does not accept it."""

FLOAT64 = FORMATS["float64"]
FLOAT32 = FORMATS["float32"]
TFLOAT32 = FORMATS["tfloat32"]
BFLOAT16 = FORMATS["bfloat16"]
FLOAT16 = FORMATS["float16"]
E4M3 = FORMATS["float8_e4m3fn"]
E5M2 = FORMATS["float8_e5m2"]
HIFLOAT8 = FORMATS["hifloat8"]
E2M1 = FORMATS["float4_e2m1fn"]
E8M0 = FORMATS["float8_e8m0fnu"]
INT4 = FORMATS["int4"]
INT8 = FORMATS["int8"]
INT32 = FORMATS["int32"]
INT64 = FORMATS["int64"]
UINT8 = FORMATS["uint8"]

MX_ELEMENTS = [E4M3, E5M2, FORMATS["float6_e2m3fn"], FORMATS["float6_e3m2fn"], E2M1]
"""The formats that the elements of an MX tensor may have."""

_BY_SPELLING = {
    spelling: element
    for element in FORMATS.values()
    for spelling in DTYPES_BY_NAME[element.name].spellings
}
_BY_NORMAL_FORM = {undecorated(spelling): element for spelling, element in _BY_SPELLING.items()}


def _spelling_of(dtype: Any) -> str:
    if dtype is float:
        return "float64"  # The text "float" is C's name for float32.
    if isinstance(dtype, np.dtype):
        return dtype.name
    return dtype.__name__ if isinstance(dtype, type) else str(dtype)


def find_format(dtype: Any) -> Format:
    """Return the format for a `Format`, any usual spelling, or a NumPy or ml_dtypes type."""
    if isinstance(dtype, Format):
        return dtype
    spelling = _spelling_of(dtype)
    normal_form = undecorated(spelling)

    # As text, "float8_e4m3" means E4M3FN. The ml_dtypes type of that name is a different format.
    is_ieee_e4m3 = spelling == "float8_e4m3" and not isinstance(dtype, str)
    if normal_form in _BY_NORMAL_FORM and not is_ieee_e4m3:
        return _BY_NORMAL_FORM[normal_form]

    if normal_form in DTYPES_BY_NAME["float8"].spellings:
        raise BadValue(f"the dtype {quote(spelling)} is ambiguous: write {E4M3} or {E5M2}")
    suggestion = _BY_SPELLING[nearest(spelling, _BY_SPELLING) or ""]
    raise BadValue(f"unknown dtype {quote(spelling)}; did you mean {suggestion.name!r}?")


def find_format_or_bool(dtype: Any) -> Format:
    """Return a format as `find_format` does, but also accept `bool`, as a program may."""
    if dtype is BOOL or undecorated(str(dtype)) in PROGRAM_BOOL_SPELLINGS:
        return BOOL
    return find_format(dtype)
