"""What a cube's spectra look like, without regard to any label."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class Statistics:
    """Over the used bands of valid pixels: all of a small cube, a spread sample of a large one."""

    mean: Floats
    covariance: Floats
    noise_covariance: Floats
    """Half the covariance of differences between valid neighbours."""
    minimum: Floats
    maximum: Floats
    valid_share: float


class _Moments:
    """Sums about an origin near the mean, which keeps the covariance's digits."""

    def __init__(self, origin: Floats) -> None:
        self._origin = origin.astype(np.float64)
        self._sum = np.zeros(len(origin))
        self._products = np.zeros((len(origin), len(origin)))
        self.count = 0

    def add(self, pixels: Floats) -> None:
        centred = pixels - self._origin
        self.count += len(centred)
        self._sum += centred.sum(axis=0)
        self._products += centred.T @ centred

    @property
    def mean(self) -> Floats:
        return self._origin + self._sum / max(self.count, 1)

    @property
    def covariance(self) -> Floats:
        centred = self._products - np.outer(self._sum, self._sum) / max(self.count, 1)
        return centred / max(self.count - 1, 1)


def summarise(
    strips: Iterable[tuple[Integers, Integers, Floats, Mask]], seen: int, known: Floats
) -> Statistics:
    """Statistics of strips of (rows, columns, spectra, valid), which cover `seen` pixels in all.

    `known` holds some valid spectra, which stand in if the strips miss every one.
    """
    spectra, steps = _Moments(known.mean(axis=0)), _Moments(np.zeros(known.shape[1]))
    minimum, maximum = known.min(axis=0), known.max(axis=0)
    above: tuple[int, Integers, Floats, Mask] | None = None
    for rows, columns, values, valid in strips:
        pixels = values[valid]
        if len(pixels):
            spectra.add(pixels)
            minimum = np.minimum(minimum, pixels.min(axis=0))
            maximum = np.maximum(maximum, pixels.max(axis=0))
        beside = valid[:, 1:] & valid[:, :-1] & (np.diff(columns) == 1)
        steps.add((values[:, 1:] - values[:, :-1])[beside])
        below = valid[1:] & valid[:-1] & (np.diff(rows) == 1)[:, None]
        steps.add((values[1:] - values[:-1])[below])
        if above and above[0] + 1 == rows[0] and np.array_equal(above[1], columns):
            steps.add((values[0] - above[2])[valid[0] & above[3]])
        above = int(rows[-1]), columns, values[-1], valid[-1]
    if not spectra.count:
        spectra.add(known)
    return Statistics(
        spectra.mean,
        spectra.covariance,
        steps.covariance / 2,
        minimum.astype(np.float64),
        maximum.astype(np.float64),
        spectra.count / seen,
    )
