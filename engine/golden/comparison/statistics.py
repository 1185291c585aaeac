"""The figures that describe one output's errors."""

from typing import Any

import numpy as np

from tilewright.cases.expected import Expected
from tilewright.datasets.arrays import Array
from tilewright.golden.comparison.rules import Judged
from tilewright.numerics.formats import Format

WORST, PERCENTILES = 5, (50, 90, 99, 100)
CANN_LIMITS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-13}
"""Of the mean relative error; the largest may be ten times that (hicann/cann-bench)."""


def number(value: Any) -> Any:
    """JSON has no NaN or Inf, so those are text."""
    plain = value.item() if hasattr(value, "item") else value
    return plain if np.isfinite(float(plain)) else str(plain)


def last_places(values: Array, element: Format) -> Array:
    if not element.is_float:
        return np.ones(values.shape)
    exponents = np.frexp(np.maximum(np.abs(values), element.least_normal))[1]
    return np.ldexp(1.0, exponents - 1 - element.fraction_bits)  # type: ignore[no-any-return]


def errors(expected: Expected, dump: Array) -> dict[str, Any]:
    """Over the elements that are finite in both."""
    is_finite = np.isfinite(expected.values) & np.isfinite(dump)
    golden = expected.values[is_finite].astype(float)
    signed, element = dump[is_finite] - golden, expected.spec.format
    absolute, size = np.abs(signed), np.abs(golden)
    if not golden.size:
        return {"percentiles": {}, "mean_signed_error": None, "cann": None}
    kinds = {
        "absolute": absolute,
        "relative": absolute[size > 0] / size[size > 0],
        "ulp": absolute / last_places(golden, element),
    }
    percentiles = {
        kind: dict(zip(map(str, PERCENTILES), map(number, _percentiles(values)), strict=True))
        for kind, values in kinds.items()
        if values.size
    }
    cann = absolute / (size + 1e-7)
    figures = {"mean": number(cann.mean()), "largest": number(cann.max())}
    return {
        "percentiles": percentiles,
        "mean_signed_error": number(signed.mean()),
        "cann": figures | {"limit": CANN_LIMITS.get(element.name)},
    }


def _percentiles(values: Array) -> Array:
    return np.percentile(values, PERCENTILES, method="higher")


def excess(expected: Expected, dump: Array, judged: Judged) -> Array:
    """Each error as a multiple of what is allowed on its side, which is at least half a step."""
    golden = expected.values.astype(float)
    allowed = np.where(dump > golden, judged.high - golden, golden - judged.low)
    half = last_places(golden, expected.spec.format) / 2
    ratio = np.abs(dump - golden) / np.fmax(allowed, half)
    return np.where(np.isfinite(ratio), ratio, np.where(judged.bad, np.inf, 0))


def worst(expected: Expected, dump: Array, judged: Judged) -> list[dict[str, Any]]:
    places = np.flatnonzero(judged.bad)
    picked = [array.reshape(-1)[places] for array in (expected.values, dump, *judged)]
    ratios = excess(expected._replace(values=picked[0]), picked[1], Judged(*picked[2:]))
    cutoff = np.partition(ratios, -WORST)[-WORST] if len(ratios) > WORST else -1
    order = np.flatnonzero(ratios >= cutoff)
    arrays = {"dump": dump, "golden": expected.values, "low": judged.low, "high": judged.high}
    return [
        {"index": list(map(int, np.unravel_index(place, dump.shape)))}
        | {name: number(array.flat[place]) for name, array in arrays.items()}
        for place in places[order[np.argsort(-ratios[order], kind="stable")[:WORST]]]
    ]


def proven(expected: Expected, dump: Array, judged: Judged) -> int:
    """The bad elements that are outside the rigorous bound too."""
    radius = expected.bounds.arrays()[2][judged.bad] if expected.bounds and judged.bad.any() else 0
    error = np.abs(dump[judged.bad].astype(float) - expected.values[judged.bad])
    return int(np.count_nonzero(~((error <= radius) & (error > 0))))
