"""PyPTO's alignment helpers, and generators of valid random programs: see docs/pypto.md."""

from typing import TYPE_CHECKING

from tilewright.values.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.generating.generators import Generated, KernelGenerator, OrchestratorGenerator
    from tilewright.pypto.alignment import (
        generate_aligned_shape,
        get_aligned_shapes,
        is_shape_aligned,
    )

__all__ = [
    "Generated",
    "KernelGenerator",
    "OrchestratorGenerator",
    "generate_aligned_shape",
    "get_aligned_shapes",
    "is_shape_aligned",
]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "generating.generators": "Generated KernelGenerator OrchestratorGenerator",
        "pypto.alignment": "generate_aligned_shape get_aligned_shapes is_shape_aligned",
    },
)
