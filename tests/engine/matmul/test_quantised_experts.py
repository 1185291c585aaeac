"""Contracts with NVFP4 and block FP8 operands: their values, tolerances, files and faults."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
from oracles import block_scales as oracle
from support import files, refusal, write
from tilewright.matmul import products, specs

GROUPS = [12, 0, 9, 11]
LAYER = {"m": 32, "n": 260, "k": 300, "groups": GROUPS, "out": "float32"}
FORMATS = {
    "nvfp4": {"a": "nvfp4", "b": {"dtype": "nvfp4", "transposed": True}},
    "fp8": {
        "a": {"dtype": "e4m3", "block": "1x128"},
        "b": {"dtype": "e4m3", "block": [128, 128], "transposed": True},
    },
}
BLOCKS = {"nvfp4": {"a": (1, 16), "b": (1, 16)}, "fp8": {"a": (1, 128), "b": (128, 128)}}

each_format = pytest.mark.parametrize("kind", FORMATS)


def load(kind, **changes):
    return tw.golden.load(LAYER | FORMATS[kind] | changes)


@pytest.fixture(params=["held", "streamed"])
def held_or_streamed(request, monkeypatch):
    """Run a test as it is, and again with limits so low that `b` is streamed and cut in panels."""
    if request.param == "streamed":
        monkeypatch.setattr(specs, "MAX_HELD_ELEMENTS", 0)
        monkeypatch.setattr(products, "_MAX_PANEL_ELEMENTS", 30_000)


def unquantised():
    """Return activations and weights. Each expert has its own magnitude, and one is all zeros."""
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(4, 300, 260)) * np.array([1, 2, 0, 0.01])[:, None, None]
    return {"a": rng.normal(size=(32, 300)).astype("f4"), "b": weights.astype("f4")}


@cache
def quantised_by_oracle(kind):
    """Return the inputs that `unquantised` becomes, by name."""
    data = unquantised()

    def quantize(name, matrix):
        if kind == "nvfp4":
            return oracle.nvfp4(matrix)
        return oracle.block_fp8(matrix, BLOCKS[kind][name][0])

    experts = [quantize("b", matrix.T) for matrix in data["b"]]
    elements, *scales = map(np.stack, zip(*experts, strict=True))
    operands = {"a": quantize("a", data["a"]), "b": [elements.swapaxes(1, 2), *scales]}
    return {
        name + suffix: array
        for name, arrays in operands.items()
        for suffix, array in zip(["", "_scale", "_global_scale"], arrays, strict=False)
    }


def by_expert(x):
    """Yield each expert's part of the inputs. Its weights have K as their last axis."""
    ends = np.cumsum(GROUPS)
    for expert, rows in enumerate(map(slice, ends - GROUPS, ends)):
        global_scales = np.float32([1, 1])
        if "a_global_scale" in x:
            global_scales = np.float32([x["a_global_scale"], x["b_global_scale"][expert]])
        a = x["a"][rows], x["a_scale"][rows]
        yield a, (x["b"][expert].T, x["b_scale"][expert]), global_scales


def exact_product(kind, x):
    return np.concatenate(
        [
            oracle.dequantized(*a, *BLOCKS[kind]["a"], global_scales[0])
            @ oracle.dequantized(*b, *BLOCKS[kind]["b"], global_scales[1]).T
            for a, b, global_scales in by_expert(x)
        ]
    )


def kernel(kind, x):
    """Multiply as a device does: in float32, scaling the sum of each block of K."""
    height, width = BLOCKS[kind]["b"]
    results = []
    for (a, a_scale), (b, b_scale), global_scales in by_expert(x):
        total = np.zeros((len(a), len(b)), "f4")
        for block, start in enumerate(range(0, a.shape[1], width)):
            a_part, b_part = (each[:, start : start + width].astype("f4") for each in (a, b))
            column_scales = b_scale[np.arange(len(b)) // height, block].astype("f4")
            total += (a_part @ b_part.T) * (a_scale[:, block, None].astype("f4") * column_scales)
        results.append(total * global_scales.prod())
    return np.concatenate(results)


def assert_rounded_once(found, exact):
    assert found == pytest.approx(exact, rel=1.001 * 2.0**-24, abs=1e-12)


@each_format
def test_a_layer_is_quantised_and_multiplied_as_the_oracle_does(kind, held_or_streamed):
    expected = quantised_by_oracle(kind)
    golden = load(kind).golden(unquantised())
    assert list(golden.inputs) == list(expected)
    for name, array in expected.items():
        assert_array_equal(golden.inputs[name].astype("f4"), array, strict=True)
    assert_rounded_once(golden.outputs["out"], exact_product(kind, expected))
    assert_array_equal(load(kind).run(expected)["out"], golden.outputs["out"])


@each_format
def test_the_device_files_are_those_of_a_checkpoint(kind, held_or_streamed):
    x = quantised_by_oracle(kind)
    load(kind).golden(unquantised()).save("out")
    weights = x["b"].swapaxes(1, 2)
    if kind == "nvfp4":
        codes = weights.astype("float4_e2m1fn").view("u1")
        stored = {
            "b": codes[..., ::2] | codes[..., 1::2] << 4,
            "b_scale": x["b_scale"].astype("float8_e4m3fn").view("u1"),
            "b_global_scale": x["b_global_scale"],
        }
    else:
        stored = {"b": weights.astype("float8_e4m3fn"), "b_scale": x["b_scale"]}
    for name, array in stored.items():
        assert Path(f"out/{name}.bin").read_bytes() == array.tobytes()
    scaling = json.loads(Path("out/manifest.json").read_text())["scaling"]["b"]
    assert (tuple(scaling["block"]), scaling["value"]) == (BLOCKS[kind]["b"], " * ".join(stored))

    if kind == "fp8":
        stored["b"] = stored["b"].swapaxes(1, 2)
    np.savez("checkpoint.npz", a=unquantised()["a"], **stored)
    assert_rounded_once(load(kind).run("checkpoint.npz")["out"], exact_product(kind, x))


@each_format
def test_a_saved_case_reproduces_its_device_files(kind, held_or_streamed):
    load(kind).golden(seed=1).save("first")
    tw.golden.load("first").golden().save("second")
    first, second = files("first"), files("second")
    for name in first.keys() - {"manifest.json", "sources.npz"}:
        assert first[name] == second[name], name


def test_a_calibrated_global_scale_is_used():
    data = unquantised()
    golden = load("nvfp4").golden(data | {"a_global_scale": 2.0**-11})
    found = [golden.inputs[name].astype("f4") for name in ("a", "a_scale", "a_global_scale")]
    for ours, theirs in zip(found, oracle.nvfp4(data["a"], 2.0**-11), strict=True):
        assert_array_equal(ours, theirs)


def test_each_matrix_of_a_batch_has_its_own_global_scale(held_or_streamed):
    a = unquantised()["a"].reshape(4, 8, 300) * np.float32([1, 3, 5, 7])[:, None, None]
    b = unquantised()["b"][..., :6]
    out = load("nvfp4", m=8, n=6, batch=4, groups=None).run({"a": a, "b": b})["out"]

    def values(matrix):
        elements, scales, global_scale = oracle.nvfp4(matrix)
        return oracle.dequantized(elements, scales, 1, 16, global_scale)

    assert_rounded_once(out, np.stack([values(a[i]) @ values(b[i].T).T for i in range(4)]))


@each_format
def test_only_the_weights_may_be_quantised(kind):
    data = unquantised()
    x = quantised_by_oracle(kind)
    x = x | {"a": data["a"], "a_scale": np.ones_like(x["a_scale"])}
    if kind == "nvfp4":
        x["a_global_scale"] = 1
    assert_rounded_once(load(kind, a="float32").run(data)["out"], exact_product(kind, x))


@each_format
def test_a_nan_spoils_only_what_its_block_touches(kind):
    data = unquantised()
    data["a"][3, 0] = np.nan
    data["b"][3, 299, 130] = np.inf
    spoiled = np.zeros((32, 260), bool)
    spoiled[3] = True
    spoiled[21:, 130 if kind == "nvfp4" else slice(128, 256)] = True
    assert_array_equal(np.isnan(load(kind).run(data)["out"]), spoiled)


@each_format
@pytest.mark.parametrize(
    "profile", ["normal", "positive", "small", "offset", "integer", "boundary", "nonfinite"]
)
def test_a_correct_kernel_passes_in_every_profile(kind, profile):
    golden = load(kind).golden(seed=2, profile=profile)
    with np.errstate(all="ignore"):
        dump = kernel(kind, golden.inputs)
    tw.golden.assert_matches(golden, dump, exact=profile == "integer")


@pytest.mark.parametrize("profile", ["normal", "positive"])
def test_hoppers_sums_pass_only_if_each_block_is_promoted(profile):
    contract = {"m": 64, "n": 16, "k": 7168, "out": {"dtype": "float32", "preset": "triton"}}
    golden = tw.golden.load(contract | FORMATS["fp8"]).golden(seed=0, profile=profile)
    x = golden.inputs
    promoted = np.zeros((64, 16), "f4")
    for block, depth in enumerate(np.split(np.arange(7168), 56)):
        scales = x["a_scale"][:, block, None] * x["b_scale"][0, block]
        promoted += tw.numerics.dot(x["a"][:, depth], x["b"][depth]) * scales
    tw.golden.assert_matches(golden, promoted)

    if profile == "positive":
        ones = {name: np.ones_like(x[name]) for name in ("a_scale", "b_scale")}
        unscaled = golden.program.golden(x | ones)
        assert not tw.golden.compare(unscaled, tw.numerics.dot(x["a"], x["b"]))


def from_expert_0(array):
    return array[[0, 0, 0, 0]]


def transposed(scales):
    return scales.reshape(4, *scales.shape[:0:-1]).swapaxes(1, 2)


@pytest.mark.parametrize(
    ("kind", "name", "misread", "cause"),
    [
        ("fp8", "b_scale", from_expert_0, "the block FP8 scales of expert 0"),
        ("fp8", "b_scale", transposed, "b_scale read as transposed"),
        ("fp8", "a_scale", lambda x: np.roll(x, 1, -1), "a_scale read one place too early"),
        ("fp8", "a", lambda x: np.where(np.arange(300) < 256, x.astype("f4"), 0), "the last 44"),
        ("nvfp4", "b_scale", from_expert_0, "the NVFP4 scales of expert 0"),
        ("nvfp4", "b_scale", np.ones_like, "b_scale left out"),
        ("nvfp4", "b_global_scale", from_expert_0, "the global scale of expert 0"),
        ("nvfp4", "b_global_scale", np.reciprocal, "b_global_scale taken as a divisor"),
        ("nvfp4", "a_global_scale", np.ones_like, "a_global_scale left out"),
    ],
)
def test_compare_names_a_planted_fault(kind, name, misread, cause, held_or_streamed):
    golden = load(kind).golden(seed=1)
    golden.save("out")
    dump = kernel(kind, golden.inputs | {name: misread(golden.inputs[name])})
    (found,) = tw.golden.compare("out", dump).outputs["out"]["causes"]
    assert cause in found


@each_format
def test_compare_names_the_expert_that_got_an_idle_experts_weights(kind, held_or_streamed):
    golden = load(kind).golden(seed=1)
    x = {
        name: each[[0, 1, 1, 3]] if name[0] == "b" else each for name, each in golden.inputs.items()
    }
    report = tw.golden.compare(golden, kernel(kind, x)).outputs["out"]
    assert report["causes"] == ["the weights of expert 1, in the rows of expert 2"]


@each_format
def test_design_does_not_cost_the_operands_as_if_they_had_no_scales(kind):
    design = tw.design("matmul", LAYER | FORMATS[kind])
    assert design.route is None
    assert "no cube figures are known for" in str(design)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a: {dtype: e4m3, block: 128x128}", "the blocks of a must be 1x128, not 128x128"),
        ("a: {dtype: e4m3, block: 128}", "must be 1x128 or 128x128"),
        ("a: {dtype: e4m3, block: [1, 64]}", "'1x64', but it must be 1x128 or 128x128"),
        ("a: {dtype: int8, block: 1x128}", "int8 is not an element type of block FP8"),
        ("a: {dtype: e4m3, block: 1x128, mx: floor}", "a has MX scales already"),
        ("a: {dtype: nvfp4, block: 1x128}", "a has NVFP4 scales already"),
        ("a: {dtype: nvfp4, mx: floor}", "a has NVFP4 scales already"),
        ("a: bf16\nbias: nvfp4", "only a and b can have"),
    ],
)
def test_a_bad_contract_is_refused(line, words):
    path = write("layer.yaml", f"m: 2\nn: 2\nk: 2\nb: bf16\nout: bf16\n{line}\n")
    message = refusal(lambda: tw.golden.load(path).golden(seed=0))
    assert message.startswith("layer.yaml")
    assert words in message


@pytest.mark.parametrize(
    ("kind", "name", "change", "words"),
    [
        ("nvfp4", "b_global_scale", None, "must be given together with b_scale"),
        ("nvfp4", "b_global_scale", lambda x: x * np.nan, "is nan, but a scale must be finite"),
        ("nvfp4", "b_global_scale", lambda x: x[:1], "has the shape [1]"),
        ("nvfp4", "b_scale", np.negative, "but a scale must be finite and not negative"),
        ("nvfp4", "b_scale", lambda x: x.swapaxes(1, 2), "19, 260]; expected b_scale"),
        ("fp8", "b_scale", lambda x: x.astype("bfloat16").view("u2"), "holds uint16"),
        ("fp8", "b_scale", lambda x: x.astype("float8_e8m0fnu").view("u1"), "holds uint8"),
    ],
)
def test_bad_scales_are_refused(kind, name, change, words, held_or_streamed):
    x = load(kind).golden(seed=0).inputs
    scales = x.pop(name)
    np.savez("inputs.npz", **x, **({name: change(scales.astype("f4"))} if change else {}))
    message = refusal(load(kind).golden, "inputs.npz")
    assert message.startswith(f"inputs.npz, {name}")
    assert words in message


@pytest.mark.parametrize(
    ("dtype", "words"), [("u1", "b_scale must be given too"), ("u2", "the bits of bfloat16")]
)
def test_bits_are_not_taken_for_data_to_quantise(dtype, words):
    assert words in refusal(load("fp8").golden, {"b": np.ones((4, 300, 260), dtype)}, seed=0)
