"""A convolution's weights, dealt into panels of `LANES` outputs.

A pixel's features are ordered by band, then by channel. So a panel reads one run of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bandwise._kernels.registers import LANES
from bandwise.arrays import Array, Integers


class Panel(NamedTuple):
    first: int
    """The first feature that it reads."""
    channels: Integers
    """Of its outputs."""
    weights: Array
    """(rows, columns, features read, LANES), zero where an output does not read a feature."""
    pattern: tuple[int, ...]
    """Panels of one pattern share their `weights`."""


def deal_panels(weight: Array, bands: int, band_starts: Sequence[int]) -> list[Panel]:
    """`weight` is (outputs, channels, band taps, rows, columns).

    Each output band reads from its place in `band_starts`, which may lie in the padding.
    """
    outputs, channels, band_taps, *sides = weight.shape
    features = np.arange(len(band_starts) * outputs)
    panels, shared = [], dict[tuple[int, ...], Array]()
    for first in features[::LANES]:
        band, own = np.divmod(features[first : first + LANES], outputs)
        origins = np.take(band_starts, band)
        low, high = np.clip([origins.min(), origins.max() + band_taps], 0, bands)
        pattern = (*own, *(origins - low), high - low)
        if pattern not in shared:
            weights = np.zeros((*sides, high - low, channels, LANES), weight.dtype)
            for lane, (output, origin) in enumerate(zip(own, origins, strict=True)):
                start, stop = max(origin, low), min(origin + band_taps, high)
                if start < stop:
                    taps = weight[output, :, start - origin : stop - origin].transpose(2, 3, 1, 0)
                    weights[:, :, start - low : stop - low, :, lane] = taps
            shared[pattern] = weights.reshape(*sides, (high - low) * channels, LANES)
        panels.append(Panel(low * channels, own, shared[pattern], pattern))
    return panels
