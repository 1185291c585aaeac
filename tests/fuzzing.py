"""Damages valid files at random and runs a command on each. Only `InputError` may come of it.

The tests run a few seeded cases of each target. `make fuzz` runs new ones against the clock.
"""

import argparse
import contextlib
import io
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

SECONDS_A_CASE = 60
"""Of processor time. A case may have to compile a kernel."""
_TOKEN = re.compile(r"[A-Za-z_%][\w.]*|\d+(?:\.\d+)?|\s+|.", re.DOTALL)
NUMBERS = ["0", "1", "2", "3", "-1", "33", "0.5", "1e400", "nan", str(2**31), str(2**63), "9" * 30]
MARKS = [
    *"()[]{}<>,:;=\"'*-#&!|\\\n\t\0",
    *("", "[]", "{}", "null", "None", "true", "...", "**", "\u00b2", "\u0663", "\ufeff", "\u2028"),
]
VALUES = [None, True, -1, 0, 1.5, 2**70, "", "x", "../x", [], {}, [[]], [0], [-1], ["x"], {"x": 1}]


def damaged_text(text, chance):
    """Mostly like for like, so that the damage gets past the syntax."""
    tokens, lines = _TOKEN.findall(text), text.splitlines(keepends=True)
    kind = chance.choice(["number"] * 3 + ["word"] * 4 + ["mark", "mark", "span", "line", "line"])
    test = {"number": str.isdigit, "word": lambda first: first.isalpha() or first == "%"}
    places = [i for i, token in enumerate(tokens) if test.get(kind, bool)(token[0])]
    if not places:
        return chance.choice(MARKS)
    at = chance.choice(places)
    if kind == "line":
        line = chance.randrange(len(lines))
        lines[line : line + chance.randrange(2)] = chance.choices(lines, k=chance.randrange(2))
        return "".join(lines)
    if kind == "span":
        span = slice(at, at + chance.randint(1, 9))
        tokens[span] = tokens[span] * chance.choice([0, 0, 2, 300])
    else:
        alike = [tokens[i] for i in places if (tokens[i][0] == "%") == (tokens[at][0] == "%")]
        tokens[at] = chance.choice({"number": NUMBERS, "mark": MARKS}.get(kind, alike))
    return "".join(tokens)


def damaged_json(value, chance):
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return chance.choice(VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del value[key]
    else:
        value[key] = damaged_json(value[key], chance)
    return value


def damaged_bytes(data, chance):
    """Headers and footers are at the ends."""
    at = int(len(data) * chance.betavariate(0.4, 0.4))
    if chance.random() < 0.1:
        return data[:at]
    return data[:at] + chance.randbytes(1) + data[at + 1 :]


def damaged_archive(data, chance):
    """One array's header, in an archive that is itself sound."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        victim = chance.choice(old.namelist())
        for name in old.namelist():
            member = old.read(name)
            if name == victim:
                end = member.index(b"\n", 10)
                header = damaged_text(member[10:end].decode().rstrip(), chance).encode()[:60_000]
                member = member[:8] + len(header).to_bytes(2, "little") + header + member[end + 1 :]
            new.writestr(name, member)
    return out.getvalue()


def damaged(path, chance):
    data, is_deep = path.read_bytes(), chance.random() < 0.7
    if path.suffix == ".npz" and is_deep:
        return damaged_archive(data, chance)
    if path.suffix == ".json" and is_deep:
        return json.dumps(damaged_json(json.loads(data), chance)).encode()
    if path.suffix in (".npz", ".parquet", ".arrow") or chance.random() < 0.05:
        return damaged_bytes(data, chance)
    text = data.decode()
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        text = damaged_text(text, chance)
    return text.encode()


class Target(NamedTuple):
    originals: list[Path | tuple[str, str | bytes]]
    """Files, folders, or names with their contents. One is copied into the folder `case`."""
    victims: str
    """A pattern for the file there that is damaged."""
    commands: list[str]
    """`{}` stands for that file."""


def _table(suffix):
    shapes = {"src": [[64, 1], [1, 200]], "dst": [[64, 200], [3, 200]]}
    frame = pl.DataFrame({"dtype": ["fp16", "int8"], **shapes, "const_rank": [2, -1]})
    writers = {"jsonl": frame.write_ndjson, "parquet": frame.write_parquet}
    writers.get(suffix, frame.write_ipc)(out := io.BytesIO())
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
_SOFTMAX = "softmax batch=1 q=9 k=9 dtype=bf16"
_BROADCAST = "sweep broadcast --cases {}"
_GOLDEN = "golden case --seed 1 -o out --overwrite"
_READERS = ["export case --to csv -o x.csv", "report case -o x.html --overwrite"]
_PYPTO = [*sorted((DATA / "pypto").iterdir()), *sorted((ROOT / "examples/pypto").glob("*.py"))]
_TRITON = sorted((DATA / "triton").iterdir())
TARGETS = {
    "spec": Target([("spec.yaml", _SPEC + "- q > 1")], "*", ["sweep {}"]),
    "expression": Target([("where.txt", _WHERE)], "*", ["sweep spec.yaml"]),
    "shape": Target([("src.txt", s) for s in ("[64, 1]", "4x1", "(M, 1)")], "*", ["explain"]),
    "csv": Target([ROOT / "examples/networks.csv"], "*", [_BROADCAST]),
    "table": Target([_table(s) for s in ("jsonl", "parquet", "arrow")], "*", [_BROADCAST]),
    "dataset": Target([DATA / "dataset-v1"], "*", ["info case", *_READERS]),
    "chip": Target([ROOT / "engine/chips/sg2262.yaml"], "*", [f"explain {_SOFTMAX} --chip {{}}"]),
    "contract": Target([("matmul.yaml", _CONTRACT)], "*", [_GOLDEN]),
    "request": Target(sorted((ROOT / "examples/designs").iterdir()), "*", ["design matmul {}"]),
    "pypto": Target(_PYPTO, "*.py", ["check {}", "cost {}", _GOLDEN.replace("case", "{}")]),
    "ttir": Target(_TRITON, "kernel.ttir", ["check case", f"{_GOLDEN} --max-passes 2000"]),
    "case": Target([*_PYPTO[:3], *_TRITON], "[ci]*", [_GOLDEN]),
    "golden": Target([DATA / "golden-v1"], "*.[jny]*", ["compare case case/out.bin"]),
}


def _prepare(target, chance):
    original, case = chance.choice(target.originals), Path("case")
    shutil.rmtree(case, ignore_errors=True)
    Path("x.csv").unlink(missing_ok=True)
    if isinstance(original, Path) and original.is_dir():
        shutil.copytree(original, case)
    else:
        is_file = isinstance(original, Path)
        name, data = (original.name, original.read_bytes()) if is_file else original
        case.mkdir()
        (case / name).write_bytes(data.encode() if isinstance(data, str) else data)
    victim = chance.choice(sorted(case.glob(target.victims)))
    victim.write_bytes(damaged(victim, chance))
    return victim


def _arguments(command, victim):
    if victim.name == "where.txt":
        Path("spec.yaml").write_bytes(_SPEC.encode() + victim.read_bytes())
    if victim.name == "src.txt":
        src = victim.read_text(errors="replace")
        return ["explain", "broadcast", "dtype=fp16", f"src={src}", "dst=[M,200]"]
    return command.format(victim).split()


def _hung(*_):
    raise SystemError(f"still running after {SECONDS_A_CASE} s")


def attempt(name, number):
    """Whether this case of a target was accepted. It runs in the current folder."""
    target = TARGETS[name]
    victim, is_accepted = _prepare(target, random.Random(f"{name} {number}")), False
    previous = signal.signal(signal.SIGVTALRM, _hung)
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_A_CASE)
    try:
        for command in target.commands:
            with contextlib.suppress(tw.InputError):
                is_accepted |= invoked(*_arguments(command, victim))[0] == 0
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    return is_accepted


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS))
    parser.add_argument("--seconds", type=float, default=30, help="for each target")
    parser.add_argument("--first", type=int, default=int(time.time()), help="a case's number")
    arguments, failures = parser.parse_args(), {}
    logging.disable()
    for name in arguments.targets:
        number, accepted, end = arguments.first, 0, time.monotonic() + arguments.seconds
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            while number == arguments.first or time.monotonic() < end:
                try:
                    accepted += attempt(name, number)
                except Exception as error:
                    trace = "".join(traceback.format_exception(error, limit=-3))
                    place = trace.rpartition('  File "')[2].partition("\n")[0]
                    if failures.setdefault(place, (name, number)) == (name, number):
                        print(f"{name} --first {number} --seconds 0\n{trace[-1500:]}")
                number += 1
        print(f"{name}: {number - arguments.first:,} cases, {accepted:,} accepted")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
