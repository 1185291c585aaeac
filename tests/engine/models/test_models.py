"""Declaring, registering and running a model of one's own."""

import dataclasses
import random
import sys
import types
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import tilewright as tw
from support import DATA, refusal, run, swept, write
from tilewright import models
from tilewright.cost.sweep import uncompiled
from tilewright.models import registry
from tilewright.runtime.fingerprint import fingerprint


@models.formula
def copy_time(size, direction, bursts, link_gb_per_s):
    if size < 1:
        return 1, 0.0, False
    return 0, bursts * size / link_gb_per_s * (1 + direction), size > 100


COPY = models.Model(
    name="copy",
    version=1,
    summary="A copy over a link",
    chip="link.yaml",
    chip_fields=[models.ChipField("link_gb_per_s", "GB/s")],
    inputs=[
        models.Input("size", models.INTEGER, "bytes"),
        models.Input("direction", models.Choice(["read", "write"]), default="read"),
        models.Input("bursts", models.INTEGER, default=2),
    ],
    parameters=[models.Parameter("link_gb_per_s", models.REAL, "GB/s")],
    outputs=[models.Output("time_ns", models.REAL, "ns"), models.Output("large", models.BOOLEAN)],
    objective="time_ns",
    statuses={"size": "below 1"},
    formula=copy_time,
)


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    write("link.yaml", "validated: false\nlink_gb_per_s: 8\n")
    models.register(COPY)


def test_a_registered_model_evaluates_and_sweeps_like_any_other(registered):
    rows = tw.evaluate("copy", {"size": [16, 400, 0], "direction": [None, "Write", "read"]})
    expected = [("ok", 4.0, False), ("ok", 200.0, True), ("size", None, None)]
    assert rows.select("status", "time_ns", "large").rows() == expected
    spec = {"model": "copy", "axes": {"link_gb_per_s": [1, 2]}, "inputs": {"size": 10}}
    assert swept(spec)["time_ns"].to_list() == [20.0, 10.0]


def test_a_registered_model_is_explained_from_its_declaration(registered):
    explanation = tw.explain("copy", size=400, direction="write")
    assert explanation.row == {
        "size": 400,
        "direction": "write",
        "status": "ok",
        "time_ns": 200.0,
        "large": True,
        "validated": False,
    }
    text = " ".join(str(explanation).split())
    assert "Prediction time_ns 200 ns" in text
    assert "large true" in text
    assert "link_gb_per_s 8 GB/s" in text
    assert "predicted, not measured" in text


def test_an_explanation_gives_a_ratio_only_against_another_configuration(registered):
    assert "400.0x relative to" in str(tw.explain("copy", size=400))
    optional_size = models.Input("size", models.INTEGER, "bytes", default=8)
    models.register(dataclasses.replace(COPY, inputs=[optional_size, *COPY.inputs[1:]]))
    assert "relative" not in str(tw.explain("copy", size=400))


def test_the_name_of_a_bundled_model_cannot_be_registered():
    assert "bundled" in refusal(models.register, dataclasses.replace(COPY, name="Softmax"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"parameters": []}, "'link_gb_per_s' is not declared"),
        ({"objective": "cycles"}, "is not one of the outputs"),
        ({"outputs": [models.Output("size", models.REAL)]}, "cannot be the name"),
        ({"outputs": [models.Output("a; b", models.REAL)]}, "cannot be the name"),
    ],
)
def test_a_faulty_declaration_is_refused(change, words):
    with pytest.raises(ValueError, match=words):
        dataclasses.replace(COPY, **change)


def test_every_column_of_a_bundled_model_is_documented():
    for model in registry.all_models():
        for column in (*model.inputs, *model.parameters, *model.outputs):
            assert column.doc, f"{model.name}.{column.name}"


class Copy(NamedTuple):
    size: int
    bursts: int


class Verdict(NamedTuple):
    large: bool
    status: int


class CopyCost(NamedTuple):
    verdict: Verdict
    time_ns: float


@models.formula
def copy_cost(copy, link_gb_per_s) -> CopyCost:
    verdict = Verdict(large=copy.size > 100, status=int(copy.size < 1))
    return CopyCost(verdict=verdict, time_ns=copy.bursts * copy.size / link_gb_per_s)


def test_records_are_filled_and_read_by_field_name(registered):
    models.register(dataclasses.replace(COPY, formula=copy_cost, derived={"copy": Copy}))
    sizes = {"size": [16, 400, 0]}
    for rows in (tw.evaluate("copy", sizes), swept({"model": "copy", "axes": sizes})):
        expected = [("ok", 4.0, False), ("ok", 100.0, True), ("size", None, None)]
        assert rows.select("status", "time_ns", "large").rows() == expected


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        (
            lambda size: (256, 1.0, False),
            "returns 256 for status, but its declaration allows only 0 to 1",
        ),
        (lambda size: (size * 2**40, 1.0, False), "returns 3298534883328 for status"),
        (lambda size: (0, 1.0, False, size), "must return a tuple of status, time_ns, large"),
        (lambda size: (0, 1.0), "must return a tuple of status, time_ns, large"),
        (
            lambda size: (0, 1.0, size / 2),
            "float64 for large, which must be an integer or a boolean",
        ),
    ],
)
def test_a_result_that_disagrees_with_the_declaration_is_refused(registered, formula, words):
    models.register(dataclasses.replace(COPY, formula=models.formula(formula)))
    spec = {"model": "copy", "axes": {"size": [3]}}
    assert words in refusal(tw.evaluate, "copy", spec["axes"])
    assert words in refusal(swept, spec)
    assert words in refusal(tw.best, spec)


def test_a_users_own_compiled_function_can_call_a_formula():
    script = """
        from tilewright.models import multiples
        import numba
        assert numba.njit(lambda last: multiples(8, last).size)(100) == 12
    """
    result = run(sys.executable, write("script.py", script))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "model", ["broadcast", "softmax", "attention", "matmul", "gpu_matmul", "gpu_attention"]
)
def test_a_few_rows_run_as_python_and_equal_the_compiled_loop(monkeypatch, model):
    recorded = DATA / f"{model.replace('gpu_', 'h200_timings/')}.parquet"
    cases = pl.read_parquet(recorded).sample(100, seed=0)
    cases = cases.select(
        name for name in cases.columns if name in registry.find_model(model).settable
    )
    rng = random.Random(0)
    extremes = [-1, 0, 2**16, 2**31 - 1, 2**36, 2**61, 2**63 - 1]
    rows = cases.to_dicts()
    integers = [name for name, dtype in cases.schema.items() if dtype.is_integer()]
    for row in rows[40:]:
        row |= {name: rng.choice(extremes) for name in rng.choices(integers, k=2)}
    compiled = tw.evaluate(model, rows)
    monkeypatch.setattr(uncompiled, "MAX_JOB_ROWS", 100)
    monkeypatch.setattr(uncompiled, "_rows_left", 100)
    assert_frame_equal(tw.evaluate(model, rows), compiled, check_exact=True)
    assert uncompiled._rows_left == 0


def test_the_fingerprint_follows_calls_constants_and_modules():
    def digest(scale=2, table=(1, 2), body="x * SCALE"):
        helpers = types.ModuleType("helpers")
        exec(f"SCALE = {scale}\ndef grow(x): return {body}", vars(helpers))
        names = {"__name__": "mine", "helpers": helpers, "TABLE": np.array(table)}
        exec("def cost(x): return helpers.grow(x) + TABLE[x]", names)
        return fingerprint(names["cost"])

    assert digest() == digest()
    assert len({digest(), digest(scale=3), digest(table=(1, 3)), digest(body="x + SCALE")}) == 4
