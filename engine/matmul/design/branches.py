"""The shape classes of a request, each with its exact condition and its tiling."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tilewright.matmul.design.choices import TilingChoice, choose
from tilewright.matmul.design.regions import Region
from tilewright.matmul.design.request import DesignRequest

SPLIT_K_BYTES = 8192
"""The vendor splits K only where a row spans this much (hicann/ops-nn e5c3fa9, mat_mul_v3)."""
UNITS = {"m": "base_m", "n": "base_n", "k": "base_k"}


@dataclass(frozen=True)
class Branch:
    id: str
    conditions: Sequence[str]
    region: Region
    choice: TilingChoice | None = None
    refusal: str = ""
    tails: Sequence[str] = ()
    """The axes on which a shape of the class may end in a partial tile."""

    @property
    def condition(self) -> str:
        return " and ".join(self.conditions) or "every shape in range"


def branches(request: DesignRequest, barred: Collection[str]) -> list[Branch]:
    """The three tail classes may overlap. No other two do."""
    region, found = Region.of(request.sizes), []
    known: list[str] = []
    for axis in _packed_axes(request):
        if odd := region.ragged(axis, 2):
            why = "a stored row of 4-bit elements would end in the middle of a byte"
            found.append(Branch(f"shape.odd_{axis}", [*known, f"{axis} % 2 == 1"], odd, None, why))
            region, known = region.aligned(axis, 2), [*known, f"{axis} % 2 == 0"]
    general = choose(request, region, barred) if region else "no shape in range is even"
    if isinstance(general, str):
        return [*found, Branch("shape.any", known, region, None, general)]
    if general.tiling["split_k"] > 1:
        return [*found, _branch("shape.split_k", known, general)]
    return [*found, *_by_tiles(general, known, barred)]


def _packed_axes(request: DesignRequest) -> list[str]:
    a, b = request.contract.a, request.contract.b
    stored = [a, *[b] * (b.layout == "nd")]
    return sorted({t.contiguous_axis for t in stored if t.format.bits == 4})


def _branch(
    name: str, conditions: Sequence[str], choice: TilingChoice, part: Region | None = None
) -> Branch:
    region, tiling = part or choice.region, choice.tiling
    tails = [axis for axis, unit in UNITS.items() if region.ragged(axis, tiling[unit])]
    return Branch(name, conditions, region, choice, tails=tails)


def _by_tiles(general: TilingChoice, known: list[str], barred: Collection[str]) -> Iterator[Branch]:
    request, region, cores = general.request, general.region, general.request.chip["cores"]
    grid, batch = (general.tiling["base_m"], general.tiling["base_n"]), request.batch
    tiles = f"{f'{batch} * ' * (batch > 1)}cdiv(m, {grid[0]}) * cdiv(n, {grid[1]})"
    enough, half = -(-cores // batch), cores // 2 // batch
    few, conditions = region.with_tiles(*grid, 1, enough - 1), [*known, f"{tiles} < {cores}"]
    full = region.with_tiles(*grid, enough)

    deep = SPLIT_K_BYTES * 8 // request.contract.a.format.bits
    sparse = region.with_tiles(*grid, 1, half)
    may_split = sparse.within("k", deep)
    split = choose(request, may_split, barred) if may_split and "split_k" not in barred else ""
    if isinstance(split, TilingChoice) and split.tiling["split_k"] > 1:
        condition = f"{tiles} <= {cores // 2} and k >= {deep}"
        yield _branch("shape.split_k", [*known, condition], split)
        few = region.with_tiles(*grid, half + 1, enough - 1) | sparse.within("k", 1, deep - 1)
        conditions.append(f"not ({condition})")
    if few:
        own = choose(request, few, {"split_k", *barred})
        yield _branch(
            "shape.few_tiles", conditions, general.on(few) if isinstance(own, str) else own
        )
    if full:
        yield from _by_tails(general.on(full), [*known, f"{tiles} >= {cores}"])


def _by_tails(choice: TilingChoice, known: list[str]) -> Iterator[Branch]:
    units = {axis: choice.tiling[unit] for axis, unit in UNITS.items()}
    aligned = choice.region
    for axis, unit in units.items():
        aligned = aligned.aligned(axis, unit)
    if aligned:
        conditions = [f"{axis} % {unit} == 0" for axis, unit in units.items()]
        yield Branch("shape.aligned", [*known, *conditions], aligned, choice)
    for axis, unit in units.items():
        if ragged := choice.region.ragged(axis, unit):
            yield _branch(f"shape.tail_{axis}", [*known, f"{axis} % {unit} != 0"], choice, ragged)
