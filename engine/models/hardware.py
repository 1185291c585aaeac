"""Loads the chips that one run of a model uses."""

import os
from pathlib import Path
from typing import Any

from tilewright.chips.chip import Chip, as_seen_by, bundled_chips, find_chip, load_chip
from tilewright.core.kinds import Kind, Text
from tilewright.core.literals import BadValue
from tilewright.models.declaration import Model
from tilewright.models.registry import known_chip_fields

MAX_CHIPS = 1000


def chip_for(model: Model, reference: str | os.PathLike[str] | None, folder: Path = Path()) -> Chip:
    """Load a chip, and check that it has every field that the model needs.

    `reference` is the name of a bundled chip, the path of a file, or None for the model's default.
    A relative path is looked for in `folder` first.
    """
    path = find_chip(model.chip if reference is None else os.fspath(reference), folder)
    chip = load_chip(path, known_chip_fields())
    chip.require(model.chip_fields, model.name)
    return as_seen_by(chip, model.name)


class Hardware:
    """The default chip of a run, and each chip that its `chip` column or axis has named so far."""

    def __init__(self, model: Model, default: Chip, folder: Path) -> None:
        """`folder` is where to look for the chip files that the column or axis names."""
        self.model = model
        self.default = default
        self._folder = folder
        self.chips: dict[str, Chip] = {}
        """The chips that the column or axis has named, by their labels."""
        self.kinds: dict[str, Kind] = {name: column.kind for name, column in model.settable.items()}
        """The kind of each column that the model reads. Reading `chip` loads the chips it names."""
        self.kinds["chip"] = Text(self.add)
        self.problem_kinds = {
            name: kind for name, kind in self.kinds.items() if name not in model.tiling_fields
        }
        """The same as `kinds`, without the tiling fields."""

    def add(self, reference: str) -> str:
        """Load a chip, and return the label that stands for it in results."""
        label = reference.lower() if reference.lower() in bundled_chips() else reference
        if label not in self.chips:
            if len(self.chips) == MAX_CHIPS:
                raise BadValue(
                    f"the run names more than the limit of {MAX_CHIPS:,} different chips"
                )
            self.chips[label] = chip_for(self.model, label, self._folder)
        return label

    @property
    def validated(self) -> bool:
        """Whether every chip has been checked against measurements."""
        return all(chip.validated for chip in (self.default, *self.chips.values()))

    def describe(self) -> dict[str, Any]:
        """Return what a dataset records of each chip, under "default" or "chip=LABEL"."""
        chips = {"default": self.default}
        for label in sorted(self.chips):
            chips[f"chip={label}"] = self.chips[label]
        return {
            key: {
                "name": chip.name,
                "validated": chip.validated,
                "sha256": chip.digest(),
                "constants": self.model.recorded_constants(chip),
            }
            for key, chip in chips.items()
        }
