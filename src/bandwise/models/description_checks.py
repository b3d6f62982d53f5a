"""Checks of what a model file says of its classes, bands and training pixels."""

import math

from bandwise.data.bands import BandSet
from bandwise.data.legend import MAX_ID, Legend
from bandwise.data.source import MAX_BANDS, MAX_SIDE
from bandwise.data.training_pixels import TrainingPixels
from bandwise.models.array_checks import require
from bandwise.models.fitted import FittedModel


def _whole(value: object, lowest: float, highest: float) -> bool:
    return type(value) is int and lowest <= value <= highest


def _finite(*values: object) -> bool:
    return all(isinstance(value, int | float) and abs(value) < 1e300 for value in values)


def _sound_legend(legend: Legend) -> bool:
    ids = [entry.id for entry in legend]
    return all(
        _whole(entry.id, -MAX_ID, MAX_ID)
        and isinstance(entry.name, str)
        and [_whole(level, 0, 255) for level in entry.colour] == [True] * 3
        for entry in legend
    ) and ids == sorted({*ids})


def _sound_bands(bands: BandSet) -> bool:
    centres = bands.wavelengths_nm
    return (
        _whole(bands.count, 1, MAX_BANDS)
        and all(_whole(band, 0, bands.count - 1) for band in bands.used)
        and (centres is None or (len(centres) == bands.count and _finite(*centres)))
        and _finite(bands.scale)
        and isinstance(bands.level, int | float | None)
    )


def _sound_record(record: TrainingPixels) -> bool:
    grid = record.grid
    return (
        all(_whole(side, 1, MAX_SIDE) for side in grid.shape)
        and bool(((record.flat >= 0) & (record.flat < math.prod(grid.shape))).all())
        and (
            grid.transform is None or (_finite(*grid.transform) and grid.transform.determinant != 0)
        )
        and isinstance(grid.crs, str | None)
        and isinstance(record.fingerprint, str)
    )


def check_description(model: FittedModel) -> None:
    require(_sound_legend(model.legend), "list of classes is damaged")
    require(_sound_bands(model.bands), "list of bands is damaged")
    require(all(map(_sound_record, model.seen_pixels)), "record of training pixels is damaged")
