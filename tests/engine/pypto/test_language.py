"""Views, launches, scalars, valid regions, atomic writes, indices and sorts, against NumPy."""

import textwrap

import numpy as np
import pytest

import tilewright as tw
from support import refusal, write

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 8, 32)).astype("float32")
I = RNG.integers(0, 8, (8, 8)).astype("int32")  # noqa: E741


def load(body, head="x: pl.Tensor, y: pl.Tensor, i: pl.Tensor", before=""):
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    text = f"import pypto.language as pl\n{textwrap.dedent(before)}\n"
    text += f"@pl.jit\ndef f({head}):\n{lines}\n"
    return tw.golden.load(write("p.py", text), entry="f")


def run(body, **options):
    return load(body, **options).run([X, Y, I])


def golden(body):
    return load(body).golden([X, Y, I])


def padded(x, shape, pad=0):
    result = np.full(shape, pad, x.dtype)
    result[: len(x), : x.shape[1]] = x
    return result


def replaced(x, index, values):
    result = x.copy()
    result[index] = values
    return result


def scattered():
    result = X.copy()
    for (row, k), column in np.ndenumerate(I):
        result[row, column] = Y[row, k]
    return result


def pairs(values, group):
    order = (
        np.argsort(-values.reshape(-1, group)) + group * np.arange(values.size // group)[:, None]
    )
    order = order.ravel().astype("int32")
    return np.stack([values.ravel()[order], order.view("float32")], -1).reshape(1, -1)


PART = "pl.slice(x, [8, 32], [0, 0], valid_shape=[5, 20])"
SORTED = "pl.sort32(pl.reshape(x, [1, 256]), pl.arange(0, [1, 256], pl.UINT32))"
TILE = "pl.load(x, [0, 0], [8, 32])"
EXPRESSIONS = {
    f"pl.fillpad({PART}, pl.PadValue.min)": padded(X[:5, :20], (8, 32), -np.inf),
    f"pl.fillpad_expand({PART}, [9, 40], pl.PadValue.max)": padded(X[:5, :20], (9, 40), np.inf),
    "pl.fillpad(pl.slice(i, [8, 8], [6, 0], clamp=True), pl.PadValue.max)": padded(
        I[6:], (8, 8), 2**31 - 1
    ),
    f"pl.row_max({PART})": padded(X[:5, :20].max(1, keepdims=True), (8, 1)),
    f"pl.col_sum(pl.add({PART}, y))": padded((X + Y)[:5, :20].sum(0, keepdims=True), (1, 32)),
    f"pl.transpose({PART}, 0, 1)": padded(X[:5, :20].T, (32, 8)),
    f"pl.matmul({PART}, y, b_trans=True)": padded(X[:5, :20] @ Y[:, :20].T, (8, 8)),
    f"pl.part_add(y, {PART})": Y + padded(X[:5, :20], (8, 32)),
    "pl.reshape(pl.set_validshape(pl.neg(x), 5, 32), [16, 16])[9:11]": padded(
        -X[4:5, 16:], (2, 16)
    ),
    "pl.set_validshape(pl.set_validshape(pl.neg(x), 1, 1), 8, 32)": -X,
    "pl.slice(pl.reshape(x, [2, 4, 32]), [1, 4, 8], [1, 0, 8], drop_dims=[0])": X[4:, 8:16],
    "pl.matmul(x[:, 0:4], pl.reshape(y, [2, 4, 32])[1])": X[:, :4] @ Y[4:],
    "pl.matmul(x[:, 0:4], pl.reshape(y, [2, 4, 32]))": X[:, :4] @ Y.reshape(2, 4, 32),
    "pl.matmul(x, y[3])": X @ Y[3],
    "pl.matmul_acc(y, x[:, 0:8], x, init_cond=1 < 2)": X[:, :8] @ X,
    f"pl.matmul_bias({TILE}[:, 0:8], {TILE}, {TILE}[0])": X[:, :8] @ X + X[0],
    "pl.row_prod(x)": X.astype(float).prod(1, keepdims=True),
    "pl.row_argmax(x)": X.argmax(1, keepdims=True),
    "pl.col_argmin(x)": X.argmin(0, keepdims=True),
    "pl.col_expand_expdif(x, y[0:1])": np.exp(X - Y[0]),
    "pl.row_expand_min(x, y[:, 0:1])": np.minimum(X, Y[:, :1]),
    "pl.fmod(x, 0.25)": np.fmod(X, 0.25),
    "pl.tile.tri(1, [4, 8], upper=True)": np.triu(np.ones((4, 8)), 1),
    "pl.arange(9, [1, 8], descending=True)": np.arange(9, 1, -1)[None],
    "pl.reinterpret_view(i, pl.INT16)": I.view("int16"),
    "pl.gather(x, -1, i)": np.take_along_axis(X, I, 1),
    "pl.gather(x, dim=0, index=i)": np.take_along_axis(X[:, :8], I, 0),
    f"pl.tile.gather({TILE}, pl.muls(pl.load(i, [0, 0], [8, 8]), 30), {TILE})": X.ravel()[I * 30],
    "pl.gather(x, mask_pattern=pl.tile.MaskPattern.P0100)": X[:, 2::4],
    "pl.gather(x, kvalue=0.5, cmp_mode='gt', out_cols=32)[1]": (X > 0.5).sum(1)[None],
    "pl.gather(x[0:1], kvalue=0.5, cmp_mode=4, out_cols=32)[0]": padded(
        np.flatnonzero(X[0] > 0.5)[None], (1, 32)
    ),
    "pl.scatter(x, dim=-1, index=i, src=y[:, 0:8])": scattered(),
    "pl.scatter(x[:, 0:16], mask_pattern=2, dst=y)": replaced(Y, np.s_[:, 1::2], X[:, :16]),
    "pl.scatter_update(x, i[0:2, 0:4], y, dim=-2)": replaced(X, I[:2, :4].ravel(), Y),
    "pl.gather_row(pl.create_l1([8, 8], pl.FP32), x, [0, 3], [2, 8], [1, 8], True)": replaced(
        np.zeros((8, 8)), np.s_[:, 3], X[2, 8:16]
    ),
    "pl.paged_gather(x, i[0], pl.arange(1, [1, 2], descending=True), 4, 8, 8, col_off=16)": X[
        I[0] ^ 4, 16:24
    ],
    SORTED: pairs(X, 32),
    f"pl.mrgsort({SORTED}, block_len=64)": pairs(X, 128),
    f"pl.mrgsort({SORTED}[:, 0:64], {SORTED}[:, 64:128])": pairs(X[:2], 64),
    "pl.mul(x, y[1, 2] * 2.0)": X * (Y[1, 2] * 2),
    "x[i[0, 0]]": X[I[0, 0]],
}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_operation_gives_numpys_values_within_its_tolerance(expression):
    expected = EXPRESSIONS[expression]
    program = load(f"return {expression}")
    result = program.run([X, Y, I])["result"]
    np.testing.assert_allclose(
        result, expected, rtol=2e-5, atol=1e-5 if "matmul" in expression else 0
    )
    with_tolerances = program.golden([X, Y, I])
    assert np.array_equal(with_tolerances.outputs["result"], result)
    assert tw.golden.compare(with_tolerances, result).total("bad") == 0
    assert not tw.golden.compare(
        with_tolerances, np.roll(result, 1, result.shape.index(max(result.shape)))
    )


@pytest.mark.parametrize(
    ("view", "index"),
    [
        ("pl.reshape(pl.reshape(x, [2, 4, 32])[1:2, :, :], [16, 8])[2:4]", np.s_[144:160]),
        ("pl.reshape(pl.reshape(x, [256])[3:27], [3, 8])[1:3]", np.s_[11:27]),
        ("pl.transpose(x, 0, 1)[4:6]", (np.arange(8) * 32 + np.array([[4], [5]])).ravel()),
    ],
)
def test_a_write_through_a_view_changes_the_parent(view, index):
    outputs = run(f"v = {view}\nv[:, :] = y[0:2, 0:8]\nreturn pl.neg(v)")
    assert np.array_equal(outputs["x"].ravel(), replaced(X.ravel(), index, Y[:2, :8].ravel()))
    assert np.array_equal(outputs["result"], -Y[:2, :8])


def test_a_window_of_an_accumulator_is_added_to_in_place():
    body = f"""
        acc = pl.tile.create([8, 64], pl.FP32, pl.Mem.Acc)
        for _ in pl.range(2):
            pl.matmul_acc(acc[:, 32:64], {TILE}[:, 0:8], {TILE})
        return acc
    """
    np.testing.assert_allclose(run(body)["result"][:, 32:], 2 * X[:, :8] @ X, atol=1e-5)


SCALARS = {
    "-7 // 2": -4,
    "(n - 8) // 2": -3,
    "(n - 8) % 2": -1,
    "pl.cast(n * 200, pl.INT8)": -56,
    "pl.cast(pl.const(-2.7, pl.FP32), pl.INT32)": -2,
    "pl.const(2**31 - 1, pl.INT32) + n": -(2**31),
    "(n << 60) + 1": 2**60 + 1,
    "pl.max(n, pl.dim(x, -1)) + x.shape[0]": 40,
    "pl.get_block_idx() + pl.tile.get_block_num()": 1,
}


@pytest.mark.parametrize("expression", SCALARS)
def test_scalar_arithmetic(expression):
    body = f"out = pl.create_tensor([4], pl.INT64)\nout[0] = {expression}\nreturn out"
    result = load(body, "x: pl.Tensor, n: pl.INT32").run([X, 1])["result"]
    assert result[0] == SCALARS[expression]


def test_control_flow_follows_values_that_the_program_has_computed():
    body = """
        best = pl.row_argmax(x)
        count = 0
        while y[0, count] < 0.5:
            count += 1
        for (n, total) in pl.while_(init_values=(0, 0)):
            pl.cond(n < 3)
            n, total = pl.yield_(n + 1, total + best[n, 0])
        pl.write(i, [0, 0], count)
        i[0, 1] = total
    """
    assert run(body)["i"][0, :2].tolist() == [(Y[0] >= 0.5).argmax(), X.argmax(1)[:3].sum()]


def test_tasks_and_scopes_change_no_value():
    before = """
        @pl.function(type=pl.FunctionType.InCore)
        def double(x: pl.InOut[pl.Tensor]):
            row = pl.tile.get_block_idx()
            return pl.store(pl.mul(pl.load(x, [row, 0], [1, 32]), 2), [row, 0], x)
    """
    body = """
        tasks = pl.array.create(2, pl.TASK_ID)
        with pl.manual_scope():
            x, tasks[0] = pl.submit(double, pl.no_dep(x), deps=[t for t in undefined])
            x, t = pl.spmd_submit(double, x, core_num=3, deps=[tasks[0]])
            x, t = pl.spmd_submit(double, x, core_num=8, predicate=(i[0, 0] > 99))
        with pl.spmd(i[0, 0] * 0 + 2) as t:
            double(x)
    """
    assert np.array_equal(run(body, before=before)["x"], X * np.c_[[8, 4, 2, 1, 1, 1, 1, 1]])


def test_no_block_passes_a_barrier_before_the_others_reach_it():
    body = """
        for block in pl.spmd(8):
            x[block] = pl.neg(y[block])
            pl.system.syncall()
            other = pl.add(x[7 - block], 0.0)
            pl.system.syncall()
            x[block] = other
    """
    assert np.array_equal(run(body)["x"], -Y[::-1])
    assert (
        not load(body, "x: pl.Tensor[[8, 32], pl.FP32], y: pl.Tensor[[8, 32], pl.FP32]")
        .check()
        .warnings
    )


@pytest.mark.parametrize(
    ("mode", "lanes"),
    [("UP_DOWN", np.c_[[0] * 4 + [1] * 4]), ("LEFT_RIGHT", np.arange(32) // 16), ("NONE", 0)],
)
def test_vector_lanes(mode, lanes):
    body = f"""
        for lane in pl.split_aiv(2, mode=pl.SplitMode.{mode}):
            whole = pl.aic_gather(pl.add(pl.aiv_shard(x), pl.tile.get_subblock_idx()))
        return whole
    """
    assert np.array_equal(run(body)["result"], X + np.float32(lanes))


def test_atomic_additions_may_come_in_any_order():
    terms = (RNG.standard_normal((64, 32)) * 10.0 ** RNG.integers(-3, 4, (64, 32))).astype(
        "float32"
    )
    body = "for k in pl.spmd(64): pl.assemble(out, x[k], [0, 0], atomic=pl.AtomicType.Add)"
    program = load(body, "x: pl.Tensor, out: pl.Out[pl.Tensor[[1, 32], pl.FP32]]")
    assert "there is no out" in refusal(program.golden, [terms])
    result = program.golden([terms, X[:1]])
    for _ in range(20):
        assert tw.golden.compare(result, np.vstack([X[:1], RNG.permutation(terms)]).cumsum(0)[-1:])
    assert not tw.golden.compare(result, terms.sum(0, keepdims=True))


def test_what_is_never_written_is_left_out_and_reported():
    body = "pl.store(pl.load(x, [0, 0], [8, 32], valid_shape=[2, 8]), [0, 0], out)"
    program = load(body, "x: pl.Tensor, out: pl.Out[pl.Tensor[[8, 32], pl.FP32]]")
    program.golden([X]).save("case")
    dump = padded(X[:2, :8], (8, 32), np.nan)
    for rule in ({}, {"exact": True}):
        comparison = tw.golden.compare("case", dump, **rule)
        assert comparison.verdict == "pass"
        assert "the program never writes 240 elements" in str(comparison)
    assert not tw.golden.compare("case", dump * 2)


def test_an_undefined_element_that_reaches_an_output_is_undecided():
    result = golden(f"return pl.add(y, {PART})")
    assert "outside a valid shape reaches result" in result.metadata["warnings"][0]
    assert np.array_equal(
        np.isinf(result.tolerance["result"]), padded(np.zeros((5, 20)), (8, 32), 1)
    )


def test_a_tie_leaves_the_indices_undecided_but_not_the_values():
    x = replaced(X[:1], np.s_[0, [3, 9]], 9)
    result = load("return pl.sort32(x, pl.arange(0, [1, 32], pl.UINT32))", "x: pl.Tensor").golden(
        [x]
    )
    assert "a tie or a near tie" in result.metadata["warnings"][0]
    assert np.flatnonzero(result.tolerance["result"]).tolist() == [1, 3]
    assert result.outputs["result"].view("int32")[0, 1:4:2].tolist() == [3, 9]


def test_a_branch_on_a_rounding_is_reported():
    result = golden("e = pl.exp(x)\nif e[0, 0] > pl.exp(x)[0, 0]:\n    e = x\nreturn e")
    assert any("a scalar depends on a rounding" in text for text in result.metadata["warnings"])


@pytest.mark.parametrize("body", ["return pl.gather(x, 0, pl.add(i, 1))", "return x[i[0, 0] + 99]"])
def test_an_index_out_of_range_fails_with_its_line_and_its_input(body):
    with pytest.raises(tw.golden.ProgramFailure, match=r"p.py:5: .* depends on i,"):
        run(body)


def test_a_dynamic_size_is_bound_by_each_call_and_a_window_is_cut_at_its_edge(caplog):
    before = """
        N = pl.dynamic("ROWS")
        @pl.jit.inline
        def last(x: pl.Tensor[[N, 32], pl.FP32]):
            return x[N - 1 : N]
    """
    head = "x: pl.Tensor[[N, 32], pl.FP32], y: pl.Tensor[[N, 32], pl.FP32]"
    program = load("return pl.add(last(x[0:3]), last(y)), pl.col_max(x[0:16])", head, before)
    outputs = program.run([X, Y])
    assert np.array_equal(outputs["result_0"], X[2:3] + Y[7:])
    assert np.array_equal(outputs["result_1"], X.max(0, keepdims=True))
    assert "whose dynamic extent is 8" in caplog.text
    assert "y has the shape [4, 32]" in refusal(program.run, [X, Y[:4]])


def test_reduce_isolates_an_operation_among_the_new_constructs():
    body = f"""
        for block in pl.spmd(2):
            part = pl.mul(pl.fillpad({PART}), y[0, block])
            y[block + 1 : block + 2, 0:8] = pl.col_prod(pl.gather(part, -1, i))
    """
    golden(body).save("case")
    reduction = tw.pypto.reduce("case", lambda case: "gather" in (case / "program.py").read_text())
    assert (reduction.operations_after, reduction.is_original) == (1, False)
    source, indices = reduction.golden.inputs.values()
    assert np.array_equal(reduction.golden.outputs["out"], np.take_along_axis(source, indices, 1))


def test_batched_iterations_give_what_a_golden_computes_one_by_one():
    body = """
        for row in pl.parallel(8):
            scaled = pl.mul(pl.add(x[row : row + 1], y[0:1]), row % 2)
            if row == 5:
                scaled = pl.add(scaled, x[4:5])
            x[row] = pl.set_validshape(scaled, 1, 32 - row // 7)
            y[row] = pl.abs(x[7 - row])
    """
    program = load(body)
    for dtype in ("float32", "bfloat16"):
        arrays = [X.astype(dtype), Y.astype(dtype), I]
        np.testing.assert_equal(program.run(arrays), program.golden(arrays).outputs)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("order", [range(8), range(7, -1, -1), [0, 1, 3, 2, 7, 7, 4, 5]])
def test_batched_loads_and_fused_casts_round_once(dtype, order):
    body = """
        for row in pl.parallel(8):
            third = pl.mul(pl.reshape(x[i[0, row]], [1, 32]), 1 / 3)
            y[row] = pl.cast(third, y.dtype, mode="rint")
            reused = pl.cast(third, y.dtype, mode="rint")
            z[row] = reused
            w[row] = pl.cast(reused, pl.FP32)
    """
    head = "x: pl.Tensor, i: pl.Tensor, y: pl.Tensor, z: pl.Tensor, w: pl.Tensor"
    x = replaced(X, (0, slice(4)), [np.nan, -np.inf, 3e38, 1e-6])
    indices = np.array([order], "int32")
    found = load(body, head).run([x, indices, Y.astype(dtype), Y.astype(dtype), Y])
    with np.errstate(over="ignore"):
        expected = (x[order] * np.float32(1 / 3)).astype(dtype).astype("float32")
    for name in "yzw":
        np.testing.assert_equal(found[name].astype("float32"), expected)
