"""Measures the peak memory of the goldens of quantised experts, beside whole-tensor NumPy."""

import json
import shutil
import sys

import numpy as np
import pytest
import yaml

import tilewright as tw
from memory import peak_mib
from support import COMMAND
from workloads import ROOT, sized

pytestmark = pytest.mark.study

N, K = sized((4096, 7168), (128, 256))
KINDS = ["nvfp4", "fp8"]
RIVAL = [sys.executable, ROOT / "bench/rivals/experts.py"]
LIMIT_MIB = 2e9 / 2**20


@pytest.fixture
def scratch(tmp_path):
    """A folder that is removed at once, since it grows to gigabytes."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("kind", sized(KINDS, KINDS[:1]))
def test_32_experts_from_a_seed(kind, note, scratch):
    example = ROOT / f"examples/experts_{kind}.yaml"
    out = scratch / "out"
    peak = peak_mib([*COMMAND, "golden", example, f"n={N}", f"k={K}", "--seed", "1", "-o", out])
    assert (out / "b.bin").stat().st_size == 32 * N * K // (2 if kind == "nvfp4" else 1)
    assert peak < LIMIT_MIB
    note(f"peak memory of 32 {kind} experts, from a seed: {peak:.0f} MiB")


@pytest.mark.parametrize("kind", KINDS)
def test_8_experts_from_a_file(kind, note, scratch):
    """The rival's memory grows with the experts, so it is given only 8."""
    groups = [32] * 8
    example = yaml.safe_load((ROOT / f"examples/experts_{kind}.yaml").read_text())
    contract, inputs, out, dump = (scratch / name for name in ("c.yaml", "x.npz", "out", "y.npy"))
    contract.write_text(json.dumps(example | {"m": sum(groups), "n": N, "k": K, "groups": groups}))
    random = np.random.default_rng(0)
    shapes = {"a": (sum(groups), K), "b": (len(groups), K, N)}
    arrays = {
        name: random.standard_normal(shape, "f4").astype("f2") for name, shape in shapes.items()
    }
    np.savez(inputs, **arrays)

    ours = peak_mib([*COMMAND, "golden", contract, "--inputs", inputs, "-o", out])
    theirs = peak_mib([*RIVAL, kind, inputs, dump, *map(str, groups)])
    tw.golden.assert_matches(out, dump)
    note(f"peak memory of 8 {kind} experts: {ours:.0f} MiB; whole-tensor NumPy: {theirs:.0f} MiB")
