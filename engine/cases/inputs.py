"""Random inputs that depend only on a seed, the tensor's name and a profile.

A *profile* is a distribution of values that is chosen to expose one kind of fault:

- `normal` is the standard normal distribution, and `positive` is uniform from 0.5 to 1.5.
- `small` has a standard deviation of 0.01, which exposes a wrong epsilon.
- `offset` has a mean of 100, which exposes a missing subtraction of the maximum.
- `integer` takes the values ±1 to ±3, so that sums are exact.
- `boundary` is `normal` with zeros, extreme values and rounding ties at the edges of tiles.
- `nonfinite` is `normal` with a NaN, an Inf and a -Inf.
"""

import hashlib
import itertools
import math
from collections.abc import Callable

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, quote
from tilewright.kernels.arithmetic import align_up
from tilewright.numerics import codec
from tilewright.numerics.chunks import CHUNK_ELEMENTS, for_each_chunk
from tilewright.numerics.formats import BOOL, FLOAT32, Format

Distribution = Callable[[np.random.Generator, int], Array]
"""A function that draws a given number of float32 values."""

_TILE_SIZES = (16, 32, 64, 128, 256)
_MAX_INTEGER_SPREAD = 32
_CLIPPED_BY_MX_FLOOR = 8 * (2 - 2.0**-10)
"""A value just below a power of two. The MX scale rule `floor` clips it, and no other rule does."""


def _draw_normal(rng: np.random.Generator, size: int) -> Array:
    return rng.standard_normal(size, np.float32)


def _draw_integers(rng: np.random.Generator, size: int) -> Array:
    choices = np.array([-3, -2, -1, 1, 2, 3], np.float32)
    return choices[rng.integers(len(choices), size=size)]


PROFILES: dict[str, Distribution] = {
    "normal": _draw_normal,
    "positive": lambda rng, size: rng.random(size, np.float32) + np.float32(0.5),
    "small": lambda rng, size: _draw_normal(rng, size) * np.float32(0.01),
    "offset": lambda rng, size: _draw_normal(rng, size) + np.float32(100),
    "integer": _draw_integers,
    "boundary": _draw_normal,
    "nonfinite": _draw_normal,
}


def check_seed(seed: object) -> int:
    """Return the seed as an `int`, or raise InputError if it is not a valid seed."""
    if not hasattr(seed, "__index__") or not 0 <= seed.__index__() < 2**63:
        raise InputError(f"a seed is a whole number from 0 to 2^63 - 1, not {quote(seed)}")
    return int(seed.__index__())


def random_values(
    seed: int,
    name: str,
    shape: tuple[int, ...],
    element: Format,
    profile: str,
    threads: int | None = 1,
    index: int | None = None,
) -> Array:
    """Return the random values of the tensor called `name`, rounded to its format.

    With `index`, return only the matrix at that index of the first of three axes.
    """
    if element is BOOL:
        return _draw(seed, name, shape, _draw_normal, threads, index) > 0
    values = unrounded_values(seed, name, shape, element, profile, threads, index)
    keeps_infinities = profile == "nonfinite" and element.has_nan
    return codec.rounded(values, element, codec.NEAREST if keeps_infinities else codec.SATURATING)


def unrounded_values(
    seed: int,
    name: str,
    shape: tuple[int, ...],
    element: Format,
    profile: str,
    threads: int | None = 1,
    index: int | None = None,
    block_length: int | None = None,
) -> Array:
    """Return the random values of a tensor before they are cast or quantised to its format.

    `index` is as for `random_values`. `block_length` says that the values will be quantised in
    blocks of that length along the last axis. The `boundary` profile then adds a block of zeros,
    and a block on which the MX scale rules disagree.
    """
    values = _draw(seed, name, shape, PROFILES[profile], threads, index)
    if not element.is_float:
        values = values.astype(np.float64) * _integer_spread(element, profile)
        if element.lowest == 0:
            values = np.abs(values)
    elif element.bits == 64:
        values = values.astype(np.float64)

    if profile in ("boundary", "nonfinite") and values.size:
        _plant_at_tile_edges(values, _special_values(element, profile), _generator(seed, name))
    if profile == "boundary" and block_length:
        values[..., 0, :block_length] = 0
        values[..., -1, -1] = _CLIPPED_BY_MX_FLOOR
    return values


def _generator(seed: int, name: str, *spawn_key: int) -> np.random.Generator:
    """Return a generator that is independent of those for any other seed, name or spawn key."""
    digest = hashlib.sha256(f"{seed} {name}".encode()).digest()
    entropy = np.frombuffer(digest, "<u4").tolist()
    sequence = np.random.SeedSequence(entropy, spawn_key=spawn_key)
    return np.random.Generator(np.random.PCG64(sequence))


def _draw(
    seed: int,
    name: str,
    shape: tuple[int, ...],
    distribution: Distribution,
    threads: int | None,
    index: int | None,
) -> Array:
    """Draw an array, or its part at one index of the first axis.

    Each chunk of the whole array has its own generator, so neither the threads nor the choice of
    a part affect the values.
    """
    size = math.prod(shape)
    part_shape = shape if index is None else shape[1:]
    part_size = math.prod(part_shape)
    part_start = (index or 0) * part_size
    skipped = part_start % CHUNK_ELEMENTS
    first = part_start - skipped
    drawn = np.empty(min(align_up(skipped + part_size, CHUNK_ELEMENTS), size - first), np.float32)

    def fill(chunk: slice) -> None:
        drawn[chunk] = distribution(_generator(seed, name, first + chunk.start), len(drawn[chunk]))

    for_each_chunk(fill, drawn.size, threads)
    return drawn[skipped : skipped + part_size].reshape(part_shape)


def _integer_spread(element: Format, profile: str) -> float:
    """Return the factor that spreads a profile's values over several values of an integer type."""
    if profile in ("integer", "offset"):
        return 1
    if profile == "small":
        return 100
    return min(element.largest / 4, _MAX_INTEGER_SPREAD)


def _special_values(element: Format, profile: str) -> list[float]:
    """Return the values that the `boundary` or the `nonfinite` profile plants in a tensor."""
    if not element.is_float:
        return [0, 1, -1, element.lowest, element.largest]
    if profile == "nonfinite":
        return [np.nan, np.inf, -np.inf]

    # The first tie above 1 rounds down to even, and the second rounds up.
    first_tie = np.float32(1 + 2.0 ** -min(element.fraction_bits + 1, FLOAT32.fraction_bits))
    magnitudes = [
        0.0,
        element.least,
        element.least_normal,
        float(np.nextafter(first_tie, np.float32(0))),
        float(first_tie),
        float(np.nextafter(first_tie, np.float32(2))),
        3 * float(first_tie) - 2,
    ]
    return [element.largest, *magnitudes, *(-magnitude for magnitude in magnitudes)]


def _plant_at_tile_edges(values: Array, special: list[float], rng: np.random.Generator) -> None:
    """Write special values at tile edges of the last two axes, in a random order.

    Values that are not finite go in only once, and so does the first value, which is a float
    format's largest. More of them would leave too little of a result finite. The others repeat.
    """
    edges = [_tile_edges(extent) for extent in values.shape[-2:]]
    positions = rng.permutation(list(itertools.product(*edges)))
    first, *others = special
    later_values = others if np.isnan(first) else itertools.cycle(others)
    for position, value in zip(positions, itertools.chain([first], later_values), strict=False):
        values[(..., *position)] = value


def _tile_edges(extent: int) -> list[int]:
    """Return the ends of an axis, and the indices on both sides of the first tile of each size."""
    indices = {0, extent - 1}
    for size in _TILE_SIZES:
        indices.update(index for index in (size - 1, size) if index < extent)
    return sorted(indices)
