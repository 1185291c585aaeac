"""Every loop refuses a user's formula whose result disagrees with the model's declaration."""

from typing import NamedTuple

import numpy as np
import pytest

import tilewright as tw
from support import write
from tilewright import models
from tilewright.cost.sweep import vector_table
from tilewright.models import registry

BAD_SIZE = 70
"""The one size for which a formula returns an undeclared code, so that it can still be traced."""
CASES = {"size": list(range(100))}
SPEC = {"model": "transfer", "axes": CASES}
OUTPUTS = [
    models.Output("time_us", models.REAL),
    models.Output("bursts", models.INTEGER),
    models.Output("route", models.Choice(["near", "far"]), despite=("slow",)),
]


@pytest.fixture
def register(monkeypatch):
    """A function that registers a model with a given formula, for the length of one test."""
    monkeypatch.setattr(registry, "_MODELS", dict(registry._MODELS))
    write("link.yaml", "validated: false\nlink_gb_per_s: 8\n")

    def register_formula(formula):
        model = models.Model(
            name="transfer",
            version=1,
            summary="A copy over a link",
            chip="link.yaml",
            chip_fields=[models.ChipField("link_gb_per_s", "GB/s")],
            inputs=[models.Input("size", models.INTEGER)],
            outputs=OUTPUTS,
            objective="time_us",
            statuses={"size": "too large", "slow": "too slow"},
            formula=models.formula(formula),
        )
        models.register(model)

    return register_formula


def assert_refused_everywhere(message):
    """A spec is traced for a vector loop, but a small table goes straight to the scalar loop."""
    for call in (
        lambda: tw.evaluate("transfer", CASES),
        lambda: tw.sweep("transfer", "from_table", cases=CASES),
        lambda: tw.sweep(SPEC, "from_spec"),
        lambda: tw.best(SPEC),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def loop_of(*arguments, **options):
    return tw.sweep(*arguments, dry_run=True, **options).loop


@pytest.mark.parametrize("status", [3, 5, 256, 2**40, -1])
def test_an_undeclared_status_is_refused(register, status):
    """A status is stored in a byte, where 256 and 2**40 would pass for `ok`."""
    register(lambda size: (status if size == BAD_SIZE else 0, 1.0, size, 0))
    message = f"returns {status} for status, but its declaration allows only 0 to 2"
    assert_refused_everywhere(message)
    with pytest.raises(ValueError, match=message):
        tw.evaluate("transfer", {"size": np.arange(vector_table.MIN_ROWS)})


def test_the_spec_takes_the_vector_loop_and_the_table_the_scalar_loop(register):
    """The formula has an undeclared status, but only for a size that the rows do not have."""
    register(lambda size: (5 if size == BAD_SIZE else 0, 1.0, size, 0))
    cases = {"size": [0, BAD_SIZE - 1, BAD_SIZE + 1, 99]}
    assert loop_of(SPEC | {"axes": cases}) == "vector"
    assert loop_of("transfer", cases=cases) == "scalar"


@pytest.mark.parametrize(
    "formula",
    [lambda size: (0, 1.0, size), lambda size: (0, 1.0, size, 0, size)],
    ids=["short", "long"],
)
def test_a_result_of_the_wrong_length_is_refused(register, formula):
    register(formula)
    assert_refused_everywhere("status, time_us, bursts, route")


def test_a_float_for_an_integer_output_is_refused(register):
    register(lambda size: (0, 1.0, size / 2, 0))
    assert_refused_everywhere("float64 for bursts")


def test_a_float_is_refused_even_if_the_output_is_not_kept(register):
    register(lambda size: (0, 1.0, size / 2, 0))
    with pytest.raises(ValueError, match="float64 for bursts"):
        tw.sweep(SPEC | {"columns": ["time_us"]}, "out")


@pytest.mark.parametrize("status", [0, 2], ids=["ok", "slow"])
def test_an_undeclared_label_is_refused_wherever_the_output_is_valid(register, status):
    register(lambda size: (status, 1.0, size, 7 if size == BAD_SIZE else 0))
    message = "returns 7 for route, but its declaration allows only 0 to 1"
    with pytest.raises(ValueError, match=message):
        tw.evaluate("transfer", CASES)
    with pytest.raises(ValueError, match=message):
        tw.sweep(SPEC, "out")


def test_a_label_may_have_any_code_where_the_status_makes_it_null(register):
    register(lambda size: (1, 1.0, size, 7))
    assert tw.evaluate("transfer", CASES)["route"].null_count() == 100


class Swapped(NamedTuple):
    status: int
    count_of_bursts: int
    time_us: float
    route: int


def test_a_record_whose_names_contradict_the_declared_order_is_refused(register):
    def formula(size) -> Swapped:
        return Swapped(status=0, count_of_bursts=size, time_us=1.0, route=0)

    with pytest.raises(ValueError, match="count_of_bursts, time_us, route, but the declaration"):
        register(formula)


def doubled(size):
    return 2 * size


def test_a_helper_without_the_decorator_is_named(register):
    register(lambda size: (0, 1.0, doubled(size), 0))
    with pytest.raises(tw.InputError, match="the function 'doubled' lacks @formula"):
        tw.evaluate("transfer", CASES)
