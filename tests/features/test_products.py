import os
import subprocess
import sys

import numpy as np
import pytest

from bandwise.features.products import Product


@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (7, 3, 33), (100, 200, 94), (12, 5, 64), (99, 40, 500)]
)
def test_a_product_is_numpys_and_a_row_is_the_same_anywhere(shape, pathway):
    rng = np.random.default_rng(0)
    values, matrix = rng.normal(size=shape[:2]).astype(np.float32), rng.normal(size=shape[1:])
    centre = rng.normal(size=shape[1])
    product = Product(matrix, centre)
    whole = product(values)
    np.testing.assert_allclose(whole, (values - centre) @ matrix, atol=1e-4)
    np.testing.assert_array_equal(np.vstack([product(row[None]) for row in values]), whole)


def test_a_processor_without_wide_vectors(tmp_path):
    script = (
        "import numpy as np; from bandwise.features.products import Product;"
        "a = np.arange(1600.0).reshape(40, 40) % 7; assert (Product(a)(a) == a @ a).all()"
    )
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=os.environ | plain, check=True)
