"""Cost models, and what it takes to add one: see docs/architecture.md."""

from tilewright.chips.fields import ChipField
from tilewright.core.kinds import BOOLEAN, INTEGER, REAL, SHAPE, Choice, ElementType
from tilewright.kernels.jit import formula
from tilewright.kernels.status import OK, StatusTable
from tilewright.kernels.steps import Steps, doublings, multiples
from tilewright.models.declaration import Input, Model, Output, Parameter
from tilewright.models.registry import register
from tilewright.models.tilings import Limit, Tilings

__all__ = [
    "BOOLEAN",
    "INTEGER",
    "OK",
    "REAL",
    "SHAPE",
    "ChipField",
    "Choice",
    "ElementType",
    "Input",
    "Limit",
    "Model",
    "Output",
    "Parameter",
    "StatusTable",
    "Steps",
    "Tilings",
    "doublings",
    "formula",
    "multiples",
    "register",
]
