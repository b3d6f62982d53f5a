"""What a study's figures share: a journal page's width, panels, legends and files."""

import io
import math
from dataclasses import dataclass, replace
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bandwise.data.legend import Colour, Legend, default_colour
from bandwise.quiet import ignoring_warnings

WIDTH = 7.2
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "osD^v"
CONTROL_STYLE: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1}
MOST_NAMED_CLASSES = 40
_MOST_IN_NATURAL_COLOURS = 6


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    files: dict[str, bytes]
    """By suffix: SVG for the page and for word processors, PDF for LaTeX."""


def finish(drawn: Figure, name: str, caption: str) -> Drawing:
    files = {}
    # Publishers refuse Matplotlib's default Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}), ignoring_warnings(UserWarning):
        for kind, date in (("svg", "Date"), ("pdf", "CreationDate")):
            buffer = io.BytesIO()
            drawn.savefig(buffer, format=kind, metadata={date: None})
            files[kind] = buffer.getvalue()
            drawn.set_layout_engine("none")
    return Drawing(name, caption, files)


def short(name: str, width: int = 30) -> str:
    return name if len(name) <= width else name[: width - 1] + "…"


def hex_colour(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def contrasting(legend: Legend) -> Legend:
    """Natural colours make like classes look alike, and so hide the very errors to be compared."""
    if len(legend) <= _MOST_IN_NATURAL_COLOURS or any(entry.own_colour for entry in legend):
        return legend
    return Legend(tuple(replace(c, colour=default_colour(n)) for n, c in enumerate(legend)))


def legend_height(legend: Legend) -> float:
    return 0.17 * math.ceil(len(legend) / 4) + 0.2 if len(legend) <= MOST_NAMED_CLASSES else 0


def class_legend(drawn: Figure, legend: Legend) -> None:
    if legend_height(legend):
        drawn.legend(
            [
                Patch(facecolor=hex_colour(c.colour), edgecolor="#00000055", linewidth=0.4)
                for c in legend
            ],
            [short(name) for name in legend.names],
            loc="lower center",
            ncols=4,
            fontsize=7,
            handlelength=1,
            columnspacing=1.4,
        )


def titled_axes(drawn: Figure, titles: list[str], columns: int, below: float) -> list[Axes]:
    """Titled axes without ticks. Placing them directly is far quicker than a layout engine."""
    drawn.set_layout_engine("none")
    height, rows = drawn.get_figheight(), math.ceil(len(titles) / columns)
    step = (height - below) / rows / height
    panels = []
    for n, title in enumerate(titles):
        left, top = n % columns / columns, 1 - n // columns * step
        title_height = 0.24 / height
        axes = drawn.add_axes((left + 0.006, top - step, 1 / columns - 0.012, step - title_height))
        axes.set_axis_off()
        title = short(title, 180 // columns)
        size = min(8, 900 / columns / max(len(title), 1))
        drawn.text(left + 0.5 / columns, top - 0.8 * title_height, title, ha="center", size=size)
        panels.append(axes)
    return panels


def even_columns(panels: int, most: int) -> int:
    """As few as fill the rows evenly."""
    return math.ceil(panels / math.ceil(panels / most))
