"""Where a contract is ambiguous, or disagrees with itself."""

from collections.abc import Iterator

from tilewright.matmul.contract import Contract, Finding
from tilewright.numerics.formats import E8M0, FLOAT64, MX_ELEMENTS

_QUANT_MATMUL = "aclnnQuantMatmulV4 adds an int32 bias before the scales and a float one after"


def findings(contract: Contract) -> list[Finding]:
    """The others would be about stand-ins, so what is missing comes alone."""
    if contract.missing:
        return list(contract.missing)
    return [*_of_sizes(contract), *_of_types(contract), *_of_bias(contract)]


def _of_sizes(contract: Contract) -> Iterator[Finding]:
    m, total = contract.sizes["m"], sum(contract.groups)
    if contract.groups and list(m[:2]) != [total]:
        stated = f"{m[0]:,}" if len(m) == 1 else "a range"
        problem = f"they sum to {total:,}, and m is {stated}"
        yield Finding("conflict", "groups", problem, "Make them agree")
    if contract.groups and "batch" in contract.sizes:
        problem = "a leading axis on b could be either the batch or the groups"
        yield Finding("conflict", "groups", problem, "Leave out one of batch and groups")
    for tensor in (*contract.inputs, contract.out):
        if tensor.format.bits == 4 and tensor.layout == "nd":
            axis = tensor.contiguous_axis if tensor.axes else ""
            if all(size % 2 for size in contract.sizes.get(axis, [1])[:1000]):
                problem = f"two 4-bit elements share a byte, and its rows of {axis or 1} are odd"
                remedy = "Make that size even, or use `layout: nz`"
                yield Finding("conflict", tensor.name, problem, remedy, "the ND layout")
        if tensor.format.bits == 4 and (tensor.c0 or 0) % 2:
            problem = f"two 4-bit elements share a byte, and c0 is {tensor.c0}"
            yield Finding("conflict", tensor.name, problem, "Make c0 even", "the NZ layout")


def _of_types(contract: Contract) -> Iterator[Finding]:
    for tensor in (contract.a, contract.b):
        if tensor.mx and tensor.format not in MX_ELEMENTS:
            remedy = f"Leave out `mx`, or use one of {', '.join(map(str, MX_ELEMENTS))}"
            problem = f"{tensor.format} is no MX element type"
            yield Finding("conflict", tensor.name, problem, remedy, "OCP MX v1.0")
        if tensor.format in (FLOAT64, E8M0) or tensor.format.bits > (
            32 if tensor.format.is_float else 16
        ):
            problem = f"no back end sums products of {tensor.format} in a 32-bit accumulator"
            yield Finding("blocking", tensor.name, problem, "Use a narrower type", "tilewright")
    if contract.out.cast.overflow is None:
        problem = f"stacks disagree on what overflows to in {contract.out.format}"
        remedy = "Add `overflow: saturate` or `overflow: nonfinite`"
        yield Finding("blocking", "out", problem, remedy, "ml_dtypes, Triton and Ascend's SatMode")


def _of_bias(contract: Contract) -> Iterator[Finding]:
    if not contract.bias:
        return
    is_integer = not contract.bias.format.is_float
    if contract.scales and not contract.bias_order:
        remedy = "Add `order: before_scale` or `order: after_scale`"
        authority = f"{_QUANT_MATMUL}, and V5 a float one before for FP8"
        yield Finding("blocking", "bias", "its order against the scales is open", remedy, authority)
    elif is_integer and contract.accumulator.is_float:
        problem = f"it is {contract.bias.format}, and the accumulator is float32"
        yield Finding("conflict", "bias", problem, "Give it a float type")
    elif is_integer and contract.scales and contract.bias_order == "after_scale":
        problem = f"it is {contract.bias.format}, and the scaled sum is float32"
        remedy = "Use `order: before_scale`, or a float bias"
        yield Finding("conflict", "bias", problem, remedy, _QUANT_MATMUL)
