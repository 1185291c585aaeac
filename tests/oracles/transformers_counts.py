"""Counts the weights and FLOPs of networks with `transformers`, on torch's meta device.

`python -m oracles.transformers_counts` records them in tests/data/networks.json.
"""

import json
from pathlib import Path

ROOT = Path(__file__).parents[2]
BATCH = 2
CONTEXT = 96

_SMALL = {
    "num_hidden_layers": 6,
    "hidden_size": 256,
    "intermediate_size": 704,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "vocab_size": 1000,
}
_EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 96}
_DEEPSEEK = _SMALL | _EXPERTS | {"num_key_value_heads": 8, "n_routed_experts": 16}
_DEEPSEEK |= {"n_group": 1, "topk_group": 1}
_LATENT = {"kv_lora_rank": 64, "qk_nope_head_dim": 24, "qk_rope_head_dim": 16, "v_head_dim": 48}
_VARIANTS = {
    "llama, tied": _SMALL | {"model_type": "llama", "tie_word_embeddings": True, "head_dim": 48},
    "llama, biases": _SMALL | {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
    "mistral, window": _SMALL | {"model_type": "mistral", "sliding_window": 32},
    "qwen2": _SMALL | {"model_type": "qwen2", "sliding_window": 32},
    "qwen2, window": _SMALL
    | {"model_type": "qwen2", "use_sliding_window": True}
    | {"sliding_window": 32, "max_window_layers": 2},
    "qwen3, bias": _SMALL | {"model_type": "qwen3", "attention_bias": True},
    "qwen3_moe": _SMALL | _EXPERTS | {"model_type": "qwen3_moe", "num_experts": 16},
    "qwen3_moe, dense layers": _SMALL
    | _EXPERTS
    | {"model_type": "qwen3_moe", "num_experts": 16, "head_dim": 64}
    | {"decoder_sparse_step": 2, "mlp_only_layers": [3]},
    "deepseek_v2, lite": _DEEPSEEK
    | _LATENT
    | {"model_type": "deepseek_v2", "q_lora_rank": None, "first_k_dense_replace": 1},
    "deepseek_v2, defaults": _DEEPSEEK | {"model_type": "deepseek_v2"},
    "deepseek_v3, bias": _DEEPSEEK
    | _LATENT
    | {"model_type": "deepseek_v3", "q_lora_rank": 80, "attention_bias": True},
}


def configs():
    examples = sorted((ROOT / "examples/configs").glob("*.json"))
    return {path.stem: json.loads(path.read_text()) for path in examples} | _VARIANTS


def count(fields):
    """Return the weights, and the FLOPs of a prefill and of the decoding step after it."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode
    from transformers import AutoConfig, AutoModelForCausalLM

    fields = {name: value for name, value in fields.items() if name != "quantization_config"}
    if fields["model_type"].startswith("deepseek"):
        fields["num_key_value_heads"] = fields["num_attention_heads"]
    # Eager attention and batched experts need no values, which a meta tensor lacks.
    config = AutoConfig.for_model(**fields)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(
            config, attn_implementation="eager", experts_implementation="batched_mm"
        )

    def flops(tokens, cache):
        with torch.no_grad(), torch.device("meta"), FlopCounterMode(display=False) as counter:
            ids = torch.zeros(BATCH, tokens, dtype=torch.long)
            output = model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
        return counter.get_total_flops(), output.past_key_values

    _, cache = flops(CONTEXT - 1, None)
    return {
        "weights": sum(parameter.numel() for parameter in model.parameters()),
        "prefill_flops": flops(CONTEXT, None)[0],
        "decode_flops": flops(1, cache)[0],
    }


if __name__ == "__main__":
    counts = {name: count(fields) for name, fields in configs().items()}
    (ROOT / "tests/data/networks.json").write_text(json.dumps(counts, indent=2) + "\n")
