"""Lists the problems or the slices of a view, and finds the best rows of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

import polars as pl

from tilewright.core.kinds import Choice
from tilewright.cost.report.view import ROW, View, assignments, collect
from tilewright.models.declaration import RANK

MAX_GROUPS = 5000
_BATCH_ROWS = 1 << 18

GROUP = " group"
LEGAL = " legal"
COUNT = " rows"
COST = " cost"
_EVERY_ROW = " every row"


def join_on(
    left: pl.LazyFrame,
    right: pl.LazyFrame,
    keys: Sequence[str],
    how: Literal["inner", "left", "semi"] = "inner",
) -> pl.LazyFrame:
    """Join on any number of keys, in which a blank equals a blank. With no keys, all rows match."""
    if keys:
        return left.join(right, on=keys, how=how, nulls_equal=True)
    constant = pl.lit(0).alias(_EVERY_ROW)
    joined = left.with_columns(constant).join(right.with_columns(constant), _EVERY_ROW, how)
    return joined.drop(_EVERY_ROW)


@dataclass(frozen=True, kw_only=True)
class Groups:
    """The sets of a view's rows that agree on some columns, up to `MAX_GROUPS` of them."""

    view: View
    keys: list[str]
    table: pl.DataFrame
    """For each group: its number GROUP, its keys, its COUNT of rows and how many are LEGAL."""
    total: int
    """The number of groups, with those beyond the limit."""

    @staticmethod
    def find(view: View, keys: list[str], timed: pl.DataFrame | None) -> "Groups":
        """List the groups in the dataset's order. At the limit, those in `timed` are kept first."""
        grouped = view.rows.group_by(keys or pl.lit(0).alias(_EVERY_ROW))
        counts = [pl.len().alias(COUNT), view.is_legal.sum().alias(LEGAL)]
        found = collect(grouped.agg(pl.col(ROW).min(), *counts))
        kept = found.bottom_k(MAX_GROUPS, by=ROW)
        if len(found) > MAX_GROUPS and timed is not None and set(keys) <= set(timed.columns):
            preferred = collect(join_on(found.lazy(), timed.lazy(), keys, "semi"))
            ordered = pl.concat([preferred.sort(ROW), kept.sort(ROW)])
            kept = ordered.unique(ROW, maintain_order=True).head(MAX_GROUPS)
        table = kept.sort(ROW).select(*keys, COUNT, LEGAL).with_row_index(GROUP)
        return Groups(view=view, keys=keys, table=table, total=len(found))

    def __len__(self) -> int:
        return len(self.table)

    def numbered(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Return those of the rows that are in a listed group, with its number."""
        return join_on(rows, self.table.lazy().select(GROUP, *self.keys), self.keys)

    def links(self, rows: pl.DataFrame) -> list[int | None]:
        """Return the number of each row's group, or None where that group is not listed."""
        keys = rows.lazy().select(*self.keys, pl.int_range(len(rows)).alias(ROW))
        numbers = dict(self.numbered(keys).select(ROW, GROUP).collect().iter_rows())
        return [numbers.get(index) for index in range(len(rows))] if len(self) > 1 else []

    @cached_property
    def varying(self) -> list[str]:
        """The keys that tell the groups apart."""
        return [name for name in self.keys if self.table[name].n_unique() > 1]

    @cached_property
    def labels(self) -> list[str]:
        if not self.varying:
            return [""] * len(self)
        return [assignments(row) for row in self.table.select(self.varying).iter_rows(named=True)]

    @cached_property
    def shared_values(self) -> str:
        """The values of the keys that all of the listed groups share."""
        names = [name for name in self.keys if name not in self.varying]
        return assignments({name: self.table.row(0, named=True)[name] for name in names})

    def best_rows(self, count: int) -> pl.DataFrame:
        """Return the cheapest legal tilings of each group, in the order that `best` gives them."""
        view = self.view
        order = _ranking_order(view)
        shown = [*view.tiling_columns, view.region, view.footprint]
        sorted_by = [name for each in order for name in each.meta.root_names()]
        names = dict.fromkeys(filter(None, [GROUP, *shown, *sorted_by]))
        rows = self.numbered(view.rows.filter(view.is_legal)).select(list(names))

        cost = pl.col(view.cost)
        best = rows.clear().collect()
        for batch in rows.collect_batches(chunk_size=_BATCH_ROWS, maintain_order=False):
            # Dropping most rows by their cost alone is faster than sorting them by every key.
            is_rival = cost.rank("dense").over(GROUP) <= count
            ranked = pl.concat([best, batch.filter(is_rival)]).sort(order)
            distinct = ranked.unique(
                [GROUP, *view.tiling_columns], keep="first", maintain_order=True
            )
            best = distinct.filter(pl.int_range(pl.len()).over(GROUP) < count)
        return best.with_columns(cost.alias(COST))

    def rejections(self) -> dict[int, dict[str, int]]:
        """Return the number of rows with each status other than `ok`, by group."""
        if self.table[COUNT].equals(self.table[LEGAL]):
            return {}
        illegal = self.numbered(self.view.rows.filter(~self.view.is_legal))
        counts: dict[int, dict[str, int]] = {}
        found = collect(illegal.group_by(GROUP, pl.col("status").cast(pl.String)).len())
        for group, status, rows in found.sort("status").iter_rows():
            counts.setdefault(group, {})[status] = rows
        return counts


def _ranking_order(view: View) -> list[pl.Expr]:
    """Return the sort keys that put each group's best row first, and break ties as `best` does."""
    stored = view.stored
    model = stored.model
    ties = [RANK] if "best" in stored.manifest.spec else []
    ties += model.tilings.ties if model.tilings else ()
    order = [pl.col(GROUP), pl.col(view.cost)]
    for name in (*ties, *view.tiling_columns):
        declared = (model.arguments | model.results).get(name)
        if name not in stored.schema:
            continue
        if declared and isinstance(declared.kind, Choice):
            order.append(pl.col(name).cast(pl.String).cast(pl.Enum(declared.kind.labels)))
        else:
            order.append(pl.col(name))
    return [*order, pl.col(ROW)]


def split_by_group(frame: pl.DataFrame, groups: int) -> list[pl.DataFrame]:
    """Return the rows of each group in turn, given a frame that is sorted by group."""
    starts = frame[GROUP].search_sorted(pl.int_range(groups + 1, eager=True, dtype=pl.UInt32))
    return [frame.slice(start, end - start) for start, end in pairwise(starts)]
