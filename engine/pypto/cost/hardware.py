"""Finds the chip on which a program is costed."""

import os
from dataclasses import replace

from tilewright.chips.chip import Chip
from tilewright.chips.microapi import VECTOR_CORE_FIELDS
from tilewright.chips.programs import PROGRAM_COSTS, VECTOR_CORES_PER_CUBE_CORE
from tilewright.datasets.errors import InputError, quote
from tilewright.models.hardware import open_chip, require_fields
from tilewright.models.matmul import MATMUL


def program_chip(reference: str | os.PathLike[str] | None, cores: int = 1) -> Chip:
    """Return the chip that `reference` names, or by default the matmul model's.

    It must have the tables that price a program, and at least `cores` vector cores.
    """
    chip = open_chip(MATMUL.chip if reference is None else reference)
    require_fields(chip, [*MATMUL.chip_fields, *VECTOR_CORE_FIELDS, PROGRAM_COSTS], "program cost")
    # A calibration scores one cost model, and says nothing of programs.
    if chip.calibrations or (chip.inherits_verdict and chip.changed):
        chip = replace(chip, validated=False)
    max_cores = VECTOR_CORES_PER_CUBE_CORE * chip["cores"]
    if not hasattr(cores, "__index__") or not 1 <= cores <= max_cores:
        raise InputError(f"cores must be from 1 to {max_cores} on {chip.name}, not {quote(cores)}")
    return chip
