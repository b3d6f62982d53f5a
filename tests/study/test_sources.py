"""An edit to any code that a model uses changes its digest, and no other edit does."""

import runpy
import sys
from types import ModuleType

import pytest

import bandwise
from bandwise.models.plugins import load_plugins
from bandwise.studies import sources
from bandwise.studies.sources import source_digest

BLOCKS = """from torch import nn
WIDTH = 8
class Net(nn.Sequential):
    def __init__(self, bands, patch, classes):
        super().__init__(nn.Flatten(), nn.Linear(bands, WIDTH), nn.Linear(WIDTH, classes))
"""
OPENING = """import functools, importlib.util, pathlib, runpy, sys
import bandwise
FAR = pathlib.Path(__file__).parents[1] / "far"
"""
ON_PATH = "sys.path.insert(0, str(FAR))"
REGISTER = "\nbandwise.register_network(bandwise.NetworkSpec('net', '', '', build, 1, 4))"
WAYS = {
    "import": f"{ON_PATH}\nimport kit.blocks\ndef build(*size): return kit.blocks.Net(*size)",
    "class": f"{ON_PATH}\nfrom kit.blocks import Net as build",
    "partial": f"{ON_PATH}\nfrom kit import blocks\nbuild = functools.partial(blocks.Net)",
    "relative": f"{ON_PATH}\nfrom kit.deep.wrapper import build",
    "late": f"def build(*size):\n {ON_PATH}\n from kit.blocks import Net\n return Net(*size)",
    "by name": f"{ON_PATH}\nbuild = importlib.import_module('kit.' + 'blocks').Net",
    "by path": (
        "spec = importlib.util.spec_from_file_location('loose', FAR / 'kit' / 'blocks.py')\n"
        "loose = importlib.util.module_from_spec(spec)\n"
        "spec.loader.exec_module(loose)\nbuild = loose.Net"
    ),
    "run": "build = runpy.run_path(str(FAR / 'kit' / 'blocks.py'))['Net']",
}


@pytest.fixture
def kit(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("bandwise.models.plugins._latest", {})
    kit = tmp_path / "far" / "kit"
    (kit / "deep").mkdir(parents=True)
    (tmp_path / "near").mkdir()
    (kit / "blocks.py").write_text(BLOCKS, "utf-8")
    (kit / "unused.py").write_text("SPARE = 8", "utf-8")
    wrapper = "from .. import blocks\ndef build(*size): return blocks.Net(*size)"
    (kit / "deep" / "wrapper.py").write_text(wrapper, "utf-8")
    yield kit
    for name in [name for name in sys.modules if name.partition(".")[0] == "kit"]:
        del sys.modules[name]


def edit(file, before, after):
    file.write_text(file.read_text("utf-8").replace(before, after), "utf-8")


def loaded(plugin):
    """The digest, and the width of the network that a fit would then build."""
    load_plugins([plugin])
    return source_digest("net"), bandwise.create_network("net", bands=4, classes=2)[1].out_features


@pytest.mark.parametrize("way", WAYS)
def test_an_edit_in_another_folder_counts_and_takes_effect(tmp_path, kit, way):
    plugin = tmp_path / "near" / "net.py"
    plugin.write_text(OPENING + WAYS[way] + REGISTER, "utf-8")
    first, _ = loaded(plugin)
    edit(kit / "unused.py", "8", "9")
    edit(kit / "blocks.py", "WIDTH = 8", "# A comment.\nWIDTH = 8")
    assert loaded(plugin) == (first, 8)
    edit(kit / "blocks.py", "WIDTH = 8", "WIDTH = 9")
    second, width = loaded(plugin)
    assert (second != first, width) == (True, 9)
    edit(plugin, "import bandwise", "import bandwise\nOTHER = 1")
    assert loaded(plugin)[0] not in (first, second)


def test_an_edit_that_python_has_not_loaded_is_pointed_out(kit, caplog):
    sys.path.insert(0, str(kit.parent))
    from kit.blocks import Net

    bandwise.register_network(bandwise.NetworkSpec("net", "", "", Net, 1, 4))
    first = source_digest("net")
    edit(kit / "blocks.py", "WIDTH = 8", "WIDTH = 9")
    assert source_digest("net") == first
    assert "blocks.py has changed since Python imported it" in caplog.text
    bandwise.register_network(bandwise.NetworkSpec("net", "", "", Net, 1, 4, "unscaled"))
    assert source_digest("net") != first


def test_a_notebook_s_network_is_known_by_its_code_and_the_values_that_it_names(monkeypatch):
    def digest(cells):
        monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
        exec("import bandwise\n" + cells + "build = Net" + REGISTER, vars(notebook))
        return source_digest("net")

    first = digest(BLOCKS)
    assert digest(BLOCKS + "unrelated = 3\n") == first
    assert digest(BLOCKS.replace("= 8", "= 9")) != first
    assert digest(BLOCKS.replace("Flatten()", "Flatten(1)")) != first


def test_an_installed_package_counts_whole(tmp_path, kit):
    installed = kit.parent.rename(tmp_path / "site-packages")
    plugin = tmp_path / "near" / "net.py"
    plugin.write_text(OPENING.replace("far", "site-packages") + WAYS["import"] + REGISTER, "utf-8")
    first, _ = loaded(plugin)
    edit(installed / "kit" / "blocks.py", "= 8", "= 9")
    sources._package_digest.cache_clear()
    assert loaded(plugin)[0] != first


def test_a_source_reaches_the_layers_and_the_trainer_but_no_other_model(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "digest_of_code", "".join)
    plugin = tmp_path / "net.py"
    text = "import bandwise\nfrom bandwise.networks.layers.mish import Mish as build"
    plugin.write_text(text + REGISTER, "utf-8")
    runpy.run_path(str(plugin))

    def covered(model):
        names = "class Trainer", "class Projection", "class Svm", "class Forest", "def mish_and"
        return [name in source_digest(model) for name in names]

    assert covered("mlp") == [True, True, False, False, False]
    assert covered("svm") == [False, True, True, False, False]
    assert covered("net") == [True, True, False, False, True]
