from dataclasses import replace

import pytest

import bandwise
from bandwise.data.legend import Legend
from bandwise.report.words import percent
from tests.browser import open_page
from tests.scenes import fields

NAMES = ["<script>alert(1)</script>", "=SUM(A1)", "50%_a&b $x^$", "Forêt"]
CUBE, IDS = fields(noise=0.3)


def classified(folder, **options):
    labels = bandwise.read_labels(IDS, CUBE)
    legend = Legend.of(range(1, 5), dict(enumerate(NAMES, 1)))
    return bandwise.classify(CUBE, replace(labels, legend=legend), out=folder, **options)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    settings = {"C": 1, "gamma": 0.1}
    return classified(tmp_path_factory.mktemp("report"), model="svm", settings=settings)


@pytest.mark.parametrize("width", [1200, 390])
def test_the_page_gives_the_figures_of_metrics_json(result, width):
    metrics = result.metrics
    counts = metrics["confusion_matrix"]["counts"]
    assert counts != [list(column) for column in zip(*counts, strict=True)]
    with open_page(result.folder / "report.html", width) as page:
        assert page.inner_text("#overall") == percent(metrics["overall_accuracy"])
        assert page.locator("#legend tbody th").all_inner_texts() == NAMES
        assert page.locator("script").count() == 0
        rows = page.locator("#confusion tbody tr").all()
        assert [list(map(int, row.locator("td").all_inner_texts())) for row in rows] == counts
        assert "Reference class" in page.inner_text("#confusion thead")
        assert "Fold 5" in page.inner_text("#tests")
        assert page.inner_text("#command").startswith("bandwise.classify(cube=cube, labels=labels")
        page.click("label[for=view]")
        assert page.evaluate("getComputedStyle(document.getElementById('map')).opacity") == "0"


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({}, ["Reliability plot", "Importance of each band", 'id="scales"']),
        (
            {"model": "mlp", "settings": {"epochs": 2}, "split": "random:30%"},
            ["Training curves", "does not show that the spectra tell the classes apart"],
        ),
    ],
)
def test_each_model_s_own_sections_appear(tmp_path, options, shown):
    classified(tmp_path, **options)
    with open_page(tmp_path / "report.html") as page:
        assert [text for text in shown if text not in page.content()] == []


def test_a_notebook_gets_summaries_and_maps(result, tmp_path):
    for shown in (result._repr_html_(), result.model._repr_html_()):
        assert "&lt;script&gt;" in shown
        assert "<script>" not in shown
    assert percent(result.metrics["overall_accuracy"]) in result._repr_html_()
    assert "4 classes" in repr(result.model)
    for drawn in (result.plot(), result.model.plot(CUBE)):
        assert [text.get_text() for text in drawn.axes[0].get_legend().get_texts()] == NAMES
        assert drawn._repr_png_().startswith(b"\x89PNG")
        drawn.savefig(tmp_path / "map.png")
