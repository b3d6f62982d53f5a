"""The features of the labelled pixels, and of some around them, in tables of bounded size."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.cube import Cube
from bandwise.data.training_set import TrainingSet
from bandwise.features.smoothing import reach
from bandwise.models.auto.scene_features import scene_features
from bandwise.models.auto.tile import NEIGHBOURS, Tile
from bandwise.models.auto.tuning import DRAWS, SMOOTHED_COMPONENTS
from bandwise.models.auto.views import Candidates, View
from bandwise.models.contract import FitOptions
from bandwise.progress import progress

_SIDE = 256


@dataclass(frozen=True, eq=False)
class PixelTable:
    """A smoothed score is a weighted mean over the pixels around.

    Its mean over a few pixels, drawn with those weights, estimates it for any fold's base model
    without reading the cube again.
    """

    columns: dict[float, Floats]
    """By scale: every component at 0, and the leading ones at the others."""
    labelled: Integers
    """Each label's row."""
    around: Integers
    """For each scored label, its own row, its four neighbours', and `DRAWS` per score scale."""

    def features(self, view: View, rows: Integers) -> Floats:
        return np.hstack([self.columns[scale][rows] for scale in view.scales])


def rows_per_scored_label(candidates: Candidates) -> int:
    return 1 + len(NEIGHBOURS) + DRAWS * (len(candidates.score_scales) - 1)


def read_table(
    data: TrainingSet, scored: Integers, candidates: Candidates, options: FitOptions
) -> PixelTable:
    """`scored` are the labels, by ascending position, that the inner folds will score."""
    labels, features, margins = data.labels, scene_features(data.scene), candidates.margins
    every_component = features.basis.projector()

    def read(cube: Cube, tile: Tile, members: Integers) -> tuple[Integers, Integers, list[Floats]]:
        window, rng = tile.features.window, np.random.default_rng([options.seed, members[0]])
        shape, box = (window.rows, window.columns), tile.wanted.window.within(window)
        rows, columns = np.argwhere(tile.wanted.values).T + np.array([[box.row], [box.column]])
        own = rows * window.columns + columns
        rows, columns = (places[np.isin(members, scored)] for places in (rows, columns))
        around = [rows * window.columns + columns]
        for down, across in NEIGHBOURS:
            beside = np.ravel_multi_index((rows + down, columns + across), shape, mode="clip")
            around.append(np.where(tile.valid.values.ravel()[beside], beside, around[0]))
        for scale in candidates.score_scales[1:] if len(rows) else ():
            around.append(tile.edges.draw(rows, columns, scale, DRAWS, rng))
        drawn = np.column_stack(around).reshape(len(rows), rows_per_scored_label(candidates))
        kept = np.union1d(own, drawn)
        rows, columns = np.divmod(kept, window.columns) + np.array([[window.row], [window.column]])
        parts = [every_component(cube.spectra_at(rows, columns)[0])]
        for layer in tile.smoothed.values():
            # The widest scales are known only at the labels, and are used nowhere else.
            at = layer.window
            down, across = (rows - at.row).clip(0, at.rows - 1), (columns - at.column)
            parts.append(layer.values[down, across.clip(0, at.columns - 1)])
        return np.searchsorted(kept, own), np.searchsorted(kept, drawn), parts

    labelled = np.empty(len(labels), np.int64)
    around = np.empty((len(scored), rows_per_scored_label(candidates)), np.int64)
    # Pages that are never written cost nothing, and joining parts would need the room twice.
    room, filled, bands = len(labels) + around.size, 0, len(features.basis.weights)
    table = {
        scale: np.empty((room, min(bands, SMOOTHED_COMPONENTS) if scale else bands), np.float32)
        for scale in margins
    }
    side = max(_SIDE, 3 * reach(max(margins)))
    pixels = labels.rows, labels.columns
    tiles = features.map_tiles(read, data.scene, pixels, margins, options.memory, side)
    with progress("Reading around labels", len(labels), "labels") as advance:
        for members, (own, drawn, parts) in tiles:
            labelled[members] = filled + own
            around[np.searchsorted(scored, members[np.isin(members, scored)])] = filled + drawn
            for column, part in zip(table.values(), parts, strict=True):
                column[filled : filled + len(part)] = part
            filled += len(parts[0])
            advance(len(members))
    return PixelTable(table, labelled, around)
