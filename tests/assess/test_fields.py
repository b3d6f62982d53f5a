"""Which labels count as one field, and what is held out with them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

import bandwise
from bandwise.assess.controls import position_only
from bandwise.assess.ground import ground_of
from bandwise.assess.splits import field_labels, parse_split
from bandwise.data.training_set import TrainingSet
from bandwise.models.auto.inner_folds import group_labels
from tests.campaigns import cut_line
from tests.scenes import make_split

SIDE = 24
PLAN = np.array([[1, 1, 2, 3], [2, 3, 3, 1], [3, 2, 1, 2]])
FIELD = np.kron(np.arange(PLAN.size).reshape(PLAN.shape), np.ones((SIDE, SIDE), int))
TRUTH = PLAN.ravel()[FIELD].astype(np.uint8)
INNER = ndimage.minimum_filter(FIELD, 5) == ndimage.maximum_filter(FIELD, 5)


def farm():
    """Every field has a spectrum of its own, so neighbours of one class have an edge."""
    rng = np.random.default_rng(0)
    values = rng.normal(1, 0.2, (PLAN.size, 10))[FIELD] + rng.normal(0, 0.02, (*FIELD.shape, 10))
    return values.astype(np.float32)


def points(fields, count, seed=0):
    rng, ids = np.random.default_rng(seed), np.zeros_like(TRUTH)
    for field in fields:
        chosen = rng.choice(np.flatnonzero((field == FIELD) & INNER), count, replace=False)
        ids.flat[chosen] = PLAN.flat[field]
    return ids


def split_of(values, ids, **options):
    cube = bandwise.open_cube(values, **options)
    return make_split(cube, bandwise.read_labels(ids, cube))


def same_partition(first, second):
    return len({*zip(first, second, strict=True)}) == len({*first}) == len({*second})


@pytest.mark.parametrize("ids", [*(points(range(12), 4, seed) for seed in range(3)), TRUTH * INNER])
def test_the_groups_are_the_fields(ids):
    labels = split_of(farm(), ids).labels
    assert same_partition(labels.groups, FIELD[labels.rows, labels.columns])


def test_one_field_per_class_is_not_assessed():
    split = split_of(farm(), points([0, 2, 5], 6))
    assert (len(split), split.labels.groups.max()) == (0, 2)
    assert "second field" in split.description


@pytest.mark.parametrize("ids", [points(range(12), 30), TRUTH * INNER])
def test_without_edges_test_pixels_lie_beyond_the_correlation(ids):
    noise = np.random.default_rng(0).normal(size=(*TRUTH.shape, 8))
    split = split_of(ndimage.gaussian_filter(noise, (4, 4, 0)), ids)
    assert len(split) > 1
    assert split.gap >= 7
    for fold in split:
        places = [np.column_stack([part.rows, part.columns]) for part in fold]
        assert cdist(*places, "chebyshev").min() > split.gap


@pytest.mark.parametrize("ids", [points(range(12), 4), TRUTH * INNER])
def test_a_mask_does_not_change_the_test(ids):
    plain, masked = split_of(farm(), ids), split_of(farm(), ids, mask=ids > 0)
    assert plain.description == masked.description
    np.testing.assert_array_equal(plain.masks, masked.masks)


@pytest.mark.parametrize("gap", [None, 3])
def test_named_groups_stand_even_wall_to_wall(gap):
    cube = bandwise.open_cube(farm())
    labels = bandwise.read_labels(TRUTH, cube)
    labels = replace(labels, groups=FIELD.ravel(), named_groups=True)
    split = make_split(cube, labels, gap=gap)
    assert split.kind == "groups"
    assert same_partition(split.labels.groups, labels.groups)
    for train, test in split:
        assert not {*FIELD[train.rows, train.columns]} & {*FIELD[test.rows, test.columns]}


def test_a_dense_sample_of_a_background_gets_blocks():
    rng = np.random.default_rng(0)
    blobs = ndimage.gaussian_filter(rng.normal(size=(90, 90)), 3) > 0.06
    values = rng.normal(1 + blobs[..., None], 0.05, (90, 90, 6))
    assert split_of(values, (1 + blobs) * (rng.random(blobs.shape) < 0.1)).kind == "blocks"


@pytest.fixture
def two_lines(tmp_path):
    """They share the second and third columns of fields, and label different pixels of them."""
    cubes, labels = [], []
    for seed, (left, right) in enumerate([(0, 3 * SIDE), (SIDE, 4 * SIDE)]):
        cut_line(tmp_path / f"{seed}.tif", farm() * (1 + seed / 10), left, right)
        cubes.append(bandwise.open_cube(tmp_path / f"{seed}.tif"))
        ids = points(range(12), 6, seed) * (np.arange(len(TRUTH))[:, None] % 2 == seed)
        labels.append(bandwise.read_labels(ids[:, left:right], cubes[-1]))
    return TrainingSet.of(cubes, labels)


def fields_under(data, labels):
    second = data.scene.cube_numbers(labels.rows)
    return FIELD[labels.rows - second * data.scene.tops[1], labels.columns + SIDE * second]


def test_a_field_in_two_lines_is_one_field(two_lines):
    fields, _ = field_labels(two_lines)
    assert same_partition(fields.groups, fields_under(two_lines, fields))
    for rule in ("spatial", "cube"):
        split = parse_split(rule).divide(two_lines)
        assert len(split) or rule == "cube"
        for train, test in split:
            assert not {*fields_under(two_lines, train)} & {*fields_under(two_lines, test)}


def test_the_control_measures_on_the_ground_or_not_at_all(two_lines):
    second = two_lines.scene.cube_numbers(two_lines.labels.rows) == 1
    halves = two_lines.labels.take(~second), two_lines.labels.take(second)
    control = position_only(*halves, ground_of(two_lines.scene))
    assert control.distances.max() < 2 * SIDE
    assert control.accuracy(halves[1].ids) > 0.5

    cubes = [bandwise.open_cube(farm()) for _ in range(2)]
    data = TrainingSet.of(cubes, [bandwise.read_labels(points([0, 2], 3), cube) for cube in cubes])
    halves = data.labels.take(slice(6)), data.labels.take(slice(6, None))
    assert position_only(*halves, ground_of(data.scene)).accuracy(halves[1].ids) is None


def test_inner_folds_never_cut_a_specimen():
    cubes = [bandwise.open_cube(farm()[:SIDE, :SIDE]) for _ in range(4)]
    parts = [bandwise.read_labels(np.full((SIDE, SIDE), n % 2 + 1), cubes[n]) for n in range(4)]
    data = TrainingSet.of(cubes, parts)
    labels = replace(data.labels, named_groups=True)
    grouping = group_labels(replace(data, labels=labels), labels)
    assert same_partition(grouping.pieces, data.scene.cube_numbers(labels.rows))


def test_lines_too_many_to_read_divide_no_field(monkeypatch):
    monkeypatch.setattr("bandwise.assess.fields._MOST_PIXELS", 100)
    cube = bandwise.open_cube(farm())
    data = TrainingSet.of([cube], [bandwise.read_labels(points(range(12), 20), cube)])
    labels, _ = field_labels(data)
    assert len({*zip(labels.groups, FIELD[labels.rows, labels.columns], strict=True)}) == PLAN.size
