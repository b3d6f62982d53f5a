"""Colours for classes from the look of their pixels."""

from dataclasses import replace

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.bands import BandSet
from bandwise.data.colours import MOST_NATURAL, VEGETATION, WATER, WOODS, Colour, colour_of_name
from bandwise.data.composite import red_green_blue
from bandwise.data.training_set import TrainingSet

_PIXELS_PER_CLASS = 24
_RED_AND_INFRARED_NM = (675, 780)
_NEAR_NM = 45
_FEWEST_BANDS = 40
"""With fewer bands and no wavelengths, any steep rise could pass for the red edge."""
_LEAFY, _LEAFY_SHARE = 0.2, 0.6
"""Where some class's vegetation index (NDVI) passes the first, those that reach this share of the
greatest are drawn green."""
_WATERY = 0.15
"""Among leaves, a class with less than this share of the most infrared is drawn as water."""
_EARTHY = np.array([0.98, 0.88, 0.74])
_GREY = 30
"""If red, green and blue differ by no more than this in any class, the palette serves better."""
_SATURATION = 1.6
"""A mean spectrum is duller than the ground that it stands for."""


def with_natural_colours(data: TrainingSet) -> TrainingSet:
    """Colour the classes that have no colour of their own: by name, or else by look."""
    labels, looks = data.labels, {}
    unnamed = [e.id for e in labels.legend if not (e.own_colour or colour_of_name(e.name))]
    if unnamed and len(labels.legend) <= MOST_NATURAL:
        ids = labels.legend.only(labels.ids).ids
        members = (np.flatnonzero(labels.ids == one) for one in ids)
        spread = np.linspace(0, 1, _PIXELS_PER_CLASS, endpoint=False)
        chosen = np.concatenate([own[(spread * len(own)).astype(int)] for own in members])
        spectra = data.scene.spectra_at(labels.rows[chosen], labels.columns[chosen])[0]
        typical = np.median(spectra.reshape(len(ids), _PIXELS_PER_CLASS, -1), axis=1)
        colours = _looks(typical, data.scene.bands)
        if np.ptp(colours, axis=1).max() > _GREY:
            looks = dict(zip(ids.tolist(), colours, strict=True))
    legend = labels.legend.coloured(looks)
    validation = data.validation and replace(data.validation, legend=legend)
    return replace(data, labels=replace(labels, legend=legend), validation=validation)


def _looks(spectra: Floats, bands: BandSet) -> list[Colour]:
    """Each spectrum's colour in a composite; but leaves are green and water is blue."""
    shown = spectra[:, red_green_blue(bands.used_wavelengths_nm, len(bands.used))].astype(float)
    shown = np.sqrt(shown.clip(0) / np.maximum(shown.max(axis=0), np.finfo(float).tiny))
    grey = shown.mean(axis=1, keepdims=True)
    colours = 50 + 155 * (grey + _SATURATION * (shown - grey))
    if places := _red_and_infrared(spectra, bands):
        red, infrared = spectra[:, places].clip(0).T.astype(float)
        index = (infrared - red) / (infrared + red + infrared.max() / 10 + np.finfo(float).tiny)
        if index.max() > _LEAFY:
            # Among leaves, whatever is neither leaf nor water is mostly soil, stone or roof.
            plain = colours.mean(axis=1, keepdims=True)
            colours = ((colours + plain) / 2 if bands.wavelengths_nm else plain) * _EARTHY
            density = (index / index.max() - _LEAFY_SHARE) / (1 - _LEAFY_SHARE)
            greens = VEGETATION + density[:, None] * np.subtract(WOODS, VEGETATION)
            colours[density > 0] = greens[density > 0]
            colours[infrared < infrared.max() * _WATERY] = WATER
    return [tuple(colour) for colour in colours.clip(0, 255).round().astype(int).tolist()]


def _red_and_infrared(spectra: Floats, bands: BandSet) -> list[int]:
    """The bands on either side of the red edge. Without wavelengths, that is the steepest rise."""
    if bands.used_wavelengths_nm:
        distances = np.abs(np.subtract.outer(bands.used_wavelengths_nm, _RED_AND_INFRARED_NM))
        return distances.argmin(axis=0).tolist() if distances.min(axis=0).max() <= _NEAR_NM else []
    count = len(bands.used)
    if count < _FEWEST_BANDS:
        return []
    span, first, last = count // 10, count // 12, count * 2 // 3
    before, after = spectra[:, first:last].clip(0), spectra[:, first + span : last + span]
    rises = ((after - before) / (before + np.abs(spectra).max() / 10)).max(axis=0)
    return [first + int(rises.argmax()) + step for step in (0, span)]
