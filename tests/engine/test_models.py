"""A user's own model."""

import dataclasses
import types

import numpy as np
import pytest

import tilewright as tw
from support import refusal, swept, write
from tilewright import models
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


def test_it_evaluates_and_sweeps_like_any_other(registered):
    rows = tw.evaluate("copy", {"size": [16, 400, 0], "direction": [None, "Write", "read"]})
    expected = [("ok", 4.0, False), ("ok", 200.0, True), ("size", None, None)]
    assert rows.select("status", "time_ns", "large").rows() == expected
    spec = {"model": "copy", "axes": {"link_gb_per_s": [1, 2]}, "inputs": {"size": 10}}
    assert swept(spec)["time_ns"].to_list() == [20.0, 10.0]


def test_it_is_explained_from_its_declaration(registered):
    explanation = tw.explain("copy", size=400, direction="write")
    assert explanation.row == {
        "size": 400,
        "direction": "write",
        "status": "ok",
        "time_ns": 200.0,
        "large": True,
        "validated": False,
    }
    assert "link_gb_per_s  8.0  GB/s" in str(explanation)


def test_a_bundled_name_is_taken():
    assert "bundled" in refusal(models.register, dataclasses.replace(COPY, name="Softmax"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"parameters": []}, "'link_gb_per_s' is not declared"),
        ({"objective": "cycles"}, "is no output"),
        ({"outputs": [models.Output("size", models.REAL)]}, "cannot be the name"),
        ({"outputs": [models.Output("a; b", models.REAL)]}, "cannot be the name"),
    ],
)
def test_a_faulty_declaration_is_refused(change, words):
    with pytest.raises(ValueError, match=words):
        dataclasses.replace(COPY, **change)


def test_the_fingerprint_follows_calls_constants_and_modules():
    def digest(scale=2, table=(1, 2), body="x * SCALE"):
        helpers = types.ModuleType("helpers")
        exec(f"SCALE = {scale}\ndef grow(x): return {body}", vars(helpers))
        names = {"__name__": "mine", "helpers": helpers, "TABLE": np.array(table)}
        exec("def cost(x): return helpers.grow(x) + TABLE[x]", names)
        return fingerprint(names["cost"])

    assert digest() == digest()
    assert len({digest(), digest(scale=3), digest(table=(1, 3)), digest(body="x + SCALE")}) == 4
