import numpy as np
import pytest

import bandwise
from bandwise.models.importance import wavelength_importance

BANDS = np.arange(96)


def bump(centre, width):
    return np.exp(-0.5 * ((BANDS - centre) / width) ** 2)


@pytest.mark.parametrize(
    ("model", "settings"),
    [("auto", {}), ("svm", {"C": 10, "gamma": 0.1}), ("cnn2d", {"epochs": 4, "patch": 5})],
)
def test_the_informative_ranges_are_found_under_uneven_light(model, settings):
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.arange(16) % 4).reshape(4, 4).repeat(8, axis=0).repeat(8, axis=1)
    narrow, broad = 0.1 * bump(21.5, 1.5), 0.1 * bump(69.5, 3)
    values = 0.4 + np.array([0 * narrow, narrow, broad, narrow + broad])[truth]
    values += rng.normal(0, 0.02, (32, 32, 5)) @ np.array([bump(c, 15) for c in range(0, 96, 20)])
    values = values * rng.uniform(0.7, 1.3, (32, 32, 1)) + rng.normal(0, 0.01, values.shape)
    rows = wavelength_importance(bandwise.fit(values, truth + 1, model, **settings).fitted)

    def share(first, last):
        return sum(row["importance"] for row in rows if first <= row["bands"][0] <= last)

    assert [row["bands"] for row in rows] == [[band + 1, band + 4] for band in range(0, 96, 4)]
    assert share(1, 96) == pytest.approx(1)
    assert min(share(17, 25), share(65, 73)) > 0.15
    assert share(17, 25) + share(65, 73) > 0.8
