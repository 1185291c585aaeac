"""Casts beside ml_dtypes, and MX quantisation beside NumPy, on 4 million float32 values."""

import numpy as np
import pytest

from rivals import mx
from tilewright import numerics

VALUES = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"])
@pytest.mark.parametrize("contender", ["tilewright", "ml_dtypes"])
def test_cast(contest, name, contender):
    def run():
        if contender == "ml_dtypes":
            return VALUES.astype(name)
        return numerics.cast(VALUES, name, preset="numpy", threads=1)

    found = contest(f"float32 to {name}", contender, run, VALUES.size)
    assert found.tobytes() == VALUES.astype(name).tobytes()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float4_e2m1fn"])
@pytest.mark.parametrize("contender", ["tilewright", "NumPy"])
def test_mx(contest, name, contender):
    def run():
        if contender == "NumPy":
            return mx.quantize(VALUES, name)
        return numerics.mx_quantize(VALUES, name, threads=1)

    found = contest(f"MX quantisation to {name}", contender, run, VALUES.size)
    assert [a.tobytes() for a in found] == [a.tobytes() for a in mx.quantize(VALUES, name)]
