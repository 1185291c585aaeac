"""Recognises a tool's file, collects its matmuls, and reports the rows that are left out."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.core.text_layout import plural
from tilewright.datasets.errors import InputError, quote, reading, warn
from tilewright.datasets.tables.header import find_header
from tilewright.datasets.text import canonical_name, open_text
from tilewright.models.declaration import Model
from tilewright.models.tool_files.cutlass import CUTLASS
from tilewright.models.tool_files.gemm import Gemm, Skipped, ToolFormat
from tilewright.models.tool_files.hipblaslt import HIPBLASLT
from tilewright.models.tool_files.msprof import MSPROF
from tilewright.models.tool_files.text import TextFile
from tilewright.models.tool_files.tunable_op import TUNABLE_OP
from tilewright.models.tool_files.vllm import VLLM
from tilewright.models.unmodelled import is_matmul

MAX_BYTES = 1 << 30
MAX_MATMULS = 1_000_000
TIME = "time_us"
"""The column in which a table gives the measured times."""

_FORMATS = (VLLM, HIPBLASLT, CUTLASS, MSPROF, TUNABLE_OP)
_MAX_LISTED_DETAILS = 5
_MAX_DETAIL_CHARACTERS = 40


class ToolFile(NamedTuple):
    """The matmuls of one file, of which there is at least one."""

    file: TextFile
    format: ToolFormat
    gemms: list[Gemm]


@dataclass
class _RowCount:
    """The rows that one notice is about."""

    first_line: int
    details: Counter[str] = field(default_factory=Counter)

    def describe(self, phrase: str = "") -> str:
        """Return a text such as `3 rows of other operations (2 Add, 1 Cast; from line 2)`."""
        # A user wants most to hear of the operations that look like the ones that are kept.
        ranked = sorted(
            self.details.most_common(), key=lambda each: "matmul" not in each[0].lower()
        )
        counts = [f"{count:,} {name[:_MAX_DETAIL_CHARACTERS]}" for name, count in ranked if name]
        if len(counts) > _MAX_LISTED_DETAILS:
            counts[_MAX_LISTED_DETAILS:] = ["..."]
        total = self.details.total()
        place = f"line {self.first_line}" if total == 1 else f"from line {self.first_line}"
        aside = f"{', '.join(counts)}; {place}" if counts else place
        return " ".join(filter(None, [plural(total, "row"), phrase, f"({aside})"]))


def read_tool_file(file: TextFile, model: Model, mentioned: Collection[str]) -> ToolFile | None:
    """Return a file's matmuls, or None if it is to be read as a plain table.

    `mentioned` has the names that a spec computes with.
    """
    tool = next((each for each in _FORMATS if each.matches(file)), None)
    if tool is None or _is_adapted(file, tool, model, mentioned):
        return None
    if not is_matmul(model):
        raise InputError(
            f"{file.path}: {tool.name} gives matmuls, but {model.name} does not take m, n and k"
        )
    with reading(file.path):
        size = file.path.stat().st_size
    if size > MAX_BYTES:
        raise InputError(
            f"{file.path} has {size:,} bytes, but the limit for {tool.name} is {MAX_BYTES:,}"
        )
    gemms = _collect(file, tool)
    _warn_of_devices(file, gemms, model)
    return ToolFile(file, tool, gemms)


def _is_adapted(file: TextFile, tool: ToolFormat, model: Model, mentioned: Collection[str]) -> bool:
    """Return whether someone has made the file a plain table, by adding a model's own columns."""
    names = [*model.required, *mentioned]
    if tool.own_columns and is_matmul(model):
        names = [name for name in (*model.required, "dtype", TIME) if name not in tool.own_columns]
    with open_text(file.path, file.encoding) as stream:
        header = find_header(stream, str(file.path), names)
    return not set(map(canonical_name, names)).isdisjoint(map(canonical_name, header.names))


def _warn_of_devices(file: TextFile, gemms: list[Gemm], model: Model) -> None:
    """Say that the device which a file names does not choose the chip."""
    others = (
        each.device for each in gemms if each.device and model.chip not in each.device.lower()
    )
    if device := next(others, None):
        warn(
            f"{file.path} is for the device {quote(device)}, but the costs are for the chip that "
            f"you name (default: {model.chip})."
        )


def _collect(file: TextFile, tool: ToolFormat) -> list[Gemm]:
    gemms: list[Gemm] = []
    left_out: dict[str, _RowCount] = {}
    remarks: dict[str, _RowCount] = {}
    for row in tool.read(file):
        if isinstance(row, Skipped):
            left_out.setdefault(row.reason, _RowCount(row.line)).details[row.detail] += 1
            continue
        if len(gemms) == MAX_MATMULS:
            raise file.error(row.line, f"the file is over the limit of {MAX_MATMULS:,} matmuls")
        gemms.append(row)
        for remark in row.remarks:
            remarks.setdefault(remark, _RowCount(row.line)).details[""] += 1

    omissions = [rows.describe(reason) for reason, rows in left_out.items()]
    if not gemms:
        only = f", only {' and '.join(omissions)}" if omissions else ""
        raise InputError(f"{file.path}: this is {tool.name}, but it has no matmul to cost{only}")
    for omission in omissions:
        warn(f"{file.path}: left out {omission}.")
    for remark, rows in remarks.items():
        warn(f"{file.path}: in {rows.describe()}, {remark}.")
    return gemms
