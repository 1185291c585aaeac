"""The conventions of a cast, and those that each software stack follows."""

from typing import NamedTuple

from tilewright.core.literals import BadValue
from tilewright.datasets.errors import quote, unknown
from tilewright.datasets.text import canonical_name
from tilewright.numerics.formats import E4M3, TFLOAT32, Format

ROUNDINGS = ("rint", "round", "floor", "ceil", "trunc", "odd")
OVERFLOWS = ("saturate", "nonfinite")
MX_RULES = ("floor", "ceil", "even", "rceil")


class Preset(NamedTuple):
    rounding: str
    e4m3_overflow: str | None
    fp8_overflow: str | None
    """Of the other 8-bit floats. None where the stack leaves it to the programmer."""
    source: str
    tf32_rounding: str | None = None


PRESETS = {
    "numpy": Preset("rint", "nonfinite", "nonfinite", "ml_dtypes 0.7"),
    "torch": Preset("rint", "saturate", "nonfinite", "PyTorch 2.12; earlier ones are `numpy`"),
    "triton": Preset("rint", "saturate", "saturate", "Triton 3.9 on NVIDIA", "trunc"),
    "ascend": Preset("rint", None, None, "Ascend C, whose SatMode the kernel sets"),
    "pypto": Preset("round", "nonfinite", "nonfinite", "PyPTO's default cast mode"),
}


class Convention(NamedTuple):
    rounding: str = "rint"
    overflow: str | None = None
    """None while it is still to be chosen."""
    nan_to_zero: bool = False


def one_of(what: str, text: object, options: tuple[str, ...] | dict[str, Preset]) -> str:
    name = canonical_name(str(text))
    if name == "hybrid" and options is ROUNDINGS:
        raise BadValue(f"the rounding {quote(text)} is stochastic, so it has no golden value")
    if name not in options:
        raise BadValue(unknown(what, str(text), options))
    return name


def convention(
    target: Format,
    rounding: str | None = None,
    overflow: str | None = None,
    preset: str | None = None,
    nan_to_zero: bool = False,
) -> Convention:
    """What is stated wins over the preset. FP8 overflow has no default: stacks disagree on it."""
    stack = PRESETS[one_of("preset", preset, PRESETS)] if preset else None
    if rounding is None and stack:
        rounding = (target is TFLOAT32 and stack.tf32_rounding) or stack.rounding
    if overflow is not None:
        overflow = one_of("overflow rule", overflow, OVERFLOWS)
    if not target.has_nan:
        overflow = "saturate"
    elif overflow is None and (target.bits > 8 or not target.fraction_bits):
        overflow = "nonfinite"
    elif overflow is None and stack:
        overflow = stack.e4m3_overflow if target is E4M3 else stack.fp8_overflow
    return Convention(
        one_of("rounding", rounding or "rint", ROUNDINGS), overflow, bool(nan_to_zero)
    )
