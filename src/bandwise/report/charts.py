"""A map as a Matplotlib figure."""

from typing import TYPE_CHECKING

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.legend import Legend
from bandwise.report.figures import figure, figure_bytes, paint

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def map_figure(ids: Integers, legend: Legend) -> "Figure":
    """The map with its legend, as a figure that a notebook shows."""
    from matplotlib.patches import Patch

    entries = legend.with_unknown if (ids == legend.unknown).any() else legend
    step = -(-max(ids.shape) // 2000)
    with figure(8, 5.5) as drawn:
        axes = drawn.add_subplot()
        axes.imshow(paint(ids[::step, ::step], legend), interpolation="nearest")
        axes.set_axis_off()
        axes.legend(
            [Patch(color=tuple(np.divide(entry.colour, 255))) for entry in entries],
            entries.names,
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            ncols=-(-len(entries) // 24),
        )
    # Without this, a notebook shows a figure only after pyplot has been used.
    drawn._repr_png_ = lambda: figure_bytes(drawn, "png")  # type: ignore[attr-defined]
    return drawn
