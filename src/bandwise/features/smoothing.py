"""Edge-aware smoothing: the box form of the domain transform (Gastal and Oliveira, 2011).

A step between neighbours costs more the more their spectra differ. A pass averages, along each
line, the pixels whose summed cost from the centre is within a radius. Costs are integers and each
pass has a longest reach, so a pixel's result does not depend on where its tile starts.
"""

import math
from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Array, Floats, Integers, Mask
from bandwise.parallel import chunks, compiled, thread_map

_ROUNDS = 4
_STEP = 16
"""The cost of a step between equal spectra."""
_CONTRAST = 3
"""The further cost, in such steps, of a typical difference between neighbours."""
_BARRIER = 1 << 20
_LINES = 32


def _passes(scale: float) -> list[tuple[int, int]]:
    """Each round's radius in cost and longest reach in pixels. The radii halve."""
    radii = (3 * scale * 2**level / math.sqrt(4**_ROUNDS - 1) for level in range(_ROUNDS)[::-1])
    return [(int(radius * _STEP), max(int(radius / 2.5), 1)) for radius in radii if radius >= 1]


def reach(scale: float) -> int:
    """The halo, in pixels, of smoothing at a scale."""
    return sum(limit for _, limit in _passes(scale))


@compiled()
def _box(
    values: Array,
    line_stride: int,
    stride: int,
    channels: int,
    back: Array,
    ahead: Array,
    first: int,
    last: int,
) -> None:
    length = back.shape[1]
    # In float64 a running sum forgets where it began before the result is rounded to float32.
    sums = np.zeros((length + 1, channels))
    for line in range(first, last):
        for at in range(length):
            start = np.uint64(line * line_stride + at * stride)
            for channel in range(channels):
                sums[at + 1, channel] = sums[at, channel] + values[start + np.uint64(channel)]
        for at in range(length):
            start = np.uint64(line * line_stride + at * stride)
            low, high = np.uint64(at - back[line, at]), np.uint64(at + ahead[line, at] + 1)
            share = 1.0 / (high - low)
            for channel in range(channels):
                values[start + np.uint64(channel)] = (
                    sums[high, channel] - sums[low, channel]
                ) * share


@compiled()
def _windows(positions: Array, radius: int, limit: int, back: Array, ahead: Array) -> None:
    lines, length = positions.shape
    for line in range(lines):
        low = high = 0
        for at in range(length):
            here = positions[line, at]
            while here - positions[line, low] > radius:
                low += 1
            while high + 1 < length and positions[line, high + 1] - here <= radius:
                high += 1
            back[line, at] = min(at - low, limit)
            ahead[line, at] = min(high - at, limit)


def neighbour_distances(guide: Floats) -> Floats:
    """Squared distances (lines, length - 1) between neighbours along each line."""
    steps = guide[:, 1:] - guide[:, :-1]
    distances: Floats = np.einsum("ijk,ijk->ij", steps, steps)
    return distances


def _positions(guide: Floats, valid: Mask) -> Integers:
    costs = np.minimum(_STEP + _STEP * _CONTRAST * neighbour_distances(guide), _BARRIER)
    positions = np.zeros(valid.shape, np.int64)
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
        return cls(_positions(guide, valid), _positions(guide.transpose(1, 0, 2), valid.T))

    def _windows(self, scale: float) -> list[tuple[bool, Array, Array]]:
        passes = []
        for radius, limit in _passes(scale):
            for across, positions in ((True, self.across), (False, self.down)):
                back, ahead = np.empty((2, *positions.shape), np.int16)
                _windows(positions, radius, limit, back, ahead)
                passes.append((across, back, ahead))
        return passes

    def smooth(self, values: Floats, scale: float) -> Floats:
        """A smoothed float32 copy of (rows, columns, channels)."""
        values = np.array(values, np.float32, order="C")
        _, columns, channels = values.shape
        for across, back, ahead in self._windows(scale):
            strides = (columns * channels, channels)[:: 1 if across else -1]
            thread_map(
                lambda part: _box(
                    values.ravel(), *strides, channels, back, ahead, part.start, part.stop
                ),
                chunks(len(back), _LINES),
            )
        return values

    def draw(
        self, rows: Integers, columns: Integers, scale: float, count: int, rng: np.random.Generator
    ) -> Integers:
        """(pixels, count) row-major indices, drawn with the weights that smoothing gives them."""
        rows, columns = np.repeat(rows[:, None], count, 1), np.repeat(columns[:, None], count, 1)
        for across, back, ahead in self._windows(scale)[::-1]:
            line, at = (rows, columns) if across else (columns, rows)
            before, after = back[line, at], ahead[line, at]
            # One draw from each equal part of the window estimates a mean better than free draws.
            share = (rng.permutation(count) + rng.random((len(rows), 1))) / count
            at += (share * (before + after + 1)).astype(at.dtype) - before
        return rows * self.across.shape[1] + columns
