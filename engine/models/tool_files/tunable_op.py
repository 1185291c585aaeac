"""Reads the files of PyTorch's TunableOp.

They have no header. A row holds an operation's signature and that of its sizes, and in a tuned
file also the chosen kernel and its time in milliseconds. The sizes are in BLAS order.
"""

import re
from collections.abc import Iterator
from functools import partial

from tilewright.core.literals import BadValue, parse_integer
from tilewright.datasets.errors import quote
from tilewright.datasets.tables.header import split_line
from tilewright.models.tool_files.gemm import (
    OTHER_OPERATION,
    Features,
    Gemm,
    NoCost,
    Operand,
    Skipped,
    ToolFormat,
    dtype_name,
    operand_padding,
    padding,
    read_row,
)
from tilewright.models.tool_files.text import TextFile

_ROW = re.compile(
    r'^[ "]*(?:validator|\w+tunableop_[\w:<>]*)[ "]*(?:(?P<delimiter>[,;\t|])|$)',
    re.IGNORECASE | re.MULTILINE,
)
_FIRST_VALIDATOR = re.compile(r'validator[ "]*[,;\t|][ "]*pt_version')
_OPERATION = re.compile(
    r"(?P<kind>Gemm|GemmAndBias|GemmStridedBatched|ScaledGemm)TunableOp_(?P<types>.+)_[NT]{2}",
    re.IGNORECASE,
)
_TYPE = re.compile(r"Float\d_[a-z\d]+(?:_x2)?|[^_]+", re.IGNORECASE)
_SIZES = re.compile(
    r"""
    (?P<trans_a>[nt])(?P<trans_b>[nt]) _(?P<m>\d+) _(?P<n>\d+) _(?P<k>\d+)
    (?: _B_(?P<batch>\d+) )?
    (?: _ld_(?P<lda>\d+) _(?P<ldb>\d+) _(?P<ldc>\d+) )?
    (?: _rw_(?P<rowwise>\d+) )?
    (?: _bias_(?P<bias>[a-z\d]+) )?
    (?: _(?P<others>(?!ld_|B_)[a-z].*) )?
    """,
    re.IGNORECASE | re.VERBOSE,
)


def _matches(file: TextFile) -> bool:
    if "tunableop_" not in file.start and not _FIRST_VALIDATOR.search(file.start):
        return False
    return bool(_ROW.search(file.start))


def _read(file: TextFile) -> Iterator[Gemm | Skipped]:
    device = None
    for number, line in file.lines():
        row = _ROW.match(line)
        if row is None:
            if "tunableop_" in line.lower():
                yield Skipped(number, "that do not start with an operation, such as comments")
            continue
        # The kernel, the time and an optional description of the call may follow the signatures.
        cells = [*split_line(line, row["delimiter"] or ","), "", "", "", ""]
        if cells[0].lower() != "validator":
            yield read_row(file, number, partial(_gemm, number, cells, device))
        elif cells[1].upper() == "GCN_ARCH_NAME":
            device = cells[2] or None


def _gemm(line: int, cells: list[str], device: str | None) -> Gemm:
    signature, sizes_text, kernel, time = cells[:4]
    operation = _OPERATION.fullmatch(signature)
    if operation is None:
        name = signature.partition("_")[0]
        if _OPERATION.fullmatch(f"{name}_float_NN"):
            raise BadValue(f"{quote(signature)} must end in a dtype and a layout, as in _Half_TN")
        raise NoCost(OTHER_OPERATION, name)
    sizes = _SIZES.fullmatch(sizes_text)
    is_batched = operation["kind"].lower() == "gemmstridedbatched"
    if sizes is None or is_batched != bool(sizes["batch"]):
        example = "tn_512_16_1024_B_8" if is_batched else "tn_512_16_1024"
        raise BadValue(f"cannot read the sizes {quote(sizes_text)}; they start like {example}")
    if not sizes_text.lower().startswith(signature[-2:].lower()):
        raise BadValue(f"{quote(signature)} and {quote(sizes_text)} disagree on the transposes")

    def number(name: str) -> int | None:
        return parse_integer(sizes[name]) if sizes[name] else None

    m, n, k = (parse_integer(sizes[name]) for name in "mnk")
    # The types are those of PyTorch's own arguments, so the first belongs to BLAS's B.
    b_dtype, a_dtype, out_dtype = _dtypes(operation["types"])
    trans_a = sizes["trans_a"].lower() == "t"
    trans_b = sizes["trans_b"].lower() == "t"
    has_scaled_bias = (sizes["bias"] or "none").lower() != "none"
    is_untuned = kernel.upper().startswith("BLAS_PARAMS")
    return Gemm(
        line=line,
        m=m,
        n=n,
        k=k,
        a=Operand(a_dtype, trans_a, operand_padding(number("lda"), m, k, is_k_major=trans_a)),
        b=Operand(b_dtype, trans_b, operand_padding(number("ldb"), n, k, is_k_major=not trans_b)),
        out_dtype=out_dtype,
        batch=number("batch") if is_batched else 1,
        features=Features(
            bias=has_scaled_bias or operation["kind"].lower() == "gemmandbias",
            quant="rowwise" if number("rowwise") else None,
            epilogue=sizes["others"],
            out_layout=padding(number("ldc"), columns=m, rows=n),
        ),
        kernel=None if is_untuned else kernel or None,
        device=device,
        time=None if is_untuned else time or None,
        time_unit="ms",
    ).swapped()


def _dtypes(text: str) -> list[str]:
    """Return the types of both operands and of the output. Most products name one for all."""
    names = [dtype_name(each) for each in _TYPE.findall(text)]
    if len(names) not in (1, 3):
        raise BadValue(f"{quote(text)} names {len(names)} dtypes, but it must name 1 or 3")
    return names * (3 // len(names))


TUNABLE_OP = ToolFormat("a TunableOp file", _matches, _read)
