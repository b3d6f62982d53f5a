"""Mish and its derivative from one exponential, for training."""

import numpy as np

from bandwise._kernels.activations import exp
from bandwise._kernels.buffers import address, check
from bandwise._kernels.registers import (
    LANES,
    ROWS,
    load,
    maximum,
    minimum,
    store,
)
from bandwise.arrays import Floats
from bandwise.parallel import compiled


@compiled("void(i8, i8, i8, i8)")
def _mish_and_slope(values: int, rows: int, out: int, slopes: int) -> None:
    """Of (rows, LANES) values."""
    for row in range(0, rows, ROWS):
        offset, count = row * LANES, rows - row
        x = load(values + offset, LANES, count)
        bounded = maximum(minimum(x, 20.0), -60.0)
        e = exp(bounded)
        n = e * (e + 2.0)
        inverse = 1.0 / (n + 2.0)
        slope = (n + bounded * 4.0 * e * (e + 1.0) * inverse) * inverse
        store(maximum(x, -60.0) * n * inverse, out + offset, LANES, count)
        store(slope, slopes + offset, LANES, count)


def mish_and_slope(values: Floats, out: Floats, slopes: Floats) -> None:
    """Fill `out` and `slopes`. All three are vectors of one length."""
    check("values", values, None)
    for result in out, slopes:
        check("results", result, len(values))
        if not result.flags.writeable:
            raise ValueError("The results must be writable.")
    rows, spare = divmod(len(values), LANES)
    _mish_and_slope(address(values), rows, address(out), address(slopes))
    if spare:
        last = np.zeros((3, LANES), np.float32)
        last[0, :spare] = values[-spare:]
        mish_and_slope(*last)
        out[-spare:], slopes[-spare:] = last[1:, :spare]
