"""Finds the chip on which a program is costed."""

import os

from tilewright.chips.chip import Chip
from tilewright.chips.microapi import VECTOR_CORE_FIELDS
from tilewright.chips.programs import PROGRAM_COSTS
from tilewright.datasets.errors import InputError, quote
from tilewright.models.hardware import chip_for
from tilewright.models.matmul import MATMUL

_VECTOR_CORES_PER_CUBE_CORE = 2


def program_chip(reference: str | os.PathLike[str] | None, cores: int = 1) -> Chip:
    """Return the chip that `reference` names, or by default the matmul model's.

    It must have the tables that price a program, and at least `cores` vector cores.
    """
    chip = chip_for(MATMUL, reference)
    chip.require([*VECTOR_CORE_FIELDS, PROGRAM_COSTS], "program cost")
    max_cores = _VECTOR_CORES_PER_CUBE_CORE * chip["cores"]
    if not hasattr(cores, "__index__") or not 1 <= cores <= max_cores:
        raise InputError(f"cores must be from 1 to {max_cores} on {chip.name}, not {quote(cores)}")
    return chip
