"""A random sample of the unlabelled pixels of maps, whose cost does not grow with them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.data.grid import Window
from bandwise.data.labels import Labels
from bandwise.data.regions import distinct

_SIDE = 128
_PIXELS = 8000
_TRIES = 16
"""Windows that are read in search of each one with unlabelled ground."""


class Sheet(NamedTuple):
    """One cube's map, and any training labels on the map's grid."""

    read: Callable[[Window], tuple[Array, Mask, Floats]]
    """A window's ids, its mapped pixels, and the confidence."""
    extent: Window
    labels: Labels | None


@dataclass(frozen=True, eq=False)
class MapSample:
    """Each array has an entry per pixel."""

    window_share: float
    """The share of the maps' windows that was read."""
    sheets: Integers
    windows: Integers
    rows: Integers
    columns: Integers
    ids: Integers
    confidence: Floats
    on_boundary: Mask
    """A neighbour is mapped as another class, so the pixel may be a mixture."""
    weights: Floats
    """The pixels of the map that each stands for."""


def sample_maps(sheets: Sequence[Sheet], windows: int, seed: int) -> MapSample | None:
    """From at most this many windows, or None if they hold no unlabelled ground."""
    rng = np.random.default_rng(seed)
    tiles = [(n, t) for n, own in enumerate(sheets) for t in own.extent.tiles(_SIDE, _SIDE)]
    each, tried = max(_PIXELS // min(len(tiles) or 1, windows), 1), 0
    parts: list[Sequence[Array]] = []
    for turn in rng.permutation(len(tiles))[: _TRIES * windows]:
        (number, window), tried = tiles[turn], tried + 1
        ids, mapped, confidence = sheets[number].read(window)
        wanted = mapped & ~_labelled(sheets[number], window)
        if not wanted.any():
            continue
        chosen = rng.permutation(np.flatnonzero(wanted))[:each]
        at = np.unravel_index(np.sort(chosen), wanted.shape)
        values = ids[at], confidence[at], _on_boundary(ids, mapped)[at], wanted.sum() / len(chosen)
        places = at[0] + window.row, at[1] + window.column
        parts.append(np.broadcast_arrays(number, len(parts), *places, *values))
        if len(parts) == windows:
            break
    if not parts:
        return None
    share = tried / len(tiles)
    sample = MapSample(share, *map(np.concatenate, zip(*parts, strict=True)))
    return replace(sample, weights=sample.weights / share)


def labels_on_boundaries(sheets: Sequence[Sheet], windows: int, seed: int) -> float:
    """The share of training labels that have a neighbour mapped as another class."""
    tiles = [(sheet, window) for sheet in sheets for window in _with_labels(sheet)]
    found = [np.empty(0, bool)]
    for turn in np.random.default_rng(seed).permutation(len(tiles))[:windows]:
        sheet, window = tiles[turn]
        found.append(_on_boundary(*sheet.read(window)[:2])[_labelled(sheet, window)])
    return float(np.concatenate(found).mean()) if tiles else 1.0


def _with_labels(sheet: Sheet) -> Iterator[Window]:
    if sheet.labels is not None:
        tiles = list(sheet.extent.tiles(_SIDE, _SIDE))
        yield from (tiles[cell] for cell in distinct(sheet.labels.cells(_SIDE)))


def _labelled(sheet: Sheet, window: Window) -> Mask:
    marks = np.zeros((window.rows, window.columns), bool)
    if (labels := sheet.labels) is not None:
        near = slice(*np.searchsorted(labels.rows, [window.row, window.row + window.rows]))
        rows, columns = labels.rows[near] - window.row, labels.columns[near] - window.column
        inside = (columns >= 0) & (columns < window.columns)
        marks[rows[inside], columns[inside]] = True
    return marks


def _on_boundary(ids: Array, mapped: Mask) -> Mask:
    ids = ids.astype(np.int64)
    highest = ndimage.maximum_filter(np.where(mapped, ids, ids.min()), 3)
    lowest = ndimage.minimum_filter(np.where(mapped, ids, ids.max()), 3)
    differ: Mask = highest != lowest
    return mapped & differ
