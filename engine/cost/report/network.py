"""The report of a network's table: time by operation, a roofline, and throughput against batch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from tilewright.core.text_layout import cell, plural
from tilewright.cost.report.figures import Trace, log_axis, region_colours
from tilewright.cost.report.page import Figure, Heading, Section, Selector, page_html, plot_text
from tilewright.cost.report.tables import TableColumn, percentage, plain_columns, quantity, table_of
from tilewright.cost.workloads.costing import COLUMNS, STEP_COLUMNS, step_totals
from tilewright.datasets.errors import InputError, quote, unknown
from tilewright.datasets.text import canonical_name
from tilewright.models.declaration import VALIDATED

MAX_STEPS = 2000
_MAX_LEGEND_LINES = 24


def network_html(path: Path, metadata: Mapping[str, Any], where: Mapping[str, Any]) -> str:
    """Return the page for the table that `network` wrote, or for its steps that match `where`."""
    rows = _select_steps(path, pl.read_parquet(path, columns=list(COLUMNS), glob=False), where)
    steps = rows.partition_by(STEP_COLUMNS)
    if len(steps) > MAX_STEPS:
        raise InputError(
            f"{path} has {len(steps):,} steps, but a page holds {MAX_STEPS:,}; choose some with "
            "words such as context=4096"
        )
    totals = step_totals(rows)
    labels = [" ".join(f"{name}={step[name][0]}" for name in STEP_COLUMNS) for step in steps]
    colours = region_colours(rows["operation"].unique(maintain_order=True))
    panels = (_step_sections(step, metadata, colours) for step in steps)
    introduction = [
        f"{plural(len(steps), 'step')} of {metadata['config']} ({metadata['model_type']}), on one "
        "device.",
        "Times are predicted, not measured. Only those of validated rows have been checked against "
        "measurements. Collectives are left out.",
    ]
    parts: list[Section | Selector] = [
        *_throughput_sections(totals),
        Selector("Step", labels, panels),
        _steps_section(totals),
    ]
    return page_html(f"{metadata['model_type']} on {metadata['chip']}", introduction, parts)


def _select_steps(path: Path, rows: pl.DataFrame, where: Mapping[str, Any]) -> pl.DataFrame:
    for key, value in where.items():
        name = canonical_name(key)
        if name not in STEP_COLUMNS:
            raise InputError(f"{path}: {unknown('column', key, STEP_COLUMNS)}")
        rows = rows.filter(pl.col(name).cast(pl.String) == str(value).strip().lower())
        if rows.is_empty():
            raise InputError(f"{path}: no step is left with {name}={quote(value)}")
    return rows


def _predicted(name: str, heading: str) -> TableColumn:
    return TableColumn(name, Heading(heading, "predicted"), quantity)


def _throughput_sections(totals: pl.DataFrame) -> list[Section]:
    figures = [_throughput_plot(steps) for steps in totals.partition_by("phase")]
    paragraphs = ["An open marker is a step whose weights and cache do not fit in the memory."]
    if totals["batch"].n_unique() == 1:
        paragraphs.append("Give `network` several batch sizes to get a curve.")
    return [Section("Throughput against batch size", paragraphs, figures)]


def _throughput_plot(steps: pl.DataFrame) -> Figure:
    lines = steps.sort("tp", "context", "batch").partition_by("tp", "context")
    traces = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": f"context {line['context'][0]}, tp {line['tp'][0]}",
            "x": line["batch"].to_list(),
            "y": line["tokens_per_s"].to_list(),
            "marker": {
                "size": 8,
                "symbol": ["circle-open" if fits is False else "circle" for fits in line["fits"]],
            },
        }
        for line in lines
    ]
    layout = {
        "xaxis": log_axis("batch", steps["batch"].to_list()),
        "yaxis": log_axis(
            f"predicted tokens/s in {steps['phase'][0]}", steps["tokens_per_s"].to_list()
        ),
        "showlegend": len(traces) <= _MAX_LEGEND_LINES,
    }
    return {"data": traces, "layout": layout}


def _steps_section(totals: pl.DataFrame) -> Section:
    columns = [
        *plain_columns(totals.schema, STEP_COLUMNS),
        _predicted("step_us", "predicted us"),
        _predicted("tokens_per_s", "predicted tokens/s"),
        *(
            TableColumn(
                f"{name}_bytes", Heading(f"{name} GB", "number"), lambda n: f"{n / 1e9:,.2f}"
            )
            for name in ("weight", "cache")
        ),
        TableColumn("fits", Heading("fits")),
        TableColumn("validated_share", Heading("validated", "number"), percentage),
    ]
    return Section("All steps", table=table_of(totals, columns, links=list(range(len(totals)))))


def _step_sections(
    step: pl.DataFrame, metadata: Mapping[str, Any], colours: Mapping[str, str]
) -> list[Section]:
    timed = step.drop_nulls("total_us").sort("total_us")
    columns = [
        *plain_columns(step.schema, ("operation", "count")),
        _predicted("time_us", "predicted us a call"),
        _predicted("total_us", "predicted us a step"),
        TableColumn("share", Heading("share", "number"), percentage),
        *plain_columns(step.schema, ("bottleneck", VALIDATED, "model", "problem", "tiling")),
    ]
    paragraphs = [f"The step is predicted to take {quantity(sum(timed['total_us']))} us."]
    if step["fits"][0] is False:
        paragraphs.append("Its weights and cache do not fit in the chip's memory.")
    roofline_text = (
        "Each product is placed by its useful FLOPs, and by the bytes of moving each tensor "
        "once. A line is the most that the chip's peak rates allow for one dtype."
    )
    return [
        Section(
            "Time by operation", paragraphs, [_time_plot(timed, colours)], table_of(step, columns)
        ),
        Section("Roofline", [roofline_text], [_roofline(timed, metadata, colours)]),
    ]


def _time_plot(timed: pl.DataFrame, colours: Mapping[str, str]) -> Figure:
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": [plot_text(name) for name in timed["operation"]],
        "x": timed["total_us"].to_list(),
        "text": [percentage(share) for share in timed["share"]],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": [colours[name] for name in timed["operation"]]},
    }
    layout = {
        "xaxis": {"title": {"text": "predicted us in a step"}},
        "yaxis": {"automargin": True, "type": "category"},
        "height": 120 + 22 * len(timed),
    }
    return {"data": [bars], "layout": layout}


def _roofline(
    timed: pl.DataFrame, metadata: Mapping[str, Any], colours: Mapping[str, str]
) -> Figure:
    products = (
        timed.filter(pl.col("useful_flops") > 0)
        .reverse()
        .select(
            "operation",
            intensity=pl.col("useful_flops") / pl.col("bytes"),
            tflops=pl.col("useful_flops") / pl.col("time_us") / 1e6,
        )
    )
    points: list[Trace] = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": plot_text(name),
            "x": [intensity],
            "y": [tflops],
            "marker": {"size": 11, "color": colours[name]},
        }
        for name, intensity, tflops in products.iter_rows()
    ]
    roofs = [
        _roof(dtype, peak, metadata["dram_gb_per_s"] / 1e3, products["intensity"].to_list())
        for dtype, peak in metadata["peak_tflops"].items()
    ]
    traces = [*roofs, *points]
    layout = {
        "xaxis": log_axis("FLOPs per byte", [x for trace in traces for x in trace["x"]]),
        "yaxis": log_axis("predicted TFLOP/s", [y for trace in traces for y in trace["y"]]),
        "height": 480,
    }
    return {"data": traces, "layout": layout}


def _roof(dtype: str, peak_tflops: float, tb_per_s: float, intensities: Sequence[float]) -> Trace:
    ridge = peak_tflops / tb_per_s
    xs = [min(*intensities, ridge) / 2, ridge, max(*intensities, ridge) * 2]
    return {
        "type": "scatter",
        "mode": "lines",
        "name": plot_text(f"peak in {cell(dtype)}"),
        "x": xs,
        "y": [min(peak_tflops, x * tb_per_s) for x in xs],
        "line": {"color": "#888", "dash": "dash" if dtype.endswith("8") else "solid"},
    }
