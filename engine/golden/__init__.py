"""What must a kernel output? Golden values, their tolerances, and comparing a dump with them."""

from typing import TYPE_CHECKING

from tilewright.core.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.cases.golden import Golden
    from tilewright.cases.program import Program
    from tilewright.golden.comparison.api import assert_matches, compare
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
    "from_triton",
    "load",
    "register_extern",
]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "golden.comparison.api": "assert_matches compare",
        "golden.comparison.verdict": "Comparison",
        "golden.loading": "load",
        "cases.program": "Program",
        "cases.golden": "Golden",
        "ir.diagnostics": "ProgramFailure",
        "triton.bridge": "from_triton",
        "triton.libdevice": "register_extern",
    },
)
