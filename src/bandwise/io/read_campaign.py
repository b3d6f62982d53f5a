"""From whatever names some cubes and their labels to a training set."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bandwise.arrays import Floats
from bandwise.data.band_matching import matched
from bandwise.data.bands import BandSet, band_list
from bandwise.data.common_bands import common_bands
from bandwise.data.footprints import is_stamped
from bandwise.data.groups import joined_groups
from bandwise.data.labels import Labels
from bandwise.data.legend import LabelClass, Legend
from bandwise.data.matching import listed, name_key
from bandwise.data.references import LARGEST_REFLECTANCE
from bandwise.data.scene import Scene
from bandwise.data.specimens import find_background
from bandwise.data.training_set import TrainingSet, as_labelled
from bandwise.errors import BandwiseError, OffImageError
from bandwise.io import campaign_labels
from bandwise.io.campaign import Campaign, Member
from bandwise.io.campaign_labels import Parts, dataset_of, drawn_labels
from bandwise.io.open_cube import open_cube
from bandwise.io.read_labels import pair_labels, read_labels
from bandwise.progress import log

_WHOLE_CUBE_LABELS = 1_500_000
"""Pixels that the cubes with one class each share out. More would add time, and no specimen."""
_SPECTRA_PER_CUBE = 400
_CUBES_SAMPLED = 48


@dataclass(frozen=True, eq=False)
class Labelled:
    """What a campaign gives for fitting."""

    data: TrainingSet
    members: list[Member]
    """Those of the scene's cubes."""
    classes: dict[Member, LabelClass]
    """The manifest's class of each cube that has one."""
    test: Labels | None
    class_per_cube: bool
    """Whether all its labels are those classes."""


@dataclass(frozen=True, eq=False)
class Members:
    """A campaign whose cubes are open, with each one's own labels."""

    campaign: Campaign
    bands: BandSet
    parts: Parts
    tests: Parts
    classes: dict[Member, LabelClass]
    class_per_cube: bool

    def labelled(self) -> Labelled:
        """A cube with no label is left out of the training set."""
        campaign, usable = self.campaign, self.campaign.usable
        if not self.parts and campaign.manifests:
            raise BandwiseError(
                f"{campaign.manifests[0]} labels no cube that can be used. Fill in a column "
                "'class' or 'labels', or pass --labels FILE."
            )
        if not self.parts:
            raise BandwiseError(
                f"{usable[0].cube.name} has no labels of its own. Name them: --labels FILE."
            )
        members = [member for member in usable if member in self.parts or member in self.tests]
        if idle := [member.name for member in usable if member not in self.parts]:
            campaign.note(
                f"{len(idle):,} of the cubes have no label to train on: {listed(idle, 5)}."
            )
        cubes = [as_labelled(member.cube, self.parts.get(member)) for member in members]
        # A lone cube's bands follow its mask. Several have theirs in common with unlabelled ones.
        bands = self.bands if len(usable) > 1 else cubes[0].bands
        scene = Scene(tuple(matched(cube, bands) for cube in cubes))
        data, test = campaign_labels.training_set(scene, members, self.parts), None
        if self.tests:
            test = campaign_labels.training_set(scene, members, self.tests).labels
            train, test = pair_labels(data.labels, test)
            data = replace(data, labels=train)
            test = off_training_ground(data, test)
        return Labelled(data, members, self.classes, test, self.class_per_cube)


def _open_members(campaign: Campaign) -> BandSet:
    """Open every cube, skip those that do not go with the rest, and give the bands of all."""

    def open_one(member: Member) -> None:
        member.opened = campaign.open(member)
        member.cube.bands  # noqa: B018  (a blank cube is found here)

    campaign.each("Opening", open_one)
    if campaign.several and all(is_stamped(member.cube.grid) for member in campaign.usable):
        # Taken at their word, all these captures would show the same ground.
        for member in campaign.usable:
            source = replace(member.cube.source, transform=None, crs=None)
            member.opened = replace(member.cube, source=source)
    _require_one_kind(campaign)
    cubes = [member.cube for member in campaign.usable]
    bands, lost = common_bands(cubes)
    campaign.each("Matching bands", lambda member: matched(member.cube, bands))
    if lost:
        campaign.note(f"Left out bands that some of the cubes lack: {band_list(lost)}.")
    return bands


def _require_one_kind(campaign: Campaign) -> None:
    """Counts and reflectance in one training set would teach the model which cube is which."""
    members = campaign.usable
    calibrated = [member for member in members if member.cube.source.references]
    if not calibrated:
        return
    counts = [member for member in members if (member.cube.bands.level or 0) > LARGEST_REFLECTANCE]
    counts = [member for member in counts if not member.cube.source.references]
    remedy = "Give references for all, or pass --white none for the counts of all."
    if len(counts) > len(calibrated):
        raise BandwiseError(
            f"{calibrated[0].entry.title} has a white reference, and {len(counts):,} cubes such as "
            f"{counts[0].entry.title} have none. {remedy}"
        )
    for member in counts:
        cause = f"{member.cube.name} has no white reference, and the other cubes have. {remedy}"
        campaign.skip(member, BandwiseError(cause))
    if campaign.several:
        log.info(f"Turned the counts of {len(calibrated):,} cubes into reflectance.")


def read_members(campaign: Campaign, test_labels: Any = None, room: float = math.inf) -> Members:
    """Open and mask the cubes, and read the labels of each."""
    bands, classes = _open_members(campaign), campaign_labels.given_classes(campaign)
    sources = {member: member.entry.labels for member in campaign.usable}
    for member, source in sources.items():
        if source is None and member not in classes and (dataset := dataset_of(member.cube)):
            sources[member] = dataset.name
    parts = drawn_labels(campaign, {m: own for m, own in sources.items() if own is not None}, room)
    whole = {m: own for m, own in classes.items() if m.error is None and m not in parts}
    _mask_background(campaign, bands, parts, whole)
    _label_whole_cubes(campaign, whole, parts)
    tests = {}
    if test_labels is not None:
        tests = drawn_labels(campaign, dict.fromkeys(campaign.usable, test_labels), room)
    parts = {member: parts[member] for member in campaign.usable if member in parts}
    return Members(
        campaign, bands, parts, tests, classes, len(parts) > 1 and parts.keys() <= whole.keys()
    )


def _mask_background(
    campaign: Campaign, bands: BandSet, parts: Parts, whole: dict[Member, LabelClass]
) -> None:
    """Where that was asked for or, with a class per cube, where the classes share a background."""
    asked = [member for member in campaign.usable if member.finds_background]
    members = asked or [member for member in campaign.usable if not member.cube.masking]
    classed = [member for member in members if member in whole]
    if not asked and len({whole[member] for member in classed}) < 2:
        return
    surveyed = classed or members
    background = find_background(
        [member.cube for member in surveyed],
        bands,
        [whole[member].id for member in classed] or None,
        _labelled_spectra({member: parts[member] for member in members if member in parts}, bands),
    )
    if background is None:
        if asked:
            campaign.note(
                "Found no background to mask: the frames have no plain border around specimens, "
                "or it is itself a class. Give a mask file if there is one.",
                warn=True,
            )
        return

    def mask(member: Member) -> None:
        member.opened = open_cube(member.cube, mask=background)
        if member in parts:
            try:
                parts[member] = read_labels(parts[member], member.cube)
            except OffImageError:
                del parts[member]

    campaign.each("Masking", mask, members)
    why = ", since cubes of different classes have one plain spectrum along their borders"
    campaign.note(
        f"Masked the background{'' if asked else why}. The model keeps this mask; to do without "
        "it, pass --mask none."
    )


def _labelled_spectra(parts: Parts, bands: BandSet) -> list[Floats]:
    """A sample of each class."""
    by_class: dict[str, list[Floats]] = {}
    for member, labels in list(parts.items())[:: len(parts) // _CUBES_SAMPLED + 1]:
        cube = matched(member.cube, bands)
        for entry in labels.legend.only(labels.ids):
            own = np.flatnonzero(labels.ids == entry.id)
            own = own[:: len(own) // _SPECTRA_PER_CUBE + 1]
            spectra, _ = cube.spectra_at(labels.rows[own], labels.columns[own])
            by_class.setdefault(name_key(entry.name), []).append(spectra)
    return [np.concatenate(own) for own in by_class.values()]


def _label_whole_cubes(campaign: Campaign, whole: dict[Member, LabelClass], parts: Parts) -> None:
    members = [member for member in whole if member.error is None]
    legend = Legend(tuple(sorted({whole[m] for m in members}, key=lambda entry: entry.id)))
    most = _WHOLE_CUBE_LABELS // max(len(members), 1)

    def label(member: Member) -> None:
        name = str(campaign.manifests[0])
        parts[member] = campaign_labels.whole_cube_labels(
            member.cube, whole[member], legend, most, name
        )

    campaign.each("Labelling", label, members)


def off_training_ground(data: TrainingSet, test: Labels) -> Labels:
    """Without the test pixels whose ground trains in another cube."""
    both = data.labels.plus(test)
    if not (pairs := data.same_ground(both)).size:
        return test
    places = joined_groups(np.arange(len(both)), *pairs)
    trains = np.isin(both.flat, data.labels.flat)
    shared = np.isin(places[~trains], places[trains])
    if shared.all():
        raise BandwiseError(f"All the ground of {test.name} trains the model in another cube.")
    note = f"Left out {shared.sum():,} test pixels whose ground trains in another cube."
    return replace(test.take(~shared), audit=test.audit.plus(note)) if shared.any() else test
