"""Decision trees as flat arrays: scikit-learn grows them, and one compiled loop applies them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from bandwise.arrays import Floats, Integers, Mask
from bandwise.models.pixelwise import Sample
from bandwise.parallel import chunks, compiled, thread_count, thread_map

FeatureRule = Literal["sqrt", "log2"]
PIXELS = 16_384
"""The most that a thread pours through the trees at once."""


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


def count_votes(trees: Trees, points: Floats, classes: int) -> Floats:
    """(points, classes): the sum of the trees' probabilities."""
    votes = np.empty((len(points), classes), np.float32)

    def count(part: slice) -> None:
        tally = np.zeros((classes, part.stop - part.start), np.float32)
        _add_votes(trees, np.ascontiguousarray(points[part].T), tally)
        votes[part] = tally.T

    rounds = -(-len(points) // (PIXELS * thread_count()))
    thread_map(count, chunks(len(points), -(-len(points) // (rounds * thread_count()))))
    return votes


def well_formed(trees: Trees, features: int, classes: int) -> bool:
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


def grow(sample: Sample, count: int, rule: FeatureRule, seed: int) -> tuple[list[Trees], Mask]:
    """The trees of scikit-learn's `RandomForestClassifier` with the same seed.

    Also (trees, pixels): the pixels that each tree did not draw, which are "out of its bag".
    They are grown one by one, which skips the ensemble's checks and holds no dense leaf tables.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeClassifier

    pixels = len(sample.targets)
    features, unseen = np.asfortranarray(sample.features), np.empty((count, pixels), bool)
    seeds = np.random.RandomState(seed).randint(2**31 - 1, size=count).tolist()

    def some(part: slice) -> list[Trees]:
        # Making a generator takes a tenth as long as growing a small tree, so one is seeded anew.
        generator, trees = np.random.RandomState(), []
        with config_context(skip_parameter_validation=True, assume_finite=True):
            for number in range(part.start, part.stop):
                generator.seed(seeds[number])
                weights = np.bincount(generator.randint(0, pixels, pixels), minlength=pixels)
                unseen[number] = weights == 0
                generator.seed(seeds[number])
                tree = DecisionTreeClassifier(max_features=rule, random_state=generator)
                tree.fit(features, sample.targets, weights.astype(np.float64), check_input=False)
                trees.append(_flatten(tree.tree_))
        return trees

    return list(chain.from_iterable(thread_map(some, chunks(count, 10)))), unseen
