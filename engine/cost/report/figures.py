"""Draws the report's plots. The caller has already made an unvalidated chip's times relative.

A figure is a plain dict, because Plotly's classes take too long to build thousands of them.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, groupby
from typing import Any, NamedTuple

import polars as pl
from plotly.colors import qualitative

from tilewright.cost.report.aggregates import LINE, REGION, X, Y
from tilewright.cost.report.groups import COST, COUNT
from tilewright.cost.report.page import Figure, plot_text

_COLOURS = [*qualitative.Safe[:10], *qualitative.Dark24, *qualitative.Light24]
_ACCENT = "#c8102e"
_MAX_MARKED_POINTS = 64
_MAX_FULLY_LABELLED_VALUES = 16
_MIN_VISIBLE_SHARE = 0.01
"""A region that colours less of the map than this may be too thin to see, so it gets a marker."""
_MAP_MARGIN = {"t": 30, "b": 60}
_LEGEND_ABOVE = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}

Trace = dict[str, Any]


def _rounded(values: Iterable[float]) -> list[float]:
    """Keep six digits of each fraction, since more would only make the page larger."""
    return [value if isinstance(value, int) else float(f"{value:.6g}") for value in values]


def tick_text(value: float) -> str:
    """Format a value of an axis exactly, so that no two values share a label."""
    return str(value).removesuffix(".0")


def _axis(title: str, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": plot_text(title)}, **settings}


def log_axis(title: str, values: Sequence[float]) -> dict[str, Any]:
    """Return a logarithmic axis whose ticks are labelled in full, and few enough to read."""
    decades = math.log10(max(values) / min(values)) if values else 0
    ticks = {"dtick": "D2"} if 1 <= decades <= 4 else {}
    return _axis(title, type="log", minorloglabels="complete", exponentformat="SI", **ticks)


def region_colours(names: Iterable[str]) -> dict[str, str]:
    """Give each region a colour, which it keeps in every slice."""
    return dict(zip(names, cycle(_COLOURS)))


class _Cell(NamedTuple):
    column: int
    row: int
    cost: float
    regions: list[str]
    """The regions of the cell's rows, with that of the cheapest row first."""


class CostMap:
    """Heat maps of the cost and of its regions over two axes, in which all cells have one size."""

    def __init__(self, cells: pl.DataFrame, x_name: str, y_name: str) -> None:
        """`cells` are one slice's rows of `Aggregates.cells`."""
        self._x_name = x_name
        self._y_name = y_name
        xs, ys, costs, regions = (cells[name].to_list() for name in (X, Y, COST, REGION))
        columns = {value: index for index, value in enumerate(sorted(set(xs)))}
        rows = {value: index for index, value in enumerate(sorted(set(ys)))}
        self._x_labels = [tick_text(value) for value in columns]
        self._y_labels = [tick_text(value) for value in rows]
        self._cells: list[_Cell] = []
        for (x, y), group in groupby(range(len(xs)), lambda i: (xs[i], ys[i])):
            entries = list(group)
            names = [regions[i] for i in entries]
            self._cells.append(_Cell(columns[x], rows[y], costs[entries[0]], names))

    def _grid(self, values: Iterable[Any]) -> list[list[Any]]:
        grid: list[list[Any]] = [[None] * len(self._x_labels) for _ in self._y_labels]
        for cell, value in zip(self._cells, values, strict=True):
            grid[cell.row][cell.column] = value
        return grid

    def _heat_map(self, z: Iterable[float], hover_text: str, **settings: Any) -> Trace:
        place = f"{plot_text(self._x_name)} %{{x}}<br>{plot_text(self._y_name)} %{{y}}"
        return {
            "type": "heatmap",
            "x": self._x_labels,
            "y": self._y_labels,
            "z": self._grid(z),
            "hovertemplate": f"{place}<br>{hover_text}<extra></extra>",
            "hoverongaps": False,
            **settings,
        }

    def _figure(self, traces: list[Trace], **layout: Any) -> Figure:
        axes = {"xaxis": (self._x_name, self._x_labels), "yaxis": (self._y_name, self._y_labels)}
        for key, (name, labels) in axes.items():
            layout[key] = _axis(name, type="category", showgrid=False)
            layout[key]["range"] = [-0.5, len(labels) - 0.5]
            if len(labels) > _MAX_FULLY_LABELLED_VALUES:
                layout[key]["nticks"] = 9
        # A row of cells needs two whole pixels, or thin stripes would fade in and out.
        layout["height"] = max(400, 2 * len(self._y_labels) + _MAP_MARGIN["t"] + _MAP_MARGIN["b"])
        return {"data": traces, "layout": {**layout, "margin": _MAP_MARGIN}}

    def cost_plot(self, cost_label: str) -> Figure:
        costs = [cell.cost for cell in self._cells]
        lowest = min(costs)
        ticks = sorted({lowest * (max(costs) / lowest) ** (step / 5) for step in range(6)})
        colour_bar = {
            "title": {"text": plot_text(cost_label), "side": "right"},
            "tickvals": [round(math.log10(tick), 3) for tick in ticks],
            "ticktext": [f"{tick:,.0f}" if tick >= 100 else f"{tick:.3g}" for tick in ticks],
            "thickness": 16,
        }
        heat_map = self._heat_map(
            (round(math.log10(cost), 3) for cost in costs),
            f"{plot_text(cost_label)} %{{customdata:,}}",
            customdata=self._grid(_rounded(costs)),
            colorscale="Viridis",
            colorbar=colour_bar,
        )
        return self._figure([heat_map])

    def region_plot(self, colours: Mapping[str, str], is_binned: bool) -> Figure:
        """Colour each cell by its cheapest row or, if cells are bins, by their regions in turn.

        A region that is left with few cells or none gets a marker, so every region is on the map.
        """
        names = sorted({name for cell in self._cells for name in cell.regions})
        painted = [
            sorted(cell.regions)[(cell.column + cell.row) % len(cell.regions)]
            if is_binned
            else cell.regions[0]
            for cell in self._cells
        ]
        heat_map = self._heat_map(
            map(names.index, painted),
            "%{text}",
            text=self._grid(plot_text(", ".join(cell.regions)) for cell in self._cells),
            zmin=-0.5,
            zmax=len(names) - 0.5,
            colorscale=[
                [(index + end) / len(names), colours[name]]
                for index, name in enumerate(names)
                for end in (0, 1)
            ],
            showscale=False,
        )
        keys = self._region_keys(names, Counter(painted), colours)
        legend = {"itemclick": False, "itemdoubleclick": False}
        return self._figure([heat_map, *keys], showlegend=True, legend=legend)

    def _region_keys(
        self, names: list[str], painted: Counter[str], colours: Mapping[str, str]
    ) -> list[Trace]:
        """Return a trace for each region's entry in the legend, which a heat map does not have."""
        rare = [name for name in names if painted[name] < _MIN_VISIBLE_SHARE * len(self._cells)]
        markers_in_cell: Counter[tuple[int, int]] = Counter()
        traces = []
        for name in names:
            marker: dict[str, Any] = {"color": colours[name], "size": 12, "symbol": "square"}
            place: dict[str, list[str | None]] = {"x": [None], "y": [None]}
            if name in rare:
                # Each marker lies at another fraction of the way along its region, to keep them
                # apart. One that must share a cell is smaller, so that it hides no other.
                own = [(cell.column, cell.row) for cell in self._cells if name in cell.regions]
                start = len(own) * (rare.index(name) + 1) // (len(rare) + 1)
                column, row = min(own[start:] + own, key=markers_in_cell.__getitem__)
                marker["size"] = 14 * 0.7 ** markers_in_cell[column, row]
                marker |= {"symbol": "diamond", "line": {"color": "white", "width": 1}}
                markers_in_cell[column, row] += 1
                place = {"x": [self._x_labels[column]], "y": [self._y_labels[row]]}
            trace = {"mode": "markers", "name": plot_text(name), "marker": marker, **place}
            traces.append(trace | {"cliponaxis": False, "hoverinfo": "skip"})
        return traces


def line_plot(
    points: pl.DataFrame, cliffs: pl.DataFrame, axis: str, held: str | None, cost_label: str
) -> Figure:
    """Plot the cost along one axis, with a ring around each cliff."""
    traces: list[Trace] = []
    rows = zip(*(points[name].to_list() for name in (LINE, X, COST, REGION)), strict=True)
    for colour, (value, line) in zip(_COLOURS, groupby(rows, lambda row: row[0]), strict=False):
        _, xs, costs, regions = zip(*line, strict=True)
        trace = {
            "x": xs,
            "y": _rounded(costs),
            "text": [plot_text(region) for region in regions],
            "name": plot_text(f"{held}={tick_text(value)}" if held else "predicted"),
            "mode": "lines+markers" if len(xs) <= _MAX_MARKED_POINTS else "lines",
            "line": {"color": colour, "width": 1.5},
        }
        traces.append(trace)
    rings = {
        "x": cliffs[X].to_list(),
        "y": _rounded(cliffs[COST].to_list()),
        "mode": "markers",
        "name": "cliff",
        "marker": {"symbol": "circle-open", "size": 11, "color": _ACCENT},
        "hoverinfo": "skip",
    }
    y_axis = log_axis(cost_label, points[COST].to_list())
    layout = {"xaxis": _axis(axis), "yaxis": y_axis, "legend": _LEGEND_ABOVE}
    return {"data": [*traces, rings], "layout": layout}


def density_trace(cells: pl.DataFrame, name: str) -> Trace:
    """Return a point for each cell of `aggregates.density`, darker where it holds more rows."""
    counts = cells[COUNT].to_list()
    shades = [round(math.log(count), 1) for count in counts]
    return {
        "x": _rounded(cells[X].to_list()),
        "y": _rounded(cells[Y].to_list()),
        "mode": "markers",
        "name": name,
        "marker": {
            "color": shades,
            "cmin": 0,
            "cmax": max([1, *shades]),
            "colorscale": [[0, "#9db4cc"], [1, "#10304f"]],
            "size": 5,
        },
        "customdata": counts,
        "hovertemplate": f"{name}: %{{customdata:,}}<extra></extra>",
    }


def labelled_trace(points: pl.DataFrame, labels: Sequence[str], name: str, **marker: Any) -> Trace:
    """Return the points X and Y, each of which shows its label when the pointer is on it."""
    return {
        "x": _rounded(points[X].to_list()),
        "y": _rounded(points[Y].to_list()),
        "text": [plot_text(label) for label in labels],
        "mode": "markers",
        "name": name,
        "marker": {"color": "#5d82a8", "size": 6, "opacity": 0.75} | marker,
        "hovertemplate": "%{text}<extra></extra>",
    }


def ringed_trace(points: pl.DataFrame, labels: Sequence[str], name: str) -> Trace:
    """Return a `labelled_trace` that stands out from the other points."""
    ring = {"symbol": "circle-open", "size": 11, "line": {"width": 2}}
    return labelled_trace(points, labels, name, color=_ACCENT, opacity=1, **ring)


def guide_line(xs: Sequence[float], ys: Sequence[float], name: str) -> Trace:
    line = {"color": "#555", "dash": "dot", "width": 1.5}
    return {"x": xs, "y": ys, "mode": "lines", "name": name, "line": line, "hoverinfo": "skip"}


def log_plot(traces: Sequence[Trace], x_title: str, y_title: str) -> Figure:
    """Plot some traces on two logarithmic axes."""
    xs, ys = ([value for trace in traces for value in trace[key] if value > 0] for key in "xy")
    axes = {"xaxis": log_axis(x_title, xs), "yaxis": log_axis(y_title, ys)}
    return {"data": traces, "layout": {**axes, "legend": _LEGEND_ABOVE}}


def pareto_plot(
    cells: pl.DataFrame, front: pl.DataFrame, footprint: str, cost_label: str
) -> Figure:
    staircase = {
        "x": front[X].to_list(),
        "y": _rounded(front[COST].to_list()),
        "mode": "lines+markers",
        "name": "Pareto front",
        "line": {"color": _ACCENT, "shape": "hv"},
    }
    return log_plot([density_trace(cells, "rows"), staircase], footprint, cost_label)


def bar_chart(row_counts: Mapping[str, int]) -> Figure:
    bars = {
        "type": "bar",
        "x": list(row_counts.values()),
        "y": [plot_text(name) for name in row_counts],
        "orientation": "h",
        "marker": {"color": _COLOURS[0]},
    }
    layout = {
        "xaxis": _axis("rows"),
        "yaxis": {"type": "category", "autorange": "reversed"},
        "height": 100 + 32 * len(row_counts),
    }
    return {"data": [bars], "layout": layout}
