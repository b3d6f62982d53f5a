import numpy as np
import pytest
import shapely
from affine import Affine
from pyproj import Geod, Transformer
from statsmodels.stats.proportion import proportion_confint

from bandwise.assess.area import estimate_areas, mapped_areas
from bandwise.assess.stratified import allocate, draw, sample_size
from bandwise.io.class_map import open_map
from tests.label_files import UTM, block, write_raster


def geodesic_hectares(shape, transform, crs):
    outline = shapely.affinity.affine_transform(shape.segmentize(0.1), transform.to_shapely())
    degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform(*outline.exterior.xy)
    return abs(Geod(ellps="WGS84").polygon_area_perimeter(*degrees)[0]) / 1e4


@pytest.mark.parametrize(
    ("transform", "crs", "tolerance"),
    [
        (Affine(0.05, 0, 179, 0, -0.1, 80), 4326, 1e-5),
        (Affine(1e-6, 0, 13, 0, -1e-6, 52) @ Affine.rotation(30), 4326, 1e-5),
        (Affine(5000, 0, 1e6, 0, -5000, 9e6), 3857, 1e-5),
        (Affine(2000, 0, -40_000, 0, -2000, 300_000), 3413, 1e-5),
        (Affine(10, 0, 1e6, 0, -10, 2e5), 2263, 1e-3),
        (UTM, 32633, 1e-3),
    ],
)
def test_hectares_are_those_on_the_ground(tmp_path, transform, crs, tolerance):
    values = np.ones((300, 50), np.uint8)
    values[200:], values[:, 40:] = 2, 0
    areas = mapped_areas(
        open_map(write_raster(tmp_path / "a.tif", values, transform, crs, nodata=0))
    )
    shapes = (block(0, 0, 200, 40), block(200, 0, 100, 40))
    expected = [geodesic_hectares(shape, transform, crs) for shape in shapes]
    np.testing.assert_allclose(areas.hectares, expected, rtol=tolerance)
    assert (areas.pixels.tolist(), areas.nodata_pixels) == ([8000, 4000], 3000)


def test_intervals_cover_the_true_area_where_pixels_differ_in_size(tmp_path):
    rng = np.random.default_rng(0)
    mapped = rng.choice(np.array([1, 2], np.uint8), (160, 60), p=[0.8, 0.2])
    # Errors gather in the north, where pixels are small, so counting pixels would be biased.
    wrong = rng.random(mapped.shape) < np.linspace(0.6, 0, 160)[:, None]
    truth = np.where(wrong, 3 - mapped, mapped)
    grid = (Affine(0.5, 0, 0, 0, -0.5, 80), 4326)
    actual = mapped_areas(open_map(write_raster(tmp_path / "truth.tif", truth, *grid))).hectares[1]
    areas = mapped_areas(open_map(write_raster(tmp_path / "map.tif", mapped, *grid)))
    in_memory, results = open_map(mapped), []
    for seed in range(300):
        design = draw(in_memory, areas, np.array([150, 100]), seed)
        pixels = design.rows, design.columns
        figures = estimate_areas(
            areas, areas.legend, design.strata, truth[pixels], areas.ground.at(*pixels)
        )
        results.append([figures["classes"][1][key] for key in ("area", "area_margin")])
    estimates, margins = np.transpose(results)
    assert estimates.mean() == pytest.approx(actual, rel=0.015)
    assert 0.92 <= np.mean(np.abs(estimates - actual) < margins) <= 0.98


def test_every_pixel_can_be_drawn_across_windows(monkeypatch):
    monkeypatch.setattr("bandwise.io.labels.id_raster._TILE_PIXELS", 16)
    values = np.random.default_rng(0).choice([1.0, 5, 9, np.nan], (9, 70)).repeat(2, axis=1)
    class_map = open_map(values)
    areas = mapped_areas(class_map)
    design = draw(class_map, areas, areas.pixels, 0)
    found = np.full(values.shape, np.nan)
    found[design.rows, design.columns] = design.strata
    np.testing.assert_array_equal(found, values)
    assert len(design.rows) == np.isfinite(values).sum()


def test_allocation():
    areas = mapped_areas(open_map(np.repeat([1, 2, 3, 4], [7000, 2900, 95, 5]).reshape(100, 100)))
    assert sample_size(0.02, 0.8) == 400
    assert allocate(areas, 400, 30, exact=False).tolist() == [280, 116, 30, 5]
    assert allocate(areas, 200, 30, exact=True).tolist() == [117, 48, 30, 5]
    for total in (8, 9, 57, 9_999, 20_000):
        counts = allocate(areas, total, 30, exact=True)
        assert counts.sum() == min(total, 10_000)
        assert ((counts >= 2) & (counts <= areas.pixels)).all()


def test_a_few_points_give_no_area_below_zero_and_no_exact_figure():
    areas = mapped_areas(open_map(np.repeat([1, 2, 3], [9000, 900, 100]).reshape(100, 100)))
    mapped = np.repeat([1, 2, 3], [4, 2, 2])
    reference = np.array([1, 1, 1, 3, 2, 2, 3, 3])
    estimate = estimate_areas(areas, areas.legend, mapped, reference, np.ones(8))
    assert estimate["classes"][2]["area"] < estimate["classes"][2]["area_margin"]
    for entry in estimate["classes"]:
        for key, most in (("area", 10_000), ("users_accuracy", 1), ("producers_accuracy", 1)):
            low, high = entry[f"{key}_interval"]
            assert 0 <= low <= entry[key] <= high <= most
            assert min(high - low, entry[f"{key}_margin"]) > 0.01 * most
    wilson = proportion_confint(2, 2, method="wilson")
    assert estimate["classes"][1]["users_accuracy_interval"] == pytest.approx(wilson, abs=1e-4)
