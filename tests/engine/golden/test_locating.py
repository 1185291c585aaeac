"""`compare` names the place and the cause of faults that are seeded into NumPy matmuls."""

import random
import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import tilewright as tw
from support import invoked, refusal
from tilewright.golden import compare

GROUPS = [96, 0, 160, 37, 219]
GROUPED = {"m": 512, "n": 256, "k": 96, "a": "bf16", "b": "bf16", "out": "bf16", "groups": GROUPS}
CONTRACTS = {
    "plain": {"m": 200, "n": 328, "k": 80, "a": "fp16", "b": "fp16", "out": "fp32"},
    "grouped": GROUPED,
    "scaled": GROUPED | {"a": "int8", "b": "int8", "row_scale": "fp32", "col_scale": "fp32"},
    "relu": GROUPED | {"bias": "fp32", "activation": "relu", "out": "fp16"},
}


def kernel(contract, inputs, expert_of=None, depth=None):
    """Compute a contract in float32. `expert_of` gives an expert the weights of another."""
    a, b = (inputs[name].astype("f4") for name in "ab")
    groups = contract.get("groups", [len(a)])
    weights = b.reshape(len(groups), *b.shape[-2:])
    blocks = np.split(a, np.cumsum(groups)[:-1])
    out = np.concatenate(
        [
            block[:, :depth] @ weights[(expert_of or {}).get(expert, expert)][:depth]
            for expert, block in enumerate(blocks)
        ]
    )
    if "row_scale" in inputs:
        out = out * inputs["col_scale"] * inputs["row_scale"][:, None]
    return np.maximum(out + inputs["bias"], 0) if "bias" in inputs else out


class Fault(NamedTuple):
    values: np.ndarray
    """The whole output as it would be if the fault were everywhere."""
    tiles: list
    """The rows and the columns, as slices, that take those values."""
    cause: str


def random_tiles(rng, height, width):
    def span(length):
        size = rng.choice([4, 16, 32, 64])
        start = rng.randrange(0, length - 2 * size, rng.choice([1, size]))
        return slice(start, start + size)

    everything = slice(0, height), slice(0, width)
    rows, columns = span(height), span(width)
    below = slice(rows.stop + 3, rows.stop + 7)
    diagonal = slice(rows.stop, rows.stop + 4), slice(columns.stop, columns.stop + 4)
    return rng.choice(
        [
            [(rows, columns)],
            [(rows, columns)],
            [(rows, everything[1])],
            [(everything[0], columns)],
            [(rows, everything[1]), (below, everything[1])],
            [(rows, columns), diagonal],
            [everything],
        ]
    )


def random_fault(rng, contract, inputs):
    right = kernel(contract, inputs)
    tiles = random_tiles(rng, *right.shape)
    factor = rng.choice([0.5, 2, -1, 1.25, 0.125])
    faults = [
        Fault(right * 0, tiles, "never written"),
        Fault(right * np.nan, tiles, "never written"),
        Fault(right * factor, tiles, f"a constant factor of {factor}"),
        Fault(np.roll(right, -1, axis=1), tiles[:1], "other columns"),
        Fault(np.roll(right, -2, axis=0), tiles[:1], "other rows"),
        Fault(kernel(contract, inputs, depth=64), tiles, "a tail block of K"),
    ]
    if "groups" in contract:
        expert, other = rng.sample([0, 2, 3, 4], 2)
        rows = slice(sum(GROUPS[:expert]), sum(GROUPS[: expert + 1]))
        columns = rng.choice([slice(0, 256), slice(128, 192)])
        values = kernel(contract, inputs, {expert: other})
        faults += [Fault(values, [(rows, columns)], f"the weights of expert {other}")] * 2
    if "row_scale" in contract:
        name = rng.choice(["row_scale", "col_scale"])
        scales = np.roll(inputs[name], rng.choice([1, -1, 16]))
        faults += [Fault(kernel(contract, inputs | {name: scales}), tiles, "wrong scales")] * 3
    if "bias" in contract:
        values = kernel(contract, inputs | {"bias": 0})
        faults.append(Fault(values, tiles, "the bias left out"))
    return rng.choice(faults)


def named_mask(places, shape):
    mask = np.zeros(shape, bool)
    for tile in places["tiles"]:
        mask[tile["rows"][0] : tile["rows"][1] + 1, tile["columns"][0] : tile["columns"][1] + 1] = 1
    return mask


def test_seeded_faults_are_placed_and_explained():
    rng = random.Random(0)
    placed = explained = total = 0
    for contract in CONTRACTS.values():
        golden = tw.golden.load(contract).golden(seed=1)
        right = kernel(contract, golden.inputs)
        dtype = golden.outputs["out"].dtype
        assert compare(golden, right.astype(dtype))
        for _ in range(50):
            fault = random_fault(rng, contract, golden.inputs)
            seeded = np.zeros(right.shape, bool)
            for tile in fault.tiles:
                seeded[tile] = True
            dump = np.where(seeded, fault.values, right).astype(dtype)
            report = compare(golden, dump).outputs["out"]
            places = report["places"]

            # No row, column, expert or tile that is named may be clean.
            changed = dump != right.astype(dtype)
            for axis, name in ((1, "rows"), (0, "columns")):
                assert all(changed.any(axis)[a : b + 1].all() for a, b in places[name])
            experts = np.repeat(range(len(GROUPS)), GROUPS)[: len(dump)][changed.any(axis=1)]
            assert set(places["experts"]) <= set(experts)
            for tile in places["tiles"]:
                assert changed[named_mask({"tiles": [tile]}, dump.shape)].any()

            total += 1
            placed += np.array_equal(named_mask(places, dump.shape), seeded)
            explained += any(fault.cause in cause for cause in report["causes"])
    print(f"Of {total} faults, {placed} are placed exactly, and {explained} are explained.")
    assert placed >= 0.95 * total
    assert explained >= 0.8 * total


@pytest.mark.parametrize(
    ("tiles", "pattern"),
    [
        ([np.s_[128:256, 128:256]], "one tile: rows 128 to 255, columns 128 to 255, of expert 2"),
        ([np.s_[96:100], np.s_[501:]], "rows 96 to 99 and 501 to 511, of experts 2 and 4"),
        ([np.s_[:, 3], np.s_[:, 5]], "columns 3 and 5, of experts 0 and 2 to 4"),
        (
            [np.s_[:16, :16], np.s_[16:32, 16:32]],
            "2 tiles: [rows 0 to 15, columns 0 to 15], [rows 16 to 31, columns 16 to 31], "
            "of expert 0",
        ),
    ],
)
def test_the_pattern_has_every_range_and_expert(tiles, pattern):
    golden = tw.golden.load(GROUPED).golden(seed=1)
    golden.save("golden")
    dump = golden.outputs["out"].copy()
    for tile in tiles:
        dump[tile] = 0
    comparison = compare("golden", dump)
    assert comparison.outputs["out"]["pattern"] == f"{pattern}; each is 0.0"
    assert comparison.causes == ["a part of the output that was never written"]


def test_noise_is_given_no_cause():
    golden = tw.golden.load(CONTRACTS["scaled"]).golden(seed=1)
    rng = np.random.default_rng(0)
    for size in (1, 3, 8, 64):
        dump = golden.outputs["out"].copy()
        dump[100 : 100 + size, 7 : 7 + size] *= rng.uniform(1.5, 3, (size, size))
        assert compare(golden, dump).causes == []


def test_a_damaged_input_file_is_reported_instead_of_a_mismatch():
    golden = tw.golden.load(GROUPED).golden(seed=1)
    golden.save("golden")
    np.save("dump.npy", golden.outputs["out"] * 2)
    assert invoked("compare", "golden", "dump.npy")[0] == 1
    (golden.outputs["out"] + golden.outputs["out"]).tofile("golden/out.bin")
    assert invoked("compare", "golden", "golden/out.bin")[0] == 1
    golden.outputs["out"].tofile("golden/out.bin")

    content = bytearray(Path("golden/a.bin").read_bytes())
    content[5] ^= 1
    Path("golden/a.bin").write_bytes(content)
    assert "a.bin: damaged or edited" in refusal(compare, "golden", "dump.npy")
    assert compare("golden", golden.outputs["out"])


def test_a_comparison_allocates_under_24_bytes_an_element():
    golden = tw.golden.load(GROUPED | {"m": 2048, "n": 2048, "groups": [2048]}).golden(seed=1)
    golden.save("golden")
    golden.outputs["out"].tofile("right.bin")
    golden.outputs["out"][::-1].tofile("wrong.bin")
    assert not compare("golden", "wrong.bin")  # This compiles what the diagnosis needs.
    for dump in ("right.bin", "wrong.bin"):
        tracemalloc.start()
        compare("golden", dump)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak_bytes < 24 * 2048**2
