"""Tables of one model under several names: on one scene, and over all of an experiment's."""

import re
from collections.abc import Iterator

from bandwise.report.study.cells import (
    MEASURES,
    NONE,
    accuracies,
    by_model,
    figure,
    mark_notes,
    marked,
    over_runs,
)
from bandwise.report.study.published_tables import add_published, add_published_rows
from bandwise.report.study.results import CONTROL, Comparison, Row, Section, spell
from bandwise.report.study.table import Table


def _variants(comparison: Comparison) -> Iterator[list[Row]]:
    for model in dict.fromkeys(row.model for row in comparison.rows):
        if len(rows := [row for row in comparison.rows if row.model == model]) > 1:
            yield rows


def _setting(value: object) -> str:
    return ("no", "yes")[value] if isinstance(value, bool) else spell(value)


def _varied(rows: list[Row]) -> dict[str, list[str]]:
    """A column for each setting in which the rows differ, with a blank for the control."""
    settings = {
        key: [_setting(row.settings.get(key, "swept")) for row in rows]
        for key in dict.fromkeys(key for row in rows for key in row.settings)
    }
    return {key: [*cells, NONE] for key, cells in settings.items() if len(set(cells)) > 1}


def ablation_tables(comparison: Comparison) -> Iterator[Table]:
    for rows in _variants(comparison):
        reference = {r.number: r.accuracy for r in rows[0].runs if r.accuracy and r.paired}
        changes = [
            figure(
                run.accuracy.overall - reference[run.number].overall
                for run in row.runs
                if run.accuracy and run.paired and run.number in reference
            )
            for row in rows[1:]
        ]
        columns = _varied(rows) | accuracies(comparison, rows)
        columns["Change in OA"] = [NONE, *changes, NONE]
        model = rows[0].model
        caption = f"Ablation of {model} on {comparison.title}, in %: {over_runs(comparison)}."
        table = by_model(rows, f"ablation-{model}", caption, columns)
        table.notes.append("Changes are from the first row, run by run.")
        add_published(table, comparison, rows)
        yield table


def _means(cells: list[str]) -> list[str]:
    """Without their deviations, for which the table has no room. Bold stays bold."""
    return [type(cell)(re.sub(r" ± \S+", "", cell)) for cell in cells]


def ablations_over_scenes(section: Section) -> Iterator[Table]:
    comparisons = section.comparisons
    shared, places = section.places
    runs = len(comparisons[0].control)
    for by_scene in zip(*map(_variants, comparisons), strict=True):
        model, each = by_scene[0][0].model, list(map(_varied, by_scene))
        varied = {k: v for k, v in each[0].items() if all(own.get(k) == v for own in each)}
        columns = [
            [*(marked(*rows) for rows in zip(*by_scene, strict=True)), CONTROL],
            *varied.values(),
            *(
                _means(cells)
                for comparison, rows in zip(comparisons, by_scene, strict=True)
                for cells in accuracies(comparison, rows).values()
            ),
        ]
        table = Table(
            f"ablation-{model}",
            f"Ablation of {model} ({shared or 'every scene and split'}), in %: "
            + ("one run." if runs == 1 else f"mean of {runs} runs."),
            ["Model", *varied, *[*MEASURES.values()] * len(comparisons)],
            [list(cells) for cells in zip(*columns, strict=True)],
            mark_notes([row for rows in by_scene for row in rows]),
            groups=[""] * (1 + len(varied)) + [place for place in places for _ in MEASURES],
            breaks=[len(by_scene[0])],
        )
        add_published_rows(table, comparisons, [row.name for row in by_scene[0]])
        yield table
