"""Reads the CSV of the CUTLASS profiler, which gives each matrix as TYPE:LAYOUT and times in ms."""

import math
import re
from collections.abc import Iterator

from tilewright.core.literals import INT64_MAX, BadValue
from tilewright.datasets.errors import quote
from tilewright.models.tool_files.gemm import (
    OTHER_OPERATION,
    Features,
    Gemm,
    NoCost,
    Operand,
    Skipped,
    Tiling,
    ToolFormat,
    dtype_name,
    read_csv_row,
    words,
)
from tilewright.models.tool_files.text import CsvLayout, Header, Row, TextFile

_FAILED = "the kernel failed or was not run, so its time is left blank"
_PLAIN_GEMM_KINDS = ("", "gemm", "universal")
_GOOD_DISPOSITIONS = ("", "passed", "not_verified")
_USUAL_ACCUMULATORS = ("", "f32", "s32", "f64")
_IS_COLUMN_MAJOR = {"row": False, "t": False, "column": True, "n": True}
_NARROWED_MATH = re.compile(r"_s\d+(tf32|f16|bf16)gemm")
"""How a kernel's name says that it rounds float32 operands to a narrower type."""
_ACCOUNTED_FOR = re.compile(
    r"gemmkind|[mnkabcd]|alpha|beta|splitkslices|batchcount|accum|stages"
    r"|(cta|cluster|warps|inst)[mnk](fallback)?|m(in|ax)cc"
)
"""Any other argument of the profiler that has an unusual value counts as a kernel's option."""
_USUAL_OPTIONS = ("0", "1", "false", "invalid", "heuristic", "serial", "tensorop")


def _is_header(header: Header) -> bool:
    return header.has("provider", "operationkind", "operation", "runtime")


_LAYOUT = CsvLayout(marker="operation.?kind", is_header=_is_header, banner="operationkind: ")


def _read(file: TextFile) -> Iterator[Gemm | Skipped]:
    return (read_csv_row(file, row, _gemm) for row in _LAYOUT.rows(file))


def _gemm(row: Row) -> Gemm:
    if row.text("operationkind").lower() != "gemm":
        raise NoCost(OTHER_OPERATION, row.get("operationkind"))
    if row.get("gemmkind").lower() not in _PLAIN_GEMM_KINDS:
        raise NoCost(OTHER_OPERATION, f"{row.get('gemmkind')} gemm")

    kernel = row.get("operation")
    out_dtype, is_column_major = _matrix(row, "d" if row.header.has("d") else "c")
    a = _operand(row, "a")
    b = _operand(row, "b")
    compute_type = None if row.get("accum").lower() in _USUAL_ACCUMULATORS else row.get("accum")
    if a.dtype == b.dtype == "float32" and (narrowed := _NARROWED_MATH.search(kernel.lower())):
        if narrowed[1] == "tf32":
            a = a._replace(dtype="tfloat32")
            b = b._replace(dtype="tfloat32")
        else:
            compute_type = narrowed[1]

    has_run = row.get("status").lower() in ("", "success")
    has_passed = has_run and row.get("disposition").lower() in _GOOD_DISPOSITIONS
    return Gemm(
        line=row.line,
        m=row.integer("m"),
        n=row.integer("n"),
        k=row.integer("k"),
        a=a,
        b=b,
        out_dtype=out_dtype,
        batch=row.optional_integer("batchcount"),
        features=Features(
            beta=None if row.get("beta") in ("", "0", "0.0") else row.get("beta"),
            epilogue=words(*row.settings(["alpha"], ("1", "1.0"))),
            compute_type=compute_type,
            out_layout="column_major" if is_column_major else None,
        ),
        tiling=_tiling(row, is_column_major),
        kernel=kernel or None,
        time=row.get("runtime") if has_passed else "failed",
        time_unit="ms",
        remarks=() if has_passed else (_FAILED,),
    )


def _matrix(row: Row, key: str) -> tuple[str, bool]:
    """Return the dtype of a matrix, and whether it is column-major."""
    dtype, _, layout = row.text(key).lower().partition(":")
    if not layout:
        raise row.error(key, f"{quote(row.get(key))} must be a type and a layout, as in f16:row")
    if layout not in _IS_COLUMN_MAJOR:
        raise NoCost("in a layout that no model takes", quote(layout))
    return dtype_name(re.sub(r"^f(?=e\dm\d)", "", dtype)), _IS_COLUMN_MAJOR[layout]


def _operand(row: Row, key: str) -> Operand:
    dtype, is_column_major = _matrix(row, key)
    return Operand(dtype, is_transposed=is_column_major)


def _tiling(row: Row, is_column_major: bool) -> Tiling:
    """Return the tiling, in which `tile_m` runs along the file's m."""
    if row.get("provider").lower() != "cutlass":
        return Tiling()  # The row repeats the tiling of the kernel that it is compared with.
    tile_m = row.optional_integer("ctam")
    tile_n = row.optional_integer("ctan")
    # A kernel of CUTLASS 2 computes a column-major output as the swapped product, so its cta_m
    # runs along n. One of CUTLASS 3 tiles the product as it is given.
    if is_column_major and not row.get("operation").lower().startswith("cutlass3x"):
        tile_m, tile_n = tile_n, tile_m

    keys = row.header.keys
    arguments = keys[keys.index("operation") + 1 : keys.index("runtime")]
    results = ("disposition", "status", "bytes", "flops", "flopsbyte")
    others = [key for key in arguments if key not in results and not _ACCOUNTED_FOR.fullmatch(key)]
    return Tiling(
        tile_m=tile_m,
        tile_n=tile_n,
        tile_k=row.optional_integer("ctak"),
        warps=_product(row, "warps"),
        stages=row.optional_integer("stages"),
        split_k=row.optional_integer("splitkslices"),
        cluster_size=_product(row, "cluster"),
        kernel_options=words(*row.settings(others, _USUAL_OPTIONS)),
    )


def _product(row: Row, name: str) -> int | None:
    """Return the product of the three columns NAME_m, NAME_n and NAME_k."""
    if not row.get(f"{name}m"):
        return None
    product = math.prod(row.integer(f"{name}{axis}") for axis in "mnk")
    if abs(product) > INT64_MAX:
        raise BadValue(f"the product of the {name} columns is past the limit of {INT64_MAX}")
    return product


CUTLASS = ToolFormat(
    "the CUTLASS profiler's output", _LAYOUT.matches, _read, own_columns=("m", "n", "k", "stages")
)
