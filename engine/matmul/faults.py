"""The faults that matmul kernels commonly have, which `compare` tests as causes of a mismatch."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from tilewright.cases.tensors import MatrixLoader
from tilewright.datasets.arrays import Array
from tilewright.matmul.binding import arrays_at
from tilewright.matmul.contract import Contract
from tilewright.matmul.quantising import quantise
from tilewright.matmul.sampling import SampledMatmul, read_as_transposed
from tilewright.numerics.conventions import MX_RULES, OVERFLOWS, ROUNDINGS, Convention

_K_TILE_SIZES = (16, 32, 64, 128, 256, 512)
_MAX_TRIED_MATRICES = 512
_OTHER_GELU = {"gelu": "gelu_tanh", "gelu_tanh": "gelu"}

_Misreading = Callable[[Array], Array]
"""A function from the right scales to those that a faulty kernel uses."""
_SCALE_MISREADINGS: dict[str, _Misreading] = {
    "left out": np.ones_like,
    "read one place too early": partial(np.roll, shift=1, axis=-1),
    "read one place too late": partial(np.roll, shift=-1, axis=-1),
    "all read from the first place": lambda scales: scales[..., :1].repeat(scales.shape[-1], -1),
}
_GLOBAL_SCALE_MISREADINGS: dict[str, _Misreading] = {
    "left out": np.ones_like,
    "taken as a divisor": np.reciprocal,
}


@dataclass(frozen=True)
class MatmulFault:
    """A fault, as the contract and the inputs of the matmul that a faulty kernel computes."""

    cause: str
    """The fault in words."""
    contract: Contract
    changed_inputs: Mapping[str, Array] = field(default_factory=dict)
    b_matrix: MatrixLoader | None = None
    """What the kernel takes for each matrix of `b` and its scales, if that is what is wrong."""


def likely_faults(sample: SampledMatmul) -> Iterator[MatmulFault]:
    """Yield each fault that a kernel for this matmul could have."""
    contract = sample.contract
    yield from _cast_faults(contract)
    yield from _mx_rule_faults(sample)
    yield from _k_tail_faults(contract, sample.arrays["a"])
    yield from _epilogue_faults(contract)
    yield from _other_matrix_faults(sample)
    yield from _scale_faults(sample)
    yield from _b_scale_faults(sample)


def _other_matrix_faults(sample: SampledMatmul) -> Iterator[MatmulFault]:
    """Yield products in which every row meets the same one of several matrices of `b`."""
    contract = sample.contract
    b = contract.b
    count = len(contract.groups)
    if count == 1:
        return
    noun = "expert" if sample.whole.groups else "matrix"
    for number in range(min(count, _MAX_TRIED_MATRICES)):
        groups = [0] * count
        groups[number] = contract.size("m")
        yield MatmulFault(
            f"the weights of {noun} {number}", replace(contract, groups=tuple(groups))
        )
        if b.scaling:
            cause = f"the {b.scaling.name} scales of {noun} {number}"
            scales = partial(_from_matrix, sample, b.scale_name, number)
            yield _b_fault(sample, cause, b.scale_name, scales)
    if b.scaling and b.scaling.has_global_scale:
        first = partial(_from_matrix, sample, b.global_scale_name, 0)
        yield _b_fault(sample, f"the global scale of {noun} 0", b.global_scale_name, first)


def _scale_faults(sample: SampledMatmul) -> Iterator[MatmulFault]:
    """Yield products in which scales other than those of `b` are left out or misread."""
    a = sample.whole.a
    misreadings = {
        a.scale_name: _SCALE_MISREADINGS | {"read as transposed": read_as_transposed},
        a.global_scale_name: _GLOBAL_SCALE_MISREADINGS,
    }
    for name in (*a.input_names[1:], *(scale.name for scale in sample.whole.scales)):
        for fault, misread in misreadings.get(name, _SCALE_MISREADINGS).items():
            scales = sample.cut(name, misread(sample.whole_arrays[name]))
            yield MatmulFault(f"wrong scales: {name} {fault}", sample.contract, {name: scales})


def _b_scale_faults(sample: SampledMatmul) -> Iterator[MatmulFault]:
    """Yield products in which the scales of `b` are left out or misread."""
    b = sample.whole.b
    for name in b.input_names[1:]:
        misreadings = _SCALE_MISREADINGS if name == b.scale_name else _GLOBAL_SCALE_MISREADINGS
        for fault, misread in misreadings.items():
            wrong = partial(_misread_from_b, sample, name, misread)
            yield _b_fault(sample, f"wrong scales: {name} {fault}", name, wrong)
    if b.scaling:
        cause = f"wrong scales: {b.scale_name} read as transposed"
        yield _b_fault(sample, cause, b.scale_name, sample.transposed_b_scales)


def _b_fault(
    sample: SampledMatmul, cause: str, name: str, wrong: Callable[[int], Array]
) -> MatmulFault:
    """Return the fault in which `wrong(index)` replaces the input `name` of each matrix of `b`."""

    def b_matrix(index: int) -> dict[str, Array]:
        return {**sample.b_matrix(index), name: wrong(index)}

    return MatmulFault(cause, sample.contract, b_matrix=b_matrix)


def _from_matrix(sample: SampledMatmul, name: str, number: int, _index: int) -> Array:
    return sample.b_matrix(number)[name]


def _misread_from_b(sample: SampledMatmul, name: str, misread: _Misreading, index: int) -> Array:
    return misread(sample.b_matrix(index)[name])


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


def _mx_rule_faults(sample: SampledMatmul) -> Iterator[MatmulFault]:
    """Yield each other MX scale rule, for both operands together and then for each alone."""
    contract = sample.contract
    for rule in MX_RULES:
        requantised = {
            tensor.name: quantise(replace(tensor, mx=rule), sample.sources[tensor.name], None)
            for tensor in (contract.a, contract.b)
            if tensor.name in sample.sources and tensor.mx not in (None, rule)
        }
        for names in (("a", "b"), ("a",), ("b",)):
            if requantised.keys() >= set(names):
                yield MatmulFault(
                    cause=f"the MX scale rule {rule}, for {' and '.join(names)}",
                    contract=contract,
                    changed_inputs=requantised["a"] if "a" in names else {},
                    b_matrix=partial(arrays_at, requantised["b"]) if "b" in names else None,
                )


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
