"""`compare` gives the right verdict, says where the errors lie, and finds their cause."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tilewright as tw
from oracles.numerics import mx_values
from support import DATA, invoked, printed, refusal, write
from tilewright.golden import compare

PLAIN = {"m": 48, "n": 80, "k": 200, "a": "bf16", "b": "bf16", "out": "bf16"}


def saved_golden(args=None, **changes):
    """Return the golden of PLAIN with these changes, and save it in the folder `golden`."""
    golden = tw.golden.load(PLAIN | changes).golden(args, seed=1)
    golden.save("golden", overwrite=True)
    return golden


def float32_product(golden):
    return golden.inputs["a"].astype("f4") @ golden.inputs["b"].astype("f4")


def test_every_form_of_dump_is_read():
    out = float32_product(saved_golden()).astype("bfloat16")
    Path("folder").mkdir()
    forms = {"typed": out, "bits": out.view("u2"), "wide": out.astype(">f4"), "flat": out.ravel()}
    for name, array in forms.items():
        np.save(f"{name}.npy", array)
    np.savez_compressed("dump.npz", out=out, other=[1])
    out.tofile("folder/out.bin")
    for dump in (*Path().glob("*.np[yz]"), "folder", "folder/out.bin", "golden"):
        assert printed("compare", "golden", dump).startswith("PASS")
    assert all(compare("golden", dump) for dump in (out, out.tobytes(), {"out": out}))


def test_padding_is_ignored():
    out = saved_golden(out={"dtype": "fp16", "layout": "nz"}, m=20, n=40).outputs["out"]
    stored = np.full((32, 48), np.nan, "f2")
    stored[:20, :40] = out
    assert compare("golden", stored.reshape(32, 3, 16).transpose(1, 0, 2).tobytes())


def test_a_wrong_tail_block_is_located_and_measured():
    out = saved_golden().outputs["out"].astype("f4")
    out[:, 64:] += 50
    out[3, 70] = 1e6
    np.save("dump.npy", out)
    status, text = invoked("compare", "golden", "dump.npy", "--plot", "errors.png")
    assert status == 1
    assert "768 of 3,840 elements failed" in text
    assert "the last columns (columns 64 to 79)" in text
    assert Path("errors.png").read_bytes().startswith(b"\x89PNG")

    report = json.loads(invoked("compare", "golden", "dump.npy", "--json")[1])
    assert (report["verdict"], report["causes"]) == ("mismatch", ["a tail block, from column 64"])
    output = report["outputs"]["out"]
    assert (output["worst"][0]["index"], output["proven"]) == ([3, 70], 768)
    errors = out.astype(float) - np.load("golden/outputs.npz")["out"]
    assert output["mean_signed_error"] == pytest.approx(errors.mean())
    assert output["percentiles"]["absolute"]["100"] == errors.max()
    with pytest.raises(AssertionError, match="the last columns"):
        tw.golden.assert_matches("golden", out)


@pytest.mark.parametrize(
    ("places", "words"),
    [
        ([np.s_[1, 32:]], "the last rows (rows 32 to 47), in 1 of 2 matrices from number 1"),
        ([np.s_[:, 32:], np.s_[..., 64:]], "the last rows (rows 32 to 47) and the last columns"),
        ([np.s_[:, 16:32, 32:48]], "one tile: rows 16 to 31, columns 32 to 47"),
        ([np.s_[0, 5, 5]], "a single element"),
        ([np.s_[:, ::3, ::7]], "scattered"),
        ([np.s_[:]], "the dump is all zero"),
    ],
)
def test_the_pattern_says_where_the_bad_elements_lie(places, words):
    golden = saved_golden(batch=2)
    out = golden.outputs["out"].copy()
    for place in places:
        out[place] = 0
    assert words in compare(golden, out).outputs["out"]["pattern"]


def as_nz(out):
    return out.reshape(48, 5, 16).transpose(1, 0, 2)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (lambda g: g.outputs["out"].T, "a transposed result"),
        (lambda g: as_nz(g.outputs["out"]).tobytes(), "still packed as NZ"),
        (lambda g: as_nz(g.outputs["out"]), "still packed as NZ"),
        (lambda g: (float32_product(g).view("u4") >> 16).astype("u2"), "the rounding mode trunc"),
        (
            lambda g: (g.inputs["a"][:, :192] @ g.inputs["b"][:192]).astype("bfloat16"),
            "the last 8 of 200",
        ),
    ],
)
def test_a_common_fault_is_named_as_the_cause(kernel, words):
    (cause,) = compare("golden", kernel(saved_golden())).causes
    assert words in cause


def test_another_overflow_rule_is_recognised():
    for stated, used in (("saturate", "nonfinite"), ("nonfinite", "saturate")):
        golden = saved_golden(
            out={"dtype": "e4m3", "overflow": stated}, epilogue=[{"op": "mul", "value": 16}]
        )
        values = float32_product(golden) * 16
        kernels = {"nonfinite": values, "saturate": values.clip(-448, 448)}
        assert compare("golden", kernels[stated].astype("float8_e4m3fn"))
        (cause,) = compare("golden", kernels[used].astype("float8_e4m3fn")).causes
        assert cause.startswith(f"the overflow rule {used}")


def test_another_mx_scale_rule_is_recognised():
    golden = saved_golden(a="mxfp8_e4m3", b="mxfp8_e4m3")
    a = mx_values(golden.sources["a"], "float8_e4m3fn", "rceil")
    b = mx_values(golden.sources["b"].T, "float8_e4m3fn", "rceil").T
    comparison = compare("golden", (a @ b).astype("bfloat16"))
    assert "the MX scale rule rceil, for a and b" in comparison.causes


def test_the_nan_inf_and_zero_rules():
    a = np.float32([[np.nan], [np.inf], [0], [1]])
    golden = saved_golden({"a": a, "b": [[1]]}, m=4, n=1, k=1, out="fp32")

    def bad_rows(values, **rule):
        worst = compare(golden, np.float32(values)[:, None], **rule).outputs["out"]["worst"]
        return sorted(element["index"][0] for element in worst)

    for rule in ({}, {"exact": True}, {"rtol": 1e-3}):
        assert bad_rows([np.nan, np.inf, -0.0, 1], **rule) == []
        assert bad_rows([0, -np.inf, np.nan, np.inf], **rule) == [0, 1, 2, 3]
    assert bad_rows([np.nan, np.inf, 0, 1], finite=True) == [0, 1]
    assert bad_rows([np.nan, 3e38, 0.06, 1.14], rtol=0.1, atol=0.05) == [1, 2]


def test_integers_must_be_equal():
    out = saved_golden(a="int8", b="int8", out="int32").outputs["out"]
    assert compare("golden", out)
    assert compare("golden", out + 1, atol=5).total("bad") == out.size


def test_an_unbounded_element_is_undecided_and_never_passed():
    inputs = {"a": [[3e38, 3e38, -3e38]], "b": np.ones((3, 1))}
    comparison = compare(saved_golden(inputs, m=1, n=1, k=3), np.float32([[0]]))
    assert (comparison.verdict, comparison.passed) == ("undecided", False)


class Trap:
    """An object that creates the file `sprung` if it is ever unpickled."""

    def __reduce__(self):
        return Path("sprung").touch, ()


@pytest.mark.parametrize(
    ("save", "name", "words"),
    [
        (
            lambda p: np.zeros(48 * 80, "f4").tofile(p),
            "d.bin",
            "15,360 bytes, but out (bfloat16 [48, 80]) takes 7,680 bytes in the layout ND; "
            "the dump may have a 4-byte dtype",
        ),
        (lambda p: np.save(p, np.zeros((48, 79), "f4")), "d.npy", "the shape [48, 79]"),
        (
            lambda p: np.save(p, np.zeros((48, 80), "f2")),
            "d.npy",
            "holds float16; expected bfloat16",
        ),
        (
            lambda p: np.savez(p, c=np.zeros(3)),
            "d.npz",
            "the output out (bfloat16 [48, 80]), of 7,680 bytes, is missing; it has ['c']",
        ),
        (lambda p: np.save(p, np.array([Trap()])), "d.npy", "only real numbers"),
        (lambda p: np.savez(p, out=np.array([Trap()])), "d.npz", "only real numbers"),
        (lambda p: Path(p).write_bytes(pickle.dumps(Trap())), "d.npy", "not a .npy array"),
        (lambda p: Path(p).write_bytes(b"PK junk"), "d.npz", "not a readable .npz"),
        (lambda p: None, "d.npz", "no such file"),
    ],
)
def test_a_wrong_dump_says_what_was_expected(save, name, words):
    saved_golden()
    save(name)
    assert words in refusal(printed, "compare", "golden", name)
    assert not Path("sprung").exists()


def test_a_huge_or_cut_array_is_refused_before_it_is_read():
    saved_golden()
    for shape, words in (((2**20, 2**20), "over the limit"), ((48, 80), "cut short")):
        with Path("d.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        assert words in refusal(compare, "golden", "d.npy")


def test_a_folder_of_cases_gives_a_row_each():
    write("shapes.csv", "m\n16\n17\n18\n")
    printed("golden", write("c.yaml", json.dumps(PLAIN)), "--cases", "shapes.csv", "-o", "cases")
    shutil.copytree("cases/case-00000", "dumps/case-00000")
    out = np.load("cases/case-00001/outputs.npz")["out"]
    out[16:] = 0
    np.save("dumps/case-00001.npy", out)
    status, text = invoked("compare", "cases", "dumps")
    assert status == 2
    assert text.startswith("Compared 3 cases: 1 passed, 1 did not match, 1 could not be read.")

    shutil.copy("cases/case-00002/out.bin", "dumps/case-00002.bin")
    assert invoked("compare", "cases", "dumps", "-o", "verdicts.parquet")[0] == 1
    failed = pl.read_parquet("verdicts.parquet").filter(~pl.col("passed"))
    assert failed.select("m", "bad", "causes").rows() == [(17, 80, "a tail block, from row 16")]


def test_a_version_1_folder_still_opens():
    folder = DATA / "golden-v1"
    assert compare(folder, folder / "out.bin")
    assert np.array_equal(
        tw.golden.load(folder).run()["out"], np.load(folder / "outputs.npz")["out"]
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tolerance": {"rule": 1}}, "unknown tolerance rule '1'"),
        ({"intermediates": []}, "intermediates must be a mapping"),
    ],
)
def test_a_manifest_with_a_field_of_the_wrong_type_is_refused(change, words):
    dump = saved_golden().outputs
    path = Path("golden/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert f"manifest.json: damaged: {words}" in refusal(compare, "golden", dump)


def test_an_edited_contract_leaves_the_verdict_without_causes(caplog):
    dump = -saved_golden().outputs["out"]
    write("golden/matmul.yaml", json.dumps(PLAIN | {"k": 64}))
    assert not compare("golden", dump).passed
    assert "The cause of the mismatch could not be searched for" in caplog.text
