"""Public names that are imported on first use, since numba, polars and pyarrow load slowly."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_names(
    package: str, names_by_module: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Return the `__getattr__` and `__dir__` functions of a package.

    `names_by_module` maps a module's path below `tilewright` to the names that it supplies,
    separated by spaces. The names under the empty path are sub-packages of `tilewright`.
    """
    module_by_name = {
        name: module for module, names in names_by_module.items() for name in names.split()
    }

    def import_name(name: str) -> Any:
        if name not in module_by_name:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = module_by_name[name]
        if module:
            value = getattr(import_module(f"tilewright.{module}"), name)
        else:
            value = import_module(f"tilewright.{name}")
        setattr(sys.modules[package], name, value)  # Later lookups then find it directly.
        return value

    def list_names() -> list[str]:
        return sorted(module_by_name)

    return import_name, list_names
