"""The random forest of Seyrek and Uysal (2024)."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from pydantic import Field

from bandwise.arrays import Floats, Mask
from bandwise.data.legend import MAX_CLASSES
from bandwise.data.training_set import TrainingSet
from bandwise.features.projection import Projection
from bandwise.models.array_checks import StoredArrays, require, whole_number
from bandwise.models.contract import Classifier, Fit, FitOptions, ModelSpec, Scores, State
from bandwise.models.pixelwise import (
    PAPER,
    PixelwiseSettings,
    Sample,
    few_labels_allowed,
    search_folds,
    search_sample,
    training_sample,
)
from bandwise.models.trees import PIXELS, FeatureRule, Trees, count_votes, grow, join, well_formed
from bandwise.parallel import thread_count, thread_map

TREE_GRID = (100, 250, 500, 750, 1000, 1200)

_FEATURE_RULES: dict[FeatureRule, Any] = {"sqrt": math.sqrt, "log2": math.log2}


class ForestSettings(PixelwiseSettings):
    search_folds: int | None = Field(
        None, ge=2, le=20, description="Folds of the grid search; out of bag if not given."
    )
    trees: int | None = Field(None, ge=1, le=10_000, description="Searched if not given.")
    max_features: FeatureRule | None = Field(
        None, description="Features tried per split; searched if not given."
    )


class Forest(Classifier):
    classes: int

    def __init__(self, projection: Projection, trees: Trees, classes: int) -> None:
        self.projection, self.trees, self.classes = projection, trees, classes

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        votes = count_votes(self.trees, features[wanted], self.classes)
        votes /= len(self.trees.roots)
        return Scores(votes.argmax(axis=1), votes)

    def working_memory(self, rows: int, columns: int) -> int:
        per_thread = 4 * PIXELS * (self.classes + self.projection.features + 9)
        return super().working_memory(rows, columns) + thread_count() * per_thread

    def state(self) -> State:
        return State({"classes": self.classes}, self.projection.to_arrays() | self.trees._asdict())


def restore(state: State) -> Forest:
    stored = StoredArrays(state.arrays)
    projection = stored.take_projection(may_scale_bands=True)
    classes = whole_number(state.values, "classes", 2, MAX_CLASSES)
    trees = Trees(
        stored.take("roots", np.uint32, "trees"),
        stored.take("feature", np.uint16, "nodes"),
        stored.take("threshold", np.float32, "nodes"),
        stored.take("right", np.uint32, "nodes"),
        stored.take("first_vote", np.uint32, stored.sizes["nodes"] + 1),
        stored.take("vote_class", np.uint16, "votes"),
        stored.take("vote_share", np.float32, "votes"),
    )
    stored.require_all_taken()
    require(well_formed(trees, projection.features, classes), "trees are damaged")
    return Forest(projection, trees, classes)


def _out_of_bag(
    sample: Sample, trees: list[Trees], unseen: Mask, sizes: Sequence[int]
) -> list[int]:
    """For the first trees of each size, the pixels that those which did not draw them get right."""
    shape = len(sample.targets), int(sample.targets.max()) + 1

    def added(span: tuple[int, int]) -> Floats:
        votes = np.zeros(shape, np.float32)
        for number in range(*span):
            if (own := unseen[number]).any():
                votes[own] += count_votes(trees[number], sample.features[own], shape[1])
        return votes

    votes = np.cumsum(thread_map(added, pairwise([0, *sizes])), axis=0)
    return [int((each.argmax(axis=1) == sample.targets).sum()) for each in votes]


def _held_out(
    sample: Sample, held: Mask, sizes: Sequence[int], rule: FeatureRule, seed: int
) -> list[int]:
    """The same count for one fold of a cross-validation."""
    features, targets = sample
    trees = join(grow(Sample(features[~held], targets[~held]), sizes[-1], rule, seed)[0])
    forests = (trees._replace(roots=trees.roots[:size]) for size in sizes)
    votes = (count_votes(forest, features[held], int(targets.max()) + 1) for forest in forests)
    return [int((each.argmax(axis=1) == targets[held]).sum()) for each in votes]


def _search(sample: Sample, settings: ForestSettings, seed: int) -> tuple[list[Trees], FeatureRule]:
    """The best forest of the grid. The largest forest holds all the smaller ones."""
    sizes = TREE_GRID if settings.trees is None else (settings.trees,)
    # Rules that try equally many features, as both do for 15 components, grow the same forests.
    distinct: dict[int, FeatureRule] = {}
    for rule, function in _FEATURE_RULES.items():
        if settings.max_features in (None, rule):
            distinct.setdefault(max(int(function(sample.features.shape[1])), 1), rule)
    rules, small = list(distinct.values()), search_sample(sample, settings, seed)
    correct, grown = np.zeros((len(sizes), len(rules)), int), {}
    for column, rule in enumerate(rules if correct.size > 1 else ()):
        if settings.search_folds:
            for held in search_folds(small, settings.search_folds, seed):
                correct[:, column] += _held_out(small, held, sizes, rule, seed)
        else:
            grown[rule], unseen = grow(small, sizes[-1], rule, seed)
            correct[:, column] = _out_of_bag(small, grown[rule], unseen, sizes)
    row, column = divmod(int(correct.argmax()), len(rules))
    size, rule = sizes[row], rules[column]
    if grown and len(small.targets) == len(sample.targets):
        return grown[rule][:size], rule
    return grow(sample, size, rule, seed)[0], rule


def _fit(data: TrainingSet, settings: ForestSettings, options: FitOptions) -> Fit:
    projection, sample, notes = training_sample(data, settings, options.seed)
    with few_labels_allowed():
        grown, rule = _search(sample, settings, options.seed)
    trees = join(grown)
    return Fit(
        Forest(projection, trees, len(data.labels.legend)),
        settings.as_used(projection) | {"trees": len(grown), "max_features": rule},
        {"nodes": len(trees.right), "notes": notes},
    )


SPECS = [ModelSpec("random-forest", "trees", PAPER, ForestSettings, _fit, restore)]
