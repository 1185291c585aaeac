"""Times the values of three model-sized PyPTO kernels against NumPy with the same roundings."""

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np
import pytest

import tilewright as tw
from oracles import decode_layer as oracle
from support import ROOT
from workloads import sized

BLOCKS = ROOT / "examples/pypto/decode_layer/blocks.py"
STORAGE = {"bfloat16": 0, "float16": 1, "float32": 2}
PAGE = 128


def normal(dtype, *shape):
    values = np.random.default_rng(shape).standard_normal(shape, np.float32)
    return (values * shape[0] ** -0.25).astype(dtype)


def rms_norm(dtype):
    size = sized(4096, 128)
    return {"MODEL.heads": size // 16}, [normal(dtype, size, size), normal(dtype, 1, size)], ()


def feed_forward(dtype):
    tokens, hidden, inner = sized((128, 2048, 5632), (128, 256, 256))
    sizes = {"MODEL.heads": hidden // 16, "MODEL.expert_size": inner}
    shapes = (tokens, hidden), (hidden, inner), (hidden, inner), (inner, hidden)
    tiles = {"ROWS": 128, "COLUMNS": 256, "DEPTH": 128}
    return sizes | tiles, [normal(dtype, *shape) for shape in shapes], ()


def paged_attention(dtype):
    tokens, pages = sized((32, 32), (2, 2))
    slots = tokens * pages * PAGE
    table = np.random.default_rng(0).permutation(tokens * pages).reshape(tokens, -1).astype("int32")
    lengths = (pages * PAGE - np.arange(tokens) * 3).astype("int32")
    cache = normal(dtype, 2, slots, 128)
    arguments = [normal(dtype, tokens, 16 * 128), *cache, table, lengths]
    return {"MODEL.head_size": 128, "PAGE": PAGE}, arguments, (PAGE,)


@pytest.mark.parametrize("dtype", sized(STORAGE, ["bfloat16"]))
@pytest.mark.parametrize("kernel", [rms_norm, feed_forward, paged_attention])
def test_model_kernel(contest, kernel, dtype):
    sizes, arguments, constants = kernel(dtype)
    name = kernel.__name__
    program = tw.golden.load(BLOCKS, entry=name, sizes=sizes | {"STORAGE": STORAGE[dtype]})
    rivals = {"NumPy": lambda: getattr(oracle, name)(*arguments, *constants)}
    found = contest(
        f"PyPTO {name}, {dtype}", lambda: program.run(arguments)["out"], rivals, rounds=5
    )
    ours, theirs = (each.astype(float) for each in found.values())
    np.testing.assert_allclose(ours, theirs, atol=0.01 * np.abs(theirs).max())
