import pytest

from bandwise.networks import convvitmamba
from bandwise.networks.layers import strips, variants


@pytest.fixture(params=["compiled", "tensors"])
def pathway(request, monkeypatch):
    """Run shared-work inference as the CPU does, and again as a GPU does."""
    if request.param == "tensors":
        for module in variants, convvitmamba:
            monkeypatch.setattr(module, "compiles", lambda kernels: False)
        monkeypatch.setattr(strips.Strips, "_on_cpu", strips.Strips._on_gpu)
