"""Describes *memory edges*, which say which tensors move over which bus.

No tensor is on two edges, so no byte is counted twice.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.core.text_layout import table
from tilewright.cost.explain.explanation import ExplanationSection
from tilewright.cost.explain.query import Results
from tilewright.models.doc_table import INDENT


class MemoryEdge(NamedTuple):
    """The tensors that one step of a kernel moves over one bus."""

    step: str
    bandwidth_domain: str
    """The bus whose bandwidth the tensors share."""
    tensors: tuple[str, ...]
    scope: str
    """Whether the bytes are counted for one core or for the chip."""
    output: str
    """The name of the output that counts the bytes."""


SOFTMAX_EDGE = MemoryEdge(
    step="softmax",
    bandwidth_domain="lmem_bus",
    tensors=("score", "probability"),
    scope="one core",
    output="lmem_bytes",
)
PRODUCTS_EDGE = MemoryEdge(
    step="matrix products",
    bandwidth_domain="dram",
    tensors=("Q", "K", "V", "output"),
    scope="chip",
    output="dram_bytes",
)


def edge_section(edges: Sequence[MemoryEdge], results: Results) -> ExplanationSection:
    """Return the section that lists the bytes on each edge."""
    data = []
    rows = [("step", "bus", "tensors", "bytes", "counted for")]
    for edge in edges:
        size = results[edge.output]
        data.append(
            {
                "step": edge.step,
                "bandwidth_domain": edge.bandwidth_domain,
                "tensors": list(edge.tensors),
                "scope": edge.scope,
                "bytes": size,
            }
        )
        tensors = ", ".join(edge.tensors)
        rows.append((edge.step, edge.bandwidth_domain, tensors, f"{size:,}", edge.scope))
    return ExplanationSection(
        key="memory_edges",
        data=data,
        title="Memory traffic",
        text=table(rows, right=[3], indent=INDENT),
        outputs=[edge.output for edge in edges],
    )
