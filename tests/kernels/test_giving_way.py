import numpy as np
import pytest

import bandwise
from bandwise._kernels import compiles
from tests.processes import run_script
from tests.scenes import fields

MODULES = ["products", "filters", "transformer", "attention", "mish", "convolution"]
NETWORK = {"epochs": 1, "patch": 9}
MODELS = {"auto": {}, "hybridsn-mish": NETWORK, "convvitmamba": NETWORK}

FAULTS = {
    "import": ("import sys; sys.modules['bandwise._kernels.registers'] = None", {}),
    "compilation": ("import bandwise._kernels.registers as r; r._WHOLE = None", {}),
    "disabled": ("", {"NUMBA_DISABLE_JIT": "1"}),
}

SCRIPT = """
import sys
from pathlib import Path
import numpy as np
import bandwise
from bandwise._kernels import compiles

folder = Path(sys.argv[1])
cube = np.load(folder / "cube.npy")
for name in sys.argv[2:]:
    found = bandwise.load_model(folder / f"{name}.safetensors").predict_proba(cube)
    np.testing.assert_allclose(found, np.load(folder / f"{name}.npy"), atol=1e-3)
    assert name != "auto" or "torch" not in sys.modules
bandwise.fit(cube, np.load(folder / "ids.npy"), "hybridsn-mish", epochs=1)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Models, and the probabilities that the compiled kernels give."""
    folder = tmp_path_factory.mktemp("models")
    values, ids = fields(rows=16, columns=16, side=8)
    np.save(folder / "cube.npy", values)
    np.save(folder / "ids.npy", ids)
    for name, settings in MODELS.items():
        model = bandwise.fit(values, ids, name, **settings)
        model.save(folder / f"{name}.safetensors")
        np.save(folder / f"{name}.npy", model.predict_proba(values))
    return folder


@pytest.mark.parametrize("module", MODULES)
def test_the_kernels_compile_with_the_installed_numba(module):
    assert compiles(module)


@pytest.mark.parametrize("fault", FAULTS)
def test_library_code_takes_over_where_the_kernels_fail(fault, folder, tmp_path):
    damage, environment = FAULTS[fault]
    script = f"{damage}\n{SCRIPT}\nassert not any(map(compiles, {MODULES}))"
    if fault == "compilation":  # Cached kernels would not be compiled at all.
        environment = {"NUMBA_CACHE_DIR": str(tmp_path)}
    run_script(script, folder, *MODELS, **environment)
