"""The conventions of a cast, and the presets that name those of each software stack.

A *convention* is everything besides the target format that decides the result of a cast: the
rounding mode, the overflow rule and the treatment of NaN.
"""

from collections.abc import Collection
from typing import NamedTuple

from tilewright.core.literals import BadValue
from tilewright.datasets.errors import quote, unknown
from tilewright.datasets.text import canonical_name
from tilewright.numerics.formats import E4M3, E8M0, FORMATS, TFLOAT32, Format

# The kernels number the rounding modes and the MX scale rules in these orders.
ROUNDINGS = ("rint", "round", "floor", "ceil", "trunc", "odd")
MX_RULES = ("floor", "ceil", "even", "rceil")
OVERFLOWS = ("saturate", "nonfinite")


class Convention(NamedTuple):
    """The rounding mode, overflow rule and treatment of NaN of one cast."""

    rounding: str = "rint"
    overflow: str | None = None
    """One of `OVERFLOWS`, or None if the user has chosen none and the format has no default."""
    nan_to_zero: bool = False


class Preset(NamedTuple):
    """The default conventions of one software stack."""

    source: str
    """The software and version that the preset describes."""
    rounding: str
    e4m3_overflow: str | None
    """The overflow rule for E4M3FN, or None if the stack leaves it to the programmer."""
    fp8_overflow: str | None
    """The overflow rule for the other 8-bit floats, or None likewise."""
    tf32_rounding: str | None = None
    """The rounding mode for tf32, if it differs from `rounding`."""
    integer_rounding: str | None = None
    """The rounding mode for integers, if it differs from `rounding`."""
    wraps_integers: bool = False
    """Whether a cast between integers keeps the low bits, as in C, instead of saturating."""
    via_float32: Collection[str] = ()
    """The formats to which a wider value is cast through float32, and so is rounded twice."""


_NARROW_FLOATS = [
    name for name, each in FORMATS.items() if each.is_float and each.bits <= 16 and each.has_dtype
]


PRESETS = {
    "numpy": Preset(
        source="ml_dtypes 0.7",
        rounding="rint",
        e4m3_overflow="nonfinite",
        fp8_overflow="nonfinite",
        integer_rounding="trunc",
        wraps_integers=True,
    ),
    "torch": Preset(
        source="PyTorch 2.12 (earlier versions follow the preset `numpy`)",
        rounding="rint",
        e4m3_overflow="saturate",
        fp8_overflow="nonfinite",
        integer_rounding="trunc",
        wraps_integers=True,
        via_float32=_NARROW_FLOATS,
    ),
    "triton": Preset(
        source="Triton 3.9 on NVIDIA",
        rounding="rint",
        e4m3_overflow="saturate",
        fp8_overflow="saturate",
        tf32_rounding="trunc",
        integer_rounding="trunc",
        wraps_integers=True,
    ),
    "ascend": Preset(
        source="Ascend C, whose SatMode the kernel sets",
        rounding="rint",
        e4m3_overflow=None,
        fp8_overflow=None,
    ),
    "pypto": Preset(
        source="PyPTO's default cast mode",
        rounding="round",
        e4m3_overflow="nonfinite",
        fp8_overflow="nonfinite",
    ),
}


def parse_option(what: str, text: object, options: Collection[str]) -> str:
    """Return the option that `text` spells, or raise `BadValue`, calling the argument `what`."""
    name = canonical_name(str(text))
    if name == "hybrid" and options is ROUNDINGS:
        raise BadValue(
            f"the rounding {quote(text)} is stochastic, so it has no golden value; "
            f"choose one of {', '.join(ROUNDINGS)}"
        )
    if name not in options:
        raise BadValue(unknown(what, str(text), options))
    return name


def preset_named(name: str) -> Preset:
    return PRESETS[parse_option("preset", name, PRESETS)]


def resolve_convention(
    target: Format,
    rounding: str | None = None,
    overflow: str | None = None,
    preset: str | None = None,
    nan_to_zero: bool = False,
) -> Convention:
    """Return a cast's convention, from the arguments, then the preset, then the defaults."""
    stack = preset_named(preset) if preset else None
    if overflow is not None:
        overflow = parse_option("overflow rule", overflow, OVERFLOWS)

    if not target.has_nan:
        overflow = "saturate"  # The format has no value that is not finite.
    elif overflow is None:
        overflow = _default_overflow(target, stack)
    if rounding is None and stack:
        rounding = _preset_rounding(target, stack)

    return Convention(
        rounding=parse_option("rounding", rounding or "rint", ROUNDINGS),
        overflow=overflow,
        nan_to_zero=bool(nan_to_zero),
    )


def _preset_rounding(target: Format, stack: Preset) -> str:
    if target is TFLOAT32 and stack.tf32_rounding:
        return stack.tf32_rounding
    if not target.is_float and stack.integer_rounding:
        return stack.integer_rounding
    return stack.rounding


def _default_overflow(target: Format, stack: Preset | None) -> str | None:
    """Return the overflow rule if none is stated. Stacks disagree on FP8, so it needs a preset."""
    if target.bits > 8 or target is E8M0:
        return "nonfinite"
    if stack is None:
        return None
    return stack.e4m3_overflow if target is E4M3 else stack.fp8_overflow
