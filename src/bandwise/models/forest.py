"""The random forest of Seyrek and Uysal (2024). scikit-learn grows it; flat arrays apply it."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from bandwise.arrays import Floats, Integers, Mask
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
    training_sample,
)
from bandwise.parallel import chunks, compiled, thread_count, thread_map

TREE_GRID = (100, 250, 500, 750, 1000, 1200)

FeatureRule = Literal["sqrt", "log2"]
_FEATURE_RULES: dict[FeatureRule, Any] = {"sqrt": math.sqrt, "log2": math.log2}
_PIXELS = 16_384


class ForestSettings(PixelwiseSettings):
    trees: int | None = Field(None, ge=1, le=10_000, description="Searched if not given.")
    max_features: FeatureRule | None = Field(
        None, description="Features tried per split; searched if not given."
    )


class Trees(NamedTuple):
    """Every node of every tree. A node's left child is the next node."""

    roots: Integers
    feature: Integers
    threshold: Floats
    right: Integers
    """The right child; 0 marks a leaf."""
    first_vote: Integers
    """A leaf's votes run from its entry here to the next node's."""
    vote_class: Integers
    vote_share: Floats


def _flatten(tree: Any) -> Trees:
    leaves = tree.children_left < 0
    threshold = tree.threshold.astype(np.float32)
    # Rounding down keeps `value <= threshold` the same for every float32 value.
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    nodes, classes = np.nonzero(tree.value[:, 0] * leaves[:, None])
    return Trees(
        np.zeros(1, np.uint32),
        np.maximum(tree.feature, 0).astype(np.uint16),
        threshold,
        np.maximum(tree.children_right, 0).astype(np.uint32),
        np.searchsorted(nodes, np.arange(tree.node_count + 1)).astype(np.uint32),
        classes.astype(np.uint16),
        tree.value[nodes, 0, classes].astype(np.float32),
    )


def join(trees: Sequence[Trees]) -> Trees:
    nodes = np.cumsum([0, *(len(tree.right) for tree in trees)], dtype=np.uint32)
    votes = np.cumsum([0, *(len(tree.vote_class) for tree in trees)], dtype=np.uint32)
    shifted = [
        tree._replace(
            roots=tree.roots + node,
            right=np.where(tree.right, tree.right + node, 0),
            first_vote=tree.first_vote[:-1] + vote,
        )
        for tree, node, vote in zip(trees, nodes, votes, strict=False)
    ]
    joined = Trees(*map(np.concatenate, zip(*shifted, strict=True)))
    return joined._replace(first_vote=np.append(joined.first_vote, votes[-1]))


@compiled()
def _add_votes(trees: Trees, values: Floats, votes: Floats) -> None:
    """Pour all pixels through each tree: values (features, pixels), votes (classes, pixels).

    Each node deals its list of pixels to the two ends of a second list. That loop has no branch
    to mispredict and no chain of dependent loads, unlike walking one pixel down a tree.
    """
    pixels = values.shape[1]
    lists = np.empty((2, pixels), np.uint16)
    stack = np.empty((pixels + 1, 4), np.int64)
    for root in trees.roots:
        for pixel in range(pixels):
            lists[0, pixel] = pixel
        stack[0] = (np.int64(root), 0, pixels, 0)
        depth = 1
        while depth:
            depth -= 1
            node, start, stop, side = stack[depth]
            source = lists[side]
            if trees.right[node] == 0:
                for vote in range(trees.first_vote[node], trees.first_vote[node + 1]):
                    tally, share = votes[trees.vote_class[vote]], trees.vote_share[vote]
                    for position in range(np.uint64(start), np.uint64(stop)):
                        tally[source[position]] += share
                continue
            target, column = lists[1 - side], values[trees.feature[node]]
            threshold = trees.threshold[node]
            low, high = np.uint64(start), np.uint64(stop - 1)
            for position in range(np.uint64(start), np.uint64(stop)):
                member = source[position]
                above = np.uint64(column[member] > threshold)
                target[low] = member
                target[high] = member
                low += np.uint64(1) - above
                high -= above
            middle = np.int64(low)
            if middle < stop:
                stack[depth] = (np.int64(trees.right[node]), middle, stop, 1 - side)
                depth += 1
            if middle > start:
                stack[depth] = (node + 1, start, middle, 1 - side)
                depth += 1


def _votes(trees: Trees, points: Floats, classes: int) -> Floats:
    """(points, classes): the sum of the trees' probabilities."""
    votes = np.empty((len(points), classes), np.float32)

    def count(part: slice) -> None:
        tally = np.zeros((classes, part.stop - part.start), np.float32)
        _add_votes(trees, np.ascontiguousarray(points[part].T), tally)
        votes[part] = tally.T

    rounds = -(-len(points) // (_PIXELS * thread_count()))
    thread_map(count, chunks(len(points), -(-len(points) // (rounds * thread_count()))))
    return votes


class Forest(Classifier):
    classes: int

    def __init__(self, projection: Projection, trees: Trees, classes: int) -> None:
        self.projection, self.trees, self.classes = projection, trees, classes

    def score(self, features: Floats, valid: Mask, wanted: Mask) -> Scores:
        votes = _votes(self.trees, features[wanted], self.classes)
        votes /= len(self.trees.roots)
        return Scores(votes.argmax(axis=1), votes)

    def working_memory(self, rows: int, columns: int) -> int:
        per_thread = 4 * _PIXELS * (self.classes + self.projection.features + 9)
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
    require(_well_formed(trees, projection.features, classes), "trees are damaged")
    return Forest(projection, trees, classes)


def _well_formed(trees: Trees, features: int, classes: int) -> bool:
    """The compiled loop checks no index, and ends only if children follow their parents."""
    leaves = trees.right == 0
    parents = np.flatnonzero(~leaves).astype(np.uint32)
    roots_and_children = np.concatenate([trees.roots, parents + 1, trees.right[parents]])
    roots_and_children.sort()
    first, stop = trees.first_vote[:-1], trees.first_vote[1:]
    return bool(
        # Each node is either a root or the child of one parent.
        np.array_equal(roots_and_children, np.arange(len(leaves), dtype=np.uint32))
        and (trees.right[parents] > parents).all()
        and trees.feature.max() < features
        # The leaves, and no other nodes, share out all the votes.
        and (first[0], stop[-1]) == (0, len(trees.vote_class))
        and np.where(leaves, first < stop, first == stop).all()
        and trees.vote_class.max() < classes
        and trees.vote_share.min() > 0
    )


def grow(sample: Sample, count: int, rule: FeatureRule, seed: int) -> list[Trees]:
    """The trees of scikit-learn's `RandomForestClassifier` with the same seed.

    They are grown one by one, which skips the ensemble's checks and holds no dense leaf tables.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeClassifier

    pixels = len(sample.targets)
    features = np.asfortranarray(sample.features)

    def one(tree_seed: int) -> Trees:
        bootstrap = np.random.RandomState(tree_seed).randint(0, pixels, pixels)
        weights = np.bincount(bootstrap, minlength=pixels).astype(np.float64)
        with config_context(skip_parameter_validation=True, assume_finite=True):
            tree = DecisionTreeClassifier(max_features=rule, random_state=tree_seed)
            tree.fit(features, sample.targets, sample_weight=weights, check_input=False)
        return _flatten(tree.tree_)

    return thread_map(one, np.random.RandomState(seed).randint(2**31 - 1, size=count).tolist())


def _search(sample: Sample, settings: ForestSettings, seed: int) -> tuple[int, FeatureRule]:
    sizes = TREE_GRID if settings.trees is None else (settings.trees,)
    # Rules that try equally many features, as both do for 15 components, grow the same forests.
    distinct: dict[int, FeatureRule] = {}
    for rule, function in _FEATURE_RULES.items():
        if settings.max_features in (None, rule):
            distinct.setdefault(max(int(function(sample.features.shape[1])), 1), rule)
    rules = list(distinct.values())
    (features, targets), folds = search_folds(sample, settings, seed)
    classes = int(targets.max()) + 1
    correct = np.zeros((len(sizes), len(rules)), int)
    for held in folds if correct.size > 1 else ():
        for column, rule in enumerate(rules):
            # The largest forest holds all the smaller ones.
            trees = join(grow(Sample(features[~held], targets[~held]), sizes[-1], rule, seed))
            for row, size in enumerate(sizes):
                votes = _votes(trees._replace(roots=trees.roots[:size]), features[held], classes)
                correct[row, column] += (votes.argmax(axis=1) == targets[held]).sum()
    row, column = divmod(int(correct.argmax()), len(rules))
    return sizes[row], rules[column]


def _fit(data: TrainingSet, settings: ForestSettings, options: FitOptions) -> Fit:
    projection, sample, notes = training_sample(data, settings, options.seed)
    with few_labels_allowed():
        count, rule = _search(sample, settings, options.seed)
        trees = join(grow(sample, count, rule, options.seed))
    chosen = {"trees": count, "max_features": rule}
    return Fit(
        Forest(projection, trees, len(data.labels.legend)),
        settings.as_used(projection) | chosen,
        {"nodes": len(trees.right), "notes": notes},
    )


SPECS = [ModelSpec("random-forest", "trees", PAPER, ForestSettings, _fit, restore)]
