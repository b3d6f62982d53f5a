"""Where the next labels would help most.

The least sure pixel is often a lone mixed one, whose label teaches little. So each place is chosen
for how much unsure ground is like it, and unlike any label so far: uncertainty herding (Bae,
Oliveira and Sutherland, 2025, arXiv:2412.20644).
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from bandwise.app.features import Features
from bandwise.arrays import Floats, Integers
from bandwise.data.labels import Labels
from bandwise.data.scene import Scene

_CANDIDATES = 2500
_WHOLE_SCENE = 500_000
"""Pixels. In a larger scene the candidates lie in `_WINDOWS` squares, which bounds the reading."""
_WINDOWS, _SIDE = 24, 96
_KNOWN = 1500
"""The labels that candidates are compared with."""
_LIKE = 0.01
"""A label speaks for about this share of the candidates."""
_SHARPNESS = 2
"""The power of a narrow margin by which a candidate counts."""


def candidate_pixels(scene: Scene) -> tuple[Integers, Integers]:
    """Rows and columns of valid pixels from all over a scene."""
    rng = np.random.default_rng(0)
    if scene.valid_pixels <= _WHOLE_SCENE:
        return scene.random_pixels(_CANDIDATES, rng)
    tops, places = dict(zip(scene.cubes, scene.tops, strict=True)), []
    for cube, window in scene.spread_windows(_WINDOWS, _SIDE):
        drawn = rng.integers(window.pixels, size=_CANDIDATES // _WINDOWS)
        rows, columns = np.divmod(drawn, window.columns) + np.array([[window.row], [window.column]])
        places.append(np.stack([rows + tops[cube], columns])[:, cube.valid_at(rows, columns)])
    rows, columns = np.unique(np.hstack(places), axis=1)
    return rows, columns


@dataclass(frozen=True, eq=False)
class Guide:
    rows: Integers
    columns: Integers
    values: Floats
    """The candidates' features."""
    scales: Floats
    """Under which a distance of 1, in features and place, is where likeness ends."""
    likeness: Floats

    @classmethod
    def of(cls, features: Features, rows: Integers, columns: Integers) -> "Guide":
        values = features.at(rows, columns)
        # Features and place count alike.
        parts = values, np.column_stack([rows, columns])
        spreads = [np.sqrt(part.var(axis=0).sum()) or 1 for part in parts]
        scales = 1 / np.repeat(spreads, [part.shape[1] for part in parts])
        points = np.column_stack([values, rows, columns]) * scales
        distances = cdist(points, points)
        width = np.quantile(distances[::10], _LIKE) or 1
        likeness = np.exp(-np.square(distances / width)).astype(np.float32)
        return cls(rows, columns, values, scales / width, likeness)

    def next_places(
        self, features: Features, labels: Labels | None, probabilities: Floats | None, count: int
    ) -> list[int]:
        """Positions among the candidates, best first. With no model yet, all are equally unsure."""
        unsure, covered = np.ones(len(self.rows), np.float32), np.zeros(len(self.rows), np.float32)
        if probabilities is not None:
            second, best = np.sort(probabilities, axis=1)[:, -2:].T
            unsure = (1 - (best - second)) ** _SHARPNESS
        if labels is not None:
            known = labels.take(slice(None, None, len(labels) // _KNOWN + 1))
            theirs = features.at(known.rows, known.columns), known.rows, known.columns
            ours = np.column_stack([self.values, self.rows, self.columns])
            distances = cdist(ours * self.scales, np.column_stack(theirs) * self.scales)
            covered[:] = np.exp(-np.square(distances.min(axis=1)))
            covered[np.isin(self.rows * labels.grid.columns + self.columns, labels.flat)] = 1
        chosen: list[int] = []
        while len(chosen) < count:
            gains = np.maximum(self.likeness - covered, 0) @ unsure * (covered < 1)
            if gains.max(initial=0) <= 0:
                break
            chosen.append(int(gains.argmax()))
            covered = np.maximum(covered, self.likeness[chosen[-1]])
        return chosen
