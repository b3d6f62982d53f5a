import numpy as np
import pytest
import rasterio
from affine import Affine

import bandwise
from bandwise.report.words import percent, span
from tests.browser import open_page
from tests.label_files import write_raster
from tests.scenes import fields

NAMES = ["<script>alert(1)</script>", "=SUM(A1)", "50%_a&b $x^$", "Forêt"]
CUBE, IDS = fields(noise=0.3)
PLACE = Affine(10, 0, 500_000, 0, -10, 5_800_000)
SVM = {"model": "svm", "settings": {"C": 1, "gamma": 0.1}}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """From points, of which 20 lie off the image."""
    folder = tmp_path_factory.mktemp("report")
    cube = write_raster(folder / "cube.tif", CUBE.transpose(2, 0, 1), PLACE)
    rows, columns = (places[::8] for places in np.nonzero(IDS))
    x, y = rasterio.transform.xy(PLACE, rows, columns + 100 * (np.arange(len(rows)) < 20))
    lines = (
        f"{a},{b},{NAMES[i - 1]},{i}" for a, b, i in zip(x, y, IDS[rows, columns], strict=True)
    )
    (folder / "points.csv").write_text("\n".join(["x,y,class,class_id", *lines]), encoding="utf-8")
    return bandwise.classify(cube, folder / "points.csv", out=folder, **SVM)


@pytest.mark.parametrize("width", [1200, 390])
def test_the_page_gives_the_figures_of_metrics_json(result, width):
    metrics = result.metrics
    counts = metrics["confusion_matrix"]["counts"]
    assert counts != [list(column) for column in zip(*counts, strict=True)]
    with open_page(result.folder / "report.html", width) as page:
        assert page.inner_text("#headline-figure") == percent(metrics["map_accuracy"])
        assert span(metrics["intervals"]["map_accuracy"]) in page.inner_text("#headline")
        assert page.inner_text("#overall") == percent(metrics["overall_accuracy"])
        assert "20 of 203 points in points.csv were unusable" in page.inner_text("#cautions")
        order = ["#headline", "#cautions", ".frame", "#classes", "details"]
        tops = [page.locator(part).first.bounding_box()["y"] for part in order]
        assert tops == sorted(tops)
        assert page.locator("#legend tbody th").all_inner_texts() == NAMES
        assert page.locator("script").count() == 1

        assert not page.is_visible("#confusion")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        rows = page.locator("#confusion tbody tr").all()
        assert [list(map(int, row.locator("td").all_inner_texts())) for row in rows] == counts
        assert "Reference class" in page.inner_text("#confusion thead")
        assert f"Fold {len(metrics['folds'])}" in page.inner_text("#tests")
        assert page.inner_text("#command").startswith("bandwise.classify(cube=")
        page.click("label[for=view]")
        assert page.evaluate("getComputedStyle(document.getElementById('map')).opacity") == "0"

        assert "EPSG:32633" in page.inner_text("#crs")
        for zoom in (1, 2, 4):
            ground = page.locator("#map").bounding_box()
            assert ground["width"] / page.locator(".frame").bounding_box()["width"] == zoom
            metres = float(page.inner_text(".scale").split()[0])
            bar = page.locator(".scale i:visible").bounding_box()["width"]
            assert bar / ground["width"] == pytest.approx(metres / 600, 0.02)
            tick = page.locator(".ruler.across span:visible").first
            x, box = float("".join(tick.inner_text().split())), tick.bounding_box()
            share = (box["x"] + box["width"] / 2 - ground["x"]) / ground["width"]
            assert 500_000 + 600 * share == pytest.approx(x, abs=2)
            page.click("[aria-label='Zoom in']")


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({}, ["Reliability plot", "Importance of each band", 'id="scales"', "No georeference"]),
        (
            {"model": "mlp", "settings": {"epochs": 2}, "split": "random:30%"},
            ["Training curves", "does not show that the spectra tell the classes apart"],
        ),
    ],
)
def test_each_model_s_own_sections_appear(tmp_path, options, shown):
    bandwise.classify(CUBE, IDS, out=tmp_path, **options)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [text for text in shown if text not in page] == []
    assert "North arrow" not in page


def test_cover_that_nobody_labelled_is_pointed_out(result, tmp_path):
    values, ids = fields()
    values[:, 36:] += np.sin(np.arange(24)) / 2
    ids[:, 36:] = 0
    bandwise.classify(values, ids, out=tmp_path, **SVM)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    share = int(page.split(' % of the map is <a href="#careful">')[0][-2:])
    assert 40 <= share <= 44
    assert 'href="#careful"' not in (result.folder / "report.html").read_text(encoding="utf-8")


def test_evaluate_s_page_gives_adjusted_areas_and_checks_the_estimate(result, tmp_path, cli):
    import geopandas

    class_map, page_file = result.folder / "map.tif", tmp_path / "check.html"
    bandwise.sample(class_map, tmp_path / "points.gpkg", points=80, min_per_class=5)
    points = geopandas.read_file(tmp_path / "points.gpkg")
    truth = IDS[points.pixel_row // 12 * 12 + 6, points.pixel_col // 12 * 12 + 6]
    points.assign(reference=np.array(NAMES)[truth - 1]).to_file(visited := tmp_path / "seen.gpkg")
    found = bandwise.evaluate(class_map, visited, report=page_file)
    weighted = found["area_weighted"]
    assert found["own_estimate"]["map_accuracy"] == result.metrics["map_accuracy"]
    with open_page(page_file, 390) as page:
        assert page.inner_text("#headline-figure") == percent(weighted["overall_accuracy"])
        assert page.locator("#legend tbody th").all_inner_texts() == NAMES
        areas = list(map(float, page.locator("#legend td b").all_inner_texts()))
        assert areas == pytest.approx([row["area"] for row in weighted["classes"]], abs=0.01)
        assert percent(result.metrics["map_accuracy"]) in page.inner_text("#estimate")

    arguments = ["evaluate", class_map, "--labels", visited, "--report"]
    assert "--overwrite" in cli(*arguments, page_file).err
    assert ".html" in cli(*arguments, visited, "--overwrite").err
    bandwise.evaluate(IDS % 3, IDS, IDS, report=page_file, overwrite=True)
    assert "the areas are not adjusted" in page_file.read_text(encoding="utf-8")


def test_a_notebook_gets_summaries_and_maps(result, tmp_path):
    for shown in (result._repr_html_(), result.model._repr_html_()):
        assert "&lt;script&gt;" in shown
        assert "<script>" not in shown
    for shown in (result._repr_html_(), str(result)):
        assert "How much of this map is right?" in shown
        assert percent(result.metrics["map_accuracy"]) in shown
        assert percent(result.metrics["overall_accuracy"]) in shown
    assert "4 classes" in repr(result.model)
    for drawn in (result.plot(), result.model.plot(CUBE)):
        assert [text.get_text() for text in drawn.axes[0].get_legend().get_texts()] == NAMES
        assert drawn._repr_png_().startswith(b"\x89PNG")
        drawn.savefig(tmp_path / "map.png")
