"""Simulated changes of light, for testing what a model survives."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from bandwise.arrays import Floats, Integers
from bandwise.data.conversion import Step
from bandwise.data.cube import Cube
from bandwise.data.statistics import screened_spectra

Change = Callable[[Floats, Integers, Integers], Floats]
"""From light (..., bands), with each pixel's row and column, to other light."""

_NOISE_SIDE = 1024
"""Noise by pixel repeats after this many rows and columns, which bounds its memory."""


class Frame(NamedTuple):
    """What a change must know of a cube."""

    rows: int
    columns: int
    bands: int
    mean: float

    @property
    def along(self) -> Floats:
        """Each band's place, from 0 at the first to 1 at the last."""
        return np.linspace(0, 1, self.bands, dtype=np.float32)


def _dimmer(frame: Frame, rng: Generator) -> Change:
    return lambda light, rows, columns: light * 0.7


def _brightness_noise(frame: Frame, rng: Generator) -> Change:
    size = min(frame.rows, _NOISE_SIDE), min(frame.columns, _NOISE_SIDE), 1
    gains = rng.lognormal(0, 0.1, size)
    return lambda light, rows, columns: light * gains[rows % size[0], columns % size[1]]


def _cloud_shadow(frame: Frame, rng: Generator) -> Change:
    """Over a quarter of the scene, 60 % of the blue is left and 40 % of the far infrared."""
    row, column = rng.uniform(0.3, 0.7, 2) * (frame.rows, frame.columns)
    radius = np.sqrt(frame.rows * frame.columns / 4 / np.pi)
    loss = 0.6 - 0.2 * np.exp(-4 * frame.along)

    def change(light: Floats, rows: Integers, columns: Integers) -> Floats:
        depth: Floats = expit((radius - np.hypot(rows - row, columns - column)) / 2)
        return light * (1 - depth[..., None] * loss)

    return change


def _gradient(frame: Frame, rng: Generator) -> Change:
    gains = np.linspace(0.9, 1.2, frame.columns)[:, None]
    return lambda light, rows, columns: light * gains[columns]


def _colour(frame: Frame, rng: Generator) -> Change:
    gains = 1 + 0.15 * np.sin(rng.uniform(2, 6) * frame.along + rng.uniform(0, 6))
    return lambda light, rows, columns: light * gains


def _haze(frame: Frame, rng: Generator) -> Change:
    scattered = 0.3 * frame.mean * np.exp(-5 * frame.along)
    return lambda light, rows, columns: 0.9 * light + scattered


def _gain_noise(frame: Frame, rng: Generator) -> Change:
    gains = rng.normal(1, 0.01, frame.bands)
    return lambda light, rows, columns: light * gains


def _wavelength_shift(frame: Frame, rng: Generator) -> Change:
    def change(light: Floats, rows: Integers, columns: Integers) -> Floats:
        return light + 0.2 * np.nan_to_num(np.diff(light, append=light[..., -1:]))

    return change


class Kind(NamedTuple):
    title: str
    draw: Callable[[Frame, Generator], Change]


CHANGES = {
    "dimmer": Kind("30 % dimmer", _dimmer),
    "brightness-noise": Kind("10 % of brightness noise by pixel", _brightness_noise),
    "shadow": Kind("A bluish cloud shadow", _cloud_shadow),
    "gradient": Kind("A gradient across the track", _gradient),
    "colour": Kind("A smooth change of colour", _colour),
    "haze": Kind("Haze", _haze),
    "gain-noise": Kind("1 % of gain noise by band", _gain_noise),
    "shift": Kind("A fifth of a band of shift", _wavelength_shift),
}


@dataclass(frozen=True, eq=False)
class _Relighting(Step):
    change: Change
    dark: float

    def __call__(self, spectra: Floats, rows: Integers, columns: Integers) -> Floats:
        return (self.change(spectra - self.dark, rows, columns) + self.dark).astype(np.float32)


def relit(cube: Cube, names: Iterable[str], dark: float, seed: int) -> Cube:
    """The cube under these changes, in turn. `dark` is the part of each value that is not light."""
    rng = np.random.default_rng(seed)
    for name in names:
        mean = float(screened_spectra(cube)[0].mean(dtype=float)) - dark
        frame = Frame(*cube.grid.shape, len(cube.bands.used), mean)
        cube = cube.then(_Relighting(CHANGES[name].draw(frame, rng), dark))
    return cube
