"""A colour picture of a cube."""

import numpy as np

from bandwise.arrays import Array
from bandwise.data.cube import Cube
from bandwise.data.sampling import READ_VALUES, gather
from bandwise.data.screening import screen

_RED_GREEN_BLUE_NM = (640.0, 550.0, 470.0)
_NEAR_NM = 40.0
# Bands read besides the three shown, which tell dark ground from fill.
_WITNESSES = 3


def composite_bands(cube: Cube) -> list[int]:
    """The stored bands to show as red, green and blue: true colour if the cube covers it."""
    bands = screen(cube.source).live_bands
    if cube.wavelengths_nm:
        centres = np.array(cube.wavelengths_nm)[bands]
        distances = np.abs(centres[:, None] - _RED_GREEN_BLUE_NM)
        if distances.min(axis=0).max() <= _NEAR_NM:
            return [int(band) for band in bands[distances.argmin(axis=0)]]
        bands = bands[np.argsort(centres)]
    return [int(bands[round(share * (len(bands) - 1))]) for share in (0.75, 0.35, 0.1)]


def composite(cube: Cube, longest_side: int) -> tuple[Array, int]:
    """Every step-th pixel as uint8 (rows, columns, RGBA), clear where no data is, and the step."""
    step = -(-max(cube.grid.shape) // longest_side)
    rows, columns = (np.arange(0, length, step) for length in cube.grid.shape)
    shown, checked = composite_bands(cube), screen(cube.source).live_bands
    if cube.grid.window.pixels * cube.shape[2] > READ_VALUES:
        witnesses = checked[np.linspace(0, len(checked) - 1, _WITNESSES).astype(int)]
        checked = np.union1d(shown, witnesses)
    colours = np.zeros((len(rows), len(columns), 3), np.float32)
    valid = np.zeros(colours.shape[:2], bool)
    for down, across, stored, inside in gather(cube.source, rows, columns, checked.tolist()):
        top, left = down[0] // step, across[0] // step
        where = np.s_[top : top + len(down), left : left + len(across)]
        valid[where] = inside & screen(cube.source).rule(stored)
        colours[where][valid[where]] = stored[..., np.searchsorted(checked, shown)][valid[where]]
    picture = np.zeros((*valid.shape, 4), np.uint8)
    if valid.any():
        pixels = colours[valid]
        low, high = np.percentile(pixels, [2, 98], axis=0)
        stretched = np.clip((pixels - low) / np.where(high > low, high - low, 1), 0, 1)
        picture[valid] = np.column_stack([np.rint(255 * stretched), np.full(len(pixels), 255)])
    return picture, step
