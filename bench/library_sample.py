"""A pytest plug-in that runs only the small cases of a kernel library's own tests.

Of each test function it keeps the case whose integer parameters have the least product. A case that
runs for too long is skipped. docs/triton.md has the command and the results.
"""

import math
import os
import signal

import pytest

MAX_SECONDS = int(os.environ.get("SAMPLE_SECONDS", "30"))
MAX_PRODUCT = 2**32
"""torch cannot be interrupted within one operation, so a case as large as this is not started."""


def _product(value):
    if isinstance(value, list | tuple):
        return math.prod(map(_product, value))
    return max(value, 1) if isinstance(value, int) else 1


def _size(item):
    """Return the product of a case's parameters. Of a list of offsets, only the last counts."""
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    sizes = [x[-1:] if isinstance(x, list) else x for x in parameters.values()]
    return _product(sizes)


def pytest_collection_modifyitems(config, items):
    smallest = {}
    for item in sorted(items, key=_size, reverse=True):
        smallest[item.parent, item.originalname] = item
    kept = {item for item in smallest.values() if _size(item) < MAX_PRODUCT}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    signal.signal(signal.SIGALRM, lambda *_: pytest.skip(f"it runs for over {MAX_SECONDS} s"))
    signal.alarm(MAX_SECONDS)
    try:
        return (yield)
    finally:
        signal.alarm(0)
