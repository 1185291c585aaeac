"""Chooses one tiling that is legal for every shape of a region.

Buffers are charged at the size that the tiling asks for, so no budget shrinks as m, n or k grows.
A tiling that is legal at the top corner of each box is therefore legal throughout the region. The
one exception is that a split of K can leave its last slice empty at a small k, so those values of
k are tried one by one.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from tilewright.cost.explain.api import evaluate
from tilewright.cost.explain.query import Query
from tilewright.cost.search.api import SearchOptions, search
from tilewright.kernels.arithmetic import ABSENT, cdiv
from tilewright.kernels.matmul.blocks import Blocks, blocks
from tilewright.kernels.matmul.problem import ACCUMULATOR_BYTES, MX_GROUP, MatmulProblem
from tilewright.kernels.status import OK
from tilewright.matmul.design.regions import Region, Shape, between
from tilewright.matmul.design.request import DesignRequest
from tilewright.models.matmul import MATMUL

SearchRow = dict[str, Any]
"""A row of the tiling search: a problem, a tiling and the cost model's results for them."""

ON_CHIP_BUFFERS = ("ub", "l1", "l0a", "l0b", "l0c")
OPTIONAL_FEATURES = {"split_k": 1, "full_load": "none"}
"""The tiling fields whose legality depends on the sizes, each with the value that turns it off."""

_CANDIDATES = 200
"""How many of the best tilings at the largest shape are tried on the rest of the region."""
_ALTERNATIVES = 3


def tiling_of(row: SearchRow) -> dict[str, Any]:
    return {name: row[name] for name in MATMUL.tiling_fields}


def broadcast_bytes(request: DesignRequest, tiling: Mapping[str, Any]) -> int:
    """Return the bytes of UB that the broadcast operands take, which the cost model leaves out."""
    elements_by_axes = {("n",): tiling["base_n"], ("m",): cdiv(tiling["base_m"], 2), (): 1}
    elements = sum(elements_by_axes[tensor.axes] for tensor in request.broadcast_operands)
    return int(elements * ACCUMULATOR_BYTES)


class NoTiling(NamedTuple):
    """The reason why no tiling is legal for a region."""

    status: str
    """The cost model's name for the rule that is broken."""
    detail: str

    def __str__(self) -> str:
        return f"{self.status}: {self.detail}"


@dataclass(frozen=True)
class TilingChoice:
    """The preferred tiling of a region, which is legal for all of the region's shapes."""

    request: DesignRequest
    region: Region
    row: SearchRow
    """The tiling and its results at the region's largest shape."""
    alternatives: list[SearchRow]
    """The next best tilings that are also legal throughout the region."""

    @cached_property
    def tiling(self) -> dict[str, Any]:
        return tiling_of(self.row)

    @cached_property
    def query(self) -> Query:
        """The cost model's query at the region's largest shape."""
        return self.request.query(self.region.largest, self.tiling)

    @cached_property
    def problem(self) -> MatmulProblem:
        """The largest shape's problem, as the cost model's formulas take it."""
        problem: MatmulProblem = self.query.number("problem")
        return problem

    @cached_property
    def blocks(self) -> Blocks:
        """How the tiling cuts the largest shape into jobs and tiles."""
        cut: Blocks = self.query.number("blocks")
        return cut

    @property
    def splits_k(self) -> bool:
        return bool(self.tiling["split_k"] > 1)

    @property
    def has_full_load(self) -> bool:
        """Whether one of the two matrices stays in L1 as a whole."""
        return bool(self.tiling["full_load"] != "none")

    def restricted_to(self, part: Region) -> "TilingChoice":
        """Return the same tiling as the choice for a part of the region."""
        # The alternatives were ranked at the largest shape, and say nothing about another one.
        has_same_largest = part.largest == self.region.largest
        return TilingChoice(
            request=self.request,
            region=part,
            row=self.row | self.results_at(part.largest),
            alternatives=self.alternatives if has_same_largest else [],
        )

    def budgets(self) -> dict[str, int]:
        """Return the most bytes that any shape takes of each buffer and of the workspace."""
        corners = [self.results_at(shape) for shape in self.region.top_corners()]
        outputs = {buffer: f"{buffer}_used" for buffer in ON_CHIP_BUFFERS}
        outputs["workspace"] = "workspace_bytes"
        return {
            name: max(int(results[output]) for results in corners)
            for name, output in outputs.items()
        }

    def results_at(self, shape: Shape, **overrides: Any) -> dict[str, Any]:
        """Return the cost model's results for the tiling at one shape."""
        return evaluate(self.request.query(shape, self.tiling | overrides))


def choose_tiling(
    request: DesignRequest, region: Region, disabled: Collection[str]
) -> TilingChoice | NoTiling:
    """Return the best tiling at the largest shape among those that are legal for every shape.

    `disabled` names the OPTIONAL_FEATURES that the tiling may not use. If none of the best
    candidates is legal throughout, the search is repeated with all of those features off.
    """
    problem = request.problem(region.largest)
    turned_off = {name: value for name, value in OPTIONAL_FEATURES.items() if name in disabled}
    for fixed in (turned_off, OPTIONAL_FEATURES):
        options = SearchOptions(top=_CANDIDATES, progress=False)
        result = search(MATMUL.name, [problem], options, fix=fixed, chip=request.chip.path)
        rows = result.table.to_pylist()
        if rows[0]["rank"] is None:
            return NoTiling(status=rows[0]["status"], detail=rows[0]["rejections"])
        legal = list(islice(_legal_throughout(request, region, rows), 1 + _ALTERNATIVES))
        if legal:
            return TilingChoice(request, region, row=legal[0], alternatives=legal[1:])
    return NoTiling("ub", "the broadcast operands do not fit beside any of the best tilings")


def _legal_throughout(
    request: DesignRequest, region: Region, rows: list[SearchRow]
) -> Iterator[SearchRow]:
    """Yield the rows whose tilings are legal for every shape of the region."""
    is_split_legal: dict[int, bool] = {}
    for row in rows:
        tiling = tiling_of(row)
        if row["ub_used"] + broadcast_bytes(request, tiling) > request.chip["ub_bytes"]:
            continue
        queries = [request.query(shape, tiling) for shape in region.top_corners()]
        if any(evaluate(query)["status"] != "ok" for query in queries):
            continue
        split_k = row["split_k"]
        if split_k not in is_split_legal:
            is_split_legal[split_k] = _leaves_no_slice_empty(queries[-1], region, split_k)
        if is_split_legal[split_k]:
            yield row


def _leaves_no_slice_empty(query: Query, region: Region, split_k: int) -> bool:
    """Return whether every k of the region gives each of `split_k` slices some work."""
    # A slice is at most MX_GROUP deeper than k / split_k, so none is empty at a greater k.
    max_doubtful_k = split_k * (split_k - 1) * MX_GROUP
    doubtful = {k for box in region.boxes for k in between(box["k"], 1, max_doubtful_k)}
    problem = query.number("problem")
    base_m = query.given["base_m"]
    base_n = query.given["base_n"]
    return all(
        blocks(problem._replace(k=k), base_m, base_n, ABSENT, ABSENT, split_k).status == OK
        for k in doubtful
    )
