"""The tables of measured figures. Each has the position-only control."""

from collections import Counter
from collections.abc import Iterator

from bandwise.report.study.cells import (
    CLASS_MEASURES,
    CONTROL_NOTE,
    MEASURES,
    NONE,
    compared,
    figure,
    mark_notes,
    marked,
    names,
    over_runs,
)
from bandwise.report.study.published_tables import add_published, published_classes
from bandwise.report.study.results import CONTROL, Comparison, Row, Section, spell, spell_settings
from bandwise.report.study.significance import mcnemar_table
from bandwise.report.study.sweeps import sweep_table
from bandwise.report.study.table import Table
from bandwise.report.study.titles import split_title


def _by_model(rows: list[Row], name: str, caption: str, columns: dict[str, list[str]]) -> Table:
    """A row per model, and the control last."""
    return Table(
        name,
        caption,
        ["Model", *columns],
        [list(cells) for cells in zip(names(rows), *columns.values(), strict=True)],
        mark_notes(rows),
        breaks=[len(rows)],
    )


def _accuracies(comparison: Comparison, rows: list[Row]) -> dict[str, list[str]]:
    return {head: compared(rows, comparison.control, key) for key, head in MEASURES.items()}


def accuracy_table(comparison: Comparison) -> Table:
    rows = comparison.rows
    caption = f"Accuracy in % on {comparison.title}: {over_runs(comparison)}."
    table = _by_model(rows, "accuracy", caption, _accuracies(comparison, rows))
    table.notes.insert(0, CONTROL_NOTE)
    assessed, classes = (comparison.control[0].reference > 0).sum(), len(comparison.legend)
    if assessed < classes:
        table.notes.append(f"Only {assessed} of the {classes} classes have test pixels.")
    add_published(table, comparison)
    return table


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
        [comparison.description],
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
        classes + [["", head, *cells] for head, cells in _accuracies(comparison, rows).items()],
        mark_notes(rows),
        breaks=[len(classes)],
        text_columns=2,
    )


def _number(value: float | None, scale: float = 1) -> str:
    if value is None:
        return NONE
    value /= scale
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _epochs(row: Row) -> str:
    used, planned = row.fact("epochs_run"), row.settings.get("epochs")
    return _number(used) + (f" of {planned}" if used is not None and planned else "")


def _costs(comparison: Comparison) -> Table:
    rows = comparison.rows

    def column(key: str, scale: float = 1) -> list[str]:
        return [_number(row.fact(key), scale) for row in rows]

    columns = {
        "Epochs": [_epochs(row) for row in rows],
        "Parameters": column("parameters"),
        "Multiply-adds (M)": column("multiply_adds", 1e6),
        "Training (s)": column("training_seconds"),
        "Test pixels/s": column("test_pixels_per_second"),
        "Mapping (s)": column("mapping_seconds"),
        "Map pixels/s": column("map_pixels_per_second"),
    }
    shown = {head: [*cells, NONE] for head, cells in columns.items() if set(cells) != {NONE}}
    table = _by_model(
        rows,
        "costs",
        f"Size and speed on {comparison.title}.",
        {"OA": compared(rows, comparison.control, "overall"), **shown},
    )
    devices = sorted({run.facts["device"] for row in rows for run in row.finished})
    if devices:
        table.notes.append(f"Times are per fit (median over runs), on {' and '.join(devices)}.")
    if "Multiply-adds (M)" in shown:
        table.notes.append("Multiply-adds are for one patch on its own, with no work shared.")
    return table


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
    table = _by_model(rows, "chosen", caption, columns | overall)
    table.text_columns += len(columns)
    if any(len(run.chosen) * len(row.runs) > 1 for row in rows for run in row.runs):
        table.notes.append("In brackets: the number of fits that chose those values.")
    yield table


def _setting(value: object) -> str:
    return ("no", "yes")[value] if isinstance(value, bool) else spell(value)


def _ablations(comparison: Comparison) -> Iterator[Table]:
    """Wherever one model appears with different settings."""
    for model in dict.fromkeys(row.model for row in comparison.rows):
        rows = [row for row in comparison.rows if row.model == model]
        if len(rows) < 2:
            continue
        settings = {
            key: [_setting(row.settings.get(key, "swept")) for row in rows]
            for key in dict.fromkeys(key for row in rows for key in row.settings)
        }
        varied = {key: [*cells, NONE] for key, cells in settings.items() if len(set(cells)) > 1}
        reference = {r.number: r.accuracy for r in rows[0].runs if r.accuracy and r.paired}
        changes = [
            figure(
                run.accuracy.overall - reference[run.number].overall
                for run in row.runs
                if run.accuracy and run.paired and run.number in reference
            )
            for row in rows[1:]
        ]
        columns = varied | _accuracies(comparison, rows) | {"Change in OA": [NONE, *changes, NONE]}
        caption = f"Ablation of {model} on {comparison.title}, in %: {over_runs(comparison)}."
        table = _by_model(rows, f"ablation-{model}", caption, columns)
        table.notes.append("Changes are from the first row, run by run.")
        add_published(table, comparison, rows)
        yield table


def leading_tables(comparison: Comparison) -> Iterator[Table]:
    yield accuracy_table(comparison)
    yield from _ablations(comparison)
    yield from (
        sweep_table(comparison, row) for row in comparison.rows if row.sweep and row.finished
    )
    yield _costs(comparison)


def detailed_tables(comparison: Comparison) -> Iterator[Table]:
    for measure in CLASS_MEASURES:
        yield _per_class(comparison, measure)
        yield from published_classes(comparison, measure)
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
