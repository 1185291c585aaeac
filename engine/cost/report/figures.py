"""The report's plots. Costs arrive as the gate lets them be shown."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl
from plotly.colors import qualitative

from tilewright.cost.report.aggregates import COST, COUNT, REGION, Lines

_COLOURS = [*qualitative.Safe[:10], *qualitative.Dark24, *qualitative.Light24]
_LOG = {"type": "log", "minorloglabels": "complete"}
_FEW = 16
"""Up to this many values on an axis are drawn evenly, whatever their sizes."""


def _figure(traces: Any, x: str, y: str, logs: str = "", **layout: Any) -> go.Figure:
    figure = go.Figure(traces)
    margin = {"l": 60, "r": 20, "t": 20, "b": 50}
    figure.update_layout(template="plotly_white", height=420, margin=margin, **layout)
    figure.update_xaxes(title=escape(x), **_LOG if "x" in logs else {})
    figure.update_yaxes(title=escape(y), **_LOG if "y" in logs else {})
    return figure


class Map:
    def __init__(self, cells: pl.DataFrame, x: str, y: str) -> None:
        self._names, self._cells = (x, y), cells
        (self._xs, columns), (self._ys, rows) = (
            np.unique(cells[n], return_inverse=True) for n in (x, y)
        )
        self._places = rows, columns
        self._labels, codes = np.unique(cells[REGION].to_numpy().astype(str), return_inverse=True)
        self._regions = self._grid(codes)

    def _grid(self, values: Any) -> Any:
        grid = np.full((len(self._ys), len(self._xs)), np.nan, np.float32)
        grid[self._places] = values
        return grid

    def _drawn(self, traces: list[Any], **layout: Any) -> go.Figure:
        """Cells are drawn by their numbers, so that borders fall between them."""
        figure = _figure(traces, *self._names, **layout)
        for update, values in ((figure.update_xaxes, self._xs), (figure.update_yaxes, self._ys)):
            ticks = list(range(0, len(values), 1 if len(values) <= _FEW else len(values) // 8))
            texts = [f"{values[i]:g}" for i in ticks]
            update(
                tickvals=ticks,
                ticktext=texts,
                range=[-0.5, len(values) - 0.5],
                showgrid=False,
                zeroline=False,
            )
        return figure

    def _borders(self) -> go.Scatter:
        grid, xs, ys = self._regions, [], []
        for is_upright, differs in ((True, np.diff(grid, axis=1)), (False, np.diff(grid, axis=0))):
            for row, column in np.argwhere(np.abs(differs) > 0).tolist():
                xs += [column + 0.5 if is_upright else column - 0.5, column + 0.5, np.nan]
                ys += [row - 0.5 if is_upright else row + 0.5, row + 0.5, np.nan]
        line = {"color": "white", "width": 1.5}
        points = {"x": np.array(xs, np.float32), "y": np.array(ys, np.float32)}
        return go.Scatter(**points, mode="lines", line=line, hoverinfo="skip", showlegend=False)

    def costs(self, label: str) -> go.Figure:
        costs = self._grid(self._cells[COST].to_numpy())
        ticks = np.geomspace(np.nanmin(costs), np.nanmax(costs), 6)
        bar = {
            "title": {"text": escape(label), "side": "right"},
            "tickvals": np.log10(ticks).tolist(),
        }
        bar["ticktext"] = [f"{tick:,.0f}" if tick >= 100 else f"{tick:.3g}" for tick in ticks]
        details = np.stack([*np.meshgrid(self._xs, self._ys), costs], axis=-1).astype(np.float32)
        names = [*map(escape, self._names), "cost"]
        hover = "<br>".join(f"{name} %{{customdata[{i}]:.6~g}}" for i, name in enumerate(names))
        cells = go.Heatmap(
            z=np.log10(costs), customdata=details, colorscale="Viridis", colorbar=bar
        )
        cells.update(hovertemplate=f"{hover}<extra></extra>", hoverongaps=False)
        return self._drawn([cells, self._borders()])

    def regions(self) -> go.Figure:
        count = len(self._labels)
        colours = [_COLOURS[i % len(_COLOURS)] for i in range(count)]
        scale = [[(i + end) / count, colours[i]] for i in range(count) for end in (0, 1)]
        cells = go.Heatmap(z=self._regions, zmin=-0.5, zmax=count - 0.5, colorscale=scale)
        keys = [
            go.Scatter(
                x=[None],
                y=[None],
                mode="markers",
                name=escape(label),
                marker={"color": colour, "size": 12, "symbol": "square"},
            )
            for label, colour in zip(self._labels, colours, strict=True)
        ]
        return self._drawn(
            [cells.update(showscale=False, hoverinfo="skip"), *keys], showlegend=True
        )


def line_plot(found: Lines, cliffs: pl.DataFrame, label: str) -> go.Figure:
    parts = found.points.partition_by(found.at) if found.at else [found.points]
    traces = [
        go.Scatter(
            x=part[found.along].to_list(),
            y=part[COST].to_list(),
            text=list(map(escape, part[REGION])),
            name=escape(f"{found.at}={part[found.at][0]:g}" if found.at else "cost"),
            mode="lines+markers" if len(part) <= 64 else "lines",
            line={"color": _COLOURS[i], "width": 1.5},
        )
        for i, part in enumerate(parts)
    ]
    ring = {"symbol": "circle-open", "size": 11, "color": "crimson"}
    marks = go.Scatter(x=cliffs["to"].to_list(), y=cliffs[COST].to_list(), mode="markers")
    return _figure([*traces, marks.update(name="cliff", marker=ring)], found.along, label, "y")


def _cloud(cells: pl.DataFrame) -> go.Scatter:
    counts = cells[COUNT].to_numpy()
    shades = {"color": np.log(counts + 1.0), "cmin": -1, "colorscale": "Blues", "size": 5}
    shades["cmax"] = float(np.log(counts.max(initial=1) + 1))
    cloud = go.Scatter(
        x=cells["x"].to_numpy(), y=cells["y"].to_numpy(), mode="markers", marker=shades
    )
    return cloud.update(name="rows, binned", customdata=counts, hovertemplate="%{customdata} rows")


def pareto(cells: pl.DataFrame, front: pl.DataFrame, footprint: str, label: str) -> go.Figure:
    steps = go.Scatter(x=front[footprint].to_list(), y=front[COST].to_list(), mode="lines+markers")
    steps.update(name="Pareto front", line={"color": "crimson", "shape": "hv"})
    return _figure([_cloud(cells), steps], f"{footprint} (bytes)", label, "xy")


def against(cells: pl.DataFrame, measured: str, label: str, has_one_unit: bool) -> go.Figure:
    ends = [cells["x"].min(), cells["x"].max()]
    equal = go.Scatter(
        x=ends, y=ends, mode="lines", name="equal", line={"color": "grey", "dash": "dot"}
    )
    return _figure([_cloud(cells), *[equal] * has_one_unit], measured, label, "xy")


def bars(counts: Mapping[str, int]) -> go.Figure:
    bar = go.Bar(x=list(counts.values()), y=list(map(escape, counts)), orientation="h")
    figure = _figure([bar.update(marker_color=_COLOURS[0])], "rows", "")
    return figure.update_layout(height=90 + 32 * len(counts)).update_yaxes(autorange="reversed")
