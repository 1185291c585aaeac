"""The kinds of operation in a step, each with the work and the memory of one call.

A size that depends on the batch or the context is an array, with one value for each step.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilewright.core.dtypes import DType
from tilewright.datasets.arrays import Array
from tilewright.kernels.attention.causal import mean_keys_seen

ACTIVATION_BYTES = 2

Size = Array | int


class Work(NamedTuple):
    """What one call computes and moves. The counts are floats, which cannot overflow."""

    bytes: Array
    """The traffic of moving each tensor once, or for a collective, the size of its tensor."""
    flops: Array | float = 0.0
    """The operations of the matrix products, counted as if there were no mask."""
    useful_flops: Array | float = 0.0
    resident_bytes: Array | float = 0.0
    """The weights and the cache that the call has to read from DRAM."""
    cache_bytes: Array | float = 0.0
    """The cache that the call's layer holds."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """A call that a step makes `count` times."""

    name: str
    count: int
    dtype: DType

    @property
    def weights(self) -> int:
        """The weight elements that one call's layer holds on this device."""
        return 0

    @property
    def weight_bytes(self) -> float:
        return self.weights * self.dtype.bits / 8

    @property
    def sizes(self) -> dict[str, Size]:
        """The sizes that the operation's row shows."""
        return {}

    def work(self) -> Work:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Linear(Operation):
    """Products of `m` x `k` activations by `k` x `n` weights."""

    m: Array
    n: int
    k: int
    has_bias: bool = False
    matrices: int = 1
    """The matrices that the layer holds: one, or one for each head or expert."""
    products: Size = 1
    """The matrices that a call uses."""
    useful_rows: Array | None = None
    """The rows of all the products, if rounding `m` up has added some."""

    @property
    def weights(self) -> int:
        return self.matrices * self.n * (self.k + self.has_bias)

    @property
    def sizes(self) -> dict[str, Size]:
        return {"m": self.m, "n": self.n, "k": self.k, "products": self.products}

    def work(self) -> Work:
        rows = 1.0 * (self.m * self.products if self.useful_rows is None else self.useful_rows)
        flops = 2 * rows * self.n * self.k
        read_bytes = self.weight_bytes / self.matrices * self.products
        return Work(
            bytes=read_bytes + rows * (self.n + self.k) * ACTIVATION_BYTES,
            flops=flops,
            useful_flops=flops,
            resident_bytes=read_bytes,
        )


@dataclass(frozen=True, kw_only=True)
class Attention(Operation):
    """Causal attention of `q` new tokens against `k` keys, for each of `requests`."""

    requests: Array
    heads: int
    kv_heads: int
    q: Array
    k: Array
    window: int | None
    head_dim: int
    v_dim: int
    cached_dim: int
    """The elements that the cache holds for each token."""
    is_latent: bool = False
    """Whether each value is a part of its key."""

    @property
    def sizes(self) -> dict[str, Size]:
        return {
            "heads": self.heads,
            "kv_heads": self.kv_heads,
            "q": self.q,
            "k": self.k,
            "head_dim": self.head_dim,
            "v_dim": self.v_dim,
        }

    @property
    def costed_q(self) -> Array:
        """The queries of a problem without a window that has as many scores as this one.

        A window of `w` leaves as many scores as a causal mask leaves to the last `w` queries.
        """
        return self.q if self.window is None else np.minimum(self.q, self.window)

    def work(self) -> Work:
        requests = 1.0 * self.requests
        both_dims = self.head_dim + self.v_dim
        flops_per_score = 2 * requests * self.heads * both_dims
        keys_seen = mean_keys_seen(self.costed_q, self.k)  # type: ignore[arg-type]
        seen_scores = self.costed_q * keys_seen
        key_dim = self.head_dim if self.is_latent else both_dims
        key_bytes = requests * self.kv_heads * self.k * key_dim * ACTIVATION_BYTES
        cached_keys = self.k if self.window is None else np.minimum(self.k, self.window)
        return Work(
            bytes=key_bytes + requests * self.heads * self.q * both_dims * ACTIVATION_BYTES,
            flops=flops_per_score * self.q * self.k,
            useful_flops=flops_per_score * seen_scores,
            resident_bytes=key_bytes,
            cache_bytes=requests * cached_keys * self.cached_dim * ACTIVATION_BYTES,
        )


@dataclass(frozen=True, kw_only=True)
class Elementwise(Operation):
    """An operation whose time is that of its memory traffic, such as a norm."""

    elements: Array
    """The elements that a call reads and writes."""
    parameters: int = 0

    @property
    def weights(self) -> int:
        return self.parameters

    def work(self) -> Work:
        return Work(bytes=float(ACTIVATION_BYTES) * self.elements)


@dataclass(frozen=True, kw_only=True)
class Collective(Operation):
    """An exchange between the devices, whose time is not modelled."""

    elements: Array

    def work(self) -> Work:
        return Work(bytes=float(ACTIVATION_BYTES) * self.elements)


@dataclass(frozen=True, kw_only=True)
class Experts(Operation):
    """A layer of gated experts, among which the tokens are spread evenly."""

    tokens: Array
    hidden: int
    width: int
    """The width of one expert on this device."""
    tp: int
    experts: int
    top_k: int
    activation_dtype: DType

    @property
    def weights(self) -> int:
        return 3 * self.experts * self.hidden * self.width

    @property
    def sizes(self) -> dict[str, Size]:
        return {"m": self.tokens, "n": self.width, "k": self.hidden, "products": self.touched}

    @property
    def touched(self) -> Array:
        """The experts that get at least one token."""
        return (self.tokens * self.top_k).clip(max=self.experts)

    def work(self) -> Work:
        parts = [part.work() for part in self.unfused()]
        return Work._make(sum(values) for values in zip(*parts, strict=True))

    def unfused(self) -> list[Operation]:
        """Return the kernels that do the layer's work on a chip without a model of the whole."""
        rows = self.tokens * self.top_k

        def product(name: str, n: int, k: int) -> Linear:
            return Linear(
                name=f"{self.name}_{name}",
                count=self.count,
                dtype=self.dtype,
                m=-(-rows // self.touched),
                n=n,
                k=k,
                matrices=self.experts,
                products=self.touched,
                useful_rows=rows,
            )

        def traffic(name: str, elements: Array) -> Elementwise:
            name = f"{self.name}_{name}"
            return Elementwise(
                name=name, count=self.count, dtype=self.activation_dtype, elements=elements
            )

        return [
            product("gate_up", n=2 * self.width, k=self.hidden),
            traffic("activation", 3.0 * rows * self.width),
            product("down", n=self.hidden, k=self.width),
            traffic("combine", 1.0 * (rows + self.tokens) * self.hidden),
        ]
