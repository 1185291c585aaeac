"""Exports datasets to tuners, and prunes Triton's autotuner. See docs/guides/tuners.md."""

from typing import TYPE_CHECKING

from tilewright.core.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.tuners.exporting import export
    from tilewright.tuners.pruning import triton_pruner

__all__ = ["export", "triton_pruner"]
__getattr__, __dir__ = lazy_names(
    __name__, {"tuners.exporting": "export", "tuners.pruning": "triton_pruner"}
)
