"""Weights that are streamed a matrix at a time give the same golden as weights that are held."""

import hashlib
import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tilewright as tw
from support import DATA, files, printed, refusal, write
from tilewright.matmul import products, specs

# A matrix of 100 x 300 ends part of the way through a chunk of random values.
LAYER = {
    "m": 12,
    "n": 100,
    "k": 300,
    "groups": [5, 0, 4, 3],
    "a": "bf16",
    "b": "bf16",
    "out": "bf16",
}
VARIANTS = {
    "bfloat16": {},
    "float16 batch": {"a": "fp16", "b": "fp16", "groups": None, "batch": 3},
    "int4": {"a": "int8", "b": {"dtype": "int4", "layout": "nz"}, "out": "int32"},
    "mx": {"a": "mxfp4", "b": {"dtype": "mxfp4", "layout": "nz", "transposed": True}},
    "nvfp4": {"a": "nvfp4", "b": {"dtype": "nvfp4", "transposed": True}},
    "block fp8": {"b": {"dtype": "e4m3", "block": "128x128"}},
}


@pytest.fixture
def stream(monkeypatch):
    """A function after whose call the weights of any size are streamed."""
    return lambda: monkeypatch.setattr(specs, "MAX_HELD_ELEMENTS", 0)


def weights():
    return np.random.default_rng(0).normal(size=(4, 300, 100)).astype("bfloat16").astype("f4")


@pytest.mark.parametrize(
    ("variant", "profile"),
    [*((variant, "boundary") for variant in VARIANTS), ("nvfp4", "integer"), ("mx", "nonfinite")],
)
def test_streaming_changes_no_file_of_the_device(variant, profile, stream):
    contract = LAYER | VARIANTS[variant]
    held = tw.golden.load(contract).golden(seed=4, profile=profile)
    held.save("held")
    stream()
    tw.golden.load(contract).golden(seed=4, profile=profile).save("streamed")
    tw.golden.load("streamed").golden().save("again")

    expected = files("held")
    for folder, version in (("held", 1), ("streamed", 2), ("again", 2)):
        found = files(folder)
        assert json.loads(found["manifest.json"])["version"] == version
        for name in expected.keys() - {"manifest.json", "inputs.npz", "sources.npz"}:
            assert found[name] == expected[name], name
    stored = np.load("streamed/inputs.npz")["b"].view(held.inputs["b"].dtype)
    assert_array_equal(stored.astype("f4"), held.inputs["b"].astype("f4"))


def test_the_weights_are_never_held_whole(stream):
    stream()
    contract = LAYER | VARIANTS["nvfp4"] | {"m": 48, "n": 128, "k": 512}

    def peak_bytes(experts):
        tracemalloc.start()
        try:
            program = tw.golden.load(contract | {"groups": [48 // experts] * experts})
            program.golden(seed=0).save("first", overwrite=True)
            tw.golden.load("first").golden().save("second", overwrite=True)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    tw.golden.load(contract | {"groups": [48]}).golden(seed=0).save("first")  # This compiles.
    tw.golden.load("first").golden()
    few, many = peak_bytes(2), peak_bytes(48)
    assert many - few < 46 * 128 * 512 / 2, "That is half a byte for each further weight."


@pytest.mark.parametrize(("experts", "is_streamed"), [(4, False), (5, True), (32, True)])
def test_a_real_layer_is_streamed_from_five_experts_on(experts, is_streamed):
    sizes = {"m": experts, "n": 4096, "k": 7168, "groups": [1] * experts}
    assert tw.golden.load(LAYER | sizes).specs["b"].is_streamed == is_streamed


@pytest.mark.parametrize(
    ("experts", "n", "k", "words"),
    [
        (2, 16384, 16384, "268,435,456 elements in each matrix; the limit is 134,217,728"),
        (600, 4096, 7168, "17,616,076,800 elements; the limit is 17,179,869,184"),
        (20_000, 128, 128, "20,000 matrices; the limit is 16,384"),
    ],
)
def test_streamed_weights_have_limits(experts, n, k, words):
    contract = LAYER | {"m": experts, "n": n, "k": k, "groups": [1] * experts}
    assert words in refusal(tw.golden.load(contract).golden, seed=0)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_file_of_weights_is_read_a_matrix_at_a_time(save, stream):
    stream()
    save("weights.npz", b=weights().astype("bfloat16"))
    golden = pickle.loads(pickle.dumps(tw.golden.load(LAYER).golden("weights.npz", seed=0)))
    assert_array_equal(golden.inputs["b"].astype("f4"), weights())
    last_rows = golden.inputs["a"][9:].astype(float) @ weights()[3]
    assert_array_equal(golden.outputs["out"][9:], last_rows.astype("f4").astype("bfloat16"))


def test_rounded_weights_earn_one_warning(stream, caplog):
    stream()
    tw.golden.load(LAYER).golden({"b": weights() / 3}, seed=0).save("out")
    assert caplog.text.count("holds values that bfloat16 cannot represent") == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda b: b[:3], "b has the shape [3, 300, 100]; expected b (bfloat16 [4, 300, 100])"),
        (lambda b: b[:, :, :99], "b[0] has the shape [300, 99]"),
        (lambda b: b[0, 0, 0], "b has the shape []"),
        (np.asfortranarray, "save it in C order"),
    ],
)
def test_a_bad_file_of_weights_is_refused(change, words, stream):
    stream()
    np.savez("weights.npz", b=change(weights()))
    message = refusal(tw.golden.load(LAYER).golden, "weights.npz", seed=0)
    assert message.startswith("weights.npz")
    assert words in message


@pytest.mark.parametrize("groups", [[5, 0, 4, 3], [12, 0, 0, 0]])
def test_a_damaged_file_of_weights_is_refused(groups, stream):
    stream()
    np.savez("weights.npz", a=np.ones((12, 300), "f4"), b=weights())
    content = bytearray(Path("weights.npz").read_bytes())
    content[content.index(weights()[0, 7].tobytes()) + 3] ^= 1
    Path("weights.npz").write_bytes(content)
    assert "CRC" in refusal(tw.golden.load(LAYER | {"groups": groups}).run, "weights.npz")


def test_weights_that_change_before_the_golden_is_saved_are_refused(stream):
    stream()
    np.savez("weights.npz", b=weights())
    golden = tw.golden.load(LAYER).golden("weights.npz", seed=0)
    np.savez("weights.npz", b=-weights())
    assert "the array changed while it was in use" in refusal(golden.save, "out")
    assert not Path("out").exists()


def test_the_commands_take_streamed_cases(stream):
    stream()
    write("layer.yaml", json.dumps(LAYER | VARIANTS["nvfp4"]))
    write("shapes.csv", "n,k\n16,32\n40,50\n")
    printed("golden", "layer.yaml", "--seed", 1, "--cases", "shapes.csv", "-o", "cases")
    assert "2 passed" in printed("compare", "cases", "cases")
    case = "cases/case-00001"
    before = files(case)
    printed("golden", case, "-o", case, "--overwrite")
    assert files(case)["out.bin"] == before["out.bin"]


def test_a_stored_golden_of_version_2():
    case = DATA / "v2/streamed"
    out = tw.golden.load(case).run()["out"]
    assert tw.golden.compare(case, out, exact=True)
    inputs = dict(np.load(case / "inputs.npz"))
    faulty = tw.golden.load(case).run(inputs | {"b_global_scale": np.ones(3, "f4")})
    causes = tw.golden.compare(case, faulty).outputs["out"]["causes"]
    assert causes == ["wrong scales: b_global_scale left out"]


@pytest.mark.parametrize("case", json.loads((DATA / "v1/seeded.json").read_text()))
def test_a_seed_gives_the_device_files_that_it_gave_in_version_1(case):
    tw.golden.load(case["contract"]).golden(seed=5, profile=case["profile"]).save("out")
    found = {name: hashlib.sha256(data).hexdigest()[:16] for name, data in files("out").items()}
    assert {name: found[name] for name in case["sha256"]} == case["sha256"]


def test_the_tolerances_of_held_plain_weights_do_not_depend_on_the_size_of_a_panel(monkeypatch):
    program = tw.golden.load(LAYER | {"out": "fp32"})
    program.golden(seed=0).save("whole")
    monkeypatch.setattr(products, "_MAX_PANEL_ELEMENTS", 300)
    program.golden(seed=0).save("narrow")
    assert files("narrow") == files("whole")
