"""One pass over the ground near labels, which keeps all that fitting needs in bounded tables."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.cube import Cube
from bandwise.data.grid import Window
from bandwise.data.labels import Labels
from bandwise.features.projection import Projection
from bandwise.features.smoothing import Edges, neighbour_distances
from bandwise.models.auto.views import LEADING, Ladder, View
from bandwise.models.neighbourhoods import neighbourhoods, project_window
from bandwise.progress import progress

GUIDE = 8
"""The components in which edges are sought."""
STEPS = ((-1, 0), (1, 0), (0, -1), (0, 1))
DRAWS = 20

_READ_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class Survey:
    """Features of the labelled pixels and of some around them, and their rows in those tables.

    A smoothed score is a weighted mean over the pixels around. Its mean over a few pixels, drawn
    with those weights, estimates it for any fold's expert without reading the cube again.
    """

    tables: dict[float, Floats]
    """By scale: every component at 0, and the leading ones at the others."""
    labelled: Integers
    around: Integers
    """(judges, pixels): the judge itself, its four neighbours, and `DRAWS` per score scale."""

    def features(self, view: View, rows: Integers) -> Floats:
        return np.hstack([self.tables[scale][rows] for scale in view.scales])


def edge_gain(cube: Cube, labels: Labels, guide: Projection) -> float:
    """The factor under which neighbours near the labels typically differ by 1."""
    distances = [np.zeros(0, np.float32)]
    for label in np.unique(np.linspace(0, len(labels) - 1, 12).astype(int)):
        pixel = Window(int(labels.rows[label]), int(labels.columns[label]), 1, 1)
        features, valid = project_window(cube, guide, pixel.grown(20).clipped(cube.grid.window))
        for values, mask in ((features, valid), (features.swapaxes(0, 1), valid.T)):
            distances.append(neighbour_distances(values)[mask[:, 1:] & mask[:, :-1]])
    pooled = np.concatenate(distances)
    # Resampling and simulation leave most neighbours equal; the mean is then the only measure.
    typical = max(np.median(pooled), pooled.mean() / 50) if pooled.any() else 1
    return float(typical**-0.5)


def _components_at(cube: Cube, project: Projection, rows: Integers, columns: Integers) -> Floats:
    """Of pixels in row-major order, holding few other spectra at a time."""
    left, parts, first = int(columns.min()), [], 0
    width = int(columns.max()) - left + 1
    while first < len(rows):
        top = int(rows[first])
        last = int(np.searchsorted(rows, top + max(_READ_VALUES // (width * cube.shape[2]), 1)))
        spectra, _ = cube.spectra(Window(top, left, int(rows[last - 1]) - top + 1, width))
        parts.append(project(spectra[rows[first:last] - top, columns[first:last] - left]))
        first = last
    return np.concatenate(parts)


def survey(
    cube: Cube,
    labels: Labels,
    judges: Integers,
    project: Projection,
    gain: float,
    ladder: Ladder,
    seed: int,
) -> Survey:
    """`judges` are the labels, by ascending position, at which held-out experts will be scored."""
    rng = np.random.default_rng(seed)
    feature_scales, score_scales, halo = ladder.feature_scales, ladder.score_scales[1:], ladder.halo
    leading = Projection(project.centre, project.weights[:, :LEADING])
    labelled = np.empty(len(labels), np.int64)
    around = np.empty((len(judges), 1 + len(STEPS) + DRAWS * len(score_scales)), np.int64)
    # Pages that are never written cost nothing, and joining parts would need the room twice.
    room = min(len(labels) + around.size, 9 * cube.grid.window.pixels)
    tables = {0.0: np.empty((room, project.features), np.float32)}
    tables |= {scale: np.empty((room, leading.features), np.float32) for scale in feature_scales}
    filled = 0
    with progress("Reading around labels", len(labels), "labels") as advance:
        for part in neighbourhoods(cube, leading, labels.rows, labels.columns, halo):
            edges = Edges.of(part.features[..., :GUIDE] * np.float32(gain), part.valid)
            outer = part.window.grown(halo)
            rows = labels.rows[part.members].astype(np.int64) - outer.row
            columns = labels.columns[part.members].astype(np.int64) - outer.column
            own = rows * outer.columns + columns
            judging = np.isin(part.members, judges)
            centres = own[judging, None]
            beside = centres + [down * outer.columns + across for down, across in STEPS]
            drawn = np.hstack(
                [centres, np.where(part.valid.ravel()[beside], beside, centres)]
                + [edges.draw(rows[judging], columns[judging], s, DRAWS, rng) for s in score_scales]
            )
            kept = np.union1d(own, drawn)
            labelled[part.members] = filled + np.searchsorted(kept, own)
            around[np.searchsorted(judges, part.members[judging])] = filled + np.searchsorted(
                kept, drawn
            )
            rows, columns = np.divmod(kept, outer.columns)
            places = slice(filled, filled + len(kept))
            tables[0][places] = _components_at(
                cube, project, rows + outer.row, columns + outer.column
            )
            for scale in feature_scales:
                tables[scale][places] = edges.smooth(part.features, scale)[rows, columns]
            filled += len(kept)
            advance(len(part.members))
    return Survey({scale: table[:filled] for scale, table in tables.items()}, labelled, around)
