"""A sweep as a grid of settings."""

from itertools import product

import numpy as np

from bandwise.report.study.cells import (
    best_in_bold,
    figure,
    mark_notes,
    marked,
)
from bandwise.report.study.results import CONTROL, Comparison, Row, spell, spell_settings
from bandwise.report.study.table import Table


def sweep_axes(row: Row) -> list[tuple[str, list[str]]]:
    """A sweep's settings, dealt to the rows and the columns of a grid."""
    keys = list(row.sweep)
    return [
        (
            ", ".join(side),
            [
                ", ".join(map(spell, values))
                for values in product(*map(row.sweep.__getitem__, side))
            ],
        )
        for side in (keys[: len(keys) // 2], keys[len(keys) // 2 :])
    ]


def best_setting(row: Row) -> str:
    """By mean validation accuracy."""
    best = int(row.swept("validation_accuracy").argmax())
    return spell_settings(row.finished[0].candidates[best].values)


def sweep_table(comparison: Comparison, row: Row) -> Table:
    (down, sides), (across, heads) = sweep_axes(row)
    cells = best_in_bold([figure([mean]) for mean in row.swept("validation_accuracy").flat])
    rows = [
        [side or marked(row), *cells[n * len(heads) : (n + 1) * len(heads)]]
        for n, side in enumerate(sides)
    ]
    rows.append([CONTROL, *[figure([np.mean(comparison.validation_control)])] * len(heads)])
    return Table(
        f"sweep-{row.name}",
        f"Mean validation accuracy in % of {marked(row)} on {comparison.title}. "
        f"The best setting is {best_setting(row)}.",
        [down or "Model", *heads],
        rows,
        [
            "In the other tables, each fit uses the setting that is best on its own validation "
            "pixels.",
            *mark_notes([row]),
        ],
        groups=["", *[across] * len(heads)],
        breaks=[len(sides)],
    )
