import ast
import shutil
import sys

import pytest

from support import ROOT, run, write


def test_a_built_package_runs_outside_the_checkout():
    for name in ("engine", "kernels", "datasets"):
        shutil.copytree(ROOT / name, f"source/{name}")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    install = run(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", "site", "./source"
    )
    assert install.returncode == 0, install.stderr

    def files(folder, prefix=""):
        found = [path for path in folder.rglob("*") if path.suffix in (".py", ".yaml")]
        return {prefix + path.relative_to(folder).as_posix() for path in found}

    site = write("cases.csv", "batch,q,k,dtype\n1,100,1000,bf16\n").absolute().parent / "site"
    mapped = files(ROOT / "kernels", "kernels/") | files(ROOT / "datasets", "datasets/")
    assert files(site / "tilewright") == files(ROOT / "engine") | mapped
    arguments = ["sweep", "softmax", "--cases", "cases.csv"]
    result = run(site / "bin/tilewright", *arguments, env={"PYTHONPATH": str(site)})
    assert " 4181744 " in result.stdout


@pytest.mark.parametrize("folder", ["kernels", "datasets"])
def test_the_lower_layers_import_only_themselves(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tilewright"):
                assert node.module.startswith(f"tilewright.{folder}"), path
