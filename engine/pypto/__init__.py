"""PyPTO's alignment helpers, and generators of valid random programs: see docs/pypto.md."""

from typing import TYPE_CHECKING

from tilewright.core.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.pypto.alignment import (
        generate_aligned_shape,
        get_aligned_shapes,
        is_shape_aligned,
    )
    from tilewright.pypto.generate.generators import (
        Generated,
        KernelGenerator,
        OrchestratorGenerator,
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
        "pypto.generate.generators": "Generated KernelGenerator OrchestratorGenerator",
        "pypto.alignment": "generate_aligned_shape get_aligned_shapes is_shape_aligned",
    },
)
