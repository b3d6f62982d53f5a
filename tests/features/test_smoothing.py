import numpy as np
import pytest

from bandwise.features.smoothing import Edges, _rounds, reach


def random_tile(seed, shape=(23, 31)):
    rng = np.random.default_rng(seed)
    guide = rng.normal(0, 0.4, (*shape, 3)).astype(np.float32)
    guide[:, shape[1] // 2 :] += 2
    return guide, rng.random(shape) > 0.05, rng.normal(size=(*shape, 2)).astype(np.float32)


def plain_smoothing(edges, values, scale):
    for radius, limit in _rounds(scale):
        for positions in (edges.across, edges.down):
            places = np.arange(positions.shape[1])
            within = np.abs(positions[:, :, None] - positions[:, None]) <= radius
            within &= np.abs(places[:, None] - places) <= limit
            values = (within / within.sum(axis=2, keepdims=True) @ values).swapaxes(0, 1)
    return values


@pytest.mark.parametrize("shape", [(23, 31), (1, 9), (9, 1)])
@pytest.mark.parametrize("scale", [2, 8, 30])
def test_running_sums_give_the_means_of_the_windows(shape, scale):
    guide, valid, values = random_tile(scale, shape)
    edges = Edges.of(guide, valid)
    expected = plain_smoothing(edges, values, scale)
    np.testing.assert_allclose(edges.smooth(values, scale), expected, atol=1e-6)


def test_nothing_crosses_no_data_or_a_strong_edge():
    guide, valid = np.zeros((20, 30, 1), np.float32), np.ones((20, 30), bool)
    valid[:, 10], guide[:, 20:] = False, 100
    values = np.repeat(np.float32([1, 2, 3]), 10)[None, :, None].repeat(20, axis=0)
    np.testing.assert_array_equal(Edges.of(guide, valid).smooth(values, 60), values)


def test_a_halo_of_the_reach_gives_the_whole_images_result():
    guide, valid, values = random_tile(1, (60, 60))
    halo = reach(12)
    part = np.s_[25 - halo : 35 + halo, 20 - halo : 40 + halo]
    whole = Edges.of(guide / 9, valid).smooth(values, 12)
    tile = Edges.of(guide[part] / 9, valid[part]).smooth(values[part], 12)
    np.testing.assert_array_equal(tile[halo:-halo, halo:-halo], whole[25:35, 20:40])


def test_costs_may_wrap_round_beside_a_wide_gap():
    valid = np.tile(np.arange(3000) % 4 < 3, (2, 1))
    values = np.tile(np.arange(3000, dtype=np.float32) // 4, (2, 1))[..., None]
    valid[:, :2000] = False
    edges = Edges.of(np.zeros((2, 3000, 1), np.float32), valid)
    assert edges.across.min() < 0
    np.testing.assert_array_equal(edges.smooth(values, 30), values)


def test_drawn_pixels_average_to_the_smoothed_value():
    guide, valid, values = random_tile(2)
    edges, (rows, columns) = Edges.of(guide, valid), np.nonzero(valid[:6, :20])
    drawn = edges.draw(rows, columns, 12, 2000, np.random.default_rng(0))
    assert valid.ravel()[drawn].all()
    estimate = values.reshape(-1, 2)[drawn].mean(axis=1)
    np.testing.assert_allclose(estimate, edges.smooth(values, 12)[rows, columns], atol=0.1)
