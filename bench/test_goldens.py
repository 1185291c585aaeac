"""A large MXFP8 golden with its tolerance, beside one float64 product of the same size."""

import json
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import tilewright as tw
from memory import peak_mib

SIDE = 4096
OPERAND = {"dtype": "float8_e4m3fn", "mx": "floor"}
CONTRACT = dict.fromkeys("mnk", SIDE) | {"a": OPERAND, "b": OPERAND, "out": "bfloat16"}


@pytest.mark.parametrize("contender", ["tilewright", "one float64 BLAS product"])
def test_mx_golden(contest, contender, tmp_path):
    a = np.random.default_rng(0).normal(size=(SIDE, SIDE))

    def golden():
        found = tw.golden.load(CONTRACT).golden(seed=0, threads=1)
        found.save(tmp_path / "golden", overwrite=True)
        return found.outputs["out"]

    with threadpool_limits(1):
        run = golden if contender == "tilewright" else lambda: a @ a
        out = contest("MXFP8 golden, from seed to folder", contender, run, rounds=2)
    assert out.astype(float).std() == pytest.approx(SIDE**0.5, rel=0.05)


def test_peak_memory(benchmark, note, tmp_path):
    (contract := tmp_path / "matmul.yaml").write_text(json.dumps(CONTRACT))
    command = [sys.executable, "-m", "tilewright", "golden", contract, "-o", tmp_path / "out"]
    peak = benchmark.pedantic(peak_mib, [command], rounds=1)
    note(f"peak memory of the MXFP8 golden: {peak:.0f} MiB")
