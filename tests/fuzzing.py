"""Damages valid files at random and runs a command on each, which may raise only `InputError`.

The tests run a few seeded cases of each target. `make fuzz` runs new ones for a set time.
"""

import argparse
import contextlib
import io
import itertools
import json
import logging
import random
import re
import shutil
import signal
import sys
import tempfile
import time
import traceback
import zipfile
from pathlib import Path
from typing import NamedTuple

import polars as pl

import tilewright as tw
from support import DATA, ROOT, invoked

MAX_SECONDS_PER_CASE = 60
"""The processor time after which a case counts as hung. It allows for compiling a kernel."""
_TOKEN = re.compile(r"[A-Za-z_%][\w.]*|\d+(?:\.\d+)?|\s+|.", re.DOTALL)
NUMBERS = ["0", "1", "2", "3", "-1", "33", "0.5", "1e400", "nan", str(2**31), str(2**63), "9" * 30]
MARKS = [
    *"()[]{}<>,:;=\"'*-#&!|\\\n\t\0",
    *("", "[]", "{}", "null", "None", "true", "...", "**", "\u00b2", "\u0663", "\ufeff", "\u2028"),
]
VALUES = [None, True, -1, 0, 1.5, 2**70, "", "x", "../x", [], {}, [[]], [0], [-1], ["x"], {"x": 1}]


def _can_damage(token, kind):
    if kind == "number":
        return token[0].isdigit()
    if kind == "word":
        return token[0].isalpha() or token[0] == "%"
    return True


def damaged_text(text, rng):
    """Make one change, which mostly swaps like for like so that the text still parses."""
    tokens = _TOKEN.findall(text)
    kind = rng.choice(["number"] * 3 + ["word"] * 4 + ["mark", "mark", "span", "line", "line"])
    candidates = [index for index, token in enumerate(tokens) if _can_damage(token, kind)]
    if not candidates:
        return rng.choice(MARKS)
    index = rng.choice(candidates)

    if kind == "line":
        lines = text.splitlines(keepends=True)
        start = rng.randrange(len(lines))
        inserted = rng.choices(lines, k=rng.randrange(2))
        lines[start : start + rng.randrange(2)] = inserted
        return "".join(lines)
    if kind == "span":
        span = slice(index, index + rng.randint(1, 9))
        tokens[span] = tokens[span] * rng.choice([0, 0, 2, 300])
    elif kind == "number":
        tokens[index] = rng.choice(NUMBERS)
    elif kind == "mark":
        tokens[index] = rng.choice(MARKS)
    else:
        # A TTIR value, whose name starts with %, is replaced only by another one.
        is_value = tokens[index].startswith("%")
        alike = [tokens[i] for i in candidates if tokens[i].startswith("%") == is_value]
        tokens[index] = rng.choice(alike)
    return "".join(tokens)


def damaged_json(value, rng):
    """Replace or delete one value, at any depth."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = damaged_json(value[key], rng)
    return value


def damaged_bytes(data, rng):
    """Cut the data short or change one byte, mostly near an end, where headers and footers are."""
    at = int(len(data) * rng.betavariate(0.4, 0.4))
    if rng.random() < 0.1:
        return data[:at]
    return data[:at] + rng.randbytes(1) + data[at + 1 :]


def damaged_archive(data, rng):
    """Damage the header of one array of an .npz file, and leave the archive itself sound."""
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        damaged_name = rng.choice(old.namelist())
        for name in old.namelist():
            member = old.read(name)
            if name == damaged_name:
                # The header follows 8 bytes of magic and version, and its own 2-byte length.
                end = member.index(b"\n", 10)
                header = damaged_text(member[10:end].decode().rstrip(), rng).encode()[:60_000]
                member = member[:8] + len(header).to_bytes(2, "little") + header + member[end + 1 :]
            new.writestr(name, member)
    return out.getvalue()


def damaged(path, rng):
    """Return a file's bytes with damage of a kind that suits its format."""
    data = path.read_bytes()
    keeps_container = rng.random() < 0.7
    if path.suffix == ".npz" and keeps_container:
        return damaged_archive(data, rng)
    if path.suffix == ".json" and keeps_container:
        return json.dumps(damaged_json(json.loads(data), rng)).encode()
    if path.suffix in (".npz", ".parquet", ".arrow") or rng.random() < 0.05:
        return damaged_bytes(data, rng)
    text = data.decode()
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        text = damaged_text(text, rng)
    return text.encode()


class FuzzTarget(NamedTuple):
    """One kind of input file, with valid examples of it and the commands that read it."""

    originals: list[Path | tuple[str, str | bytes]]
    """Files, folders, or names with their contents. One is copied into the folder `case`."""
    damaged_files: str
    """A glob for the files in that folder, one of which is damaged."""
    commands: list[str]
    """The commands to run, in which `{}` stands for the damaged file."""


def _table(suffix):
    shapes = {"src": [[64, 1], [1, 200]], "dst": [[64, 200], [3, 200]]}
    frame = pl.DataFrame({"dtype": ["fp16", "int8"], **shapes, "const_rank": [2, -1]})
    writers = {"jsonl": frame.write_ndjson, "parquet": frame.write_parquet}
    out = io.BytesIO()
    writers.get(suffix, frame.write_ipc)(out)
    return f"cases.{suffix}", out.getvalue()


_SPEC = """\
model: softmax
axes: {q: {from: 1, to: 64, step: 3}, k: {from: 2, to: 64, times: 2}, dtype: [bf16, fp32]}
inputs: {batch: 1}
sample: {rows: 5, seed: 1}
columns: [vec_real]
where:
"""
_WHERE = "- max(cdiv(q, 3), 2) ** 2 // k % 7 <= prod([q, k]) / sizeof(dtype) or q not in (1, 2)\n"
_CONTRACT = """\
m: 8
n: 16
k: 64
groups: [3, 5]
a: {dtype: float8_e4m3fn, mx: floor}
b: {dtype: fp4, mx: floor, layout: nz, transposed: true}
out: {dtype: bfloat16}
bias: {dtype: float32}
activation: gelu
"""
_HIPBLASLT = """\
[0]:transA,transB,grouped_gemm,batch_count,m,n,k,lda,beta,a_type,b_type,d_type,hipblaslt-Gflops,us
    T,N,0,1,512,16,1024,1024,0,bf16_r,bf16_r,bf16_r,1364,12.3
"""
_CUTLASS = """\
Provider,OperationKind,Operation,Status,m,n,k,A,B,C,batch_count,cta_m,warps_m,warps_n,warps_k,Runtime
CUTLASS,gemm,kernel,success,512,16,1024,f16:row,f16:column,f16:column,1,128,2,2,1,0.0123
"""
_TOOL_FILES = [
    *sorted((ROOT / "examples/tools").iterdir()),
    ("bench.log", _HIPBLASLT),
    ("report.gemm.csv", _CUTLASS),
    ("N=512,K=1024,dtype=fp8_w8a8.json", '{"16": {"BLOCK_SIZE_M": 64, "num_warps": 4}}'),
]
_SOFTMAX = "softmax batch=1 q=9 k=9 dtype=bf16"
_BROADCAST = "sweep broadcast --cases {}"
_GOLDEN = "golden case --seed 1 -o out --overwrite"
_READERS = ["export case --to csv -o x.csv", "report case -o x.html --overwrite"]
_PYPTO = [*sorted((DATA / "pypto").iterdir()), *sorted((ROOT / "examples/pypto").glob("*.py"))]
_TRITON = sorted((DATA / "triton").iterdir())
_DERIVED_CHIP = (
    "based_on: sg2262\nname: mine\nlanes: 32\neu_per_lane: {BF16: 8}\nsources: {lanes: a guess}\n"
)
_STEP = "--chip h200 --phase prefill,decode --batch 3 --context 5000 --tp 1,2"
TARGETS = {
    "spec": FuzzTarget([("spec.yaml", _SPEC + "- q > 1")], "*", ["sweep {}"]),
    "expression": FuzzTarget([("where.txt", _WHERE)], "*", ["sweep spec.yaml"]),
    "shape": FuzzTarget([("src.txt", s) for s in ("[64, 1]", "4x1", "(M, 1)")], "*", ["explain"]),
    "csv": FuzzTarget([ROOT / "examples/networks.csv"], "*", [_BROADCAST]),
    "table": FuzzTarget([_table(s) for s in ("jsonl", "parquet", "arrow")], "*", [_BROADCAST]),
    "tool": FuzzTarget(_TOOL_FILES, "*", ["sweep library_matmul --cases {}"]),
    "dataset": FuzzTarget([DATA / "dataset-v1"], "*", ["info case", *_READERS]),
    "chip": FuzzTarget(
        [ROOT / "engine/chips/sg2262.yaml"], "*", [f"explain {_SOFTMAX} --chip {{}}"]
    ),
    "based_on": FuzzTarget(
        [("mine.yaml", _DERIVED_CHIP)], "*", [f"explain {_SOFTMAX} --chip {{}}"]
    ),
    "config": FuzzTarget(
        sorted((ROOT / "examples/configs").iterdir()), "*", [f"network {{}} {_STEP}"]
    ),
    "contract": FuzzTarget([("matmul.yaml", _CONTRACT)], "*", [_GOLDEN]),
    "request": FuzzTarget(sorted((ROOT / "examples/designs").iterdir()), "*", ["design matmul {}"]),
    "pypto": FuzzTarget(_PYPTO, "*.py", ["check {}", "cost {}", _GOLDEN.replace("case", "{}")]),
    "ttir": FuzzTarget(_TRITON, "kernel.ttir", ["check case", f"{_GOLDEN} --max-passes 2000"]),
    "case": FuzzTarget([*_PYPTO[:3], *_TRITON], "[ci]*", [_GOLDEN]),
    "golden": FuzzTarget([DATA / "golden-v1"], "*.[jny]*", ["compare case case/out.bin"]),
}


def _prepare(target, rng):
    """Copy one of the target's originals into `case`, damage a file there, and return its path."""
    original = rng.choice(target.originals)
    case = Path("case")
    shutil.rmtree(case, ignore_errors=True)
    Path("x.csv").unlink(missing_ok=True)
    if isinstance(original, Path) and original.is_dir():
        shutil.copytree(original, case)
    else:
        case.mkdir()
        if isinstance(original, Path):
            shutil.copy(original, case)
        else:
            name, data = original
            (case / name).write_bytes(data.encode() if isinstance(data, str) else data)
    damaged_file = rng.choice(sorted(case.glob(target.damaged_files)))
    damaged_file.write_bytes(damaged(damaged_file, rng))
    return damaged_file


def _arguments(command, damaged_file):
    """Return the command line. An expression or a shape is first put where the command reads it."""
    if damaged_file.name == "where.txt":
        Path("spec.yaml").write_bytes(_SPEC.encode() + damaged_file.read_bytes())
    if damaged_file.name == "src.txt":
        src = damaged_file.read_text(errors="replace")
        return ["explain", "broadcast", "dtype=fp16", f"src={src}", "dst=[M,200]"]
    return command.format(damaged_file).split()


def _fail_as_hung(*_):
    raise SystemError(f"still running after {MAX_SECONDS_PER_CASE} s")


def attempt(name, number):
    """Run one numbered case of a target in the current folder, and return whether it succeeded."""
    target = TARGETS[name]
    damaged_file = _prepare(target, random.Random(f"{name} {number}"))
    is_accepted = False
    previous = signal.signal(signal.SIGVTALRM, _fail_as_hung)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS_PER_CASE)
    try:
        for command in target.commands:
            with contextlib.suppress(tw.InputError):
                status, _ = invoked(*_arguments(command, damaged_file))
                if status == 0:
                    is_accepted = True
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    return is_accepted


def _fuzz(name, first, seconds, crash_sites):
    """Run a target's cases for a time, and print each crash whose site is new to `crash_sites`."""
    deadline = time.monotonic() + seconds
    accepted = 0
    for number in itertools.count(first):
        try:
            if attempt(name, number):
                accepted += 1
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            site = (frame.filename, frame.lineno)
            if site not in crash_sites:
                crash_sites.add(site)
                trace = "".join(traceback.format_exception(error, limit=-3))
                print(f"{name} --first {number} --seconds 0\n{trace[-1500:]}")
        if time.monotonic() >= deadline:
            break
    print(f"{name}: {number - first + 1:,} cases, {accepted:,} accepted")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help="Fuzz only these.")
    parser.add_argument("--seconds", type=float, default=30, help="Fuzz each target this long.")
    parser.add_argument(
        "--first", type=int, default=int(time.time()), help="Start at the case with this number."
    )
    arguments = parser.parse_args()
    logging.disable()
    crash_sites = set()
    for name in arguments.targets:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            _fuzz(name, arguments.first, arguments.seconds, crash_sites)
    return 1 if crash_sites else 0


if __name__ == "__main__":
    sys.exit(main())
