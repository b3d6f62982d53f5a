import pytest


@pytest.fixture(params=["compiled", "tensors"])
def pathway(request, monkeypatch):
    """Run shared-work inference as the CPU does, and again as a GPU does."""
    if request.param == "tensors":
        monkeypatch.setattr("bandwise.networks.layers.variants.COMPILED_DEVICES", set())
