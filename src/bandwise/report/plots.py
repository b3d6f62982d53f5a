"""Small charts as numbers, which a template draws. Their text keeps its size on a narrow screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bandwise.arrays import Floats
from bandwise.data.bands import BandSet
from bandwise.data.colours import Colour
from bandwise.data.legend import Legend

_ACCENT, _SECOND, _FAINT = (22, 98, 140), (230, 140, 20), (170, 180, 190)


class Tick(NamedTuple):
    at: float
    """A share of the axis."""
    label: str


def round_number(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * 0.999)


def ticks(start: float, end: float, count: float) -> list[Tick]:
    """About this many round numbers between two ends, and never many more."""
    step = round_number(abs(end - start) / count / 1.3)
    low, high = sorted((start / step, end / step))
    places = max(-math.floor(math.log10(step) + 1e-9), 0)
    values = (step * number for number in range(math.ceil(low), math.floor(high + 1e-9) + 1))
    return [Tick((value - start) / (end - start), f"{value:,.{places}f}") for value in values]


@dataclass
class Plot:
    """Its marks are in shares of the width, and of the height from the top."""

    title: str
    x_label: str
    y_label: str
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    lines: list[tuple[str, Colour]] = field(default_factory=list)
    """SVG paths on a square of side 1,000."""
    bars: list[tuple[float, float, float]] = field(default_factory=list)
    """Left, right and top."""
    dots: list[tuple[float, float, float]] = field(default_factory=list)
    """With their diameters in CSS pixels."""

    @property
    def x_ticks(self) -> list[Tick]:
        return [Tick(at, label.replace(",", "")) for at, label in ticks(*self.x_range, 6)]

    @property
    def y_ticks(self) -> list[Tick]:
        return ticks(*self.y_range[::-1], 4)

    def place(self, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        (left, right), (bottom, top) = self.x_range, self.y_range
        return (np.asarray(x) - left) / (right - left), (top - np.asarray(y)) / (top - bottom)

    def line(self, x: ArrayLike, y: ArrayLike, colour: Colour, gap: float = np.inf) -> None:
        """The line is broken where x leaps by more than `gap`."""
        moves = np.append(True, np.diff(x) > gap)
        points = zip(moves, *self.place(x, y), strict=True)
        path = "".join(f"{'LM'[int(move)]}{1000 * a:.0f} {1000 * b:.0f}" for move, a, b in points)
        self.lines.append((path, colour))

    def bar(self, left: float, right: float, height: float) -> None:
        across, down = self.place([left, right], height)
        self.bars.append((across[0], across[1], float(down)))


def _span(values: ArrayLike, margin: float = 0) -> tuple[float, float]:
    low, high = float(np.min(values)), float(np.max(values))
    room = (high - low) * margin if high > low else abs(low) / 10 or 1
    return low - room, high + room


def _by_wavelength(
    title: str, y_label: str, bands: BandSet, y_range: tuple[float, float]
) -> tuple[Plot, Floats, float]:
    """An empty plot, each used band's place on it, and the usual step between those."""
    places = np.array(bands.used_wavelengths_nm or np.add(bands.used, 1), float)
    step = float(np.median(np.diff(np.sort(places)))) if len(places) > 1 else 1
    x_label = "Wavelength (nm)" if bands.wavelengths_nm else "Band"
    x_range = _span([places.min() - step, places.max() + step])
    return Plot(title, x_label, y_label, x_range, y_range), places, step


def _spectrum(plot: Plot, places: Floats, step: float, values: Floats, colour: Colour) -> None:
    order = np.argsort(places)
    plot.line(places[order], values[order], colour, 3 * step if len(places) > 20 else np.inf)


def spectra_plot(means: Floats, legend: Legend, bands: BandSet) -> Plot:
    title = "Mean spectrum of each class"
    plot, places, step = _by_wavelength(title, "Value", bands, _span(means, 0.04))
    for entry, mean in zip(legend, means, strict=True):
        darker = min(1, 560 / (sum(entry.colour) + 1))  # Pale colours would vanish on white.
        red, green, blue = (round(part * darker) for part in entry.colour)
        _spectrum(plot, places, step, mean, (red, green, blue))
    return plot


def importance_plot(ranges: Sequence[dict[str, Any]], mean: Floats, bands: BandSet) -> Plot:
    """Bars, behind which a typical spectrum shows where they lie."""
    top = 108 * max(row["importance"] for row in ranges)
    plot, places, step = _by_wavelength("Importance of each band", "Reliance (%)", bands, (0, top))
    low, high = _span(mean, 0.05)
    _spectrum(plot, places, step, (mean - low) / (high - low) * top, _FAINT)
    for row in ranges:
        first, last = sorted(row["wavelengths_nm"] or row["bands"])
        plot.bar(first - step / 2, last + step / 2, 100 * row["importance"])
    return plot


def reliability_plot(bins: dict[str, list[float]]) -> Plot:
    plot = Plot("Reliability plot", "Confidence", "Share of pixels right", (0, 1), (0, 1))
    plot.line([0, 1], [0, 1], _FAINT)
    plot.line(bins["confidence"], bins["accuracy"], _ACCENT)
    sizes = np.sqrt(25 + 600 * np.divide(bins["count"], sum(bins["count"])))
    plot.dots += zip(*plot.place(bins["confidence"], bins["accuracy"]), sizes, strict=True)
    return plot


def training_plots(history: list[dict[str, Any]]) -> list[Plot]:
    epochs, losses = ([row[key] for row in history] for key in ("epoch", "loss"))
    loss = Plot("Training curves", "Epoch", "Training loss", _span(epochs), _span([0, *losses]))
    loss.line(epochs, losses, _ACCENT)
    accuracy = Plot("Accuracy in training", "Epoch", "Accuracy", _span(epochs), (0, 1))
    for key, colour in (("accuracy", _ACCENT), ("validation_accuracy", _SECOND)):
        if all(row.get(key) is not None for row in history):
            accuracy.line(epochs, [row[key] for row in history], colour)
    return [loss, accuracy]


def histogram(title: str, x_label: str, y_label: str, shares: Sequence[float]) -> Plot:
    """Of shares from 0 to 1, shown in per cent."""
    counts, edges = np.histogram(np.multiply(shares, 100), 20, (0, 100))
    plot = Plot(title, x_label, y_label, (0, 100), (0, max(1.08 * counts.max(), 5)))
    for count, left, right in zip(counts, edges, edges[1:], strict=False):
        plot.bar(left, right, count)
    return plot
