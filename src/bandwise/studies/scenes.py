"""A study's scenes: their cubes, their labels and their own masks."""

import hashlib
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bandwise.arrays import Integers
from bandwise.data.fingerprint import fingerprint
from bandwise.data.labels import Labels
from bandwise.data.statistics import statistics
from bandwise.errors import BandwiseError
from bandwise.files import expanded
from bandwise.io.datasets import find_dataset
from bandwise.io.open_cube import open_cube
from bandwise.io.read_labels import pair_labels, read_labels
from bandwise.progress import log
from bandwise.studies.file import OWN, Experiment, SceneEntry, SplitEntry

UNUSED, TRAIN, VALIDATION, TEST = range(4)
"""A labelled pixel's role in a fold."""


def digest_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]


def has_masks(scene: SceneEntry) -> bool:
    dataset = find_dataset(scene.cube)
    return bool(scene.train or (dataset and not scene.labels and dataset.has_split))


def splits_of(scene: SceneEntry, experiment: Experiment) -> list[SplitEntry]:
    """A scene that lists its masks uses them, unless a split says otherwise by name."""
    shared = experiment.split or [SplitEntry(rule="spatial")]
    if scene.train and OWN not in [split.rule for split in shared]:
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
        bare = not path.exists() and source == Path(source).stem
        named = bare or "://" in source or (find_dataset(source) and not path.is_file())
        return source if named else str(path.absolute())

    sources = scene.model_dump(include={"cube", "labels", "train", "validation", "test", "mask"})
    return scene.model_copy(update={key: place(path) for key, path in sources.items() if path})


class StudyScene:
    def __init__(self, entry: SceneEntry, file_digest: Callable[[Path], str]) -> None:
        self.entry = entry
        self.dataset = find_dataset(entry.cube)
        self.options = entry.model_dump(include={"variable", "axes", "exclude"})
        self.cube = open_cube(entry.cube, mask=entry.mask, **self.options)
        for note in self.cube.notes:
            log.info(note)
        files = {*self.cube.files, *([Path(entry.mask)] if entry.mask else [])}
        # A GIS writes these beside a cube just by showing it. `identity` has what they change.
        files = {file for file in files if not file.name.endswith((".aux.xml", ".ovr"))}
        self.file_digests = sorted(map(file_digest, files))
        self.fingerprint = fingerprint(self.cube.source)
        self.valid_share = statistics(self.cube).pixels / self.cube.grid.window.pixels
        self.digest = digest_of(self.options, self.file_digests or self.fingerprint)
        """Of the cube that the user gave. Neither its path nor a new release changes it."""
        bands, share = self.cube.bands, round(self.valid_share, 9)
        self.identity = digest_of(self.digest, self.fingerprint, bands.used, bands.scale, share)
        """Of the cube as this release reads it."""

    def labels_of(self, split: SplitEntry) -> Labels:
        return self.masks[0] if split.rule == OWN else self.labels

    def labels_digest(self, split: SplitEntry) -> str:
        """Of the labels that the user gave for a split, without any grouping of Bandwise's own."""
        labels = self.labels_of(split)
        columns = [labels.flat, labels.ids]
        if self.entry.group_field:
            _, first, groups = np.unique(labels.groups, return_index=True, return_inverse=True)
            columns.append(first[groups])
        if split.rule == OWN:
            columns.append(self.masks[1])
        pixels = hashlib.sha256(np.stack(columns, dtype="<i8").tobytes())
        return digest_of(pixels.hexdigest(), labels.legend.names)

    def _read(self, source: str) -> Labels:
        entry = self.entry
        labels = read_labels(
            source,
            self.cube,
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
        if self.entry.train:
            return self.masks[0]
        if not (self.entry.labels or self.dataset):
            raise BandwiseError(
                'It has no labels. Write the scene as { cube = "...", labels = "..." } or, with '
                "--scene, pass --labels."
            )
        return self._read(self.entry.labels or self.entry.cube)

    @cached_property
    def masks(self) -> tuple[Labels, Integers]:
        """The pixels of the scene's own masks, and the role of each."""
        entry = self.entry
        sources = {TRAIN: entry.train, VALIDATION: entry.validation, TEST: entry.test}
        parts = {role: self._read(source) for role, source in sources.items() if source}
        if not parts and self.dataset and has_masks(entry):
            parts = dict(zip((TRAIN, TEST), self.dataset.official_split(self.cube), strict=True))
        if not parts:
            raise BandwiseError(
                f'The split "{OWN}" needs masks. Give the scene train and test files, or choose '
                'a rule such as "random:10%".'
            )
        joined = parts[TRAIN]
        for role in sorted(parts.keys() - {TRAIN}):
            joined, rest = pair_labels(joined, parts[role])
            if shared := len(parts[role]) - len(rest):
                log.info(f"Left out {shared:,} pixels of {rest.name} that an earlier mask holds.")
            joined = joined.plus(rest)
        roles = np.empty(len(joined), np.uint8)
        for role in sorted(parts, reverse=True):
            roles[np.searchsorted(joined.flat, parts[role].flat)] = role
        return joined, roles
