"""Features around some wanted pixels, with the edges along which anything there is smoothed."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import maximum_filter

from bandwise.arrays import Array, Floats, Mask
from bandwise.data.grid import Window
from bandwise.features.smoothing import Edges, reach
from bandwise.models.auto.tuning import GUIDE

NEIGHBOURS = ((-1, 0), (1, 0), (0, -1), (0, 1))


class Layer(NamedTuple):
    """An image of part of a cube."""

    window: Window
    values: Array

    def over(self, window: Window) -> Array:
        return self.values[window.within(self.window).slices]


def within(wanted: Layer, margin: int, window: Window) -> Mask:
    """The pixels of a window, which holds the wanted ones, that lie within a margin of one."""
    marks: Mask = np.pad(wanted.values, wanted.window.margins(window))
    return maximum_filter(marks, 2 * margin + 1, mode="constant") if margin else marks


class Tile:
    def __init__(self, features: Layer, valid: Mask, wanted: Layer, edge_gain: float) -> None:
        """`valid` covers the same pixels as the features, whose first few are the guide."""
        self.features, self.valid, self.wanted = features, Layer(features.window, valid), wanted
        self.smoothed: dict[float, Layer] = {}
        """The leading features, by the scale at which they were smoothed."""
        self._edge_gain = np.float32(edge_gain)

    def around(self, margin: int) -> Window:
        """The wanted pixels' window and a margin, as far as there are features."""
        return self.wanted.window.grown(margin).clipped(self.features.window)

    def needed(self, margin: int) -> Mask:
        """Over `around(margin)`, the valid pixels within that margin of a wanted one."""
        window = self.around(margin)
        valid: Mask = self.valid.over(window)
        return valid if self.wanted.values.all() else valid & within(self.wanted, margin, window)

    def at_wanted(self, layer: Layer) -> Floats:
        return layer.over(self.wanted.window)[self.wanted.values]

    @cached_property
    def edges(self) -> Edges:
        return Edges.of(self.features.values[..., :GUIDE] * self._edge_gain, self.valid.values)

    def smooth(self, layer: Layer, scale: float, target: Window) -> Layer:
        """Over the target. The layer must go on for the scale's reach, or to the features' end."""
        source = target.grown(reach(scale)).clipped(self.features.window)
        edges = self.edges.cut(*source.within(self.features.window).slices)
        return Layer(target, edges.smooth(layer.over(source), scale, *target.within(source).slices))

    def with_stencil(self, scores: Layer, stencil: Floats) -> Layer:
        """Add a share of each neighbour's difference. One with no data makes no difference."""
        window, known = self.wanted.window, self.around(1)
        margins = known.margins(window.grown(1))
        padded = Layer(window.grown(1), np.pad(scores.over(known), [*margins, (0, 0)]))
        valid = Layer(window.grown(1), np.pad(self.valid.over(known), margins))
        total = scores.over(window).copy()
        for weight, (down, across) in zip(stencil.astype(np.float32), NEIGHBOURS, strict=True):
            beside = Window(window.row + down, window.column + across, window.rows, window.columns)
            steps = padded.over(beside) - scores.over(window)
            total += steps * (weight * valid.over(beside))[..., None]
        return Layer(window, total)
