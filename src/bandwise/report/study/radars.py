"""Radar charts: over the classes of one comparison, and over the scenes of an experiment."""

import math
from collections.abc import Iterator
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from bandwise.arrays import Floats
from bandwise.assess.metrics import Accuracy
from bandwise.report.figures import figure
from bandwise.report.study.cells import mark_notes, marked
from bandwise.report.study.drawing import (
    COLOURS,
    CONTROL_STYLE,
    MARKERS,
    MOST_NAMED_CLASSES,
    WIDTH,
    Drawing,
    even_columns,
    finish,
    short,
    titled_axes,
)
from bandwise.report.study.results import CONTROL, Comparison, Section

_MODELS_PER_RADAR = 4
_RINGS = 5

Series = list[tuple[str, Floats]]
"""Names, each with a percentage for every spoke."""


def _web(axes: Axes, spokes: Floats, names: list[str], centre: float, size: float) -> None:
    rings = np.linspace(0, 1, _RINGS + 1)[1:]
    lines = [*(spokes * ring for ring in rings), *(np.array([(0, 0), end]) for end in spokes)]
    axes.add_collection(LineCollection(lines, colors="#d5dade", linewidths=0.5, zorder=0))
    for ring in rings[:-1]:
        level = centre + ring * (100 - centre)
        axes.text(0.015, ring, f"{level:g}", size=6, color="#777777", va="center")
    for (x, y), name in zip(spokes, names, strict=False):
        side = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        axes.text(1.05 * x, 1.09 * y, name, ha=side, va="center", size=size)


def _radars(
    name: str, caption: str, spoke_names: list[str], models: Series, control: Floats, centre: float
) -> Drawing:
    """A few models to a chart, each chart with the control. The rim is 100 %."""
    angles = np.linspace(0, 2 * np.pi, len(spoke_names) + 1)
    spokes = np.column_stack([np.sin(angles), np.cos(angles)])
    count = math.ceil(len(models) / _MODELS_PER_RADAR)
    reach = 1.2 if max(map(len, spoke_names)) < 5 else 2
    columns, alone = even_columns(count, 3 if reach < 2 else 2), count == 1

    def outline(values: Floats) -> Floats:
        radii = ((values - centre) / (100 - centre)).clip(0)
        corners: Floats = spokes.T * np.append(radii, radii[0])
        return corners

    height = 4.3 if alone else min(1.45 * WIDTH / columns / reach + 0.3, 4.3)
    with figure(WIDTH, math.ceil(count / columns) * height) as drawn:
        groups = np.array_split(np.arange(len(models)), count)
        for axes, group in zip(titled_axes(drawn, [""] * count, columns, 0), groups, strict=True):
            _web(axes, spokes, spoke_names, centre, 8 if alone else 7)
            lines = []
            for colour, marker, n in zip(COLOURS, MARKERS, group, strict=False):
                lines += axes.plot(
                    *outline(models[n][1]), color=colour, marker=marker, markersize=2.5, lw=1.2
                )
            lines += axes.plot(*outline(control), **CONTROL_STYLE)
            axes.set(aspect=1, xlim=(-reach, reach), ylim=(-1.5 if alone else -1.8, 1.15))
            axes.legend(
                lines,
                [*(short(models[n][0]) for n in group), CONTROL],
                loc="upper center",
                bbox_to_anchor=(0, -1.18),
                bbox_transform=axes.transData,
                ncols=3 if alone else 2,
                fontsize=7.5 if alone else 6.5,
                columnspacing=1,
            )
        return finish(drawn, name, caption)


def _mean(accuracies: list[Accuracy], measure: str) -> Floats:
    """In percent, over the runs in which it is defined; NaN if there is none."""
    values = np.ma.masked_invalid([getattr(accuracy, measure) for accuracy in accuracies])
    return 100 * np.ma.filled(values.mean(axis=0), np.nan) if accuracies else np.array(np.nan)


def class_radar(comparison: Comparison) -> Iterator[Drawing]:
    rows = [row for row in comparison.rows if row.finished]
    control = _mean(comparison.control, "producers")
    tested = np.flatnonzero(~np.isnan(control))
    if not rows or not 3 <= len(tested) <= MOST_NAMED_CLASSES:
        return
    named = len(rows) <= _MODELS_PER_RADAR
    classes = [comparison.legend.classes[position] for position in tested]
    caption = f"Mean producer's accuracy in %{'' if named else ', by class number'}"
    caption += f", on {comparison.title}."
    if any(np.isnan(own.producers[tested]).any() for row in rows for own in row.accuracies):
        caption += " A class's mean leaves out the runs that did not test it."
    yield _radars(
        "radar",
        caption,
        [short(entry.name) if named else str(entry.id) for entry in classes],
        [(marked(row), _mean(row.accuracies, "producers")[tested]) for row in rows],
        control[tested],
        centre=0,
    )


def _over_scenes(by_scene: list[list[Accuracy]]) -> Floats:
    """Each scene's overall accuracy, and then the means of AA and kappa over the scenes."""
    overall, average, kappa = (
        [_mean(accuracies, measure) for accuracies in by_scene]
        for measure in ("overall", "average", "kappa")
    )
    return np.array([*overall, np.mean(average), np.mean(kappa)])


def scene_radar(section: Section) -> Iterator[Drawing]:
    comparisons = section.comparisons
    scenes = {comparison.scene for comparison in comparisons}
    if len(scenes) < 2 or len(comparisons) > MOST_NAMED_CLASSES:
        return
    by_model = list(zip(*(comparison.rows for comparison in comparisons), strict=True))
    models = [
        (marked(*rows), _over_scenes([row.accuracies for row in rows]))
        for rows in by_model
        if any(row.finished for row in rows)
    ]
    if not models:
        return
    control = _over_scenes([comparison.control for comparison in comparisons])
    # Accuracies crowd the rim, so the centre is the multiple of 5 % below the models' lowest.
    lowest = np.nanmin([values for _, values in models])
    centre = float(np.clip(5 * np.ceil(lowest / 5) - 5, 0, 95))
    shared, places = section.places
    names = [fill(short(place, 60), 18) for place in places]
    caption = (
        f"Mean overall accuracy in % on each scene{f' ({shared})' * bool(shared)}, and AA and κ "
        f"averaged over them. The rim is 100, and the centre {centre:g} or less."
    )
    notes = mark_notes([row for rows in by_model for row in rows])
    spoke_names = [*names, "Mean AA", "Mean κ"]
    yield _radars("radar-scenes", " ".join([caption, *notes]), spoke_names, models, control, centre)
