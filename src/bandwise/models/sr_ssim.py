"""A few bands, chosen by structural similarity, and a random forest on them.

A reconstruction of Hu et al., Remote Sensing 15(14), 3596, 2023, doi:10.3390/rs15143596, whose
method is known only from its abstract.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from bandwise.arrays import Floats, Integers
from bandwise.data.bands import BandSet
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.features.band_selection import band_runs, ranked_bands, structural_similarity
from bandwise.features.projection import Projection
from bandwise.memo import once_each
from bandwise.models.contract import Fit, FitOptions, ModelSpec
from bandwise.models.forest import Forest, restore
from bandwise.models.pixelwise import few_labels_allowed, projected_sample
from bandwise.models.settings import Settings
from bandwise.models.trees import grow, join

_PAPER = "A reconstruction after Hu et al. 2023, doi:10.3390/rs15143596"
_NOTE = (
    "sr-ssim is a reconstruction. How the bands are divided into runs, their number, the range of "
    "values in the similarity and the forest's settings are assumed."
)
_WINDOW = 3
_SQUARES, _SQUARE_SIDE = 24, 32
"""The images of a larger scene are compared on this many squares, spread over it."""


class SrSsimSettings(Settings):
    bands: int = Field(15, ge=1, description="How many bands to keep.")
    partition: bool = Field(
        True, description="Keep the best band of each run of neighbours, or else the best of all."
    )
    trees: int = Field(100, ge=1, le=10_000, description="Trees of the forest.")
    max_pixels: int = Field(20_000, ge=2, description="More training pixels are thinned to this.")


def _windows(scene: Scene) -> tuple[Floats, Integers]:
    """Some of the scene's spectra, and which of them make up each window that has no gap."""
    parts = [(cube, cube.grid.window) for cube in scene.cubes]
    if sum(part.pixels for _, part in parts) > _SQUARES * _SQUARE_SIDE**2:
        parts = scene.spread_windows(_SQUARES, _SQUARE_SIDE)
    spectra: list[Floats] = []
    windows = []
    for cube, part in parts:
        if min(part.rows, part.columns) >= _WINDOW:
            values, valid = cube.spectra(part)
            numbers = np.full(valid.shape, -1)
            numbers[valid] = sum(map(len, spectra)) + np.arange(valid.sum())
            own = sliding_window_view(numbers, (_WINDOW, _WINDOW)).reshape(-1, _WINDOW**2)
            spectra.append(values[valid])
            windows.append(own[own.min(axis=1) >= 0])
    if not sum(map(len, windows)):
        raise BandwiseError(
            f"sr-ssim compares the images of bands, and found no {_WINDOW} x {_WINDOW} pixels "
            f"with data in {scene.name}. Use random-forest."
        )
    return np.concatenate(spectra), np.concatenate(windows)


def _choose(scene: Scene, count: int, partition: bool) -> list[int]:
    """Positions among the scene's used bands, in order."""
    statistics = scene.statistics
    if count >= len(statistics.mean):
        return list(range(len(statistics.mean)))
    spectra, windows = _windows(scene)
    value_range = float(statistics.maximum.max() - statistics.minimum.min()) or 1

    def ranked(run: slice) -> list[int]:
        similarity = structural_similarity(spectra[:, run], windows, value_range)
        return [run.start + int(band) for band in ranked_bands(similarity)]

    if partition:
        return [ranked(run)[0] for run in band_runs(statistics.covariance, count)]
    return sorted(ranked(slice(0, None))[:count])


@once_each
def _choices(scene: Scene) -> dict[tuple[int, bool], list[int]]:
    """No label affects them, so every fold and run shares them."""
    return {}


def _listed(bands: BandSet, chosen: list[int]) -> tuple[dict[str, Any], str]:
    """The chosen bands as a fit's details and in words, numbered from 1 as the file has them."""
    numbers = [bands.used[position] + 1 for position in chosen]
    centres = bands.wavelengths_nm and [bands.wavelengths_nm[number - 1] for number in numbers]
    words = f"It uses {len(numbers)} of the {bands.count} bands: {', '.join(map(str, numbers))}. "
    if centres:
        words += f"Their wavelengths are {', '.join(f'{nm:.1f}' for nm in centres)} nm."
    else:
        words += "The cube states no wavelengths."
    return {"chosen_bands": numbers, "chosen_wavelengths_nm": centres}, words


def _fit(data: TrainingSet, settings: SrSsimSettings, options: FitOptions) -> Fit:
    # A library's mixtures are no image, so the bands are compared on the real cubes.
    scene, asked = data.ground, (settings.bands, settings.partition)
    if asked not in (choices := _choices(scene)):
        choices[asked] = _choose(scene, *asked)
    chosen, bands = choices[asked], len(scene.bands.used)
    projection = Projection(np.zeros(bands), np.eye(bands)[:, chosen].copy())
    sample, notes = projected_sample(data, projection, settings.max_pixels, options.seed)
    with few_labels_allowed():
        trees = join(grow(sample, settings.trees, "sqrt", options.seed)[0])
    details, words = _listed(scene.bands, chosen)
    return Fit(
        Forest(projection, trees, len(data.labels.legend)),
        settings.model_dump() | {"bands": len(chosen)},
        details | {"nodes": len(trees.right), "notes": [words, _NOTE, *notes]},
    )


SPECS = [ModelSpec("sr-ssim", "band selection", _PAPER, SrSsimSettings, _fit, restore)]
