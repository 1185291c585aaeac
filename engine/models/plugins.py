"""Runs the code that declares users' own models: a `--plugin` file, or a package's entry point.

Nothing that a spec, a chip file or a dataset says ever leads here.
"""

import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from tilewright.datasets.errors import InputError, first_line, quote, reading, warn
from tilewright.datasets.text import PathLike, require_file, user_path
from tilewright.models.declaration import Model

ENTRY_POINT_GROUP = "tilewright.models"
MAX_PLUGIN_BYTES = 1 << 24
_neighbours_imported: dict[str, list[str]] = {}
"""For each plugin's path, the modules of its own folder that its last run imported."""


class Plugin(NamedTuple):
    """A plugin file. It carries its source, so that a Dask worker needs no copy of the file."""

    path: str
    source: bytes
    digest: str = ""
    """The digest of a model's code, which also covers what the plugin imports and reads."""


def read_plugin(reference: PathLike) -> Plugin:
    path = user_path(reference)
    require_file(path)
    if path.suffix.lower() != ".py":
        raise InputError(f"--plugin: {path} must be a Python file, whose name ends in .py")
    with reading(path):
        size = path.stat().st_size
        if size > MAX_PLUGIN_BYTES:
            raise InputError(
                f"{path}: the file has {size:,} bytes; the limit is {MAX_PLUGIN_BYTES:,}"
            )
        return Plugin(str(path.resolve()), path.read_bytes())


def run_plugin(plugin: Plugin) -> list[Model]:
    """Run a plugin as a module, and return the models that its top-level names hold."""
    path = Path(plugin.path)
    module = ModuleType("tilewright_plugin_" + re.sub(r"\W", "_", path.stem))
    module.__file__ = plugin.path
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # The plugin may import the files beside it.
    for name in _neighbours_imported.pop(plugin.path, ()):  # They may have been edited since.
        sys.modules.pop(name, None)
    already_imported = set(sys.modules)
    try:
        exec(compile(plugin.source, plugin.path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{_location(plugin, error)}: {_reason(error)}") from error
    finally:
        _neighbours_imported[plugin.path] = [
            name
            for name in sys.modules.keys() - already_imported
            if Path(getattr(sys.modules[name], "__file__", None) or "/").parent == path.parent
        ]
    return _models_in(module)


def _location(plugin: Plugin, error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == plugin.path]
    if isinstance(error, SyntaxError) and error.filename == plugin.path:
        lines = [error.lineno]
    return f"{plugin.path}, line {lines[-1]}" if lines else plugin.path


def _reason(error: BaseException) -> str:
    return f"{type(error).__name__}: {first_line(error)}"


def _models_in(value: object) -> list[Model]:
    """Return the models of a module, of a list, or of what a function returns."""
    if isinstance(value, Model):
        return [value]
    if callable(value):
        return _models_in(value())
    if isinstance(value, ModuleType):
        value = vars(value).values()
    return (
        [each for each in value if isinstance(each, Model)] if isinstance(value, Iterable) else []
    )


def installed_models() -> Iterator[tuple[str, Model]]:
    """Yield each model of the installed packages, after the name of its entry point.

    A package that fails to load gets a notice, so that it does not stop the other models working.
    """
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            target = entry_point.load()
            models = _models_in(target)
            if not (models or callable(target) or isinstance(target, ModuleType)):
                raise TypeError(f"{quote(target)} is not a Model")
        except Exception as error:
            warn(f"The entry point {entry_point.value} is left out: {_reason(error)}")
        else:
            yield from ((entry_point.value, model) for model in models)
