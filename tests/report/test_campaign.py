import numpy as np

import bandwise
from bandwise.report.campaign import Campaign
from bandwise.report.words import percent
from tests.browser import open_page
from tests.campaigns import cut_line, material, on_a_belt
from tests.scenes import fields

SVM = {"model": "svm", "settings": {"C": 10, "gamma": 0.1}}


def test_a_mosaic_is_shown_with_its_lines_and_what_was_skipped(tmp_path):
    values, ids = fields()
    lines = [cut_line(tmp_path / f"line{at}.tif", values, at, at + 36) for at in (0, 24)]
    labels = cut_line(tmp_path / "labels.tif", ids[..., None], 0, 60)
    (broken := tmp_path / "a&amp;b.tif").write_text("no cube")
    result = bandwise.classify([*lines, broken], labels, out=tmp_path / "out", **SVM)
    with open_page(result.folder / "report.html", 390) as page:
        assert "1 of the 3 cubes could not be mapped: a&amp;b.tif" in page.inner_text("#cautions")
        ground = page.locator("#map").bounding_box()
        outlines = [own.bounding_box() for own in page.locator("#footprints polygon").all()]
        lefts = [(box["x"] - ground["x"]) / ground["width"] for box in outlines]
        assert np.allclose(lefts, [0, 0.4], atol=0.01)
        assert percent(result.metrics["mosaic"]["overlap_share"]) in page.inner_text("#overlap")
        assert page.locator("#cubes tbody th").all_inner_texts() == ["line0", "line24"]


def test_a_mislabelled_specimen_stands_out_on_the_contact_sheet(tmp_path):
    rng, rows = np.random.default_rng(0), ["cube,class"]
    for number in range(12):
        np.save(tmp_path / f"s{number}.npy", on_a_belt(material(number % 2, 16, rng, 0.2), rng)[0])
        rows.append(f"s{number}.npy,{['<b>sound', 'bruised'][(number % 2) ^ (number == 7)]}")
    (tmp_path / "all.csv").write_text("\n".join(rows))
    result = bandwise.classify(tmp_path / "all.csv", out=tmp_path / "out", **SVM)
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert page.count('alt="The map of s') == 12
    assert "<b>s7</b>: Labelled &lt;b&gt;sound, but taken for bruised." in page
    assert f"Per specimen</h3><b>{percent(result.metrics['group_accuracy'])}" in page


def test_outliers_stand_out_and_ordinary_cubes_do_not():
    usual = dict.fromkeys(["error", "reference", "held_out_verdict", "disagreement"])
    usual |= {"verdict": "oak", "familiar_share": 0.98, "test_pixels": 50}
    shares = np.random.default_rng(0).uniform(0.8, 1, (1000, 2))
    rows = [usual | {"name": n, "accuracy": a, "confidence": c} for n, (a, c) in enumerate(shares)]
    rows[5]["accuracy"], rows[6]["confidence"], rows[7]["familiar_share"] = 0.4, 0.4, 0.2
    rows[8] |= {"accuracy": 0, "test_pixels": 2}
    campaign = Campaign.of(rows, {}, None, [])
    assert [row["name"] for row, _ in campaign.standing_out] == [7, 5, 6]
    assert [row["name"] for row in campaign.in_order[:5]] == [7, 5, 6, 0, 1]
