"""Golden matmuls against plain NumPy, and the folder that holds one."""

import hashlib
import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np
import polars as pl
import pytest

import tilewright as tw
from oracles.numerics import mx_values
from support import COMMAND, ROOT, printed, refusal, run, write

PLAIN = {"m": 20, "n": 40, "k": 70, "a": "bf16", "b": "bf16", "out": "fp32"}
INT8 = {"a": "int8", "b": "int8"}
PROFILES = ("normal", "positive", "small", "offset", "integer", "boundary", "nonfinite")


def made(args=None, seed=3, profile="normal", **changes):
    return tw.golden.load(PLAIN | changes).golden(args, seed=seed, profile=profile)


def wide(golden):
    return {name: array.astype(float) for name, array in golden.inputs.items()}


def single(array):
    return array.astype(np.float32).astype(float)


@pytest.mark.parametrize(
    "dtype", ["fp32", "tf32", "fp16", "bf16", "e4m3", "e5m2fnuz", "hif8", "e2m1"]
)
def test_a_plain_product_is_rounded_to_float32_and_then_cast(dtype):
    golden = made(a=dtype, b={"dtype": dtype, "transposed": True}, out="bf16", batch=3)
    x = wide(golden)
    assert x["a"].shape == (3, 20, 70) and x["a"].std() > 0.8
    assert np.array_equal(golden.outputs["out"], (x["a"] @ x["b"]).astype("f4").astype("bfloat16"))


ACTIVATIONS = {
    "relu": lambda x: max(x, 0),
    "silu": lambda x: x / (1 + math.exp(-x)),
    "gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("order", ["before_scale", "after_scale"])
def test_steps_round_to_float32_in_their_order(order, activation):
    vectors = {"bias": {"dtype": "fp32", "order": order}, "row_scale": "fp32", "col_scale": "fp16"}
    epilogue = [{"op": "sub", "operand": ["m", "n"]}, {"op": "div", "value": 3}]
    golden = made(**vectors, activation=activation, epilogue=epilogue, groups=[7, 0, 13])
    x = wide(golden)
    y = single(np.vstack([x["a"][:7] @ x["b"][0], x["a"][7:] @ x["b"][2]]))
    y = single(y + x["bias"] * (order == "before_scale"))
    y = single(single(y * x["col_scale"]) * x["row_scale"][:, None])
    y = single(
        np.vectorize(ACTIVATIONS[activation], "d")(single(y + x["bias"] * (order == "after_scale")))
    )
    assert np.array_equal(golden.outputs["out"], single(single(y - x["epilogue_1"]) / 3))


def test_an_integer_product_is_exact_and_wraps():
    a, b = np.full((1, 140_000), -128, np.int8), np.full((140_000, 2), -128, np.int8)
    given = {"a": a, "b": b, "bias": np.int32([5, -5])}
    golden = made(given, **INT8, m=1, n=2, k=140_000, out="int32", bias="int32")
    assert golden.outputs["out"].tolist() == [[140_000 * 2**14 - 2**32 + d for d in (5, -5)]]
    assert not golden.tolerance["out"].any()
    golden = made(
        **INT8, out="fp16", bias={"dtype": "int32", "order": "before_scale"}, col_scale="fp32"
    )
    x = wide(golden)
    expected = ((x["a"] @ x["b"] + x["bias"]) * x["col_scale"]).astype("f4").astype("f2")
    assert np.array_equal(golden.outputs["out"], expected) and np.isfinite(expected).all()


@pytest.mark.parametrize(
    ("dtype", "rule"), [("float8_e4m3fn", "floor"), ("float4_e2m1fn", "rceil")]
)
@pytest.mark.parametrize("transposed", [False, True])
def test_an_mx_golden_comes_from_the_device_bytes(dtype, rule, transposed):
    operand = {"dtype": dtype, "mx": rule, "transposed": transposed}
    chance = np.random.default_rng(0)
    a, b = (chance.normal(size=shape).astype("f4") * 30 for shape in ((20, 70), (70, 40)))
    golden = made({"a": a, "b": b}, a=operand, b=operand | {"layout": "nz"})
    expected = mx_values(a, dtype, rule) @ mx_values(b.T, dtype, rule).T
    assert np.array_equal(golden.outputs["out"], expected.astype("f4"))

    golden.save("out")

    def from_bytes(name, shape, layout, k_first):
        data, scales = (Path(f"out/{name}{end}.bin").read_bytes() for end in ("", "_scale"))
        elements = tw.numerics.unpack(data, dtype, shape, layout, transposed=transposed)
        elements = elements.T if name == "b" else elements
        return tw.numerics.mx_dequantize(
            elements, tw.numerics.unpack_scales(scales, (len(elements), 3), k_first=k_first)
        )

    assert np.array_equal(
        from_bytes("a", (20, 70), "nd", transposed)
        @ from_bytes("b", (70, 40), "nz", not transposed).T,
        expected,
    )
    assert np.array_equal(tw.golden.load("out").run()["out"], golden.outputs["out"])


def test_the_worked_radii():
    given = {"a": np.full((1, 1024), 0.5), "b": np.ones((1024, 1))}
    program = tw.golden.load(PLAIN | {"m": 1, "n": 1, "k": 1024})
    radii = [
        program.golden(given, rule=r).tolerance["out"].item() for r in ("rigorous", "sqrt", "drift")
    ]
    assert radii == pytest.approx([0.0626, 0.00403, 0.0382], rel=0.01)
    assert not made(profile="integer").tolerance["out"].any()


def summed(terms, order):
    """In float32, one term at a time."""
    total = np.zeros(terms.shape[:-1], np.float32)
    for k in order:
        total = (total + terms[..., k]).astype(np.float32)
    return total


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("dtypes", [("fp16", "fp16"), ("bf16", "fp32"), ("fp32", "bf16")])
def test_correct_kernels_pass_in_every_profile(dtypes, profile):
    golden = made(
        profile=profile,
        a=dtypes[0],
        b=dtypes[0],
        out=dtypes[1],
        k=300,
        bias="fp32",
        activation="silu",
    )
    x = wide(golden)
    terms = np.dstack([np.broadcast_to(x["bias"], (20, 40)), x["a"][:, None] * x["b"].T])
    for order in (range(301), range(300, -1, -1), np.random.default_rng(0).permutation(301)):
        y = summed(terms, order)
        tw.golden.assert_matches(golden, (y / (1 + np.exp(-y))).astype(golden.outputs["out"].dtype))


def test_boundary_inputs_hold_the_edge_values():
    a = made(profile="boundary", a="fp16", b="fp16", m=300, k=300).inputs["a"]
    assert {65504, 2.0**-24, -(2.0**-14), 1 + 2.0**-10} <= set(a.ravel().tolist())
    assert np.signbit(a[a == 0]).any() and not np.signbit(a[a == 0]).all()
    scales = made(profile="boundary", a="mxfp4", b="mxfp4").inputs["a_scale"]
    assert scales.view(np.uint8)[0, 0] == 0


def test_a_stream_depends_only_on_the_seed_and_the_name():
    program = tw.golden.load(PLAIN | {"m": 1100, "k": 1024, "n": 8, "a": "mxfp4"})
    for threads in (1, 3):
        program.golden(seed=5, threads=threads).save(f"out{threads}")
    for file in Path("out1").iterdir():
        assert file.read_bytes() == Path("out3", file.name).read_bytes()
    assert np.array_equal(made(a="fp16", bias="fp32").inputs["b"], made().inputs["b"])
    assert not np.array_equal(made(seed=4).inputs["b"], made().inputs["b"])


def test_the_folder():
    printed("golden", ROOT / "examples/mx_matmul.yaml", "--seed", 1, "-o", "out")
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert (manifest["seed"], manifest["verification_status"]) == (1, "unverified")
    assert manifest["steps"][-1] == "out = bfloat16(y)  # rint, nonfinite"
    assert manifest["tensors"]["b"]["stored_shape"] == [32, 528, 32]
    arrays = dict(np.load("out/inputs.npz")) | dict(np.load("out/outputs.npz"))
    for name, entry in manifest["tensors"].items():
        data = Path("out", entry["file"]).read_bytes()
        assert (len(data), hashlib.sha256(data).hexdigest()) == (entry["bytes"], entry["sha256"])
        assert (arrays[name].dtype, list(arrays[name].shape)) == (np.float32, entry["shape"])
    assert np.array_equal(np.fromfile("out/out.bin", ml_dtypes.bfloat16), arrays["out"].ravel())
    tolerance = np.load("out/tolerance.npz")
    assert (tolerance["out"] <= tolerance["out.rigorous"]).all() and tolerance["out"].any()


def test_only_an_earlier_golden_is_replaced():
    arguments = ["golden", write("c.yaml", json.dumps(PLAIN | {"bias": "fp32"})), "-o", "out"]
    printed(*arguments)
    assert "--overwrite" in refusal(printed, *arguments)
    write("out/notes.txt", "mine")
    write("c.yaml", json.dumps(PLAIN))
    printed(*arguments, "--overwrite")
    assert Path("out/notes.txt").exists() and not Path("out/bias.bin").exists()
    assert "did not write" in refusal(printed, *arguments[:3], ".", "--overwrite")


def test_own_inputs_may_be_bits_widened_or_sources(caplog):
    write("case/matmul.yaml", json.dumps(PLAIN))
    source = np.random.default_rng(0).normal(size=(20, 70)).astype("f4")
    a, b = source.astype("bfloat16"), made().inputs["b"]
    for form in (a, a.view(np.uint16), a.astype("f4"), np.asfortranarray(a.astype(">f8")), source):
        assert not caplog.text.count("rounded")
        np.savez("case/inputs.npz", a=form, b=b)
        printed("golden", "case", "-o", "out", "--overwrite")
        assert np.array_equal(
            np.load("out/outputs.npz")["out"], single(a.astype(float) @ b.astype(float))
        )
    assert "so they are rounded" in caplog.text


def test_a_golden_that_says_little_earns_a_warning(caplog):
    printed(
        "golden",
        write("c.yaml", json.dumps(PLAIN | {"out": "fp16"})),
        "--profile=offset",
        "-o",
        "o",
    )
    assert "100% of out is not finite" in caplog.text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"bias": "fp32", "row_scale": "fp32"}, "blocking: bias: its order"),
        ({"out": "e4m3"}, "blocking: out"),
        ({"out": {"dtype": "e4m3", "preset": "ascend"}}, "blocking: out"),
        ({"k": None}, "blocking: k"),
        ({"m": [1, 2]}, "needs one size"),
        ({"epilogue": ["softmax"]}, "no back end"),
        ({"a": {"dtype": "bf16", "mx": "floor"}}, "conflict: a"),
        ({"groups": [1, 2]}, "conflict: groups"),
        ({"bias": "int32"}, "conflict: bias"),
        ({"a": "e2m1", "k": 71}, "conflict: a"),
        ({"m": 2**20, "n": 2**10}, "the limit is 134,217,728"),
        ({"args": {"a": np.zeros((2, 2))}}, "expected a (bfloat16 [20, 70])"),
        ({"args": {"aa": 0}}, "did you mean 'a'"),
        ({"args": {"a": np.full((20, 70), 0.5)}, **INT8}, "which int8 does not hold"),
        ({"seed": None}, "no a (bfloat16"),
        ({"seed": -1}, "a seed is"),
    ],
)
def test_refusals(changes, words):
    assert words in refusal(made, **changes)


def test_cases_have_an_index_and_do_not_depend_on_the_threads():
    write("shapes.csv", "Layer;M;K;seed\nq;1;64;\nv;33;100;9\n")
    arguments = [
        "golden",
        write("c.yaml", json.dumps(PLAIN | {"m": None})),
        "--cases",
        "shapes.csv",
    ]
    printed(*arguments, "--seed", 3, "-o", "one", "--threads", 1)
    printed(*arguments, "--seed", 3, "-o", "two", "--threads", 2)
    index = pl.read_parquet("one/index.parquet")
    assert index.equals(pl.read_parquet("two/index.parquet"))
    assert index.select("case", "Layer", "m", "n", "k", "seed").rows() == [
        ("case-00000", "q", 1, 40, 64, 3),
        ("case-00001", "v", 33, 40, 100, 9),
    ]
    expected = made(m=33, k=100, seed=9).outputs["out"]
    assert index["out_sha256"][1] == hashlib.sha256(expected.tobytes()).hexdigest()
    assert index["max_value"][1] == expected.max()
    write("shapes.csv", "m\n5\n0\n")
    assert "row 2: m must be from 1" in refusal(printed, *arguments, "-o", "one", "--overwrite")
    assert pl.read_parquet("one/index.parquet").equals(index)


def test_an_empty_size_is_the_contracts_own_with_a_notice():
    contract, shapes = write("c.yaml", json.dumps(PLAIN)), write("s.csv", "m,k\n3,\n4,32\n")
    done = run(*COMMAND, "golden", contract, "--cases", shapes, "--seed", "1", "-o", "g")
    assert "s.csv: k is empty in 1 row" in done.stderr
    assert pl.read_parquet("g/index.parquet").select("m", "k").rows() == [(3, 70), (4, 32)]
