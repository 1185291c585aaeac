"""The pruner against Triton's own compiler for sm_90, which needs no GPU."""

import itertools
import random

import numpy as np
import pytest

import tilewright as tw

triton = pytest.importorskip("triton")
tl = triton.language

HOPPER_SHARED_BYTES = 232_448
TRITON_TYPES = {"bfloat16": "bf16", "float32": "fp32", "int8": "i8", "float8_e4m3fn": "fp8e4nv"}


@triton.jit
def matmul(
    a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, K_MAJOR: tl.constexpr
):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty.is_int() else tl.float32)
    for start in range(0, K, BK):
        depths = start + tl.arange(0, BK)
        b_offsets = depths[:, None] + columns * K if K_MAJOR else depths[:, None] * N + columns
        a_tile = tl.load(a + rows * K + depths[None, :])
        total = tl.dot(a_tile, tl.load(b + b_offsets), total, out_dtype=total.dtype)
    tl.store(c + rows * N + columns, total.to(c.dtype.element_ty))


def config(m, n, k, warps=4, stages=3, **more):
    return triton.Config({"BM": m, "BN": n, "BK": k, **more}, warps, stages)


def pruned(configs, dtype="bfloat16", top=1, order="C", **sizes):
    a, b = (np.zeros((2, 2), dtype, order) for _ in "ab")
    arguments = {"a": a, "b": b, "M": 1024, "N": 1024, "K": 1024} | sizes
    return tw.tuners.triton_pruner(top=top)(configs, arguments)


def runs_on_hopper(each, dtype, order):
    constants = each.kwargs | {"K_MAJOR": order == "F"}
    signature = dict.fromkeys("abc", f"*{TRITON_TYPES[dtype]}") | dict.fromkeys("MNK", "i32")
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(signature))}
    signature |= dict.fromkeys(constants, "constexpr")
    options = {"num_warps": each.num_warps, "num_stages": each.num_stages, "enable_fp_fusion": True}
    try:
        compiled = triton.compile(
            triton.compiler.ASTSource(matmul, signature, constants, aligned),
            target=triton.backends.compiler.GPUTarget("cuda", 90, 32),
            options=options,
        )
    except (triton.CompilationError, AssertionError):
        return False
    return compiled.metadata.shared <= HOPPER_SHARED_BYTES and each.num_warps <= 32


def assert_agrees_with_the_compiler(configs, dtype, order="C"):
    kept = pruned(configs, dtype, top=len(configs), order=order)
    legal = [each for each in configs if runs_on_hopper(each, dtype, order)]
    assert 0 < len(legal) < len(configs)
    assert sorted(map(str, kept)) == sorted(map(str, legal))


@pytest.fixture(autouse=True)
def triton_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))


@pytest.mark.parametrize("dtype", TRITON_TYPES)
def test_the_least_depth_is_the_compilers(dtype):
    depths = [config(16, 16, k, stages=2) for k in (4, 8, 16, 32)]
    assert_agrees_with_the_compiler([*depths, config(48, 16, 32), config(16, 16, 32, 3)], dtype)


@pytest.mark.integration
@pytest.mark.parametrize("dtype", TRITON_TYPES)
@pytest.mark.parametrize("order", "CF")
def test_legal_means_that_triton_compiles_it(dtype, order):
    space = itertools.product(
        (8, 16, 32, 64, 128), (8, 64, 128, 256), (16, 64, 128, 256), (2, 4, 8), (1, 2, 3, 4, 5, 7)
    )
    # Tiles with very many outputs for each warp take minutes to compile.
    tilings = [each for each in space if each[0] * each[1] <= 2048 * each[3]]
    sample = random.Random(dtype + order).sample(tilings, 30)
    assert_agrees_with_the_compiler([config(*each) for each in sample], dtype, order)


def test_a_depth_that_triton_refuses_never_displaces_one_that_it_compiles():
    configs = [config(64, 64, 16), config(64, 64, 128)]
    assert pruned(configs, "int8", K=16) == configs[1:]
    tile = {"tile_m": 64, "tile_n": 64, "tile_k": 16, "warps": 4, "stages": 3}
    rows = tw.evaluate("gpu_matmul", {"m": 1, "n": 1, "k": 1, "dtype": ["int8", "bf16"]} | tile)
    assert rows["status"].to_list() == ["tile_k", "ok"]


def test_a_legal_config_without_a_cost_is_kept():
    configs = [config(8, 64, 64), config(16, 32, 32), config(128, 128, 64), config(48, 64, 64)]
    assert pruned(configs) == [configs[2], configs[0]]


class Bytes:
    """As much of a torch tensor as `triton.reinterpret` needs."""

    dtype = "torch.int8"
    data = device = None
    shape = (2, 2)

    def data_ptr(self):
        return 0


def test_a_reinterpreted_tensor_has_its_new_dtype(caplog):
    prune = tw.tuners.triton_pruner()
    sizes = {"M": 64, "N": 512, "K": 512}
    prune([config(64, 64, 64)], {"a": triton.reinterpret(Bytes(), tl.float8e4nv)} | sizes)
    assert "dtype=float8_e4m3fn was not measured" in caplog.text
    prune([config(64, 64, 64)], {"a": np.zeros(4, "int8").view("float16")} | sizes)
    assert "dtype=float16 was not measured" in caplog.text


def test_configs_that_differ_in_an_untimed_knob_stay_together(caplog):
    splits = (1, 2, 4, 8, 14)
    tiles = [(16, 32, 128), (16, 64, 128), (128, 256, 32)]
    configs = [config(*tile, SPLIT_K=split) for tile in tiles for split in splits]
    kept = pruned(configs, top=2, M=1, N=512, K=7168)
    assert sorted(map(str, kept)) == sorted(map(str, configs[:10]))
    assert "split_k=2 was not measured" in caplog.text
    for seed in range(3):
        shuffled = random.Random(seed).sample(configs, len(configs))
        assert pruned(shuffled, top=2, M=1, N=512, K=7168) == kept
