"""Reads msprof's `op_summary`, and the `kernel_details` that torch_npu's profiler derives from it.

A row is one call of any operation. It lists the shapes, dtypes and formats of its tensors, with
semicolons between the tensors, but it does not say which operands are transposed.
"""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from tilewright.core.literals import INT64_MAX, BadValue, parse_shape
from tilewright.core.validation_gate import unit_of
from tilewright.datasets.errors import quote
from tilewright.models.tool_files.gemm import (
    OTHER_OPERATION,
    Features,
    Gemm,
    NoCost,
    Operand,
    Skipped,
    ToolFormat,
    dtype_name,
    read_csv_row,
    words,
)
from tilewright.models.tool_files.shapes import Matrices, Sizes, as_matrices, solve
from tilewright.models.tool_files.text import CsvLayout, Header, Row, TextFile

_MATMUL = re.compile(r"(batch)?matmul(v\d|common|nd)?", re.IGNORECASE)
_QUANT_MATMUL = "quantbatchmatmulv3"
_QUANT_INPUTS = ("x1", "x2", "scale", "offset", "bias", "pertoken_scale")
_DURATION = re.compile(r"(task)?duration.{0,2}")
_NAMED_TRANSPOSES = re.compile(r"_(true|false)_(true|false)(?:_|$)")
"""The name of a precompiled kernel has both flags, as in MatMulV2_ND_ND_FP16_FP16_false_true."""
_DENSE_FORMATS = ("", "ND", "NCL", "NCHW", "NHWC", "NCDHW", "DEFAULT", "DEFAULTFORMAT")
_NZ = "FRACTAL_NZ"
_NO_SHAPES = "without shapes, which the profiler records only from level 1"


class _Tensor(NamedTuple):
    shape: tuple[int, ...]
    """This is empty for an optional input that was not given."""
    dtype: str
    format: str

    @property
    def is_nz(self) -> bool:
        return self.format.startswith(_NZ)

    def matrices(self) -> Matrices:
        if not self.is_nz and self.format not in _DENSE_FORMATS:
            raise NoCost("in a layout that no model takes", quote(self.format))
        if not self.shape or min(self.shape) < 0:
            raise NoCost(_NO_SHAPES)
        if len(self.shape) == 1 or 0 in self.shape:
            raise NoCost("with a vector or an empty tensor in place of a matrix")
        return as_matrices(self.shape, self.is_nz)


def _is_header(header: Header) -> bool:
    if header.has("optype") and any(key.startswith("taskduration") for key in header.keys):
        return True
    has_type = header.has("optype") or header.has("type")
    return has_type and header.has("inputshapes", "outputshapes")


_LAYOUT = CsvLayout(marker="op.?type|input.?shapes", is_header=_is_header)


def _read(file: TextFile) -> Iterator[Gemm | Skipped]:
    return (read_csv_row(file, row, _gemm) for row in _LAYOUT.rows(file))


def _gemm(row: Row) -> Gemm:
    operation = row.get("optype") or row.get("type")
    is_quantised = operation.lower() == _QUANT_MATMUL
    if not is_quantised and not _MATMUL.fullmatch(operation):
        raise NoCost(OTHER_OPERATION, operation or "unnamed")
    inputs = _tensors(row, "input")
    out = _tensors(row, "output")[0]
    if len(inputs) < 2:
        raise row.error("inputshapes", f"{operation} needs the shapes of two operands")
    a, b = inputs[:2]
    a_dtype, b_dtype, out_dtype = (dtype_name(x.dtype) if x.dtype else None for x in (a, b, out))
    if is_quantised and "int32" in (a_dtype, b_dtype):
        raise NoCost("whose operands are packed into int32")

    kernel = row.get("opname") or row.get("name")
    sizes = _sizes(row, a, b, out, kernel)
    m, batch, a_sharing, b_sharing = _batching(row, sizes, a, b, out)
    uses_hf32 = a_dtype == "float32" and row.get("hf32eligible").upper() == "YES"
    features = _quant_features(inputs) if is_quantised else _plain_features(inputs)
    time, time_unit = _time(row)
    return Gemm(
        line=row.line,
        m=m,
        n=sizes.n,
        k=sizes.k,
        a=Operand(a_dtype, sizes.trans_a, words("nz" if a.is_nz else None, a_sharing)),
        b=Operand(b_dtype, sizes.trans_b, b_sharing),
        out_dtype=out_dtype,
        batch=batch,
        features=features._replace(
            compute_type="hf32" if uses_hf32 else None,
            b_nz=b.is_nz,
            out_layout="nz" if out.is_nz else None,
        ),
        kernel=kernel or None,
        time=time,
        time_unit=time_unit,
        remarks=_remarks(sizes, a_dtype),
    )


def _tensors(row: Row, side: str) -> list[_Tensor]:
    """Return the tensors on one side of an operation, which is "input" or "output"."""

    def items(column: str) -> list[str]:
        # The profiler puts the shapes in a second pair of quotes.
        text = row.get(f"{side}{column}").strip('" ').upper()
        return [] if text in ("", "N/A") else [item.strip() for item in text.split(";")]

    try:
        shapes = [tuple(parse_shape(f"[{item}]")) if item else () for item in items("shapes")]
    except BadValue as error:
        raise row.error(f"{side}shapes", str(error)) from None
    if not any(shapes):
        raise NoCost(_NO_SHAPES)
    descriptions = list(zip_longest(items("datatypes"), items("formats"), fillvalue=""))
    descriptions += [("", "")] * len(shapes)
    return [
        _Tensor(shape, dtype, layout.removeprefix("FORMAT_"))
        for shape, (dtype, layout) in zip(shapes, descriptions, strict=False)
    ]


def _mismatch(row: Row) -> NoCost:
    inputs, outputs = (row.get(key).strip('"') for key in ("inputshapes", "outputshapes"))
    return NoCost("with shapes that fit no product", f"'{inputs} to {outputs}'")


def _sizes(row: Row, a: _Tensor, b: _Tensor, out: _Tensor, kernel: str) -> Sizes:
    sizes = solve(a.matrices(), b.matrices(), out.matrices())
    if sizes is None:
        raise _mismatch(row)
    if named := _NAMED_TRANSPOSES.search(kernel):
        if sizes.trans_a is None:
            sizes = sizes._replace(trans_a=named[1] == "true")
        if sizes.trans_b is None:
            sizes = sizes._replace(trans_b=named[2] == "true")
    return sizes


class _Batching(NamedTuple):
    m: int
    batch: int
    a_sharing: str | None = None
    b_sharing: str | None = None


def _batching(row: Row, sizes: Sizes, a: _Tensor, b: _Tensor, out: _Tensor) -> _Batching:
    """Return the batch. One whose products all share B is a single product with more rows."""
    a_batch, b_batch, batch = (tensor.matrices().batch for tensor in (a, b, out))
    if batch % a_batch or batch % b_batch or batch > a_batch * b_batch:
        raise _mismatch(row)
    if batch * sizes.m > INT64_MAX:
        raise row.error("outputshapes", f"the number of rows is past the limit of {INT64_MAX}")
    if b_batch == 1 and not sizes.trans_a:
        return _Batching(m=batch * sizes.m, batch=1)
    return _Batching(
        m=sizes.m,
        batch=batch,
        a_sharing="broadcast" if a_batch < batch else None,
        b_sharing="broadcast" if b_batch < batch else None,
    )


def _plain_features(inputs: list[_Tensor]) -> Features:
    """Read the inputs that follow the operands: a bias, and those of any fused operations."""
    fused = sum(bool(tensor.shape) for tensor in inputs[3:])
    return Features(
        bias=len(inputs) > 2 and bool(inputs[2].shape),
        epilogue=f"fused_inputs={fused}" if fused else None,
    )


def _quant_features(inputs: list[_Tensor]) -> Features:
    if len(inputs) >= len(_QUANT_INPUTS):
        bias = bool(inputs[_QUANT_INPUTS.index("bias")].shape)
    else:
        # Absent inputs have been dropped from the list. Offsets and tokens' scales are float32.
        bias = any(each.shape and dtype_name(each.dtype) != "float32" for each in inputs[3:])
    return Features(bias=bias, quant="scaled")


def _time(row: Row) -> tuple[str | None, str]:
    """Return the duration of a call, and the unit that its column's name gives."""
    for name, key, text in zip(row.header.names, row.header.keys, row.cells, strict=True):
        if _DURATION.fullmatch(key) and (unit := unit_of(name)):
            return text or None, unit
    return None, "us"


def _remarks(sizes: Sizes, dtype: str | None) -> tuple[str, ...]:
    remarks = []
    if sizes.trans_a is None or sizes.trans_b is None:
        remarks.append("a square operand may be transposed, so trans_a or trans_b is left blank")
    if sizes.is_padded:
        remarks.append("a size that only NZ shapes give may include their padding")
    if dtype is None:
        remarks.append("no dtype is recorded")
    return tuple(remarks)


MSPROF = ToolFormat("msprof's summary of operations", _LAYOUT.matches, _read)
