"""Work as bytes, between a client and its own workers. Nothing that a user stored passes here."""

import io
import pickle
from typing import Any

import cloudpickle
import pyarrow as pa


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, pa.Array):  # a slice would take its whole table along
            return pa.concat_arrays([value]).__reduce__()
        return super().reducer_override(value)


def packed(value: object) -> bytes:
    _Packer(file := io.BytesIO()).dump(value)
    return file.getvalue()


def unpacked(data: bytes) -> Any:
    return pickle.loads(data)
