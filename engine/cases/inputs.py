"""Seeded inputs. A tensor's values depend on the seed, its name and the profile, and no more."""

import hashlib
from collections.abc import Callable

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.kernels.numerics.mx import BLOCK
from tilewright.numerics import codec
from tilewright.numerics.chunks import in_chunks
from tilewright.numerics.conventions import Convention
from tilewright.numerics.formats import BOOL, Format

Draw = Callable[[np.random.Generator, int], Array]
SATURATING = Convention("rint", "saturate")
_TILE_EDGES = (16, 32, 64, 128, 256)


def _normal(chance: np.random.Generator, size: int) -> Array:
    return chance.standard_normal(size, np.float32)


def _integer(chance: np.random.Generator, size: int) -> Array:
    return np.array([-3, -2, -1, 1, 2, 3], np.float32)[chance.integers(6, size=size)]


PROFILES: dict[str, Draw] = {
    "normal": _normal,
    "positive": lambda chance, size: chance.random(size, np.float32) + np.float32(0.5),
    "small": lambda chance, size: _normal(chance, size) * np.float32(0.01),
    "offset": lambda chance, size: _normal(chance, size) + np.float32(100),
    "integer": _integer,
    "boundary": _normal,
    "nonfinite": _normal,
}


def check_seed(seed: object) -> int:
    if not hasattr(seed, "__index__") or not 0 <= seed.__index__() < 2**63:
        raise InputError(f"a seed is a whole number from 0 to 2^63 - 1, not {quote(seed)}")
    return int(seed.__index__())


def stream(seed: int, name: str, *place: int) -> np.random.Generator:
    words = np.frombuffer(hashlib.sha256(f"{seed} {name}".encode()).digest(), "<u4")
    return np.random.Generator(
        np.random.PCG64(np.random.SeedSequence(words.tolist(), spawn_key=place))
    )


def drawn(seed: int, name: str, shape: tuple[int, ...], draw: Draw, threads: int | None) -> Array:
    """Each chunk has a stream of its own, so the threads do not matter."""
    values = np.empty(shape, np.float32)
    flat = values.reshape(-1)

    def fill(part: slice) -> None:
        flat[part] = draw(stream(seed, name, part.start), len(flat[part]))

    in_chunks(fill, flat.size, threads)
    return values


def source(
    seed: int,
    name: str,
    shape: tuple[int, ...],
    element: Format,
    profile: str,
    threads: int | None = 1,
    is_mx: bool = False,
) -> Array:
    """The real numbers behind a tensor of this format, before they are cast or quantised."""
    values = drawn(seed, name, shape, PROFILES[profile], threads)
    if not element.is_float:
        spread = {"integer": 1, "offset": 1, "small": 100}.get(
            profile, min(element.largest / 4, 32)
        )
        values = values.astype(np.float64) * spread
        values = np.abs(values) if element.lowest == 0 else values
    elif element.bits == 64:
        values = values.astype(np.float64)
    if profile in ("boundary", "nonfinite") and values.size:
        _plant(values, _special_values(element, profile), stream(seed, name))
    if profile == "boundary" and is_mx:
        values[..., 0, :BLOCK] = 0
        values[..., -1, -1] = 8 * (2 - 2.0**-10)  # FLOOR clips it, and every other rule does not
    return values


def seeded(
    seed: int,
    name: str,
    shape: tuple[int, ...],
    element: Format,
    profile: str,
    threads: int | None = 1,
) -> Array:
    if element is BOOL:
        return drawn(seed, name, shape, _normal, threads) > 0
    values = source(seed, name, shape, element, profile, threads)
    keeps_inf = profile == "nonfinite" and element.has_nan
    return codec.rounded(values, element, codec.NEAREST if keeps_inf else SATURATING)


def _special_values(element: Format, profile: str) -> list[float]:
    if not element.is_float:
        return [0, 1, -1, element.lowest, element.largest]
    if profile == "nonfinite":
        return [np.nan, np.inf, -np.inf]
    tie = np.float32(1 + 2.0 ** -min(element.fraction_bits + 1, 23))
    ties = [float(np.nextafter(tie, np.float32(side))) for side in (0, tie, 2)]
    small = [0.0, element.least, element.least_normal, *ties, 3 * float(tie) - 2]
    return [element.largest, *small, *(-value for value in small)]


def _plant(values: Array, special: list[float], chance: np.random.Generator) -> None:
    """At the ends and on both sides of tile edges. The first value goes in once: it is the largest,
    and would otherwise leave too little of a result finite."""
    edges = [
        sorted({0, size - 1, *(i for e in _TILE_EDGES for i in (e - 1, e) if i < size)})
        for size in values.shape[-2:]
    ]
    grid = np.array(np.meshgrid(*edges, indexing="ij")).reshape(len(edges), -1).T if edges else [()]
    places = [tuple(place) for place in chance.permutation(grid)]
    planted = special if np.isnan(special[0]) else [special[0], *special[1:] * len(places)]
    for place, value in zip(places, planted, strict=False):
        values[(..., *place)] = value
