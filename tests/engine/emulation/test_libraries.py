"""The sanitizer on two releases of a real library, which `make libraries` installs."""

import os
import sys

import pytest

from support import ROOT, run, write

OLD_RELEASE = ROOT / "build/fla-0.3.2"
pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not OLD_RELEASE.exists(), reason="this needs `make libraries`"),
]

_SCRIPT = """
import torch
from {module} import causal_conv1d

x, weight, state = [
    torch.randn(shape, device="cuda", requires_grad=True)
    for shape in [(1, 21, 32), (32, 4), (3, 32, 4)]
]
starts = torch.tensor([0, 1, 18, 21], device="cuda", dtype=torch.int32)
y, _ = causal_conv1d(x, weight, initial_state=state, output_final_state=True, cu_seqlens=starts)
y.square().sum().backward()
"""


def run_convolution(module, *paths):
    script = write("convolve.py", _SCRIPT.format(module=module))
    environment = {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    return run(sys.executable, "-m", "tilewright", "run", "--strict", script, env=environment)


def test_the_race_in_fla_0_3_2_is_found():
    done = run_convolution("fla.modules.convolution", OLD_RELEASE)
    assert done.returncode == 1
    assert "with 1 finding.\n[race]" in done.stderr
    assert " of dh0 without an atomic" in done.stderr


def test_fla_0_6_2_is_clean():
    done = run_convolution("fla.modules.causal_conv1d")
    assert done.returncode == 0, done.stderr
    assert "4 launches of 4 kernels ran on the CPU, with 0 findings." in done.stderr
    assert "leaked" not in done.stderr
