"""Times four `@triton.jit` kernels through `from_triton` against Triton's own interpreter."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from support import run
from workloads import sized

kernels = pytest.importorskip("triton_kernels")
SCRIPT = Path(kernels.__file__)
_PRINT_PEAK_MIB = """
import sys, tracemalloc, numpy as np, tilewright as tw
from triton_kernels import softmax
x, kernel = np.zeros(1024, "float32"), tw.golden.from_triton(softmax)
kernel[(1,)](x, x.copy(), 0, 1024)
tracemalloc.start()
kernel[(int(sys.argv[1]),)](x, x.copy(), 0, 1024)
print(tracemalloc.get_traced_memory()[1] / 2**20)
"""


SMALL_SIZES = {"softmax": (4, 100), "layer norm": (4, 100), "matmul": (64, 64, 64)}


@contextmanager
def interpreter(name, sizes):
    """Yield a function that launches a kernel in Triton's interpreter.

    The interpreter runs in a process of its own, which is ready before the clock starts and checks
    its output when it ends.
    """
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "TRITON_INTERPRET": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, SCRIPT, name, *map(str, sizes)]
    with subprocess.Popen(command, env=environment, **pipes) as child:
        assert child.stdout.readline() == "ready\n"

        def launch():
            print(file=child.stdin, flush=True)
            return child.stdout.readline()

        yield launch
    assert child.returncode == 0


def launches(name, sizes):
    """Return each of our ways to run a kernel, by name. Checking them here also warms them up."""
    kernel, grid, args, out, expected = kernels.LAUNCHES[name](*sizes)
    fast, hopper = (tw.golden.from_triton(kernel, dot=dot) for dot in ("fast", "hopper"))
    ours = {"tilewright": fast[grid], "with tolerances": fast.golden[grid]}
    if name in ("matmul", "causal attention"):
        ours["with Hopper's products"] = hopper[grid]
    for launch in ours.values():
        out[...] = 0
        golden = launch(*args)
        found = golden.outputs["out"] if launch is ours["with tolerances"] else out
        np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)
    return {contender: partial(launch, *args) for contender, launch in ours.items()}


@pytest.mark.study
@pytest.mark.parametrize("name", sized(kernels.LAUNCHES, ["matmul"]))
def test_beside_the_interpreter(contest, name):
    sizes = sized((), (64, 64, 64))
    with interpreter(name, sizes) as rival:
        ours = launches(name, sizes)
        rivals = {"Triton's interpreter": rival}
        found = contest(f"Triton {name}", ours, rivals, rounds=3, warmup=0)
    assert found["Triton's interpreter"] == "done\n"


@pytest.mark.parametrize("name", kernels.LAUNCHES)
def test_beside_numpy(contest, name):
    """The interpreter is too slow for many rounds, so this tracks against a plain `exp`."""
    ours = launches(name, sized((), SMALL_SIZES.get(name, (1, 64))))
    values = np.linspace(0, 1, sized(1 << 16, 16))
    rival = {"NumPy's exp, as a yardstick": lambda: [np.exp(values).sum() for _ in range(2000)]}
    assert contest(f"Triton {name}, tracked", ours, rival, rounds=5, warmup=0)["with tolerances"]


@pytest.mark.study
def test_memory_by_grid(note):
    for programs in sized((1_000, 100_000), (10,)):
        done = run(
            sys.executable, "-c", _PRINT_PEAK_MIB, programs, env={"PYTHONPATH": str(SCRIPT.parent)}
        )
        assert done.returncode == 0, done.stderr
        note(f"{programs:,} programs on the same buffers: {float(done.stdout):.1f} MiB at the peak")
