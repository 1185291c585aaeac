"""The table of element types, with the name, aliases and width of each.

The cost models accept the types in `DTYPES`. `numerics/formats.py` adds a bit-level encoding to
those types that values can be cast to. Neither set contains the other: `mxfp8` has a cost but no
encoding of its own, and `hifloat8` has an encoding but no cost.
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tilewright.core.literals import BadValue
from tilewright.datasets.errors import nearest, quote


class DType(NamedTuple):
    """The names and the width of one element type."""

    name: str
    bits: int
    """The bits that one element takes in memory."""
    short: str = ""
    """The spelling in Sophgo's and Huawei's manuals. Every type that has a cost has one."""
    aliases: str = ""
    """The other spellings, separated by spaces."""
    family: str = ""
    """The type whose hardware figures apply if a chip has none for this one."""
    padding_bits: int = 0
    """How many of the bits in memory are not part of the value."""
    has_cost: bool = True
    """Whether the cost models accept the type."""

    @property
    def spellings(self) -> list[str]:
        """The name, the short name and the aliases, in lower case."""
        return [self.name, *self.short.lower().split(), *self.aliases.split()]

    def figure(self, by_dtype: Mapping[str, int], otherwise: int) -> int:
        """Return this type's entry in a chip's table, or else its family's, or else `otherwise`."""
        return by_dtype.get(self.name, by_dtype.get(self.family, otherwise))

    def is_among(self, names: Collection[str]) -> bool:
        """Return whether this type or its family is one of `names`."""
        return self.name in names or self.family in names


# Stored datasets number their dtype labels in this order, so a new type goes at the end.
_TABLE = (
    DType("int8", 8, "INT8", "i8 s8"),
    DType("uint8", 8, "UINT8", "u8"),
    DType("int16", 16, "INT16", "i16 s16 short"),
    DType("uint16", 16, "UINT16", "u16"),
    DType("float16", 16, "FP16", "f16 half"),
    DType("bfloat16", 16, "BF16"),
    DType("int32", 32, "INT32", "i32 s32"),
    DType("uint32", 32, "UINT32", "u32"),
    DType("float32", 32, "FP32", "f32 float single"),
    DType("int64", 64, "INT64", "i64 s64 long"),
    DType("uint64", 64, "UINT64", "u64"),
    DType("float64", 64, "FP64", "f64 double"),
    DType("tfloat32", 32, "TF32", "tensorfloat32", padding_bits=13),
    DType("float8", 8, "FP8", "f8"),
    DType(
        "float8_e4m3fn",
        8,
        "FP8_E4M3",
        "e4m3 e4m3fn float8_e4m3 fp8_e4m3fn fp8e4nv",
        family="float8",
    ),
    DType("float8_e5m2", 8, "FP8_E5M2", "e5m2 fp8e5", family="float8"),
    DType("int4", 4, "INT4", "i4 s4"),
    DType("bool", 8, "BOOL", "boolean", padding_bits=7),
    DType("mxfp8", 8, "MXFP8", "mxfloat8 mxfp8_e4m3 mxfp8_e5m2"),
    DType("mxfp4", 4, "MXFP4", "mxfloat4 mxfp4_e2m1"),
    DType("float8_e4m3fnuz", 8, aliases="e4m3fnuz fp8_e4m3fnuz", has_cost=False),
    DType("float8_e5m2fnuz", 8, aliases="e5m2fnuz fp8_e5m2fnuz", has_cost=False),
    DType("float8_e8m0fnu", 8, aliases="e8m0 fp8_e8m0 float8_e8m0", has_cost=False),
    DType("hifloat8", 8, aliases="hif8", has_cost=False),
    DType("float6_e2m3fn", 8, aliases="e2m3 fp6_e2m3 float6_e2m3", padding_bits=2, has_cost=False),
    DType("float6_e3m2fn", 8, aliases="e3m2 fp6_e3m2 float6_e3m2", padding_bits=2, has_cost=False),
    DType("float4_e2m1fn", 4, aliases="e2m1 fp4 fp4_e2m1 float4_e2m1", has_cost=False),
)

PROGRAM_BOOL_SPELLINGS = ("bool", "i1", "int1")
"""How tile programs and their case files spell `bool`, which to them is a one-bit integer."""

DTYPES_BY_NAME = {dtype.name: dtype for dtype in _TABLE}
"""Every type, with a cost or without."""
DTYPES = tuple(dtype for dtype in _TABLE if dtype.has_cost)
"""The types that the cost models accept, in the order of their labels in stored datasets."""

_DECORATION = re.compile(
    r"""
    ^(?:<class\ ')? (?: (?:torch|np|numpy|jnp|tl|pl|ml_dtypes)\. | dt_ )  # a library's prefix
    | _t$       # the suffix of a C type
    | '>$       # the end of a class's repr
    | [\s_\-]   # a separator
    """,
    re.VERBOSE,
)


def undecorated(text: str) -> str:
    """Return a spelling's normal form: `torch.bfloat16` and `BFloat16_t` both give `bfloat16`."""
    return _DECORATION.sub("", text.strip().lower())


_BY_SPELLING = {spelling: dtype for dtype in DTYPES for spelling in dtype.spellings}
_BY_NORMAL_FORM = {undecorated(spelling): dtype for spelling, dtype in _BY_SPELLING.items()}


def parse_dtype(text: str) -> DType:
    """Return the member of `DTYPES` that `text` spells, or raise `BadValue` with a suggestion."""
    dtype = _BY_NORMAL_FORM.get(undecorated(text))
    if dtype is None:
        suggestion = nearest(text, _BY_SPELLING) or ""
        name = _BY_SPELLING[suggestion].name
        meaning = "" if name == suggestion else f" ({name})"
        raise BadValue(f"unknown dtype {quote(text)}; did you mean {suggestion!r}{meaning}?")
    return dtype
