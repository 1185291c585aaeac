"""Draws the report's plots. The caller has already made an unvalidated chip's times relative."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go
import polars as pl
from plotly.colors import qualitative

from tilewright.cost.report.aggregates import COST, COUNT, REGION, CostLines
from tilewright.datasets.arrays import Array

_COLOURS = [*qualitative.Safe[:10], *qualitative.Dark24, *qualitative.Light24]
_LOG_AXIS = {"type": "log", "minorloglabels": "complete"}
_MAX_FULLY_LABELLED_VALUES = 16
_MAX_MARKED_POINTS = 64


def _figure(
    traces: Any, x_title: str, y_title: str, log_x: bool = False, log_y: bool = False
) -> go.Figure:
    figure = go.Figure(traces)
    margin = {"l": 60, "r": 20, "t": 20, "b": 50}
    figure.update_layout(template="plotly_white", height=420, margin=margin)
    figure.update_xaxes(_LOG_AXIS if log_x else None, title=escape(x_title))
    figure.update_yaxes(_LOG_AXIS if log_y else None, title=escape(y_title))
    return figure


class CostMap:
    """Heat maps of the cost and of its regions, over two axes.

    A cell is placed by its index and not by its value, so all cells have the same size.
    """

    def __init__(self, cells: pl.DataFrame, x_name: str, y_name: str) -> None:
        self._x_name = x_name
        self._y_name = y_name
        self._x_values, self._columns = np.unique(cells[x_name], return_inverse=True)
        self._y_values, self._rows = np.unique(cells[y_name], return_inverse=True)
        self._costs = self._to_grid(cells[COST].to_numpy())
        regions = cells[REGION].to_numpy().astype(str)
        self._region_names, region_codes = np.unique(regions, return_inverse=True)
        self._regions = self._to_grid(region_codes)

    def _to_grid(self, values: Array) -> Array:
        grid = np.full((len(self._y_values), len(self._x_values)), np.nan, np.float32)
        grid[self._rows, self._columns] = values
        return grid

    def _map_figure(self, traces: list[Any]) -> go.Figure:
        figure = _figure(traces, self._x_name, self._y_name)
        figure.update_xaxes(_index_axis(self._x_values))
        figure.update_yaxes(_index_axis(self._y_values))
        return figure

    def _region_borders(self) -> go.Scatter:
        """Return a line between each two neighbouring cells of different regions."""
        xs = []
        ys = []
        # A NaN lifts the pen between two pieces.
        for row, column in np.argwhere(np.abs(np.diff(self._regions, axis=1)) > 0).tolist():
            xs += [column + 0.5, column + 0.5, np.nan]
            ys += [row - 0.5, row + 0.5, np.nan]
        for row, column in np.argwhere(np.abs(np.diff(self._regions, axis=0)) > 0).tolist():
            xs += [column - 0.5, column + 0.5, np.nan]
            ys += [row + 0.5, row + 0.5, np.nan]
        return go.Scatter(
            x=np.array(xs, np.float32),
            y=np.array(ys, np.float32),
            mode="lines",
            line={"color": "white", "width": 1.5},
            hoverinfo="skip",
            showlegend=False,
        )

    def cost_plot(self, cost_label: str) -> go.Figure:
        ticks = np.geomspace(np.nanmin(self._costs), np.nanmax(self._costs), 6)
        colour_bar = {
            "title": {"text": escape(cost_label), "side": "right"},
            "tickvals": np.log10(ticks).tolist(),
            "ticktext": [f"{tick:,.0f}" if tick >= 100 else f"{tick:.3g}" for tick in ticks],
        }
        hover_names = [escape(self._x_name), escape(self._y_name), "cost"]
        hover_values = [*np.meshgrid(self._x_values, self._y_values), self._costs]
        hover_lines = [f"{name} %{{customdata[{i}]:.6~g}}" for i, name in enumerate(hover_names)]
        heat_map = go.Heatmap(
            z=np.log10(self._costs),
            colorscale="Viridis",
            colorbar=colour_bar,
            customdata=np.stack(hover_values, axis=-1).astype(np.float32),
            hovertemplate="<br>".join(hover_lines) + "<extra></extra>",
            hoverongaps=False,
        )
        return self._map_figure([heat_map, self._region_borders()])

    def region_plot(self) -> go.Figure:
        count = len(self._region_names)
        colour_scale = []
        legend = []
        for i, name in enumerate(self._region_names):
            colour = _COLOURS[i % len(_COLOURS)]
            colour_scale += [[i / count, colour], [(i + 1) / count, colour]]
            # A heat map has no legend of its own, so an empty trace adds each entry.
            marker = {"color": colour, "size": 12, "symbol": "square"}
            legend.append(
                go.Scatter(x=[None], y=[None], mode="markers", name=escape(name), marker=marker)
            )
        heat_map = go.Heatmap(
            z=self._regions,
            zmin=-0.5,
            zmax=count - 0.5,
            colorscale=colour_scale,
            showscale=False,
            hoverinfo="skip",
        )
        return self._map_figure([heat_map, *legend]).update_layout(showlegend=True)


def _index_axis(values: Array) -> dict[str, Any]:
    """Return the layout of an axis that places values by their index and labels them by value."""
    step = 1 if len(values) <= _MAX_FULLY_LABELLED_VALUES else len(values) // 8
    ticks = list(range(0, len(values), step))
    return {
        "tickvals": ticks,
        "ticktext": [f"{values[i]:g}" for i in ticks],
        "range": [-0.5, len(values) - 0.5],
        "showgrid": False,
        "zeroline": False,
    }


def line_plot(lines: CostLines, cliffs: pl.DataFrame, cost_label: str) -> go.Figure:
    """Plot the cost along one axis, with a ring around each cliff."""
    held = lines.held_axis
    traces = []
    for i, points in enumerate(lines.points.partition_by(held) if held else [lines.points]):
        trace = go.Scatter(
            x=points[lines.axis].to_list(),
            y=points[COST].to_list(),
            text=[escape(region) for region in points[REGION]],
            name=escape(f"{held}={points[held][0]:g}" if held else "cost"),
            mode="lines+markers" if len(points) <= _MAX_MARKED_POINTS else "lines",
            line={"color": _COLOURS[i], "width": 1.5},
        )
        traces.append(trace)
    rings = go.Scatter(
        x=cliffs["to"].to_list(),
        y=cliffs[COST].to_list(),
        mode="markers",
        name="cliff",
        marker={"symbol": "circle-open", "size": 11, "color": "crimson"},
    )
    return _figure([*traces, rings], lines.axis, cost_label, log_y=True)


def _density_trace(cells: pl.DataFrame) -> go.Scatter:
    """Return a point for each cell of `aggregates.scatter`, darker where it holds more rows."""
    counts = cells[COUNT].to_numpy()
    return go.Scatter(
        x=cells["x"].to_numpy(),
        y=cells["y"].to_numpy(),
        mode="markers",
        name="rows, binned",
        marker={
            "color": np.log(counts + 1.0),
            "cmin": -1,
            "cmax": float(np.log(counts.max(initial=1) + 1)),
            "colorscale": "Blues",
            "size": 5,
        },
        customdata=counts,
        hovertemplate="%{customdata} rows",
    )


def pareto_plot(
    cells: pl.DataFrame, front: pl.DataFrame, footprint: str, cost_label: str
) -> go.Figure:
    staircase = go.Scatter(
        x=front[footprint].to_list(),
        y=front[COST].to_list(),
        mode="lines+markers",
        name="Pareto front",
        line={"color": "crimson", "shape": "hv"},
    )
    traces = [_density_trace(cells), staircase]
    return _figure(traces, f"{footprint} (bytes)", cost_label, log_x=True, log_y=True)


def parity_plot(
    cells: pl.DataFrame, measured_label: str, cost_label: str, has_one_unit: bool
) -> go.Figure:
    """Plot predicted against measured times, with the line of equality if their units agree."""
    traces = [_density_trace(cells)]
    if has_one_unit:
        ends = [cells["x"].min(), cells["x"].max()]
        style = {"color": "grey", "dash": "dot"}
        traces.append(go.Scatter(x=ends, y=ends, mode="lines", name="equal", line=style))
    return _figure(traces, measured_label, cost_label, log_x=True, log_y=True)


def bar_chart(row_counts: Mapping[str, int]) -> go.Figure:
    bars = go.Bar(
        x=list(row_counts.values()),
        y=[escape(name) for name in row_counts],
        orientation="h",
        marker_color=_COLOURS[0],
    )
    figure = _figure([bars], "rows", "")
    return figure.update_layout(height=90 + 32 * len(row_counts)).update_yaxes(autorange="reversed")
