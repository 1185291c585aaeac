"""Memory edges: which tensors move over which bus. No tensor is on two, so no byte counts twice."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tilewright.core.text_layout import table
from tilewright.cost.explain.explanation import ExplanationSection


class Edge(NamedTuple):
    step: str
    bandwidth_domain: str
    tensors: tuple[str, ...]
    scope: str
    output: str
    """The output that counts its bytes."""


SOFTMAX_EDGE = Edge("softmax", "lmem_bus", ("score", "probability"), "one core", "lmem_bytes")
PRODUCTS_EDGE = Edge("matrix products", "dram", ("Q", "K", "V", "output"), "chip", "dram_bytes")


def edge_section(edges: Sequence[Edge], results: Mapping[str, Any]) -> ExplanationSection:
    data = [
        {"step": e.step, "bandwidth_domain": e.bandwidth_domain, "tensors": list(e.tensors)}
        | {"scope": e.scope, "bytes": results[e.output]}
        for e in edges
    ]
    rows = [
        (e.step, e.bandwidth_domain, ", ".join(e.tensors), f"{results[e.output]:,}", e.scope)
        for e in edges
    ]
    text = table([("step", "bandwidth domain", "tensors", "bytes", "for"), *rows], [3], "  ")
    return ExplanationSection("memory_edges", data, "Memory edges", text)
