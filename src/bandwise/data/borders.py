"""Undeclared fill: one spectrum, repeated exactly along a scene's edge. No sensor measures that."""

from dataclasses import replace
from itertools import product

import numpy as np

from bandwise.arrays import Array, Integers, Mask
from bandwise.data.grid import Window
from bandwise.data.sampling import gather, spread
from bandwise.data.source import Source
from bandwise.data.validity import ValidityRule, equal_to

_FEWEST_BANDS = 3
_EDGE_SHARE = 0.04
"""Of the pixels along the edge, a fill holds at least this share."""
_PLACES_PER_SIDE = 16
"""Where the edge must be read apart from the sample."""
_VARIED_SPECTRA = 32
"""A scene with fewer was made up without noise, and repeating is no sign of a fill in it."""
_COMPARED_PIXELS = 4096


def _distinct(spectra: Array) -> tuple[Integers, Integers]:
    """One position for each distinct spectrum, and how often it comes."""
    rows = np.ascontiguousarray(spectra).view(f"V{spectra.shape[1] * spectra.itemsize}")
    _, first, counts = np.unique(rows.ravel(), return_index=True, return_counts=True)
    return first, counts


def _on_edge(source: Source, rows: Integers, columns: Integers) -> Mask:
    last_row, last_column = (length - 1 for length in source.shape[:2])
    return np.isin(rows, [0, last_row]) | np.isin(columns, [0, last_column])


def _read_edge(source: Source) -> Array:
    """Pixels from all along the edge or, where each would cost a whole tile, from the corners."""
    (height, width), count = source.shape[:2], _PLACES_PER_SIDE
    if min(source.block_shape) > 1:
        (height, width), count = source.block_shape, count // 4
    tops = {0, (source.shape[0] - 1) // height * height}
    lefts = {0, (source.shape[1] - 1) // width * width}
    whole, found = replace(source, areas=()), []
    for top, left in product(sorted(tops), sorted(lefts)):
        part = Window(top, left, height, width).clipped(source.window)
        rows, columns = (
            start + np.union1d([0, length - 1], spread(length, count, run=1))
            for start, length in ((top, part.rows), (left, part.columns))
        )
        for down, across, values, _ in gather(whole, rows, columns):
            found.append(values[_on_edge(source, down[:, None], across)])
    return np.concatenate(found)


def find_borders(
    source: Source, seen: Array, places: Integers | None, bands: Integers, rule: ValidityRule
) -> tuple[Array, ...]:
    """Stored spectra that fill part of the edge, given the valid pixels of a sample.

    `places` are those pixels' rows and columns, if the sample is the whole cube.
    """
    if len(bands) < _FEWEST_BANDS or min(source.shape[:2]) < 3:
        return ()
    if places is None:
        edge = _read_edge(source)
        fewest = max(_EDGE_SHARE * len(edge), 3)
        edge = edge[rule.on(bands)(edge[:, bands])]
    else:
        edge = seen[_on_edge(source, places[:, 0], places[:, 1])]
        fewest = max(_EDGE_SHARE * 2 * sum(source.shape[:2]), 5)
    first, counts = _distinct(edge[:, bands])
    spectra, counts = edge[first[counts >= fewest]], counts[counts >= fewest]
    if not len(spectra):
        return ()
    others = seen[:, bands]
    for spectrum in spectra:
        others = others[~equal_to(others, spectrum[bands])]
    _, repeats = _distinct(others[:_COMPARED_PIXELS])
    if not len(repeats):
        return ()
    varied = len(repeats) >= min(_VARIED_SPECTRA, max(repeats.sum() / 2, 4))
    # In an enlarged image every pixel repeats, in a square that may touch two sides.
    common = counts > 3 * np.sqrt(np.median(repeats)) if places is not None else True
    impossible = (spectra[:, bands] < 0).all(axis=1)
    return tuple(spectra[(varied & common) | impossible])
