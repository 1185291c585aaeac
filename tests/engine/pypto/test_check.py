"""`check` reports each fault once, with its rule and line. The alignment helpers are here too."""

import json
import random
import re

import pytest

from support import REFERENCE, invoked, refusal, write
from tilewright import pypto

HEAD = """import pypto.language as pl
@pl.function(type=pl.FunctionType.InCore)
def f(self, x: pl.Tensor[[32, 32], pl.FP32], h: pl.Out[pl.Tensor[[32, 32], pl.FP16]]):
    a = pl.load(x, [0, 0], [32, 32])
"""
INVALID_README = REFERENCE / "pypto/invalid/README.md"


def recorded_faults():
    """Return the file, rule and line of each invalid reference program, if those are present."""
    if not INVALID_README.exists():
        return []
    return re.findall(r"`(\w+.py)` \| `(\w+)` \| (\d+)", INVALID_README.read_text())


def check_file(path, *settings):
    """Run `check`, and return the level, rule and line of each diagnostic."""
    status, text = invoked("check", path, *settings, "--json")
    diagnostics = json.loads(text)["diagnostics"]
    assert status == any(item["level"] == "error" for item in diagnostics)
    return [(item["level"], item["rule"], item["line"]) for item in diagnostics]


def check_body(statements):
    """Check HEAD followed by `statements`, each of which gets a line of its own from line 5."""
    body = "".join(f"    {statement}\n" for statement in statements.split("; "))
    return check_file(write("p.py", HEAD + body))


def errors_among(diagnostics):
    return [(level, rule, line) for level, rule, line in diagnostics if level == "error"]


@pytest.mark.parametrize(("name", "rule", "line"), recorded_faults())
def test_recorded_faults(name, rule, line):
    diagnostics = check_file(INVALID_README.with_name(name))
    assert errors_among(diagnostics) == [("error", rule, int(line))]


FAULTS = {
    "align": [
        "b = pl.load(x, [0, 0], [8, 5])",
        "b = pl.create_tile([8, 8], pl.FP16)",
        "pl.tensor.create([8, 3], pl.FP32)",
    ],
    "kind": [
        "b = pl.add(a, x)",
        "b = pl.exp(x)",
        "b = pl.tensor.exp(a)",
        "b = pl.tile.relu(x)",
        "b = pl.load(a, [0, 0], [8, 8])",
        "b = pl.adds(a, a)",
    ],
    "shape": [
        "b = pl.add(a, a[:8])",
        "b = pl.col_expand_mul(a, a)",
        "b = pl.reshape(a, [8, 8])",
        "b = pl.row_sum(a)",
        "b = pl.row_sum(a, a[:8])",
        "b: pl.Tile[[32, 16], pl.FP32] = a",
        "b = pl.sum(a, 2)",
        "pl.store(a, [0, 0], [8, 8], x)",
        "b = pl.matmul_acc(a[:8], a, a)",
        "b = pl.load(x, [0], [32, 32])",
        "b = pl.concat(a, a[:8])",
        "b: pl.Tile[32, pl.FP32] = a",
        "v = pl.reshape(x[0:2, 0:8], [1, 16]) ;v[:, :] = a[0:1, 0:16]",
        "b = pl.reshape(pl.set_validshape(a, 5, 32), [16, 64])",
        "b = pl.matmul(a, pl.set_validshape(a, 8, 32))",
        "b = pl.mrgsort(a, block_len=64)",
    ],
    "dtype": [
        "pl.store(a, [0, 0], h)",
        "b = pl.cast(a, pl.FP32)",
        "b = pl.exp(pl.cast(a, pl.INT32))",
        "b = pl.matmul(a, pl.cast(a, pl.FP16))",
        "b = pl.div(a, pl.cast(a, pl.BF16))",
        "b: pl.Tile[[32, 32], pl.FP16] = a",
    ],
    "bounds": [
        "pl.store(a, [1, 0], x)",
        "b = a[-1]",
        "b = pl.load(x, [30, 0], [8, 8], valid_shape=[3, 8])",
        "b = pl.set_validshape(a, 33, 1)",
        "b = pl.array.create(2, pl.INT32)[2]",
        "b = pl.load(x, [pl.cast(x[0, 0], pl.INT32), 30], [8, 8])",
        "b = pl.view(a, [8, 8], [0, 32])",
        "for i in pl.range(9): b = a[i * 8 : i * 8 + 8]",
    ],
    "memory": [
        "b = pl.move(a, 5)",
        "b = pl.move(a, target_memory=pl.Mem.Acc)",
    ],
    "domain": [
        "b = pl.div(a, pl.expands(a, 0))",
        "b = pl.log(pl.neg(pl.abs(a)))",
        "b = pl.sqrt(pl.subs(pl.cmps(a, 0), 2))",
    ],
    "unsupported": [
        "b = pl.tpop_from_aic()",
        "b = a + a",
        "del a",
        "b = helper(a)",
        "b = pl.load(x, [0, 0], [8, 8], stride=2)",
        "b = a if 1 else pl.tile.random(0)",
        "b = x[::2]",
        "b = pl.mrgsort(a, a, exhausted=True)",
        "b = pl.cast(1.5, pl.INT32, mode='rint')",
        "b = missing",
        "if a: pass",
        "for i in range(3): pass",
        "b = pl.cast(a, pl.FP8)",
        "for i in pl.tile.neg(a): pass",
        "for i in pl.at(): pass",
        "with pl.range(3): pass",
    ],
}
"""For each rule, statements that break it and no other."""


@pytest.mark.parametrize(
    ("rule", "line"), [(rule, line) for rule in FAULTS for line in FAULTS[rule]]
)
def test_a_fault_is_reported_once(rule, line):
    diagnostics = check_body(f"b = a; {line}; c = pl.mul(b, b); return pl.neg(c)")
    assert errors_among(diagnostics) == [("error", rule, 6)]


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("pl.div(a, a)", "domain"),
        ("pl.divs(a, 0.001)", "domain"),
        ("pl.rsqrt(pl.abs(a))", "domain"),
        ("pl.exp(a)", "domain"),
        ("a[:, :5]", "align"),
        ("pl.full([256, 256], pl.FP32, 1)", "memory"),
        ("for i in pl.spmd(2): pl.store(a[:8], [4 * i, 0], x)", "race"),
        (
            "for i in pl.spmd(2): pl.store(pl.load(x, [8 - 8 * i, 0], [8, 8]), [8 * i, 0], x)",
            "race",
        ),
        ("for i in pl.spmd(2): pl.store(a[:8], [8 * i, 0], x)", None),
        ("for i in pl.spmd(2): pl.store(a, [0, 0], x, atomic=pl.AtomicType.Add)", None),
        ("for i in pl.range(2): b = (i - 1) // 2", "domain"),
        ("pl.recip(pl.set_validshape(pl.expands(a, 2), 3, 3))", None),
        ("pl.div(a, pl.maximum(a, pl.expands(a, 0.01)))", None),
        ("b = pl.cast(a, pl.BF16); pl.recip(pl.maximums(b, 0.01))", None),
        ("pl.log(pl.adds(pl.abs(pl.cast(a, pl.FP16)), 1e-6))", None),
        ("pl.sqrt(pl.row_sum(pl.mul(a, a), a))", None),
        ("e = pl.exp(pl.row_expand_sub(a, pl.row_max(a, a))); pl.recip(pl.row_sum(e, a))", None),
        ("pl.store(pl.matmul(a, a), [0, 0], h); pl.tensor.add(x, x)", None),
    ],
)
def test_warnings_and_the_guards_that_silence_them(line, rule):
    expected = [("warning", rule, 5)] if rule else []
    assert check_body(line) == expected


def test_the_message_has_the_shapes_and_a_fix():
    status, text = invoked("check", write("p.py", HEAD + "    pl.row_expand_div(a, a)"))
    assert status == 1
    assert text.splitlines()[:2] == [
        "p.py:5: error [shape] pl.row_expand_div: an operand of shape [32, 32] needs a vector of "
        "shape [32, 1], not [32, 32]",
        "  fix: reduce, slice or reshape the vector to [32, 1]",
    ]


def test_a_tile_that_cannot_fit_its_memory():
    body = "    pl.move(pl.create_tile([256, 256], pl.FP16, pl.Mem.Mat), pl.Mem.Right)"
    _, text = invoked("check", write("p.py", HEAD + body))
    assert "takes 131,072 bytes, but a kernel may use only 65,536 bytes of L0B" in text


def test_both_branches_and_one_pass_are_checked_where_data_decides():
    body = """
    n = pl.cast(x[0, 0], pl.INDEX)
    for i in pl.range(n):
        t = pl.load(x, [i * 64, 0], [8, 8])
        if n > 2:
            pl.add(t, a)
        else:
            pl.row_expand_add(x[i : i + 4, :], x[n : n + 5, 0:1])"""
    expected = [("error", "shape", 9), ("error", "kind", 11)]
    assert errors_among(check_file(write("p.py", HEAD + body[1:]))) == expected


def test_a_loop_that_never_runs_may_carry_nothing():
    loop = "for i, () in pl.range(0, init_values=()): () = pl.yield_()"
    assert check_body(loop) == []


def test_shapes_that_the_source_leaves_open(caplog):
    text = "@pl.jit\ndef f(x: pl.Tensor, y: pl.Tensor[[M, 8], pl.FP32]):\n"
    text += "    pl.store(pl.load(x, [0, 0], [16, 8]), [0, 0], y)"
    assert check_file(write("p.py", text)) == []
    assert "taken as M=128" in caplog.text
    assert "x has no shape" in caplog.text
    assert check_file("p.py", "M=8") == [("error", "bounds", 3)]
    assert check_file("p.py", "M=16", "x=fp32[8, 8]") == [("error", "bounds", 3)]
    assert "did you mean 'M'" in refusal(check_file, "p.py", "m=16")


def test_a_shape_is_aligned_if_its_rows_fill_whole_blocks():
    assert all(pypto.is_shape_aligned((8, width)) for width in (1, 8, 128))
    assert not any(pypto.is_shape_aligned((8, width)) for width in (3, 10))
    assert not pypto.is_shape_aligned((128, 8), "FP16")
    assert "unknown dtype" in refusal(pypto.is_shape_aligned, (8, 1), "FP33")
    assert "from 1" in refusal(pypto.is_shape_aligned, (0, 8))


def test_aligned_shapes_are_listed_and_drawn():
    shapes = pypto.get_aligned_shapes()
    assert len(shapes) == 85
    assert shapes[:2] == [(32, 1), (32, 8)]
    assert shapes[-1] == (128, 128)
    assert len(pypto.get_aligned_shapes("FP16")) == 45
    assert len(pypto.get_aligned_shapes("INT8")) == 25
    assert len(pypto.get_aligned_shapes("FP32", 256)) == 165
    assert pypto.generate_aligned_shape(random.Random(3)) == random.Random(3).choice(shapes)
    assert "smallest shape" in refusal(pypto.generate_aligned_shape, random.Random(0), max_size=16)
