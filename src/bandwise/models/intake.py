"""Giving a model the kind of values that it was fitted on: calibrated or not, and masked."""

import numpy as np

from bandwise.data.cube import Cube
from bandwise.data.references import LARGEST_REFLECTANCE
from bandwise.data.specimens import find_background
from bandwise.errors import BandwiseError
from bandwise.io.open_cube import open_cube
from bandwise.light.kept import UNLABELLED
from bandwise.models.fitted import FittedModel
from bandwise.progress import log


def for_model(cube: Cube, fitted: FittedModel, *, find_mask: bool = False) -> Cube:
    """A cube as it was opened, with or without its references, and with the model's mask.

    With `find_mask`, a background of the cube's own is masked if the model's is not in it.
    """
    cube = _same_kind(cube, fitted)
    if cube.masking:
        return cube
    masked = open_cube(cube, mask=fitted.background) if fitted.background else cube
    if not find_mask or _has_gaps(masked, cube):
        return masked
    kept, labelled = fitted.kept, []
    if kept is not None:
        labelled = [kept.spectra[kept.targets == own] for own in set(kept.targets) - {UNLABELLED}]
    if background := find_background([cube], fitted.bands, labelled=labelled):
        return open_cube(cube, mask=background)
    log.warning(f"Found no background to mask in {cube.name}.")
    return masked


def _has_gaps(masked: Cube, cube: Cube) -> bool:
    window = cube.grid.window
    return masked is not cube and not np.array_equal(
        masked.source.inside(window), cube.source.inside(window)
    )


def _same_kind(cube: Cube, fitted: FittedModel) -> Cube:
    references = cube.source.references
    if fitted.calibrated and not references:
        if (cube.bands.level or 0) > LARGEST_REFLECTANCE:
            raise BandwiseError(
                f"The model was fitted on reflectance, and {cube.name} holds counts (typically "
                f"{cube.bands.level:.0f}). Give its references with --white and --dark."
            )
        log.warning(
            f"The model was fitted on calibrated values, and {cube.name} has no references. "
            "Its values are small, so they are taken as reflectance."
        )
    if not references or fitted.calibrated:
        return cube
    # Format 1, which keeps no spectra, was only ever given a capture's counts.
    if (fitted.bands.level or 0) <= LARGEST_REFLECTANCE and (fitted.kept or not references.found):
        return cube
    if not references.found:
        raise BandwiseError(
            f"The model was fitted on counts, and {references.white} would turn those of "
            f"{cube.name} into reflectance. Pass --white none, or fit the model again with "
            "references."
        )
    log.warning(
        f"The model was fitted on counts, so the references of {cube.name} are not applied."
    )
    return open_cube(cube, white="none")
