"""A comparison's maps beside its reference: whole, on labelled pixels only, and enlarged."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from matplotlib.patches import Rectangle
from matplotlib.patheffects import withStroke

from bandwise.arrays import Array
from bandwise.data.legend import Legend
from bandwise.report.figures import figure, paint
from bandwise.report.study.cells import marked
from bandwise.report.study.drawing import (
    WIDTH,
    Drawing,
    class_legend,
    contrasting,
    even_columns,
    finish,
    legend_height,
    titled_axes,
)
from bandwise.report.study.results import Comparison

_TALLEST_PANEL = 3.4
"""Inches."""
_LEAST_SIDE = 400
"""A smaller image has its pixels repeated, or PDF viewers would blur one class into the next."""


class _Box(NamedTuple):
    """In a panel's pixels."""

    corner: tuple[float, float]
    width: float
    height: float


def _sheet(
    name: str, caption: str, images: list[tuple[str, Array]], legend: Legend, box: _Box | None
) -> Drawing:
    rows, width = images[0][1].shape[:2]
    aspect, repeats = rows / width, math.ceil(_LEAST_SIDE / max(rows, width))
    columns = even_columns(len(images), min(max(round(4.6 * math.sqrt(aspect)), 1), 7))
    panel_height = min(WIDTH / columns * aspect, _TALLEST_PANEL) + 0.2
    below = legend_height(legend)
    titles = [f"({chr(97 + n)}) " * (n < 26) + title for n, (title, _) in enumerate(images)]
    with figure(WIDTH, math.ceil(len(images) / columns) * panel_height + below) as drawn:
        panels = titled_axes(drawn, titles, columns, below)
        for axes, (_, image) in zip(panels, images, strict=True):
            axes.add_patch(Rectangle((0, 0), width, rows, color="#111111", linewidth=0, zorder=-1))
            enlarged = image.repeat(repeats, 0).repeat(repeats, 1)
            axes.imshow(enlarged, interpolation="none", extent=(0, width, rows, 0))
            if box:
                # White on black shows against any class's colour.
                edge = [withStroke(linewidth=2, foreground="black")]
                axes.add_patch(Rectangle(*box, fill=False, color="w", lw=0.9, path_effects=edge))
        class_legend(drawn, legend)
        return finish(drawn, name, caption)


def map_figures(comparison: Comparison) -> Iterator[Drawing]:
    if (panels := comparison.panels) is None:
        return
    legend, inset, step = contrasting(comparison.legend), panels.inset, panels.step
    maps = [(marked(row), row.map) for row in comparison.rows if row.map]
    run = f"The first run on {comparison.title}"
    ids = [
        ("Reference", panels.reference.whole),
        *panels.parts.items(),
        *((title, views.whole) for title, views in maps),
    ]
    whole = [("Composite", panels.composite), *((title, paint(own, legend)) for title, own in ids)]
    if not maps:
        yield _sheet("maps", f"{run}.", whole, legend, None)
        return
    corner = inset.column / step, inset.row / step
    box = _Box(corner, inset.columns / step, inset.rows / step)
    yield _sheet("maps", f"{run}. The box marks the enlarged part.", whole, legend, box)
    maps.insert(0, ("Reference", panels.reference))
    yield _sheet(
        "maps-labelled",
        f"{run}, at the labelled pixels only{', training pixels included' * bool(panels.parts)}.",
        [(title, paint(views.labelled, legend)) for title, views in maps],
        legend,
        None,
    )
    yield _sheet(
        "maps-enlarged",
        f"{run}, enlarged: {inset.rows} \N{MULTIPLICATION SIGN} {inset.columns} pixels from row "
        f"{inset.row + 1:,} and column {inset.column + 1:,}, where the reference is most varied.",
        [(title, paint(views.inset, legend)) for title, views in maps],
        legend,
        None,
    )
