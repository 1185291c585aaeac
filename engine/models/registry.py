"""Holds the bundled and registered models, which commands and functions look up by name."""

import copyreg
from typing import Any

from tilewright.chips.fields import MEMORY, ChipField
from tilewright.chips.programs import PROGRAM_COSTS
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.text import canonical_name
from tilewright.models.ascend_attention import ASCEND_ATTENTION
from tilewright.models.attention import ATTENTION
from tilewright.models.broadcast import BROADCAST
from tilewright.models.declaration import Model
from tilewright.models.gpu import GPU_ATTENTION, GPU_MATMUL
from tilewright.models.library import LIBRARY_ATTENTION, LIBRARY_MATMUL, LIBRARY_MLA, LIBRARY_MOE
from tilewright.models.matmul import MATMUL
from tilewright.models.softmax import SOFTMAX
from tilewright.models.tpu_matmul import TPU_MATMUL

_BUNDLED = (
    BROADCAST,
    SOFTMAX,
    ATTENTION,
    MATMUL,
    GPU_MATMUL,
    GPU_ATTENTION,
    TPU_MATMUL,
    ASCEND_ATTENTION,
    LIBRARY_MATMUL,
    LIBRARY_ATTENTION,
    LIBRARY_MLA,
    LIBRARY_MOE,
)
_MODELS = {model.name: model for model in _BUNDLED}
_PICKLE_PROTOCOL = 4


def register(model: Model) -> None:
    """Make a model available by name in this process.

    Args:
        model: The model's declaration. It replaces any model registered under the same name.

    Raises:
        InputError: A bundled model has that name.
    """
    name = canonical_name(model.name)
    if any(name == bundled.name for bundled in _BUNDLED):
        raise InputError(f"{name!r} is a bundled model; choose another name")
    _MODELS[name] = model


def all_models() -> list[Model]:
    """Return the bundled models, followed by the registered ones."""
    return list(_MODELS.values())


def find_model(name: str) -> Model:
    """Return the model with this name, or raise an error that suggests the nearest name."""
    model = _MODELS.get(canonical_name(str(name)))
    if model is None:
        raise BadValue(unknown("model", str(name), _MODELS))
    return model


def model_version(name: str) -> dict[str, str]:
    """Return the version of a model for a cluster's check, or nothing if it is not registered."""
    model = _MODELS.get(canonical_name(name))
    return {f"the {name} model": str(model.version)} if model else {}


def _reduce_model(model: Model) -> Any:
    """Pickle a registered model by its name, so that another process uses its own copy."""
    if _MODELS.get(canonical_name(model.name)) is model:
        return find_model, (model.name,)
    return model.__reduce_ex__(_PICKLE_PROTOCOL)


copyreg.pickle(Model, _reduce_model)


def known_chip_fields() -> dict[str, ChipField]:
    """Return every field that a chip file may hold, by name.

    If several models declare a field, the declaration of the earliest model is used.
    """
    fields = [field for model in reversed(all_models()) for field in model.chip_fields]
    return {field.name: field for field in (*fields, PROGRAM_COSTS, MEMORY)}
