"""Input far past each stated limit is refused by name, under a cap on memory and on time."""

import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support import DATA, ROOT, run

RUN_UNDER_CAPS = """
import json, resource, sys, time
import tilewright as tw
from tilewright.cli.app import app

def outcome(arguments):
    try:
        return f"status {app(arguments, standalone_mode=False)}"
    except tw.InputError as error:
        return str(error)

commands = json.load(open("commands.json"))
for arguments in commands.pop("warm"):
    outcome(arguments)
held = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (held + 2**30, -1))
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 60, -1))
json.dump({name: outcome(each) for name, each in commands.items()}, open("outcomes.json", "w"))
"""
SOFTMAX = "model: softmax\ninputs: {batch: 1, k: 8, dtype: bf16}\n"
SPEC = SOFTMAX + "axes: {q: [1]}\n"
HEADER = "batch,q,k,dtype"
EXPONENTIAL_ALIASES = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
PROGRAM = (ROOT / "examples/pypto/softmax.py").read_text()
KERNEL = """\
import pypto.language as pl
@pl.jit
def kernel(x: pl.Tensor[[8, 8], pl.FP32], out: pl.Out[pl.Tensor[[8, 8], pl.FP32]]):
    t = pl.load(x, [0, 0], [8, 8])
    {}
    return pl.store(t, [0, 0], out)
"""
TTIR = "tt.func public @k(%p: !tt.ptr<f32>) {{\n%t = arith.constant true\n{}\ntt.return\n}}"
ENDLESS_LOOP = "cf.br ^a\n^a:\ncf.cond_br %t, ^a, ^b\n^b:"
CONTRACT = "a: {dtype: fp16}\nb: {dtype: fp16}\nout: {dtype: fp16}\n"


def npz_claiming_shape(shape):
    """Return an .npz file with no data, whose array's header claims this shape."""
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive, archive.open("out.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    return out.getvalue()


SWEEP = "sweep {} -o out"
CASES = "sweep softmax --cases {}"
GOLDEN = "golden {} --seed 0 -o out"
LAUNCH = GOLDEN + " --grid 1 p=[1]"
# Each file name maps to a command, the contents of the file, and text that the refusal must have.
PAST_A_LIMIT = {
    "long.yaml": (SWEEP, SPEC + "#" * 2**21, "1,048,576"),
    "deep.yaml": (SWEEP, SPEC + "where: " + "[" * 100_000, "20"),
    "aliases.yaml": (SWEEP, SPEC + "a0: &a0 [1]\n" + EXPONENTIAL_ALIASES, "200,000"),
    "axes.yaml": (SWEEP, SPEC[:-2] + "".join(f", x{i}: [1]" for i in range(999)) + "}", "64"),
    "points.yaml": (SWEEP, SOFTMAX + "axes: {q: {from: 1, to: 1e17}}", "narrow the axes"),
    "wide.yaml": (SWEEP, SPEC + f"where: [{'q + ' * 9999} 1 > 0]", "1,000"),
    "nested.yaml": (SWEEP, SPEC + f"where: [{'-' * 900}q > 0]", "50"),
    "power.yaml": (SWEEP, SPEC + "where: [9 ** 9 ** 9 ** 9 > q]", "1000"),
    "line.csv": (CASES, f"{HEADER}\n1,1,1,{'x' * 2**24}", "1,048,576"),
    "columns.csv": (CASES, HEADER + "".join(f",c{i}" for i in range(50_000)) + "\n1", "1,000"),
    "digits.csv": (CASES, f"{HEADER}\n1,{'9' * 100_000},1,bf16", "1,000"),
    "deep.jsonl": (CASES, '{"q": ' + "[" * 100_000, "line 1"),
    "long.py": (GOLDEN, PROGRAM + "#" * 2**21, "1,048,576"),
    "deep.py": (GOLDEN, KERNEL.format(f"n = {'(' * 9999}1{')' * 9999}"), "nested"),
    "chain.py": (GOLDEN, KERNEL.format(f"n = {'1 + ' * 99_999}1"), "nested"),
    "power.py": (GOLDEN, KERNEL.format("n = 9 ** 9 ** 9 ** 9"), "1,024"),
    "repeat.py": (GOLDEN, KERNEL.format("n = [1] * 10**12"), "unsupported"),
    "loop.py": (GOLDEN, KERNEL.format("for i in pl.range(10**12): t = pl.abs(t)"), "200,000"),
    "calls.py": (GOLDEN + " --entry kernel", KERNEL.format("kernel(x, out)"), "32"),
    "shape.py": (GOLDEN, KERNEL.format("pass").replace("[[8, 8]", "[[10**6, 10**6]"), "134,217"),
    "long.ttir": (LAUNCH, " " * 2**25, "16,777,216"),
    "deep.ttir": (LAUNCH, TTIR.format("scf.if %t {\n" * 9999 + "}" * 9999), "100"),
    "type.ttir": (LAUNCH, TTIR.format(f"%x = arith.constant 0 : {'tensor<' * 9999}"), "100"),
    "tensor.ttir": (
        LAUNCH,
        TTIR.format("%x = arith.constant dense<0> : tensor<1048576x1048576xi32>"),
        "16,777,216",
    ),
    "forever.ttir": (LAUNCH, TTIR.format(ENDLESS_LOOP), "250,000"),
    "grid.ttir": (GOLDEN + " --grid 99999999,99999999 p=[1]", TTIR.format(""), "2,147,483,646"),
    "product.yaml": (GOLDEN, CONTRACT + "m: 1e6\nn: 1e6\nk: 1", "134,217,728"),
    "claim.npz": (
        f"compare {DATA / 'golden-v1'} {{}}",
        npz_claiming_shape((2**20, 2**20)),
        "268,435,456",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_each_refusal_is_quick_small_and_names_its_limit():
    Path("warm.csv").write_text(f"{HEADER}\n1,1,1,bf16")
    warm = [CASES.format("warm.csv"), f"compare {DATA}/golden-v1 {DATA}/golden-v1/out.bin"]
    commands = {"warm": [command.split() for command in warm]}
    for name, (command, content, _) in PAST_A_LIMIT.items():
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        commands[name] = command.format(name).split()
    Path("commands.json").write_text(json.dumps(commands))
    result = run(sys.executable, "-c", RUN_UNDER_CAPS)
    assert result.returncode == 0, result.stderr[-2000:]
    outcomes = json.loads(Path("outcomes.json").read_text())
    wrong = {}
    for name, (_, _, limit) in PAST_A_LIMIT.items():
        message = outcomes[name]
        if limit not in message or len(message) > 300:
            wrong[name] = message[:300]
    assert not wrong
    assert not Path("out").exists()
