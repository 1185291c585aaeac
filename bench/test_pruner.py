"""Times Triton's autotuner with and without our pruning hook. It needs a GPU and torch."""

import itertools
import random
import time

import numpy as np
import pytest

import tilewright as tw
from workloads import sized

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language
NEEDS_A_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
pytestmark = [pytest.mark.study, NEEDS_A_GPU]
CONFIGS = sized(64, 6)
SHAPES = [
    (16, 6144, 4096),
    (208, 2560, 2560),
    (768, 3072, 768),
    (1504, 1504, 6000),
    (3008, 6144, 2048),
]


def product(a, b, c, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    tiles_m = tl.cdiv(M, BLOCK_M)
    tiles_n = tl.cdiv(N, BLOCK_N)
    row, column = tl.swizzle2d(
        tl.program_id(0) // tiles_n, tl.program_id(0) % tiles_n, tiles_m, tiles_n, 8
    )
    rows = (row * BLOCK_M + tl.arange(0, BLOCK_M))[:, None]
    columns = (column * BLOCK_N + tl.arange(0, BLOCK_N))[None, :]
    depths = tl.arange(0, BLOCK_K)
    left = a + rows * K + depths[None, :]
    right = b + depths[:, None] * N + columns
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, K, BLOCK_K):
        x = tl.load(left, (rows < M) & (depths[None, :] < K - start), 0)
        y = tl.load(right, (columns < N) & (depths[:, None] < K - start), 0)
        total = tl.dot(x, y, total)
        left = left + BLOCK_K
        right = right + BLOCK_K * N
    tl.store(c + rows * N + columns, total.to(tl.bfloat16), (rows < M) & (columns < N))


def configs():
    """Return a seeded sample of the tilings that a GPU can run. Each takes a second to compile."""
    candidates = itertools.product(
        (16, 32, 64, 128, 256), (32, 64, 128, 256), (32, 64, 128), (4, 8), range(2, 6)
    )
    runnable = [
        triton.Config(
            {"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}, num_warps=warps, num_stages=stages
        )
        for m, n, k, warps, stages in candidates
        if 128 * warps <= m * n <= 4096 * warps and 2 * stages * k * (m + n) <= 232_448
    ]
    return random.Random(0).sample(runnable, CONFIGS)


def launch(kernel, m, n, k):
    a, b, c = (torch.randn(s, device="cuda").bfloat16() for s in ((m, k), (k, n), (m, n)))
    run = kernel[lambda meta: (triton.cdiv(m, meta["BLOCK_M"]) * triton.cdiv(n, meta["BLOCK_N"]),)]
    return lambda: run(a, b, c, m, n, k)


def test_tuning(note, tmp_path, monkeypatch):
    launch(
        triton.autotune(configs()[:1], [])(triton.jit(product)), 16, 16, 16
    )()  # This starts CUDA.
    speeds = {}
    hook = tw.tuners.triton_pruner(top=5)
    for name, pruning in (("with the hook", {"early_config_prune": hook}), ("without", None)):
        monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / name.replace(" ", "-")))
        kernel = triton.autotune(configs(), list("MNK"), prune_configs_by=pruning)(
            triton.jit(product)
        )
        runs = [launch(kernel, *shape) for shape in SHAPES]
        start = time.perf_counter()
        for run in runs:
            run()
        note(
            f"{torch.cuda.get_device_name()}, {name}: tuned in {time.perf_counter() - start:.1f} s"
        )
        speeds[name] = 1 / np.array(
            [triton.testing.do_bench(r, return_mode="median") for r in runs]
        )
    kept = speeds["with the hook"] / speeds["without"]
    assert np.isfinite(kept).all()
    note(f"speed kept: {np.exp(np.log(kept).mean()):.3f} on average, and {kept.min():.3f} at least")
