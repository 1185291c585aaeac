"""The goldens of matmul contracts agree with plain NumPy, and are saved as the manual says."""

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


def golden_of(args=None, seed=3, profile="normal", **changes):
    """Return the golden of PLAIN with these changes."""
    return tw.golden.load(PLAIN | changes).golden(args, seed=seed, profile=profile)


def float64_inputs(golden):
    return {name: array.astype(float) for name, array in golden.inputs.items()}


def round32(array):
    """Round to float32, and return the result as float64."""
    return array.astype(np.float32).astype(float)


@pytest.mark.parametrize(
    "dtype", ["fp32", "tf32", "fp16", "bf16", "e4m3", "e5m2fnuz", "hif8", "e2m1"]
)
def test_a_plain_product_is_rounded_to_float32_and_then_cast(dtype):
    golden = golden_of(a=dtype, b={"dtype": dtype, "transposed": True}, out="bf16", batch=3)
    x = float64_inputs(golden)
    assert x["a"].shape == (3, 20, 70)
    assert x["a"].std() > 0.8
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
    golden = golden_of(**vectors, activation=activation, epilogue=epilogue, groups=[7, 0, 13])
    x = float64_inputs(golden)
    y = round32(np.vstack([x["a"][:7] @ x["b"][0], x["a"][7:] @ x["b"][2]]))
    if order == "before_scale":
        y = round32(y + x["bias"])
    y = round32(round32(y * x["col_scale"]) * x["row_scale"][:, None])
    if order == "after_scale":
        y = round32(y + x["bias"])
    y = round32(np.vectorize(ACTIVATIONS[activation], "d")(y))
    assert np.array_equal(golden.outputs["out"], round32(round32(y - x["epilogue_1"]) / 3))


def test_an_integer_product_is_exact_and_wraps():
    a = np.full((1, 140_000), -128, np.int8)
    b = np.full((140_000, 2), -128, np.int8)
    inputs = {"a": a, "b": b, "bias": np.int32([5, -5])}
    golden = golden_of(inputs, **INT8, m=1, n=2, k=140_000, out="int32", bias="int32")
    assert golden.outputs["out"].tolist() == [[140_000 * 2**14 - 2**32 + d for d in (5, -5)]]
    assert not golden.tolerance["out"].any()


def test_an_integer_bias_is_added_before_the_scale():
    golden = golden_of(
        **INT8, out="fp16", bias={"dtype": "int32", "order": "before_scale"}, col_scale="fp32"
    )
    x = float64_inputs(golden)
    expected = ((x["a"] @ x["b"] + x["bias"]) * x["col_scale"]).astype("f4").astype("f2")
    assert np.array_equal(golden.outputs["out"], expected)
    assert np.isfinite(expected).all()


@pytest.mark.parametrize(
    ("dtype", "rule"), [("float8_e4m3fn", "floor"), ("float4_e2m1fn", "rceil")]
)
@pytest.mark.parametrize("transposed", [False, True])
def test_an_mx_golden_comes_from_the_device_bytes(dtype, rule, transposed):
    operand = {"dtype": dtype, "mx": rule, "transposed": transposed}
    rng = np.random.default_rng(0)
    a = rng.normal(size=(20, 70)).astype("f4") * 30
    b = rng.normal(size=(70, 40)).astype("f4") * 30
    golden = golden_of({"a": a, "b": b}, a=operand, b=operand | {"layout": "nz"})
    expected = mx_values(a, dtype, rule) @ mx_values(b.T, dtype, rule).T
    assert np.array_equal(golden.outputs["out"], expected.astype("f4"))

    golden.save("out")

    def from_bytes(name, shape, layout, k_first):
        """Decode an operand from its device files, with K as the last axis."""
        data = Path(f"out/{name}.bin").read_bytes()
        elements = tw.numerics.unpack(data, dtype, shape, layout, transposed=transposed)
        if name == "b":
            elements = elements.T
        scale_data = Path(f"out/{name}_scale.bin").read_bytes()
        scales = tw.numerics.unpack_scales(scale_data, (len(elements), 3), k_first=k_first)
        return tw.numerics.mx_dequantize(elements, scales)

    device_a = from_bytes("a", (20, 70), "nd", k_first=transposed)
    device_b = from_bytes("b", (70, 40), "nz", k_first=not transposed).T
    assert np.array_equal(device_a @ device_b, expected)
    assert np.array_equal(tw.golden.load("out").run()["out"], golden.outputs["out"])


def test_the_radii_of_a_sum_of_1024_halves_follow_the_formulas():
    inputs = {"a": np.full((1, 1024), 0.5), "b": np.ones((1024, 1))}
    program = tw.golden.load(PLAIN | {"m": 1, "n": 1, "k": 1024})
    rules = ("rigorous", "sqrt", "drift")
    radii = [program.golden(inputs, rule=rule).tolerance["out"].item() for rule in rules]
    assert radii == pytest.approx([0.0626, 0.00403, 0.0382], rel=0.01)


def test_sums_of_small_integers_have_no_tolerance():
    assert not golden_of(profile="integer").tolerance["out"].any()


def sum_in_float32(terms, order):
    """Add the terms one at a time in this order, as a simple kernel would."""
    total = np.zeros(terms.shape[:-1], np.float32)
    for k in order:
        total = (total + terms[..., k]).astype(np.float32)
    return total


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("dtype", "out"), [("fp16", "fp16"), ("bf16", "fp32"), ("fp32", "bf16")])
def test_correct_kernels_pass_in_every_profile(dtype, out, profile):
    dtypes = {"a": dtype, "b": dtype, "out": out, "bias": "fp32"}
    golden = golden_of(profile=profile, k=300, activation="silu", **dtypes)
    x = float64_inputs(golden)
    terms = np.dstack([np.broadcast_to(x["bias"], (20, 40)), x["a"][:, None] * x["b"].T])
    for order in (range(301), range(300, -1, -1), np.random.default_rng(0).permutation(301)):
        y = sum_in_float32(terms, order)
        tw.golden.assert_matches(golden, (y / (1 + np.exp(-y))).astype(golden.outputs["out"].dtype))


def test_boundary_inputs_hold_the_edge_values():
    a = golden_of(profile="boundary", a="fp16", b="fp16", m=300, k=300).inputs["a"]
    assert {65504, 2.0**-24, -(2.0**-14), 1 + 2.0**-10} <= set(a.ravel().tolist())
    assert set(np.signbit(a[a == 0]).tolist()) == {False, True}
    scales = golden_of(profile="boundary", a="mxfp4", b="mxfp4").inputs["a_scale"]
    assert scales.view(np.uint8)[0, 0] == 0


def test_an_input_depends_only_on_the_seed_and_the_name():
    program = tw.golden.load(PLAIN | {"m": 1100, "k": 1024, "n": 8, "a": "mxfp4"})
    for threads in (1, 3):
        program.golden(seed=5, threads=threads).save(f"out{threads}")
    for file in Path("out1").iterdir():
        assert file.read_bytes() == Path("out3", file.name).read_bytes()
    assert np.array_equal(golden_of(a="fp16", bias="fp32").inputs["b"], golden_of().inputs["b"])
    assert not np.array_equal(golden_of(seed=4).inputs["b"], golden_of().inputs["b"])


def test_the_manifest_describes_every_file_of_the_folder():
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
    assert (tolerance["out"] <= tolerance["out.rigorous"]).all()
    assert tolerance["out"].any()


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
    a = source.astype("bfloat16")
    b = golden_of().inputs["b"]
    expected = round32(a.astype(float) @ b.astype(float))
    for form in (a, a.view(np.uint16), a.astype("f4"), np.asfortranarray(a.astype(">f8")), source):
        assert "rounded" not in caplog.text
        np.savez("case/inputs.npz", a=form, b=b)
        printed("golden", "case", "-o", "out", "--overwrite")
        assert np.array_equal(np.load("out/outputs.npz")["out"], expected)
    assert "so they are rounded" in caplog.text


def test_a_golden_that_says_little_earns_a_warning(caplog):
    contract = write("c.yaml", json.dumps(PLAIN | {"out": "fp16"}))
    printed("golden", contract, "--profile=offset", "-o", "out")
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
def test_a_bad_contract_or_input_is_refused(changes, words):
    assert words in refusal(golden_of, **changes)


def test_cases_have_an_index_and_do_not_depend_on_the_threads():
    write("shapes.csv", "Layer;M;K;seed\nq;1;64;\nv;33;100;9\n")
    contract = write("c.yaml", json.dumps(PLAIN | {"m": None}))
    arguments = ["golden", contract, "--cases", "shapes.csv"]
    printed(*arguments, "--seed", 3, "-o", "one", "--threads", 1)
    printed(*arguments, "--seed", 3, "-o", "two", "--threads", 2)
    index = pl.read_parquet("one/index.parquet")
    assert index.equals(pl.read_parquet("two/index.parquet"))
    assert index.select("case", "Layer", "m", "n", "k", "seed").rows() == [
        ("case-00000", "q", 1, 40, 64, 3),
        ("case-00001", "v", 33, 40, 100, 9),
    ]
    expected = golden_of(m=33, k=100, seed=9).outputs["out"]
    assert index["out_sha256"][1] == hashlib.sha256(expected.tobytes()).hexdigest()
    assert index["max_value"][1] == expected.max()
    write("shapes.csv", "m\n5\n0\n")
    assert "row 2: m must be from 1" in refusal(printed, *arguments, "-o", "one", "--overwrite")
    assert pl.read_parquet("one/index.parquet").equals(index)


def test_an_empty_size_is_the_contracts_own_with_a_warning():
    contract = write("c.yaml", json.dumps(PLAIN))
    shapes = write("s.csv", "m,k\n3,\n4,32\n")
    result = run(*COMMAND, "golden", contract, "--cases", shapes, "--seed", "1", "-o", "g")
    assert "s.csv: k is empty in 1 row" in result.stderr
    assert pl.read_parquet("g/index.parquet").select("m", "k").rows() == [(3, 70), (4, 32)]
