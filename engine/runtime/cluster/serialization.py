"""Pickles the work that a client sends to its own workers.

Unpickling can run arbitrary code, so no file that a user has stored is ever read through here.
"""

import io
import pickle
from typing import Any

import cloudpickle
import pyarrow as pa


class _TaskPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler that copies an Arrow array first, since a slice would take its whole buffer."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, pa.Array):
            return pa.concat_arrays([value]).__reduce__()
        return super().reducer_override(value)


def serialize(value: object) -> bytes:
    buffer = io.BytesIO()
    _TaskPickler(buffer).dump(value)
    return buffer.getvalue()


def deserialize(data: bytes) -> Any:
    return pickle.loads(data)
