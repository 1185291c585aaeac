"""Advises whether padding the last axis of a Broadcast would make it cheaper."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Query, Results
from tilewright.kernels.broadcast.shape import VECTOR_BYTES
from tilewright.models.broadcast import INSTRUCTIONS, instruction_price
from tilewright.models.doc_table import paragraph

_BLOCK_BYTES = 32
"""An aligned store starts at a multiple of this."""


def advice_section(
    query: Query, results: Results, evaluate: Callable[[Mapping[str, Any]], Results]
) -> ExplanationSection:
    """Suggest the least padding of the last axis that is cheaper, up to one register's worth.

    `evaluate` costs the query with some of its values replaced.
    """
    src = query.value("src")
    dst = query.value("dst")
    element_bytes = query.value("element_bytes")
    buffer_bytes = query.chip.constants.get("ub_bytes", math.inf)

    def tile_bytes(*shapes: list[int]) -> int:
        return int(sum(map(math.prod, shapes)) * element_bytes)

    if tile_bytes(src, dst) > buffer_bytes:
        return _no_advice(
            f"There is no advice, because src and dst take {tile_bytes(src, dst):,} bytes and the "
            f"unified buffer holds {buffer_bytes:,}. Explain one tile of the tensor instead."
        )

    # The vendor gives an unaligned store no price of its own, so giving up alignment looks free.
    block = _BLOCK_BYTES // element_bytes
    step = block if dst[-1] % block == 0 else 1
    max_extent = dst[-1] + VECTOR_BYTES // element_bytes
    for extent in range(dst[-1] + step, max_extent + 1, step):
        shapes = {"src": [*src[:-1], extent] if src[-1] == dst[-1] else src}
        shapes["dst"] = [*dst[:-1], extent]
        if tile_bytes(*shapes.values()) > buffer_bytes:
            return _no_advice("Padding does not help while the tile fits the unified buffer.")
        padded = evaluate(shapes)
        if padded["status"] == "ok" and padded["cycles"] < results["cycles"]:
            advice = shapes | {
                "last_axis": extent,
                "branch": padded["branch"],
                "cycles": padded["cycles"],
                "cycles_saved": results["cycles"] - padded["cycles"],
                "bytes_added": tile_bytes(shapes["dst"]) - tile_bytes(dst),
                "src_bytes_added": tile_bytes(shapes["src"]) - tile_bytes(src),
                "unpriced": _added_free_instructions(query, results, padded),
            }
            return ExplanationSection(key="advice", data=advice, title="Advice", text=_text(advice))
    lengths = "aligned last axis" if step > 1 else "last axis"
    return _no_advice(f"Padding does not help: no {lengths} up to {max_extent:,} is cheaper.")


def _no_advice(reason: str) -> ExplanationSection:
    return ExplanationSection(key="advice", data=None, title="Advice", text=paragraph(reason))


def _added_free_instructions(query: Query, results: Results, padded: Results) -> list[str]:
    """Return the counters that padding raises, and whose instructions are counted as free."""
    return [
        counter
        for counter in INSTRUCTIONS
        if padded[counter] > results[counter]
        and instruction_price(query.chip, counter, query.dtype).throughput == 0
    ]


def _text(advice: Mapping[str, Any]) -> str:
    growth = f"{advice['bytes_added']:,} bytes to dst"
    if advice["src_bytes_added"]:
        growth += f" and {advice['src_bytes_added']:,} to src"
    text = (
        f"Pad the last axis to {advice['last_axis']:,}. The code path {advice['branch']} then "
        f"takes a predicted {advice['cycles']:,} cycles. That saves {advice['cycles_saved']:,} "
        f"cycles, and adds {growth}."
    )
    if advice["unpriced"]:
        text += (
            " The saving may be smaller or none, because that path issues more of these unpriced "
            f"instructions: {', '.join(advice['unpriced'])}."
        )
    return paragraph(text)
