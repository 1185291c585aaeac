"""Choosing one tiling that is legal for every shape of a region.

Buffers are charged at nominal size, so nothing that a tiling uses shrinks as m, n or k grows. A
tiling that is legal at the top corner of each box is therefore legal throughout, but for one rule:
a split can leave its last slice empty at a small k, and those are tried one by one.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tilewright.cost.explain.api import evaluate
from tilewright.cost.explain.query import Query
from tilewright.cost.search.api import Question, answer
from tilewright.kernels.arithmetic import ABSENT
from tilewright.kernels.matmul.blocks import blocks
from tilewright.kernels.matmul.problem import ACCUMULATOR_BYTES, MX_GROUP
from tilewright.kernels.status import OK
from tilewright.matmul.design.regions import Region, between
from tilewright.matmul.design.request import DesignRequest, Shape
from tilewright.models.matmul import MATMUL

Row = dict[str, Any]
_RANKED = 200
_SAFE = {"split_k": 1, "full_load": "none"}
"""With these, no rule depends on the sizes."""


def tiling_of(row: Mapping[str, Any]) -> Row:
    return {name: row[name] for name in MATMUL.tiling_fields}


def broadcast_bytes(request: DesignRequest, tiling: Mapping[str, Any]) -> int:
    """What the broadcast operands take of a unified buffer. The matmul model leaves them out."""
    extents = {("n",): tiling["base_n"], ("m",): -(-tiling["base_m"] // 2), (): 1}
    return sum(extents[t.axes] * ACCUMULATOR_BYTES for t in request.operands(whole=False))


@dataclass(frozen=True)
class TilingChoice:
    request: DesignRequest
    region: Region
    row: Row
    """The search's row, for the region's largest shape."""
    others: list[Row]
    """The next best that are also legal throughout."""

    @cached_property
    def tiling(self) -> Row:
        return tiling_of(self.row)

    @cached_property
    def query(self) -> Query:
        return self.request.query(self.region.largest, self.tiling)

    def on(self, part: Region) -> "TilingChoice":
        others = self.others if part.largest == self.region.largest else []
        return TilingChoice(self.request, part, self.row | self.results(part.largest), others)

    def most(self, budget: str) -> int:
        """Over the region."""
        return max(int(self.results(shape)[budget]) for shape in self.region.corners())

    def results(self, shape: Shape, **changes: Any) -> Row:
        return evaluate(self.request.query(shape, self.tiling | changes))


def choose(request: DesignRequest, region: Region, barred: Collection[str]) -> TilingChoice | str:
    """Or why there is none. `barred` fields of _SAFE stay at their plain values."""
    plain = {name: value for name, value in _SAFE.items() if name in barred}
    for fix in (plain, _SAFE):
        problem = request.problem(region.largest)
        question = Question(_RANKED, progress=False)
        rows = answer(MATMUL.name, [problem], question, fix, request.chip.path).table.to_pylist()
        if rows[0]["rank"] is None:
            return f"{rows[0]['status']}: {rows[0]['rejections']}"
        legal = _legal_throughout(request, region, rows)
        if first := next(legal, None):
            return TilingChoice(
                request, region, first, [row for _, row in zip("abc", legal, strict=False)]
            )
    return "ub: the broadcast operands do not fit beside any of the best tilings"


def _legal_throughout(request: DesignRequest, region: Region, rows: list[Row]) -> Iterator[Row]:
    fills_slices: dict[int, bool] = {}
    for row in rows:
        tiling, split = tiling_of(row), row["split_k"]
        if row["ub_used"] + broadcast_bytes(request, tiling) > request.chip["ub_bytes"]:
            continue
        queries = [request.query(shape, tiling) for shape in region.corners()]
        if all(evaluate(query)["status"] == "ok" for query in queries):
            if split not in fills_slices:
                fills_slices[split] = _fills_slices(queries[-1], region, split)
            if fills_slices[split]:
                yield row


def _fills_slices(query: Query, region: Region, split: int) -> bool:
    """A slice is at most MX_GROUP deeper than k / split, so none is empty past this limit."""
    problem, limit = query.number("problem"), split * (split - 1) * MX_GROUP
    depths = {k for box in region.boxes for k in between(box["k"], 1, limit)}
    sides = query.given["base_m"], query.given["base_n"], ABSENT, ABSENT
    return all(blocks(problem._replace(k=k), *sides, split).status == OK for k in sorted(depths))
