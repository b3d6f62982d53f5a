"""The outputs that the papers have: maps beside their reference, and results over scenes."""

import numpy as np
import pytest

import bandwise
from bandwise.data.grid import Window
from bandwise.data.legend import Legend, default_colour
from bandwise.io.read_labels import read_labels
from bandwise.report.study import radars
from bandwise.report.study.drawing import contrasting
from bandwise.report.study.titles import scene_title, split_title
from bandwise.studies import panels
from tests.studies import SVM, save_scene


def test_a_map_is_masked_and_enlarged_where_the_reference_is_most_varied(monkeypatch):
    monkeypatch.setattr(panels, "_PANEL_SIDE", 32)  # Every third pixel.
    rng = np.random.default_rng(0)
    ids = np.zeros((96, 96), np.uint8)
    ids[:20, :20] = 1
    ids[50:70, 62:82] = rng.integers(1, 5, (20, 20))
    ids[91, 4] = 2  # Between the kept rows and columns.
    cube = bandwise.open_cube(rng.random((96, 96, 4), np.float32))
    framing = panels.Framing(cube, read_labels(ids, cube))
    shown, mapped = framing.panels({}), np.where(ids, ids, 3).astype(np.uint8)
    views = framing.views(mapped)
    assert shown.inset == Window(48, 60, 24, 24)
    np.testing.assert_array_equal(shown.reference.inset, ids[48:72, 60:84])
    np.testing.assert_array_equal(views.inset, mapped[48:72, 60:84])
    np.testing.assert_array_equal(views.whole, mapped[::3, ::3])
    np.testing.assert_array_equal(views.labelled, shown.reference.whole)
    assert views.labelled[30, 1] == 2


def test_many_classes_get_contrasting_colours_unless_the_user_chose_any():
    names = {n: f"Corn {n}" for n in range(1, 9)}
    assert [c.colour for c in contrasting(Legend.of(names, names))] == [
        *map(default_colour, range(8))
    ]
    chosen = Legend.of(names, names, {2: (1, 2, 3)})
    assert contrasting(chosen) == chosen


def test_captions_name_data_sets_and_splits_in_words():
    assert scene_title("indian-pines", "indian-pines") == "Indian Pines"
    assert scene_title("Indiana", "indian-pines") == "Indiana"
    assert scene_title("salinas", "/data/salinas.npy") == "salinas"
    assert split_title("random:5%") == "5 % for training"
    assert split_title("my split") == "my split"


def test_the_ablation_and_the_radar_over_scenes_hold_each_scenes_means(tmp_path, monkeypatch):
    monkeypatch.setattr("bandwise.report.study.outputs.comparison_figures", lambda comparison: [])
    drawn, draw = [], radars._radars
    monkeypatch.setattr(radars, "_radars", lambda *given: drawn.append(given) or draw(*given))
    scenes = []
    for seed, name in enumerate(["north", "south"]):
        (tmp_path / name).mkdir()
        scenes.append(save_scene(tmp_path / name, seed=seed) | {"name": name})
    narrow = SVM | {"name": "narrow", "settings": SVM["settings"] | {"components": 1}}
    paper = {"source": "Table 2", "scene": "south", "split": "random:10", "models": ["narrow"]}
    study = {"scenes": scenes, "models": [SVM, narrow], "split": "random:10", "runs": 2}
    study["published"] = [paper | {"overall_accuracy": ["12.3"]}]
    results = bandwise.study(study, tmp_path / "out").results
    keys = "overall_accuracy", "average_accuracy", "kappa"
    figures = 100 * np.array([[row[key] for key in keys] for row in results])
    means = figures.reshape(2, 2, 2, 3).mean(axis=2)  # Scene, model, measure.
    lines = (tmp_path / "out/tables/ablation-svm.md").read_text("utf-8").splitlines()
    head, _, *rows = ([cell.strip(" *") for cell in x.split("|")[1:-1]] for x in lines[2:8])
    assert [head[n] for n in (1, 2, 5)] == ["components", "north: OA", "south: OA"]
    assert (rows[3][0], rows[3][5]) == ("narrow (published)", "12.3")
    ((_, _, spokes, series, _, centre),) = drawn
    assert spokes[:2] == ["north", "south"]
    for model, (row, (_, values)) in enumerate(zip(rows, series, strict=False)):
        own = means[:, model]
        assert list(map(float, row[2:])) == pytest.approx(own.ravel(), abs=0.006)
        assert values == pytest.approx([*own[:, 0], *own[:, 1:].mean(axis=0)])
        assert centre < values.min()
