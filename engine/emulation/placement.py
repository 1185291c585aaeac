"""Records which torch storages the emulated program takes to be on the host, and which on the GPU.

All of them are really on the host. A storage that was made where the emulation could not see it,
as a gradient is, has no record and is taken to be on the GPU.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

_IS_ON_HOST = "_tilewright_is_on_host"


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    """Yield the torch tensors among some values, and in those that are sequences of tensors."""
    for value in values:
        if _is_tensor(value):
            yield value
        elif isinstance(value, tuple | list) and value and _is_tensor(value[0]):
            yield from tensors_in(value)


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "untyped_storage")


def recorded_place(tensor: Any) -> bool | None:
    """Return True for the host, False for the GPU, or None if there is no record."""
    try:
        return storage_place(tensor.untyped_storage())
    except (AttributeError, RuntimeError):  # A NumPy array or a sparse tensor has no storage.
        return None


def is_on_host(tensor: Any) -> bool:
    return recorded_place(tensor) is True


def record_place(tensor: Any, is_host: bool) -> None:
    """Record the place of a tensor's storage, unless it has a record."""
    with contextlib.suppress(RuntimeError):
        record_storage_place(tensor.untyped_storage(), is_host)


def storage_place(storage: Any) -> bool | None:
    return getattr(storage, _IS_ON_HOST, None)


def record_storage_place(storage: Any, is_host: bool) -> None:
    vars(storage).setdefault(_IS_ON_HOST, is_host)
