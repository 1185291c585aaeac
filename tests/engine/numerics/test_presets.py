"""Each cast preset against the package that it is named after."""

import ml_dtypes
import numpy as np
import pytest

import tilewright as tw

INTEGERS = ["int8", "uint8", "int16", "int32", "int64"]
SHARED_FLOATS = [
    *("float16", "bfloat16", "float32", "float8_e4m3fn", "float8_e5m2"),
    *("float8_e4m3fnuz", "float8_e5m2fnuz"),
]


def operands(source, target):
    """Return values on and beside the ties of a target, with special values where it has them."""
    rng = np.random.default_rng(0)
    if source in INTEGERS:
        near_ties = (rng.integers(1, 2**9, 999) << rng.integers(0, 54, 999)) + [[-1], [0], [1]]
        return (near_ties * rng.choice([-1, 1], 999)).ravel().astype(source)
    if target in INTEGERS:
        return np.array([2.7, 0.6, 0.5, 1.5, 126.9, -0.9, *rng.uniform(0, 127, 99)], source)
    ties = np.ldexp(
        rng.integers(1, 2**12, 999) >> rng.integers(0, 9, 999), rng.integers(-30, 9, 999)
    )
    beside = ties * np.array([[1 - 1e-12], [1], [1 + 1e-12], [-1 - 1e-12]])
    specials = [0, -0.0, np.inf, -np.inf, np.nan, 464, 465, 1e5, 1e-9]
    return np.array([*beside.ravel(), *specials]).astype(source)


def assert_same(ours, theirs):
    ours, theirs = (
        each.astype(np.longdouble if each.dtype.kind in "iu" else float) for each in (ours, theirs)
    )
    np.testing.assert_array_equal(ours, theirs)
    assert (np.signbit(ours) == np.signbit(theirs))[ours == 0].all()


SOURCES = ["float64", "float32", "bfloat16", "int64", "int32"]
pytestmark = pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")


@pytest.mark.parametrize("source", SOURCES)
def test_numpy(source):
    for target in [*SHARED_FLOATS, *INTEGERS, "float6_e2m3fn", "float4_e2m1fn"]:
        x = operands(source, target)
        if target.startswith(("float6", "float4")):  # These have no NaN to compare.
            x = x[x == x]
        assert_same(tw.numerics.cast(x, target, preset="numpy"), x.astype(target))


@pytest.mark.integration
@pytest.mark.parametrize("source", SOURCES)
def test_torch(source):
    torch = pytest.importorskip("torch")
    for target in [*SHARED_FLOATS, *INTEGERS]:
        x = operands(source, target)
        tensor = torch.from_numpy(x.astype("f4") if source == "bfloat16" else x)
        tensor = tensor.to(getattr(torch, source))
        theirs = tensor.to(getattr(torch, target))
        theirs = theirs if target in INTEGERS else theirs.double()
        assert_same(tw.numerics.cast(tensor, target, preset="torch"), theirs.numpy())


@pytest.mark.integration
def test_torch_tensors_of_types_that_numpy_lacks():
    torch = pytest.importorskip("torch")
    x = torch.nn.Parameter(torch.randn(64, 4, generator=torch.manual_seed(0)).bfloat16()).T
    elements, scales = tw.numerics.mx_quantize(x, "e4m3")
    expected = tw.numerics.mx_quantize(x.detach().float().numpy(), "e4m3")
    assert (elements.tobytes(), scales.tobytes()) == tuple(each.tobytes() for each in expected)
    fp8 = x.detach().to(torch.float8_e4m3fn)
    assert (tw.numerics.encode(fp8) == fp8.view(torch.uint8).numpy()).all()


@pytest.mark.parametrize("preset", ["numpy", "torch", "triton"])
def test_a_cast_to_an_integer_truncates(preset, caplog):
    cast = tw.numerics.cast
    assert cast([2.7, -1.5, 0.6], "int32", preset=preset).tolist() == [2, -1, 0]
    assert cast([2.7], "int32", "rint", preset=preset).tolist() == [3]
    assert cast([300], "int8", preset=preset).tolist() == [44]
    assert cast([300], "int8", overflow="saturate", preset=preset).tolist() == [127]
    assert "undefined" not in caplog.text
    assert cast([300.0], "int8", preset=preset).tolist() == [127]
    assert "x[0] is 300.0, whose cast to int8 that stack leaves undefined" in caplog.text
    assert cast([2.5], ml_dtypes.int4, preset="pypto").tolist() == [3]
