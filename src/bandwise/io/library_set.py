"""From a campaign whose labels are a spectral library to a training set.

The mixtures become a small cube of their own, which trains. The real cubes are only mapped.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bandwise.arrays import Floats, Integers
from bandwise.data.band_matching import matched
from bandwise.data.bands import BandSet
from bandwise.data.conversion import Step
from bandwise.data.cube import Cube
from bandwise.data.labels import Audit, Labels
from bandwise.data.library import Library, in_units_of, mixtures, resampled
from bandwise.data.matching import recoded
from bandwise.data.scene import Scene
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.io import campaign_labels
from bandwise.io.campaign import Campaign
from bandwise.io.cubes.numpy_arrays import open_array
from bandwise.io.read_campaign import Labelled, Members, read_members
from bandwise.io.read_library import is_library, read_library

_MIXTURES, _MIXTURES_PER_CLASS = 10_000, 20
"""In all, and at least for each class."""
_COLUMNS = 20
_SAMPLE = 500
_FAR_ANGLE, _FAR_FACTOR = 0.2, 4
"""A cube is of another kind than a library if its typical pixel lies this many radians from every
mixture, or if it is this many times darker than the darkest or brighter than the brightest."""


@dataclass(frozen=True, eq=False)
class _Named(Step):
    """It only says which of the real cubes' bands these are."""

    bands: BandSet

    def __call__(self, spectra: Floats, rows: Integers, columns: Integers) -> Floats:
        return spectra


def has_library(campaign: Campaign) -> bool:
    sources = {str(member.entry.labels): member.entry.labels for member in campaign.members}
    found = any(map(is_library, sources.values()))
    if found and (len(sources) > 1 or any(member.entry.class_name for member in campaign.members)):
        raise BandwiseError(
            "A spectral library must be the only source of labels, and the same for every cube. "
            "Put all the spectra in one file, and give any other labels as --test-labels."
        )
    return found


def library_set(campaign: Campaign, test_labels: Any, room: float, seed: int) -> Labelled:
    reading = campaign.reading
    library = read_library(
        campaign.members[0].entry.labels, reading.label_field, reading.unlabelled
    )
    for member in campaign.members:
        member.entry = replace(member.entry, labels=None)
    members = _read_members(campaign, test_labels, room)
    cubes = [member.cube for member in campaign.usable]
    bands = members.bands if len(cubes) > 1 else cubes[0].bands
    sensor = next((cube for cube in cubes if cube.wavelengths_nm == bands.wavelengths_nm), cubes[0])
    library, bands = resampled(library, bands, sensor.source.widths_nm, sensor.name)
    home = Scene(tuple(matched(cube, bands) for cube in cubes))
    sample = home.sample(_SAMPLE)[0]
    library = in_units_of(library, sample)

    count = max(_MIXTURES // _MIXTURES_PER_CLASS, len(library.legend)) * _MIXTURES_PER_CLASS
    mixed, leading = mixtures(library, count, seed)
    if warning := _unlikeness(mixed, sample):
        campaign.note(
            f"{home.name} {warning}, so the map may be far off. Both must hold the same quantity, "
            "such as reflectance, and the library needs the scene's common materials.",
            warn=True,
        )
    cube, labels = _as_cube(library, bands, mixed, leading)
    test = None
    if members.tests:
        test = campaign_labels.training_set(home, campaign.usable, members.tests).labels
        test = recoded(test, library.legend, library.name)
        labels = replace(labels, legend=test.legend)
        for note in test.audit.notes:
            if "match by id" in note:
                campaign.notes.append(f"Test labels: {note}")
    data = TrainingSet(Scene((cube,)), labels, library=library, home=home)
    return Labelled(data, campaign.usable, {}, test, class_per_cube=False)


def _read_members(campaign: Campaign, test_labels: Any, room: float) -> Members:
    """The library's label field is that of the test labels too, if they have such a field."""
    try:
        return read_members(campaign, test_labels, room)
    except BandwiseError as error:
        if not str(error).startswith("Unknown field of"):
            raise
    campaign.reading = replace(campaign.reading, label_field=None)
    return read_members(campaign, test_labels, room)


def _as_cube(
    library: Library, bands: BandSet, mixed: Floats, leading: Integers
) -> tuple[Cube, Labels]:
    """The mixtures that one spectrum leads are a group."""
    source = open_array(mixed.reshape(-1, _COLUMNS, mixed.shape[1]), library.name)
    cube = Cube(source, selected=tuple(range(mixed.shape[1])), steps=(_Named(bands),))
    rows, columns = np.divmod(np.arange(len(mixed), dtype=np.int32), _COLUMNS)
    labels = Labels(
        rows,
        columns,
        library.ids[leading].astype(library.legend.dtype),
        leading.astype(np.int32),
        library.legend,
        cube.grid,
        library.name,
        library.files,
        Audit(library.notes),
    )
    return cube, labels.take(cube.valid_at(rows, columns))


def _unlikeness(mixed: Floats, sample: Floats) -> str | None:
    ours, theirs = (np.linalg.norm(own, axis=1).clip(1e-30) for own in (mixed, sample))
    low, high = np.quantile(ours, [0.01, 0.99])
    if not low / _FAR_FACTOR < (usual := np.median(theirs)) < high * _FAR_FACTOR:
        return f"has values about {usual / np.median(ours):.2g} times the library's"
    cosines = (sample / theirs[:, None]) @ (mixed / ours[:, None]).T
    angle = np.arccos(np.median(cosines.max(axis=1)).clip(-1, 1))
    unlike = f"is unlike any mixture of the library's spectra, typically by {angle:.2f} radians"
    return unlike if angle > _FAR_ANGLE else None
