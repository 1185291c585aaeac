"""The heat map of a dump's errors that `compare --plot` draws."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from tilewright.cases.golden import Golden
from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import InputError, missing_extra
from tilewright.datasets.single_file import TextFile
from tilewright.datasets.text import PathLike
from tilewright.golden.comparison.judging import GoldenDumpPair, judge_pair, read_pair
from tilewright.golden.comparison.rules import ComparisonRule, in_blocks
from tilewright.golden.comparison.samples import as_matrix
from tilewright.golden.comparison.statistics import error_ratios
from tilewright.golden.comparison.verdict import Comparison
from tilewright.kernels.arithmetic import cdiv

_SOFTWARE = "tilewright compare"
"""The text in a picture's metadata that marks it as one that `--overwrite` may replace."""
_MAX_PANELS = 8
_MAX_CELLS_PER_AXIS = 512
_PANEL_WIDTH_INCHES = 7
_PANEL_HEIGHT_INCHES = 4.5
# The ends of the colour scale. They put a ratio of 1, where an element starts to fail, at white.
_MIN_RATIO = 0.01
_MAX_RATIO = 100


def compare_and_plot(
    golden: Golden | PathLike, dump: Any, rule: ComparisonRule, out: str, overwrite: bool
) -> Comparison:
    """Compare a dump with a golden as `compare` does, and draw its errors in the PNG file `out`."""
    if not out.lower().endswith(".png"):
        raise InputError(f"--plot writes a .png file, not {out}")
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise missing_extra("--plot", "plot") from None
    file = TextFile(out, _SOFTWARE, overwrite)

    pair = read_pair(golden, dump)
    comparison = judge_pair(pair, rule)
    file.write(_draw_png(_ratios_by_output(pair, rule)))
    return comparison


def _ratios_by_output(pair: GoldenDumpPair, rule: ComparisonRule) -> dict[str, Array]:
    """Return the error ratios of each non-empty output, with its leading axes merged as rows."""
    matrices = {}
    for name in pair.outputs:
        dump = pair.dump[name]
        ratios = np.empty(dump.size, np.float32)
        for block in in_blocks(pair.expected(name), dump):
            with np.errstate(all="ignore"):
                verdicts = rule.judge(block.expected, block.dump)
                ratios[block.positions] = error_ratios(block.expected, block.dump, verdicts)
        if dump.size:
            matrices[name] = as_matrix(ratios.reshape(dump.shape))
    return matrices


def _draw_png(ratios: Mapping[str, Array]) -> bytes:
    """Return a picture with one panel for each of the outputs that have the highest ratios."""
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    names = sorted(ratios, key=lambda name: -ratios[name].max())[:_MAX_PANELS]
    height = _PANEL_HEIGHT_INCHES * max(len(names), 1)
    figure = Figure(figsize=(_PANEL_WIDTH_INCHES, height), layout="constrained")
    for number, name in enumerate(names, start=1):
        rows, columns = ratios[name].shape
        axes = figure.add_subplot(len(names), 1, number)
        image = axes.imshow(
            np.clip(_max_pool(ratios[name]), _MIN_RATIO, _MAX_RATIO),
            norm=LogNorm(_MIN_RATIO, _MAX_RATIO),
            cmap="RdBu_r",
            aspect="auto",
            interpolation="nearest",
            extent=(0, columns, rows, 0),
        )
        axes.set(title=name, xlabel="column", ylabel="row")
        figure.colorbar(image, label="error over tolerance (red fails)", extend="both")

    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": _SOFTWARE})
    return buffer.getvalue()


def _max_pool(matrix: Array) -> Array:
    """Shrink a matrix by keeping the largest value of each block, so that one bad element shows."""
    for axis, length in enumerate(matrix.shape):
        block_starts = np.arange(0, length, cdiv(length, _MAX_CELLS_PER_AXIS))
        matrix = np.maximum.reduceat(matrix, block_starts, axis)
    return matrix
