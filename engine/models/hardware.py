"""The chips that one run of a model uses."""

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
    """A chip that has all that the model needs. None stands for the model's own."""
    path = find_chip(model.chip if reference is None else os.fspath(reference), folder)
    chip = load_chip(path, known_chip_fields())
    chip.require(model.chip_fields, model.name)
    return as_seen_by(chip, model.name)


class Hardware:
    """A default chip, and each chip that a `chip` column or axis has named so far."""

    def __init__(self, model: Model, default: Chip, folder: Path) -> None:
        """Chip files that the column or axis names are looked for in `folder`."""
        self.model, self.default, self._folder = model, default, folder
        self.chips: dict[str, Chip] = {}
        self.kinds: dict[str, Kind] = {name: column.kind for name, column in model.settable.items()}
        """The kind of each column that means something to the model."""
        self.kinds["chip"] = Text(self.add)
        self.problem_kinds = {n: k for n, k in self.kinds.items() if n not in model.tiling_fields}

    def add(self, reference: str) -> str:
        """Load a chip, and return the label that stands for it in results."""
        label = reference.lower() if reference.lower() in bundled_chips() else reference
        if label not in self.chips:
            if len(self.chips) == MAX_CHIPS:
                raise BadValue(f"more than the limit of {MAX_CHIPS:,} different chips")
            self.chips[label] = chip_for(self.model, label, self._folder)
        return label

    @property
    def validated(self) -> bool:
        return all(chip.validated for chip in (self.default, *self.chips.values()))

    def describe(self) -> dict[str, Any]:
        """What a dataset records: `default`, then the others by their labels."""
        chips = {"default": self.default} | {f"chip={k}": v for k, v in sorted(self.chips.items())}
        return {
            label: {
                "name": chip.name,
                "validated": chip.validated,
                "sha256": chip.digest(),
                "constants": self.model.recorded_constants(chip),
            }
            for label, chip in chips.items()
        }
