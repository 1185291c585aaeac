"""Presents the matmuls of a tool's file as a table of cases for one model.

Whatever bears on the problem becomes a column that is either one of the model's inputs, or one that
`unmodelled` recognises. A column that is blank in every row is left out.
"""

import hashlib
import os
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from tilewright.core.dtypes import DTYPES_BY_NAME
from tilewright.core.kinds import MEASUREMENT
from tilewright.core.literals import BadValue
from tilewright.core.validation_gate import MICROSECONDS
from tilewright.datasets.errors import InputError, warn
from tilewright.datasets.tables.table import FileTable, TableChunk
from tilewright.models.declaration import Model
from tilewright.models.tool_files.gemm import Features, Gemm, Tiling
from tilewright.models.tool_files.reading import TIME, ToolFile
from tilewright.models.unmodelled import tiling_synonyms

_ASSUMED_DTYPE = "bfloat16"
_Columns = dict[str, Sequence[Any]]


class ToolTable(FileTable):
    """A tool's file as a table. `wanted` names the inputs that the table may supply."""

    def __init__(self, contents: ToolFile, model: Model, wanted: Collection[str]) -> None:
        super().__init__(contents.file.path)
        self._format = contents.format
        self._model = model
        gemms = contents.gemms
        lines = [gemm.line for gemm in gemms]
        columns: _Columns = {
            "line": lines,
            **_problem_columns(gemms, model),
            **_tiling_columns(gemms, model, wanted),
            "kernel": [gemm.kernel for gemm in gemms],
            "device": [gemm.device for gemm in gemms],
        }
        arrays = {
            name: pa.array(values)
            for name, values in columns.items()
            if any(value is not None for value in values)
        }
        if "dtype" not in arrays and "dtype" in model.required and "dtype" in wanted:
            warn(f"{self.label} gives no dtype, so it is taken as {_ASSUMED_DTYPE}.")
            arrays["dtype"] = pa.array([_ASSUMED_DTYPE] * len(gemms))
        if any(gemm.time for gemm in gemms):
            arrays[TIME] = pa.array(_microseconds(contents), pa.float64())
        self._chunk = TableChunk(pa.RecordBatch.from_pydict(arrays), np.array(lines))
        self.schema = self._chunk.data.schema
        self.rows = len(gemms)

    def chunks(self) -> Iterator[TableChunk]:
        yield self._chunk

    def digest(self) -> str:
        digest = super().digest()
        if self._format.reads_file_name:
            return hashlib.sha256(os.fsencode(self.path.name) + digest.encode()).hexdigest()
        return digest

    def require(self, inputs: Collection[str]) -> None:
        """Raise `InputError` unless the file gives all of these inputs."""
        self._require(inputs, "use `best`, or make it the `problems` of a spec that adds the rest")

    def require_timings(self) -> None:
        """Raise `InputError` unless the file gives times, and all that the model needs for them."""
        if TIME not in self.schema.names:
            raise InputError(f"{self.label}: this is {self._format.name}, and it has no times")
        self._require(
            self._model.required, "`best` shows each time beside the best tiling of its problem"
        )

    def _require(self, inputs: Collection[str], remedy: str) -> None:
        if missing := [name for name in inputs if name not in self.schema.names]:
            raise InputError(
                f"{self.label}: this is {self._format.name}, and it has no {', '.join(missing)}, "
                f"which {self._model.name} needs; {remedy}"
            )


def _problem_columns(gemms: list[Gemm], model: Model) -> _Columns:
    columns: _Columns = {
        "m": [gemm.m for gemm in gemms],
        "n": [gemm.n for gemm in gemms],
        "k": [gemm.k for gemm in gemms],
        "batch": [gemm.batch for gemm in gemms],
        "dtype": [gemm.a.dtype for gemm in gemms],
        "b_dtype": [None if gemm.b.dtype == gemm.a.dtype else gemm.b.dtype for gemm in gemms],
    }
    out_dtypes = [gemm.out_dtype for gemm in gemms]
    if "out_bytes" in model.settable:
        columns["out_bytes"] = [name and DTYPES_BY_NAME[name].bits // 8 for name in out_dtypes]
    else:
        columns["out_dtype"] = out_dtypes
    columns |= {
        "trans_a": [gemm.a.is_transposed for gemm in gemms],
        "trans_b": [gemm.b.is_transposed for gemm in gemms],
        "a_layout": [gemm.a.layout for gemm in gemms],
        "b_layout": [gemm.b.layout for gemm in gemms],
    }
    return columns | _by_field(Features._fields, [gemm.features for gemm in gemms])


def _tiling_columns(gemms: list[Gemm], model: Model, wanted: Collection[str]) -> _Columns:
    """Return the file's tilings, under the model's own names where it has them.

    A column gains the suffix `_input`, and so only passes through, if a search or a spec replaces
    its values.
    """
    own_names = tiling_synonyms(model, Tiling._fields)
    is_searched = bool(model.tilings) and set(model.tiling_fields).isdisjoint(wanted)
    columns = {}
    for field, values in _by_field(Tiling._fields, [gemm.tiling for gemm in gemms]).items():
        name = own_names.get(field, field)
        is_replaced = name not in wanted and (is_searched or name in model.settable)
        columns[f"{name}_input" if is_replaced else name] = values
    return columns


def _by_field(fields: Sequence[str], records: Sequence[tuple[Any, ...]]) -> _Columns:
    return {name: [record[place] for record in records] for place, name in enumerate(fields)}


def _microseconds(contents: ToolFile) -> list[float | None]:
    """Return each row's time. Tools write 0, -1 or infinity for a kernel that they did not time."""
    gemms = contents.gemms
    texts = pa.array([gemm.time for gemm in gemms], pa.string())
    try:
        times = MEASUREMENT.read(texts).to_pylist()
    except BadValue as error:
        raise contents.file.error(gemms[error.index].line, f"the time {error}") from None
    # Decimal arithmetic makes 0.0123 ms exactly 12.3 us.
    return [
        float(Decimal(repr(time)) * Decimal(repr(MICROSECONDS[gemm.time_unit])))
        if time is not None and time > 0
        else None
        for gemm, time in zip(gemms, times, strict=True)
    ]
