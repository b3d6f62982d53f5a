"""`evaluate` and `sample`."""

import json

import geopandas
import numpy as np
import pandas
import pytest
from affine import Affine
from sklearn import metrics
from statsmodels.stats.contingency_tables import mcnemar

from bandwise import BandwiseError, open_cube, read_labels
from bandwise.data.fingerprint import fingerprint
from bandwise.data.legend import Legend
from bandwise.data.training_pixels import TrainingPixels
from bandwise.io.class_map import map_tags
from bandwise.workflows.evaluate import evaluate
from bandwise.workflows.sample import sample
from tests.label_files import GRID, UTM, block, frame, write_raster

LEGEND = Legend.of([1, 2, 3], {1: "water", 2: "oak", 3: "ash"}, own_ids=False)
TRUTH = np.repeat(np.array([[1, 2, 3]], np.uint8), 10, axis=1).repeat(20, axis=0)


def noisy(seed, share=0.3):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(GRID.shape) < share, rng.integers(1, 4, GRID.shape, np.uint8), TRUTH)


def write_map(path, values, training=None, transform=UTM):
    """A map as Bandwise records it."""
    cube = open_cube(write_raster(path.with_name("cube.tif"), np.ones((2, 20, 30), np.uint8)))
    labels = None if training is None else read_labels(training, GRID)
    trained = labels and TrainingPixels(GRID, labels.flat, "", labels.ids)
    legend = LEGEND if training is None else Legend.of(LEGEND.ids)
    return write_raster(
        path,
        values,
        transform,
        nodata=0,
        tags=map_tags(legend, [trained] if trained else [], cube.grid, fingerprint(cube.source)),
    )


def test_another_tools_map_against_scikit_learn(tmp_path, cli):
    values = noisy(0)
    values[:2] = 255
    path = write_raster(tmp_path / "map.tif", values, nodata=255)
    labels = write_raster(tmp_path / "labels.tif", TRUTH)
    result = json.loads(cli("evaluate", path, "--labels", labels, "--json").out)
    pair = TRUTH[2:].ravel(), values[2:].ravel()
    assert result["overall_accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
    assert result["average_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*pair))
    assert result["kappa"] == pytest.approx(metrics.cohen_kappa_score(*pair))
    assert result["confusion_matrix"]["counts"] == metrics.confusion_matrix(*pair).tolist()
    assert result["nodata_pixels_left_out"] == 60
    assert result["position_only_accuracy"] is result["area_weighted"] is None


def test_training_pixels_are_left_out_and_give_the_control(tmp_path, cli):
    training = np.zeros_like(TRUTH)
    training[:, [0, 19]] = TRUTH[:, [0, 19]]
    path = write_map(tmp_path / "map.tif", TRUTH, training)
    result = evaluate(path, TRUTH)
    assert (result["training_pixels_left_out"], result["test_pixels"]) == (40, 560)
    assert result["position_only_accuracy"] == pytest.approx(18 / 28)
    outcome = cli("evaluate", path, "--labels", write_raster(tmp_path / "train.tif", training))
    assert outcome.status == 1
    assert "none is left" in outcome.err

    cropped = write_map(
        tmp_path / "crop.tif", TRUTH[5:, 8:], training, UTM @ Affine.translation(8, 5)
    )
    assert evaluate(cropped, TRUTH[5:, 8:])["training_pixels_left_out"] == 15
    coarse = write_map(tmp_path / "coarse.tif", TRUTH[::5, ::5], training, UTM @ Affine.scale(5))
    assert evaluate(coarse, TRUTH[::5, ::5])["training_pixels_left_out"] == 8


def test_classes_match_by_name_and_rejected_pixels_are_errors(tmp_path, cli):
    values = TRUTH.copy()
    values[0] = LEGEND.unknown
    path = write_map(tmp_path / "map.tif", values)
    polygons = frame(
        [block(0, 0, 4, 5), block(0, 12, 4, 5), block(9, 9, 1, 1)], crop=["Water", "oak", "reed"]
    )
    polygons.to_file(tmp_path / "a.gpkg")
    result = evaluate(path, polygons)
    assert [(c["name"], c["producers_accuracy"]) for c in result["classes"]] == [
        ("water", 0.75),
        ("oak", 0.75),
        ("ash", None),
        ("reed", 0),
    ]
    assert result["area_weighted"] is None
    assert "not estimable" in cli("evaluate", path, "--labels", tmp_path / "a.gpkg").out
    with pytest.raises(BandwiseError, match="no class in common"):
        evaluate(write_raster(tmp_path / "numbers.tif", TRUTH), polygons)


def test_two_maps_on_different_grids_against_statsmodels(tmp_path, cli):
    first, second = noisy(0), noisy(1, 0.5)
    maps = (
        write_raster(tmp_path / "a.tif", first),
        write_raster(tmp_path / "b.tif", second[3:], UTM @ Affine.translation(0, 3)),
    )
    labels = write_raster(tmp_path / "labels.tif", TRUTH)
    result = json.loads(cli("evaluate", *maps, "--labels", labels, "--json").out)
    right = [(values == TRUTH)[3:].ravel() for values in (first, second)]
    oracle = mcnemar(metrics.confusion_matrix(*right), exact=False)
    assert result["mcnemar_statistic"] == pytest.approx(oracle.statistic)
    assert result["mcnemar_p_value"] == pytest.approx(oracle.pvalue)
    assert result["other_map"]["overall_accuracy"] == pytest.approx(right[1].mean())
    assert "the maps differ" in cli("evaluate", *maps, "--labels", labels).out


def test_the_worked_example_of_olofsson_to_the_hectare(tmp_path, cli):
    sizes = [200_000, 150_000, 3_200_000, 6_450_000, 500_000]
    values = np.repeat(np.array([1, 2, 3, 4, 0], np.uint8), sizes).reshape(-1, 2500)
    path = write_raster(tmp_path / "map.tif", values, UTM @ Affine.scale(3), nodata=0)
    assert cli("sample", path, "--out", tmp_path / "a.gpkg", "--min-per-class", 325).status == 0
    drawn = geopandas.read_file(tmp_path / "a.gpkg")
    counts = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    pandas.concat(
        drawn[drawn.stratum == stratum][: sum(row)].assign(reference=np.repeat([1, 2, 3, 4], row))
        for stratum, row in enumerate(counts, 1)
    ).to_file(tmp_path / "b.gpkg")
    result = evaluate(path, tmp_path / "b.gpkg")
    weighted = result["area_weighted"]
    assert [(round(c["area"]), round(c["area_margin"])) for c in weighted["classes"]] == [
        (21_158, 6_158),
        (11_686, 3_756),
        (285_770, 15_510),
        (581_386, 16_282),
    ]
    assert weighted["overall_accuracy"] == pytest.approx(0.9465, abs=5e-5)
    assert result["overall_accuracy"] == 587 / 640
    assert "21,158 +- 6,158" in cli("evaluate", path, "--labels", tmp_path / "b.gpkg").out


@pytest.fixture
def campaign(tmp_path):
    """A map, and its sample with the true class filled in."""
    path = write_map(tmp_path / "map.tif", noisy(0))
    sample(path, tmp_path / "points.gpkg", points=90)
    points = geopandas.read_file(tmp_path / "points.gpkg")
    points["reference"] = np.array(LEGEND.names)[TRUTH[points.pixel_row, points.pixel_col] - 1]
    return path, points


def test_the_design_survives_editing_and_other_formats(tmp_path, campaign):
    path, points = campaign
    expected = evaluate(path, points)["area_weighted"]
    assert expected["points"] == 90
    numbers = points.assign(reference=TRUTH[points.pixel_row, points.pixel_col])
    assert evaluate(path, numbers)["area_weighted"] == expected
    edited = points.sort_values("reference").to_crs(4326).assign(notes="seen")
    edited.loc[edited.reference == "oak", "reference"] = "2"
    edited.to_file(tmp_path / "a.shp")
    table = edited.assign(X=edited.geometry.x, Y=edited.geometry.y).drop(columns="geometry")
    table.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    for name in ("a.shp", "a.csv"):
        assert evaluate(path, tmp_path / name)["area_weighted"] == expected


def test_moved_and_unchecked_points_are_no_part_of_the_estimate(campaign):
    path, points = campaign
    free = np.setdiff1d(np.arange(600), points.pixel_row * 30 + points.pixel_col)[0]
    points.loc[0, "geometry"] = frame([block(*divmod(free, 30), 1, 1).centroid]).geometry[0]
    points.loc[1:3, "reference"] = None
    result = evaluate(path, points)
    assert result["area_weighted"]["points"] == 86
    assert any("4 of the 90" in note for note in result["notes"])


def test_a_class_with_no_checked_point_is_not_estimable(campaign):
    path, points = campaign
    result = evaluate(path, points[points.stratum != 3])
    water, _, ash = result["area_weighted"]["classes"]
    assert ash["area"] is ash["users_accuracy"] is None
    assert water["area_margin"] > 0
    json.dumps(result, allow_nan=False)

    lone = evaluate(path, points[(points.stratum != 3) | ~points.stratum.duplicated()])
    assert lone["area_weighted"]["classes"][0]["area_margin"] is None


def test_a_design_holds_only_for_the_map_that_was_sampled(tmp_path, campaign):
    path, points = campaign
    same_counts = write_map(tmp_path / "other.tif", noisy(0)[::-1])
    result = evaluate(same_counts, points, path)
    assert result["area_weighted"] is None
    assert result["other_map"]["area_weighted"]["points"] == 90
    assert any("another map" in note for note in result["notes"])


def test_a_map_with_no_georeference_gets_areas_in_pixels(tmp_path):
    sample(path := write_raster(tmp_path / "map.tif", TRUTH, None), tmp_path / "a.gpkg")
    points = geopandas.read_file(tmp_path / "a.gpkg")
    weighted = evaluate(path, points.assign(truth=points.stratum))["area_weighted"]
    assert (weighted["unit"], weighted["classes"][0]["area"]) == ("pixels", 200)


def test_sample_is_seeded_and_guards_its_output(tmp_path, cli, campaign):
    path, points = campaign
    out = tmp_path / "points.gpkg"
    assert "--overwrite" in cli("sample", path, "--out", out).err
    assert "is empty" in cli("evaluate", path, "--labels", out).err
    assert "fractions" in cli("sample", path, "--out", out, "--standard-error", 2).err
    for seed in (0, 1):
        cli("sample", path, "--out", out, "--points", 90, "--seed", seed, "--overwrite")
        assert geopandas.read_file(out).geometry.equals(points.geometry) == (seed == 0)
