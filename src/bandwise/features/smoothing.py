"""Edge-aware smoothing: the box form of the domain transform (Gastal and Oliveira, 2011).

A step between neighbours costs more the more their spectra differ. A pass averages, along each
line, the pixels whose summed cost from the centre is within a radius. Costs are integers and each
pass has a longest reach, so a pixel's result does not depend on where its tile starts.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.parallel import chunks, compiled, thread_map

_ROUNDS = 4
_STEP = 16
"""The cost of a step between equal spectra."""
_CONTRAST = 3
"""The further cost, in such steps, of a typical difference between neighbours."""
_BARRIER = 1 << 20
_ALL = slice(None)
_VALUES = 1 << 19
"""In one thread's share of a pass."""


def _rounds(scale: float) -> list[tuple[int, int]]:
    """Each round's radius in cost and longest reach in pixels. The radii halve."""
    radii = (3 * scale * 2**level / math.sqrt(4**_ROUNDS - 1) for level in range(_ROUNDS)[::-1])
    return [(int(radius * _STEP), max(int(radius / 2.5), 1)) for radius in radii if radius >= 1]


def reach(scale: float) -> int:
    """The halo, in pixels, of smoothing at a scale."""
    return sum(limit for _, limit in _rounds(scale))


@compiled()
def _windows(positions: Array, radius: int, limit: int, back: Array, ahead: Array) -> None:
    """How many pixels before and after each pixel of a line lie within the radius."""
    # Counting at each distance vectorises, where two moving pointers would mispredict branches.
    # Sums of costs may wrap round, since only their differences are used.
    back[:] = 0
    ahead[:] = 0
    for distance in range(1, min(limit + 1, len(positions))):
        later, counts, found = positions[distance:], back[distance:], 0
        for at in range(len(later)):
            within = np.int32(np.int32(later[at] - positions[at]) <= np.int32(radius))
            ahead[at] += within
            counts[at] += within
            found |= int(within)
        if not found:
            break


@compiled()
def _box(
    values: Array, positions: Array, radius: int, limit: int, strides: Array, part: Array
) -> None:
    """One pass, in place, over flattened (rows, columns, channels).

    `part` holds the range of the lines, and then the range along each of them.
    """
    first, length, channels = part[2], part[3] - part[2], min(strides[0], strides[1])
    back, ahead = np.empty(length, np.int32), np.empty(length, np.int32)
    # In float64 a running sum forgets where it began before the result is rounded to float32.
    sums = np.zeros((length + 1, channels))
    for line in range(part[0], part[1]):
        _windows(positions[line, first : first + length], radius, limit, back, ahead)
        for at in range(length):
            start = np.uint64(line * strides[0] + (first + at) * strides[1])
            for channel in range(channels):
                sums[at + 1, channel] = sums[at, channel] + values[start + np.uint64(channel)]
        for at in range(length):
            start = np.uint64(line * strides[0] + (first + at) * strides[1])
            low, high = np.uint64(at - back[at]), np.uint64(at + ahead[at] + 1)
            share = 1.0 / (high - low)
            for channel in range(channels):
                mean = (sums[high, channel] - sums[low, channel]) * share
                values[start + np.uint64(channel)] = mean


@compiled()
def _step(
    positions: Array, radius: int, limit: int, lines: Array, places: Array, shares: Array
) -> None:
    """Move each place to the pixel that lies this share of the way through its window."""
    for i in range(len(places)):
        line, low, high = positions[lines[i]], places[i], places[i]
        here = line[low]
        while low > max(places[i] - limit, 0) and np.int32(here - line[low - 1]) <= radius:
            low -= 1
        last = min(places[i] + limit, len(line) - 1)
        while high < last and np.int32(line[high + 1] - here) <= radius:
            high += 1
        places[i] = min(low + int(shares[i] * (high - low + 1)), high)


def neighbour_distances(guide: Floats) -> Floats:
    """Squared distances (lines, length - 1) between neighbours along each line."""
    steps = guide[:, 1:] - guide[:, :-1]
    distances: Floats = np.einsum("ijk,ijk->ij", steps, steps)
    return distances


def _positions(guide: Floats, valid: Mask) -> Integers:
    costs = np.minimum(_STEP + _STEP * _CONTRAST * neighbour_distances(guide), _BARRIER)
    positions = np.zeros(valid.shape, np.int32)
    positions[:, 1:] = np.where(valid[:, 1:] & valid[:, :-1], costs, _BARRIER)
    return np.cumsum(positions, axis=1, out=positions)


@dataclass(frozen=True, eq=False)
class Edges:
    """Each pixel's summed cost from the start of its row, and of its column (transposed)."""

    across: Integers
    down: Integers

    @classmethod
    def of(cls, guide: Floats, valid: Mask) -> "Edges":
        """`guide` is (rows, columns, features), scaled so that neighbours typically differ by 1."""
        both = [(guide, valid), (guide.swapaxes(0, 1), valid.T)]
        return cls(*thread_map(lambda pair: _positions(*pair), both))

    def cut(self, rows: slice, columns: slice) -> "Edges":
        return Edges(self.across[rows, columns].copy(), self.down[columns, rows].copy())

    def smooth(
        self, values: Floats, scale: float, rows: slice = _ALL, columns: slice = _ALL
    ) -> Floats:
        """These rows and columns of a smoothed float32 copy of (rows, columns, channels)."""
        values = np.array(values, np.float32, order="C")
        height, width, channels = values.shape
        strides, ahead = np.array([width * channels, channels]), reach(scale)

        def near(span: slice, length: int, margin: int) -> tuple[int, int]:
            start, stop, _ = span.indices(length)
            return max(start - margin, 0), min(stop + margin, length)

        for radius, limit in _rounds(scale):
            # A pass covers only what the passes still to come can carry into the result.
            down, across = near(rows, height, ahead), near(columns, width, ahead)
            ahead -= limit
            for positions, steps, (first, last), along in (
                (self.across, strides, down, across),
                (self.down, strides[::-1].copy(), near(columns, width, ahead), down),
            ):
                lines = chunks(last - first, _VALUES // (channels * (along[1] - along[0])) + 1)
                thread_map(
                    partial(_box, values.ravel(), positions, radius, limit, steps),
                    [np.array([first + part.start, first + part.stop, *along]) for part in lines],
                )
        return values[rows, columns]

    def draw(
        self, rows: Integers, columns: Integers, scale: float, count: int, rng: np.random.Generator
    ) -> Integers:
        """(pixels, count) row-major indices, drawn with the weights that smoothing gives them."""
        pixels = len(rows)
        rows, columns = (np.repeat(places.astype(np.int64), count) for places in (rows, columns))
        for radius, limit in _rounds(scale)[::-1]:
            for positions, *walk in ((self.down, columns, rows), (self.across, rows, columns)):
                # A draw from each equal part of a window estimates its mean better than free draws.
                shares = (rng.permutation(count) + rng.random((pixels, 1))) / count
                _step(positions, radius, limit, walk[0], walk[1], shares.ravel())
        return np.reshape(rows * self.across.shape[1] + columns, (pixels, count))
