"""The ways of dividing a training set's labels into folds."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.assess.blocks import block_folds, lie_wall_to_wall, sample_a_background
from bandwise.assess.dealing import deal_fields
from bandwise.assess.draws import draw_per_class
from bandwise.assess.fields import MOST_GROUPS, find_fields
from bandwise.assess.folds import Folds, runnable
from bandwise.assess.ground import ground_of
from bandwise.assess.groups import merge_groups
from bandwise.assess.texture import Texture
from bandwise.data.groups import joined_groups
from bandwise.data.labels import Labels
from bandwise.data.regions import connected_regions
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError

MOST_FOLDS = 50
LEAST_DEFAULT_GAP = 5
"""Models look at a pixel's neighbours, even where the spectra are noisy."""

_NOT_ASSESSED = (
    "Too few classes have labels in a second field, so accuracy on new fields is not assessed. "
    "Label a second place for each class."
)


def field_labels(data: TrainingSet, gap: int | None = None) -> tuple[Labels, int]:
    """The labels grouped by field, and the gap, which is measured if it is not given."""
    labels = data.labels
    if labels.named_groups:
        fields: Integers = np.unique(labels.groups, return_inverse=True)[1]
    elif gap is not None:
        widest = max(max(cube.grid.shape) for cube in data.scene.cubes)
        fields = merge_groups(ground_of(data.scene).moved(labels), min(gap, widest))
    else:
        texture = Texture.of(data)
        gap, fields = max(texture.reach, LEAST_DEFAULT_GAP), find_fields(data, texture)
    return replace(labels, groups=fields), gap or 0


@dataclass(frozen=True, kw_only=True)
class Split(ABC):
    gap: int | None = None
    """Groups of one class this close count as one. By default the scene's edges decide."""

    def __post_init__(self) -> None:
        if self.gap is not None and self.gap < 0:
            raise BandwiseError(f"Cannot use a gap of {self.gap} pixels. Give 0 or more.")

    @abstractmethod
    def divide(self, data: TrainingSet, seed: int = 0) -> Folds: ...


@dataclass(frozen=True)
class SpatialSplit(Split):
    """Whole fields are held out in turn or, where labels lie wall to wall, square blocks."""

    folds: int = 5
    patch: int = 1
    """No test pixel's patch of this side holds a training pixel, however little that leaves."""

    def divide(self, data: TrainingSet, seed: int = 0) -> Folds:
        fields, gap = field_labels(data, self.gap)
        placed = ground_of(data.scene).moved(data.labels)
        lone = not fields.named_groups and _share_in_several_groups(fields) < 0.25
        if not fields.named_groups and (
            lie_wall_to_wall(data)
            or fields.groups.max() >= MOST_GROUPS
            or sample_a_background(placed, fields.groups)
        ):
            folds = block_folds(data, self.folds, (self.patch // 2, gap), seed)
        elif lone and self.patch > 1:
            reason = "Most classes are a single field"
            folds = block_folds(data, self.folds, (self.patch // 2, gap), seed, reason)
        elif lone:
            folds = Folds("groups", fields, data.labels.groups, (), gap, "")
        else:
            folds = self._field_folds(fields, placed, gap, seed)
        if not len(folds):
            return replace(folds, description=_NOT_ASSESSED)
        if self.patch > 1:
            size = f"{self.patch} \N{MULTIPLICATION SIGN} {self.patch}"
            promise = f"No test pixel's patch of {size} holds a training pixel."
            folds = replace(folds, description=f"{folds.description} {promise}")
        once = _each_place_once(data)
        return replace(folds, masks=runnable(fields, [(a, b & once) for a, b in folds.masks]))

    def _field_folds(self, fields: Labels, placed: Labels, gap: int, seed: int) -> Folds:
        if fields.named_groups or (self.gap is not None and self.patch > 1):
            gaps = gap, gap
        else:  # A gap that was given has joined the groups within it, and costs no label.
            gaps = (LEAST_DEFAULT_GAP, gap) if self.gap is None else (0, 0)
        gaps = max(gaps[0], self.patch // 2), max(gaps[1], self.patch // 2)
        places = np.column_stack([placed.rows, placed.columns]).astype(float)
        dealt, margin = deal_fields(fields, places, self.folds, gaps, seed)
        masks = runnable(fields, dealt)
        description = (
            f"Whole {'groups of labels' if fields.named_groups else 'fields'} are held out in "
            f"turn: {fields.groups.max() + 1:,} groups in {len(masks)} folds."
        )
        if margin:
            description += (
                f" Training pixels within a gap of {margin} pixels of a test pixel are left out."
            )
        elif gap:
            description += f" Groups of one class count as one within a gap of {gap} pixels."
        if 0 < margin < gap:
            description += (
                f" The spectra stay correlated over {gap}, but so wide a gap leaves too little to "
                "train on, so accuracy on new ground may be lower."
            )
        return Folds("groups", fields, placed.groups, masks, margin or gap, description)


@dataclass(frozen=True)
class RandomSplit(Split):
    """Training pixels are drawn within each class, as in the papers, and the rest test."""

    size: float
    """Below 1, the share of each class that trains. Otherwise, the pixels of each class."""

    def divide(self, data: TrainingSet, seed: int = 0) -> Folds:
        return self.draw(*field_labels(data, self.gap), seed)

    def draw(self, labels: Labels, gap: int, seed: int) -> Folds:
        """For labels whose groups are already the units that intervals should resample."""
        sizes = np.bincount(labels.targets)
        if self.size < 1:
            counts = np.minimum(np.round(sizes * self.size), sizes - 1)
            amount = f"{self.size * 100:g} % of the pixels"
        else:
            counts = np.where(sizes > self.size, self.size, sizes // 2)
            amount = f"{self.size:g} pixels" + " (or half)" * bool((counts < self.size).any())
        train = draw_per_class(labels.targets, np.maximum(counts, 1).astype(int), seed)
        description = f"In each class, {amount} are drawn at random to train, and the rest test."
        return drawn_fold(labels, train, gap, description)


@dataclass(frozen=True)
class GivenSplit(Split):
    """Every label trains, and these test. The two have one legend and share no pixel."""

    test: Labels

    def divide(self, data: TrainingSet, seed: int = 0) -> Folds:
        both = data.labels.plus(self.test)
        fields, gap = field_labels(replace(data, labels=both), self.gap)
        trains = np.isin(both.flat, data.labels.flat)
        description = f"The test pixels are those of {self.test.name}."
        return Folds("given", fields, both.groups, ((trains, ~trains),), gap, description)


def parse_split(text: str, gap: int | None = None) -> Split:
    """`spatial[:FOLDS]`, `cube[:FOLDS]`, `disjoint:PATCH`, `random:10%` or `random:10`."""
    tidy = "".join(text.lower().split())
    if match := re.fullmatch(r"(spatial|cube)(?::(\d{1,9}))?", tidy):
        from bandwise.assess.cube_split import CubeSplit

        if 2 <= (folds := int(match[2] or 5)) <= MOST_FOLDS:
            return (CubeSplit if match[1] == "cube" else SpatialSplit)(folds, gap=gap)
    elif (match := re.fullmatch(r"disjoint:(\d{1,3})", tidy)) and int(match[1]):
        return SpatialSplit(patch=int(match[1]), gap=gap)
    elif match := re.fullmatch(r"random:(\d*\.?\d+)%", tidy):
        if 0 < float(match[1]) < 100:
            return RandomSplit(float(match[1]) / 100, gap=gap)
    elif (match := re.fullmatch(r"random:(\d{1,9})", tidy)) and int(match[1]):
        return RandomSplit(int(match[1]), gap=gap)
    raise BandwiseError(
        f"Cannot use the split {text!r}. Write spatial, spatial:5 (2 to {MOST_FOLDS} folds), "
        "cube, cube:5, disjoint:13 (the side of a patch), random:10% (above 0 and below 100) or "
        "random:10 (pixels per class)."
    )


def drawn_fold(labels: Labels, train: Mask, gap: int, description: str) -> Folds:
    """One fold, whose training pixels are grouped as if they were the only labels."""
    drawn = labels.take(train)
    groups: Integers = np.full(len(labels), -1)
    groups[train] = connected_regions(drawn.rows, drawn.columns, drawn.ids)
    masks = runnable(labels, [(train, ~train)])
    return Folds("random", replace(labels, named_groups=False), groups, masks, gap, description)


def _each_place_once(data: TrainingSet) -> Mask:
    """Of the labels that several cubes have for one place and class, one at random."""
    labels, pairs = data.labels, data.same_ground(data.labels)
    once = np.ones(len(labels), bool)
    if pairs.size:
        same = labels.ids[pairs[0]] == labels.ids[pairs[1]]
        places = joined_groups(np.arange(len(labels)), *pairs[:, same])
        order = np.random.default_rng(0).permutation(len(labels))
        once[:] = False
        once[order[np.unique(places[order], return_index=True)[1]]] = True
    return once


def _share_in_several_groups(labels: Labels) -> float:
    counts = labels.groups_per_class
    return float((counts > 1).sum() / (counts > 0).sum())
