"""DeepSeek-V3's decoding step in plain Python, as a calculator costs one step after another."""

from oracles import library


def decode_us(chip, config, tp, batch, context):
    """Return the time of the step's products and its attention, with FP8 weights."""
    hidden = config["hidden_size"]
    heads = config["num_attention_heads"] // tp
    layers = config["num_hidden_layers"]
    dense_layers = config["first_k_dense_replace"]
    sparse_layers = layers - dense_layers
    q_rank, kv_rank = config["q_lora_rank"], config["kv_lora_rank"]
    nope, rope, v_dim = (config[f"{name}_head_dim"] for name in ("qk_nope", "qk_rope", "v"))
    width = config["moe_intermediate_size"]
    experts = config["n_routed_experts"]

    def linear(n, k, dtype="fp8"):
        return library.library_matmul(chip, batch, n, k, dtype)["time_us"]

    def feed_forward(width):
        return linear(2 * width // tp, hidden) + linear(hidden, width // tp)

    attention = (
        linear(q_rank, hidden)
        + linear(heads * (nope + rope), q_rank)
        + linear(kv_rank + rope, hidden)
        + linear(heads * kv_rank, nope)
        + library.library_mla(chip, batch=batch, query_heads=heads, k=context, dtype="bf16")[
            "time_us"
        ]
        + linear(heads * v_dim, kv_rank)
        + linear(hidden, heads * v_dim)
    )
    sizes = {"hidden": hidden, "intermediate": width, "experts": experts, "tp": tp}
    routed = library.library_moe(
        chip, tokens=batch, top_k=config["num_experts_per_tok"], dtype="fp8", **sizes
    )
    reading_us = routed["experts_touched"] * 3 * hidden * width / tp / chip["dram_gb_per_s"] / 1e3
    mixture = (
        linear(experts, hidden, "bf16") + max(routed["time_us"], reading_us) + feed_forward(width)
    )
    return (
        layers * attention
        + dense_layers * feed_forward(config["intermediate_size"])
        + sparse_layers * mixture
        + linear(config["vocab_size"] // tp, hidden, "bf16")
    )
