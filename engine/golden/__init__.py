"""What must a kernel output? Golden values, their tolerances, and comparing a dump with them."""

from typing import TYPE_CHECKING

from tilewright.values.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.comparing.api import assert_matches, compare
    from tilewright.comparing.comparison import Comparison
    from tilewright.golden.loading import load
    from tilewright.golden.program import Program
    from tilewright.golden.result import Golden
    from tilewright.programs.diagnostics import ProgramFailure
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
        "comparing.api": "assert_matches compare",
        "comparing.comparison": "Comparison",
        "golden.loading": "load",
        "golden.program": "Program",
        "golden.result": "Golden",
        "programs.diagnostics": "ProgramFailure",
        "triton.bridge": "from_triton",
        "triton.libdevice": "register_extern",
    },
)
