"""What a cube's spectra look like, without regard to any label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.data.cube import Cube
from bandwise.data.sampling import gather, lattices
from bandwise.data.screening import screen
from bandwise.data.source import Source
from bandwise.memo import once_each
from bandwise.parallel import chunks

_EXACT_VALUES = 1 << 25
_SAMPLE_VALUES = 1 << 24
_STRIP_VALUES = 1 << 19
_FEWEST_PIXELS = 256


@dataclass(frozen=True, eq=False)
class Statistics:
    """Over the used bands of valid pixels: all of a small cube, a spread sample of a large one."""

    pixels: float
    """The valid pixels that these figures stand for."""
    mean: Floats
    covariance: Floats
    noise_covariance: Floats
    """Half the covariance of differences between valid neighbours."""
    minimum: Floats
    maximum: Floats

    def plus(self, other: "Statistics") -> "Statistics":
        """Of two cubes together, each counted by its valid pixels."""
        pixels, step = self.pixels + other.pixels, other.mean - self.mean
        ours, theirs = self.pixels / pixels, other.pixels / pixels
        between = ours * theirs * np.outer(step, step)
        return Statistics(
            pixels,
            self.mean + theirs * step,
            ours * self.covariance + theirs * other.covariance + between,
            ours * self.noise_covariance + theirs * other.noise_covariance,
            np.minimum(self.minimum, other.minimum),
            np.maximum(self.maximum, other.maximum),
        )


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


def screened_spectra(cube: Cube, count: int | None = None) -> tuple[Floats, Integers]:
    """Valid spectra that screening saw, from all over the cube, and their (row, column).

    Given a count, at most that many are drawn, in random order.
    """
    screening = screen(cube.source)
    stored, places = screening.pixels, screening.places
    if count is not None:
        drawn = np.random.default_rng(count).permutation(len(stored))[:count]
        stored, places = stored[drawn], places[drawn]
    valid = np.ones((1, len(stored)), bool)
    spectra = cube.conversion(stored[None], valid, *places.T[:, None])
    return (spectra[0], places) if valid.all() else (spectra[valid], places[valid[0]])


def _strips(
    cube: Cube, sample: list[tuple[Integers, Integers]]
) -> Iterator[tuple[Integers, Integers, Floats, Mask]]:
    for lattice in sample:
        for rows, columns, stored, valid in gather(cube.source, *lattice):
            for part in chunks(len(rows), max(_STRIP_VALUES // stored[0].size, 1)):
                spectra = cube.conversion(stored[part], valid[part], rows[part, None], columns)
                yield rows[part], columns, spectra, valid[part]


@once_each
def valid_pixels(source: Source) -> float:
    return screen(source).valid_share * source.window.pixels


@once_each
def statistics(cube: Cube) -> Statistics:
    return measured(cube, 1)


def measured(cube: Cube, share: float) -> Statistics:
    """From this share of the usual sample, for a cube that is one of many."""
    bands, total = cube.shape[2], cube.grid.window.pixels
    wanted: float = total
    if total * bands > _EXACT_VALUES * share:
        wanted = min(max(_SAMPLE_VALUES // bands, 16 * bands), 1 << 18)
        wanted = max(wanted * share, _FEWEST_PIXELS)
        wanted /= screen(cube.source).valid_share
    sample = lattices(cube.source, wanted)
    known, _ = screened_spectra(cube)
    spectra, steps = _Moments(known.mean(axis=0)), _Moments(np.zeros(known.shape[1]))
    minimum, maximum = known.min(axis=0), known.max(axis=0)
    above: tuple[int, Integers, Floats, Mask] | None = None
    for rows, columns, values, valid in _strips(cube, sample):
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
    if not spectra.count:  # The sample missed every valid pixel.
        spectra.add(known)
    seen = sum(len(rows) * len(columns) for rows, columns in sample)
    return Statistics(
        spectra.count / seen * total,
        spectra.mean,
        spectra.covariance,
        steps.covariance / 2,
        minimum.astype(np.float64),
        maximum.astype(np.float64),
    )
