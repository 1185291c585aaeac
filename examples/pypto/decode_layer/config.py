"""The sizes of a small mixture-of-experts model, and the tiles that its kernels work in."""

from dataclasses import dataclass

import pypto.language as pl


@dataclass(frozen=True)
class Model:
    heads: int
    head_size: int
    expert_size: int
    experts: int = 32
    experts_per_token: int = 2
    epsilon: float = 1e-6

    @property
    def hidden_size(self):
        return self.heads * self.head_size


MODEL = Model(heads=16, head_size=16, expert_size=128)
STORAGE = 0  # The position of the weights' and the activations' dtype in the next line.
DTYPE = (pl.BF16, pl.FP16, pl.FP32)[STORAGE]

PAGE = 16  # The tokens in one page of the cache.
NORM_ROWS = 8
ROWS = 16
COLUMNS = 64
DEPTH = 64

assert MODEL.hidden_size % DEPTH == 0, "the tiles must divide the hidden size"
