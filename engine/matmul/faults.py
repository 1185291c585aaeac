"""The faults that matmul kernels commonly have, which `compare` tests as causes of a mismatch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.matmul.binding import quantise
from tilewright.matmul.contract import Contract
from tilewright.matmul.sampling import SampledMatmul
from tilewright.numerics.conventions import MX_RULES, OVERFLOWS, ROUNDINGS, Convention

_K_TILE_SIZES = (16, 32, 64, 128, 256, 512)
_MAX_TRIED_MATRICES = 512
_OTHER_GELU = {"gelu": "gelu_tanh", "gelu_tanh": "gelu"}


@dataclass(frozen=True)
class MatmulFault:
    """A fault, as the contract and the inputs of the matmul that a faulty kernel computes."""

    cause: str
    """The fault in words."""
    contract: Contract
    changed_inputs: Mapping[str, Array] = field(default_factory=dict)


def likely_faults(sample: SampledMatmul) -> Iterator[MatmulFault]:
    """Yield each fault that a kernel for this matmul could have."""
    contract = sample.contract
    yield from _cast_faults(contract)
    yield from _mx_rule_faults(contract, sample.sources)
    yield from _k_tail_faults(contract, sample.arrays["a"])
    yield from _epilogue_faults(contract)
    yield from _other_matrix_faults(sample)
    yield from _scale_faults(sample)


def _other_matrix_faults(sample: SampledMatmul) -> Iterator[MatmulFault]:
    """Yield products in which every row meets the same one of several matrices of `b`."""
    contract = sample.contract
    count = len(contract.groups)
    if count == 1:
        return
    noun = "expert" if sample.whole.groups else "matrix"
    scale_name = contract.b.scale_name
    for number in range(min(count, _MAX_TRIED_MATRICES)):
        groups = [0] * count
        groups[number] = contract.size("m")
        yield MatmulFault(
            f"the weights of {noun} {number}", replace(contract, groups=tuple(groups))
        )
        if contract.b.mx:
            scales = np.repeat(sample.arrays[scale_name][number : number + 1], count, axis=0)
            yield MatmulFault(f"the MX scales of {noun} {number}", contract, {scale_name: scales})


def _scale_faults(sample: SampledMatmul) -> Iterator[MatmulFault]:
    """Yield products whose scales are left out, or are read from a wrong place."""
    whole = sample.whole
    mx_names = [tensor.scale_name for tensor in (whole.a, whole.b) if tensor.mx]
    for name in (*mx_names, *(scale.name for scale in whole.scales)):
        scales = sample.whole_arrays[name]
        wrong_scales = {
            "left out": np.ones_like(scales),
            "read one place too early": np.roll(scales, 1, axis=-1),
            "read one place too late": np.roll(scales, -1, axis=-1),
            "all read from the first place": np.repeat(scales[..., :1], scales.shape[-1], axis=-1),
        }
        if name in mx_names:
            columns_first = scales.reshape(*scales.shape[:-2], *scales.shape[:-3:-1])
            wrong_scales["read as transposed"] = columns_first.swapaxes(-1, -2)
        for fault, values in wrong_scales.items():
            cause = f"wrong scales: {name} {fault}"
            yield MatmulFault(cause, sample.contract, {name: sample.cut(name, values)})


def _cast_faults(contract: Contract) -> Iterator[MatmulFault]:
    cast = contract.out.cast

    def with_cast(other: Convention) -> Contract:
        return replace(contract, out=replace(contract.out, cast=other))

    if contract.out.format.has_nan:  # A format without NaN always saturates.
        for overflow in OVERFLOWS:
            if overflow != cast.overflow:
                cause = f"the overflow rule {overflow}, in place of {cast.overflow}"
                yield MatmulFault(cause, with_cast(cast._replace(overflow=overflow)))
    for rounding in ROUNDINGS:
        if rounding != cast.rounding:
            cause = f"the rounding mode {rounding}, in place of {cast.rounding}"
            yield MatmulFault(cause, with_cast(cast._replace(rounding=rounding)))


def _mx_rule_faults(contract: Contract, sources: Mapping[str, Array]) -> Iterator[MatmulFault]:
    """Yield each other MX scale rule, for both operands together and then for each alone."""
    for rule in MX_RULES:
        requantised = {
            tensor.name: quantise(tensor, sources[tensor.name], rule, threads=None)
            for tensor in (contract.a, contract.b)
            if tensor.name in sources and tensor.mx != rule
        }
        if len(requantised) == 2:
            both = requantised["a"] | requantised["b"]
            yield MatmulFault(f"the MX scale rule {rule}, for a and b", contract, both)
        for name, arrays in requantised.items():
            yield MatmulFault(f"the MX scale rule {rule}, for {name}", contract, arrays)


def _k_tail_faults(contract: Contract, a: Array) -> Iterator[MatmulFault]:
    """Yield sums that leave out the last element of K, or its last tile, the shortest first."""
    k = contract.size("k")
    tail_starts = {(k - 1) // tile * tile for tile in (1, *_K_TILE_SIZES)}
    for start in sorted(tail_starts - {0}, reverse=True):
        truncated = a.copy()
        truncated[..., start:] = 0
        cause = f"a tail block of K left out: the last {k - start:,} of {k:,}"
        yield MatmulFault(cause, contract, {"a": truncated})


def _epilogue_faults(contract: Contract) -> Iterator[MatmulFault]:
    if contract.bias is not None:
        if contract.scales and contract.bias.format.is_float:
            order = "before_scale" if contract.bias_order == "after_scale" else "after_scale"
            yield MatmulFault(f"the bias added {order}", replace(contract, bias_order=order))
        yield MatmulFault("the bias left out", replace(contract, bias=None))
    if contract.activation:
        yield MatmulFault("the activation left out", replace(contract, activation=None))
    if contract.activation in _OTHER_GELU:
        activation = _OTHER_GELU[contract.activation]
        yield MatmulFault(f"the activation {activation}", replace(contract, activation=activation))
