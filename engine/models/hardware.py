"""Loads the chips that one run of a model uses."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tilewright.chips.chip import Chip, bundled_chips, find_chip, is_bundled, load_chip
from tilewright.chips.fields import DRAM_RATE, MEMORY, ChipField
from tilewright.core.kinds import Kind, Text
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import InputError, warn
from tilewright.models.declaration import Model
from tilewright.models.registry import all_models, known_chip_fields, load_entry_points

MAX_CHIPS = 1000
_REACHED_DRAM_RATE = "reached_dram_gb_per_s"
"""The constant of a fitted model that takes the place of the data sheet's bandwidth."""


def chip_for(model: Model, reference: str | os.PathLike[str] | None, folder: Path = Path()) -> Chip:
    """Load a chip, and check that it has every field that the model needs.

    `reference` is the name of a bundled chip, the path of a file, or None for the model's default.
    A relative path is looked for in `folder` first.
    """
    chip = open_chip(model.chip if reference is None else reference, folder)
    require_fields(chip, model.chip_fields, model.name)
    _warn_of_unread_changes(chip, model)
    if chip.validated and is_edited(chip, model):
        warn(
            f"{chip.path}: a constant differs from those that {model.name} was scored with, so "
            "its costs are not validated."
        )
    return as_seen_by(chip, model)


def open_chip(reference: str | os.PathLike[str], folder: Path = Path()) -> Chip:
    """Load a bundled chip by its name, or a chip file by its path."""
    path = find_chip(os.fspath(reference), folder)
    if not is_bundled(path):  # The file may have the fields of an installed package's model.
        load_entry_points()
    chip = load_chip(path, known_chip_fields())
    if chip.missing_base:
        if not supported_models(chip):
            raise InputError(chip.missing_base)
        warn(f"{chip.missing_base}. Nothing is inherited.")
    return chip


def _hardware_changes(chip: Chip) -> list[str]:
    """Return the changed constants that are neither a model's own nor the size of the memory."""
    fields = known_chip_fields()
    changed = [fields[name] for name in sorted(chip.changed) if name in fields]
    return [field.name for field in changed if not field.parts and field.name != MEMORY.name]


def _warn_of_unread_changes(chip: Chip, model: Model) -> None:
    """Name what a chip file changes in its base to no effect on a model."""
    if not chip.based_on:
        return
    read = {field.name for field in model.chip_fields}
    for each in model.parameters:
        if each.section and each.name in chip.constants and each.name not in read:
            warn(
                f"{chip.path} sets {each.name}, but {model.name} goes by the one in {each.section}."
            )
    unread = [name for name in _hardware_changes(chip) if name not in read]
    reached = f"{model.name}.{_REACHED_DRAM_RATE}"
    if _REACHED_DRAM_RATE in model.arguments and DRAM_RATE.name in chip.changed:
        unread = [name for name in unread if name != DRAM_RATE.name]
        if reached not in chip.changed:
            warn(f"{chip.path} changes {DRAM_RATE.name}, but {model.name} goes by {reached}.")
    if unread:
        warn(f"{chip.path} changes {', '.join(unread)}, which {model.name} does not read.")


def supported_models(chip: Chip) -> list[Model]:
    """Return the models for which the chip has every field."""
    return [model for model in all_models() if not chip.first_missing(model.chip_fields)]


def require_fields(chip: Chip, fields: Sequence[ChipField], model_name: str) -> None:
    """Raise `InputError` unless the chip has all of the fields that a model needs."""
    missing = chip.first_missing(fields)
    if missing is None:
        return
    fault = f"missing field {missing.name!r} ({missing.unit})"
    others = ", ".join(model.name for model in supported_models(chip))
    if not others:
        raise InputError(f"{chip.path}: {fault}, which the {model_name} model needs")
    message = f"the chip {chip.name} has no {model_name} model; its models are {others}"
    if not is_bundled(chip.path):
        raise InputError(f"{chip.path}: {message}. For {model_name}, add the {fault}")
    suitable = [name for name in bundled_chips() if not open_chip(name).first_missing(fields)]
    if suitable:
        message += f". For {model_name}, choose {' or '.join(suitable)}"
    raise InputError(message)


@functools.lru_cache(maxsize=256)
def as_seen_by(chip: Chip, model: Model) -> Chip:
    """Return the chip with `validated` as it applies to one model.

    A calibrated chip is validated only for a model that has a validated calibration, and only while
    that model's constants are those that were scored.
    """
    coverage = chip.calibrations.get(model.name)
    is_covered = coverage.validated if coverage else not chip.calibrations
    if is_covered and not is_edited(chip, model):
        return chip
    return replace(chip, validated=False)


@functools.lru_cache(maxsize=256)
def is_edited(chip: Chip, model: Model) -> bool:
    """Return whether the chip is no longer the one on which the model was scored."""
    is_read = any(field.name in chip.changed for field in model.chip_fields)
    if chip.inherits_verdict and (is_read or _hardware_changes(chip)):
        return True
    scored = scored_digest(chip, model)
    return scored is not None and scored != chip.digest(model.chip_fields)


def scored_digest(chip: Chip, model: Model) -> str | None:
    """Return the digest of the constants with which a model was scored, if it is known.

    A record without a digest is trusted if `calibrate` wrote it, which `based_on` shows. Otherwise
    the file is a copy of a bundled chip, which is recognised by the digest of its timings.
    """
    coverage = chip.calibrations.get(model.name)
    if coverage is None:
        return None
    if coverage.constants_sha256 or chip.based_on:
        return coverage.constants_sha256
    for name in bundled_chips():
        bundled = open_chip(name).calibrations.get(model.name)
        if bundled and bundled.sha256 == coverage.sha256:
            return bundled.constants_sha256
    return None


class Hardware:
    """The default chip of a run, and each chip that its `chip` column or axis has named so far."""

    def __init__(self, model: Model, default: Chip, folder: Path, is_chosen: bool = False) -> None:
        """`folder` is where to look for the chip files that the column or axis names.

        `is_chosen` says that the user named the default chip, and may not expect it to be replaced.
        """
        self._warns_of_other_chip = is_chosen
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
            chip = self.chips[label] = chip_for(self.model, label, self._folder)
            if self._warns_of_other_chip and chip.path.resolve() != self.default.path.resolve():
                self._warns_of_other_chip = False
                warn(f"Rows whose `chip` is {chip.name} use that, and not {self.default.name}.")
        return label

    @property
    def validated(self) -> bool:
        """Whether every chip has been checked against measurements."""
        return all(chip.validated for chip in (self.default, *self.chips.values()))

    def unread(self, names: Sequence[str]) -> list[str]:
        """Return those of a table's columns that the model does not read."""
        return [name for name in names if name not in self.kinds]

    def describe(self) -> dict[str, Any]:
        """Return what a dataset records of each chip, under "default" or "chip=LABEL"."""
        chips = {"default": self.default}
        for label in sorted(self.chips):
            chips[f"chip={label}"] = self.chips[label]
        return {
            key: {
                "name": chip.name,
                "validated": chip.validated,
                "sha256": chip.digest(self._identifying_fields(chip)),
                "constants": self.model.recorded_constants(chip),
            }
            for key, chip in chips.items()
        }

    def _identifying_fields(self, chip: Chip) -> list[ChipField]:
        """Return a chip's fields, without those that a release may add to it for other uses.

        Their digest decides whether an unfinished sweep can be resumed.
        """
        fields = known_chip_fields()
        others = {MEMORY.name, *(model.name for model in all_models() if model is not self.model)}
        return [fields[name] for name in chip.constants if name not in others]
