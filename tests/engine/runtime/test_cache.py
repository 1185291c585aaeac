"""The compile cache tells processors apart, and stays within its size."""

import sys
import time
from pathlib import Path

from support import run, write
from tilewright.runtime import cache


def test_the_least_recently_used_entries_are_removed(monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_DIR", "cache")
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 3500)
    write("cache/notes.txt", "x" * 9000)
    built = []

    def load(identity):
        time.sleep(0.02)  # File times are coarser than a call.
        cache.load_or_build(identity, lambda: built.append(identity) or bytes(1000))

    for identity in "abcadaeafb":
        load(identity)
    assert built == list("abcdefb")
    assert len(list(Path("cache").glob("tilewright_*"))) == 4
    assert Path("cache/notes.txt").exists()


def test_each_processor_has_its_own_entries():
    script = """
        import tilewright as tw
        from tilewright import models

        @models.formula
        def total(size):
            result = 0
            for step in range(size):
                result += step
            return 0, result

        models.register(models.Model(
            name="total", version=1, summary="A sum", chip="sg2262", chip_fields=[],
            inputs=[models.Input("size", models.INTEGER)], statuses={}, formula=total,
            outputs=[models.Output("cycles", models.INTEGER)], objective="cycles",
        ))
        assert tw.evaluate("total", {"size": [5]})["cycles"][0] == 10
    """
    counts = []
    for processor in (None, "generic", None):
        env = {"TILEWRIGHT_CACHE_DIR": "cache", "NUMBA_CPU_NAME": processor}
        result = run(sys.executable, write("script.py", script), env=env)
        assert result.returncode == 0, result.stderr
        counts.append(len(list(Path("cache").glob("*.py"))))
    assert counts == [1, 2, 2]
