"""The sizes of a decoder-only transformer, and how they divide among devices."""

from dataclasses import dataclass

from tilewright.datasets.errors import InputError


@dataclass(frozen=True, kw_only=True)
class GroupedHeads:
    """Attention in which each key and value head serves a group of query heads."""

    kv_heads: int
    head_dim: int
    has_qkv_bias: bool
    has_output_bias: bool
    has_qk_norm: bool


@dataclass(frozen=True, kw_only=True)
class LatentHeads:
    """Multi-head latent attention (MLA), which caches one compressed key and value per token."""

    q_rank: int
    """The length of a compressed query, or 0 if the queries are projected directly."""
    kv_rank: int
    nope_dim: int
    """The part of a query or a key that has no rotary embedding."""
    rope_dim: int
    v_dim: int
    has_bias: bool


@dataclass(frozen=True, kw_only=True)
class Mixture:
    """The layers whose feed-forward network is a mixture of experts."""

    layers: int
    experts: int
    top_k: int
    width: int
    shared_width: int = 0
    """The total width of the experts that every token visits."""


@dataclass(frozen=True, kw_only=True)
class SlidingWindow:
    """The layers in which a query sees only the latest keys."""

    layers: int
    keys: int


@dataclass(frozen=True, kw_only=True)
class Transformer:
    """A whole network, before it is divided among devices."""

    model_type: str
    layers: int
    hidden: int
    vocabulary: int
    has_tied_embeddings: bool
    heads: int
    attention: GroupedHeads | LatentHeads
    window: SlidingWindow | None
    dense_width: int
    """The width of the feed-forward network in a layer without experts, or 0 if there is none."""
    has_mlp_bias: bool
    mixture: Mixture | None

    @property
    def dense_layers(self) -> int:
        return self.layers - (self.mixture.layers if self.mixture else 0)

    def valid_tp(self) -> list[int]:
        """Return every number of devices among which tensor parallelism can split the network."""
        return [tp for tp in range(1, self.heads + 1) if not self._undivided(tp)]

    def check_tp(self, tp: int) -> None:
        if undivided := self._undivided(tp):
            valid = ", ".join(map(str, self.valid_tp()))
            raise InputError(f"tp={tp} does not divide {undivided}; choose tp from {valid}")

    def _undivided(self, tp: int) -> str:
        """Name the first size that `tp` devices cannot share, or return "" if there is none."""
        sizes = {"the {:,} attention heads": self.heads}
        # With fewer KV heads than devices, the heads are repeated.
        if isinstance(self.attention, GroupedHeads) and tp % self.attention.kv_heads:
            sizes["the {:,} KV heads, and is not a multiple of them"] = self.attention.kv_heads
        sizes["the feed-forward width of {:,}"] = self.dense_width
        if self.mixture:
            sizes["the experts' width of {:,}"] = self.mixture.width
        return next((text.format(size) for text, size in sizes.items() if size % tp), "")
