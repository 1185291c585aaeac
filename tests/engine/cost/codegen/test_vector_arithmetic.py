"""Each traced operation, compiled to machine code, agrees with Python's own arithmetic."""

import itertools
import math
import os

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tilewright.cost.codegen.vector.building import (
    VectorLoopRequest,
    build_cache_entry,
    parse_cache_entry,
)
from tilewright.cost.codegen.vector.graph import Untraceable, Variable
from tilewright.cost.codegen.vector.loop import VectorLoop
from tilewright.cost.codegen.vector.rebinding import Rebinder
from tilewright.cost.codegen.vector.values import as_integer, lift
from tilewright.datasets.columns import Repeated, expanded
from tilewright.runtime.machine_code import Processor

EXAMPLE_FACTOR = int(os.environ.get("VECTOR_EXAMPLES", 1))
"""A factor on the number of examples, for a longer run."""
FUNCTIONS = {"min": min, "max": max, "abs": abs, "int": int, "float": float, "math": math}
EDGES = [
    sign * (2**bits + step)
    for bits in (0, 4, 8, 16, 31, 32, 51, 53, 62)
    for step in (-1, 0, 1)
    for sign in (1, -1)
]
COMPARISONS = ("<", "<=", "==", "!=", ">=", ">")

# Each template is an expression in which every {} stands for an integer operand.
FLOAT_TEMPLATES = [
    *(f"(float({{}}) {op} float({{}}))" for op in ("+", "-", "*", "/")),
    "math.sqrt(abs({}))",
    "min(float({}), 2.5)",
    "abs(float({}) * x)",
    "(float({}) / 3 - x)",
]
INTEGER_TEMPLATES = [
    *(f"({{}} {op} {{}})" for op in ("+", "-", "*", "//", "%", "&", "|", "^")),
    *("min({}, {})", "max({}, {})", "abs({})", "(-{})", "(~{})", "({} ** 2)"),
    *("({} >> ({} & 63))", "({} << ({} % 9))"),
    *("({} // 16)", "({} % 32)", "({} & -8)", "({} // 7)"),
    *(f"({{}} if {{}} {op} {{}} else {{}})" for op in COMPARISONS),
    "({} if ({} < {}) & ({} != 1) else 5)",
    "(3 if ({} > 2) | ({} == 0) else {})",
    "(({} > {}) + 2)",
    *(
        f"{rounding}({template})"
        for rounding in ("int", "math.floor", "math.ceil")
        for template in FLOAT_TEMPLATES[2:]
    ),
]


def expressions_from(templates, operands):
    """Return a strategy that fills one of the templates with draws from `operands`."""

    def fill(template):
        all_operands = st.tuples(*[operands] * template.count("{}"))
        return all_operands.map(lambda texts: template.format(*texts))

    return st.sampled_from(templates).flatmap(fill)


atoms = st.one_of(st.sampled_from("abab"), st.integers(-3, 40).map("({})".format))
integers = st.recursive(
    atoms, lambda inner: expressions_from(INTEGER_TEMPLATES, inner), max_leaves=8
)
expressions = st.one_of(
    expressions_from(INTEGER_TEMPLATES, integers), expressions_from(FLOAT_TEMPLATES, integers)
)
axes = st.one_of(
    st.lists(st.integers(1, 300), min_size=1, max_size=9),
    st.lists(st.integers(-40, 40), min_size=1, max_size=9),
    st.lists(st.sampled_from([edge for edge in EDGES if edge > 0]), min_size=1, max_size=4),
    st.lists(st.sampled_from(EDGES), min_size=1, max_size=4),
)


def request_for(text, columns):
    """Return the request for a loop that computes an expression over these columns."""
    names = {name: Rebinder()(function) for name, function in FUNCTIONS.items()}

    def row(path, cells):
        value = lift(path, eval(text, names | cells))
        return {"value": value if value.is_float else as_integer(value)}

    variables = {name: Variable.covering(column) for name, column in columns.items()}
    return VectorLoopRequest(
        label="test loop",
        function=row,
        identity=text,
        variables=variables,
        wide_outputs=frozenset(),
        operations=1 << 14,
    )


def build_loop(text, columns):
    return VectorLoop(build_cache_entry(request_for(text, columns)))


def python_values(text, columns):
    points = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [eval(text, FUNCTIONS | dict(zip(columns, point, strict=True))) for point in points]


@settings(max_examples=150 * EXAMPLE_FACTOR)
@given(expressions, axes, axes)
def test_a_loop_gives_pythons_value_or_gives_up(text, a, b):
    points = np.array(list(itertools.product(a, b, range(2))))
    columns = {"a": points[:, 0], "b": points[:, 1], "x": points[:, 2] * 1.75 - 0.5}
    try:
        loop = build_loop(text, columns)
    except Untraceable:
        assume(False)
    outputs = loop(columns, len(points))
    if outputs is None:
        assert loop.has_guards
        return
    try:
        expected = python_values(text, columns)
    except ZeroDivisionError as error:
        assert "integer" not in str(error)  # A compiled float division gives an infinity instead.
        assume(False)
    assert expanded(outputs["value"]).tolist() == expected


@pytest.mark.parametrize(
    ("text", "harmless", "harmful"),
    [("a * a", 2**30, 2**32), ("100 // a", 7, 0), ("a + a", 5, 2**62)],
)
def test_a_guard_gives_up_only_on_the_rows_that_need_it(text, harmless, harmful):
    loop = build_loop(text, {"a": np.array([-3, harmless, harmful])})
    columns = {"a": np.array([-3, harmless] * 50)}
    assert loop(columns, 100)["value"].tolist() == python_values(text, columns)
    for row in (0, 63, 99):
        assert loop({"a": np.where(np.arange(100) == row, harmful, columns["a"])}, 100) is None


@pytest.fixture(scope="module")
def copying_loop():
    """A loop whose output shows the values that it read from both columns."""
    columns = dict.fromkeys("ab", np.array([0, 5000]))
    return build_loop("a * 10000 + b", columns)


layouts = st.tuples(st.sampled_from([1, 2, 3, 31, 32, 33, 64, 100, 5000]), st.integers(1, 70))
"""The stride and the number of values of an axis."""


@given(layouts, layouts, st.integers(0, 10**6), st.integers(1, 3000))
def test_an_axis_is_read_at_any_stride_size_and_start(copying_loop, first, second, start, rows):
    indices = range(start, start + rows)
    columns = {"a": Repeated.positions(indices, *first), "b": Repeated.positions(indices, *second)}
    a, b = ([index // stride % size for index in indices] for stride, size in (first, second))
    expected = [10000 * x + y for x, y in zip(a, b, strict=True)]
    assert copying_loop(columns, rows)["value"].tolist() == expected
    assert columns["a"].expanded().tolist() == a


@pytest.mark.parametrize(
    ("processor", "machine"),
    [
        (Processor("x86_64-unknown-linux-gnu", "haswell"), 62),
        (Processor("x86_64-unknown-linux-gnu", "skylake-avx512"), 62),
        (Processor("aarch64-unknown-linux-gnu", "neoverse-n1"), 183),
    ],
    ids=["AVX2", "AVX-512", "ARM"],
)
def test_every_operation_compiles_for_other_processors(processor, machine):
    """`machine` is the architecture's number in an ELF header."""
    templates = (*INTEGER_TEMPLATES, *FLOAT_TEMPLATES)
    terms = [template.format(*"ababab") for template in templates if " if " not in template]
    text = f"({' + '.join(f'float({term})' for term in terms)}) if a > b else 1.0"
    columns = {"a": np.array([1, 2**20]), "b": np.array([1, 2**40]), "x": np.array([0.5, 2])}
    _, object_file = parse_cache_entry(build_cache_entry(request_for(text, columns), processor))
    assert object_file[:4] == b"\x7fELF"
    assert int.from_bytes(object_file[18:20], "little") == machine
