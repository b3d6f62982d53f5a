import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import bandwise
from bandwise.cli.app import app
from bandwise.errors import import_extra


def loaded_by(code):
    probe = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    run = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=True)
    return set(run.stderr.split())


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pydantic"}),
        (["info", "indian-pines"], {"torch", "matplotlib", "sklearn"}),
    ],
)
def test_commands_import_only_what_they_need(arguments, unwanted):
    assert not loaded_by(f"from bandwise.cli.app import main; main({arguments})") & unwanted


def test_networks_need_no_gdal():
    code = "import bandwise; bandwise.create_network('convvitmamba', bands=15, patch=9, classes=3)"
    assert not loaded_by(code) & {"rasterio", "pyogrio"}


def test_every_public_name_loads():
    assert all(callable(getattr(bandwise, name)) for name in bandwise.__all__)


def test_models_lists_sizes_and_settings(cli):
    entries = {entry["name"]: entry for entry in json.loads(cli("models", "--json").out)}
    assert len(entries) == 33
    assert (entries["hybridsn"]["patch"], entries["hybridsn"]["parameters"]) == (13, 520_320)
    assert all(entry["family"] and entry["paper"] for entry in entries.values())
    assert "gamma" in cli("models", "svm").out


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(bandwise.BandwiseError, match=r'pip install "\.\[cluster\]"'):
        import_extra("no_such_module", "cluster", "--scheduler")


def test_the_manual_names_every_command_and_option():
    page = (Path(__file__).parents[1] / "docs/commands.md").read_text(encoding="utf-8")
    for name, command in get_command(app).commands.items():
        words = [f"`{name}", *(each.opts[0] for each in command.params if each.opts[0][0] == "-")]
        assert [word for word in words if word not in page] == []
