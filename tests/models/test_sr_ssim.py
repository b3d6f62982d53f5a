from itertools import pairwise, product

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import bandwise
from bandwise.data.scene import Scene
from bandwise.features.band_selection import band_runs, ranked_bands, structural_similarity
from bandwise.models import sr_ssim
from tests.cube_files import write_envi
from tests.scenes import fields


def test_similarity_follows_its_definition_and_leaves_out_gaps():
    cube = fields(rows=7, columns=8, bands=4, side=3, noise=0.1)[0]
    cube[2, 3] = np.nan
    expected = []
    for row, column in product(range(5), range(6)):
        window = cube[row : row + 3, column : column + 3].reshape(9, 4).astype(float)
        means, covariance = window.mean(axis=0), np.cov(window.T)
        squares, variances = (np.add.outer(v, v) for v in (means**2, np.diag(covariance)))
        brightness = (2 * np.outer(means, means) + 0.02**2) / (squares + 0.02**2)
        expected.append(brightness * (2 * covariance + 0.06**2) / (variances + 0.06**2))
    found = structural_similarity(*sr_ssim._windows(Scene.of([bandwise.open_cube(cube)])), 2)
    np.testing.assert_allclose(found, np.nanmean(expected, axis=0), atol=1e-5)


def test_the_best_bands_are_one_from_each_family():
    family = np.repeat([0, 1, 2], 7)
    similarity = np.where(np.equal.outer(family, family), 0.8, 0.2)
    for hub, likeness in (3, 0.97), (8, 0.96), (20, 0.95):
        similarity[hub, hub - 1] = similarity[hub - 1, hub] = likeness
    assert family[ranked_bands(similarity)[:3]].tolist() == [0, 1, 2]


def test_runs_end_where_the_correlation_does():
    family = np.repeat([0, 1, 2], [3, 10, 5])
    covariance = 0.1 + np.equal.outer(family, family)
    assert band_runs(covariance, 3) == [slice(0, 3), slice(3, 13), slice(13, 18)]
    for count in range(1, 19):
        sizes = [run.stop - run.start for run in band_runs(covariance, count)]
        assert (len(sizes), sum(sizes), min(sizes) > 0) == (count, 18, True)


def test_each_end_of_a_run_is_the_best_between_its_neighbours():
    covariance = np.cov(np.random.default_rng(0).normal(size=(30, 50)).cumsum(axis=0))
    correlation = np.abs(covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)))

    def criterion(start, cut, stop):
        left, right = (np.triu(correlation[a:b, a:b]).sum() for a, b in [(start, cut), (cut, stop)])
        return correlation[start:cut, cut:stop].sum() / (left * right)

    for one, other in pairwise(band_runs(covariance, 4)):
        cuts = range(one.start + 2, other.stop - 1)
        assert one.stop == min(cuts, key=lambda cut: criterion(one.start, cut, other.stop))


@pytest.mark.parametrize("partition", [True, False])
def test_it_is_a_forest_on_the_bands_that_it_lists(partition, tmp_path):
    cube, ids = fields(rows=24, columns=24, side=8, noise=0.2)
    path = write_envi(tmp_path / "cube.bil", cube, wavelength=[400 + 10 * n for n in range(24)])
    opened = bandwise.open_cube(path, exclude="1-3")
    settings = {"bands": 3, "trees": 9, "partition": partition}
    bandwise.fit(opened, ids, "sr-ssim", seed=2, **settings).save(tmp_path / "model.safetensors")
    model = bandwise.load_model(tmp_path / "model.safetensors")
    chosen = np.array(model.details["chosen_bands"]) - 1
    assert model.details["chosen_wavelengths_nm"] == (400 + 10 * chosen).tolist()
    assert f"{400 + 10 * chosen[-1]}.0 nm" in model.details["notes"][0]
    forest = RandomForestClassifier(9, random_state=2).fit(cube[ids > 0][:, chosen], ids[ids > 0])
    expected = forest.predict_proba(cube.reshape(-1, 24)[:, chosen]).reshape(24, 24, -1)
    np.testing.assert_allclose(model.predict_proba(path), expected, atol=1e-6)
    # Neither the labels nor the cube's units choose the bands.
    other = bandwise.fit(1024 * cube[..., 3:], ids.T, "sr-ssim", **settings)
    assert other.details["chosen_bands"] == (chosen - 2).tolist()


def test_few_bands_are_all_kept_and_a_cube_with_no_window_is_refused():
    cube, ids = fields(rows=12, columns=12, bands=5, side=4)
    assert bandwise.fit(cube, ids, "sr-ssim", trees=1).settings["bands"] == 5
    with pytest.raises(bandwise.BandwiseError, match="3 x 3"):
        bandwise.fit(cube[1:3], ids[1:3], "sr-ssim", bands=2)
