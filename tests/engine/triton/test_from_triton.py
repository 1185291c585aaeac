"""Launching `@triton.jit` functions through `tw.golden.from_triton`."""

import sys

import numpy as np
import pytest

import tilewright as tw
from support import printed, refusal, write

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def scale(x, out, n, x_stride, factor, bias=None, BLOCK: tl.constexpr = 8):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i * x_stride, mask=i < n) * factor
    if bias is not None:
        values += tl.load(bias)
    tl.store(out + i, values, mask=i < n)


@triton.jit
def all_write_one(out):
    tl.device_assert(tl.program_id(0) < 3, "too many")
    tl.store(out, tl.program_id(0))


@triton.jit
def add_pair(pair, out):
    tl.store(out, tl.load(pair[0]) + pair[1])


@triton.jit
def add_under_a_lock(lock, total):
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total, tl.load(total) + tl.program_id(0))
    tl.atomic_xchg(lock, 0)


def floats(count=20, dtype="float32"):
    return np.arange(count).astype(dtype)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("softmax", (70, 1000)),
        ("layer norm", (70, 1000)),
        ("matmul", (100, 70, 90)),
        ("causal attention", (2, 150)),
    ],
)
def test_everyday_kernels_agree_with_numpy_and_pass_as_hopper_runs_them(name, sizes):
    from triton_kernels import LAUNCHES

    kernel, grid, args, out, expected = LAUNCHES[name](*sizes)
    golden = tw.golden.from_triton(kernel).golden[grid](*args)
    assert not np.allclose(out, expected)
    for dot in ("fast", "hopper"):
        tw.golden.from_triton(kernel, dot=dot)[grid](*args)
        np.testing.assert_allclose(out, expected, rtol=2e-3, atol=2e-3)
        tw.golden.assert_matches(golden, {"out": out})
    assert not tw.golden.compare(golden, {"out": (1.02 * out).astype(out.dtype)})


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "uint8"])
def test_a_callable_grid_keywords_defaults_and_none(dtype):
    x = floats(20, dtype)
    out = np.zeros(21, dtype)
    kernel = tw.golden.from_triton(scale)
    written = kernel[lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)](x, out, 20, 1, 2)
    assert out.tolist() == [*range(0, 40, 2), 0]
    assert list(written) == ["out"]
    kernel[(5,)](x, out, n=np.int64(20), x_stride=1, factor=3, bias=x[1:], BLOCK=4, num_warps=2)
    assert out.tolist() == [*range(1, 60, 3), 0]


def test_strided_reversed_and_overlapping_arrays():
    x = floats()
    out = floats(10)
    kernel = tw.golden.from_triton(scale)
    kernel[(2,)](x[::2], out, 10, 2, 1.5)
    assert out.tolist() == [3.0 * i for i in range(10)]
    golden = kernel.golden[(2,)](x[::2], np.zeros_like(out), 10, 2, 1.5)
    assert np.array_equal(golden.outputs["out"], out)
    kernel[(2,)](x[::-1], out, 10, -1, 1.0)
    assert out.tolist() == list(range(19, 9, -1))
    kernel[(3,)](x, x, 20, 1, -1.0)
    assert x.tolist() == [-i for i in range(20)]
    assert kernel.golden[(3,)](x, x, 20, 1, -1.0).outputs["out"].tolist() == list(range(20))


def test_autotune_heuristics_and_tuples():
    with_heuristics = triton.heuristics({"factor": lambda args: args["n"] // 10})(scale)
    configs = [triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 4})]
    tuned = triton.autotune(configs, ["n"])(with_heuristics)
    out = floats()
    tw.golden.from_triton(tuned)[(2,)](floats(), out, 20, 1)
    assert out.tolist() == list(range(0, 40, 2))
    tw.golden.from_triton(add_pair)[(1,)]((floats()[5:], 2.5), out)
    assert out[0] == 7.5


def test_an_access_out_of_bounds_names_its_place_and_changes_nothing():
    out = floats(24)
    with pytest.raises(tw.golden.ProgramFailure) as caught:
        tw.golden.from_triton(scale)[(3,)](floats(), out, 21, 1, 2.0)
    assert "tt.load in program (2, 0, 0), lane [4] reaches offset 20 of x" in str(caught.value)
    assert "test_from_triton.py:" in str(caught.value)
    assert np.array_equal(out, floats(24))


def test_races_locks_and_assertions(caplog):
    lock, total = np.zeros((2, 1), "int32")
    tw.golden.from_triton(add_under_a_lock)[(10,)](lock, total)
    assert total == 45
    assert "race" not in caplog.text
    tw.golden.from_triton(all_write_one)[(3,)](total)
    assert "both write offset 0 of out without an atomic" in caplog.text
    assert "too many" in refusal(tw.golden.from_triton(all_write_one)[(4,)], total)


def test_cost_counts_by_source_line():
    write("k.ttir", tw.golden.from_triton(scale).ttir(floats(), floats(), 20, 1, 2.0))
    sizes = {"x": "[20]", "out": "[20]", "n": 20, "factor": 2}
    totals = tw.golden.load("k.ttir", sizes=sizes).cost(grid=3).totals
    counts = [totals[n] for n in ("bytes_loaded", "bytes_stored", "masked_lanes", "float_elements")]
    assert counts == [80, 80, 8, 24]
    settings = [f"{name}={value}" for name, value in sizes.items()]
    assert "test_from_triton.py:" in printed("cost", "k.ttir", "--grid", 3, *settings)


def test_bad_arguments_and_a_missing_triton_are_refused(monkeypatch):
    kernel = tw.golden.from_triton(scale)
    read_only = floats()
    read_only.flags.writeable = False
    assert "out, which is read-only" in refusal(kernel[(3,)], floats(), read_only, 20, 1, 2.0)
    assert "'factor'" in refusal(kernel[(3,)], floats(), floats(), 20, 1)
    assert "BLOK" in refusal(kernel[(3,)], floats(), floats(), 20, 1, 2.0, BLOK=8)
    assert "@triton.jit" in refusal(tw.golden.from_triton, print)
    monkeypatch.delattr(tw.triton, "compiling")
    monkeypatch.setitem(sys.modules, "tilewright.triton.compiling", None)
    assert "tilewright[triton]" in refusal(tw.golden.from_triton, scale)


@pytest.mark.integration
def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.arange(20, dtype=torch.bfloat16, requires_grad=True)
    out = torch.zeros(10)
    tw.golden.from_triton(scale)[(2,)](x[::2], out, 10, x[::2].stride(0), 2.0)
    assert out.tolist() == list(range(0, 40, 4))


@triton.jit
def add_to(x, out, row_stride, column_stride, ROWS: tl.constexpr):
    rows = tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, 8)[None, :]
    pointers = out + rows * row_stride + columns * column_stride
    tl.store(pointers, tl.load(pointers) + tl.load(x + rows * 8 + columns))


@pytest.mark.parametrize(
    "make_output",
    [lambda: np.ones((8, 4), "f4").T, lambda: np.ones((4, 20), "f4")[:, 1:17:2]],
    ids=["transposed", "sliced"],
)
def test_a_strided_output_is_judged_element_by_element(make_output):
    x = np.arange(32, dtype="f4").reshape(4, 8)
    out = make_output()
    arguments = x, out, *(stride // 4 for stride in out.strides), 4
    kernel = tw.golden.from_triton(add_to)
    golden = kernel.golden[(1,)](*arguments)
    golden.save("golden")
    kernel[(1,)](*arguments)
    for each in (golden, "golden"):
        assert tw.golden.compare(each, out)
        assert tw.golden.compare(each, x + 1)
        assert tw.golden.compare(each, "golden/out.bin")
    out[1, 6] = 99
    assert tw.golden.compare("golden", out).outputs["out"]["worst"][0]["index"] == [1, 6]


def zero_output(arguments, reset_only=False):
    arguments["out"][...] = 0


@pytest.mark.parametrize(
    ("config_hook", "warps", "options", "start"),
    [
        (zero_output, [4], {}, 0),
        (None, [2, 4], {"pre_hook": zero_output}, 0),
        (None, [2, 4], {"reset_to_zero": ["out"]}, 0),
        (None, [4], {"reset_to_zero": ["out"]}, 1),  # Triton resets only after timing configs.
        (None, [2, 4], {"restore_value": ["out"]}, 1),
    ],
)
def test_hooks_act_as_in_triton_but_a_golden_changes_no_argument(
    config_hook, warps, options, start
):
    configs = [triton.Config({"ROWS": 4}, each, pre_hook=config_hook) for each in warps]
    kernel = tw.golden.from_triton(triton.autotune(configs, [], **options)(add_to))
    x = np.arange(32, dtype="f4").reshape(4, 8)
    out = np.ones((8, 4), "f4").T
    kernel.ttir(x, out, 1, 4)
    golden = kernel.golden[(1,)](x, out, 1, 4)
    refusal(kernel[(1,)], x, out, 1, 5)  # This reads past the end.
    assert (out == 1).all()
    assert tw.golden.compare(golden, x + start)
    kernel[(1,)](x, out, 1, 4)
    assert (out == x + start).all()
