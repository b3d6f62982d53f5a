import pytest

import bandwise
from bandwise.models import registry
from bandwise.models.plugins import load_plugins
from tests.scenes import fields

PLUGIN = """
from torch import nn
import bandwise

def build(bands, patch, classes, *, width: int = 8):
    inputs = bands * patch * patch
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, width), nn.Linear(width, classes))

SPEC = bandwise.NetworkSpec("tiny", "MLP", "none", build, patch=3, components=4)
"""


@pytest.fixture(autouse=True)
def no_registrations(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_an_entry_point_adds_a_network(tmp_path, monkeypatch):
    (tmp_path / "tiny_plugin.py").write_text(PLUGIN, encoding="utf-8")
    record = tmp_path / "tiny_plugin-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: tiny-plugin\nVersion: 1\n", encoding="utf-8")
    (record / "entry_points.txt").write_text(
        "[bandwise.networks]\ntiny = tiny_plugin:SPEC\n", encoding="utf-8"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "tiny" in registry.model_names()
    cube, ids = fields()
    model = bandwise.fit(cube, ids, model="tiny", epochs=8, width=12)
    assert (model.predict(cube) == ids)[ids > 0].mean() > 0.9
    assert model.details["parameters"] == 37 * 12 + 13 * 4


def test_an_edit_that_is_undone_takes_effect(tmp_path):
    for patch in (3, 15, 3):
        code = PLUGIN.replace("patch=3", f"patch={patch}") + "bandwise.register_network(SPEC)"
        (tmp_path / "net.py").write_text(code, encoding="utf-8")
        load_plugins([tmp_path / "net.py"])
        assert registry.describe_model("tiny")["patch"] == patch


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        (PLUGIN.replace('"tiny"', '"svm"') + "bandwise.register_network(SPEC)", "built-in"),
        (None, "no plug-in file"),
    ],
)
def test_a_faulty_plug_in_is_named(cli, tmp_path, code, message):
    if code:
        (tmp_path / "net.py").write_text(code, encoding="utf-8")
    run = cli("models", "--plugin", tmp_path / "net.py")
    assert run.status == 1
    assert "net.py" in run.err
    assert message in run.err


def test_a_mistyped_option_of_a_network_is_named():
    with pytest.raises(bandwise.BandwiseError, match="Did you mean 'mixer'"):
        bandwise.create_network("convvitmamba", bands=15, classes=3, mixr=False)
