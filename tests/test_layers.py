"""The direction of imports."""

import ast

import pytest

from support import ROOT

LAYERS = [
    *("values", "chips", "models", "runtime", "numerics", "tolerances", "cluster"),
    *("cost.space", "cost.symbolic", "cost.codegen", "cost.sweep", "cost.search"),
    *("explanations", "contracts", "designs"),
    *("calibrating", "tuners", "reporting", "programs", "golden", "comparing"),
    *("triton", "pypto", "costing", "generating", "cli"),
]
"""Each imports only those before it."""
DEFERRED = {
    "cost/sweep/api.py": {"cost.search"},  # `tilings: legal`
    "golden/__init__.py": {"comparing", "triton"},
    "golden/loading.py": {"triton", "pypto"},
    "pypto/__init__.py": {"generating"},
    "pypto/program.py": {"costing"},
}
"""Entry points that reach a later layer when they are called, and never when imported."""


def imports(path):
    """Each sub-package that a file imports, and whether it does so as it loads."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), path
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, *rest = (start + alias.name).split(".")
                if top == "tilewright":
                    yield ".".join(rest[: 2 if rest[:1] == ["cost"] else 1]), node in tree.body


@pytest.mark.parametrize("folder", ["kernels", "datasets"])
def test_kernels_and_datasets_import_only_themselves(folder):
    found = {name for path in (ROOT / folder).rglob("*.py") for name, _ in imports(path)}
    assert found == {folder}


def test_the_engine_imports_downwards():
    engine, upwards = ROOT / "engine", {}
    for path in engine.glob("*/**/*.py"):
        package = ".".join(path.parent.relative_to(engine).parts[:2])
        later = LAYERS if package == "cost" else LAYERS[LAYERS.index(package) + 1 :]
        for name, is_eager in imports(path):
            if name in later:
                assert not is_eager, f"{path} imports {name}"
                upwards.setdefault(path.relative_to(engine).as_posix(), set()).add(name)
    assert upwards == DEFERRED
