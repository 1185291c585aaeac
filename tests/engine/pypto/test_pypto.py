"""The PyPTO front end matches recorded cases and NumPy, and follows the language's rules."""

import json
import textwrap
from pathlib import Path

import numpy as np
import pytest

import tilewright as tw
from support import DATA, REFERENCE, ROOT, invoked, printed, refusal, write

CASES = [
    file.parent for root in (DATA, REFERENCE) for file in sorted(root.glob("pypto/*/case.json"))
]
X, Y = np.random.default_rng(0).uniform(0.5, 2, (2, 16, 32)).astype(np.float32)


@pytest.mark.parametrize("case", CASES, ids=lambda path: f"{path.parts[-3]}/{path.name}")
def test_recorded_cases(case):
    printed("check", case)
    printed("golden", case, "-o", "out")
    computed = np.load("out/outputs.npz")
    recorded = np.load(case / "outputs.npz")
    arguments = json.loads((case / "case.json").read_text())["args"]
    outputs = {argument["name"]: argument for argument in arguments if argument["output"]}
    assert list(computed) == list(outputs)
    for name, output in outputs.items():
        np.testing.assert_allclose(
            computed[name], recorded[name], output["rtol"], output["atol"], strict=True
        )

    printed("compare", "out", case / "outputs.npz")
    assert json.loads(printed("cost", case, "--json"))["cycles"] > 775
    printed("golden", "out", "-o", "again")
    assert Path("again/outputs.npz").read_bytes() == Path("out/outputs.npz").read_bytes()


def load(body, head="x: pl.Tensor, y: pl.Tensor", before="", **options):
    """Return a program whose entry has this body and these parameters, after the text `before`."""
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    text = f"import pypto.language as pl\n{textwrap.dedent(before)}\n"
    text += f"@pl.jit\ndef f({head}):\n{lines}\n"
    return tw.golden.load(write("p.py", text), **options)


TILES = "a = pl.load(x, [0, 0], [16, 32])\nb = pl.load(y, [0, 0], [16, 32])\n"
EXPRESSIONS = {
    "pl.block.add(a, b)": lambda a, b: a + b,
    "pl.sub(lhs=a, rhs=b[0:1, :])": lambda a, b: a - b[:1],
    "pl.tile.mul(a, b[:, 3])": lambda a, b: a * b[:, 3:4],
    "pl.div(a, b, high_precision=True)": lambda a, b: a / b,
    "pl.minimum(pl.maximums(a, 1), b)": lambda a, b: np.minimum(np.maximum(a, 1), b),
    "pl.divs(a, 4)": lambda a, b: a / 4,
    "pl.sub(3, a)": lambda a, b: 3 - a,
    "pl.cmp(a, b, cmp_type=2)": lambda a, b: a < b,
    "pl.sel(pl.cmps(a, 1.0, 4), a, b, a)": lambda a, b: np.where(a > 1, a, b),
    "pl.relu(input=pl.neg(a))": lambda a, b: 0 * a,
    "pl.exp(a)": lambda a, b: np.exp(a),
    "pl.log(a)": lambda a, b: np.log(a),
    "pl.recip(a)": lambda a, b: 1 / a,
    "pl.sqrt(a)": lambda a, b: np.sqrt(a),
    "pl.rsqrt(a, b)": lambda a, b: a**-0.5,
    "pl.row_expand_div(a, row_vec=b[:, :1])": lambda a, b: a / b[:, :1],
    "pl.col_expand_sub(a, b[5])": lambda a, b: a - b[5],
    "pl.col_expand(a, b[5])": lambda a, b: b[[5] * 16],
    "pl.row_expand(a, b[:, 5])": lambda a, b: b[:, [5] * 32],
    "pl.expands(a, 2.5)": lambda a, b: 0 * a + 2.5,
    "pl.sum(a, axis=0)": lambda a, b: a.sum(0),
    "pl.max(a, -1, keepdim=True)": lambda a, b: a.max(1, keepdims=True),
    "pl.row_min(a, tmp_tile=b)": lambda a, b: a.min(1, keepdims=True),
    "pl.col_sum(a)": lambda a, b: a.sum(0, keepdims=True),
    "pl.transpose(pl.reshape(a, [2, 16, 16]), 0, -2)": (
        lambda a, b: a.reshape(2, 16, 16).swapaxes(0, 1)
    ),
    "pl.view(a, [4, 16], [2, 16])": lambda a, b: a[2:6, 16:],
    "pl.tile.view(a, [32, 16])": lambda a, b: a.reshape(32, 16),
    "pl.concat(a, b)": lambda a, b: np.hstack([a, b]),
    "pl.assemble(a, pl.slice(b, [8, 32], [0, 0]), [8, 0])": lambda a, b: np.vstack([a[:8], b[:8]]),
    "pl.matmul(a, pl.tile.transpose_view(b))": lambda a, b: a @ b.T,
    "pl.matmul_acc(pl.tile.full([16, 16], pl.FP32, 1), a, pl.move(b, 4, transpose=True))": (
        lambda a, b: 1 + a @ b.T
    ),
    "pl.tensor.matmul(x, y, a_trans=True)": lambda a, b: a.T @ b,
    "pl.row_sum(x[2:])": lambda a, b: a[2:].sum(1, keepdims=True),
    "pl.tensor.sub(x, 0.5)": lambda a, b: a - 0.5,
    "x[3]": lambda a, b: a[3],
}


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_each_operation_rounds_its_exact_value_once(expression, dtype):
    x = X.astype(dtype)
    y = Y.astype(dtype)
    result = load(f"{TILES}return {expression}").run([x, y])["result"]
    assert result.dtype == ("float32" if expression.startswith("pl.matmul") else dtype)
    exact = np.asarray(EXPRESSIONS[expression](x.astype(float), y.astype(float)), float)
    np.testing.assert_array_equal(
        result.astype(float), exact.astype(result.dtype).astype(float), strict=True
    )
    assert np.array_equal(x, X.astype(dtype))


def evaluate(expression, x, y=None):
    """Return an expression's dtype and first two elements, with x and y repeated as inputs."""
    x = np.resize(x, (16, 32))
    y = x if y is None else np.resize(y, (16, 32))
    result = load(f"{TILES}return {expression}").run([x, y])["result"]
    return result.dtype.name, result[0, :2].tolist()


def test_promotion_and_integers():
    half = np.float16([1, 3])
    integers = np.int32([-7, 2**31 - 1])
    assert evaluate("pl.mul(a, 0.1)", half) == ("float16", (half * np.float16(0.1)).tolist())
    assert evaluate("pl.mul(x, 0.1)", half) == ("float32", (half * np.float32(0.1)).tolist())
    assert evaluate("pl.add(b, a)", half, np.int32([2048, 1])) == ("float16", [2048, 4])
    assert evaluate("pl.add(a, b)", half.astype("bfloat16"), half)[0] == "bfloat16"
    assert evaluate("pl.div(a, 2)", integers) == ("int32", [-3, 2**30 - 1])
    assert evaluate("pl.add(a, 1)", integers) == ("int32", [-6, -(2**31)])
    assert evaluate("pl.cast(a, pl.INT8)", integers) == ("int8", [-7, 127])
    product = evaluate("pl.matmul(a, pl.transpose(b, 0, 1))", np.int8([-128]))
    assert product == ("int32", [2**19, 2**19])


def test_nan_casts_to_zero_and_passes_through_a_minimum_and_a_maximum():
    cast = evaluate("pl.cast(a, target_dtype=pl.INT32)", np.float32([np.nan, -2.5]))
    assert cast == ("int32", [0, -3])
    _, values = evaluate("pl.maximum(pl.col_min(a), 0)", np.float32([np.nan, 1]))
    assert np.isnan(values[0])


def test_pitfall_13_bfloat16_is_computed_on_values():
    a = np.array([2.5, -5], "bfloat16")
    b = np.array([2, -2], "bfloat16")
    assert evaluate("pl.add(a, b)", a, b) == ("bfloat16", [4.5, -7])
    assert evaluate("pl.cmp(a, b, 2)", a, b) == ("bfloat16", [0, 1])


def test_pitfall_15_a_fully_masked_row(caplog):
    x = np.ones((64, 256), np.float32)
    x[3] = -np.inf
    x[4, :9] = -np.inf
    golden = tw.golden.load(ROOT / "examples/pypto/softmax.py").golden({"x": x})
    assert "softmax.py:15: warning [masked] pl.row_expand_sub: row 3 is all -inf" in caplog.text
    y = golden.outputs["y"]
    assert np.isnan(y).any(axis=1).nonzero()[0].tolist() == [3]
    assert tw.golden.compare(golden, y).total("undecided") == 0
    assert tw.golden.compare(golden, np.nan_to_num(y)).total("bad") == 256


def test_windows_share_memory_and_loads_are_copies():
    body = """
        old = pl.load(x, [0, 0], [16, 32])
        lower = pl.slice(x, [8, 32], [8, 0])
        for i in pl.range(7, -1, -1):
            if i == 2:
                break
            elif i % 2 and not i > 5:
                continue
            lower[i] = y[i]
            seen = pl.load(x, [0, 0], [16, 32])
        pl.store(old[0], [3, 1, 0], pl.reshape(y, [4, 4, 32]))
        return old, seen, y
    """
    outputs = load(body).run({"x": X, "y": Y})
    x = X.copy()
    x[[15, 14, 12]] = Y[[7, 6, 4]]
    y = Y.copy()
    y[13] = X[0]
    expected = {"x": x, "y": y, "result_0": X, "result_1": x}
    np.testing.assert_equal(outputs, expected)


def test_definitions_at_any_depth_with_constants_aliases_and_tuples():
    text = """
        import math
        from pypto import language as L
        (A, B), UNUSED = (8, 16), 3
        B *= 2
        SLOW = open("never").read()
        ROWS = L.dynamic("ROWS")
        class Test:
            def make(self, scale=1 / math.sqrt(4)):
                T = L.FP32
                @L.program
                class P:
                    @L.function(type=L.FunctionType.InCore)
                    def both(self, x: L.Tensor[[ROWS, B], T], k: L.Scalar[T]):
                        t: L.Tile[[A, B], T] = L.load(x, [L.min(A, 4), 0], [A, B])
                        for _, (u,) in L.pipeline(3, init_values=(t,), stage=2):
                            (w,) = L.yield_(L.mul(u, k))
                        for _, (u, v) in L.unroll(0, init_values=(w, t)):
                            p, q = L.yield_(v, u)
                        return p, q
                    @L.function
                    def main(self, x: L.Tensor[[ROWS, B], T], n: L.Scalar[L.INT32]):
                        p, q = self.both(x, k=scale * n)
                        return L.add(p, q)
    """
    result = tw.golden.load(write("p.py", text)).run([X, 4])["result"]
    assert np.array_equal(result, X[4:12] * 8 + X[4:12])


def test_several_entries_are_each_checked_and_must_be_chosen():
    other = "@pl.jit\ndef g(x: pl.Tensor[[8, 8], pl.FP32]):\n    return pl.relu(x)"
    program = load("return x", "x: pl.Tensor[[8, 8], pl.FP32]", other)
    assert [error.rule for error in program.check().errors] == ["kind"]
    assert "several entries: g, f" in refusal(program.golden, seed=0)
    printed("golden", "p.py", "--entry", "f", "-o", "out")


def test_compare_names_the_first_operation_that_departs():
    printed("golden", ROOT / "examples/pypto/softmax.py", "BAND=32", "--intermediates", "-o", "out")
    dump = dict(np.load("out/intermediates.npz")) | dict(np.load("out/outputs.npz"))
    assert tw.golden.compare("out", dump)
    for name in ("total.2", "weights.2", "y"):
        dump[name] = dump[name] * np.float32(1.01)
    np.savez("dump.npz", **dump)
    status, text = invoked("compare", "out", "dump.npz")
    assert status == 1
    assert "The first operation that departs is pl.exp at line 16.\n\nweights.2 " in text


def test_another_rounding_mode_is_recognised_and_domains_are_counted(caplog):
    golden = load("return pl.cast(pl.sqrt(pl.sub(x, 0.6)), pl.BF16, mode=3)").golden([X, Y])
    warning = "p.py:5: warning [domain] pl.sqrt: the operand must not be negative"
    assert f"{warning} ({(X < 0.6).sum()} el" in caplog.text
    with np.errstate(invalid="ignore"):
        comparison = tw.golden.compare(golden, np.sqrt(X - np.float32(0.6)).astype("bfloat16"))
    assert comparison.causes[0] == "the rounding mode rint in every cast"


def test_cases_set_named_sizes():
    write("sizes.csv", "rows,width\n16,64\n32,128\n")
    printed("golden", ROOT / "examples/pypto/softmax.py", "--cases", "sizes.csv", "-o", "out")
    y = tw.golden.load("out/case-00001").run()["y"]
    assert y.shape == (32, 128)
    assert y.sum() == pytest.approx(32)


@pytest.mark.parametrize(
    ("body", "fragment"),
    [
        (
            "return pl.create_tensor([2**20, 2**20], pl.FP32)",
            "past the limit of 134,217,728 elements",
        ),
        ("for i in pl.range(10**30):\n    pass", "the limit is 200,000"),
        (
            "for i in pl.range(999):\n    for j in pl.range(999):\n        pass",
            "998,001 iterations",
        ),
        ("while True:\n    pass", "the limit is 200,000"),
        ("return f(x, y)", "nested deeper than the limit"),
        ("return " + "-" * 900 + "1", "nested"),
        ("return 9**9**9", "cannot be evaluated"),
        ("return (", "not valid Python"),
        ("pass", "writes no tensor"),
    ],
)
def test_refusals(body, fragment):
    assert fragment in refusal(lambda: load(body).run([X, Y]))


@pytest.mark.parametrize(
    ("call", "passes"),
    [("pl.rsqrt(a)", True), ("pl.rsqrt(a, high_precision=True)", False)],
)
def test_rsqrt_is_coarse_without_high_precision(call, passes):
    source = f"""
        import pypto.language as pl

        @pl.function
        def kernel(a: pl.Tensor[[1, 4], pl.FP32]) -> pl.Tensor[[1, 4], pl.FP32]:
            return {call}
    """
    a = np.float32([[1, 2, 3, 4]])
    golden = tw.golden.load(write("rsqrt.py", source)).golden({"a": a})
    assert tw.golden.compare(golden, a**-0.5)
    assert tw.golden.compare(golden, a**-0.5 * np.float32(1.003)).passed == passes
    assert not tw.golden.compare(golden, a**-0.5 * np.float32(1.02))
