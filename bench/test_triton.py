"""Four `@triton.jit` kernels through `from_triton`, beside Triton's own interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import tilewright as tw
from support import run

kernels = pytest.importorskip("triton_kernels")
SCRIPT = Path(kernels.__file__)
_PEAK = """
import sys, tracemalloc, numpy as np, tilewright as tw
from triton_kernels import softmax
x, kernel = np.zeros(1024, "float32"), tw.golden.from_triton(softmax)
kernel[(1,)](x, x.copy(), 0, 1024)
tracemalloc.start()
kernel[(int(sys.argv[1]),)](x, x.copy(), 0, 1024)
print(tracemalloc.get_traced_memory()[1] / 2**20)
"""


@pytest.mark.parametrize("name", kernels.LAUNCHES)
@pytest.mark.parametrize("contender", ["tilewright", "with tolerances", "with Hopper's products"])
def test_ours(contest, name, contender):
    kernel, grid, args, out, expected = kernels.LAUNCHES[name]()
    launcher = tw.golden.from_triton(kernel, dot="hopper" if "Hopper" in contender else "fast")
    launch = (launcher.golden if "tolerances" in contender else launcher)[grid]
    with threadpool_limits(1):
        found = contest(f"Triton {name}", contender, lambda: launch(*args), rounds=3)
    out = found.outputs["out"] if "tolerances" in contender else out
    np.testing.assert_allclose(out, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("name", kernels.LAUNCHES)
def test_interpreter(contest, name):
    """It needs a process of its own. The process is ready before the clock starts."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "TRITON_INTERPRET": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, SCRIPT, name], env=environment, **pipes) as child:

        def launch():
            print(file=child.stdin, flush=True)
            return child.stdout.readline()

        assert child.stdout.readline() == "ready\n"
        contest(f"Triton {name}", "Triton's interpreter", launch, rounds=1, warmup=0)
    assert child.returncode == 0


def test_memory_by_grid(note):
    for programs in (1_000, 100_000):
        done = run(sys.executable, "-c", _PEAK, programs, env={"PYTHONPATH": str(SCRIPT.parent)})
        note(f"{programs:,} programs on the same buffers: {float(done.stdout):.1f} MiB at the peak")
