"""Settings and fixtures that apply to every test."""

import os

import ml_dtypes  # noqa: F401  (teaches NumPy names such as "bfloat16")
import pytest
from hypothesis import HealthCheck, settings

from tilewright.cost.sweep import uncompiled

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory):
    """All workers and their subprocesses share one cache. It is new, unless one has been named."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    os.environ.setdefault("TILEWRIGHT_CACHE_DIR", str(folder / "cache"))


@pytest.fixture(scope="session", autouse=True)
def always_compile():
    """Compile even for small tables, which would otherwise leave the compiled loops untested."""
    uncompiled.MAX_JOB_ROWS = -1


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """Run each test in its own folder, which also keeps the repository off subprocesses' paths."""
    monkeypatch.chdir(tmp_path)
