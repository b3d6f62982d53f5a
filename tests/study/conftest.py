import pytest

from bandwise.models import registry
from tests.studies import save_scene


@pytest.fixture
def scene(tmp_path):
    return save_scene(tmp_path)


@pytest.fixture
def undrawn(monkeypatch):
    """Skip the figures, which take longer than these studies' fits."""
    monkeypatch.setattr("bandwise.report.study.outputs.comparison_figures", lambda comparison: [])


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
