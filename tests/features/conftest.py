import pytest

from bandwise.features import landmarks, products


@pytest.fixture(params=["compiled", "library"])
def pathway(request, monkeypatch):
    """Run with the compiled kernels, and again as where they cannot compile."""
    if request.param == "library":
        for module in products, landmarks:
            monkeypatch.setattr(module, "compiles", lambda kernels: False)
