"""Parses the sizes that `cost` sweeps, and formats what `cost`, `generate` and `reduce` print."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from tilewright.core.text_layout import cell, plural, table
from tilewright.core.validation_gate import caveat
from tilewright.datasets.errors import warn

if TYPE_CHECKING:
    import polars as pl

    from tilewright.pypto import Reduction

_RANGE = re.compile(r"(?P<first>\d+)\s*\.\.\s*(?P<last>\d+)(?:\s*(?P<sign>[:*])\s*(?P<step>\d+))?")
_MAX_PRINTED_ROWS = 1000


def split_sizes(sizes: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the sizes that have one value, and those that have several as axes of a sweep."""
    fixed = {}
    axes = {}
    for name, text in sizes.items():
        if axis := _parse_axis(text):
            axes[name] = axis
        else:
            fixed[name] = text
    return fixed, axes


def _parse_axis(text: str) -> dict[str, str] | list[str] | None:
    """Return the axis for `8,16,32`, `16..256:16` or `16..256*2`, or None for a single value."""
    if match := _RANGE.fullmatch(text):
        axis = {"from": match["first"], "to": match["last"]}
        if match["sign"] == ":":
            axis["step"] = match["step"]
        elif match["sign"] == "*":
            axis["times"] = match["step"]
        return axis
    is_shape = "[" in text
    return text.split(",") if "," in text and not is_shape else None


def cost_caveat(rows: "pl.DataFrame") -> str:
    return f"Costs are {caveat(bool(rows['validated'].all()))}."


def sweep_text(rows: "pl.DataFrame") -> str:
    """Return the first rows of a sweep as a table, without its long columns of text."""
    if len(rows) > _MAX_PRINTED_ROWS:
        warn(f"Only the first {_MAX_PRINTED_ROWS:,} rows are shown. Pass -o to store them all.")
    printed = rows.drop("unpriced", "problem", "validated").head(_MAX_PRINTED_ROWS)
    cells = [
        [f"{value:,.1f}" if isinstance(value, float) else cell(value) for value in row]
        for row in printed.rows()
    ]
    lines = [
        table([printed.columns, *cells], range(printed.width)),
        "The *_cycles columns are each pipe's busy cycles, and *_used each buffer's peak bytes.",
    ]
    if (rows["status"] != "ok").any():
        lines.append(
            "A status other than ok names the rule that those sizes break; "
            "`check` or --json gives the details."
        )
    return "\n".join([*lines, cost_caveat(rows)])


def batch_text(index: "pl.DataFrame", out: str) -> str:
    """Return where a batch of generated programs is, and which operations it covers."""
    from tilewright.cli.goldens import cases_text
    from tilewright.pypto.generate.steps import steps_of_form

    steps = steps_of_form(is_classic=index["form"][0] == "classic")
    weights = {name: step.weight for name, step in steps.items()}
    counts = Counter(name for chain in index["operations"].to_list() for name in chain)
    paragraphs = [
        cases_text(len(index), out),
        f"Coverage of {plural(len(index), 'program')}\n{_coverage_table(index, counts, weights)}",
        _shares_table(counts, weights),
    ]
    return "\n\n".join(paragraphs)


def _coverage_table(index: "pl.DataFrame", counts: Counter[str], weights: Mapping[str, int]) -> str:
    def programs_text(programs: Counter[str]) -> str:
        return ", ".join(f"{name} in {count:,}" for name, count in programs.most_common())

    pairs = {pair for chain in index["operations"].to_list() for pair in pairwise(chain)}
    dtypes = Counter(name for names in index["dtypes"].to_list() for name in names)
    patterns = Counter(name for name in index["pattern"].to_list() if name)
    never_drawn = [name for name in weights if name not in counts]

    rows = [("operations drawn", f"{len(counts)} of {len(weights)}")]
    if never_drawn:
        rows.append(("operations not drawn", " ".join(never_drawn)))
    rows.append(("adjacent operation pairs", f"{len(pairs):,} of {len(weights) ** 2:,}"))
    rows.append(("programs by dtype", programs_text(dtypes)))
    if patterns:
        rows.append(("programs by pattern", programs_text(patterns)))
    if "constructs" in index:
        constructs = Counter(name for names in index["constructs"].to_list() for name in names)
        rows.append(("programs by construct", programs_text(constructs)))
    return table(rows, indent="  ")


def _shares_table(counts: Counter[str], weights: Mapping[str, int]) -> str:
    """Return how often each operation was drawn, beside the share that its weight aims for."""
    total_weight = sum(weights.values())
    rows = [("operation", "count", "share", "target share")]
    for name, count in counts.most_common():
        share = count / counts.total()
        target_share = weights[name] / total_weight
        rows.append((name, f"{count:,}", f"{share:.1%}", f"{target_share:.1%}"))
    return table(rows, (1, 2, 3), indent="  ")


def reduction_text(reduction: "Reduction", out: str) -> str:
    from tilewright.datasets.text import user_path

    runs = plural(reduction.runs, "run")
    if reduction.is_original:
        change = "the program is unchanged, since no smaller one fails in the same way"
    else:
        after = plural(reduction.operations_after, "operation")
        change = f"the program was reduced from {reduction.operations_before:,} to {after}"
    return f"Wrote {user_path(out)}: {change}. That took {runs} of the command."
