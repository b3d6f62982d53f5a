"""McNemar's tests between every pair of models, as a table."""

from collections.abc import Iterator

import numpy as np

from bandwise.assess.metrics import McNemar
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


def mcnemar_table(comparison: Comparison) -> Iterator[Table]:
    pairs = comparison.mcnemar
    if not pairs:
        return
    shown = {row.name: marked(row) for row in comparison.rows} | {CONTROL: CONTROL}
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

    models = list(shown)
    notes.insert(
        0, "A plus sign means that the row's model is the better one; bold is significant."
    )
    rows = [[shown[model], *(cell(other, model) for other in models[:-1])] for model in models[1:]]
    yield Table("mcnemar", caption, ["Model", *models[:-1]], rows, notes)
