"""Element types and their usual spellings."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tilewright.core.literals import BadValue
from tilewright.datasets.errors import nearest, quote


class DType(NamedTuple):
    name: str
    short: str
    """The spelling of Sophgo's and Huawei's manuals."""
    bits: int
    aliases: str = ""
    family: str = ""
    """The type whose hardware figures apply where a chip has none for this one."""

    def figure(self, by_dtype: Mapping[str, int], otherwise: int) -> int:
        return by_dtype.get(self.name, by_dtype.get(self.family, otherwise))

    def is_among(self, names: Collection[str]) -> bool:
        return self.name in names or self.family in names


DTYPES = (
    DType("int8", "INT8", 8, "i8 s8"),
    DType("uint8", "UINT8", 8, "u8"),
    DType("int16", "INT16", 16, "i16 s16 short"),
    DType("uint16", "UINT16", 16, "u16"),
    DType("float16", "FP16", 16, "f16 half"),
    DType("bfloat16", "BF16", 16),
    DType("int32", "INT32", 32, "i32 s32"),
    DType("uint32", "UINT32", 32, "u32"),
    DType("float32", "FP32", 32, "f32 float single"),
    DType("int64", "INT64", 64, "i64 s64 long"),
    DType("uint64", "UINT64", 64, "u64"),
    DType("float64", "FP64", 64, "f64 double"),
    DType("tfloat32", "TF32", 32, "tensorfloat32"),
    DType("float8", "FP8", 8, "f8"),
    DType("float8_e4m3fn", "FP8_E4M3", 8, "e4m3 e4m3fn float8_e4m3 fp8_e4m3fn", "float8"),
    DType("float8_e5m2", "FP8_E5M2", 8, "e5m2", "float8"),
    DType("int4", "INT4", 4, "i4 s4"),
    DType("bool", "BOOL", 8, "boolean"),
    DType("mxfp8", "MXFP8", 8, "mxfloat8 mxfp8_e4m3 mxfp8_e5m2"),
    DType("mxfp4", "MXFP4", 4, "mxfloat4 mxfp4_e2m1"),
)

_SPELLINGS = {
    spelling.lower(): dtype
    for dtype in DTYPES
    for spelling in (dtype.name, dtype.short, *dtype.aliases.split())
}
_DECORATION = re.compile(
    r"^(?:<class ')?(?:(?:torch|np|numpy|jnp|tl|pl|ml_dtypes)\.|dt_)|_t$|'>$|[\s_\-]"
)


def undecorated(text: str) -> str:
    """`bfloat16`, `torch.bfloat16` and `BFloat16_t` are one spelling."""
    return _DECORATION.sub("", text.strip().lower())


_PLAIN = {undecorated(spelling): dtype for spelling, dtype in _SPELLINGS.items()}


def spellings_of(name: str) -> list[str]:
    return [spelling for spelling, dtype in _SPELLINGS.items() if dtype.name == name]


def parse_dtype(text: str) -> DType:
    dtype = _PLAIN.get(undecorated(text))
    if dtype is None:
        spelling = nearest(text, _SPELLINGS) or ""
        name = _SPELLINGS[spelling].name
        meaning = "" if name == spelling else f" ({name})"
        raise BadValue(f"unknown dtype {quote(text)}; did you mean {spelling!r}{meaning}?")
    return dtype
