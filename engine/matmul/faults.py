"""The faults that matmul kernels commonly have, which `compare` tests as causes of a mismatch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from tilewright.cases.data import GoldenData
from tilewright.datasets.arrays import Array
from tilewright.matmul.binding import quantise
from tilewright.matmul.contract import Contract
from tilewright.numerics.conventions import MX_RULES, OVERFLOWS, ROUNDINGS, Convention

_K_TILE_SIZES = (16, 32, 64, 128, 256, 512)
_OTHER_GELU = {"gelu": "gelu_tanh", "gelu_tanh": "gelu"}


@dataclass(frozen=True)
class MatmulFault:
    """A fault, as the contract and the inputs of the matmul that a faulty kernel computes."""

    cause: str
    """The fault in words."""
    contract: Contract
    changed_inputs: Mapping[str, Array] = field(default_factory=dict)


def likely_faults(contract: Contract, golden: GoldenData) -> Iterator[MatmulFault]:
    """Yield each fault that a kernel for this contract could have."""
    yield from _cast_faults(contract)
    yield from _mx_rule_faults(contract, golden.sources)
    yield from _k_tail_faults(contract, golden.input_tensors["a"].values)
    yield from _epilogue_faults(contract)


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
    if contract.activation in _OTHER_GELU:
        activation = _OTHER_GELU[contract.activation]
        yield MatmulFault(f"the activation {activation}", replace(contract, activation=activation))
