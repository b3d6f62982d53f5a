"""Confusion matrices and learning curves."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bandwise.report.figures import figure
from bandwise.report.study.cells import marked
from bandwise.report.study.drawing import COLOURS, WIDTH, Drawing, even_columns, finish, short
from bandwise.report.study.results import Comparison, Row

_MATRICES_PER_FIGURE = 4
_MOST_CLASSES_WITH_FIGURES = 24
_MOST_CLASSES_NAMED = 40
_NAMES_WIDTH, _TITLE_HEIGHT, _AXIS_HEIGHT = 1.5, 0.25, 0.35
"""Inches."""
_CURVES = {
    "accuracy": ("Training accuracy", COLOURS[0]),
    "validation_accuracy": ("Validation accuracy", COLOURS[1]),
    "loss": ("Training loss (right axis)", "#777777"),
}


def _in_figures(rows: list[Row], most: int) -> Iterator[tuple[str, list[Row]]]:
    """The models of each figure, and what its name ends in."""
    for start in range(0, len(rows), size := even_columns(len(rows), most) if rows else 1):
        yield f"-{start // size + 1}" * (len(rows) > most), rows[start : start + size]


def _matrix(axes: Axes, row: Row, cell: float, *, named: bool) -> None:
    """Plain text on bare axes, since ticks take longer to draw than all the rest."""
    legend = row.accuracies[0].legend
    reference = np.sum([accuracy.reference for accuracy in row.accuracies], axis=0)
    counts = np.sum([accuracy.confusion for accuracy in row.accuracies], axis=0)
    shares = 100 * counts / np.where(reference, reference, np.nan)[:, None]
    axes.set_axis_off()
    axes.axhspan(-0.5, len(legend) - 0.5, color="#d9d9d9", linewidth=0, zorder=-1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    size = min(8, 34 * cell)
    for y, x in np.argwhere(shares >= 0.5) if len(legend) <= _MOST_CLASSES_WITH_FIGURES else ():
        colour = "white" if shares[y, x] > 55 else "black"
        axes.text(x, y, f"{shares[y, x]:.0f}", ha="center", va="center", size=size, color=colour)
    size, edge = min(7, 44 * cell), 0.5 + 0.04 / cell
    for n, entry in enumerate(legend if len(legend) <= _MOST_CLASSES_NAMED else ()):
        name = f"{short(entry.name, 20)}  {entry.id}" if named else str(entry.id)
        axes.text(-edge, n, name, ha="right", va="center", size=size)
        turn = 90 * (len(str(legend.ids[-1])) > 2)
        axes.text(
            n,
            len(legend) - 1 + edge,
            str(entry.id),
            ha="center",
            va="top",
            size=size,
            rotation=turn,
        )
    axes.set_title(short(marked(row), 45), size=8, pad=4, y=1)


def confusion_matrices(comparison: Comparison) -> Iterator[Drawing]:
    # A run that is known only from its line in results.csv has no matrix.
    known = [row for row in comparison.rows if row.finished and row.accuracies[0].reference.any()]
    for ending, rows in _in_figures(known, _MATRICES_PER_FIGURE):
        classes, columns = len(comparison.legend), min(len(rows), 2)
        across = (WIDTH - _NAMES_WIDTH) / columns
        side = min(across - 0.25, max(0.3 * classes, 1.5))
        down = _TITLE_HEIGHT + side + _AXIS_HEIGHT
        height = down * math.ceil(len(rows) / columns)
        with figure(WIDTH, height) as drawn:
            drawn.set_layout_engine("none")
            for n, row in enumerate(rows):
                left = _NAMES_WIDTH + n % columns * across + (across - 0.25 - side) / 2
                bottom = height - (n // columns + 1) * down + _AXIS_HEIGHT
                axes = drawn.add_axes((left / WIDTH, bottom / height, side / WIDTH, side / height))
                _matrix(axes, row, side / classes, named=n % columns == 0)
            yield finish(
                drawn,
                f"confusion{ending}",
                f"Confusion matrices on {comparison.title}, pooled over runs. A row is a reference "
                "class, and shows the % of its test pixels mapped as each class; it is grey if "
                "the class was not tested.",
            )


def _curves(axes: Axes, row: Row) -> None:
    histories = [run.histories[0] for run in row.finished]
    losses = axes.twinx()
    for key, (_, colour) in _CURVES.items():
        for n, history in enumerate(histories):
            values = np.array([epoch[key] for epoch in history], float)
            (losses if key == "loss" else axes).plot(
                [epoch["epoch"] for epoch in history],
                values * (1 if key == "loss" else 100),
                color=colour,
                linewidth=0.5 if n else 1.2,
                alpha=0.3 if n else 1,
                marker="." if len(history) == 1 else "",
            )
    axes.set_title(short(marked(row)), size=8, y=1)
    axes.set(ylim=(0, 102), yticks=(0, 50, 100))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    losses.set_ylim(bottom=0)
    losses.yaxis.set_major_locator(MaxNLocator(3))
    losses.spines["right"].set_visible(True)
    axes.tick_params(labelsize=7, length=2)
    losses.tick_params(labelsize=7, length=2, labelcolor=_CURVES["loss"][1])


def _curve_legend(drawn: Figure, rows: list[Row]) -> None:
    firsts = [run.histories[0][0] for row in rows for run in row.finished]
    drawn_curves = [
        Line2D([], [], color=colour, label=label)
        for key, (label, colour) in _CURVES.items()
        if any(epoch[key] is not None for epoch in firsts)
    ]
    drawn.legend(handles=drawn_curves, loc="lower center", ncols=3, fontsize=7.5)


def learning_curves(comparison: Comparison) -> Iterator[Drawing]:
    rows = [row for row in comparison.rows if row.finished and any(row.finished[0].histories)]
    for ending, own in _in_figures(rows, 12):
        columns = even_columns(len(own), 3)
        lines = math.ceil(len(own) / columns)
        height = 1.9 * lines + 0.35
        with figure(WIDTH, height) as drawn:
            drawn.set_layout_engine("none")
            for n, row in enumerate(own):
                left, bottom = n % columns / columns, 0.75 + 1.9 * (lines - 1 - n // columns)
                axes = drawn.add_axes(
                    (left + 0.07, bottom / height, 1 / columns - 0.12, 1.25 / height)
                )
                _curves(axes, row)
                axes.set_xlabel("Epoch", size=7.5, labelpad=2)
                axes.set_ylabel("Accuracy (%)" * (n % columns == 0), size=7.5, labelpad=1)
            _curve_legend(drawn, own)
            others = " Later runs are faint." * (len(comparison.control) > 1)
            yield finish(
                drawn,
                f"learning-curves{ending}",
                f"Learning curves on {comparison.title}, in each run's first fold.{others} "
                "Training figures are those of the batches as they were trained on.",
            )
