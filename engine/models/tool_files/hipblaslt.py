"""Reads the output of hipblaslt-bench, and hipBLASLt's tuning files, whose sizes are in BLAS order.

A log repeats the header above each row. A run that tries several solutions numbers them from
`[0]`, and then prints the fastest again under the line `Winner:`.
"""

import re
from collections.abc import Iterator

from tilewright.datasets.errors import quote
from tilewright.models.tool_files.gemm import (
    OTHER_OPERATION,
    SWAPPED,
    Features,
    Gemm,
    NoCost,
    Operand,
    Skipped,
    Tiling,
    ToolFormat,
    dtype_name,
    operand_padding,
    padding,
    read_csv_row,
    words,
)
from tilewright.models.tool_files.text import CsvLayout, Header, Row, TextFile

_OFF = ("0", "0.0", "none", "false")
_ONE = ("1", "1.0")
_FLOAT8_TYPES = {"f8": "e4m3", "bf8": "e5m2"}
_USUAL_COMPUTE_TYPES = ("", "f32_r", "xf32_r", "i32_r", "f64_r")
_ACCOUNTED_FOR = re.compile(
    r"""
    trans[ab] | groupedgemm | batchcount | [mnk] | alpha | beta | ld[a-e] | stride[a-e] | scale[ab]
    | .*type | swizzle[ab] | biasvector | splitk | wgm
    | .*(freq|mclk).*  # The clocks at which it was timed.
    """,
    re.VERBOSE,
)
"""Any other argument of the benchmark that is switched on counts as a part of the epilogue."""


def _is_header(header: Header) -> bool:
    has_own_column = header.has("hipblasltgflops") or header.has("groupedgemm")
    return has_own_column and header.has("transa", "transb", "m", "n", "k")


_LAYOUT = CsvLayout(
    marker="hipblaslt.?gflops|grouped.?gemm", is_header=_is_header, banner="hipblaslt version"
)


def _read(file: TextFile) -> Iterator[Gemm | Skipped]:
    candidates: list[Gemm | Skipped] = []
    for row in _LAYOUT.rows(file):
        is_winner = "winner:" in row.title.lower()
        if is_winner:
            reason = "for the solutions among which a winner was chosen"
            candidates = [Skipped(candidate.line, reason) for candidate in candidates]
        is_alone = is_winner or row.header.index is None
        if is_alone or row.header.index == "0":
            yield from candidates
            candidates = []

        gemm = read_csv_row(file, row, _gemm)
        if is_alone:
            yield gemm
        else:
            candidates.append(gemm)
    yield from candidates


def _gemm(row: Row) -> Gemm:
    if _setting(row, "groupedgemm"):
        raise NoCost(OTHER_OPERATION, "grouped_gemm")
    m, n, k = (row.integer(key) for key in "mnk")
    batch = row.integer("batchcount") if row.header.has("batchcount") else 1
    compute_type = row.get("computetype").lower()
    return Gemm(
        line=row.line,
        m=m,
        n=n,
        k=k,
        a=_operand(row, "a", m, k, batch),
        b=_operand(row, "b", n, k, batch),
        out_dtype=_dtype(row.text("dtype")),
        batch=batch,
        features=Features(
            bias=bool(_setting(row, "biasvector")),
            activation=_setting(row, "activationtype"),
            beta=_setting(row, "beta"),
            epilogue=words(*row.settings(["alpha"], _ONE), *row.settings(_others(row), _OFF)),
            quant=words(*row.settings(["scalea", "scaleb"], (*_OFF, *_ONE))),  # 1 is one scale.
            compute_type=None if compute_type in _USUAL_COMPUTE_TYPES else compute_type,
            out_layout=padding(row.optional_integer("ldd"), columns=m, rows=n),
        ),
        tiling=Tiling(
            split_k=row.optional_integer("splitk") or None,  # 0 leaves it to the solution.
            kernel_options=words(*row.settings(["wgm"], _OFF)),
        ),
        kernel=row.get("kernelname") or row.get("solutionindex") or None,
        device=row.get("gcnarchname") or None,
        time=row.get("us") or None,
        remarks=(SWAPPED,),
    ).swapped()


def _setting(row: Row, key: str) -> str | None:
    """Return a cell, or None if it is blank or switched off."""
    text = row.get(key)
    return text if text and text.lower() not in _OFF else None


def _others(row: Row) -> list[str]:
    """Return the arguments that nothing else accounts for.

    The arguments are followed by the settings of the timer, and then by the results.
    """
    keys = row.header.keys
    ends = [keys.index(key) for key in ("rotatingbuffer", "hipblasltgflops", "us") if key in keys]
    arguments = keys[keys.index("transa") : min(ends, default=len(keys))]
    return [key for key in arguments if not _ACCOUNTED_FOR.fullmatch(key)]


def _operand(row: Row, name: str, size: int, k: int, batch: int) -> Operand:
    """Read BLAS's operand `a` or `b`, whose other extent than k is `size`."""
    operation = row.text(f"trans{name}").upper()
    if operation not in ("N", "T", "C"):
        raise row.error(f"trans{name}", f"{quote(operation)} must be N, T or C")
    is_transposed = operation != "N"

    # The first releases had one type for all the matrices.
    dtype = _dtype(row.text(f"{name}type" if row.header.has(f"{name}type") else "dtype"))
    if dtype == "float32" and row.get("computetype").lower() == "xf32_r":
        dtype = "tfloat32"

    is_k_major = is_transposed == (name == "a")
    is_broadcast = batch > 1 and row.optional_integer(f"stride{name}") == 0
    layout = words(
        operand_padding(row.optional_integer(f"ld{name}"), size, k, is_k_major),
        "swizzled" if _setting(row, f"swizzle{name}") else None,
        "broadcast" if is_broadcast else None,
    )
    return Operand(dtype, is_transposed, layout)


def _dtype(text: str) -> str:
    name = text.lower().removesuffix("_r")
    return dtype_name(_FLOAT8_TYPES.get(name, name))


HIPBLASLT = ToolFormat(
    "hipblaslt-bench's output", _LAYOUT.matches, _read, own_columns=("m", "n", "k")
)
