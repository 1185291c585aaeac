"""Declares each supported `model_type`, and reads a `Transformer` from its configuration.

Fields and their defaults mean what they do in the `transformers` library. To support another
architecture, add an entry to ARCHITECTURES.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tilewright.cost.workloads.config import Config
from tilewright.cost.workloads.transformer import (
    GroupedHeads,
    LatentHeads,
    Mixture,
    SlidingWindow,
    Transformer,
)
from tilewright.datasets.errors import InputError, quote, warn

MAX_LAYERS = 10_000
MAX_HEADS = 65_536
_LAYER_TYPES = ("full_attention", "sliding_attention")
_INHERITED_FIELDS = (
    "model_type",
    "tie_word_embeddings",
    "quantization_config",
    "torch_dtype",
    "dtype",
)
"""The fields that a `text_config` takes from the object around it, unless it has its own."""
_UNCOSTED_PARTS = {
    "vision_config": "the vision encoder",
    "audio_config": "the audio encoder",
    "num_nextn_predict_layers": "multi-token prediction",
}


# These functions read a layer's attention.


def _grouped_heads(config: Config) -> GroupedHeads:
    heads = config.size("num_attention_heads")
    kv_heads = config.size("num_key_value_heads", otherwise=heads)
    if heads % kv_heads:
        raise config.error("num_key_value_heads", f"{kv_heads} must divide the {heads} heads")
    return GroupedHeads(
        kv_heads=kv_heads,
        head_dim=config.size("head_dim", otherwise=max(1, config.size("hidden_size") // heads)),
        has_qkv_bias=config.flag("attention_bias"),
        has_output_bias=config.flag("attention_bias"),
        has_qk_norm=False,
    )


def _qwen2_heads(config: Config) -> GroupedHeads:
    return replace(_grouped_heads(config), has_qkv_bias=True, has_output_bias=False)


def _qwen3_heads(config: Config) -> GroupedHeads:
    return replace(_grouped_heads(config), has_qk_norm=True)


def _latent_heads(config: Config) -> LatentHeads:
    return LatentHeads(
        q_rank=config.size("q_lora_rank", otherwise=0, least=0),
        kv_rank=config.size("kv_lora_rank"),
        nope_dim=config.size("qk_nope_head_dim"),
        rope_dim=config.size("qk_rope_head_dim"),
        v_dim=config.size("v_head_dim"),
        has_bias=config.flag("attention_bias"),
    )


# These functions read the layers that have experts.


def _mixtral_experts(config: Config, layers: int) -> Mixture:
    return _mixture(config, layers, "num_local_experts", "intermediate_size")


def _qwen3_experts(config: Config, layers: int) -> Mixture:
    period = config.size("decoder_sparse_step", otherwise=1)
    dense = config.items("mlp_only_layers")
    sparse = sum(layer not in dense for layer in range(period - 1, layers, period))
    name = "num_local_experts" if config.has("num_local_experts") else "num_experts"
    return _mixture(config, sparse, name, "moe_intermediate_size")


def _deepseek_experts(config: Config, layers: int) -> Mixture:
    first = config.size("first_k_dense_replace", otherwise=0, least=0)
    period = config.size("moe_layer_freq", otherwise=1)
    sparse = sum(layer % period == 0 for layer in range(first, layers))
    mixture = _mixture(config, sparse, "n_routed_experts", "moe_intermediate_size")
    shared = config.size("n_shared_experts", otherwise=0, least=0)
    return replace(mixture, shared_width=shared * mixture.width)


def _mixture(config: Config, layers: int, experts_field: str, width_field: str) -> Mixture:
    experts = config.size(experts_field)
    top_k = config.size("num_experts_per_tok")
    if top_k > experts:
        raise config.error("num_experts_per_tok", f"{top_k} is more than the {experts} experts")
    return Mixture(layers=layers, experts=experts, top_k=top_k, width=config.size(width_field))


@dataclass(frozen=True)
class Architecture:
    """How the configuration of one `model_type` is read."""

    attention: Callable[[Config], GroupedHeads | LatentHeads]
    experts: Callable[[Config, int], Mixture] | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The values of the fields that a configuration leaves out."""
    default_sizes: Mapping[str, int] = field(default_factory=dict)
    """More defaults, which only a `text_config` may rely on, since it is saved without them."""
    first_sliding_layer: str | None = None
    """The field that says from which layer on a sliding window applies. By default, all have it."""


_SIZES_7B = {
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "vocab_size": 32000,
}
_QWEN = {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28}
_DEEPSEEK = {
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
}
ARCHITECTURES = {
    "llama": Architecture(_grouped_heads, default_sizes={**_SIZES_7B, "intermediate_size": 11008}),
    "mistral": Architecture(
        _grouped_heads,
        defaults={"num_key_value_heads": 8, "sliding_window": 4096},
        default_sizes={**_SIZES_7B, "intermediate_size": 14336},
    ),
    "qwen2": Architecture(
        _qwen2_heads,
        defaults={**_QWEN, "num_key_value_heads": 32},
        first_sliding_layer="max_window_layers",
    ),
    "qwen3": Architecture(
        _qwen3_heads,
        defaults={**_QWEN, "num_key_value_heads": 32, "head_dim": 128},
        first_sliding_layer="max_window_layers",
    ),
    "mixtral": Architecture(_grouped_heads, _mixtral_experts, {"num_key_value_heads": 8}),
    "qwen3_moe": Architecture(_qwen3_heads, _qwen3_experts, {**_QWEN, "num_key_value_heads": 4}),
    "deepseek_v2": Architecture(
        _latent_heads, _deepseek_experts, {**_DEEPSEEK, "n_shared_experts": 2}
    ),
    "deepseek_v3": Architecture(
        _latent_heads,
        _deepseek_experts,
        {**_DEEPSEEK, "n_shared_experts": 1, "first_k_dense_replace": 3},
    ),
}


def language_model(config: Config) -> Config:
    """Return the part of a configuration that describes the decoder, and name what is left out."""
    decoder = config
    if config.has("text_config"):
        inherited = {name: config.fields[name] for name in _INHERITED_FIELDS if config.has(name)}
        decoder = config.section("text_config").with_defaults(inherited)

    supported = ", ".join(ARCHITECTURES)
    if not decoder.has("model_type"):
        raise InputError(f"{config.label}: missing field 'model_type' (one of {supported})")
    if decoder.text("model_type") not in ARCHITECTURES:
        given = quote(decoder.fields["model_type"])
        message = f"{given} is not supported (supported: {supported})"
        classes = [str(name).lower() for name in decoder.items("architectures")]
        for name in ARCHITECTURES:
            if f"{name.replace('_', '')}forcausallm" in classes:
                message += f"; its `architectures` suggests setting it to {name!r}"
        raise decoder.error("model_type", message)

    for name, part in _UNCOSTED_PARTS.items():
        if config.fields.get(name) or decoder.fields.get(name):
            warn(f"{config.label}: the step leaves out {part} ({name}).")
    return decoder if decoder is config else _with_default_sizes(decoder)


def _with_default_sizes(decoder: Config) -> Config:
    sizes = ARCHITECTURES[decoder.text("model_type")].default_sizes
    if assumed := [f"{name}={size}" for name, size in sizes.items() if name not in decoder.fields]:
        warn(f"{decoder.label}: text_config takes its type's defaults, {' '.join(assumed)}.")
    return decoder.with_defaults(sizes)


def read_transformer(config: Config) -> Transformer:
    """Return the network that the result of `language_model` describes."""
    architecture = ARCHITECTURES[config.text("model_type")]
    config = config.with_defaults(architecture.defaults)
    layers = _limited(config, "num_hidden_layers", MAX_LAYERS)
    mixture = architecture.experts(config, layers) if architecture.experts else None
    has_dense_layers = mixture is None or mixture.layers < layers
    return Transformer(
        model_type=config.text("model_type"),
        layers=layers,
        hidden=config.size("hidden_size"),
        vocabulary=config.size("vocab_size"),
        has_tied_embeddings=config.flag("tie_word_embeddings"),
        heads=_limited(config, "num_attention_heads", MAX_HEADS),
        attention=architecture.attention(config),
        window=_sliding_window(config, architecture, layers),
        dense_width=config.size("intermediate_size") if has_dense_layers else 0,
        has_mlp_bias=config.flag("mlp_bias"),
        mixture=mixture if mixture and mixture.layers else None,
    )


def _limited(config: Config, name: str, limit: int) -> int:
    value = config.size(name)
    if value > limit:
        raise config.error(name, f"{value:,} is more than the limit of {limit:,}")
    return value


def _sliding_window(
    config: Config, architecture: Architecture, layers: int
) -> SlidingWindow | None:
    types = config.items("layer_types")
    if types and (len(types) != layers or any(each not in _LAYER_TYPES for each in types)):
        expected = " or ".join(_LAYER_TYPES)
        raise config.error("layer_types", f"must give {expected} for each of the {layers} layers")
    is_switched_off = "use_sliding_window" in config.fields and not config.flag(
        "use_sliding_window"
    )
    if is_switched_off or not config.has("sliding_window"):
        return None

    sliding = layers
    if types:
        sliding = types.count("sliding_attention")
    elif architecture.first_sliding_layer:
        sliding -= config.size(architecture.first_sliding_layer, least=0)
    if sliding < 1:
        return None
    return SlidingWindow(layers=sliding, keys=config.size("sliding_window"))
