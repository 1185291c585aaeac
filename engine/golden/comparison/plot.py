"""A picture of where the errors are."""

import io
from collections.abc import Mapping

import numpy as np

from tilewright.datasets.arrays import Array
from tilewright.datasets.errors import missing_extra

MARK = "tilewright compare"
_PIXELS, _MOST_PANELS = 512, 8


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        raise missing_extra("--plot", "plot") from None


def _pooled(ratios: Array) -> Array:
    """By the largest, so that one bad element still shows."""
    for axis, size in enumerate(ratios.shape):
        ratios = np.maximum.reduceat(ratios, np.arange(0, size, -(-size // _PIXELS)), axis)
    return ratios


def picture(excesses: Mapping[str, Array]) -> bytes:
    """A PNG, with a panel for each of the worst outputs. Leading axes are stacked as rows."""
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    drawn = sorted((n for n in excesses if excesses[n].size), key=lambda n: -excesses[n].max())
    drawn = drawn[:_MOST_PANELS]
    figure = Figure(figsize=(7, 4.5 * max(len(drawn), 1)), layout="constrained")
    for place, name in enumerate(drawn, start=1):
        ratios = excesses[name].reshape(-1, (1, *excesses[name].shape)[-1])
        axes, (rows, columns) = figure.add_subplot(len(drawn), 1, place), ratios.shape
        image = axes.imshow(
            np.clip(_pooled(ratios), 0.01, 100),
            norm=LogNorm(0.01, 100),
            cmap="RdBu_r",
            aspect="auto",
            interpolation="nearest",
            extent=(0, columns, rows, 0),
        )
        axes.set(title=name, xlabel="column", ylabel="row")
        figure.colorbar(image, label="error over tolerance (red fails)", extend="both")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, metadata={"Software": MARK})
    return buffer.getvalue()
