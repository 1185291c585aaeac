"""How the design report writes sizes, shapes and tilings."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilewright.core.text_layout import cell
from tilewright.matmul.design import markdown as md
from tilewright.matmul.design.regions import Shape
from tilewright.models.matmul import MATMUL

_MAX_LISTED_VALUES = 12


def span_text(low: int, high: int) -> str:
    return f"{low:,}" if high == low else f"{low:,} to {high:,}"


def values_text(values: Sequence[int]) -> str:
    """Return a range as its ends and its step, and a list as its first few values."""
    if isinstance(values, range):
        span = span_text(values[0], values[-1])
        return f"{span} in steps of {values.step:,}" if values.step > 1 else span
    listed = ", ".join(map(str, values[:_MAX_LISTED_VALUES]))
    unlisted = len(values) - _MAX_LISTED_VALUES
    return f"{listed} and {unlisted:,} more" if unlisted > 0 else listed


def shape_text(shape: Shape) -> str:
    return " x ".join(f"{shape[axis]:,}" for axis in "mnk")


def tiling_text(tiling: Mapping[str, Any]) -> str:
    """Return a tiling as arguments of `explain`, without the fields that have their defaults."""
    # Some fields default to the value of another one, as core_m does to base_m.
    defaults = {field.name: tiling.get(field.like or "", field.default) for field in MATMUL.inputs}
    words = [f"{name}={cell(value)}" for name, value in tiling.items() if value != defaults[name]]
    return md.code(" ".join(words))
