"""The Python around a kernel is read for its constants, and is never executed."""

import textwrap
from pathlib import Path

import pytest

import tilewright as tw
from support import refusal, write

KERNEL = """
import pypto.language as pl
@pl.jit
def f():
    return pl.full([1, 8], pl.INT32, N)
"""


def load(text, **sizes):
    return tw.golden.load(
        write("model/p.py", textwrap.dedent(text) + KERNEL), entry="f", sizes=sizes
    )


def value_of(text, **sizes):
    return load(text, **sizes).run()["result"][0, 0]


PROGRAMS = [
    "N = sum(i * i for i in range(5) if i % 2) + len('a,b'.split(',')) + round(2.5)",
    "T = {f'k{i:02}': [i, -i] for i, _ in enumerate('abc')}\n"
    "N = T.get('k02')[::-1][0] + ('k' in T)",
    "N = 1\nif N is not None and ' A '.strip().lower().startswith('a'):\n"
    "    N += 2\nelse:\n    N = 9",
    "import os\nN = int(os.environ.get('NOT_SET', '7')) + bool(os.getenv('NOT_SET'))",
    """
    def smallest(n, *, step=3):
        found = []
        while n:
            for k in (1, 2):
                if n % k == 0:
                    found.append(k * step)
            n -= 1
        return sum(found)
    N = smallest(4)
    """,
    """
    import dataclasses
    @dataclasses.dataclass(frozen=True)
    class Config:
        a: int
        b: int = 5
        @property
        def c(self):
            return self.a * self.b
    N = dataclasses.replace(Config(2), b=7).c
    """,
]


@pytest.mark.parametrize("text", PROGRAMS)
def test_a_constant_has_the_value_that_python_gives_it(text):
    variables = {}
    exec(textwrap.dedent(text), variables)
    assert value_of(text) == variables["N"]


def test_the_real_environment_and_the_rest_of_the_file_are_not_touched(monkeypatch):
    monkeypatch.setenv("SIZE", "9")
    write("model/side.py", "import torch\nopen('touched', 'w')\nM = 2\nW = torch.ones(3)")
    text = "import os, sys\nfrom side import M, W\nN = int(os.getenv('SIZE', M)) + len(sys.argv)"
    assert value_of(text) == 3
    assert not Path("touched").exists()


def test_imports_follow_pythons_order_and_a_setting_reaches_every_file():
    write("shared/sizes.py", "BASE = 2\nDOUBLE = 2 * BASE")
    write("model/early.py", "from shared.sizes import BASE as A")
    write("model/late.py", "from ..shared.sizes import BASE as B")
    text = """
        from early import A
        import shared.sizes as sizes
        sizes.BASE = 5
        from .late import B
        N = 100 * A + 10 * B + sizes.DOUBLE
    """
    assert value_of(text) == 254
    assert value_of(text, BASE=3) == 336
    load(text).golden(seed=0).save("elsewhere/deep/case")
    Path("shared/sizes.py").unlink()
    assert tw.golden.load("elsewhere/deep/case").run()["result"][0, 0] == 254


def test_a_plain_function_may_make_a_kernel():
    text = """
        import pypto.language as pl
        def make(n):
            if n > 1:
                @pl.jit.inline
                def step():
                    return n * 2
            else:
                @pl.jit.inline
                def step():
                    return 0
            return step
        first, second = make(4), make(1)
        N = first() + second()
    """
    assert value_of(text) == 8


def test_a_finding_names_the_file_that_it_is_in():
    write(
        "model/side.py",
        "import pypto.language as pl\n@pl.jit.inline\ndef g():\n    return pl.exp(1)",
    )
    (error,) = load("from side import g\nN = g()").check().errors
    assert (error.file, error.line) == ("model/side.py", 4)


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("import torch\nN = torch.cuda.device_count()", "NAME=VALUE can replace"),
        ("from absent import N", "absent.N is in none of the program's files"),
        ("N = eval('1')", "eval is not defined"),
        ("N = ().__class__", "is not supported"),
        ("L = [1]\nL.append(2)\nN = len(L)", "which is not followed"),
        ("N = 0\nfor i in (1, 2):\n    N += i", "which is not followed"),
        ("N = 3\nassert N % 2 == 0, f'{N} is odd'", "3 is odd"),
        ("def g():\n    raise ValueError('no such model')\nN = g()", "no such model"),
        ("from cycle import N", "makes a cycle"),
        ("from broken import N", "broken.py:1: not valid Python"),
        ("N = len('a' * 10**9)", "at most 100,000 items"),
        ("N = len(range(10**12))", "at most 100,000 items"),
        ("N = len(f'{1:999999999}')", "too wide"),
        ("def g(a):\n    while 1:\n        a = (a, a)\nN = g(1)", "at most 100,000 items"),
        ("def g():\n    return g()\nN = g()", "nested deeper than the limit"),
    ],
)
def test_what_cannot_be_evaluated_is_refused(text, fragment):
    write("model/cycle.py", "from p import N")
    write("model/broken.py", "N = (")
    assert fragment in refusal(lambda: value_of(text))
