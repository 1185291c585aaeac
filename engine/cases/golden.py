"""A golden: a case's inputs, what it must output, and how far a device may stray from that."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from tilewright.cases.data import GoldenData
from tilewright.cases.expected import Expected
from tilewright.cases.folder import owned_files, write_golden
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import warn
from tilewright.datasets.staging import new_folder
from tilewright.datasets.text import user_path
from tilewright.numerics import codec


class FaultHypothesis(NamedTuple):
    """What some rows of an output would be, had the device made one particular mistake."""

    cause: str
    expected: Expected


class GoldenProgram(Protocol):
    """What a golden needs from the program that it was computed from."""

    kind: str

    def files(self, golden: "Golden") -> dict[str, str]: ...

    def fault_hypotheses(
        self, golden: "Golden", name: str, rows: Array
    ) -> Iterator[FaultHypothesis]: ...


@dataclass(frozen=True, repr=False)
class Golden(GoldenData):
    """A program's inputs, its outputs and their tolerances. It can be pickled.

    Each array has its tensor's own NumPy or ml_dtypes type.
    """

    program: GoldenProgram = field(kw_only=True)

    @cached_property
    def inputs(self) -> dict[str, Array]:
        return {n: codec.typed(g.values, g.spec.format) for n, g in self.given.items()}

    @cached_property
    def outputs(self) -> dict[str, Array]:
        return {n: codec.typed(e.values, e.spec.format) for n, e in self.expected.items()}

    @cached_property
    def intermediates(self) -> dict[str, Array]:
        return {n: codec.typed(e.values, e.spec.format) for n, e in self.steps.items()}

    @cached_property
    def tolerance(self) -> dict[str, Array]:
        """How far each element of each output may be from its golden value."""
        return {name: expected.tolerance for name, expected in self.expected.items()}

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the arrays, device-ready bytes, tolerances, the program and a manifest."""
        with new_folder(user_path(folder), overwrite, owned_files) as staged:
            self.write_into(staged)

    def write_into(self, folder: Path) -> dict[str, Any]:
        """Write every file into a folder that exists, and return the manifest."""
        return write_golden(self, self.program.kind, self.program.files(self), folder)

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
            warn(caution)
        return self

    def __repr__(self) -> str:
        return f"<Golden of {', '.join(str(e.spec) for e in self.expected.values())}>"
