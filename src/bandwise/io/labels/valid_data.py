"""Which labelled pixels lie where the image has data."""

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.grid import Grid
from bandwise.data.regions import piece_size, row_pieces

# Asking the cube takes some 40 bytes a label, so it is asked in pieces. They are few, because a
# block of the file that two of them share is read twice.
_PIECES = 8


def on_valid_data(image: Cube | Grid, rows: Integers, columns: Integers) -> Mask:
    """For pixels in row-major order. A grid has data everywhere."""
    valid = np.ones(len(rows), bool)
    if isinstance(image, Cube):
        size = max(len(rows) // _PIECES, piece_size(image.grid.columns))
        height = image.source.block_shape[0]
        for piece in row_pieces(rows, size, height if height * image.grid.columns <= size else 1):
            valid[piece] = image.valid_at(rows[piece], columns[piece])
    return valid
