"""What a cube's spectra look like, without regard to any label."""

from dataclasses import dataclass

from bandwise.arrays import Floats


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
