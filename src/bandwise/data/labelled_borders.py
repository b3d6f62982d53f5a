"""A repeated spectrum at the edge is no fill if it is a class, such as a saturated background."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bandwise.arrays import Array, Integers
from bandwise.data.cube import Cube
from bandwise.data.screening import screen

_ONE_CLASS = 0.9
"""Labels of several classes on one spectrum have only strayed off the image."""
_MOST_LABELS = 1 << 16


def with_ground(cube: Cube, spectra: tuple[bytes, ...]) -> Cube:
    """The cube in which these stored spectra are data."""
    if not spectra:
        return cube
    known = (*cube.source.ground_spectra, *spectra)
    return replace(cube, source=replace(cube.source, ground_spectra=known))


def with_every_border(cube: Cube) -> Cube:
    return with_ground(cube, tuple(each.tobytes() for each in screen(cube.source).rule.borders))


def borders_where(cube: Cube, is_ground: Callable[[Array, Cube], bool]) -> tuple[bytes, ...]:
    """`is_ground` is given each border's stored spectrum, and the cube in which that is data."""
    borders = screen(cube.source).rule.borders
    return tuple(
        spectrum.tobytes()
        for spectrum in borders
        if is_ground(spectrum, with_ground(cube, (spectrum.tobytes(),)))
    )


def labelled_borders(
    cube: Cube, rows: Integers, columns: Integers, ids: Integers
) -> tuple[bytes, ...]:
    """The borders' spectra that these labels show to be a class."""
    if not screen(cube.source).rule.borders:
        return ()
    rows, columns, ids = (part[:: len(ids) // _MOST_LABELS + 1] for part in (rows, columns, ids))
    lost = ~cube.valid_at(rows, columns)

    def is_class(spectrum: Array, kept: Cube) -> bool:
        on_it = ids[lost][kept.valid_at(rows[lost], columns[lost])]
        if not len(on_it):
            return False
        classes, counts = np.unique(on_it, return_counts=True)
        # No ground is negative in every band, unless a class was drawn on it on purpose.
        meant = (spectrum > 0).any() or 2 * counts.max() > (ids == classes[counts.argmax()]).sum()
        return bool(meant and counts.max() >= _ONE_CLASS * len(on_it))

    return borders_where(cube, is_class) if lost.any() else ()
