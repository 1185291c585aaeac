"""Declares the bundled cost models, and exports the names needed to add a model of your own.

A model is one scalar formula and a `Model` that declares its inputs, hardware parameters and
outputs. `register` then makes it available by name. The module `declaration` describes every field.
"""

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
