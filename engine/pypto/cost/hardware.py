"""The chip that programs are costed on."""

import os

from tilewright.chips.chip import Chip
from tilewright.chips.microapi import VECTOR_CORE_FIELDS
from tilewright.chips.programs import PROGRAM_COSTS
from tilewright.datasets.errors import InputError, quote
from tilewright.models.hardware import chip_for
from tilewright.models.matmul import MATMUL


def program_chip(reference: str | os.PathLike[str] | None, cores: int = 1) -> Chip:
    chip = chip_for(MATMUL, reference)
    chip.require([*VECTOR_CORE_FIELDS, PROGRAM_COSTS], "program cost")
    if not hasattr(cores, "__index__") or not 1 <= cores <= 2 * chip["cores"]:
        raise InputError(f"cores must be from 1 to {2 * chip['cores']}, not {quote(cores)}")
    return chip
