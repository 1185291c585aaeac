"""Divides a request's shapes into classes, each with an exact condition and a tiling.

Each class becomes one *branch* of the kernel's host code.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tilewright.kernels.arithmetic import cdiv
from tilewright.matmul.design.choices import NoTiling, TilingChoice, choose_tiling
from tilewright.matmul.design.regions import Region
from tilewright.matmul.design.request import DesignRequest

MIN_SPLIT_K_BYTES = 8192
"""The vendor splits K only where a row spans this much (hicann/ops-nn e5c3fa9, mat_mul_v3)."""

_HALF_BYTE_ROW = NoTiling(
    status="fp4_odd", detail="a stored row of 4-bit elements would end in the middle of a byte"
)


@dataclass(frozen=True)
class Branch:
    """A class of shapes, with either the tiling that serves it or the reason to reject it."""

    id: str
    conditions: Sequence[str]
    """Python expressions in m, n and k, all of which hold for exactly the class's shapes."""
    region: Region
    choice: TilingChoice | None = None
    rejection: NoTiling | None = None

    @property
    def condition(self) -> str:
        return " and ".join(self.conditions) or "every shape in range"

    @property
    def tail_axes(self) -> list[str]:
        """The axes along which a shape of the class may end in a partial tile."""
        sides = tile_sides(self.choice) if self.choice else {}
        return [axis for axis, side in sides.items() if self.region.unaligned(axis, side)]


def tile_sides(choice: TilingChoice) -> dict[str, int]:
    """Return the tile's size along m, n and k."""
    return {axis: choice.tiling[f"base_{axis}"] for axis in "mnk"}


def plan_branches(request: DesignRequest, disabled: Collection[str]) -> list[Branch]:
    """Return branches that cover every requested shape. Only the tail branches may overlap.

    `disabled` names the optional features that no tiling may use.
    """
    region = Region.of([request.sizes])
    conditions: list[str] = []
    branches = []
    for axis in _packed_axes(request):
        if odd := region.unaligned(axis, 2):
            is_odd = [*conditions, f"{axis} % 2 == 1"]
            branches.append(Branch(f"shape.odd_{axis}", is_odd, odd, rejection=_HALF_BYTE_ROW))
            region = region.aligned(axis, 2)
            conditions = [*conditions, f"{axis} % 2 == 0"]
    if not region:
        return branches

    general = choose_tiling(request, region, disabled)
    if isinstance(general, NoTiling):
        branches.append(Branch("shape.any", conditions, region, rejection=general))
    elif general.splits_k:
        branches.append(Branch("shape.split_k", conditions, region, general))
    else:
        branches.extend(_branches_by_tile_count(general, conditions, disabled))
    return branches


def _packed_axes(request: DesignRequest) -> list[str]:
    """Return the axes along which two 4-bit elements share a byte."""
    contract = request.contract
    tensors = [contract.a]
    if contract.b.layout == "nd":
        tensors.append(contract.b)
    return sorted({tensor.contiguous_axis for tensor in tensors if tensor.format.bits == 4})


def _branches_by_tile_count(
    general: TilingChoice, conditions: list[str], disabled: Collection[str]
) -> Iterator[Branch]:
    """Separate the shapes that keep every core busy under the general tiling from the others.

    Shapes with fewer tiles than cores get a tiling of their own. Those that would leave half of
    the cores idle, and whose K is deep, get one that splits K if that is predicted to be fastest.
    """
    request = general.request
    cores = request.chip["cores"]
    base_m = general.tiling["base_m"]
    base_n = general.tiling["base_n"]
    tile_count = f"cdiv(m, {base_m}) * cdiv(n, {base_n})"
    if request.batch > 1:
        tile_count = f"{request.batch} * {tile_count}"

    # These two count the tiles of one product of the batch.
    tiles_for_all_cores = cdiv(cores, request.batch)
    tiles_for_half = cores // 2 // request.batch
    few_tiles = general.region.with_tile_count(base_m, base_n, 1, tiles_for_all_cores - 1)
    few_tiles_conditions = [*conditions, f"{tile_count} < {cores}"]

    min_split_k = MIN_SPLIT_K_BYTES * 8 // request.contract.a.format.bits
    half_idle = general.region.with_tile_count(base_m, base_n, 1, tiles_for_half)
    if split := _split_k_choice(request, half_idle.within("k", min_split_k), disabled):
        is_split = f"{tile_count} <= {cores // 2} and k >= {min_split_k}"
        yield Branch("shape.split_k", [*conditions, is_split], split.region, split)
        over_half = general.region.with_tile_count(
            base_m, base_n, tiles_for_half + 1, tiles_for_all_cores - 1
        )
        few_tiles = over_half | half_idle.within("k", 1, min_split_k - 1)
        few_tiles_conditions.append(f"not ({is_split})")

    if few_tiles:
        choice = choose_tiling(request, few_tiles, {"split_k", *disabled})
        if isinstance(choice, NoTiling):
            choice = general.restricted_to(few_tiles)
        yield Branch("shape.few_tiles", few_tiles_conditions, few_tiles, choice)

    if many_tiles := general.region.with_tile_count(base_m, base_n, tiles_for_all_cores):
        many_tiles_conditions = [*conditions, f"{tile_count} >= {cores}"]
        yield from _branches_by_tail(general.restricted_to(many_tiles), many_tiles_conditions)


def _split_k_choice(
    request: DesignRequest, region: Region, disabled: Collection[str]
) -> TilingChoice | None:
    """Return the region's best tiling if it splits K, and otherwise None."""
    if not region or "split_k" in disabled:
        return None
    choice = choose_tiling(request, region, disabled)
    return choice if isinstance(choice, TilingChoice) and choice.splits_k else None


def _branches_by_tail(choice: TilingChoice, conditions: list[str]) -> Iterator[Branch]:
    """Yield a branch for the shapes of whole tiles, and one for a partial tile along each axis."""
    sides = tile_sides(choice)
    aligned = choice.region
    for axis, side in sides.items():
        aligned = aligned.aligned(axis, side)
    if aligned:
        is_aligned = [f"{axis} % {side} == 0" for axis, side in sides.items()]
        yield Branch("shape.aligned", [*conditions, *is_aligned], aligned, choice)

    for axis, side in sides.items():
        if unaligned := choice.region.unaligned(axis, side):
            has_tail = f"{axis} % {side} != 0"
            yield Branch(f"shape.tail_{axis}", [*conditions, has_tail], unaligned, choice)
