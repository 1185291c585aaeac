"""A contract as the fields of its file, with every convention spelt out."""

from typing import Any

from tilewright.matmul.contract import Contract, EpilogueStep, Tensor
from tilewright.matmul.reading import FORMAT_VERSION


def as_fields(contract: Contract) -> dict[str, Any]:
    """For one size each of m, n and k."""
    fields = {
        "version": FORMAT_VERSION,
        **{name: values[0] for name, values in contract.sizes.items()},
        "groups": list(contract.groups),
        "a": _matrix(contract.a),
        "b": _matrix(contract.b),
        "out": _matrix(contract.out) | contract.out.cast._asdict(),
        "bias": contract.bias
        and _stated(dtype=contract.bias.format.name, order=contract.bias_order),
        **{scale.name: {"dtype": scale.format.name} for scale in contract.scales},
        "activation": contract.activation,
        "epilogue": list(map(_step, contract.epilogue)),
        "tolerance": {"rule": contract.rule, "sum_bits": contract.sum_bits},
    }
    return _stated(**fields)


def _stated(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _matrix(tensor: Tensor) -> dict[str, Any]:
    storage = {"layout": tensor.layout, "transposed": tensor.transposed, "c0": tensor.c0}
    return _stated(dtype=tensor.format.name, mx=tensor.mx, **storage)


def _step(step: EpilogueStep) -> dict[str, Any]:
    if isinstance(step.operand, Tensor):
        shape = [axis if axis in step.operand.axes else 1 for axis in "mn"]
        return {"op": step.op, "operand": shape, "dtype": step.operand.format.name}
    return {"op": step.op} if step.operand is None else {"op": step.op, "value": step.operand}
