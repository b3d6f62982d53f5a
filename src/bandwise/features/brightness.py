"""Separating a spectrum's shape from its brightness."""

from dataclasses import dataclass

import numpy as np

from bandwise.arrays import Array, Floats, Integers
from bandwise.data.conversion import Step
from bandwise.parallel import compiled

_FLOOR = 0.1
"""A pixel darker than this share of the usual is mostly noise, and is not brightened further."""
_DARKEST_SHARE = 0.05
"""Of the bands: those whose mean is taken as a pixel's dark level, in a scene that has one."""
_LEAST_DARK_LEVEL = 0.1
"""As a share of the scene's mean value."""


@compiled(fastmath={"contract", "reassoc"})
def _separate(spectra: Array, dark: Array, shape: Array, usual: float, out: Array) -> None:
    for pixel in range(len(spectra)):
        values, total, level = spectra[pixel], np.float32(0), np.float32(0)
        for band in range(len(values)):
            total += values[band]
            level += values[band] * dark[band]
        brightness = max(total / np.float32(len(values)) - level, np.float32(_FLOOR * usual))
        inverse, log = np.float32(1) / brightness, np.log(brightness / np.float32(usual))
        for band in range(len(values)):
            out[pixel, band] = (values[band] - level) * inverse + log * shape[band]


@dataclass(frozen=True, eq=False)
class Shapes(Step):
    """Each spectrum over its own brightness, plus the log of that brightness times the usual shape.

    Near the usual brightness this is the spectrum itself, rescaled. Brightness is not lost, and
    yet any change of it moves every pixel by the same step, along `shape`.
    """

    dark: Floats
    """Each band's weight in a pixel's dark level, which comes off first. Often all are zero."""
    shape: Floats
    usual: float
    """The scene's mean brightness."""

    @classmethod
    def of(cls, spectra: Floats) -> "Shapes | None":
        """From a sample of a scene, or None if its values are not amounts of light."""
        dark = _dark_weights(spectra)
        above = spectra - (spectra @ dark)[:, None]
        brightness = above.mean(axis=1)
        usual = float(brightness.mean())
        if usual <= 0 or np.quantile(brightness, 0.05) < -_FLOOR * usual:
            return None
        shape = above.mean(axis=0) / usual
        # Centred spectra, such as derivatives, have a mean that is tiny beside their values.
        if np.abs(above).mean() > 2 * usual:
            return None
        return cls(dark, shape.astype(np.float32), usual)

    def apply(self, spectra: Floats) -> Floats:
        """Of (pixels, bands)."""
        if spectra.shape[1:] != self.shape.shape:
            raise ValueError(f"Expected {len(self.shape)} bands, not {spectra.shape}.")
        out = np.empty(spectra.shape, np.float32)
        spectra = np.require(spectra, np.float32, ["C", "W"])
        _separate(spectra, self.dark, self.shape, self.usual, out)
        return out

    def __call__(self, spectra: Floats, rows: Integers, columns: Integers) -> Floats:
        return self.apply(spectra.reshape(-1, len(self.shape))).reshape(spectra.shape)


def _dark_weights(spectra: Floats) -> Floats:
    """Weights whose product with a spectrum is its dark level: the part that is not light.

    Raw counts have one. It shows in bands so dark that they barely vary, and yet are not zero.
    """
    mean, deviation = spectra.mean(axis=0, dtype=float), spectra.std(axis=0, dtype=float)
    weights = np.zeros(len(mean), np.float32)
    darkest = np.argsort(mean)[: round(_DARKEST_SHARE * len(mean))]
    if len(darkest) and mean.min() > 0 and deviation.min() > 0:
        light = deviation[darkest].mean() / np.median(deviation / mean)
        if mean[darkest].mean() > max(2 * light, _LEAST_DARK_LEVEL * mean.mean()):
            weights[darkest] = 1 / len(darkest)
    return weights


def smooth_curves(bands: int) -> Floats:
    """(3, bands): flat, sloping, and falling from the blue as skylight and haze do."""
    along = np.linspace(0, 1, bands, dtype=np.float32)
    tints = np.array([along, np.exp(-5 * along)])
    return np.vstack([np.ones_like(along), tints - tints.mean(axis=1, keepdims=True)])
