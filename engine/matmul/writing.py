"""Writing a contract as YAML, with every convention stated so that no default is relied on."""

from typing import Any

import yaml

from tilewright.matmul.contract import Contract, EpilogueStep, Tensor
from tilewright.matmul.reading import FORMAT_VERSION, NVFP4_DTYPE
from tilewright.numerics.scaling import NVFP4


def contract_text(contract: Contract) -> str:
    """Return the YAML text of a contract in which every size has one value."""
    fields = {
        "version": FORMAT_VERSION,
        **{name: contract.size(name) for name in contract.sizes},
        "groups": list(contract.groups),
        "a": _matrix_fields(contract.a),
        "b": _matrix_fields(contract.b),
        "out": _matrix_fields(contract.out) | contract.out.cast._asdict(),
        "bias": _bias_fields(contract),
        **{scale.name: {"dtype": scale.format.name} for scale in contract.scales},
        "activation": contract.activation,
        "epilogue": [_step_fields(step) for step in contract.epilogue],
        "tolerance": {"rule": contract.rule, "sum_bits": contract.sum_bits},
    }
    return yaml.safe_dump(_drop_unset(fields), sort_keys=False)


def _drop_unset(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _matrix_fields(tensor: Tensor) -> dict[str, Any]:
    scaling = tensor.scaling
    fields = {
        "dtype": NVFP4_DTYPE if scaling == NVFP4 else tensor.format.name,
        "mx": tensor.mx,
        "block": scaling.block_text if scaling and tensor.is_block_fp8 else None,
        "layout": tensor.layout,
        "transposed": tensor.transposed,
        "c0": tensor.c0,
    }
    return _drop_unset(fields)


def _bias_fields(contract: Contract) -> dict[str, Any]:
    if contract.bias is None:
        return {}
    return _drop_unset({"dtype": contract.bias.format.name, "order": contract.bias_order})


def _step_fields(step: EpilogueStep) -> dict[str, Any]:
    if step.operand is None:
        return {"op": step.op}
    if isinstance(step.operand, Tensor):
        shape = [axis if axis in step.operand.axes else 1 for axis in ("m", "n")]
        return {"op": step.op, "operand": shape, "dtype": step.operand.format.name}
    return {"op": step.op, "value": step.operand}
