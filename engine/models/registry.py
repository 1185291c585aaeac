"""The models that commands and functions can name."""

from tilewright.chips.fields import ChipField
from tilewright.chips.programs import PROGRAM_COSTS
from tilewright.datasets.errors import InputError, unknown
from tilewright.datasets.text import canonical_name
from tilewright.models.attention import ATTENTION
from tilewright.models.broadcast import BROADCAST
from tilewright.models.declaration import Model
from tilewright.models.gpu import GPU_ATTENTION, GPU_MATMUL
from tilewright.models.matmul import MATMUL
from tilewright.models.softmax import SOFTMAX
from tilewright.values.literals import BadValue

_BUNDLED = (BROADCAST, SOFTMAX, ATTENTION, MATMUL, GPU_MATMUL, GPU_ATTENTION)
_MODELS = {model.name: model for model in _BUNDLED}


def register(model: Model) -> None:
    """Make a model available by name in this process, in place of an earlier one of yours."""
    name = canonical_name(model.name)
    if any(name == bundled.name for bundled in _BUNDLED):
        raise InputError(f"{name!r} is a bundled model; choose another name")
    _MODELS[name] = model


def all_models() -> list[Model]:
    return list(_MODELS.values())


def find_model(name: str) -> Model:
    model = _MODELS.get(canonical_name(str(name)))
    if model is None:
        raise BadValue(unknown("model", str(name), _MODELS))
    return model


def known_chip_fields() -> dict[str, ChipField]:
    fields = [field for model in reversed(all_models()) for field in model.chip_fields]
    return {field.name: field for field in (*fields, PROGRAM_COSTS)}
