"""The ways of dividing a training set's labels into folds."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.assess.draws import draw_per_class
from bandwise.assess.folds import Folds, runnable
from bandwise.assess.gap import correlation_range
from bandwise.assess.groups import deal_folds, merge_groups, shared_border
from bandwise.data.labels import Labels
from bandwise.data.regions import connected_regions
from bandwise.data.training_set import TrainingSet
from bandwise.errors import BandwiseError

MOST_FOLDS = 50
LEAST_DEFAULT_GAP = 5
"""Scattered labels in one field must join even where the spectra are noisy."""

_WALL_TO_WALL = 0.8
_LEAST_BLOCK = 4
_NOT_ASSESSED = (
    "No class has labels far enough apart to hold some out, so accuracy is not assessed. "
    "Label a second place for each class."
)


@dataclass(frozen=True, kw_only=True)
class Split(ABC):
    gap: int | None = None
    """Groups of one class this close count as one. By default it is measured on the scene."""

    def __post_init__(self) -> None:
        if self.gap is not None and self.gap < 0:
            raise BandwiseError(f"Cannot use a gap of {self.gap} pixels. Give 0 or more.")

    @abstractmethod
    def divide(self, data: TrainingSet, seed: int = 0) -> Folds: ...

    def _merged(self, data: TrainingSet) -> tuple[Labels, int, str]:
        """The labels with near groups joined, the gap, and the reason for that gap."""
        labels = data.labels

        def at(gap: int) -> Labels:
            return replace(labels, groups=merge_groups(labels, min(gap, max(labels.grid.shape))))

        if self.gap is not None:
            return at(self.gap), self.gap, "as given"
        if labels.named_groups:
            return replace(labels, groups=np.unique(labels.groups, return_inverse=True)[1]), 0, ""
        reach = correlation_range(data)
        gap, reason = max(reach, LEAST_DEFAULT_GAP), f"the spectra stay correlated over {reach}"
        merged = at(gap)
        # Whole groups at a narrower gap are a sterner test than the blocks that would replace them.
        while gap > LEAST_DEFAULT_GAP and _share_in_several_groups(merged) < 0.5:
            gap = max(gap * 2 // 3, LEAST_DEFAULT_GAP)
            merged = at(gap)
        return merged, gap, reason + ", but so wide a gap leaves too few groups" * (gap < reach)


@dataclass(frozen=True)
class SpatialSplit(Split):
    """Whole groups are held out in turn or, where groups would mislead, square blocks."""

    folds: int = 5

    def divide(self, data: TrainingSet, seed: int = 0) -> Folds:
        merged, gap, reason = self._merged(data)
        if not merged.named_groups and (why := _reason_for_blocks(data, merged)):
            return self._blocks(data, gap, seed, why)
        dealt = deal_folds(merged.targets, merged.groups, self.folds, seed)
        masks = runnable(merged, [(dealt != fold, dealt == fold) for fold in range(self.folds)])
        description = (
            f"Whole groups of labels are held out in turn: {merged.groups.max() + 1:,} groups in "
            f"{len(masks)} folds."
        )
        if self.gap is not None or not merged.named_groups:
            description += (
                f" Groups of one class count as one if they lie within a gap of {gap} pixels "
                f"({reason})."
            )
        description = description if masks else _NOT_ASSESSED
        return Folds("groups", merged, data.labels.groups, masks, gap, description)

    def _blocks(self, data: TrainingSet, gap: int, seed: int, reason: str) -> Folds:
        """The largest square blocks that still spread most classes over the folds."""
        labels, folds = data.labels, self.folds
        rows = labels.rows.astype(np.int64) - labels.rows.min()
        columns = labels.columns.astype(np.int64) - labels.columns.min()
        targets, sizes = labels.targets, np.bincount(labels.targets)
        side = max(int(np.sqrt((rows.max() + 1) * (columns.max() + 1) / (3 * folds))), _LEAST_BLOCK)
        while True:
            width = int(columns.max()) // side + 3
            squares = rows // side * width + columns // side
            blocks = data.joined_across_cubes(squares)
            dealt = deal_folds(targets, blocks, folds, seed)
            held = [
                np.bincount(targets[dealt == f], minlength=len(sizes)) for f in range(-1, folds)
            ]
            spread = (np.max(held, axis=0) <= sizes * 2 / 3).sum(where=sizes > 1)
            if spread >= 0.75 * (sizes > 1).sum() or side == _LEAST_BLOCK:
                break
            side = max(side * 2 // 3, _LEAST_BLOCK)

        margin = min(gap, side // 4)
        names, first = np.unique(squares, return_index=True)
        near = np.zeros((folds, len(labels)), bool)
        for down, across in product((-margin, margin), repeat=2):
            touched = (rows + down) // side * width + (columns + across) // side
            found = np.searchsorted(names, touched) % len(names)
            near |= (names[found] == touched) & (dealt[first][found] == np.arange(folds)[:, None])
        masks = runnable(labels, [(~near[fold], dealt == fold) for fold in range(folds)])
        description = (
            f"{reason}, so square blocks of {side} pixels are held out in turn, and training "
            f"pixels within {margin} of a test block are left out. Test blocks can share a field "
            "with training blocks, so accuracy on new ground is likely to be lower."
        )
        description = description if masks else _NOT_ASSESSED
        units = replace(labels, groups=blocks)
        return Folds("blocks", units, labels.groups, masks, margin, description)


@dataclass(frozen=True)
class RandomSplit(Split):
    """Training pixels are drawn within each class, as in the papers, and the rest test."""

    size: float
    """Below 1, the share of each class that trains. Otherwise, the pixels of each class."""

    def divide(self, data: TrainingSet, seed: int = 0) -> Folds:
        merged, gap, _ = self._merged(data)
        return self.draw(merged, gap, seed)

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
        merged, gap, _ = self._merged(replace(data, labels=both))
        trains = np.isin(both.flat, data.labels.flat)
        description = f"The test pixels are those of {self.test.name}."
        return Folds("given", merged, both.groups, ((trains, ~trains),), gap, description)


def parse_split(text: str, gap: int | None = None) -> Split:
    """`spatial`, `cube`, either with `:5` (folds), `random:10%` or `random:10` (per class)."""
    tidy = "".join(text.lower().split())
    if match := re.fullmatch(r"(spatial|cube)(?::(\d{1,9}))?", tidy):
        from bandwise.assess.cube_split import CubeSplit

        if 2 <= (folds := int(match[2] or 5)) <= MOST_FOLDS:
            return (CubeSplit if match[1] == "cube" else SpatialSplit)(folds, gap=gap)
    elif match := re.fullmatch(r"random:(\d*\.?\d+)%", tidy):
        if 0 < float(match[1]) < 100:
            return RandomSplit(float(match[1]) / 100, gap=gap)
    elif (match := re.fullmatch(r"random:(\d{1,9})", tidy)) and int(match[1]):
        return RandomSplit(int(match[1]), gap=gap)
    raise BandwiseError(
        f"Cannot use the split {text!r}. Write spatial, spatial:5 (2 to {MOST_FOLDS} folds), "
        "cube, cube:5, random:10% (above 0 and below 100) or random:10 (pixels per class)."
    )


def drawn_fold(labels: Labels, train: Mask, gap: int, description: str) -> Folds:
    """One fold, whose training pixels are grouped as if they were the only labels."""
    drawn = labels.take(train)
    groups: Integers = np.full(len(labels), -1)
    groups[train] = connected_regions(drawn.rows, drawn.columns, drawn.ids)
    masks = runnable(labels, [(train, ~train)])
    return Folds("random", replace(labels, named_groups=False), groups, masks, gap, description)


def _share_in_several_groups(labels: Labels) -> float:
    counts = labels.groups_per_class
    return float((counts > 1).sum() / (counts > 0).sum())


def _reason_for_blocks(data: TrainingSet, merged: Labels) -> str | None:
    if _share_in_several_groups(merged) <= 0.25:
        return "Nearly every class is a single group"
    labelled = len(merged) + merged.audit.counts.get("pixels_not_sampled", 0)
    if labelled >= _WALL_TO_WALL * data.scene.statistics.pixels:
        return "The labels cover the scene wall to wall"
    # Holding out a district's roofs while training on its streets teaches a model that the
    # district is street, and it then scores far below what it does on new ground.
    return "Where there are labels, they lie wall to wall" if shared_border(merged) > 0.5 else None
