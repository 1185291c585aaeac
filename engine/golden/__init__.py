"""Compute what a kernel must output, and compare a device's output with it.

A *golden* holds a program's inputs, the outputs that it must produce, and a tolerance for each
element. A *dump* is the output that a device really produced. `load` reads a program,
`Program.golden` computes its golden, and `compare` judges a dump. `write_cases` and `compare_cases`
do the same for many sizes at once.
"""

from typing import TYPE_CHECKING

from tilewright.core.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.cases.golden import Golden
    from tilewright.cases.program import Program
    from tilewright.golden.batches import write_cases
    from tilewright.golden.comparison.api import assert_matches, compare
    from tilewright.golden.comparison.batches import compare_cases
    from tilewright.golden.comparison.verdict import Comparison
    from tilewright.golden.loading import load
    from tilewright.ir.diagnostics import ProgramFailure
    from tilewright.triton.bridge import from_triton
    from tilewright.triton.libdevice import register_extern

__all__ = [
    "Comparison",
    "Golden",
    "Program",
    "ProgramFailure",
    "assert_matches",
    "compare",
    "compare_cases",
    "from_triton",
    "load",
    "register_extern",
    "write_cases",
]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "golden.batches": "write_cases",
        "golden.comparison.api": "assert_matches compare",
        "golden.comparison.batches": "compare_cases",
        "golden.comparison.verdict": "Comparison",
        "golden.loading": "load",
        "cases.program": "Program",
        "cases.golden": "Golden",
        "ir.diagnostics": "ProgramFailure",
        "triton.bridge": "from_triton",
        "triton.libdevice": "register_extern",
    },
)
