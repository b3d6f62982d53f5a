from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import bandwise
from bandwise.assess.controls import position_only
from bandwise.assess.draws import thin
from bandwise.assess.groups import NEVER_TESTED, deal_folds, merge_groups
from bandwise.assess.splits import GivenSplit, parse_split
from bandwise.assess.texture import Texture
from bandwise.data.training_set import TrainingSet
from tests.scenes import fields, make_split


def scene(ids, sigma=0):
    noise = np.random.default_rng(0).normal(size=(*ids.shape, 6))
    cube = bandwise.open_cube(ndimage.gaussian_filter(noise, (sigma, sigma, 0)))
    return cube, bandwise.read_labels(ids, cube)


def scattered(seed, share):
    rng = np.random.default_rng(seed)
    shape = rng.integers(20, 45, 2)
    return rng.integers(1, 4, shape) * (rng.random(shape) < share)


def places(labels):
    return np.column_stack([labels.rows, labels.columns])


@pytest.mark.parametrize("seed", range(25))
def test_merging_equals_all_pairs(seed):
    _, labels = scene(scattered(seed, 0.05))
    gap = seed % 9
    linked = (cdist(places(labels), places(labels), "chebyshev") <= gap) & (
        labels.ids[:, None] == labels.ids
    )
    expected = connected_components(linked | (labels.groups[:, None] == labels.groups))[1]
    merged = merge_groups(labels, gap)
    np.testing.assert_array_equal(merged[:, None] == merged, expected[:, None] == expected)


@pytest.mark.parametrize("seed", range(10))
def test_spatial_folds_keep_each_class_a_gap_away_and_lose_no_label(seed):
    cube, labels = scene(scattered(seed, 0.06))
    split = make_split(cube, labels, "spatial:4", gap=2, seed=seed)
    assert (split.kind, len(split)) == ("groups", 4)
    for train, test in split:
        np.testing.assert_array_equal(np.union1d(train.flat, test.flat), labels.flat)
        assert set(train.ids) == set(labels.ids)
        apart = cdist(places(train), places(test), "chebyshev")
        assert apart[train.ids[:, None] == test.ids].min() > 2
    tested = np.concatenate([fold.test.flat for fold in split])
    np.testing.assert_array_equal(np.sort(tested), labels.flat)


def test_a_class_with_one_group_trains_in_every_fold():
    _, ids = fields(side=16, rows=64, columns=80)
    ids[0, 0] = 9
    for train, test in make_split(*scene(ids), gap=1):
        assert 9 in train.ids
        assert 9 not in test.ids


def test_a_group_that_spans_classes_stays_whole():
    _, ids = fields()
    cube, labels = scene(ids)
    labels = replace(labels, groups=labels.columns // 12)
    for train, test in make_split(cube, labels, gap=0):
        assert not set(train.columns // 12) & set(test.columns // 12)


def test_many_small_groups_are_dealt_evenly():
    targets = np.append(np.arange(12_000) % 3, [3, 3, 4])
    dealt = deal_folds(targets, np.arange(len(targets)), 5)
    for target in range(3):
        assert np.ptp(np.bincount(dealt[targets == target])) <= 2
    assert dealt[-3] != dealt[-2]
    assert dealt[-1] == NEVER_TESTED


def one_polygon_each():
    ids = np.zeros((200, 200), int)
    ids[5:35, 5:35], ids[150:180, 20:50], ids[100:130, 160:190] = 1, 2, 3
    return ids


@pytest.mark.parametrize(
    ("ids", "reason"),
    [
        (
            np.pad(np.kron(scattered(0, 1)[:9, :9], np.ones((9, 9), int)), 60),
            "wall to wall",
        ),
        (np.kron(np.arange(64).reshape(8, 8) * 3 % 7 + 1, np.ones((12, 12), int)), "wall to wall"),
    ],
)
def test_blocks_replace_groups_and_keep_a_margin(ids, reason):
    split = make_split(*scene(ids))
    assert split.kind == "blocks"
    assert reason in split.description
    assert split.gap > 0
    assert set(np.concatenate([fold.test.ids for fold in split])) == set(ids[ids > 0])
    for train, test in split:
        reach = ndimage.maximum_filter(test.to_array() > 0, 2 * split.gap + 1)
        assert not reach[train.rows, train.columns].any()


def test_one_pixel_per_class_gives_no_fold():
    ids = np.zeros((20, 20), int)
    ids[2, 2], ids[15, 15] = 1, 2
    for rule in ("spatial", "random:10%", "random:3"):
        assert len(make_split(*scene(ids), rule)) == 0


@pytest.mark.parametrize(("rule", "counts"), [("random:10%", [20, 1, 1]), ("random:5", [5, 5, 1])])
def test_random_rules_draw_within_each_class(rule, counts):
    ids = np.zeros((20, 20), int)
    ids[:10], ids[12, :8], ids[15, :3] = 1, 2, 3
    cube, labels = scene(ids)
    ((train, test),) = make_split(cube, labels, rule, seed=1)
    assert np.bincount(train.ids)[1:].tolist() == counts
    np.testing.assert_array_equal(np.setdiff1d(labels.flat, train.flat), test.flat)
    np.testing.assert_array_equal(make_split(cube, labels, rule, seed=1)[0].train.flat, train.flat)
    assert (make_split(cube, labels, rule, seed=2)[0].train.flat != train.flat).any()


@pytest.mark.parametrize(
    "text",
    ["", "blocks", "spatial:1", "spatial:999", "random", "random:0", "random:0.1", "random:100%"],
)
def test_a_bad_rule_is_refused_with_the_forms(text):
    with pytest.raises(bandwise.BandwiseError, match="random:10%"):
        parse_split(text)


def test_thinning_keeps_rare_classes():
    targets = np.repeat([0, 1, 2], [9000, 990, 10])
    assert np.bincount(targets[thin(targets, 1000)]).tolist() == [900, 99, 10]
    assert thin(targets, 10_000).all()


def test_the_range_grows_with_the_spectra_s_smoothness():
    ids = one_polygon_each()
    rough, smooth, smoother = (
        Texture.of(TrainingSet.of(*zip(scene(ids, sigma)))).reach for sigma in (0, 3, 8)
    )
    assert rough == 1
    assert 4 <= smooth <= 7
    assert 12 <= smoother <= 20


@pytest.mark.parametrize("seed", range(5))
def test_the_control_takes_a_nearest_training_pixel(seed):
    _, labels = scene(fields(seed=seed)[1])
    chosen = labels.groups % 3 > 0
    train, test = labels.take(chosen), labels.take(~chosen)
    control = position_only(train, test)
    apart = cdist(places(test), places(train))
    np.testing.assert_allclose(control.distances, apart.min(axis=1))
    nearest = np.isclose(apart, apart.min(axis=1, keepdims=True))
    assert (nearest & (control.ids[:, None] == train.ids)).any(axis=1).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_first_fold_tests_every_class_that_any_fold_does(seed):
    cube = bandwise.open_cube("indian-pines")
    split = make_split(cube, bandwise.read_labels("indian-pines", cube), seed=seed)
    assert set(split[0].test.ids) == {2, 3, 5, 6, 10, 11, 12, 14, 15}
    assert sum(len(fold.test) for fold in split) == 9142


def test_the_groups_that_fitting_sees_owe_nothing_to_test_labels():
    cube, labels = scene(fields()[1])
    drawn = make_split(cube, labels, "random:20%")[0]
    alone = bandwise.read_labels(drawn.train.to_array(), cube)
    np.testing.assert_array_equal(drawn.train.groups, alone.groups)
    np.testing.assert_array_equal(
        GivenSplit(drawn.test).divide(TrainingSet.of([cube], [alone]))[0].train.groups, alone.groups
    )
