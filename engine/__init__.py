"""Cost models and golden outputs for tile-based accelerators.

A cost model predicts what one configuration of a kernel costs on a chip. It can be evaluated on a
few cases, swept over millions of them into Parquet, or searched for the best tiling:

    import tilewright as tw

    tw.evaluate("softmax", {"batch": 1, "q": [100, 200], "k": 1000, "dtype": "bf16"})
    tw.sweep("spec.yaml", "out/")
    tw.scan("out/")
    tw.best("matmul", {"m": 4096, "n": 4096, "k": 4096, "dtype": "bf16", "out_bytes": 2}, top=5)

`tilewright.golden` computes the outputs that a kernel should give, and compares a device's with
them. Every public name is imported on first use, so importing the package itself is quick.
"""

from typing import TYPE_CHECKING

from tilewright.core.lazy import lazy_names

if TYPE_CHECKING:
    from tilewright import golden, models, numerics, pypto, tuners
    from tilewright.cost.api import evaluate, sweep
    from tilewright.cost.calibrate.api import Calibration, calibrate, score
    from tilewright.cost.calibrate.scoring import Score
    from tilewright.cost.cliffs.api import cliffs
    from tilewright.cost.dispatch.api import Dispatch, dispatch
    from tilewright.cost.explain.api import explain
    from tilewright.cost.explain.explanation import Explanation
    from tilewright.cost.explain.tree import Tree
    from tilewright.cost.report.api import report
    from tilewright.cost.search.api import best
    from tilewright.cost.sweep.summary import Summary
    from tilewright.cost.workloads.api import network
    from tilewright.datasets.errors import InputError
    from tilewright.datasets.survey import scan
    from tilewright.emulation.api import emulate_cuda
    from tilewright.emulation.summary import Emulation, SanitizerWarning
    from tilewright.matmul.design.api import Design, design

__version__ = "0.1.0"
__all__ = [
    "Calibration",
    "Design",
    "Dispatch",
    "Emulation",
    "Explanation",
    "InputError",
    "SanitizerWarning",
    "Score",
    "Summary",
    "Tree",
    "best",
    "calibrate",
    "cliffs",
    "design",
    "dispatch",
    "emulate_cuda",
    "evaluate",
    "explain",
    "golden",
    "models",
    "network",
    "numerics",
    "pypto",
    "report",
    "scan",
    "score",
    "sweep",
    "tuners",
]
__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "": "golden models numerics pypto tuners",
        "cost.api": "evaluate sweep",
        "cost.calibrate.api": "Calibration calibrate score",
        "cost.calibrate.scoring": "Score",
        "cost.cliffs.api": "cliffs",
        "cost.dispatch.api": "Dispatch dispatch",
        "cost.explain.api": "explain",
        "cost.explain.explanation": "Explanation",
        "cost.explain.tree": "Tree",
        "cost.report.api": "report",
        "cost.search.api": "best",
        "cost.sweep.summary": "Summary",
        "cost.workloads.api": "network",
        "datasets.errors": "InputError",
        "datasets.survey": "scan",
        "emulation.api": "emulate_cuda",
        "emulation.summary": "Emulation SanitizerWarning",
        "matmul.design.api": "Design design",
    },
)
