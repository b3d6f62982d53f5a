from itertools import product

import numpy as np
import pytest
from sklearn import metrics
from statsmodels.stats.contingency_tables import mcnemar as reference_mcnemar
from statsmodels.stats.proportion import proportion_confint

from bandwise.assess.intervals import accuracy_with_intervals
from bandwise.assess.metrics import Accuracy, mcnemar
from bandwise.data.legend import Legend


@pytest.mark.parametrize("seed", range(8))
def test_figures_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    ids = np.sort(rng.choice(400, rng.integers(2, 9), replace=False))
    truth = rng.choice(ids, 500)
    mapped = np.where(rng.random(500) < 0.6, truth, rng.choice(ids, 500))
    accuracy = Accuracy.of(truth, mapped, Legend.of(ids))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, mapped)
    np.testing.assert_array_equal(accuracy.confusion, metrics.confusion_matrix(truth, mapped))
    assert accuracy.overall == pytest.approx(metrics.accuracy_score(truth, mapped))
    assert accuracy.average == pytest.approx(metrics.balanced_accuracy_score(truth, mapped))
    assert accuracy.kappa == pytest.approx(metrics.cohen_kappa_score(truth, mapped))
    np.testing.assert_allclose(accuracy.producers, recall)
    np.testing.assert_allclose(accuracy.users, precision)
    np.testing.assert_allclose(accuracy.f1, f1)


def test_unknown_pixels_are_errors_and_untested_classes_are_not_estimable():
    truth, mapped = np.array([1, 1, 1, 2, 2]), np.array([1, 255, 3, 2, 1])
    figures = Accuracy.of(truth, mapped, Legend.of([1, 2, 3])).to_json()
    assert figures["overall_accuracy"] == pytest.approx(2 / 5)
    assert figures["average_accuracy"] == pytest.approx((1 / 3 + 1 / 2) / 2)
    assert figures["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, mapped))
    assert figures["confusion_matrix"]["counts"] == [[1, 0, 1], [1, 1, 0], [0, 0, 0]]
    assert figures["confusion_matrix"]["unknown"] == [1, 0, 0]
    assert figures["classes_assessed"] == 2
    untested = figures["classes"][2]
    assert (untested["producers_accuracy"], untested["users_accuracy"], untested["f1"]) == (
        None,
    ) * 3


def group_intervals(*arguments):
    return accuracy_with_intervals(*arguments)["intervals"]


@pytest.mark.parametrize(("count", "size"), [(100, 200), (10_000, 1)])
def test_intervals_follow_the_number_of_groups(count, size):
    groups = np.repeat(np.arange(count), size)
    truth = groups % 2 + 1
    mapped = np.where(groups % 10 < 7, truth, 3 - truth)
    low, high = group_intervals(truth, mapped, groups, Legend.of([1, 2]))["overall_accuracy"]
    assert low < 0.7 < high
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.21 / count), rel=0.15)


def test_three_points_of_a_class_get_the_exact_binomial_interval():
    truth = np.repeat([1, 2], [3, 10])
    mapped = np.append(truth[:-2], [3, 3])
    figures = accuracy_with_intervals(truth, mapped, np.arange(13), Legend.of([1, 2, 3]))
    few, more, untested = figures["classes"]
    assert few["producers_interval"] == pytest.approx(proportion_confint(3, 3, method="beta"))
    assert more["producers_interval"] == pytest.approx(proportion_confint(8, 10, method="beta"))
    assert more["users_interval"] == pytest.approx(proportion_confint(8, 8, method="beta"))
    assert (untested["producers_interval"], untested["users_interval"]) == (None, None)


@pytest.mark.parametrize("seed", range(3))
def test_intervals_hold_their_estimate_and_widen_with_each_error(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(38), rng.integers(1, 30, 38))
    truth, widths = groups % 3, []
    mapped = truth.copy()
    for pixel in rng.permutation(len(truth))[:40]:
        figures = accuracy_with_intervals(truth, mapped, groups, Legend.of([0, 1, 2]))
        pairs = [(figures[name], ends) for name, ends in figures["intervals"].items()]
        for entry, side in product(figures["classes"], ("producers", "users")):
            pairs.append((entry[f"{side}_accuracy"], entry[f"{side}_interval"]))
        assert all(low <= value <= high for value, (low, high) in pairs)
        widths.append([high - low for _, (low, high) in pairs])
        mapped[pixel] = (truth[pixel] + 1) % 3
    assert np.diff(widths, axis=0)[:, :3].min() > 0
    assert np.diff(widths, axis=0)[:, 3::2].min() >= 0


@pytest.mark.parametrize("seed", range(4))
def test_mcnemar_equals_statsmodels(seed):
    first, second = np.random.default_rng(seed).random((2, 300)) < [[0.8], [0.72]]
    expected = reference_mcnemar(metrics.confusion_matrix(first, second), exact=False)
    result = mcnemar(first, second)
    assert result.statistic == pytest.approx(expected.statistic)
    assert result.p_value == pytest.approx(expected.pvalue)
    assert mcnemar(first, first)[:2] == (0, 1)


def test_a_faultless_test_still_has_an_interval():
    groups = np.arange(20)
    intervals = group_intervals(groups % 2, groups % 2, groups, Legend.of([0, 1]))
    assert intervals["overall_accuracy"] == pytest.approx([0.8316, 1], abs=1e-4)
