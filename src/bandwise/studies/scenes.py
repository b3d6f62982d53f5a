"""A study's scenes: their cubes, their labels and their own masks."""

import hashlib
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Integers
from bandwise.assess.controls import position_only
from bandwise.assess.ground import ground_of
from bandwise.data.background import Background
from bandwise.data.cube import Cube
from bandwise.data.labels import Labels
from bandwise.data.matching import listed
from bandwise.data.statistics import statistics
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError
from bandwise.files import expanded
from bandwise.io.datasets import find_dataset
from bandwise.io.read_campaign import off_training_ground
from bandwise.io.read_labels import pair_labels, read_labels
from bandwise.progress import log
from bandwise.studies.cubes import StudyCubes
from bandwise.studies.file import OWN, Experiment, SceneEntry, SplitEntry

UNUSED, TRAIN, VALIDATION, TEST = range(4)
"""A labelled pixel's role in a fold."""

_PATHS = {"cube", "test_cube", "labels", "train", "validation", "test", "mask"}


def digest_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def has_masks(scene: SceneEntry) -> bool:
    dataset = find_dataset(scene.cube)
    return bool(scene.lists_masks or (dataset and not scene.labels and dataset.has_split))


def splits_of(scene: SceneEntry, experiment: Experiment) -> list[SplitEntry]:
    """A scene that lists its masks uses them, unless a split says otherwise by name."""
    shared = experiment.split or [SplitEntry(rule="spatial")]
    if scene.lists_masks and OWN not in [split.rule for split in shared]:
        shared = [SplitEntry(rule=OWN)]
    return scene.split or shared


def anchored(scene: SceneEntry, folder: Path) -> SceneEntry:
    """With its relative paths taken from `folder`."""

    def place(source: str) -> str:
        path = folder / expanded(source)
        if not source.isprintable():
            raise BandwiseError(
                f"The path {source!r} holds a control character: between double quotes, a "
                "backslash starts an escape. Put the path between single quotes."
            )
        bare = not path.exists() and source == Path(source).stem and "*" not in source
        named = bare or "://" in source or (find_dataset(source) and not path.is_file())
        return source if named else str(path.absolute())

    sources = scene.model_dump(include=_PATHS)
    return scene.model_copy(update={key: place(path) for key, path in sources.items() if path})


def needs_download(scene: SceneEntry) -> bool:
    """Whether it names a URL, or a data set that is not on this computer."""
    sources = [source for source in scene.model_dump(include=_PATHS).values() if source]
    datasets = filter(None, map(find_dataset, sources))
    return any("://" in source for source in sources) or not all(d.available for d in datasets)


def _file_digests(cube: Cube, file_digest: Callable[[Path], str]) -> list[str]:
    # A GIS writes these beside a cube just by showing it. `identity` has what they change.
    files = {file for file in cube.files if not file.name.endswith((".aux.xml", ".ovr"))}
    return sorted(map(file_digest, files))


class StudyScene:
    def __init__(self, entry: SceneEntry, file_digest: Callable[[Path], str]) -> None:
        self.entry = entry
        self.dataset = find_dataset(entry.cube)
        self.options = entry.model_dump(include={"variable", "axes", "exclude"})
        self.cubes = cubes = StudyCubes.of(entry)
        self.cube = cubes.own.cubes[0]
        """The first, which the next three describe. Format 1 knew no other."""
        self.file_digests = _file_digests(self.cube, file_digest)
        self.fingerprint = cubes.fingerprints[0]
        self.valid_share = statistics(self.cube).pixels / self.cube.grid.window.pixels
        self.digest = digest_of(self.options, self.file_digests or self.fingerprint)
        """Of the cubes that the user gave. Neither their paths nor a new release changes it."""
        if len(cubes.opened) > 1:
            files = [_file_digests(cube, file_digest) for cube in cubes.opened]
            sides = len(cubes.own.cubes), entry.adapt
            self.digest = digest_of(self.options, files, cubes.fingerprints, sides)
        if any(masked := [isinstance(cube.masking, Background) for cube in cubes.opened]):
            self.digest = digest_of(self.digest, masked)
        bands, share = cubes.fitting.bands, round(self.valid_share, 9)
        self.identity = digest_of(self.digest, self.fingerprint, bands.used, bands.scale, share)
        """Of the cubes as this release reads them."""

    @property
    def remarks(self) -> list[str]:
        """What the description of any split must add."""
        cubes, remarks = self.cubes, []
        if cubes.tested:
            remarks.append(
                "Fitting sees nothing of the test cube. Its light is "
                + ("corrected where predict would." if self.entry.adapt == "auto" else "as it is.")
            )
        if len(cubes.opened) > 1 and not ground_of(cubes.layout).placed.all():
            remarks.append(
                "Position says nothing of a cube that has no place and no training pixel, so the "
                "control gives it the commonest class."
            )
        if cubes.skipped:
            remarks.append(f"Left out, since they cannot be used: {listed(cubes.skipped)}.")
        return remarks

    def control(self, train: Labels, test: Labels) -> Integers:
        """The class of each test pixel's nearest training pixel or, with none, the commonest."""
        ground = ground_of(self.cubes.layout) if len(self.cubes.opened) > 1 else None
        ids, distances = position_only(train, test, ground)
        commonest = train.legend.ids[np.bincount(train.targets).argmax()]
        return np.where(np.isfinite(distances), ids, commonest)

    @cached_property
    def data(self) -> TrainingSet:
        """For a split to divide."""
        if self.cubes.own.campaign:
            return TrainingSet(self.cubes.layout, self.labels)
        return TrainingSet.of([self.cube], [self.labels])

    def labels_of(self, split: SplitEntry) -> Labels:
        return self.masks[0] if split.rule == OWN else self.labels

    def labels_digest(self, split: SplitEntry) -> str:
        """Of the labels that the user gave for a split, without any grouping of Bandwise's own."""
        labels = self.labels_of(split)
        columns = [labels.flat, labels.ids]
        if self.entry.group_field or (self.cubes.own.campaign and labels.named_groups):
            _, first, groups = np.unique(labels.groups, return_index=True, return_inverse=True)
            columns.append(first[groups])
        if split.rule == OWN or self.cubes.tested:
            columns.append(self.masks[1])
        pixels = hashlib.sha256(np.stack(columns, dtype="<i8").tobytes())
        return digest_of(pixels.hexdigest(), labels.legend.names)

    def _read(self, source: str, cube: Cube) -> Labels:
        entry = self.entry
        labels = read_labels(
            source,
            cube,
            label_field=entry.label_field,
            group_field=entry.group_field,
            layer=entry.layer,
            unlabelled=entry.unlabelled,
        )
        for note in () if find_dataset(source) else labels.audit.notes:
            log.info(f"{labels.name}: {note}")
        return labels

    @cached_property
    def labels(self) -> Labels:
        """Every label, for a split to divide."""
        return self.masks[0] if self.entry.lists_masks else self._own_labels()

    def _own_labels(self) -> Labels:
        if self.cubes.own.labels:
            return self.cubes.own.labels
        entry = self.entry
        if not (entry.train or entry.labels or self.dataset):
            raise BandwiseError(
                'It has no labels. Write the scene as { cube = "...", labels = "..." } or, with '
                "--scene, pass --labels."
            )
        return self._read(entry.train or entry.labels or entry.cube, self.cube)

    def _test_labels(self) -> Labels:
        entry, side = self.entry, self.cubes.tested or self.cubes.own
        if side.campaign:
            labels = side.labels if self.cubes.tested else side.test
            assert labels
            return labels
        if not (entry.test or find_dataset(entry.test_cube)):
            raise BandwiseError('Its test_cube has no labels. Name them, as in test = "...".')
        return self._read(str(entry.test or entry.test_cube), side.cubes[0])

    @cached_property
    def masks(self) -> tuple[Labels, Integers]:
        """The pixels of the scene's own masks, and the role of each."""
        entry, cubes, parts = self.entry, self.cubes, {}
        if entry.lists_masks:
            parts[TRAIN] = cubes.laid_out(self._own_labels())
            if entry.validation:
                parts[VALIDATION] = cubes.laid_out(self._read(entry.validation, self.cube))
            parts[TEST] = cubes.laid_out(self._test_labels(), tested=True)
        elif self.dataset and has_masks(entry):
            parts = dict(zip((TRAIN, TEST), self.dataset.official_split(self.cube), strict=True))
        if not parts:
            raise BandwiseError(
                f'The split "{OWN}" needs masks. Give the scene train and test files, or choose '
                'a rule such as "random:10%".'
            )
        joined = parts[TRAIN]
        for role in sorted(parts.keys() - {TRAIN}):
            joined, rest = pair_labels(joined, parts[role])
            if role == TEST and cubes.tested:
                rest = off_training_ground(TrainingSet(cubes.layout, joined), rest)
            if shared := len(parts[role]) - len(rest):
                log.info(f"Left out {shared:,} pixels of {rest.name} that an earlier mask holds.")
            joined, parts[role] = joined.plus(rest), rest
        roles = np.empty(len(joined), np.uint8)
        for role, part in parts.items():
            roles[np.searchsorted(joined.flat, part.flat)] = role
        return joined, roles
