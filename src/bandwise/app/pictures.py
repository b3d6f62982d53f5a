"""The ways to look at a cube, as tiles that are made on demand."""

import io
from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from PIL import Image

from bandwise.app.features import Features, Viewport, read_view
from bandwise.arrays import Array, Floats
from bandwise.data.colours import default_colour
from bandwise.data.composite import red_green_blue

_INFRARED_NM = (840, 660, 550)
_CLUSTERS = 12
_SAMPLE = 4096
_KEPT_TILES = 600


def png(pixels: Array) -> bytes:
    """Packed lightly, since it only crosses to a browser on the same computer."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png", compress_level=1)
    return buffer.getvalue()


class Pictures:
    """A look is "mnf", "clusters", or positions among the used bands: "7" or "30-20-10"."""

    def __init__(self, features: Features) -> None:
        self._features, self._scene = features, features.scene
        self.tile = lru_cache(_KEPT_TILES)(self._tile)

    @property
    def natural(self) -> list[int]:
        bands = self._scene.bands
        return red_green_blue(bands.used_wavelengths_nm, len(bands.used))

    @property
    def infrared(self) -> list[int] | None:
        """If the cube covers it."""
        centres = self._scene.bands.used_wavelengths_nm or [0]
        distances = np.abs(np.subtract.outer(centres, _INFRARED_NM))
        return distances.argmin(axis=0).tolist() if distances.min(axis=0).max() <= 80 else None

    @cached_property
    def _sample(self) -> Floats:
        """Of the whole campaign, so that all its cubes have one contrast."""
        return self._scene.sample(_SAMPLE)[0]

    @cached_property
    def _cluster_centres(self) -> Floats:
        from scipy.cluster.vq import kmeans

        values = self._features.basis.projector(self._features.count)(self._sample)
        first = values[np.random.default_rng(0).permutation(len(values))[:_CLUSTERS]]
        return np.asarray(kmeans(values, first, thresh=1e-3)[0])

    def _projection(self, look: str) -> Callable[[Floats], Floats]:
        if look == "mnf":
            project = self._features.basis.projector(3)
            return lambda spectra: project(spectra).take([0, 1, 2], axis=1, mode="clip")
        bands = np.resize([int(band) for band in look.split("-")], 3)
        return lambda spectra: spectra.take(bands, axis=1, mode="clip")

    def _tile(self, look: str, view: Viewport) -> bytes:
        if look == "clusters":
            (values, valid), centres = self._features.tile(view), self._cluster_centres
            nearest = (values @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=2)
            colours = np.array([default_colour(n) for n in range(len(centres))])[nearest]
        else:
            project = self._projection(look)
            low, high = np.percentile(project(self._sample), [2, 98], axis=0)
            values, valid = read_view(self._scene.cubes[view.cube], view, project, 3)
            colours = 255 * np.clip((values - low) / np.where(high > low, high - low, 1), 0, 1)
        return png(np.dstack([colours, 255 * valid]).astype(np.uint8))
