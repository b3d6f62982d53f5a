"""Each run's pixels, which all of its models share."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bandwise.arrays import Integers, Mask
from bandwise.assess.draws import draw_per_class
from bandwise.assess.folds import Folds
from bandwise.assess.groups import deal_folds
from bandwise.assess.splits import RandomSplit, SpatialSplit, drawn_fold, parse_split
from bandwise.data.labels import Labels
from bandwise.errors import BandwiseError, unknown_name
from bandwise.models.estimator import require_two_classes
from bandwise.studies.conditions import Light
from bandwise.studies.file import OWN, Experiment, SplitEntry
from bandwise.studies.format_1_split import divide_as_then
from bandwise.studies.scenes import TEST, TRAIN, UNUSED, VALIDATION, StudyScene, digest_of

# Each draw has its own stream, so that none echoes the one that split the labels.
_VALIDATION_STREAM, _SAMPLE_STREAM = 1 << 32, 2 << 32


@dataclass(frozen=True, eq=False)
class Fold:
    """Held as a byte per label, so that many runs on a large scene stay small."""

    labels: Labels
    roles: Integers
    seed: int
    stored_digest: str | None = None
    """The `fitting_digest` of a fold that was read from a study's folder."""
    _parts: dict[tuple[object, ...], "Pixels"] = field(default_factory=dict, init=False)

    def part(self, role: int, size: int | None = None, light: Light | None = None) -> "Pixels":
        """A run's models share these, and with them the work of naming their files."""
        return self._parts.setdefault((role, size, light), Pixels(self, role, size, light))

    def pixels(self, role: int) -> Labels:
        return self.labels.take(self.roles == role)

    def count(self, role: int) -> int:
        return int(np.count_nonzero(self.roles == role))

    @cached_property
    def fitting_digest(self) -> str:
        """Of all that a model is shown."""
        if self.stored_digest:
            return self.stored_digest
        digest = hashlib.sha256()
        for role in (TRAIN, VALIDATION):
            part = self.pixels(role)
            # Only the grouping matters, and not the numbers that the groups carry.
            _, first, groups = np.unique(part.groups, return_index=True, return_inverse=True)
            digest.update(np.stack([part.flat, part.ids, first[groups]], dtype="<i8").tobytes())
            digest.update(repr(part.legend.only(part.ids).names).encode())
        return digest.hexdigest()

    def sample(self, size: int) -> Mask:
        """Marks `size` of the test pixels. A smaller sample lies within every larger one."""
        rng = np.random.default_rng(self.seed + _SAMPLE_STREAM)
        return rng.permutation(self.count(TEST)) < size


@dataclass(frozen=True, eq=False)
class Pixels:
    """A fold's pixels in one role, or a sample of its test pixels, perhaps under other light."""

    fold: Fold
    role: int
    size: int | None = None
    light: Light | None = None

    @property
    def sampled(self) -> bool:
        return self.size is not None and self.size < self.fold.count(self.role)

    def mask(self) -> Mask:
        """Which of the role's pixels these are."""
        if self.sampled:
            return self.fold.sample(self.size or 0)
        return np.ones(self.fold.count(self.role), bool)

    def labels(self) -> Labels:
        return self.fold.labels.take(np.flatnonzero(self.fold.roles == self.role)[self.mask()])

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.labels().flat.astype("<i8").tobytes()).hexdigest()[:16]

    @property
    def file(self) -> str:
        lit = f"-{digest_of(self.light)[:8]}" if self.light else ""
        return f"predicted-{self.digest}{lit}.npz"

    @property
    def tsne_file(self) -> str:
        return f"tsne-{self.digest}.npz"


@dataclass(frozen=True, eq=False)
class Trial:
    """One run's folds."""

    number: int
    seed: int
    folds: list[Fold]
    description: str

    @cached_property
    def digest(self) -> str:
        """Equal for trials of one set of labels in which every pixel has the same roles."""
        return hashlib.sha256(b"".join(fold.roles.tobytes() for fold in self.folds)).hexdigest()

    def sample_size(self, fold: Fold, wanted: int | None) -> int:
        """A fold's part of a sample that is spread over all folds."""
        own, total = fold.count(TEST), sum(each.count(TEST) for each in self.folds)
        return own if wanted is None else min(-(-wanted * own // total), own)


def _counts_per_class(labels: Labels, counts: dict[str, int] | list[int]) -> list[int]:
    legend = labels.legend
    if isinstance(counts, list):
        if len(counts) != len(legend):
            raise BandwiseError(
                f"The split lists {len(counts)} counts for {len(legend)} classes. Give one per "
                "class, in order of class id."
            )
        return counts
    valid = [*legend.names, *map(str, legend.ids), "others"]
    for key in counts:
        if key not in valid:
            raise unknown_name("class", key, valid)
    wanted = [
        counts.get(c.name) or counts.get(str(c.id)) or counts.get("others", 0) for c in legend
    ]
    if missing := [entry.name for entry, count in zip(legend, wanted, strict=True) if not count]:
        raise BandwiseError(
            f"The split has no count for {', '.join(missing)}. Give each one, or add others = N."
        )
    return wanted


def _counted_split(labels: Labels, counts: dict[str, int] | list[int], seed: int) -> Folds:
    wanted = _counts_per_class(labels, counts)
    sizes = np.bincount(labels.targets, minlength=len(wanted))
    for entry, count, size in zip(labels.legend, wanted, sizes, strict=True):
        if count >= size:
            raise BandwiseError(
                f"The split asks for {count} training pixels of {entry.name}, which has {size}. "
                "Lower the count, so that some are left to test."
            )
    train = draw_per_class(labels.targets, wanted, seed)
    description = "The given number of pixels of each class are drawn at random to train."
    return drawn_fold(labels, train, 0, description)


def _drawn(labels: Labels, entry: SplitEntry, seed: int) -> Folds | None:
    """The split, if its rule draws pixels at random."""
    if entry.counts is not None:
        return _counted_split(labels, entry.counts, seed)
    split = parse_split(str(entry.rule))
    return split.draw(labels, 0, seed) if isinstance(split, RandomSplit) else None


def _split(
    scene: StudyScene, entry: SplitEntry, gap: int | None, seed: int, format_1: bool
) -> Folds:
    require_two_classes(scene.labels)
    if (drawn := _drawn(scene.labels, entry, seed)) is not None:
        return drawn
    split = parse_split(str(entry.rule), gap)
    if format_1 and isinstance(split, SpatialSplit):
        return divide_as_then(split, scene.data, seed)
    return split.divide(scene.data, seed)


def _from_masks(scene: StudyScene, entry: SplitEntry, seed: int) -> tuple[Fold, str]:
    """A test cube always tests whole, so a rule can only draw from the training mask."""
    fold = Fold(*scene.masks, seed)
    require_two_classes(train := fold.pixels(TRAIN))
    if entry.rule == OWN:
        return fold, "The scene's own masks divide the pixels."
    train = replace(train, legend=train.legend.only(train.ids))
    if (drawn := _drawn(train, entry, seed)) is None:
        raise BandwiseError(
            f'The split "{entry.label}" would train on the test cube. Use "{OWN}" or, to train on '
            'fewer labels, a rule such as "random:10".'
        )
    roles, groups, members = fold.roles.copy(), fold.labels.groups.copy(), fold.roles == TRAIN
    roles[members] = np.where(drawn.masks[0][0], TRAIN, UNUSED)
    if not train.named_groups:
        groups[members] = drawn.training_groups
    description = f"The training pixels are drawn from the training mask, by {entry.label}."
    return Fold(replace(fold.labels, groups=groups), roles, seed), description


def _with_validation(fold: Fold, share: float, groups: Integers | None) -> Fold:
    """Set some training pixels aside, in the way that the test pixels were set aside."""
    train, seed = fold.pixels(TRAIN), fold.seed + _VALIDATION_STREAM
    sizes = np.bincount(train.targets)
    if groups is not None:
        aside = (
            deal_folds(train.targets, groups[fold.roles == TRAIN], max(round(1 / share), 2), seed)
            == 0
        )
        aside &= (np.bincount(train.targets[~aside], minlength=len(sizes)) > 0)[train.targets]
    else:
        counts = np.minimum(np.round(sizes * share), sizes - 1).astype(int)
        aside = draw_per_class(train.targets, counts, seed)
    if not aside.any():
        raise BandwiseError(
            f"The {len(train)} training pixels are too few to set {100 * share:g} % aside for "
            "validation. Train on more, or give the scene a validation mask."
        )
    roles = fold.roles.copy()
    roles[np.flatnonzero(roles == TRAIN)[aside]] = VALIDATION
    return replace(fold, roles=roles)


def make_trial(
    scene: StudyScene,
    entry: SplitEntry,
    experiment: Experiment,
    validation: float,
    number: int,
    *,
    format_1: bool = False,
) -> Trial:
    """With `format_1`, as the release that wrote that format drew it."""
    seed, groups = experiment.seed + number - 1, None
    if entry.rule == OWN or scene.cubes.tested:
        fold, description = _from_masks(scene, entry, seed)
        folds = [fold]
        if len(scene.cubes.opened) > 1 and fold.labels.named_groups:
            groups = fold.labels.groups
    else:
        split = _split(scene, entry, experiment.gap, seed, format_1)
        if not split.masks:
            raise BandwiseError("It has too few labels to hold any out. Label more places.")
        folds = [
            Fold(split.for_fitting, np.select(masks, [TRAIN, TEST], UNUSED).astype(np.uint8), seed)
            for masks in split.masks[: experiment.folds]
        ]
        description = split.description
        groups = None if split.kind == "random" else split.labels.groups
        if len(split) > 1:
            description += f" Each run pools {len(folds)} of the {len(split)} folds."
    if validation and not folds[0].count(VALIDATION):
        folds = [_with_validation(fold, validation, groups) for fold in folds]
        description += f" About {100 * validation:g} % of the training pixels validate instead."
    return Trial(number, seed, folds, " ".join([description, *scene.remarks]))
