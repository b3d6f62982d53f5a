"""Accuracy under other light."""

import math
from collections.abc import Iterator

from bandwise.light.simulation import CHANGES
from bandwise.report.study.cells import best_in_bold, by_model, compared, figure, over_runs
from bandwise.report.study.results import Comparison, Row
from bandwise.report.study.table import Table


def _overall(row: Row, condition: str) -> str:
    found = (run.light.get(condition) for run in row.finished)
    return figure(accuracy.overall if accuracy else math.nan for accuracy in found)


def light_table(comparison: Comparison) -> Iterator[Table]:
    if not (conditions := comparison.conditions):
        return
    rows = comparison.rows
    columns = {"Unchanged": compared(rows, comparison.control, "overall")}
    finished, control = [len(row.finished) for row in rows], columns["Unchanged"][-1]
    for condition in conditions:
        cells = best_in_bold([_overall(row, condition) for row in rows], finished)
        columns[condition.capitalize().replace("-", " ").replace("+", ", ")] = [*cells, control]
    caption = f"Overall accuracy in % under other light on {comparison.title}: "
    table = by_model(rows, "light", f"{caption}{over_runs(comparison)}.", columns)
    words = dict.fromkeys(word for condition in conditions for word in condition.split("+"))
    changes = "; ".join(CHANGES[word].title.lower() for word in words if word in CHANGES)
    table.notes.append(
        f"Each model is fitted once, on the unchanged cube. The light is simulated: {changes}. "
        + (
            "Where a column says so, it is corrected as predict corrects it."
            if "corrected" in words
            else "It is not corrected, though predict would try to."
        )
    )
    yield table
