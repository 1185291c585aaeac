"""Lists the operations that one device runs in a step, under tensor parallelism.

A projection into heads or into a feed-forward width is split by its columns, and the projection
back by its rows. The devices then sum their partial results with an all-reduce.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tilewright.cost.workloads.operations import (
    Attention,
    Collective,
    Elementwise,
    Experts,
    Linear,
    Operation,
)
from tilewright.cost.workloads.precision import Precision
from tilewright.cost.workloads.transformer import GroupedHeads, LatentHeads, Mixture, Transformer
from tilewright.datasets.arrays import Array
from tilewright.kernels.arithmetic import cdiv

PHASES = ("prefill", "decode")


@dataclass(frozen=True, kw_only=True)
class Steps:
    """The steps of one phase on one number of devices: one for each pair of batch and context."""

    network: Transformer
    precision: Precision
    phase: str
    tp: int
    batch: Array
    context: Array

    @property
    def is_prefill(self) -> bool:
        return self.phase == "prefill"

    @property
    def tokens(self) -> Array:
        return self.batch * self.context if self.is_prefill else self.batch

    @property
    def heads(self) -> int:
        """The query heads on this device."""
        return self.network.heads // self.tp

    def operations(self) -> Iterator[Operation]:
        """Yield each kind of operation once, in the order of its first call."""
        network = self.network
        hidden = network.hidden
        vocabulary = cdiv(network.vocabulary, self.tp)
        # A tied table is counted in `lm_head`, which reads all of it.
        table = 0 if network.has_tied_embeddings else vocabulary * hidden
        yield self._elementwise("embedding", 1, 2 * hidden, parameters=table)
        yield self._elementwise("norm", 2 * network.layers + 1, 2 * hidden, parameters=hidden)

        if isinstance(network.attention, GroupedHeads):
            yield from self._grouped_attention(network.attention)
        else:
            yield from self._latent_attention(network.attention)
        yield self._elementwise("residual", 2 * network.layers, 3 * hidden)
        if network.dense_layers:
            yield from self._feed_forward("", network.dense_layers, network.dense_width)
        if network.mixture:
            yield from self._mixture(network.mixture)

        dtype = self.precision.activations
        yield Linear(name="lm_head", count=1, dtype=dtype, m=self.batch, n=vocabulary, k=hidden)
        if self.tp > 1:
            summed = 1.0 * self.tokens * hidden
            logits = 1.0 * self.batch * vocabulary * self.tp
            reductions = 2 * network.layers + 1  # The embedding needs one too.
            yield Collective(name="all_reduce", count=reductions, dtype=dtype, elements=summed)
            yield Collective(name="all_gather", count=1, dtype=dtype, elements=logits)

    def _grouped_attention(self, heads: GroupedHeads) -> Iterator[Operation]:
        layers = self.network.layers
        hidden = self.network.hidden
        head_dim = heads.head_dim
        kv_heads = max(1, heads.kv_heads // self.tp)
        q_dim = self.heads * head_dim
        k_dim = kv_heads * head_dim

        yield self._linear("qkv_proj", layers, q_dim + 2 * k_dim, hidden, heads.has_qkv_bias)
        if heads.has_qk_norm:
            yield self._elementwise("qk_norm", layers, 2 * (q_dim + k_dim), parameters=2 * head_dim)
        yield self._elementwise("rope", layers, 2 * (q_dim + k_dim))
        yield from self._attention(kv_heads, head_dim, v_dim=head_dim, cached_dim=2 * k_dim)
        yield self._linear("o_proj", layers, hidden, q_dim, heads.has_output_bias)

    def _latent_attention(self, heads: LatentHeads) -> Iterator[Operation]:
        """Every device compresses the queries and the keys in full, and holds the whole cache."""
        layers = self.network.layers
        hidden = self.network.hidden
        qk_dim = heads.nope_dim + heads.rope_dim
        cached_dim = heads.kv_rank + heads.rope_dim

        if heads.q_rank:
            yield self._linear("q_a_proj", layers, heads.q_rank, hidden, heads.has_bias)
            yield self._elementwise("q_a_norm", layers, 2 * heads.q_rank, parameters=heads.q_rank)
            yield self._linear("q_b_proj", layers, self.heads * qk_dim, heads.q_rank)
        else:
            yield self._linear("q_proj", layers, self.heads * qk_dim, hidden)
        yield self._linear("kv_a_proj", layers, cached_dim, hidden, heads.has_bias)
        yield self._elementwise("kv_a_norm", layers, 2 * heads.kv_rank, parameters=heads.kv_rank)
        yield self._elementwise("rope", layers, 2 * (self.heads + 1) * heads.rope_dim)

        if self.is_prefill:
            expanded = self.heads * (heads.nope_dim + heads.v_dim)
            yield self._linear("kv_b_proj", layers, expanded, heads.kv_rank)
            yield from self._attention(self.heads, qk_dim, heads.v_dim, cached_dim)
        else:
            # The two halves of `kv_b_proj` are applied to the query and to the output instead.
            yield self._for_each_head("k_absorb", n=heads.kv_rank, k=heads.nope_dim)
            for attention in self._attention(1, cached_dim, heads.kv_rank, cached_dim):
                yield replace(attention, is_latent=True)
            yield self._for_each_head("v_absorb", n=heads.v_dim, k=heads.kv_rank)
        yield self._linear("o_proj", layers, hidden, self.heads * heads.v_dim, heads.has_bias)

    def _attention(
        self, kv_heads: int, head_dim: int, v_dim: int, cached_dim: int
    ) -> Iterator[Attention]:
        """Yield the attention of the layers without a sliding window, and of those with one."""
        window = self.network.window
        full = Attention(
            name="attention",
            count=self.network.layers - (window.layers if window else 0),
            dtype=self.precision.activations,
            requests=self.batch,
            heads=self.heads,
            kv_heads=kv_heads,
            q=self.context if self.is_prefill else np.ones_like(self.context),
            k=self.context,
            window=None,
            head_dim=head_dim,
            v_dim=v_dim,
            cached_dim=cached_dim,
        )
        if full.count:
            yield full
        if window:
            yield replace(
                full,
                name="sliding_attention" if full.count else full.name,
                count=window.layers,
                k=self.context if self.is_prefill else np.minimum(self.context, window.keys),
                window=window.keys,
            )

    def _feed_forward(self, prefix: str, layers: int, whole_width: int) -> Iterator[Operation]:
        hidden = self.network.hidden
        width = whole_width // self.tp
        has_bias = self.network.has_mlp_bias
        yield self._linear(f"{prefix}gate_up_proj", layers, 2 * width, hidden, has_bias)
        yield self._elementwise(f"{prefix}activation", layers, 3 * width)
        yield self._linear(f"{prefix}down_proj", layers, hidden, width, has_bias)

    def _mixture(self, mixture: Mixture) -> Iterator[Operation]:
        hidden = self.network.hidden
        router = self._linear("router", mixture.layers, mixture.experts, hidden)
        yield replace(router, dtype=self.precision.activations)
        yield Experts(
            name="experts",
            count=mixture.layers,
            dtype=self.precision.weights,
            tokens=self.tokens,
            hidden=hidden,
            width=mixture.width // self.tp,
            tp=self.tp,
            experts=mixture.experts,
            top_k=mixture.top_k,
            activation_dtype=self.precision.activations,
        )
        if mixture.shared_width:
            yield from self._feed_forward("shared_", mixture.layers, mixture.shared_width)

    def _linear(self, name: str, count: int, n: int, k: int, has_bias: bool = False) -> Linear:
        dtype = self.precision.weights
        return Linear(
            name=name, count=count, dtype=dtype, m=self.tokens, n=n, k=k, has_bias=has_bias
        )

    def _for_each_head(self, name: str, n: int, k: int) -> Linear:
        one = self._linear(name, self.network.layers, n, k)
        return replace(one, matrices=self.heads, products=self.heads)

    def _elementwise(
        self, name: str, count: int, elements_per_token: int, parameters: int = 0
    ) -> Elementwise:
        return Elementwise(
            name=name,
            count=count,
            dtype=self.precision.activations,
            elements=1.0 * self.tokens * elements_per_token,
            parameters=parameters,
        )
