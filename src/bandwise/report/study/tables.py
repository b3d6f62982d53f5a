"""The tables of measured figures. Each has the position-only control."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations

from bandwise.report.study.ablations import ablation_tables
from bandwise.report.study.cells import (
    CLASS_MEASURES,
    CONTROL_NOTE,
    NONE,
    accuracies,
    by_model,
    compared,
    figure,
    mark_notes,
    marked,
    names,
    over_runs,
    overlap_note,
)
from bandwise.report.study.costs import cost_table
from bandwise.report.study.light import light_table
from bandwise.report.study.published_tables import add_published, published_classes
from bandwise.report.study.results import CONTROL, Comparison, Row, Section, spell_settings
from bandwise.report.study.significance import mcnemar_table, paired_table
from bandwise.report.study.sweeps import sweep_table
from bandwise.report.study.table import Table
from bandwise.report.study.titles import split_title


def _twins(comparison: Comparison) -> Iterator[str]:
    """A file's shared settings can merge rows, and one setting can leave another no effect."""
    for a, b in combinations(comparison.rows, 2):
        tests = comparison.mcnemar.get((a.name, b.name))
        if a.model != b.model or not tests:
            continue
        differ = any(test.only_first_correct or test.only_second_correct for test in tests)
        if (a.settings, a.sweep) == (b.settings, b.sweep):
            yield f"{a.name} and {b.name} are one model with the same settings."
        elif not differ and any(accuracy.overall < 1 for accuracy in a.accuracies):
            yield f"{a.name} and {b.name} err on the very same pixels, and may be one model."


def accuracy_table(comparison: Comparison) -> Table:
    rows = comparison.rows
    caption = f"Accuracy in % on {comparison.title}: {over_runs(comparison)}."
    table = by_model(rows, "accuracy", caption, accuracies(comparison, rows))
    table.notes.insert(0, CONTROL_NOTE)
    if any(run.paired for row in rows for run in row.runs):
        table.notes.insert(1, overlap_note(comparison))
    tested = sorted({int((run.reference > 0).sum()) for run in comparison.control})
    if tested[0] < (classes := len(comparison.legend)):
        count = f"{tested[0]} to {tested[-1]}" if tested[1:] else tested[0]
        table.notes.append(f"Only {count} of the {classes} classes have test pixels in a run.")
    table.notes += _twins(comparison)
    add_published(table, comparison)
    return table


def _not_trained_on(comparison: Comparison) -> Iterator[str]:
    given = comparison.counts["Train"].sum()
    for row in comparison.rows:
        first = row.runs[0].facts
        if row.runs[0].paired and first.get("folds") == 1 and first["training_pixels"] < given:
            aside = first["validation_pixels"] - comparison.counts["Validation"].sum()
            validates = f", and validates on {aside:,}" * bool(aside > 0)
            yield f"{row.name} trains on {first['training_pixels']:,} of them{validates}."


def _samples(comparison: Comparison) -> Table:
    counts = {head: pixels for head, pixels in comparison.counts.items() if pixels.any()}
    rows = [
        [str(entry.id), entry.name, *(f"{pixels[n]:,}" for pixels in counts.values())]
        for n, entry in enumerate(comparison.legend)
    ]
    control = figure([comparison.control[0].overall])
    rows.append(["", "Total", *(f"{pixels.sum():,}" for pixels in counts.values())])
    rows.append(["", f"{CONTROL}, OA in %", *[""] * (len(counts) - 1), control])
    return Table(
        "samples",
        f"Pixels per class on {comparison.title}, in the first run.",
        ["No.", "Class", *counts],
        rows,
        [comparison.description, *_not_trained_on(comparison)],
        breaks=[len(comparison.legend)],
        text_columns=2,
    )


def _per_class(comparison: Comparison, measure: str) -> Table:
    rows, control = comparison.rows, comparison.control
    key, words = CLASS_MEASURES[measure]
    classes = [
        [str(entry.id), entry.name, *compared(rows, control, measure, n)]
        for n, entry in enumerate(comparison.legend)
    ]
    return Table(
        key.replace("_", "-"),
        f"{words} per class, in %, on {comparison.title}: {over_runs(comparison)}.",
        ["No.", "Class", *names(rows)],
        classes + [["", head, *cells] for head, cells in accuracies(comparison, rows).items()],
        mark_notes(rows),
        breaks=[len(classes)],
        text_columns=2,
    )


def _chosen(comparison: Comparison) -> Iterator[Table]:
    rows = [row for row in comparison.rows if any(any(run.chosen) for run in row.runs)]
    if not rows:
        return

    def choices(row: Row) -> str:
        tally = Counter(spell_settings(values) for run in row.runs for values in run.chosen)
        if tally.total() == 1:
            return next(iter(tally))
        listed = [f"{values} ({count})" for values, count in tally.most_common(3)]
        return "; ".join(listed) + "; others" * (len(tally) > 3)

    columns = {"Chosen": [*map(choices, rows), NONE]}
    if (paper := comparison.published) and paper.chosen:
        columns["Published choice"] = [
            *(paper.figure("chosen", r.name) or NONE for r in rows),
            NONE,
        ]
    caption = f"Values chosen without the test pixels on {comparison.title}."
    overall = {"OA": compared(rows, comparison.control, "overall")}
    table = by_model(rows, "chosen", caption, columns | overall)
    table.text_columns += len(columns)
    if any(len(run.chosen) * len(row.runs) > 1 for row in rows for run in row.runs):
        table.notes.append("In brackets: the number of fits that chose those values.")
    yield table


def leading_tables(comparison: Comparison) -> Iterator[Table]:
    yield accuracy_table(comparison)
    yield from light_table(comparison)
    yield from ablation_tables(comparison)
    yield from (
        sweep_table(comparison, row) for row in comparison.rows if row.sweep and row.finished
    )
    yield cost_table(comparison)


def detailed_tables(comparison: Comparison) -> Iterator[Table]:
    for measure in CLASS_MEASURES:
        yield _per_class(comparison, measure)
        yield from published_classes(comparison, measure)
    yield from paired_table(comparison)
    yield from mcnemar_table(comparison)
    yield from _chosen(comparison)
    yield _samples(comparison)


def overview(section: Section) -> Table:
    """Overall accuracy across an experiment's scenes and splits."""
    comparisons = section.comparisons
    models = list(zip(*(comparison.rows for comparison in comparisons), strict=True))
    columns = [compared(c.rows, c.control, "overall") for c in comparisons]
    first = [*(marked(*rows) for rows in models), CONTROL]
    return Table(
        "overview",
        f"Overall accuracy in %: {over_runs(comparisons[0])}.",
        ["Model", *(split_title(comparison.split) for comparison in comparisons)],
        [list(cells) for cells in zip(first, *columns, strict=True)],
        mark_notes([row for rows in models for row in rows]),
        groups=["", *(comparison.scene_title for comparison in comparisons)],
        breaks=[len(models)],
    )
