"""Whether another cube's spectra are like those that trained a model."""

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.cube import Cube
from bandwise.data.statistics import screened_spectra

# In the training cube's standard deviations, as the root mean square over bands.
_SHIFT = 0.5


def spectral_shift(cube: Cube, band_means: Floats, band_deviations: Floats) -> str | None:
    """A warning with figures, if a matched cube's spectra lie far from the training cube's."""
    mean = screened_spectra(cube)[0].mean(axis=0, dtype=np.float64)
    distances = np.abs(mean - band_means) / np.maximum(band_deviations, np.finfo(np.float32).tiny)
    shift = float(np.sqrt(np.mean(distances**2)))
    if shift < _SHIFT:
        return None
    worst = int(distances.argmax())
    centres = cube.bands.used_wavelengths_nm
    where = f"{centres[worst]:.0f} nm" if centres else f"band {cube.bands.used[worst] + 1}"
    ratio = float(np.abs(mean).sum() / max(np.abs(band_means).sum(), 1e-30))
    cause = (
        "Other light, calibration or ground can cause this"
        if 0.2 < ratio < 5
        else "That suggests other units: check each file's scale factor"
    )
    return (
        f"The spectra of {cube.name} have shifted from those that trained the model: band means "
        f"differ by {shift:.1f} standard deviations ({distances[worst]:.1f} at {where}), and "
        f"values are {ratio:.3g} times as large. {cause}. The model's reported accuracy may not "
        "hold here; check the map against labels from this cube."
    )
