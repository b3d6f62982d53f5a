"""Tests between every pair of models: McNemar's on each run's pixels, and t-tests over runs."""

from collections.abc import Callable, Iterator

import numpy as np

from bandwise.assess.metrics import McNemar
from bandwise.assess.paired import LEVEL, PairedTest
from bandwise.report.study.cells import (
    NONE,
    mark_notes,
    marked,
)
from bandwise.report.study.results import CONTROL, Comparison
from bandwise.report.study.table import Bold, Table

_CRITICAL = 3.841
_MOST_LISTED_PAIRS = 21


def _verdict(tests: list[McNemar]) -> str:
    significant = sum(test.statistic > _CRITICAL for test in tests)
    return f"{significant} of {len(tests)} runs" if len(tests) > 1 else ("No", "Yes")[significant]


def _shown(comparison: Comparison) -> dict[str, str]:
    return {row.name: marked(row) for row in comparison.rows} | {CONTROL: CONTROL}


def _triangle(
    name: str,
    caption: str,
    shown: dict[str, str],
    cell: Callable[[str, str], str],
    notes: list[str],
) -> Table:
    """For too many pairs to list. `cell` takes a column's model and then a row's."""
    models = list(shown)
    rows = [[shown[model], *(cell(other, model) for other in models[:-1])] for model in models[1:]]
    return Table(name, caption, ["Model", *models[:-1]], rows, notes)


def mcnemar_table(comparison: Comparison) -> Iterator[Table]:
    pairs = comparison.mcnemar
    if not pairs:
        return
    shown = _shown(comparison)
    medians = {
        pair: float(np.median([t.statistic for t in tests])) for pair, tests in pairs.items()
    }
    leads = {
        pair: np.sign(sum(t.only_first_correct - t.only_second_correct for t in tests))
        for pair, tests in pairs.items()
    }
    over = " (median over runs)" * (len(comparison.control) > 1)
    caption = f"McNemar's χ²{over} on {comparison.title}."
    notes = [
        f"Above {_CRITICAL}, two models differ at the 5 % level. The test takes pixels to be "
        "independent, which neighbours are not, so it overstates significance.",
        *mark_notes(comparison.rows),
    ]
    if len(pairs) <= _MOST_LISTED_PAIRS:
        head = ["Model 1", "Model 2", "Better", "χ²", "Significant"]
        rows = [
            [shown[a], shown[b], (NONE, a, b)[leads[a, b]], f"{medians[a, b]:.3f}", _verdict(tests)]
            for (a, b), tests in pairs.items()
        ]
        if (paper := comparison.published) and paper.mcnemar:
            printed = {frozenset(models): statistic for *models, statistic in paper.mcnemar}
            head.append("Published χ²")
            for row, pair in zip(rows, pairs, strict=True):
                row.append(printed.get(frozenset(pair), NONE))
        yield Table("mcnemar", caption, head, rows, notes, text_columns=3)
        return

    def cell(above: str, beside: str) -> str:
        if (above, beside) not in pairs:
            return ""
        text = f"{-leads[above, beside] * medians[above, beside]:+.1f}"
        return Bold(text) if medians[above, beside] > _CRITICAL else text

    notes.insert(
        0, "A plus sign means that the row's model is the better one; bold is significant."
    )
    yield _triangle("mcnemar", caption, shown, cell, notes)


def _p_value(test: PairedTest, *, corrected: bool) -> str:
    value = test.holm_p_value if corrected else test.p_value
    text = NONE if np.isnan(value) else f"{value:.4f}" if value >= 0.0001 else "<0.0001"
    return Bold(text) if corrected and value < LEVEL else text


def _paired_line(test: PairedTest) -> list[str]:
    low, high = (100 * (test.difference + side * test.margin) for side in (-1, 1))
    tested = not np.isnan(test.statistic)
    return [
        str(test.runs),
        f"{100 * test.difference:+.2f}",
        f"{low:+.2f} to {high:+.2f}" if tested else NONE,
        f"{test.statistic:.2f}" if tested else NONE,
        _p_value(test, corrected=False),
        _p_value(test, corrected=True),
    ]


def paired_table(comparison: Comparison) -> Iterator[Table]:
    if not (tests := comparison.paired_tests):
        return
    shown = _shown(comparison)
    family = sum(not np.isnan(test.p_value) for test in tests.values())
    caption = f"Paired t-tests of OA over runs on {comparison.title}."
    notes = [
        f"Holm's method corrects p for the {family} comparison{'s' * (family != 1)} made; bold is "
        "significant at the 5 % level. All runs draw on the same labels, so the test speaks of "
        "this scene and kind of split, and of no other ground.",
        *mark_notes(comparison.rows),
    ]
    if family < len(tests):
        notes.insert(1, f"{NONE} The difference is the same in every run, and cannot be tested.")
    if len(tests) <= _MOST_LISTED_PAIRS:
        notes.insert(
            0,
            "Model 1 less model 2, in points of OA. The intervals are not corrected.",
        )
        head = ["Model 1", "Model 2", "Runs", "Difference", "95 % interval", "t", "p", "Holm's p"]
        rows = [[shown[a], shown[b], *_paired_line(test)] for (a, b), test in tests.items()]
        yield Table("paired-tests", caption, head, rows, notes, text_columns=2)
        return

    def cell(above: str, beside: str) -> str:
        if (test := tests.get((above, beside))) is None:
            return ""
        p_value = _p_value(test, corrected=True)
        return type(p_value)(f"{-100 * test.difference:+.2f} ({p_value})")

    notes.insert(0, "The row's model less the column's, in points of OA, with the corrected p.")
    yield _triangle("paired-tests", caption, shown, cell, notes)
