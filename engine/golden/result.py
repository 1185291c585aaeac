"""A golden: a case's inputs, what it must output, and how far a device may stray from that."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import notice
from tilewright.golden.tensors import Slot
from tilewright.kernels.numerics.intervals import interval_radii
from tilewright.numerics import codec
from tilewright.numerics.formats import Format
from tilewright.runtime.native import Native
from tilewright.tolerances.intervals import Interval

if TYPE_CHECKING:
    from tilewright.golden.program import Program

_radii = Native(interval_radii)


class Bounds(NamedTuple):
    """The least and the greatest value that pass, and the radius under the rigorous rule."""

    low: Array
    high: Array
    rigorous: Array | Callable[[], Array]
    """It may wait until it is saved, or a mismatch is to be proven."""

    def arrays(self) -> tuple[Array, Array, Array]:
        return self.low, self.high, self.rigorous() if callable(self.rigorous) else self.rigorous


def bounds_dtype(element: Format) -> np.dtype[Any]:
    return np.dtype(np.float32 if element.is_float and element.bits <= 32 else np.float64)


def radius(values: Array, low: Array, high: Array) -> Array:
    """From the golden value to the farther end: Inf if that is undecided."""
    radii = np.empty(values.shape, low.dtype)
    _radii(
        values.astype(low.dtype, copy=False).ravel(), low.ravel(), high.ravel(), radii.reshape(-1)
    )
    return radii


def bounds_of(values: Array, element: Format, judged: Interval, rigorous: Interval) -> Bounds:
    """The intervals' ends are values of the format."""
    with np.errstate(over="ignore"):
        spans = judged if rigorous is judged else (*judged, *rigorous)
        ends: list[Array] = [end.astype(bounds_dtype(element)) for end in spans]
    return Bounds(ends[0], ends[1], radius(values, ends[-2], ends[-1]))


class Expected(NamedTuple):
    slot: Slot
    values: Array
    bounds: Bounds | None = None
    """None where the values are exact."""

    @property
    def tolerance(self) -> Array:
        if self.bounds is None:
            return np.zeros(self.values.shape, bounds_dtype(self.slot.format))
        return radius(self.values, self.bounds.low, self.bounds.high)


class Given(NamedTuple):
    slot: Slot
    values: Array


@dataclass(frozen=True, repr=False)
class Golden:
    """Arrays have their tensors' own NumPy or ml_dtypes types."""

    given: Mapping[str, Given]
    expected: Mapping[str, Expected]
    about: Mapping[str, Any]
    """The manifest, less the tensors."""
    program: "Program | None" = None
    steps: Mapping[str, Expected] = field(default_factory=dict)
    """Intermediate values, in the order computed."""
    sources: Mapping[str, Array] = field(default_factory=dict)
    """What MX inputs were quantised from."""

    @cached_property
    def inputs(self) -> dict[str, Array]:
        return {n: codec.typed(g.values, g.slot.format) for n, g in self.given.items()}

    @cached_property
    def outputs(self) -> dict[str, Array]:
        return {n: codec.typed(e.values, e.slot.format) for n, e in self.expected.items()}

    @cached_property
    def intermediates(self) -> dict[str, Array]:
        return {n: codec.typed(e.values, e.slot.format) for n, e in self.steps.items()}

    @cached_property
    def tolerance(self) -> dict[str, Array]:
        """How far each element of each output may be from its golden value."""
        return {name: expected.tolerance for name, expected in self.expected.items()}

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the arrays, device-ready bytes, tolerances, the program and a manifest."""
        from tilewright.golden.folder import save

        save(self, folder, overwrite)

    def cautions(self) -> list[str]:
        """Why a pass against this golden would say little."""
        found = []
        for name, expected in self.expected.items():
            values, bounds = expected.values, expected.bounds
            shares = {"zero": values == 0, "not finite": ~np.isfinite(values)}
            if bounds:
                shares["undecided"] = np.isneginf(bounds.low) & np.isposinf(bounds.high)
            for what, mask in shares.items():
                if (share := np.count_nonzero(mask) / max(mask.size, 1)) > 0.5:
                    found.append(f"{share:.0%} of {name} is {what}, so a pass would say little.")
        return found

    def warn(self) -> "Golden":
        for caution in self.cautions():
            notice(caution)
        return self

    def __repr__(self) -> str:
        return f"<Golden of {', '.join(str(e.slot) for e in self.expected.values())}>"
