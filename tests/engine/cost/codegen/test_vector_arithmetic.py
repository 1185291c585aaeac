"""Each traced operation as machine code, against Python's own arithmetic."""

import itertools
import math
import os

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tilewright.cost.codegen.vector.building import VectorLoopRequest, cache_entry
from tilewright.cost.codegen.vector.graph import Untraceable, Variable
from tilewright.cost.codegen.vector.loop import VectorLoop
from tilewright.cost.codegen.vector.rebinding import Rebinder
from tilewright.cost.codegen.vector.values import as_integer, lift
from tilewright.datasets.columns import Repeated, expanded
from tilewright.runtime.machine_code import Processor

EXAMPLES = int(os.environ.get("VECTOR_EXAMPLES", 1))
"""A factor on the number of examples, for a longer run."""
FUNCTIONS = {"min": min, "max": max, "abs": abs, "int": int, "float": float, "math": math}
EDGES = [
    sign * (2**bits + step)
    for bits in (0, 4, 8, 16, 31, 32, 51, 53, 62)
    for step in (-1, 0, 1)
    for sign in (1, -1)
]
COMPARISONS = ("<", "<=", "==", "!=", ">=", ">")
INTEGERS = [f"({{}} {op} {{}})" for op in ("+", "-", "*", "//", "%", "&", "|", "^")]
INTEGERS += ["min({}, {})", "max({}, {})", "abs({})", "(-{})", "(~{})", "({} ** 2)"]
INTEGERS += [
    "({} >> ({} & 63))",
    "({} << ({} % 9))",
    "({} // 16)",
    "({} % 32)",
    "({} & -8)",
    "({} // 7)",
]
INTEGERS += [f"({{}} if {{}} {op} {{}} else {{}})" for op in COMPARISONS]
INTEGERS += [
    "({} if ({} < {}) & ({} != 1) else 5)",
    "(3 if ({} > 2) | ({} == 0) else {})",
    "(({} > {}) + 2)",
]
REALS = [f"(float({{}}) {op} float({{}}))" for op in ("+", "-", "*", "/")]
REALS += ["math.sqrt(abs({}))", "min(float({}), 2.5)", "abs(float({}) * x)", "(float({}) / 3 - x)"]
INTEGERS += [
    f"{rounding}({real})" for rounding in ("int", "math.floor", "math.ceil") for real in REALS[2:]
]


def filled(templates, operands):
    return st.sampled_from(templates).flatmap(
        lambda text: st.tuples(*[operands] * text.count("{}")).map(
            lambda parts: text.format(*parts)
        )
    )


atoms = st.one_of(st.sampled_from("abab"), st.integers(-3, 40).map("({})".format))
integers = st.recursive(atoms, lambda inner: filled(INTEGERS, inner), max_leaves=8)
axes = st.one_of(
    st.lists(st.integers(1, 300), min_size=1, max_size=9),
    st.lists(st.integers(-40, 40), min_size=1, max_size=9),
    st.lists(st.sampled_from([each for each in EDGES if each > 0]), min_size=1, max_size=4),
    st.lists(st.sampled_from(EDGES), min_size=1, max_size=4),
)


def request_for(text, columns):
    names = {name: Rebinder()(function) for name, function in FUNCTIONS.items()}

    def row(path, cells):
        value = lift(path, eval(text, names | cells))
        return {"value": value if value.is_real else as_integer(value)}

    variables = {name: Variable.covering(column) for name, column in columns.items()}
    return VectorLoopRequest("test loop", row, text, variables, frozenset(), 1 << 14)


def python_values(text, columns):
    points = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [eval(text, FUNCTIONS | dict(zip(columns, point, strict=True))) for point in points]


@settings(max_examples=150 * EXAMPLES)
@given(st.one_of(filled(INTEGERS, integers), filled(REALS, integers)), axes, axes)
def test_a_loop_gives_pythons_value_or_gives_up(text, a, b):
    points = np.array(list(itertools.product(a, b, range(2))))
    columns = {"a": points[:, 0], "b": points[:, 1], "x": points[:, 2] * 1.75 - 0.5}
    try:
        loop = VectorLoop(cache_entry(request_for(text, columns)))
    except Untraceable:
        assume(False)
    found = loop(columns, len(points))
    if found is None:
        assert loop.has_guards
        return
    try:
        expected = python_values(text, columns)
    except ZeroDivisionError as error:
        assert "integer" not in str(error)  # A compiled float division gives an infinity instead.
        assume(False)
    assert expanded(found["value"]).tolist() == expected


@pytest.mark.parametrize(
    ("text", "harmless", "harmful"),
    [("a * a", 2**30, 2**32), ("100 // a", 7, 0), ("a + a", 5, 2**62)],
)
def test_a_guard_gives_up_only_on_the_rows_that_need_it(text, harmless, harmful):
    loop = VectorLoop(cache_entry(request_for(text, {"a": np.array([-3, harmless, harmful])})))
    columns = {"a": np.array([-3, harmless] * 50)}
    assert loop(columns, 100)["value"].tolist() == python_values(text, columns)
    for row in (0, 63, 99):
        assert loop({"a": np.where(np.arange(100) == row, harmful, columns["a"])}, 100) is None


@pytest.fixture(scope="module")
def copying_loop():
    columns = dict.fromkeys("ab", np.array([0, 5000]))
    return VectorLoop(cache_entry(request_for("a * 10000 + b", columns)))


layouts = st.tuples(st.sampled_from([1, 2, 3, 31, 32, 33, 64, 100, 5000]), st.integers(1, 70))


@given(layouts, layouts, st.integers(0, 10**6), st.integers(1, 3000))
def test_an_axis_is_read_at_any_stride_size_and_start(copying_loop, first, second, start, rows):
    indices = range(start, start + rows)
    columns = {"a": Repeated.positions(indices, *first), "b": Repeated.positions(indices, *second)}
    a, b = ([index // stride % size for index in indices] for stride, size in (first, second))
    assert copying_loop(columns, rows)["value"].tolist() == [
        10000 * x + y for x, y in zip(a, b, strict=True)
    ]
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
    terms = [text.format(*"ababab") for text in (*INTEGERS, *REALS) if " if " not in text]
    text = f"({' + '.join(f'float({term})' for term in terms)}) if a > b else 1.0"
    columns = {"a": np.array([1, 2**20]), "b": np.array([1, 2**40]), "x": np.array([0.5, 2])}
    code = cache_entry(request_for(text, columns), processor).partition(b"\n")[2]
    assert code[:4] == b"\x7fELF"
    assert int.from_bytes(code[18:20], "little") == machine
