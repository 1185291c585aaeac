"""Ranks each problem's legal tilings by a spec's own `objective`.

The model's lower bounds say nothing about such an expression, so every legal tiling is costed.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tilewright.core.blocks import blocks_of
from tilewright.cost.search.finding import Picks
from tilewright.cost.search.grid import CandidateGrid
from tilewright.cost.search.listing import filtered_grid
from tilewright.cost.search.plan import SearchPlan
from tilewright.cost.search.top_k import Entries, check_result_rows
from tilewright.cost.space import interpreter
from tilewright.cost.space.axes import ListedDimension
from tilewright.cost.space.expression import Expression, names_in
from tilewright.cost.space.space import Space, resolve_name
from tilewright.cost.sweep.evaluator import ScalarEvaluator
from tilewright.datasets.arrays import Array, take, to_arrow, to_numpy
from tilewright.datasets.columns import Block
from tilewright.datasets.errors import InputError, quote
from tilewright.models.declaration import Model
from tilewright.runtime.progress import progress_bar
from tilewright.runtime.threads import ordered_map

MAX_RANKED_TILINGS = 10**9


class OwnRanking(NamedTuple):
    grid: CandidateGrid
    """A grid with a row for each legal tiling."""
    picks: Picks
    values: Array
    """The objective of each pick."""


def outputs_in(objective: Expression, model: Model) -> list[str]:
    """Return the names of the outputs that an objective reads."""
    outputs = [output.name for output in model.outputs]
    return list(filter(None, (resolve_name(name, outputs) for name in names_in(objective.tree))))


def rank_by_objective(plan: SearchPlan, top: int, threads: int, progress: bool) -> OwnRanking:
    """Return the `top` tilings of each problem. Ties are broken as in a search without a spec."""
    objective = plan.spec.objective
    assert objective
    model = plan.model
    grid = filtered_grid(plan, threads, progress)
    if grid.rows.size > MAX_RANKED_TILINGS:
        raise InputError(
            f"{plan.spec.label}: an objective can rank {MAX_RANKED_TILINGS:,} legal tilings, but "
            f"there are {grid.rows.size:,}; fix a field, or take fewer problems"
        )
    ties = [model.objective, *(model.tilings.ties if model.tilings else ())]
    fields = [name for name in model.tiling_fields if name in grid.rows.names]
    outputs = {*outputs_in(objective, model), *ties}
    evaluator = ScalarEvaluator(plan.spec.hardware, outputs, grid.rows.size)

    def best_in(positions: range) -> Entries:
        points = grid.rows.points(positions).filtered()
        block = points.block()
        results = evaluator.evaluate(block)
        legal = np.flatnonzero(to_numpy(results["status"].indices) == 0)
        columns = {name: block.arrow(name) for name in block.columns}
        columns |= _parameters(objective, evaluator, block)
        columns = {name: take(each, to_arrow(legal)) for name, each in (columns | results).items()}

        rows = positions.start + points.kept[legal]
        keys = [_values(objective, columns, plan, len(legal))]
        keys += [_numbers(columns[name]) for name in (*ties, *fields)]
        problems = np.searchsorted(grid.row_starts, rows, "right") - 1
        advance(len(positions))
        return _best(Entries(problems, np.column_stack([*keys, rows])), top)

    parts = [Entries(np.empty(0, np.int64), np.empty((0, len(ties) + len(fields) + 2)))]
    with progress_bar("ranking tilings", grid.rows.size, 0, progress) as advance:
        for part in ordered_map(best_in, blocks_of(range(grid.rows.size)), threads):
            parts.append(part)
            check_result_rows(sum(len(each.problems) for each in parts))
    entries = _best(Entries(*map(np.concatenate, zip(*parts, strict=True))), top)
    rows = entries.keys[:, -1].astype(np.int64)
    picks = Picks(problems=entries.problems, ranks=entries.ranks(), rows=rows, words={})
    return OwnRanking(grid=grid, picks=picks, values=entries.keys[:, 0].copy())


def _parameters(
    objective: Expression, evaluator: ScalarEvaluator, block: Block
) -> dict[str, pa.Array]:
    """Return the hardware parameters that the objective names, for each row."""
    binding = evaluator.binding
    slots = binding.slots(block)
    return {
        each.name: to_arrow(
            np.broadcast_to(binding.any_values(each, block, slots), block.rows).copy()
        )
        for each in evaluator.model.parameters
        if resolve_name(each.name, names_in(objective.tree))
    }


def _values(
    objective: Expression, columns: dict[str, pa.Array], plan: SearchPlan, rows: int
) -> Array:
    kinds = plan.spec.hardware.kinds | {
        name: each.kind for name, each in plan.model.results.items()
    }
    space = Space(
        [ListedDimension(columns, rows, None)], {}, [], {**plan.spec.space.kinds, **kinds}
    )
    values = interpreter.evaluate(objective, space.points(range(rows)))
    if values.dtype == bool:
        raise objective.error(f"{quote(str(objective))} is a condition, but a number is needed")
    return values.astype(float)


def _numbers(column: pa.Array) -> Array:
    return to_numpy(column.indices if pa.types.is_dictionary(column.type) else column)


def _best(entries: Entries, top: int) -> Entries:
    """Return each problem's first entries, by their keys in order."""
    entries = entries.take(np.lexsort((entries.keys[:, 0], entries.problems)))
    # Only the entries that are no worse than the last one kept need sorting by the other keys.
    starts = np.searchsorted(entries.problems, entries.problems)
    stops = np.searchsorted(entries.problems, entries.problems, "right")
    worst_kept = entries.keys[np.minimum(starts + top, stops) - 1, 0]
    entries = entries.take(~(entries.keys[:, 0] > worst_kept))
    entries = entries.take(np.lexsort((*entries.keys.T[::-1], entries.problems)))
    return entries.take(entries.ranks() <= top)
