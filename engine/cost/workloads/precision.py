"""Decides the dtypes of a network's weights and activations."""

from collections.abc import Callable
from typing import NamedTuple

from tilewright.core.dtypes import DTYPES_BY_NAME, DType, parse_dtype
from tilewright.core.literals import BadValue
from tilewright.cost.workloads.config import Config
from tilewright.datasets.errors import InputError, quote, warn

BFLOAT16, FLOAT16, FLOAT8, INT8 = (
    DTYPES_BY_NAME[name] for name in ("bfloat16", "float16", "float8", "int8")
)
_WEIGHT_DTYPES = (BFLOAT16, FLOAT16, FLOAT8, INT8)
_CHOICES = ", ".join(dtype.name for dtype in _WEIGHT_DTYPES)
_EXEMPTION_FIELDS = ("modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules")


class Precision(NamedTuple):
    """The dtypes in which a network is served."""

    weights: DType
    """The dtype of the projections and the experts."""
    activations: DType
    """The 16-bit dtype of all else: the cache, the norms, the routers and the embeddings."""


def choose_precision(
    config: Config, requested: str | None, chip_name: str, is_supported: Callable[[DType], bool]
) -> Precision:
    """Return the requested dtype of the weights, or else the configuration's own."""
    if requested is None:
        activations = _stored_dtype(config)
        weights = _quantised_dtype(config) or activations
        if weights is FLOAT8 and not is_supported(FLOAT8) and is_supported(INT8):
            warn(f"{chip_name} has no FP8, so the FP8 weights are costed as int8.")
            weights = INT8
    else:
        weights = _read_dtype(requested)
        activations = weights if weights.bits == BFLOAT16.bits else _stored_dtype(config)

    for dtype in (weights, activations):
        if not is_supported(dtype):
            supported = ", ".join(each.name for each in _WEIGHT_DTYPES if is_supported(each))
            raise InputError(f"{chip_name} has no {dtype.name}; choose a dtype from {supported}")
    return Precision(weights=weights, activations=activations)


def _read_dtype(spelling: object) -> DType:
    try:
        dtype = parse_dtype(str(spelling))
    except BadValue as error:
        raise InputError(f"dtype: {error}") from None
    dtype = DTYPES_BY_NAME[dtype.family or dtype.name]
    if dtype not in _WEIGHT_DTYPES:
        raise InputError(f"dtype must be one of {_CHOICES}, not {quote(spelling)}")
    return dtype


def _stored_dtype(config: Config) -> DType:
    stored = str(config.fields.get("dtype") or config.fields.get("torch_dtype") or BFLOAT16.name)
    for dtype in (BFLOAT16, FLOAT16):
        if stored.lower().removeprefix("torch.") in dtype.spellings:
            return dtype
    warn(f"{config.label}: the dtype {quote(stored)} is costed as bfloat16.")
    return BFLOAT16


def _quantised_dtype(config: Config) -> DType | None:
    """Return the 8-bit dtype of a quantised network, and name the parts that are not costed."""
    scheme = config.section("quantization_config")
    # Huawei's tools write `quantize`, and MLX writes `quantization`.
    fields = ("quantization_config", "quantize", "quantization")
    field = next((name for name in fields if config.fields.get(name)), None)
    if field is None:
        return None
    is_ascend_w8a8 = str(config.fields.get("quantize")).lower().startswith("w8a8")
    dtype = INT8 if is_ascend_w8a8 else _scheme_dtype(scheme)
    if dtype is None:
        given = quote(scheme.fields.get("quant_method") or config.fields[field])
        raise config.error(
            field,
            f"this {given} scheme does not have both weights and activations in FP8 or INT8, so it "
            f"is not modelled; to cost the network anyway, choose a --dtype ({_CHOICES})",
        )

    for name in _EXEMPTION_FIELDS:
        modules = [str(module) for module in scheme.items(name)]
        if exempt := [each for each in modules if "_proj" in each or "experts" in each]:
            warn(f"{scheme.label}: {name} has {quote(exempt[0])}, but it is costed in 8 bits.")
    if scheme.has("kv_cache_scheme"):
        warn(f"{scheme.label}: kv_cache_scheme is not modelled, so the cache is costed in 16 bits.")
    return dtype


def _scheme_dtype(scheme: Config) -> DType | None:
    if "fp8" in scheme.text("quant_method") or scheme.text("quant_algo").startswith("fp8"):
        return FLOAT8
    # This is the form of the compressed-tensors library.
    groups = scheme.section("config_groups")
    operands = [
        groups.section(name).section(operand)
        for name in groups.fields
        for operand in ("weights", "input_activations")
    ]
    formats = {(each.text("type"), each.size("num_bits", otherwise=0)) for each in operands}
    if formats == {("float", 8)}:
        return FLOAT8
    return INT8 if formats == {("int", 8)} else None
