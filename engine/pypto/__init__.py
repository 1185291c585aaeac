"""Generate random PyPTO programs, reduce a failing one, and test shapes for alignment.

PyPTO is a Python language for tile programs on Ascend chips. To check, run or cost a program, load
it with `tw.golden.load`. The modules of this package do that work in three stages:

1. `source` parses the file, and `project` those that it imports, without executing them.
   `bindings` lists what their names stand for.
2. `tracing` translates the entry function into a flat list of IR ops.
   - `statements`, `loops` and `launches` execute its control flow.
   - `expressions`, `names`, `scalars` and `python_values` evaluate its expressions.
   - `calls` has the table of operations, whose translations are in the `*_ops` modules. They use
     `windows` for views and valid boxes, and `builder` to emit ops.
   - `data` computes the scalars that the program reads from tensors, and `races` checks launches.
3. `runner` executes those ops, and `cost` predicts their cycles. For values alone, `batching` and
   `direct_access` first rewrite the ops for speed.
"""

from typing import TYPE_CHECKING

from tilewright.core.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.pypto.alignment import (
        generate_aligned_shape,
        get_aligned_shapes,
        is_shape_aligned,
    )
    from tilewright.pypto.generate.api import generate_cases
    from tilewright.pypto.generate.generators import (
        Generated,
        KernelGenerator,
        OrchestratorGenerator,
    )
    from tilewright.pypto.generate.reduction import Reduction, reduce

__all__ = [
    "Generated",
    "KernelGenerator",
    "OrchestratorGenerator",
    "Reduction",
    "generate_aligned_shape",
    "generate_cases",
    "get_aligned_shapes",
    "is_shape_aligned",
    "reduce",
]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "pypto.alignment": "generate_aligned_shape get_aligned_shapes is_shape_aligned",
        "pypto.generate.api": "generate_cases",
        "pypto.generate.generators": "Generated KernelGenerator OrchestratorGenerator",
        "pypto.generate.reduction": "Reduction reduce",
    },
)
