"""A picture of labels over their cube, to check that they lie where they should."""

from pathlib import Path

import numpy as np

from bandwise.arrays import Array, Mask
from bandwise.data.composite import composite
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.files import atomic
from bandwise.report.figures import figure, paint

_SIDE = 1200
_LEGEND_CLASSES = 30
_OPACITY = 170
# Groups that would cover fewer of the picture's pixels than this get a marker.
_VISIBLE_PIXELS = 60


def write_preview(path: Path, cube: Cube, labels: Labels | None) -> None:
    from matplotlib.patches import Patch

    picture, step = composite(cube, _SIDE)
    rows, columns = picture.shape[:2]
    zoom = _SIDE / max(rows, columns)
    extent = (0.0, float(columns * step), float(rows * step), 0.0)
    width, height = (max(length * zoom / 150, 2.5) for length in (columns, rows))
    with figure(width + (0.7 if labels is None else 3.5), max(height + 0.7, 4)) as drawn:
        axes = drawn.subplots()
        axes.imshow(picture, extent=extent, interpolation="nearest")
        axes.set(xlabel="Column", ylabel="Row")
        if labels is not None:
            colours = paint(labels.ids, labels.legend)
            overlay = np.zeros_like(picture)
            overlay[labels.rows // step, labels.columns // step] = np.minimum(
                colours, np.array([255, 255, 255, _OPACITY], np.uint8)
            )
            axes.imshow(overlay, extent=extent, interpolation="nearest")
            _, first, sizes = np.unique(labels.groups, return_index=True, return_counts=True)
            small = first[sizes * (zoom / step) ** 2 < _VISIBLE_PIXELS]
            large = ~np.isin(labels.groups, labels.groups[small])
            inside = np.zeros((rows, columns), bool)
            inside[labels.rows[large] // step, labels.columns[large] // step] = True
            axes.imshow(_outlines(inside, max(int(zoom / 2), 1)), extent=extent)
            at = labels.columns[small] + 0.5, labels.rows[small] + 0.5
            axes.scatter(*at, s=24, c=colours[small] / 255, edgecolors="white", linewidths=0.6)
            shown = labels.legend.classes[:_LEGEND_CLASSES]
            drawn.legend(
                [Patch(color=f"#{bytes(entry.colour).hex()}") for entry in shown],
                [f"{entry.id}  {entry.name[:32]}" for entry in shown],
                loc="outside right upper",
                fontsize=min(10, 36 * drawn.get_figheight() / len(shown)),
            )
        with atomic(path) as scratch:
            drawn.savefig(scratch, format="png", dpi=150)


def _outlines(inside: Mask, zoom: int) -> Array:
    """A white and a black line around labels, whose natural colours may be those of the ground."""
    from scipy.ndimage import binary_dilation

    inside = inside.repeat(zoom, axis=0).repeat(zoom, axis=1)
    lines = np.zeros((*inside.shape, 4), np.uint8)
    for width, grey in ((2, 0), (1, 255)):
        lines[binary_dilation(inside, np.ones((3, 3)), width) & ~inside] = grey, grey, grey, 255
    return lines
