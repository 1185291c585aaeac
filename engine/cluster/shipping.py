"""Work as bytes, between a client and its own workers. Nothing that a user stored passes here."""

import io
import pickle
from typing import Any

import cloudpickle
import pyarrow as pa

from tilewright.models.registry import all_models
from tilewright.numerics.formats import BOOL, FORMATS
from tilewright.values.kinds import BOOLEAN, INTEGER, REAL, SHAPE


def _singletons() -> dict[str, object]:
    """What the code tells apart by identity. Each travels as its name."""
    kinds, formats = (BOOLEAN, INTEGER, REAL, SHAPE), (BOOL, *FORMATS.values())
    groups: dict[str, Any] = {"model": all_models(), "kind": kinds, "format": formats}
    return {f"{group} {each.name}": each for group, members in groups.items() for each in members}


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._names = {id(each): name for name, each in _singletons().items()}

    def persistent_id(self, value: object) -> str | None:
        return self._names.get(id(value))

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, pa.Array):  # a slice would take its whole table along
            return pa.concat_arrays([value]).__reduce__()
        return super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, name: str) -> object:
        return _singletons()[name]


def packed(value: object) -> bytes:
    _Packer(file := io.BytesIO()).dump(value)
    return file.getvalue()


def unpacked(data: bytes) -> Any:
    return _Unpacker(io.BytesIO(data)).load()
