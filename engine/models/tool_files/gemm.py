"""The record of one matmul in a tool's file, and the conversions that the readers share."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilewright.core.dtypes import parse_dtype
from tilewright.core.literals import BadValue
from tilewright.datasets.errors import quote
from tilewright.models.tool_files.text import Row, TextFile


class Tiling(NamedTuple):
    """How a kernel was configured. Each field is a column, and None means that it is not known."""

    tile_m: int | None = None
    tile_n: int | None = None
    tile_k: int | None = None
    warps: int | None = None
    stages: int | None = None
    split_k: int | None = None
    group_m: int | None = None
    cluster_size: int | None = None
    kernel_options: str | None = None
    """The settings that have no field of their own, as NAME=VALUE words."""


class Operand(NamedTuple):
    """How one of the two factors of a product is stored."""

    dtype: str | None
    is_transposed: bool | None
    """None if the file does not tell."""
    layout: str | None = None
    """Whatever else sets it apart from a dense matrix of its own for each product of a batch."""


class Features(NamedTuple):
    """What a product does besides multiplying. Each field is a column, which None leaves blank."""

    bias: bool | None = None
    activation: str | None = None
    beta: str | None = None
    """The factor by which the output's old values are added, if it is not 0."""
    epilogue: str | None = None
    """Any further work on the output, as NAME=VALUE words."""
    quant: str | None = None
    """How the operands are scaled, if there is more than one scale for each."""
    compute_type: str | None = None
    """The precision of the arithmetic, if it is not the usual one for the operands."""
    b_nz: bool | None = None
    out_layout: str | None = None


class Gemm(NamedTuple):
    """A row-major product of A, which is m x k, and B, which is k x n."""

    line: int
    m: int
    n: int
    k: int
    a: Operand
    b: Operand
    out_dtype: str | None
    batch: int | None = None
    features: Features = Features()
    tiling: Tiling = Tiling()
    kernel: str | None = None
    device: str | None = None
    time: str | None = None
    """The measured time as the file spells it, since only the whole column shows how to read it."""
    time_unit: str = "us"
    remarks: tuple[str, ...] = ()
    """What the user should know about how this row was read, as clauses for notices."""

    def swapped(self) -> "Gemm":
        """Return the row-major product that has the same bytes as this column-major one.

        A column-major matrix is the row-major form of its transpose, and (A B)' = B' A'.
        """
        return self._replace(m=self.n, n=self.m, a=self.b, b=self.a)


class Skipped(NamedTuple):
    """A row of a tool's file that is left out."""

    line: int
    reason: str
    """A phrase that follows "left out 3 rows"."""
    detail: str = ""
    """What the notice counts such rows by, such as the name of their operation."""


OTHER_OPERATION = "of other operations"
SWAPPED = "the output is column-major, so the file's m and n are exchanged"


class NoCost(Exception):
    """A row that is valid, but that no model can cost. It is left out and counted."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.detail = detail


class ToolFormat(NamedTuple):
    """How to recognise and read the files of one tool."""

    name: str
    """What messages call such a file, with its article."""
    matches: Callable[[TextFile], bool]
    """This runs on every text table, so it must refuse other files from their start alone."""
    read: Callable[[TextFile], Iterator[Gemm | Skipped]]
    own_columns: tuple[str, ...] = ()
    """The columns of the tool's own header that have the name of a model's input."""
    reads_file_name: bool = False


def read_row(file: TextFile, line: int, parse: Callable[[], Gemm]) -> Gemm | Skipped:
    """Run the parser of one row, and add the file and the line to any error of its."""
    try:
        return parse()
    except NoCost as refusal:
        return Skipped(line, refusal.reason, refusal.detail)
    except BadValue as error:
        raise file.error(line, str(error)) from None


def read_csv_row(file: TextFile, row: Row, parse: Callable[[Row], Gemm]) -> Gemm | Skipped:
    if row.cells[0].startswith("#"):
        return Skipped(row.line, "that start with '#', as comments")
    return read_row(file, row.line, lambda: parse(row))


def dtype_name(spelling: str) -> str:
    """Return our name for a tool's element type, or raise `NoCost` if no model takes that type."""
    if spelling.lower().endswith("fnuz"):
        return "float8"  # AMD's FP8 formats differ from the others only in what their bits mean.
    try:
        return parse_dtype(spelling).name
    except BadValue:
        raise NoCost("in a dtype that no model takes", quote(spelling)) from None


def padding(leading: int | None, columns: int, rows: int) -> str | None:
    """Describe a leading dimension that leaves gaps between the rows of a row-major matrix."""
    if leading is None or leading <= columns or rows == 1:
        return None
    return f"ld={leading}"


def operand_padding(leading: int | None, size: int, k: int, is_k_major: bool) -> str | None:
    """The same for an operand. `size` is its m or n, and `is_k_major` says that k is contiguous."""
    if is_k_major:
        return padding(leading, columns=k, rows=size)
    return padding(leading, columns=size, rows=k)


def words(*parts: str | None) -> str | None:
    """Join the parts that are not blank, or return None if all are."""
    return " ".join(filter(None, parts)) or None
