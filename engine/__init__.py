"""Cost models for tile-based accelerators, swept by the million into Parquet.

import tilewright as tw

tw.evaluate("softmax", {"batch": 1, "q": [100, 200], "k": 1000, "dtype": "bf16"})
tw.sweep("spec.yaml", "out/")
tw.scan("out/")
tw.best("matmul", {"m": 4096, "n": 4096, "k": 4096, "dtype": "bf16", "out_bytes": 2}, top=5)
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilewright.datasets.errors import InputError
    from tilewright.datasets.survey import scan
    from tilewright.designs.api import Design, design
    from tilewright.explanations.api import explain
    from tilewright.explanations.explanation import Explanation
    from tilewright.explanations.tree import Tree
    from tilewright.search.api import best
    from tilewright.sweeps.api import evaluate, sweep
    from tilewright.sweeps.summary import Summary

__version__ = "0.1.0"
__all__ = [
    "Design",
    "Explanation",
    "InputError",
    "Summary",
    "Tree",
    "best",
    "design",
    "evaluate",
    "explain",
    "scan",
    "sweep",
]

# numba, polars and pyarrow take most of a second to import, so each name loads on first use.
_HOMES = {
    "Design": "designs.api",
    "Explanation": "explanations.explanation",
    "InputError": "datasets.errors",
    "Summary": "sweeps.summary",
    "Tree": "explanations.tree",
    "best": "search.api",
    "design": "designs.api",
    "evaluate": "sweeps.api",
    "explain": "explanations.api",
    "scan": "datasets.survey",
    "sweep": "sweeps.api",
}


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module(f"{__name__}.models")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "models"]
