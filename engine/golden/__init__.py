"""What must a kernel output? Golden values, their tolerances, and comparing a dump with them."""

from typing import TYPE_CHECKING

from tilewright.values.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright.comparing.api import assert_matches, compare
    from tilewright.comparing.comparison import Comparison
    from tilewright.golden.loading import load
    from tilewright.golden.program import Program
    from tilewright.golden.result import Golden

__all__ = ["Comparison", "Golden", "Program", "assert_matches", "compare", "load"]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "comparing.api": "assert_matches compare",
        "comparing.comparison": "Comparison",
        "golden.loading": "load",
        "golden.program": "Program",
        "golden.result": "Golden",
    },
)
