"""Times casts against ml_dtypes, and MX quantisation against NumPy, on 4 million floats."""

import numpy as np
import pytest

from rivals import mx
from tilewright import numerics
from workloads import sized

VALUES = np.random.default_rng(0).standard_normal((sized(2048, 8), 2048), np.float32)


def traffic_alone(name):
    """Return a rival that only reads every value and writes as many bytes as the cast does."""
    codes = f"uint{8 * np.dtype(name).itemsize}"
    return {"the memory traffic alone": lambda: VALUES.view(np.uint32).astype(codes)}


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"])
def test_cast(contest, name):
    ours, theirs, _ = contest(
        f"float32 to {name}",
        lambda: numerics.cast(VALUES, name, preset="numpy", threads=1),
        {"ml_dtypes": lambda: VALUES.astype(name)} | traffic_alone(name),
        VALUES.size,
        rounds=41,
    ).values()
    assert ours.tobytes() == theirs.tobytes()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float4_e2m1fn"])
def test_mx(contest, name):
    ours, theirs, _ = contest(
        f"MX quantisation to {name}",
        lambda: numerics.mx_quantize(VALUES, name, threads=1),
        {"NumPy": lambda: mx.quantize(VALUES, name)} | traffic_alone(name),
        VALUES.size,
        rounds=31,
    ).values()
    assert [a.tobytes() for a in ours] == [a.tobytes() for a in theirs]
