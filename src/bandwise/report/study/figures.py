"""A study's figures, at the width of a journal's page."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from bandwise.assess.metrics import Accuracy
from bandwise.data.legend import Colour, Legend
from bandwise.quiet import ignoring_warnings
from bandwise.report.figures import figure, paint
from bandwise.report.study.cells import mark_notes, marked
from bandwise.report.study.results import CONTROL, Comparison, Row, mean_and_deviation
from bandwise.report.study.sweeps import best_setting, sweep_axes

_WIDTH = 7.2
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "osD^v"
_CONTROL_STYLE: dict[str, Any] = {"color": "#555555", "linestyle": "--", "linewidth": 1}
_MODELS_PER_RADAR = 4
_MOST_NAMED_CLASSES = 40


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    files: dict[str, bytes]
    """By suffix: SVG for the page and for word processors, PDF for LaTeX."""


def _finish(drawn: Figure, name: str, caption: str) -> Drawing:
    files = {}
    # Publishers refuse Matplotlib's default Type 3 fonts.
    with rc_context({"pdf.fonttype": 42}), ignoring_warnings(UserWarning):
        for kind, date in (("svg", "Date"), ("pdf", "CreationDate")):
            buffer = io.BytesIO()
            drawn.savefig(buffer, format=kind, metadata={date: None})
            files[kind] = buffer.getvalue()
            drawn.set_layout_engine("none")
    return Drawing(name, caption, files)


def _short(name: str, width: int = 30) -> str:
    return name if len(name) <= width else name[: width - 1] + "…"


def _hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def _legend_height(legend: Legend) -> float:
    return 0.17 * math.ceil(len(legend) / 4) + 0.2 if len(legend) <= _MOST_NAMED_CLASSES else 0


def _class_legend(drawn: Figure, legend: Legend) -> None:
    if _legend_height(legend):
        drawn.legend(
            [Patch(facecolor=_hex(c.colour), edgecolor="#00000055", linewidth=0.4) for c in legend],
            [_short(name) for name in legend.names],
            loc="lower center",
            ncols=4,
            fontsize=7,
            handlelength=1,
            columnspacing=1.4,
        )


def _panels(drawn: Figure, titles: list[str], columns: int, below: float) -> list[Axes]:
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
        title = _short(title, 180 // columns)
        size = min(8, 900 / columns / max(len(title), 1))
        drawn.text(left + 0.5 / columns, top - 0.8 * title_height, title, ha="center", size=size)
        panels.append(axes)
    return panels


def _columns(panels: int, most: int) -> int:
    """As few as fill the rows evenly."""
    return math.ceil(panels / math.ceil(panels / most))


def _maps(comparison: Comparison) -> Iterator[Drawing]:
    if (panels := comparison.panels) is None:
        return
    legend = comparison.legend
    images = [
        ("Composite", panels.composite),
        ("Training pixels", paint(panels.train, legend)),
        ("Test pixels", paint(panels.test, legend)),
        *((marked(row), paint(row.map, legend)) for row in comparison.rows if row.map is not None),
    ]
    aspect = panels.train.shape[0] / panels.train.shape[1]
    columns = _columns(len(images), min(max(round(4.2 * math.sqrt(aspect)), 1), 7))
    panel_height = min(_WIDTH / columns * aspect, 4.5) + 0.2
    below = _legend_height(legend)
    with figure(_WIDTH, math.ceil(len(images) / columns) * panel_height + below) as drawn:
        titles = [
            f"({chr(97 + n)}) {title}" if n < 26 else title for n, (title, _) in enumerate(images)
        ]
        for axes, (_, image) in zip(_panels(drawn, titles, columns, below), images, strict=True):
            rows, width = image.shape[:2]
            axes.add_patch(
                Rectangle((-0.5, -0.5), width, rows, color="#111111", linewidth=0, zorder=-1)
            )
            axes.imshow(image, interpolation="none")
        _class_legend(drawn, legend)
        yield _finish(drawn, "maps", f"The first run on {comparison.title}.")


def _class_means(accuracies: list[Accuracy]) -> Any:
    """Mean producer's accuracy per class, NaN for a class that was never tested."""
    values = np.array([accuracy.producers for accuracy in accuracies])
    return np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)


def _radar(comparison: Comparison) -> Iterator[Drawing]:
    rows = [row for row in comparison.rows if row.finished]
    control = _class_means(comparison.control)
    tested = np.flatnonzero(~np.isnan(control))
    if not rows or not 3 <= len(tested) <= _MOST_NAMED_CLASSES:
        return
    angles = np.linspace(0, 2 * np.pi, len(tested) + 1)
    spokes, closed = np.column_stack([np.sin(angles), np.cos(angles)]), [*tested, tested[0]]
    count = math.ceil(len(rows) / _MODELS_PER_RADAR)
    columns, alone = _columns(count, 3), count == 1
    with figure(
        _WIDTH, math.ceil(count / columns) * (4.3 if alone else _WIDTH / columns + 0.8)
    ) as drawn:
        groups = np.array_split(np.arange(len(rows)), count)
        for axes, group in zip(_panels(drawn, [""] * count, columns, 0), groups, strict=True):
            web = [spokes * level for level in (0.2, 0.4, 0.6, 0.8, 1)]
            web += [np.array([(0, 0), spoke]) for spoke in spokes]
            axes.add_collection(LineCollection(web, colors="#d5dade", linewidths=0.5, zorder=0))
            for level in (20, 40, 60, 80) if alone else (40, 80):
                axes.text(0.015, level / 100, f"{level}", size=6, color="#777777", va="center")
            for (x, y), position in zip(spokes, tested, strict=False):
                entry = comparison.legend.classes[position]
                side = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
                text = _short(entry.name) if alone else str(entry.id)
                axes.text(1.05 * x, 1.09 * y, text, ha=side, va="center", size=8 if alone else 7)
            lines = []
            for colour, marker, n in zip(_COLOURS, _MARKERS, group, strict=False):
                outline = spokes * _class_means(rows[n].accuracies)[closed, None]
                lines += axes.plot(
                    *outline.T, color=colour, marker=marker, markersize=2.5, linewidth=1.2
                )
            lines += axes.plot(*(spokes * control[closed, None]).T, **_CONTROL_STYLE)
            axes.set(aspect=1, xlim=(-1.2, 1.2), ylim=(-1.4 if alone else -1.7, 1.15))
            labels = [*(_short(marked(rows[n])) for n in group), CONTROL]
            axes.legend(
                lines,
                labels,
                loc="upper center",
                bbox_to_anchor=(0, -1.18),
                bbox_transform=axes.transData,
                ncols=5 if alone else 2,
                fontsize=7.5 if alone else 6.5,
                columnspacing=1,
            )
        by = "" if alone else ", by class number"
        yield _finish(drawn, "radar", f"Mean producer's accuracy in %{by}, on {comparison.title}.")


def _heat_map(comparison: Comparison, row: Row) -> Drawing:
    (down, sides), (across, heads) = sweep_axes(row)
    grids = {
        title: 100 * row.swept(measure).reshape(len(sides), len(heads))
        for title, measure in (("Validation", "validation_accuracy"), ("Test", "test_accuracy"))
    }
    top, left = np.unravel_index(grids["Validation"].argmax(), grids["Validation"].shape)
    with figure(_WIDTH, min(0.34 * len(sides) + 1, 9)) as drawn:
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
                Rectangle(corner, 1, 1, fill=False, color=_COLOURS[4], linewidth=2, clip_on=False)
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
        return _finish(
            drawn,
            f"sweep-{row.name}",
            f"The sweep of {marked(row)} on {comparison.title}. The frame marks the best setting "
            f"by validation accuracy: {best_setting(row)}. Test accuracy plays no part.",
        )


def _tsne(comparison: Comparison) -> Iterator[Drawing]:
    embedded = [(marked(row), row.embedding) for row in comparison.rows if row.embedding]
    if not embedded:
        return
    legend, columns = comparison.legend, _columns(len(embedded), 4)
    below, side = _legend_height(legend), min(_WIDTH / columns, 3.4) + 0.2
    with figure(_WIDTH, math.ceil(len(embedded) / columns) * side + below) as drawn:
        panels = _panels(drawn, [name for name, _ in embedded], columns, below)
        for axes, (_, (points, ids)) in zip(panels, embedded, strict=True):
            unit = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
            for entry in legend.only(ids):
                axes.plot(
                    *unit[ids == entry.id].T,
                    "o",
                    color=_hex(entry.colour),
                    markersize=1.2 * side,
                    markeredgecolor="#00000066",
                    markeredgewidth=0.25,
                )
            axes.add_patch(
                Rectangle((-0.04, -0.04), 1.08, 1.08, fill=False, color="#c3cad1", linewidth=0.6)
            )
            axes.set(aspect=1, xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))
        _class_legend(drawn, legend)
        yield _finish(
            drawn,
            "tsne",
            "t-SNE of the features that enter each network's last layer, for test pixels of the "
            f"first run on {comparison.title}.",
        )


def comparison_figures(comparison: Comparison) -> Iterator[Drawing]:
    swept = (_heat_map(comparison, row) for row in comparison.rows if row.sweep and row.finished)
    for drawing in chain(swept, _maps(comparison), _radar(comparison), _tsne(comparison)):
        yield replace(drawing, caption=" ".join([drawing.caption, *mark_notes(comparison.rows)]))


def training_size(comparisons: list[Comparison]) -> Drawing:
    """Accuracy against the number of training pixels, over the splits of one scene."""
    sized = sorted(((int(c.counts["Train"].sum()), c) for c in comparisons), key=lambda p: p[0])
    sizes, ordered = [size for size, _ in sized], [comparison for _, comparison in sized]
    models = list(zip(*(comparison.rows for comparison in ordered), strict=True))
    with figure(_WIDTH, max(3.4, 0.18 * len(models) + 0.6)) as drawn:
        axes = drawn.subplots()

        def curve(points: list[list[Accuracy]], **style: Any) -> Any:
            summaries = [mean_and_deviation(a.overall for a in point) for point in points]
            means, deviations = np.array([s or (None, None) for s in summaries], float).T
            return axes.errorbar(sizes, means, np.nan_to_num(deviations), capsize=2, **style)

        lines = [
            curve(
                [row.accuracies for row in rows],
                color=_COLOURS[n % len(_COLOURS)],
                marker=_MARKERS[n % len(_MARKERS)],
                markersize=4,
                linewidth=1.3,
            )
            for n, rows in enumerate(models)
        ]
        lines.append(curve([comparison.control for comparison in ordered], **_CONTROL_STYLE))
        axes.set(xscale="log", xlabel="Training pixels", ylabel="Overall accuracy (%)")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes], size=9)
        axes.minorticks_off()
        axes.grid(color="#e4e8eb", linewidth=0.6)
        labels = [*(_short(marked(*rows)) for rows in models), CONTROL]
        drawn.legend(lines, labels, loc="outside right center", fontsize=8)
        splits = ", ".join(comparison.split for comparison in ordered)
        return _finish(
            drawn,
            "training-size",
            f"Accuracy against training size on {ordered[0].scene} ({splits}). Bars span one "
            "standard deviation over runs.",
        )
