import numpy as np
import pytest

from bandwise.features.landmarks import KernelSums, kernel


def askey(points, landmarks):
    squares = np.square(points[:, None].astype(float) - landmarks).sum(axis=3)
    return ((1 - np.sqrt(squares + 1e-4) / 32) ** 32).mean(axis=2)


@pytest.mark.parametrize(
    ("count", "scales", "features", "outputs"), [(1, 1, 1, 1), (101, 2, 15, 7), (200, 1, 32, 500)]
)
def test_kernel_sums_follow_their_formula_and_a_point_is_the_same_anywhere(
    count, scales, features, outputs, pathway
):
    rng = np.random.default_rng(0)
    points, landmarks = (rng.normal(0, 0.2, (n, scales, features)) for n in (70, count))
    coefficients, seen = rng.normal(size=(count, outputs)), rng.random(count) < 0.5
    expected, sums = askey(points, landmarks), KernelSums(landmarks, coefficients, seen)

    def results(points):
        return np.column_stack([kernel(points, landmarks), *sums(points, nearest=True)])

    greatest = (expected * seen).max(axis=1)
    whole = results(points)
    np.testing.assert_allclose(
        whole, np.column_stack([expected, expected @ coefficients, greatest]), atol=1e-4
    )
    parts = np.split(points, [0, 1, 4, 39])
    np.testing.assert_array_equal(np.vstack([results(part) for part in parts]), whole)
    assert not sums(points, nearest=False)[1].any()


def test_arrays_that_do_not_fit_together_are_refused(pathway):
    landmarks, seen = np.zeros((5, 2, 3)), np.ones(5, bool)
    with pytest.raises(ValueError, match="Each landmark"):
        KernelSums(landmarks, np.zeros((6, 2)), seen)
    for shape in (4, 1, 3), (4, 2, 4):
        with pytest.raises(ValueError, match=r"shape|shorter|longer|mismatch"):
            KernelSums(landmarks, np.zeros((5, 2)), seen)(np.zeros(shape), nearest=True)
