"""The charts of one classification."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.bands import BandSet
from bandwise.data.legend import Legend
from bandwise.report.figures import ACCENT, figure, figure_bytes, figure_uri, paint

if TYPE_CHECKING:
    from matplotlib.axes import Axes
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


def _by_wavelength(axes: "Axes", bands: BandSet, values: Floats, **style: Any) -> None:
    """A line over the used bands, broken where bands are missing."""
    places = np.array(bands.used_wavelengths_nm or np.add(bands.used, 1), float)
    order = np.argsort(places)
    steps = np.diff(places[order])
    breaks = np.flatnonzero(steps > (3 * np.median(steps) if len(steps) > 20 else np.inf)) + 1
    axes.plot(*(np.insert(a[order], breaks, np.nan) for a in (places, values)), **style)
    axes.set_xlabel("Wavelength (nm)" if bands.wavelengths_nm else "Band")


def spectra_chart(means: Floats, legend: Legend, bands: BandSet) -> str:
    with figure(10, 3.6) as drawn:
        axes = drawn.add_subplot()
        for entry, mean in zip(legend, means, strict=True):
            # Pale colours would vanish on white.
            colour = np.divide(entry.colour, max(255, sum(entry.colour) / 2.3))
            _by_wavelength(axes, bands, mean, color=colour, linewidth=1.3)
        axes.set_ylabel("Mean value")
        return figure_uri(drawn)


def importance_chart(importance: list[float], bands: BandSet) -> str:
    with figure(10, 2.2) as drawn:
        axes = drawn.add_subplot()
        _by_wavelength(axes, bands, np.array(importance, float), color=ACCENT)
        axes.set_ylabel("Importance")
        axes.set_ylim(bottom=0)
        return figure_uri(drawn)


def reliability_chart(bins: dict[str, list[float]]) -> str:
    with figure(4.4, 4.1) as drawn:
        axes = drawn.add_subplot()
        axes.plot([0, 1], [0, 1], "--", color="#9aa5ae", linewidth=1)
        axes.plot(bins["confidence"], bins["accuracy"], color=ACCENT, linewidth=1)
        sizes = 12 + 400 * np.divide(bins["count"], sum(bins["count"]))
        axes.scatter(bins["confidence"], bins["accuracy"], sizes, ACCENT, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="Confidence", ylabel="Share of pixels correct")
        return figure_uri(drawn)


def training_chart(history: list[dict[str, Any]]) -> str:
    epochs = [row["epoch"] for row in history]
    style: dict[str, Any] = {"marker": "." if len(history) < 20 else None}
    with figure(10, 3) as drawn:
        loss, accuracy = drawn.subplots(1, 2)
        loss.plot(epochs, [row["loss"] for row in history], color=ACCENT, **style)
        loss.set(xlabel="Epoch", ylabel="Training loss")
        for key, name in (("accuracy", "training"), ("validation_accuracy", "validation")):
            if history[-1].get(key) is not None:
                accuracy.plot(epochs, [row[key] for row in history], label=name, **style)
        accuracy.set(xlabel="Epoch", ylabel="Accuracy")
        accuracy.legend()
        return figure_uri(drawn)
