"""A study's figures: sweeps, t-SNE and training size here, and maps and radars beside."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from bandwise.assess.metrics import Accuracy
from bandwise.report.figures import figure
from bandwise.report.study.cells import mark_notes, marked
from bandwise.report.study.diagnostics import confusion_matrices, learning_curves
from bandwise.report.study.drawing import (
    COLOURS,
    CONTROL_STYLE,
    MARKERS,
    WIDTH,
    Drawing,
    class_legend,
    contrasting,
    even_columns,
    finish,
    hex_colour,
    legend_height,
    short,
    titled_axes,
)
from bandwise.report.study.maps import map_figures
from bandwise.report.study.radars import class_radar
from bandwise.report.study.results import CONTROL, Comparison, Row, mean_and_deviation
from bandwise.report.study.sweeps import best_setting, sweep_axes
from bandwise.report.study.titles import split_title


def _heat_map(comparison: Comparison, row: Row) -> Drawing:
    (down, sides), (across, heads) = sweep_axes(row)
    grids = {
        title: 100 * row.swept(measure).reshape(len(sides), len(heads))
        for title, measure in (("Validation", "validation_accuracy"), ("Test", "test_accuracy"))
    }
    top, left = np.unravel_index(grids["Validation"].argmax(), grids["Validation"].shape)
    with figure(WIDTH, min(0.34 * len(sides) + 1, 9)) as drawn:
        for axes, (title, grid) in zip(drawn.subplots(1, 2), grids.items(), strict=True):
            shades = (grid - grid.min()) / (np.ptp(grid) or 1)
            axes.imshow(
                shades, cmap="Blues", vmin=-0.1, vmax=1.1, aspect="auto", interpolation="none"
            )
            for (y, x), value in np.ndenumerate(grid if len(heads) <= 10 else grid[:0]):
                colour = "white" if shades[y, x] > 0.6 else "black"
                axes.text(x, y, f"{value:.1f}", ha="center", va="center", size=7.5, color=colour)
            corner = (float(left) - 0.5, float(top) - 0.5)
            axes.add_patch(
                Rectangle(corner, 1, 1, fill=False, color=COLOURS[4], linewidth=2, clip_on=False)
            )
            axes.set_xticks(
                range(len(heads)), heads, size=8, rotation=90 * (len("".join(heads)) > 36)
            )
            axes.set_yticks(range(len(sides)), sides, size=8)
            axes.set_xlabel(across, size=9)
            axes.set_ylabel(down, size=9)
            axes.set_title(f"{title} accuracy (%)", size=9)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        return finish(
            drawn,
            f"sweep-{row.name}",
            f"The sweep of {marked(row)} on {comparison.title}. The frame marks the best setting "
            f"by validation accuracy: {best_setting(row)}. Test accuracy plays no part.",
        )


def _tsne(comparison: Comparison) -> Iterator[Drawing]:
    embedded = [(marked(row), row.embedding) for row in comparison.rows if row.embedding]
    if not embedded:
        return
    legend, columns = contrasting(comparison.legend), even_columns(len(embedded), 4)
    below, side = legend_height(legend), min(WIDTH / columns, 3.4) + 0.2
    with figure(WIDTH, math.ceil(len(embedded) / columns) * side + below) as drawn:
        panels = titled_axes(drawn, [name for name, _ in embedded], columns, below)
        for axes, (_, (points, ids)) in zip(panels, embedded, strict=True):
            unit = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
            for entry in legend.only(ids):
                axes.plot(
                    *unit[ids == entry.id].T,
                    "o",
                    color=hex_colour(entry.colour),
                    markersize=1.2 * side,
                    markeredgecolor="#00000066",
                    markeredgewidth=0.25,
                )
            axes.add_patch(
                Rectangle((-0.04, -0.04), 1.08, 1.08, fill=False, color="#c3cad1", linewidth=0.6)
            )
            axes.set(aspect=1, xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))
        class_legend(drawn, legend)
        yield finish(
            drawn,
            "tsne",
            "t-SNE of the features that enter each network's last layer, for test pixels of the "
            f"first run on {comparison.title}.",
        )


def comparison_figures(comparison: Comparison) -> Iterator[Drawing]:
    swept = (_heat_map(comparison, row) for row in comparison.rows if row.sweep and row.finished)
    for drawing in chain(
        swept,
        map_figures(comparison),
        class_radar(comparison),
        confusion_matrices(comparison),
        learning_curves(comparison),
        _tsne(comparison),
    ):
        yield replace(drawing, caption=" ".join([drawing.caption, *mark_notes(comparison.rows)]))


def training_size(comparisons: list[Comparison]) -> Drawing:
    """Accuracy against the number of training pixels, over the splits of one scene."""
    sized = sorted(((int(c.counts["Train"].sum()), c) for c in comparisons), key=lambda p: p[0])
    sizes, ordered = [size for size, _ in sized], [comparison for _, comparison in sized]
    models = list(zip(*(comparison.rows for comparison in ordered), strict=True))
    with figure(WIDTH, max(3.4, 0.18 * len(models) + 0.6)) as drawn:
        axes = drawn.subplots()

        def curve(points: list[list[Accuracy]], **style: Any) -> Any:
            summaries = [mean_and_deviation(a.overall for a in point) for point in points]
            means, deviations = np.array([s or (None, None) for s in summaries], float).T
            return axes.errorbar(sizes, means, np.nan_to_num(deviations), capsize=2, **style)

        lines = [
            curve(
                [row.accuracies for row in rows],
                color=COLOURS[n % len(COLOURS)],
                marker=MARKERS[n % len(MARKERS)],
                markersize=4,
                linewidth=1.3,
            )
            for n, rows in enumerate(models)
        ]
        lines.append(curve([comparison.control for comparison in ordered], **CONTROL_STYLE))
        axes.set(xscale="log", xlabel="Training pixels", ylabel="Overall accuracy (%)")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes], size=9)
        axes.minorticks_off()
        axes.grid(color="#e4e8eb", linewidth=0.6)
        labels = [*(short(marked(*rows)) for rows in models), CONTROL]
        drawn.legend(lines, labels, loc="outside right center", fontsize=8)
        splits = "; ".join(split_title(comparison.split) for comparison in ordered)
        return finish(
            drawn,
            "training-size",
            f"Accuracy against training size on {ordered[0].scene_title} ({splits}). Bars span "
            "one standard deviation over runs.",
        )
