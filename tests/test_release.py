"""Builds and installs the wheel as a user would, and runs it without any of its extras."""

import importlib.metadata
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import DATA, ROOT, run, write

PIP = [sys.executable, "-m", "pip", "--quiet"]
WITHOUT_EXTRAS = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name in {absent}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
"""


def normalized(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def with_requirements(name, found):
    """Add a distribution and all that it requires without extras to `found`, and return that."""
    name = normalized(name)
    if name not in found and list(importlib.metadata.distributions(name=name)):
        found.add(name)
        for line in importlib.metadata.requires(name) or ():
            if "extra ==" not in line:
                with_requirements(re.match(r"[\w.-]+", line)[0], found)
    return found


def absent_modules():
    """Return the modules that are installed here but that a plain install would not bring."""
    kept = with_requirements("tilewright", set())
    return {
        module
        for module, owners in importlib.metadata.packages_distributions().items()
        if not any(normalized(owner) in kept for owner in owners)
    } - sys.stdlib_module_names


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A wheel built from a git URL, installed where only its own requirements can be imported."""
    folder = tmp_path_factory.mktemp("release")
    source = folder / "source"
    site = folder / "site"
    for name in ("engine", "kernels", "datasets"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (
        [*git, "init"],
        [*git, "add", "."],
        [*git, "commit", "--no-gpg-sign", "-m", "Release"],
        [*PIP, "wheel", "--no-deps", "--wheel-dir", folder, f"git+{source.as_uri()}"],
        [*PIP, "install", "--no-deps", "--no-index", "-f", folder, "--target", site, "tilewright"],
    ):
        result = run(*command)
        assert result.returncode == 0, result.stderr
    write(site / "sitecustomize.py", WITHOUT_EXTRAS.format(absent=absent_modules()))
    return site


def run_installed(site, command):
    return run(site / "bin/tilewright", *command.split(), env={"PYTHONPATH": str(site)})


def source_files(folder, prefix=""):
    found = [path for path in folder.rglob("*") if path.suffix in (".py", ".yaml")]
    return {prefix + path.relative_to(folder).as_posix() for path in found}


def test_the_wheel_is_whole_and_runs_outside_the_checkout(site):
    mapped = source_files(ROOT / "kernels", "kernels/") | source_files(
        ROOT / "datasets", "datasets/"
    )
    assert source_files(site / "tilewright") == source_files(ROOT / "engine") | mapped
    write("cases.csv", "batch,q,k,dtype\n1,100,1000,bf16\n")
    assert " 4181744 " in run_installed(site, "sweep softmax --cases cases.csv").stdout
    shutil.copy(ROOT / "examples/llm_attention.csv", ".")
    assert (
        run_installed(site, "best attention --cases llm_attention.csv -o best.csv").returncode == 0
    )
    shutil.copytree(DATA / "golden-v1", "case")
    assert run_installed(site, "golden case -o out").returncode == 0
    assert Path("out/out.bin").read_bytes() == Path("case/out.bin").read_bytes()


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("sweep v1/spec.yaml -o out --scheduler tcp://127.0.0.1:1", "dask"),
        ("best v1/spec.yaml --device cuda", "cuda"),
        ("report v1/best.parquet -o out.html", "plot"),
        ("compare case case/out.bin --plot out.png", "plot"),
        ("export v1/best.parquet --to optuna --top 1 -o out.db", "optuna"),
    ],
)
def test_a_missing_extra_is_named(site, command, extra):
    shutil.copytree(DATA / "v1", "v1")
    shutil.copytree(DATA / "golden-v1", "case")
    result = run_installed(site, command)
    assert result.returncode == 2
    assert result.stderr.endswith(f"pip install 'tilewright[{extra}]'\n")
    assert "Traceback" not in result.stderr and not list(Path().glob("out*"))
