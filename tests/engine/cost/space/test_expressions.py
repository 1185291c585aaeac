"""Compares the interpreter of a spec's expressions with Python's own arithmetic."""

import itertools

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from support import refusal
from tilewright.core.yaml_tree import YamlNode
from tilewright.cost.api import make_job
from tilewright.cost.space.expression import parse_expression
from tilewright.cost.space.interpreter import evaluate

AXES = {"q": [-7, 0, 3, 2**31], "k": [-(2**62), 1, 2, 2**63 - 1]}
FUNCTIONS = {"cdiv": lambda a, b: -(-a // b), "align_up": lambda a, b: -(-a // b) * b}
NUMBER_FORMS = [f"({{}} {operator} {{}})" for operator in ("+", "-", "*", "//", "%")]
NUMBER_FORMS += [f"{name}({{}}, {{}})" for name in ("min", "max", "cdiv", "align_up")]
NUMBER_FORMS += ["(-{} + abs({}))", "({} ** 2 - {})", "({} if q > 0 else {})", "(({} < {}) * 3)"]
OUTER_FORMS = [
    "{} < {} <= 3",
    "q != 0 and {} % q == {}",
    "not ({} == 1 or {} in (2, 3))",
    "{} - {}",
]


def combine(forms, parts):
    """Return a strategy that fills one of the forms with two of the parts."""
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


leaves = st.sampled_from(["q", "k", "2", "5", str(2**64)])
numbers = st.recursive(leaves, lambda parts: combine(NUMBER_FORMS, parts), max_leaves=5)


@settings(max_examples=400)
@given(combine(OUTER_FORMS, numbers))
def test_integers_are_exact_at_any_size(text):
    spec = {"model": "softmax", "axes": AXES, "inputs": {"batch": 1, "dtype": "bf16"}}
    batch = make_job(spec, cases=None, chip=None, columns=None).source.space.points(range(16))
    expression = parse_expression(text, YamlNode("", "spec", None))
    points = itertools.product(*AXES.values())
    try:
        expected = [eval(text, FUNCTIONS | {"q": q, "k": k}) for q, k in points]
    except ZeroDivisionError:
        assert "divides by zero" in refusal(evaluate, expression, batch)
        return
    assume(text.count("**") < 3)
    assert evaluate(expression, batch).tolist() == expected
