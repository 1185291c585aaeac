"""Holds the bundled and registered models, which commands and functions look up by name."""

import copyreg
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from tilewright.chips.fields import MEMORY, ChipField
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import InputError, unknown, warn
from tilewright.datasets.text import PathLike, canonical_name
from tilewright.models.ascend_attention import ASCEND_ATTENTION
from tilewright.models.attention import ATTENTION
from tilewright.models.broadcast import BROADCAST
from tilewright.models.declaration import Model
from tilewright.models.gpu import GPU_ATTENTION, GPU_MATMUL
from tilewright.models.library import LIBRARY_ATTENTION, LIBRARY_MATMUL, LIBRARY_MLA, LIBRARY_MOE
from tilewright.models.matmul import MATMUL
from tilewright.models.plugins import Plugin, installed_models, read_plugin, run_plugin
from tilewright.models.softmax import SOFTMAX
from tilewright.models.tiled_broadcast import TILED_BROADCAST
from tilewright.models.tpu_matmul import TPU_MATMUL
from tilewright.runtime.fingerprint import code_digest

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
    TILED_BROADCAST,
)
_MODELS = {model.name: model for model in _BUNDLED}
_PLUGINS: dict[Model, Plugin] = {}
"""The file of each plugin's model. A Dask worker keeps its clients' models only here,
so that one client's plugin cannot stand in for another's model."""
_LOADING = threading.RLock()
"""The threads of a Dask worker may all ask for a plugin's model at once."""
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


def load_plugin(path: PathLike) -> None:
    """Run a plugin file, and register the models that it declares."""
    plugin = read_plugin(path)
    for name, model in _plugin_models(plugin).items():
        earlier = _PLUGINS.get(_MODELS[name]) if name in _MODELS else None
        if earlier and earlier.path != plugin.path:
            warn(f"The model {name} of {plugin.path} replaces that of {earlier.path}.")
        _MODELS[name] = model
        _PLUGINS[model] = plugin._replace(digest=_code_digest(model))


def _plugin_models(plugin: Plugin) -> dict[str, Model]:
    """Run a plugin, and return the models that it holds or registers. None stays registered."""
    with _LOADING:
        load_entry_points()
        before = dict(_MODELS)
        try:
            for model in run_plugin(plugin):
                if model not in before.values():  # A plugin may import a model to build on it.
                    register(model)
            added = {name: each for name, each in _MODELS.items() if each is not before.get(name)}
        finally:
            _MODELS.update(before)
            for name in _MODELS.keys() - before.keys():
                del _MODELS[name]
    if not added:
        raise InputError(f"{plugin.path}: the plugin declares no tilewright.models.Model")
    return added


def plugin_digest(model: Model) -> str | None:
    """Return the digest of a model's code, if it came from a plugin."""
    return _PLUGINS[model].digest if model in _PLUGINS else None


def _code_digest(model: Model) -> str:
    searching = model.tilings.functions if model.tilings else []
    return code_digest(model.formula, *model.stages.values(), *searching)


def load_entry_points() -> None:
    """Register the models of installed packages.

    Looking for them adds a tenth to a short run, so it waits for something that may need them.
    """
    with _LOADING:
        _load_entry_points_once()


@cache
def _load_entry_points_once() -> None:
    for origin, model in installed_models():
        if _MODELS.setdefault(canonical_name(model.name), model) is not model:
            warn(f"The model {model.name} of {origin} is left out, because its name is taken.")


def all_models() -> list[Model]:
    """Return the bundled models, followed by those that have been registered so far."""
    return list(_MODELS.values())


def _lookup(name: str) -> Model | None:
    if canonical_name(name) not in _MODELS:
        load_entry_points()
    return _MODELS.get(canonical_name(name))


def find_model(name: str) -> Model:
    """Return the model with this name, or raise an error that suggests the nearest name."""
    model = _lookup(str(name))
    if model is None:
        message = unknown("model", str(name), _MODELS)
        raise BadValue(f"{message} A model of your own needs --plugin FILE.py.")
    return model


def version_source(model: Model) -> Callable[[], dict[str, str]]:
    """Return the function by which each process of a cluster reports its version of a model."""
    return partial(_model_version, model.name, _PLUGINS.get(model))


def _model_version(name: str, plugin: Plugin | None) -> dict[str, str]:
    model = _model_in_this_process(name, plugin)
    if model is None:
        return {}
    code = {f"the {name} model's code": _code_digest(model)} if plugin else {}
    return {f"the {name} model": str(model.version), **code}


def _model_in_this_process(name: str, plugin: Plugin | None) -> Model | None:
    if plugin is None:
        return _lookup(name)
    with _LOADING:
        for model, origin in reversed(_PLUGINS.items()):
            if origin == plugin and model.name == name:
                return model
        sent = _plugin_models(plugin)[canonical_name(name)]
        _PLUGINS[sent] = plugin._replace(digest=_code_digest(sent))
        return sent


def _reduce_model(model: Model) -> Any:
    """Pickle a registered model by its name, so that another process uses its own copy."""
    if model in _PLUGINS:
        return _model_in_this_process, (model.name, _PLUGINS[model])
    if _MODELS.get(canonical_name(model.name)) is model:
        return find_model, (model.name,)
    return model.__reduce_ex__(_PICKLE_PROTOCOL)


copyreg.pickle(Model, _reduce_model)


def known_chip_fields() -> dict[str, ChipField]:
    """Return every field that a chip file may hold, by name.

    If several models declare a field, the declaration of the earliest model is used.
    """
    models = [*all_models(), *_PLUGINS]
    fields = [field for model in reversed(models) for field in model.chip_fields]
    return {field.name: field for field in (MEMORY, *fields)}
