"""Finding where a contract is ambiguous, or disagrees with itself."""

from collections.abc import Iterator

from tilewright.matmul.contract import Contract, ContractIssue, Tensor
from tilewright.numerics.block_fp8 import BLOCK_FP8_ELEMENTS
from tilewright.numerics.formats import E8M0, MX_ELEMENTS, Format

_QUANT_MATMUL_V4 = "aclnnQuantMatmulV4 adds an int32 bias before the scales and a float one after"
_MAX_CHECKED_VALUES = 1000
"""How many values of a size are searched for an even one. A range may have billions."""


def find_issues(contract: Contract) -> list[ContractIssue]:
    """Return every reason why the contract cannot be carried out.

    If something is missing, only that is reported, since other issues would concern placeholders.
    """
    if contract.missing:
        return list(contract.missing)
    problems = list(_check_groups(contract))
    for tensor in (*contract.inputs, contract.out):
        problems += _check_4_bit_packing(contract, tensor)
    for tensor in (contract.a, contract.b):
        problems += _check_operand_type(tensor)
    problems += _check_output_cast(contract.out)
    problems += _check_bias(contract)
    return problems


def _check_groups(contract: Contract) -> Iterator[ContractIssue]:
    if not contract.groups:
        return
    m_values = contract.sizes["m"]
    total = sum(contract.groups)
    if len(m_values) > 1 or m_values[0] != total:
        m_text = "a range" if len(m_values) > 1 else f"{m_values[0]:,}"
        yield ContractIssue(
            status="conflict",
            subject="groups",
            problem=f"they sum to {total:,}, but m is {m_text}",
            remedy="Make the groups sum to m",
        )
    if "batch" in contract.sizes:
        yield ContractIssue(
            status="conflict",
            subject="groups",
            problem="a leading axis on b could be either the batch or the groups",
            remedy="Leave out one of batch and groups",
        )


def _check_4_bit_packing(contract: Contract, tensor: Tensor) -> Iterator[ContractIssue]:
    """Check that the stored rows of a 4-bit tensor fill whole bytes."""
    if tensor.format.bits != 4:
        return
    if tensor.layout == "nd":
        row_length = tensor.contiguous_axis if tensor.axes else "1"
        values = contract.sizes.get(row_length, [1])[:_MAX_CHECKED_VALUES]
        if all(value % 2 for value in values):
            yield ContractIssue(
                status="conflict",
                subject=tensor.name,
                problem=f"two 4-bit elements share a byte, but the row length {row_length} is odd",
                remedy="Make that size even, or use `layout: nz`",
                authority="the ND layout",
            )
    if tensor.c0 is not None and tensor.c0 % 2:
        yield ContractIssue(
            status="conflict",
            subject=tensor.name,
            problem=f"two 4-bit elements share a byte, but c0 is {tensor.c0}",
            remedy="Make c0 even",
            authority="the NZ layout",
        )


def _check_operand_type(tensor: Tensor) -> Iterator[ContractIssue]:
    if tensor.mx and tensor.format not in MX_ELEMENTS:
        yield ContractIssue(
            status="conflict",
            subject=tensor.name,
            problem=f"{tensor.format} is not an MX element type",
            remedy=f"Leave out `mx`, or use one of {', '.join(map(str, MX_ELEMENTS))}",
            authority="OCP MX v1.0",
        )
    if tensor.is_block_fp8 and tensor.format not in BLOCK_FP8_ELEMENTS:
        yield ContractIssue(
            status="conflict",
            subject=tensor.name,
            problem=f"{tensor.format} is not an element type of block FP8",
            remedy=f"Leave out `block`, or use one of {', '.join(map(str, BLOCK_FP8_ELEMENTS))}",
        )
    if not _fits_accumulator(tensor.format):
        yield ContractIssue(
            status="blocking",
            subject=tensor.name,
            problem=f"no back end sums products of {tensor.format} in a 32-bit accumulator",
            remedy="Use a narrower type",
            authority="tilewright",
        )


def _fits_accumulator(element: Format) -> bool:
    max_bits = 32 if element.is_float else 16
    return element is not E8M0 and element.bits <= max_bits


def _check_output_cast(out: Tensor) -> Iterator[ContractIssue]:
    if out.cast.overflow is None:
        yield ContractIssue(
            status="blocking",
            subject="out",
            problem=f"software stacks disagree on what an overflow of {out.format} gives",
            remedy="Add `overflow: saturate` or `overflow: nonfinite`",
            authority="ml_dtypes, Triton and Ascend's SatMode",
        )


def _check_bias(contract: Contract) -> Iterator[ContractIssue]:
    bias = contract.bias
    if bias is None:
        return
    is_integer = not bias.format.is_float
    if contract.scales and not contract.bias_order:
        yield ContractIssue(
            status="blocking",
            subject="bias",
            problem="its order relative to the scales is not stated",
            remedy="Add `order: before_scale` or `order: after_scale`",
            authority=f"{_QUANT_MATMUL_V4}, and V5 a float one before for FP8",
        )
    elif is_integer and contract.accumulator.is_float:
        yield ContractIssue(
            status="conflict",
            subject="bias",
            problem=f"it is {bias.format}, but the accumulator is float32",
            remedy="Give the bias a float type",
        )
    elif is_integer and contract.scales and contract.bias_order == "after_scale":
        yield ContractIssue(
            status="conflict",
            subject="bias",
            problem=f"it is {bias.format}, but the scaled sum is float32",
            remedy="Use `order: before_scale`, or a float bias",
            authority=_QUANT_MATMUL_V4,
        )
