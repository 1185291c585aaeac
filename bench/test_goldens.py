"""Times a large MXFP8 golden with its tolerance against one float64 product of the same size."""

import json

import numpy as np
import pytest

import tilewright as tw
from memory import peak_mib
from support import COMMAND
from workloads import sized

SIDE = sized(4096, 256)
OPERAND = {"dtype": "float8_e4m3fn", "mx": "floor"}
CONTRACT = dict.fromkeys("mnk", SIDE) | {"a": OPERAND, "b": OPERAND, "out": "bfloat16"}


def test_mx_golden(contest, tmp_path):
    a = np.random.default_rng(0).normal(size=(SIDE, SIDE))

    def golden():
        found = tw.golden.load(CONTRACT).golden(seed=0, threads=1)
        found.save(tmp_path / "golden", overwrite=True)
        return found.outputs["out"]

    rival = {"one float64 BLAS product": lambda: a @ a}
    for out in contest("MXFP8 golden, from seed to folder", golden, rival, rounds=3).values():
        assert out.astype(float).std() == pytest.approx(SIDE**0.5, rel=0.05)


@pytest.mark.study
def test_peak_memory(note, tmp_path):
    contract = tmp_path / "matmul.yaml"
    contract.write_text(json.dumps(CONTRACT))
    peak = peak_mib([*COMMAND, "golden", contract, "-o", tmp_path / "out"])
    assert (tmp_path / "out/out.bin").stat().st_size == 2 * SIDE**2
    note(f"peak memory of the MXFP8 golden: {peak:.0f} MiB")
