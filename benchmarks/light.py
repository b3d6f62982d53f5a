"""Simulated changes of light, on float32 (rows, columns, bands) above a dark level of zero."""

import numpy as np
from scipy.special import expit


def _along(cube):
    return np.linspace(0, 1, cube.shape[2], dtype=np.float32)


def dimmer(cube, rng):
    return cube * 0.7


def brightness_by_pixel(cube, rng):
    return cube * rng.lognormal(0, 0.1, (*cube.shape[:2], 1))


def cloud_shadow(cube, rng):
    """Over a quarter of the scene, 60 % of the blue is left and 40 % of the far infrared."""
    rows, columns = np.indices(cube.shape[:2]) - np.reshape(
        rng.uniform(0.3, 0.7, 2) * cube.shape[:2], (2, 1, 1)
    )
    radius = np.sqrt(rows.size / 4 / np.pi)
    depth = expit((radius - np.hypot(rows, columns)) / 2)[..., None]
    return cube * (1 - depth * (0.6 - 0.2 * np.exp(-4 * _along(cube))))


def gradient(cube, rng):
    return cube * np.linspace(0.9, 1.2, cube.shape[1])[:, None]


def colour(cube, rng):
    return cube * (1 + 0.15 * np.sin(rng.uniform(2, 6) * _along(cube) + rng.uniform(0, 6)))


def haze(cube, rng):
    return 0.9 * cube + 0.3 * np.nanmean(cube) * np.exp(-5 * _along(cube))


def gain_noise(cube, rng):
    return cube * rng.normal(1, 0.01, cube.shape[2])


def wavelength_shift(cube, rng):
    return cube + 0.2 * np.nan_to_num(np.diff(cube, axis=2, append=cube[..., -1:]))


CHANGES = {
    "30 % dimmer": dimmer,
    "10 % of brightness noise by pixel": brightness_by_pixel,
    "A bluish cloud shadow": cloud_shadow,
    "A gradient across the track": gradient,
    "A smooth change of colour": colour,
    "Haze": haze,
    "1 % of gain noise by band": gain_noise,
    "A fifth of a band of shift": wavelength_shift,
}


def relit(cube, names, dark=0, seed=0):
    """The cube under these changes. `dark` is the part of each value that is not light."""
    rng, cube = np.random.default_rng(seed), np.asarray(cube, np.float32) - dark
    for name in names:
        cube = CHANGES[name](cube, rng)
    return (cube + dark).astype(np.float32)
