"""Whether models differ over repeated runs: paired t-tests, with Holm's correction."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.special import stdtr, stdtrit

from bandwise.arrays import Floats

LEVEL = 0.05
_ROUNDING = 1e-12
"""Differences that vary by less than this are one and the same."""

Pair = TypeVar("Pair", bound=Hashable)


class PairedTest(NamedTuple):
    """All after `difference` are NaN unless it varies from run to run."""

    runs: int
    difference: float
    """The mean."""
    margin: float = np.nan
    """Half the width of the mean's 95 % interval, with no correction."""
    statistic: float = np.nan
    p_value: float = np.nan
    """Two-sided."""
    holm_p_value: float = np.nan


def _t_test(differences: Floats) -> PairedTest:
    runs, mean = len(differences), float(differences.mean())
    if np.ptp(differences) < _ROUNDING:
        return PairedTest(runs, mean)
    error = float(differences.std(ddof=1) / np.sqrt(runs))
    margin = float(stdtrit(runs - 1, 1 - LEVEL / 2)) * error
    p_value = 2 * float(stdtr(runs - 1, -abs(mean / error)))
    return PairedTest(runs, mean, margin, mean / error, p_value)


def paired_tests(differences: Mapping[Pair, Sequence[float]]) -> dict[Pair, PairedTest]:
    """From each pair's difference in each run. The pairs that can be tested are one family."""
    tests = {pair: _t_test(np.array(values)) for pair, values in differences.items()}
    family = [pair for pair, test in tests.items() if not np.isnan(test.p_value)]
    corrected = 0.0
    for rank, pair in enumerate(sorted(family, key=lambda pair: tests[pair].p_value)):
        corrected = max(corrected, min((len(family) - rank) * tests[pair].p_value, 1.0))
        tests[pair] = tests[pair]._replace(holm_p_value=corrected)
    return tests
